//! Reading a table.
//!
//! [`provider::IcebergTable`] is one version of a table. Its scan asks [`prune`] which manifests
//! and files to open, and [`exec::IcebergScanExec`] reads those through DataFusion's Parquet source,
//! which prunes row groups and pages. [`reader`] and [`adapter`] make that source, which matches
//! columns by name, match them by field id. [`keys`] asks a row index for the rows to read, and
//! [`deletes`] takes out those that the delete files of other engines remove. [`source`] puts the
//! Parquet source together, and [`portable`] sends a scan to workers.

mod adapter;
pub(crate) mod counts;
pub(crate) mod deletes;
pub(crate) mod exec;
mod facts;
pub(crate) mod keys;
pub(crate) mod portable;
pub(crate) mod predicate;
pub(crate) mod provider;
mod prune;
mod reader;
mod source;
mod statistics;
pub(crate) mod target;
