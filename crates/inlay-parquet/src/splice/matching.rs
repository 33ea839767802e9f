//! Decides which columns of the old file can lend their pages to the new one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::Rewrite;
use super::edits::Edits;
use crate::layout::{id, is_opaque, is_unsigned, time_unit};
use crate::page::codec::is_usable;
use crate::{Error, Fallback, Layout, Result, field_id};

/// Where one top-level column of the new file comes from.
#[derive(Debug, Clone)]
pub(super) enum ColumnSource {
    /// Each of its leaves has the levels and the physical type of this leaf of the old file.
    Leaves(Vec<usize>),
    /// It is decoded from this top-level column of the old file, or is new.
    Column(Option<usize>, Fallback),
}

/// A leaf's nodes that count towards its levels: optional ones by field id, repeated ones as `None`.
type Shape = Vec<Option<i32>>;

/// Returns the layout of the new file, and the source of each of its columns.
///
/// It is `wanted`, except where staying like the old file saves pages or a bloom filter: a decimal
/// keeps its physical type, and a column stays required or optional unless an edit makes it NULL.
pub(super) fn match_columns(
    footer: &ParquetMetaData,
    wanted: &Layout,
    edits: &Edits,
    rewrite: Rewrite,
) -> Result<(Layout, Vec<ColumnSource>)> {
    let old = footer.file_metadata().schema_descr();
    let old_columns = old.root_schema().get_fields();
    if !old_columns.iter().any(|column| id(column).is_some()) {
        return Err(Error::Unsupported(
            "editing a file without field ids".into(),
        ));
    }
    let places = old_columns.iter().enumerate().rev();
    let places: HashMap<_, _> = places.map(|(place, old)| (id(old), place)).collect();
    let old_column = |new: Option<i32>| places.get(&new).copied();
    let old_leaves: HashMap<i32, usize> = (0..old.num_columns())
        .filter_map(|leaf| Some((id(old.column(leaf).self_type())?, leaf)))
        .collect();
    let old_leaf = |new: &Type| old_leaves.get(&id(new)?).copied();
    let in_any_chunk = |leaf: usize, test: fn(&ColumnChunkMetaData) -> bool| {
        (footer.row_groups().iter()).any(|group| test(group.column(leaf)))
    };

    let keeps_pages = rewrite == Rewrite::Pages;
    let as_before = |(column, field): (usize, &FieldRef)| match old_column(field_id(field)) {
        Some(old)
            if keeps_pages
                && !edits.inherited.contains_key(&column)
                && (old_columns[old].is_optional() && field.is_nullable()
                    || !edits.sets_null(column)) =>
        {
            let was_optional = old_columns[old].is_optional();
            (**field).clone().with_nullable(was_optional)
        }
        _ => (**field).clone(),
    };
    let fields: Vec<_> = wanted
        .arrow
        .fields()
        .iter()
        .enumerate()
        .map(as_before)
        .collect();
    let mut options = wanted.options.clone();
    let filtered = (old_leaves.iter())
        .filter(|(_, leaf)| in_any_chunk(**leaf, |chunk| chunk.bloom_filter_offset().is_some()));
    options.bloom_filters.extend(filtered.map(|(id, _)| id));
    let layout = Layout::with_types(
        Arc::new(Schema::new(fields)),
        options,
        &|new| {
            let twin = old_leaf(&new).filter(|_| keeps_pages);
            let kept = twin.and_then(|leaf| as_old_decimal(&new, old.column(leaf).self_type()));
            kept.unwrap_or(new)
        },
        old_columns,
    )?;

    let (old_shapes, new_shapes) = (shapes(old), shapes(&layout.parquet));
    let twin = |leaf: usize| {
        let new = layout.leaves[leaf].descriptor.self_type();
        match old_leaf(new) {
            _ if !keeps_pages => Err(Fallback::Requested),
            None => Err(Fallback::Missing),
            Some(twin) if !stores_alike(old.column(twin).self_type(), new) => Err(Fallback::Type),
            Some(twin) if old_shapes[twin] != new_shapes[leaf] => Err(Fallback::Levels),
            Some(twin) if in_any_chunk(twin, |chunk| !is_usable(chunk.compression())) => {
                Err(Fallback::Codec)
            }
            Some(twin) => Ok(twin),
        }
    };
    let source = |(column, new): (usize, &FieldRef)| {
        let old_column = old_column(field_id(new));
        if is_opaque(new) {
            let is_within = |leaf: &usize| Some(old.get_column_root_idx(*leaf)) == old_column;
            return ColumnSource::Leaves((0..old.num_columns()).filter(is_within).collect());
        }
        match layout.leaves_of(column).map(twin).collect() {
            Ok(leaves) => ColumnSource::Leaves(leaves),
            Err(fallback) => ColumnSource::Column(old_column, fallback),
        }
    };
    let sources = layout
        .arrow
        .fields()
        .iter()
        .enumerate()
        .map(source)
        .collect();
    Ok((layout, sources))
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
    let scale = |leaf| decimal(leaf).map(|(_, scale)| scale);
    let traits = |leaf| {
        (
            Type::get_physical_type(leaf),
            length(leaf),
            scale(leaf),
            time_unit(leaf),
        )
    };
    !is_unsigned(old) && traits(old) == traits(new)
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
