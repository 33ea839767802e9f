//! Joins the buckets of the two sides pair by pair, and splits a pair again if its left rows do not fit.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::compute::{SortOptions, filter_record_batch, is_not_null};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{JoinType, NullEquality, internal_datafusion_err, resources_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::buckets::{Bucket, Buckets, Splitter};
use crate::Result;
use crate::memory::budget::Budget;
use crate::memory::buffer::{Allowance, Purpose};
use crate::memory::sort::sorted;
use crate::memory::stand_in::uncounted;
use crate::memory::streams::{Batches, Streams, holding, with_schema};
use crate::memory::{batch_of, is_strict};
use crate::node::Plan;

/// The column that numbers the right rows, by which the result is put back into their order.
const ARRIVAL: &str = "__inlay_arrival";

/// All rows of both sides that have some of the keys.
#[derive(Clone)]
pub(super) struct Pair {
    left: Bucket,
    right: Bucket,
    depth: u64,
    /// `NOT IN` is unknown for a NULL, unless the whole right side is empty.
    drops_null_keys: bool,
}

pub(super) struct PairJoiner {
    pub(super) join: HashJoinExec,
    pub(super) fetch: Option<usize>,
    left_keys: Vec<PhysicalExprRef>,
    right_keys: Vec<PhysicalExprRef>,
    /// Whether the plan may count on the result to be in the order of the right side.
    keeps_order: bool,
    budget: Budget,
    metrics: ExecutionPlanMetricsSet,
    context: Arc<TaskContext>,
}

impl PairJoiner {
    pub(super) fn new(
        node: &Plan,
        context: Arc<TaskContext>,
        metrics: ExecutionPlanMetricsSet,
    ) -> Result<Self> {
        let join = node.downcast_ref::<HashJoinExec>();
        let join = join.ok_or_else(|| internal_datafusion_err!("a join has been replaced"))?;
        let (left_keys, right_keys) = join.on().iter().cloned().unzip();
        Ok(Self {
            join: join.builder().reset_state().build()?,
            fetch: node.fetch(),
            left_keys,
            right_keys,
            keeps_order: node.maintains_input_order()[1] && may_be_sorted(join.right()),
            budget: Budget::or_unlimited(&context),
            metrics,
            context,
        })
    }

    pub(super) fn allowance(&self) -> Allowance {
        Allowance::new(Purpose::Join, self.budget, &self.context)
    }

    /// Whether the result is that of some right rows, followed by that of the others.
    pub(super) fn takes_right_rows_apart(&self) -> bool {
        use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
        matches!(
            self.join.join_type,
            Inner | Right | RightSemi | RightAnti | RightMark
        )
    }

    fn takes_left_rows_apart(&self) -> bool {
        use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(
            self.join.join_type,
            Inner | Left | LeftSemi | LeftAnti | LeftMark
        )
    }

    pub(super) async fn split_left(&self, rows: Batches) -> Result<Buckets> {
        (self.split(rows, &self.join.left().schema(), &self.left_keys, 0)).await
    }

    /// Runs a partition of the right side.
    pub(super) async fn split_right(self: Arc<Self>, partition: usize) -> Result<Buckets> {
        let rows = self.join.right().execute(partition, self.context.clone())?;
        let (schema, mut rows) = (self.right_schema(), rows.boxed());
        if self.keeps_order {
            let (schema, mut seen) = (schema.clone(), 0);
            let number = move |batch: Result<RecordBatch>| {
                let (_, mut columns, count) = batch?.into_parts();
                columns.push(Arc::new(UInt64Array::from_iter_values(
                    seen..seen + count as u64,
                )));
                seen += count as u64;
                batch_of(schema.clone(), columns, count)
            };
            rows = rows.map(number).boxed();
        }
        self.split(rows, &schema, &self.right_keys, 0).await
    }

    async fn split(
        &self,
        rows: Batches,
        schema: &SchemaRef,
        keys: &[PhysicalExprRef],
        depth: u64,
    ) -> Result<Buckets> {
        let splitter = Splitter {
            schema,
            keys,
            nulls_match: self.join.null_equality == NullEquality::NullEqualsNull,
            depth,
            budget: self.budget,
            metrics: &SpillMetrics::new(&self.metrics, 0),
            context: &self.context,
        };
        splitter.split(rows).await
    }

    /// The pairs of two whole sides.
    pub(super) fn pairs(&self, left: Buckets, right: Buckets) -> Vec<Pair> {
        let is_not_in = self.join.null_aware;
        if is_not_in && right.has_null_key {
            return Vec::new();
        }
        let drops_null_keys = is_not_in && right.each.iter().any(|bucket| bucket.rows > 0);
        let pair = |(left, right)| Pair {
            left,
            right,
            depth: 0,
            drops_null_keys,
        };
        left.each.into_iter().zip(right.each).map(pair).collect()
    }

    pub(super) fn join_all(self: Arc<Self>, pairs: Vec<Pair>) -> Result<Batches> {
        let next = |(joiner, mut pairs): (Arc<Self>, Vec<Pair>)| async move {
            let rows = joiner.join_next(&mut pairs).await;
            rows.map(|rows| rows.map(|rows| (rows, (joiner, pairs))))
        };
        let rows = stream::try_unfold((self.clone(), pairs), next);
        let rows = rows.try_flatten().boxed();
        if !self.keeps_order {
            return Ok(rows);
        }
        let schema = self.join.schema();
        let last = schema.fields().len();
        let order =
            PhysicalSortExpr::new(Arc::new(Column::new(ARRIVAL, last)), SortOptions::default());
        let rows = with_schema(with_arrival(&schema), rows);
        let rows = sorted(rows, [order].into(), self.context.clone(), &self.metrics)?;
        let unnumbered = move |batch: Result<RecordBatch>| {
            let (_, mut columns, count) = batch?.into_parts();
            columns.truncate(last);
            batch_of(schema.clone(), columns, count)
        };
        Ok(rows.map(unnumbered).boxed())
    }

    async fn join_next(&self, pairs: &mut Vec<Pair>) -> Result<Option<Batches>> {
        while let Some(pair) = pairs.pop() {
            let (Bucket { rows, bytes, .. }, allowance) = (&pair.left, self.allowance());
            if *rows + pair.right.rows == 0 {
                continue;
            }
            let can_split = !pair.left.has_one_key() || self.takes_left_rows_apart() && *rows > 1;
            if !allowance.covers(*rows, *bytes) {
                if can_split {
                    pairs.extend(self.split_again(pair).await?);
                    continue;
                }
                let cost = allowance.cost(*rows, *bytes);
                if is_strict(&self.context) && cost > self.budget.limit {
                    return resources_err!(
                        "the rows of a join that share one key take {} MB, more than the memory limit",
                        cost.div_ceil(1 << 20)
                    );
                }
                allowance.memory.resize(cost);
            }
            return Ok(Some(holding(self.join_pair(pair)?, allowance)));
        }
        Ok(None)
    }

    async fn split_again(&self, pair: Pair) -> Result<Vec<Pair>> {
        let (left_schema, right_schema) = (self.join.left().schema(), self.right_schema());
        let (depth, has_one_key) = (pair.depth + 1, pair.left.has_one_key());
        let left = pair.left.read(&left_schema);
        let (lefts, rights) = if has_one_key {
            // Each part of the left rows meets all right rows.
            let mut lefts = self.split(left, &left_schema, &[], depth).await?.each;
            lefts.retain(|part| part.rows > 0);
            lefts.iter_mut().for_each(Bucket::mark_one_key);
            let rights = vec![pair.right; lefts.len()];
            (lefts, rights)
        } else {
            let lefts = self
                .split(left, &left_schema, &self.left_keys, depth)
                .await?;
            let right = pair.right.read(&right_schema);
            let rights = self.split(right, &right_schema, &self.right_keys, depth);
            (lefts.each, rights.await?.each)
        };
        let part = |(left, right)| Pair {
            left,
            right,
            depth,
            drops_null_keys: pair.drops_null_keys,
        };
        Ok(lefts.into_iter().zip(rights).map(part).collect())
    }

    fn join_pair(&self, pair: Pair) -> Result<Batches> {
        let (left_schema, right_schema) = (self.join.left().schema(), self.right_schema());
        let row_bytes = pair.left.row_bytes() + pair.right.row_bytes();
        let mut left = pair.left.read(&left_schema);
        if pair.drops_null_keys {
            let key = self.left_keys[0].clone();
            let known = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                let keys = key.evaluate(&batch)?.into_array(batch.num_rows())?;
                Ok(filter_record_batch(&batch, &is_not_null(&keys)?)?)
            };
            left = left.map(known).boxed();
        }
        let leaf =
            |schema, rows| Streams::new("a bucket".into(), schema, vec![rows], None).plan(None);
        let right = pair.right.read(&right_schema);
        let join = (self.join.builder().reset_state())
            .with_new_children(vec![leaf(left_schema, left)?, leaf(right_schema, right)?])?
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_projection(Some(self.projection()))
            .with_null_aware(false)
            .with_fetch(None)
            .build()?;
        let usual = self.context.session_config().batch_size();
        let context = uncounted(&self.context, self.budget.batch_rows(row_bytes, usual));
        Ok(join.execute(0, context)?.boxed())
    }

    fn right_schema(&self) -> SchemaRef {
        match self.keeps_order {
            true => with_arrival(&self.join.right().schema()),
            false => self.join.right().schema(),
        }
    }

    /// The columns of the join, and then the number of the right row if it has one.
    fn projection(&self) -> Vec<usize> {
        let all = self.join.join_schema().fields().len();
        let mut places = match &self.join.projection {
            Some(places) => places.to_vec(),
            None => (0..all).collect(),
        };
        if self.keeps_order {
            // Only a mark comes after the right side's columns.
            let arrival = all - usize::from(self.join.join_type == JoinType::RightMark);
            (places.iter_mut()).for_each(|place| *place += usize::from(*place >= arrival));
            places.push(arrival);
        }
        places
    }
}

fn with_arrival(schema: &Schema) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    fields.push(Arc::new(Field::new(ARRIVAL, DataType::UInt64, false)));
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// Whether a node's rows may have an order, be it by columns that they no longer have.
fn may_be_sorted(node: &Plan) -> bool {
    let mixes = |input: &Plan| {
        let repartition = node.downcast_ref::<RepartitionExec>();
        input.output_partitioning().partition_count() > 1
            && (node.is::<CoalescePartitionsExec>()
                || repartition.is_some_and(|node| !node.preserve_order()))
    };
    node.output_ordering().is_some()
        || match &node.children()[..] {
            // Any other leaf may have lost the columns of its order to a projection.
            [] => node.name() != "IcebergScanExec",
            [input] if mixes(input) => false,
            inputs => inputs.iter().any(|input| may_be_sorted(input)),
        }
}
