//! A version of a table as DataFusion sees it, and the planning of its scans.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::datasource::{DefaultTableSource, provider_as_source};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Expr, LogicalPlan, TableProviderFilterPushDown, TableSource, TableType, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use iceberg::spec::Type;
use inlay_iceberg::types::{Form, arrow_schema, is_unreadable};
use inlay_iceberg::{
    Error, FileFilter, Listing, LiveFile, Selector, Transaction, Version, write_default,
};

use super::deletes::ApplyDeletesExec;
use super::exec::IcebergScanExec;
use super::lineage::LINEAGE;
use super::predicate::{complement, without_date_trunc};
use super::prune::{Pruner, prune_by_keys};
use super::target::{FILE_ID, ROW, TargetFiles};
use crate::Result;
use crate::error::Lift;
use crate::node::Plan;

/// The hidden column with the location of a row's file.
pub(crate) const FILE: &str = "_file";
/// The hidden column with a row's position in its file.
pub(crate) const POSITION: &str = "_pos";

/// The columns that say where a row is, for Inlay's own nodes.
const PLACE: [(&str, DataType); 2] = [(FILE_ID, DataType::UInt32), (ROW, DataType::Int64)];

/// One version of a table. Its scans tell the transaction what they read.
#[derive(Debug, Clone)]
pub(crate) struct IcebergTable {
    pub(crate) version: Version,
    pub(crate) transaction: Transaction,
    /// The table's own columns.
    pub(crate) columns: SchemaRef,
    /// Those, and any hidden ones after them.
    schema: SchemaRef,
    /// The defaults of those that have one, by name, for DataFusion's own INSERT.
    defaults: Arc<HashMap<String, Expr>>,
    /// Whether DataFusion took it from the catalog provider. No statement of a `Session` then chose
    /// its state, so it is [repinned](Self::repinned) to one state with the other tables of its plan.
    pub(crate) is_unpinned: bool,
    /// Present if this is the target of a write.
    pub(crate) target: Option<Arc<TargetFiles>>,
    /// Whether every row of a file that is not pruned is known to be wanted.
    whole_files: bool,
}

impl IcebergTable {
    pub(crate) fn new(version: Version, transaction: Transaction) -> Result<Self> {
        let columns = arrow_schema(version.schema(), Form::Queried).lift()?;
        let defaults = version
            .schema()
            .as_struct()
            .fields()
            .iter()
            .filter_map(|field| {
                let value = ScalarValue::try_from_array(&write_default(field).ok()??, 0).ok()?;
                Some((field.name.clone(), lit(value)))
            });
        Ok(Self {
            defaults: Arc::new(defaults.collect()),
            version,
            transaction,
            schema: columns.clone(),
            columns,
            is_unpinned: false,
            target: None,
            whole_files: false,
        })
    }

    /// Adds `_file`, `_pos` and any lineage, unless the table has columns of its own by those names.
    pub(crate) fn with_hidden_columns(self) -> Self {
        let table = self.with_columns([(FILE, DataType::Utf8View), (POSITION, DataType::Int64)]);
        match table.version.table().has_lineage() {
            true => table.with_columns(LINEAGE.map(|name| (name, DataType::Int64))),
            false => table,
        }
    }

    /// Makes it the target of a write, whose rows say where they are.
    pub(crate) fn into_target(self) -> Self {
        Self {
            target: Some(Arc::default()),
            ..self.with_columns(PLACE)
        }
    }

    /// This target, with the record of the files that one run of its write scans.
    pub(crate) fn with_target_files(&self, files: Arc<TargetFiles>) -> Self {
        Self {
            target: Some(files),
            ..self.clone()
        }
    }

    /// This table for a scan that wants every row of each file that it does not prune.
    pub(super) fn for_whole_files(&self) -> Self {
        Self {
            whole_files: true,
            ..self.clone()
        }
    }

    fn with_columns(self, more: [(&str, DataType); 2]) -> Self {
        Self {
            schema: Arc::new(with_fields(&self.schema, more)),
            ..self
        }
    }

    /// The number by which rows name the file that is at this place in a scan's listing.
    pub(super) fn id_of(&self, place: usize, file: &Arc<LiveFile>) -> u32 {
        self.target
            .as_ref()
            .map_or(place as u32, |target| target.id_of(file))
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.schema, &other.schema)
    }

    /// The Inlay table behind the source of a scan, if it is one.
    pub(crate) fn of(source: &Arc<dyn TableSource>) -> Option<&Self> {
        source
            .downcast_ref::<DefaultTableSource>()?
            .table_provider
            .downcast_ref()
    }

    /// The tables that a plan scans.
    pub(crate) fn all_in(plan: &LogicalPlan) -> Result<Vec<Self>> {
        let mut tables = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                tables.extend(Self::of(&scan.source).cloned());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(tables)
    }

    /// Puts another table, with the same columns, in the place of each for which `with` has one.
    pub(crate) fn replace_in(
        plan: LogicalPlan,
        mut with: impl FnMut(&Self) -> Option<Self>,
    ) -> Result<LogicalPlan> {
        let replaced = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::TableScan(mut scan) => {
                let Some(table) = Self::of(&scan.source).and_then(&mut with) else {
                    return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
                };
                scan.source = provider_as_source(Arc::new(table));
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(replaced?.data)
    }

    /// The same table and branch as another transaction sees them.
    pub(crate) async fn repinned(&self, transaction: &Transaction) -> Result<Self> {
        let (name, Some(reference)) = (self.version.table().name(), self.version.reference())
        else {
            return Ok(self.clone());
        };
        let version = transaction
            .table(name)
            .await
            .and_then(|table| table.at(&Selector::Ref(reference.into())))
            .lift()?;
        if arrow_schema(version.schema(), Form::Queried).lift()? != self.columns {
            let what = format!(
                "this statement was planned for {name}, but another writer changed its columns"
            );
            return Err(Error::Conflict(what)).lift();
        }
        Ok(Self {
            version,
            transaction: transaction.clone(),
            ..self.clone()
        })
    }

    /// The forms of some conditions that bounds can answer, where they differ from the conditions.
    fn implied(&self, conditions: &[Expr]) -> Vec<Expr> {
        let Ok(schema) = DFSchema::try_from(self.schema.clone()).map(Arc::new) else {
            return Vec::new();
        };
        let simplifier = ExprSimplifier::new(
            SimplifyContext::builder()
                .with_schema(schema.clone())
                .build(),
        );
        let fold = |range| simplifier.simplify(simplifier.coerce(range, &schema)?);
        conditions
            .iter()
            .filter_map(without_date_trunc)
            .filter_map(|range| fold(range).ok())
            .collect()
    }

    /// Tells which files may hold a row that meets all conditions, or `None` if any file may.
    pub(crate) fn pruner(&self, state: &dyn Session, conditions: &[Expr]) -> Option<Pruner> {
        Pruner::new(
            state,
            &self.version,
            &self.columns,
            &[conditions, &self.implied(conditions)].concat(),
        )
    }

    /// Whether every row of the files that a scan with these filters opens meets the condition.
    pub(super) async fn finds_only(
        &self,
        state: &dyn Session,
        filters: &[Expr],
        condition: &Expr,
    ) -> Result<bool> {
        let Some(others) = complement(condition).and_then(|others| self.pruner(state, &[others]))
        else {
            return Ok(false);
        };
        let pruner = self.pruner(state, filters);
        let listing = self
            .version
            .files(pruner.as_ref().map(|pruner| pruner as _))
            .await
            .lift()?;
        Ok(!others.files(&listing.files).contains(&true))
    }

    fn check_readable(&self, columns: &Schema) -> Result<()> {
        let Some(column) = columns.fields().iter().find(|column| is_unreadable(column)) else {
            return Ok(());
        };
        let (table, name) = (self.version.table(), column.name());
        let stored = self.version.schema().as_struct().field_by_name(name);
        let of_type = stored
            .and_then(|column| table.unreadable_type(column))
            .unwrap_or_default();
        plan_err!(
            "the column {name} of {} has the type {of_type}, which Inlay cannot read; select the others, as with * EXCLUDE ({name})",
            table.name()
        )
    }

    /// What a write stores when it gives no value, for a column or a field by the places that lead to it.
    pub(crate) fn default_of(&self, path: &[usize]) -> Result<Expr> {
        let (mut fields, mut default) = (self.version.schema().as_struct().fields(), None);
        for &place in path {
            let field = &fields[place];
            default = write_default(field).lift()?;
            if let Type::Struct(children) = &*field.field_type {
                fields = children.fields();
            }
        }
        let value = default.map(|value| ScalarValue::try_from_array(&value, 0));
        Ok(lit(value.transpose()?.unwrap_or(ScalarValue::Null)))
    }

    /// Takes those files out of the listing that a write need not read: the ones of a spec that it
    /// skips, and the ones that a DELETE drops whole.
    fn set_aside(&self, state: &dyn Session, target: &TargetFiles, listing: &mut Listing) {
        listing
            .files
            .retain(|file| Some(file.spec_id) != target.skip_spec);
        if let Some(pruner) = target
            .keep_condition
            .get()
            .and_then(|kept| self.pruner(state, std::slice::from_ref(kept)))
        {
            let mut keeps_rows = pruner.files(&listing.files).into_iter();
            target.set_dropped(
                listing
                    .files
                    .extract_if(.., |_| keeps_rows.next() == Some(false))
                    .collect(),
            );
        }
    }
}

/// A schema with more fields at its end, unless it has their names.
fn with_fields(schema: &Schema, more: [(&str, DataType); 2]) -> Schema {
    let more = more
        .into_iter()
        .filter(|(name, _)| schema.index_of(name).is_err());
    let more = more.map(|(name, data_type)| Arc::new(Field::new(name, data_type, true)));
    Schema::new(
        schema
            .fields()
            .iter()
            .cloned()
            .chain(more)
            .collect::<Vec<_>>(),
    )
}

#[async_trait]
impl TableProvider for IcebergTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let mut implied = self.implied(filters);
        implied.extend(
            self.target
                .iter()
                .flat_map(|target| target.conditions.iter().cloned()),
        );
        let pruner = Pruner::new(
            state,
            &self.version,
            &self.columns,
            &[filters, &implied].concat(),
        );
        let filter = pruner.map(|pruner| Arc::new(pruner) as Arc<dyn FileFilter>);
        let rows = self
            .wanted_rows(state, filters)
            .map(|rows| Arc::new(rows) as _);
        (self.transaction).record_scan(&self.version, filter.clone(), rows);
        let mut listing = self.version.files(filter.as_deref()).await.lift()?;
        if let Some(target) = &self.target {
            listing.check_distinct().lift()?;
            (target.keys.unlisted.iter())
                .for_each(|keys| prune_by_keys(&self.version, keys, &mut listing));
            self.set_aside(state, target, &mut listing);
        }
        // Anything that narrows a file makes its count of rows an estimate.
        let (hits, implied) = match self.whole_files {
            true => (None, Vec::new()),
            false => (self.narrow_by_index(filters, &mut listing).await?, implied),
        };
        let output = match projection {
            Some(columns) => self.schema.project(columns)?,
            None => (*self.schema).clone(),
        };
        self.check_readable(&output)?;
        let with_deletes: HashMap<_, _> = (listing.files.iter().enumerate())
            .filter(|(_, file)| file.has_deletes())
            .map(|(i, file)| (self.id_of(i, file), file.clone()))
            .collect();
        if with_deletes.is_empty() {
            let scan = IcebergScanExec::new(state, self, listing, hits, &output, &implied, limit);
            return Ok(Arc::new(scan?));
        }
        let placed = with_fields(&output, PLACE);
        let scan = IcebergScanExec::new(state, self, listing, hits, &placed, &implied, None)?;
        let live =
            ApplyDeletesExec::new(Arc::new(scan), self.version.table().clone(), with_deletes);
        let columns = output.fields().iter().enumerate().map(|(i, field)| {
            ProjectionExpr::new(Arc::new(Column::new(field.name(), i)), field.name())
        });
        Ok(Arc::new(ProjectionExec::try_new(columns, Arc::new(live))?))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        _: Plan,
        _: datafusion::logical_expr::dml::InsertOp,
    ) -> Result<Plan> {
        plan_err!(
            "a write to an Inlay table must be planned in a context that Session::attach has set up"
        )
    }
}
