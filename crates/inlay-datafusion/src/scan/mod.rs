//! Reads a table.
//!
//! - [`provider::IcebergTable`] is one version of a table, as DataFusion's `TableProvider`. Start at its `scan`.
//! - [`prune`] rules out manifests and files by their [`facts`], with the conditions of [`predicate`], also on the [`fields`] of structs.
//! - [`keys`] asks a row index which rows of the remaining files are wanted.
//! - [`exec::IcebergScanExec`] reads those through DataFusion's Parquet [`source`], which prunes row groups and pages.
//! - [`pieces`] shares a few large files out among the threads.
//! - [`sieve`] drops rows by the keys of a join further up.
//! - [`reader`] and [`adapter`] make that source, which matches columns by name, match them by field id.
//! - [`deletes`] takes out the rows that position deletes, equality deletes and deletion vectors remove, as [`holes`], in [`order`] if that matters.
//! - [`lineage`] gives `_row_id` and `_last_updated_sequence_number`.
//! - [`target`] is what the scan of a write's target shares with that write.
//! - [`wanted`] tells the commit which rows a scan depended on.
//! - [`statistics`] and [`counts`] let metadata size a scan, and answer a `count(*)`.
//! - [`widths`] measures strings and lists by the footers, so that batches of wide rows can be small.
//! - [`portable`] sends a scan to workers.

mod adapter;
pub(crate) mod counts;
pub(crate) mod deletes;
pub(crate) mod exec;
mod facts;
mod fields;
mod holes;
pub(crate) mod keys;
pub(crate) mod lineage;
pub(crate) mod order;
mod pieces;
pub(crate) mod portable;
pub(crate) mod predicate;
pub(crate) mod provider;
mod prune;
mod reader;
pub(crate) mod sieve;
mod source;
mod statistics;
pub(crate) mod target;
mod wanted;
pub(crate) mod widths;
