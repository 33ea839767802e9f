//! Where SQL text comes from, and the steps in it.

use std::path::PathBuf;
use std::{fs, io};

use inlay_datafusion::split_statements;

use crate::failure::Failure;

pub(crate) enum Source {
    Command(String),
    File(PathBuf),
    Stdin,
}

pub(crate) struct Script {
    /// What errors call the script. Text that the user has just typed needs no name.
    pub(crate) name: Option<String>,
    pub(crate) text: String,
}

impl Source {
    pub(crate) fn from_path(path: PathBuf) -> Self {
        if path.as_os_str() == "-" {
            Self::Stdin
        } else {
            Self::File(path)
        }
    }

    pub(crate) fn read(self) -> Result<Script, Failure> {
        let (name, text) = match self {
            Self::Command(text) => return Ok(Script { name: None, text }),
            Self::File(path) => (path.display().to_string(), fs::read_to_string(&path)),
            Self::Stdin => ("<stdin>".to_owned(), io::read_to_string(io::stdin())),
        };
        let text = text.map_err(|error| Failure::usage(format!("cannot read {name}: {error}")))?;
        Ok(Script {
            name: Some(name),
            text: text.trim_start_matches('\u{feff}').to_owned(),
        })
    }
}

/// One thing that a script asks for.
pub(crate) struct Step<'a> {
    pub(crate) text: &'a str,
    /// Counted from 1.
    pub(crate) line: usize,
    /// Whether it is a command of the shell, such as `.tables`, which ends with its line.
    pub(crate) is_command: bool,
    pub(crate) is_complete: bool,
}

pub(crate) fn steps(script: &str) -> Vec<Step<'_>> {
    let (mut steps, mut rest, mut lines_before) = (Vec::new(), script, 0);
    'rest: loop {
        for statement in split_statements(rest) {
            let (text, line) = (statement.text, lines_before + statement.line);
            if !text.starts_with(['.', '\\']) {
                steps.push(Step {
                    text,
                    line,
                    is_command: false,
                    is_complete: statement.terminated,
                });
                continue;
            }
            // What follows is split again, since a command's quotes and semicolons are not SQL's.
            let from = &rest[text.as_ptr().addr() - rest.as_ptr().addr()..];
            let (text, after) = from.split_once('\n').unwrap_or((from, ""));
            steps.push(Step {
                text: text.trim_end(),
                line,
                is_command: true,
                is_complete: true,
            });
            (rest, lines_before) = (after, line);
            continue 'rest;
        }
        return steps;
    }
}
