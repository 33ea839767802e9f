//! Upkeep of a table, beside running writers.
//!
//! A [`compaction`] picks groups of files and writes each [`group`] anew, and its [`rewrite`] commits
//! on top of whatever others did meanwhile. [`manifests`] regroups those. [`expiry`], [`orphans`] and
//! [`purge`] delete files, but none within the [`reach`] of a snapshot that stays or of [`neighbours`],
//! of which only the [`outline`] is read.

mod compaction;

mod expiry;
mod group;
mod manifests;
mod neighbours;
mod orphans;
mod outline;
mod portable;
mod purge;
mod reach;

use iceberg::spec::Summary;

pub use self::compaction::{Compaction, CompactionOptions};

pub use self::expiry::Expired;
pub use self::group::{Group, GroupWriter};
pub use self::portable::{PortableGroup, PortableRewritten};

/// The sum of one count over some snapshots.
fn total(summaries: &[Summary], key: &str) -> u64 {
    let count = |summary: &Summary| summary.additional_properties.get(key)?.parse::<u64>().ok();
    summaries.iter().filter_map(count).sum()
}
