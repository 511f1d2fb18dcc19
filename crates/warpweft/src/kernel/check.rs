//! Reports a kernel's actions to the race checker of the CPU device.
//!
//! The reports exist only in builds with debug assertions. They are guarded by a test of the target,
//! which the device compiler folds away, and reach the emulator only through an intrinsic.

use std::panic::Location;

use super::emulate::ask;
use super::params::data::DeviceData;
use crate::abi::{Bytes, Event, Request};

/// Reports an [`Event`], located at the caller of the enclosing `track_caller` function.
macro_rules! note {
    ($($event:tt)+) => {
        if cfg!(debug_assertions) && $crate::kernel::intrinsics::target() == 0 {
            $crate::kernel::check::report_event($crate::abi::Event::$($event)+);
        }
    };
}

pub(super) use note;

#[inline(never)]
#[track_caller]
pub(super) fn report_event(event: Event) {
    ask!(Request::Note(event, Location::caller()));
}

/// Reports that the thread receives `count` values in global memory.
#[inline(always)]
pub(super) fn borrow<T: DeviceData>(first: *const T, count: usize) {
    if const { T::INTERIOR_MUTABLE } {
        note!(Borrows { bytes: Bytes::of(first, count), has_atomics: T::MAY_HAVE_ATOMICS });
    }
}

/// Runs `action` with the CPU device's checks on cells turned off. Use it for an intentional race, or an
/// intentional read of unwritten shared memory. On other devices it only runs `action`.
///
/// This is safe, since neither is undefined behaviour. Bounds checks and assertions still apply.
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
