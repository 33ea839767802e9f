//! How the parts of a write share the memory limit.
//!
//! They run at the same time, and a hash join cannot spill. So each part that can spill does so at
//! its share, before it could leave the join short.
//!
//! - [`Part`] names each of them, and gives its share.
//! - [`spill`] keeps batches in a temporary file, and [`streams`] puts batches back into a plan.

pub(crate) mod spill;
pub(crate) mod streams;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::resources_err;
use datafusion::common::scalar::copy_array_data;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_iceberg::values::size_of;
use parking_lot::Mutex;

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

/// A context in which each of DataFusion's sorts, which spill only when refused, keeps to a share.
pub(crate) fn for_sorting(part: Part, context: Arc<TaskContext>) -> Arc<TaskContext> {
    let Some(limit) = part.share(&context) else {
        return context;
    };
    let mut config = context.session_config().clone();
    let options = &mut config.options_mut().execution;
    options.sort_spill_reservation_bytes = options.sort_spill_reservation_bytes.min(limit / 8);
    // Sorted in one piece, each batch of the result would count the strings of all the others.
    options.sort_in_place_threshold_bytes = 0;
    let runtime = RuntimeEnv {
        memory_pool: Arc::new(Capped {
            pool: context.memory_pool().clone(),
            limit,
            used: Mutex::default(),
        }),
        ..(*context.runtime_env()).clone()
    };
    context_with(&context, config, runtime)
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
    let size = |column: &ArrayRef| {
        let views = matches!(
            column.data_type(),
            DataType::Utf8View | DataType::BinaryView
        );
        size_of(column) + usize::from(views) * 12 * column.len()
    };
    batch.columns().iter().map(size).sum()
}

/// Copies the rows out of buffers that hold other rows too, so that those are neither kept nor counted.
pub(crate) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .map(|column| match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()) as ArrayRef,
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ if column.get_buffer_memory_size() > 2 * size_of(column) => {
                make_array(copy_array_data(&column.to_data()))
            }
            _ => column.clone(),
        });
    Ok(RecordBatch::try_new(batch.schema(), columns.collect())?)
}

/// Under a limit: the rows in [`compact`] batches, each far below the part's share.
pub(crate) fn in_small_batches(
    rows: SendableRecordBatchStream,
    part: Part,
    context: &TaskContext,
) -> Batches {
    let (Some(share), most_rows) = (part.share(context), context.session_config().batch_size())
    else {
        return rows.boxed();
    };
    let cut = move |batch: RecordBatch| {
        let (all, pieces) = (
            batch.num_rows(),
            1 + 16 * memory_size(&batch) / share.max(1),
        );
        let each = all.div_ceil(pieces).clamp(1, most_rows.max(1));
        let firsts = stream::iter((0..all).step_by(each));
        firsts.map(move |first| compact(&batch.slice(first, each.min(all - first))))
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
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let batch = RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &rows);
    Ok(batch?)
}

/// Another pool, with a limit for each consumer.
///
/// One that can spill gets half of it. A sort needs more memory to spill, under another name.
/// A first batch is always let through, since refusing it makes nothing spill.
#[derive(Debug)]
struct Capped {
    pool: Arc<dyn MemoryPool>,
    limit: usize,
    /// By the consumer's id.
    used: Mutex<HashMap<usize, usize>>,
}

impl MemoryPool for Capped {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.pool.grow(reservation, more);
        *self
            .used
            .lock()
            .entry(reservation.consumer().id())
            .or_default() += more;
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.pool.shrink(reservation, less);
        *self
            .used
            .lock()
            .entry(reservation.consumer().id())
            .or_default() -= less;
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        let (consumer, mut all) = (reservation.consumer(), self.used.lock());
        let used = all.entry(consumer.id()).or_default();
        if *used > 0 && *used + more > self.limit >> u8::from(consumer.can_spill()) {
            return resources_err!("the memory limit is too low for {}", consumer.name());
        }
        self.pool.try_grow(reservation, more)?;
        *used += more;
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

impl fmt::Display for Capped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes each of {}", self.limit, self.pool)
    }
}
