//! Shows what the library warns of.

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::status;

struct Warnings;

pub(crate) fn show() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

impl Log for Warnings {
    /// What dependencies log is about their insides, and no help to someone who writes SQL.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("inlay")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            status::warning(record.args());
        }
    }

    fn flush(&self) {}
}
