use std::ops::Range;

use bytes::Bytes;

/// A run of bytes of the new file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Segment {
    /// This range of the old file, unchanged.
    Copy(Range<u64>),
    /// These new bytes.
    Write(Bytes),
}

impl Segment {
    /// The number of bytes that the segment adds to the new file.
    pub fn size(&self) -> u64 {
        match self {
            Self::Copy(range) => range.end - range.start,
            Self::Write(bytes) => bytes.len() as u64,
        }
    }

    /// Appends the segment, merged into the last one where both copy neighbouring ranges.
    pub fn append_to(self, segments: &mut Vec<Segment>) {
        match (segments.last_mut(), self) {
            (Some(Self::Copy(last)), Self::Copy(next)) if last.end == next.start => {
                last.end = next.end;
            }
            (_, segment) => segments.push(segment),
        }
    }
}
