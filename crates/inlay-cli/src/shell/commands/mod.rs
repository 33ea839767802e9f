//! The shell's own commands, which begin with a dot or a backslash.

mod pages;

use std::path::PathBuf;

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use inlay_datafusion::{Session, display_rows};

use crate::failure::Failure;
use crate::output::{self, Format};
use crate::script::Source;
use crate::shell::Shell;
use crate::status;

/// The names of each command, its argument, and what it does.
const COMMANDS: [(&[&str], &str, &str); 10] = [
    (&[".help", "\\?"], "", "Show this list"),
    (
        &[".tables", "\\dt"],
        "[SCHEMA]",
        "List the tables and views of all schemas, or of one",
    ),
    (
        &[".schema"],
        "[TABLE]",
        "Show the statements that would create a table, or all",
    ),
    (
        &["\\d"],
        "[TABLE]",
        "List the columns of a table, or else the tables",
    ),
    (
        &[".history"],
        "TABLE",
        "List the commits to a table, with their snapshot ids",
    ),
    (
        &[".pages"],
        "TABLE",
        "Draw the pages that the last row change copied and rewrote",
    ),
    (
        &[".mode"],
        "[FORMAT]",
        "Print rows as table, line, csv, tsv, json, jsonl or markdown",
    ),
    (
        &[".timer", "\\timing"],
        "[on|off]",
        "Show how long each statement took",
    ),
    (&[".pager"], "[on|off]", "Show long results in the pager"),
    (&[".read", "\\i"], "FILE", "Run a script"),
];

const QUIT: [&str; 3] = [".quit", ".exit", "\\q"];

/// Every name of every command.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    let names = COMMANDS.iter().flat_map(|(names, ..)| *names);
    names.copied().chain(QUIT)
}

pub(crate) async fn run(shell: &Shell, line: &str) -> Result<(), Failure> {
    let line = line.trim_end_matches([';', ' ']);
    let (written, argument) = line
        .split_once(char::is_whitespace)
        .map_or((line, ""), |(name, rest)| (name, rest.trim()));
    if QUIT.contains(&written) {
        shell.quit();
        return Ok(());
    }
    let Some((names, usage, _)) = COMMANDS.iter().find(|(names, ..)| names.contains(&written))
    else {
        let near = names()
            .map(|name| (strsim::osa_distance(written, name), name))
            .filter(|(distance, _)| *distance < 3 && written.len() > 3);
        let advice = near
            .min()
            .map_or(".help lists them".to_owned(), |(_, name)| {
                format!("did you mean {name}?")
            });
        return Err(Failure::new(format!(
            "there is no command {written}; {advice}"
        )));
    };
    let wrong = || Failure::new(format!("usage: {written} {usage}"));
    let session = shell.session();
    match (names[0], argument) {
        (".help", "") => output::write(&help()).map(drop),
        (".tables" | "\\d", "") => shell.print(vec![tables(session).await?]).await,
        (".tables", schema) => show(shell, &format!("SHOW TABLES IN {}", name(schema)?)).await,
        ("\\d", table) => show(shell, &format!("DESCRIBE {}", name(table)?)).await,
        (".schema", table) => schema(session, table).await,
        (".history" | ".pages" | ".read", "") => Err(wrong()),
        (".history", table) => {
            // Otherwise an absent table would pass for an absent schema.
            query(session, &format!("DESCRIBE {}", name(table)?)).await?;
            show(shell, &history(name(table)?)).await
        }
        (".pages", table) => pages::draw(session, name(table)?).await,
        (".mode", "") => output::write(&format!("{}\n", shell.format.get().name())).map(drop),
        (".mode", format) => {
            let found = Format::from_str(format, true).map_err(|_| {
                let known = Format::names().join(", ");
                Failure::new(format!("there is no format {format}; there are {known}"))
            });
            found.map(|format| shell.format.set(format))
        }
        (".timer", switch @ ("on" | "off" | "")) => {
            status::show_times(match switch {
                "" => !status::shows_times(),
                _ => switch == "on",
            });
            Ok(())
        }
        (".pager", switch @ ("on" | "off" | "")) => {
            (shell.pager.is_on).update(|was_on| switch == "on" || switch.is_empty() && !was_on);
            Ok(())
        }
        (".read", file) => {
            let bare = ['\'', '"']
                .into_iter()
                .find_map(|quote| file.strip_prefix(quote)?.strip_suffix(quote));
            // Earlier statements have run, so this is no longer wrong usage.
            let script = Source::File(PathBuf::from(bare.unwrap_or(file)))
                .read()
                .map_err(|cause| Failure::new(cause.to_string()))?;
            Box::pin(shell.run_script(&script)).await
        }
        _ => Err(wrong()),
    }
}

fn help() -> String {
    let commands = COMMANDS
        .iter()
        .map(|(names, usage, what)| (format!("{} {usage}", names.join(", ")), *what));
    let lines = commands
        .chain([(QUIT.join(", "), "Leave; so does Ctrl-D")])
        .map(|(usage, what)| format!("{usage:26}{what}\n"));
    lines.collect::<String>()
        + "\nSQL may span lines, and runs at its semicolon. Tab completes, Ctrl-R searches the\n\
           history, and Ctrl-C cancels. SHOW PROCEDURES; lists what CALL can run.\n"
}

/// An argument goes into SQL, so it may be a dotted name or a path in quotes, and nothing more.
fn name(text: &str) -> Result<&str, Failure> {
    let mut open = None;
    let is_name = text.chars().all(|c| {
        match open {
            Some(quote) => open = open.filter(|_| c != quote),
            None if "\"`'".contains(c) => open = Some(c),
            None => return c.is_alphanumeric() || "_.$".contains(c),
        }
        true
    });
    (is_name && open.is_none())
        .then_some(text)
        .ok_or_else(|| Failure::new(format!("{text} is not a name; put it in double quotes")))
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

async fn show(shell: &Shell, sql: &str) -> Result<(), Failure> {
    shell.print(query(shell.session(), sql).await?).await
}

/// At least one batch.
async fn query(session: &Session, sql: &str) -> Result<Vec<RecordBatch>, Failure> {
    let frame = session.sql(sql).await?;
    let empty = RecordBatch::new_empty(frame.schema().inner().clone());
    let batches = frame.collect().await?;
    Ok(if batches.is_empty() {
        vec![empty]
    } else {
        batches
    })
}

pub(crate) async fn texts(session: &Session, sql: &str) -> Result<Vec<Vec<String>>, Failure> {
    let batches = query(session, sql).await?;
    let rows: Result<Vec<_>, _> = batches.iter().map(display_rows).collect();
    Ok(rows?.concat())
}

/// The schema, the name and the kind of each.
pub(crate) async fn tables(session: &Session) -> Result<RecordBatch, Failure> {
    let mut batches = Vec::new();
    for schema in texts(session, "SHOW SCHEMAS").await? {
        batches.extend(query(session, &format!("SHOW TABLES IN {}", quoted(&schema[0]))).await?);
    }
    let first = batches
        .first()
        .ok_or_else(|| Failure::new("the catalog has no schema"))?;
    Ok(concat_batches(first.schema_ref(), &batches)?)
}

async fn schema(session: &Session, table: &str) -> Result<(), Failure> {
    let names = match table {
        "" => display_rows(&tables(session).await?)?
            .iter()
            .map(|row| format!("{}.{}", quoted(&row[0]), quoted(&row[1])))
            .collect(),
        table => vec![name(table)?.to_owned()],
    };
    for name in names {
        let rows = texts(session, &format!("SHOW CREATE TABLE {name}")).await?;
        let statements = rows.concat().concat();
        output::write(&format!("{};\n", crate::style::printable(&statements)))?;
    }
    Ok(())
}

fn history(table: &str) -> String {
    let count = |key: &str| format!("coalesce(CAST(s.summary['{key}'] AS BIGINT), 0)");
    // Other engines, and compactions, do not give these.
    let changed = ["inserted", "updated", "deleted"]
        .map(|what| format!("CAST(s.summary['inlay.rows-{what}'] AS BIGINT) AS {what}"));
    format!(
        "SELECT to_char(s.committed_at AT TIME ZONE 'UTC', '%Y-%m-%d %H:%M:%S') AS committed_utc, s.snapshot_id, s.operation,
                CAST(s.summary['total-records'] AS BIGINT) AS rows, {} AS files, coalesce(r.refs, '') AS refs, {}
         FROM {table}.snapshots s
         LEFT JOIN (SELECT snapshot_id, string_agg(name, ', ' ORDER BY name) AS refs FROM {table}.refs GROUP BY 1) r
           ON r.snapshot_id = s.snapshot_id
         ORDER BY s.committed_at",
        count("total-data-files"),
        changed.join(", "),
    )
}
