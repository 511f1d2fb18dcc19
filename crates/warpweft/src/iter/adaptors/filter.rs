//! `filter`.

use std::ops::ControlFlow;

use crate::iter::DeviceIterator;
use crate::iter::plumbing::{Closure, chain_over_base, parts};

/// The iterator of [`DeviceIterator::filter`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Filter<I, F> {
    pub(in crate::iter) base: I,
    pub(in crate::iter) keeps: Closure<F>,
}

parts!([I: DeviceIterator, F: Sync] Filter<I, F> => base, keeps);
chain_over_base!([I: DeviceIterator, F: Sync] Filter<I, F>, yields I::__YIELDS.filtered());

impl<I: DeviceIterator, F: Fn(&I::Item) -> bool + Sync> DeviceIterator for Filter<I, F> {
    type Item = I::Item;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(I::Item) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let step = |item| if self.keeps.0(&item) { sink(item) } else { ControlFlow::Continue(()) };
        // SAFETY: the caller's contract.
        unsafe { self.base.__feed(index, step) }
    }
}
