use std::ops::AddAssign;

/// How much of a file was copied, and how much was encoded again at each step of the ladder.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Data pages that were copied as bytes.
    pub pages_copied: u64,
    /// Data pages that were encoded, those of `chunks_rewritten` included.
    pub pages_rewritten: u64,
    /// Dictionary pages that gained values.
    pub dictionaries_rewritten: u64,
    /// Column chunks that were encoded whole.
    pub chunks_rewritten: u64,
    /// Bytes that the new file takes from the old one.
    pub bytes_copied: u64,
    /// Bytes of the new file that are new, its footer included.
    pub bytes_written: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.pages_copied += other.pages_copied;
        self.pages_rewritten += other.pages_rewritten;
        self.dictionaries_rewritten += other.dictionaries_rewritten;
        self.chunks_rewritten += other.chunks_rewritten;
        self.bytes_copied += other.bytes_copied;
        self.bytes_written += other.bytes_written;
    }
}
