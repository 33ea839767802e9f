//! What a schema of Kafka Connect or of Avro says about a value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::TimeUnit::{self, Microsecond, Millisecond, Nanosecond};
use arrow::datatypes::{DataType, Field};
use serde::Deserialize;

use super::types::OPEN_DECIMAL;
use crate::read::json::without_position;

#[derive(Debug, Clone)]
pub(super) struct Encoding {
    /// Its name, and the type that it is read as unless the user gives another.
    pub(super) field: Field,
    /// Whether that type may be too narrow, so that the target's is a better choice.
    pub(super) is_open: bool,
    /// What a time or a timestamp counts.
    pub(super) unit: Option<TimeUnit>,
    /// That of a decimal, unless each value has its own.
    pub(super) scale: Option<i32>,
    /// Whether bytes are in hexadecimal, and not in base64.
    pub(super) is_hexadecimal: bool,
    /// The fields of a struct, the element of an array, or the key and the value of a map.
    pub(super) parts: Vec<Encoding>,
}

/// A schema as Kafka Connect's JSON converter writes it.
#[derive(Deserialize)]
struct Connect {
    r#type: String,
    #[serde(default)]
    name: Option<String>,
    #[serde(default)]
    field: String,
    #[serde(default)]
    parameters: HashMap<String, serde_json::Value>,
    #[serde(default)]
    fields: Vec<Connect>,
    items: Option<Box<Connect>>,
    keys: Option<Box<Connect>>,
    values: Option<Box<Connect>>,
}

impl Default for Encoding {
    fn default() -> Self {
        Self::of(DataType::Null)
    }
}

impl Encoding {
    fn of(data_type: DataType) -> Self {
        Self {
            field: Field::new("", data_type, true),
            is_open: false,
            unit: None,
            scale: None,
            is_hexadecimal: false,
            parts: Vec::new(),
        }
    }

    pub(super) fn member(&self, name: &str) -> Option<&Self> {
        self.parts.iter().find(|part| part.field.name() == name)
    }

    /// That of the rows in the schema of a whole event.
    pub(super) fn of_envelope(schema: &str) -> Result<Self, String> {
        let envelope: Connect = serde_json::from_str(schema).map_err(|cause| {
            let cause = without_position(&cause);
            format!("its schema is not one of Kafka Connect: {cause}")
        })?;
        let mut rows = (envelope.fields.iter()).filter(|own| own.field == "after");
        rows.next().map_or(Ok(Self::default()), Self::of_connect)
    }

    fn of_connect(schema: &Connect) -> Result<Self, String> {
        let name = schema.name.as_deref().unwrap_or_default();
        let part = |part: &Option<Box<Connect>>| match part {
            Some(part) => Self::of_connect(part),
            None => Err(format!("the schema of {} is not whole", schema.field)),
        };
        let parameter = |key: &str| {
            let text = schema.parameters.get(key)?.to_string();
            text.trim_matches('"').parse::<i16>().ok().map(i32::from)
        };
        let found = match &*schema.r#type {
            _ if let Some(named) = Self::of_name(name) => named,
            "bytes" if name == "org.apache.kafka.connect.data.Decimal" => Self::decimal(
                parameter("connect.decimal.precision"),
                parameter("scale").ok_or(format!("the decimal {} has no scale", schema.field))?,
            ),
            "boolean" => Self::of(DataType::Boolean),
            "int8" | "int16" | "int32" => Self::of(DataType::Int32),
            "int64" => Self::of(DataType::Int64),
            "float" | "float32" => Self::of(DataType::Float32),
            "double" | "float64" => Self::of(DataType::Float64),
            "string" => Self::of(DataType::Utf8),
            "bytes" => Self::of(DataType::Binary),
            "array" => Self::list(part(&schema.items)?),
            "map" => Self::map(part(&schema.keys)?, part(&schema.values)?),
            "struct" => {
                let parts = schema.fields.iter().map(Self::of_connect);
                Self::record(parts.collect::<Result<_, _>>()?)
            }
            other => return Err(format!("its schema has the unknown type {other:?}")),
        };
        Ok(found.named(&schema.field))
    }

    /// That of a field of Avro's records, as this crate prints it in JSON.
    pub(super) fn of_avro(field: &Field) -> Result<Self, String> {
        let note = |key: &str| field.metadata().get(key).map(|own| own.trim_matches('"'));
        let name = note("connect.name")
            .or(note("avro.name"))
            .unwrap_or_default();
        let found = match field.data_type() {
            _ if let Some(named) = Self::of_name(name) => named,
            &DataType::Decimal32(precision, scale)
            | &DataType::Decimal64(precision, scale)
            | &DataType::Decimal128(precision, scale)
            | &DataType::Decimal256(precision, scale) => {
                Self::decimal(Some(precision.into()), scale.into())
            }
            DataType::FixedSizeBinary(_) if field.extension_type_name() == Some(UUID) => {
                Self::uuid()
            }
            DataType::FixedSizeBinary(_) => Self::of(DataType::Binary),
            DataType::Time32(_) => Self::of(DataType::Time64(Microsecond)),
            DataType::Timestamp(unit, zone) => {
                Self::of(DataType::Timestamp(Microsecond.max(*unit), zone.clone()))
            }
            DataType::Dictionary(..) => Self::of(DataType::Utf8),
            DataType::List(element) => Self::list(Self::of_avro(element)?),
            DataType::Map(entries, _) if let [key, value] = &Self::of_avro(entries)?.parts[..] => {
                Self::map(key.clone(), value.clone())
            }
            DataType::Struct(fields) => {
                let parts = fields.iter().map(|field| Self::of_avro(field));
                Self::record(parts.collect::<Result<_, _>>()?)
            }
            DataType::Union(..) => {
                return Err(format!(
                    "{} is a union of several types, which Debezium never writes; read it with read_avro",
                    field.name()
                ));
            }
            plain => Self::of(plain.clone()),
        };
        Ok(Self {
            is_hexadecimal: true,
            ..found.named(field.name())
        })
    }

    /// The meaning that a name adds to a plain type. With any other name, the plain type is right.
    fn of_name(name: &str) -> Option<Self> {
        let counting = |unit, data_type| Self {
            unit: Some(unit),
            ..Self::of(data_type)
        };
        let (time, timestamp) = (
            DataType::Time64(Microsecond),
            DataType::Timestamp(Microsecond, None),
        );
        let mut known = [
            "io.debezium.time.",
            "io.debezium.data.",
            "org.apache.kafka.connect.data.",
        ]
        .into_iter();
        let short = known.find_map(|package| name.strip_prefix(package));
        Some(
            match short.or((name == "VariableScaleDecimal").then_some(name))? {
                "Date" | "IsoDate" => Self::of(DataType::Date32),
                "Time" => counting(Millisecond, time),
                "MicroTime" | "IsoTime" => counting(Microsecond, time),
                "NanoTime" => counting(Nanosecond, time),
                "Timestamp" => counting(Millisecond, timestamp),
                "MicroTimestamp" | "IsoTimestamp" => counting(Microsecond, timestamp),
                "NanoTimestamp" => counting(Nanosecond, DataType::Timestamp(Nanosecond, None)),
                "ZonedTimestamp" => {
                    Self::of(DataType::Timestamp(Microsecond, Some("+00:00".into())))
                }
                "Uuid" => Self::uuid(),
                "VariableScaleDecimal" => Self {
                    is_open: true,
                    ..Self::of(OPEN_DECIMAL)
                },
                _ => return None,
            },
        )
    }

    fn decimal(precision: Option<i32>, scale: i32) -> Self {
        // Oracle's NUMBER(5, -2) has seven digits.
        let digits = precision.map_or(i32::MAX, |digits| (digits - scale.min(0)).max(scale));
        Self {
            scale: Some(scale),
            is_open: digits > 38,
            ..Self::of(DataType::Decimal128(
                digits.clamp(1, 38) as u8,
                scale.clamp(0, 38) as i8,
            ))
        }
    }

    fn uuid() -> Self {
        let mut uuid = Self::of(DataType::FixedSizeBinary(16));
        let extension = "ARROW:extension:name".to_owned();
        uuid.field.metadata_mut().insert(extension, UUID.into());
        uuid
    }

    fn list(element: Self) -> Self {
        let element = element.named(Field::LIST_FIELD_DEFAULT_NAME);
        Self::nested(
            DataType::List(Arc::new(element.field.clone())),
            vec![element],
        )
    }

    fn map(key: Self, value: Self) -> Self {
        let (key, value) = (key.named("key"), value.named("value"));
        let pair = vec![key.field.clone().with_nullable(false), value.field.clone()];
        let entries = Arc::new(Field::new_struct("entries", pair, false));
        Self::nested(DataType::Map(entries, false), vec![key, value])
    }

    fn record(parts: Vec<Self>) -> Self {
        let fields = parts.iter().map(|part| part.field.clone()).collect();
        Self::nested(DataType::Struct(fields), parts)
    }

    fn nested(data_type: DataType, parts: Vec<Self>) -> Self {
        Self {
            is_open: parts.iter().any(|part| part.is_open),
            parts,
            ..Self::of(data_type)
        }
    }

    fn named(mut self, name: &str) -> Self {
        self.field.set_name(name);
        self
    }
}

/// The name of Arrow's extension type.
pub(super) const UUID: &str = "arrow.uuid";
