//! The types of a tensor's elements, and what each protocol calls them.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::Complex;
use warpweft::DeviceData;
use warpweft::num::{E4m3, E5m2, Half};

/// A type that a tensor can hold: a float, an integer of up to 64 bits, a [`Complex`] float or a [`Bool`].
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "elements are floats, integers of a fixed width, `Complex` floats, or `warpweft_python::Bool`"
)]
pub trait Element: DeviceData + Pod + sealed::Sealed {
    #[doc(hidden)]
    const DTYPE: Dtype;
}

mod sealed {
    pub trait Sealed {}
}

/// `f32`, `f16` or `bf16`, for a kernel that stores any of them and computes in `f32`.
pub trait Float: Element {
    /// The nearest value, with ties to even.
    fn from_f32(value: f32) -> Self;

    /// The same value.
    fn to_f32(self) -> f32;
}

macro_rules! floats {
    ($($float:ty: $narrow:expr, $widen:expr;)*) => {$(
        impl Float for $float {
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                $narrow(value)
            }

            #[inline(always)]
            fn to_f32(self) -> f32 {
                $widen(self)
            }
        }
    )*};
}

floats! {
    f32: f32::from, f32::from;
    f16: f16::from_f32, f16::to_f32;
    // The `half` crate's own conversions of this type test for a NaN, and take several instructions.
    bf16: bf16::nearest, |value: bf16| f32::from_bits(u32::from(value.to_bits()) << 16);
}

/// An element of a tensor of booleans. Rust's `bool` would not do, since a tensor may hold any byte.
#[derive(Clone, Copy, Debug, Default, DeviceData)]
#[repr(transparent)]
pub struct Bool(u8);

// SAFETY: it is a byte.
unsafe impl Zeroable for Bool {}
// SAFETY: as above.
unsafe impl Pod for Bool {}

impl Bool {
    /// The value.
    #[inline(always)]
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Bool {
        Bool(value.into())
    }
}

/// An element's type, as DLPack numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dtype {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// One row of [`KNOWN`].
struct Known {
    dtype: Dtype,
    /// The name in all four frameworks.
    name: &'static str,
    xla: i32,
}

macro_rules! elements {
    ($($type:ty: $name:literal, dlpack $code:literal, xla $xla:literal;)*) => {
        $(
            impl sealed::Sealed for $type {}

            impl Element for $type {
                const DTYPE: Dtype = Dtype { code: $code, bits: 8 * size_of::<$type>() as u8, lanes: 1 };
            }
        )*

        const KNOWN: &[Known] = &[$(Known { dtype: <$type>::DTYPE, name: $name, xla: $xla }),*];
    };
}

elements! {
    f32: "float32", dlpack 2, xla 11;
    bf16: "bfloat16", dlpack 4, xla 16;
    f16: "float16", dlpack 2, xla 10;
    f64: "float64", dlpack 2, xla 12;
    i8: "int8", dlpack 0, xla 2;
    i16: "int16", dlpack 0, xla 3;
    i32: "int32", dlpack 0, xla 4;
    i64: "int64", dlpack 0, xla 5;
    u8: "uint8", dlpack 1, xla 6;
    u16: "uint16", dlpack 1, xla 7;
    u32: "uint32", dlpack 1, xla 8;
    u64: "uint64", dlpack 1, xla 9;
    Bool: "bool", dlpack 6, xla 1;
    Complex<f32>: "complex64", dlpack 5, xla 15;
    Complex<f64>: "complex128", dlpack 5, xla 18;
    E4m3: "float8_e4m3fn", dlpack 10, xla 20;
    E5m2: "float8_e5m2", dlpack 12, xla 19;
}

impl Dtype {
    /// A type that no function takes.
    const OTHER: Dtype = Dtype { code: u8::MAX, bits: 0, lanes: 0 };

    fn find(is_meant: impl Fn(&Known) -> bool) -> Dtype {
        KNOWN.iter().find(|known| is_meant(known)).map_or(Dtype::OTHER, |known| known.dtype)
    }

    pub(crate) fn named(name: &str) -> Dtype {
        Dtype::find(|known| known.name == name)
    }

    pub(crate) fn from_xla(number: i32) -> Dtype {
        Dtype::find(|known| known.xla == number)
    }

    pub(crate) fn name(self) -> &'static str {
        KNOWN.iter().find(|known| known.dtype == self).map_or("another type", |known| known.name)
    }

    pub(crate) fn is_complex(self) -> bool {
        self.code == Complex::<f32>::DTYPE.code
    }

    pub(crate) fn bytes(self) -> usize {
        usize::from(self.bits / 8)
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
