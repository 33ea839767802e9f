//! How a statement keeps to the memory limit.
//!
//! - [`Part`] names the parts of a write, which run at the same time, and gives each its share.
//! - [`bounded`] makes a finished plan keep the limit. It sizes batches by the [`widths`] of their rows,
//!   and puts a [`stand_in`] in the place of each node that must run differently.
//! - [`sort`] and [`join`] hold rows in a [`buffer`] as far as the [`budget`] goes, and spill beyond it.
//! - [`pools`] has the shell's default pool, and the views that single nodes get of a pool.
//! - [`spill`] keeps batches in a temporary file, whose errors name their [`folder`].
//! - [`streams`] puts batches back into a plan.

pub(crate) mod bounded;
mod budget;
mod buffer;
mod folder;
mod join;
pub(crate) mod pools;
pub(crate) mod sort;
pub(crate) mod spill;
mod stand_in;
pub(crate) mod streams;
pub(crate) mod widths;

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, make_array,
};
use datafusion::arrow::datatypes::{ByteViewType, DataType, Schema, SchemaRef};
use datafusion::common::scalar::copy_array_data;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_iceberg::values::size_of;

use self::pools::Capped;
pub(crate) use self::pools::is_strict;
use self::streams::Batches;
use crate::Result;

/// Something that holds rows during a write.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Part {
    /// The source rows of one join, with their hash table. The join copies them once.
    Source,
    /// The changes to old rows. Sorting them and splicing them in takes as much again, twice.
    Changes,
    /// The sort of new rows.
    Sort,
    /// One of the four sorts of a sort-merge join in two partitions.
    JoinSort,
    /// One row group of new rows. Another one is being encoded.
    RowGroup,
    /// The rows of a source that are kept for a retry.
    Replay,
    /// The change events that are applied at once. Their sort takes as much again.
    Events,
    /// The keys of an index, at the commit.
    Index,
}

impl Part {
    /// Its bytes, if there is a limit.
    pub(crate) fn share(self, context: &TaskContext) -> Option<usize> {
        let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() else {
            return None;
        };
        Some(match self {
            Self::Index => limit / 2,
            Self::Source => limit / 5,
            Self::Sort => limit / 4,
            Self::Changes => limit / 8,
            Self::Replay | Self::Events => limit / 16,
            Self::JoinSort | Self::RowGroup => limit / 12,
        })
    }
}

/// A context in which each sort keeps to a share.
pub(crate) fn for_sorting(part: Part, context: Arc<TaskContext>) -> Arc<TaskContext> {
    let Some(limit) = part.share(&context) else {
        return context;
    };
    let pool = Capped::new(context.memory_pool().clone(), limit);
    with_pool(&context, Arc::new(pool))
}

/// The same task, with another pool.
pub(crate) fn with_pool(
    context: &TaskContext,
    memory_pool: Arc<dyn MemoryPool>,
) -> Arc<TaskContext> {
    let runtime = RuntimeEnv {
        memory_pool,
        ..(*context.runtime_env()).clone()
    };
    context_with(context, context.session_config().clone(), runtime)
}

/// The same task, with other settings and resources.
pub(crate) fn context_with(
    context: &TaskContext,
    config: SessionConfig,
    runtime: RuntimeEnv,
) -> Arc<TaskContext> {
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        config,
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        Arc::new(runtime),
    ))
}

/// The bytes of a batch's own rows, without the rest of any buffer that it is a slice of.
pub(crate) fn memory_size(batch: &RecordBatch) -> usize {
    let size = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View => size_of(column) + 12 * column.len(),
        DataType::BinaryView => size_of(column) + column.as_binary_view().total_buffer_bytes_used(),
        _ => size_of(column),
    };
    batch.columns().iter().map(size).sum()
}

/// Copies the rows out of buffers that hold other rows too, so that those are neither kept nor counted.
pub(crate) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    map_columns(batch, |column| match column.data_type() {
        DataType::Utf8View => Ok(Arc::new(column.as_string_view().gc())),
        DataType::BinaryView => Ok(Arc::new(column.as_binary_view().gc())),
        _ => Ok(unsliced(column)),
    })
}

/// Like [`compact`] under a strict limit. Otherwise it only copies strings that are a small part of their buffers,
/// as the first letters of long texts are.
pub(crate) fn fit_to_keep(batch: &RecordBatch, is_strict: bool) -> Result<RecordBatch> {
    fn lean<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
        let kept: usize = views.data_buffers().iter().map(|of| of.len()).sum();
        match kept > 4 * (views.total_buffer_bytes_used() + 16 * views.len()) {
            true => Arc::new(views.gc()),
            false => Arc::new(views.clone()),
        }
    }
    if is_strict {
        return compact(batch);
    }
    map_columns(batch, |column| {
        Ok(match column.data_type() {
            DataType::Utf8View => lean(column.as_string_view()),
            DataType::BinaryView => lean(column.as_binary_view()),
            _ => column.clone(),
        })
    })
}

/// A copy of a small slice of a large array. The strings behind views stay where they are.
fn unsliced(column: &ArrayRef) -> ArrayRef {
    let is_view = matches!(
        column.data_type(),
        DataType::Utf8View | DataType::BinaryView
    );
    match !is_view && column.get_buffer_memory_size() > 2 * size_of(column) {
        true => make_array(copy_array_data(&column.to_data())),
        false => column.clone(),
    }
}

fn map_columns(
    batch: &RecordBatch,
    map: impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(map).collect::<Result<_>>()?;
    batch_of(batch.schema(), columns, batch.num_rows())
}

/// A batch that may have no column.
fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let rows = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &rows)?)
}

/// Slices of a batch with their sizes. Each takes at most `bytes`, or is one row.
fn pieces(batch: RecordBatch, bytes: usize) -> Vec<(RecordBatch, usize)> {
    let (mut open, mut done) = (vec![batch], Vec::new());
    while let Some(batch) = open.pop() {
        let (rows, size) = (batch.num_rows(), memory_size(&batch));
        // The dictionary of a slice is no smaller than that of the whole.
        let is_final = || rows <= 1 || memory_size(&batch.slice(0, 0)) > size / 2;
        if size <= bytes || is_final() {
            done.push((batch, size));
        } else {
            open.push(batch.slice(rows / 2, rows - rows / 2));
            open.push(batch.slice(0, rows / 2));
        }
    }
    done
}

/// Under a limit: the rows in batches far below the part's share, which are [`fit_to_keep`].
pub(crate) fn in_small_batches(
    rows: SendableRecordBatchStream,
    part: Part,
    context: &TaskContext,
) -> Batches {
    let (Some(share), most_rows) = (part.share(context), context.session_config().batch_size())
    else {
        return rows.boxed();
    };
    let is_strict = is_strict(context);
    let cut = move |batch: RecordBatch| {
        let (all, pieces) = (
            batch.num_rows(),
            1 + 16 * memory_size(&batch) / share.max(1),
        );
        let each = all.div_ceil(pieces).clamp(1, most_rows.max(1));
        let firsts = stream::iter((0..all).step_by(each));
        let slices = firsts.map(move |first| batch.slice(first, each.min(all - first)));
        slices.map(move |slice| fit_to_keep(&slice, is_strict))
    };
    rows.map_ok(cut).try_flatten().boxed()
}

/// The same types, with names by place and no column required. The columns of a join can share a name.
pub(crate) fn anonymous(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().enumerate();
    let fields = fields.map(|(i, field)| (**field).clone().with_name(format!("c{i}")));
    Arc::new(Schema::new(Vec::from_iter(
        fields.map(|f| f.with_nullable(true)),
    )))
}

/// The same rows under a schema with other names, or with fewer required columns.
pub(crate) fn relabelled(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    batch_of(schema.clone(), batch.columns().to_vec(), batch.num_rows())
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringViewArray;

    use super::*;

    #[test]
    fn a_few_strings_do_not_keep_the_buffers_of_many() {
        let all = StringViewArray::from_iter_values(std::iter::repeat_n("x".repeat(2000), 100));
        let kept = |rows| {
            let column: ArrayRef = Arc::new(all.slice(0, rows));
            let batch = fit_to_keep(&RecordBatch::try_from_iter([("s", column)]).unwrap(), false);
            let batch = batch.unwrap();
            let buffers = batch.column(0).as_string_view().data_buffers().iter();
            buffers.map(|of| of.len()).sum::<usize>()
        };
        assert_eq!((kept(2), kept(50)), (4000, 200_000));
    }
}
