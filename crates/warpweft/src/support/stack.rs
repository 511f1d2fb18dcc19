//! The check that the compiler adds to recursive functions. Stacks grow downwards.

use warpweft_image::report::Report;

use super::intrinsics::stack_limit;
use super::report::{Bytes, stop};

#[inline(always)]
pub(super) fn here() -> usize {
    let local = std::mem::MaybeUninit::<u8>::uninit();
    (&raw const local).addr()
}

/// The limit for a kernel that may use `size` bytes beyond its own frame.
#[inline(never)]
pub fn limit(size: usize) -> usize {
    here().saturating_sub(size)
}

#[inline(never)]
pub fn check() {
    if here() < stack_limit() {
        stop(Report::OUT_OF_STACK, Bytes::of("the thread's stack is used up"), [0; 2], None);
    }
}
