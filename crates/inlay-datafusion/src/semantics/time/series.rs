//! The table functions `generate_series` and `range`, for timestamps of any unit and year.
//!
//! DataFusion's only take nanoseconds, so not even a `TIMESTAMP` (datafusion#25173).

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, lit};
use inlay_iceberg::types::UTC;

use super::calendar::add_one;
use super::spans::{intervals, length};
use super::zone::{Zone, cast, label, rate, ticks};
use crate::Result;

/// The series is held in memory.
const MOST_ROWS: usize = 20_000_000;
const BATCH_ROWS: usize = 8192;

/// Wraps the two functions among those of a session.
pub(super) fn replace(registered: &mut HashMap<String, Arc<TableFunction>>) {
    for (name, has_end) in [("generate_series", true), ("range", false)] {
        if let Some(function) = registered.get_mut(name) {
            let first = function.clone();
            let series = Arc::new(Series { first, has_end });
            *function = Arc::new(TableFunction::new(name.to_owned(), series));
        }
    }
}

#[derive(Debug)]
struct Series {
    /// The function that the session had. It keeps every call that it accepts.
    first: Arc<TableFunction>,
    has_end: bool,
}

impl TableFunctionImpl for Series {
    fn call_with_args(&self, args: TableFunctionArgs<'_, '_>) -> Result<Arc<dyn TableProvider>> {
        let zone = Zone::of_session(args.session().config_options())?;
        let values: Option<Vec<_>> = args.exprs().iter().map(Expr::as_literal).collect();
        let values: Vec<_> = values.into_iter().flatten().cloned().collect();
        let session = args.session();
        let first = self.first.create_table_provider_with_args(args);
        match (first, &values[..]) {
            (Err(_), [start, end, step])
                if matches!(
                    start.data_type(),
                    DataType::Timestamp(..) | DataType::Date32
                ) =>
            {
                self.table(start, end, step, zone)
            }
            // DataFusion takes no integer but a BIGINT, and `day(...)` gives an INT.
            (Err(_), [_, ..]) if values.iter().all(|value| value.data_type().is_integer()) => {
                let wide = values
                    .iter()
                    .map(|value| value.cast_to(&DataType::Int64).map(lit));
                let wide = wide.collect::<Result<Vec<_>>>()?;
                (self.first).create_table_provider_with_args(TableFunctionArgs::new(&wide, session))
            }
            (result, _) => result,
        }
    }
}

impl Series {
    fn table(
        &self,
        start: &ScalarValue,
        end: &ScalarValue,
        step: &ScalarValue,
        zone: Option<Zone>,
    ) -> Result<Arc<dyn TableProvider>> {
        let has_zone = [start, end]
            .iter()
            .any(|bound| label(&bound.data_type()).is_some());
        let of = DataType::Timestamp(TimeUnit::Microsecond, has_zone.then(|| UTC.into()));
        let zone = zone
            .filter(|_| has_zone)
            .map_or_else(|| Zone::named(UTC), Ok)?;
        let bound = |bound: &ScalarValue| -> Result<_> {
            let value = ticks(&zone.cast(&bound.to_array()?, &of, false)?)?;
            Ok(value.iter().flatten().next())
        };
        let step = intervals(&step.to_array()?)?.iter().flatten().next();
        let mut values = Vec::new();
        if let (Some(start), Some(end), Some(step)) = (bound(start)?, bound(end)?, step) {
            if length(step) == 0 {
                return plan_err!("the step of a series cannot be zero");
            }
            let direction = 0.cmp(&length(step));
            let next = |&value: &i64| add_one(value, step, &zone, rate(&of));
            let all = std::iter::successors(Some(start), next)
                .take_while(|value| value.cmp(&end) == direction || self.has_end && *value == end);
            values.extend(all.take(MOST_ROWS + 1));
        }
        if values.len() > MOST_ROWS {
            return plan_err!("a series of timestamps can have at most {MOST_ROWS} rows");
        }
        let schema = Arc::new(Schema::new(vec![Field::new("value", of.clone(), false)]));
        let batches = values.chunks(BATCH_ROWS).map(|values| {
            let column = cast(&Int64Array::from(values.to_vec()), &of)?;
            Ok(RecordBatch::try_new(schema.clone(), vec![column])?)
        });
        let batches = batches.collect::<Result<_>>()?;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }
}
