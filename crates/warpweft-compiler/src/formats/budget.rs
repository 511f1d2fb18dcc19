//! A limit on the work that a reader does for one file.
//!
//! A small file can expand enormously, through compression or through many entries that point at the same
//! bytes. So a reader is charged for each byte that it unpacks or follows a pointer to.

use std::cell::Cell;

/// The bytes that are left to spend, or `None` once too many were asked for.
pub(super) struct Budget(Cell<Option<u64>>);

impl Budget {
    pub(super) fn new(bytes: u64) -> Budget {
        Budget(Cell::new(Some(bytes)))
    }

    /// Takes `bytes`, if there are that many.
    pub(super) fn spend(&self, bytes: u64) -> Option<()> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(bytes)));
        self.0.get().map(drop)
    }

    pub(super) fn is_overdrawn(&self) -> bool {
        self.0.get().is_none()
    }
}
