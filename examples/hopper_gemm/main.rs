//! A matrix product in `bf16` for the H100, timed beside cuBLAS where that is installed.
//!
//! `cargo warpweft run --release --example hopper_gemm [SIZE | MxNxK]...`

mod cublas;
mod kernel;

use std::error::Error;

use half::bf16;
use warpweft::prelude::*;

use crate::cublas::Cublas;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Values spread evenly from -1 to 1.
#[kernel]
fn randomise(seed: u64, values: Out<bf16>) {
    for (i, value) in values {
        let mut bits = (seed << 40 | i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        *value = bf16::from_f32((bits >> 32) as i32 as f32 / 2f32.powi(31));
    }
}

/// Counts the elements of `c` that are further from a plain product's than rounding explains.
#[kernel]
fn check([n, k]: [usize; 2], a: &[bf16], b: &[bf16], c: &[bf16], wrong: &DeviceCell<u32>) {
    // A warp takes a patch of 8 by 4 elements, so that it reads few rows.
    let patches = n / 4;
    for i in grid::indices((c.len() / n).next_multiple_of(8) * n) {
        let (row, column) = (i / 32 / patches * 8 + i % 8, i / 32 % patches * 4 + i / 8 % 4);
        let Some(found) = c.get(row * n + column) else { continue };
        let pairs = a[row * k..][..k].iter().zip(&b[column * k..][..k]);
        let sum: f32 = pairs.map(|(a, b)| a.to_f32() * b.to_f32()).sum();
        let is_close = (found.to_f32() - sum).abs() <= sum.abs() / 200.0 + k as f32 * 1e-6;
        if !is_close {
            wrong.as_atomic().fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        }
    }
}

/// The seconds that one call takes, over a run of them.
fn time(stream: &Stream, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    const CALLS: u32 = 10;
    call()?;
    let start = stream.record()?;
    (0..CALLS).try_for_each(|_| call())?;
    Ok(stream.record()?.since(&start)?.as_secs_f64() / f64::from(CALLS))
}

fn run(stream: &Stream, cublas: Option<&Cublas>, [m, n, k]: [usize; 3]) -> Result<()> {
    let random = |seed, len| {
        let mut values = stream.zeroed(len)?;
        randomise(seed, &mut values).launch(stream, Grid::for_len(len)).map(|()| values)
    };
    let (a, b, mut c) = (random(1, m * k)?, random(2, n * k)?, stream.zeroed(m * n)?);
    let mut theirs = stream.zeroed(m * n)?;
    c.fill(bf16::NAN)?;

    let [of_a, of_b, of_c] = kernel::tilings();
    let (tiled_a, tiled_b) = (a.view([m, k])?.tiled(of_a)?, b.view([n, k])?.tiled(of_b)?);
    let mut tiled_c = c.view_mut([m, n])?.tiled(of_c)?;
    let mut ours = || {
        // SAFETY: the tilings and the grid are the kernel's own.
        let call = unsafe {
            kernel::gemm([m, n, k].map(|size| size as u32), &tiled_a, &tiled_b, &mut tiled_c, 1)
        };
        Ok(call.launch(stream, kernel::grid())?)
    };

    // The two take turns, so that both meet the same clocks.
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..15 {
        times[0].push(time(stream, &mut ours)?);
        if let Some(cublas) = cublas {
            times[1].push(time(stream, || cublas.multiply([m, n, k], &a, &b, &mut theirs))?);
        }
    }
    drop(tiled_c);

    for result in [&c].into_iter().chain(cublas.map(|_| &theirs)) {
        let mut wrong = stream.zeroed::<u32>(1)?;
        check([n, k], &a, &b, result, &mut wrong).launch(stream, Grid::for_len(m * n))?;
        assert_eq!(wrong.to_vec()?, [0], "elements of the product are wrong");
    }
    let [ours, theirs] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).map(|median| 2e-12 * (m * n * k) as f64 / median)
    });
    print!("{m} x {n} x {k}: {:.0} TFLOP/s", ours.unwrap_or_default());
    match ours.zip(theirs) {
        Some((ours, theirs)) => println!(", cuBLAS {theirs:.0}, ratio {:.3}", ours / theirs),
        None => println!(" (cuBLAS is not installed)"),
    }
    Ok(())
}

fn parse(text: &str) -> Result<[usize; 3]> {
    let sides: Option<Vec<u16>> = text.split('x').map(|side| side.parse().ok()).collect();
    match sides.as_deref() {
        Some(&[side]) => Ok([side.into(); 3]),
        Some(&[m, n, k]) => Ok([m, n, k].map(usize::from)),
        _ => Err(format!(
            "`{text}` is not a size such as 4096 or 512x1024x256, with sides below 65536"
        )
        .into()),
    }
}

fn main() -> Result<()> {
    let mut sizes =
        std::env::args().skip(1).map(|argument| parse(&argument)).collect::<Result<Vec<_>>>()?;
    if sizes.is_empty() {
        sizes = vec![[1000, 520, 328], [4096; 3], [8192; 3]];
    }
    let device = Device::best()?;
    if device.properties().compute_capability != Some((9, 0)) {
        return Err(format!("this needs a Hopper GPU, and the device is {device}").into());
    }
    let stream = device.stream()?;
    let cublas = Cublas::load(&stream)?;
    sizes.into_iter().try_for_each(|size| run(&stream, cublas.as_ref(), size))
}
