//! Seeded inputs, about half of them edge values.

use std::fmt::Debug;

use fastrand::Rng;
use warpweft::DeviceData;

pub trait Sample: DeviceData + Copy + Debug {
    fn sample(rng: &mut Rng) -> Self;
}

pub fn samples<T: Sample>(count: usize) -> Vec<T> {
    let mut rng = Rng::with_seed(3);
    (0..count).map(|_| T::sample(&mut rng)).collect()
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl Sample for $ty {
            fn sample(rng: &mut Rng) -> Self {
                let (any, shift, step) = (rng.$ty(..), rng.u32(..$ty::BITS), rng.i8(-1..=1) as $ty);
                let power = (1 as $ty) << shift;
                match rng.u8(..8) {
                    0 | 1 => [0, $ty::MIN, $ty::MAX][rng.usize(..3)].wrapping_add(step),
                    2 => power.wrapping_add(step),
                    3 => power.wrapping_neg().wrapping_add(step),
                    4 => rng.u8(..=130) as $ty,
                    5 => any >> shift,
                    _ => any,
                }
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! floats {
    ($($ty:ident $bits:ident)*) => {$(
        impl Sample for $ty {
            fn sample(rng: &mut Rng) -> Self {
                let signalling = $ty::from_bits($ty::INFINITY.to_bits() + 1);
                let special =
                    [0.0, 0.5, 1.0, $ty::MIN_POSITIVE, $ty::MAX, $ty::INFINITY, $ty::NAN, signalling];
                let near = |x: $ty, step| [x.next_down(), x, x, x.next_up()][step];
                let magnitude = match rng.u8(..8) {
                    0 | 1 => near(special[rng.usize(..8)], rng.usize(..4)),
                    // The limits of the integer types, and ties for rounding.
                    2 => near(u128::sample(rng) as $ty, rng.usize(..4)),
                    3 => near(($bits::sample(rng) >> 8) as $ty + 0.5, rng.usize(..4)),
                    4 => $ty::from_bits($bits::sample(rng)),
                    5 => rng.$ty(),
                    6 => rng.$ty() * 8.0,
                    _ => rng.$ty() * 800.0,
                };
                if rng.bool() { magnitude } else { -magnitude }
            }
        }
    )*};
}

floats!(f32 u32 f64 u64);

impl Sample for bool {
    fn sample(rng: &mut Rng) -> Self {
        rng.bool()
    }
}

impl Sample for char {
    fn sample(rng: &mut Rng) -> Self {
        let last = ['\x7f', '\u{2ff}', '\u{ffff}', char::MAX][rng.usize(..4)];
        rng.char(..=last)
    }
}

impl<T: Sample, const N: usize> Sample for [T; N] {
    fn sample(rng: &mut Rng) -> Self {
        std::array::from_fn(|_| T::sample(rng))
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Sample, $($rest: Sample),*> Sample for ($first, $($rest),*) {
            fn sample(rng: &mut Rng) -> Self {
                ($first::sample(rng), $($rest::sample(rng)),*)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F);
