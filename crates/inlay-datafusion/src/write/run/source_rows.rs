//! The rows of a write's source, in memory or on disk, and what their keys say about the target.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, ident, lit};
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Result;
use crate::memory::spill::Spill;
use crate::memory::streams::{Size, Streams};
use crate::memory::{Part, anonymous, compact, in_small_batches, memory_size, relabelled};
use crate::node::Plan;
use crate::scan::keys::{Keys, MOST_KEYS};
use crate::write::keys::SeenKeys;

/// Up to this many distinct keys are listed. A list prunes buckets, and the gaps within a range.
const MOST_LISTED_KEYS: usize = 1000;

/// What a hash join needs for each row of its table, besides the row.
const TABLE_BYTES_PER_ROW: usize = 32;

/// All rows of a source. Its last columns are its keys.
pub(super) enum SourceRows {
    InMemory(SourcePart),
    Spilled(SpilledSource),
}

/// Source rows that one hash join can hold.
pub(super) struct SourcePart {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
}

/// A source in parts, each of which makes one [`SourcePart`].
pub(super) struct SpilledSource {
    schema: SchemaRef,
    pub(super) parts: Vec<Spill>,
    size: Size,
}

impl SourceRows {
    /// Runs the plan of a source to its end. With `seen`, it keeps one row of each key.
    pub(super) async fn evaluate(
        source: Plan,
        mut seen: Option<SeenKeys>,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let (schema, share) = (anonymous(&source.schema()), Part::Source.share(&context));
        let mut rows = SourcePart::new(schema.clone(), &context);
        let (mut parts, mut size, mut for_join) = (Vec::new(), Size::default(), 0);
        let mut spill = |batches: Vec<RecordBatch>| {
            batches.iter().for_each(|batch| size.add(batch));
            Spill::write(batches, &context)
        };
        let batches = execute_stream(source, context.clone())?;
        let mut batches = in_small_batches(batches, Part::Source, &context);
        while let Some(batch) = batches.try_next().await? {
            let mut batch = relabelled(&batch, &schema)?;
            if let Some(seen) = &mut seen {
                batch = seen.first_of_each(batch)?;
            }
            let bytes = memory_size(&batch);
            for_join += bytes + TABLE_BYTES_PER_ROW * batch.num_rows();
            rows.batches.push(batch);
            if share.is_some_and(|share| for_join > share) || rows.memory.try_grow(bytes).is_err() {
                parts.push(spill(std::mem::take(&mut rows.batches)).await?);
                rows.memory.free();
                for_join = 0;
            }
        }
        if parts.is_empty() {
            return Ok(Self::InMemory(rows));
        }
        if !rows.batches.is_empty() {
            parts.push(spill(rows.batches).await?);
        }
        Ok(Self::Spilled(SpilledSource {
            schema,
            parts,
            size,
        }))
    }
}

impl SpilledSource {
    /// All parts as one table.
    pub(super) fn into_table(self) -> Streams {
        let title = format!("source, rows={}, spilled", self.size.rows);
        let batches = stream::iter(self.parts).map(Spill::read).try_flatten();
        Streams::new(title, self.schema, vec![batches.boxed()], Some(self.size))
    }

    /// Reads each part when it is asked for.
    pub(super) fn into_parts(
        self,
        context: Arc<TaskContext>,
    ) -> impl futures::Stream<Item = Result<SourcePart>> {
        stream::iter(self.parts).then(move |part| {
            let mut rows = SourcePart::new(self.schema.clone(), &context);
            async move {
                rows.batches = part.read()?.try_collect().await?;
                rows.memory
                    .try_grow(rows.batches.iter().map(memory_size).sum())?;
                Ok(rows)
            }
        })
    }
}

impl SourcePart {
    fn new(schema: SchemaRef, context: &TaskContext) -> Self {
        Self {
            schema,
            batches: Vec::new(),
            memory: MemoryConsumer::new("the source of a write").register(context.memory_pool()),
        }
    }

    pub(super) fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(super) fn batches(&self) -> Vec<RecordBatch> {
        self.batches.clone()
    }

    /// A table that gives each batch away as it is read, so the join that copies it can reuse its memory.
    pub(super) fn into_table(self, context: &TaskContext) -> Streams {
        let partitions = context.session_config().target_partitions();
        let (mut size, memory) = (Size::default(), Arc::new(self.memory));
        self.batches.iter().for_each(|batch| size.add(batch));
        let mut parts: Vec<_> = (self.batches)
            .chunks(self.batches.len().div_ceil(partitions).max(1))
            .map(<[_]>::to_vec)
            .collect();
        parts.resize_with(parts.len().max(1), Vec::new);
        let parts = parts.into_iter().map(|batches| {
            let memory = memory.clone();
            let batches = batches
                .into_iter()
                .inspect(move |batch| memory.shrink(memory_size(batch)));
            stream::iter(batches).map(Ok).boxed()
        });
        let title = format!("source, rows={}", size.rows);
        // Only the source is known to fit a limit. As the smaller side, it becomes the hash table.
        let size = if Part::Source.share(context).is_some() {
            Size::default()
        } else {
            size
        };
        Streams::new(title, self.schema, parts.collect(), Some(size))
    }

    /// What is known of a row of the target whose `columns` equal the keys of one of these rows:
    /// conditions that it meets, and the keys themselves if they are few.
    pub(super) fn keys(&self, target: &Schema, columns: &[usize]) -> Result<(Vec<Expr>, Keys)> {
        let (mut conditions, mut keys) = (Vec::new(), Keys::default());
        let is_few = self
            .batches
            .iter()
            .map(RecordBatch::num_rows)
            .sum::<usize>()
            <= MOST_KEYS;
        keys.batches.resize(self.batches.len(), Vec::new());
        for (key, &column) in (self.schema.fields().len() - columns.len()..).zip(columns) {
            let field = target.field(column);
            if compares_alike(self.schema.field(key).data_type(), field.data_type()) {
                // A key that does not fit the column becomes NULL, and equals none of its values.
                let values = self
                    .batches
                    .iter()
                    .map(|b| cast(b.column(key), field.data_type()));
                let values = values.collect::<Result<Vec<_>, _>>()?;
                conditions.extend(summarise(field, &values)?);
                if is_few {
                    keys.columns.push(column);
                    (keys.batches.iter_mut().zip(values)).for_each(|(all, one)| all.push(one));
                }
            }
        }
        Ok((conditions, keys))
    }
}

/// A table whose rows can be sent within a plan.
pub(super) fn portable_table(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<MemTable> {
    MemTable::try_new(
        schema,
        vec![batches.iter().map(compact).collect::<Result<_>>()?],
    )
}

/// Whether a key that equals a value of the column is still equal to it in the column's type.
pub(super) fn compares_alike(key: &DataType, column: &DataType) -> bool {
    let is_exact = |of: &DataType| of.is_integer() || of.is_decimal();
    let is_naive = |of: &DataType| {
        matches!(
            of,
            DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, None)
        )
    };
    // A comparison cuts nanoseconds off, as this cast does.
    let is_cut = *key == DataType::Timestamp(TimeUnit::Nanosecond, None)
        && *column == DataType::Timestamp(TimeUnit::Microsecond, None);
    key == column && !key.is_floating() && !key.is_nested()
        || is_exact(key) && is_exact(column)
        || key.is_string() && column.is_string()
        || is_naive(key) && is_naive(column)
        || is_cut
}

/// Without a key there are no bounds, and no row meets it.
pub(super) fn between(column: &Field, min: ScalarValue, max: ScalarValue) -> Expr {
    let column = ident(column.name());
    match min.is_null() {
        true => lit(false),
        false => column.clone().gt_eq(lit(min)).and(column.lt_eq(lit(max))),
    }
}

/// Conditions that a column meets if it equals one of these keys: their range, and their list if it is short.
fn summarise(column: &Field, keys: &[ArrayRef]) -> Result<Vec<Expr>> {
    let (mut min, mut max) = (
        MinAccumulator::try_new(column.data_type())?,
        MaxAccumulator::try_new(column.data_type())?,
    );
    let mut distinct = HashSet::new();
    for keys in keys {
        min.update_batch(std::slice::from_ref(keys))?;
        max.update_batch(std::slice::from_ref(keys))?;
        if distinct.len() <= MOST_LISTED_KEYS {
            let runs = datafusion::arrow::compute::partition(std::slice::from_ref(keys))?.ranges();
            for run in runs.iter().filter(|run| keys.is_valid(run.start)) {
                distinct.insert(ScalarValue::try_from_array(keys, run.start)?);
                if distinct.len() > MOST_LISTED_KEYS {
                    break;
                }
            }
        }
    }
    let (range, column) = (
        between(column, min.evaluate()?, max.evaluate()?),
        ident(column.name()),
    );
    Ok(match distinct.len() {
        0 => vec![lit(false)],
        1..=MOST_LISTED_KEYS => vec![
            range,
            column.in_list(distinct.into_iter().map(lit).collect(), false),
        ],
        _ => vec![range],
    })
}
