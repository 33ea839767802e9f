use std::ops::Range;

use super::values::Store;
use crate::layout::Leaf;

/// The repetition and definition levels of a run of cells.
///
/// A cell is a value, a null, or an empty list. A kind of level whose maximum is 0 is left empty.
#[derive(Debug, Clone, Default)]
pub(crate) struct Levels {
    pub(crate) cells: usize,
    pub(crate) repetition: Vec<u8>,
    pub(crate) definition: Vec<u8>,
}

/// Whole rows of one leaf column.
#[derive(Debug, Clone)]
pub(crate) struct Cells<S> {
    pub(crate) levels: Levels,
    pub(crate) values: S,
}

/// Where a run of rows lies among the cells, and among the values.
#[derive(Debug, Clone)]
pub(crate) struct Span {
    pub(crate) cells: Range<usize>,
    pub(crate) values: Range<usize>,
}

/// Finds any row of some [`Levels`] in constant time.
#[derive(Debug)]
pub(crate) struct RowMap {
    pub(crate) rows: usize,
    /// The first cell of each row and the end of the last; empty if each row is one cell.
    cell_of_row: Vec<usize>,
    /// The number of values before each cell and before the end; empty if each cell is a value.
    value_of_cell: Vec<usize>,
}

impl Levels {
    pub(crate) fn repetition(&self, cells: &Range<usize>) -> &[u8] {
        self.repetition.get(cells.clone()).unwrap_or_default()
    }

    pub(crate) fn definition(&self, cells: &Range<usize>) -> &[u8] {
        self.definition.get(cells.clone()).unwrap_or_default()
    }

    pub(crate) fn count_values(&self, leaf: &Leaf) -> usize {
        match leaf.max_definition {
            0 => self.cells,
            max => count_level(&self.definition, max),
        }
    }
}

/// Counts in blocks that a byte can sum, which the compiler turns into wide vector code.
pub(crate) fn count_level(levels: &[u8], level: u8) -> usize {
    let in_block = |block: &[u8]| block.iter().map(|&l| u8::from(l == level)).sum::<u8>();
    levels
        .chunks(192)
        .map(|block| usize::from(in_block(block)))
        .sum()
}

impl<S: Store> Cells<S> {
    pub(crate) fn new(values: S) -> Self {
        Self {
            levels: Levels::default(),
            values,
        }
    }

    pub(crate) fn all(&self) -> Span {
        Span {
            cells: 0..self.levels.cells,
            values: 0..self.values.count(),
        }
    }

    pub(crate) fn extend_from(&mut self, other: &Self, span: Span) {
        self.levels.cells += span.cells.len();
        self.levels
            .repetition
            .extend_from_slice(other.levels.repetition(&span.cells));
        self.levels
            .definition
            .extend_from_slice(other.levels.definition(&span.cells));
        self.values.extend_from(&other.values, span.values);
    }
}

impl RowMap {
    pub(crate) fn new(levels: &Levels, leaf: &Leaf) -> Self {
        let mut map = Self {
            rows: levels.cells,
            cell_of_row: vec![],
            value_of_cell: vec![],
        };
        if leaf.max_repetition > 0 {
            let starts = (0..levels.cells).filter(|&cell| levels.repetition[cell] == 0);
            map.cell_of_row = starts.chain([levels.cells]).collect();
            map.rows = map.cell_of_row.len() - 1;
        }
        if levels.count_values(leaf) < levels.cells {
            let (mut values, max) = (0, leaf.max_definition);
            map.value_of_cell = Vec::with_capacity(levels.cells + 1);
            map.value_of_cell.push(0);
            map.value_of_cell
                .extend(levels.definition.iter().map(move |&level| {
                    values += usize::from(level == max);
                    values
                }));
        }
        map
    }

    #[inline]
    pub(crate) fn span(&self, rows: Range<usize>) -> Span {
        let through = |table: &[usize], range: Range<usize>| match table {
            [] => range,
            _ => table[range.start]..table[range.end],
        };
        let cells = through(&self.cell_of_row, rows);
        Span {
            values: through(&self.value_of_cell, cells.clone()),
            cells,
        }
    }

    /// The place of a cell's value, if it has one.
    #[inline(always)]
    pub(crate) fn value_in(&self, cell: usize) -> Option<usize> {
        match self.value_of_cell.get(cell..cell + 2) {
            Some(&[value, next]) => (next > value).then_some(value),
            _ => Some(cell),
        }
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> Span {
        self.span(row..row + 1)
    }
}
