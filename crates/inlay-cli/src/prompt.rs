//! The interactive prompt.

use inlay_datafusion::split_statements;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::failure::Failure;
use crate::script::Script;
use crate::shell::Shell;
use crate::{interrupt, status};

pub(crate) async fn run(shell: &Shell) -> Result<(), Failure> {
    // The prompt stays on the terminal when standard output is redirected.
    let config = Config::builder().behavior(Behavior::PreferTerm).build();
    let mut editor = DefaultEditor::with_config(config).map_err(terminal_failure)?;
    status::line(format_args!(
        "Inlay {}. End a statement with ; and leave with .quit or Ctrl-D.",
        env!("CARGO_PKG_VERSION")
    ));
    while let Some(text) = read_statements(&mut editor).map_err(terminal_failure)? {
        let scripts = [Script { name: None, text }];
        if let Err(failure) = interrupt::or_ctrl_c(shell.run_scripts(&scripts)).await {
            status::failure(&failure);
        }
    }
    Ok(())
}

/// Reads lines until they end with a whole statement. `None` means that the user is leaving.
fn read_statements(editor: &mut DefaultEditor) -> Result<Option<String>, ReadlineError> {
    let mut text = String::new();
    let mut continuing = false;
    loop {
        let line = match editor.readline(if continuing { "   ... " } else { "inlay> " }) {
            Ok(line) => line,
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => {
                text.clear();
                continuing = false;
                continue;
            }
            Err(error) => return Err(error),
        };
        if !continuing && matches!(line.trim().trim_end_matches(';'), ".quit" | "\\q") {
            return Ok(None);
        }
        text.push_str(&line);
        text.push('\n');
        let terminated = split_statements(&text).last().map(|last| last.terminated);
        if terminated == Some(true) {
            editor.add_history_entry(text.trim())?;
            return Ok(Some(text));
        }
        continuing = terminated.is_some();
    }
}

fn terminal_failure(error: ReadlineError) -> Failure {
    Failure::new(format!("cannot read from the terminal: {error}"))
}
