use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use inlay_parquet::{Edits, FileSummary, Splice};

use super::Writer;
use super::metrics::{Placement, describe};
use crate::partition::promoted;
use crate::{Error, LiveFile, Result, RowMapping};

/// The row groups of one file that are in work, or done and waiting to be written.
const ROW_GROUPS_AHEAD: usize = 3;

/// What became of an edited file.
#[derive(Debug)]
pub enum Spliced {
    /// Every value was already as the edits wanted it. The file stays.
    Unchanged,
    /// No row is left.
    Emptied,
    /// This file takes its place.
    Replaced(Box<LiveFile>, RowMapping, Box<FileSummary>),
}

impl Writer {
    /// Writes the successor of a file. The edits must leave each row in its partition.
    ///
    /// It also lacks the rows that delete files remove. The edits must not name those.
    pub async fn splice(&self, old: &Arc<LiveFile>, mut edits: Edits) -> Result<Spliced> {
        let (table, source) = (self.table(), old.location());
        let failed = |cause| Error::parquet(source, cause);
        let footer = table
            .io
            .with_bloom_filters(source, table.footer(old).await?)
            .await?;
        let folded = table.deleted_rows(old).await?;
        edits.delete(&folded.0);
        edits.fill(table.constants(old, table.metadata().current_schema(), &footer)?);
        let (deleted, assigned) = (edits.deleted_rows(), edits.assigned_rows());
        let Splice {
            row_groups,
            mut assembler,
            deleted_rows,
            ..
        } = Splice::plan(footer, &self.0.layout, edits, self.0.settings.rewrite).map_err(failed)?;
        if row_groups.is_empty() {
            return Ok(Spliced::Emptied);
        }

        let started = futures::stream::iter(row_groups).map(|jobs| self.start(jobs, Some(old)));
        let mut row_groups = started.buffered(ROW_GROUPS_AHEAD);
        // Nothing is written until something is known to change.
        let (mut new, mut segments) = (None, Vec::new());
        while let Some(chunks) = row_groups.try_next().await? {
            for segment in assembler.push(chunks).map_err(failed)? {
                segment.append_to(&mut segments);
            }
            if new.is_none() && (deleted_rows > folded.count() || assembler.has_updates()) {
                new = Some(self.create(Some(source)).await?);
            }
            if let Some((_, file)) = &mut new {
                file.append(std::mem::take(&mut segments)).await?;
            }
        }
        let Some((location, mut file)) = new else {
            return Ok(Spliced::Unchanged);
        };
        let (tail, mut summary) = assembler.finish().map_err(failed)?;
        file.append(tail).await?;
        file.finish().await?;

        let place = Placement {
            location,
            spec_id: old.spec_id,
            partition: promoted(old.data.partition(), &table.partition_type(old.spec_id)?),
            sort_order_id: old
                .data
                .sort_order_id()
                .filter(|&id| self.keeps_order(id, &summary)),
            spliced_from: Some(&old.data),
        };
        let new = describe(
            place,
            &summary,
            table.metadata().current_schema(),
            &self.0.settings,
        )?;
        let changed_columns = summary.columns.iter().filter(|column| column.updated);
        let rows = RowMapping {
            changed_columns: changed_columns.map(|column| column.field_id).collect(),
            changed: std::mem::take(&mut summary.changed_rows),
            assigned: assigned - &deleted,
            deleted,
        };
        Ok(Spliced::Replaced(Box::new(new), rows, Box::new(summary)))
    }

    fn keeps_order(&self, sort_order_id: i32, file: &FileSummary) -> bool {
        let is_intact = |id| {
            file.columns
                .iter()
                .any(|column| column.field_id == id && !column.updated)
        };
        (self
            .table()
            .metadata()
            .sort_order_by_id(sort_order_id.into()))
        .is_some_and(|order| order.fields.iter().all(|field| is_intact(field.source_id)))
    }
}
