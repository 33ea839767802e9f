//! Gaps between column chunks that let a file system share the blocks of a copy with the old file.
//!
//! XFS, Btrfs and ZFS share a block only if its bytes have the same offset within a block in both files.
//! A chunk that changes its length would shift all that follow. Parquet allows a gap before a chunk,
//! and none between its pages, so each chunk is placed for the sake of its longest copy.

use std::ops::Range;

use crate::Segment;

/// A copy of fewer blocks is not worth a gap. So gaps take at most a 32nd of a file.
const FEWEST_BLOCKS: u64 = 32;

/// Neighbouring copies that are one range of the old file.
struct Run {
    /// Where it starts among all segments of the parts, end to end.
    offset: u64,
    old: Range<u64>,
}

/// The gap to leave before each of some parts, such as chunks, the first of which would start at `start`.
///
/// A gap of the old file is never copied, so gaps do not add up from one splice to the next.
pub(crate) fn gaps<'a>(
    parts: impl Iterator<Item = &'a [Segment]>,
    start: u64,
    block: u64,
) -> Vec<u64> {
    // Each part's start, and the run that covers most of it with the number of those bytes.
    let (mut runs, mut longest, mut offset) = (Vec::<Run>::new(), Vec::new(), 0);
    for part in parts {
        let (first, mut best) = (offset, None);
        for segment in part {
            if let Segment::Copy(old) = segment {
                match runs.last_mut() {
                    Some(run) if run.end() == offset && run.old.end == old.start => {
                        run.old.end = old.end
                    }
                    _ => runs.push(Run {
                        offset,
                        old: old.clone(),
                    }),
                }
                let run = &runs[runs.len() - 1];
                best = best.max(Some((run.end() - run.offset.max(first), runs.len() - 1)));
            }
            offset += segment.size();
        }
        longest.push((first, best.map(|(_, run)| run)));
    }

    let mut shift = start;
    let gap_before = |(first, run): (u64, Option<usize>)| {
        let is_worth_it = |run: &&Run| run.end() - run.offset.max(first) >= FEWEST_BLOCKS * block;
        // Readers expect the first chunk right after the four bytes that begin a file.
        let run = (run.map(|run| &runs[run]).filter(is_worth_it)).filter(|_| shift + first > 4);
        let gap = run.map_or(0, |run| {
            (run.old.start % block + block - (shift + run.offset) % block) % block
        });
        shift += gap;
        gap
    };
    longest.into_iter().map(gap_before).collect()
}

impl Run {
    fn end(&self) -> u64 {
        self.offset + (self.old.end - self.old.start)
    }
}
