//! One batch of an endless input, and what it has in common with the others.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;

use super::csv::Layout;

/// Some whole rows of an endless input. A [`LineBatcher`](crate::LineBatcher) makes them.
#[derive(Debug, Clone)]
pub struct LineBatch {
    pub(super) bytes: Bytes,
    pub(super) lines: RangeInclusive<u64>,
    pub(crate) shared: Arc<Shared>,
}

/// What the readers of the first batch leave to those of the later ones.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    /// The first bytes of the first batch.
    pub(super) start: OnceLock<Bytes>,
    /// That of CSV, for each set of options, with the number of lines above its first row.
    pub(super) layouts: Mutex<Vec<(String, Layout, u64)>>,
    /// The first table of Debezium's events, for each value of the option `table`.
    pub(crate) tables: Mutex<HashMap<String, String>>,
    /// What has been warned of, or needs no warning any more.
    pub(crate) told: Mutex<HashSet<String>>,
}

impl LineBatch {
    /// Its text, as it arrived.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The numbers of its lines, counted from the start of the input.
    pub fn lines(&self) -> RangeInclusive<u64> {
        self.lines.clone()
    }

    /// The first bytes of the whole input, which tell its format.
    pub fn start(&self) -> &[u8] {
        self.shared.start.get().unwrap_or(&self.bytes)
    }

    /// What has to go before its text to make a file of it: the header of CSV, if an earlier batch had that.
    pub fn header(&self) -> &[u8] {
        let layouts = self.shared.layouts.lock();
        let count = (layouts.first()).map_or(0, |(.., above)| *above as usize);
        let lines = self.start().split_inclusive(|&byte| byte == b'\n');
        let lines = lines.take(if *self.lines.start() > 1 { count } else { 0 });
        &self.start()[..lines.map(<[u8]>::len).sum()]
    }
}
