//! The CPU device's checks, which need debug assertions.

#![cfg(debug_assertions)]

mod barriers;
mod debugger;
mod races;
mod right_kernels;
mod settings;
// The checks read the symbols of ELF programs alone.
#[cfg(target_os = "linux")]
mod statics;
mod unwritten;

use std::sync::atomic::AtomicU32;

use warpweft::prelude::*;
use warpweft::{Error, ErrorKind, Result};

type Cells = [DeviceCell<u32>];

trait Capture: Copy + Send + Sync + 'static {}

impl<T: Copy + Send + Sync + 'static> Capture for T {}

/// Has each thread call `body` with its global rank and 256 zeroed cells, and gives what those then hold.
fn run(grid: Grid, body: impl Fn(usize, &Cells) + Capture) -> Result<Vec<u32>> {
    #[kernel]
    fn each(body: impl Fn(usize, &Cells), cells: &[DeviceCell<u32>]) {
        body(thread::global_rank(), cells);
    }

    let stream = Device::cpu()?.stream()?;
    let mut cells = stream.zeroed::<u32>(256)?;
    each(body, &mut cells).launch(&stream, grid)?;
    cells.to_vec()
}

/// The same, with `atomics` zeroed atomics too.
fn run_with_atomics(
    grid: Grid,
    atomics: usize,
    body: impl Fn(usize, &Cells, &[AtomicU32]) + Capture,
) -> Result<Vec<u32>> {
    #[kernel]
    fn each(
        body: impl Fn(usize, &Cells, &[AtomicU32]),
        cells: &[DeviceCell<u32>],
        atomics: &[AtomicU32],
    ) {
        body(thread::global_rank(), cells, atomics);
    }

    let stream = Device::cpu()?.stream()?;
    let (mut cells, mut atomics) = (stream.zeroed::<u32>(256)?, stream.zeroed::<u32>(atomics)?);
    each(body, &mut cells, &mut atomics).launch(&stream, grid)?;
    cells.to_vec()
}

/// Checks that `result` is an error of this kind, whose message has each of `words`.
#[track_caller]
fn found<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let Err(error) = result else { panic!("nothing was found") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
    error
}

fn wait_until(is_ready: impl Fn() -> bool) {
    while !is_ready() {
        thread::spin_loop();
    }
}
