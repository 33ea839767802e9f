//! Changes to the partitioning and the sort order of new files. Old files stay as they are.

use iceberg::TableUpdate;
use iceberg::spec::{FormatVersion, NullOrder, SortDirection, SortField, SortOrder, Transform};

use crate::error::invalid;
use crate::table::{LAST_ADDED, spec_of};
use crate::{PartitionBy, Result, Table};

/// Drops a partition field, adds one, or puts one in another's place.
#[derive(Debug, Clone)]
pub struct PartitionChange {
    /// The field to drop, by its transform. A bare column also matches the field of that name.
    pub drop: Option<PartitionBy>,
    /// The field to add.
    pub add: Option<PartitionBy>,
}

/// One key of a sort order.
#[derive(Debug, Clone)]
pub struct SortBy {
    /// The column, or a transform of it.
    pub term: PartitionBy,
    /// Whether the greatest value comes first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

impl PartitionChange {
    pub(super) fn updates(self, table: &Table) -> Result<Vec<TableUpdate>> {
        let (metadata, schema) = (table.metadata(), table.metadata().current_schema());
        let mut fields = (**metadata.default_partition_spec())
            .clone()
            .into_unbound()
            .fields()
            .to_vec();
        let mut at = fields.len();
        if let Some(drop) = self.drop {
            let source = schema.field_id_by_name(&drop.column);
            let found = fields.iter().position(|field| {
                (Some(field.source_id), field.transform) == (source, drop.transform)
                    || source.is_none() && field.name.eq_ignore_ascii_case(&drop.column)
            });
            at = found.ok_or_else(|| {
                let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
                let known = if names.is_empty() {
                    "none".to_owned()
                } else {
                    names.join(", ")
                };
                invalid!(
                    "{} has no such partition field; it has {known}",
                    table.name()
                )
            })?;
            // Format 1 knows a field by its place, so a dropped one stays, without values.
            if metadata.format_version() == FormatVersion::V1 {
                let dropped = &mut fields[at];
                dropped.name = format!("{}_{}", dropped.name, dropped.field_id.unwrap_or_default());
                dropped.transform = Transform::Void;
                at = fields.len();
            } else {
                fields.remove(at);
            }
        }
        if let Some(add) = self.add {
            let mut new = add.bind(schema)?;
            if metadata.format_version() == FormatVersion::V1 {
                new.field_id =
                    Some(fields.last().and_then(|last| last.field_id).unwrap_or(999) + 1);
            }
            if fields
                .iter()
                .any(|field| (field.source_id, field.transform) == (new.source_id, new.transform))
            {
                return Err(invalid!("{} is already partitioned that way", table.name()));
            }
            fields.insert(at, new);
        }
        let spec = spec_of(&fields)?;
        Ok(vec![
            TableUpdate::AddSpec { spec },
            TableUpdate::SetDefaultSpec {
                spec_id: LAST_ADDED,
            },
        ])
    }
}

pub(crate) fn sort_order(table: &Table, keys: &[SortBy]) -> Result<Vec<TableUpdate>> {
    let schema = table.metadata().current_schema();
    let fields = keys.iter().map(|key| {
        Ok(SortField {
            source_id: key.term.source_id(schema)?,
            transform: key.term.transform,
            direction: if key.descending {
                SortDirection::Descending
            } else {
                SortDirection::Ascending
            },
            null_order: if key.nulls_first {
                NullOrder::First
            } else {
                NullOrder::Last
            },
        })
    });
    let sort_order = SortOrder::builder()
        .with_fields(fields.collect::<Result<Vec<_>>>()?)
        .build(schema)?;
    Ok(vec![
        TableUpdate::AddSortOrder { sort_order },
        TableUpdate::SetDefaultSortOrder {
            sort_order_id: LAST_ADDED.into(),
        },
    ])
}
