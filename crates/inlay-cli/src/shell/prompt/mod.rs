//! The interactive prompt: a line editor with [`highlight`]ing, [`complete`]ion and a [`history`].
//!
//! The [`reader`] runs it on a thread of its own.

mod complete;
mod highlight;
mod history;
mod reader;

use std::borrow::Cow;

use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context};

use self::complete::Names;
use self::reader::Reader;
use crate::failure::Failure;
use crate::interrupt::Termination;
use crate::script::{Script, steps};
use crate::shell::Shell;
use crate::status;
use crate::style::{Colour, Style, printable};

pub(crate) async fn run(shell: &Shell, termination: &Termination) -> Result<(), Failure> {
    let style = Style::of_terminal();
    let mut reader = Reader::start(Helper {
        names: Names::new(shell)?,
        style,
    })?;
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
        let painted = style.paint(colour, &prompt);
        let typed = tokio::select! {
            biased;
            () = termination.wait() => break,
            typed = reader.read(prompt, painted) => typed,
        };
        let text = match typed {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(terminal_failure(error)),
        };
        let result = shell
            .run_scripts(&[Script { name: None, text }], termination)
            .await;
        // A cancelled statement may have left its pager open.
        tokio::select! {
            biased;
            () = termination.wait() => break,
            _ = shell.pager.wait() => result.err().iter().for_each(status::failure),
        }
    }
    if termination.has_come() {
        shell.pager.kill();
        reader.abandon();
        return Err(Failure::terminated());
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
