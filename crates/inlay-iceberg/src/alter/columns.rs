//! Schema evolution. Files know columns by id, so a name or a place can change freely.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use iceberg::TableUpdate;
use iceberg::spec::{
    FormatVersion, ListType, Literal, MapType, NestedField, NestedFieldRef, PartitionField,
    PrimitiveType, Schema, StructType, Transform, Type,
};

use crate::error::invalid;
use crate::table::{LAST_ADDED, check_columns, column_of_property, default_for};
use crate::types::{FieldIds, can_promote};
use crate::{Result, Table, append_only};

/// A change to one column or nested field, which is given by its id.
#[derive(Debug, Clone)]
pub enum ColumnChange {
    /// Adds a column. The rows that are there have its default in it, or else NULL.
    Add {
        /// The struct to add it to, if not the table itself.
        parent: Option<i32>,
        /// Its name and type.
        field: Field,
        /// Its default, as an array of one value.
        default: Option<ArrayRef>,
        /// Its place, if not the last.
        position: Option<Position>,
    },
    /// Drops it.
    Drop(i32),
    /// Gives it this name.
    Rename(i32, String),
    /// Widens it to the type of this field.
    Widen(i32, Field),
    /// Lets it hold NULL.
    MakeOptional(i32),
    /// Moves it among its siblings.
    Move(i32, Position),
    /// Sets what later writes store when they give no value, as an array of one value.
    SetDefault(i32, ArrayRef),
    /// Describes it.
    Comment(i32, String),
}

/// A place among the fields of a table or a struct.
#[derive(Debug, Clone, Copy)]
pub enum Position {
    /// Before all others.
    First,
    /// Right after the field with this id.
    After(i32),
}

type Fields = Vec<NestedFieldRef>;

impl ColumnChange {
    pub(super) async fn updates(self, table: &Table) -> Result<Vec<TableUpdate>> {
        let old = table.metadata().current_schema();
        let mut fields = old.as_struct().fields().to_vec();
        let name = |id: i32| old.name_by_field_id(id).unwrap_or_default();
        let format = table.metadata().format_version();
        match self {
            Self::Add {
                parent,
                field,
                default,
                position,
            } => {
                let mut ids = FieldIds::after(table.metadata().last_column_id(), format);
                let mut new = ids.field(&field, field.name(), None)?;
                let default =
                    default.map_or(Ok(None), |value| default_for(&new, &value, format))?;
                if new.required && default.is_none() {
                    return Err(invalid!(
                        "a new column cannot be NOT NULL without a DEFAULT, since the rows that are there have no value for it"
                    ));
                }
                let own = Arc::make_mut(&mut new);
                (own.initial_default, own.write_default) = (default.clone(), default);
                let add = |siblings: &mut Fields| {
                    check_name(siblings, &new.name, new.id)?;
                    place(siblings, new.clone(), position)
                };
                match parent {
                    None => add(&mut fields)?,
                    Some(parent) => change(&mut fields, parent, |field| {
                        let Type::Struct(children) = &*field.field_type else {
                            return Err(invalid!("{} is not a struct", name(parent)));
                        };
                        let mut children = children.fields().to_vec();
                        add(&mut children)?;
                        *field.field_type = Type::Struct(StructType::new(children));
                        Ok(())
                    })?,
                }
            }
            Self::Drop(_) if table.settings()?.append_only => {
                return Err(append_only(table.name()));
            }
            Self::Drop(id) => among_siblings(&mut fields, id, &|siblings, at| {
                if siblings.len() == 1 {
                    return Err(invalid!(
                        "{} cannot be dropped, since it is the only column",
                        name(id)
                    ));
                }
                siblings.remove(at);
                Ok(())
            })?,
            Self::Rename(id, to) => among_siblings(&mut fields, id, &|siblings, at| {
                check_name(siblings, &to, id)?;
                Arc::make_mut(&mut siblings[at]).name.clone_from(&to);
                Ok(())
            })?,
            Self::Move(id, position) => among_siblings(&mut fields, id, &|siblings, at| {
                let field = siblings.remove(at);
                place(siblings, field, Some(position))
            })?,
            Self::Widen(id, to) => {
                let to = FieldIds::after(0, FormatVersion::V3).field(&to, name(id), None)?;
                change(&mut fields, id, |field| {
                    widen(field, name(id), &to.field_type)
                })?;
            }
            Self::MakeOptional(id) => change(&mut fields, id, |field| {
                field.required = false;
                Ok(())
            })?,
            Self::SetDefault(id, value) => among_siblings(&mut fields, id, &|siblings, at| {
                Arc::make_mut(&mut siblings[at]).write_default =
                    default_for(&siblings[at], &value, format)?;
                Ok(())
            })?,
            Self::Comment(id, doc) => change(&mut fields, id, |field| {
                field.doc = Some(doc.clone());
                Ok(())
            })?,
        }
        let unkeyed = Schema::builder().with_fields(fields.clone()).build()?;
        let is_lost = |id: &i32| unkeyed.field_by_id(*id).is_none_or(|field| !field.required);
        if let Some(id) = old.identifier_field_ids().find(is_lost) {
            return Err(invalid!(
                "{} is in the primary key; use DROP IDENTIFIER FIELDS first",
                name(id)
            ));
        }
        let new = Schema::builder()
            .with_fields(fields)
            .with_identifier_field_ids(old.identifier_field_ids())
            .build()?;
        check_columns(&new, format)?;
        check_still_there(table, &new).await?;
        let mut updates = follow_properties(table, &new);
        if let Some(mut mapping) = table.name_mapping()? {
            mapping.add_all(new.as_struct().fields());
            updates.extend(mapping.update_of(table)?);
        }
        updates.extend([
            TableUpdate::AddSchema { schema: new },
            TableUpdate::SetCurrentSchema {
                schema_id: LAST_ADDED,
            },
        ]);
        Ok(updates)
    }
}

fn check_name(siblings: &Fields, name: &str, id: i32) -> Result<()> {
    match siblings
        .iter()
        .find(|other| other.id != id && other.name.to_lowercase() == name.to_lowercase())
    {
        Some(other) => Err(invalid!("there is already a column named {}", other.name)),
        None if name.is_empty() => Err(invalid!("a column needs a name")),
        None => Ok(()),
    }
}

fn place(siblings: &mut Fields, field: NestedFieldRef, position: Option<Position>) -> Result<()> {
    let at = match position {
        None => Some(siblings.len()),
        Some(Position::First) => Some(0),
        Some(Position::After(id)) => siblings
            .iter()
            .position(|other| other.id == id)
            .map(|at| at + 1),
    };
    let at = at.ok_or_else(|| {
        invalid!(
            "{} can only go after another field of the same struct",
            field.name
        )
    })?;
    siblings.insert(at, field);
    Ok(())
}

fn widen(field: &mut NestedField, name: &str, to: &Type) -> Result<()> {
    let valid = match (&*field.field_type, to) {
        (Type::Primitive(from), Type::Primitive(wider))
            if from == wider || can_promote(from, wider) =>
        {
            // A default is written by its type, so it has to follow.
            for default in [&mut field.initial_default, &mut field.write_default] {
                if let Some(value) = default.take() {
                    *default = Literal::try_from_json(value.try_into_json(&field.field_type)?, to)?;
                }
            }
            *field.field_type = to.clone();
            return Ok(());
        }
        (Type::Primitive(PrimitiveType::Int), _) => "INT can only become BIGINT".to_owned(),
        (Type::Primitive(PrimitiveType::Float), _) => "FLOAT can only become DOUBLE".to_owned(),
        (Type::Primitive(PrimitiveType::Decimal { precision, scale }), _) => {
            format!(
                "DECIMAL({precision}, {scale}) can only become a DECIMAL of more digits and the same scale"
            )
        }
        _ => "the safe changes are INT to BIGINT, FLOAT to DOUBLE, and more digits in a DECIMAL"
            .to_owned(),
    };
    Err(invalid!(
        "the type of {name} cannot change like that: {valid}"
    ))
}

/// Changes a field in place. It may also be the element of a list, or the value of a map.
fn change(
    fields: &mut Fields,
    id: i32,
    edit: impl Fn(&mut NestedField) -> Result<()>,
) -> Result<()> {
    visit(fields, true, id, &|siblings, at, _| {
        edit(Arc::make_mut(&mut siblings[at]))
    })
}

/// Edits the struct that holds a field, given its place in there.
fn among_siblings(
    fields: &mut Fields,
    id: i32,
    edit: &dyn Fn(&mut Fields, usize) -> Result<()>,
) -> Result<()> {
    visit(
        fields,
        true,
        id,
        &|siblings, at, in_struct| match in_struct {
            true => edit(siblings, at),
            false => Err(invalid!(
                "the element of a list or a map cannot be dropped, renamed or moved"
            )),
        },
    )
}

type Edit<'a> = &'a dyn Fn(&mut Fields, usize, bool) -> Result<()>;

fn visit(fields: &mut Fields, in_struct: bool, id: i32, edit: Edit<'_>) -> Result<()> {
    if let Some(at) = fields.iter().position(|field| field.id == id) {
        return edit(fields, at, in_struct);
    }
    for field in fields
        .iter_mut()
        .filter(|field| !field.field_type.is_primitive())
    {
        let within = |child: &NestedFieldRef, edit| {
            let mut one = vec![child.clone()];
            visit(&mut one, false, id, edit).map(|()| one.swap_remove(0))
        };
        let field_type = match &*field.field_type {
            Type::Struct(children) => {
                let mut children = children.fields().to_vec();
                visit(&mut children, true, id, edit)?;
                Type::Struct(StructType::new(children))
            }
            Type::List(list) => Type::List(ListType::new(within(&list.element_field, edit)?)),
            Type::Map(map) => {
                let key = within(&map.key_field, &|_, _, _| {
                    Err(invalid!("the key of a map cannot change"))
                })?;
                Type::Map(MapType::new(key, within(&map.value_field, edit)?))
            }
            other => other.clone(),
        };
        *Arc::make_mut(field).field_type = field_type;
    }
    Ok(())
}

/// Readers need the columns that files are partitioned by, and writers those of the sort order.
async fn check_still_there(table: &Table, new: &Schema) -> Result<()> {
    let metadata = table.metadata();
    let dropped = |id: i32| {
        metadata
            .current_schema()
            .name_by_field_id(id)
            .filter(|_| new.field_by_id(id).is_none())
    };
    let refuse = |name, why| Err(invalid!("{name} cannot be dropped, since {why}"));
    if let Some(name) = metadata
        .default_sort_order()
        .fields
        .iter()
        .find_map(|key| dropped(key.source_id))
    {
        return refuse(
            name,
            "the table is ordered by it; change that with WRITE ORDERED BY or WRITE UNORDERED",
        );
    }
    for index in table.indexes() {
        if let Some(name) = index.field_ids.into_iter().find_map(dropped) {
            return Err(invalid!(
                "{name} cannot be dropped, since the index {} has it; use DROP INDEX first",
                index.name
            ));
        }
    }
    for spec in metadata.partition_specs_iter() {
        let Some(name) = spec
            .fields()
            .iter()
            .find_map(|field| dropped(field.source_id))
        else {
            continue;
        };
        let is_void = |field: &PartitionField| field.transform == Transform::Void;
        if spec.spec_id() == metadata.default_partition_spec_id()
            && let Some(void) = (spec.fields().iter())
                .find(|field| is_void(field) && dropped(field.source_id).is_some())
        {
            let advice = format!(
                "format 1 keeps its old partition field; set 'format-version' = '2', and then DROP PARTITION FIELD {}",
                void.name
            );
            return refuse(name, &advice);
        }
        if spec.spec_id() == metadata.default_partition_spec_id() {
            return refuse(
                name,
                "the table is partitioned by it; use DROP PARTITION FIELD first",
            );
        }
        if table
            .current()
            .files(None)
            .await?
            .files
            .iter()
            .any(|file| file.spec_id == spec.spec_id())
        {
            return refuse(
                name,
                "older files are partitioned by it; write them again first, as INSERT OVERWRITE does",
            );
        }
    }
    Ok(())
}

/// Properties that name a column follow it to its new name, and go when it goes.
fn follow_properties(table: &Table, new: &Schema) -> Vec<TableUpdate> {
    let (mut removals, mut updates) = (Vec::new(), HashMap::new());
    for (key, value) in table.metadata().properties() {
        if let Some((prefix, name)) = column_of_property(key)
            && let Some(id) = table.metadata().current_schema().field_id_by_name(name)
            && new.name_by_field_id(id) != Some(name)
        {
            removals.push(key.clone());
            updates.extend(
                new.name_by_field_id(id)
                    .map(|name| (format!("{prefix}{name}"), value.clone())),
            );
        }
    }
    vec![
        TableUpdate::RemoveProperties { removals },
        TableUpdate::SetProperties { updates },
    ]
}
