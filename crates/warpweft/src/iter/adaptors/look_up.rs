//! `gather` and the binary searches, which look each item up in a buffer.

use std::ops::ControlFlow;

use crate::iter::plumbing::{Closure, chain_over_base, parts};
use crate::iter::{DeviceIterator, IndexedDeviceIterator};
use crate::{DeviceData, DeviceSlice};

/// The iterator of [`DeviceIterator::gather`] and of the binary searches.
///
/// It is a `map` whose handle lies outside its closure. So it can be captured in a graph even under plain cargo.
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct LookUp<'a, I, T, F> {
    base: I,
    table: DeviceSlice<'a, T>,
    find: Closure<F>,
}

impl<'a, I: DeviceIterator, T: DeviceData, F> LookUp<'a, I, T, F> {
    pub(in crate::iter) fn new<R>(base: I, table: DeviceSlice<'a, T>, find: F) -> Self
    where
        F: Fn(&[T], I::Item) -> R,
    {
        LookUp { base, table, find: Closure(find) }
    }
}

parts!([I: DeviceIterator, T: DeviceData, F: Sync] LookUp<'_, I, T, F> => base, table, find);
chain_over_base!([I: DeviceIterator, T: DeviceData, F: Sync] LookUp<'_, I, T, F>, yields I::__YIELDS);

impl<I: DeviceIterator, T: DeviceData, R, F> DeviceIterator for LookUp<'_, I, T, F>
where
    F: Fn(&[T], I::Item) -> R + Sync,
{
    type Item = R;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(R) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        // SAFETY: the caller's contract.
        unsafe { self.base.__feed(index, |item| sink(self.find.0(self.table.elements(), item))) }
    }
}

impl<I: IndexedDeviceIterator, T: DeviceData, R, F> IndexedDeviceIterator for LookUp<'_, I, T, F>
where
    F: Fn(&[T], I::Item) -> R + Sync,
{
    #[inline(always)]
    unsafe fn __get(&self, index: usize) -> R {
        // SAFETY: the caller's contract.
        unsafe { self.find.0(self.table.elements(), self.base.__get(index)) }
    }
}
