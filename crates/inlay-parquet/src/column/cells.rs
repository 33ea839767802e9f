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
    /// For each 64 cells, up to the end: the number of values before them, and a bit for each that
    /// is one. Empty if each cell is a value.
    blocks: Vec<(usize, u64)>,
}

impl Levels {
    pub(crate) fn repetition(&self, cells: &Range<usize>) -> &[u8] {
        self.repetition.get(cells.clone()).unwrap_or_default()
    }

    pub(crate) fn definition(&self, cells: &Range<usize>) -> &[u8] {
        self.definition.get(cells.clone()).unwrap_or_default()
    }

    pub(crate) fn count_rows(&self, leaf: &Leaf) -> usize {
        match leaf.max_repetition {
            0 => self.cells,
            _ => count_level(&self.repetition, 0),
        }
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

fn bits_at_level(levels: &[u8; 64], level: u8) -> u64 {
    let flags = levels.map(|own| u8::from(own == level));
    // The product has the lowest bits of all eight bytes in its top byte.
    let gather =
        |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    (flags.as_chunks().0.iter().rev()).fold(0, |bits, flags| bits << 8 | gather(flags))
}

/// Each word with the number of bits that are set before it.
fn counted(words: impl IntoIterator<Item = u64>) -> Vec<(usize, u64)> {
    let mut total = 0;
    let with_count = |bits: u64| {
        let before = total;
        total += bits.count_ones() as usize;
        (before, bits)
    };
    words.into_iter().map(with_count).collect()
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
            blocks: vec![],
        };
        if leaf.max_repetition > 0 {
            let starts = (0..levels.cells).filter(|&cell| levels.repetition[cell] == 0);
            map.cell_of_row = starts.chain([levels.cells]).collect();
            map.rows = map.cell_of_row.len() - 1;
        }
        if levels.count_values(leaf) < levels.cells {
            let (whole, rest) = levels.definition.as_chunks::<64>();
            let mut last = [0; 64];
            last[..rest.len()].copy_from_slice(rest);
            let bits = |levels| bits_at_level(levels, leaf.max_definition);
            map.blocks = counted(whole.iter().chain([&last]).map(bits));
        }
        map
    }

    /// For rows of one cell each. There is a bit for each that is a value, or no bit at all if every one is.
    pub(crate) fn of_flat(rows: usize, has_value: Vec<u64>) -> Self {
        Self {
            rows,
            cell_of_row: vec![],
            blocks: counted(has_value),
        }
    }

    #[inline]
    pub(crate) fn span(&self, rows: Range<usize>) -> Span {
        let cells = match &self.cell_of_row[..] {
            [] => rows,
            starts => starts[rows.start]..starts[rows.end],
        };
        Span {
            values: self.values_before(cells.start)..self.values_before(cells.end),
            cells,
        }
    }

    #[inline(always)]
    pub(crate) fn values_before(&self, cell: usize) -> usize {
        match self.blocks.get(cell / 64) {
            Some(&(before, bits)) => {
                before + (bits & !(u64::MAX << (cell % 64))).count_ones() as usize
            }
            None => cell,
        }
    }

    #[inline(always)]
    pub(crate) fn has_value(&self, cell: usize) -> bool {
        (self.blocks.get(cell / 64)).is_none_or(|(_, bits)| bits >> (cell % 64) & 1 == 1)
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> Span {
        self.span(row..row + 1)
    }
}
