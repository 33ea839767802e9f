//! What became of each file, in a form that a worker can send.

use std::sync::Arc;

use inlay_iceberg::{LiveFile, RowCounts, RowMapping, Spliced, Successor};
use serde::{Deserialize, Serialize};

/// All that one partition of a write did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Applied {
    /// The rows that it inserted, updated or deleted.
    pub(crate) rows: u64,
    /// The same by kind, without those that were assigned the values that they had.
    pub(crate) counts: RowCounts,
    pub(crate) files: Vec<FileOutcome>,
}

/// What became of one file. An old file is named by its id in `TargetFiles`, and the driver makes a
/// `FileChange` of it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FileOutcome {
    /// A file of new rows, or a carrier.
    Added(LiveFile),
    /// It is not spliced, although the rows that this mapping has as assigned were.
    Assigned(u32, RowMapping),
    /// None of its rows is left.
    Emptied(u32),
    /// It stays, and this delete file hides more of its rows.
    Masked(u32, Arc<LiveFile>),
    Spliced {
        old: u32,
        new: LiveFile,
        /// The delete file of the new file, if that still has hidden rows.
        mask: Option<Arc<LiveFile>>,
        rows: RowMapping,
        pages_copied: u64,
        pages_rewritten: u64,
        bytes_copied: u64,
        /// Each column that was not spliced page by page, with the cause.
        fallbacks: Vec<(String, String)>,
    },
}

impl FileOutcome {
    pub(super) fn assigned(old: u32, positions: impl IntoIterator<Item = u64>) -> Self {
        let mut rows = RowMapping::default();
        rows.assigned.extend(positions);
        Self::Assigned(old, rows)
    }

    pub(super) fn of_splice(old: u32, spliced: Spliced) -> Self {
        match spliced {
            Spliced::Unchanged(assigned) => Self::Assigned(
                old,
                RowMapping {
                    assigned,
                    ..RowMapping::default()
                },
            ),
            Spliced::Emptied => Self::Emptied(old),
            Spliced::Replaced(new) => {
                let Successor {
                    file,
                    rows,
                    mask,
                    summary,
                } = *new;
                Self::Spliced {
                    old,
                    new: file,
                    mask,
                    rows,
                    pages_copied: summary.tally.pages_copied,
                    pages_rewritten: summary.tally.pages_rewritten,
                    bytes_copied: summary.tally.bytes_copied,
                    fallbacks: (summary.fallbacks.into_iter())
                        .map(|(column, cause)| (column, cause.to_string()))
                        .collect(),
                }
            }
        }
    }

    /// The files that were written.
    pub(crate) fn new_files(&self) -> Vec<&LiveFile> {
        match self {
            Self::Added(new) => vec![new],
            Self::Masked(_, mask) => vec![mask],
            Self::Spliced { new, mask, .. } => [new].into_iter().chain(mask.as_deref()).collect(),
            Self::Assigned(..) | Self::Emptied(_) => Vec::new(),
        }
    }
}
