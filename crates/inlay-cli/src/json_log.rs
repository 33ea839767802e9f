//! `--log json`: one object on standard error for each statement, with its warnings and its error.

use std::io::{self, Write};
use std::time::Instant;

use chrono::{SecondsFormat, Utc};
use inlay_datafusion::{Commit, WriteReport};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::failure::Failure;
use crate::parameters::Parameters;
use crate::secrets::Hidden;
use crate::words::{Kind, pieces};

/// Present once the log is on.
static LOG: Mutex<Option<Log>> = Mutex::new(None);

struct Log {
    parameters: Hidden,
    running: Option<Running>,
}

/// A statement that has no object yet. If it is cancelled, the failure that follows gives it one.
struct Running {
    fields: Value,
    started: Instant,
    warnings: Vec<String>,
    hidden: Hidden,
}

pub(crate) fn start() {
    *LOG.lock() = Some(Log {
        parameters: Hidden::NOTHING,
        running: None,
    });
}

pub(crate) fn is_on() -> bool {
    LOG.lock().is_some()
}

fn with_log(work: impl FnOnce(&mut Log)) {
    if let Some(log) = &mut *LOG.lock() {
        work(log);
    }
}

/// Has the name of each parameter stand for its value in all messages.
pub(crate) fn hide(parameters: &Parameters) {
    with_log(|log| {
        for (name, value) in parameters.iter() {
            log.parameters.add(value, &format!("${name}"));
        }
    });
}

/// Opens the object of a statement. Of its text, only the first word is logged.
pub(crate) fn begin(sql: &str, script: Option<&str>, line: Option<usize>) {
    with_log(|log| {
        let word = pieces(sql).find(|(kind, _)| *kind == Kind::Word);
        let word = word.map(|(_, word)| word.to_uppercase());
        let mut hidden = log.parameters.clone();
        hidden.add_secrets_of(sql);
        log.running = Some(Running {
            fields: json!({"time": now(), "statement": word, "script": script, "line": line}),
            started: Instant::now(),
            warnings: Vec::new(),
            hidden,
        });
    });
}

/// Ends the object of a statement that has succeeded. `outcome` is an object of its own fields.
pub(crate) fn succeed(outcome: Value, commits: &[Commit]) {
    with_log(|log| {
        let is_its_own = |commit: &&Commit| {
            outcome["table"]
                .as_str()
                .is_none_or(|table| table == commit.table)
        };
        let own = commits
            .iter()
            .find(is_its_own)
            .map(of_commit)
            .unwrap_or_default();
        let all = Some(Vec::from_iter(commits.iter().map(of_commit))).filter(|all| !all.is_empty());
        log.end([
            json!({"status": "ok"}),
            outcome,
            own,
            json!({"commits": all}),
        ]);
    });
}

/// Ends the object of the running statement with its error. Without one, the error has an object of its own.
pub(crate) fn fail(failure: &Failure) {
    with_log(|log| {
        let hidden = log
            .running
            .as_ref()
            .map_or(&log.parameters, |running| &running.hidden);
        let fields = json!({
            "status": "error",
            "error": hidden.blank_out(&failure.to_string()),
            "code": failure.code(),
            "note": failure.note(),
        });
        log.end([fields]);
    });
}

/// A warning goes into the object of the running statement, if there is one.
pub(crate) fn warn(text: &str) {
    with_log(|log| match &mut log.running {
        Some(Running {
            warnings, hidden, ..
        }) => {
            warnings.push(hidden.blank_out(text));
        }
        None => write([json!({"time": now(), "warnings": [log.parameters.blank_out(text)]})]),
    });
}

pub(crate) fn notice(text: &str) {
    write([json!({"time": now(), "notice": text})]);
}

/// The fields of a write. A count that is zero is left out, but for the rows and the files.
pub(crate) fn of_report(report: &WriteReport) -> Value {
    let any = |count: u64| Some(count).filter(|&count| count > 0);
    json!({
        "statement": report.verb,
        "table": report.table,
        "rows": report.rows,
        "files": report.files,
        "bad_rows": any(report.bad_rows),
        "files_loaded": report.files_loaded,
        "files_skipped": report.files_skipped,
        "events_skipped": any(report.events_skipped),
        "files_deferred": any(report.files_deferred),
        "files_folded": any(report.files_folded),
        "pages_rewritten": any(report.pages_rewritten),
        "pages_copied": any(report.pages_copied),
    })
}

fn of_commit(commit: &Commit) -> Value {
    united([json!({
        "table": commit.table,
        "branch": commit.branch,
        "snapshot_id": commit.snapshot_id,
        "operation": commit.operation,
        "rows_inserted": commit.rows_inserted,
        "rows_updated": commit.rows_updated,
        "rows_deleted": commit.rows_deleted,
    })])
}

impl Log {
    fn end(&mut self, outcome: impl IntoIterator<Item = Value>) {
        let (start, end) = match self.running.take() {
            Some(Running {
                fields,
                started,
                warnings,
                ..
            }) => {
                let seconds = started.elapsed().as_micros() as f64 / 1e6;
                let warnings = Some(warnings).filter(|all| !all.is_empty());
                (fields, json!({"seconds": seconds, "warnings": warnings}))
            }
            None => (json!({"time": now()}), Value::Null),
        };
        write([start].into_iter().chain(outcome).chain([end]));
    }
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// The fields of some objects, but for those that are null. Of two with one name, the later counts.
fn united(objects: impl IntoIterator<Item = Value>) -> Value {
    let mut all = Map::new();
    for object in objects {
        if let Value::Object(fields) = object {
            all.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
    }
    all.into()
}

fn write(objects: impl IntoIterator<Item = Value>) {
    // A failure to write here has nowhere to be reported, and must not stop a script halfway.
    let _ = io::stderr().write_all(format!("{}\n", united(objects)).as_bytes());
}
