//! The arguments and the result of `rewrite_data_files`.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan};
use inlay_iceberg::types::{Form, arrow_schema};
use inlay_iceberg::{CompactionOptions, FileFilter, SortBy, Table};

use super::{Arguments, counts};
use crate::compaction::{Totals, compact};
use crate::error::{Lift, unsupported};
use crate::plan::create::sort_order;
use crate::scan::provider::IcebergTable;
use crate::semantics::correlation::has_subquery;
use crate::semantics::trees::any_part;
use crate::{Result, syntax};

pub(super) async fn rewrite_data_files(of: Arguments<'_>) -> Result<RecordBatch> {
    let (table, planner) = (of.table().await?, of.planner);
    let options =
        CompactionOptions::parse(&table, order(&of, &table)?, of.map("options")?).lift()?;
    let scanned = IcebergTable::new(table.current(), planner.transaction.clone())?;
    let totals = match filters(&of).await? {
        Some(filters) => {
            let pruner = scanned.pruner(&*planner.state, &filters);
            if pruner.is_none() && !filters.is_empty() {
                return plan_err!(
                    "where picks files by their partitions and bounds, and this condition tells none apart"
                );
            }
            let filter = pruner.as_ref().map(|pruner| pruner as &dyn FileFilter);
            compact(&scanned, &options, filter, &planner.state).await?
        }
        None => Totals::default(),
    };
    counts([
        ("rewritten_data_files_count", totals.rewritten_files),
        ("added_data_files_count", totals.added_files),
        ("rewritten_bytes_count", totals.rewritten_bytes),
        ("failed_data_files_count", totals.failed_files),
        ("removed_delete_files_count", totals.removed_delete_files),
    ])
}

/// The order of the new files, unless it is the table's.
fn order(of: &Arguments<'_>, table: &Table) -> Result<Option<Vec<SortBy>>> {
    let strategy = of.text("strategy")?.map(str::to_lowercase);
    let keys = match (strategy.as_deref(), of.text("sort_order")?) {
        (Some("sort"), None) if table.metadata().default_sort_order().is_unsorted() => {
            return plan_err!(
                "{} has no sort order, so the strategy 'sort' needs a sort_order",
                table.name()
            );
        }
        (None | Some("binpack" | "sort"), None) => return Ok(None),
        (Some("binpack"), Some(_)) => return plan_err!("a sort_order needs the strategy 'sort'"),
        (None | Some("sort"), Some(keys)) => keys,
        (Some(other), _) => {
            return plan_err!("the strategy must be 'binpack' or 'sort', not '{other}'");
        }
    };
    if keys.to_lowercase().replace(' ', "").contains("zorder(") {
        return unsupported("a Z-order");
    }
    let columns = arrow_schema(table.metadata().current_schema(), Form::Queried).lift()?;
    sort_order(syntax::sort_keys_in(keys)?, columns.fields()).map(Some)
}

/// The terms of `where` as a scan gets them, or `None` if no row can meet it.
async fn filters(of: &Arguments<'_>) -> Result<Option<Vec<Expr>>> {
    let Some(condition) = of.text("where")? else {
        return Ok(Some(Vec::new()));
    };
    let query = syntax::rows_where(of.required("table", Arguments::text)?, condition)?;
    let plan = of.planner.query(query).await?;
    let any_filter = |test: fn(&Expr) -> bool| {
        any_part(
            &plan,
            |node| matches!(node, LogicalPlan::Filter(filter) if test(&filter.predicate)),
        )
    };
    if any_filter(has_subquery) {
        return unsupported("a subquery in the where of rewrite_data_files");
    }
    if any_filter(Expr::is_volatile) {
        return plan_err!("where must give the same answer each time");
    }
    let mut filters = None;
    of.planner.state.optimize(&plan)?.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            filters = Some(unnormalize_cols(scan.filters.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(filters)
}
