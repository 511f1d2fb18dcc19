//! What kernels tell the CPU device's checks.
//!
//! Without debug assertions there is no such code at all. With them it stands behind a test of the
//! target, which a device's compiler folds, and reaches the host only through an intrinsic.

use std::panic::Location;

use super::emulate::ask;
use super::params::data::DeviceData;
use crate::abi::{Bytes, Event, Request};

/// Tells the checks of an [`Event`], at the line that called the enclosing `track_caller` function.
macro_rules! note {
    ($($event:tt)+) => {
        if cfg!(debug_assertions) && $crate::kernel::intrinsics::target() == 0 {
            $crate::kernel::check::tell($crate::abi::Event::$($event)+);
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
