//! Reads CSV, TSV and JSON as people save them, and prints them, in Arrow's types.
//!
//! This crate serves `inlay-datafusion`, and knows nothing of SQL, storage or threads. Depend on
//! that one: only what it re-exports from here is kept stable.
//!
//! A [`Reader`] goes over each [`File`] twice. The first pass surveys its values, which settles the
//! types and the spellings of numbers and dates. The second builds batches. Both work on
//! [`Block`]s of rows, which may go to any thread. A [`TextWriter`] prints batches.
//!
//! An [`EventReader`] reads Debezium's change events in the same two passes. A [`LineBatcher`] cuts an
//! endless input into pieces that either reader takes as files.
//!
//! ```
//! # use std::sync::Arc;
//! use inlay_text::{Bytes, File, Options, Reader, TextFormat, display_rows};
//!
//! #[derive(Debug)]
//! struct Prices;
//!
//! impl File for Prices {
//!     fn name(&self) -> &str {
//!         "prices.csv"
//!     }
//!     fn bytes(&self) -> std::io::Result<Bytes> {
//!         Ok(Box::new("item;price\ntea;1.204,50\n".as_bytes()))
//!     }
//!     fn warn(&self, _: std::fmt::Arguments<'_>) {}
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let reader = Reader::new(TextFormat::Csv, Options::default(), None, |field| field.to_string());
//! let (mut survey, mut blocks) = reader.start_survey(Arc::new(Prices))?;
//! while let Some(block) = blocks.next_block()? {
//!     survey.add(reader.survey_block(&Prices, &block)?)?;
//! }
//!
//! let files = reader.settle(vec![survey])?;
//! let block = files.blocks(0)?.next_block()?.ok_or("no rows")?;
//! let batch = files.batch(0, &block, &[0, 1], files.schema())?;
//! assert_eq!(display_rows(&batch)?, [["tea", "1204.5"]]);
//! # Ok(())
//! # }
//! ```

mod error;
mod matching;
mod options;
mod print;
mod read;
pub mod spelling;
mod values;

pub use error::{Error, Result, unreadable};
pub use matching::{Target, folded, place_of};
pub use options::{Options, Zone};
pub use print::{TextFormat, TextWriter, display_rows, writer_with};
pub use read::batches::LineBatcher;
pub use read::debezium::{
    EventBlock, EventBlocks, EventColumns, EventReader, EventSurvey, Events, GivenType,
};
pub use read::file::{Bytes, File, peek};
pub use read::line_batch::LineBatch;
pub use read::{BadRow, Block, BlockSurvey, Blocks, FileSurvey, Reader, TextFiles};
