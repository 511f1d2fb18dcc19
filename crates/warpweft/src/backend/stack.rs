//! How much stack a kernel's threads get when the program has set no size.
//!
//! A GPU sets aside the stack of every thread that it could run, however small the launch: 264 MiB
//! on an H100 for each KiB a thread. So only kernels that can recurse get room to spare.

use warpweft_image::Kernel;

/// What CUDA gives a thread at most.
pub(crate) const MAX_SIZE: usize = 512 << 10;

/// The least that any kernel gets.
const LEAST_SIZE: usize = 8 << 10;

/// The least that a kernel which recurses gets, on a device that can spare it.
pub(crate) const RECURSIVE_SIZE: usize = 32 << 10;

/// The stack for a kernel whose need is unbounded. `affordable` is what the device can spare a thread.
pub(crate) fn default_size(kernel: &Kernel, affordable: usize) -> usize {
    let frames = kernel.stack_frames as usize;
    match kernel.recurses {
        true => (frames + LEAST_SIZE).max(RECURSIVE_SIZE.min(affordable)),
        false => frames.max(LEAST_SIZE),
    }
}
