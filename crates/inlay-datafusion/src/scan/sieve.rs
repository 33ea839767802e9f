//! Drops the rows of a scan that a join far above it would drop, before they are grouped or joined.
//!
//! A hash join hands its keys to the scans on its other side, which skip files and pages by them. That
//! does nothing for scattered keys. Testing each row does, but it only pays if few rows pass, and if
//! more than the join's own lookup is saved.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use super::exec::IcebergScanExec;
use crate::Result;
use crate::node::Plan;

/// A sieve is used if at most one in so many rows of the first batch passes it.
const ROWS_FOR_EACH_PASS: usize = 4;

/// The keys of one join, as a test of a scan's rows. Clones share their decision.
#[derive(Debug, Clone)]
pub(super) struct Sieve {
    filter: Arc<dyn PhysicalExpr>,
    /// The test for all rows, or for none. A group that lost only some of its rows could fail in an expression.
    decided: Arc<OnceLock<Option<Arc<dyn PhysicalExpr>>>>,
}

impl Sieve {
    /// The rows that pass.
    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let test = self.decided.get_or_init(|| {
            let test = self.filter.snapshot().ok()??;
            let passed = passes(&test, &rows)?.true_count();
            (passed * ROWS_FOR_EACH_PASS <= rows.num_rows()).then_some(test)
        });
        Ok(match test.as_ref().and_then(|test| passes(test, &rows)) {
            Some(passes) => filter_record_batch(&rows, &passes)?,
            None => rows,
        })
    }
}

/// A cast in the test may fail on a row that never reaches the join.
fn passes(test: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) -> Option<BooleanArray> {
    let answers = test.evaluate(rows).ok()?.into_array(rows.num_rows()).ok()?;
    answers.as_boolean_opt().cloned()
}

/// Gives each scan a sieve for each join whose keys it has, if a grouping or another join lies between them.
pub(crate) fn with_sieves(plan: Plan) -> Result<Plan> {
    /// `near` are the ids of the filters of the nearest join above, and `far` those of the others.
    fn visit(plan: Plan, near: &[u64], far: &[u64]) -> Result<Transformed<Plan>> {
        if let Some(scan) = plan.downcast_ref::<IcebergScanExec>() {
            let is_far = |filter: &&Arc<dyn PhysicalExpr>| {
                filter.expression_id().is_some_and(|id| far.contains(&id))
            };
            let mut scan = scan.clone();
            scan.sieves = Vec::from_iter(scan.runtime_filters.iter().filter(is_far).map(
                |filter| Sieve {
                    filter: filter.clone(),
                    decided: Arc::default(),
                },
            ));
            return Ok(match scan.sieves.is_empty() {
                true => Transformed::no(plan),
                false => Transformed::yes(Arc::new(scan)),
            });
        }
        let join = plan.downcast_ref::<HashJoinExec>();
        if join.is_none() && !plan.is::<AggregateExec>() {
            return plan.map_children(|child| visit(child, near, far));
        }
        // Only a shared hash table is complete before the other side is read.
        let own = match join.is_some_and(|join| join.mode == PartitionMode::CollectLeft) {
            true => plan.dynamic_expressions_produced(),
            false => Vec::new(),
        };
        let own = Vec::from_iter(own.iter().filter_map(|filter| filter.expression_id()));
        plan.map_children(|child| visit(child, &own, &[near, far].concat()))
    }
    Ok(visit(plan, &[], &[])?.data)
}
