//! Gives the rows of one file the columns that all files have together.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    UInt32Array, UnionArray, new_null_array,
};
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use datafusion::common::exec_err;
use inlay_iceberg::hive::Folder;

use super::input::Input;
use super::union::{is_union, namesake};
use crate::semantics::convert::{convert, with_elements};
use crate::{Result, error_message};

/// The columns of `wanted`, which are some of `all`.
pub(super) fn conform(
    file: &Input,
    batch: &RecordBatch,
    all: &Fields,
    wanted: &SchemaRef,
) -> Result<RecordBatch> {
    let (own, rows) = (batch.schema_ref().fields(), batch.num_rows());
    let column = |to: &Field| match (namesake(to.name(), own, all), file.folder_of(to.name())) {
        (Some(place), _) => array(batch.column(place), &own[place], to),
        (None, Some(folder)) => of_folder(folder, to, rows),
        (None, None) => Ok(new_null_array(to.data_type(), rows)),
    };
    let columns = wanted.fields().iter().map(|to| {
        column(to).map_err(|cause| {
            file.failure(format_args!(
                "column {}: {}",
                to.name(),
                error_message(&cause)
            ))
        })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        wanted.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

/// The value that a folder gives a column, for each row.
pub(super) fn of_folder(folder: &Folder, to: &Field, rows: usize) -> Result<ArrayRef> {
    let texts: ArrayRef = Arc::new(StringArray::from(vec![folder.value.as_deref(); rows]));
    convert(&texts, &Field::new("", DataType::Utf8, true), to)
}

/// Like [`convert`], but a field that a struct lacks is NULL, and a union gives up its branches.
fn array(values: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    Ok(match (values.data_type(), to.data_type()) {
        (own, wanted) if own == wanted => values.clone(),
        (DataType::Union(..), _) => branches(values.as_union(), to)?,
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let columns = wanted
                .iter()
                .map(|to| match namesake(to.name(), own, wanted) {
                    Some(place) => array(values.as_struct().column(place), &own[place], to),
                    None => Ok(new_null_array(to.data_type(), values.len())),
                });
            Arc::new(StructArray::try_new(
                wanted.clone(),
                columns.collect::<Result<_>>()?,
                nulls,
            )?)
        }
        _ if let Some(collection) = with_elements(values, from, to, &array)? => collection,
        _ => convert(values, from, to)?,
    })
}

fn branches(union: &UnionArray, to: &Field) -> Result<ArrayRef> {
    let rows = || (0..union.len()).map(|row| (union.type_id(row), union.value_offset(row)));
    let all = union.fields();
    if let DataType::Struct(members) = to.data_type()
        && is_union(members)
    {
        let with_values = all
            .iter()
            .filter(|(_, branch)| !branch.data_type().is_null());
        let columns = with_values.zip(members).map(|((id, branch), member)| {
            let places: UInt32Array = rows()
                .map(|(own, at)| (own == id).then_some(at as u32))
                .collect();
            array(&take(union.child(id), &places, None)?, branch, member)
        });
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let absent = members[columns.len()..].iter();
        columns.extend(absent.map(|member| new_null_array(member.data_type(), union.len())));
        return Ok(Arc::new(StructArray::try_new(
            members.clone(),
            columns,
            union.logical_nulls(),
        )?));
    }
    let children = all
        .iter()
        .map(|(id, branch)| exactly(union.child(id), branch, to));
    let children = children.collect::<Result<Vec<_>>>()?;
    let child = |id| {
        all.iter()
            .position(|(own, _)| own == id)
            .unwrap_or_default()
    };
    let places: Vec<_> = rows().map(|(id, at)| (child(id), at)).collect();
    Ok(interleave(
        &Vec::from_iter(children.iter().map(AsRef::as_ref)),
        &places,
    )?)
}

/// Like [`array`], but a number must not lose digits to a float.
fn exactly(values: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    let (own, converted) = (values.data_type(), array(values, from, to)?);
    if to.data_type().is_floating()
        && own.is_numeric()
        && !own.is_floating()
        && &convert(&converted, to, from)? != values
    {
        return exec_err!("its union has floats, and a number with more digits than a float keeps");
    }
    Ok(converted)
}
