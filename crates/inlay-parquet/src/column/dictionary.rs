use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::values::{Store, Values};

/// The dictionary of a column chunk. It grows at its end, so the indices in old pages stay valid.
#[derive(Debug)]
pub(crate) struct Dictionary {
    values: Values,
    /// Each value's key and index. Filled on the first search: comparing and deleting need none.
    ///
    /// A number is its own key, so a search for it touches nothing else. Other keys are hashes.
    table: HashTable<(u64, u32)>,
    hasher: RandomState,
    /// Takes the table's place for numbers that lie close together.
    direct: Option<Direct>,
}

/// For each number from `least` on, its index plus one, or zero.
#[derive(Debug)]
struct Direct {
    least: i64,
    slots: Vec<u32>,
}

/// Beyond this many slots to each value, clearing them costs more than hashing.
const SLOTS_PER_VALUE: usize = 4;

impl Dictionary {
    pub(crate) fn new(values: Values) -> Self {
        Self {
            values,
            table: HashTable::new(),
            hasher: RandomState::default(),
            direct: None,
        }
    }

    pub(crate) fn values(&self) -> &Values {
        &self.values
    }

    /// Speeds up [`Dictionary::intern`], which until the next call may only be given values among these.
    ///
    /// `in_all` is the number of values that the whole chunk gets.
    pub(crate) fn prepare_for(&mut self, coming: &Values, in_all: usize) {
        let (earlier, old) = (self.direct.take(), &self.values);
        let values = (old, coming, in_all.max(coming.count()));
        self.direct = match coming.width() {
            Some(4) => Direct::new(earlier, values, |word| i32::from_le_bytes(word).into()),
            Some(8) => Direct::new(earlier, values, i64::from_le_bytes),
            _ => None,
        };
        // It would lack the values that are added from now on.
        if self.direct.is_some() {
            self.table.clear();
        }
    }

    /// The index of each value, adding those that are new.
    ///
    /// Returns `None`, and adds nothing, if that would take the dictionary past `limit` bytes.
    pub(crate) fn intern(&mut self, new: &Values, limit: usize) -> Option<Vec<u32>> {
        let (before, hasher) = (self.values.count(), self.hasher.clone());
        if let Some(direct) = &mut self.direct {
            return match new.width() {
                Some(4) => direct.intern(&mut self.values, new, limit, |word| {
                    i32::from_le_bytes(word).into()
                }),
                _ => direct.intern(&mut self.values, new, limit, i64::from_le_bytes),
            };
        }
        let indices = match new.width() {
            Some(4) => self.intern_by::<true>(new, limit, |all, i| {
                u32::from_le_bytes(all.words()[i]).into()
            }),
            Some(8) => {
                self.intern_by::<true>(new, limit, |all, i| u64::from_le_bytes(all.words()[i]))
            }
            _ => self.intern_by::<false>(new, limit, |all, i| hasher.hash_one(all.get(i))),
        };
        if indices.is_none() {
            self.values.truncate(before);
            self.table.retain(|(_, index)| (*index as usize) < before);
        }
        indices
    }

    fn intern_by<const KEY_IS_VALUE: bool>(
        &mut self,
        new: &Values,
        limit: usize,
        key_of: impl Fn(&Values, usize) -> u64,
    ) -> Option<Vec<u32>> {
        let Self {
            values,
            table,
            hasher,
            ..
        } = self;
        let hash = |(key, _): &(u64, u32)| hasher.hash_one(key);
        let mut count = u32::try_from(values.count()).ok()?;
        if table.is_empty() && new.count() > 0 {
            table.reserve(count as usize, hash);
            for entry in (0..count).map(|index| (key_of(values, index as usize), index)) {
                table.insert_unique(hash(&entry), entry, hash);
            }
        }
        let mut indices = Vec::with_capacity(new.count());
        for i in 0..new.count() {
            let wanted = (key_of(new, i), count);
            let is_it = |&(key, index): &(u64, u32)| {
                key == wanted.0 && (KEY_IS_VALUE || values.get(index as usize) == new.get(i))
            };
            match table.entry(hash(&wanted), is_it, hash) {
                Entry::Occupied(entry) => indices.push(entry.get().1),
                Entry::Vacant(entry) => {
                    entry.insert(wanted);
                    indices.push(count);
                    values.push(new.get(i));
                    count = count.checked_add(1)?;
                    if values.plain_size(0..count as usize) > limit {
                        return None;
                    }
                }
            }
        }
        Some(indices)
    }
}

impl Direct {
    /// Keeps an `earlier` one if that has a slot for each coming number.
    fn new<const N: usize>(
        earlier: Option<Self>,
        (old, coming, in_all): (&Values, &Values, usize),
        number: impl Fn([u8; N]) -> i64,
    ) -> Option<Self> {
        let widened = |range: (i64, i64), values: &Values| {
            let numbers = values.words().iter().map(|&word| number(word));
            numbers.fold(range, |(a, b), n| (a.min(n), b.max(n)))
        };
        let (least, most) = widened((i64::MAX, i64::MIN), coming);
        let has_room =
            |of: &Self| of.least <= least && most.abs_diff(of.least) < of.slots.len() as u64;
        if let Some(earlier) = earlier.filter(has_room) {
            return Some(earlier);
        }
        let (least, most) = widened((least, most), old);
        let span = usize::try_from(most.checked_sub(least)?).ok()?;
        let count = u32::try_from(old.count() + in_all).ok()?;
        (span < SLOTS_PER_VALUE * count as usize).then(|| {
            let mut slots = vec![0; span + 1];
            for (index, &word) in (1..).zip(old.words()) {
                slots[(number(word) - least) as usize] = index;
            }
            Self { least, slots }
        })
    }

    fn intern<const N: usize>(
        &mut self,
        values: &mut Values,
        new: &Values,
        limit: usize,
        number: impl Fn([u8; N]) -> i64,
    ) -> Option<Vec<u32>> {
        let (before, least) = (values.count(), self.least);
        let (mut added, room) = (Vec::new(), (limit / N).saturating_sub(before));
        let mut indices = vec![0; new.count()];
        for (index, &word) in indices.iter_mut().zip(new.words()) {
            let slot = &mut self.slots[(number(word) - least) as usize];
            if *slot == 0 {
                if added.len() == room {
                    added
                        .into_iter()
                        .for_each(|word| self.slots[(number(word) - least) as usize] = 0);
                    return None;
                }
                added.push(word);
                *slot = (before + added.len()) as u32;
            }
            *index = *slot - 1;
        }
        values.extend_words(added.len(), added.into_iter());
        Some(indices)
    }
}
