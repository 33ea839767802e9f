//! The catalog, storage, data files and commits of Inlay's Iceberg tables.
//!
//! This crate serves `inlay-datafusion`, and knows nothing of SQL or DataFusion. Depend on that
//! one: only what it re-exports from here is kept stable.
//!
//! A [`Warehouse`] begins a [`Transaction`], which pins the catalog and loads [`Table`]s. A
//! [`Version`] of a table lists its [`LiveFile`]s. A [`Writer`] makes new files and splices old
//! ones. Each is a [`FileChange`], and the transaction's commit applies them all at once.
//!
//! Each module imports only from those on the lines below it.
//!
//! | Module | Job |
//! |---|---|
//! | `maintenance`, `relocation`, `inspect`, `verify` | Compaction and clean-up; moved warehouses; metadata tables; checks |
//! | `alter`, `adopt`, `feed` | Changes of definitions; other writers' tables and files; the rows that commits changed |
//! | `transaction` | Staged changes, conflicts, manifests, and the commit |
//! | `warehouse`, `write`, `index` | Opens a catalog; writes, splices, defers and folds data files; the row index |
//! | `change` | What happened to each file, and to its rows |
//! | `deletes`, `read`, `view` | Reads and writes delete files; reads data files; views |
//! | `table` | Metadata, versions, and the listing of their files |
//! | `catalog` | SQLite, PostgreSQL, REST and Glue |
//! | `storage` | The local disk and object stores |
//! | `aws` | Credentials and signatures for AWS |

mod adopt;
mod alter;
mod aws;
pub mod catalog;
mod change;
mod deletes;
mod error;
pub mod feed;
mod index;
mod inspect;
mod json;
mod maintenance;
pub mod partition;
mod per_process;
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
pub use alter::{
    Alteration, ColumnChange, PartitionChange, Position, RefChange, RefKind, RefRetention, SortBy,
};
pub use change::{
    CompactedGroup, CompactionReport, FileChange, FileChanges, RowCounts, RowMapping,
};
pub use deletes::DeletedRows;
pub use error::{Error, ErrorCause, Result};
pub use index::{Found, Index, IndexStatus};
pub use inspect::METADATA_TABLES;
pub use maintenance::{
    Compaction, CompactionOptions, DroppedTable, Erased, Erasure, ErasureOptions, Expired, Group,
    GroupWriter, Holdings, PortableCompactedGroup, PortableGroup, Scrub, Sealed, SnapshotFate,
};
pub use per_process::PerProcess;
pub use read::{FileReader, lineage_fields, write_default};
pub use relocation::Relocated;
pub use secrets::Properties;
pub use table::{
    Auto, FileFilter, Isolation, Listing, LiveFile, MAIN, PartitionBy, PortableTable, Retry,
    Selector, Settings, SnapshotProperties, Table, TableDefinition, Version, is_record,
};
pub use transaction::{
    LoadedFile, LoadedFiles, RowFilter, SequenceTable, Transaction, append_only,
};
pub use verify::Verified;
pub use view::{View, ViewDefinition};
pub use warehouse::{Access, Address, Warehouse};
pub use warnings::{Commit, Warnings};
pub use write::{Debts, Deferral, Deferred, RowWriter, Spliced, Successor, Writer};
