//! Statics that a `fork` does not pass on.

use std::sync::{LazyLock, OnceLock};

/// A value that each process makes for itself, such as a runtime, whose threads a forked child lacks.
///
/// The parent's value is never touched or dropped in the child, and no lock is shared with it.
#[derive(Debug)]
pub struct PerProcess<T> {
    /// The id of the process that this value is for. The next one is tried in any other.
    owner: LazyLock<u32>,
    value: OnceLock<T>,
    next: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    /// One that no process has made yet.
    pub const fn new() -> Self {
        Self {
            owner: LazyLock::new(std::process::id),
            value: OnceLock::new(),
            next: OnceLock::new(),
        }
    }

    /// The value of this process.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        match *self.owner == std::process::id() {
            true => self.value.get_or_init(make),
            false => self.next.get_or_init(Box::default).get_or_init(make),
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}
