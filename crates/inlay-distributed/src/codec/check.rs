//! Finds the part of a plan that workers cannot run, or would run differently.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, displayable};
use datafusion::prelude::SessionConfig;
use inlay_datafusion::Result;
use inlay_datafusion::remote::{self, Plan, Stores};

use super::functions::{in_functions, unknown_rows, windows_keep_their_order};
use super::{decode, encode};
use crate::settings;

/// DataFusion's nodes that the engine is known to split soundly. A nested-loop join is not among
/// them, because it loses rows when it spills.
const KNOWN: [&str; 20] = [
    "AggregateExec",
    "BoundedWindowAggExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "EmptyExec",
    "FilterExec",
    "GlobalLimitExec",
    "HashJoinExec",
    "LazyMemoryExec",
    "LocalLimitExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "SortExec",
    "SortExec(TopK)",
    "SortMergeJoinExec",
    "SortPreservingMergeExec",
    "UnionExec",
    "UnnestExec",
    "WindowAggExec",
];

/// Rows in memory are sent within the plan, which is one message.
const MOST_BYTES_IN_MEMORY: usize = 1 << 30;

/// What keeps the plan on the coordinator, in words that follow "cannot take".
pub(crate) fn obstacle(plan: &Plan, config: &SessionConfig) -> Result<Option<String>> {
    let (worker, mut found) = (like_a_worker(config)?, None);
    let sample = plan.clone().transform_up(|node| {
        found = found
            .take()
            .or(in_node(&node))
            .or(in_functions(&node, &worker)?);
        Ok(match rows_in_memory(&node) {
            Some(_) => Transformed::yes(unknown_rows(&node)),
            None => Transformed::no(node),
        })
    });
    if found.is_some() {
        return Ok(found);
    }
    if !windows_keep_their_order(plan)? {
        return Ok(Some(
            "a window whose PARTITION BY a filter or a join fixes".into(),
        ));
    }
    let (sample, stores) = (sample?.data, Stores::new(BTreeMap::new())?);
    Ok(
        match encode(sample.clone(), None).and_then(|bytes| decode(&bytes, &stores, &worker)) {
            Ok(again) => changed(&sample, &again),
            Err(_) => Some("one of its expressions".into()),
        },
    )
}

fn like_a_worker(config: &SessionConfig) -> Result<Arc<TaskContext>> {
    let mut own = SessionConfig::new();
    for (key, value) in settings::changed(config.options()) {
        own.options_mut().set(&key, &value)?;
    }
    let mut worker = SessionStateBuilder::new().with_default_features();
    remote::add_aggregates(&mut worker);
    Ok(worker.with_config(own).build().task_ctx())
}

fn rows_in_memory(node: &Plan) -> Option<&MemorySourceConfig> {
    node.downcast_ref::<DataSourceExec>()?
        .data_source()
        .downcast_ref()
}

fn in_node(node: &Plan) -> Option<String> {
    if let Some(rows) = rows_in_memory(node) {
        let bytes = rows
            .partitions()
            .iter()
            .flatten()
            .map(|batch| batch.get_array_memory_size());
        return (bytes.sum::<usize>() > MOST_BYTES_IN_MEMORY)
            .then(|| "over 1 GB of rows from memory; put them in a table first".into());
    }
    if let Some(repartition) = node.downcast_ref::<RepartitionExec>() {
        if repartition.preserve_order() {
            return Some("a shuffle that keeps the order".into());
        }
        // The engine sends the keys apart from the sealed plan.
        let is_plain = matches!(repartition.partitioning(), Partitioning::Hash(keys, _) if keys.iter().all(|key| key.is::<Column>()));
        return (!is_plain).then(|| "a partitioning by an expression".into());
    }
    Some(match node.name() {
        // `datafusion-proto` forgets that it gives no column.
        "LazyMemoryExec" if node.schema().fields().is_empty() => {
            "a series of which no column is read".into()
        }
        name if KNOWN.contains(&name) || remote::is_own(node) => return None,
        "DataSourceExec" | "StreamingTableExec" => {
            "files that are not a table's; load them into one first".into()
        }
        "NestedLoopJoinExec" | "DiskExec" => "a join without an equality".into(),
        "ScalarSubqueryExec" => "a subquery that stands for one value".into(),
        "InterleaveExec" => "a UNION ALL of grouped queries that is grouped again".into(),
        "RecursiveQueryExec" | "WorkTableExec" => "a recursive query".into(),
        name => format!("the node {name}"),
    })
}

/// The first node that did not come back from its bytes with the same columns and the same description.
fn changed(before: &Plan, after: &Plan) -> Option<String> {
    let below = before.children().into_iter().zip(after.children());
    below
        .into_iter()
        .find_map(|(before, after)| changed(before, after))
        .or_else(|| {
            let line = |node: &Plan| displayable(&**node).one_line().to_string();
            let is_same =
                before.schema().fields() == after.schema().fields() && line(before) == line(after);
            (!is_same).then(|| format!("this form of {}", before.name()))
        })
}
