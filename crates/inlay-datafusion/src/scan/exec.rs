//! The node that reads a table's data files.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{FileGroup, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::expressions::{CastExpr, Column, lit};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SortOrderPushdownResult,
    StatisticsArgs,
};
use futures::StreamExt;
use inlay_iceberg::{Error, Listing};

use super::keys::IndexHits;
use super::lineage::{self, LINEAGE};
use super::pieces::by_row_group;
use super::predicate::prunes_soundly;
use super::provider::{FILE, IcebergTable};
use super::reader::Readers;
use super::sieve::Sieve;
use super::source::{LOCATION, entry};
use super::statistics::{fewer_rows, statistics};
use super::target::{FILE_ID, ROW};
use crate::error::{Lift, is_damage};
use crate::node::{Plan, counter};
use crate::placement::{Work, is_for_workers};
use crate::{Progress, Result, error_message};

/// Reads some files of one version of a table.
///
/// It is a leaf around DataFusion's Parquet source, to which it passes the optimiser's requests.
#[derive(Debug, Clone)]
pub(crate) struct IcebergScanExec {
    pub(super) inner: Plan,
    pub(super) readers: Readers,
    pub(super) title: String,
    pub(super) pruning: ExecutionPlanMetricsSet,
    /// The sizes of the files that the statement has to work through, which tell whether workers would help.
    pub(crate) work: Work,
    /// The filters over its output that are only known as the query runs.
    pub(super) runtime_filters: Vec<Arc<dyn PhysicalExpr>>,
    /// Those of them that it tests each row with.
    pub(super) sieves: Vec<Sieve>,
}

impl IcebergScanExec {
    /// `implied` are conditions for pruning that no filter above the scan will push down.
    pub(super) fn new(
        state: &dyn Session,
        table: &IcebergTable,
        listing: Listing,
        hits: Option<IndexHits>,
        output: &Schema,
        implied: &[Expr],
        limit: Option<usize>,
    ) -> Result<Self> {
        let (version, progress) = (&table.version, Progress::of(state.config()));
        let schema = match output
            .fields()
            .iter()
            .any(|field| lineage_index(table, field.name()).is_some())
        {
            true => lineage::with_stored(version.schema())?,
            false => version.schema().clone(),
        };
        let readers = Readers::new(version.table().clone(), schema, progress)?;
        let columns = readers.columns(
            output
                .fields()
                .iter()
                .any(|f| needs_position(table, f.name())),
        )?;
        readers
            .progress
            .expect(listing.files.iter().map(|file| file.size()).sum());
        let (each, mut all) = statistics(table, &listing.files, output);
        all.column_statistics
            .resize_with(columns.table_schema().fields().len(), Default::default);
        let positions = |file: usize| hits.as_ref()?.positions[file].as_deref();
        if hits.is_some() {
            let rows = listing
                .files
                .iter()
                .enumerate()
                .map(|(i, file)| positions(i).map_or(file.rows() as usize, <[u64]>::len));
            all = fewer_rows(all, rows.sum());
        }
        let files: Vec<_> = (listing.files.iter().zip(each).enumerate())
            .map(|(i, (file, mut statistics))| {
                let stored = columns.file_schema().fields().len();
                statistics
                    .column_statistics
                    .resize_with(stored, Default::default);
                let whole = entry(file, table.id_of(i, file)).with_statistics(Arc::new(statistics));
                match positions(i) {
                    Some(rows) => {
                        whole.with_extension(ParquetRowSelection::new(file.selection(rows)))
                    }
                    None => whole,
                }
            })
            .collect();
        let group_size = files
            .len()
            .div_ceil(state.config().target_partitions())
            .max(1);
        let mut groups: Vec<_> = files
            .chunks(group_size)
            .map(|files| FileGroup::new(files.to_vec()))
            .collect();
        // A plan for one partition takes it to hold every row, so it could not be split among workers.
        let least = 1 + usize::from(is_for_workers(state.config()));
        groups.resize_with(groups.len().max(least), FileGroup::default);
        let (options, projection) = (
            state.default_table_options().parquet,
            projection(table, &columns, output)?,
        );
        let config = readers
            .scan(
                columns,
                options,
                predicate(state, table, implied)?,
                &projection,
            )?
            .with_file_groups(groups)
            .with_statistics(all)
            .with_limit(limit);
        let in_full = (listing.files.iter().enumerate())
            .filter(|(i, _)| table.target.is_some() || positions(*i).is_none());
        let work = in_full.map(|(_, file)| file.size()).collect();

        let (scanned, pruned) = (listing.files.len(), listing.files_pruned as usize);
        let pruning = ExecutionPlanMetricsSet::new();
        let counts = [
            ("files_scanned", scanned),
            ("files_pruned", pruned),
            ("manifests_pruned", listing.manifests_pruned as usize),
        ];
        for (name, count) in counts {
            counter(&pruning, name).add(count);
        }
        let snapshot = table
            .version
            .snapshot()
            .map_or("none".to_owned(), |snapshot| {
                snapshot.snapshot_id().to_string()
            });
        let index = hits.map(|hits| format!(", index={}", hits.index));
        let title = format!(
            "table={}{}, files={scanned} of {}, snapshot={snapshot}",
            table.version.table().name(),
            index.unwrap_or_default(),
            scanned + pruned
        );
        Ok(Self {
            inner: DataSourceExec::from_data_source(config.build()),
            readers,
            title,
            pruning,
            work,
            runtime_filters: Vec::new(),
            sieves: Vec::new(),
        })
    }

    /// The same node around another source, which may have other columns.
    pub(super) fn around(&self, inner: Plan) -> Plan {
        Arc::new(Self {
            inner,
            runtime_filters: Vec::new(),
            sieves: Vec::new(),
            ..self.clone()
        })
    }
}

impl Work {
    /// That of all scans in a plan, or `None` if it scans no table. A scan with a limit stops early.
    pub(crate) fn of(plan: &Plan) -> Result<Option<Self>> {
        let mut all = None;
        plan.apply(|node| {
            if let Some(scan) = node.downcast_ref::<IcebergScanExec>() {
                let all: &mut Self = all.get_or_insert_default();
                if node.fetch().is_none() {
                    (all.files, all.bytes) =
                        (all.files + scan.work.files, all.bytes + scan.work.bytes);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(all)
    }
}

fn lineage_index(table: &IcebergTable, name: &str) -> Option<usize> {
    LINEAGE
        .iter()
        .position(|own| *own == name && table.columns.index_of(name).is_err())
}

fn needs_position(table: &IcebergTable, name: &str) -> bool {
    table.columns.index_of(name).is_err() && name != FILE && name != FILE_ID
}

fn projection(
    table: &IcebergTable,
    schema: &TableSchema,
    output: &Schema,
) -> Result<ProjectionExprs> {
    let column = |name| Column::new_with_schema(name, schema.table_schema()).map(Arc::new);
    let projection = output.fields().iter().map(|field| {
        let expr: Arc<dyn PhysicalExpr> = match field.name().as_str() {
            name if let Some(which) = lineage_index(table, name) => {
                lineage::value(which, schema.table_schema())?
            }
            // The cast takes off the mark of a virtual column.
            name if needs_position(table, name) => Arc::new(CastExpr::new_with_target_field(
                column(ROW)?,
                field.clone(),
                None,
            )),
            name => column(name).or_else(|_| column(LOCATION))?,
        };
        Ok(ProjectionExpr::new(expr, field.name()))
    });
    Ok(ProjectionExprs::new(
        projection.collect::<Result<Vec<_>>>()?,
    ))
}

fn predicate(
    state: &dyn Session,
    table: &IcebergTable,
    implied: &[Expr],
) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    let columns = DFSchema::try_from(table.columns.clone())?;
    let implied = implied
        .iter()
        .filter_map(|condition| state.create_physical_expr(condition.clone(), &columns).ok());
    Ok(conjunction_opt(implied.filter(|condition| {
        prunes_soundly(condition, &table.columns)
    })))
}

fn is_flat(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let is_flat = |column: &Column| {
        schema
            .fields()
            .get(column.index())
            .is_some_and(|field| !field.data_type().is_nested())
    };
    collect_columns(expr).iter().all(is_flat)
}

impl DisplayAs for IcebergScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        let source = self
            .inner
            .downcast_ref::<DataSourceExec>()
            .and_then(|inner| inner.downcast_to_file_source::<ParquetSource>());
        let predicate = source.and_then(|(_, source)| source.filter());
        if format == DisplayFormatType::TreeRender {
            return writeln!(f, "{}", self.title.replace(", ", "\n"));
        }
        write!(
            f,
            "IcebergScanExec: {}, projection=[{}]",
            self.title,
            names.join(", ")
        )?;
        predicate.map_or(Ok(()), |predicate| write!(f, ", predicate={predicate}"))
    }
}

impl ExecutionPlan for IcebergScanExec {
    fn name(&self) -> &str {
        "IcebergScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(f)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        // The `parquet` crate panics on some pages that are damaged and have no checksum.
        let rows = AssertUnwindSafe(self.inner.execute(partition, context)?).catch_unwind();
        let table = self.readers.table.name().to_string();
        let sieves = self.sieves.clone();
        let rows = rows.map(move |rows| match rows {
            Ok(Err(error)) if !is_damage(&error) => Err(error),
            Ok(Ok(rows)) => sieves
                .iter()
                .try_fold(rows, |rows, sieve| sieve.apply(rows)),
            damage => {
                let cause = match damage {
                    Ok(failed) => failed.err().as_ref().map(error_message),
                    Err(stop) => (stop.downcast_ref::<String>().cloned())
                        .or(stop.downcast_ref::<&str>().map(ToString::to_string)),
                };
                let cause = cause.unwrap_or("a page cannot be decoded".into());
                let advice = format!("a data file is damaged ({cause}); verify_table tells which");
                Err(Error::damaged(&table, advice)).lift()
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut metrics = self.pruning.clone_inner();
        self.inner
            .metrics()?
            .iter()
            .for_each(|metric| metrics.push(metric.clone()));
        Some(metrics)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.inner.statistics_from_inputs(inputs, args)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(self.around(self.inner.clone().reset_state()?))
    }

    fn repartitioned(&self, partitions: usize, config: &ConfigOptions) -> Result<Option<Plan>> {
        let inner = self.inner.repartitioned(partitions, config)?;
        Ok(inner.map(|inner| self.around(by_row_group(inner))))
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Plan> {
        self.inner.with_fetch(limit).map(|inner| self.around(inner))
    }

    fn fetch(&self) -> Option<usize> {
        self.inner.fetch()
    }

    fn with_preserve_order(&self, preserve: bool) -> Option<Plan> {
        self.inner
            .with_preserve_order(preserve)
            .map(|inner| self.around(inner))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        // What moved in here would reach later filters unchecked.
        let schema = self.schema();
        let is_safe = |expr: &Arc<dyn PhysicalExpr>| {
            expr.is::<Column>()
                || is_flat(expr, &schema) && prunes_soundly(expr, &schema) && !is_volatile(expr)
        };
        if !projection.expr().iter().all(|item| is_safe(&item.expr)) {
            return Ok(None);
        }
        Ok(self
            .inner
            .try_swapping_with_projection(projection)?
            .map(|inner| self.around(inner)))
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Plan>> {
        self.inner
            .try_pushdown_sort(order)?
            .try_map(|inner| Ok(self.around(inner)))
    }

    fn handle_child_pushdown_result(
        &self,
        phase: FilterPushdownPhase,
        mut pushed: ChildPushdownResult,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Plan>> {
        // The source would accept a filter on a nested column, and drop it once that is read by id.
        let schema = self.schema();
        let sound: Vec<_> = pushed
            .parent_filters
            .iter()
            .map(|parent| {
                is_flat(&parent.filter, &schema) && prunes_soundly(&parent.filter, &schema)
            })
            .collect();
        for (parent, _) in pushed
            .parent_filters
            .iter_mut()
            .zip(&sound)
            .filter(|(_, sound)| !**sound)
        {
            parent.filter = lit(true);
        }
        let mut runtime_filters = self.runtime_filters.clone();
        if phase == FilterPushdownPhase::Post {
            runtime_filters.extend(pushed.parent_filters.iter().map(|of| of.filter.clone()));
        }
        let result = self
            .inner
            .handle_child_pushdown_result(phase, pushed, config)?;
        let filters = result
            .filters
            .into_iter()
            .zip(sound)
            .map(|(taken, sound)| if sound { taken } else { PushedDown::No });
        Ok(FilterPushdownPropagation {
            filters: filters.collect(),
            updated_node: result.updated_node.map(|inner| {
                Arc::new(Self {
                    inner,
                    runtime_filters,
                    ..self.clone()
                }) as _
            }),
        })
    }
}
