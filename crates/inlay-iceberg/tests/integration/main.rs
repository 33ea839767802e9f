//! Tables, commits and faults are tested through SQL, in `inlay-datafusion` and `sql-tests`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod transforms;
