//! Where SQL text comes from.

use std::path::PathBuf;
use std::{fs, io};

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
