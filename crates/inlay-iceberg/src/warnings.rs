//! What a user should know of a statement that succeeds: its warnings, and what it committed.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;

/// Where the warnings of some work go, and the news of its commits. Clones share the lists.
///
/// Warnings always go to the `log` crate too.
#[derive(Debug, Clone, Default)]
pub struct Warnings {
    list: Option<Arc<Mutex<Vec<String>>>>,
    commits: Option<Arc<Mutex<Vec<Commit>>>>,
    excuse: Option<Arc<dyn Excuse>>,
}

/// What a commit did to one table or view, or to one of its branches.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// Its schema and its name, with a dot between them.
    pub table: String,
    /// The branch or tag that moved, if one did.
    pub branch: Option<String>,
    /// The snapshot that this moved to.
    pub snapshot_id: Option<i64>,
    /// The label of that snapshot if it is new, such as `append`.
    pub operation: Option<String>,
    /// The rows that a new snapshot inserted. Upkeep, which changes no row, has none of these counts.
    pub rows_inserted: Option<u64>,
    /// The rows that it updated.
    pub rows_updated: Option<u64>,
    /// The rows that it deleted.
    pub rows_deleted: Option<u64>,
}

impl Commit {
    pub(crate) fn of(table: String) -> Self {
        Self {
            table,
            ..Self::default()
        }
    }
}

/// A reason for which files may be missing although nothing is wrong.
#[async_trait]
pub(crate) trait Excuse: Debug + Send + Sync {
    async fn holds(&self) -> bool;
}

impl Warnings {
    /// An empty list. The default keeps none, for work whose warnings nobody asks for.
    pub fn kept() -> Self {
        Self {
            list: Some(Arc::default()),
            commits: Some(Arc::default()),
            excuse: None,
        }
    }

    pub(crate) fn excused_by(self, excuse: Arc<dyn Excuse>) -> Self {
        let excuse = Some(excuse);
        Self { excuse, ..self }
    }

    /// Whether a missing file is no cause for a warning.
    pub(crate) async fn is_loss_excused(&self) -> bool {
        match &self.excuse {
            Some(excuse) => excuse.holds().await,
            None => false,
        }
    }

    /// Gives a warning.
    pub fn warn(&self, warning: impl Display) {
        log::warn!("{warning}");
        if let Some(list) = &self.list {
            list.lock().push(warning.to_string());
        }
    }

    pub(crate) fn note(&self, commits: Vec<Commit>) {
        if let Some(list) = &self.commits {
            list.lock().extend(commits);
        }
    }

    /// Empties the list of commits, which is in the order that they were made.
    pub fn take_commits(&self) -> Vec<Commit> {
        let lists = self.commits.iter();
        lists
            .flat_map(|list| std::mem::take(&mut *list.lock()))
            .collect()
    }

    /// Empties the list of warnings. A warning that a retry gave again is returned once.
    pub fn take(&self) -> Vec<String> {
        let all = self
            .list
            .iter()
            .flat_map(|list| std::mem::take(&mut *list.lock()));
        all.unique().collect()
    }
}
