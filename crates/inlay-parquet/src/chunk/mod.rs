//! Column chunks of the new file, with everything that describes them.
//!
//! A [`Chunk`] is made by [`builder::ChunkBuilder`] from old and new pages, by [`encode`] from
//! values alone, or by [`Chunk::copied`] from an old chunk that no edit touches.

pub(crate) mod bloom;
pub(crate) mod builder;
pub(crate) mod encode;
pub(crate) mod old;
pub(crate) mod statistics;
pub(crate) mod walk;

use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use roaring::RoaringTreemap;

use crate::bounds::Bounds;
use crate::{Fallback, Segment, Tally};

/// A finished column chunk that has no place in a file yet. Hand it to the [`Assembler`].
///
/// [`Assembler`]: crate::Assembler
#[derive(Debug)]
pub struct Chunk {
    pub(crate) segments: Vec<Segment>,
    pub(crate) rows: usize,
    /// Its offsets, and those of `offset_index`, count from the start of the chunk.
    pub(crate) metadata: ColumnChunkMetaData,
    pub(crate) column_index: ColumnIndexMetaData,
    pub(crate) offset_index: Option<OffsetIndexMetaData>,
    pub(crate) bloom_filter: Option<Segment>,
    pub(crate) bounds: Bounds,
    pub(crate) nans: Nans,
    /// The positions in the old file of the rows to which an update gave another value.
    pub(crate) changed_rows: RoaringTreemap,
    pub(crate) tally: Tally,
    /// Why a splice encoded it whole, if it did.
    pub(crate) fallback: Option<Fallback>,
}

/// What is known of the NaNs in a column. Parquet does not record them, so copies hide theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Nans {
    /// The NaNs in the pages that were decoded or encoded.
    pub seen: u64,
    /// Whether those were all of the pages.
    pub complete: bool,
}

impl Nans {
    pub(crate) const NONE: Self = Self {
        seen: 0,
        complete: true,
    };
    pub(crate) const UNSEEN: Self = Self {
        seen: 0,
        complete: false,
    };

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            seen: self.seen + other.seen,
            complete: self.complete && other.complete,
        }
    }
}
