//! Conflicts by row, for where the files of a transaction and those of other writers overlap.
//!
//! - [`step`] compares two states of a data file, and [`interim`] lists the steps of each commit that others made.
//! - [`reads`] tests the rows that those commits changed against what the transaction's scans wanted.
//! - [`claims`] follows the rows that the transaction changes through those commits, to where they are now.
//! - [`intents`] works those claims out from the transaction's files, and [`rebase`] carries them out anew.
//! - [`transplant`] does the same with a snapshot of another branch.
//! - [`values`] recognises a row that moved without a record, and [`naming`] tells the user which row conflicts.
//!
//! A splice records where its rows go. A compaction, a fold and a merge of carriers do not, so a row
//! that left its place there is looked for by all its values. Rows that are equal in all of them can
//! stand for each other, so that cannot lose or double a row. A row that is not found is a conflict.

mod claims;
mod intents;
mod interim;
mod naming;
mod reads;
mod rebase;
mod step;
mod transplant;
mod values;

use crate::ErrorCause::{Damage, Data, Statement};
use crate::{Error, Result};

pub(super) use self::interim::READ_BEFORE_APPEND;
pub use self::reads::RowFilter;
pub(crate) use self::transplant::transplant;

/// The most rows that are followed or compared, at about 100 bytes of memory each.
const MOST_ROWS: u64 = 4 << 20;

/// If the files that would tell are expired or cannot be used, the conflict between files stands.
fn or_conflict<T>(outcome: Result<T>, of_files: impl FnOnce() -> Error) -> Result<T> {
    match outcome {
        Err(error) if [Damage, Data, Statement].contains(&error.why()) => Err(of_files()),
        other => other,
    }
}

/// Gives up on rows that are too many to hold.
fn check_count(rows: u64) -> Result<()> {
    match rows <= MOST_ROWS {
        true => Ok(()),
        false => Err(Error::Unsupported("comparing so many rows".into())),
    }
}
