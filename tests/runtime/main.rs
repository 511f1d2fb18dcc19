//! The host runtime, on whichever device `WARPWEFT_DEVICE` names.

mod arguments;
mod borrowed;
mod buffers;
mod devices;
mod foreign;
#[cfg(unix)]
mod forks;
mod global_arrays;
mod graphs;
mod grids;
mod heap;
mod host_memory;
mod host_pointers;
mod limits;
mod log;
mod modules;
mod named_panics;
mod panics;
mod printing;
mod ranks;
mod statics;
mod streams;
mod views;

use std::fmt::Debug;
use std::sync::atomic::{AtomicU32, Ordering};

use warpweft::prelude::*;
use warpweft::{Error, ErrorKind, PinnedBuffer, Result};

/// Checks that `result` is an error of this kind, whose message has each of `words`.
#[track_caller]
fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.expect_err("it should have been refused");
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
    error
}

/// A device that is not the one under test, if there is one.
fn other_device(device: &Device) -> Option<Device> {
    [Device::cpu(), Device::replay()].into_iter().flatten().find(|other| other != device)
}

#[kernel]
fn add(amount: u32, values: Out<u32>) {
    for (_, value) in values {
        *value += amount;
    }
}

/// Panics if `from` is shorter than `to`.
#[kernel]
fn copy(from: &[u32], to: Out<u32>) {
    for (i, value) in to {
        *value = from[i];
    }
}

/// Holds up its stream for long enough that work which is not ordered after it overtakes it.
#[kernel]
fn dawdle(rounds: u32, counter: &AtomicU32) {
    for _ in 0..rounds {
        counter.fetch_add(1, Ordering::Relaxed);
    }
}

fn delay(stream: &Stream) -> Result<()> {
    dawdle(100_000, &stream.zeroed(1)?).launch(stream, Grid::new(1, 1))
}

#[kernel]
fn wait_until_open(flag: &AtomicU32) {
    while flag.load(Ordering::Acquire) == 0 {
        thread::spin_loop();
    }
}

/// Holds up a stream until it is dropped.
///
/// A GPU may wait for every stream when it loads a kernel or frees pinned memory. So a test with a gate
/// has a process of its own, and launches only [`add`] and [`copy`] while the gate is shut.
struct Gate(PinnedBuffer<AtomicU32>);

impl Gate {
    fn shut(stream: &Stream) -> Result<Gate> {
        let mut scratch = stream.zeroed(1)?;
        add(0, &mut scratch).launch(stream, Grid::for_len(1))?;
        copy(&stream.zeroed(1)?, &mut scratch).launch(stream, Grid::for_len(1))?;
        let flag = stream.device().pinned(1)?;
        stream.device().synchronize()?;
        wait_until_open(&flag).launch(stream, Grid::new(1, 1))?;
        Ok(Gate(flag))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // SAFETY: the flag is an atomic in the host's memory.
        unsafe { &*self.0.as_raw() }.store(1, Ordering::Release);
    }
}
