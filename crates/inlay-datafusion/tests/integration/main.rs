//! What the SQL tests cannot show: embedding, the reads that reach storage, races and faults.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod by_row;
mod causes;
mod conflicts;
mod damage;
mod deferred;
mod embedding;
mod explain;
mod faults;
mod files;
mod fixture;
mod histories;
mod index;
mod large_changes;
mod lazy_catalog;
mod literals;
mod maintenance;
mod memory;
mod overtaken;
mod plain_sql;
mod probe;
mod pruning;
mod pruning_by_keys;
mod random_filters;
mod retries;
mod spilling;
mod statements;
mod time;
mod upkeep;
mod writer;
