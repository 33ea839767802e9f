//! The splicer through its public API, checked against the `parquet` crate's own reader.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod audit;
mod corpus;
mod damage;
mod files;
mod ladder;
mod legacy;
mod lineage;
mod loaded;
mod property;
mod random;
mod sharing;

/// No test needs this much. An allocation by a damaged length does, and aborts the run.
#[global_allocator]
static ALLOCATOR: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, 192 << 20);
