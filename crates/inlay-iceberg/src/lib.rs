//! The catalog, storage, data files and commits of Inlay's Iceberg tables.
//!
//! This crate serves `inlay-datafusion`, and knows nothing of SQL or DataFusion. Depend on that
//! one: only what it re-exports from here is kept stable.
//!
//! A [`Warehouse`] begins a [`Transaction`], which pins the catalog and loads [`Table`]s. A
//! [`Version`] of a table lists its [`LiveFile`]s. A [`Writer`] makes new files and splices old
//! ones, the transaction takes these [`FileChanges`], and its commit applies them all at once.

mod adopt;
mod alter;
pub mod catalog;
mod change;
mod deletes;
mod error;
mod index;
mod inspect;
mod maintenance;
pub mod partition;
mod read;
mod relocation;
mod secrets;
pub mod storage;
mod table;
mod task;
mod transaction;
pub mod types;
pub mod values;
mod verify;
mod view;
mod warehouse;
mod warnings;
mod write;

pub use adopt::{Adoption, hive};
pub use alter::{Alteration, ColumnChange, PartitionChange, Position, RefChange, RefKind, SortBy};
pub use change::{Compacted, FileChange, FileChanges, Rewritten, RowMapping};
pub use deletes::DeletedRows;
pub use error::{Error, ErrorCause, Result};
pub use index::{Found, Index, IndexStatus};
pub use inspect::METADATA_TABLES;
pub use maintenance::{
    Compaction, CompactionOptions, Expired, Group, GroupWriter, PortableGroup, PortableRewritten,
};
pub use read::{FileReader, write_default};
pub use relocation::Relocated;
pub use secrets::Properties;
pub use table::{
    FileFilter, Isolation, Listing, LiveFile, MAIN, PartitionBy, PortableTable, Retry, Selector,
    Settings, Table, TableDefinition, Version, is_record,
};
pub use transaction::{Transaction, append_only};
pub use verify::Verified;
pub use view::{View, ViewDefinition};
pub use warehouse::{Address, Warehouse};
pub use warnings::Warnings;
pub use write::{RowWriter, Spliced, Writer};
