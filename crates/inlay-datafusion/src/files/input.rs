//! The bytes of one file, for a thread that may block.

use std::fmt::Arguments;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Field;
use datafusion::common::{DataFusionError, exec_datafusion_err};
use datafusion::object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use futures::StreamExt;
use inlay_iceberg::Warnings;
use inlay_iceberg::hive::Folder;
use inlay_text::{LineBatch, folded, peek, unreadable};
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::conform::of_folder;
use super::format::Compression;
use super::standard_input::StandardInput;
use crate::error::of_text;
use crate::{Progress, Result, error_message};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, Clone)]
pub(super) struct Input {
    /// As the user would write it.
    pub(super) name: String,
    /// Its absolute path, or its URL.
    pub(super) address: String,
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) meta: ObjectMeta,
    /// Those that give the values of columns, outermost first.
    pub(super) folders: Vec<Folder>,
    pub(super) progress: Progress,
    pub(super) warnings: Warnings,
    /// Present if it is standard input, which has no URL.
    pub(super) piped: Option<StandardInput>,
}

impl Input {
    /// Its bytes, without any gzip or zstd around them. Reading them blocks.
    pub(super) fn open(&self, progress: &Progress) -> io::Result<inlay_text::Bytes> {
        let reply = Handle::current().block_on(self.store.get(&self.meta.location));
        let reply = reply.map_err(|cause| unreadable(cause.into()))?;
        let bytes: Box<dyn Read + Send> = match reply.payload {
            GetResultPayload::File(file, _) => Box::new(file),
            GetResultPayload::Stream(parts) => {
                Box::new(SyncIoBridge::new(StreamReader::new(parts.fuse())))
            }
        };
        let counted = BufReader::with_capacity(BUFFER_BYTES, Counted(bytes, progress.clone()));
        let (start, bytes) = peek(Box::new(counted), 4)?;
        let plain: Box<dyn Read + Send> = match Compression::of_bytes(&start) {
            None => return Ok(bytes),
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(bytes)?),
        };
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, plain)))
    }

    /// The innermost folder that gives a column its value.
    pub(super) fn folder_of(&self, column: &str) -> Option<&Folder> {
        (self.folders.iter().rev()).find(|folder| folded(&folder.column) == folded(column))
    }

    pub(super) fn failed_read(&self, cause: io::Error) -> DataFusionError {
        of_text(inlay_text::Error::of_read(self.name.clone(), cause))
    }

    /// Blames the file's contents.
    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("{}: {cause}", self.name)
    }
}

impl inlay_text::File for Input {
    fn name(&self) -> &str {
        &self.name
    }

    fn bytes(&self) -> io::Result<inlay_text::Bytes> {
        self.open(&self.progress)
    }

    fn warn(&self, warning: Arguments<'_>) {
        self.warnings.warn(format!("{}: {warning}", self.name));
    }

    fn batch(&self) -> Option<&LineBatch> {
        self.piped.as_ref()?.batch()
    }

    fn has_constant(&self, column: &str) -> bool {
        self.folder_of(column).is_some()
    }

    fn constant(&self, column: &Field, rows: usize) -> Option<Result<ArrayRef, String>> {
        let values = of_folder(self.folder_of(column.name())?, column, rows);
        Some(values.map_err(|cause| error_message(&cause)))
    }
}

struct Counted(Box<dyn Read + Send>, Progress);

impl Read for Counted {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(into).map_err(unreadable)?;
        self.1.advance(count as u64);
        Ok(count)
    }
}
