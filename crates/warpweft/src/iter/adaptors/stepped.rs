//! `skip`, `take`, `step_by` and `rev`.

use crate::Device;
use crate::error::{Result, ensure};
use crate::iter::IndexedDeviceIterator;
use crate::iter::plumbing::{Chain, Yields, indexed, parts};

/// The iterator of [`IndexedDeviceIterator::skip`], [`take`](IndexedDeviceIterator::take),
/// [`step_by`](IndexedDeviceIterator::step_by) and [`rev`](IndexedDeviceIterator::rev).
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Stepped<I> {
    base: I,
    first: usize,
    /// The distance between indices, which wraps around to go backwards.
    step: usize,
    len: usize,
}

impl<I: IndexedDeviceIterator> Stepped<I> {
    pub(in crate::iter) fn skipping(base: I, count: usize) -> Self {
        Stepped { first: count, step: 1, len: base.len().saturating_sub(count), base }
    }

    pub(in crate::iter) fn taking(base: I, count: usize) -> Self {
        Stepped { first: 0, step: 1, len: base.len().min(count), base }
    }

    pub(in crate::iter) fn by(base: I, step: usize) -> Self {
        Stepped { first: 0, step, len: base.len().div_ceil(step.max(1)), base }
    }

    pub(in crate::iter) fn reversing(base: I) -> Self {
        Stepped { first: base.len().wrapping_sub(1), step: usize::MAX, len: base.len(), base }
    }
}

parts!([I: IndexedDeviceIterator] Stepped<I> => base);

indexed!([I: IndexedDeviceIterator] Stepped<I> => I::Item, |self, index| {
    // SAFETY: the step is not zero, so each index within the length leads to a different one within the base's.
    unsafe { self.base.__get(self.first.wrapping_add(index.wrapping_mul(self.step))) }
});

impl<I: IndexedDeviceIterator> Chain for Stepped<I> {
    const __YIELDS: Yields = Yields::One;
    const __STRIDE: usize = I::__STRIDE;

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.len
    }

    fn __device(&self) -> Result<Device> {
        ensure!(self.step != 0, InvalidInput, "the step of `step_by` must not be zero");
        self.base.__device()
    }
}
