//! INSERT, UPDATE, DELETE and MERGE.
//!
//! ```text
//! WriteDriverExec        driver: pins the catalog, runs the write, commits, and tries again
//! └ ApplyChangesExec     apply: splices old files (edit), writes new rows (insert) → descriptors
//!   └ changes            lower: scan with (file, row), join the source, pick the WHEN clause
//! ```
//!
//! A [`Write`] keeps its plan unoptimised, since each [`run`] completes it anew in [`join`]: the
//! [`source`] of a MERGE is [`evaluated`] first, and its keys prune the target. [`dml`] makes a
//! `Write` of what plain DataFusion planned, and [`overwrite`] works out what an INSERT replaces.
//! The source and the [`held`] changes [`spill`] at their shares of the [`memory`].
//! [`compact`] writes the same rows again, in [`groups`]. For [`workers`], a [`route`] takes each
//! change to the one that edits its file.

pub(crate) mod apply;
pub(crate) mod lower;
pub(crate) mod run;

use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::scan::provider::IcebergTable;

/// One statement that writes rows.
#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub(crate) verb: &'static str,
    pub(crate) target: IcebergTable,
    /// The rows of an insert, in the table's columns, or else the changes that [`lower`] describes.
    pub(crate) input: LogicalPlan,
    pub(crate) kind: Kind,
}

impl Write {
    /// Rewrites each plan that the write holds.
    pub(crate) fn map_plans(
        self,
        map: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>,
    ) -> Result<Self> {
        let kind = match self.kind {
            Kind::Insert(Replace::Rows(delete)) => {
                Kind::Insert(Replace::Rows(Box::new(delete.map_plans(map)?)))
            }
            other => other,
        };
        Ok(Self {
            input: map(self.input)?,
            kind,
            ..self
        })
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Insert(Replace),
    Change(Changes),
}

/// The rows that an insert takes the place of.
#[derive(Debug, Clone)]
pub(crate) enum Replace {
    Nothing,
    /// Those of the partitions that it writes to.
    Partitions,
    /// Those that this DELETE finds.
    Rows(Box<Write>),
}

/// How to read a stream of changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Changes {
    /// What each clause does. A row of the stream names its clause.
    effects: Vec<Effect>,
    /// The table's columns that the stream has values for, in the stream's order.
    columns: Vec<usize>,
    /// The table's columns that must equal the keys of the source.
    keys: Vec<usize>,
    /// Whether a clause is about the rows that no source row matches.
    needs_whole_source: bool,
    /// Whether several source rows may delete one row.
    repeats_allowed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Effect {
    Delete,
    /// Assigns these columns of the table.
    Update(Vec<usize>),
    Insert,
}

/// What a write did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteReport {
    /// The kind of statement, such as `UPDATE`.
    pub verb: &'static str,
    /// The rows that it inserted, updated or deleted. An overwrite counts those that it inserted.
    pub rows: u64,
    /// The data files that it wrote or dropped.
    pub files: u64,
    /// The data pages of edited files that it encoded again.
    pub pages_rewritten: u64,
    /// The data pages of edited files that it copied as bytes.
    pub pages_copied: u64,
}
