//! What Tab offers.

use std::collections::BTreeSet;
use std::time::Duration;

use datafusion::prelude::{SessionConfig, SessionContext};
use inlay_datafusion::{KEYWORDS, Session, display_rows};
use rustyline::completion::Pair;

use crate::failure::Failure;
use crate::output::Format;
use crate::shell::Shell;
use crate::shell::commands::{self, quoted, texts};
use crate::words::{Kind, is_in_word, pieces};

const PATIENCE: Duration = Duration::from_secs(3);

const BEFORE_TABLE: [&str; 15] = [
    "FROM",
    "JOIN",
    "INTO",
    "UPDATE",
    "TABLE",
    "VIEW",
    "USING",
    "DESCRIBE",
    "COPY",
    "OPTIMIZE",
    "TRUNCATE",
    "OVERWRITE",
    "schema",
    "history",
    "pages",
];
const METADATA_TABLES: [&str; 8] = [
    "files",
    "delete_files",
    "history",
    "manifests",
    "pages",
    "partitions",
    "refs",
    "snapshots",
];

pub(super) struct Names {
    /// Of its own, so that a failed look-up cannot fail the user's transaction.
    session: Session,
    /// Tells the current schema, and the functions.
    users: SessionContext,
}

impl Names {
    pub(super) fn new(shell: &Shell) -> Result<Self, Failure> {
        Ok(Self {
            session: Session::new(shell.warehouse.clone(), SessionConfig::new())?,
            users: shell.session().context().clone(),
        })
    }

    /// Returns where the word before the cursor starts, and what it could become.
    pub(super) fn complete(
        &self,
        line: &str,
        position: usize,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..position];
        let path = match (pieces(before).last(), before.split_once(' ')) {
            (Some((Kind::String, string)), _) if string.len() == 1 || !string.ends_with('\'') => {
                Some(&string[1..])
            }
            (_, Some((".read" | "\\i", path))) => Some(path),
            _ => None,
        };
        let (typed, found) = match (path, before.split_once(' ')) {
            (Some(path), _) => files(path),
            (_, Some((".mode", typed))) => (typed, Format::names()),
            (_, None) if before.starts_with(['.', '\\']) => {
                (before, commands::names().map(str::to_owned).collect())
            }
            // A tab at the start of a line indents it.
            _ if let Some((_, start)) = before.rsplit_once('\n')
                && start.trim().is_empty() =>
            {
                ("", vec!["  ".to_owned()])
            }
            _ => {
                let start = before.trim_end_matches(is_in_word).len();
                let look_up =
                    tokio::time::timeout(PATIENCE, self.of_sql(line, start, &before[start..]));
                let found = tokio::runtime::Handle::current().block_on(look_up);
                let found = found.ok().and_then(Result::ok);
                (&before[start..], found.unwrap_or_default())
            }
        };
        let found: BTreeSet<_> = found.into_iter().filter(|name| fits(name, typed)).collect();
        let pairs = found.into_iter().map(|name| Pair {
            display: name.clone(),
            replacement: name,
        });
        Ok((position - typed.len(), pairs.collect()))
    }

    async fn of_sql(&self, line: &str, start: usize, typed: &str) -> Result<Vec<String>, Failure> {
        let solid = |text| {
            pieces(text)
                .filter(|(kind, piece)| *kind != Kind::Comment && !piece.trim().is_empty())
                .map(|(_, piece)| piece.trim_matches(['"', '`']))
        };
        let (mut before, mut qualifiers): (Vec<_>, _) =
            (solid(&line[..start]).collect(), Vec::new());
        while let [.., qualifier, "."] = before[..] {
            qualifiers.insert(0, qualifier);
            before.truncate(before.len() - 2);
        }
        let is_after = |words: &[&str]| {
            before
                .last()
                .is_some_and(|last| words.iter().any(|word| word.eq_ignore_ascii_case(last)))
        };
        if is_after(&["CALL"]) {
            let procedures = texts(&self.session, "SHOW PROCEDURES").await?;
            let calls = procedures.iter().map(|row| match qualifiers.is_empty() {
                true => format!("{}(", row[0]),
                false => format!("{}(", row[0].replace("system.", "")),
            });
            return Ok(calls.collect());
        }
        let tables = display_rows(&commands::tables(&self.session).await?)?;
        let config = self.users.copied_config();
        let current = &config.options().catalog.default_schema;
        let names_in = |schema: &str| -> Vec<_> {
            tables
                .iter()
                .filter(|row| row[0].eq_ignore_ascii_case(schema))
                .map(|row| spelled(&row[1]))
                .collect()
        };
        let schemas = texts(&self.session, "SHOW SCHEMAS")
            .await?
            .into_iter()
            .map(|row| spelled(&row[0]));
        if is_after(&["USE", "tables", "dt"]) {
            return Ok(schemas.collect());
        }
        if is_after(&BEFORE_TABLE)
            && !(is_after(&["UPDATE"]) && before.len() > 1 && before[before.len() - 2] != ";")
            || before == ["\\", "d"]
        {
            return Ok(match qualifiers[..] {
                [] => names_in(current)
                    .into_iter()
                    .chain(schemas.map(|schema| schema + "."))
                    .collect(),
                [.., schema] if !names_in(schema).is_empty() => names_in(schema),
                _ => METADATA_TABLES.map(str::to_owned).to_vec(),
            });
        }
        let (all, mut found): (Vec<_>, _) = (solid(line).collect(), Vec::new());
        for row in &tables {
            let is_it = |at: &usize| {
                let schema = match all[..*at] {
                    [.., schema, "."] => schema,
                    _ => current,
                };
                all[*at].eq_ignore_ascii_case(&row[1]) && schema.eq_ignore_ascii_case(&row[0])
            };
            // Its name, or an alias with or without AS.
            let answers = |at: usize| {
                qualifiers.last().is_none_or(|name| {
                    all[at..]
                        .iter()
                        .take(3)
                        .any(|word| word.eq_ignore_ascii_case(name))
                })
            };
            if (0..all.len()).filter(is_it).any(answers) {
                let describe = format!("DESCRIBE {}.{}", quoted(&row[0]), quoted(&row[1]));
                let columns = texts(&self.session, &describe).await.unwrap_or_default();
                found.extend(columns.iter().map(|column| spelled(&column[0])));
            }
        }
        // A column of the statement's tables is far likelier than a keyword or a function.
        let has_column = found.iter().any(|name| fits(name, typed));
        if qualifiers.is_empty() && !typed.is_empty() {
            let is_lower = typed.chars().any(char::is_lowercase);
            let keywords = KEYWORDS.iter().filter(|_| !has_column || !is_lower);
            found.extend(keywords.map(|word| match is_lower {
                true => word.to_lowercase(),
                false => (*word).to_owned(),
            }));
            let state = self.users.state();
            let functions = state
                .scalar_functions()
                .keys()
                .chain(state.aggregate_functions().keys())
                .chain(state.window_functions().keys());
            if is_lower && !has_column && !before.is_empty() {
                found.extend(functions.map(|name| format!("{name}(")));
            }
        }
        Ok(found)
    }
}

/// Whether a name starts with what has been typed, in any case.
fn fits(name: &str, typed: &str) -> bool {
    let name = name.trim_start_matches('"').to_lowercase();
    name.starts_with(&typed.to_lowercase())
}

fn spelled(name: &str) -> String {
    let is_plain = name.chars().all(is_in_word) && !name.starts_with(|c: char| c.is_ascii_digit());
    if is_plain {
        name.to_owned()
    } else {
        quoted(name)
    }
}

/// The last part of a path, and the names in its folder.
fn files(path: &str) -> (&str, Vec<String>) {
    let (folder, typed) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let entries = std::fs::read_dir(if folder.is_empty() { "." } else { folder });
    let names = entries.into_iter().flatten().flatten().filter_map(|entry| {
        let slash = if entry.path().is_dir() { "/" } else { "" };
        Some(entry.file_name().into_string().ok()? + slash)
    });
    let shown = names.filter(|name| typed.starts_with('.') || !name.starts_with('.'));
    (typed, shown.collect())
}
