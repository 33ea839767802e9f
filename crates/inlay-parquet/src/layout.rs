//! How an Arrow schema is laid out as Parquet columns, by Iceberg's rules.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::{self, ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{
    ColumnDescPtr, ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr,
};

use crate::bounds::Order;
use crate::{Error, Result, WriteOptions};

/// The key that marks a top-level Arrow field as a column whose type is not known.
///
/// A splice keeps its pages and its Parquet type as the old file has them. New files leave it out.
pub const OPAQUE: &str = "inlay:unreadable";

/// The columns of the files to write, and how to encode them.
#[derive(Debug)]
pub struct Layout {
    pub(crate) arrow: SchemaRef,
    pub(crate) parquet: SchemaDescPtr,
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) options: WriteOptions,
}

/// One Parquet column: a primitive field, at any depth.
#[derive(Debug)]
pub(crate) struct Leaf {
    pub(crate) descriptor: ColumnDescPtr,
    pub(crate) field_id: i32,
    /// The index of the top-level Arrow column that holds the leaf.
    pub(crate) column: usize,
    /// The way from that column down to the leaf.
    pub(crate) path: Vec<Step>,
    /// The size of a value in memory, unless it varies.
    pub(crate) width: Option<usize>,
    pub(crate) order: Order,
    pub(crate) max_definition: u8,
    pub(crate) max_repetition: u8,
    /// Whether its values are encoded as differences.
    pub(crate) is_delta: bool,
}

/// A field on the way to a leaf, with the child to go on with if it is a struct or a map.
#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub(crate) nullable: bool,
    pub(crate) child: usize,
}

impl Layout {
    /// Lays out a schema in which every field, nested ones too, has a `PARQUET:field_id`.
    pub fn new(schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        Self::with_types(schema, options, &|leaf| leaf, &[])
    }

    /// Like [`Layout::new`], but `choose` may replace the Parquet type of each leaf, and an opaque
    /// column has the type of the one among `old_columns` with its id.
    pub(crate) fn with_types(
        arrow: SchemaRef,
        options: WriteOptions,
        choose: &dyn Fn(TypePtr) -> TypePtr,
        old_columns: &[TypePtr],
    ) -> Result<Self> {
        if options.page_rows == 0 || options.row_group_rows == 0 {
            return Err(Error::Invalid("a row limit cannot be zero".into()));
        }
        let (mut paths, mut fields, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for (column, field) in arrow.fields().iter().enumerate() {
            if !is_opaque(field) {
                fields.push(node(field, field.name(), &[], &mut paths, choose)?);
            } else if let Some(old) = old_columns.iter().find(|old| id(old) == field_id(field)) {
                if old.name() != field.name() && arrow.index_of(old.name()).is_ok() {
                    let what = format!(
                        "copying {} after another column took its name",
                        field.name()
                    );
                    return Err(Error::Unsupported(what));
                }
                paths.resize(paths.len() + count_leaves(old), Vec::new());
                fields.push(old.clone());
            }
            columns.resize(paths.len(), column);
        }
        let root = Type::group_type_builder("table").with_fields(fields);
        let parquet = Arc::new(SchemaDescriptor::new(Arc::new(root.build()?)));
        let mut leaves = Vec::new();
        for (i, (path, column)) in paths.into_iter().zip(columns).enumerate() {
            let mut leaf = Leaf::new(parquet.column(i), column, path)?;
            // Nothing is known of what its bytes mean, so no table may take its statistics.
            if is_opaque(arrow.field(column)) {
                leaf.field_id = -1;
            }
            leaf.is_delta = leaf.physical() == Physical::INT64
                && options.delta_columns.contains(&leaf.field_id);
            leaves.push(leaf);
        }
        Ok(Self {
            arrow,
            parquet,
            leaves,
            options,
        })
    }

    /// The schema of the rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.arrow
    }

    /// How pages and row groups are encoded.
    pub fn options(&self) -> &WriteOptions {
        &self.options
    }

    /// Makes sure that an array has the type of a top-level column.
    pub(crate) fn check(&self, column: usize, array: &dyn Array) -> Result<()> {
        let found = array.data_type();
        match self.arrow.fields().get(column) {
            Some(field)
                if is_opaque(field)
                    && (array.logical_null_count() < array.len() || !field.is_nullable()) =>
            {
                Err(opaque_value(field))
            }
            Some(field) if same_shape(field.data_type(), found) => Ok(()),
            Some(field) => {
                let (name, expected) = (field.name(), field.data_type());
                Err(Error::Invalid(format!(
                    "column {name} is {expected}, not {found}"
                )))
            }
            None => Err(Error::Invalid(format!("there is no column {column}"))),
        }
    }

    /// The indices of the leaves of one top-level column.
    pub(crate) fn leaves_of(&self, column: usize) -> std::ops::Range<usize> {
        let end_of = |column| self.leaves.partition_point(|leaf| leaf.column < column);
        end_of(column)..end_of(column + 1)
    }
}

impl Leaf {
    fn new(descriptor: ColumnDescPtr, column: usize, path: Vec<Step>) -> Result<Self> {
        if width(&descriptor) == Some(0) {
            return Err(Error::damaged("a column has values of no length"));
        }
        let level = |level: i16| {
            u8::try_from(level).map_err(|_| Error::Unsupported("nesting over 255 deep".into()))
        };
        Ok(Self {
            field_id: id(descriptor.self_type()).unwrap_or(-1),
            column,
            path,
            width: width(&descriptor),
            order: Order::of(&descriptor),
            max_definition: level(descriptor.max_def_level())?,
            max_repetition: level(descriptor.max_rep_level())?,
            is_delta: false,
            descriptor,
        })
    }

    /// A leaf as an old file has it. It serves to decode pages, but not to shred rows.
    pub(crate) fn of_file(footer: &ParquetMetaData, leaf: usize) -> Result<Self> {
        let schema = footer.file_metadata().schema_descr();
        Self::new(
            schema.column(leaf),
            schema.get_column_root_idx(leaf),
            Vec::new(),
        )
    }

    pub(crate) fn physical(&self) -> Physical {
        self.descriptor.physical_type()
    }

    pub(crate) fn name(&self) -> String {
        self.descriptor.path().string()
    }
}

/// The size of a value in memory, unless it varies.
pub(crate) fn width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        Physical::BOOLEAN => Some(1),
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(column.type_length() as usize),
        Physical::BYTE_ARRAY => None,
    }
}

pub(crate) fn id(node: &Type) -> Option<i32> {
    let info = node.get_basic_info();
    info.has_id().then(|| info.id())
}

pub(crate) fn is_opaque(field: &Field) -> bool {
    field.metadata().contains_key(OPAQUE)
}

pub(crate) fn opaque_value(column: &Field) -> Error {
    let name = column.name();
    Error::Unsupported(format!(
        "writing a value of the column {name}, whose type Inlay cannot read,"
    ))
}

fn count_leaves(node: &Type) -> usize {
    match node.is_primitive() {
        true => 1,
        false => node
            .get_fields()
            .iter()
            .map(|child| count_leaves(child))
            .sum(),
    }
}

pub(crate) fn is_unsigned(leaf: &Type) -> bool {
    use ConvertedType::{UINT_8, UINT_16, UINT_32, UINT_64};
    matches!(
        leaf.get_basic_info().converted_type(),
        UINT_8 | UINT_16 | UINT_32 | UINT_64
    )
}

pub(crate) fn time_unit(leaf: &Type) -> Option<basic::TimeUnit> {
    use ConvertedType::{TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS};
    let info = leaf.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Time(time)), _) => Some(time.unit),
        (Some(LogicalType::Timestamp(timestamp)), _) => Some(timestamp.unit),
        (_, TIME_MICROS | TIMESTAMP_MICROS) => Some(basic::TimeUnit::MICROS),
        (_, TIME_MILLIS | TIMESTAMP_MILLIS) => Some(basic::TimeUnit::MILLIS),
        _ => None,
    }
}

/// The field id that an Arrow field carries, if any.
pub fn field_id(field: &Field) -> Option<i32> {
    field
        .metadata()
        .get(PARQUET_FIELD_ID_META_KEY)?
        .parse()
        .ok()
}

/// Equality but for names, metadata, nullability and a narrower word for a decimal in `b`. Nulls are checked in the values.
fn same_shape(a: &DataType, b: &DataType) -> bool {
    match (a, b) {
        (DataType::List(a), DataType::List(b)) | (DataType::Map(a, _), DataType::Map(b, _)) => {
            same_shape(a.data_type(), b.data_type())
        }
        (DataType::Struct(a), DataType::Struct(b)) => {
            a.len() == b.len()
                && a.iter()
                    .zip(b)
                    .all(|(a, b)| same_shape(a.data_type(), b.data_type()))
        }
        (DataType::Decimal128(p, s), DataType::Decimal32(q, t) | DataType::Decimal64(q, t)) => {
            (p, s) == (q, t)
        }
        _ => a == b,
    }
}

fn node(
    field: &Field,
    name: &str,
    above: &[Step],
    paths: &mut Vec<Vec<Step>>,
    choose: &dyn Fn(TypePtr) -> TypePtr,
) -> Result<TypePtr> {
    let id = field_id(field)
        .ok_or_else(|| Error::Invalid(format!("field {} has no field id", field.name())))?;
    let nullable = field.is_nullable();
    let repetition = if nullable {
        Repetition::OPTIONAL
    } else {
        Repetition::REQUIRED
    };
    let to = |child| [above, &[Step { nullable, child }]].concat();
    let repeated = |name, fields| -> Result<_> {
        let group = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
        Ok(vec![Arc::new(group.with_fields(fields).build()?)])
    };
    let (logical, children) = match field.data_type() {
        DataType::Struct(fields) if !fields.is_empty() => {
            let children = (fields.iter().enumerate())
                .map(|(i, child)| node(child, child.name(), &to(i), paths, choose));
            (None, children.collect::<Result<_>>()?)
        }
        DataType::List(element) => {
            let element = node(element, "element", &to(0), paths, choose)?;
            (Some(LogicalType::List), repeated("list", vec![element])?)
        }
        DataType::Map(entries, _) => {
            let DataType::Struct(pair) = entries.data_type() else {
                return Err(Error::Invalid(format!("map {name} has no keys and values")));
            };
            let pair = (pair.iter().zip(["key", "value"]).enumerate())
                .map(|(i, (child, name))| node(child, name, &to(i), paths, choose));
            (
                Some(LogicalType::Map),
                repeated("key_value", pair.collect::<Result<_>>()?)?,
            )
        }
        _ => {
            paths.push(to(0));
            return Ok(choose(Arc::new(primitive(field, name, repetition, id)?)));
        }
    };
    let group = Type::group_type_builder(name)
        .with_repetition(repetition)
        .with_logical_type(logical)
        .with_id(Some(id));
    Ok(Arc::new(group.with_fields(children).build()?))
}

fn primitive(field: &Field, name: &str, repetition: Repetition, id: i32) -> Result<Type> {
    let of = |physical| Type::primitive_type_builder(name, physical);
    let logical = |physical, logical| of(physical).with_logical_type(Some(logical));
    let builder = match field.data_type() {
        DataType::Boolean => of(Physical::BOOLEAN),
        DataType::Int32 => of(Physical::INT32),
        DataType::Int64 => of(Physical::INT64),
        DataType::Float32 => of(Physical::FLOAT),
        DataType::Float64 => of(Physical::DOUBLE),
        DataType::Date32 => logical(Physical::INT32, LogicalType::Date),
        DataType::Time64(TimeUnit::Microsecond) => logical(
            Physical::INT64,
            LogicalType::time(false, basic::TimeUnit::MICROS),
        ),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let timestamp = LogicalType::timestamp(zone.is_some(), basic::TimeUnit::MICROS);
            logical(Physical::INT64, timestamp)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            let timestamp = LogicalType::timestamp(zone.is_some(), basic::TimeUnit::NANOS);
            logical(Physical::INT64, timestamp)
        }
        DataType::Utf8 | DataType::Utf8View => logical(Physical::BYTE_ARRAY, LogicalType::String),
        DataType::Binary | DataType::BinaryView => of(Physical::BYTE_ARRAY),
        DataType::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => {
            logical(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Uuid).with_length(16)
        }
        &DataType::FixedSizeBinary(length) if length > 0 => {
            of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(length)
        }
        &DataType::Decimal128(precision, scale) => {
            let (precision, scale) = (i32::from(precision), i32::from(scale));
            let builder = match precision {
                ..=9 => of(Physical::INT32),
                10..=18 => of(Physical::INT64),
                _ => of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(decimal_bytes(precision)),
            };
            (builder.with_logical_type(Some(LogicalType::decimal(scale, precision))))
                .with_precision(precision)
                .with_scale(scale)
        }
        other => {
            return Err(Error::Unsupported(format!(
                "the type {other} of column {name}"
            )));
        }
    };
    Ok(builder
        .with_repetition(repetition)
        .with_id(Some(id))
        .build()?)
}

/// The fewest bytes that hold every signed number of this many digits.
fn decimal_bytes(precision: i32) -> i32 {
    ((f64::from(precision) * 10f64.log2() + 1.0) / 8.0).ceil() as i32
}
