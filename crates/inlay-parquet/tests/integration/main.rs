//! The splicer through its public API, checked against the `parquet` crate's own reader.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod audit;
mod files;
mod ladder;
mod property;
mod random;
