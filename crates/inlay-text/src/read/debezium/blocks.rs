//! Cuts a file into blocks of events, without parsing them.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use encoding_rs::UTF_8;

use super::encoding::Encoding;
use super::value::Misfit;
use crate::read::decode::Decoded;
use crate::read::json::{JsonRows, Objects, is_one_per_line};
use crate::{Bytes, Error, File, Result, TextFormat, TextWriter, peek};

/// The events of one JSON file, block by block.
pub struct EventBlocks {
    file: Arc<dyn File>,
    rows: Rows,
}

enum Rows {
    /// With the number of the next line.
    Lines(Bytes, u64),
    /// Only a parser finds the end of an indented object, or of one in an array.
    Objects(JsonRows),
}

/// The text of some events.
#[derive(Debug)]
pub struct EventBlock {
    pub(super) rows: Objects,
    /// That of the rows of Avro's records, whose numbers then stand in for lines.
    pub(super) encoding: Option<Encoding>,
}

impl EventBlocks {
    /// Opens a JSON file.
    pub fn open(file: Arc<dyn File>) -> Result<Self> {
        let (bytes, line) = (file.bytes(), file.first_line());
        let bytes = bytes.map_err(|cause| Error::of_read(file.name().into(), cause))?;
        let text = Box::new(Decoded::new(bytes, Some(UTF_8), None));
        let (start, text) = peek(text, 256).map_err(|cause| file.failed_read(line, cause))?;
        let rows = match is_one_per_line(&start) {
            true => Rows::Lines(text, line),
            false => Rows::Objects(JsonRows::new(file.clone(), text, false)),
        };
        Ok(Self { file, rows })
    }

    /// Reads the next block, if the file has more events.
    pub fn next_block(&mut self) -> Result<Option<EventBlock>> {
        let rows = match &mut self.rows {
            Rows::Objects(objects) => objects.next_objects()?,
            Rows::Lines(text, line) => {
                let mut rows = Objects::default();
                while !rows.is_full()
                    && (rows.read_line(text, *line))
                        .map_err(|cause| self.file.failed_read(*line, cause))?
                {
                    *line += 1;
                }
                rows
            }
        };
        let encoding = None;
        Ok((!rows.lines().is_empty()).then_some(EventBlock { rows, encoding }))
    }
}

impl EventBlock {
    /// The events in some records of an Avro file, of which the first has this number.
    pub fn of_records(file: &dyn File, records: &RecordBatch, first: u64) -> Result<Self> {
        let (mut writer, mut text) = (TextWriter::new(TextFormat::JsonLines), String::new());
        writer.begin(records.schema_ref(), &mut text);
        (writer.rows(records, &mut text)).map_err(|cause| file.malformed(cause))?;
        let mut rows = Objects::default();
        for (record, number) in text.lines().zip(first..) {
            rows.push(record, number);
        }
        let encoding = match records.schema_ref().field_with_name("after") {
            Ok(after) => Encoding::of_avro(after).map_err(|cause| file.malformed(cause))?,
            Err(_) => Encoding::default(),
        };
        let encoding = Some(encoding);
        Ok(Self { rows, encoding })
    }

    /// The line of its last event.
    pub fn last_line(&self) -> u64 {
        self.rows.lines().last().copied().unwrap_or(0)
    }

    /// Leaves out the events after this line.
    pub fn up_to(mut self, line: u64) -> Self {
        self.rows.keep_up_to(line);
        self
    }

    pub(super) fn malformed(&self, file: &dyn File, line: u64, cause: impl Display) -> Error {
        Error::Malformed(format!("{}: {cause}", self.place(file, line)))
    }

    /// Blames the value of one column.
    pub(super) fn misfit(&self, file: &dyn File, column: &str, (line, cause): Misfit) -> Error {
        Error::Malformed(format!(
            "{}, column {column}: {cause}",
            self.place(file, line)
        ))
    }

    fn place(&self, file: &dyn File, line: u64) -> String {
        let noun = if self.encoding.is_some() {
            "record"
        } else {
            "line"
        };
        format!("{}, {noun} {line}", file.name())
    }
}
