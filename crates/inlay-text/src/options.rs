//! The options of reading and printing, which `docs/files.md` lists.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::Fields;
use encoding_rs::Encoding;

use crate::values::{DateFormat, Way};

/// How to read or print text. What is not set is found out from the file.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The types of some columns, in place of those that their values suggest.
    pub types: Fields,
    /// Set if the files are one of many batches for a table with these columns, so that each batch must be read alike.
    ///
    /// A namesake of one of them gets its type. Any other column without a value has no type, and an empty file has no columns.
    pub batch_of: Option<Fields>,
    /// The time zone of times without an offset, in place of UTC.
    pub zone: Option<Arc<dyn Zone>>,
    /// Whether a row with a fault is set aside as a [`BadRow`](crate::BadRow), and does not end the read.
    pub sifts_rows: bool,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) delimiter: Option<u8>,
    /// The inner `None` means that there are no quotes.
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) escape: Option<u8>,
    pub(crate) header: Option<bool>,
    pub(crate) skip: Option<u64>,
    pub(crate) footer: Option<u64>,
    pub(crate) keeps_spaces: bool,
    pub(crate) pads_rows: bool,
    pub(crate) keeps_empty_rows: bool,
    pub(crate) null: Option<String>,
    pub(crate) decimal: Option<Way>,
    pub(crate) date_format: DateFormat,
    pub(crate) is_all_text: bool,
    pub(crate) sample_rows: Option<u64>,
    pub(crate) is_array: bool,
    /// Tests compare the quick ways of reading with the general one.
    pub(crate) is_general: bool,
}

/// A time zone. Times are in microseconds since 1970, and one that is out of range gives `None`.
pub trait Zone: Debug + Send + Sync {
    /// What the clocks of the zone show at an instant.
    fn clock_at(&self, instant: i64) -> Option<i64>;
    /// The instant at which they show a time.
    fn instant_at(&self, clock: i64) -> Option<i64>;
}

impl Options {
    /// Sets an option from its text. The error says what the value must be.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let flag = || match value.to_lowercase().as_str() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err("true or false"),
        };
        let count = || value.parse::<u64>().or(Err("a whole number"));
        let character = || match value.as_bytes() {
            b"\\t" => Ok(b'\t'),
            [one] if !b"\r\n".contains(one) => Ok(*one),
            _ => Err("one ASCII character"),
        };
        match name {
            "encoding" => {
                let label = value.to_lowercase().replace("latin-", "latin");
                let label = label.replace("utf16", "utf-16");
                let found = Encoding::for_label_no_replacement(label.as_bytes());
                self.encoding = Some(found.ok_or("a name such as 'utf-8' or 'windows-1252'")?);
            }
            "delimiter" => self.delimiter = Some(character()?),
            "quote" => self.quote = Some((!value.is_empty()).then(character).transpose()?),
            "escape" => self.escape = Some(character()?),
            "header" => self.header = Some(flag()?),
            "skip" => self.skip = Some(count()?),
            "footer" => self.footer = Some(count()?),
            "trim" => self.keeps_spaces = !flag()?,
            "pad_rows" => self.pads_rows = flag()?,
            "keep_empty_rows" => self.keeps_empty_rows = flag()?,
            "null" => self.null = Some(value.to_owned()),
            "decimal" => self.decimal = Some(Way::of_mark(value).ok_or("'.' or ','")?),
            "date_format" => {
                let needs = "'dmy', 'mdy' or a pattern such as '%d/%m/%y', without %Z and %s";
                self.date_format = DateFormat::parse(value).ok_or(needs)?;
            }
            "all_text" => self.is_all_text = flag()?,
            "sample_rows" => self.sample_rows = Some(count()?.max(1)),
            "array" => self.is_array = flag()?,
            _ => return Err("left out"),
        }
        Ok(())
    }

    pub(crate) fn takes_shortcuts(&self) -> bool {
        !self.is_general
    }

    /// Those that the layout of CSV depends on, in a form that can be compared.
    pub(crate) fn of_layout(&self) -> String {
        let (characters, lines) = (
            (self.delimiter, self.quote, self.escape),
            (self.header, self.skip),
        );
        format!("{characters:?} {lines:?}")
    }

    /// Whether one character is given both roles, which cannot work.
    pub fn delimiter_is_quote(&self) -> bool {
        self.delimiter.is_some() && self.delimiter == self.quote.unwrap_or(Some(b'"'))
    }
}
