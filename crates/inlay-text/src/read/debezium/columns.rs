//! Settles the columns of all events, and builds their batches.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, NullArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use indexmap::{IndexMap, IndexSet};

use super::arrays::Column;
use super::events::Events;
use super::sequence::Sequence;
use super::types::widen;
use super::value::Misfit;
use super::{EventReader, named, source};
use crate::read::MOST_COLUMNS;
use crate::{File, Result, spelling};

const OP: &str = "_op";
const SEQUENCE: &str = "_sequence";
const SOURCE: &str = "_source";

/// What the first pass has found.
#[derive(Debug, Default)]
pub struct EventSurvey {
    /// The columns of the rows.
    names: IndexSet<String>,
    /// The types that schemas give, and whether each may be too narrow.
    declared: IndexMap<String, (Field, bool)>,
    /// The types that values without a schema show.
    shown: IndexMap<String, Field>,
    sequence: Option<DataType>,
    table: Option<String>,
    other_table: Option<String>,
}

/// The columns of surveyed events, ready for the second pass.
#[derive(Debug)]
pub struct EventColumns {
    reader: EventReader,
    schema: SchemaRef,
}

impl EventSurvey {
    /// Adds the next block.
    pub fn add(&mut self, reader: &EventReader, file: &dyn File, events: &Events) -> Result<()> {
        let failed = |line, cause: String| events.block.malformed(file, line, cause);
        for (table, line) in &events.tables {
            self.see_table(reader, file, table)
                .map_err(|cause| failed(*line, cause))?;
        }
        self.other_table = self.other_table.take().or(events.other_table.clone());
        self.names.extend(events.rows.0.keys().cloned());
        if self.names.len() > MOST_COLUMNS {
            return Err(file.malformed("the events have over 10,000 columns"));
        }
        let see = |all: &mut Field, own: &Field, line| {
            let widened = widen(all, own, reader).map(drop);
            widened.map_err(|cause| events.block.misfit(file, own.name(), (line, cause)))
        };
        for (row, line) in &events.encodings {
            for own in (row.parts.iter()).filter(|own| reader.given(own.field.name()).is_none()) {
                let entry = self.declared.entry(own.field.name().clone());
                let (all, is_open) = entry.or_insert_with(|| (own.field.clone(), false));
                *is_open |= own.is_open;
                see(all, &own.field, *line)?;
            }
        }
        for (own, line) in &events.shown {
            let entry = self.shown.entry(own.name().clone());
            see(entry.or_insert_with(|| own.clone()), own, *line)?;
        }
        for event in &events.events {
            let own = match event.sequence {
                Sequence::Unknown => continue,
                Sequence::Number(_) => DataType::Int64,
                Sequence::Text(_) => DataType::Utf8,
            };
            if *self.sequence.get_or_insert_with(|| own.clone()) != own {
                let cause = "this event is from another kind of database than an earlier one";
                return Err(failed(event.line, cause.into()));
            }
        }
        Ok(())
    }

    fn see_table(
        &mut self,
        reader: &EventReader,
        file: &dyn File,
        own: &str,
    ) -> Result<(), String> {
        let option = reader.table.as_ref().map_or("", glob::Pattern::as_str);
        let first = self
            .table
            .get_or_insert_with(|| file.first_table(option, own));
        if first == own || option.contains('*') {
            return Ok(());
        }
        Err(format!(
            "this event is of the table {own}, but an earlier one is of {first}; \
             choose one, as in table => '{first}', or take several with a * in the name"
        ))
    }

    /// Ends the first pass. Warnings are about this file.
    pub fn settle(mut self, reader: &EventReader, file: &dyn File) -> Result<EventColumns> {
        let is_added = |name: &str| [OP, SEQUENCE, SOURCE].contains(&name);
        if let Some(name) = self.names.iter().find(|name| is_added(name)) {
            return Err(file.malformed(format_args!(
                "its rows have a column {name}, which read_debezium adds itself; read it with read_json"
            )));
        }
        // In a stream, the first batch that has any event decides whether to warn.
        if let (Some(option), Some(other)) = (
            &reader.table,
            self.table.as_ref().or(self.other_table.as_ref()),
        ) && file.is_news(format!("table {option}"))
            && self.table.is_none()
        {
            file.warn(format_args!(
                "no event is of the table {option}; some are of {other}"
            ));
        }
        let has_rows = !self.names.is_empty();
        if !has_rows {
            let of_target = reader.target.iter().map(|field| field.name().clone());
            self.names = of_target.filter(|name| !is_added(name)).collect();
        }
        if self.names.is_empty() {
            self.names.extend(self.declared.keys().cloned());
        }
        let mut fields = Vec::from_iter(self.names.iter().map(|name| self.column(reader, name)));
        // A column that the source has gained or lost is not in every batch.
        let lacks_columns = fields.is_empty() && reader.defines_table;
        for given in reader.types.iter().filter(|_| !lacks_columns) {
            let name = given.field.name();
            if is_added(name) || named(&fields, |own| own.name(), name).is_some() {
                continue;
            }
            if has_rows {
                let nearest =
                    spelling::nearest_or_nothing(name, self.names.iter().map(String::as_str));
                file.warn(format_args!(
                    "the option types names {name}, which no event has, so that is NULL{nearest}"
                ));
            }
            fields.push(given.field.clone());
        }
        self.warn_of_shown(file);
        let in_target = reader.in_target(SEQUENCE).map(Field::data_type);
        let sequence = match (self.sequence, in_target) {
            (Some(own), _) => own,
            (None, Some(DataType::Int64)) => DataType::Int64,
            (None, Some(stored)) if stored.is_string() => DataType::Utf8,
            (None, _) => DataType::Null,
        };
        fields.extend([
            Field::new(OP, DataType::Utf8, true),
            Field::new(SEQUENCE, sequence, true),
            Field::new_struct(SOURCE, source::fields(), true),
        ]);
        Ok(EventColumns {
            reader: reader.clone(),
            schema: Arc::new(Schema::new(fields)),
        })
    }

    fn column(&self, reader: &EventReader, name: &str) -> Field {
        let (given, in_target) = (reader.given(name), reader.in_target(name));
        let declared =
            (self.declared.get(name)).filter(|(_, is_open)| !is_open || in_target.is_none());
        let found = (given.map(|given| &given.field))
            .or(declared.map(|(field, _)| field))
            .or(in_target)
            .or(self.shown.get(name));
        match found {
            Some(field) => field.clone().with_name(name),
            None => Field::new(name, DataType::Null, true),
        }
    }

    /// A decimal looks like text, and a date like a number.
    fn warn_of_shown(&self, file: &dyn File) {
        let is_unsure = |field: &&Field| {
            matches!(field.data_type(), DataType::Utf8 | DataType::Int64)
                && !self.declared.contains_key(field.name())
                && file.is_news(format!("column {}", field.name()))
        };
        let names = self.shown.values().filter(is_unsure);
        let names = Vec::from_iter(names.map(|field| field.name().as_str())).join(", ");
        if !names.is_empty() {
            file.warn(format_args!(
                "its events have no schema, so these columns are read as plain numbers and text: {names}. \
                 If one holds decimals, dates, times or bytes, give its type with the option types"
            ));
        }
    }
}

impl EventColumns {
    /// The columns of the rows, then `_op`, `_sequence` and `_source`.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Builds these of the columns for one block.
    pub fn batch(
        &self,
        file: &dyn File,
        events: &Events,
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let arrays = schema.fields().iter().map(|field| {
            let array = self.array(events, field);
            array.map_err(|misfit| (field.name().clone(), misfit))
        });
        let (arrays, misfits): (Vec<_>, Vec<_>) = arrays.partition(Result::is_ok);
        let misfits = misfits.into_iter().filter_map(Result::err);
        if let Some((column, first)) = misfits.min_by_key(|(_, (line, _))| *line) {
            return Err(events.block.misfit(file, &column, first));
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(events.events.len()));
        RecordBatch::try_new_with_options(schema, arrays.into_iter().flatten().collect(), &rows)
            .map_err(|cause| file.malformed(cause))
    }

    fn array(&self, events: &Events, field: &Field) -> Result<ArrayRef, Misfit> {
        let (name, all) = (field.name().as_str(), events.events.iter());
        let column = Column {
            reader: &self.reader,
            name,
            field,
            given: self.reader.given(name),
        };
        Ok(match (name, field.data_type()) {
            (OP, _) => Arc::new(StringArray::from_iter_values(all.map(|event| event.op))),
            (SEQUENCE, DataType::Null) => Arc::new(NullArray::new(all.len())),
            (SEQUENCE, DataType::Int64) => {
                Arc::new(Int64Array::from_iter(all.map(
                    |event| match event.sequence {
                        Sequence::Number(number) => Some(number),
                        _ => None,
                    },
                )))
            }
            (SEQUENCE, _) => Arc::new(StringArray::from_iter(all.map(
                |event| match &event.sequence {
                    Sequence::Text(text) => Some(text),
                    _ => None,
                },
            ))),
            (SOURCE, DataType::Struct(fields)) => {
                let arrays = fields.iter().map(|field| {
                    let mut values = events.values(&events.sources, field.name());
                    // Another connector may use the same name for something else.
                    for value in values.iter_mut().filter(|_| field.data_type().is_integer()) {
                        value.take_if(|value| value.json.parse::<i64>().is_err());
                    }
                    Column { field, ..column }.array(&values)
                });
                let arrays = arrays.collect::<Result<_, _>>()?;
                Arc::new(StructArray::new(fields.clone(), arrays, None))
            }
            _ => column.array(&events.values(&events.rows, name))?,
        })
    }
}
