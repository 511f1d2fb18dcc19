//! The core under the iterators.
//!
//! A chain is a plain struct that nests its source and its adaptors, and it has an *extent*: a number of indices, each
//! of which [feeds](crate::iter::DeviceIterator::__feed) its items to a closure. An end puts the chain into a
//! [`Task`](task::Task), which is launched as one kernel. The compiler finds the handles and the borrows in it.

pub mod lanes;
pub mod look_back;
pub mod monoid;
pub mod scratch;
pub mod sink;
pub mod task;

use crate::error::Result;
use crate::kernel::params::handle::Elements;
pub use crate::kernel::params::holder::{Closure, Visitor};
use crate::runtime::memory::Region;
use crate::{Device, DeviceSlice};

/// A part of a task, which a launch copies bit by bit.
///
/// # Safety
///
/// The type holds only plain data, and the handles and closures that it shows the visitor.
pub unsafe trait Parts: Sync {
    /// Shows `visitor` each handle and closure.
    fn __visit(&self, visitor: &mut impl Visitor);
}

/// Implements [`Parts`], as `[generics] type => the fields that are not plain data`.
macro_rules! parts {
    ([$($generics:tt)*] $type:ty => $($field:tt),*) => {
        // SAFETY: each use of this macro lists all the fields that are not plain data.
        unsafe impl<$($generics)*> $crate::iter::plumbing::Parts for $type {
            #[inline]
            fn __visit(&self, _visitor: &mut impl $crate::iter::plumbing::Visitor) {
                $($crate::iter::plumbing::Parts::__visit(&self.$field, _visitor);)*
            }
        }
    };
}

pub(super) use parts;

parts!([A: Parts, B: Parts] (A, B) => 0, 1);

// SAFETY: it shows itself.
unsafe impl<T: Sync> Parts for DeviceSlice<'_, T> {
    #[inline]
    fn __visit(&self, visitor: &mut impl Visitor) {
        visitor.handle(self.raw());
    }
}

// SAFETY: it shows itself.
unsafe impl<T> Parts for Elements<'_, T> {
    #[inline]
    fn __visit(&self, visitor: &mut impl Visitor) {
        visitor.handle(self.raw());
    }
}

// SAFETY: it shows itself.
unsafe impl<F: Sync> Parts for Closure<F> {
    #[inline]
    fn __visit(&self, visitor: &mut impl Visitor) {
        visitor.closure(&self.0);
    }
}

/// How many items a chain has at each index.
#[derive(Clone, Copy)]
pub enum Yields {
    One,
    AtMostOne,
    Many,
}

impl Yields {
    pub const fn filtered(self) -> Yields {
        if matches!(self, Yields::Many) { Yields::Many } else { Yields::AtMostOne }
    }
}

/// The [`Chain::__STRIDE`] of items that are too much work for a thread to take several at once.
pub const LARGE: usize = usize::MAX;

/// What an end needs to know of a chain, apart from its items.
pub trait Chain: Parts + Sized {
    /// How many items there are at each index.
    const __YIELDS: Yields;

    /// The size of the largest element that the chain reads at each index, or [`LARGE`].
    const __STRIDE: usize;

    /// The number of indices.
    fn __extent(&self) -> usize;

    /// The device of the chain's first source. It fails if any step was given a wrong argument.
    fn __device(&self) -> Result<Device>;
}

/// Implements [`Chain`] for an adaptor that has the indices of its field `base`, which is an `I`.
macro_rules! chain_over_base {
    ([$($generics:tt)*] $type:ty, yields $yields:expr) => {
        impl<$($generics)*> $crate::iter::plumbing::Chain for $type {
            const __YIELDS: $crate::iter::plumbing::Yields = $yields;
            const __STRIDE: usize = match $yields {
                $crate::iter::plumbing::Yields::Many => $crate::iter::plumbing::LARGE,
                _ => I::__STRIDE,
            };

            #[inline(always)]
            fn __extent(&self) -> usize {
                self.base.__extent()
            }

            fn __device(&self) -> $crate::Result<$crate::Device> {
                self.base.__device()
            }
        }
    };
}

pub(super) use chain_over_base;

/// Implements both iterator traits for a chain that has one item at each index, from the expression for that item.
macro_rules! indexed {
    ([$($generics:tt)*] $type:ty => $item:ty, |$self:ident, $index:ident| $get:expr) => {
        impl<$($generics)*> $crate::iter::DeviceIterator for $type {
            type Item = $item;

            #[inline(always)]
            unsafe fn __feed<Break>(
                &self,
                index: usize,
                mut sink: impl FnMut($item) -> std::ops::ControlFlow<Break>,
            ) -> std::ops::ControlFlow<Break> {
                // SAFETY: the caller's contract.
                sink(unsafe { $crate::iter::IndexedDeviceIterator::__get(self, index) })
            }
        }

        impl<$($generics)*> $crate::iter::IndexedDeviceIterator for $type {
            #[inline(always)]
            unsafe fn __get(&$self, $index: usize) -> $item {
                $get
            }
        }
    };
}

pub(super) use indexed;

/// The device of a handle's buffer.
pub fn device_of(handle: &crate::abi::RawHandle) -> Device {
    // SAFETY: a handle borrows its buffer.
    unsafe { Region::of_handle(handle) }.device().clone()
}

/// Calls `sink` with each of a chain's items at `index`.
///
/// # Safety
///
/// The contract of [`__feed`](crate::iter::DeviceIterator::__feed) applies.
#[inline(always)]
pub unsafe fn each<I: crate::iter::DeviceIterator>(
    chain: &I,
    index: usize,
    mut sink: impl FnMut(I::Item),
) {
    let sink = |item| {
        sink(item);
        std::ops::ControlFlow::<std::convert::Infallible>::Continue(())
    };
    // SAFETY: the caller's contract.
    _ = unsafe { chain.__feed(index, sink) };
}
