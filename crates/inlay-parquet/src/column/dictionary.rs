use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::values::{Store, Values, same_bits};

/// The dictionary of a column chunk. It grows at its end, so the indices in old pages stay valid.
#[derive(Debug)]
pub(crate) struct Dictionary {
    values: Values,
    /// Filled on the first search: comparing and deleting never need it.
    table: HashTable<u32>,
    hasher: RandomState,
}

impl Dictionary {
    pub(crate) fn new(values: Values) -> Self {
        Self {
            values,
            table: HashTable::new(),
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn values(&self) -> &Values {
        &self.values
    }

    /// The index of each value, adding those that are new.
    ///
    /// Returns `None`, and adds nothing, if that would take the dictionary past `limit` bytes.
    pub(crate) fn intern(&mut self, new: &Values, limit: usize) -> Option<Vec<u32>> {
        let before = self.values.count();
        let indices = match new.width() {
            Some(4) => self.intern_each(new.words::<4>().iter().map(|word| &word[..]), limit),
            Some(8) => self.intern_each(new.words::<8>().iter().map(|word| &word[..]), limit),
            _ => self.intern_each((0..new.count()).map(|i| new.get(i)), limit),
        };
        if indices.is_none() {
            self.values.truncate(before);
            self.table.retain(|index| (*index as usize) < before);
        }
        indices
    }

    fn intern_each<'a>(
        &mut self,
        new: impl ExactSizeIterator<Item = &'a [u8]>,
        limit: usize,
    ) -> Option<Vec<u32>> {
        let Self {
            values,
            table,
            hasher,
        } = self;
        let hash_at = |values: &Values, index: u32| hasher.hash_one(values.get(index as usize));
        let mut count = u32::try_from(values.count()).ok()?;
        if table.is_empty() && new.len() > 0 {
            table.reserve(count as usize, |&i| hash_at(values, i));
            for index in 0..count {
                table.insert_unique(hash_at(values, index), index, |&i| hash_at(values, i));
            }
        }
        let mut indices = Vec::with_capacity(new.len());
        for value in new {
            let is_it = |&index: &u32| same_bits(values.get(index as usize), value);
            match table.entry(hasher.hash_one(value), is_it, |&i| hash_at(values, i)) {
                Entry::Occupied(entry) => indices.push(*entry.get()),
                Entry::Vacant(entry) => {
                    entry.insert(count);
                    indices.push(count);
                    values.push(value);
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
