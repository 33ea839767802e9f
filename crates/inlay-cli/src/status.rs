//! Everything that goes to standard error: counts, timings, notices and errors.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use inlay_datafusion::WriteReport;

use crate::failure::Failure;
use crate::progress;
use crate::style::{Colour, Style, printable};

static SHOWS_TIMES: AtomicBool = AtomicBool::new(true);

pub(crate) fn line(text: impl Display) {
    // A failure to write here has nowhere to be reported, and must not stop a script halfway.
    let _ = progress::aside(|| io::stderr().write_all(format!("{text}\n").as_bytes()));
}

fn labelled(colour: Colour, label: &str, text: impl Display) {
    line(format_args!(
        "{} {}",
        Style::of(io::stderr()).paint(colour, label),
        printable(&text.to_string())
    ));
}

pub(crate) fn warning(text: impl Display) {
    labelled(Colour::Yellow, "warning:", text);
}

pub(crate) fn failure(failure: &Failure) {
    labelled(Colour::Red, "error:", failure);
    failure.details().for_each(line);
}

pub(crate) fn show_times(shows: bool) {
    SHOWS_TIMES.store(shows, Ordering::Relaxed);
}

pub(crate) fn shows_times() -> bool {
    SHOWS_TIMES.load(Ordering::Relaxed)
}

/// `UPDATE 1 · 1 file · 1 of 3,312 pages rewritten · 0.160 s`, or
/// `MERGE 1,000 · 1 file deferred, 0.7% hidden · 0.060 s`
pub(crate) fn written(report: &WriteReport, elapsed: Duration) {
    let mut summary = format!("{} {}", report.verb, grouped(report.rows));
    if report.events_skipped > 0 {
        summary += &format!(" · {} skipped", counted(report.events_skipped, "event"));
    }
    let files = report.files - report.carriers;
    if files > 0 || report.files_deferred + report.files_folded == 0 {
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
    done(&summary, elapsed);
}

pub(crate) fn rows(count: u64, elapsed: Duration) {
    done(&counted(count, "row"), elapsed);
}

pub(crate) fn done(summary: &str, elapsed: Duration) {
    match shows_times() {
        true => line(format_args!("{summary} · {}", seconds(elapsed))),
        false => line(summary),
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
