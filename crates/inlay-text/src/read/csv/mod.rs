//! The rows of a CSV or TSV file: its [`records`], by its [`layout`].

mod ends;
mod layout;
mod records;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;

use self::records::{Record, Records};
use super::Reader;
use super::cell::Block;
use crate::values::is_typed;
use crate::{Bytes, Error, File, LineBatch, Options, Result, peek};

pub(super) use self::ends::RecordEnds;
pub(super) use self::layout::Layout;

const SAMPLE_BYTES: u64 = 1 << 20;

pub(super) struct CsvRows {
    file: Arc<dyn File>,
    options: Arc<Options>,
    pub(super) layout: Layout,
    names: Arc<[String]>,
    records: Records<Bytes>,
    /// The rows that may turn out to be the footer.
    held: VecDeque<Record>,
    /// The rows that have no value, and the line of the first.
    empty: (u64, u64),
    warns: bool,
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
            file,
            options,
            names: layout.names.clone().into(),
            layout,
            records,
            held: VecDeque::new(),
            empty: (0, 0),
            warns,
        })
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

    pub(super) fn next_block(&mut self) -> Result<Block> {
        let (mut block, mut record) = (Block::new(Some(self.names.clone())), Record::default());
        let footer = self.options.footer.unwrap_or(1);
        while !block.is_full() {
            if !self.read(&mut record)? {
                self.finish(&mut block)?;
                break;
            }
            self.held.push_back(record);
            record = Record::default();
            if self.held.len() as u64 > footer
                && let Some(oldest) = self.held.pop_front()
            {
                // Its buffers serve the next row.
                record = oldest;
                self.add(&record, &mut block)?;
            }
        }
        Ok(block)
    }

    /// Reads the next row that counts.
    fn read(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            let found = self.records.read(record).map_err(|cause| {
                // A byte that cannot be decoded has a line of its own, also within a longer record.
                let is_of_a_byte = cause.kind() == ErrorKind::InvalidData;
                let line = if is_of_a_byte {
                    self.records.line()
                } else {
                    record.line
                };
                self.file.failed_read(line, cause)
            })?;
            let is_filled = |(text, is_quoted): (&str, bool)| {
                !text.trim_ascii().is_empty() || is_quoted && !self.layout.quotes_all
            };
            let could_be_row = record.len() >= self.names.len();
            if !found
                || record.fields().any(is_filled)
                || could_be_row && self.options.keeps_empty_rows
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

    fn finish(&mut self, block: &mut Block) -> Result<()> {
        if let (count @ 1.., line) = std::mem::take(&mut self.empty)
            && self.warns
        {
            self.file.warn(format_args!("left out the rows without any value ({count}, from line {line}); keep_empty_rows true loads them"));
        }
        match self.held.pop_front().filter(|_| self.options.footer.is_none()) {
            Some(last) if is_total(&last) => Err(self.file.malformed_at(
                last.line,
                "this looks like a row of totals; add the option footer 1 to leave it out, or footer 0 to load it",
            )),
            Some(last) => self.add(&last, block),
            None => Ok(()),
        }
    }

    fn add(&self, record: &Record, block: &mut Block) -> Result<()> {
        let (wanted, found) = (self.names.len(), record.len());
        if found < wanted && !self.options.pads_rows || found > wanted && record.used() > wanted {
            let (first, advice) = (
                self.layout.first_line,
                match found < wanted {
                    true => {
                        "pad_rows true fills short rows with NULL, and footer N leaves out the last N"
                    }
                    false => {
                        "a value with the delimiter in it needs quotes; the options delimiter and skip may help"
                    }
                },
            );
            let cause = format_args!(
                "this row has {found} fields, but line {first} has {wanted}; {advice}"
            );
            return Err(self.file.malformed_at(record.line, cause));
        }
        record
            .fields()
            .take(wanted)
            .for_each(|(text, is_quoted)| block.push(self.value(text, is_quoted).as_deref()));
        (found..wanted).for_each(|_| block.push(None));
        block.end_row(record.line);
        Ok(())
    }

    fn value<'a>(&self, text: &'a str, is_quoted: bool) -> Option<Cow<'a, str>> {
        if is_quoted && !self.layout.quotes_all {
            return Some(text.into());
        }
        let text = if self.options.keeps_spaces || is_quoted {
            text
        } else {
            text.trim_ascii()
        };
        // Where `\N` is NULL and tabs are escaped, a blank is the empty string.
        let is_escaped =
            self.options.escape == Some(b'\\') && self.layout.dialect.delimiter == b'\t';
        if text.is_empty() && !is_escaped
            || text == "\\N"
            || Some(text) == self.options.null.as_deref()
        {
            return None;
        }
        Some(match self.options.escape {
            Some(b'\\') if !is_quoted && text.contains('\\') => unescaped(text).into(),
            _ => text.into(),
        })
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

/// As in PostgreSQL's text format, and the shell's TSV.
fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => Some(match characters.next().unwrap_or('\\') {
            't' => '\t',
            'n' => '\n',
            'r' => '\r',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
