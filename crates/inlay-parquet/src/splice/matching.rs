//! Decides which columns of the old file can lend their pages to the new one.

use std::collections::HashMap;
use std::sync::Arc;

use parquet::basic::{
    Compression, ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical,
};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::{Error, Layout, Result};

/// Where one top-level column of the new file comes from.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    /// Each of its leaves has the levels and the physical type of this leaf of the old file.
    Leaves(Vec<usize>),
    /// It is decoded from this top-level column of the old file, or is new.
    Column(Option<usize>),
}

/// A leaf's nodes that count towards its levels: optional ones by field id, repeated ones as `None`.
type Shape = Vec<Option<i32>>;

/// Returns the layout of the new file, and the origin of each of its columns.
///
/// It is `wanted`, except that a decimal stays in the physical type that the old file gave it.
pub(super) fn match_columns(
    footer: &ParquetMetaData,
    wanted: &Layout,
    keep_pages: bool,
) -> Result<(Layout, Vec<Origin>)> {
    let old = footer.file_metadata().schema_descr();
    let old_columns = old.root_schema().get_fields();
    if !old_columns.iter().any(|column| id(column).is_some()) {
        return Err(Error::Unsupported(
            "editing a file without field ids".into(),
        ));
    }
    let old_leaves: HashMap<i32, usize> = (0..old.num_columns())
        .filter_map(|leaf| Some((id(old.column(leaf).self_type())?, leaf)))
        .filter(|&(_, leaf)| keep_pages && has_usable_codec(footer, leaf))
        .collect();
    let old_leaf = |new: &Type| old_leaves.get(&id(new)?).copied();

    let layout = Layout::with_leaf_types(wanted.arrow.clone(), wanted.options.clone(), &|new| {
        let kept =
            old_leaf(&new).and_then(|leaf| as_old_decimal(&new, old.column(leaf).self_type()));
        kept.unwrap_or(new)
    })?;

    let (old_shapes, new_shapes) = (shapes(old), shapes(&layout.parquet));
    let twin = |leaf: usize| {
        let new = layout.leaves[leaf].descriptor.self_type();
        old_leaf(new).filter(|&twin| {
            old_shapes[twin] == new_shapes[leaf] && stores_alike(old.column(twin).self_type(), new)
        })
    };
    let origins = (layout.parquet.root_schema().get_fields().iter().enumerate())
        .map(
            |(column, new)| match layout.leaves_of(column).map(twin).collect() {
                Some(leaves) => Origin::Leaves(leaves),
                None => Origin::Column(old_columns.iter().position(|old| id(old) == id(new))),
            },
        )
        .collect();
    Ok((layout, origins))
}

fn id(node: &Type) -> Option<i32> {
    let info = node.get_basic_info();
    info.has_id().then(|| info.id())
}

fn has_usable_codec(footer: &ParquetMetaData, leaf: usize) -> bool {
    (footer.row_groups().iter()).all(|group| {
        !matches!(
            group.column(leaf).compression(),
            Compression::LZ4 | Compression::LZO
        )
    })
}

fn shapes(schema: &SchemaDescriptor) -> Vec<Shape> {
    fn visit(node: &Type, mut shape: Shape, out: &mut Vec<Shape>) {
        match node.get_basic_info().repetition() {
            Repetition::REQUIRED => {}
            Repetition::OPTIONAL => shape.push(id(node).or(Some(-1))),
            Repetition::REPEATED => shape.push(None),
        }
        if node.is_primitive() {
            out.push(shape);
        } else {
            node.get_fields()
                .iter()
                .for_each(|child| visit(child, shape.clone(), out));
        }
    }
    let mut out = Vec::new();
    schema
        .root_schema()
        .get_fields()
        .iter()
        .for_each(|column| visit(column, Vec::new(), &mut out));
    out
}

fn length(leaf: &Type) -> i32 {
    match leaf {
        Type::PrimitiveType {
            physical_type: Physical::FIXED_LEN_BYTE_ARRAY,
            type_length,
            ..
        } => *type_length,
        _ => -1,
    }
}

fn decimal(leaf: &Type) -> Option<(i32, i32)> {
    (leaf.get_basic_info().converted_type() == ConvertedType::DECIMAL)
        .then(|| (leaf.get_precision(), leaf.get_scale()))
}

/// Whether the same bytes mean the same value, and sort the same way, in both leaves.
fn stores_alike(old: &Type, new: &Type) -> bool {
    let unit = |leaf: &Type| {
        let info = leaf.get_basic_info();
        match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Time(time)), _) => Some(time.unit),
            (Some(LogicalType::Timestamp(timestamp)), _) => Some(timestamp.unit),
            (_, ConvertedType::TIME_MICROS | ConvertedType::TIMESTAMP_MICROS) => {
                Some(TimeUnit::MICROS)
            }
            (_, ConvertedType::TIME_MILLIS | ConvertedType::TIMESTAMP_MILLIS) => {
                Some(TimeUnit::MILLIS)
            }
            _ => None,
        }
    };
    let is_unsigned = matches!(
        old.get_basic_info().converted_type(),
        ConvertedType::UINT_8
            | ConvertedType::UINT_16
            | ConvertedType::UINT_32
            | ConvertedType::UINT_64
    );
    let scale = |leaf| decimal(leaf).map(|(_, scale)| scale);
    let traits = |leaf| {
        (
            Type::get_physical_type(leaf),
            length(leaf),
            scale(leaf),
            unit(leaf),
        )
    };
    !is_unsigned && traits(old) == traits(new)
}

/// The decimal `new` in the physical type of `old`, if that holds all its digits.
fn as_old_decimal(new: &Type, old: &Type) -> Option<TypePtr> {
    let ((precision, scale), _) = (decimal(new)?, decimal(old).filter(|_| length(old) <= 16)?);
    let info = new.get_basic_info();
    let kept = Type::primitive_type_builder(info.name(), old.get_physical_type())
        .with_length(length(old))
        .with_logical_type(info.logical_type_ref().cloned())
        .with_precision(precision)
        .with_scale(scale)
        .with_repetition(info.repetition())
        .with_id(id(new));
    kept.build().ok().map(Arc::new)
}
