//! Deals the members of objects out to columns, and expects their keys in the order of the last object.
//!
//! It reads plain numbers and strings itself, and hands any other value to `serde_json`. It names no
//! fault: what it does not take is left to the general way, which is [`deal`](crate::read::build::deal).

use std::borrow::Cow;
use std::collections::HashMap;

use memchr::memchr2;
use serde_json::value::RawValue;

use super::Objects;
use crate::Options;
use crate::read::cell::{Cell, Kind, unquoted};
use crate::read::columns::Columns;

/// Objects with ever new keys would fill the memory with NULLs.
const MOST_VALUES: usize = 1 << 21;

/// Gives `None` unless each object is valid, on one line, and without a key that is there twice.
pub(super) fn split<'a>(rows: &'a Objects, options: &Options) -> Option<Columns<'a>> {
    let text = (rows.text(), rows.lines());
    let mut splitter = Splitter {
        columns: Columns::new(&[], text, Kind::Literal, options),
        most_keys: MOST_VALUES / rows.lines().len().max(1),
        keys: Vec::new(),
        places: HashMap::new(),
        first: 0,
    };
    for (row, (object, _)) in rows.objects().enumerate() {
        splitter.object(object, row)?;
    }
    Some(splitter.columns)
}

/// Whether only what may stand between two rows follows an object.
pub(super) fn is_gap(rest: &[u8]) -> bool {
    rest.iter().all(|byte| b"\n\r\t ,".contains(byte))
}

struct Splitter<'a> {
    columns: Columns<'a>,
    most_keys: usize,
    /// By column.
    keys: Vec<Key<'a>>,
    places: HashMap<Cow<'a, str>, usize>,
    /// The column of the last object's first key.
    first: usize,
}

struct Key<'a> {
    /// All that last stood between a comma or a brace and its value.
    spelling: &'a [u8],
    /// The column of the key that last came after it.
    next: usize,
    /// The last row that had it.
    row: Option<usize>,
}

impl<'a> Splitter<'a> {
    fn object(&mut self, text: &'a str, row: usize) -> Option<()> {
        let (bytes, mut at, mut previous) = (text.as_bytes(), 1, None);
        let mut place = Some(self.first).filter(|_| text.starts_with('{'))?;
        if let [b'}', rest @ ..] = bytes.get(after_spaces(bytes, at)..)? {
            return is_gap(rest).then_some(());
        }
        loop {
            let expected = self.keys.get(place);
            if !expected.is_some_and(|key| bytes[at..].starts_with(key.spelling)) {
                place = self.find_key(&text[at..])?;
                *previous.map_or(&mut self.first, |before: usize| &mut self.keys[before].next) =
                    place;
            }
            let key = &mut self.keys[place];
            if key.row.replace(row) == Some(row) {
                return None;
            }
            let next = key.next;
            at += key.spelling.len();
            let ends = |next| !matches!(next, b'e' | b'E');
            let length = match self.columns.set_number((place, row), &bytes[at..], ends) {
                Some(length) => length,
                None => self.set_value((place, row), &text[at..])?,
            };
            at = after_spaces(bytes, at + length);
            match bytes.get(at)? {
                b',' => (at, previous, place) = (at + 1, Some(place), next),
                b'}' => return is_gap(&bytes[at + 1..]).then_some(()),
                _ => return None,
            }
        }
    }

    /// The column of the key that a text begins with. It learns how that is spelled here.
    fn find_key(&mut self, text: &'a str) -> Option<usize> {
        let bytes = text.as_bytes();
        let start = after_spaces(bytes, 0);
        let key = match plain_string(&text[start..]) {
            Some(key) => key,
            None => any_value(&text[start..]).filter(|key| key.starts_with('"'))?,
        };
        let colon = after_spaces(bytes, start + key.len());
        (bytes.get(colon)? == &b':').then_some(())?;
        let (spelling, name) = (
            &bytes[..after_spaces(bytes, colon + 1)],
            unquoted(key).ok()?,
        );
        if let Some(&place) = self.places.get(&name) {
            self.keys[place].spelling = spelling;
            return Some(place);
        }
        let place = Some(self.keys.len()).filter(|&count| count < self.most_keys)?;
        self.columns.add(name.to_string());
        self.places.insert(name, place);
        self.keys.push(Key {
            spelling,
            next: place + 1,
            row: None,
        });
        Some(place)
    }

    /// Sets a value to the one that a text begins with, and returns its length.
    fn set_value(&mut self, at: (usize, usize), text: &'a str) -> Option<usize> {
        let start = after_spaces(text.as_bytes(), 0);
        let text = &text[start..];
        if text.starts_with("null") {
            return Some(start + "null".len());
        }
        if let Some(string) = plain_string(text) {
            let within = &string[1..string.len() - 1];
            self.columns.set_text(at, within.into(), Kind::String);
            return Some(start + string.len());
        }
        let json = any_value(text)?;
        let cell = Cell::of_json(json, 0).ok()??;
        self.columns.set_text(at, cell.text, cell.kind);
        Some(start + json.len())
    }
}

/// A line break is no space here, since the values after it would be on another line than their row.
#[inline]
fn after_spaces(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t')) {
        at += 1;
    }
    at
}

/// The string that a text begins with, in its quotes, if it has no escape.
fn plain_string(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('"')?.as_bytes();
    let end = memchr2(b'"', b'\\', rest).filter(|&end| rest[end] == b'"')?;
    let has_control = rest[..end]
        .iter()
        .fold(false, |has, &byte| has | (byte < b' '));
    (!has_control).then(|| &text[..end + 2])
}

/// The valid value that a text begins with, if it is on one line.
fn any_value(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let json = values.next()?.ok()?.get();
    (json.as_ptr() == text.as_ptr() && !json.contains('\n')).then_some(json)
}
