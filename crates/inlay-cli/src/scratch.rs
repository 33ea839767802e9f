//! The folder of a warehouse that is not kept.

use tempfile::TempDir;

use crate::failure::Failure;

/// Removed when dropped.
pub struct ScratchFolder {
    location: String,
    _folder: TempDir,
}

impl ScratchFolder {
    pub(crate) fn create() -> Result<Self, Failure> {
        let folder = TempDir::with_prefix("inlay-")
            .map_err(|error| Failure::new(format!("cannot create a temporary folder: {error}")))?;
        let location = folder.path().to_str().map(str::to_owned).ok_or_else(|| {
            Failure::new(format!(
                "the path of the temporary folder {} is not UTF-8",
                folder.path().display()
            ))
        })?;
        Ok(Self {
            location,
            _folder: folder,
        })
    }

    pub(crate) fn location(&self) -> &str {
        &self.location
    }
}
