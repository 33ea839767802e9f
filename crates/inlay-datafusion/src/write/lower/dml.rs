//! Takes over the writes that DataFusion's own SQL planner made, before its optimiser sees them.
//!
//! The optimiser turns a subquery into a join and `WHERE false` into nothing, and DataFusion would
//! then hand the table no filter, which means every row.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::dml::{InsertOp, MergeIntoAction, MergeIntoClauseKind, MergeIntoOp};
use datafusion::logical_expr::{
    DmlStatement, Expr, ExprSchemable, LogicalPlan, Values, WriteOp, lit,
};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use super::{Action, Clause, RowChange, Target, Write};
use crate::Result;
use crate::error::unsupported;
use crate::scan::provider::IcebergTable;
use crate::semantics::convert::check;
use crate::semantics::store::store;
use crate::semantics::types::WRITTEN;
use crate::syntax::ast::When;
use crate::syntax::operation::Operation;

/// The first analyzer rule. Parameters have their values by then.
#[derive(Debug)]
pub(crate) struct TakeOverWrites;

impl AnalyzerRule for TakeOverWrites {
    fn name(&self) -> &str {
        "inlay_take_over_writes"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let taken = plan.transform_up(|node| {
            if let LogicalPlan::Dml(dml) = &node
                && let Some(table) = IcebergTable::of(&dml.target)
            {
                return Ok(Transformed::yes(write(dml, table.clone())?.into_plan()?));
            }
            Ok(Transformed::no(node))
        });
        Ok(taken?.data)
    }
}

/// PREPARE optimises a plan without analysing it, and keeps its tables as they were at that moment.
#[derive(Debug)]
pub(crate) struct RefusePrepare;

impl OptimizerRule for RefusePrepare {
    fn name(&self) -> &str {
        "inlay_refuse_prepare"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_write =
            matches!(&plan, LogicalPlan::Dml(dml) if IcebergTable::of(&dml.target).is_some());
        if is_write
            || config.query_execution_start_time().is_none()
                && !IcebergTable::all_in(&plan)?.is_empty()
        {
            return unsupported(
                "PREPARE with an Inlay table (pass values as $1 parameters instead)",
            );
        }
        Ok(Transformed::no(plan))
    }
}

fn write(dml: &DmlStatement, table: IcebergTable) -> Result<Write> {
    let target = |name: &TableReference| Target::new(table.clone(), name.clone());
    match (&dml.op, &*dml.input) {
        (WriteOp::Insert(InsertOp::Append), rows) => insert(table, rows),
        (WriteOp::Insert(InsertOp::Overwrite), rows) => insert(table, rows)?.overwriting(),
        (WriteOp::Truncate, _) => target(&dml.table_name)?.delete(Operation::Truncate, lit(true)),
        (WriteOp::Delete, rows) => {
            let (name, condition) = filtered_scan(rows)?;
            target(name)?.delete(Operation::Delete, condition)
        }
        (WriteOp::Update, LogicalPlan::Projection(projection)) => {
            let (name, condition) = filtered_scan(&projection.input)?;
            let target = target(name)?;
            // DataFusion lists every column, and gives those that are not assigned their own value.
            let mut values = without_casts(&projection.expr, projection.input.schema());
            values.retain(|&column, value| {
                value
                    .try_as_col()
                    .is_none_or(|own| own.name != *table.columns.field(column).name())
            });
            let clauses = vec![Clause {
                when: When::Matched,
                condition: None,
                action: Action::Update(values),
            }];
            RowChange {
                operation: Operation::Update,
                target,
                source: None,
                condition,
                clauses,
            }
            .lower()
        }
        (WriteOp::MergeInto(op), source) => merge(op, target(&dml.table_name)?, source),
        (op, _) => unsupported(format!("{op} in this form on an Inlay table")),
    }
}

/// The name by which the target is known, and the WHERE condition.
fn filtered_scan(rows: &LogicalPlan) -> Result<(&TableReference, Expr)> {
    match rows {
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            Ok((&scan.table_name, lit(true)))
        }
        LogicalPlan::SubqueryAlias(alias) if matches!(*alias.input, LogicalPlan::TableScan(_)) => {
            Ok((&alias.alias, lit(true)))
        }
        LogicalPlan::Filter(filter) => {
            let (name, inner) = filtered_scan(&filter.input)?;
            Ok((name, filter.predicate.clone().and(inner)))
        }
        LogicalPlan::Limit(_) => unsupported("LIMIT in a DELETE"),
        _ => unsupported("a join or a column list in the target of an UPDATE or a DELETE"),
    }
}

/// The value without the cast to its column's type that DataFusion added, which does not round.
fn without_cast(value: &Expr, schema: &DFSchema) -> Expr {
    match value.clone().unalias() {
        Expr::Cast(cast)
            if cast.field.name() != WRITTEN
                && cast
                    .expr
                    .to_field(schema)
                    .is_ok_and(|from| check(&from.1, &cast.field).is_ok()) =>
        {
            *cast.expr
        }
        other => other,
    }
}

fn without_casts(values: &[Expr], schema: &DFSchema) -> BTreeMap<usize, Expr> {
    values
        .iter()
        .map(|value| without_cast(value, schema))
        .enumerate()
        .collect()
}

fn insert(table: IcebergTable, rows: &LogicalPlan) -> Result<Write> {
    let LogicalPlan::Projection(projection) = rows else {
        let values = rows
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .enumerate()
            .collect();
        return Write::insert(Operation::Insert, table, rows.clone(), values);
    };
    let input = match &*projection.input {
        LogicalPlan::Values(Values { schema, values }) => {
            let row = |row: &Vec<Expr>| {
                let cells = row.iter().zip(schema.fields());
                cells
                    .map(|(cell, field)| store(without_cast(cell, &DFSchema::empty()), field))
                    .collect()
            };
            let fields = schema.iter().map(|(qualifier, field)| {
                (
                    qualifier.cloned(),
                    Arc::new((**field).clone().with_nullable(true)),
                )
            });
            let nullable = Arc::new(DFSchema::new_with_metadata(
                fields.collect(),
                Default::default(),
            )?);
            LogicalPlan::Values(Values {
                schema: nullable,
                values: values.iter().map(row).collect(),
            })
        }
        other => other.clone(),
    };
    Write::insert(
        Operation::Insert,
        table,
        input,
        without_casts(&projection.expr, projection.input.schema()),
    )
}

fn merge(op: &MergeIntoOp, target: Target, source: &LogicalPlan) -> Result<Write> {
    let columns = DFSchema::try_from(target.table.columns.clone())?;
    let by_index = |values: Vec<(&String, &Expr)>| {
        let indexed = values.into_iter().map(|(name, value)| {
            Ok((
                columns.index_of_column(&Column::new_unqualified(name))?,
                value.clone(),
            ))
        });
        indexed.collect::<Result<BTreeMap<_, _>>>()
    };
    let clauses = op.clauses.iter().map(|clause| {
        let when = match clause.kind {
            MergeIntoClauseKind::Matched => When::Matched,
            MergeIntoClauseKind::NotMatched | MergeIntoClauseKind::NotMatchedByTarget => {
                When::NotMatched
            }
            MergeIntoClauseKind::NotMatchedBySource => When::NotMatchedBySource,
        };
        let action = match &clause.action {
            MergeIntoAction::Delete => Action::Delete,
            MergeIntoAction::Update(values) => Action::Update(by_index(
                values.iter().map(|(name, value)| (name, value)).collect(),
            )?),
            MergeIntoAction::Insert { columns, values } if columns.is_empty() => {
                Action::Insert(values.iter().cloned().enumerate().collect())
            }
            MergeIntoAction::Insert { columns, values } => {
                Action::Insert(by_index(columns.iter().zip(values).collect())?)
            }
        };
        Ok(Clause {
            when,
            condition: clause.predicate.clone(),
            action,
        })
    });
    let clauses = clauses.collect::<Result<_>>()?;
    RowChange {
        operation: Operation::Merge,
        target,
        source: Some(source.clone()),
        condition: op.on.clone(),
        clauses,
    }
    .lower()
}
