//! The operations and the types of reductions.

use std::ops::{Add, Mul};

use bytemuck::AnyBitPattern;
use serde::{Deserialize, Serialize};
use warpweft_nvidia::nccl::DataType;

use crate::DeviceData;

/// How a reduction combines the ranks' elements. Integers wrap, and `Min` and `Max` ignore a NaN as [`f32::min`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

/// A type that ranks can reduce: an integer of 8, 32 or 64 bits, a float, or an array of those, element by element.
#[diagnostic::on_unimplemented(
    message = "ranks cannot reduce `{Self}`",
    note = "NCCL reduces integers of 8, 32 and 64 bits and floats; for another type, use `all_gather` and reduce the result"
)]
pub trait Reducible: DeviceData + AnyBitPattern + sealed::Sealed {}

pub(super) mod sealed {
    /// Names the number that a type is made of.
    pub trait Sealed {
        /// That number.
        const SCALAR: super::Scalar;
    }
}

/// A type of number, with the code that reduces it on the CPU.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub(super) data: DataType,
    pub(super) size: usize,
    /// Combines the numbers in the second slice into those in the first.
    pub(super) combine: fn(Reduction, &mut [u8], &[u8]),
}

macro_rules! scalars {
    ($add:ident, $multiply:ident; $($type:ty: $data:ident),*) => {$(
        impl Reducible for $type {}

        impl sealed::Sealed for $type {
            const SCALAR: Scalar = Scalar {
                data: DataType::$data,
                size: size_of::<$type>(),
                combine: |reduction, totals, terms| {
                    let terms = terms.chunks_exact(size_of::<$type>());
                    for (total, term) in totals.chunks_exact_mut(size_of::<$type>()).zip(terms) {
                        let [a, b] = [&*total, term].map(bytemuck::pod_read_unaligned::<$type>);
                        total.copy_from_slice(bytemuck::bytes_of(&match reduction {
                            Reduction::Sum => a.$add(b),
                            Reduction::Product => a.$multiply(b),
                            Reduction::Min => a.min(b),
                            Reduction::Max => a.max(b),
                        }));
                    }
                },
            };
        }
    )*};
}

scalars!(wrapping_add, wrapping_mul; i8: I8, u8: U8, i32: I32, u32: U32, i64: I64, u64: U64, isize: I64, usize: U64);
scalars!(add, mul; f32: F32, f64: F64);
#[cfg(feature = "half")]
scalars!(add, mul; half::f16: F16, half::bf16: Bf16);

impl<T: Reducible, const N: usize> Reducible for [T; N] where [T; N]: AnyBitPattern {}

impl<T: Reducible, const N: usize> sealed::Sealed for [T; N] {
    const SCALAR: Scalar = T::SCALAR;
}
