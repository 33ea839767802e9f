//! Runs Inlay's scans, row changes and compactions on several machines, with `datafusion-distributed`.
//!
//! ```no_run
//! use datafusion::prelude::SessionConfig;
//! use inlay_datafusion::{Session, Warehouse};
//! use inlay_distributed::{Worker, Workers};
//!
//! # async fn run(token: String) -> inlay_datafusion::Result<()> {
//! // On each worker's machine:
//! let worker = Worker::builder().token(&token).bind("0.0.0.0:7430").await?;
//! tokio::spawn(worker.serve());
//!
//! // On the coordinator, which alone reaches the catalog:
//! let session = Session::new(Warehouse::open("/shared/warehouse").await?, SessionConfig::new())?;
//! Workers::new(["node-1:7430", "node-2:7430"], Some(&token))?.attach(&session);
//! session.sql("UPDATE orders SET status = 'closed' WHERE placed < '2026-01-01'").await?;
//! # Ok(())
//! # }
//! ```
//!
//! The engine cuts a plan into stages, places their tasks and shuffles rows. `workers` hands it the
//! plan, and `exec` runs the result. `codec` seals the plan of each task, `channel` carries it,
//! `delivery` keeps it in time, and `worker` opens it and runs it under a `guard`.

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
