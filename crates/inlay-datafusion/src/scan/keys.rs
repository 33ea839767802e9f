//! Narrows a scan to the rows that a row index has for the keys that it wants.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use inlay_iceberg::{Found, Index, Listing};

use super::provider::IcebergTable;
use crate::Result;
use crate::error::Lift;

/// With more than one key to this many rows, a scan opens nearly every page anyway.
const ROWS_PER_KEY: u64 = 10_000;

/// So few keys, or rows, cost little however small the table is.
const FEW_KEYS: u64 = 256;
const FEW_ROWS: u64 = 4096;

/// The most keys that are taken from a filter or a source, and the most rows that are looked up.
pub(crate) const MOST_KEYS: usize = 1 << 17;
const MOST_ROWS: u64 = 1 << 20;

static TRUE: ScalarValue = ScalarValue::Boolean(Some(true));
static FALSE: ScalarValue = ScalarValue::Boolean(Some(false));

/// Values that each wanted row has in some columns: all values of one of these keys.
#[derive(Debug, Default)]
pub(crate) struct Keys {
    /// By their place in the table.
    pub(crate) columns: Vec<usize>,
    /// Each has an array for each column, in the column's type.
    pub(crate) batches: Vec<Vec<ArrayRef>>,
    /// The keys that no condition of the scan lists, column by column. There may be any number.
    pub(crate) unlisted: Vec<ColumnKeys>,
}

/// The values of which each wanted row has one in a column.
#[derive(Debug)]
pub(crate) struct ColumnKeys {
    pub(crate) column: usize,
    /// In the column's type. A NULL among them equals nothing.
    pub(crate) values: Vec<ArrayRef>,
    /// Whether a row with NULL is wanted too.
    pub(crate) or_null: bool,
}

/// What an index said about the files of a listing.
#[derive(Debug)]
pub(super) struct IndexHits {
    pub(super) index: String,
    /// For each file, the positions of the wanted rows, or `None` if the index does not cover it.
    pub(super) positions: Found,
}

impl IcebergTable {
    /// Asks the first index that is worth it, and takes the files without a hit out of the listing.
    pub(super) async fn narrow_by_index(
        &self,
        filters: &[Expr],
        listing: &mut Listing,
    ) -> Result<Option<IndexHits>> {
        let mut indexes = self.version.table().indexes();
        indexes.sort_by_key(|index| std::cmp::Reverse(index.field_ids.len()));
        let rows: u64 = listing.files.iter().map(|f| f.rows()).sum();
        for index in indexes {
            let is_few = |keys: &Vec<Vec<ArrayRef>>| {
                let count: u64 = keys.iter().map(|batch| batch[0].len() as u64).sum();
                rows > 0 && count <= FEW_KEYS.max(rows / ROWS_PER_KEY)
            };
            let Some(keys) = self.keys_for(&index, filters).find(is_few) else {
                continue;
            };
            let most_rows = (rows / 8).clamp(FEW_ROWS, MOST_ROWS) as usize;
            let found = self
                .version
                .find_keys(&index, &keys, &listing.files, most_rows);
            if let Some(mut positions) = found.await.lift()? {
                let is_wanted =
                    |found: &Option<Vec<u64>>| found.as_ref().is_none_or(|f| !f.is_empty());
                let (before, mut wanted) = (listing.files.len(), positions.iter().map(is_wanted));
                listing.files.retain(|_| wanted.next() == Some(true));
                listing.files_pruned += (before - listing.files.len()) as u64;
                positions.retain(is_wanted);
                return Ok(Some(IndexHits {
                    index: index.name,
                    positions,
                }));
            }
        }
        Ok(None)
    }

    /// The keys that the filters list for an index, and those that the source of a write has.
    fn keys_for(
        &self,
        index: &Index,
        filters: &[Expr],
    ) -> impl Iterator<Item = Vec<Vec<ArrayRef>>> {
        let fields = self.version.schema().as_struct().fields();
        let place = |id: &i32| fields.iter().position(|field| field.id == *id);
        let columns: Option<Vec<_>> = index.field_ids.iter().map(place).collect();
        let both = columns
            .filter(|columns| !columns.is_empty())
            .map(|columns| {
                let fields: Vec<_> = columns.iter().map(|&i| self.columns.field(i)).collect();
                let of_source = self.target.as_ref().and_then(|t| t.keys.project(&columns));
                [listed(filters, &fields).map(|batch| vec![batch]), of_source]
            });
        both.into_iter().flatten().flatten()
    }
}

impl Keys {
    fn project(&self, columns: &[usize]) -> Option<Vec<Vec<ArrayRef>>> {
        let place = |column| self.columns.iter().position(|own| own == column);
        let places: Vec<_> = columns.iter().map(place).collect::<Option<_>>()?;
        let batch = |batch: &Vec<ArrayRef>| places.iter().map(|&i| Arc::clone(&batch[i])).collect();
        Some(self.batches.iter().map(batch).collect())
    }
}

/// For each column of a key, the value that it must have, if any.
type Pattern<'a> = Vec<Option<&'a ScalarValue>>;

/// The columns of all keys that a row which passes the filters can have, if they settle that.
fn listed(filters: &[Expr], key: &[&Field]) -> Option<Vec<ArrayRef>> {
    let each = filters.iter().map(|filter| patterns(filter, key));
    let patterns = each.reduce(both)?;
    let column = |(i, field): (usize, &&Field)| {
        let values = patterns.iter().map(|pattern| {
            let value = pattern[i]?;
            // Strings come in several types.
            let string = value.try_as_str().map(ScalarValue::from);
            Some(string.unwrap_or_else(|| value.clone()))
        });
        let values = ScalarValue::iter_to_array(values.collect::<Option<Vec<_>>>()?).ok()?;
        cast(&values, field.data_type()).ok()
    };
    key.iter().enumerate().map(column).collect()
}

/// Patterns of which each row that meets the condition matches one.
fn patterns<'a>(condition: &'a Expr, key: &[&Field]) -> Vec<Pattern<'a>> {
    let anything = || vec![None; key.len()];
    let equality = |column: &Expr, value: Option<&'a ScalarValue>| {
        let (column, value) = (column.try_as_col()?, value?);
        let place = key.iter().position(|field| *field.name() == column.name)?;
        let (wanted, given) = (key[place].data_type(), value.data_type());
        (*wanted == given || wanted.is_string() && given.is_string()).then(|| {
            let mut pattern = anything();
            pattern[place] = Some(value);
            pattern
        })
    };
    let found = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => Some(both(patterns(left, key), patterns(right, key))),
            Operator::Or => Some([patterns(left, key), patterns(right, key)].concat()),
            Operator::Eq => (equality(left, right.as_literal())
                .or(equality(right, left.as_literal())))
            .map(|one| vec![one]),
            _ => None,
        },
        // These are what is left of comparisons with NULL, TRUE and FALSE.
        Expr::Literal(value, _) if value.is_null() || *value == FALSE => Some(Vec::new()),
        Expr::Column(_) => equality(condition, Some(&TRUE)).map(|one| vec![one]),
        Expr::Not(column) => equality(column, Some(&FALSE)).map(|one| vec![one]),
        Expr::InList(list) if !list.negated => (list
            .list
            .iter()
            .map(|value| equality(&list.expr, value.as_literal())))
        .collect(),
        _ => None,
    };
    found.unwrap_or_else(|| vec![anything()])
}

/// Where two patterns differ in a column, either value will do: no row matches both.
fn both<'a>(left: Vec<Pattern<'a>>, right: Vec<Pattern<'a>>) -> Vec<Pattern<'a>> {
    if left.len().saturating_mul(right.len()) > MOST_KEYS {
        return std::cmp::min_by_key(left, right, Vec::len);
    }
    let merged =
        |a: &Pattern<'a>, b: &Pattern<'a>| a.iter().zip(b).map(|(a, b)| a.or(*b)).collect();
    let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    pairs.map(|(a, b)| merged(a, b)).collect()
}
