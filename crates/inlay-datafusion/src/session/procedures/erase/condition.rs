//! The argument `where` of an erasure, which is asked of more rows than the table has now.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference, internal_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::utils::{conjunction, disjunction, split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, lit};
use datafusion::physical_plan::collect;
use inlay_iceberg::Version;
use inlay_iceberg::catalog::Name;

use crate::error::Lift;
use crate::plan::Planner;
use crate::scan::provider::{FILE, IcebergTable};
use crate::semantics::correlation::subquery;
use crate::semantics::trees::{any_expression, any_node, any_part};
use crate::syntax::operation::Operation;
use crate::write::lower::Target;
use crate::write::run::run;
use crate::{Result, syntax};

/// A condition on the rows of one table, planned in one transaction.
pub(super) struct Condition<'a> {
    planner: &'a Planner,
    predicate: Expr,
    /// What the predicate calls the table.
    qualifier: TableReference,
}

impl<'a> Condition<'a> {
    pub(super) async fn plan(planner: &'a Planner, table: &Name, text: &str) -> Result<Self> {
        let parts = [planner.own_catalog(), &table.namespace, &table.name];
        let written = parts.map(|part| format!("\"{}\"", part.replace('"', "\"\"")));
        let plan = planner
            .query(syntax::rows_where(&written.join("."), text)?)
            .await?;
        // An erasure may have to start again, and would then find other rows.
        let mut scans = IcebergTable::all_in(&plan)?;
        scans.retain(|scanned| scanned.version.table().name() == table);
        if scans.len() > 1 {
            return plan_err!(
                "where must give the same answer each time, so it cannot read {table} itself"
            );
        }
        if any_node(&plan, |node| any_expression(node, Expr::is_volatile_node)) {
            return plan_err!("where must give the same answer each time");
        }
        let mut found = None;
        plan.apply(|node| {
            let LogicalPlan::Filter(filter) = node else {
                return Ok(TreeNodeRecursion::Continue);
            };
            let qualifier = filter
                .input
                .schema()
                .iter()
                .find_map(|(qualifier, _)| qualifier);
            found = qualifier.map(|qualifier| (filter.predicate.clone(), qualifier.clone()));
            Ok(TreeNodeRecursion::Stop)
        })?;
        let (predicate, qualifier) =
            found.ok_or_else(|| internal_datafusion_err!("a WHERE has no filter"))?;
        Ok(Self {
            planner,
            predicate,
            qualifier,
        })
    }

    fn table(&self, version: Version) -> Result<IcebergTable> {
        Ok(IcebergTable::new(version, self.planner.transaction.clone())?.with_hidden_columns())
    }

    fn rows(&self, version: Version) -> Result<LogicalPlanBuilder> {
        let source = provider_as_source(Arc::new(self.table(version)?));
        LogicalPlanBuilder::scan(self.qualifier.clone(), source, None)?
            .filter(self.predicate.clone())
    }

    async fn collect(&self, plan: LogicalPlanBuilder) -> Result<Vec<RecordBatch>> {
        let state = &self.planner.state;
        collect(
            state.create_physical_plan(&plan.build()?).await?,
            state.task_ctx(),
        )
        .await
    }

    /// The number of rows that meet it.
    pub(super) async fn count(&self, version: Version) -> Result<u64> {
        self.size_of(self.rows(version)?).await
    }

    async fn size_of(&self, rows: LogicalPlanBuilder) -> Result<u64> {
        let total = rows.aggregate(Vec::<Expr>::new(), [count(lit(1))])?;
        let totals = self.collect(total).await?;
        let totals = totals
            .iter()
            .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
        Ok(totals.sum::<i64>() as u64)
    }

    /// The distinct values that those rows have in some columns.
    pub(super) async fn values(
        &self,
        version: Version,
        columns: &[String],
    ) -> Result<Vec<RecordBatch>> {
        let column = |name| Expr::Column(Column::new(Some(self.qualifier.clone()), name));
        let values = self.rows(version)?.project(columns.iter().map(column))?;
        self.collect(values.distinct()?).await
    }

    /// The locations of the files that have such rows. If a column of the table hides those, any file may.
    pub(super) async fn files(&self, version: Version) -> Result<HashSet<String>> {
        if version.schema().field_by_name(FILE).is_some() {
            let files = version.files(None).await.lift()?.files;
            return Ok(files
                .iter()
                .map(|file| file.location().to_owned())
                .collect());
        }
        let batches = self.values(version, &[FILE.to_owned()]).await?;
        let files = batches
            .iter()
            .flat_map(|batch| batch.column(0).as_string_view().iter().flatten());
        Ok(files.map(str::to_owned).collect())
    }

    /// Those of some `keys` that meet it whatever their other columns were. The plan has the table's names for its columns.
    pub(super) async fn keys_among(&self, keys: LogicalPlan) -> Result<Vec<RecordBatch>> {
        let terms = split_binary(&self.predicate, Operator::Or).into_iter();
        let Some(predicate) = disjunction(terms.filter(|term| is_about(&keys, term)).cloned())
        else {
            return Ok(Vec::new());
        };
        let keys = LogicalPlanBuilder::from(keys).alias(self.qualifier.clone())?;
        self.collect(keys.filter(predicate)?.distinct()?).await
    }

    /// The number of `keys` that it names beside other columns, and that have no row in `version` to tell whether those fit.
    pub(super) async fn undecided_among(&self, keys: LogicalPlan, version: Version) -> Result<u64> {
        let (certain, others): (Vec<_>, Vec<_>) = split_binary(&self.predicate, Operator::Or)
            .into_iter()
            .partition(|term| is_about(&keys, term));
        let part_on_key = |term| {
            let parts = split_conjunction(term).into_iter();
            conjunction(
                parts
                    .filter(|part| is_about(&keys, part) && part.any_column_refs())
                    .cloned(),
            )
        };
        let Some(named) = disjunction(others.into_iter().filter_map(part_on_key)) else {
            return Ok(0);
        };
        let is_open = certain.into_iter().map(|term| term.clone().is_not_true());
        let names = Vec::from_iter(
            keys.schema()
                .fields()
                .iter()
                .map(|field| field.name().clone()),
        );
        let columns = |of: &TableReference| {
            Vec::from_iter(names.iter().map(|name| Column::new(Some(of.clone()), name)))
        };
        let other = TableReference::bare("rows of all snapshots");
        let source = provider_as_source(Arc::new(self.table(version)?));
        let rows = LogicalPlanBuilder::scan(other.clone(), source, None)?.build()?;
        let on = (columns(&self.qualifier), columns(&other));
        let keys = LogicalPlanBuilder::from(keys).alias(self.qualifier.clone())?;
        let keys = keys.filter(is_open.fold(named, Expr::and))?.distinct()?;
        self.size_of(keys.join(rows, JoinType::LeftAnti, on, None)?)
            .await
    }

    /// Stages the deletion of the rows that meet it, and returns their number.
    pub(super) async fn delete(&self, version: Version) -> Result<u64> {
        let target = Target::new(self.table(version)?, self.qualifier.clone())?;
        let write = target.delete(Operation::Delete, self.predicate.clone())?;
        Ok(Box::pin(run(&write, &self.planner.state)).await?.0.rows)
    }
}

/// Whether a term reads no other columns than those of these keys.
fn is_about(keys: &LogicalPlan, term: &Expr) -> bool {
    let is_other = |column: &&Column| !keys.schema().has_column_with_unqualified_name(&column.name);
    !term.column_refs().iter().any(is_other) && !any_part(term, is_correlated)
}

fn is_correlated(expr: &Expr) -> bool {
    subquery(expr).is_some_and(|found| !found.outer_ref_columns.is_empty())
}
