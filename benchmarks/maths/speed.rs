//! Times each function beside nvcc's build of the same loop.

use std::ops::{AddAssign, Range, Sub};

use anyhow::{Context, Result};
use warpweft::prelude::*;
use warpweft::{Module, Zeroable};

use crate::nvcc;
use crate::timing::median_times;

/// Threads, and calls in each: one call for each element of a large array, and a loop of nothing
/// but calls.
const SHAPES: [(usize, u32); 2] = [(1 << 25, 1), (1 << 20, 256)];
const BLOCK: usize = 256;

trait Float:
    DeviceData + Zeroable + Copy + From<f32> + Into<f64> + AddAssign + Sub<Output = Self>
{
}
impl Float for f32 {}
impl Float for f64 {}

#[kernel]
fn sums<T: Float>(function: impl Fn(T, T) -> T, xs: &[T], rounds: u32, step: T, out: Out<T>) {
    for (i, slot) in out {
        let (mut x, mut y, mut sum) = (xs[i], xs[i] - T::from(2.0), T::from(0.0));
        for _ in 0..rounds {
            sum += function(x, y);
            x += step;
            y += step;
        }
        *slot = sum;
    }
}

/// The function's speed in each of the [`SHAPES`], where its twin's is 1.
fn race<T: Float>(
    device: &Device,
    twins: &Module,
    name: &str,
    range: Range<f32>,
    function: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
) -> Result<String> {
    let (stream, step) = (device.stream()?, T::from(1e-4));
    let twin = twins.function(&format!("{}_{name}", std::any::type_name::<T>()))?;
    let mut cells = Vec::new();
    for (threads, rounds) in SHAPES {
        let (mut xs, mut out) = (device.zeroed::<T>(threads)?, device.zeroed::<T>(threads)?);
        let grid = Grid::new(threads / BLOCK, BLOCK);
        scatter(range.start, range.end, &mut xs).launch(&stream, grid)?;
        let mut launch = |side| match side {
            0 => sums(function, &xs, rounds, step, &mut out).launch(&stream, grid),
            _ => {
                let call = twin.call().reads(&xs).value(rounds).value(step).writes(&mut out);
                // SAFETY: these are the twin's parameters, and it has a thread for each element.
                unsafe { call.launch(&stream, grid) }
            }
        };
        let [ours, theirs] = median_times(&stream, &mut launch)?;
        cells.push(format!("{:.2}", theirs.div_duration_f64(ours)));
    }
    Ok(cells.join(" | "))
}

/// Fills `out` with numbers from a range, in an order that gives neighbours unrelated ones.
#[kernel]
fn scatter<T: Float>(start: f32, end: f32, out: Out<T>) {
    for (i, slot) in out {
        let fraction = (i as u32).wrapping_mul(0x9e37_79b9) as f32 / u32::MAX as f32;
        *slot = T::from(start + fraction * (end - start));
    }
}

pub fn report(device: &Device, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    let capability = device.properties().compute_capability;
    let (major, minor) = capability.context("timing needs an NVIDIA GPU, and there is none")?;
    let sources = [("twins.cu", include_str!("twins.cu"))];
    let cubin = nvcc::build(&sources, "twins.cu", major * 10 + minor)?;
    // SAFETY: nvcc has just built it from our own source.
    let twins = unsafe { Module::load(device, &cubin) }?;

    println!("\nSpeed, as a share of libdevice's:\n");
    println!("| Function | `f32` array | `f32` loop | `f64` array | `f64` loop |");
    println!("|---|--:|--:|--:|--:|");
    macro_rules! rows {
        ($($name:ident $range:expr, |$x:ident, $y:tt| $body:expr;)*) => {$(
            let name = stringify!($name);
            if is_wanted(name) {
                let single = race(device, &twins, name, $range, |$x: f32, $y: f32| $body)?;
                let double = race(device, &twins, name, $range, |$x: f64, $y: f64| $body)?;
                println!("| `{name}` | {single} | {double} |");
            }
        )*};
    }
    rows! {
        exp -10.0..10.0, |x, _| x.exp();
        ln 0.01..100.0, |x, _| x.ln();
        sin -10.0..10.0, |x, _| x.sin();
        cos -10.0..10.0, |x, _| x.cos();
        sin_cos -10.0..10.0, |x, _| { let (sine, cosine) = x.sin_cos(); sine * cosine };
        tanh -4.0..4.0, |x, _| x.tanh();
        powf 0.1..8.0, |x, y| x.powf(y);
        atan2 -4.0..4.0, |x, y| x.atan2(y);
        exp2 -10.0..10.0, |x, _| x.exp2();
        exp_m1 -4.0..4.0, |x, _| x.exp_m1();
        log2 0.01..100.0, |x, _| x.log2();
        log10 0.01..100.0, |x, _| x.log10();
        ln_1p -0.5..4.0, |x, _| x.ln_1p();
        tan -10.0..10.0, |x, _| x.tan();
        asin -0.95..0.95, |x, _| x.asin();
        acos -0.95..0.95, |x, _| x.acos();
        atan -4.0..4.0, |x, _| x.atan();
        sinh -4.0..4.0, |x, _| x.sinh();
        cosh -4.0..4.0, |x, _| x.cosh();
        cbrt -100.0..100.0, |x, _| x.cbrt();
        hypot -4.0..4.0, |x, y| x.hypot(y);
    }
    Ok(())
}
