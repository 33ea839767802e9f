//! INSERT, UPDATE, DELETE and MERGE, in three stages.
//!
//! 1. [`lower`] turns a statement into a [`Write`](lower::Write): a logical plan of new rows, or of
//!    [`changes`] to the rows of the target.
//! 2. [`run`] evaluates its source, completes and runs that plan, and stages the new files in the
//!    transaction. After a conflict it starts again.
//! 3. [`apply`] turns the changes into files. It splices old files or defers their changes, and writes new rows.
//!
//! [`keys`] names a row in an error, and finds the repeated keys of an upsert. [`source_columns`] keeps
//! the values that a MERGE only copies out of its join, with their numbers [`packed`].
//! [`returned`] collects the rows for a RETURNING.
//!
//! ```text
//! WriteDriverExec          run
//! └ ApplyChangesExec       apply
//!   └ changes              lower: (file, position, clause, new values)
//!     └ join, or filter
//!       └ IcebergScanExec  the target, with each row's file and position
//! ```

pub(crate) mod apply;
mod changes;
pub(crate) mod keys;
pub(crate) mod lower;
mod packed;
pub(crate) mod returned;
pub(crate) mod run;
mod source_columns;

/// What a write did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteReport {
    /// The kind of statement, such as `UPDATE`.
    pub verb: &'static str,
    /// The rows that it inserted, updated or deleted. An overwrite counts those that it inserted.
    pub rows: u64,
    /// The data files that it wrote or dropped. An overwrite counts only those that it wrote.
    pub files: u64,
    /// The data pages of edited files that it encoded again.
    pub pages_rewritten: u64,
    /// The data pages of edited files that it copied as bytes.
    pub pages_copied: u64,
    /// The files that stay as they are, with more hidden rows, because it deferred its changes to them.
    pub files_deferred: u64,
    /// The hidden rows of those files, with any that earlier statements hid.
    pub rows_hidden: u64,
    /// All rows of those files.
    pub rows_of_deferred_files: u64,
    /// Those of `files` that are carriers, which hold the new values of hidden rows.
    pub carriers: u64,
    /// The files that it spliced to bring their carried rows back, and to be rid of their hidden ones.
    pub files_folded: u64,
    /// The events that an APPLY CHANGES left out, because they were repeats or later ones had been applied.
    pub events_skipped: u64,
    /// The schema and the name of the table that it wrote to, if it wrote to one.
    pub table: Option<String>,
    /// The rows that a COPY put into its table of bad rows.
    pub bad_rows: u64,
    /// The files that a COPY read, if it takes only new ones.
    pub files_loaded: Option<u64>,
    /// The files that such a COPY left out, because the table has had them.
    pub files_skipped: Option<u64>,
}
