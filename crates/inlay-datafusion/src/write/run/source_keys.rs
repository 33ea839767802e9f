//! What the keys of a write's source say about the rows of the target that they can match.

use std::collections::HashSet;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, ident, lit};

use super::source_rows::SourcePart;
use crate::Result;
use crate::scan::keys::{ColumnKeys, Keys, MOST_KEYS};
use crate::write::lower::JoinKey;

/// Up to this many distinct keys are listed in a condition, which also prunes manifests and asks bloom filters.
const MOST_LISTED_KEYS: usize = 1000;

impl SourcePart {
    /// What is known of a row of the target that has the keys of one of these rows: conditions that it meets,
    /// and the keys themselves.
    pub(super) fn keys(&self, target: &Schema, of_join: &[JoinKey]) -> Result<(Vec<Expr>, Keys)> {
        let (mut conditions, mut keys, schema) = (Vec::new(), Keys::default(), self.schema());
        for (place, key) in (schema.fields().len() - of_join.len()..).zip(of_join) {
            let (field, values) = (target.field(key.column), self.column(place));
            if !compares_alike(schema.field(place).data_type(), field.data_type()) {
                continue;
            }
            let or_null = key.matches_null && values.iter().any(|of| of.logical_null_count() > 0);
            // A key that does not fit the column becomes NULL, and equals none of its values.
            let values = values.iter().map(|values| cast(values, field.data_type()));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            let (range, list) = (range_of(field, &values)?, list_of(field, &values)?);
            if or_null || list.is_none() {
                keys.unlisted.push(ColumnKeys {
                    column: key.column,
                    values: values.clone(),
                    or_null,
                });
            }
            if or_null {
                conditions.push(range.or(ident(field.name()).is_null()));
                continue;
            }
            conditions.extend([range].into_iter().chain(list));
            if values.iter().map(|values| values.len()).sum::<usize>() <= MOST_KEYS {
                keys.columns.push(key.column);
                keys.batches.resize(values.len(), Vec::new());
                (keys.batches.iter_mut().zip(values)).for_each(|(all, one)| all.push(one));
            }
        }
        Ok((conditions, keys))
    }
}

/// Whether a key that equals a value of the column is still equal to it in the column's type.
pub(super) fn compares_alike(key: &DataType, column: &DataType) -> bool {
    let is_exact = |of: &DataType| of.is_integer() || of.is_decimal();
    let is_naive = |of: &DataType| {
        matches!(
            of,
            DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, None)
        )
    };
    // A comparison cuts nanoseconds off, as this cast does.
    let is_cut = *key == DataType::Timestamp(TimeUnit::Nanosecond, None)
        && *column == DataType::Timestamp(TimeUnit::Microsecond, None);
    key == column && !key.is_floating() && !key.is_nested()
        || is_exact(key) && is_exact(column)
        || key.is_string() && column.is_string()
        || is_naive(key) && is_naive(column)
        || is_cut
}

/// Without a key there are no bounds, and no row meets it.
pub(super) fn between(column: &Field, min: ScalarValue, max: ScalarValue) -> Expr {
    let column = ident(column.name());
    match min.is_null() {
        true => lit(false),
        false => column.clone().gt_eq(lit(min)).and(column.lt_eq(lit(max))),
    }
}

/// The range of some keys, as a condition on their column.
fn range_of(column: &Field, keys: &[ArrayRef]) -> Result<Expr> {
    let mut min = MinAccumulator::try_new(column.data_type())?;
    let mut max = MaxAccumulator::try_new(column.data_type())?;
    for keys in keys {
        min.update_batch(std::slice::from_ref(keys))?;
        max.update_batch(std::slice::from_ref(keys))?;
    }
    Ok(between(column, min.evaluate()?, max.evaluate()?))
}

/// The list of some keys as a condition on their column, unless it would be long.
fn list_of(column: &Field, keys: &[ArrayRef]) -> Result<Option<Expr>> {
    let mut distinct = HashSet::new();
    for keys in keys {
        let runs = datafusion::arrow::compute::partition(std::slice::from_ref(keys))?.ranges();
        for run in runs.iter().filter(|run| keys.is_valid(run.start)) {
            distinct.insert(ScalarValue::try_from_array(keys, run.start)?);
            if distinct.len() > MOST_LISTED_KEYS {
                return Ok(None);
            }
        }
    }
    Ok(Some(match distinct.is_empty() {
        true => lit(false),
        false => ident(column.name()).in_list(distinct.into_iter().map(lit).collect(), false),
    }))
}
