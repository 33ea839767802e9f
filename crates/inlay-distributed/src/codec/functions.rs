//! Finds the calls and the windows that would not be the same on a worker.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::WindowUDF;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{
    BoundedWindowAggExec, WindowAggExec, WindowUDFExpr, get_ordered_partition_by_indices,
};
use inlay_datafusion::Result;
use inlay_datafusion::remote::{OwnFunction, Plan};

/// A worker knows a function by its name, and has only DataFusion's and Inlay's own.
pub(super) fn in_functions(node: &Plan, worker: &TaskContext) -> Result<Option<String>> {
    let mut strangers = Vec::new();
    node.apply_expressions(&mut |expression| {
        expression.apply(|part| {
            if let Some(call) = part.downcast_ref::<ScalarFunctionExpr>()
                && OwnFunction::of(call.fun(), &*call.return_field(&node.schema())?).is_none()
                && worker
                    .scalar_functions()
                    .get(call.fun().name())
                    .is_none_or(|known| **known != *call.fun())
            {
                strangers.push(call.name().to_owned());
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    let aggregate = |call: &AggregateFunctionExpr| {
        let known = worker.aggregate_functions().get(call.fun().name());
        known
            .is_none_or(|known| **known != *call.fun() || call.is_reversed())
            .then(|| call.fun().name().to_owned())
    };
    let window = |function: &WindowUDF| {
        let known = worker.window_functions().get(function.name());
        known
            .is_none_or(|known| **known != *function)
            .then(|| function.name().to_owned())
    };
    if let Some(aggregates) = node.downcast_ref::<AggregateExec>() {
        let calls = aggregates.aggr_expr().iter();
        strangers.extend(calls.filter_map(|call| aggregate(call)));
    }
    strangers.extend(windows(node).iter().filter_map(|call| {
        let call = call.as_any();
        if let Some(plain) = call.downcast_ref::<PlainAggregateWindowExpr>() {
            aggregate(plain.get_aggregate_expr())
        } else if let Some(sliding) = call.downcast_ref::<SlidingAggregateWindowExpr>() {
            aggregate(sliding.get_aggregate_expr())
        } else {
            let standard = call
                .downcast_ref::<StandardWindowExpr>()?
                .get_standard_func_expr();
            window(standard.as_any().downcast_ref::<WindowUDFExpr>()?.fun())
        }
    }));
    if windows(node).iter().any(|call| !is_plain(&**call)) {
        return Ok(Some(
            "a window with FILTER or IGNORE NULLS, or two in opposite orders".into(),
        ));
    }
    Ok(strangers
        .first()
        .map(|name| format!("this use of the function {name}")))
}

fn windows(node: &Plan) -> &[Arc<dyn WindowExpr>] {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded
        .or(node.downcast_ref().map(WindowAggExec::window_expr))
        .unwrap_or_default()
}

/// `datafusion-proto` drops these fields, which only the `Debug` form shows.
fn is_plain(call: &dyn WindowExpr) -> bool {
    match call.as_any().downcast_ref::<StandardWindowExpr>() {
        Some(standard) => format!("{:?}", standard.get_standard_func_expr())
            .ends_with("is_reversed: false, ignore_nulls: false }"),
        None => format!("{call:?}").ends_with("filter: None }"),
    }
}

/// Whether each window still finds its keys sorted, once the network hides which columns are constant or equal.
pub(super) fn windows_keep_their_order(plan: &Plan) -> Result<bool> {
    if !plan.exists(|node| Ok(!windows(node).is_empty()))? {
        return Ok(true);
    }
    let mut all = true;
    let cut = plan.clone().transform_up(|node| {
        if let [call, ..] = windows(&node) {
            let keys = call.partition_by();
            all &= get_ordered_partition_by_indices(keys, node.children()[0])?.len() == keys.len();
        }
        if !(node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<SortPreservingMergeExec>())
        {
            return Ok(Transformed::no(node));
        }
        let input = unknown_rows(node.children()[0]);
        replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
    });
    Ok(cut.is_ok() && all)
}

/// A leaf with the columns and the number of partitions of a node.
pub(super) fn unknown_rows(node: &Plan) -> Plan {
    let partitions = node.output_partitioning().partition_count();
    Arc::new(EmptyExec::new(node.schema()).with_partitions(partitions))
}
