//! The interactive prompt: a line editor with [`highlight`]ing, [`complete`]ion and a [`history`].

mod complete;
mod highlight;
mod history;
mod words;

use std::borrow::Cow;

use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor};

use self::complete::Names;
use self::history::History;
use crate::failure::Failure;
use crate::script::{Script, steps};
use crate::shell::Shell;
use crate::status;
use crate::style::{Colour, Style, printable};

pub(crate) async fn run(shell: &Shell) -> Result<(), Failure> {
    let style = Style::of_terminal();
    let mut editor = config()
        .and_then(Editor::<Helper, FileHistory>::with_config)
        .map_err(terminal_failure)?;
    editor.set_helper(Some(Helper {
        names: Names::new(shell)?,
        style,
    }));
    let mut history = History::load(editor.history_mut());
    status::line(format_args!(
        "Inlay {}. End a statement with ; and see .help for the rest.",
        env!("CARGO_PKG_VERSION")
    ));
    while !shell.has_quit() {
        let session = shell.session();
        let is_open = session.in_transaction().await;
        let (mark, colour) = match session.has_failed().await {
            true => ("!", Colour::Red),
            false if is_open => ("*", Colour::Yellow),
            false => ("", Colour::Green),
        };
        let options = session.context().copied_config().options().catalog.clone();
        let schema = printable(&options.default_schema);
        let prompt = format!("{}:{schema}{mark}> ", options.default_catalog);
        let text = match editor.readline(&(&prompt, style.paint(colour, &prompt))) {
            Ok(text) => bare_command(&text).map_or(text, str::to_owned),
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(terminal_failure(error)),
        };
        history.add(editor.history_mut(), &text);
        if let Err(failure) = shell.run_scripts(&[Script { name: None, text }]).await {
            status::failure(&failure);
        }
    }
    Ok(())
}

/// What someone types who does not know the commands yet.
fn bare_command(text: &str) -> Option<&'static str> {
    match text.trim().trim_end_matches(';').to_lowercase().as_str() {
        "help" | "?" => Some(".help"),
        "exit" | "quit" => Some(".quit"),
        _ => None,
    }
}

fn config() -> rustyline::Result<Config> {
    // The prompt stays on the terminal when standard output is redirected.
    let config = Config::builder()
        .behavior(Behavior::PreferTerm)
        .completion_type(CompletionType::List);
    Ok(config
        .history_ignore_space(true)
        .max_history_size(10_000)?
        .build())
}

fn terminal_failure(error: ReadlineError) -> Failure {
    Failure::new(format!("cannot read from the terminal: {error}"))
}

struct Helper {
    names: Names,
    style: Style,
}

impl rustyline::Helper for Helper {}

impl Hinter for Helper {
    type Hint = String;
}

impl Validator for Helper {
    /// Enter starts another line until the last statement has its semicolon.
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(match steps(context.input()).last() {
            Some(last) if !last.is_complete && bare_command(context.input()).is_none() => {
                ValidationResult::Incomplete
            }
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        highlight::highlight(line, self.style)
    }

    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        self.style.has_colour()
            && kind != CmdKind::MoveCursor
            && line.len() <= highlight::MOST_BYTES
    }
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        self.names.complete(line, position)
    }
}
