//! Keeps a `fork` from falling into the use of a SQLite file.
//!
//! SQLite notes in memory which locks the process holds. A child would inherit those notes without the locks.

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::PerProcess;

pub(super) type InUse = RwLockReadGuard<'static, ()>;

/// While it lives, no SQLite catalog of this process is read or written.
#[derive(Debug)]
pub struct CatalogPause {
    _alone: RwLockWriteGuard<'static, ()>,
}

fn gate() -> &'static RwLock<()> {
    static GATE: PerProcess<RwLock<()>> = PerProcess::new();
    GATE.get_or_init(RwLock::default)
}

pub(super) async fn in_use() -> InUse {
    gate().read().await
}

impl CatalogPause {
    /// Waits for the reads and commits that have begun. Take it before a `fork`, and drop it only in the parent.
    pub async fn begin() -> Self {
        Self {
            _alone: gate().write().await,
        }
    }
}
