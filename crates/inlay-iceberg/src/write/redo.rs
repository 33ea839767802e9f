//! Makes a transaction's edits again, in other files, with the values that its own files already have.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::ScalarBuffer;
use inlay_parquet::{Edits, field_id};

use super::{Deferral, Spliced, Writer};
use crate::table::Partition;
use crate::types::is_unreadable;
use crate::{FileChange, FileChanges, LiveFile, Result};

/// The rows that are read from drafts at once.
const ROWS_AT_ONCE: usize = 1 << 16;

/// A file that a transaction wrote and will not commit, which has new values of rows.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) file: Arc<LiveFile>,
    /// The field ids of the leaf columns in which those rows differ from the old ones, if that is known.
    pub(crate) changed_columns: Option<BTreeSet<i32>>,
}

/// A draft's index in a list, and a position in it.
pub(crate) type DraftRow = (usize, u64);

/// Positions in a file, each with the row whose values it takes, or with none if it is deleted.
type Edited = Vec<(u64, Option<DraftRow>)>;

struct Redo<'a> {
    writer: &'a Writer,
    drafts: &'a [Draft],
    files: Vec<&'a Arc<LiveFile>>,
    partitions: Vec<Partition>,
}

impl Writer {
    /// Edits these files, and writes the `additions` to new ones.
    pub(crate) async fn redo(
        &self,
        edits: Vec<(Arc<LiveFile>, Edited)>,
        drafts: &[Draft],
        mut additions: Vec<DraftRow>,
        may_defer: bool,
    ) -> Result<FileChanges> {
        let partitions = (drafts.iter()).map(|draft| self.table().partition_of(&draft.file));
        let redo = Redo {
            writer: self,
            drafts,
            files: drafts.iter().map(|draft| &draft.file).collect(),
            partitions: partitions.collect::<Result<_>>()?,
        };
        let (deferral, mut changes) = (self.deferral(None), FileChanges::default());
        changes.is_auto = may_defer;
        for (file, mut rows) in edits {
            rows.sort_unstable();
            let (count, partition) = (rows.len() as u64, self.table().partition_of(&file)?);
            let (mut deleted, mut updated) = (Vec::new(), Vec::new());
            for (position, new) in rows {
                match new {
                    Some(new) if redo.partitions[new.0] == partition => {
                        updated.push((position, new))
                    }
                    // A compaction took the row to a newer spec, where its new values may not belong in this file.
                    _ => {
                        deleted.push(position);
                        additions.extend(new);
                    }
                }
            }
            if may_defer && self.should_defer(&file, count).await? {
                deferral.hide(&file, deleted);
                redo.defer(&file, &updated, &deferral).await?;
            } else {
                redo.splice(file, deleted, &updated, &mut changes).await?;
            }
        }
        let deferred = deferral.finish().await?;
        for (file, mask) in deferred.masks {
            changes.push(FileChange::masked(file, mask));
        }
        for file in (deferred.carriers.into_iter()).chain(redo.add(additions).await?) {
            changes.push(FileChange::Added(Arc::new(file)));
        }
        Ok(changes)
    }
}

impl Redo<'_> {
    async fn splice(
        &self,
        old: Arc<LiveFile>,
        deleted: Vec<u64>,
        updated: &[(u64, DraftRow)],
        changes: &mut FileChanges,
    ) -> Result<()> {
        let (mut edits, columns) = (Edits::default(), self.changed_columns(updated));
        edits.delete(deleted);
        for part in updated.chunks(ROWS_AT_ONCE).filter(|_| !columns.is_empty()) {
            let (positions, rows): (Vec<_>, Vec<_>) = part.iter().copied().unzip();
            let positions = ScalarBuffer::from(positions);
            for (&column, values) in columns.iter().zip(self.values(&columns, &rows).await?) {
                edits.update(column, positions.clone(), values)?;
            }
        }
        match self.writer.splice(&old, edits).await? {
            Spliced::Unchanged(_) => {}
            Spliced::Emptied => changes.push(FileChange::Dropped(old)),
            Spliced::Replaced(successor) => {
                changes.tally += successor.summary.tally;
                let (new, rows) = (Arc::new(successor.file), Arc::new(successor.rows));
                let masked = (successor.mask).map(|mask| FileChange::masked(new.clone(), mask));
                changes.push(FileChange::Spliced { old, new, rows });
                masked.into_iter().for_each(|masked| changes.push(masked));
            }
        }
        Ok(())
    }

    async fn defer(
        &self,
        file: &Arc<LiveFile>,
        updated: &[(u64, DraftRow)],
        deferral: &Deferral,
    ) -> Result<()> {
        for part in updated.chunks(ROWS_AT_ONCE) {
            let (positions, rows): (Vec<_>, Vec<_>) = part.iter().copied().unzip();
            (deferral.replace(file, &positions, self.whole(&rows).await?)).await?;
        }
        Ok(())
    }

    /// Writes rows to ordinary files, in the partitions of their drafts.
    async fn add(&self, mut rows: Vec<DraftRow>) -> Result<Vec<LiveFile>> {
        let (mut by_partition, mut files) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        rows.sort_unstable();
        for row in rows {
            (by_partition.entry(&self.partitions[row.0]).or_default()).push(row);
        }
        for (partition, rows) in by_partition {
            for part in rows.chunks(ROWS_AT_ONCE) {
                let rows = [self.whole(part).await?];
                files.push((self.writer.write_carrier(partition.clone(), &rows, None)).await?);
            }
        }
        Ok(files)
    }

    /// The places of the stored columns in which any of these rows may differ from the one that it replaces.
    fn changed_columns(&self, updated: &[(u64, DraftRow)]) -> Vec<usize> {
        let stored = self.writer.0.layout_of_copies.schema().fields();
        let drafts = BTreeSet::from_iter(updated.iter().map(|(_, (draft, _))| *draft));
        let mut ids = BTreeSet::<i32>::new();
        for draft in drafts {
            match &self.drafts[draft].changed_columns {
                Some(changed) => ids.extend(changed),
                None => return Vec::from_iter(0..stored.len()),
            }
        }
        let is_changed =
            |place: &usize| field_id(&stored[*place]).is_some_and(|id| ids.contains(&id));
        let mut columns = Vec::from_iter((0..stored.len()).filter(is_changed));
        // The other ids are those of leaves within nested columns.
        if columns.len() < ids.len() {
            let is_nested = |place: &usize| stored[*place].data_type().is_nested();
            let nested = (0..stored.len()).filter(|place| is_nested(place) && !is_changed(place));
            columns.extend(nested.filter(|place| !is_unreadable(&stored[*place])));
        }
        columns
    }

    async fn values(&self, columns: &[usize], rows: &[DraftRow]) -> Result<Vec<ArrayRef>> {
        let stored = self.writer.0.layout_of_copies.schema().project(columns)?;
        (self.writer.gather_from(&self.files, stored.fields(), rows)).await
    }

    async fn whole(&self, rows: &[DraftRow]) -> Result<RecordBatch> {
        self.writer.table().check_copyable()?;
        let schema = self.writer.0.layout_of_copies.schema();
        let columns = (self.writer.gather_from(&self.files, schema.fields(), rows)).await?;
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}
