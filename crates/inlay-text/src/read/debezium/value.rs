//! One value of an event, and its readings.

use std::borrow::Cow;
use std::fmt;

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::{Date32Type, TimeUnit, i256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::Utc;
use serde_json::value::RawValue;

use super::encoding::Encoding;
use super::envelope::Members;
use crate::read::build::hexadecimal;
use crate::read::cell::{Cell, unquoted};
use crate::values::{Number, Way};

/// What Debezium sends in place of a large value that an update has left as it was.
pub(super) const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// The placeholder as JSON: as text, in base64 and in hexadecimal, and as an `hstore` in a string.
const PLACEHOLDERS: [&str; 4] = [
    r#""__debezium_unavailable_value""#,
    r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
    r#""5f5f646562657a69756d5f756e617661696c61626c655f76616c7565""#,
    r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#,
];

/// What an array of UUIDs has as its only element in place of the placeholder.
const PLACEHOLDER_UUID: &str = r#""b68a35a7-17ad-35b3-af2a-ae46edb4545a""#;

/// A value that is not NULL.
#[derive(Debug, Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) json: &'a str,
    /// Absent if its event has no schema.
    pub(super) encoding: Option<&'a Encoding>,
    pub(super) line: u64,
    pub(super) is_of_delete: bool,
}

/// The line of a value that its column cannot take, and the reason.
pub(super) type Misfit = (u64, String);

type Member<'a> = (Cow<'a, str>, Option<Value<'a>>);

impl<'a> Value<'a> {
    /// A value within this one.
    pub(super) fn part(&self, json: &'a str, encoding: Option<&'a Encoding>) -> Option<Self> {
        (json != "null").then_some(Self {
            json,
            encoding,
            ..*self
        })
    }

    pub(super) fn members(&self) -> Result<Vec<Member<'a>>, String> {
        let members = Members::of(self.json).map_err(|_| format!("{self} is not an object"))?;
        let members = members.0.into_iter().map(|(name, json)| {
            let encoding = self.encoding.and_then(|own| own.member(&name));
            (name, self.part(json, encoding))
        });
        Ok(members.collect())
    }

    pub(super) fn elements(&self) -> Result<Vec<Option<Self>>, String> {
        let elements: Vec<&RawValue> =
            serde_json::from_str(self.json).map_err(|_| format!("{self} is not an array"))?;
        let encoding = self.encoding.and_then(|own| own.parts.first());
        let elements = elements.iter().map(|json| self.part(json.get(), encoding));
        Ok(elements.collect())
    }

    /// The keys and the values of a map. That is an object, or pairs if its keys are not strings.
    pub(super) fn entries(&self) -> Result<Vec<[Option<Self>; 2]>, String> {
        let pairs = match self.json.starts_with('[') {
            true => serde_json::from_str::<Vec<(&RawValue, &RawValue)>>(self.json).ok(),
            false => crate::read::cell::pairs(self.json),
        };
        let side = |place: usize, json: &'a RawValue| {
            self.part(
                json.get(),
                self.encoding.and_then(|own| own.parts.get(place)),
            )
        };
        let pairs = pairs.ok_or_else(|| format!("{self} is not a map"))?;
        let entries = (pairs.into_iter()).map(|(key, value)| [side(0, key), side(1, value)]);
        Ok(entries.collect())
    }

    /// Whether it is the placeholder, in the form that any of PostgreSQL's types gives it.
    pub(super) fn is_placeholder(&self) -> bool {
        let is_plain = |json: &str| PLACEHOLDERS.contains(&json);
        match self.json.as_bytes().first() {
            Some(b'"') => is_plain(self.json),
            _ if !(PLACEHOLDER.len()..400).contains(&self.json.len()) => false,
            Some(b'[') => {
                let inner = self.json[1..self.json.len() - 1].trim_ascii();
                let numbers = inner
                    .split(',')
                    .map(|number| number.trim_ascii().parse().ok());
                is_plain(inner)
                    || inner == PLACEHOLDER_UUID
                    || numbers.eq(PLACEHOLDER.bytes().map(Some))
            }
            Some(b'{') => (self.json[1..].trim_ascii_start()).starts_with(PLACEHOLDERS[0]),
            _ => false,
        }
    }

    pub(super) fn string(&self) -> Option<Cow<'a, str>> {
        (self.json.starts_with('"')).then(|| unquoted(self.json).ok())?
    }

    /// The text of a string, or else the JSON.
    pub(super) fn text(&self) -> Option<Cow<'a, str>> {
        match self.json.starts_with('"') {
            true => self.string(),
            false => Some(self.json.into()),
        }
    }

    pub(super) fn bytes(&self) -> Option<Vec<u8>> {
        match self.encoding.is_some_and(|own| own.is_hexadecimal) {
            true => hexadecimal(&self.string()?),
            false => BASE64_STANDARD.decode(&*self.string()?).ok(),
        }
    }

    /// The bytes and the scale of a decimal that has the form `{"scale": 1, "value": "Dw=="}`.
    pub(super) fn with_own_scale(&self) -> Option<(Self, i32)> {
        let members = Members::of(self.json).ok().filter(|own| own.0.len() == 2)?;
        let bytes = members.get("value").filter(|json| json.starts_with('"'))?;
        let scale: i16 = members.get("scale")?.parse().ok()?;
        Some((self.part(bytes, self.encoding)?, scale.into()))
    }

    /// The digits and the scale of a decimal that is sent as bytes. Without a schema, it has this scale.
    pub(super) fn binary_decimal(&self, scale: Option<i32>) -> Option<(i256, i32)> {
        let (bytes, scale) = match self.json.starts_with('{') {
            true => self.with_own_scale()?,
            false => (*self, self.encoding.map_or(scale, |own| own.scale)?),
        };
        let bytes = bytes.bytes().filter(|own| (1..=32).contains(&own.len()))?;
        let mut all = [if bytes[0] < 0x80 { 0 } else { 0xff }; 32];
        all[32 - bytes.len()..].copy_from_slice(&bytes);
        Some((i256::from_be_bytes(all), scale))
    }

    /// Whether its schema or its form says that it is a decimal in bytes.
    pub(super) fn is_binary_decimal(&self) -> bool {
        match self.json.as_bytes().first() {
            Some(b'"') => self.encoding.is_some_and(|own| own.scale.is_some()),
            Some(b'{') => self.with_own_scale().is_some(),
            _ => false,
        }
    }

    /// The digits of a number at a scale, and whether they are exact. With `is_binary` it is sent as bytes.
    pub(super) fn scaled(&self, scale: i8, is_binary: bool) -> Option<(i128, bool)> {
        if !is_binary {
            let text = self.text().filter(|text| !text.contains([',', ' ']))?;
            return Number::parse(&text, Way::POINT)?.scaled(scale);
        }
        match self.binary_decimal(Some(scale.into()))? {
            (digits, own) if own == i32::from(scale) => Some((digits.to_i128()?, true)),
            (digits, own) => Number::parse(&spelled(digits, own), Way::POINT)?.scaled(scale),
        }
    }

    pub(super) fn days(&self) -> Option<i32> {
        let days = match self.string() {
            Some(text) => Date32Type::parse(text.trim_end_matches('Z'))?,
            None => self.json.parse().ok()?,
        };
        Date32Type::to_naive_date_opt(days).map(|_| days)
    }

    /// In nanoseconds since midnight. A number counts this unit.
    pub(super) fn time(&self, unit: TimeUnit) -> Option<i128> {
        let nanos = match self.string() {
            Some(text) => string_to_time_nanoseconds(text.trim_end_matches('Z'))
                .ok()?
                .into(),
            None => i128::from(self.json.parse::<i64>().ok()?) * nanos_in(unit),
        };
        (0..86_400 * nanos_in(TimeUnit::Second))
            .contains(&nanos)
            .then_some(nanos)
    }

    /// In nanoseconds since 1970. A number counts this unit.
    pub(super) fn timestamp(&self, unit: TimeUnit) -> Option<i128> {
        let second = nanos_in(TimeUnit::Second);
        let Some(text) = self.string() else {
            let nanos = i128::from(self.json.parse::<i64>().ok()?) * nanos_in(unit);
            let seconds = i64::try_from(nanos / second).ok()?;
            return chrono::DateTime::from_timestamp(seconds, 0).map(|_| nanos);
        };
        let moment = string_to_datetime(&Utc, &text).ok()?;
        Some(i128::from(moment.timestamp()) * second + i128::from(moment.timestamp_subsec_nanos()))
    }
}

pub(super) fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// A decimal as people write it.
pub(super) fn spelled(digits: i256, scale: i32) -> String {
    let (text, places) = (digits.to_string(), scale.unsigned_abs() as usize);
    let (sign, text) = text.split_at(usize::from(digits.is_negative()));
    if scale <= 0 {
        return format!("{sign}{text}{}", "0".repeat(places));
    }
    let text = format!("{text:0>width$}", width = places + 1);
    let (whole, fraction) = text.split_at(text.len() - places);
    format!("{sign}{whole}.{fraction}")
}

/// In quotes, and cut to a length that suits a message.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Cell::of_json(self.json, self.line) {
            Ok(Some(cell)) => cell.fmt(f),
            _ => f.write_str("a string with half of a surrogate pair"),
        }
    }
}
