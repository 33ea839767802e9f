//! What a table format records about a file.

use std::collections::BTreeMap;

use parquet::basic::{TimeUnit, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use roaring::RoaringTreemap;

use crate::bounds::Bounds;
use crate::chunk::old::OldChunk;
use crate::layout::{Leaf, id, is_unsigned, time_unit};
use crate::{Chunk, Fallback, Nans, Result, Tally};

/// What a table format records about a file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FileSummary {
    /// The size of the file in bytes.
    pub size: u64,
    /// The number of rows.
    pub rows: u64,
    /// Where each row group starts.
    pub row_group_offsets: Vec<u64>,
    /// One entry for each leaf column.
    pub columns: Vec<ColumnSummary>,
    /// How the file was made.
    pub tally: Tally,
    /// The columns of which a splice encoded some chunk whole, by name, and why.
    pub fallbacks: BTreeMap<String, Fallback>,
    /// In a splice, the positions in the old file of the rows that stay with another value in some column.
    pub changed_rows: RoaringTreemap,
}

/// The statistics of one leaf column over a whole file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ColumnSummary {
    /// The field id of the leaf.
    pub field_id: i32,
    /// The type in which `bounds` are PLAIN-encoded.
    pub physical_type: Physical,
    /// Whether the leaf is inside a list or a map.
    pub repeated: bool,
    /// Its size in the file, in bytes.
    pub size: u64,
    /// The number of values, nulls included.
    pub values: u64,
    /// The number of nulls, unless a copied chunk does not tell.
    pub nulls: Option<u64>,
    /// The NaNs.
    pub nans: Nans,
    /// A lower and an upper bound of the values.
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
    /// Whether an update changed one of its values.
    pub updated: bool,
}

impl FileSummary {
    /// The summary of a file of `size` bytes that is only known by its footer.
    ///
    /// It has the leaves that have a field id. Unsigned numbers, and times in other units than
    /// microseconds, get no bounds.
    pub fn of(footer: &ParquetMetaData, size: u64) -> Result<Self> {
        let groups = footer.row_groups().iter().enumerate();
        let groups: Vec<_> = groups.filter(|(_, group)| group.num_rows() > 0).collect();
        let mut file = Self {
            size,
            ..Self::default()
        };
        for &(number, _) in &groups {
            let first = OldChunk::new(footer, number, 0)?;
            file.rows = file.rows.saturating_add(first.rows as u64);
            file.row_group_offsets.push(first.range.start);
        }
        for column in 0..footer.file_metadata().schema_descr().num_columns() {
            let leaf = Leaf::of_file(footer, column)?;
            let (mut summary, mut bounds) = (ColumnSummary::new(&leaf), Bounds::Empty);
            for &(number, _) in &groups {
                let chunk = Chunk::copied(&OldChunk::new(footer, number, column)?, &leaf)?;
                summary.add(&chunk);
                bounds = bounds.union(&chunk.bounds, leaf.order);
            }
            let node = leaf.descriptor.self_type();
            if !is_unsigned(node)
                && leaf.physical() != Physical::INT96
                && time_unit(node).is_none_or(|unit| unit == TimeUnit::MICROS)
            {
                summary.set_bounds(bounds);
            }
            file.columns.extend(id(node).map(|_| summary));
        }
        Ok(file)
    }
}

impl ColumnSummary {
    pub(crate) fn new(leaf: &Leaf) -> Self {
        Self {
            field_id: leaf.field_id,
            physical_type: leaf.physical(),
            repeated: leaf.max_repetition > 0,
            size: 0,
            values: 0,
            nulls: Some(0),
            nans: Nans::NONE,
            bounds: None,
            updated: false,
        }
    }

    pub(crate) fn add(&mut self, chunk: &Chunk) {
        let nulls = (chunk.metadata.statistics()).and_then(|found| found.null_count_opt());
        self.size += chunk.metadata.compressed_size() as u64;
        self.values = self
            .values
            .saturating_add(chunk.metadata.num_values() as u64);
        self.nulls = self
            .nulls
            .zip(nulls)
            .and_then(|(before, more)| before.checked_add(more));
        self.nans = self.nans.and(chunk.nans);
        self.updated |= !chunk.changed_rows.is_empty();
    }

    pub(crate) fn set_bounds(&mut self, bounds: Bounds) {
        if let Bounds::Known { min, max } = bounds {
            self.bounds = Some((min.value, max.value));
        }
    }
}
