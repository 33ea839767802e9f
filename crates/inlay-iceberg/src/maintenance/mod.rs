//! Upkeep of a table, beside running writers.
//!
//! - [`compaction`] picks groups of files, and [`group`] writes each anew, perhaps on a worker ([`portable`]).
//! - [`fold`] returns carried rows to their files, before a compaction.
//! - [`after_commit`] is the upkeep that writers do themselves: [`small_files`], and an expiry.
//! - [`manifests`] regroups a snapshot's manifests.
//! - [`expiry`], [`old_metadata`], [`orphans`] and [`purge`] delete files, and [`forecast`] tells what an expiry would.
//! - [`dropped`] finds the tables that were dropped without their files.
//! - [`erasure`] leaves nothing in a table's files but its rows.
//! - [`reach`] finds the files that they must keep for a table's snapshots, and [`neighbours`] those that
//!   other tables need. Of those tables only the [`outline`] is read.

mod after_commit;
mod compaction;
mod dropped;
mod erasure;
mod expiry;
mod fold;
mod forecast;
mod group;
mod manifests;
mod neighbours;
mod old_metadata;
mod orphans;
mod outline;
mod portable;
mod purge;
mod reach;
mod small_files;

use iceberg::spec::Summary;

pub use self::compaction::{Compaction, CompactionOptions};

pub use self::dropped::DroppedTable;
pub use self::erasure::{Erased, Erasure, ErasureOptions, Holdings, Scrub, Sealed};
pub use self::expiry::Expired;
pub use self::forecast::SnapshotFate;
pub use self::group::{Group, GroupWriter};
pub use self::portable::{PortableCompactedGroup, PortableGroup};

/// The sum of one count over some snapshots.
fn total(summaries: &[Summary], key: &str) -> u64 {
    let count = |summary: &Summary| summary.additional_properties.get(key)?.parse::<u64>().ok();
    summaries.iter().filter_map(count).sum()
}
