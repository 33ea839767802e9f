//! Upkeep of a table, beside running writers.
//!
//! - [`compaction`] picks groups of files, and [`group`] writes each anew, perhaps on a worker ([`portable`]).
//! - [`manifests`] regroups a snapshot's manifests.
//! - [`expiry`], [`orphans`] and [`purge`] delete files.
//! - [`reach`] finds the files that they must keep for a table's snapshots, and [`neighbours`] those that
//!   other tables need. Of those tables only the [`outline`] is read.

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
pub use self::portable::{PortableCompactedGroup, PortableGroup};

/// The sum of one count over some snapshots.
fn total(summaries: &[Summary], key: &str) -> u64 {
    let count = |summary: &Summary| summary.additional_properties.get(key)?.parse::<u64>().ok();
    summaries.iter().filter_map(count).sum()
}
