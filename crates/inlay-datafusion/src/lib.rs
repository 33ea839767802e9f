//! Apache Iceberg tables for DataFusion, with UPDATE, DELETE and MERGE that rewrite only the
//! Parquet pages that changed.
//!
//! ```
//! use datafusion::assert_batches_eq;
//! use datafusion::prelude::SessionContext;
//! use datafusion::scalar::ScalarValue;
//! use inlay_datafusion::{Session, Warehouse};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let temporary = tempfile::tempdir()?;
//! # let folder = temporary.path().to_str().ok_or("not UTF-8")?;
//! let ctx = SessionContext::new();
//! let inlay = Session::attach(&ctx, Warehouse::open(folder).await?)?;
//!
//! // The session has all of Inlay's SQL.
//! inlay.sql("USE inlay.default").await?;
//! inlay.sql("CREATE TABLE orders AS SELECT value AS id FROM range(100)").await?;
//!
//! // Your own context can read and write the same tables.
//! let deleted = ctx
//!     .sql("DELETE FROM orders WHERE id IN (SELECT value FROM range(10)) AND id <> $1")
//!     .await?
//!     .with_param_values(vec![ScalarValue::from(7i64)])?
//!     .collect()
//!     .await?;
//! assert_batches_eq!(["+-------+", "| count |", "+-------+", "| 9     |", "+-------+"], &deleted);
//! # Ok(())
//! # }
//! ```
//!
//! Start at [`Session`]. [`error_kind`] tells what to do about an error, and [`error_cause`] why it arose.
//!
//! # The code
//!
//! Each module uses only those on the lines below it.
//!
//! | Module | Job |
//! |---|---|
//! | `remote` | What `inlay-distributed` needs to send plans |
//! | `session` | The entry point: transactions, and each kind of statement |
//! | `compaction`, `plan` | Rewrites small files; binds names and makes logical plans |
//! | `cdc` | APPLY CHANGES: turns change events into writes |
//! | `write` | INSERT, UPDATE, DELETE and MERGE |
//! | `feed` | The rows that commits changed |
//! | `scan`, `files` | Reads tables; reads and writes files that a statement names |
//! | `functions` | The functions that Inlay adds to DataFusion's |
//! | `semantics` | Corrects the wrong results that DataFusion would give |
//! | `syntax`, `memory`, `placement` | Parses; shares the memory limit and spills; decides what goes to workers |

mod cdc;
mod compaction;
mod error;
mod feed;
mod files;
mod functions;
mod memory;
mod node;
mod placement;
mod plan;

mod progress;
pub mod remote;
mod scan;
mod semantics;
mod session;

mod syntax;
mod task;
mod warehouse;
mod write;

pub use error::{ErrorKind, Result, error_cause, error_kind, error_message};
pub use files::StandardInput;
pub use inlay_iceberg::{Commit, ErrorCause};
pub use inlay_text::{LineBatch, LineBatcher, TextFormat, TextWriter, display_rows};
pub use memory::pools::SoftMemoryPool;
pub use progress::Progress;
pub use semantics::types::sql_type;
pub use session::{Outcome, Response, Session, StatementBuilder};
pub use syntax::position::error_position;
pub use syntax::{KEYWORDS, ScriptStatement, count_parameters, quoted, split_statements};
pub use warehouse::{Warehouse, WarehouseBuilder};
pub use write::WriteReport;
