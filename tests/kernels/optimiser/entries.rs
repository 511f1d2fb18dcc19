//! Finds out which of its entries a kernel ran through, so that no test passes by never taking the fast one.

use warpweft::Result;
use warpweft::prelude::*;

use super::compare::salvaged;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    General,
    Fast,
}

/// Only optimised builds have them, and the CPU runs rustc's own code.
pub fn has_fast_entries(device: &Device) -> Result<bool> {
    Ok(!cfg!(debug_assertions) && *device != Device::cpu()?)
}

/// A kernel starts with this, on the buffer that [`with_entry`] lends.
#[inline(always)]
pub fn note_entry(note: &[DeviceCell<u32>]) {
    if let (Some(note), 0) = (note.first(), thread::global_rank()) {
        note.set(warpweft::__private::intrinsics::fast_axes().min(1));
    }
}

/// Runs a launch to its end or its panic, and gives the entry that it took.
pub fn with_entry<T>(
    device: &Device,
    launch: impl FnOnce(&mut Buffer<u32>) -> T,
) -> Result<(T, Entry)> {
    let mut note = device.zeroed(1)?;
    let outcome = launch(&mut note);
    let is_fast = salvaged(&note, &device.stream()?)? == [1];
    Ok((outcome, if is_fast { Entry::Fast } else { Entry::General }))
}
