//! Values as a file spells them.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The most text of one row.
pub(super) const MOST_ROW_BYTES: usize = 256 << 20;

/// Whether a block of this size has room for no more rows.
pub(super) fn is_full(rows: usize, bytes: usize, values: usize) -> bool {
    rows >= 8192 || bytes >= 4 << 20 || values >= 1 << 20
}

/// The room to give a block's text, by the bytes of the last one. Growing would copy it again.
pub(super) fn room_after(bytes: usize) -> usize {
    bytes.min(4 << 20) / 8 * 9
}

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
