//! `map`, `copied` and `cloned`.

use std::ops::ControlFlow;

use crate::iter::plumbing::{Closure, chain_over_base, parts};
use crate::iter::{DeviceIterator, IndexedDeviceIterator};

/// The iterator of [`DeviceIterator::map`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Map<I, F> {
    pub(in crate::iter) base: I,
    pub(in crate::iter) map: Closure<F>,
}

parts!([I: DeviceIterator, F: Sync] Map<I, F> => base, map);
chain_over_base!([I: DeviceIterator, F: Sync] Map<I, F>, yields I::__YIELDS);

impl<I: DeviceIterator, R, F: Fn(I::Item) -> R + Sync> DeviceIterator for Map<I, F> {
    type Item = R;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(R) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        // SAFETY: the caller's contract.
        unsafe { self.base.__feed(index, |item| sink(self.map.0(item))) }
    }
}

impl<I: IndexedDeviceIterator, R, F: Fn(I::Item) -> R + Sync> IndexedDeviceIterator for Map<I, F> {
    #[inline(always)]
    unsafe fn __get(&self, index: usize) -> R {
        // SAFETY: the caller's contract.
        self.map.0(unsafe { self.base.__get(index) })
    }
}

/// The iterator of [`DeviceIterator::copied`] and [`DeviceIterator::cloned`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Cloned<I> {
    pub(in crate::iter) base: I,
}

parts!([I: DeviceIterator] Cloned<I> => base);
chain_over_base!([I: DeviceIterator] Cloned<I>, yields I::__YIELDS);

impl<'a, T: Clone + 'a, I: DeviceIterator<Item = &'a T>> DeviceIterator for Cloned<I> {
    type Item = T;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(T) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        // SAFETY: the caller's contract.
        unsafe { self.base.__feed(index, |item| sink(item.clone())) }
    }
}

impl<'a, T: Clone + 'a, I: IndexedDeviceIterator<Item = &'a T>> IndexedDeviceIterator
    for Cloned<I>
{
    #[inline(always)]
    unsafe fn __get(&self, index: usize) -> T {
        // SAFETY: the caller's contract.
        unsafe { self.base.__get(index) }.clone()
    }
}
