//! What a table's properties say about keeping its history.

use std::collections::HashMap;

use super::Table;
use super::settings::{EXPIRE_AFTER_COMMIT, Values};
use crate::Result;
use crate::error::invalid;

const DAY_MS: i64 = 86_400_000;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Retention {
    may_delete: bool,
    pub(crate) max_snapshot_age_ms: i64,
    pub(crate) min_snapshots: usize,
    pub(crate) max_ref_age_ms: i64,
    /// Whether a commit removes the metadata files that drop out of the log.
    pub(crate) removes_old_metadata: bool,
    /// Whether writers expire snapshots now and then.
    pub(crate) expires_after_commit: bool,
}

impl Retention {
    pub(crate) fn parse(properties: &HashMap<String, String>) -> Result<Self> {
        let of = Values(properties);
        let age = |key, default: i64| {
            Result::<_>::Ok(
                of.number(key, default as u64)?
                    .try_into()
                    .unwrap_or(i64::MAX),
            )
        };
        of.number("write.metadata.previous-versions-max", 0u32)?;
        let may_delete = of.choice("gc.enabled", &[("true", true), ("false", false)])?;
        let expires_after_commit = of.flag(EXPIRE_AFTER_COMMIT)? && may_delete;
        Ok(Self {
            may_delete,
            expires_after_commit,
            max_snapshot_age_ms: age("history.expire.max-snapshot-age-ms", 5 * DAY_MS)?,
            min_snapshots: of.positive("history.expire.min-snapshots-to-keep", 1)?,
            max_ref_age_ms: age("history.expire.max-ref-age-ms", i64::MAX)?,
            removes_old_metadata: of.flag("write.metadata.delete-after-commit.enabled")?
                || expires_after_commit,
        })
    }
}

impl Table {
    /// Whether its properties allow the deletion of its files.
    pub fn allows_clean_up(&self) -> Result<bool> {
        Ok(Retention::parse(self.metadata.properties())?.may_delete)
    }

    /// Fails if its files must not be deleted.
    pub(crate) fn for_clean_up(&self) -> Result<Retention> {
        self.io.check_writable()?;
        self.retention()
    }

    /// The same for a dry run, which a warehouse that takes no changes allows too.
    pub(crate) fn retention(&self) -> Result<Retention> {
        let retention = Retention::parse(self.metadata.properties())?;
        retention.may_delete.then_some(retention).ok_or_else(|| {
            invalid!("{} has gc.enabled = false, so its files may be another table's and are not deleted", self.name)
        })
    }
}
