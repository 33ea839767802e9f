//! The value in the row with the greatest or the least key. Rows without a key do not count.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};

use super::sortable::{self, Sortable};
use crate::Result;
use crate::semantics::kernel::as_scalar;
use crate::semantics::time::span_lengths;

/// An aggregate of a value and a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Extreme {
    pub(super) is_greatest: bool,
    /// Whether rows without a value do not count either.
    pub(super) skips_nulls: bool,
}

impl Extreme {
    pub(super) const ALL: [Self; 4] = [
        Self {
            is_greatest: true,
            skips_nulls: false,
        },
        Self {
            is_greatest: false,
            skips_nulls: false,
        },
        Self {
            is_greatest: true,
            skips_nulls: true,
        },
        Self {
            is_greatest: false,
            skips_nulls: true,
        },
    ];

    pub(super) fn function(self) -> Arc<AggregateUDF> {
        Arc::new(self.into())
    }

    fn winners(self, call: &AccumulatorArgs<'_>) -> Result<Winners> {
        Ok(Winners {
            extreme: self,
            values: Sortable::new(call.return_type())?,
            of_groups: Vec::new(),
            bytes: 0,
        })
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        match (self.skips_nulls, self.is_greatest) {
            (false, true) => "max_by",
            (false, false) => "min_by",
            (true, true) => "arg_max",
            (true, false) => "arg_min",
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
        let field = |part| {
            Field::new(
                format_state_name(call.name, part),
                DataType::LargeBinary,
                true,
            )
        };
        Ok(vec![field("value").into(), field("key").into()])
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let mut only = self.winners(&call)?;
        only.of_groups.push(None);
        Ok(Box::new(OneGroup(only)))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs<'_>) -> bool {
        call.order_bys.is_empty()
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.winners(&call)?))
    }
}

/// The best row so far, as bytes.
#[derive(Debug, Clone, Default)]
struct Winner {
    value: Vec<u8>,
    key: Vec<u8>,
}

impl Winner {
    fn size(&self) -> usize {
        self.value.capacity() + self.key.capacity()
    }
}

#[derive(Debug)]
struct Winners {
    extreme: Extreme,
    values: Sortable,
    of_groups: Vec<Option<Winner>>,
    /// Those that the winners hold.
    bytes: usize,
}

impl Winners {
    /// Of two rows with one key, the earlier stays.
    fn offer(&mut self, group: usize, value: &[u8], key: &[u8]) {
        let slot = &mut self.of_groups[group];
        let wins = slot
            .as_ref()
            .is_none_or(|old| match self.extreme.is_greatest {
                true => key > &old.key[..],
                false => key < &old.key[..],
            });
        if wins {
            let winner = slot.get_or_insert_default();
            self.bytes -= winner.size();
            value.clone_into(&mut winner.value);
            key.clone_into(&mut winner.key);
            self.bytes += winner.size();
        }
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Option<Winner>> {
        let taken = groups.take_needed(&mut self.of_groups);
        self.bytes -= taken.iter().flatten().map(Winner::size).sum::<usize>();
        taken
    }

    fn values_of(&self, winners: &[Option<Winner>]) -> Result<ArrayRef> {
        (self.values).values(winners.iter().map(|one| Some(&one.as_ref()?.value[..])))
    }
}

fn state_of(winners: &[Option<Winner>]) -> Vec<ArrayRef> {
    let column = |part: fn(&Winner) -> &[u8]| {
        let parts = winners.iter().map(|one| one.as_ref().map(part));
        Arc::new(parts.collect::<LargeBinaryArray>()) as ArrayRef
    };
    vec![column(|one| &one.value), column(|one| &one.key)]
}

impl GroupsAccumulator for Winners {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let state = self.convert_to_state(args, filter)?;
        self.merge_batch(&state, groups, count)
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let keys = match args[1].data_type() {
            DataType::Interval(_) => span_lengths(&args[1])?,
            _ => args[1].clone(),
        };
        let required = [
            keys.logical_nulls(),
            args[0].logical_nulls().filter(|_| self.extreme.skips_nulls),
        ];
        let counts = |row: usize| {
            required.iter().flatten().all(|nulls| nulls.is_valid(row))
                && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
        };
        let keys = Sortable::new(keys.data_type())?.keys(&keys)?;
        let columns = [self.values.bytes(args[0].clone())?, keys].map(|rows| {
            let kept =
                (rows.iter().enumerate()).map(|(row, bytes)| counts(row).then(|| bytes.data()));
            Arc::new(kept.collect::<LargeBinaryArray>()) as ArrayRef
        });
        Ok(columns.into())
    }

    fn merge_batch(&mut self, state: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.of_groups.resize(count, None);
        let rows = (state[0].as_binary::<i64>().iter()).zip(state[1].as_binary::<i64>());
        for (row, &group) in rows.zip(groups) {
            if let (Some(value), Some(key)) = row {
                self.offer(group, value, key);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let winners = self.take(groups);
        self.values_of(&winners)
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(state_of(&self.take(groups)))
    }

    fn size(&self) -> usize {
        self.bytes + self.of_groups.capacity() * size_of::<Option<Winner>>()
    }
}

/// All rows are one group, whose winner stays when it is asked for.
#[derive(Debug)]
struct OneGroup(Winners);

impl Accumulator for OneGroup {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(args, &vec![0; args[0].len()], None, 1)
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(state, &vec![0; state[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        as_scalar(&self.0.values_of(&self.0.of_groups)?)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        state_of(&self.0.of_groups).iter().map(as_scalar).collect()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.0.size()
    }
}
