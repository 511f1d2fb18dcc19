//! The runtime under load, on whichever device `WARPWEFT_DEVICE` names: right results, and no growth.

mod growth;
mod launches;
mod modules;
mod threads;

use std::sync::{Mutex, PoisonError};

use warpweft::Result;
use warpweft::prelude::*;

/// Runs a test while no other does, since the process's memory and the GPU's are counted as a whole.
fn alone(test: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    test(&Device::best()?)
}

/// One round's share of `total`. It is less under compute-sanitizer, which is far slower.
fn share(total: usize) -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").expect("Linux lists them");
    total / growth::ROUNDS / if maps.contains("libsanitizer-collection") { 50 } else { 1 }
}

/// A step whose result depends on the order of all those before it.
fn mix(value: u32, step: u32) -> u32 {
    value.wrapping_mul(31).wrapping_add(step)
}

/// It can panic, so each launch takes a report.
#[kernel]
fn advance(step: u32, values: Out<u32>) {
    for (_, value) in values {
        assert!(step != u32::MAX, "the last step");
        *value = mix(*value, step);
    }
}
