use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use inlay_parquet::{Assembler, Edits, FileSummary, Segment, Splice};
use roaring::RoaringTreemap;

use super::Writer;
use super::metrics::{Placement, describe};
use crate::change::{Notes, SpliceRecord, positions_after};
use crate::partition::promoted;
use crate::{Error, LiveFile, Result, RowMapping};

/// The row groups of one file that are in work, or done and waiting to be written.
const ROW_GROUPS_AHEAD: usize = 3;

/// A smaller file has few blocks that its successor could share.
const SHARING_FROM_BYTES: u64 = 256 << 10;

/// What became of an edited file.
#[derive(Debug)]
pub enum Spliced {
    /// Every value was already as the edits wanted it. The file stays. These are the rows that were assigned.
    Unchanged(RoaringTreemap),
    /// No row is left.
    Emptied,
    /// This file takes its place.
    Replaced(Box<Successor>),
}

/// An edited copy of a file.
#[derive(Debug)]
pub struct Successor {
    /// The new file.
    pub file: LiveFile,
    /// What became of the old rows.
    pub rows: RowMapping,
    /// The delete file of the new file, if that still has hidden rows.
    pub mask: Option<Arc<LiveFile>>,
    /// How it was made.
    pub summary: FileSummary,
}

impl Writer {
    /// Writes the successor of a file. The edits must leave each row in its partition.
    ///
    /// The edits must not name hidden rows. The successor lacks those, unless carried rows are to return
    /// to them. They then stay hidden, until [`Debts::settle`](super::Debts::settle) has done that.
    pub async fn splice(&self, old: &Arc<LiveFile>, edits: Edits) -> Result<Spliced> {
        let hidden = self.table().deleted_rows(old).await?;
        let deleted = edits.deleted_rows();
        if deleted.union_len(&hidden.0) == old.rows() {
            return Ok(Spliced::Emptied);
        }
        let is_changed = !deleted.is_empty();
        if !old.has_carried_rows() {
            return self
                .write_successor(old, edits, &hidden.0, is_changed)
                .await;
        }
        let mut spliced = self
            .write_successor(old, edits, &RoaringTreemap::new(), is_changed)
            .await?;
        if let Spliced::Replaced(new) = &mut spliced {
            let (file, hidden) = (
                Arc::new(new.file.clone()),
                positions_after(&deleted, &hidden.0),
            );
            new.mask = Some(
                self.table()
                    .mask(&file, hidden, true, &self.0.ledger)
                    .await?,
            );
        }
        Ok(spliced)
    }

    /// Writes a file after the edits and without the rows `left_out`. Unless it `is_changed` in any case,
    /// that happens only if an update changes a value.
    pub(super) async fn write_successor(
        &self,
        old: &Arc<LiveFile>,
        mut edits: Edits,
        left_out: &RoaringTreemap,
        is_changed: bool,
    ) -> Result<Spliced> {
        let (table, source) = (self.table(), old.location());
        let failed = |cause| Error::parquet(source, cause);
        let footer = table
            .io
            .with_bloom_filters(source, table.footer(old).await?)
            .await?;
        edits.delete(left_out);
        edits.fill(table.constants(old, table.metadata().current_schema(), &footer)?);
        if table.has_lineage() {
            let columns = table.lineage_columns();
            columns
                .zip(old.inherited())
                .for_each(|(column, inherited)| edits.inherit(column, inherited));
            edits.stamp_last_column();
        }
        let (deleted, assigned) = (edits.deleted_rows(), edits.assigned_rows());
        let Splice {
            row_groups,
            stamps,
            mut assembler,
            ..
        } = Splice::plan(
            footer,
            &self.0.layout_of_copies,
            edits,
            self.0.settings.rewrite,
        )
        .map_err(failed)?;
        if row_groups.is_empty() {
            return Ok(Spliced::Emptied);
        }
        if old.size() >= SHARING_FROM_BYTES
            && let Some(block) = table.io.storage().block_size(source).await
        {
            assembler.align_copies(block);
        }
        let mut stamps = stamps.into_iter();
        let started = futures::stream::iter(row_groups)
            .map(|jobs| self.start(jobs, stamps.next(), Some(old)));
        let mut row_groups = started.buffered(ROW_GROUPS_AHEAD);

        // Nothing is written until something is known to change.
        let (mut new, mut segments) = (None, Vec::new());
        while let Some(chunks) = row_groups.try_next().await? {
            for segment in assembler.push(chunks).map_err(failed)? {
                segment.append_to(&mut segments);
            }
            if new.is_none() && (is_changed || assembler.has_updates()) {
                new = Some(self.create(old.is_carrier(), Some(source)).await?);
            }
            if let Some((_, file)) = &mut new {
                file.append(std::mem::take(&mut segments)).await?;
            }
        }
        let Some((location, mut file)) = new else {
            return Ok(Spliced::Unchanged(assigned));
        };

        let so_far = assembler.summary();
        let changed_columns = so_far.columns.iter().filter(|column| column.updated);
        let rows = RowMapping {
            changed_columns: changed_columns.map(|column| column.field_id).collect(),
            changed: so_far.changed_rows.clone(),
            assigned: assigned - &deleted,
            deleted,
        };
        let records = self.attach_records(old, &rows, &mut assembler).await?;
        let (tail, summary) = assembler.finish().map_err(failed)?;
        file.append([records, tail].concat()).await?;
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
        let file = describe(
            place,
            &summary,
            table.metadata().current_schema(),
            &self.0.settings,
        )?;
        Ok(Spliced::Replaced(Box::new(Successor {
            file,
            rows,
            mask: None,
            summary,
        })))
    }

    /// Adds the record of the splice to the new file, and the notes of the rows that stay if it is a carrier.
    async fn attach_records(
        &self,
        old: &LiveFile,
        rows: &RowMapping,
        new: &mut Assembler,
    ) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        if let Some(record) = SpliceRecord::new(self.table(), old, rows).await? {
            segments.extend(record.attach_to(new)?);
        }
        if old.is_carrier()
            && let Some(notes) = &*Notes::of(self.table(), old).await?
        {
            let (mut kept, all) = (Notes::default(), (0..).zip(notes.iter()));
            kept.extend(
                all.filter(|(row, _)| !rows.deleted.contains(*row))
                    .map(|(_, home)| home),
            );
            segments.extend(kept.attach_to(new)?);
        }
        Ok(segments)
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
