//! The last stage of a write: changes become files.
//!
//! - [`ApplyChangesExec`] takes a stream of changes or of new rows, and tells what it [`Applied`].
//! - [`insert`] writes the new rows as they come.
//! - [`buffer`] holds the changes to old rows until all are known, since each file is spliced once.
//! - [`edit`] turns those of one file into edits for the splicer.

mod buffer;
mod edit;
pub(crate) mod insert;
mod outcome;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, is_not_null, is_null};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::channel::mpsc::{self, Sender};
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt};
use inlay_iceberg::storage::Ledger;
use inlay_iceberg::types::{Form, arrow_schema};
use inlay_iceberg::{Spliced, Writer};
use itertools::Itertools;
use parking_lot::Mutex;

use self::buffer::{ChangeBuffer, ChangesOfFile};
use self::edit::in_position_order;
use self::insert::insert;
use super::changes::{ChangeColumns, ChangeLayout, Effect};
use crate::error::Lift;
use crate::node::{Plan, counter, final_properties, heading, node_methods};
use crate::placement::reply;
use crate::scan::target::TargetFiles;
use crate::task::blocking;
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
    pub(super) files: Arc<TargetFiles>,
    pub(super) writer: Writer,
    /// In a plan for workers, the task that edits each file, by the file's id.
    pub(super) tasks_of_files: Arc<[usize]>,
    /// The table's columns, all nullable: the encoder reports a NULL in a required one by name.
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
        files: Arc<TargetFiles>,
        writer: Writer,
    ) -> Result<Self> {
        let schema = writer.table().metadata().current_schema();
        let columns = arrow_schema(schema, Form::Queried).lift()?;
        let fields = (columns.fields().iter()).map(|field| (**field).clone().with_nullable(true));
        Ok(Self {
            properties: properties(&input),
            input,
            layout: layout.map(Arc::new),
            files,
            writer,
            tasks_of_files: Arc::default(),
            row_schema: Arc::new(Schema::new(Vec::from_iter(fields))),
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

    /// Runs one partition of the input, and writes its files.
    pub(super) async fn apply(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Applied> {
        let (sender, receiver) = mpsc::channel(1);
        let new_rows = RecordBatchStreamAdapter::new(self.row_schema.clone(), receiver.map(Ok));
        let input = self.input.execute(partition, context.clone())?;
        // If the changes fail, the insert is dropped with them, and never takes its rows for complete.
        let (mut applied, new_files) = futures::try_join!(
            self.consume(input, sender, &context),
            insert(&self.writer, Box::pin(new_rows), context.clone())
        )?;
        let sizes = new_files.iter().map(|file| file.size());
        self.count("files_added", new_files.len() as u64);
        self.count("bytes_written", sizes.sum());
        (applied.files).extend(new_files.into_iter().map(FileOutcome::Added));
        Ok(applied)
    }

    /// Passes on the new rows as they come, and then edits the old files.
    async fn consume(
        &self,
        mut input: SendableRecordBatchStream,
        mut new_rows: Sender<RecordBatch>,
        context: &Arc<TaskContext>,
    ) -> Result<Applied> {
        let (mut buffer, mut applied) = (ChangeBuffer::new(context.clone()), Applied::default());
        while let Some(batch) = input.try_next().await? {
            let (new, old) = match self.layout {
                None => (Some(batch.columns().to_vec()), None),
                Some(_) => separate(batch)?,
            };
            if let Some(columns) = new.filter(|columns| !columns[0].is_empty()) {
                applied.rows += columns[0].len() as u64;
                let rows = RecordBatch::try_new(self.row_schema.clone(), columns)?;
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
        let threads = context.session_config().target_partitions();
        if buffer.spills() > 0 {
            self.count("changes_spilled", buffer.spills() as u64);
        }
        let progress = &Progress::of(context.session_config());
        let size = |id| (self.files.get(id)).map_or(0, |file| file.size());
        progress.expect(buffer.file_ids().map(size).sum());
        let edits = buffer.into_files().await?.map_ok(|changes| {
            let size = size(changes.file_id);
            Box::pin(self.edit(layout, changes, new_rows.clone(), threads))
                .inspect(move |_| progress.advance(size))
        });
        // More files than threads, since a small file spends its time waiting for a sync.
        let mut edits = edits.try_buffer_unordered(4 * threads);
        while let Some((rows, outcome)) = edits.try_next().await? {
            applied.rows += rows;
            applied.files.push(outcome);
        }
        Ok(applied)
    }

    /// Splices one file, and sends the rows that leave its partition to `new_rows`. Also counts its changes.
    async fn edit(
        &self,
        layout: &Arc<ChangeLayout>,
        changes: ChangesOfFile,
        mut new_rows: Sender<RecordBatch>,
        threads: usize,
    ) -> Result<(u64, FileOutcome)> {
        let (id, _memory) = (changes.file_id, changes.memory);
        let (file, table) = (self.files.get(id)?, self.writer.table());
        let batches = in_position_order(changes.batches, layout.allows_repeats, threads).await?;
        let owned = (layout.clone(), self.writer.clone(), file.clone());
        let found = blocking(move || owned.0.edits(owned.1.table(), &owned.2, &batches)).await?;
        if !found.moved.is_empty() {
            let moved =
                layout.moved_rows(table, file.clone(), &found.moved, self.row_schema.clone());
            let mut moved = std::pin::pin!(moved.await?);
            while let Some(rows) = moved.try_next().await? {
                self.count("rows_moved", rows.num_rows() as u64);
                send(&mut new_rows, rows).await?;
            }
        }
        // Every edited file is spliced. A delete file in its place would be chosen here, and would
        // come back as a `FileOutcome` that `Job::record` turns into `FileChange::Masked`.
        let spliced = self.writer.splice(&file, found.edits).await.lift()?;
        match &spliced {
            Spliced::Unchanged => {}
            Spliced::Emptied => self.count("files_emptied", 1),
            Spliced::Replaced(.., summary) => {
                let tally = summary.tally;
                self.count("files_spliced", 1);
                self.count("pages_copied", tally.pages_copied);
                self.count("pages_rewritten", tally.pages_rewritten);
                self.count("dictionaries_rewritten", tally.dictionaries_rewritten);
                self.count("chunks_rewritten", tally.chunks_rewritten);
                self.count("bytes_copied", tally.bytes_copied);
                self.count("bytes_written", tally.bytes_written);
            }
        }
        Ok((found.rows, FileOutcome::of_splice(id, spliced)))
    }
}

async fn send(new_rows: &mut Sender<RecordBatch>, rows: RecordBatch) -> Result<()> {
    (new_rows.send(rows).await)
        .map_err(|_| internal_datafusion_err!("the writer of new rows stopped"))
}

/// Splits changes into the columns of new rows, which have no file, and the changes to old rows.
fn separate(changes: RecordBatch) -> Result<(Option<Vec<ArrayRef>>, Option<RecordBatch>)> {
    let files = changes.file_ids().clone();
    Ok(match files.null_count() {
        _ if files.is_empty() => (None, None),
        0 => (None, Some(changes)),
        nulls => {
            let new = filter_record_batch(&changes, &is_null(&files)?)?;
            let old =
                (nulls < files.len()).then(|| filter_record_batch(&changes, &is_not_null(&files)?));
            (Some(new.new_values().to_vec()), old.transpose()?)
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
