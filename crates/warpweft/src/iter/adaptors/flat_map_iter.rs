//! `flat_map_iter`.

use std::ops::ControlFlow;

use crate::iter::DeviceIterator;
use crate::iter::plumbing::{Closure, Yields, chain_over_base, parts};

/// The iterator of [`DeviceIterator::flat_map_iter`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct FlatMapIter<I, F> {
    pub(in crate::iter) base: I,
    pub(in crate::iter) map: Closure<F>,
}

parts!([I: DeviceIterator, F: Sync] FlatMapIter<I, F> => base, map);
chain_over_base!([I: DeviceIterator, F: Sync] FlatMapIter<I, F>, yields Yields::Many);

impl<I: DeviceIterator, R: IntoIterator, F: Fn(I::Item) -> R + Sync> DeviceIterator
    for FlatMapIter<I, F>
{
    type Item = R::Item;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(R::Item) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let step = |item| self.map.0(item).into_iter().try_for_each(&mut sink);
        // SAFETY: the caller's contract.
        unsafe { self.base.__feed(index, step) }
    }
}
