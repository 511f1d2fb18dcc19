//! What kernels tell the CPU device's checks.
//!
//! Without debug assertions there is no such code at all. With them it stands behind a test of the
//! target, which a device's compiler folds, and reaches the host only through an intrinsic.

use std::panic::Location;
use std::sync::atomic::Ordering;

use super::data::DeviceData;
use super::emulate::{Request, ask};

/// Something that the running thread does.
#[derive(Clone, Copy)]
pub enum Event {
    /// It is given global memory with cells or atomics in it.
    Borrows {
        bytes: Bytes,
        has_atomics: bool,
    },
    /// It is given `core`'s atomics in shared memory.
    SharesAtomics(Bytes),
    /// It turns a cell into one of `core`'s atomics.
    ViewsAsAtomic(Bytes),
    Reads(Bytes),
    /// It is about to copy `value` there.
    Writes {
        bytes: Bytes,
        value: *const u8,
    },
    /// It is about to use a scoped atomic.
    Atomic {
        bytes: Bytes,
        operation: Operation,
        span: Span,
        ordering: Ordering,
    },
    /// It has got a value from a scoped atomic.
    Loaded(Ordering),
    Fences,
    /// It has started an asynchronous copy to there.
    Copies(Bytes),
    Commits,
    /// It waits for all but this many of its groups of copies.
    Awaits(u32),
    /// It is about to wait for other threads.
    Meets,
    /// It enters [`without_checks`], or leaves it.
    Exempt(bool),
}

/// A run of memory.
#[derive(Clone, Copy)]
pub struct Bytes {
    pub start: *const u8,
    pub len: usize,
}

impl Bytes {
    /// Those of `count` values.
    #[inline(always)]
    pub fn of<T>(first: *const T, count: usize) -> Bytes {
        Bytes { start: first.cast(), len: size_of::<T>().saturating_mul(count) }
    }
}

/// What a scoped atomic does to its cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    /// It changes the value, and gives the old one.
    Exchange,
    /// It changes the value, and gives nothing.
    Accumulate,
}

/// The threads among which an access is atomic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Span {
    Block,
    Cluster,
    Device,
}

/// Tells the checks of an [`Event`], at the line that called the enclosing `track_caller` function.
macro_rules! note {
    ($($event:tt)+) => {
        if cfg!(debug_assertions) && $crate::kernel::intrinsics::target() == 0 {
            $crate::kernel::check::tell($crate::kernel::check::Event::$($event)+);
        }
    };
}

pub(super) use note;

#[inline(never)]
#[track_caller]
pub(super) fn tell(event: Event) {
    ask!(Request::Note(event, Location::caller()));
}

/// Notes that the thread is given `count` values in global memory.
#[inline(always)]
pub(super) fn borrow<T: DeviceData>(first: *const T, count: usize) {
    if const { T::INTERIOR_MUTABLE } {
        note!(Borrows { bytes: Bytes::of(first, count), has_atomics: T::MAY_HAVE_ATOMICS });
    }
}

/// Runs `action`, and lets the CPU device pass over its accesses to cells: for a race, or a read of
/// unwritten shared memory, that is meant. Elsewhere it only runs `action`.
///
/// It is safe, since neither is undefined behaviour. Bounds checks and assertions stay.
///
/// ```
/// # use warpweft::prelude::*;
/// /// Finds the index of some zero. Any will do.
/// #[kernel]
/// fn find_zero(values: &[u32], found: &DeviceCell<usize>) {
///     for i in grid::indices(values.len()).filter(|&i| values[i] == 0) {
///         warpweft::without_checks(|| found.set(i));
///     }
/// }
/// ```
#[inline(always)]
pub fn without_checks<R>(action: impl FnOnce() -> R) -> R {
    note!(Exempt(true));
    let result = action();
    note!(Exempt(false));
    result
}
