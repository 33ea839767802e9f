//! The aggregates that pick one of their values, once they know how often each occurs.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::expressions::Literal;

use super::sortable::{self, Sortable};
use crate::Result;
use crate::semantics::kernel::as_scalar;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Counted {
    /// `(value)`
    Mode,
    /// `(value, fraction, whether the order is descending)`
    Quantile,
}

impl Counted {
    pub(super) fn function(self) -> Arc<AggregateUDF> {
        Arc::new(self.into())
    }
}

impl AggregateUDFImpl for Counted {
    fn name(&self) -> &str {
        match self {
            Self::Mode => "mode",
            Self::Quantile => "quantile_disc",
        }
    }

    fn signature(&self) -> &Signature {
        sortable::signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        Ok(sortable::plain(arguments))
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, call: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let list = |part, of| {
            let name = format_state_name(call.name, part);
            Arc::new(Field::new_list(name, Field::new_list_field(of, true), true))
        };
        Ok(vec![
            list("values", DataType::LargeBinary),
            list("counts", DataType::UInt64),
        ])
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let constant =
            |place: usize| Some(call.exprs.get(place)?.downcast_ref::<Literal>()?.value());
        let pick = match (self, constant(1), constant(2)) {
            (Self::Mode, ..) => Pick::MostFrequent,
            (_, Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))), order) => Pick::At {
                fraction,
                is_descending: order == Some(&ScalarValue::from(true)),
            },
            _ => return plan_err!("the fraction of a quantile must be a constant from 0 to 1"),
        };
        Ok(Box::new(Counts {
            pick,
            values: Sortable::new(call.return_type())?,
            counts: BTreeMap::new(),
            bytes: 0,
        }))
    }
}

#[derive(Debug, Clone, Copy)]
enum Pick {
    MostFrequent,
    At { fraction: f64, is_descending: bool },
}

#[derive(Debug)]
struct Counts {
    pick: Pick,
    values: Sortable,
    /// No count is zero.
    counts: BTreeMap<Vec<u8>, u64>,
    /// Those of the map's keys.
    bytes: usize,
}

impl Counts {
    fn add(&mut self, value: &[u8], count: u64) {
        if let Some(known) = self.counts.get_mut(value) {
            *known += count;
        } else {
            self.counts.insert(value.to_vec(), count);
            self.bytes += value.len();
        }
    }

    fn remove(&mut self, value: &[u8]) {
        match self.counts.get_mut(value) {
            Some(count @ 2..) => *count -= 1,
            _ => self.bytes -= self.counts.remove(value).map_or(0, |_| value.len()),
        }
    }

    fn for_each(&mut self, values: &ArrayRef, change: fn(&mut Self, &[u8])) -> Result<()> {
        let nulls = values.logical_nulls();
        for (row, value) in self.values.keys(values)?.iter().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                change(self, value.data());
            }
        }
        Ok(())
    }

    fn picked(&self) -> Option<&[u8]> {
        let mut all = self.counts.iter();
        let found = match self.pick {
            Pick::MostFrequent => all.rev().max_by_key(|(_, count)| **count),
            Pick::At {
                fraction,
                is_descending,
            } => {
                // As a float, 0.1 times 30 is a little more than 3.
                let wanted = self.counts.values().sum::<u64>() as f64 * fraction * (1.0 - 1e-15);
                let mut seen = 0;
                let is_reached = |(_, count): &(&Vec<u8>, &u64)| {
                    seen += **count;
                    seen as f64 >= wanted
                };
                if is_descending {
                    all.rfind(is_reached)
                } else {
                    all.find(is_reached)
                }
            }
        };
        found.map(|(value, _)| &value[..])
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.for_each(&args[0], |counts, value| counts.add(value, 1))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.for_each(&args[0], Self::remove)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let parts: [ArrayRef; 2] = [
            Arc::new(LargeBinaryArray::from_iter_values(self.counts.keys())),
            Arc::new(UInt64Array::from_iter_values(self.counts.values().copied())),
        ];
        Ok(parts
            .map(|part| SingleRowListArrayBuilder::new(part).build_list_scalar())
            .into())
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        let lists = (state[0].as_list::<i32>().iter()).zip(state[1].as_list::<i32>().iter());
        for (values, counts) in lists.filter_map(|(values, counts)| values.zip(counts)) {
            let counts = counts.as_primitive::<UInt64Type>().values();
            for (value, count) in values.as_binary::<i64>().iter().flatten().zip(counts) {
                self.add(value, *count);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        as_scalar(&self.values.values(std::iter::once(self.picked()))?)
    }

    fn size(&self) -> usize {
        // A node of the tree is about half full.
        size_of_val(self) + self.bytes + self.counts.len() * 2 * size_of::<(Vec<u8>, u64)>()
    }
}
