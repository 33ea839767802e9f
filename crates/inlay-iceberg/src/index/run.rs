//! A Parquet file of entries in the order of their hashes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use bytes::Bytes;
use futures::future::try_join_all;
use inlay_parquet::{Assembler, Job, Layout, Segment, WriteOptions};
use parquet::DecodeResult;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::blocks;
use crate::storage::Io;
use crate::{Error, Result};

/// A search reads about one page of each column.
const PAGE_ENTRIES: usize = 4096;

/// The hash of a key, and the number of its row within a layer.
pub(super) type Entry = (u64, u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Run {
    pub(super) location: String,
    pub(super) entries: u64,
    first_hash: u64,
    last_hash: u64,
    pub(super) size: u64,
    /// The page index and the footer have no checksum of their own, and a false bound loses rows.
    tail_size: u64,
    tail_crc: u32,
}

impl Run {
    /// The entries must be in order, and there must be some.
    pub(super) async fn write(io: Io, location: String, entries: Vec<Entry>) -> Result<Self> {
        let column = |id: u8, name, of: fn(&Entry) -> u64| {
            let id = [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())];
            let values = Int64Array::from_iter_values(entries.iter().map(|e| of(e) as i64));
            let field = Field::new(name, DataType::Int64, false).with_metadata(id.into());
            (field, Arc::new(values) as ArrayRef)
        };
        let columns = [column(1, "hash", |e| e.0), column(2, "row", |e| e.1)];
        let (fields, columns): (Vec<_>, _) = columns.into_iter().unzip();
        let rows = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        let mut run = Self {
            location,
            entries: entries.len() as u64,
            first_hash: entries.first().map_or(0, |entry| entry.0),
            last_hash: entries.last().map_or(0, |entry| entry.0),
            size: 0,
            tail_size: 0,
            tail_crc: 0,
        };
        drop(entries);

        let mut options = WriteOptions::default();
        (options.page_rows, options.dictionary_bytes) = (PAGE_ENTRIES, 0);
        let layout = Arc::new(Layout::new(rows.schema(), options)?);
        let jobs = Job::encode(&layout, &[rows])?.into_iter();
        let chunks = try_join_all(jobs.map(|job| spawn_blocking(|| job.run(Vec::new())))).await?;
        let chunks = chunks.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut assembler = Assembler::new(layout);
        let body = joined(assembler.push(chunks.into_iter().flatten().collect())?);
        assembler.add_key_value(blocks::checksums(&body));
        let tail = joined(assembler.finish()?.0);
        (run.tail_size, run.tail_crc) = (tail.len() as u64, crc32fast::hash(&tail));
        run.size = body.len() as u64 + run.tail_size;

        let mut file = io.storage().create(&run.location, None).await?;
        file.append(
            [body, tail]
                .map(|bytes| Segment::Write(bytes.into()))
                .into(),
        )
        .await?;
        file.finish().await.map(|()| run)
    }

    /// All its entries.
    pub(super) async fn read(&self, io: &Io) -> Result<Vec<Entry>> {
        let all = 0..self.entries as usize;
        self.read_ranges(io, self.footer(io).await?, vec![all])
            .await
    }

    /// The row numbers of the entries that have one of these ascending hashes.
    pub(super) async fn search(&self, io: &Io, hashes: &[u64]) -> Result<Vec<u64>> {
        let any_within = |first: u64, last: u64| {
            let next = hashes.get(hashes.partition_point(|&hash| hash < first));
            next.is_some_and(|&hash| hash <= last)
        };
        if !any_within(self.first_hash, self.last_hash) {
            return Ok(Vec::new());
        }
        let footer = self.footer(io).await?;
        let bounds = footer.column_index().and_then(|all| all.first()?.first());
        let Some(ColumnIndexMetaData::INT64(bounds)) = bounds else {
            return Err(self.failed("it has no page index"));
        };
        let pages = (bounds
            .min_values()
            .iter()
            .zip(bounds.max_values())
            .enumerate())
        .filter(|(_, (first, last))| any_within(**first as u64, **last as u64))
        .map(|(page, _)| page * PAGE_ENTRIES)
        .map(|start| start..(start + PAGE_ENTRIES).min(self.entries as usize));
        let entries = self
            .read_ranges(io, footer.clone(), pages.collect())
            .await?;
        let mut wanted = hashes.iter().peekable();
        let found = entries.into_iter().filter(|(hash, _)| {
            while wanted.next_if(|&next| next < hash).is_some() {}
            wanted.peek() == Some(&hash)
        });
        Ok(found.map(|(_, row)| row).collect())
    }

    pub(super) async fn footer(&self, io: &Io) -> Result<Arc<ParquetMetaData>> {
        io.cached(&self.location, async {
            let tail = self.size.saturating_sub(self.tail_size)..self.size;
            let ranges = vec![tail];
            let bytes = io.storage().read_ranges(&self.location, &ranges).await?;
            if bytes.first().map(|tail: &Bytes| crc32fast::hash(tail)) != Some(self.tail_crc) {
                return Err(self.failed("the checksum of its footer does not match"));
            }
            let mut decoder = inlay_parquet::footer_decoder(self.size)?;
            let decoded = (decoder.push_ranges(ranges, bytes)).and_then(|()| decoder.try_decode());
            match decoded.map_err(|cause| Error::lost(&self.location, cause))? {
                DecodeResult::Data(footer) => Ok((footer.memory_size(), footer)),
                _ => Err(self.failed("its footer is incomplete")),
            }
        })
        .await
    }

    async fn read_ranges(
        &self,
        io: &Io,
        footer: Arc<ParquetMetaData>,
        ranges: Vec<Range<usize>>,
    ) -> Result<Vec<Entry>> {
        let failed = |cause: ParquetError| Error::lost(&self.location, cause);
        let count = ranges.iter().map(Range::len).sum();
        let rows = RowSelection::from_consecutive_ranges(ranges.into_iter(), self.entries as usize);
        let decoder =
            ParquetPushDecoderBuilder::try_new_decoder(footer.clone()).and_then(|builder| {
                (builder
                    .with_row_selection(rows)
                    .with_batch_size(PAGE_ENTRIES))
                .build()
            });
        let (mut decoder, mut entries) = (decoder.map_err(failed)?, Vec::with_capacity(count));
        loop {
            match decoder.try_decode().map_err(failed)? {
                DecodeResult::NeedsData(ranges) => {
                    let body_size = self.size.saturating_sub(self.tail_size);
                    let bytes =
                        blocks::read(io, &self.location, &footer, body_size, &ranges).await?;
                    decoder.push_ranges(ranges, bytes).map_err(failed)?;
                }
                DecodeResult::Data(batch) => {
                    let column = |i: usize| {
                        let values = batch.column(i).as_primitive::<Int64Type>().values();
                        values.iter().map(|&value| value as u64)
                    };
                    entries.extend(column(0).zip(column(1)));
                }
                DecodeResult::Finished if entries.len() == count => return Ok(entries),
                DecodeResult::Finished => return Err(self.failed("some entries are missing")),
            }
        }
    }

    fn failed(&self, cause: &str) -> Error {
        Error::lost(&self.location, cause)
    }
}

/// The bytes of a new file's segments, none of which is a copy.
fn joined(segments: Vec<Segment>) -> Vec<u8> {
    let bytes = segments.into_iter().filter_map(|segment| match segment {
        Segment::Write(bytes) => Some(bytes),
        Segment::Copy(_) => None,
    });
    bytes.collect::<Vec<_>>().concat()
}
