//! The types that algorithms work on.

use std::cmp::Reverse;

use bytemuck::AnyBitPattern;
use warpweft::DeviceData;

/// An element type for the algorithms. CUB can call a closure on padding, so every bit pattern must be
/// valid. Derive `DeviceData`, and `bytemuck`'s `Pod` or `AnyBitPattern`.
pub trait Element: DeviceData + AnyBitPattern {}

impl<T: DeviceData + AnyBitPattern> Element for T {}

/// The C++ type with the layout of `T`. Numbers map to C++ numbers, for which CUB has faster paths.
pub(super) fn cxx<T: DeviceData>() -> String {
    const { assert!(size_of::<T>() > 0, "an algorithm's elements cannot be empty") };
    let bits = 8 * size_of::<T>();
    match T::PRIMITIVE {
        "bool" => "bool".into(),
        "f32" => "float".into(),
        "f64" => "double".into(),
        name if name.starts_with('i') && bits <= 64 => format!("int{bits}_t"),
        name if name.starts_with('u') && bits <= 64 => format!("uint{bits}_t"),
        _ => blob::<T>(),
    }
}

pub(super) fn blob<T>() -> String {
    match size_of::<T>() {
        0 => "Blob<1, 1>".into(),
        size => format!("Blob<{size}, {}>", align_of::<T>()),
    }
}

/// The key of a safe sort: a [`RadixKey`], or a tuple of two to four of them.
///
/// An inconsistent order makes CUB go out of bounds, so the trait is sealed.
pub trait SortKey: sealed::Ordered {}

/// A number of up to 64 bits, a `bool` or a `char`, or the [`Reverse`] of one for descending order.
///
/// Floats are ordered as by `total_cmp`, except that the two zeros are equal.
pub trait RadixKey: SortKey<Bits: Into<u64> + std::ops::Not<Output = Self::Bits>> {}

pub(super) mod sealed {
    pub trait Ordered: Copy + 'static {
        type Bits: super::Element + Ord;

        /// Maps the key to unsigned numbers that sort in the same order.
        fn bits(self) -> Self::Bits;
    }
}

macro_rules! keys {
    ($($($key:ty => $bits:ty),+ |$value:ident| $body:expr;)*) => {$($(
        impl sealed::Ordered for $key {
            type Bits = $bits;

            #[inline]
            fn bits(self) -> $bits {
                #[allow(dead_code)]
                const SIGN: $bits = 1 << (<$bits>::BITS - 1);
                let $value = self;
                $body
            }
        }
        impl SortKey for $key {}
        impl RadixKey for $key {}
    )+)*};
}

keys! {
    u8 => u8, u16 => u16, u32 => u32, u64 => u64 |key| key;
    bool => u8, char => u32 |key| key.into();
    usize => u64 |key| key as u64;
    i8 => u8, i16 => u16, i32 => u32, i64 => u64 |key| key.cast_unsigned() ^ SIGN;
    isize => u64 |key| key as u64 ^ SIGN;
    f32 => u32, f64 => u64 |key| match key.to_bits() {
        SIGN => SIGN,
        bits if bits & SIGN == 0 => bits | SIGN,
        bits => !bits,
    };
}

impl<K: RadixKey> sealed::Ordered for Reverse<K> {
    type Bits = K::Bits;

    #[inline]
    fn bits(self) -> K::Bits {
        !self.0.bits()
    }
}
impl<K: RadixKey> SortKey for Reverse<K> {}
impl<K: RadixKey> RadixKey for Reverse<K> {}

macro_rules! tuples {
    ($($len:literal: $($part:ident $index:tt),+;)*) => {$(
        impl<$($part: RadixKey),+> sealed::Ordered for ($($part),+) {
            type Bits = [u64; $len];

            #[inline]
            fn bits(self) -> [u64; $len] {
                [$(self.$index.bits().into()),+]
            }
        }
        impl<$($part: RadixKey),+> SortKey for ($($part),+) {}
    )*};
}

tuples! {
    2: A 0, B 1;
    3: A 0, B 1, C 2;
    4: A 0, B 1, C 2, D 3;
}
