//! Chooses the stack size of a kernel's threads when the program has set none.
//!
//! A GPU sets aside the stack of every thread that it could run, however small the launch: 264 MiB
//! on an H100 for each KiB a thread. So only kernels that can recurse get room to spare.

use warpweft_image::Kernel;

/// The largest stack that CUDA allows a thread.
pub(crate) const MAX_SIZE: usize = 512 << 10;

/// The smallest default stack.
const LEAST_SIZE: usize = 8 << 10;

/// The smallest default stack for a recursive kernel, if the device has the memory for it.
pub(crate) const RECURSIVE_SIZE: usize = 32 << 10;

/// The default stack size for a kernel whose use of stack has no static bound. `affordable` is the most
/// that the device can spare for each thread.
pub(crate) fn default_size(kernel: &Kernel, affordable: usize) -> usize {
    let frames = kernel.stack_frames as usize;
    match kernel.recurses {
        true => (frames + LEAST_SIZE).max(RECURSIVE_SIZE.min(affordable)),
        false => frames.max(LEAST_SIZE),
    }
}
