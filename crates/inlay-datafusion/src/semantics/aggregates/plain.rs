//! One of DataFusion's aggregates, which only ever adds rows, in their order, to one group at a time.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

use crate::Result;

/// Puts the plain form of a function in its place, and returns whether it was not plain yet.
///
/// If it `recomputes`, a moving frame is [summed anew](Sliding), and no value is taken out of a sum.
pub(super) fn replace(function: &mut Arc<AggregateUDF>, recomputes: bool) -> bool {
    let is_new = !function.inner().is::<Plain>();
    if is_new {
        let inner = function.clone();
        *function = Arc::new(Plain { inner, recomputes }.into());
    }
    is_new
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Plain {
    inner: Arc<AggregateUDF>,
    recomputes: bool,
}

impl AggregateUDFImpl for Plain {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.inner.return_type(arguments)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(arguments)
    }

    fn state_fields(&self, call: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.inner.state_fields(call)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.inner.order_sensitivity()
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        is_sorted: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        let told = AggregateUDF::clone(&self.inner).with_beneficial_ordering(is_sorted)?;
        let recomputes = self.recomputes;
        Ok(told
            .map(Arc::new)
            .map(|inner| Arc::new(Self { inner, recomputes }) as _))
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.inner.supports_null_handling_clause()
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(call)
    }

    fn create_sliding_accumulator(
        &self,
        call: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        if !self.recomputes {
            return self.inner.create_sliding_accumulator(call);
        }
        let aggregate = AggregateExprBuilder::new(self.inner.clone(), call.exprs.to_vec())
            .schema(Arc::new(call.schema.clone()))
            .alias(call.name)
            .build()?;
        Ok(Box::new(Sliding {
            of_newer: aggregate.create_accumulator()?,
            aggregate,
            newer: Vec::new(),
            older: Vec::new(),
        }))
    }
}

/// A moving frame as a queue of two stacks, at a constant cost for each row.
///
/// Subtracting a value that leaves would keep its NaN, its infinity or its rounding error for good.
#[derive(Debug)]
struct Sliding {
    aggregate: AggregateFunctionExpr,
    /// The arguments of the rows that came last, in batches.
    newer: Vec<Vec<ArrayRef>>,
    of_newer: Box<dyn Accumulator>,
    /// For each other row, the state of it and of those after it among them. The oldest is last.
    older: Vec<Vec<ScalarValue>>,
}

impl Sliding {
    /// Makes all newer rows older ones.
    fn turn_over(&mut self) -> Result<()> {
        let mut so_far = self.aggregate.create_accumulator()?;
        for batch in self.newer.drain(..).rev() {
            for row in (0..batch[0].len()).rev() {
                let one: Vec<_> = batch.iter().map(|values| values.slice(row, 1)).collect();
                so_far.update_batch(&one)?;
                self.older.push(so_far.state()?);
            }
        }
        self.of_newer = self.aggregate.create_accumulator()?;
        Ok(())
    }

    fn whole(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut whole = self.aggregate.create_accumulator()?;
        let newer = (!self.newer.is_empty())
            .then(|| self.of_newer.state())
            .transpose()?;
        for state in self.older.last().into_iter().chain(&newer) {
            let state = state.iter().map(ScalarValue::to_array);
            whole.merge_batch(&state.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(whole)
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, rows: &[ArrayRef]) -> Result<()> {
        self.newer.push(rows.to_vec());
        self.of_newer.update_batch(rows)
    }

    fn retract_batch(&mut self, rows: &[ArrayRef]) -> Result<()> {
        for _ in 0..rows[0].len() {
            if self.older.is_empty() {
                self.turn_over()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.whole()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.whole()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a moving frame cannot be merged")
    }

    fn size(&self) -> usize {
        let state = self.older.last().map_or(0, ScalarValue::size_of_vec);
        size_of_val(self) + self.of_newer.size() + self.older.len() * state
    }
}
