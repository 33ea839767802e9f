//! The columns of several files that carry their types.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use inlay_text::{Target, place_of};

use super::input::Input;
use crate::Result;
use crate::semantics::types::{map_children, optional, sql_type};

/// Whether a struct stands for a union. Its fields are then `member0` and so on, as in Spark.
pub(super) fn is_union(fields: &Fields) -> bool {
    fields
        .first()
        .is_some_and(|first| first.name() == "member0")
}

/// Unites them by name, in any letter case. Each is optional, and of a type that holds its values in
/// every file.
pub(super) fn united<'a>(
    files: impl IntoIterator<Item = (&'a Input, &'a Schema)>,
) -> Result<Schema> {
    let mut all = Fields::empty();
    for (file, schema) in files {
        let own = schema
            .fields()
            .iter()
            .map(|field| optional(&without_unions(field)));
        all = both(&all, &own.collect()).map_err(|cause| file.failure(cause))?;
    }
    Ok(Schema::new(all))
}

/// The columns of some files as a COPY reads them: with those that their folders give, and with the
/// fields that the table's structs have gained.
pub(super) fn for_target(schema: Schema, files: &[Arc<Input>], target: Option<&Target>) -> Schema {
    let Some(Target { columns, .. }) = target else {
        return schema;
    };
    let filled = schema
        .fields()
        .iter()
        .map(|field| match place_of(field.name(), columns) {
            Some(place) => with_fields_of(field, &columns[place]),
            None => (**field).clone(),
        });
    let mut fields: Vec<_> = filled.collect();
    for folder in files.iter().flat_map(|file| &file.folders) {
        let place = place_of(&folder.column, columns);
        if !(fields.iter()).any(|field| place_of(field.name(), columns) == place) {
            fields.push(Field::new(&folder.column, DataType::Utf8, true));
        }
    }
    Schema::new(fields)
}

/// A field with the optional fields, at any depth, that only the table's has.
fn with_fields_of(own: &Field, stored: &Field) -> Field {
    let inner = |own: &FieldRef, stored: &FieldRef| Arc::new(with_fields_of(own, stored));
    let data_type = match (own.data_type(), stored.data_type()) {
        (DataType::Struct(own), DataType::Struct(stored)) => {
            let known = own
                .iter()
                .map(|field| match namesake(field.name(), stored, own) {
                    Some(place) => inner(field, &stored[place]),
                    None => field.clone(),
                });
            let is_new = |field: &&FieldRef| {
                field.is_nullable() && namesake(field.name(), own, stored).is_none()
            };
            DataType::Struct(known.chain(stored.iter().filter(is_new).cloned()).collect())
        }
        (DataType::List(own), DataType::List(stored)) => DataType::List(inner(own, stored)),
        (DataType::LargeList(own), DataType::List(stored)) => {
            DataType::LargeList(inner(own, stored))
        }
        (DataType::Map(own, sorted), DataType::Map(stored, _)) => {
            match (own.data_type(), stored.data_type()) {
                (DataType::Struct(pair), DataType::Struct(other)) => {
                    let pair = DataType::Struct(
                        pair.iter().zip(other).map(|(a, b)| inner(a, b)).collect(),
                    );
                    DataType::Map(Arc::new((**own).clone().with_data_type(pair)), *sorted)
                }
                _ => DataType::Map(own.clone(), *sorted),
            }
        }
        (other, _) => other.clone(),
    };
    own.clone().with_data_type(data_type)
}

/// The place among `fields` of the one that goes with a name among `siblings`. Letter case parts two
/// only where one side has both.
pub(super) fn namesake(name: &str, fields: &Fields, siblings: &Fields) -> Option<usize> {
    let is_alike = |field: &FieldRef| {
        field.name().to_lowercase() == name.to_lowercase() && siblings.find(field.name()).is_none()
    };
    let exact = fields.find(name).map(|(place, _)| place);
    exact.or_else(|| fields.iter().position(is_alike))
}

/// An Avro union becomes the type that holds all its branches, or else a struct of them.
fn without_unions(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Union(branches, _) => {
            let branches = branches
                .iter()
                .map(|(_, branch)| optional(&without_unions(branch)));
            let branches: Vec<_> = branches
                .filter(|branch| !branch.data_type().is_null())
                .collect();
            let nothing = Field::new("", DataType::Null, true);
            let has =
                |test: fn(&DataType) -> bool| branches.iter().any(|one| test(one.data_type()));
            let is_text = has(DataType::is_string) && !has(|of| of.is_nested() || of.is_binary());
            match branches
                .iter()
                .try_fold(nothing, |all, branch| wider(&all, branch))
            {
                Ok(all) if branches.len() == 1 || !all.data_type().is_nested() => {
                    all.data_type().clone()
                }
                _ if is_text => DataType::Utf8,
                _ => {
                    let members = branches.into_iter().enumerate();
                    DataType::Struct(
                        members
                            .map(|(i, one)| one.with_name(format!("member{i}")))
                            .collect(),
                    )
                }
            }
        }
        other => map_children(other, without_unions),
    };
    field.clone().with_data_type(data_type)
}

fn both(earlier: &Fields, own: &Fields) -> Result<Fields, String> {
    let (mut all, mut taken) = (earlier.to_vec(), HashSet::new());
    for field in own {
        match namesake(field.name(), earlier, own).filter(|&place| taken.insert(place)) {
            Some(place) => {
                all[place] =
                    Arc::new(wider(&earlier[place], field)?.with_name(earlier[place].name()))
            }
            None => all.push(field.clone()),
        }
    }
    Ok(all.into())
}

fn wider(earlier: &Field, own: &Field) -> Result<Field, String> {
    use DataType::{Float64, List, Map, Null, Struct, Timestamp, Utf8View};
    let found = match (earlier.data_type(), own.data_type()) {
        (Null, _) => return Ok(own.clone()),
        (a, b) if a == b || b.is_null() => Some(a.clone()),
        // Branches go by their places.
        (Struct(a), Struct(b))
            if is_union(a) != is_union(b) || is_union(a) && a.len() != b.len() =>
        {
            None
        }
        (Struct(a), Struct(b)) => Some(Struct(both(a, b)?)),
        (List(a), List(b)) => Some(List(Arc::new(wider(a, b)?))),
        (Map(a, sorted), Map(b, _)) => match (a.data_type(), b.data_type()) {
            (Struct(a_pair), Struct(b_pair)) => {
                let pair = a_pair.iter().zip(b_pair).map(|(a, b)| wider(a, b));
                let pair = Struct(pair.collect::<Result<_, _>>()?);
                Some(Map(Arc::new((**a).clone().with_data_type(pair)), *sorted))
            }
            _ => None,
        },
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            // Nanoseconds end in 2262, which the other file's values may not.
            let unit = if a == b {
                *a
            } else {
                *a.max(b).min(&TimeUnit::Microsecond)
            };
            Some(Timestamp(unit, zone.clone()))
        }
        (a, b) if a.is_string() && b.is_string() => Some(Utf8View),
        (a, b) if !a.is_numeric() || !b.is_numeric() => None,
        (a, b) if a.is_floating() || b.is_floating() => Some(Float64),
        (a, b) => binary_numeric_coercion(a, b),
    };
    let found = found.ok_or_else(|| {
        format!(
            "{} is {} here, but {} in an earlier file; read them apart",
            own.name(),
            sql_type(own),
            sql_type(earlier)
        )
    })?;
    Ok(earlier.clone().with_data_type(found))
}
