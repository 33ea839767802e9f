//! The values of one column, as an array of its type.

use std::borrow::Cow;
use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray,
    ListArray, MapArray, NullArray, PrimitiveArray, StringArray, StringViewArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Fields, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use arrow::error::ArrowError;

use super::encoding::UUID;
use super::value::{Misfit, PLACEHOLDER, Value, nanos_in, spelled};
use super::{EventReader, GivenType, named};

type Values<'a> = [Option<Value<'a>>];

/// One column, or one field within it.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    pub(super) reader: &'a EventReader,
    /// That of the whole column.
    pub(super) name: &'a str,
    pub(super) field: &'a Field,
    pub(super) given: Option<&'a GivenType>,
}

impl Column<'_> {
    pub(super) fn array(&self, values: &Values<'_>) -> Result<ArrayRef, Misfit> {
        match self.field.data_type() {
            DataType::Null => Ok(Arc::new(NullArray::new(values.len()))),
            DataType::Utf8 => Ok(Arc::new(StringArray::from_iter(self.texts(values)?))),
            DataType::Utf8View => Ok(Arc::new(StringViewArray::from_iter(self.texts(values)?))),
            DataType::Binary => Ok(Arc::new(BinaryArray::from_iter(self.bytes(values)?))),
            DataType::BinaryView => Ok(Arc::new(BinaryViewArray::from_iter(self.bytes(values)?))),
            DataType::Boolean => {
                let flags = self.each(values, |value| match value.json {
                    "true" | "1" => Ok(Some(true)),
                    "false" | "0" => Ok(Some(false)),
                    _ => Ok(None),
                })?;
                Ok(Arc::new(BooleanArray::from(flags)))
            }
            DataType::Int8 => self.integers::<Int8Type>(values),
            DataType::Int16 => self.integers::<Int16Type>(values),
            DataType::Int32 => self.integers::<Int32Type>(values),
            DataType::Int64 => self.integers::<Int64Type>(values),
            DataType::Float32 => self.primitives::<Float32Type>(values, |value| {
                Ok(float(value, |number: &f32| number.is_finite()))
            }),
            DataType::Float64 => self.primitives::<Float64Type>(values, |value| {
                Ok(float(value, |number: &f64| number.is_finite()))
            }),
            &DataType::Decimal128(precision, scale) => self
                .primitives::<Decimal128Type>(values, |value| {
                    self.decimal(value, precision, scale)
                }),
            DataType::Date32 => self.primitives::<Date32Type>(values, |value| {
                self.check_kind(value).map(|()| value.days())
            }),
            DataType::Time64(TimeUnit::Microsecond) => self
                .primitives::<Time64MicrosecondType>(values, |value| {
                    Ok(count(value.time(self.unit(value)?), TimeUnit::Microsecond))
                }),
            &DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), _) => {
                let read = |value: &Value<'_>| Ok(count(value.timestamp(self.unit(value)?), unit));
                match unit {
                    TimeUnit::Nanosecond => {
                        self.primitives::<TimestampNanosecondType>(values, read)
                    }
                    _ => self.primitives::<TimestampMicrosecondType>(values, read),
                }
            }
            &DataType::FixedSizeBinary(length) => {
                let is_uuid = self.field.extension_type_name() == Some(UUID);
                let all = self.each(values, |value| {
                    let uuid = || uuid::Uuid::try_parse(&value.string()?).ok().map(Vec::from);
                    let bytes = if is_uuid { uuid() } else { value.bytes() };
                    Ok(bytes.filter(|bytes| bytes.len() == length as usize))
                })?;
                let array =
                    FixedSizeBinaryArray::try_from_sparse_iter_with_size(all.into_iter(), length);
                whole(values, array)
            }
            DataType::Struct(fields) => self.structs(values, fields),
            DataType::List(element) => {
                let lists = self.each(values, |value| value.elements().map(Some))?;
                let (offsets, present, elements) = flattened(lists);
                let elements = self.within(element).array(&elements)?;
                whole(
                    values,
                    ListArray::try_new(element.clone(), offsets, elements, present),
                )
            }
            DataType::Map(entries, sorted) if let DataType::Struct(pair) = entries.data_type() => {
                let maps = self.each(values, |value| value.entries().map(Some))?;
                let (offsets, present, all) = flattened(maps);
                let sides = pair.iter().enumerate().map(|(side, field)| {
                    let values = Vec::from_iter(all.iter().map(|entry| entry[side]));
                    self.within(field).array(&values)
                });
                let pairs =
                    StructArray::try_new(pair.clone(), sides.collect::<Result<_, _>>()?, None);
                let map =
                    |pairs| MapArray::try_new(entries.clone(), offsets, pairs, present, *sorted);
                whole(values, pairs.and_then(map))
            }
            _ => Err((
                first_line(values),
                format!("an event's value cannot be read as {}", self.type_name()),
            )),
        }
    }

    fn within<'a>(&'a self, field: &'a Field) -> Column<'a> {
        Column { field, ..*self }
    }

    fn type_name(&self) -> String {
        (self.reader.type_name)(self.field)
    }

    /// `read` gives `None` for a value that is simply not of the type.
    fn each<'v, T>(
        &self,
        values: &Values<'v>,
        read: impl Fn(&Value<'v>) -> Result<Option<T>, String>,
    ) -> Result<Vec<Option<T>>, Misfit> {
        let one = |value: &Value<'v>| match value.is_placeholder() {
            // A delete's row has only its key right. Debezium fills the rest with anything.
            is_placeholder if value.is_of_delete && (is_placeholder || value.json == "\"\"") => {
                Ok(None)
            }
            true => Err(format!(
                "Debezium has left this unchanged value out, and {} cannot hold its placeholder; \
                 set REPLICA IDENTITY FULL on the source table, or read it with types => '{} STRING'",
                self.type_name(),
                self.name
            )),
            false => read(value)?.map(Some).ok_or_else(|| self.refusal(value)),
        };
        with_lines(values, one)
    }

    fn refusal(&self, value: &Value<'_>) -> String {
        let advice = match self.field.data_type() {
            DataType::Binary | DataType::BinaryView => ", which is sent in base64",
            DataType::Decimal128(..) if self.is_base64(value) && value.bytes().is_none() => {
                ", which is sent in base64; if decimal.handling.mode is string, add the option decimals => 'string'"
            }
            _ => "; the option types gives the column another",
        };
        match value.binary_decimal(None) {
            Some((digits, scale)) => {
                let number = spelled(digits, scale);
                format!(
                    "{number} is not a value of type {}{advice}",
                    self.type_name()
                )
            }
            None => format!(
                "{value} is not a value of type {}{advice}",
                self.type_name()
            ),
        }
    }

    /// Every form of the placeholder becomes the plain one, so that whoever applies the rows finds it.
    fn texts<'v>(&self, values: &Values<'v>) -> Result<Vec<Option<Cow<'v, str>>>, Misfit> {
        with_lines(values, |value| match value.is_placeholder() {
            true => Ok(Some(PLACEHOLDER.into())),
            false => number_or_text(value)
                .map(Some)
                .ok_or_else(|| self.refusal(value)),
        })
    }

    fn bytes(&self, values: &Values<'_>) -> Result<Vec<Option<Vec<u8>>>, Misfit> {
        with_lines(values, |value| match value.is_placeholder() {
            true => Ok(Some(PLACEHOLDER.into())),
            false => value.bytes().map(Some).ok_or_else(|| self.refusal(value)),
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        values: &Values<'_>,
        read: impl Fn(&Value<'_>) -> Result<Option<T::Native>, String>,
    ) -> Result<ArrayRef, Misfit> {
        let array = PrimitiveArray::<T>::from_iter(self.each(values, read)?);
        Ok(Arc::new(
            array.with_data_type(self.field.data_type().clone()),
        ))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        &self,
        values: &Values<'_>,
    ) -> Result<ArrayRef, Misfit> {
        self.primitives::<T>(values, |value| {
            let number = match value.json.parse::<i64>() {
                Ok(plain) => Some((plain.into(), true)),
                Err(_) => value.scaled(0, value.is_binary_decimal()),
            };
            Ok(number.and_then(|(number, is_exact)| number.try_into().ok().filter(|_| is_exact)))
        })
    }

    /// Whether it is a string without a schema, in a column of decimals that are sent as bytes.
    fn is_base64(&self, value: &Value<'_>) -> bool {
        value.encoding.is_none() && value.json.starts_with('"') && !self.reader.has_text_decimals
    }

    /// Only a type that the user has given may round.
    fn decimal(&self, value: &Value<'_>, precision: u8, scale: i8) -> Result<Option<i128>, String> {
        let is_binary = self.is_base64(value) || value.is_binary_decimal();
        match value.scaled(scale, is_binary) {
            Some((_, false)) if self.given.is_none() => Err(format!(
                "{} has more decimal places than {}; give the column a type with the option types, which rounds",
                number_or_text(value).unwrap_or_default(),
                self.type_name()
            )),
            found => Ok(found
                .map(|(digits, _)| digits)
                .filter(|digits| digits.unsigned_abs() < 10u128.pow(precision.into()))),
        }
    }

    /// A number that counts days is no time of day, and so on.
    fn check_kind(&self, value: &Value<'_>) -> Result<(), String> {
        let sent = value.encoding.map(|own| &own.field);
        let differs = |sent: &&Field| {
            let (sent, wanted) = (sent.data_type(), self.field.data_type());
            sent.is_temporal() && discriminant(sent) != discriminant(wanted)
        };
        match sent
            .filter(differs)
            .filter(|_| value.json.parse::<i64>().is_ok())
        {
            Some(sent) => Err(format!(
                "its schema says {}, and not {}; read it as that, and cast it",
                (self.reader.type_name)(sent),
                self.type_name()
            )),
            None => Ok(()),
        }
    }

    fn unit(&self, value: &Value<'_>) -> Result<TimeUnit, String> {
        self.check_kind(value)?;
        let known =
            (value.encoding.and_then(|own| own.unit)).or(self.given.and_then(|own| own.unit));
        match known {
            Some(unit) => Ok(unit),
            // Only a number counts anything.
            None if value.json.parse::<i64>().is_err() => Ok(TimeUnit::Nanosecond),
            None => {
                let (name, of) = (self.name, self.type_name().replace("_NS", ""));
                Err(format!(
                    "{} could count milliseconds or microseconds; say which with \
                     types => '{name} {of}(3)' or types => '{name} {of}(6)'",
                    value.json
                ))
            }
        }
    }

    fn structs(&self, values: &Values<'_>, fields: &Fields) -> Result<ArrayRef, Misfit> {
        let places = Vec::from_iter(fields.iter().map(|field| field.name().as_str()).enumerate());
        let rows = self.each(values, |value| {
            let mut row = vec![None; fields.len()];
            for (name, member) in value.members()? {
                let Some(&(place, _)) = named(&places, |(_, name)| name, &name) else {
                    return Err(format!("{} has no field \"{name}\"", self.type_name()));
                };
                row[place] = member;
            }
            Ok(Some(row))
        })?;
        let columns = fields.iter().enumerate().map(|(place, field)| {
            let members = rows.iter().map(|row| row.as_ref()?[place]);
            self.within(field).array(&Vec::from_iter(members))
        });
        let columns = columns.collect::<Result<_, _>>()?;
        let present = Some(rows.iter().map(Option::is_some).collect());
        whole(
            values,
            StructArray::try_new_with_length(fields.clone(), columns, present, rows.len()),
        )
    }
}

fn with_lines<'v, T>(
    values: &Values<'v>,
    read: impl Fn(&Value<'v>) -> Result<Option<T>, String>,
) -> Result<Vec<Option<T>>, Misfit> {
    let mut all = Vec::with_capacity(values.len());
    for value in values {
        all.push(match value {
            Some(value) => read(value).map_err(|cause| (value.line, cause))?,
            None => None,
        });
    }
    Ok(all)
}

fn number_or_text<'v>(value: &Value<'v>) -> Option<Cow<'v, str>> {
    match value.is_binary_decimal() {
        true => (value.binary_decimal(None)).map(|(digits, scale)| spelled(digits, scale).into()),
        false => value.text(),
    }
}

/// A number that is too large for the type does not become an infinity.
fn float<T: std::str::FromStr>(value: &Value<'_>, is_finite: fn(&T) -> bool) -> Option<T> {
    let text = number_or_text(value)?;
    let is_a_word = !text.ends_with(|c: char| c.is_ascii_digit());
    text.parse()
        .ok()
        .filter(|number| is_a_word || is_finite(number))
}

fn count(nanos: Option<i128>, unit: TimeUnit) -> Option<i64> {
    nanos?.div_euclid(nanos_in(unit)).try_into().ok()
}

fn flattened<T>(lists: Vec<Option<Vec<T>>>) -> (OffsetBuffer<i32>, Option<NullBuffer>, Vec<T>) {
    let lengths = lists.iter().map(|list| list.as_ref().map_or(0, Vec::len));
    (
        OffsetBuffer::from_lengths(lengths),
        Some(lists.iter().map(Option::is_some).collect()),
        lists.into_iter().flatten().flatten().collect(),
    )
}

fn first_line(values: &Values<'_>) -> u64 {
    values.iter().flatten().next().map_or(1, |value| value.line)
}

fn whole(
    values: &Values<'_>,
    made: Result<impl arrow::array::Array + 'static, ArrowError>,
) -> Result<ArrayRef, Misfit> {
    match made {
        Ok(array) => Ok(Arc::new(array)),
        Err(cause) => Err((first_line(values), cause.to_string())),
    }
}
