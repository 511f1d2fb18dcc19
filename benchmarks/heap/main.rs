//! Times Warpweft's allocator beside the driver's `malloc` and `free`.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks --bin heap-speed`.

#[path = "../src/nvcc.rs"]
mod nvcc;

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use warpweft::Module;
use warpweft::prelude::*;

/// The size of each of the two heaps.
const HEAP_SIZE: usize = 4 << 30;
const BLOCK: usize = 256;
const RUNS: usize = 3;

/// Allocates a block and frees it, again and again. Each thread counts the blocks that it got.
#[kernel]
fn churn(size: usize, rounds: u32, out: Out<u32>) {
    for (_, served) in out {
        *served = 0;
        for _ in 0..rounds {
            let mut block = black_box(Vec::<u8>::with_capacity(size));
            block.push(1);
            drop(black_box(block));
            *served += 1;
        }
    }
}

/// Builds a list of blocks, and then frees it.
#[kernel]
fn chain(size: usize, rounds: u32, out: Out<u32>) {
    let layout = Layout::from_size_align(size.max(8), 8).unwrap();
    for (_, served) in out {
        let mut newest = std::ptr::null_mut::<u8>();
        *served = 0;
        // SAFETY: each block has room for a pointer, and is read before it is freed.
        unsafe {
            for _ in 0..rounds {
                let link = black_box(alloc::alloc(layout));
                if !link.is_null() {
                    link.cast::<*mut u8>().write(newest);
                    (newest, *served) = (link, *served + 1);
                }
            }
            while !newest.is_null() {
                let next = newest.cast::<*mut u8>().read();
                alloc::dealloc(std::mem::replace(&mut newest, next), layout);
            }
        }
    }
}

/// A kernel, its threads, the size of a block, and the blocks that each thread allocates.
const CASES: [(&str, usize, usize, u32); 6] = [
    ("churn", 1 << 20, 64, 1),
    ("churn", 1 << 16, 4096, 1),
    ("churn", 1 << 14, 64, 32),
    ("churn", 1, 64, 1000),
    ("chain", 1 << 14, 48, 32),
    ("chain", 1 << 10, 100_000, 4),
];

/// The median time of a launch, after one that warms up.
fn time(stream: &Stream, mut launch: impl FnMut() -> warpweft::Result<()>) -> Result<Duration> {
    launch()?;
    let mut times = [Duration::ZERO; RUNS];
    for time in &mut times {
        let start = stream.record()?;
        launch()?;
        *time = stream.record()?.since(&start)?;
    }
    times.sort();
    Ok(times[RUNS / 2])
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let (major, minor) = device.properties().compute_capability.context("this needs a GPU")?;
    device.set_heap_size(HEAP_SIZE)?;
    let cubin =
        nvcc::build(&[("twins.cu", include_str!("twins.cu"))], "twins.cu", 10 * major + minor)?;
    // SAFETY: nvcc made this code from the twins' source.
    let twins = unsafe { Module::load(&device, cubin) }?;
    let stream = device.default_stream();

    println!("{}\n", device.properties().name);
    println!(
        "| Kernel | Threads | Bytes | Blocks a thread | Warpweft (ms) | `malloc` (ms) | Ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, threads, size, rounds) in CASES {
        let grid = Grid::new(threads.div_ceil(BLOCK), threads.min(BLOCK));
        let (mut ours, mut theirs) = (device.zeroed(threads)?, device.zeroed::<u32>(threads)?);
        let own = time(&stream, || match name {
            "churn" => churn(size, rounds, &mut ours).launch(&stream, grid),
            _ => chain(size, rounds, &mut ours).launch(&stream, grid),
        })?;
        let twin = twins.function(name)?;
        let drivers = time(&stream, || {
            let call = twin.call().value(size).value(rounds).writes(&mut theirs);
            // SAFETY: each thread writes one number, and the buffer has one for each.
            unsafe { call.launch(&stream, grid) }
        })?;
        let served = [ours.to_vec()?, theirs.to_vec()?].concat();
        ensure!(served.iter().all(|&count| count == rounds), "an allocation failed in `{name}`");
        let [own, drivers] = [own, drivers].map(|time| time.as_secs_f64() * 1e3);
        let ratio = drivers / own;
        println!(
            "| `{name}` | {threads} | {size} | {rounds} | {own:.3} | {drivers:.3} | {ratio:.1} |"
        );
    }
    Ok(())
}
