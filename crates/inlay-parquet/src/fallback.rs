use std::fmt;

/// Why a column chunk was encoded whole, and not page by page.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fallback {
    /// [`Rewrite::File`](crate::Rewrite::File) asks for it.
    Requested,
    /// The old file lacks the column, or one of its fields.
    Missing,
    /// The old file stores it in another type.
    Type,
    /// It is required, optional or nested in another way, which changes its levels.
    Levels,
    /// Its codec is LZO, or the LZ4 that writers frame in three different ways.
    Codec,
    /// One of its pages begins inside a row.
    RowSpansPages,
    /// A removed value has to leave its dictionary or its bloom filter.
    Erasure,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Requested => "whole files are asked for",
            Self::Missing => "the old file lacks it or a field of it",
            Self::Type => "the old file stores it in another type",
            Self::Levels => "the old file differs in where it allows NULL",
            Self::Codec => "its codec is a deprecated one",
            Self::RowSpansPages => "a row spans two pages",
            Self::Erasure => "removed values are erased from its dictionary and bloom filter",
        })
    }
}
