//! Names the folder in the errors of temporary files, where DataFusion says only what the system said.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{DiskManager, SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;
use inlay_iceberg::ErrorCause;

use crate::Result;
use crate::error::{failure, is_failure};

/// The same runtime, with temporary files whose errors say where they are.
pub(super) fn naming_folder(runtime: &RuntimeEnv) -> Result<RuntimeEnv> {
    let (mut runtime, disk) = (runtime.clone(), &runtime.disk_manager);
    if disk.tmp_files_enabled() {
        let naming = DiskManager::builder()
            .with_max_spill_merge_fan_in(disk.max_spill_merge_fan_in())
            .with_temp_file_factory(Arc::new(Naming(disk.clone())));
        runtime.disk_manager = Arc::new(naming.build()?);
    }
    Ok(runtime)
}

struct Naming(Arc<DiskManager>);

/// A file or its writer, with the folder that the user knows it to be in.
struct Named<T> {
    inner: T,
    folder: PathBuf,
}

impl TempFileFactory for Naming {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        // The files are in a folder of DataFusion's own, which is gone by the time that the user looks.
        let around = |own: &Path| own.parent().map(Path::to_owned);
        let inner = self.0.create_tmp_file(description).map_err(|error| {
            let first = self.0.temp_dir_paths().first().and_then(|own| around(own));
            in_folder(error, &first.unwrap_or_else(std::env::temp_dir))
        })?;
        Ok(match inner.path().and_then(Path::parent).and_then(around) {
            Some(folder) => Arc::new(Named { inner, folder }),
            None => inner,
        })
    }
}

impl SpillFile for Named<Arc<dyn SpillFile>> {
    fn path(&self) -> Option<&Path> {
        self.inner.path()
    }

    fn size(&self) -> Option<u64> {
        self.inner.size()
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        self.inner.read_stream()
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        let (writer, folder) = (self.inner.open_writer(), self.folder.clone());
        let inner = writer.map_err(|error| in_folder(error, &folder))?;
        Ok(Box::new(Named { inner, folder }))
    }
}

impl Named<Box<dyn SpillWriter>> {
    fn blame(&self, error: io::Error) -> io::Error {
        // An `io::Error` hides what it holds from the chain of sources, but not the source of that.
        io::Error::other(in_folder(error.into(), &self.folder).context("spilling"))
    }
}

impl Write for Named<Box<dyn SpillWriter>> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map_err(|error| self.blame(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush().map_err(|error| self.blame(error))
    }
}

impl SpillWriter for Named<Box<dyn SpillWriter>> {
    fn finish(&mut self) -> Result<()> {
        (self.inner.finish()).map_err(|error| in_folder(error, &self.folder))
    }
}

fn in_folder(error: DataFusionError, folder: &Path) -> DataFusionError {
    if is_failure(&error) {
        return error;
    }
    let (folder, text) = (folder.display(), error.message());
    let text = text.trim_start_matches("IO error: ");
    failure(
        ErrorCause::of_storage(&error).unwrap_or(ErrorCause::Outage),
        format!("cannot spill rows to the temporary folder {folder}: {text}"),
    )
}
