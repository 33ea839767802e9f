//! Parses a block of events into the places of its values, column by column.

use std::collections::HashMap;

use arrow::datatypes::Field;
use indexmap::IndexMap;

use super::EventReader;
use super::blocks::EventBlock;
use super::encoding::Encoding;
use super::envelope::{Members, Parser};
use super::sequence::Sequence;
use super::source::Tables;
use super::types::{of_value, widen};
use super::value::Value;
use crate::read::MOST_COLUMNS;
use crate::{File, Result};

/// The parsed events of one block, without those that are no rows.
#[derive(Debug)]
pub struct Events {
    pub(super) block: EventBlock,
    pub(super) events: Vec<Event>,
    pub(super) rows: Columns,
    pub(super) sources: Columns,
    /// That of the rows, for each schema, with the line of its first event.
    pub(super) encodings: Vec<(Encoding, u64)>,
    /// What the values show of each column that has no other type, with the line that last widened it.
    pub(super) shown: Vec<(Field, u64)>,
    /// The name of each table, with the line of its first event.
    pub(super) tables: Vec<(String, u64)>,
    /// A table whose events were left out.
    pub(super) other_table: Option<String>,
}

#[derive(Debug)]
pub(super) struct Event {
    pub(super) line: u64,
    pub(super) op: &'static str,
    pub(super) sequence: Sequence,
    /// Its place in [`Events::encodings`].
    encoding: Option<usize>,
}

/// For each key, where its value is in the block's text, event by event. An empty range is NULL.
#[derive(Debug, Default)]
pub(super) struct Columns(pub(super) IndexMap<String, Vec<(u32, u32)>>);

impl Columns {
    fn add(&mut self, members: &Members<'_>, row: usize, text: &str) -> Result<(), String> {
        for (expected, (key, json)) in members.0.iter().enumerate() {
            let place = match self.0.get_index(expected) {
                Some((own, _)) if own == key => expected,
                _ if let Some(place) = self.0.get_index_of(&**key) => place,
                _ if self.0.len() == MOST_COLUMNS => {
                    return Err("the events have over 10,000 columns".into());
                }
                _ => self.0.insert_full(key.to_string(), Vec::new()).0,
            };
            let column = &mut self.0[place];
            if column.len() > row {
                return Err(format!("the key \"{key}\" is in one object twice"));
            }
            let start = (json.as_ptr().addr() - text.as_ptr().addr()) as u32;
            let length = if *json == "null" { 0 } else { json.len() };
            column.resize(row, (0, 0));
            column.push((start, start + length as u32));
        }
        Ok(())
    }
}

impl EventReader {
    /// Parses one block of a file.
    pub fn parse(&self, file: &dyn File, block: EventBlock) -> Result<Events> {
        let (mut events, mut rows, mut sources) = <(Vec<Event>, Columns, Columns)>::default();
        let (mut parser, mut tables) = (Parser::default(), Tables::default());
        let first_line = block.rows.lines().first().copied().unwrap_or(1);
        let mut encodings = Vec::from_iter(block.encoding.clone().map(|own| (own, first_line)));
        // Hashing a schema takes longer than parsing its event, so the last one is tried first.
        let (mut places, mut last) = (HashMap::new(), None);
        for (json, line) in block.rows.objects() {
            let mut add = || {
                let Some(change) = parser.change(json)? else {
                    return Ok(());
                };
                if !tables.see(&change.source, line, self) {
                    return Ok(());
                }
                let encoding = match (change.schema, last) {
                    (None, _) => block.encoding.as_ref().map(|_| 0),
                    (Some(schema), Some((own, place))) if std::ptr::eq(own, schema) => Some(place),
                    (Some(schema), _) => {
                        let place = *places.entry(schema).or_insert(encodings.len());
                        if place == encodings.len() {
                            encodings.push((Encoding::of_envelope(schema)?, line));
                        }
                        last = Some((schema, place));
                        Some(place)
                    }
                };
                rows.add(&change.row, events.len(), block.rows.text())?;
                sources.add(&change.source, events.len(), block.rows.text())?;
                events.push(Event {
                    line,
                    op: change.op,
                    sequence: Sequence::of(&change.source, change.op, self)?,
                    encoding,
                });
                Ok(())
            };
            add().map_err(|cause: String| block.malformed(file, line, cause))?;
        }
        let (other_table, tables) = (tables.other, tables.wanted);
        let mut events = Events {
            block,
            events,
            rows,
            sources,
            encodings,
            shown: Vec::new(),
            tables,
            other_table,
        };
        events.shown = self.shown(file, &events)?;
        Ok(events)
    }

    fn shown(&self, file: &dyn File, events: &Events) -> Result<Vec<(Field, u64)>> {
        let is_open = |name: &&String| self.given(name).is_none() && self.in_target(name).is_none();
        let mut shown = Vec::new();
        for name in events.rows.0.keys().filter(is_open) {
            let (mut field, mut line) = (Encoding::default().field.with_name(name), 0);
            let values = events.values(&events.rows, name).into_iter().flatten();
            for value in values.filter(|value| value.encoding.is_none()) {
                let widened = of_value(&value, 0).and_then(|own| widen(&mut field, &own, self));
                match widened {
                    Ok(true) => line = value.line,
                    Ok(false) => {}
                    Err(cause) => {
                        return Err(events.block.misfit(file, name, (value.line, cause)));
                    }
                }
            }
            shown.push((field, line));
        }
        Ok(shown)
    }
}

impl Events {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let columns = self.rows.0.len() + self.sources.0.len();
        self.block.rows.text().len() + self.events.len() * (8 * columns + size_of::<Event>())
    }

    /// The line of the last event of its block.
    pub fn last_line(&self) -> u64 {
        self.block.last_line()
    }

    /// One for each event.
    pub(super) fn values(&self, columns: &Columns, name: &str) -> Vec<Option<Value<'_>>> {
        let is_of_rows = std::ptr::eq(columns, &self.rows);
        let encodings =
            (self.encodings.iter()).map(|(row, _)| row.member(name).filter(|_| is_of_rows));
        let (encodings, text) = (Vec::from_iter(encodings), self.block.rows.text());
        let ranges = columns.0.get(name).into_iter().flatten();
        let values = ranges.zip(&self.events).map(|(&(start, end), event)| {
            (start < end).then(|| Value {
                json: &text[start as usize..end as usize],
                encoding: event.encoding.and_then(|place| encodings[place]),
                line: event.line,
                is_of_delete: event.op == "d",
            })
        });
        let mut values = Vec::from_iter(values);
        values.resize(self.events.len(), None);
        values
    }
}
