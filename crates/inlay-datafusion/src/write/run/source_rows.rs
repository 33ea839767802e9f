//! The rows of a write's source, in memory or on disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Result;
use crate::memory::spill::Spill;
use crate::memory::streams::{Size, Streams};
use crate::memory::{
    Part, anonymous, compact, in_small_batches, is_strict, memory_size, relabelled,
};
use crate::node::Plan;
use crate::write::keys::SeenKeys;
use crate::write::lower::{Copied, same_values};
use crate::write::packed::{packed, unpacked};
use crate::write::source_columns::{SourceColumn, SourceColumns, references};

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
    /// The columns of each batch, which may be packed. There is at least one column.
    batches: Vec<Vec<ArrayRef>>,
    memory: MemoryReservation,
}

/// A source in parts, each of which makes one [`SourcePart`].
pub(super) struct SpilledSource {
    schema: SchemaRef,
    pub(super) parts: Vec<Spill>,
    size: Size,
}

impl SourceRows {
    /// Runs the plan of a source with so many `keys` to its end. With `seen`, it keeps one row of each key.
    pub(super) async fn evaluate(
        source: Plan,
        keys: usize,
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
            // The join needs its keys as they are, and so the columns that they were taken from.
            let of_keys = &batch.columns()[batch.num_columns() - keys..];
            let pack = |values: &ArrayRef| match of_keys.iter().any(|key| Arc::ptr_eq(key, values))
            {
                true => values.clone(),
                false => packed(values),
            };
            rows.batches
                .push(batch.columns().iter().map(pack).collect());
            if share.is_some_and(|share| for_join > share) || rows.memory.try_grow(bytes).is_err() {
                parts.push(spill(rows.take_batches()?).await?);
                rows.memory.free();
                for_join = 0;
            }
        }
        if parts.is_empty() {
            return Ok(Self::InMemory(rows));
        }
        if !rows.batches.is_empty() {
            parts.push(spill(rows.take_batches()?).await?);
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
                let batches: Vec<_> = part.read()?.try_collect().await?;
                (rows.memory).try_grow(batches.iter().map(memory_size).sum())?;
                rows.batches = Vec::from_iter(batches.iter().map(|of| of.columns().to_vec()));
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

    /// One column of each batch.
    pub(super) fn column(&self, place: usize) -> Vec<ArrayRef> {
        let of_type = self.schema.field(place).data_type();
        Vec::from_iter(
            self.batches
                .iter()
                .map(|batch| unpacked(&batch[place], of_type)),
        )
    }

    fn batch(&self, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let columns = columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(values, field)| unpacked(values, field.data_type()));
        Ok(RecordBatch::try_new(self.schema(), columns.collect())?)
    }

    pub(super) fn batches(&self) -> Result<Vec<RecordBatch>> {
        self.batches.iter().map(|batch| self.batch(batch)).collect()
    }

    fn take_batches(&mut self) -> Result<Vec<RecordBatch>> {
        let batches = std::mem::take(&mut self.batches).into_iter();
        batches.map(|batch| self.batch(&batch)).collect()
    }

    /// A table that gives each batch away as it is read, so the join that copies it can reuse its memory.
    pub(super) fn into_table(mut self, context: &TaskContext) -> Result<Streams> {
        let batches = self.take_batches()?;
        Ok(table(self.schema, batches, Some(self.memory), context))
    }

    /// Sets aside those of the copied columns that have the type of the target's, and with them the memory of all.
    pub(super) fn set_aside(
        &mut self,
        copies: &[Copied],
        target: &Schema,
    ) -> Option<SourceColumns> {
        let mut columns = BTreeMap::new();
        for copy in copies {
            let (from, to) = (self.schema.field(copy.from), &target.fields()[copy.column]);
            if same_values(from.data_type(), to.data_type()) {
                let batches = self.batches.iter().map(|batch| batch[copy.from].clone());
                let column = SourceColumn::new(to.clone(), batches.collect(), copy.is_key);
                columns.extend(column.map(|values| (copy.column, values)));
            }
        }
        (!columns.is_empty()).then(|| SourceColumns {
            columns,
            memory: self.memory.take(),
        })
    }

    /// A table of some columns. `None` stands for the references to the rows.
    pub(super) fn narrow_table(
        &self,
        places: &[Option<usize>],
        context: &TaskContext,
    ) -> Result<Streams> {
        let of_references = Field::new("references", DataType::UInt64, true);
        let field =
            |place: &Option<usize>| place.map_or(&of_references, |at| self.schema.field(at));
        let schema = Arc::new(Schema::new(Vec::from_iter(
            places.iter().map(field).cloned(),
        )));
        let batches = self.batches.iter().enumerate().map(|(number, batch)| {
            let columns = places.iter().map(|place| match place {
                Some(at) => unpacked(&batch[*at], field(place).data_type()),
                None => Arc::new(references(number, batch[0].len())),
            });
            Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
        });
        let batches = batches.collect::<Result<_>>()?;
        Ok(table(schema, batches, None, context))
    }
}

/// The batches as a table that is read once. Their `memory` shrinks as they go.
fn table(
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    memory: Option<MemoryReservation>,
    context: &TaskContext,
) -> Streams {
    let partitions = context.session_config().target_partitions();
    let (mut size, memory) = (Size::default(), memory.map(Arc::new));
    batches.iter().for_each(|batch| size.add(batch));
    let mut parts: Vec<_> = (batches.chunks(batches.len().div_ceil(partitions).max(1)))
        .map(<[_]>::to_vec)
        .collect();
    parts.resize_with(parts.len().max(1), Vec::new);
    let parts = parts.into_iter().map(|batches| {
        let memory = memory.clone();
        let give_away = move |batch: &RecordBatch| {
            (memory.iter()).for_each(|memory| memory.shrink(memory_size(batch)))
        };
        stream::iter(batches).inspect(give_away).map(Ok).boxed()
    });
    let title = format!("source, rows={}", size.rows);
    // Only the source is known to fit a limit. As the smaller side, it becomes the hash table.
    let size = if is_strict(context) {
        Size::default()
    } else {
        size
    };
    Streams::new(title, schema, parts.collect(), Some(size))
}

/// A table whose rows can be sent within a plan.
pub(super) fn portable_table(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<MemTable> {
    MemTable::try_new(
        schema,
        vec![batches.iter().map(compact).collect::<Result<_>>()?],
    )
}
