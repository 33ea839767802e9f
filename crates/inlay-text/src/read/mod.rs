//! CSV, TSV and JSON, as people save them.
//!
//! ```text
//! bytes → decode → csv or json → blocks → columns → survey   the first pass
//!                                                 → build    the second
//! ```
//!
//! - [`file`] is what the reader needs of a file.
//! - [`decode`] turns bytes into UTF-8, and [`csv`] and [`json`] cut that into blocks of rows. They look only
//!   for the end of a row where that needs no parser, since one thread does this for the whole file.
//! - A block is split into [`columns`] on any thread. A value that is no plain number is a [`cell`] from then on.
//! - [`survey`] notes what the values of a column look like. It sees every row, since a sample would
//!   take postcodes for numbers, and miss the one date that tells day from month.
//! - [`several`] combines the surveys of several files, and [`files`] settles the columns by them.
//! - [`evolve`] gives a target the columns that only the files have.
//! - [`build`] makes arrays of cells, and [`sift`] sets aside the rows that have a fault.
//! - [`debezium`] reads change events, and [`batches`] cuts an endless input into each [`line_batch`].

pub(crate) mod batches;
mod build;
mod cell;
mod columns;
mod csv;
pub(crate) mod debezium;
mod decode;
mod evolve;
pub(crate) mod file;
mod files;
mod json;
pub(crate) mod line_batch;
mod several;
mod sift;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::Field;

use self::columns::Columns;
use self::csv::{CsvBlock, CsvRows, Layout};
use self::decode::Decoded;
use self::json::{JsonBlock, JsonRows, Objects};
use self::survey::Survey;
use crate::{Error, File, Options, Result, Target, TextFormat};

pub use self::files::TextFiles;
pub use self::sift::BadRow;

const MOST_COLUMNS: usize = 10_000;

/// Reads files of one format with the same options.
#[derive(Debug, Clone)]
pub struct Reader {
    format: TextFormat,
    options: Arc<Options>,
    target: Option<Target>,
    type_name: fn(&Field) -> String,
}

/// The rows of one file, block by block.
pub struct Blocks(Rows);

enum Rows {
    Csv(Box<CsvRows>),
    Json(JsonRows),
}

/// Some rows of one file. A fault within a row may show only when the block is surveyed or built.
#[derive(Debug)]
pub struct Block(Unsplit);

#[derive(Debug)]
enum Unsplit {
    Csv(CsvBlock),
    Json(JsonBlock),
}

/// What the first pass has found in one file.
pub struct FileSurvey {
    file: Arc<dyn File>,
    layout: Option<Layout>,
    /// Its members are the columns.
    row: Survey,
    /// Those that were surveyed, good or bad.
    rows: u64,
    rows_wanted: u64,
}

/// What the first pass found in one block.
pub struct BlockSurvey {
    row: Survey,
    rows: u64,
}

impl Reader {
    /// With a target, values are read as the types of its columns. `type_name` spells a type in messages.
    pub fn new(
        format: TextFormat,
        options: Options,
        target: Option<Target>,
        type_name: fn(&Field) -> String,
    ) -> Self {
        let options = Arc::new(options);
        Self {
            format,
            options,
            target,
            type_name,
        }
    }

    /// Only the first pass `warns`, so that each warning comes once.
    fn open(&self, file: Arc<dyn File>, warns: bool) -> Result<Rows> {
        let bytes = (file.bytes()).map_err(|cause| Error::of_read(file.name().into(), cause))?;
        let text = Box::new(Decoded::new(
            bytes,
            self.options.encoding,
            warns.then(|| file.clone()),
        ));
        // A sample ends with a block, and rows that are not parsed fill a block a little sooner.
        let defers =
            self.options.takes_shortcuts() && !(warns && self.options.sample_rows.is_some());
        Ok(match self.format {
            TextFormat::Json | TextFormat::JsonLines => {
                let rows = JsonRows::new(file, text, warns).deferring(defers);
                Rows::Json(match self.options.sifts_rows {
                    true => rows.by_line_if_possible()?,
                    false => rows,
                })
            }
            TextFormat::Csv | TextFormat::Tsv => Rows::Csv(Box::new(
                CsvRows::new(file, text, self, warns)?.deferring(defers),
            )),
        })
    }

    /// Starts the first pass over a file. [Add](FileSurvey::add) the survey of each block, in order.
    pub fn start_survey(&self, file: Arc<dyn File>) -> Result<(FileSurvey, Blocks)> {
        let rows = self.open(file.clone(), true)?;
        let layout = match &rows {
            Rows::Csv(rows) => Some(rows.layout().clone()),
            Rows::Json(_) => None,
        };
        let (mut row, names) = (Survey::default(), layout.iter().flat_map(|of| &of.names));
        (row.members).extend(names.map(|name| (name.clone(), Survey::default())));
        let rows_wanted = self.options.sample_rows.unwrap_or(u64::MAX);
        Ok((
            FileSurvey {
                file,
                layout,
                row,
                rows: 0,
                rows_wanted,
            },
            Blocks(rows),
        ))
    }

    /// Looks at the values of one block of a file.
    pub fn survey_block(&self, file: &dyn File, block: &Block) -> Result<BlockSurvey> {
        let (rows, survey) = (block.lines().len() as u64, |rows: &Block| {
            self.survey_rows(file, rows)
        });
        if !self.options.sifts_rows {
            return survey(block).map(|row| BlockSurvey { row, rows });
        }
        // The second pass finds the bad rows again.
        let mut parts = block.sift(&survey, &mut Vec::new())?.into_iter();
        let mut row = parts.next().unwrap_or_default();
        parts.for_each(|part| row.merge(&part));
        Ok(BlockSurvey { row, rows })
    }

    fn survey_rows(&self, file: &dyn File, block: &Block) -> Result<Survey> {
        let at_line = |(line, cause): (u64, String)| file.malformed_at(line, cause);
        let of_split = |split: &Columns<'_>| {
            let mut row = Survey::default();
            for (place, name) in split.names.iter().enumerate() {
                let survey = Survey::of_column(split.column(place), &self.options);
                row.members.insert(name.clone(), survey.map_err(at_line)?);
            }
            Result::<_>::Ok(row)
        };
        let of_objects = |objects: &Objects| {
            let mut row = Survey::default();
            for object in objects.cells() {
                (row.see(&object, &self.options, 0))
                    .map_err(|cause| at_line((object.line, cause)))?;
            }
            Ok(row)
        };
        match &block.0 {
            Unsplit::Csv(block) => of_split(&block.columns()?),
            // Of several faults, only the objects tell which is the first.
            Unsplit::Json(block) => {
                block.work(&self.options, |split| of_split(split).ok(), of_objects)
            }
        }
    }
}

impl Block {
    fn lines(&self) -> &[u64] {
        match &self.0 {
            Unsplit::Csv(block) => block.lines(),
            Unsplit::Json(block) => block.lines(),
        }
    }
}

impl FileSurvey {
    /// Whether the file has any row, good or bad.
    pub fn has_rows(&self) -> bool {
        self.rows > 0
    }

    /// Adds the survey of the next block. Returns false once the option `sample_rows` is met.
    pub fn add(&mut self, block: BlockSurvey) -> Result<bool> {
        self.row.merge(&block.row);
        self.rows += block.rows;
        self.rows_wanted = self.rows_wanted.saturating_sub(block.rows);
        match self.row.members.len() > MOST_COLUMNS {
            true => Err(self.file.malformed("it has over 10,000 columns")),
            false => Ok(self.rows_wanted > 0),
        }
    }
}

impl Blocks {
    /// Reads the next block, if the file has more rows.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let block = match &mut self.0 {
            Rows::Csv(rows) => Block(Unsplit::Csv(rows.next_block()?)),
            Rows::Json(rows) => Block(Unsplit::Json(rows.next_block()?)),
        };
        Ok(Some(block).filter(|block| !block.lines().is_empty()))
    }
}
