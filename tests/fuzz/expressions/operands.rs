//! The values that the expressions are evaluated on.

use fastrand::Rng;
use warpweft::DeviceData;

use crate::generate::{ROW_COLUMNS, Type, UNIFORM_COLUMNS};
use crate::sample::Sample;

/// What one thread loads.
pub type Row = Operands<ROW_COLUMNS>;

/// What every thread of a launch gets as an argument. A GPU has separate instructions for such values.
pub type Uniform = Operands<UNIFORM_COLUMNS>;

/// An operand, which is drawn at random or from the few values at which most faults show.
trait Number: Sample {
    fn extreme(rng: &mut Rng) -> Self;

    /// Rust leaves open what a signalling NaN does.
    fn quiet(self) -> Self {
        self
    }
}

macro_rules! operands {
    ($($integer:ident)*; $($float:ident)*) => {
        $(impl Number for $integer {
            fn extreme(rng: &mut Rng) -> Self {
                let sign_bit = 1 << ($integer::BITS - 1);
                [0, 1, !0, sign_bit, !sign_bit][rng.usize(..5)]
            }
        })*
        $(impl Number for $float {
            fn extreme(rng: &mut Rng) -> Self {
                [0.0, -0.0, 1.0, -1.0, $float::INFINITY, $float::NAN][rng.usize(..6)]
            }

            fn quiet(self) -> Self {
                if self.is_nan() { $float::NAN } else { self }
            }
        })*
        operands!(@all $($integer)* $($float)*);
    };
    (@all $($ty:ident)*) => {
        /// `N` columns of each type.
        #[derive(Clone, Copy, DeviceData)]
        #[repr(C)]
        pub struct Operands<const N: usize> {
            $(pub $ty: [$ty; N],)*
        }

        impl<const N: usize> Operands<N> {
            pub fn sample(rng: &mut Rng) -> Self {
                Operands { $($ty: columns(rng),)* }
            }

            pub fn show(&self, ty: Type, column: usize) -> String {
                match ty.to_string().as_str() {
                    $(stringify!($ty) => format!("{:?}", self.$ty[column]),)*
                    _ => unreachable!("no operand is a {ty}"),
                }
            }
        }
    };
}

operands!(u128 i128 u64 i64 u32 i32 u16 i16 u8 i8; f64 f32);

/// Neighbouring columns are operands of one expression, so they are sometimes equal.
fn columns<T: Number, const N: usize>(rng: &mut Rng) -> [T; N] {
    let mut value = T::extreme(rng);
    std::array::from_fn(|_| {
        value = match rng.u8(..12) {
            0 => value,
            1..=3 => T::extreme(rng),
            _ => T::sample(rng).quiet(),
        };
        value
    })
}
