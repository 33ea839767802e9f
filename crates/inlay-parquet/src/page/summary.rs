use crate::bounds::Bounds;
use crate::column::cells::{Cells, Levels, Span, count_level};
use crate::column::values::Values;
use crate::layout::Leaf;

/// All that the page index and the chunk's statistics need to know of one data page.
#[derive(Debug, Clone)]
pub(crate) struct Summary {
    pub(crate) rows: usize,
    pub(crate) nulls: u64,
    pub(crate) bounds: Bounds,
    /// Known only of a page that was decoded or encoded: the page index has no count of NaNs.
    pub(crate) nans: Option<u64>,
    /// How often each level occurs.
    pub(crate) repetition_histogram: Option<Vec<i64>>,
    pub(crate) definition_histogram: Option<Vec<i64>>,
    /// The bytes of all values, for a column whose values vary in length.
    pub(crate) value_bytes: Option<i64>,
}

impl Summary {
    pub(crate) fn of_values(leaf: &Leaf, cells: &Cells<Values>, span: &Span) -> Self {
        Self::of(
            leaf,
            &cells.levels,
            span,
            &cells.values,
            span.values.clone(),
        )
    }

    pub(crate) fn of_indices(
        leaf: &Leaf,
        cells: &Cells<Vec<u32>>,
        span: &Span,
        dictionary: &Values,
    ) -> Self {
        let indices = cells.values[span.values.clone()]
            .iter()
            .map(|&index| index as usize);
        Self::of(leaf, &cells.levels, span, dictionary, indices)
    }

    fn of(
        leaf: &Leaf,
        levels: &Levels,
        span: &Span,
        values: &Values,
        at: impl Iterator<Item = usize> + Clone,
    ) -> Self {
        let histogram = |levels: &[u8], max: u8| {
            (max > 0).then(|| {
                (0..=max)
                    .map(|l| count_level(levels, l) as i64)
                    .collect::<Vec<_>>()
            })
        };
        let repetition = histogram(levels.repetition(&span.cells), leaf.max_repetition);
        let length = |i| values.get(i).len() as i64;
        let value_bytes = leaf.width.is_none().then(|| at.clone().map(length).sum());
        let (bounds, nans) = match leaf.width {
            Some(4) => leaf.order.measure(at.map(|i| &values.words::<4>()[i][..])),
            Some(8) => leaf.order.measure(at.map(|i| &values.words::<8>()[i][..])),
            _ => leaf.order.measure(at.map(|i| values.get(i))),
        };
        Self {
            rows: repetition
                .as_ref()
                .map_or(span.cells.len(), |counts| counts[0] as usize),
            nulls: (span.cells.len() - span.values.len()) as u64,
            bounds,
            nans: Some(nans),
            repetition_histogram: repetition,
            definition_histogram: histogram(levels.definition(&span.cells), leaf.max_definition),
            value_bytes,
        }
    }
}
