//! Keeps what the library warns of, on whichever thread, until Python asks for it.

use inlay_iceberg::PerProcess;
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use pyo3::prelude::*;

struct Keeper;

fn kept() -> &'static Mutex<Vec<String>> {
    static KEPT: PerProcess<Mutex<Vec<String>>> = PerProcess::new();
    KEPT.get_or_init(Mutex::default)
}

/// The shell has a logger of its own, so this waits for the first connection.
pub(crate) fn keep() {
    if log::set_logger(&Keeper).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

#[pyfunction]
pub(crate) fn take_warnings() -> Vec<String> {
    std::mem::take(&mut kept().lock())
}

impl Log for Keeper {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("inlay")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            kept().lock().push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}
