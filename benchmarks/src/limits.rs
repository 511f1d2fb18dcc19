//! The most that the card can do, and how near a kernel comes to it.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use warpweft::{Grid, Module, Stream};

use crate::timing::median_times;

/// The least that a kernel must do.
#[derive(Clone, Copy)]
pub struct Work {
    /// Each input read once, and each output written once.
    pub bytes: usize,
    /// Operations on `f32`. A multiply-add is two, and a division, root or `exp` is one.
    pub flops: usize,
}

/// The card's measured rates.
pub struct Limits {
    bytes_per_second: f64,
    flops_per_second: f64,
}

impl Limits {
    /// Times the kernels of `limits.cu`.
    pub fn measure(stream: &Stream, kernels: &Module) -> Result<Self> {
        const THREADS: usize = 256;
        const COPIED: usize = 1 << 27;
        const ROUNDS: u32 = 256;
        let device = stream.device();
        let (from, mut to) = (device.filled(COPIED, 1f32)?, device.zeroed::<f32>(COPIED)?);
        let blocks = 32 * device.properties().multiprocessors as usize;
        let (copy, multiply_add) = (kernels.function("copy")?, kernels.function("multiply_add")?);

        let [copying] = median_times(stream, |_| {
            let grid = Grid::new(COPIED / 4 / THREADS, THREADS);
            // SAFETY: there is one thread for each four numbers of both buffers.
            unsafe { copy.call().reads(&from).writes(&mut to).launch(stream, grid) }
        })?;
        let [computing] = median_times(stream, |_| {
            let call = multiply_add.call().value(ROUNDS).value(0.5f32).writes(&mut to);
            // SAFETY: each thread writes one number, and there are far fewer threads than numbers.
            unsafe { call.launch(stream, Grid::new(blocks, THREADS)) }
        })?;
        let flops = 2 * 256 * ROUNDS as usize * blocks * THREADS;
        Ok(Limits {
            bytes_per_second: (2 * COPIED * size_of::<f32>()) as f64 / copying.as_secs_f64(),
            flops_per_second: flops as f64 / computing.as_secs_f64(),
        })
    }

    /// The share that a kernel reaches of whichever limit it is nearer to.
    pub fn reached(&self, work: Work, time: Duration) -> String {
        let percent =
            |amount: usize, limit: f64| 100.0 * amount as f64 / time.as_secs_f64() / limit;
        let memory = percent(work.bytes, self.bytes_per_second);
        let arithmetic = percent(work.flops, self.flops_per_second);
        if memory >= arithmetic {
            format!("{memory:.0}% of bandwidth")
        } else {
            format!("{arithmetic:.0}% of FP32")
        }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (gigabytes, teraflops) = (self.bytes_per_second / 1e9, self.flops_per_second / 1e12);
        write!(f, "{gigabytes:.0} GB/s in a copy, and {teraflops:.1} TFLOP/s in FP32 multiply-adds")
    }
}

#[test]
fn a_kernel_is_measured_against_the_limit_that_binds_it() {
    let limits = Limits { bytes_per_second: 100.0, flops_per_second: 1000.0 };
    let reached = |bytes, flops| limits.reached(Work { bytes, flops }, Duration::from_secs(2));
    assert_eq!(reached(180, 400), "90% of bandwidth");
    assert_eq!(reached(20, 400), "20% of FP32");
}
