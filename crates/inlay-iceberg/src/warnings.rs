//! What a user should know of a statement that succeeds.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;

/// Where the warnings of some work go. They always go to the `log` crate too. Clones share the list.
#[derive(Debug, Clone, Default)]
pub struct Warnings {
    list: Option<Arc<Mutex<Vec<String>>>>,
    excuse: Option<Arc<dyn Excuse>>,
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

    /// Empties the list. A warning that a retry gave again is returned once.
    pub fn take(&self) -> Vec<String> {
        let all = self
            .list
            .iter()
            .flat_map(|list| std::mem::take(&mut *list.lock()));
        all.unique().collect()
    }
}
