//! Takes filters to the scans that can skip data by them.
//!
//! DataFusion's own two rules follow a column down the plan by its name, and so take one table's
//! `id` for another's (datafusion#25244, #25296). These follow it by its place.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase, PushedDownPredicate,
};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;

use super::properties::AnyOrderExec;
use super::{Plan, Rule};
use crate::Result;
use crate::semantics::trees::replace_parts;

type Expression = Arc<dyn PhysicalExpr>;

/// A filter may double with each projection that it passes.
const MOST_PROJECTIONS: usize = 3;

/// Runs DataFusion's rule for the filters of the query, but only on one that stands directly on its
/// scan. The logical optimiser has put there all that can go there.
pub(super) fn own_filters(rule: &Rule, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let pushed = plan.transform_down(|node| match node.downcast_ref::<FilterExec>() {
        Some(filter) if is_scan(filter.input(), MOST_PROJECTIONS) => {
            let pushed = rule.optimize(node, config)?;
            Ok(Transformed::new(pushed, true, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(pushed?.data)
}

/// Whether a node is a leaf, perhaps below up to so many projections.
fn is_scan(node: &Plan, projections: usize) -> bool {
    let schema = node.schema();
    let mut names = schema.fields().iter().map(|field| field.name());
    match node.downcast_ref::<ProjectionExec>() {
        Some(projection) => {
            projections > 0 && is_scan(projection.input(), projections - 1) && names.all_unique()
        }
        None => node.children().is_empty(),
    }
}

/// Connects the scans to the filters that are only known as the query runs: the keys of a join's
/// smaller side, the worst row of a top k so far, and the least or greatest value so far.
pub(super) fn runtime_filters(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let connected = plan.transform_down(|node| match node.is::<RecursiveQueryExec>() {
        // Its scans would keep the filters of the round before.
        true => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
        false if has_sound_filter(&node) => connect(node, config).map(Transformed::yes),
        false => Ok(Transformed::no(node)),
    });
    Ok(connected?.data)
}

fn has_sound_filter(node: &Plan) -> bool {
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        return join.null_equality() == NullEquality::NullEqualsNothing && !join.null_aware;
    }
    // The filter of an aggregate leaves out each call that it does not understand (datafusion#25147).
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let mut arguments = aggregate
            .aggr_expr()
            .iter()
            .flat_map(|call| call.expressions());
        return aggregate.filter_expr().iter().all(Option::is_none)
            && (aggregate.aggr_expr().iter())
                .all(|call| ["min", "max"].contains(&call.fun().name()))
            && (arguments.next()).is_some_and(|first| {
                first.is::<Column>() && arguments.all(|other| other.eq(&first))
            });
    }
    node.is::<SortExec>()
}

/// Asks a node for its filters, takes each to the scans, and tells the node that they were taken.
fn connect(node: Plan, config: &ConfigOptions) -> Result<Plan> {
    let phase = FilterPushdownPhase::Post;
    let offered = node.gather_filters_for_pushdown(phase, Vec::new(), config)?;
    let (mut children, mut self_filters) = (Vec::new(), Vec::new());
    for (child, filters) in node.children().into_iter().zip(offered.self_filters()) {
        let (mut child, mut taken) = (child.clone(), Vec::new());
        for filter in filters {
            if has_exact_bounds(&filter, &child)
                && let Some(new) = deliver(&filter, &child, config)?
            {
                child = new;
                // It only skips data, so the node must still look at each row.
                taken.push(PushedDownPredicate::unsupported(filter));
            }
        }
        children.push(child);
        self_filters.push(taken);
    }
    let node = replace_children_if_necessary(node, children)?;
    let result = ChildPushdownResult {
        parent_filters: Vec::new(),
        self_filters,
    };
    let told = node.handle_child_pushdown_result(phase, result, config)?;
    Ok(told.updated_node.unwrap_or(node))
}

/// Bounds and lists of floats know neither NaN nor that -0.0 is 0.0 (datafusion#22490).
fn has_exact_bounds(filter: &Expression, input: &Plan) -> bool {
    let schema = input.schema();
    let is_exact = |key: &Expression| {
        (key.data_type(&schema)).is_ok_and(|of| !of.is_floating() && !of.is_nested())
    };
    filter.children().into_iter().all(is_exact)
}

/// The node with a filter over its columns handed to the scans below, or `None` if none takes it.
fn deliver(filter: &Expression, node: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
    // Fewer rows before a limit would let others through it.
    if node.fetch().is_some() {
        return Ok(None);
    }
    if node.children().is_empty() {
        let offer = ChildPushdownResult {
            parent_filters: vec![ChildFilterPushdownResult {
                filter: filter.clone(),
                child_results: Vec::new(),
            }],
            self_filters: Vec::new(),
        };
        let told = node.handle_child_pushdown_result(FilterPushdownPhase::Post, offer, config)?;
        return Ok(told.updated_node);
    }
    let (mut children, mut is_taken) = (Vec::new(), false);
    for (side, child) in node.children().into_iter().enumerate() {
        let delivered = match over_child(filter, node, side)? {
            Some(filter) => deliver(&filter, child, config)?,
            None => None,
        };
        is_taken |= delivered.is_some();
        children.push(delivered.unwrap_or(child.clone()));
    }
    is_taken
        .then(|| replace_children_if_necessary(node.clone(), children))
        .transpose()
}

/// The same filter over the columns of one child, if it may be applied there.
fn over_child(filter: &Expression, node: &Plan, side: usize) -> Result<Option<Expression>> {
    let origin = |column: &Column| origin(node, column.index(), side);
    if !collect_columns(filter).iter().all(|c| origin(c).is_some()) {
        return Ok(None);
    }
    let moved = replace_parts(filter.clone(), |part| origin(part.downcast_ref()?));
    Ok(Some(moved?.data))
}

/// What a column of a node is in one child, if dropping that child's rows drops only rows that have it.
fn origin(node: &Plan, place: usize, side: usize) -> Option<Expression> {
    let column = |place: usize| {
        let schema = node.children()[side].schema();
        Some(Arc::new(Column::new(schema.fields().get(place)?.name(), place)) as Expression)
    };
    let plain = |value: &Expression| {
        let operand = value.downcast_ref().map_or(value, CastExpr::expr);
        operand.is::<Column>().then(|| value.clone())
    };
    let projected =
        |places: Option<&[usize]>| places.map_or(Some(place), |all| all.get(place).copied());
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        plain(&projection.expr().get(place)?.expr)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        column(projected(filter.projection().as_deref())?)
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let keys = aggregate.group_expr();
        let is_plain = !keys.has_grouping_set() && aggregate.limit_options().is_none();
        plain(&keys.expr().get(place).filter(|_| is_plain)?.0)
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        use JoinType as J;
        let (left, right) = (join.left().schema(), join.right().schema());
        let (_, columns) = build_join_schema(&left, &right, join.join_type());
        let source = columns.get(projected(join.projection.as_deref())?)?;
        let is_kept = match (source.side, side) {
            (JoinSide::Left, 0) => !matches!(join.join_type(), J::Right | J::Full),
            (JoinSide::Right, 1) => !matches!(join.join_type(), J::Left | J::Full),
            _ => false,
        };
        column(source.index).filter(|_| is_kept)
    } else {
        let keeps_columns = node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<CooperativeExec>()
            || node.is::<AnyOrderExec>()
            || node.is::<SortExec>()
            || node.is::<UnionExec>();
        column(place).filter(|_| keeps_columns)
    }
}
