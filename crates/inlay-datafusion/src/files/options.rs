//! The options of COPY and of `read_file`.

use datafusion::arrow::datatypes::Fields;
use datafusion::common::{plan_datafusion_err, plan_err};
use encoding_rs::Encoding;

use super::format::{Compression, Format};
use super::text::values::{DateFormat, Way};
use crate::semantics::time::Zone;
use crate::{Result, spelling, syntax};

const OF_CSV: [&str; 9] = [
    "delimiter",
    "quote",
    "escape",
    "header",
    "skip",
    "footer",
    "trim",
    "pad_rows",
    "keep_empty_rows",
];
const OF_TEXT: [&str; 7] = [
    "encoding",
    "null",
    "decimal",
    "date_format",
    "types",
    "all_text",
    "sample_rows",
];
const OF_EXPORT: [&str; 6] = [
    "format",
    "compression",
    "delimiter",
    "header",
    "null",
    "array",
];

/// Other engines' names for the same options. Underscores do not count in any name.
const ALIASES: [(&str, &str); 10] = [
    ("delim", "delimiter"),
    ("sep", "delimiter"),
    ("separator", "delimiter"),
    ("nullstr", "null"),
    ("decimalseparator", "decimal"),
    ("timestampformat", "date_format"),
    ("allvarchar", "all_text"),
    ("nullpadding", "pad_rows"),
    ("samplesize", "sample_rows"),
    ("codec", "compression"),
];

/// What is `None` is found out from the file.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    given: Vec<&'static str>,
    pub(super) format: Option<Format>,
    pub(super) compression: Option<String>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) delimiter: Option<u8>,
    /// The inner `None` means that there are no quotes.
    pub(super) quote: Option<Option<u8>>,
    pub(super) escape: Option<u8>,
    pub(super) header: Option<bool>,
    pub(super) skip: Option<u64>,
    pub(super) footer: Option<u64>,
    pub(super) keeps_spaces: bool,
    pub(super) pads_rows: bool,
    pub(super) keeps_empty_rows: bool,
    pub(super) null: Option<String>,
    pub(super) decimal: Option<Way>,
    pub(super) date_format: DateFormat,
    /// The session's, which stands between instants and wall clocks in place of UTC.
    pub(super) zone: Option<Zone>,
    pub(super) types: Fields,
    pub(super) is_all_text: bool,
    pub(super) sample_rows: Option<u64>,
    pub(super) is_array: bool,
}

impl Options {
    pub(crate) fn of_reading(given: &[(String, String)]) -> Result<Self> {
        Self::parse(given, &[&["format"][..], &OF_CSV, &OF_TEXT].concat())
    }

    pub(crate) fn of_export(given: &[(String, String)]) -> Result<Self> {
        Self::parse(given, &OF_EXPORT)
    }

    fn parse(given: &[(String, String)], known: &[&'static str]) -> Result<Self> {
        let mut options = Self::default();
        for (written, value) in given {
            let bare = written.to_lowercase().replace('_', "");
            let alias = ALIASES.iter().find(|(alias, _)| *alias == bare);
            let is_it = |name: &&&str| {
                name.replace('_', "") == bare || alias.is_some_and(|(_, of)| of == *name)
            };
            let Some(&name) = known.iter().find(is_it) else {
                let nearest = spelling::nearest(written, known.iter().copied());
                return plan_err!(
                    "there is no option {written}{nearest} There are {}",
                    known.join(", ")
                );
            };
            if options.given.contains(&name) {
                return plan_err!("the option {name} is given twice");
            }
            options.given.push(name);
            options.set(name, value)?;
        }
        if options.delimiter.is_some() && options.delimiter == options.quote.unwrap_or(Some(b'"')) {
            return plan_err!("the delimiter cannot also be the quote");
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let needs =
            |what: &str| plan_datafusion_err!("the option {name} must be {what}, not '{value}'");
        let flag = || match value.to_lowercase().as_str() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err(needs("true or false")),
        };
        let count = || value.parse::<u64>().map_err(|_| needs("a whole number"));
        let character = || match value.as_bytes() {
            b"\\t" => Ok(b'\t'),
            [one] if !b"\r\n".contains(one) => Ok(*one),
            _ => Err(needs("one ASCII character")),
        };
        match name {
            "format" => {
                self.format = Some(
                    Format::named(value).ok_or_else(|| needs("csv, tsv, json, parquet or avro"))?,
                )
            }
            "compression" => self.compression = Some(value.to_lowercase()),
            "encoding" => {
                let label = value
                    .to_lowercase()
                    .replace("latin-", "latin")
                    .replace("utf16", "utf-16");
                let found = Encoding::for_label_no_replacement(label.as_bytes());
                self.encoding =
                    Some(found.ok_or_else(|| needs("a name such as 'utf-8' or 'windows-1252'"))?);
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
            "decimal" => {
                self.decimal = Some(Way::of_mark(value).ok_or_else(|| needs("'.' or ','"))?)
            }
            "date_format" => {
                let format = DateFormat::parse(value);
                self.date_format = format.ok_or_else(|| {
                    needs("'dmy', 'mdy' or a pattern such as '%d/%m/%y', without %Z and %s")
                })?;
            }
            "types" => {
                let columns = syntax::columns_in(value)?;
                self.types = columns
                    .iter()
                    .map(crate::semantics::types::field)
                    .collect::<Result<_>>()?;
            }
            "all_text" => self.is_all_text = flag()?,
            "sample_rows" => self.sample_rows = Some(count()?.max(1)),
            _ => self.is_array = flag()?,
        }
        Ok(())
    }

    pub(crate) fn with_format(self, format: Option<Format>) -> Self {
        Self {
            format: self.format.or(format),
            ..self
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// Refuses the options that would do nothing.
    pub(super) fn check(&self, format: Format) -> Result<()> {
        let applies = |name: &&str| match (*name, format) {
            ("format" | "compression", _) => true,
            ("array", _) => format == Format::Json,
            (_, Format::Csv | Format::Tsv) => true,
            (_, Format::Json) => OF_TEXT.contains(name),
            _ => false,
        };
        match self.given.iter().find(|name| !applies(name)) {
            Some(name) => plan_err!("the option {name} does not apply to {format}"),
            None => Ok(()),
        }
    }

    /// The columns of a table have their types already.
    pub(super) fn check_for_table(&self) -> Result<()> {
        match self
            .given
            .iter()
            .find(|name| ["types", "all_text"].contains(name))
        {
            Some(name) => {
                plan_err!("the option {name} does not apply to COPY, which takes the table's types")
            }
            None => Ok(()),
        }
    }

    /// How a whole text file is compressed.
    pub(super) fn text_compression(&self, path: &str) -> Result<Option<Compression>> {
        match self.compression.as_deref() {
            None => Ok(Compression::of_name(path)),
            Some("none" | "uncompressed") => Ok(None),
            Some("gzip") => Ok(Some(Compression::Gzip)),
            Some("zstd") => Ok(Some(Compression::Zstd)),
            Some(other) => {
                plan_err!("a text file's compression is gzip, zstd or none, not '{other}'")
            }
        }
    }
}
