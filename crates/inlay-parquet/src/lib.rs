//! Writes Parquet files, and edits them by encoding only the pages that change.
//!
//! The crate does no I/O and starts no thread. Work is cut into [`Job`]s, which say which bytes
//! they need and may run anywhere. An [`Assembler`] turns their [`Chunk`]s into [`Segment`]s, each
//! either a range to copy from the old file or new bytes.
//!
//! A [`FooterReader`] reads the footer of any writer's file, which goes through [`relabel`]
//! if it has no field ids. [`check_headers`] and [`Audit`] find damage.
//!
//! ```
//! # use std::sync::Arc;
//! # use arrow::array::{Int64Array, RecordBatch};
//! # use arrow::datatypes::{DataType, Field, Schema};
//! # use bytes::Bytes;
//! use inlay_parquet::{Assembler, Edits, Job, Layout, Rewrite, Segment, Splice, WriteOptions};
//! # type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
//!
//! fn carry_out(old: &Bytes, row_groups: Vec<Vec<Job>>, mut file: Assembler) -> Result<(Bytes, u64)> {
//!     let slice = |range: &std::ops::Range<u64>| old.slice(range.start as usize..range.end as usize);
//!     let mut segments = Vec::new();
//!     for jobs in row_groups {
//!         let mut chunks = Vec::new();
//!         for job in jobs {
//!             let bytes = job.ranges().iter().map(slice).collect();
//!             chunks.extend(job.run(bytes)?);
//!         }
//!         segments.extend(file.push(chunks)?);
//!     }
//!     let (tail, summary) = file.finish()?;
//!     let new = segments.into_iter().chain(tail).flat_map(|segment| match segment {
//!         Segment::Copy(range) => slice(&range),
//!         Segment::Write(bytes) => bytes,
//!     });
//!     Ok((new.collect(), summary.tally.pages_rewritten))
//! }
//!
//! # fn main() -> Result<()> {
//! let id = [("PARQUET:field_id".to_owned(), "1".to_owned())];
//! let schema = Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, false).with_metadata(id.into())]));
//! let layout = Arc::new(Layout::new(schema.clone(), WriteOptions::default())?);
//!
//! let rows = RecordBatch::try_new(schema, vec![Arc::new(Int64Array::from_iter_values(0..100_000))])?;
//! let jobs = Job::encode(&layout, &[rows])?;
//! let (old, pages) = carry_out(&Bytes::new(), vec![jobs], Assembler::new(layout.clone()))?;
//! assert_eq!(pages, 5);
//!
//! let mut decoder = inlay_parquet::footer_decoder(old.len() as u64)?;
//! decoder.push_range(0..old.len() as u64, old.clone())?;
//! let parquet::DecodeResult::Data(footer) = decoder.try_decode()? else { unreachable!() };
//!
//! let mut edits = Edits::default();
//! edits.update(0, vec![77_777].into(), Arc::new(Int64Array::from(vec![-1])))?;
//! let splice = Splice::plan(Arc::new(footer), &layout, edits, Rewrite::Pages)?;
//! let (_new, pages) = carry_out(&old, splice.row_groups, splice.assembler)?;
//! assert_eq!(pages, 1);
//! # Ok(())
//! # }
//! ```

mod assemble;
mod attachment;
mod bounds;
mod check;
mod chunk;
mod column;
mod conform;
mod error;
mod fallback;
mod fetched;
mod footer;

mod layout;
mod options;
mod padding;
mod page;
mod rewritten;
mod segment;
mod splice;
mod summary;
mod tally;

pub use assemble::Assembler;
pub use attachment::attachment;
pub use check::{Audit, Audited, check_headers, range_to_check};
pub use chunk::{Chunk, Nans};
pub use conform::{Constants, conform};
pub use error::{Error, Result};
pub use fallback::Fallback;
pub use footer::{
    FooterReader, Label, arrow_metadata, footer_decoder, has_sound_bounds, is_plain_bytes,
    measure_bloom_filters, miscounts_rows, relabel, standardise, unmeasured_bloom_filters,
};
pub use layout::{Layout, OPAQUE, field_id};
pub use options::WriteOptions;
pub use rewritten::{SplicedPage, is_spliced, spliced_pages};
pub use segment::Segment;
pub use splice::edits::Edits;
pub use splice::inherited::Inherited;
pub use splice::job::Job;
pub use splice::updates::{NewValues, Update};
pub use splice::{Rewrite, Splice, Stamp};
pub use summary::{ColumnSummary, FileSummary};
pub use tally::Tally;
