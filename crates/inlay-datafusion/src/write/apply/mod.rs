//! The last stage of a write: changes become files.
//!
//! - [`ApplyChangesExec`] takes a stream of changes or of new rows, and tells what it [`Applied`].
//! - [`insert`] writes the new rows as they come.
//! - [`buffer`] holds the changes to old rows until all are known, since each file is spliced once.
//! - [`sorted`] has those of one file in [`order`], in memory or [`on_disk`], and gives the splicer their values.
//! - [`edit`] sorts them out, and [`file`] splices it or defers them.
//! - [`whole`] completes the rows that go to a carrier or to another partition.

mod buffer;
mod edit;
mod file;
pub(crate) mod insert;
mod on_disk;
mod order;
mod outcome;
mod sorted;
mod whole;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::{filter_record_batch, is_not_null, is_null};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::channel::mpsc::{self, Sender};
use futures::{FutureExt, SinkExt, StreamExt, TryFutureExt, TryStreamExt};
use inlay_iceberg::storage::Ledger;
use inlay_iceberg::types::{Form, arrow_schema};
use inlay_iceberg::{Deferred, LiveFile, Writer};
use itertools::Itertools;
use parking_lot::Mutex;

use self::buffer::ChangeBuffer;
use self::file::Editor;
use self::insert::insert;
use super::changes::{ChangeColumns, ChangeLayout, Effect};
use super::returned::ReturnedRows;
use crate::error::Lift;
use crate::memory::Part;
use crate::node::{Plan, counter, final_properties, heading, node_methods};
use crate::placement::reply;
use crate::scan::target::TargetFiles;
use crate::{Progress, Result};

pub(super) use self::outcome::{Applied, FileOutcome};

/// Writes the files for a stream of changes or of new rows. It commits nothing.
///
/// All changes to one file must arrive in the same partition. On this machine the driver calls
/// [`apply`](Self::apply). A worker executes it as a plan, and sends the result back as a row.
#[derive(Debug, Clone)]
pub(crate) struct ApplyChangesExec {
    input: Plan,
    /// Absent if the input is only new rows.
    pub(super) layout: Option<Arc<ChangeLayout>>,
    /// Whether the changes to a file may be deferred.
    pub(super) may_defer: bool,
    pub(super) files: Arc<TargetFiles>,
    pub(super) writer: Writer,
    /// In a plan for workers, the task that edits each file, by the file's id.
    pub(super) tasks_of_files: Arc<[usize]>,
    pub(super) returned: Option<Arc<ReturnedRows>>,
    /// The table's columns and any of lineage, all nullable: the encoder reports a NULL in a required one by name.
    row_schema: SchemaRef,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// For EXPLAIN ANALYZE: each cause for which columns were encoded whole, with those columns.
    fallbacks: Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>,
}

impl ApplyChangesExec {
    pub(super) fn new(
        input: Plan,
        layout: Option<ChangeLayout>,
        may_defer: bool,
        files: Arc<TargetFiles>,
        writer: Writer,
    ) -> Result<Self> {
        let schema = writer.table().metadata().current_schema();
        let columns = arrow_schema(schema, Form::Queried).lift()?;
        let stored = writer.table().stored_columns().lift()?;
        let fields = columns
            .fields()
            .iter()
            .chain(&stored[writer.table().lineage_columns()]);
        let fields = Vec::from_iter(fields.map(|field| (**field).clone().with_nullable(true)));
        Ok(Self {
            properties: properties(&input),
            input,
            layout: layout.map(Arc::new),
            may_defer,
            files,
            writer,
            tasks_of_files: Arc::default(),
            returned: None,
            row_schema: Arc::new(Schema::new(fields)),
            metrics: ExecutionPlanMetricsSet::new(),
            fallbacks: Arc::default(),
        })
    }

    /// Has EXPLAIN ANALYZE show the fallbacks of a file, wherever it was spliced.
    pub(super) fn show_fallbacks(&self, fallbacks: Vec<(String, String)>) {
        for (column, cause) in fallbacks {
            self.fallbacks
                .lock()
                .entry(cause)
                .or_default()
                .insert(column);
        }
    }

    fn count(&self, name: &'static str, count: u64) {
        counter(&self.metrics, name).add(count as usize);
    }

    /// Whether rows with a lineage may be among the new ones, because they come from another partition.
    fn inserts_lineage(&self) -> bool {
        let table = self.writer.table();
        table.has_lineage()
            && self
                .layout
                .as_ref()
                .is_some_and(|layout| layout.may_move_rows(table))
    }

    /// The columns of the rows that go to new files.
    fn new_row_schema(&self) -> Result<SchemaRef> {
        let lineage = self.writer.table().lineage_columns();
        let columns = Vec::from_iter(
            0..if self.inserts_lineage() {
                lineage.end
            } else {
                lineage.start
            },
        );
        Ok(Arc::new(self.row_schema.project(&columns)?))
    }

    /// Runs one partition of the input, and writes its files.
    pub(super) async fn apply(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Applied> {
        let (sender, receiver) = mpsc::channel(1);
        let new_rows = RecordBatchStreamAdapter::new(self.new_row_schema()?, receiver.map(Ok));
        let input = self.input.execute(partition, context.clone())?;
        // If the changes fail, the insert is dropped with them, and never takes its rows for complete.
        let (mut applied, new_files) = futures::try_join!(
            self.consume(input, sender, &context),
            insert(
                &self.writer,
                Box::pin(new_rows),
                self.inserts_lineage(),
                context.clone()
            )
        )?;
        applied.files.extend(self.added(new_files));
        Ok(applied)
    }

    /// Counts files of new rows.
    fn added(&self, files: Vec<LiveFile>) -> Vec<FileOutcome> {
        self.count("files_added", files.len() as u64);
        self.count("bytes_written", files.iter().map(LiveFile::size).sum());
        files.into_iter().map(FileOutcome::Added).collect()
    }

    /// Passes on the new rows as they come, and then edits the old files.
    async fn consume(
        &self,
        mut input: SendableRecordBatchStream,
        mut new_rows: Sender<RecordBatch>,
        context: &Arc<TaskContext>,
    ) -> Result<Applied> {
        let (mut buffer, mut applied) = (ChangeBuffer::new(context.clone()), Applied::default());
        let schema = self.new_row_schema()?;
        while let Some(mut batch) = input.try_next().await? {
            if let Some(returned) = &self.returned {
                batch = returned.take_from(self.layout.as_deref(), batch).await?;
            }
            let (new, old) = match &self.layout {
                None => (Some(batch.columns().to_vec()), None),
                Some(layout) => separate(layout, batch)?,
            };
            if let Some(mut columns) = new.filter(|columns| !columns[0].is_empty()) {
                let count = columns[0].len();
                applied.rows += count as u64;
                applied.counts.inserted += count as u64;
                columns.resize_with(schema.fields().len(), || {
                    new_null_array(&DataType::Int64, count)
                });
                let rows = RecordBatch::try_new(schema.clone(), columns)?;
                send(&mut new_rows, rows).await?;
            }
            if let Some(changes) = old {
                buffer.add(changes).await?;
            }
        }
        // The join may still hold its hash table.
        drop(input);
        let Some(layout) = &self.layout else {
            return Ok(applied);
        };
        // The files of new rows are then finished beside the edits, and not after them.
        if !layout.may_move_rows(self.writer.table()) {
            new_rows.close_channel();
        }
        let threads = context.session_config().target_partitions();
        if let (Some(source), Some(changes)) = (&layout.source, buffer.in_memory()) {
            source.line_up(changes, threads).await?;
        }
        if buffer.spills() > 0 {
            self.count("changes_spilled", buffer.spills() as u64);
        }
        let progress = &Progress::of(context.session_config());
        let size = |id| (self.files.get(id)).map_or(0, |file| file.size());
        progress.expect(buffer.file_ids().map(size).sum());
        let deferral = self.writer.deferral(Part::RowGroup.share(context));
        let editor = Editor {
            node: self,
            layout,
            deferral: &deferral,
            new_rows,
            context,
        };
        let edits = buffer.into_files().await?.map_ok(|changes| {
            let (id, size) = (changes.file_id, size(changes.file_id));
            let edited = Box::pin(editor.edit(changes)).map_ok(move |edited| (id, edited));
            edited.inspect(move |_| progress.advance(size))
        });
        // More files than threads, since a small file spends its time waiting for a sync.
        let edited: Vec<_> = edits
            .try_buffer_unordered(4 * threads)
            .try_collect()
            .await?;
        // The writer of rows that have moved can then finish its files meanwhile.
        drop(editor);

        let Deferred { masks, carriers } = deferral.finish().await.lift()?;
        let mut masks: HashMap<_, _> = masks
            .into_iter()
            .map(|(file, mask)| (file.location().to_owned(), mask))
            .collect();
        for (id, edited) in edited {
            applied.rows += edited.rows;
            applied.counts += edited.counts;
            applied.files.extend(edited.outcomes);
            if let Some(mask) = masks.remove(self.files.get(id)?.location()) {
                self.count("files_deferred", 1);
                self.count("bytes_written", mask.size());
                applied.files.push(FileOutcome::Masked(id, mask));
            }
        }
        for carrier in carriers {
            self.count("carriers_added", 1);
            self.count("rows_carried", carrier.rows());
            self.count("bytes_written", carrier.size());
            applied.files.push(FileOutcome::Added(carrier));
        }
        Ok(applied)
    }
}

async fn send(new_rows: &mut Sender<RecordBatch>, rows: RecordBatch) -> Result<()> {
    (new_rows.send(rows).await)
        .map_err(|_| internal_datafusion_err!("the writer of new rows stopped"))
}

/// Splits changes into the columns of new rows, which have no file, and the changes to old rows.
fn separate(
    layout: &ChangeLayout,
    changes: RecordBatch,
) -> Result<(Option<Vec<ArrayRef>>, Option<RecordBatch>)> {
    let files = changes.file_ids().clone();
    Ok(match files.null_count() {
        _ if files.is_empty() => (None, None),
        0 => (None, Some(changes)),
        nulls => {
            let new = filter_record_batch(&changes, &is_null(&files)?)?;
            let old =
                (nulls < files.len()).then(|| filter_record_batch(&changes, &is_not_null(&files)?));
            (Some(layout.all_values(&new)?), old.transpose()?)
        }
    })
}

fn properties(input: &Plan) -> Arc<PlanProperties> {
    let partitions = input.output_partitioning().partition_count();
    final_properties(reply::SCHEMA.clone(), partitions)
}

impl DisplayAs for ApplyChangesExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effects = (self.layout.as_ref()).map_or(&[Effect::Insert][..], |of| &of.effects);
        let name = |&column: &usize| self.row_schema.field(column).name();
        let mut effects = effects.iter().map(|effect| match effect {
            Effect::Delete => "delete".to_owned(),
            Effect::Insert => "insert".to_owned(),
            Effect::Update(columns) => format!("update({})", columns.iter().map(name).join(", ")),
        });
        let heading = heading(self, format);
        write!(f, "{heading}clauses=[{}]", effects.join(", "))?;
        (self.fallbacks.lock().iter()).try_for_each(|(cause, columns)| {
            write!(
                f,
                ", encoded_whole=[{}: {cause}]",
                columns.iter().join(", ")
            )
        })
    }
}

impl ExecutionPlan for ApplyChangesExec {
    node_methods!("ApplyChangesExec", input);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.swap_remove(0);
        Ok(Arc::new(Self {
            properties: properties(&input),
            input,
            metrics: ExecutionPlanMetricsSet::new(),
            ..(*self).clone()
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        // The ledger belongs to the stream, which ends with its task. A worker may keep the plan for longer.
        let (mut task, table) = (self.clone(), self.writer.table());
        let ledger = Ledger::new(table.io().clone());
        let threads = context.session_config().target_partitions();
        task.writer = Writer::new(table.clone(), ledger.clone(), threads).lift()?;
        let row = futures::stream::once(async move {
            reply::to_row(&task.apply(partition, context).await?).inspect(|_| ledger.hand_over())
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), row)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
