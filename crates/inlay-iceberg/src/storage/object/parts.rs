//! Cuts a file's segments into the parts of an upload, so that few bytes cross the network.
//!
//! A part is either copied by the store or sent, and each but the last needs 5 MiB. So new bytes
//! are padded with old ones, from whichever neighbouring copy can spare them.

use std::collections::VecDeque;
use std::ops::Range;

use inlay_parquet::Segment;

const LEAST_BYTES: u64 = 5 << 20;
pub(super) const MOST_PARTS: usize = 10_000;

#[derive(Debug, PartialEq)]
pub(super) enum Part {
    /// The store copies this range of the old file.
    Copied(Range<u64>),
    /// These are sent, after a download of those that are copies.
    Sent(Vec<Segment>),
}

/// What is not in a part yet is `before`, then `gap`, then `run`.
#[derive(Debug, Default)]
pub(super) struct Parts {
    can_copy: bool,
    count: usize,
    ready: Vec<Part>,
    /// A copy that is large enough for a part, or none.
    before: Range<u64>,
    gap: VecDeque<Segment>,
    gap_size: u64,
    /// A copy that the next segment may continue.
    run: Range<u64>,
}

fn size(range: &Range<u64>) -> u64 {
    range.end - range.start
}

impl Parts {
    pub(super) fn new(can_copy: bool) -> Self {
        Self {
            can_copy,
            ..Self::default()
        }
    }

    /// Takes the next segments, and returns the parts that they complete.
    pub(super) fn push(&mut self, segments: Vec<Segment>) -> Vec<Part> {
        for segment in segments {
            match segment {
                Segment::Copy(range) if self.can_copy => {
                    if range.start != self.run.end {
                        self.close_run();
                        self.run.start = range.start;
                    }
                    self.run.end = range.end;
                    // The store copies several parts at once, and can start before the run ends.
                    while size(&self.run) >= 6 * self.least() {
                        self.close_gap();
                        let start = self.run.start;
                        self.run.start += (3 * self.least()).min(size(&self.run));
                        self.emit(Part::Copied(start..self.run.start));
                    }
                }
                other => {
                    self.close_run();
                    self.widen_gap(other);
                }
            }
        }
        std::mem::take(&mut self.ready)
    }

    /// The last parts.
    pub(super) fn finish(mut self) -> Vec<Part> {
        self.close_run();
        self.send(self.gap_size);
        self.ready
    }

    /// It doubles with each thousand parts, so that 10,000 are enough for over 2 TiB.
    fn least(&self) -> u64 {
        LEAST_BYTES << (self.count / 1000).min(7)
    }

    fn spare(&self, copy: &Range<u64>) -> u64 {
        size(copy).saturating_sub(self.least())
    }

    fn lacking(&self) -> u64 {
        match self.gap_size {
            0 => 0,
            size => self.least().saturating_sub(size),
        }
    }

    fn close_run(&mut self) {
        let can_stand = size(&self.run) >= self.least()
            && self.spare(&self.before) + self.spare(&self.run) >= self.lacking();
        if can_stand {
            self.close_gap();
            self.before = std::mem::take(&mut self.run);
        } else {
            let run = std::mem::take(&mut self.run);
            self.widen_gap(Segment::Copy(run));
        }
    }

    fn close_gap(&mut self) {
        let lacking = self.lacking();
        let earlier = lacking.min(self.spare(&self.before));
        let (end, start) = (self.before.end, self.run.start);
        self.before.end -= earlier;
        self.run.start += lacking - earlier;
        self.gap.push_front(Segment::Copy(self.before.end..end));
        self.gap.push_back(Segment::Copy(start..self.run.start));
        self.gap_size += lacking;
        self.send(self.gap_size);
        self.gap.clear();
    }

    fn widen_gap(&mut self, segment: Segment) {
        self.gap_size += segment.size();
        self.gap.push_back(segment);
        // Where a copy may follow, what stays behind should need no padding.
        while let (part, rest) = (
            self.least() * 8 / 5,
            self.least() * u64::from(self.can_copy),
        ) && self.gap_size > part + rest
        {
            self.send(part);
        }
    }

    /// Makes parts of `before`, and of this many bytes of the gap.
    fn send(&mut self, bytes: u64) {
        let before = std::mem::take(&mut self.before);
        if !before.is_empty() {
            self.emit(Part::Copied(before));
        }
        let (mut segments, mut wanted) = (Vec::new(), bytes);
        while wanted > 0
            && let Some(mut first) = self.gap.pop_front()
        {
            if first.size() > wanted {
                self.gap.push_front(match &mut first {
                    Segment::Write(bytes) => Segment::Write(bytes.split_off(wanted as usize)),
                    Segment::Copy(range) => {
                        let end = std::mem::replace(&mut range.end, range.start + wanted);
                        Segment::Copy(range.end..end)
                    }
                });
            }
            wanted -= first.size();
            if first.size() > 0 {
                first.append_to(&mut segments);
            }
        }
        self.gap_size -= bytes;
        if bytes > 0 {
            self.emit(Part::Sent(segments));
        }
    }

    fn emit(&mut self, part: Part) {
        self.count += 1;
        self.ready.push(part);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use rand::prelude::*;

    use super::*;

    const MIB: u64 = 1 << 20;

    fn new(size: usize) -> Segment {
        Segment::Write(Bytes::from(vec![0; size]))
    }

    /// Checks S3's limits and the contents, and returns the bytes that are sent.
    fn check(segments: Vec<Segment>, can_copy: bool) -> u64 {
        // Each byte as its offset in the old file, or `None` if it is new, in runs.
        fn runs(segments: impl Iterator<Item = Segment>) -> Vec<(Option<u64>, u64)> {
            let mut runs = Vec::<(Option<u64>, u64)>::new();
            for segment in segments.filter(|segment| segment.size() > 0) {
                let start = if let Segment::Copy(range) = &segment {
                    Some(range.start)
                } else {
                    None
                };
                match runs.last_mut() {
                    Some((last, size)) if last.map(|last| last + *size) == start => {
                        *size += segment.size()
                    }
                    _ => runs.push((start, segment.size())),
                }
            }
            runs
        }
        let mut planner = Parts::new(can_copy);
        let mut parts: Vec<_> = segments
            .iter()
            .flat_map(|one| planner.push(vec![one.clone()]))
            .collect();
        parts.extend(planner.finish());
        assert!(parts.len() <= MOST_PARTS);
        let (mut all, mut sent, last) = (Vec::new(), 0, parts.len() - 1);
        for (i, part) in parts.into_iter().enumerate() {
            let (is_sent, segments) = match part {
                Part::Copied(range) => (false, vec![Segment::Copy(range)]),
                Part::Sent(segments) => (true, segments),
            };
            let size: u64 = segments.iter().map(Segment::size).sum();
            assert!(
                (size >= 5 * MIB || i == last) && (1..=5 << 30).contains(&size),
                "{size}"
            );
            assert!(can_copy || is_sent && (size == 8 * MIB || i == last || i >= 1000));
            sent += size * u64::from(is_sent);
            all.extend(segments);
        }
        assert_eq!(runs(all.into_iter()), runs(segments.into_iter()));
        sent
    }

    #[test]
    fn any_segments_make_legal_parts_with_the_same_bytes() {
        let mut rng = StdRng::seed_from_u64(7);
        for _ in 0..1000 {
            let (mut segments, mut at) = (Vec::new(), 0);
            for _ in 0..rng.random_range(1..12) {
                let most = *[9, MIB, 12 * MIB, 70 * MIB].choose(&mut rng).unwrap();
                let size = rng.random_range(1..=most);
                segments.push(match rng.random_range(0..3) {
                    0 => new((size % (15 * MIB)) as usize + 1),
                    skip => {
                        at += (skip - 1) * 100 + size;
                        Segment::Copy(at - size..at)
                    }
                });
            }
            check(segments, rng.random_bool(0.8));
        }
    }

    #[test]
    fn one_new_page_anywhere_costs_about_one_least_part() {
        for at in (1..100 * MIB).step_by(300_000) {
            let segments = vec![
                Segment::Copy(0..at),
                new(100),
                Segment::Copy(at + 90..101 * MIB),
                new(1000),
            ];
            assert!(check(segments, true) <= 5 * MIB + 1100, "{at}");
        }
    }

    #[test]
    fn ten_thousand_parts_hold_two_tebibytes() {
        for can_copy in [false, true] {
            check(vec![Segment::Copy(0..2 << 40), new(1)], can_copy);
        }
    }
}
