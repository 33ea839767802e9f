//! Values as a file spells them, and the blocks of rows that carry them between threads.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The most text of one row.
pub(super) const MOST_ROW_BYTES: usize = 256 << 20;

/// The JSON that stands for Python's `NaN` without quotes. It is the string `"NaN"`, spelled as no writer would.
pub(super) const BARE_NAN: &str = r#""\u004eaN""#;

/// A value that is not NULL.
#[derive(Debug, Clone)]
pub(super) struct Cell<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) kind: Kind,
    pub(super) line: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Of a CSV file, where anything may be anything.
    Field,
    String,
    /// A number or a boolean of JSON.
    Literal,
    /// A `NaN` without quotes, which pandas writes for a missing value of any type.
    Missing,
    Object,
    Array,
}

type Members<'a> = Vec<(Cow<'a, str>, Option<Cell<'a>>)>;

impl<'a> Cell<'a> {
    /// What a column of text stores for it.
    pub(super) fn as_text(&self) -> Cow<'_, str> {
        match self.kind {
            Kind::Object | Kind::Array => self.text.replace(BARE_NAN, "\"NaN\"").into(),
            _ => Cow::Borrowed(&self.text),
        }
    }

    /// `json` must be one valid value.
    pub(super) fn of_json(json: &'a str, line: u64) -> Result<Option<Self>, String> {
        let kind = match json.as_bytes().first() {
            Some(b'n') | None => return Ok(None),
            Some(b'"') => {
                return Ok(Some(Self {
                    text: unquoted(json)?,
                    kind: if json == BARE_NAN {
                        Kind::Missing
                    } else {
                        Kind::String
                    },
                    line,
                }));
            }
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(_) => Kind::Literal,
        };
        Ok(Some(Self {
            text: json.into(),
            kind,
            line,
        }))
    }

    /// The members of the JSON object that it spells.
    pub(super) fn members(&self) -> Result<Members<'_>, String> {
        let members = pairs(&self.text).ok_or_else(|| format!("{self} is not a JSON object"))?;
        let mut lines = self.lines();
        members
            .into_iter()
            .map(|(key, value)| {
                Ok((
                    unquoted(key.get())?,
                    Cell::of_json(value.get(), lines(value))?,
                ))
            })
            .collect()
    }

    /// The elements of the JSON array that it spells.
    pub(super) fn elements(&self) -> Result<Vec<Option<Cell<'_>>>, String> {
        let elements: Vec<&RawValue> =
            serde_json::from_str(&self.text).map_err(|_| format!("{self} is not a JSON array"))?;
        let mut lines = self.lines();
        elements
            .into_iter()
            .map(|value| Cell::of_json(value.get(), lines(value)))
            .collect()
    }

    /// Tells the lines of parts of its text, in their order.
    fn lines(&self) -> impl FnMut(&RawValue) -> u64 {
        let (mut line, mut counted, has_breaks) = (self.line, 0, self.text.contains('\n'));
        move |part| {
            if has_breaks {
                let start = part.get().as_ptr().addr() - self.text.as_ptr().addr();
                line += self.text[counted..start].matches('\n').count() as u64;
                counted = start;
            }
            line
        }
    }

    /// Whether it stands for NULL in a column that is not text.
    pub(super) fn is_blank(&self) -> bool {
        let text = self.text.trim_ascii();
        text.is_empty() || self.kind == Kind::Field && text.eq_ignore_ascii_case("null")
    }
}

pub(super) fn unquoted(json: &str) -> Result<Cow<'_, str>, String> {
    match json.contains('\\') {
        true => serde_json::from_str::<String>(json)
            .map(Cow::Owned)
            .map_err(|_| "a string has half of a surrogate pair".into()),
        false => Ok(json[1..json.len() - 1].into()),
    }
}

/// The keys and the values of a JSON object.
pub(super) fn pairs(object: &str) -> Option<Vec<(&RawValue, &RawValue)>> {
    let mut json = serde_json::Deserializer::from_str(object);
    let pairs = json.deserialize_map(Pairs).ok()?;
    json.end().ok().map(|()| pairs)
}

/// Keeps the order of the members, and a key that is there twice.
struct Pairs;

impl<'a> Visitor<'a> for Pairs {
    type Value = Vec<(&'a RawValue, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

/// In quotes, and cut to a length that suits a message.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.text.chars();
        let start: String = characters
            .by_ref()
            .take(60)
            .map(|c| if c.is_control() { '·' } else { c })
            .collect();
        write!(
            f,
            "'{start}{}'",
            if characters.next().is_some() {
                "…"
            } else {
                ""
            }
        )
    }
}

/// Some rows of one file.
#[derive(Debug, Default)]
pub struct Block {
    /// The names of a CSV file's columns. Without them, a row is one JSON object.
    pub(super) names: Option<Arc<[String]>>,
    text: String,
    /// Row by row.
    values: Vec<Option<Range<u32>>>,
    lines: Vec<u64>,
}

impl Block {
    pub(super) fn new(names: Option<Arc<[String]>>) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, value: Option<&str>) {
        self.values.push(value.map(|value| {
            let start = self.text.len() as u32;
            self.text.push_str(value);
            start..self.text.len() as u32
        }));
    }

    pub(super) fn end_row(&mut self, line: u64) {
        self.lines.push(line);
    }

    /// Adds the next line of a text as a row of one value, and returns whether there was one.
    pub(super) fn read_line(&mut self, text: &mut impl BufRead, line: u64) -> io::Result<bool> {
        let start = self.text.len() as u32;
        match text.take(MOST_ROW_BYTES as u64).read_line(&mut self.text)? {
            0 => return Ok(false),
            MOST_ROW_BYTES => return Err(io::Error::other("this line is over 256 MiB")),
            _ => self.values.push(Some(start..self.text.len() as u32)),
        }
        self.end_row(line);
        Ok(true)
    }

    /// Leaves out the JSON objects that begin after this line.
    pub(super) fn keep_up_to(&mut self, line: u64) {
        self.lines.retain(|&own| own <= line);
        self.values.truncate(self.lines.len());
    }

    /// The text of each JSON object, with its line.
    pub(super) fn objects(&self) -> impl Iterator<Item = (&str, u64)> {
        let ranges = self.values.iter().flatten();
        let texts = ranges.map(|range| &self.text[range.start as usize..range.end as usize]);
        texts.zip(self.lines.iter().copied())
    }

    /// All its values, one after another.
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn lines(&self) -> &[u64] {
        &self.lines
    }

    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= 8192 || self.text.len() >= 4 << 20 || self.values.len() >= 1 << 20
    }

    pub(super) fn column(&self, place: usize) -> impl Iterator<Item = Option<Cell<'_>>> {
        let (width, kind) = self
            .names
            .as_ref()
            .map_or((1, Kind::Object), |names| (names.len(), Kind::Field));
        let values = self
            .values
            .iter()
            .skip(place)
            .step_by(width)
            .zip(&self.lines);
        values.map(move |(range, &line)| {
            let text = &self.text[range
                .as_ref()
                .map(|range| range.start as usize..range.end as usize)?];
            Some(Cell {
                text: text.into(),
                kind,
                line,
            })
        })
    }
}
