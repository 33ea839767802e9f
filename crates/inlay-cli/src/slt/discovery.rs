//! Finds the files to run.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::failure::Failure;

/// Keeps the order of `paths`, and sorts the files below each folder by name.
pub(super) fn test_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        let unreadable =
            |error: io::Error| Failure::usage(format!("cannot read {}: {error}", path.display()));
        if !fs::metadata(path).map_err(unreadable)?.is_dir() {
            files.push(path.clone());
            continue;
        }
        let mut found = below(path).map_err(unreadable)?;
        // A mistaken folder must not look like a suite that passed.
        if found.is_empty() {
            return Err(Failure::usage(format!(
                "no .slt file below {}",
                path.display()
            )));
        }
        found.sort();
        files.extend(found);
    }
    Ok(files)
}

fn below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        // `file_type` does not follow links, so a link to a parent folder makes no loop.
        if entry.file_type()?.is_dir() {
            files.extend(below(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "slt") {
            files.push(path);
        }
    }
    Ok(files)
}
