//! The kernel API, end to end, on whichever device `WARPWEFT_DEVICE` names.

mod atomics;
mod auto_grid;
mod barriers;
mod cpu_device;
mod indices;
mod inline_ptx;
mod optimiser;
mod out;
mod out_row_chunks;
mod out_rows;
mod panics;
mod shared_memory;
mod sharing;
mod shuffles;
mod signatures;
mod survivors;
mod thread_state;

use warpweft::prelude::*;
use warpweft::{Result, Zeroable};

/// Runs a launch that fills a buffer of `len` zeros, and gives back the buffer's contents.
///
/// It has a stream of its own, so that one test's panic is not reported to another.
fn collect<T: DeviceData + Zeroable + Copy>(
    device: &Device,
    len: usize,
    launch: impl FnOnce(&mut Buffer<T>, &Stream) -> Result<()>,
) -> Result<Vec<T>> {
    let mut out = device.zeroed(len)?;
    launch(&mut out, &device.stream()?)?;
    out.to_vec()
}

/// Grids, as blocks and threads, that are smaller and larger than the tests' buffers, use each axis, and
/// end in partial warps.
const SHAPES: [([u32; 3], [u32; 3]); 8] = [
    ([1, 1, 1], [1, 1, 1]),
    ([3, 1, 1], [33, 1, 1]),
    ([9, 1, 1], [256, 1, 1]),
    ([1, 4, 1], [1, 7, 1]),
    ([1, 1, 3], [1, 1, 5]),
    ([2, 3, 1], [16, 8, 1]),
    ([3, 2, 2], [5, 3, 4]),
    ([2, 2, 1], [32, 32, 1]),
];

fn volume(size: [u32; 3]) -> usize {
    size.into_iter().product::<u32>() as usize
}
