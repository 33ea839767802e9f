//! The rows of a CSV or TSV file: its [`records`], by its [`layout`], [`block`] by block.

mod block;
mod ends;
mod layout;
mod records;
mod tape;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;

use self::block::Rules;
use self::records::{Original, Record, Records};
use super::Reader;
use super::cell::room_after;
use crate::values::is_typed;
use crate::{Bytes, Error, File, LineBatch, Result, peek};

pub(super) use self::block::CsvBlock;
pub(super) use self::ends::RecordEnds;
pub(super) use self::layout::Layout;

const SAMPLE_BYTES: u64 = 1 << 20;

pub(super) struct CsvRows {
    rules: Arc<Rules>,
    records: Records<Bytes>,
    /// The rows that may turn out to be the footer.
    held: VecDeque<Record>,
    /// The rows that have no value, and the line of the first.
    empty: (u64, u64),
    warns: bool,
    /// For the text of the next block.
    room: usize,
}

impl CsvRows {
    pub(super) fn new(
        file: Arc<dyn File>,
        text: Bytes,
        reader: &Reader,
        warns: bool,
    ) -> Result<Self> {
        let mut options = reader.options.clone();
        let (layout, records) = match file.batch() {
            None => Self::start(&*file, text, reader, warns)?,
            Some(_) if options.footer.is_some_and(|rows| rows > 0) => {
                let cause = "the option footer does not apply to an input that is cut into batches";
                return Err(Error::Invalid(cause.into()));
            }
            Some(batch) => {
                // The last row of a batch is no more likely to be one of totals than any other.
                Arc::make_mut(&mut options).footer = Some(0);
                Self::start_batch(&*file, batch, text, reader, warns)?
            }
        };
        Ok(Self {
            records: records.sifting(options.sifts_rows),
            rules: Arc::new(Rules {
                file,
                options,
                layout,
            }),
            held: VecDeque::new(),
            empty: (0, 0),
            warns,
            room: 0,
        })
    }

    /// Whether the records that need no parser are left for their block to split.
    pub(super) fn deferring(mut self, defers: bool) -> Self {
        self.records = self.records.deferring(defers);
        self
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.rules.layout
    }

    /// The first batch settles the layout, so that no row of a later one is taken for a header or a title.
    fn start_batch(
        file: &dyn File,
        batch: &LineBatch,
        text: Bytes,
        reader: &Reader,
        warns: bool,
    ) -> Result<(Layout, Records<Bytes>)> {
        let (options, line) = (reader.options.of_layout(), file.first_line());
        let mut layouts = batch.shared.layouts.lock();
        let known = layouts.iter().find(|(own, ..)| *own == options);
        if let Some((_, layout, _)) = known.filter(|_| line > 1) {
            return Ok((
                layout.clone(),
                Records::new(text, layout.dialect).starting_at(line),
            ));
        }
        if line > 1 {
            return Err(file.malformed(
                "its first batch was not read with these options, so its header is not known",
            ));
        }
        let (layout, records) = Self::start(file, text, reader, warns)?;
        if layout.names.is_empty() {
            return Err(
                file.malformed("its first batch ends above its first row; take larger batches")
            );
        }
        if known.is_none() {
            layouts.push((options, layout.clone(), records.line() - 1));
        }
        Ok((layout, records))
    }

    /// Finds the layout, and passes over all that is above the first row.
    fn start(
        file: &dyn File,
        text: Bytes,
        reader: &Reader,
        warns: bool,
    ) -> Result<(Layout, Records<Bytes>)> {
        let (options, target) = (&*reader.options, reader.target.as_ref());
        let (sample, text) =
            peek(text, SAMPLE_BYTES).map_err(|cause| file.failed_read(1, cause))?;
        let first_line = sample
            .split(|byte| b"\r\n".contains(byte))
            .next()
            .unwrap_or_default();
        if sample.starts_with(b"PK\x03\x04")
            || first_line.iter().take(64).any(|&byte| byte < 8) && options.delimiter.is_none()
        {
            return Err(file.malformed(
                "it is not text. Save a workbook as CSV, and unpack anything but gzip and zstd",
            ));
        }
        let layout = Layout::sniff(
            &sample,
            (sample.len() as u64) < SAMPLE_BYTES,
            reader.format,
            options,
            target,
        );
        if let Some(title) = layout.title.as_ref().filter(|_| warns) {
            let (title, line): (String, _) = (title.chars().take(40).collect(), layout.first_line);
            file.warn(format_args!(
                "left out what is above line {line}, from {title:?}; the option skip changes that"
            ));
        }
        if warns
            && target.is_none()
            && !layout.has_header
            && options.header.is_none()
            && !layout.names.is_empty()
        {
            file.warn(format_args!(
                "its first row looks like data, not names; the option header changes that"
            ));
        }
        let mut records = Records::new(text, layout.dialect);
        let mut start = || {
            records.skip_to(layout.first_line)?;
            // Without names, this meets the fault that kept the first row from being read.
            (layout.has_header || layout.names.is_empty())
                .then(|| records.read(&mut Record::default()))
                .transpose()
        };
        start().map_err(|cause| file.failed_read(layout.first_line, cause))?;
        Ok((layout, records))
    }

    pub(super) fn next_block(&mut self) -> Result<CsvBlock> {
        let mut block = CsvBlock::new(self.rules.clone(), self.room);
        let filled = self.fill(&mut block);
        self.room = room_after(block.bytes());
        match filled {
            Ok(()) => Ok(block),
            Err(fault) if self.rules.options.sifts_rows => Err(fault),
            // A fault of an earlier row comes first.
            Err(fault) => block.columns().and(Err(fault)),
        }
    }

    fn fill(&mut self, block: &mut CsvBlock) -> Result<()> {
        let (footer, mut record) = (self.rules.options.footer.unwrap_or(1), Record::default());
        while !block.is_full() {
            if !self.read(&mut record)? {
                return self.finish(block);
            }
            self.held.push_back(record);
            record = Record::default();
            if self.held.len() as u64 > footer
                && let Some(oldest) = self.held.pop_front()
            {
                // Its buffers serve the next row.
                record = oldest;
                block.push(&record);
            }
        }
        Ok(())
    }

    /// Reads the next row that counts.
    fn read(&mut self, record: &mut Record) -> Result<bool> {
        let Rules {
            file,
            options,
            layout,
        } = &*self.rules;
        loop {
            let found = self.records.read(record).map_err(|cause| {
                // A byte that cannot be decoded has a line of its own, also within a longer record.
                let is_of_a_byte = cause.kind() == ErrorKind::InvalidData;
                let line = if is_of_a_byte {
                    self.records.line()
                } else {
                    record.line
                };
                file.failed_read(line, cause)
            })?;
            let is_filled = |(text, is_quoted): (&str, bool)| {
                !text.trim_ascii().is_empty() || is_quoted && !layout.quotes_all
            };
            let could_be_row = record.len() >= layout.names.len();
            if !found
                || record.is_unsplit()
                || record.has_fault()
                || record.fields().any(is_filled)
                || could_be_row && options.keeps_empty_rows
            {
                return Ok(found);
            }
            if could_be_row {
                self.empty = (
                    self.empty.0 + 1,
                    if self.empty.0 == 0 {
                        record.line
                    } else {
                        self.empty.1
                    },
                );
            }
        }
    }

    fn finish(&mut self, block: &mut CsvBlock) -> Result<()> {
        let Rules {
            file,
            options,
            layout,
        } = &*self.rules;
        if let (count @ 1.., line) = std::mem::take(&mut self.empty)
            && self.warns
        {
            // A block that is refused needs no warning.
            if !options.sifts_rows {
                block.columns()?;
            }
            file.warn(format_args!("left out the rows without any value ({count}, from line {line}); keep_empty_rows true loads them"));
        }
        let Some(mut last) = self.held.pop_front().filter(|_| options.footer.is_none()) else {
            return Ok(());
        };
        if is_total(&last.clone().split(layout.dialect)) {
            let cause = "this looks like a row of totals; add the option footer 1 to leave it out, or footer 0 to load it";
            if !options.sifts_rows {
                return Err(file.malformed_at(last.line, cause));
            }
            last.original = Some(Original {
                text: last.original.map_or(last.text.clone(), |of| of.text),
                fault: Some(cause.into()),
            });
        }
        block.push(&last);
        Ok(())
    }
}

fn is_total(record: &Record) -> bool {
    const LABELS: [&str; 7] = [
        "total",
        "totals",
        "grand total",
        "sum",
        "summe",
        "gesamt",
        "totaal",
    ];
    let mut fields = record.trimmed().skip_while(|text| text.is_empty());
    let label = fields
        .next()
        .unwrap_or_default()
        .trim_end_matches(':')
        .to_lowercase();
    (LABELS.contains(&label.as_str()) || label.starts_with("total "))
        && record.filled() > 1
        && fields.all(|text| text.is_empty() || is_typed(text))
}
