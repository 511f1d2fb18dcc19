//! Narrow numbers, approximate functions, cache hints and clocks.

use half::{bf16, f16};
use warpweft::num::{E4m3, E5m2, Half, Packed, Tf32};
use warpweft::prelude::*;
use warpweft::{Result, approx, cache, clock};

use crate::{map, noise, run};

/// Equal bits, or both NaN.
fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// Any bits, values near the range of `f16`, and ties at each number of bits.
fn floats() -> Vec<f32> {
    let edges = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, 65520.0, 464.0];
    let random = (0..4000).map(|seed| {
        let near = noise(seed) & 0x807f_ffff | (100 + noise(!seed) % 46) << 23;
        f32::from_bits(
            [noise(seed), near, near & !0xfff, near & !0x7fff, near & !0x7ffff][seed as usize % 5],
        )
    });
    edges.into_iter().chain([f32::from_bits(0x7f80_0001)]).chain(random).collect()
}

#[test]
fn the_half_crate_computes_what_it_does_on_the_host() -> Result<()> {
    fn compute(x: f32) -> [f32; 5] {
        let (a, b) = (f16::from_f32(x), bf16::from_f32(x));
        let any = f16::from_bits(x.to_bits() as u16);
        [a.to_f32(), b.to_f32(), any.to_f32(), (a * any + a).to_f32(), (b * b - b).to_f32()]
    }
    for (x, found) in floats().into_iter().zip(map(&floats(), compute)?) {
        assert!(found.into_iter().zip(compute(x)).all(|(a, b)| same(a, b)), "{x:e}: {found:?}");
    }
    Ok(())
}

/// Checks a type of the `half` crate against the host, on each of its values and on ties between them.
macro_rules! half_tests {
    ($($name:ident: $half:ident;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            /// The value, its neighbour towards infinity, and another.
            fn operands(bits: u16) -> [$half; 3] {
                [bits, bits.wrapping_add(1), noise(bits.into()) as u16].map($half::from_bits)
            }
            fn compute((bits, wide): (u16, f64)) -> [f64; 9] {
                let [a, next, b] = operands(bits);
                let compare = |b: $half| {
                    let order = a.partial_cmp(&b).map_or(3, |order| (order as i8 + 1) as u32);
                    let tests = [a == b, a < b, a <= b, a > b, a >= b];
                    tests.into_iter().fold(order, |all, holds| all << 1 | u32::from(holds))
                };
                let orders = [a, -a, next, b].map(compare).into_iter().fold(0, |all, one| all << 8 | one);
                // The `const` form rounds alike on every processor, as the other does on a device.
                let narrowed = $half::from_f64_const(wide);
                let results = [a, a, narrowed, a + b, a - next, a * b, a / b, a.max(b), $half::nearest(wide as f32)];
                let mut results = results.map($half::to_f64);
                results[0] = orders.into();
                results
            }

            let with_tie = |bits: u16| {
                let [a, next, _] = operands(bits).map($half::to_f64);
                // Only the first of these moves a tie far enough for the crate to see it.
                let nudges = [1 << 32, 1, 0, u64::MAX];
                let nudge = nudges[noise(!u32::from(bits)) as usize % 4];
                (bits, f64::from_bits(((a + next) / 2.0).to_bits().wrapping_add(nudge)))
            };
            let edges = [f64::MAX, f64::MIN_POSITIVE, -1e39, -1e-50, f64::from_bits(0x7ff0 << 48 | 1)];
            let inputs = Vec::from_iter((0..=u16::MAX).map(with_tie).chain(edges.map(|wide| (0, wide))));
            for (&input, found) in inputs.iter().zip(map(&inputs, compute)?) {
                let is_same = |(a, b): (f64, f64)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
                assert!(found.into_iter().zip(compute(input)).all(is_same), "{input:?}: {found:?}");
            }
            Ok(())
        }
    )*};
}

half_tests! {
    f16_is_compared_and_converted_as_on_the_host: f16;
    bf16_is_compared_and_converted_as_on_the_host: bf16;
}

/// The nearest of some ascending magnitudes, with ties to an even place among them.
fn nearest(magnitudes: &[f64], value: f64) -> f64 {
    let above = magnitudes
        .partition_point(|&magnitude| magnitude < value.abs())
        .clamp(1, magnitudes.len() - 1);
    let middle = (magnitudes[above - 1] + magnitudes[above]) / 2.0;
    let goes_up = value.abs() > middle || value.abs() == middle && above % 2 == 0;
    if value.is_nan() {
        value
    } else {
        magnitudes[above - 1 + usize::from(goes_up)].copysign(value)
    }
}

fn pairs<T: Half>(narrow: fn(f32) -> T, widen: fn(T) -> f32, infinity: u16) -> Result<()> {
    let value = |bits: u32| f64::from(widen(Packed::<T>::from_bits(bits).to_array()[0]));
    let mut magnitudes = Vec::from_iter((0..infinity.into()).map(value));
    let beyond = 2.0 * magnitudes[magnitudes.len() - 1] - magnitudes[magnitudes.len() - 2];
    magnitudes.push(beyond);
    let round = |exact| match nearest(&magnitudes, exact) {
        it if it.abs() == beyond => (it * f64::INFINITY) as f32,
        it => it as f32,
    };
    let floats = floats();
    let inputs = Vec::from_iter(floats.array_windows::<4>().copied());
    let found = map(&inputs, |[a, b, c, d]| {
        let [x, y, z] = [[a, b], [c, d], [d, a]].map(Packed::<T>::from_f32);
        [x, x + y, x - y, x * y, x.mul_add(y, z), x.min(y), x.max(y), -x.abs()].map(Packed::to_f32)
    })?;
    for ([a, b, c, d], found) in inputs.into_iter().zip(found) {
        for (half, inputs) in [[a, c, d], [b, d, a]].into_iter().enumerate() {
            let [x, y, z] = inputs.map(|number| f64::from(widen(narrow(number))));
            let numbers = || [x, y].into_iter().filter(|number| !number.is_nan());
            let extremes = [numbers().min_by(f64::total_cmp), numbers().max_by(f64::total_cmp)];
            let [least, greatest] = extremes.map(|extreme| extreme.unwrap_or(f64::NAN));
            // A term that is too small to show in an `f64` still breaks a tie.
            let lost = z != 0.0 && x * y + z == x * y;
            let fused = x * y + if lost { (x * y * 1e-12).abs().copysign(z) } else { z };
            let fused = if (x * y).is_infinite() { x * y + z } else { fused };
            let expected = [x, x + y, x - y, x * y, fused, least, greatest, -x.abs()].map(round);
            let found = found.map(|pair| pair[half]);
            let agree = found.into_iter().zip(expected).all(|(a, b)| same(a, b));
            assert!(agree, "{x:e} {y:e} {z:e}: {found:?}, not {expected:?}");
        }
    }
    Ok(())
}

#[test]
fn arithmetic_on_pairs_is_rounded_once() -> Result<()> {
    pairs(f16::from_f32, f16::to_f32, 0x7c00).and(pairs(bf16::from_f32, bf16::to_f32, 0x7f80))
}

/// The finite magnitudes of an 8-bit float.
fn magnitudes(fraction_bits: u32, bias: i32, count: u32) -> Vec<f64> {
    let one = 1 << fraction_bits;
    let value = |bits: u32| match bits / one {
        0 => f64::from(bits) / f64::from(one) * 2f64.powi(1 - bias),
        field => (1.0 + f64::from(bits % one) / f64::from(one)) * 2f64.powi(field as i32 - bias),
    };
    (0..count).map(value).collect()
}

#[test]
fn every_8_bit_float_has_its_value() -> Result<()> {
    let all = Vec::from_iter(0..=255u8);
    let found = map(&all, |bits| [E4m3::from_bits(bits).to_f32(), E5m2::from_bits(bits).to_f32()])?;
    let (e4m3, mut e5m2) = (magnitudes(3, 7, 127), magnitudes(2, 15, 124));
    e5m2.push(f64::INFINITY);
    assert_eq!([e4m3[126], e5m2[123]], [448.0, 57344.0]);
    for (bits, found) in found.into_iter().enumerate() {
        for (found, table) in found.into_iter().zip([&e4m3, &e5m2]) {
            let magnitude = table.get(bits % 128).map_or(f32::NAN, |&number| number as f32);
            assert!(same(found, if bits < 128 { magnitude } else { -magnitude }), "{bits:#x}");
        }
    }
    Ok(())
}

#[test]
fn conversions_to_8_bits_round_to_even_and_saturate() -> Result<()> {
    let inputs = Vec::from_iter(floats().array_windows::<4>().copied());
    let found = map(&inputs, |four| {
        let (mut first, mut second) =
            (E4m3::unpack(E4m3::pack(four)), E5m2::unpack(E5m2::pack(four)));
        (first[1], second[2]) =
            (E4m3::from_f32(four[1]).to_f32(), E5m2::from_f32(four[2]).to_f32());
        [first, second]
    })?;
    let tables = [magnitudes(3, 7, 127), magnitudes(2, 15, 124)];
    for (inputs, found) in inputs.into_iter().zip(found) {
        for (found, table) in found.into_iter().zip(&tables) {
            let expected = inputs.map(|number| nearest(table, number.into()) as f32);
            assert!(
                found.into_iter().zip(expected).all(|(a, b)| same(a, b)),
                "{inputs:?}: {found:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn tf32_rounds_ties_away_from_zero() -> Result<()> {
    for (x, found) in floats().into_iter().zip(map(&floats(), |x| Tf32::from_f32(x).to_f32())?) {
        let exponent = ((x.to_bits() >> 23 & 255) as i32).max(1) - 127;
        let unit = 2f64.powi(exponent - 10);
        assert!(same(found, ((f64::from(x) / unit).round() * unit) as f32), "{x:e}: {found:e}");
    }
    Ok(())
}

#[test]
fn bytes_of_either_sign_multiply_and_add() -> Result<()> {
    let inputs = Vec::from_iter((0..200).map(|seed| [noise(seed), noise(!seed)]));
    let found = map(&inputs, |[a, b]| {
        let (signed, unsigned) = (Packed::<i8>::from_bits, Packed::<u8>::from_bits);
        let mixed = [signed(a).dot(unsigned(b), i32::MAX), unsigned(a).dot(signed(b), 0)];
        [signed(a).dot(signed(b), -9), unsigned(a).dot(unsigned(b), 1), mixed[0], mixed[1]]
    })?;
    let signed = |word: u32| word.to_le_bytes().map(|byte| i32::from(byte as i8));
    let unsigned = |word: u32| word.to_le_bytes().map(i32::from);
    let dot =
        |a: [i32; 4], b: [i32; 4], sum| (0..4).map(|i| a[i] * b[i]).fold(sum, i32::wrapping_add);
    for ([a, b], found) in inputs.into_iter().zip(found) {
        let mixed = [dot(signed(a), unsigned(b), i32::MAX), dot(unsigned(a), signed(b), 0)];
        assert_eq!(
            found,
            [dot(signed(a), signed(b), -9), dot(unsigned(a), unsigned(b), 1), mixed[0], mixed[1]]
        );
    }
    Ok(())
}

#[test]
fn approximate_functions_are_close() -> Result<()> {
    let inputs = Vec::from_iter((1..600).map(|n| n as f32 / 100.0));
    let found = map(&inputs, |x| {
        use approx::*;
        [exp2(x), exp(-x), log2(x), ln(x), sin(x), cos(x), recip(x), sqrt(x), rsqrt(x), tanh(x)]
    })?;
    for (x, found) in inputs.into_iter().map(f64::from).zip(found) {
        let roots = [x.sqrt(), 1.0 / x.sqrt()];
        let exact =
            [x.exp2(), (-x).exp(), x.log2(), x.ln(), x.sin(), x.cos(), 1.0 / x, roots[0], roots[1]];
        let close = |found: f32, exact: f64, by| {
            (f64::from(found) - exact).abs() < by * exact.abs().max(1.0)
        };
        assert!((0..9).all(|i| close(found[i], exact[i], 2e-6)), "{x}: {found:?}");
        assert!(close(found[9], x.tanh(), 5e-4), "{x}: {found:?}");
    }
    Ok(())
}

#[test]
fn cache_hints_move_whole_values() -> Result<()> {
    #[kernel]
    fn copy(from: &[([u32; 3], u64, [u128; 2])], to: Out<([u32; 3], u64, [u128; 2])>) {
        for ((_, to), from) in to.into_iter().zip(&from[thread::global_rank()..]) {
            cache::prefetch(from);
            cache::store_l2(&mut to.0, cache::load_streaming(&from.0));
            cache::store_streaming(&mut to.1, cache::load_l2(&from.1));
            cache::store_streaming(&mut to.2, cache::load_streaming(&from.2));
            // A hinted load sees the store before it, and works on the stack.
            to.0[1] = to.0[1].wrapping_add(1);
            to.0[1] = cache::load_l2(&cache::load_l2(&to.0[1]).wrapping_sub(1));
        }
    }

    let wide = |seed| u128::from(noise(seed)).wrapping_pow(5);
    let values =
        Vec::from_iter((0..64).map(|i| ([i, !i, noise(i)], wide(i) as u64, [wide(i), wide(!i)])));
    let stream = Device::best()?.stream()?;
    let mut to = stream.upload(&[Default::default(); 64])?;
    copy(&stream.upload(&values)?, &mut to).launch(&stream, Grid::new(1, 64))?;
    assert_eq!(to.to_vec()?, values);
    Ok(())
}

#[test]
fn the_clocks_advance_together() -> Result<()> {
    let found = run(Grid::new(1, 1), 1, |_| {
        let (cycles, start) = (clock::cycles(), clock::nanoseconds());
        let turns =
            (0..10_000_000).take_while(|_| clock::nanoseconds().wrapping_sub(start) < 200_000);
        turns.for_each(|_| clock::sleep(1000));
        Some([clock::nanoseconds().wrapping_sub(start), clock::cycles().wrapping_sub(cycles)])
    })?;
    let [nanoseconds, cycles] = found[0];
    assert!(nanoseconds >= 200_000 && cycles > 20_000 && cycles < 1 << 40, "{found:?}");
    Ok(())
}
