//! Narrow number formats, and registers that pack several such numbers.
//!
//! The `half` feature adds that crate's `f16` and `bf16`. Everything here works on the host too, with
//! the same results except for the payloads of NaNs.

pub(crate) mod convert;
pub(crate) mod format;
mod narrow;
mod pairs;

use std::fmt;
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use self::format::{Accumulates, Format, HasFormat};
pub use self::narrow::{E4m3, E5m2, Tf32};
pub use self::pairs::Half;
use super::operand::Operand;
use crate::{DeviceData, ptx};

/// A type that tensor cores multiply: `f16`, `bf16`, [`Tf32`], `i8`, `u8`, [`E4m3`] or [`E5m2`].
pub trait Element: Pod + DeviceData + HasFormat {
    /// An array of as many elements as fill 32 bits.
    type Array: Pod;
    /// The accumulator type: `i32` for integers, and otherwise `f32`.
    type Sum: Pod + Operand + Accumulates;
}

macro_rules! elements {
    ($($type:ty: $format:ident, $count:literal, $sum:ty;)*) => {$(
        impl HasFormat for $type {
            const FORMAT: Format = Format::$format;
        }

        impl Element for $type {
            type Array = [$type; $count];
            type Sum = $sum;
        }
    )*};
}

elements! {
    Tf32: Tf32, 1, f32;
    i8: I8, 4, i32;
    u8: U8, 4, i32;
    E4m3: E4m3, 4, f32;
    E5m2: E5m2, 4, f32;
}

#[cfg(feature = "half")]
elements! {
    half::f16: F16, 2, f32;
    half::bf16: Bf16, 2, f32;
}

/// One 32-bit register of `T`s, the first in the low bits: a pair of `f16`, or four bytes.
///
/// A pair of `f16` or `bf16` has arithmetic, which takes one instruction for both.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Packed<T>(u32, PhantomData<T>);

// SAFETY: it is a `u32`.
unsafe impl<T: Element> Zeroable for Packed<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Pod for Packed<T> {}

// SAFETY: as above.
unsafe impl<T: Element> DeviceData for Packed<T> {
    const INTERIOR_MUTABLE: bool = false;
}

impl<T: Element> Packed<T> {
    /// Packs the values.
    #[inline(always)]
    pub fn new(values: T::Array) -> Self {
        bytemuck::cast(values)
    }

    /// The values.
    #[inline(always)]
    pub fn to_array(self) -> T::Array {
        bytemuck::cast(self)
    }

    /// The register with these bits.
    #[inline(always)]
    pub const fn from_bits(bits: u32) -> Self {
        Packed(bits, PhantomData)
    }

    /// The register's bits.
    #[inline(always)]
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// The sum of the products of two registers' elements, in software.
    pub(super) fn products<U: Element>(self, other: Packed<U>) -> f64 {
        let product = |index| T::FORMAT.value(self.0, index) * U::FORMAT.value(other.0, index);
        (0..4 / size_of::<T>()).map(product).sum()
    }
}

impl<T: Element<Sum = i32>> Packed<T> {
    /// `sum` plus the products of the two registers' bytes, wrapping: `dp4a`.
    #[inline(always)]
    pub fn dot<U: Element<Sum = i32>>(self, other: Packed<U>, mut sum: i32) -> i32 {
        const fn sign(format: Format) -> &'static str {
            if matches!(format, Format::I8) { "s32" } else { "u32" }
        }
        // SAFETY: it is arithmetic on registers.
        unsafe {
            ptx!(
                "dp4a.{}.{} {sum}, {}, {}, {sum};",
                text sign(T::FORMAT), text sign(U::FORMAT), in(u32) self.0, in(u32) other.0,
                sum = inout(i32) sum, options(pure, nomem),
                cpu = { sum = sum.accumulate(self.products(other)) },
            );
        }
        sum
    }
}

impl<T: Element> Default for Packed<T> {
    #[inline(always)]
    fn default() -> Self {
        Packed::from_bits(0)
    }
}

impl<T: Element<Array: fmt::Debug>> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Packed").field(&self.to_array()).finish()
    }
}
