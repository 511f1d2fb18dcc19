//! `filter_map`.

use std::ops::ControlFlow;

use crate::iter::DeviceIterator;
use crate::iter::plumbing::{Closure, chain_over_base, parts};

/// The iterator of [`DeviceIterator::filter_map`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct FilterMap<I, F> {
    pub(in crate::iter) base: I,
    pub(in crate::iter) map: Closure<F>,
}

parts!([I: DeviceIterator, F: Sync] FilterMap<I, F> => base, map);
chain_over_base!([I: DeviceIterator, F: Sync] FilterMap<I, F>, yields I::__YIELDS.filtered());

impl<I: DeviceIterator, R, F: Fn(I::Item) -> Option<R> + Sync> DeviceIterator for FilterMap<I, F> {
    type Item = R;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(R) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let step = |item| self.map.0(item).map_or(ControlFlow::Continue(()), &mut sink);
        // SAFETY: the caller's contract.
        unsafe { self.base.__feed(index, step) }
    }
}
