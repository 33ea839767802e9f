//! Everything that goes to standard error: counts, timings, notices and errors.
//!
//! Under `--log json` they go to the [`json_log`] instead.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::{Args, ValueEnum};
use inlay_datafusion::{Commit, WriteReport};
use serde_json::json;

use crate::failure::Failure;
use crate::style::{Colour, Style, printable};
use crate::{json_log, progress};

/// What goes to standard error, and in which form.
#[derive(Args)]
pub(crate) struct Reporting {
    /// Print only rows, warnings and errors, and no counts, timings or progress
    #[arg(short, long)]
    quiet: bool,

    /// The form of all that goes to standard error
    #[arg(long, value_enum, value_name = "FORM", default_value_t = Log::Text)]
    log: Log,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Log {
    /// Lines for people
    Text,
    /// One object for each statement, with its time, table, snapshot and counts
    Json,
}

impl Reporting {
    pub(crate) fn apply(&self) {
        IS_QUIET.store(self.quiet, Ordering::Relaxed);
        if self.log == Log::Json {
            json_log::start();
        }
    }
}

static SHOWS_TIMES: AtomicBool = AtomicBool::new(true);
static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Whether anything may be told that is only there to be read along, such as progress.
pub(crate) fn is_talkative() -> bool {
    !IS_QUIET.load(Ordering::Relaxed) && !json_log::is_on()
}

/// A notice.
pub(crate) fn line(text: impl Display) {
    match IS_QUIET.load(Ordering::Relaxed) {
        true => {}
        false if json_log::is_on() => json_log::notice(&text.to_string()),
        false => write(text),
    }
}

fn write(text: impl Display) {
    // A failure to write here has nowhere to be reported, and must not stop a script halfway.
    let _ = progress::aside(|| io::stderr().write_all(format!("{text}\n").as_bytes()));
}

fn labelled(colour: Colour, label: &str, text: impl Display) {
    write(format_args!(
        "{} {}",
        Style::of(io::stderr()).paint(colour, label),
        printable(&text.to_string())
    ));
}

pub(crate) fn warning(text: impl Display) {
    match json_log::is_on() {
        true => json_log::warn(&text.to_string()),
        false => labelled(Colour::Yellow, "warning:", text),
    }
}

pub(crate) fn failure(failure: &Failure) {
    if json_log::is_on() {
        return json_log::fail(failure);
    }
    labelled(Colour::Red, "error:", failure);
    failure.details().for_each(write);
}

pub(crate) fn show_times(shows: bool) {
    SHOWS_TIMES.store(shows, Ordering::Relaxed);
}

pub(crate) fn shows_times() -> bool {
    SHOWS_TIMES.load(Ordering::Relaxed)
}

pub(crate) fn written(report: &WriteReport, commits: &[Commit], elapsed: Duration) {
    json_log::succeed(json_log::of_report(report), commits);
    summarise(&summary(report), elapsed);
}

/// `UPDATE 1 · 1 file · 1 of 3,312 pages rewritten`, or `MERGE 1,000 · 1 file deferred, 0.7% hidden`
pub fn summary(report: &WriteReport) -> String {
    let mut summary = format!("{} {}", report.verb, grouped(report.rows));
    if report.bad_rows > 0 {
        summary += &format!(" · {}", counted(report.bad_rows, "bad row"));
    }
    if let Some((loaded, skipped)) = report.files_loaded.zip(report.files_skipped) {
        summary += &format!(
            " · {}, {} loaded before",
            counted(loaded, "new file"),
            grouped(skipped)
        );
    }
    if report.events_skipped > 0 {
        summary += &format!(" · {} skipped", counted(report.events_skipped, "event"));
    }
    let files = report.files - report.carriers;
    // Beside the files that were read, the number of those that were written would only confuse.
    if report.files_loaded.is_none()
        && (files > 0 || report.files_deferred + report.files_folded == 0)
    {
        summary += &format!(" · {}", counted(files, "file"));
    }
    if report.files_deferred > 0 {
        let (files, share) = (
            counted(report.files_deferred, "file"),
            report.rows_hidden as f64 / report.rows_of_deferred_files as f64,
        );
        summary += &match share < 0.0005 {
            true => format!(
                " · {files} deferred, {} hidden",
                counted(report.rows_hidden, "row")
            ),
            false => format!(" · {files} deferred, {:.1}% hidden", 100.0 * share),
        };
    }
    if report.files_folded > 0 {
        summary += &format!(" · {} folded", counted(report.files_folded, "file"));
    }
    let pages = report.pages_rewritten + report.pages_copied;
    if pages > 0 {
        summary += &format!(
            " · {} of {} rewritten",
            grouped(report.pages_rewritten),
            counted(pages, "page")
        );
    }
    summary
}

/// There is no count if the reader left before the end.
pub(crate) fn rows(count: Option<u64>, commits: &[Commit], elapsed: Duration) {
    json_log::succeed(json!({"rows": count}), commits);
    if let Some(count) = count {
        summarise(&counted(count, "row"), elapsed);
    }
}

pub(crate) fn done(verb: &str, commits: &[Commit], elapsed: Duration) {
    // A statement that only DataFusion knows keeps its first word.
    json_log::succeed(
        json!({"statement": Some(verb).filter(|&verb| verb != "OK")}),
        commits,
    );
    summarise(verb, elapsed);
}

fn summarise(summary: &str, elapsed: Duration) {
    match shows_times() {
        _ if !is_talkative() => {}
        true => write(format_args!("{summary} · {}", seconds(elapsed))),
        false => write(summary),
    }
}

fn seconds(elapsed: Duration) -> String {
    let decimals = if elapsed.as_secs() == 0 { 3 } else { 2 };
    format!("{:.decimals$} s", elapsed.as_secs_f64())
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
}

pub(crate) fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_and_agree_with_their_noun() {
        assert_eq!(counted(0, "file"), "0 files");
        assert_eq!(counted(1, "file"), "1 file");
        assert_eq!(counted(999, "page"), "999 pages");
        assert_eq!(counted(1_002_030, "row"), "1,002,030 rows");
    }

    #[test]
    fn short_times_keep_their_milliseconds() {
        assert_eq!(seconds(Duration::from_millis(16)), "0.016 s");
        assert_eq!(seconds(Duration::from_millis(12_340)), "12.34 s");
    }
}
