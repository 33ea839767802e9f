//! The bytes of one file, for a thread that may block.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, exec_datafusion_err};
use datafusion::object_store::{self, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use futures::StreamExt;
use futures::stream::BoxStream;
use inlay_iceberg::hive::Folder;
use tokio::runtime::Handle;

use super::format::Compression;
use super::matching::folded;
use crate::{Progress, Result};

pub(super) type Stream = Box<dyn BufRead + Send>;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Input {
    /// As the user would write it.
    pub(super) name: String,
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) meta: ObjectMeta,
    /// Those that give the values of columns, outermost first.
    pub(super) folders: Vec<Folder>,
}

impl Input {
    /// Its bytes, without any gzip or zstd around them. Reading them blocks.
    pub(super) fn open(&self, progress: &Progress) -> Result<Stream> {
        let runtime = Handle::current();
        let reply = runtime
            .block_on(self.store.get(&self.meta.location))
            .map_err(|cause| self.failure(cause))?;
        let bytes: Box<dyn Read + Send> = match reply.payload {
            GetResultPayload::File(file, _) => Box::new(file),
            GetResultPayload::Stream(parts) => Box::new(Download {
                parts,
                runtime,
                part: Cursor::default(),
            }),
        };
        let counted = BufReader::with_capacity(BUFFER_BYTES, Counted(bytes, progress.clone()));
        let (start, bytes) = peek(Box::new(counted), 4).map_err(|cause| self.failure(cause))?;
        let plain: Box<dyn Read + Send> = match Compression::of_bytes(&start) {
            None => return Ok(bytes),
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Some(Compression::Zstd) => {
                Box::new(zstd::Decoder::with_buffer(bytes).map_err(|cause| self.failure(cause))?)
            }
        };
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, plain)))
    }

    /// The innermost folder that gives a column its value.
    pub(super) fn folder_of(&self, column: &str) -> Option<&Folder> {
        (self.folders.iter().rev()).find(|folder| folded(&folder.column) == folded(column))
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("{}: {cause}", self.name)
    }

    pub(super) fn failure_at(&self, line: u64, cause: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("{}, line {line}: {cause}", self.name)
    }
}

/// The first bytes of a stream, and all of it again.
pub(super) fn peek(mut stream: Stream, count: u64) -> io::Result<(Bytes, Stream)> {
    let mut start = Vec::new();
    if let Err(cause) = stream.by_ref().take(count).read_to_end(&mut start) {
        if start.is_empty() {
            return Err(cause);
        }
        // Whoever reads up to the fault can tell its line.
        stream = Box::new(BufReader::new(Failing(cause.to_string())));
    }
    let start = Bytes::from(start);
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

struct Failing(String);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(self.0.clone()))
    }
}

struct Counted(Box<dyn Read + Send>, Progress);

impl Read for Counted {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(into)
            .inspect(|&count| self.1.advance(count as u64))
    }
}

struct Download {
    parts: BoxStream<'static, object_store::Result<Bytes>>,
    runtime: Handle,
    part: Cursor<Bytes>,
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.part.fill_buf()?.is_empty() {
            match self.runtime.block_on(self.parts.next()) {
                Some(part) => self.part = Cursor::new(part?),
                None => {
                    self.parts = futures::stream::empty().boxed();
                    break;
                }
            }
        }
        self.part.read(into)
    }
}
