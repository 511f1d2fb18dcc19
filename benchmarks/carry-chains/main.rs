//! Times chains of 256-bit Montgomery products beside `montgomery_ptx.cu`, and compares their results.
//!
//! Run it in this folder with `cargo warpweft run --release`, and add `--specialise off` to time them without carry
//! chains. On a device that is not a GPU, it only compares the kernels with the host.

#[path = "../src/nvcc.rs"]
mod nvcc;
#[path = "../src/rounds/round_0/kernels.rs"]
#[rustfmt::skip]
#[allow(dead_code, clippy::all, reason = "only `montgomery` is used")]
mod round_0;
#[path = "../src/timing.rs"]
mod timing;

use anyhow::{Result, ensure};
use ark_bn254::Fq;
use ark_ff::BigInt;
use fastrand::Rng;
use warpweft::Module;
use warpweft::prelude::*;

const TWIN: (&str, &str) = ("montgomery_ptx.cu", include_str!("montgomery_ptx.cu"));
const NAMES: [&str; 3] = ["montgomery", "ark_bn254", "montgomery_ptx.cu"];
const ROUNDS: u32 = 32;
const BLOCK: usize = 256;

/// An element of BN254's base field, in Montgomery's form.
type Element = [u64; 4];

fn products(rounds: u32, a: Element, b: Element) -> Element {
    let [mut x, mut y] = [a, b].map(|words| Fq::new_unchecked(BigInt(words)));
    for _ in 0..rounds {
        (x, y) = (x * y, x);
    }
    x.0.0
}

#[kernel]
fn ark_bn254(rounds: u32, a: &[Element], b: &[Element], out: Out<Element>) {
    for (i, slot) in out {
        *slot = products(rounds, a[i], b[i]);
    }
}

fn main() -> Result<()> {
    let (device, mut random) = (Device::best()?, Rng::with_seed(1));
    let (stream, capability) = (device.stream()?, device.properties().compute_capability);
    let twin = |(major, minor)| {
        let cubin = nvcc::build(&[TWIN], TWIN.0, major * 10 + minor)?;
        // SAFETY: the code is nvcc's build of our own source.
        anyhow::Ok(unsafe { Module::load(&device, cubin) }?.function("montgomery")?)
    };
    let twin = capability.map(twin).transpose()?;

    let len: usize = if twin.is_some() { 1 << 20 } else { 4 * BLOCK };
    let mut element = |_| [0, 0, 0, 3].map(|spare| random.u64(..) >> spare);
    let [a, b] = [(); 2].map(|()| Vec::from_iter((0..len).map(&mut element)));
    let expected = Vec::from_iter(a.iter().zip(&b).map(|(&a, &b)| products(ROUNDS, a, b)));
    let (a, b, grid) = (stream.upload(&a)?, stream.upload(&b)?, Grid::new(len / BLOCK, BLOCK));
    let launch = |side: usize, out: &mut Buffer<Element>| match (side, &twin) {
        (0, _) => round_0::montgomery(ROUNDS, &a, &b, out).launch(&stream, grid),
        (2, Some(twin)) => {
            let call = twin.call().value(ROUNDS).reads(&a).reads(&b).writes(out).value(len as i32);
            // SAFETY: these are the arguments and the grid that the twin's source asks for.
            unsafe { call.launch(&stream, grid) }
        }
        _ => ark_bn254(ROUNDS, &a, &b, out).launch(&stream, grid),
    };

    for (side, name) in NAMES.iter().enumerate().take(2 + usize::from(twin.is_some())) {
        let mut out = stream.zeroed(len)?;
        while !launch(side, &mut out).and_then(|()| device.wait_for_variants())? {}
        launch(side, &mut out)?;
        ensure!(out.to_vec()? == expected, "`{name}` differs from the host");
    }
    println!("{}: the results are those of the host.", device.properties().name);
    if twin.is_some() {
        let mut out = stream.zeroed(len)?;
        let times = timing::median_times::<3>(&stream, |side| launch(side, &mut out))?;
        println!("Each time is the median of {} runs.", timing::RUNS);
        for (name, time) in NAMES.iter().zip(times) {
            println!("{name:18} {time:>10.1?}  speed {:.2}", times[2].div_duration_f64(time));
        }
    }
    Ok(())
}
