//! A chunk's statistics and column index, worked out from the summaries of its pages.

use std::cmp::Ordering;

use parquet::basic::{BoundaryOrder, Type as Physical};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::metadata::{ColumnIndexBuilder, LevelHistogram};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use crate::Result;
use crate::bounds::{Bound, Bounds, Order};
use crate::layout::Leaf;
use crate::page::summary::Summary;

pub(crate) fn statistics(physical: Physical, bounds: &Bounds, nulls: Option<u64>) -> Statistics {
    fn typed<T>(
        bounds: &Bounds,
        nulls: Option<u64>,
        read: fn(&[u8]) -> Option<T>,
    ) -> ValueStatistics<T> {
        let Bounds::Known { min, max } = bounds else {
            return ValueStatistics::new(None, None, None, nulls, false);
        };
        ValueStatistics::new(read(&min.value), read(&max.value), None, nulls, false)
            .with_min_is_exact(min.exact)
            .with_max_is_exact(max.exact)
    }
    macro_rules! number {
        ($type:ty) => {
            typed(bounds, nulls, |bytes| {
                bytes.try_into().ok().map(<$type>::from_le_bytes)
            })
            .into()
        };
    }
    match physical {
        Physical::BOOLEAN => typed(bounds, nulls, |bytes| Some(bytes != [0])).into(),
        Physical::INT32 => number!(i32),
        Physical::INT64 => number!(i64),
        Physical::FLOAT => number!(f32),
        Physical::DOUBLE => number!(f64),
        Physical::INT96 => Statistics::int96(None, None, None, nulls, false),
        Physical::BYTE_ARRAY => typed(bounds, nulls, |bytes| Some(ByteArray::from(bytes))).into(),
        Physical::FIXED_LEN_BYTE_ARRAY => typed(bounds, nulls, |bytes| {
            Some(FixedLenByteArray::from(bytes.to_vec()))
        })
        .into(),
    }
}

/// The format has no way to say that one page lacks bounds, so then the chunk has no index.
pub(super) fn column_index(leaf: &Leaf, pages: &[Summary]) -> Result<ColumnIndexMetaData> {
    let has_repetition = pages.iter().all(|page| page.repetition_histogram.is_some());
    let has_definition = pages.iter().all(|page| page.definition_histogram.is_some());
    let mut index = ColumnIndexBuilder::new(leaf.physical());
    let mut ranges = Vec::new();
    for page in pages {
        match &page.bounds {
            Bounds::Unknown => return Ok(ColumnIndexMetaData::NONE),
            Bounds::Empty => index.append(true, Vec::new(), Vec::new(), page.nulls as i64),
            Bounds::Known { min, max } => {
                index.append(
                    false,
                    min.value.clone(),
                    max.value.clone(),
                    page.nulls as i64,
                );
                ranges.push([min, max]);
            }
        }
        index.append_histograms(
            &page
                .repetition_histogram
                .clone()
                .filter(|_| has_repetition)
                .map(Into::into),
            &page
                .definition_histogram
                .clone()
                .filter(|_| has_definition)
                .map(Into::into),
        );
    }
    index.set_boundary_order(boundary_order(&ranges, leaf.order));
    Ok(index.build()?)
}

fn boundary_order(ranges: &[[&Bound; 2]], order: Order) -> BoundaryOrder {
    let never = |step: Ordering| {
        ranges.windows(2).all(|pair| {
            (0..2).all(|end| order.compare(&pair[0][end].value, &pair[1][end].value) != step)
        })
    };
    if never(Ordering::Greater) {
        BoundaryOrder::ASCENDING
    } else if never(Ordering::Less) {
        BoundaryOrder::DESCENDING
    } else {
        BoundaryOrder::UNORDERED
    }
}

/// The sum of the pages' histograms, if each has one.
pub(super) fn sum_histograms<'a>(
    mut pages: impl Iterator<Item = &'a Option<Vec<i64>>>,
) -> Option<LevelHistogram> {
    let mut sum = pages.next()?.clone()?;
    for page in pages {
        for (sum, count) in sum.iter_mut().zip(page.as_ref()?) {
            *sum = sum.checked_add(*count)?;
        }
    }
    Some(sum.into())
}
