//! Finds the files that are to be added.

use std::collections::HashMap;

use glob::{MatchOptions, Pattern};

use super::hive::{self, folder_of};
use crate::Result;
use crate::error::invalid;
use crate::storage::{Io, StoredFile, location};

/// Which files to add.
#[derive(Debug, Clone)]
pub struct Adoption {
    /// A file, a folder or a glob.
    pub source: String,
    /// Only the files in folders with these columns and values.
    pub partitions: HashMap<String, String>,
    /// Whether to refuse a file that was added before and has since been replaced.
    pub refuses_former: bool,
}

impl Adoption {
    /// The files, each with its path below the source's folder.
    pub(super) async fn list(&self, io: &Io) -> Result<Vec<(StoredFile, String)>> {
        let mut root = location::absolute(&self.source)?;
        let (mut files, mut pattern) = (io.storage().list(&root).await?, None);
        if let Some(wildcard) = root.find(['*', '?', '[']).filter(|_| files.is_empty()) {
            let folder = location::split(&root[..wildcard]).0;
            let invalid = |cause| invalid!("{} is not a glob: {cause}", self.source);
            pattern = Some(Pattern::new(&root[folder.len()..]).map_err(invalid)?);
            root = folder.to_owned();
            files = io.storage().list(&root).await?;
        }
        let by_parts = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let is_wanted = |(file, path): &(StoredFile, String)| {
            let folders = hive::folders(&file.location);
            let is_in = |(column, value): (&String, &String)| {
                folder_of(&folders, column)
                    .is_some_and(|folder| folder.value.as_ref() == Some(value))
            };
            !hive::is_hidden(path)
                && pattern
                    .as_ref()
                    .is_none_or(|pattern| pattern.matches_with(path, by_parts))
                && self.partitions.iter().all(is_in)
        };
        let with_path = |file: StoredFile| {
            let path = file
                .location
                .get(root.len()..)
                .unwrap_or_default()
                .to_owned();
            (file, path)
        };
        let files: Vec<_> = files.into_iter().map(with_path).filter(is_wanted).collect();
        if files.is_empty() {
            return Err(invalid!("there is no file to add at {}", self.source));
        }
        Ok(files)
    }
}
