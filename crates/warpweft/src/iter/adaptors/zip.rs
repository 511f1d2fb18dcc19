//! `zip`.

use crate::Device;
use crate::error::Result;
use crate::iter::IndexedDeviceIterator;
use crate::iter::plumbing::{Chain, Yields, indexed, parts};

/// The iterator of [`IndexedDeviceIterator::zip`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Zip<A, B> {
    pub(in crate::iter) first: A,
    pub(in crate::iter) second: B,
}

parts!([A: IndexedDeviceIterator, B: IndexedDeviceIterator] Zip<A, B> => first, second);

indexed!([A: IndexedDeviceIterator, B: IndexedDeviceIterator] Zip<A, B> => (A::Item, B::Item), |self, index| {
    // SAFETY: the caller's contract, and the index is within both.
    unsafe { (self.first.__get(index), self.second.__get(index)) }
});

impl<A: IndexedDeviceIterator, B: IndexedDeviceIterator> Chain for Zip<A, B> {
    const __YIELDS: Yields = Yields::One;
    const __STRIDE: usize = if A::__STRIDE > B::__STRIDE { A::__STRIDE } else { B::__STRIDE };

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.first.__extent().min(self.second.__extent())
    }

    fn __device(&self) -> Result<Device> {
        let device = self.first.__device()?;
        device
            .require_own("the second iterator of a `zip`", &self.second.__device()?)
            .map(|()| device)
    }
}
