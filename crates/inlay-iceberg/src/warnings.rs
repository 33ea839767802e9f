//! What a user should know of a statement that succeeds.

use std::fmt::Display;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

/// Where the warnings of some work go. They always go to the `log` crate too. Clones share the list.
#[derive(Debug, Clone, Default)]
pub struct Warnings(Option<Arc<Mutex<Vec<String>>>>);

impl Warnings {
    /// An empty list. The default keeps none, for work whose warnings nobody asks for.
    pub fn kept() -> Self {
        Self(Some(Arc::default()))
    }

    /// Gives a warning.
    pub fn warn(&self, warning: impl Display) {
        log::warn!("{warning}");
        if let Some(list) = &self.0 {
            list.lock().push(warning.to_string());
        }
    }

    /// Empties the list. A warning that a retry gave again is returned once.
    pub fn take(&self) -> Vec<String> {
        let all = self
            .0
            .iter()
            .flat_map(|list| std::mem::take(&mut *list.lock()));
        all.unique().collect()
    }
}
