//! The second pass over a column: its values, as an array of its type.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray,
    ListArray, MapArray, PrimitiveArray, StringArray, StringViewArray, StructArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Fields, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow::error::ArrowError;

use super::cell::{Cell, Kind};
use super::columns::{self, Value};
use super::survey::{Conventions, Survey};
use crate::values::{Moment, Number, Plain, Readings, Way, special_float, time_of_day};
use crate::{Options, place_of};

type Column<'a> = Vec<Option<Cell<'a>>>;

/// A value that its column cannot take.
#[derive(Debug)]
pub(super) struct Misfit {
    pub(super) line: u64,
    pub(super) column: String,
    pub(super) cause: String,
    /// If not, it takes an option or another name of a folder to read the file.
    pub(super) blames_row: bool,
}

pub(super) struct Builder<'a> {
    pub(super) options: &'a Options,
    pub(super) conventions: &'a Conventions,
    pub(super) type_name: fn(&Field) -> String,
    /// Whether the type was inferred without a look at every value.
    pub(super) is_from_sample: bool,
}

/// One column, or one field within it.
struct Place<'a> {
    of: &'a Builder<'a>,
    field: &'a Field,
    survey: &'a Survey,
    path: String,
}

impl Builder<'_> {
    /// The array of a column of plain numbers, if its type takes each without rounding or doubt.
    ///
    /// [`column`](Self::column) gives the same, and also knows all other values and their faults.
    pub(super) fn plain_numbers(
        &self,
        column: columns::Column<'_>,
        field: &Field,
        survey: &Survey,
    ) -> Option<ArrayRef> {
        let has_points = column.number_kind() == Kind::Literal
            || survey.mark(self.options, self.conventions) == Some(Way::POINT);
        let is_clear = |number: &Plain| has_points || number.scale == 0;
        let double = |number: Plain| Some(number).filter(is_clear)?.double();
        let whole = |number: Plain| (number.scale == 0).then_some(number.unscaled);
        let values = column.values();
        match *field.data_type() {
            DataType::Int32 => of_plain::<Int32Type>(values, field, |n| whole(n)?.try_into().ok()),
            DataType::Int64 => of_plain::<Int64Type>(values, field, whole),
            DataType::Float32 => {
                of_plain::<Float32Type>(values, field, |n| Some(double(n)? as f32))
            }
            DataType::Float64 => of_plain::<Float64Type>(values, field, double),
            DataType::Decimal128(precision, scale) => {
                let limit = 10u128.checked_pow(precision.into())?;
                of_plain::<Decimal128Type>(values, field, |number| {
                    let value = Some(number).filter(is_clear)?.scaled(scale)?;
                    (value.unsigned_abs() < limit).then_some(value)
                })
            }
            _ => None,
        }
    }

    /// `lines` are those of the rows.
    pub(super) fn column(
        &self,
        cells: Column<'_>,
        lines: &[u64],
        field: &Field,
        survey: &Survey,
    ) -> Result<ArrayRef, Misfit> {
        if field.data_type().is_null() {
            return Ok(arrow::array::new_null_array(field.data_type(), cells.len()));
        }
        let place = Place {
            of: self,
            field,
            survey,
            path: field.name().clone(),
        };
        place.required(place.array(cells)?, |row| Some(lines[row]))
    }
}

fn of_plain<T: ArrowPrimitiveType>(
    values: &[Value],
    field: &Field,
    convert: impl Fn(Plain) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let (mut numbers, mut has_nulls) = (vec![T::Native::default(); values.len()], false);
    for (number, value) in numbers.iter_mut().zip(values) {
        match value {
            Value::Null if field.is_nullable() => has_nulls = true,
            _ => *number = convert(value.plain()?)?,
        }
    }
    let is_valid = |row: usize| !matches!(values[row], Value::Null);
    let nulls = has_nulls.then(|| BooleanBuffer::collect_bool(values.len(), is_valid).into());
    let array = PrimitiveArray::<T>::new(numbers.into(), nulls);
    Some(Arc::new(array.with_data_type(field.data_type().clone())))
}

/// Deals the members of objects out to `count` columns. Those without a place are left out.
pub(super) fn deal<'a>(
    objects: &'a [Option<Cell<'_>>],
    count: usize,
    mut place: impl FnMut(&str) -> Option<usize>,
) -> Result<Vec<Column<'a>>, (u64, String)> {
    let (mut columns, mut places) = (
        vec![Vec::with_capacity(objects.len()); count],
        HashMap::new(),
    );
    for (row, object) in objects.iter().enumerate() {
        if let Some(object) = object {
            for (key, value) in object.members().map_err(|cause| (object.line, cause))? {
                let Some(place) = *places.entry(key.clone()).or_insert_with(|| place(&key)) else {
                    continue;
                };
                if columns[place].len() > row {
                    return Err((
                        object.line,
                        format!("the key \"{key}\" is in one object twice"),
                    ));
                }
                columns[place].push(value);
            }
        }
        columns
            .iter_mut()
            .for_each(|column| column.resize(row + 1, None));
    }
    Ok(columns)
}

impl Place<'_> {
    fn misfit(&self, line: u64, cause: String) -> Misfit {
        Misfit {
            line,
            column: self.path.clone(),
            cause,
            blames_row: true,
        }
    }

    fn type_name(&self) -> String {
        (self.of.type_name)(self.field)
    }

    fn within<'a>(&'a self, field: &'a Field, survey: &'a Survey, name: &str) -> Place<'a> {
        Place {
            of: self.of,
            field,
            survey,
            path: format!("{}.{name}", self.path),
        }
    }

    /// `line` is that of a row, if its parent is there.
    fn required(
        &self,
        array: ArrayRef,
        line: impl Fn(usize) -> Option<u64>,
    ) -> Result<ArrayRef, Misfit> {
        let is_checked = !self.field.is_nullable() && array.null_count() > 0;
        match (0..array.len())
            .take_while(|_| is_checked)
            .filter(|&row| array.is_null(row))
            .find_map(line)
        {
            Some(line) => {
                Err(self.misfit(line, "there is no value, but the column is NOT NULL".into()))
            }
            None => Ok(array),
        }
    }

    /// Refuses a value that would have given its column another type.
    fn check_like_sample(&self, cell: &Cell<'_>) -> Result<(), Misfit> {
        let loses = |number: Number<'_>| match self.field.data_type() {
            _ if number.is_code || cell.kind == Kind::String => true,
            DataType::Float64 => !number.has_exponent() && !number.fits_double(),
            &DataType::Decimal128(_, scale) => number.scale() > scale as usize,
            _ => false,
        };
        match self
            .number(cell, cell.text.trim_ascii())
            .is_ok_and(|number| number.is_some_and(loses))
        {
            true => Err(self.misfit(
                cell.line,
                format!(
                    "{cell} would not stay whole as {}; raise sample_rows, or give types",
                    self.type_name()
                ),
            )),
            false => Ok(()),
        }
    }

    fn array(&self, mut cells: Column<'_>) -> Result<ArrayRef, Misfit> {
        let (data_type, null) = (self.field.data_type(), self.of.options.null.as_deref());
        let keeps_blanks =
            data_type.is_string() || matches!(data_type, DataType::Binary | DataType::BinaryView);
        for cell in &mut cells {
            cell.take_if(|cell| {
                // A field that still spells NULL had quotes.
                let is_null =
                    Some(&*cell.text) == null && !(keeps_blanks && cell.kind == Kind::Field);
                is_null
                    || cell.kind == Kind::Missing && !data_type.is_floating()
                    || !keeps_blanks && cell.is_blank()
            });
        }
        if self.of.is_from_sample && data_type.is_numeric() {
            cells
                .iter()
                .flatten()
                .try_for_each(|cell| self.check_like_sample(cell))?;
        }
        let cells = &cells[..];
        let first_line = cells.iter().flatten().next().map_or(0, |cell| cell.line);
        let whole = |made: Result<ArrayRef, ArrowError>| {
            made.map_err(|cause| self.misfit(first_line, cause.to_string()))
        };
        let texts = cells.iter().map(|cell| cell.as_ref().map(Cell::as_text));
        match data_type {
            DataType::Utf8 => Ok(Arc::new(texts.collect::<StringArray>())),
            DataType::Utf8View => Ok(Arc::new(texts.collect::<StringViewArray>())),
            DataType::Boolean => Ok(Arc::new(
                self.each::<_, BooleanArray>(cells, |_, text| Ok(boolean(text)))?,
            )),
            DataType::Int8 => self.integers::<Int8Type>(cells),
            DataType::Int16 => self.integers::<Int16Type>(cells),
            DataType::Int32 => self.integers::<Int32Type>(cells),
            DataType::Int64 => self.integers::<Int64Type>(cells),
            DataType::Float32 => self.primitives::<Float32Type>(cells, |cell, text| {
                Ok(self
                    .float(cell, text)?
                    .filter(|wide| !wide.is_finite() || (*wide as f32).is_finite())
                    .map(|wide| wide as f32))
            }),
            DataType::Float64 => {
                self.primitives::<Float64Type>(cells, |cell, text| self.float(cell, text))
            }
            &DataType::Decimal128(precision, scale) => {
                self.primitives::<Decimal128Type>(cells, |cell, text| {
                    let value = self
                        .number(cell, text)?
                        .and_then(|number| number.scaled(scale));
                    Ok(value
                        .map(|(value, _)| value)
                        .filter(|value| value.unsigned_abs() < 10u128.pow(precision.into())))
                })
            }
            DataType::Date32 => self.primitives::<Date32Type>(cells, |cell, text| {
                Ok(self
                    .moment(cell, text)?
                    .filter(|moment| moment.time.unwrap_or(0) == 0)
                    .map(|moment| moment.days))
            }),
            DataType::Timestamp(_, label) => {
                self.primitives::<TimestampMicrosecondType>(cells, |cell, text| {
                    let zone = self.of.options.zone.as_ref();
                    Ok(self.moment(cell, text)?.and_then(|moment| match zone {
                        Some(zone) if label.is_none() && moment.offset.is_some() => {
                            zone.clock_at(moment.micros())
                        }
                        Some(zone) if label.is_some() && moment.offset.is_none() => {
                            zone.instant_at(moment.micros())
                        }
                        _ => Some(moment.micros()),
                    }))
                })
            }
            DataType::Time64(_) => {
                self.primitives::<Time64MicrosecondType>(cells, |_, text| Ok(time_of_day(text)))
            }
            DataType::Binary => Ok(Arc::new(
                self.each::<_, BinaryArray>(cells, |_, text| Ok(hexadecimal(text)))?,
            )),
            DataType::BinaryView => Ok(Arc::new(
                self.each::<_, BinaryViewArray>(cells, |_, text| Ok(hexadecimal(text)))?,
            )),
            &DataType::FixedSizeBinary(length) => {
                let values: Vec<_> = self.each(cells, |_, text| {
                    let bytes = match self.field.extension_type_name() == Some("arrow.uuid") {
                        true => uuid::Uuid::try_parse(text).ok().map(Vec::from),
                        false => hexadecimal(text),
                    };
                    Ok(bytes.filter(|bytes| bytes.len() == length as usize))
                })?;
                whole(
                    FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                        values.into_iter(),
                        length,
                    )
                    .map(|array| Arc::new(array) as _),
                )
            }
            DataType::Struct(fields) => {
                let columns = self.members(cells, fields)?;
                whole(
                    StructArray::try_new(fields.clone(), columns, Some(present(cells)))
                        .map(|array| Arc::new(array) as _),
                )
            }
            DataType::List(element) => {
                let (offsets, values) = self.flatten(cells, Cell::elements)?;
                let survey = self.survey.element.as_deref().cloned().unwrap_or_default();
                let values = self.within(element, &survey, "element").array(values)?;
                whole(
                    ListArray::try_new(element.clone(), offsets, values, Some(present(cells)))
                        .map(|array| Arc::new(array) as _),
                )
            }
            DataType::Map(entries, sorted) if let DataType::Struct(pair) = entries.data_type() => {
                let (offsets, members) = self.flatten(cells, |cell| {
                    let key = |text| {
                        Some(Cell {
                            text,
                            kind: Kind::String,
                            line: cell.line,
                        })
                    };
                    let (members, mut seen) = (cell.members()?, HashSet::new());
                    if let Some((twice, _)) =
                        members.iter().find(|(name, _)| !seen.insert(name.clone()))
                    {
                        return Err(format!("the key \"{twice}\" is in one object twice"));
                    }
                    Ok(members
                        .into_iter()
                        .map(|(name, value)| (key(name), value))
                        .collect())
                })?;
                let ((keys, values), mut survey) = (members.into_iter().unzip(), Survey::default());
                self.survey
                    .members
                    .values()
                    .for_each(|member| survey.merge(member));
                let sides = vec![
                    self.within(&pair[0], &Survey::default(), "key")
                        .array(keys)?,
                    self.within(&pair[1], &survey, "value").array(values)?,
                ];
                let map = StructArray::try_new(pair.clone(), sides, None).and_then(|pairs| {
                    MapArray::try_new(
                        entries.clone(),
                        offsets,
                        pairs,
                        Some(present(cells)),
                        *sorted,
                    )
                });
                whole(map.map(|array| Arc::new(array) as _))
            }
            _ => Err(self.misfit(
                first_line,
                format!("text cannot be read as {}", self.type_name()),
            )),
        }
    }

    fn members(
        &self,
        cells: &[Option<Cell<'_>>],
        fields: &Fields,
    ) -> Result<Vec<ArrayRef>, Misfit> {
        let mut stranger = None;
        let columns = deal(cells, fields.len(), |key| {
            place_of(key, fields).or_else(|| stranger.replace(key.to_owned()).and(None))
        });
        let columns = columns.map_err(|(line, cause)| self.misfit(line, cause))?;
        if let Some(key) = stranger {
            let has_it = |cell: &&Cell<'_>| {
                cell.members()
                    .is_ok_and(|members| members.iter().any(|(own, _)| *own == key))
            };
            let line = cells
                .iter()
                .flatten()
                .find(has_it)
                .map_or(0, |cell| cell.line);
            return Err(self.misfit(
                line,
                format!(
                    "{} has no field \"{key}\"; add it to the column",
                    self.type_name()
                ),
            ));
        }
        let nothing = Survey::default();
        let arrays = columns.into_iter().zip(fields).map(|(column, field)| {
            let in_any_case = || {
                self.survey
                    .members
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(field.name()))
                    .map(|(_, found)| found)
            };
            let place = self.within(
                field,
                self.survey
                    .members
                    .get(field.name())
                    .or_else(in_any_case)
                    .unwrap_or(&nothing),
                field.name(),
            );
            place.required(place.array(column)?, |row| Some(cells[row].as_ref()?.line))
        });
        arrays.collect()
    }

    fn flatten<'a, 'c, T>(
        &self,
        cells: &'a [Option<Cell<'c>>],
        parts: impl Fn(&'a Cell<'c>) -> Result<Vec<T>, String>,
    ) -> Result<(OffsetBuffer<i32>, Vec<T>), Misfit> {
        let lists = cells.iter().map(|cell| {
            cell.as_ref().map_or(Ok(Vec::new()), |cell| {
                parts(cell).map_err(|cause| self.misfit(cell.line, cause))
            })
        });
        let lists = lists.collect::<Result<Vec<_>, _>>()?;
        Ok((
            OffsetBuffer::from_lengths(lists.iter().map(Vec::len)),
            lists.into_iter().flatten().collect(),
        ))
    }

    /// `parse` gives `None` for a value that is simply not of the type, and fails for an ambiguous one.
    fn each<T, A: FromIterator<Option<T>>>(
        &self,
        cells: &[Option<Cell<'_>>],
        parse: impl Fn(&Cell<'_>, &str) -> Result<Option<T>, String>,
    ) -> Result<A, Misfit> {
        let value = |cell: &Cell<'_>| match parse(cell, cell.text.trim_ascii()) {
            Ok(Some(value)) => Ok(value),
            Ok(None) => Err(self.misfit(cell.line, self.refusal(cell))),
            Err(ambiguity) => Err(Misfit {
                blames_row: false,
                ..self.misfit(cell.line, ambiguity)
            }),
        };
        // Some of Arrow's collectors need to know the length.
        let values = cells
            .iter()
            .map(|cell| cell.as_ref().map(value).transpose())
            .collect::<Result<Vec<_>, _>>()?;
        Ok(values.into_iter().collect())
    }

    fn refusal(&self, cell: &Cell<'_>) -> String {
        let advice = match self.field.data_type() {
            _ if !cell.text.contains(|c: char| c.is_ascii_digit()) => {
                format!("; if it stands for no value, add the option null {cell}")
            }
            DataType::Date32 | DataType::Timestamp(..) => {
                "; the option date_format takes a pattern, such as '%d/%m/%y'".to_owned()
            }
            DataType::Binary | DataType::BinaryView => {
                ", which is written in hexadecimal".to_owned()
            }
            _ => String::new(),
        };
        format!("{cell} is not a value of type {}{advice}", self.type_name())
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        cells: &[Option<Cell<'_>>],
        parse: impl Fn(&Cell<'_>, &str) -> Result<Option<T::Native>, String>,
    ) -> Result<ArrayRef, Misfit> {
        let array: PrimitiveArray<T> = self.each(cells, parse)?;
        Ok(Arc::new(
            array.with_data_type(self.field.data_type().clone()),
        ))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        &self,
        cells: &[Option<Cell<'_>>],
    ) -> Result<ArrayRef, Misfit> {
        self.primitives::<T>(cells, |cell, text| {
            let value = match text.parse::<i64>() {
                Ok(plain) => Some(plain.into()),
                Err(_) => self
                    .number(cell, text)?
                    .and_then(|number| number.scaled(0))
                    .filter(|(_, is_exact)| *is_exact)
                    .map(|(value, _)| value),
            };
            Ok(value.and_then(|value| value.try_into().ok()))
        })
    }

    fn mark(&self, cell: &Cell<'_>) -> Option<Way> {
        if cell.kind == Kind::Literal {
            Some(Way::POINT)
        } else if self.of.options.sample_rows.is_some()
            && cell.text.contains(',')
            && !self.survey.knows_mark(self.of.options, self.of.conventions)
            && only(Number::readings(cell.text.trim_ascii())).is_err()
        {
            // A sample without commas says nothing about this one.
            None
        } else {
            self.survey.mark(self.of.options, self.of.conventions)
        }
    }

    fn number<'a>(&self, cell: &Cell<'_>, text: &'a str) -> Result<Option<Number<'a>>, String> {
        match self.mark(cell) {
            Some(mark) => Ok(Number::parse(text, mark)),
            None => only(Number::readings(text)).map_err(|()| {
                format!("{cell} could have a decimal mark or a mark of thousands; add the option decimal '.' or decimal ','")
            }),
        }
    }

    fn float(&self, cell: &Cell<'_>, text: &str) -> Result<Option<f64>, String> {
        let plain = || {
            text.parse::<f64>()
                .ok()
                .filter(|_| self.mark(cell) == Some(Way::POINT))
        };
        let value = match plain() {
            Some(value) => Some(value),
            None => self
                .number(cell, text)?
                .and_then(|number| number.plain().parse().ok()),
        };
        Ok(value
            .filter(|value| value.is_finite())
            .or_else(|| special_float(text)))
    }

    fn moment(&self, cell: &Cell<'_>, text: &str) -> Result<Option<Moment>, String> {
        let readings = Moment::readings(text, &self.of.options.date_format);
        let moment = match self.survey.order(self.of.options, self.of.conventions) {
            Some(order) => readings[order as usize],
            None => only(readings).map_err(|()| {
                format!("{cell} could have the day or the month first; add the option date_format 'dmy' or date_format 'mdy'")
            })?,
        };
        Ok(moment.or_else(|| Moment::compact(text)))
    }
}

/// Fails if there are two readings that differ.
fn only<T: PartialEq>(readings: Readings<T>) -> Result<Option<T>, ()> {
    match readings {
        [Some(first), Some(second)] if first != second => Err(()),
        [first, second] => Ok(first.or(second)),
    }
}

fn present(cells: &[Option<Cell<'_>>]) -> NullBuffer {
    cells.iter().map(Option::is_some).collect()
}

fn boolean(text: &str) -> Option<bool> {
    let is = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    is(["true", "t", "yes", "y", "1"])
        .then_some(true)
        .or(is(["false", "f", "no", "n", "0"]).then_some(false))
}

pub(super) fn hexadecimal(text: &str) -> Option<Vec<u8>> {
    let digits = text
        .strip_prefix("\\x")
        .or(text.strip_prefix("0x"))
        .unwrap_or(text)
        .as_bytes();
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    digits
        .chunks(2)
        .map(|pair| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8))
        .collect()
}
