//! Loads and stores whole elements with the widest accesses that their size allows.
//!
//! A pair of `u32`s is aligned to only four bytes, but in a buffer each lies at a multiple of eight.

use crate::iter::plumbing::scratch::Shared;

/// A `T` with at least the alignment of an `A`.
#[repr(C)]
struct Aligned<A, T>([A; 0], T);

/// The alignment of each element of an array that is aligned to 16 bytes.
const fn unit<T>() -> usize {
    1 << (size_of::<T>() | 16).trailing_zeros()
}

/// Whether [`load`] and [`store`] can be used on the elements.
pub fn are_aligned<T>(values: Shared<'_, T>) -> bool {
    values.region().address().ptr().addr().is_multiple_of(unit::<T>())
}

macro_rules! with_unit {
    ($T:ty, $A:ident => $access:expr) => {
        with_unit!($T, $A => $access; 16 u128, 8 u64, 4 u32, 2 u16, 1 u8)
    };
    ($T:ty, $A:ident => $access:expr; $($bytes:literal $unit:ty),*) => {
        $(if const { unit::<$T>() == $bytes } {
            type $A = $unit;
            $access
        } else)* {
            unreachable!()
        }
    };
}

/// # Safety
///
/// The address is valid to read, and is that of an element of an array that [is aligned](are_aligned).
#[inline(always)]
pub unsafe fn load<T>(from: *const T) -> T {
    // SAFETY: the caller's contract. The size is a multiple of the unit, so the wrapper adds no padding.
    with_unit!(T, Unit => unsafe { from.cast::<Aligned<Unit, T>>().read().1 })
}

/// # Safety
///
/// The address is valid to write, and is that of an element of an array that [is aligned](are_aligned).
#[inline(always)]
pub unsafe fn store<T>(to: *mut T, value: T) {
    // SAFETY: as for `load`.
    with_unit!(T, Unit => unsafe { to.cast::<Aligned<Unit, T>>().write(Aligned([], value)) })
}
