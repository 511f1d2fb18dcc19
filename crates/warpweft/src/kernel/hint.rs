//! Hints to the compiler. None of them changes what a kernel computes.
//!
//! A hint goes inside its loop's body, which may be the closure of an iterator's `for_each` or `fold`. The build warns
//! of a hint that it cannot follow.

use super::intrinsics;

/// Unrolls the innermost loop around this call `COUNT` times. A count of 1 prevents unrolling.
///
/// ```
/// # use warpweft::{hint, prelude::*};
/// #[kernel]
/// fn iterate(steps: u32, x: Out<f32>) {
///     for (_, x) in x {
///         for _ in 0..steps {
///             hint::unroll::<4>();
///             *x = 3.9 * *x * (1.0 - *x);
///         }
///     }
/// }
/// ```
#[inline(always)]
pub fn unroll<const COUNT: u32>() {
    const { assert!(COUNT > 0, "a loop cannot be unrolled zero times") };
    intrinsics::unroll(COUNT);
}

/// Unrolls the innermost loop around this call completely. Its number of iterations must be a constant.
#[inline(always)]
pub fn unroll_fully() {
    intrinsics::unroll(0);
}
