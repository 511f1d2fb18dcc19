//! Compares each function with the host's on many inputs, and checks that the device gives the same
//! bits as the portable body does on the host.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use warpweft::Zeroable;
use warpweft::prelude::*;
use warpweft::support::maths::{hyperbolic, portable};

const CHUNK: usize = 1 << 20;
/// The step between the inputs of a sweep that is not exhaustive.
const SAMPLED: usize = 256;

trait Float: DeviceData + Zeroable + Copy + Into<f64> + Send + Sync {
    /// The arguments that have this index. As an `f32`, the first is the number with these bits. No
    /// NaN is a signalling one, for which Rust leaves `powf` and `hypot` open.
    fn arguments(index: u32) -> (Self, Self);
    fn bits(self) -> u64;
}

impl Float for f32 {
    fn arguments(index: u32) -> (f32, f32) {
        let x = f32::from_bits(index);
        let x = if x.is_nan() { f32::NAN } else { x };
        (x, second_argument(x.into(), index, 150.0) as f32)
    }

    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

impl Float for f64 {
    fn arguments(index: u32) -> (f64, f64) {
        let (noise, narrow) = (mix(index.into()), f64::from(f32::from_bits(index)));
        let x = f64::from_bits(if noise % 8 == 0 { noise } else { narrow.to_bits() ^ noise >> 35 });
        let x = if x.is_nan() { f64::NAN } else { x };
        (x, second_argument(x, index, 1075.0))
    }

    fn bits(self) -> u64 {
        self.to_bits()
    }
}

fn mix(seed: u64) -> u64 {
    (0..3).fold(seed, |bits, _| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Any number, a small integer, a number near `x`, or one that gives a power of `x` any exponent in
/// range.
fn second_argument(x: f64, index: u32, exponents: f64) -> f64 {
    let noise = mix(!u64::from(index));
    let fraction = (noise >> 11) as f64 / (1u64 << 52) as f64 - 1.0;
    let rough_log2 = x.abs().to_bits() as f64 / (1u64 << 52) as f64 - 1023.0;
    match noise >> 8 & 3 {
        // The product quiets a NaN.
        0 => f64::from(f32::from_bits((noise >> 32) as u32)) * 1.25,
        1 => (fraction * 9.0).trunc(),
        2 => x * fraction * 3.0,
        _ => fraction * exponents / rough_log2,
    }
}

/// The index of a sweep's input. Where the sweep skips, the low bits vary too.
fn index(position: usize, step: usize) -> u32 {
    (position * step + (position & (step - 1))) as u32
}

/// How many floats apart two results are. Only another NaN is near a NaN.
fn distance<T: Float>(a: T, b: T) -> u64 {
    match (a.into().is_nan(), b.into().is_nan()) {
        (true, true) => 0,
        (false, false) => a.bits().abs_diff(b.bits()),
        _ => u64::MAX,
    }
}

#[kernel]
fn evaluate<T: Float>(function: impl Fn(T, T) -> T, first: usize, step: usize, out: Out<T>) {
    for (i, slot) in out {
        let (x, y) = T::arguments(index(first + i, step));
        *slot = function(x, y);
    }
}

/// The largest distance from the host, and where it is.
fn sweep<T: Float>(
    device: &Device,
    step: usize,
    function: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    body: impl Fn(T, T) -> T + Sync,
) -> Result<String> {
    let chunks = (0..(1 << 32) / step).into_par_iter().step_by(CHUNK);
    let worst = chunks.map(|first| {
        let mut out = device.zeroed::<T>(CHUNK)?;
        evaluate(function, first, step, &mut out).launch(device, Grid::for_len(CHUNK))?;
        let mut worst = (0, 0);
        for (position, found) in (first..).zip(out.to_vec()?) {
            let index = index(position, step);
            let (x, y) = T::arguments(index);
            worst = worst.max((distance(found, function(x, y)), index));
            // The host emulates fused multiply-adds, which is slow.
            let agrees = position % 61 != 0 || distance(found, body(x, y)) == 0;
            ensure!(agrees, "the device has other bits for ({:e}, {:e})", x.into(), y.into());
        }
        Ok(worst)
    });
    let (distance, index) = worst.try_reduce(|| (0, 0), |a, b| Ok(a.max(b)))?;
    let (x, y) = T::arguments(index);
    Ok(format!("{distance} | {:.7e}, {:.7e}", x.into(), y.into()))
}

/// Panics if the `tanh` of any `f32` depends on the estimate of a reciprocal that it starts from.
#[kernel]
fn try_every_estimate() {
    for bits in grid::indices(f32::INFINITY.to_bits() as usize + 1) {
        let (numerator, denominator) = hyperbolic::tanh_fraction(f32::from_bits(bits as u32));
        for error in -2..=2 {
            let estimate = f32::from_bits(denominator.recip().to_bits().wrapping_add_signed(error));
            assert!(
                hyperbolic::divide(numerator, denominator, estimate) == numerator / denominator
            );
        }
    }
}

pub fn report(device: &Device, is_wanted: &dyn Fn(&str) -> bool, exhaustive: bool) -> Result<()> {
    if is_wanted("tanh") && exhaustive {
        try_every_estimate().launch(device, Grid::new(4096, 256))?;
        device.synchronize()?;
        println!("\nNo `tanh` of an `f32` depends on the GPU's estimate of a reciprocal.");
    }
    println!("\nThe largest distance from the host, in units in the last place:\n");
    println!("| Function | `f32` | at | `f64` | at |\n|---|--:|---|--:|---|");
    let step = if exhaustive { 1 } else { SAMPLED };
    macro_rules! rows {
        ($($name:ident($($y:ident)?) $single:ident $double:ident,)*) => {$(
            if is_wanted(stringify!($name)) {
                let single = rows!(@sweep f32, step, $name($($y)?) $single);
                let double = rows!(@sweep f64, SAMPLED, $name($($y)?) $double);
                println!("| `{}` | {single} | {double} |", stringify!($name));
            }
        )*};
        (@sweep $ty:ty, $step:expr, $name:ident() $body:ident) => {
            sweep(device, $step, |x: $ty, _| x.$name(), |x, _| portable::$body(x))?
        };
        (@sweep $ty:ty, $step:expr, $name:ident($y:ident) $body:ident) => {
            sweep(device, $step, |x: $ty, y| x.$name(y), portable::$body)?
        };
    }
    rows! {
        exp() expf exp, ln() logf log, sin() sinf sin, cos() cosf cos, tanh() tanhf tanh,
        powf(y) powf pow, atan2(y) atan2f atan2, exp2() exp2f exp2, exp_m1() expm1f expm1,
        log2() log2f log2, log10() log10f log10, ln_1p() log1pf log1p, tan() tanf tan,
        asin() asinf asin, acos() acosf acos, atan() atanf atan, sinh() sinhf sinh,
        cosh() coshf cosh, cbrt() cbrtf cbrt, hypot(y) hypotf hypot,
    }
    Ok(())
}
