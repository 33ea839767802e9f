mod buffer;
pub(crate) mod descriptor;
pub(crate) mod edit;
pub(crate) mod insert;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, is_not_null, is_null};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::channel::mpsc::{self, Sender};
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt};
use inlay_iceberg::storage::Ledger;
use inlay_iceberg::types::{Form, arrow_schema};
use inlay_iceberg::{Spliced, Writer};

use self::buffer::{Held, OfFile};
use self::descriptor::Descriptor;
use self::edit::in_order;
use self::insert::insert;
use super::lower::HEAD;
use super::{Changes, Effect};
use crate::error::Lift;
use crate::scan::target::TargetFiles;
use crate::task::{blocking, final_properties};
use crate::{Progress, Result};

/// Writes the files for a stream of changes or of new rows, and returns their descriptors.
///
/// All changes to one file must arrive in the same partition. It commits nothing.
#[derive(Debug, Clone)]
pub(crate) struct ApplyChangesExec {
    input: Arc<dyn ExecutionPlan>,
    /// Absent if the input is only new rows.
    pub(super) changes: Option<Arc<Changes>>,
    pub(super) files: Arc<TargetFiles>,
    pub(super) writer: Writer,
    pub(super) role: Role,
    /// The table's columns, all nullable: the encoder reports a NULL in a required one by name.
    rows: SchemaRef,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// The columns that were not spliced page by page, by cause.
    fallbacks: Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>,
}

#[derive(Debug, Clone)]
pub(super) enum Role {
    /// It writes with the transaction's ledger.
    Local,
    /// It stands for the tasks of workers. This is the task of each file, by the file's number.
    Planned(Arc<[usize]>),
    /// It is one of those, and answers for its files until it has described them.
    Task,
}

impl ApplyChangesExec {
    pub(super) fn new(
        input: Arc<dyn ExecutionPlan>,
        changes: Option<Changes>,
        files: Arc<TargetFiles>,
        writer: Writer,
        role: Role,
    ) -> Result<Self> {
        let columns =
            arrow_schema(writer.table().metadata().current_schema(), Form::Queried).lift()?;
        let fields: Vec<_> = columns
            .fields()
            .iter()
            .map(|field| (**field).clone().with_nullable(true))
            .collect();
        Ok(Self {
            properties: properties(&input),
            input,
            changes: changes.map(Arc::new),
            files,
            writer,
            role,
            rows: Arc::new(Schema::new(fields)),
            metrics: ExecutionPlanMetricsSet::new(),
            fallbacks: Arc::default(),
        })
    }

    fn fallbacks(&self) -> MutexGuard<'_, BTreeMap<String, BTreeSet<String>>> {
        self.fallbacks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Has EXPLAIN ANALYZE show the fallbacks of a file, wherever it was spliced.
    pub(super) fn note(&self, fallbacks: Vec<(String, String)>) {
        for (cause, column) in fallbacks {
            self.fallbacks().entry(cause).or_default().insert(column);
        }
    }

    fn count(&self, name: &'static str, count: u64) {
        MetricBuilder::new(&self.metrics)
            .with_type(MetricType::Summary)
            .global_counter(name)
            .add(count as usize);
    }

    async fn run(mut self, partition: usize, context: Arc<TaskContext>) -> Result<RecordBatch> {
        // The ledger belongs to this future, which ends with its task. A worker may keep the plan for longer.
        let ledger = Ledger::new(self.writer.table().io().clone());
        if !matches!(self.role, Role::Local) {
            let threads = context.session_config().target_partitions();
            self.writer =
                Writer::new(self.writer.table().clone(), ledger.clone(), threads).lift()?;
        }
        let (sender, receiver) = mpsc::channel(1);
        let new_rows = Box::pin(RecordBatchStreamAdapter::new(
            self.rows.clone(),
            receiver.map(Ok),
        ));
        let input = self.input.execute(partition, context.clone())?;
        // If the changes fail, the insert is dropped with them, and never takes its rows for complete.
        let ((mut descriptors, inserted), new_files) = futures::try_join!(
            self.consume(input, sender, &context),
            insert(&self.writer, new_rows, context.clone())
        )?;
        self.count("files_added", new_files.len() as u64);
        self.count(
            "bytes_written",
            new_files
                .iter()
                .map(|file| file.data.file_size_in_bytes())
                .sum(),
        );
        descriptors.extend(new_files.into_iter().map(|file| Descriptor {
            new: Some(file),
            ..Descriptor::default()
        }));
        descriptors.push(Descriptor {
            rows: inserted,
            is_last: true,
            ..Descriptor::default()
        });
        descriptor::to_rows(&descriptors).inspect(|_| ledger.hand_over())
    }

    /// Passes on the new rows as they come, and then edits the files. Also counts the new rows.
    async fn consume(
        &self,
        mut input: SendableRecordBatchStream,
        mut new_rows: Sender<RecordBatch>,
        context: &Arc<TaskContext>,
    ) -> Result<(Vec<Descriptor>, u64)> {
        let (mut held, mut inserted) = (Held::new(context.clone()), 0);
        while let Some(batch) = input.try_next().await? {
            let (new, old) = match self.changes {
                None => (Some(batch.columns().to_vec()), None),
                Some(_) => separate(batch)?,
            };
            if let Some(columns) = new.filter(|columns| !columns[0].is_empty()) {
                inserted += columns[0].len() as u64;
                send(
                    &mut new_rows,
                    RecordBatch::try_new(self.rows.clone(), columns)?,
                )
                .await?;
            }
            if let Some(changes) = old {
                held.add(changes).await?;
            }
        }
        // The join may still hold its table.
        drop(input);
        let Some(changes) = &self.changes else {
            return Ok((Vec::new(), inserted));
        };
        let threads = context.session_config().target_partitions();
        if held.spills() > 0 {
            self.count("changes_spilled", held.spills() as u64);
        }
        let progress = &Progress::of(context.session_config());
        let size = |id| {
            self.files
                .get(id)
                .map_or(0, |file| file.data.file_size_in_bytes())
        };
        progress.expect(held.files().map(size).sum());
        let edits = held.finish().await?.map_ok(|file| {
            let size = size(file.id);
            Box::pin(self.edit(changes, file, new_rows.clone(), threads))
                .inspect(move |_| progress.advance(size))
        });
        // More files than threads, since a small file spends its time waiting for a sync.
        Ok((
            edits
                .try_buffer_unordered(4 * threads)
                .try_collect()
                .await?,
            inserted,
        ))
    }

    async fn edit(
        &self,
        changes: &Arc<Changes>,
        held: OfFile,
        mut new_rows: Sender<RecordBatch>,
        threads: usize,
    ) -> Result<Descriptor> {
        let OfFile {
            id,
            batches,
            room: _room,
        } = held;
        let (file, table) = (self.files.get(id)?, self.writer.table());
        let batches = in_order(batches, changes.repeats_allowed, threads).await?;
        let owned = (changes.clone(), self.writer.clone(), file.clone());
        let found = blocking(move || owned.0.edits(owned.1.table(), &owned.2, &batches)).await?;
        if !found.moved.is_empty() {
            let mut moved = std::pin::pin!(
                changes
                    .moved_rows(table, file.clone(), &found.moved, self.rows.clone())
                    .await?
            );
            while let Some(rows) = moved.try_next().await? {
                self.count("rows_moved", rows.num_rows() as u64);
                send(&mut new_rows, rows).await?;
            }
        }
        let counted = Descriptor {
            rows: found.rows,
            ..Descriptor::default()
        };
        Ok(match self.writer.splice(&file, found.edits).await.lift()? {
            Spliced::Unchanged => Descriptor {
                unchanged: Some(id),
                ..counted
            },
            Spliced::Emptied => {
                self.count("files_emptied", 1);
                Descriptor {
                    old: Some(id),
                    ..counted
                }
            }
            Spliced::Replaced(new, mapping, summary) => {
                let tally = summary.tally;
                let fallbacks = summary.fallbacks.into_iter();
                self.count("files_spliced", 1);
                self.count("pages_copied", tally.pages_copied);
                self.count("pages_rewritten", tally.pages_rewritten);
                self.count("dictionaries_rewritten", tally.dictionaries_rewritten);
                self.count("chunks_rewritten", tally.chunks_rewritten);
                self.count("bytes_copied", tally.bytes_copied);
                self.count("bytes_written", tally.bytes_written);
                Descriptor {
                    old: Some(id),
                    new: Some(*new),
                    mapping,
                    pages_copied: tally.pages_copied,
                    pages_rewritten: tally.pages_rewritten,
                    bytes_copied: tally.bytes_copied,
                    fallbacks: fallbacks
                        .map(|(column, cause)| (cause.to_string(), column))
                        .collect(),
                    ..counted
                }
            }
        })
    }
}

async fn send(new_rows: &mut Sender<RecordBatch>, rows: RecordBatch) -> Result<()> {
    new_rows
        .send(rows)
        .await
        .map_err(|_| internal_datafusion_err!("the writer of new rows stopped"))
}

type Columns = Vec<datafusion::arrow::array::ArrayRef>;

/// Splits changes into the columns of new rows, which have no file, and the changes to old rows.
fn separate(changes: RecordBatch) -> Result<(Option<Columns>, Option<RecordBatch>)> {
    let files = changes.column(0).clone();
    Ok(match files.null_count() {
        _ if files.is_empty() => (None, None),
        0 => (None, Some(changes)),
        nulls => {
            let new = filter_record_batch(&changes, &is_null(&files)?)?.columns()[HEAD..].to_vec();
            let old =
                (nulls < files.len()).then(|| filter_record_batch(&changes, &is_not_null(&files)?));
            (Some(new), old.transpose()?)
        }
    })
}

fn properties(input: &Arc<dyn ExecutionPlan>) -> Arc<PlanProperties> {
    final_properties(
        descriptor::SCHEMA.clone(),
        input.output_partitioning().partition_count(),
    )
}

impl DisplayAs for ApplyChangesExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effects = self
            .changes
            .as_ref()
            .map_or(&[Effect::Insert][..], |changes| &changes.effects);
        let effects = effects.iter().map(|effect| match effect {
            Effect::Delete => "delete".to_owned(),
            Effect::Insert => "insert".to_owned(),
            Effect::Update(columns) => {
                let names: Vec<_> = columns
                    .iter()
                    .map(|&column| self.rows.field(column).name().as_str())
                    .collect();
                format!("update({})", names.join(", "))
            }
        });
        let name = if format == DisplayFormatType::TreeRender {
            ""
        } else {
            "ApplyChangesExec: "
        };
        write!(
            f,
            "{name}clauses=[{}]",
            effects.collect::<Vec<_>>().join(", ")
        )?;
        self.fallbacks().iter().try_for_each(|(cause, columns)| {
            let columns: Vec<_> = columns.iter().map(String::as_str).collect();
            write!(f, ", encoded_whole=[{}: {cause}]", columns.join(", "))
        })
    }
}

impl ExecutionPlan for ApplyChangesExec {
    fn name(&self) -> &str {
        "ApplyChangesExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.swap_remove(0);
        Ok(Arc::new(Self {
            properties: properties(&input),
            input,
            metrics: ExecutionPlanMetricsSet::new(),
            ..(*self).clone()
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let descriptors = futures::stream::once(self.clone().run(partition, context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            descriptors,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
