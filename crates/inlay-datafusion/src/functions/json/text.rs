//! Looks into JSON one level at a time. The values below stay pieces of the text.

use std::borrow::Cow;
use std::fmt;

use datafusion::common::{DataFusionError, exec_datafusion_err};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Result;

/// The text of one valid value, without blanks around it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

/// The keys and values of an object, in their order.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

impl<'a> Json<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        read::<&RawValue>(text).map(Self::from)
    }

    /// A text that starts as an object does. It may be used only for [`members`](Self::members), which checks the rest.
    pub(super) fn unchecked_object(text: &'a str) -> Option<Self> {
        text.starts_with('{').then_some(Self(text))
    }

    /// Its first byte, which tells what it is.
    pub(super) fn kind(self) -> u8 {
        self.0.bytes().next().unwrap_or_default()
    }

    pub(super) fn is_null(self) -> bool {
        self.kind() == b'n'
    }

    pub(super) fn is_scalar(self) -> bool {
        !matches!(self.kind(), b'{' | b'[')
    }

    /// `None` unless it is an object.
    pub(super) fn members(self) -> Result<Option<Members<'a>>> {
        let object = (self.kind() == b'{').then(|| read::<Object<'_>>(self.0));
        Ok(object.transpose()?.map(|object| object.0))
    }

    /// `None` unless it is an array.
    pub(super) fn elements(self) -> Result<Option<Vec<Self>>> {
        let array = (self.kind() == b'[').then(|| read::<Vec<&RawValue>>(self.0));
        Ok((array.transpose()?).map(|array| array.into_iter().map(Self::from).collect()))
    }

    /// Its text without the blanks outside strings, and without needless escapes in them.
    pub(super) fn compact(self) -> Cow<'a, str> {
        let may_go = |next: char| next == '\\' || next.is_ascii_whitespace() && !self.is_scalar();
        if !self.0.contains(may_go) {
            return self.0.into();
        }
        let (mut rest, mut kept) = (self.0, String::with_capacity(self.0.len()));
        loop {
            let (outside, from_quote) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
            kept.extend(outside.split_ascii_whitespace());
            let mut source = serde_json::Deserializer::from_str(from_quote);
            let Ok(string) = <&RawValue>::deserialize(&mut source).map(RawValue::get) else {
                return kept.into();
            };
            // Half of a surrogate pair cannot be read, and so stays as it is.
            match (string.contains('\\')).then(|| serde_json::from_str::<Value>(string)) {
                Some(Ok(value)) => kept += &value.to_string(),
                _ => kept += string,
            }
            rest = &from_quote[string.len()..];
        }
    }

    /// What a string says, or the text of any other value. `None` for null.
    pub(super) fn text(self) -> Result<Option<Cow<'a, str>>> {
        Ok(match self.kind() {
            b'n' => None,
            b'"' => Some(read::<Text<'_>>(self.0)?.0),
            _ => Some(self.compact()),
        })
    }

    /// An error that shows the start of the value.
    pub(super) fn is_not(self, wanted: &str) -> DataFusionError {
        exec_datafusion_err!("{} is not {wanted}", start_of(self.0))
    }
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(value: &'a RawValue) -> Self {
        Self(value.get())
    }
}

fn start_of(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("'{}…'", &text[..end]),
        None => format!("'{text}'"),
    }
}

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|cause| exec_datafusion_err!("{} is not JSON: {cause}", start_of(text)))
}

/// A string, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object<'a>(Members<'a>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((Text(key), value)) = object.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.into()));
        }
        Ok(self)
    }
}
