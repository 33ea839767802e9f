//! The names of types in SQL.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::common::plan_err;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    self, ArrayElemTypeDef, BinaryLength, ExactNumberInfo, TimezoneInfo,
};
use inlay_iceberg::types::{COMMENT, DECLARED, UTC, as_uuid, is_uuid, map_type};
use itertools::Itertools;

use crate::Result;
use crate::error::unsupported;
use crate::syntax::ast::ColumnDefinition;
use crate::syntax::quoted;

/// The name of the field that a CAST in the SQL text casts to. DataFusion's own casts have none.
pub(crate) const WRITTEN: &str = "cast";

/// Plans Iceberg's types, after any planner that the session already had.
#[derive(Debug)]
pub(crate) struct Types(pub(crate) Option<Arc<dyn TypePlanner>>);

impl TypePlanner for Types {
    fn plan_type_field(&self, sql: &ast::DataType) -> Result<Option<FieldRef>> {
        if let Some(first) = &self.0
            && let Some(field) = first.plan_type_field(sql)?
        {
            return Ok(Some(field));
        }
        // At the top level, a session's settings choose the Arrow type of strings.
        let is_known = own_spelling(sql, Use::Cast).is_none();
        let ours =
            plan(sql, Use::Cast)?.filter(|field| *field.data_type() != DataType::Utf8 || !is_known);
        Ok(ours.map(|field| Arc::new(field.with_name(WRITTEN))))
    }
}

/// The nullable, unnamed field of a type that a column can have.
pub(crate) fn column_type(sql: &ast::DataType) -> Result<Field> {
    plan(sql, Use::Column)?.map_or_else(
        || unsupported(format!("the type {sql} in an Iceberg table")),
        Ok,
    )
}

/// What a type is written for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Cast,
    Column,
}

/// Inlay's own spelling of what another engine calls a type. One that Iceberg lacks becomes the next larger.
fn own_spelling(sql: &ast::DataType, used: Use) -> Option<ast::DataType> {
    use ast::DataType as S;
    let digits = |precision| S::Decimal(ExactNumberInfo::Precision(precision));
    let timestamp = |digits, zone| S::Timestamp(Some(if digits > 6 { 9 } else { 6 }), zone);
    Some(match sql {
        S::Int16 | S::UTinyInt | S::UInt8 => S::SmallInt(None),
        S::Int32 | S::MediumInt(_) | S::USmallInt | S::UInt16 => S::Int(None),
        S::Int64 | S::UInt32 => S::BigInt(None),
        S::UBigInt | S::UInt64 => digits(20),
        S::HugeInt | S::Int128 => digits(38),
        S::Float32 => S::Real,
        S::Float64 => S::DoublePrecision,
        S::Character(_)
        | S::CharacterVarying(_)
        | S::CharVarying(_)
        | S::Nvarchar(_)
        | S::Clob(_) => S::Text,
        S::TinyText | S::MediumText | S::LongText | S::JSON | S::JSONB => S::Text,
        S::Bytes(_) | S::Varbinary(Some(BinaryLength::IntegerLength { .. })) | S::LongBlob => {
            S::Bytea
        }
        S::Custom(name, arguments) => {
            let numbers: Vec<u64> = arguments
                .iter()
                .map(|of| of.parse().ok())
                .collect::<Option<_>>()?;
            match (name.to_string().to_uppercase().as_str(), &numbers[..]) {
                ("BYTE" | "BYTEINT" | "INT1", []) => S::TinyInt(None),
                ("SHORT", []) => S::SmallInt(None),
                ("UINTEGER", []) => S::BigInt(None),
                ("NUMBER", []) => digits(38),
                ("NUMBER", &[precision]) => digits(precision),
                ("NUMBER", &[precision, scale]) => S::Decimal(ExactNumberInfo::PrecisionAndScale(
                    precision,
                    scale.try_into().ok()?,
                )),
                ("VARCHAR2" | "NVARCHAR2" | "NCHAR" | "BPCHAR", _) => S::Text,
                ("DATETIME2" | "TIMESTAMP_US", []) => timestamp(6, TimezoneInfo::None),
                ("TIMESTAMP_TZ" | "DATETIMEOFFSET", []) => timestamp(6, TimezoneInfo::Tz),
                ("TIMESTAMP_TZ" | "TIMESTAMP_LTZ", &[digits @ ..=9]) => {
                    timestamp(digits, TimezoneInfo::Tz)
                }
                ("TIMESTAMP_S" | "TIMESTAMP_MS", []) if used == Use::Column => {
                    timestamp(6, TimezoneInfo::None)
                }
                _ => return None,
            }
        }
        // A cast to the rest has a meaning of its own in DataFusion, or would not cut what it should.
        _ if used == Use::Cast => return None,
        S::TinyIntUnsigned(_) | S::SmallIntUnsigned(_) => S::Int(None),
        S::IntUnsigned(_) | S::IntegerUnsigned(_) => S::BigInt(None),
        S::BigIntUnsigned(_) => digits(20),
        S::Timestamp(Some(digits @ ..=9), zone) => timestamp(*digits, *zone),
        S::TimestampNtz(Some(digits @ ..=9)) | S::Datetime(Some(digits @ ..=9)) => {
            timestamp(*digits, TimezoneInfo::None)
        }
        S::Time(Some(..=6), zone) => S::Time(None, *zone),
        _ => return None,
    })
}

fn plan(sql: &ast::DataType, used: Use) -> Result<Option<Field>> {
    use ast::DataType as S;
    let (plan, own) = (|sql: &S| plan(sql, used), own_spelling(sql, used));
    let sql = own.as_ref().unwrap_or(sql);
    let inner = |sql: &S| match plan(sql)? {
        None if matches!(sql, S::Interval { .. }) => {
            let interval = DataType::Interval(IntervalUnit::MonthDayNano);
            Ok(Field::new("", interval, true))
        }
        found => found.map_or_else(|| unsupported(format!("the type {sql} inside another")), Ok),
    };
    let timestamp =
        |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
    let nanos =
        |zone: Option<&str>| DataType::Timestamp(TimeUnit::Nanosecond, zone.map(Into::into));
    let data_type = match sql {
        S::Boolean | S::Bool => DataType::Boolean,
        S::TinyInt(_) => DataType::Int8,
        S::SmallInt(_) | S::Int2(_) => DataType::Int16,
        S::Int(_) | S::Integer(_) | S::Int4(_) => DataType::Int32,
        S::BigInt(_) | S::Int8(_) => DataType::Int64,
        S::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(..=24))
        | S::Real
        | S::Float4 => DataType::Float32,
        S::Float(ExactNumberInfo::Precision(_))
        | S::Double(ExactNumberInfo::None)
        | S::DoublePrecision
        | S::Float8 => DataType::Float64,
        S::Decimal(digits) | S::Numeric(digits) | S::Dec(digits) => match *digits {
            ExactNumberInfo::None => DataType::Decimal128(38, 10),
            ExactNumberInfo::Precision(precision @ 1..=38) => {
                DataType::Decimal128(precision as u8, 0)
            }
            ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale)
                if (0..=precision as i64).contains(&scale) =>
            {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => return Ok(None),
        },
        S::Date => DataType::Date32,
        S::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            DataType::Time64(TimeUnit::Microsecond)
        }
        S::Timestamp(None | Some(6), TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
            timestamp(Some(UTC))
        }
        S::Timestamp(None | Some(6), _)
        | S::TimestampNtz(None | Some(6))
        | S::Datetime(None | Some(6)) => timestamp(None),
        S::Timestamp(Some(9), TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => nanos(Some(UTC)),
        S::Timestamp(Some(9), _) | S::TimestampNtz(Some(9)) => nanos(None),
        S::String(_) | S::Text | S::Varchar(_) | S::Char(_) => DataType::Utf8,
        S::Binary(None)
        | S::Varbinary(None | Some(BinaryLength::Max))
        | S::Blob(None)
        | S::Bytea => DataType::Binary,
        S::Binary(Some(length)) => fixed(&length.to_string())?,
        S::Uuid => return Ok(Some(as_uuid(Field::new("", DataType::Null, true)))),
        S::Array(
            ArrayElemTypeDef::AngleBracket(element)
            | ArrayElemTypeDef::SquareBracket(element, None),
        ) => {
            let Some(element) = plan(element)? else {
                return Ok(None);
            };
            DataType::List(Arc::new(element.with_name(Field::LIST_FIELD_DEFAULT_NAME)))
        }
        S::Map(key, value) => map_type(inner(key)?, inner(value)?),
        S::Struct(fields, _) => {
            let mut planned = Vec::new();
            for (i, field) in fields.iter().enumerate() {
                let (Some(of_type), None) = (plan(&field.field_type)?, &field.options) else {
                    return Ok(None);
                };
                let name = field.field_name.as_ref().map(|name| name.value.clone());
                planned.push(of_type.with_name(name.unwrap_or(format!("c{i}"))));
            }
            DataType::Struct(planned.into())
        }
        S::Custom(name, arguments) => {
            match (name.to_string().to_uppercase().as_str(), &arguments[..]) {
                ("LONG", []) => DataType::Int64,
                ("TIMESTAMP_LTZ", []) => timestamp(Some(UTC)),
                ("TIMESTAMP_NS", []) => nanos(None),
                ("TIMESTAMPTZ_NS", []) => nanos(Some(UTC)),
                ("FIXED", [length]) => fixed(length)?,
                _ => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(Field::new("", data_type, true)))
}

fn fixed(length: &str) -> Result<DataType> {
    match length.parse() {
        Ok(length @ 1..=0x10_0000) => Ok(DataType::FixedSizeBinary(length)),
        _ => plan_err!("a fixed length must be from 1 to 1048576 bytes, not {length}"),
    }
}

/// A field's type as a user would write it, such as `ARRAY<STRING>`.
pub fn sql_type(field: &Field) -> String {
    spelled(field, false)
}

/// The same, but with `shows_nanos` it tells the timestamps of format 3 from the others.
pub(crate) fn spelled(field: &Field, shows_nanos: bool) -> String {
    let sql_type = |field: &Field| spelled(field, shows_nanos);
    let name = match field.data_type() {
        _ if is_uuid(field) => "UUID",
        _ if inlay_iceberg::types::is_unreadable(field) => "UNKNOWN",
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INT",
        DataType::Int64 => "BIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Date32 => "DATE",
        DataType::Time64(_) | DataType::Time32(_) => "TIME",
        DataType::Timestamp(TimeUnit::Nanosecond, None) if shows_nanos => "TIMESTAMP_NS",
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) if shows_nanos => "TIMESTAMPTZ_NS",
        DataType::Timestamp(_, None) => "TIMESTAMP",
        DataType::Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        DataType::Interval(_) => "INTERVAL",
        DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => "STRING",
        DataType::Binary | DataType::BinaryView | DataType::LargeBinary => "BINARY",
        DataType::FixedSizeBinary(length) => return format!("BINARY({length})"),
        DataType::Decimal128(precision, scale) => return format!("DECIMAL({precision}, {scale})"),
        DataType::List(element) | DataType::LargeList(element) => {
            return format!("ARRAY<{}>", sql_type(element));
        }
        DataType::Map(entries, _) => {
            let DataType::Struct(pair) = entries.data_type() else {
                return field.data_type().to_string();
            };
            let mut sides = pair.iter().map(|side| sql_type(side));
            return format!("MAP<{}>", sides.join(", "));
        }
        DataType::Struct(fields) => {
            let spell = |field: &FieldRef| format!("{} {}", quoted(field.name()), sql_type(field));
            return format!("STRUCT<{}>", fields.iter().map(spell).join(", "));
        }
        other => return other.to_string(),
    };
    name.to_owned()
}

/// A field that takes NULL at every depth, and has no metadata but its being a UUID.
pub(crate) fn optional(field: &Field) -> Field {
    let inner = |field: &FieldRef| FieldRef::new(optional(field));
    let data_type = match field.data_type() {
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => DataType::List(inner(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                map_type(optional(&pair[0]), optional(&pair[1]))
            }
            _ => field.data_type().clone(),
        },
        other => other.clone(),
    };
    let plain = Field::new(field.name(), data_type, true);
    if is_uuid(field) {
        as_uuid(plain)
    } else {
        plain
    }
}

/// The field of a column that a statement defines.
pub(crate) fn field(column: &ColumnDefinition) -> Result<Field> {
    let name = column.path.last().map_or("", |name| &name.value);
    let mut field = column_type(&column.data_type)?
        .with_name(name)
        .with_nullable(!column.required);
    field
        .metadata_mut()
        .insert(DECLARED.to_owned(), String::new());
    if let Some(comment) = column.comment.clone() {
        field.metadata_mut().insert(COMMENT.to_owned(), comment);
    }
    Ok(field)
}

/// The type with each field that is directly within it changed: a struct's fields, a list's element or a map's entries.
pub(crate) fn map_children(of: &DataType, change: impl Fn(&Field) -> Field) -> DataType {
    let change = |field: &FieldRef| Arc::new(change(field));
    match of {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(change).collect()),
        DataType::List(element) => DataType::List(change(element)),
        DataType::LargeList(element) => DataType::LargeList(change(element)),
        DataType::Map(entries, sorted) => DataType::Map(change(entries), *sorted),
        other => other.clone(),
    }
}
