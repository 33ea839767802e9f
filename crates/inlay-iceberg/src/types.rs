//! Iceberg's types as Arrow's, and back.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema, SchemaRef, TimeUnit};
use iceberg::spec::{
    FormatVersion, ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema,
    StructType, Type,
};
use inlay_parquet::OPAQUE;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::error::invalid;
use crate::{Error, Result};

/// The zone of every `timestamptz` column.
pub const UTC: &str = "+00:00";

const EXTENSION: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";

/// The key under which an Arrow field carries the comment for a new column.
pub const COMMENT: &str = "comment";

/// The key that marks the Arrow field of a new column whose type a user wrote out. Nanoseconds within
/// it are then kept or refused, where those of a query's column would become microseconds.
pub const DECLARED: &str = "inlay:declared";

/// Who an Arrow type is for. Both have the same shape, so the same arrays serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// For files: every field has its id, and says whether it is required.
    Stored,
    /// For queries: no ids, and nested fields are nullable. Equal SQL types are then equal Arrow
    /// types whichever table they come from, and no id leaks into an exported file.
    Queried,
}

/// Whether a column has a type within it that Inlay cannot read. Its Arrow type then means nothing.
pub fn is_unreadable(column: &Field) -> bool {
    column.metadata().contains_key(OPAQUE)
}

/// The Arrow schema of a table's rows.
pub fn arrow_schema(schema: &Schema, form: Form) -> Result<SchemaRef> {
    let fields = schema.as_struct().fields().iter().map(|column| {
        let field = match arrow_field(column, &column.name, form) {
            Err(Error::Unsupported(_)) => opaque_field(column, form),
            field => field?.with_nullable(!column.required),
        };
        // Views make the strings that queries work on much cheaper to read, filter and join.
        Ok(match field.data_type() {
            DataType::Utf8 => field.with_data_type(DataType::Utf8View),
            _ => field,
        })
    });
    Ok(Arc::new(ArrowSchema::new(
        fields.collect::<Result<Fields>>()?,
    )))
}

fn opaque_field(column: &NestedField, form: Form) -> Field {
    let is_nullable = form == Form::Queried || !column.required;
    let id = (form == Form::Stored)
        .then(|| (PARQUET_FIELD_ID_META_KEY.to_owned(), column.id.to_string()));
    let marks = id.into_iter().chain([(OPAQUE.to_owned(), String::new())]);
    Field::new(&column.name, DataType::LargeBinary, is_nullable).with_metadata(marks.collect())
}

pub(crate) fn arrow_field(field: &NestedField, name: &str, form: Form) -> Result<Field> {
    let data_type = match &*field.field_type {
        Type::Primitive(primitive) => arrow_type(primitive)?,
        Type::Struct(fields) => {
            let fields = fields
                .fields()
                .iter()
                .map(|child| arrow_field(child, &child.name, form));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        Type::List(list) => {
            DataType::List(Arc::new(arrow_field(&list.element_field, "item", form)?))
        }
        Type::Map(map) => {
            let key = arrow_field(&map.key_field, "key", form)?;
            map_type(key, arrow_field(&map.value_field, "value", form)?)
        }
        other => {
            return Err(Error::Unsupported(format!(
                "the type {other} of column {name}"
            )));
        }
    };
    let mut arrow = Field::new(name, data_type, form == Form::Queried || !field.required);
    if form == Form::Stored {
        arrow
            .metadata_mut()
            .insert(PARQUET_FIELD_ID_META_KEY.into(), field.id.to_string());
    }
    Ok(
        if *field.field_type == Type::Primitive(PrimitiveType::Uuid) {
            as_uuid(arrow)
        } else {
            arrow
        },
    )
}

/// The Arrow type of a map.
pub fn map_type(key: Field, value: Field) -> DataType {
    let pair = vec![
        key.with_name("key").with_nullable(false),
        value.with_name("value"),
    ];
    DataType::Map(
        Arc::new(Field::new("entries", DataType::Struct(pair.into()), false)),
        false,
    )
}

/// Makes a field one of UUIDs.
pub fn as_uuid(mut field: Field) -> Field {
    field.metadata_mut().insert(EXTENSION.into(), UUID.into());
    field.with_data_type(DataType::FixedSizeBinary(16))
}

/// Whether a field holds UUIDs.
pub fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some(UUID) && *field.data_type() == DataType::FixedSizeBinary(16)
}

/// The Arrow type of a primitive value.
pub fn arrow_type(primitive: &PrimitiveType) -> Result<DataType> {
    Ok(match primitive {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        &PrimitiveType::Decimal {
            precision: precision @ 1..=38,
            scale,
        } if scale <= precision => DataType::Decimal128(precision as u8, scale as i8),
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into())),
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        &PrimitiveType::Fixed(length @ 1..=0x7fff_ffff) => DataType::FixedSizeBinary(length as i32),
        PrimitiveType::Binary => DataType::Binary,
        other => return Err(Error::Unsupported(format!("the type {other}"))),
    })
}

/// Hands out field ids.
#[derive(Debug)]
pub(crate) struct FieldIds {
    last: i32,
    /// Whether a timestamp in nanoseconds stays one.
    keeps_nanos: bool,
}

impl FieldIds {
    /// Starts after the id `last`, for a table of this format.
    pub(crate) fn after(last: i32, format: FormatVersion) -> Self {
        Self {
            last,
            keeps_nanos: format >= FormatVersion::V3,
        }
    }

    /// The Iceberg fields for Arrow ones. Types that Iceberg lacks widen as in Spark.
    ///
    /// A field keeps the id of the one in `old` that has its name and can hold the same values.
    pub(crate) fn fields(
        &mut self,
        fields: &Fields,
        old: &[NestedFieldRef],
    ) -> Result<Vec<NestedFieldRef>> {
        let mut seen = HashSet::new();
        // Other engines match names in any case, and could not tell such columns apart.
        if let Some(twice) = fields
            .iter()
            .find(|field| !seen.insert(field.name().to_lowercase()))
        {
            return Err(invalid!("there are two columns named {}", twice.name()));
        }
        if fields.is_empty() || seen.contains("") {
            return Err(invalid!(
                "a table or a struct needs columns, and each needs a name"
            ));
        }
        (fields.iter())
            .map(|field| {
                let namesake = old.iter().find(|old| old.name == *field.name());
                self.field(field, field.name(), namesake)
            })
            .collect()
    }

    pub(crate) fn field(
        &mut self,
        field: &Field,
        name: &str,
        old: Option<&NestedFieldRef>,
    ) -> Result<NestedFieldRef> {
        if field.metadata().contains_key(DECLARED) && !self.keeps_nanos {
            let mut exact = Self {
                keeps_nanos: true,
                ..*self
            };
            return exact
                .field(field, name, old)
                .inspect(|_| self.last = exact.last);
        }
        let old_type = old.map(|old| &*old.field_type);
        let field_type = match (field.data_type(), old_type) {
            (DataType::Struct(fields), _) => {
                let old = if let Some(Type::Struct(old)) = old_type {
                    old.fields()
                } else {
                    &[]
                };
                Type::Struct(StructType::new(self.fields(fields, old)?))
            }
            (
                DataType::List(element)
                | DataType::LargeList(element)
                | DataType::FixedSizeList(element, _),
                _,
            ) => {
                let old = if let Some(Type::List(old)) = old_type {
                    Some(&old.element_field)
                } else {
                    None
                };
                Type::List(ListType::new(self.field(element, "element", old)?))
            }
            (DataType::Map(entries, _), _) => {
                let DataType::Struct(pair) = entries.data_type() else {
                    return Err(no_type(field));
                };
                let [key, value] = &pair[..] else {
                    return Err(no_type(field));
                };
                let old = if let Some(Type::Map(old)) = old_type {
                    Some(old)
                } else {
                    None
                };
                let key = self.field(
                    &(**key).clone().with_nullable(false),
                    "key",
                    old.map(|old| &old.key_field),
                )?;
                Type::Map(MapType::new(
                    key,
                    self.field(value, "value", old.map(|old| &old.value_field))?,
                ))
            }
            _ if is_uuid(field) => Type::Primitive(PrimitiveType::Uuid),
            (DataType::Timestamp(TimeUnit::Nanosecond, zone), _) if self.keeps_nanos => {
                Type::Primitive(match zone {
                    None => PrimitiveType::TimestampNs,
                    Some(_) => PrimitiveType::TimestamptzNs,
                })
            }
            (other, _) => Type::Primitive(primitive_type(other).ok_or_else(|| no_type(field))?),
        };
        let same_kind = |old: &&NestedFieldRef| match (&*old.field_type, &field_type) {
            (Type::Primitive(old), Type::Primitive(new)) => old == new || can_promote(old, new),
            (old, new) => std::mem::discriminant(old) == std::mem::discriminant(new),
        };
        let id = old.filter(same_kind).map_or_else(
            || {
                self.last += 1;
                self.last
            },
            |old| old.id,
        );
        let doc = field.metadata().get(COMMENT).cloned();
        // The files of earlier snapshots may lack the field.
        let unchanged = old.filter(|old| old.id == id && *old.field_type == field_type);
        let initial_default = unchanged.and_then(|old| old.initial_default.clone());
        Ok(Arc::new(NestedField {
            doc,
            initial_default,
            ..NestedField::new(id, name, field_type, !field.is_nullable())
        }))
    }
}

/// Whether a column's type may change like this without a rewrite of its files.
pub fn can_promote(from: &PrimitiveType, to: &PrimitiveType) -> bool {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    match (from, to) {
        (Int, Long) | (Float, Double) => true,
        (
            Decimal { precision, scale },
            Decimal {
                precision: wider,
                scale: same,
            },
        ) => wider > precision && scale == same,
        _ => false,
    }
}

/// The Iceberg type in which values of a primitive Arrow type are stored.
pub fn primitive_type(data_type: &DataType) -> Option<PrimitiveType> {
    use DataType as D;
    Some(match data_type {
        D::Boolean => PrimitiveType::Boolean,
        D::Int8 | D::Int16 | D::Int32 | D::UInt8 | D::UInt16 => PrimitiveType::Int,
        D::Int64 | D::UInt32 => PrimitiveType::Long,
        D::UInt64 => PrimitiveType::Decimal {
            precision: 20,
            scale: 0,
        },
        D::Float16 | D::Float32 => PrimitiveType::Float,
        D::Float64 => PrimitiveType::Double,
        &(D::Decimal32(p, s) | D::Decimal64(p, s) | D::Decimal128(p, s) | D::Decimal256(p, s)) => {
            // A negative scale stands for zeros before the point.
            let (whole, scale) = (i32::from(p) - i32::from(s), i32::from(s).max(0));
            let precision =
                Some(whole.max(0) + scale).filter(|digits| (1..=38).contains(digits))?;
            PrimitiveType::Decimal {
                precision: precision as u32,
                scale: scale as u32,
            }
        }
        D::Date32 | D::Date64 => PrimitiveType::Date,
        D::Time32(_) | D::Time64(_) => PrimitiveType::Time,
        D::Timestamp(_, None) => PrimitiveType::Timestamp,
        D::Timestamp(_, Some(_)) => PrimitiveType::Timestamptz,
        D::Utf8 | D::LargeUtf8 | D::Utf8View => PrimitiveType::String,
        D::Binary | D::LargeBinary | D::BinaryView => PrimitiveType::Binary,
        &D::FixedSizeBinary(length @ 1..) => PrimitiveType::Fixed(length as u64),
        D::Dictionary(_, values) => primitive_type(values)?,
        D::RunEndEncoded(_, values) => primitive_type(values.data_type())?,
        _ => return None,
    })
}

fn no_type(field: &Field) -> Error {
    let (name, data_type) = (field.name(), field.data_type());
    invalid!(
        "Iceberg has no type for column {name}, which is {data_type}; cast it to one that it has"
    )
}
