//! `inlaydb._native`, on which the Python in `python/inlaydb` builds. `docs/python.md` is the package's manual.
//!
//! - [`connection`] runs statements, on the threads of the [`runtime`].
//! - [`frame`] takes rows from Python, and [`parameters`] takes single values.
//! - [`rows`] keeps the result of a query, and hands it out as Arrow or as [`values`] of Python.
//! - [`types`] has the types of Arrow that each side wants.
//! - [`errors`] chooses the exception, and [`warnings`] keeps what is to be said.
//!
//! `python/inlaydb/_native.pyi` has the types of all that this module exports.

mod connection;
mod errors;
mod frame;
mod parameters;
mod rows;
mod runtime;
mod types;
mod values;
mod warnings;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

#[cfg(feature = "wheel")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `inlay` command, and returns its exit code.
#[pyfunction]
fn shell(py: Python<'_>, words: Vec<OsString>) -> u8 {
    let program = words.first().map(PathBuf::from);
    py.detach(|| inlay_cli::main(program.as_deref(), words))
}

#[pyfunction]
fn split_statements(script: &str) -> Vec<&str> {
    let statements = inlay_datafusion::split_statements(script);
    statements.iter().map(|statement| statement.text).collect()
}

#[pyfunction]
fn count_parameters(sql: &str) -> PyResult<usize> {
    inlay_datafusion::count_parameters(sql).map_err(errors::raise)
}

#[pyfunction]
fn quoted(name: &str) -> String {
    inlay_datafusion::quoted(name)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        connection::{Outcome, Session},
        count_parameters,
        frame::Frame,
        quoted,
        rows::Rows,
        runtime::ForkPause,
        shell, split_statements,
        warnings::take_warnings,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
