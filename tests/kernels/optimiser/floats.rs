//! Conversions that become one instruction or an index, and a sine and a cosine that share their work.

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use super::{Inputs, check};
use crate::collect;

/// Numbers on both sides of each integer type's limits, with those that are no numbers.
fn edges() -> Vec<f64> {
    let powers = [0, 7, 8, 15, 16, 31, 32, 63, 64, 100].map(|bits| 2f64.powi(bits));
    let near = powers.into_iter().flat_map(|power| {
        let single = f64::from((power as f32).next_down());
        [power, power - 1.0, power - 0.5, power + 1.0, power.next_down(), single]
    });
    let odd = [f64::NAN, f64::INFINITY, 1e-40, 1e-310];
    near.chain(odd).flat_map(|number| [number, -number]).collect()
}

macro_rules! casts {
    ($number:expr) => {
        casts!($number; u8 i8 u16 i16 u32 i32 u64 i64)
    };
    ($number:expr; $($integer:ty)*) => {
        [$($number as $integer as u64),*]
    };
}

#[test]
fn a_float_saturates_as_it_becomes_an_integer() -> Result<()> {
    #[inline(always)]
    fn cast(number: f64) -> [[u64; 8]; 2] {
        [casts!(number), casts!(number as f32)]
    }

    #[kernel]
    fn cast_all(numbers: &[f64], out: Out<[[u64; 8]; 2]>) {
        out.into_iter().for_each(|(i, slot)| *slot = cast(numbers[i]));
    }

    let (device, numbers) = (Device::best()?, edges());
    let input = device.upload(&numbers)?;
    let found =
        collect(&device, numbers.len(), |out, on| cast_all(&input, out).launch(on, Grid::auto()))?;
    for (number, found) in numbers.into_iter().zip(found) {
        assert_eq!(found, cast(number), "{number}");
    }
    Ok(())
}

#[test]
fn a_sine_and_a_cosine_are_the_same_together_as_apart() -> Result<()> {
    /// The compiler cannot know that the slices are equal, so only the first pair of each width shares work.
    #[kernel(fp = "contract")]
    fn turn(angles: &[f64], again: &[f64], third: &[f64], out: Out<[[f64; 4]; 2]>) {
        for (i, slot) in out {
            let both = |a: f64, b: f64| {
                let cosine = if b > -3.0 { (b as f32).cos() } else { 2.0 };
                [b.cos(), a.sin(), (a as f32).sin().into(), cosine.into()]
            };
            *slot = [both(angles[i], angles[i]), both(again[i], third[i])];
        }
    }

    let (device, mut random) = (Device::best()?, Rng::with_seed(5));
    let mut angles = edges();
    angles.extend((0..200).map(|_| (random.f64() - 0.5) * 4f64.powi(random.i32(0..14))));
    let input = device.upload(&angles)?;
    let found = collect(&device, angles.len(), |out, on| {
        turn(&input, &input, &input, out).launch(on, Grid::auto())
    })?;
    let bits =
        |results: [f64; 4]| results.map(|result| (!result.is_nan()).then(|| result.to_bits()));
    for (angle, [together, apart]) in angles.into_iter().zip(found) {
        assert_eq!(bits(together), bits(apart), "{angle}");
        assert!(!angle.is_finite() || (together[1] - angle.sin()).abs() < 1e-12, "{angle}");
    }
    Ok(())
}

/// A float of either sign, near an index or far from one, or a NaN.
#[inline(always)]
fn position(i: usize, base: usize) -> f32 {
    match i % 7 {
        0 => f32::NAN,
        1 => base as isize as f32,
        _ => i as f32 * 2.75 - 20.0,
    }
}

#[test]
fn a_clamped_float_is_an_index_up_to_its_limit() -> Result<()> {
    check(|Inputs { a, b, start, end, base, limit, .. }, digest| {
        let last = limit.wrapping_sub(1) as f32;
        for i in start..end {
            let x = position(i, base).max(0.0).min(last);
            digest.add(a[x as usize] ^ (x - (x as usize) as f32).to_bits());
            digest.add(b[position(i, base).clamp(-0.5, 40.5).floor() as usize + 1]);
        }
    })
}

#[test]
fn a_nan_passes_a_clamp_and_becomes_zero() -> Result<()> {
    check(|Inputs { a, b, start, end, base, limit, .. }, digest| {
        for i in start..end {
            let x = position(i | limit & 1, base).min(limit as i32 as f32 - 1.0).max(2.0);
            digest.add(a[(x as i32 - 2) as usize]);
            digest
                .add(b[(position(i, base).clamp(1.0, 30.0) as i32 - (limit % 2) as i32) as usize]);
        }
    })
}

/// Tests `$float`, whose bits are a `$bits`.
macro_rules! roundings_and_quotients {
    ($($name:ident: $float:ident as $bits:ident;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            #[kernel]
            fn divide_all(numbers: &[$float], out: Out<[$bits; 2]>) {
                for (i, slot) in out {
                    *slot = digest(numbers, numbers[i]);
                }
            }

            /// Counts the quotients that differ from those of a division whose divisor the compiler cannot see.
            #[kernel]
            fn compare_many(rounds: u32, out: Out<u32>) {
                for (i, wrong) in out {
                    let mut random = Rng::with_seed(i as u64);
                    let mut significand = || $float::from_bits(random.$bits(..) >> ($bits::BITS - $float::MANTISSA_DIGITS + 1) | (1.0 as $float).to_bits());
                    let divisor = if i % 64 == 0 { (2.0 as $float).next_down() } else { significand() };
                    let differs = |x: $float| x / divisor != x / std::hint::black_box(divisor);
                    *wrong = (0..rounds).filter(|_| differs(significand())).count() as u32;
                }
            }

            #[inline(always)]
            fn digest(numbers: &[$float], own: $float) -> [$bits; 2] {
                let bits = |number: $float| if number.is_nan() { 1 } else { number.to_bits() };
                [bits(own.round()), numbers.iter().fold(0, |all: $bits, x| all.wrapping_mul(31) ^ bits(x / own))
                    ^ numbers.as_chunks::<3>().0.iter().fold(0, |all: $bits, three| {
                        three.map(|x| x / own).into_iter().fold(all, |all, x| all.wrapping_mul(33) ^ bits(x))
                    })]
            }

            let (device, mut random) = (Device::best()?, Rng::with_seed(5));
            let halves = [0.5, 1.5, 2.5, 1.0 / $float::EPSILON - 0.5, 1.0 / $float::EPSILON + 1.0];
            let halves = halves.into_iter().flat_map(|half| [half, -half, half.next_down(), half.next_up()]);
            let mut numbers = Vec::from_iter(edges().into_iter().map(|edge| edge as $float).chain(halves));
            numbers.extend((0..600).map(|_| $float::from_bits(random.$bits(..))));
            let mut out = device.zeroed(numbers.len())?;
            divide_all(&device.upload(&numbers)?, &mut out).launch(&device, Grid::auto())?;
            assert_eq!(out.to_vec()?, Vec::from_iter(numbers.iter().map(|&own| digest(&numbers, own))));

            let (threads, rounds) = if device.is_gpu() { (1 << 22, 1 << 12) } else { (64, 16) };
            let mut wrong = device.zeroed(threads)?;
            compare_many(rounds, &mut wrong).launch(&device, Grid::auto())?;
            assert_eq!(wrong.to_vec()?.iter().sum::<u32>(), 0);
            Ok(())
        }
    )*};
}

roundings_and_quotients! {
    an_f32_rounds_and_is_divided_in_a_loop_as_on_the_host: f32 as u32;
    an_f64_rounds_and_is_divided_in_a_loop_as_on_the_host: f64 as u64;
}
