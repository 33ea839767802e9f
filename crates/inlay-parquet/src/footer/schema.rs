//! The schema of a footer, with other names and ids, and with its lists in today's layout.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataBuilder};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::layout::id;
use crate::{Error, Result};

/// What a field is known by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    /// Its name.
    pub name: String,
    /// Its field id.
    pub id: Option<i32>,
    /// Whether it is to be marked as a string if it is plain bytes. Only then do readers check its UTF-8.
    pub is_text: bool,
}

/// A footer whose fields have the labels that `change` gives them, and which has `entries`, if
/// there are any, in place of its own keys and values.
///
/// `change` is called for each field, outermost first, with the old names on the way to it. Inside
/// lists and maps those are `element`, `key` and `value`.
pub fn relabel(
    footer: &ParquetMetaData,
    entries: Option<Vec<KeyValue>>,
    change: &mut dyn FnMut(&[&str], &mut Label),
) -> Result<ParquetMetaData> {
    let old = footer.file_metadata();
    let file = FileMetaData::new(
        old.version(),
        super::rows_of_groups(footer),
        old.created_by().map(str::to_owned),
        entries.or_else(|| old.key_value_metadata().cloned()),
        Arc::new(SchemaDescriptor::new(root(old.schema(), change)?)),
        old.column_orders().cloned(),
    );
    let footer = ParquetMetaDataBuilder::new(file)
        .set_row_groups(footer.row_groups().to_vec())
        .set_column_index(footer.column_index().cloned())
        .set_offset_index(footer.offset_index().cloned());
    Ok(footer.build())
}

pub(super) fn is_standard(footer: &ParquetMetaData) -> Result<bool> {
    let old = footer.file_metadata().schema();
    let is_flat = |field: &TypePtr| field.is_primitive() && !is_repeated(field);
    Ok(old.get_fields().iter().all(is_flat)
        || root(old, &mut |_, _| {})?.get_fields() == old.get_fields())
}

/// A footer for Arrow's reader, which is to go by the Parquet types alone.
///
/// INT96 is read as microseconds, since nanoseconds wrap around before 1677 and after 2262.
pub fn arrow_metadata(footer: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata> {
    fn in_micros(field: &FieldRef, leaves: &mut dyn Iterator<Item = Physical>) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|f| in_micros(f, leaves)).collect())
            }
            DataType::List(element) => DataType::List(in_micros(element, leaves)),
            DataType::Map(entries, sorted) => DataType::Map(in_micros(entries, leaves), *sorted),
            _ if leaves.next() == Some(Physical::INT96) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            _ => return field.clone(),
        };
        Arc::new((**field).clone().with_data_type(data_type))
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
    let mut leaves = (plain.parquet_schema().columns().iter()).map(|leaf| leaf.physical_type());
    if !leaves.clone().any(|leaf| leaf == Physical::INT96) {
        return Ok(plain);
    }
    let fields = plain.schema().fields().iter();
    let fields: Vec<_> = fields.map(|field| in_micros(field, &mut leaves)).collect();
    let options = options.with_schema(Arc::new(Schema::new(fields)));
    Ok(ArrowReaderMetadata::try_new(footer, options)?)
}

fn root(old: &Type, change: &mut dyn FnMut(&[&str], &mut Label)) -> Result<TypePtr> {
    let mut walk = Walk {
        path: Vec::new(),
        change,
    };
    let root = Type::group_type_builder(old.name()).with_fields(walk.fields(old)?);
    Ok(Arc::new(root.build()?))
}

struct Walk<'a, 'b> {
    path: Vec<&'a str>,
    change: &'b mut dyn FnMut(&[&str], &mut Label),
}

impl<'a> Walk<'a, '_> {
    fn fields(&mut self, group: &'a Type) -> Result<Vec<TypePtr>> {
        let fields = group.get_fields().iter();
        fields.map(|node| self.field(node, node.name())).collect()
    }

    fn field(&mut self, node: &'a Type, name: &'a str) -> Result<TypePtr> {
        let info = node.get_basic_info();
        if !info.has_repetition() {
            return Err(Error::damaged("a field has no repetition"));
        }
        self.labelled(name, id(node), |walk, label| match info.repetition() {
            // A repeated field on its own is a required list of required elements.
            Repetition::REPEATED => {
                let element = walk.element(node, None)?;
                collection(label, Repetition::REQUIRED, vec![element])
            }
            repetition => walk.value(node, label, repetition),
        })
    }

    fn element(&mut self, repeated: &'a Type, id: Option<i32>) -> Result<TypePtr> {
        self.labelled("element", id, |walk, label| {
            walk.value(repeated, label, Repetition::REQUIRED)
        })
    }

    fn labelled(
        &mut self,
        name: &'a str,
        id: Option<i32>,
        build: impl FnOnce(&mut Self, &Label) -> Result<Type>,
    ) -> Result<TypePtr> {
        self.path.push(name);
        let name = name.to_owned();
        let mut label = Label {
            name,
            id,
            is_text: false,
        };
        (self.change)(&self.path, &mut label);
        let node = build(self, &label)?;
        self.path.pop();
        Ok(Arc::new(node))
    }

    fn value(&mut self, node: &'a Type, label: &Label, repetition: Repetition) -> Result<Type> {
        use ConvertedType::{LIST, MAP, MAP_KEY_VALUE};
        let info = node.get_basic_info();
        let fields = match node {
            _ if label.is_text && is_plain_bytes(node) => {
                return Ok(
                    Type::primitive_type_builder(&label.name, Physical::BYTE_ARRAY)
                        .with_repetition(repetition)
                        .with_logical_type(Some(LogicalType::String))
                        .with_id(label.id)
                        .build()?,
                );
            }
            &Type::PrimitiveType {
                physical_type,
                type_length,
                scale,
                precision,
                ..
            } => {
                return Ok(Type::primitive_type_builder(&label.name, physical_type)
                    .with_length(type_length)
                    .with_precision(precision)
                    .with_scale(scale)
                    .with_repetition(repetition)
                    .with_converted_type(info.converted_type())
                    .with_logical_type(info.logical_type_ref().cloned())
                    .with_id(label.id)
                    .build()?);
            }
            Type::GroupType { fields, .. } => fields,
        };
        let inner = match (info.converted_type(), &fields[..]) {
            (LIST | MAP | MAP_KEY_VALUE, [repeated]) if is_repeated(repeated) => repeated,
            (LIST | MAP | MAP_KEY_VALUE, _) => {
                return Err(Error::damaged("a list or a map has no repeated field"));
            }
            _ => {
                let variant = info
                    .logical_type_ref()
                    .filter(|of| matches!(of, LogicalType::Variant { .. }));
                let group = Type::group_type_builder(&label.name)
                    .with_repetition(repetition)
                    .with_logical_type(variant.cloned());
                let group = group.with_id(label.id).with_fields(self.fields(node)?);
                return Ok(group.build()?);
            }
        };
        // These are the format's rules for telling a wrapper from an element that is a struct.
        let is_tuple = inner.name() == "array" || inner.name() == format!("{}_tuple", node.name());
        let parts = match inner.is_group().then(|| inner.get_fields()) {
            Some([key, value]) if info.converted_type() != LIST => {
                vec![self.field(key, "key")?, self.field(value, "value")?]
            }
            Some([element]) if !is_tuple || is_repeated(element) => {
                vec![self.field(element, "element")?]
            }
            _ => vec![self.element(inner, id(inner))?],
        };
        collection(label, repetition, parts)
    }
}

/// Whether a field holds bytes that the footer says nothing more about, as Impala's strings do.
pub fn is_plain_bytes(node: &Type) -> bool {
    node.is_primitive()
        && node.get_physical_type() == Physical::BYTE_ARRAY
        && node.get_basic_info().converted_type() == ConvertedType::NONE
}

fn is_repeated(node: &Type) -> bool {
    let info = node.get_basic_info();
    info.has_repetition() && info.repetition() == Repetition::REPEATED
}

/// A list of one part, or a map of two.
fn collection(label: &Label, repetition: Repetition, parts: Vec<TypePtr>) -> Result<Type> {
    let (logical, inner) = match parts.len() {
        1 => (LogicalType::List, "list"),
        _ => (LogicalType::Map, "key_value"),
    };
    let inner = Type::group_type_builder(inner).with_repetition(Repetition::REPEATED);
    Ok(Type::group_type_builder(&label.name)
        .with_repetition(repetition)
        .with_logical_type(Some(logical))
        .with_id(label.id)
        .with_fields(vec![Arc::new(inner.with_fields(parts).build()?)])
        .build()?)
}
