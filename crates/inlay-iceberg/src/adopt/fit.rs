//! Decides whether every engine can read a file's columns as those of a table.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};
use inlay_parquet::field_id;

use crate::table::mapping::{Mapping, children};
use crate::types::{can_promote, primitive_type};

/// The reason why a file does not fit.
type Unfit = String;

/// The comparison of one file with a table.
pub(super) struct Fit {
    /// Whether the file has ids of its own, which then count and not the mapping.
    pub(super) has_ids: bool,
    /// Whether it has INT96 timestamps, which do not say whether they are in UTC.
    pub(super) has_int96: bool,
    /// The ids of the fields that it has.
    pub(super) found: HashSet<i32>,
    /// Whether it allows NULL where the table does not.
    pub(super) is_looser: bool,
    /// Whether it has plain bytes where the table has a string.
    pub(super) has_unmarked_text: bool,
}

impl Fit {
    /// Matches fields by name, in any case, and adds the file's spellings to the mapping.
    pub(super) fn fields(
        &mut self,
        of_file: &[FieldRef],
        of_table: &[NestedFieldRef],
        mapping: &mut Mapping,
    ) -> Result<(), Unfit> {
        for field in of_file {
            let name = field.name();
            let named =
                |same: fn(&str, &str) -> bool| of_table.iter().find(|own| same(&own.name, name));
            let own = named(|a, b| a == b).or(named(|a, b| a.to_lowercase() == b.to_lowercase()));
            let own = own.ok_or_else(|| format!("the table has no column {name}; add it first"))?;
            self.field(field, name, own, mapping)?;
        }
        Ok(())
    }

    fn field(
        &mut self,
        field: &Field,
        name: &str,
        own: &NestedField,
        mapping: &mut Mapping,
    ) -> Result<(), Unfit> {
        const COPY: &str = "copy the rows in with INSERT";
        if !self.found.insert(own.id) {
            return Err(format!("it has two columns named {name}"));
        }
        self.is_looser |= own.required && field.is_nullable();
        let mut unused = Mapping::default();
        let inside = match self.has_ids {
            true if field_id(field) == Some(own.id) => &mut unused,
            true => return Err(format!("its column {name} does not have the table's field id {}; {COPY}", own.id)),
            false => mapping.add(name, own.id).ok_or_else(|| {
                format!("in the files that were added before, the name {name} means another column; {COPY}")
            })?,
        };
        let parts = match (field.data_type(), &*own.field_type) {
            (DataType::Struct(fields), Type::Struct(own)) => {
                self.fields(fields, own.fields(), inside)?;
                let lacking = own
                    .fields()
                    .iter()
                    .find(|own| own.required && !self.found.contains(&own.id));
                return lacking.map_or(Ok(()), |own| {
                    Err(format!("it lacks the required field {name}.{}", own.name))
                });
            }
            (DataType::List(element), Type::List(_)) => vec![element.clone()],
            (DataType::Map(entries, _), Type::Map(_))
                if let DataType::Struct(pair) = entries.data_type() =>
            {
                pair.to_vec()
            }
            (DataType::Binary, Type::Primitive(PrimitiveType::String)) => {
                self.has_unmarked_text = true;
                Vec::new()
            }
            (found, Type::Primitive(wanted)) if self.reads_as(found, wanted) => Vec::new(),
            (found, wanted) => {
                return Err(format!(
                    "its column {name} is {found}, which not every engine reads as {wanted}; {COPY}"
                ));
            }
        };
        (parts.iter().zip(children(&own.field_type)))
            .try_for_each(|(part, own)| self.field(part, &own.name, &own, inside))
    }

    fn reads_as(&self, found: &DataType, wanted: &PrimitiveType) -> bool {
        use DataType as D;
        match (found, wanted) {
            (D::UInt32 | D::UInt64 | D::Float16, _) => false,
            (D::Timestamp(TimeUnit::Nanosecond, _) | D::Time64(TimeUnit::Nanosecond), _) => false,
            (D::FixedSizeBinary(16), PrimitiveType::Uuid) => true,
            (D::Timestamp(..), PrimitiveType::Timestamptz) if self.has_int96 => true,
            _ => primitive_type(found)
                .is_some_and(|found| found == *wanted || can_promote(&found, wanted)),
        }
    }
}
