//! Times a safe launch beside a raw `cuLaunchKernel` of a like kernel, and counts heap allocations.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks --bin launch-cost`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use warpweft::prelude::*;
use warpweft_nvidia::driver::{Context, Driver, Module};

const LEN: usize = 256;
const ROUNDS: usize = 41;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it defers to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Like most kernels, it has a check that the runtime takes over.
#[kernel]
fn saxpy(a: f32, x: &[f32], y: Out<f32>) {
    for (i, y) in y {
        *y += a * x[i];
    }
}

#[rustfmt::skip]
type LaunchKernel = unsafe extern "C" fn(
    *mut c_void, u32, u32, u32, u32, u32, u32, u32, *mut c_void, *const *const c_void, *mut c_void,
) -> i32;

/// How many launches are timed together, and whether the time includes the wait for them.
#[derive(Clone, Copy)]
struct Batch {
    name: &'static str,
    launches: usize,
    waits: bool,
}

const BATCHES: [Batch; 2] = [
    Batch { name: "Queueing 500 launches", launches: 500, waits: false },
    Batch { name: "10,000 launches and the wait for them", launches: 10_000, waits: true },
];

impl Batch {
    /// The microseconds that each launch takes.
    fn time(self, stream: &Stream, mut launch: impl FnMut() -> Result<()>) -> Result<f64> {
        let start = Instant::now();
        (0..self.launches).try_for_each(|_| launch())?;
        let queued = start.elapsed();
        stream.synchronize()?;
        let time = if self.waits { start.elapsed() } else { queued };
        Ok(time.as_secs_f64() * 1e6 / self.launches as f64)
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    // Arguments pick among the kernels of the other benchmark.
    if std::env::args().len() > 1 {
        return Ok(());
    }
    let device = Device::best()?;
    ensure!(device.is_gpu(), "the benchmark needs an NVIDIA GPU, and found none");
    let stream = device.default_stream();
    let (x, mut y, raw_y) =
        (device.filled(LEN, 1.0f32)?, device.zeroed::<f32>(LEN)?, device.zeroed::<f32>(LEN)?);

    let index = device.to_string().trim_start_matches("cuda:").parse::<usize>()?;
    let context = Context::primary(Driver::get()?.gpus()?[index])?;
    // SAFETY: the module is text, the driver is loaded already, and that is the function's type.
    let (module, launch_kernel) = unsafe {
        let driver = libloading::Library::new("libcuda.so.1")?;
        (
            Module::load(context, include_bytes!("saxpy.ptx"))?,
            *driver.get::<LaunchKernel>("cuLaunchKernel")?,
        )
    };
    let function = module.function("saxpy")?.context("the PTX has no `saxpy`")?.as_raw();
    let (raw_stream, a, from, to) = (stream.as_raw()?, 1.0f32, x.as_raw(), raw_y.as_raw());
    let len = LEN;
    let (a, from, to, len) = (&raw const a, &raw const from, &raw const to, &raw const len);
    let params = [a.cast(), from.cast(), len.cast(), to.cast(), len.cast()];
    let raw = || {
        let (params, extra) = (params.as_ptr(), ptr::null_mut());
        // SAFETY: the parameters are the kernel's, and only this stream uses the buffers.
        let status = unsafe {
            launch_kernel(function, 1, 1, 1, LEN as u32, 1, 1, 0, raw_stream, params, extra)
        };
        ensure!(status == 0, "cuLaunchKernel returned {status}");
        Ok(())
    };
    let mut safe = || Ok(saxpy(1.0, &x, &mut y).launch(&device, Grid::for_len(LEN))?);
    let warm_up = BATCHES[0];
    warm_up.time(&stream, raw).and(warm_up.time(&stream, &mut safe))?;

    println!("{}, median of {ROUNDS} rounds\n", device.properties().name);
    println!("| Measure | Warpweft (µs) | `cuLaunchKernel` (µs) | Ratio | Heap allocations |");
    println!("|---|--:|--:|--:|--:|");
    for batch in BATCHES {
        let (mut ours, mut theirs) = (Vec::with_capacity(ROUNDS), Vec::with_capacity(ROUNDS));
        let before = ALLOCATIONS.load(Relaxed);
        for _ in 0..ROUNDS {
            ours.push(batch.time(&stream, &mut safe)?);
            theirs.push(batch.time(&stream, raw)?);
        }
        let allocations = ALLOCATIONS.load(Relaxed) - before;
        let (ours, theirs, launches) = (median(ours), median(theirs), ROUNDS * batch.launches);
        let (name, ratio) = (batch.name, ours / theirs);
        println!("| {name} | {ours:.2} | {theirs:.2} | {ratio:.2} | {allocations} in {launches} |");
    }

    let launches =
        warm_up.launches + BATCHES.iter().map(|batch| ROUNDS * batch.launches).sum::<usize>();
    let expected = [launches as f32; LEN];
    ensure!(y.to_vec()? == expected && raw_y.to_vec()? == expected, "some launches were lost");
    Ok(())
}
