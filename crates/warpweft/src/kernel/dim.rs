//! Indices and sizes in three dimensions.

use super::intrinsics::special_register;

/// An index or a size along each axis. An axis that a launch does not use has index 0 and size 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3<T = u32> {
    /// The axis along which neighbouring threads lie.
    pub x: T,
    /// The second axis.
    pub y: T,
    /// The third axis.
    pub z: T,
}

impl<T> From<Dim3<T>> for [T; 3] {
    #[inline]
    fn from(Dim3 { x, y, z }: Dim3<T>) -> Self {
        [x, y, z]
    }
}

// SAFETY: it holds only three `T`s.
unsafe impl<T: crate::DeviceData> crate::DeviceData for Dim3<T> {
    const INTERIOR_MUTABLE: bool = T::INTERIOR_MUTABLE;
    const PARTS: u64 = super::params::layout::of::<T>();
}

pub(super) const THREAD_INDEX: u32 = 0;
pub(super) const BLOCK_SIZE: u32 = 3;
pub(super) const BLOCK_INDEX: u32 = 6;
pub(super) const GRID_SIZE: u32 = 9;

/// Reads the three special registers from `FIRST` on.
#[inline(always)]
pub(super) fn registers<const FIRST: u32>() -> Dim3 {
    Dim3 {
        x: special_register(FIRST),
        y: special_register(const { FIRST + 1 }),
        z: special_register(const { FIRST + 2 }),
    }
}

/// `a * b + c`, for indices. A launch has at most 2<sup>63</sup> threads, so nothing overflows, and
/// debug builds need no check that could panic.
#[inline(always)]
pub(super) fn mad(a: usize, b: u32, c: u32) -> usize {
    a.wrapping_mul(b as usize).wrapping_add(c as usize)
}
