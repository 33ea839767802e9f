//! What became of one data file between two states of a table, and of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use crate::change::{positions_after, positions_before};
use crate::{LiveFile, Result, RowMapping, Table};

/// A file that was added, dropped, spliced or given other delete files. Each side has its own deletes.
#[derive(Debug, Clone)]
pub(super) struct Step {
    pub(super) before: Option<Arc<LiveFile>>,
    pub(super) after: Option<Arc<LiveFile>>,
    /// Empty unless it was spliced.
    pub(super) mapping: Arc<RowMapping>,
}

/// The live rows that a [`Step`] concerns.
#[derive(Debug, Default)]
pub(super) struct StepRows {
    /// Those that were deleted or went to another file, by their positions before.
    pub(super) left: RoaringTreemap,
    /// Those that stay and were assigned a value, by their positions before.
    pub(super) assigned: RoaringTreemap,
    /// Those of the assigned rows that have another value now.
    pub(super) changed: RoaringTreemap,
    /// Those that are new or came from another file, by their positions after.
    pub(super) entered: RoaringTreemap,
}

/// By the location of each spliced file: the name of the file that it was made from, and how.
pub(super) type Splices = HashMap<String, (String, Arc<RowMapping>)>;

impl Step {
    pub(super) fn added(file: Arc<LiveFile>) -> Self {
        Self {
            before: None,
            after: Some(file),
            mapping: Arc::default(),
        }
    }

    /// The steps from one list of data files to another.
    pub(super) fn between(
        table: &Table,
        before: &[Arc<LiveFile>],
        after: &[Arc<LiveFile>],
        splices: &Splices,
    ) -> Vec<Self> {
        let mut old: HashMap<_, _> = (before.iter())
            .map(|file| (table.name_of(file), file))
            .collect();
        let (mut steps, mut new) = (Vec::new(), Vec::new());
        for file in after {
            match old.remove(table.name_of(file)) {
                Some(same) if has_same_deletes(same, file) => {}
                Some(same) => steps.push(Self {
                    before: Some(same.clone()),
                    ..Self::added(file.clone())
                }),
                None => new.push(file),
            }
        }
        for file in new {
            let mut step = Self::added(file.clone());
            if let Some((from, mapping)) = splices.get(file.location())
                && let Some(&source) = old.get(from.as_str())
                && source.rows() == file.rows() + mapping.deleted.len()
            {
                old.remove(from.as_str());
                (step.before, step.mapping) = (Some(source.clone()), mapping.clone());
            }
            steps.push(step);
        }
        let dropped = (before.iter()).filter(|file| old.contains_key(table.name_of(file)));
        steps.extend(dropped.map(|file| Self {
            before: Some(file.clone()),
            after: None,
            mapping: Arc::default(),
        }));
        steps
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Arc<LiveFile>> {
        self.before.iter().chain(&self.after)
    }

    pub(super) fn has_carrier(&self) -> bool {
        self.files().any(|file| file.is_carrier())
    }

    /// Where a row that the splice kept is now.
    pub(super) fn position_after(&self, position: u64) -> u64 {
        position - self.mapping.deleted.rank(position)
    }

    pub(super) async fn rows(&self, table: &Table) -> Result<StepRows> {
        let (mut rows, deleted) = (StepRows::default(), &self.mapping.deleted);
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                let was_hidden = &table.deleted_rows(before).await?.0;
                let is_gone =
                    positions_before(deleted, &table.deleted_rows(after).await?.0) | deleted;
                rows.left = &is_gone - was_hidden;
                rows.entered = positions_after(deleted, &(was_hidden - &is_gone));
                rows.assigned = &self.mapping.assigned - was_hidden - &is_gone;
                rows.changed = &self.mapping.changed - was_hidden - &is_gone;
            }
            (Some(before), None) => rows.left = live_rows(table, before).await?,
            (None, Some(after)) => rows.entered = live_rows(table, after).await?,
            (None, None) => {}
        }
        Ok(rows)
    }
}

pub(super) fn has_same_deletes(a: &LiveFile, b: &LiveFile) -> bool {
    a.deletes.len() == b.deletes.len()
        && (a.deletes.iter()).all(|own| b.deletes.iter().any(|other| own.key() == other.key()))
}

pub(super) async fn live_rows(table: &Table, file: &Arc<LiveFile>) -> Result<RoaringTreemap> {
    let mut all = RoaringTreemap::new();
    all.insert_range(0..file.rows());
    Ok(all - &table.deleted_rows(file).await?.0)
}
