//! Times the parallel iterators beside CUB, Thrust and rayon, and checks that each pair agrees.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks --bin iterators`.

mod chains;
#[expect(dead_code, reason = "the twins here are a library, and not a cubin")]
#[path = "../src/nvcc.rs"]
mod nvcc;
mod primitives;
#[path = "../src/timing.rs"]
mod timing;
mod twins;

use std::time::Duration;

use anyhow::{Result, ensure};
use warpweft::prelude::*;

/// The size of each input.
const BYTES: usize = 1 << 28;

fn random(len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u32(..)).collect()
}

/// Prints a row of the table, unless the results differ.
fn report(name: &str, other: &str, [own, theirs]: [Duration; 2], agree: bool) -> Result<()> {
    ensure!(agree, "{name}: the result differs from {other}'s");
    let [own, theirs] = [own, theirs].map(|time| time.as_secs_f64() * 1e6);
    println!("| {name} | {other} | {own:.0} µs | {theirs:.0} µs | {:.2} |", theirs / own);
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::best()?;
    ensure!(device.is_gpu(), "this benchmark needs a GPU, and the device is {device}");
    let twins = twins::Twins::build(device.default_stream())?;
    println!(
        "{}\n\n| Work | Against | Warpweft | Theirs | Speed |\n|---|---|--:|--:|--:|",
        device.properties().name
    );
    primitives::run(&device, &twins)?;
    chains::run(&device, &twins)
}
