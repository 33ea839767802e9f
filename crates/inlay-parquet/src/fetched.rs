use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::{Error, Result};

/// The parts of the old file that a job asked for.
#[derive(Debug)]
pub(crate) struct Fetched(Vec<(Range<u64>, Bytes)>);

impl Fetched {
    pub(crate) fn new(ranges: Vec<Range<u64>>, bytes: Vec<Bytes>) -> Result<Self> {
        let sizes = ranges.iter().map(|range| range.end - range.start);
        if !sizes.eq(bytes.iter().map(|bytes| bytes.len() as u64)) {
            return Err(Error::Invalid(
                "the bytes are not those that the job asked for".into(),
            ));
        }
        let mut parts: Vec<_> = ranges.into_iter().zip(bytes).collect();
        parts.sort_by_key(|(range, _)| range.start);
        Ok(Self(parts))
    }

    /// The bytes from `start` to the end of the part that holds it.
    fn from(&self, start: u64) -> Option<Bytes> {
        let next = self.0.partition_point(|(range, _)| range.start <= start);
        let (range, bytes) = self.0.get(next.checked_sub(1)?)?;
        (start <= range.end).then(|| bytes.slice((start - range.start) as usize..))
    }

    pub(crate) fn get(&self, range: &Range<u64>) -> Result<Bytes> {
        let length = (range.end - range.start) as usize;
        (self.from(range.start).filter(|bytes| bytes.len() >= length))
            .map(|bytes| bytes.slice(..length))
            .ok_or_else(|| Error::damaged("a page lies outside its column chunk"))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(range, _)| range.end)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start).unwrap_or_default().reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        (self.get(&(start..start.saturating_add(length as u64))))
            .map_err(|cause| ParquetError::External(cause.into()))
    }
}
