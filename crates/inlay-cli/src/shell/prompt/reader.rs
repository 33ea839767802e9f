//! The line editor on a thread of its own, since nothing can interrupt its wait for a key.

use std::io::{self, IsTerminal, Write};
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use rustyline::Editor;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::history::History;
use super::{Helper, bare_command, config, terminal_failure};
use crate::failure::Failure;
use crate::{STACK_SIZE, style};

/// Turns bracketed paste off, and starts a new line.
const LEAVE_EDITOR: &str = "\x1b[?2004l\n";

pub(super) struct Reader {
    /// Each plain, and with its colours.
    prompts: mpsc::Sender<(String, String)>,
    typed: UnboundedReceiver<rustyline::Result<String>>,
}

impl Reader {
    pub(super) fn start(helper: Helper) -> Result<Self, Failure> {
        let mut editor = config()
            .and_then(Editor::<Helper, FileHistory>::with_config)
            .map_err(terminal_failure)?;
        editor.set_helper(Some(helper));
        let mut history = History::load(editor.history_mut());
        let ((prompts, asked), (answers, typed)) =
            (mpsc::channel::<(String, String)>(), unbounded_channel());
        let runtime = Handle::current();
        let edit = move || {
            // Completion runs queries.
            let _within = runtime.enter();
            for (plain, painted) in asked {
                let text = editor.readline(&(&plain, painted));
                let text = text.map(|text| bare_command(&text).map_or(text, str::to_owned));
                text.iter()
                    .for_each(|text| history.add(editor.history_mut(), text));
                drop(answers.send(text));
            }
        };
        let spawned = thread::Builder::new().stack_size(STACK_SIZE).spawn(edit);
        spawned.map_err(|error| terminal_failure(error.into()))?;
        Ok(Self { prompts, typed })
    }

    /// Shows a prompt, and returns what is typed.
    pub(super) async fn read(
        &mut self,
        plain: String,
        painted: String,
    ) -> rustyline::Result<String> {
        drop(self.prompts.send((plain, painted)));
        self.typed.recv().await.unwrap_or(Err(ReadlineError::Eof))
    }

    /// Gives the terminal its usual modes back, where the editor or a pager is left in the middle of a wait.
    pub(super) fn abandon(self) {
        drop(Command::new("stty").arg("sane").status());
        if io::stderr().is_terminal() && !style::is_dumb() {
            drop(io::stderr().write_all(LEAVE_EDITOR.as_bytes()));
        }
    }
}
