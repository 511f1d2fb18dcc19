//! The device replacements for an operating system, a C library and the host's processor.
//!
//! The host never runs this code. The compiler finds each stand-in by its path and compiles it with
//! the kernel, so each is `pub` and `#[inline(never)]`, which makes rustc emit it in this crate.
//! Whether it is then inlined is the compiler's choice.

#![allow(missing_docs, clippy::missing_safety_doc)]

#[macro_use]
mod vectors;

#[cfg(target_arch = "aarch64")]
pub mod aarch64;
pub mod backtrace;
pub mod c_heap;
pub mod globalised;
pub mod half;
pub mod heap;
pub(crate) mod intrinsics;
pub mod libc;
pub mod maths;
pub mod os;
pub mod panic;
pub mod pool;
pub mod print;
mod report;
pub mod seeds;
pub mod stack;
pub mod waits;
#[cfg(target_arch = "x86_64")]
pub mod x86;
