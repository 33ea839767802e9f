//! Hands back the lines that were read from standard input and not applied.

use std::io::{self, Write};
use std::path::PathBuf;

use inlay_datafusion::LineBatch;
use tempfile::NamedTempFile;

/// Saves these batches, which follow one another, and says where. `fate` is what became of their lines.
pub(super) fn save(batches: &[LineBatch], fate: &str) -> Option<String> {
    let (first, last) = (
        *batches.first()?.lines().start(),
        *batches.last()?.lines().end(),
    );
    let lines = match first == last {
        true => format!("Line {first} of standard input was"),
        false => format!("Lines {first} to {last} of standard input were"),
    };
    Some(match write(batches) {
        Ok(path) => format!("{lines} read and {fate}. Saved in {}", path.display()),
        Err(cause) => format!("{lines} read and {fate}, and cannot be saved: {cause}"),
    })
}

fn write(batches: &[LineBatch]) -> io::Result<PathBuf> {
    let mut file = NamedTempFile::with_prefix("inlay-unapplied-")?;
    file.write_all(batches.first().map_or(&[], LineBatch::header))?;
    for batch in batches {
        file.write_all(batch.bytes())?;
    }
    file.as_file().sync_all()?;
    Ok(file.keep()?.1)
}
