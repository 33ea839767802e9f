//! Warehouses by name: those of Inlay's own [`config`] file, and then the catalogs of [`pyiceberg`].

mod config;
mod pyiceberg;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::connect::Settings;
use crate::failure::Failure;

/// What one file says about a name.
enum Lookup {
    Found(Box<Settings>),
    /// It has only these.
    Others(Vec<String>),
}

impl Settings {
    /// These settings, and those of a named warehouse wherever these say nothing.
    pub fn over_named(self, name: &str) -> Result<Self, Failure> {
        let mut known = Vec::new();
        for look_up in [config::look_up, pyiceberg::look_up] {
            match look_up(name)? {
                Lookup::Found(named) => return Ok(self.over(*named)),
                Lookup::Others(others) => known.extend(others),
            }
        }
        let advice = match known.is_empty() {
            true => String::new(),
            false => format!("; there are {}", known.join(", ")),
        };
        Err(Failure::usage(format!(
            "there is no warehouse named {name} in {} or in a .pyiceberg.yaml{advice}",
            config::file().display()
        )))
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

/// `None` if the file does not exist.
fn read(file: &Path) -> Result<Option<String>, Failure> {
    match std::fs::read_to_string(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|cause| fault_in(file, cause)),
    }
}

fn fault_in(file: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::usage(format!("{}: {cause}", file.display()))
}
