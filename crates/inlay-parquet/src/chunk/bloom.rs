//! Makes the bloom filter of a column chunk, and keeps it useful as a splice brings new values.

use parquet::bloom_filter::Sbbf;

use crate::column::values::{Store, Values};
use crate::layout::Leaf;
use crate::{Result, Segment, WriteOptions};

/// The share of absent values that a filter lets through; Iceberg's default.
const FALSE_POSITIVES: f64 = 0.01;

/// A filter is made anew once it lets this many times that share through.
const WORN_OUT: f64 = 4.0;

/// A block has eight words of four bytes, and a value sets one bit in each.
const BLOCK_BYTES: usize = 32;

pub(crate) struct Filters<'a> {
    pub(crate) leaf: &'a Leaf,
    pub(crate) options: &'a WriteOptions,
}

impl Filters<'_> {
    fn rate(&self) -> f64 {
        let own = self.options.bloom_filter_rates.get(&self.leaf.field_id);
        own.copied().unwrap_or(FALSE_POSITIVES)
    }

    /// The size of a filter is a power of two.
    fn most_blocks(&self) -> usize {
        1 << (self.options.bloom_filter_bytes / BLOCK_BYTES)
            .max(1)
            .ilog2()
    }

    /// A filter for these values, which may repeat.
    pub(crate) fn of(&self, all: &[&Values]) -> Result<Segment> {
        let least = self.options.bloom_filter_counts.get(&self.leaf.field_id);
        let count = all.iter().map(|values| values.count() as u64).sum::<u64>();
        let mut filter = Sbbf::new_with_ndv_fpp(count.max(*least.unwrap_or(&1)), self.rate())?;
        if filter.num_blocks() > self.most_blocks() {
            filter = Sbbf::new_with_num_of_bytes(self.most_blocks() * BLOCK_BYTES);
        }
        all.iter().for_each(|values| insert(&mut filter, values));
        if least.is_none() && all.len() > 1 {
            filter.fold_to_target_fpp(self.rate());
        }
        written(&filter)
    }

    /// An old filter with more values, or one for them and the `kept` ones if it is too full.
    ///
    /// A filter cannot forget, but bits that are left over only let more through.
    pub(crate) fn extended(
        &self,
        old: &[u8],
        new: &Values,
        kept: Option<impl FnOnce() -> Result<Values>>,
    ) -> Result<Segment> {
        let mut filter = Sbbf::from_bytes(old)?;
        insert(&mut filter, new);
        match kept.filter(|_| filter.num_blocks() < self.most_blocks()) {
            Some(kept) if false_positives(&filter)? > (WORN_OUT * self.rate()).min(0.5) => {
                self.of(&[&kept()?, new])
            }
            _ => written(&filter),
        }
    }
}

/// The share of absent values that find all their bits set.
fn false_positives(filter: &Sbbf) -> Result<f64> {
    let mut bits = Vec::new();
    filter.write_bitset(&mut bits)?;
    let set =
        |word: &[u8]| f64::from(word.iter().map(|byte| byte.count_ones()).sum::<u32>()) / 32.0;
    let blocks = bits
        .chunks(BLOCK_BYTES)
        .map(|block| block.chunks(4).map(set).product::<f64>());
    Ok(blocks.sum::<f64>() / filter.num_blocks().max(1) as f64)
}

fn insert(filter: &mut Sbbf, values: &Values) {
    (0..values.count()).for_each(|i| filter.insert(values.get(i)));
}

fn written(filter: &Sbbf) -> Result<Segment> {
    let mut bytes = Vec::new();
    filter.write(&mut bytes)?;
    Ok(Segment::Write(bytes.into()))
}
