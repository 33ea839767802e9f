//! The options of COPY and of `read_file`.

use std::time::Duration;

use datafusion::common::{plan_datafusion_err, plan_err};
use inlay_text::{TextFormat, spelling};

use super::format::{Compression, Format};
use crate::semantics::types::field;
use crate::{Result, syntax};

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
const OF_LOAD: [&str; 5] = [
    "new_files_only",
    "min_age_seconds",
    "schema_evolution",
    "bad_rows",
    "file_column",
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
    pub(crate) format: Option<Format>,
    pub(super) compression: Option<String>,
    /// Those of CSV and JSON.
    pub(crate) text: inlay_text::Options,
    pub(crate) load: LoadOptions,
}

/// Those that only COPY FROM has.
#[derive(Debug, Clone, Default)]
pub(crate) struct LoadOptions {
    pub(crate) is_new_only: bool,
    pub(crate) min_age: Option<Duration>,
    pub(crate) evolves: bool,
    /// The name of their table.
    pub(crate) bad_rows: Option<String>,
    /// The column that takes the name of each row's file.
    pub(crate) file_column: Option<String>,
}

/// The value of each option, with the one of the `known` names that it is written for.
pub(super) fn by_name<'a>(
    given: &'a [(String, String)],
    known: &[&'static str],
) -> Result<Vec<(&'static str, &'a str)>> {
    let mut found = Vec::new();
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
        if found.iter().any(|(own, _)| *own == name) {
            return plan_err!("the option {name} is given twice");
        }
        found.push((name, value.as_str()));
    }
    Ok(found)
}

impl Options {
    pub(crate) fn of_reading(given: &[(String, String)]) -> Result<Self> {
        Self::parse(given, &[&["format"][..], &OF_CSV, &OF_TEXT].concat())
    }

    pub(crate) fn of_load(given: &[(String, String)]) -> Result<Self> {
        let mut options = Self::parse(
            given,
            &[&["format"][..], &OF_LOAD, &OF_CSV, &OF_TEXT].concat(),
        )?;
        options.text.sifts_rows = options.load.bad_rows.is_some();
        let refused = |name: &&&str| ["types", "all_text"].contains(name);
        if let Some(name) = options.given.iter().find(refused) {
            return plan_err!(
                "the option {name} does not apply to COPY, which takes the table's types"
            );
        }
        if options.load.min_age.is_some() && !options.load.is_new_only {
            return plan_err!(
                "the option min_age_seconds needs new_files_only, which loads the younger files later"
            );
        }
        if options.load.evolves && options.given.contains(&"sample_rows") {
            return plan_err!(
                "schema_evolution looks for new columns in every row, so it cannot take sample_rows"
            );
        }
        Ok(options)
    }

    pub(crate) fn of_export(given: &[(String, String)]) -> Result<Self> {
        Self::parse(given, &OF_EXPORT)
    }

    fn parse(given: &[(String, String)], known: &[&'static str]) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in by_name(given, known)? {
            options.given.push(name);
            options.set(name, value)?;
        }
        if options.text.delimiter_is_quote() {
            return plan_err!("the delimiter cannot also be the quote");
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let needs = |what| plan_datafusion_err!("the option {name} must be {what}, not '{value}'");
        let flag = || match value.to_lowercase().as_str() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err(needs("true or false")),
        };
        // An option without a value is true.
        let name_of = |what| match value {
            "" | "true" | "false" => Err(needs(what)),
            name => Ok(Some(name.to_owned())),
        };
        match name {
            "new_files_only" => self.load.is_new_only = flag()?,
            "schema_evolution" => self.load.evolves = flag()?,
            "bad_rows" => self.load.bad_rows = name_of("the name of a table")?,
            "file_column" => self.load.file_column = name_of("the name of a column")?,
            "min_age_seconds" => {
                let seconds = value.parse().map_err(|_| needs("a whole number"))?;
                self.load.min_age = Some(Duration::from_secs(seconds));
            }
            "format" => {
                let format = Format::named(value);
                self.format = Some(format.ok_or_else(|| needs("csv, tsv, json, parquet or avro"))?);
            }
            "compression" => self.compression = Some(value.to_lowercase()),
            "types" => {
                let columns = syntax::columns_in(value)?;
                self.text.types = columns.iter().map(field).collect::<Result<_>>()?;
            }
            _ => self.text.set(name, value).map_err(needs)?,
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
            _ if OF_LOAD.contains(name) => true,
            ("array", _) => format == Format::Text(TextFormat::Json),
            (_, Format::Text(TextFormat::Csv | TextFormat::Tsv)) => true,
            (_, Format::Text(TextFormat::Json)) => OF_TEXT.contains(name),
            _ => false,
        };
        match self.given.iter().find(|name| !applies(name)) {
            Some(name) => plan_err!("the option {name} does not apply to {format}"),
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
