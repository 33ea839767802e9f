//! Sorts any number of entries in a fixed amount of memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tokio::task::{JoinHandle, spawn_blocking};

use super::run::Entry;
use crate::{Error, Result};

const ENTRY_BYTES: usize = 16;

/// Fills one buffer while the one before it is sorted into a temporary file.
pub(super) struct Sorter {
    capacity: usize,
    buffer: Vec<Entry>,
    spilling: Option<JoinHandle<io::Result<Spill>>>,
}

struct Spill {
    file: File,
    /// The bytes of each sorted part that are still to be read.
    parts: Vec<Range<u64>>,
}

/// Merges the sorted parts.
pub(super) struct Sorted {
    spill: Option<Spill>,
    /// The entries of each part that were read, the next one last.
    ready: Vec<Vec<Entry>>,
    heads: BinaryHeap<Reverse<(Entry, usize)>>,
    read_bytes: u64,
}

impl Sorter {
    /// It holds about twice `capacity` entries.
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            buffer: Vec::new(),
            spilling: None,
        }
    }

    pub(super) async fn extend(&mut self, entries: impl Iterator<Item = Entry>) -> Result<()> {
        for entry in entries {
            if self.buffer.len() == self.capacity {
                let full = std::mem::replace(&mut self.buffer, Vec::with_capacity(self.capacity));
                let spill = self.spilled().await?;
                self.spilling = Some(spawn_blocking(|| Spill::add(spill, full)));
            }
            self.buffer.push(entry);
        }
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Sorted> {
        let spill = self.spilled().await?;
        let parts = spill.as_ref().map_or(0, |spill| spill.parts.len());
        let start = move || {
            self.buffer.sort_unstable_by(|a, b| b.cmp(a));
            let mut sorted = Sorted {
                spill,
                ready: vec![Vec::new(); parts],
                heads: BinaryHeap::new(),
                read_bytes: (self.capacity.div_ceil(parts + 1).min(1 << 13) * ENTRY_BYTES) as u64,
            };
            sorted.ready.push(self.buffer);
            for (part, ready) in sorted.ready.iter_mut().enumerate() {
                let first = next_of(&mut sorted.spill, part, ready, sorted.read_bytes)?;
                sorted
                    .heads
                    .extend(first.map(|entry| Reverse((entry, part))));
            }
            Ok(sorted)
        };
        spawn_blocking(start).await?.map_err(failed)
    }

    async fn spilled(&mut self) -> Result<Option<Spill>> {
        match self.spilling.take() {
            Some(spilling) => spilling.await?.map(Some).map_err(failed),
            None => Ok(None),
        }
    }
}

impl Spill {
    fn add(spill: Option<Self>, mut entries: Vec<Entry>) -> io::Result<Self> {
        let mut spill = match spill {
            Some(spill) => spill,
            None => Self {
                file: tempfile::tempfile()?,
                parts: Vec::new(),
            },
        };
        entries.sort_unstable_by_key(|&(hash, row)| u128::from(hash) << 64 | u128::from(row));
        let mut out = BufWriter::with_capacity(1 << 18, &spill.file);
        for (hash, row) in &entries {
            out.write_all([hash.to_le_bytes(), row.to_le_bytes()].as_flattened())?;
        }
        out.into_inner()?;
        let start = spill.parts.last().map_or(0, |part| part.end);
        (spill.parts).push(start..start + (entries.len() * ENTRY_BYTES) as u64);
        Ok(spill)
    }
}

impl Sorted {
    /// The next entries, or none at the end. This blocks.
    pub(super) fn take(&mut self, most: usize) -> Result<Vec<Entry>> {
        let mut out = Vec::new();
        while out.len() < most
            && let Some(mut head) = self.heads.peek_mut()
        {
            let Reverse((entry, part)) = *head;
            out.push(entry);
            let ready = &mut self.ready[part];
            match next_of(&mut self.spill, part, ready, self.read_bytes).map_err(failed)? {
                Some(next) => *head = Reverse((next, part)),
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(out)
    }
}

fn next_of(
    spill: &mut Option<Spill>,
    part: usize,
    ready: &mut Vec<Entry>,
    read_bytes: u64,
) -> io::Result<Option<Entry>> {
    if ready.is_empty()
        && let Some(Spill { file, parts }) = spill
        && let Some(left) = parts.get_mut(part)
    {
        let mut bytes = vec![0; read_bytes.min(left.end - left.start) as usize];
        file.seek(SeekFrom::Start(left.start))?;
        file.read_exact(&mut bytes)?;
        left.start += bytes.len() as u64;
        let pairs = bytes.as_chunks::<8>().0.as_chunks().0.iter().rev();
        ready.extend(pairs.map(|&[hash, row]| (u64::from_le_bytes(hash), u64::from_le_bytes(row))));
    }
    Ok(ready.pop())
}

fn failed(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let cause = format!("cannot sort the keys of an index in here: {cause}");
    Error::file(&folder.to_string_lossy(), cause)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[tokio::test]
    async fn sorts_more_than_it_holds() {
        let mut rng = StdRng::seed_from_u64(3);
        for count in [0, 1, 64, 65, 128, 1000] {
            let mut entries: Vec<Entry> = (0..count)
                .map(|row| (rng.random_range(0..50), row))
                .collect();
            let mut sorter = Sorter::new(64);
            sorter.extend(entries.iter().copied()).await.unwrap();
            let mut sorted = sorter.finish().await.unwrap();
            let chunks = std::iter::repeat_with(|| sorted.take(100).unwrap());
            let found: Vec<_> = chunks
                .take_while(|chunk| !chunk.is_empty())
                .flatten()
                .collect();
            entries.sort();
            assert_eq!(found, entries);
        }
    }
}
