use std::ops::Range;

/// What the non-null cells of a column hold: values, or indices into a dictionary.
pub(crate) trait Store {
    fn count(&self) -> usize;
    /// An empty store for the same kind of value.
    fn like(&self) -> Self;
    fn extend_from(&mut self, other: &Self, range: Range<usize>);
}

/// Physical values in their PLAIN bytes, except that a boolean takes a byte and lengths are apart.
#[derive(Debug, Clone)]
pub(crate) struct Values {
    width: Option<usize>,
    data: Vec<u8>,
    /// Where each value ends, if `width` is `None`.
    ends: Vec<usize>,
}

impl Values {
    pub(crate) fn new(width: Option<usize>) -> Self {
        Self {
            width,
            data: Vec::new(),
            ends: Vec::new(),
        }
    }

    pub(crate) fn fixed(width: usize, data: Vec<u8>) -> Self {
        Self {
            width: Some(width),
            data,
            ends: Vec::new(),
        }
    }

    pub(crate) fn width(&self) -> Option<usize> {
        self.width
    }

    #[inline]
    fn start(&self, i: usize) -> usize {
        match self.width {
            Some(width) => i * width,
            None if i == 0 => 0,
            None => self.ends[i - 1],
        }
    }

    #[inline]
    pub(crate) fn get(&self, i: usize) -> &[u8] {
        self.bytes(i..i + 1)
    }

    /// The bytes of neighbouring values, end to end.
    #[inline]
    pub(crate) fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.data[self.start(range.start)..self.start(range.end)]
    }

    pub(crate) fn all_bytes(&self) -> &[u8] {
        &self.data
    }

    /// All values as words, for a column whose width is `N`.
    pub(crate) fn words<const N: usize>(&self) -> &[[u8; N]] {
        self.data.as_chunks().0
    }

    /// The size of these values in the PLAIN encoding.
    pub(crate) fn plain_size(&self, range: Range<usize>) -> usize {
        let lengths = if self.width.is_none() {
            4 * range.len()
        } else {
            0
        };
        lengths + self.bytes(range).len()
    }

    #[inline]
    pub(crate) fn push(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value);
        if self.width.is_none() {
            self.ends.push(self.data.len());
        }
    }

    /// Appends `count` values to a column whose width is `N`.
    pub(crate) fn extend_words<const N: usize>(
        &mut self,
        count: usize,
        words: impl Iterator<Item = [u8; N]>,
    ) {
        let start = self.data.len();
        self.data.resize(start + count * N, 0);
        for (slot, word) in self.data[start..].as_chunks_mut().0.iter_mut().zip(words) {
            *slot = word;
        }
    }

    pub(crate) fn truncate(&mut self, count: usize) {
        self.data.truncate(self.start(count));
        self.ends.truncate(count);
    }

    pub(crate) fn gather(&self, indices: &[u32]) -> Self {
        let mut out = self.like();
        match self.width {
            Some(4) => self.gather_words::<4>(indices, &mut out),
            Some(8) => self.gather_words::<8>(indices, &mut out),
            _ => indices.iter().for_each(|&i| out.push(self.get(i as usize))),
        }
        out
    }

    fn gather_words<const N: usize>(&self, indices: &[u32], out: &mut Self) {
        let words = self.words::<N>();
        out.extend_words(indices.len(), indices.iter().map(|&i| words[i as usize]));
    }
}

impl Store for Values {
    fn count(&self) -> usize {
        self.width
            .map_or(self.ends.len(), |width| self.data.len() / width)
    }

    fn like(&self) -> Self {
        Self::new(self.width)
    }

    fn extend_from(&mut self, other: &Self, range: Range<usize>) {
        if self.width.is_none() {
            let (from, to) = (other.start(range.start), self.data.len());
            self.ends
                .extend(other.ends[range.clone()].iter().map(|end| end - from + to));
        }
        self.data.extend_from_slice(other.bytes(range));
    }
}

impl Store for Vec<u32> {
    fn count(&self) -> usize {
        self.len()
    }

    fn like(&self) -> Self {
        Vec::new()
    }

    fn extend_from(&mut self, other: &Self, range: Range<usize>) {
        self.extend_from_slice(&other[range]);
    }
}
