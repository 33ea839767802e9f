//! New tables, and new definitions of old ones.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use iceberg::TableUpdate;
use iceberg::spec::{
    FormatVersion, NestedFieldRef, PrimitiveType, Schema, SortOrder, TableMetadata, Transform,
    Type, UnboundPartitionField, UnboundPartitionSpec,
};

use super::format::{check_columns, default_for, take_format};
use super::leniency::edited;
use super::{Settings, Table};
use crate::error::invalid;
use crate::types::FieldIds;
use crate::{Error, Result};

/// Stands for the schema, spec or sort order that the update before it added.
pub(crate) const LAST_ADDED: i32 = -1;

/// The key in the summary of a snapshot that came with a new definition of its table.
pub(crate) const REDEFINED: &str = "inlay.table-replaced";

/// What CREATE TABLE says about a table.
#[derive(Debug, Clone, Default)]
pub struct TableDefinition {
    /// The columns, in Arrow's types.
    pub columns: Fields,
    /// The default of each column that has one, by its name, as an array of one value.
    pub defaults: HashMap<String, ArrayRef>,
    /// The places of the columns of the primary key.
    pub key: Vec<usize>,
    /// The partition fields.
    pub partitioning: Vec<PartitionBy>,
    /// The table properties.
    pub properties: HashMap<String, String>,
}

/// A [`TableDefinition`] in Iceberg's terms.
pub(crate) struct Resolved {
    pub(crate) schema: Schema,
    pub(crate) spec: UnboundPartitionSpec,
    pub(crate) properties: HashMap<String, String>,
    pub(crate) format: FormatVersion,
}

/// A transform of a column.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionBy {
    /// The column's name, with dots if it is a field of a struct.
    pub column: String,
    /// The transform.
    pub transform: Transform,
    /// The name of the partition field, if the user chose one.
    pub name: Option<String>,
}

impl TableDefinition {
    /// The updates that give an old table this definition.
    ///
    /// Columns of the same name keep their ids, so a rollback past the change finds its values.
    pub(crate) fn replace(
        self,
        defaults: &HashMap<String, String>,
        old: &Table,
    ) -> Result<Vec<TableUpdate>> {
        let old = old.metadata();
        let Resolved {
            schema,
            spec,
            properties,
            format,
        } = self.resolve(defaults, Some(old))?;
        let upgrade = Some(format).filter(|&format| format > old.format_version());
        let terms = spec
            .fields()
            .iter()
            .map(|field| (field.source_id, field.transform));
        let were = old.default_partition_spec().fields().iter();
        if format == FormatVersion::V1
            && !spec.fields().is_empty()
            && old
                .partition_specs_iter()
                .any(|spec| !spec.fields().is_empty())
            && !terms.eq(were.map(|field| (field.source_id, field.transform)))
        {
            return Err(invalid!(
                "a format 1 table cannot be replaced by one with other partitions; add TBLPROPERTIES ('format-version' = '2')"
            ));
        }
        let upgrade =
            upgrade.map(|format_version| TableUpdate::UpgradeFormatVersion { format_version });
        let updates = [
            // The old spec and order may name columns that are gone, so they go first.
            TableUpdate::AddSpec {
                spec: UnboundPartitionSpec::builder().build(),
            },
            TableUpdate::SetDefaultSpec {
                spec_id: LAST_ADDED,
            },
            TableUpdate::AddSortOrder {
                sort_order: SortOrder::unsorted_order(),
            },
            TableUpdate::SetDefaultSortOrder {
                sort_order_id: LAST_ADDED.into(),
            },
            TableUpdate::AddSchema { schema },
            TableUpdate::SetCurrentSchema {
                schema_id: LAST_ADDED,
            },
            TableUpdate::AddSpec { spec },
            TableUpdate::SetDefaultSpec {
                spec_id: LAST_ADDED,
            },
            TableUpdate::SetProperties {
                updates: properties,
            },
        ];
        Ok(upgrade.into_iter().chain(updates).collect())
    }

    /// Gives the columns their ids. `defaults` are the warehouse's properties, and `old` is the table to be replaced.
    pub(crate) fn resolve(
        self,
        defaults: &HashMap<String, String>,
        old: Option<&TableMetadata>,
    ) -> Result<Resolved> {
        let mut properties = defaults.clone();
        properties.extend(self.properties);
        let format = take_format(&mut properties)?.max(old.map(TableMetadata::format_version));
        let format = format.unwrap_or(FormatVersion::V2);

        let old_fields = old.map_or(&[][..], |old| old.current_schema().as_struct().fields());
        let mut ids = FieldIds::after(old.map_or(0, TableMetadata::last_column_id), format);
        let mut fields = ids.fields(&self.columns, old_fields)?;
        for field in &mut fields {
            if let Some(value) = self.defaults.get(&field.name) {
                Arc::make_mut(field).write_default = default_for(field, value, format)?;
            }
        }
        let key = Vec::from_iter(self.key.iter().map(|&place| fields[place].id));
        let schema = keyed(&mut fields, &key)?;
        check_columns(&schema, format)?;
        let fields = self.partitioning.iter().map(|by| by.bind(&schema));
        let spec = spec_of(&fields.collect::<Result<Vec<_>>>()?)?;
        Settings::check_new(&properties, &schema)?;
        Ok(Resolved {
            schema,
            spec,
            properties,
            format,
        })
    }
}

/// The schema of some columns, of which those with these ids are the primary key, and so NOT NULL.
pub(crate) fn keyed(columns: &mut [NestedFieldRef], key: &[i32]) -> Result<Schema> {
    for column in columns.iter_mut().filter(|column| key.contains(&column.id)) {
        let of_type = &*column.field_type;
        if !of_type.is_primitive() || of_type.is_floating_type() {
            return Err(invalid!(
                "{} cannot be in a primary key, since Iceberg allows no {of_type} there",
                column.name
            ));
        }
        Arc::make_mut(column).required = true;
    }
    let schema = Schema::builder().with_fields(columns.to_vec());
    Ok(schema.with_identifier_field_ids(key.to_vec()).build()?)
}

/// The builder would refuse `hours(ts)` beside `days(ts)`. All else is checked as the spec is added.
pub(crate) fn spec_of(fields: &[UnboundPartitionField]) -> Result<UnboundPartitionSpec> {
    edited(&UnboundPartitionSpec::default(), |spec| {
        spec["fields"] = serde_json::json!(fields)
    })
}

impl PartitionBy {
    /// The id of the column, after a check that the transform applies to it.
    pub(crate) fn source_id(&self, schema: &Schema) -> Result<i32> {
        let Self {
            column, transform, ..
        } = self;
        let field = (schema.field_by_name(column))
            .ok_or_else(|| invalid!("there is no column {column}"))?;
        if crate::partition::path_to(schema, field.id).is_none()
            || !matches!(*field.field_type, Type::Primitive(_))
        {
            return Err(invalid!(
                "{column} is not a primitive column outside lists and maps"
            ));
        }
        if matches!(transform, Transform::Bucket(0) | Transform::Truncate(0))
            || transform.result_type(&field.field_type).is_err()
        {
            let of_type = &field.field_type;
            return Err(invalid!(
                "{transform} does not apply to {column}, which is {of_type}"
            ));
        }
        Ok(field.id)
    }

    pub(crate) fn bind(&self, schema: &Schema) -> Result<UnboundPartitionField> {
        // The `iceberg` crate cannot write such a value to a manifest.
        let is_uuid =
            |field: &NestedFieldRef| *field.field_type == Type::Primitive(PrimitiveType::Uuid);
        if self.transform == Transform::Identity
            && schema.field_by_name(&self.column).is_some_and(is_uuid)
        {
            return Err(Error::Unsupported(format!(
                "partitioning by a UUID itself (use bucket(N, {}))",
                self.column
            )));
        }
        let suffix = match self.transform {
            Transform::Identity => String::new(),
            Transform::Bucket(count) => format!("_bucket_{count}"),
            Transform::Truncate(width) => format!("_trunc_{width}"),
            other => format!("_{other}"),
        };
        let name = self
            .name
            .clone()
            .unwrap_or_else(|| format!("{}{suffix}", self.column));
        let (source_id, transform) = (self.source_id(schema)?, self.transform);
        Ok(UnboundPartitionField {
            source_id,
            field_id: None,
            name: avro_name(&name),
            transform,
        })
    }
}

/// Manifests use the name of a partition field as an Avro name, which allows few characters.
pub(crate) fn avro_name(name: &str) -> String {
    (name.chars().enumerate())
        .map(|(i, c)| match c {
            '0'..='9' if i == 0 => format!("_{c}"),
            '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => c.to_string(),
            _ => format!("_x{:X}", u32::from(c)),
        })
        .collect()
}
