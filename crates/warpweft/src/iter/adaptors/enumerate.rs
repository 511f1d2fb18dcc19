//! `enumerate`.

use crate::iter::IndexedDeviceIterator;
use crate::iter::plumbing::{Yields, chain_over_base, indexed, parts};

/// The iterator of [`IndexedDeviceIterator::enumerate`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Enumerate<I> {
    pub(in crate::iter) base: I,
}

parts!([I: IndexedDeviceIterator] Enumerate<I> => base);
chain_over_base!([I: IndexedDeviceIterator] Enumerate<I>, yields Yields::One);

indexed!([I: IndexedDeviceIterator] Enumerate<I> => (usize, I::Item), |self, index| {
    // SAFETY: the caller's contract.
    (index, unsafe { self.base.__get(index) })
});
