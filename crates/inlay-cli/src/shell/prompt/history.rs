//! What was typed, kept in the user's state folder.

use std::path::PathBuf;
use std::{env, fs};

use rustyline::history::{FileHistory, History as _};

use crate::secrets::has_secret;
use crate::status;

const LONGEST_ENTRY: usize = 64 << 10;

/// The file, unless there is none to write to.
pub(super) struct History(Option<PathBuf>);

impl History {
    pub(super) fn load(into: &mut FileHistory) -> Self {
        let folder = |variable| {
            env::var_os(variable)
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute())
        };
        let state = folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
        let file = state.map(|state| state.join("inlay/history"));
        // There is none on the first run.
        file.iter().for_each(|file| drop(into.load(file)));
        Self(file)
    }

    pub(super) fn add(&mut self, history: &mut FileHistory, text: &str) {
        let text = text.trim_end();
        let is_new = history.add(text).unwrap_or(false);
        // A line with a secret is remembered only until the shell ends.
        let Some(file) = self
            .0
            .as_ref()
            .filter(|_| is_new && text.len() <= LONGEST_ENTRY && !has_secret(text))
        else {
            return;
        };
        // Appending one entry keeps the secret ones out, and other shells' entries in.
        let mut entry = FileHistory::with_config(&super::config().unwrap_or_default());
        let saved = file
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(Into::into);
        if let Err(cause) = saved
            .and_then(|()| entry.add(text))
            .and_then(|_| entry.append(file))
        {
            status::warning(format_args!(
                "cannot keep the history in {}: {cause}",
                file.display()
            ));
            self.0 = None;
        }
    }
}
