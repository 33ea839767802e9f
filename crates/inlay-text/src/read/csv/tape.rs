//! A reader that can tell what was last read from it, and take some of that back.

use std::collections::VecDeque;
use std::io::{self, BufRead};

pub(super) struct Tape<R> {
    text: R,
    /// What was taken back, and is read before the rest.
    again: VecDeque<u8>,
    /// What was read since this was last cleared. Nothing is kept without it.
    pub(super) recorded: Option<Vec<u8>>,
}

impl<R: BufRead> Tape<R> {
    pub(super) fn new(text: R) -> Self {
        Self {
            text,
            again: VecDeque::new(),
            recorded: None,
        }
    }

    pub(super) fn recording(&self) -> &[u8] {
        self.recorded.as_deref().unwrap_or_default()
    }

    /// Has all but the first `length` bytes of the recording read again.
    pub(super) fn rewind_to(&mut self, length: usize) {
        let later = self.recorded.iter_mut().flat_map(|all| all.drain(length..));
        self.again = later.chain(self.again.drain(..)).collect();
    }

    #[inline]
    pub(super) fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.again.is_empty() {
            true => self.text.fill_buf(),
            false => self.again.fill_buf(),
        }
    }

    #[inline]
    pub(super) fn consume(&mut self, count: usize) {
        let source: &mut dyn BufRead = match self.again.is_empty() {
            true if self.recorded.is_none() => return self.text.consume(count),
            true => &mut self.text,
            false => &mut self.again,
        };
        // These bytes are in the buffer, so this reads nothing.
        if let (Some(recorded), Ok(bytes)) = (&mut self.recorded, source.fill_buf()) {
            recorded.extend(&bytes[..count]);
        }
        source.consume(count);
    }
}
