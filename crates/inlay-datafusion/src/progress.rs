//! How far a statement has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::prelude::SessionConfig;

/// The bytes of files that a session's statement has worked through. Clones share the counts.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

impl Progress {
    /// The bytes that are done, and all that are known so far. A later step of the statement can add to those.
    pub fn bytes(&self) -> (u64, u64) {
        let total = self.0[1].load(Relaxed);
        (self.0[0].load(Relaxed).min(total), total)
    }

    pub(crate) fn of(config: &SessionConfig) -> Self {
        config
            .get_extension::<Self>()
            .map(Arc::unwrap_or_clone)
            .unwrap_or_default()
    }

    pub(crate) fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.0[1].fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.0[0].fetch_add(bytes, Relaxed);
    }
}
