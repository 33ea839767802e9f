//! Runs Inlay's scans, row changes and compactions on several machines, with `datafusion-distributed`.
//!
//! ```
//! use datafusion::prelude::SessionConfig;
//! use inlay_datafusion::{Session, Warehouse};
//! use inlay_distributed::{Worker, Workers};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (temporary, token) = (tempfile::tempdir()?, "sesame");
//! # let shared_folder = temporary.path().to_string_lossy();
//! // On each worker's machine, with an address such as "0.0.0.0:7430":
//! let worker = Worker::builder().token(token).bind("127.0.0.1:0").await?;
//! let address = worker.address().to_string();
//! tokio::spawn(worker.serve());
//!
//! // On the coordinator, which alone reaches the catalog:
//! let session = Session::new(Warehouse::open(&shared_folder).await?, SessionConfig::new())?;
//! Workers::new([address], Some(token))?.attach(&session);
//! session.sql("CREATE TABLE orders AS SELECT value AS id FROM range(100)").await?;
//!
//! // By default, only a statement on large files goes to the workers.
//! session.sql("SET inlay.distribute = 'always'").await?;
//! session.sql("DELETE FROM orders WHERE id % 10 = 0").await?;
//! assert_eq!(session.sql("SELECT id FROM orders").await?.count().await?, 90);
//! # Ok(())
//! # }
//! ```
//!
//! `datafusion-distributed`, "the engine", cuts a plan into stages, places their tasks and shuffles rows.
//!
//! - `workers` hands it a plan, and `exec` runs the result.
//! - `codec` turns the plan of each task into bytes, and `channel` carries those to a worker.
//! - `delivery` keeps that within the engine's time limits.
//! - `worker` opens the plan and runs it, under a `guard` that turns a panic into an error.

mod channel;
mod codec;
mod delivery;
mod exec;
mod guard;
mod settings;
mod worker;
mod workers;

pub use worker::{Worker, WorkerBuilder};
pub use workers::Workers;

/// Plans are not portable between releases, so all machines run the same one.
const VERSION: &str = concat!("inlay ", env!("CARGO_PKG_VERSION"));
