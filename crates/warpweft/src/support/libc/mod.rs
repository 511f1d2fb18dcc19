//! The part of the C library that portable Rust ends up calling. Each function has C's contract.
//!
//! The compiler finds a function here, or in a module beneath, by its C name. So a helper must be inlined, or
//! have a name that no C library would use.

pub mod blake3;
pub mod maths;

use std::cell::Cell;
use std::ffi::{c_int, c_long};

use super::intrinsics::system_call;
use super::{panic, print, waits};

#[inline(never)]
pub unsafe fn memcmp(left: *const u8, right: *const u8, len: usize) -> c_int {
    let mut at = 0;
    while at < len {
        // SAFETY: both have `len` bytes.
        let (left, right) =
            unsafe { (left.wrapping_add(at).read(), right.wrapping_add(at).read()) };
        if left != right {
            return c_int::from(left).wrapping_sub(right.into());
        }
        at = at.wrapping_add(1);
    }
    0
}

#[inline(never)]
pub unsafe fn bcmp(left: *const u8, right: *const u8, len: usize) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { memcmp(left, right, len) }
}

#[inline(never)]
pub unsafe fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: both have `len` bytes, and do not overlap.
    unsafe { to.copy_from_nonoverlapping(from, len) };
    to
}

#[inline(never)]
pub unsafe fn memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: both have `len` bytes.
    unsafe { to.copy_from(from, len) };
    to
}

#[inline(never)]
pub unsafe fn memset(to: *mut u8, byte: c_int, len: usize) -> *mut u8 {
    // SAFETY: there are `len` bytes.
    unsafe { to.write_bytes(byte as u8, len) };
    to
}

#[inline(never)]
pub unsafe fn strlen(text: *const u8) -> usize {
    let mut len = 0;
    // SAFETY: the text ends in a NUL.
    while unsafe { text.wrapping_add(len).read() } != 0 {
        len = len.wrapping_add(1);
    }
    len
}

#[inline(never)]
pub fn __errno_location() -> *mut c_int {
    thread_local!(static ERRNO: Cell<c_int> = const { Cell::new(0) });
    ERRNO.with(Cell::as_ptr)
}

/// Crates ask this which extensions an Arm processor has. A device has only those that the program is built for.
#[inline(never)]
pub fn getauxval() -> u64 {
    0
}

/// Printing any `io::Error` leads here, but a kernel has an error number only if it made one up.
#[inline(never)]
pub fn __xpg_strerror_r() -> ! {
    panic::without_location("only the host has the text of an operating system's error")
}

/// Locks wait on futexes. Here a wait only pauses or polls, so a wake has nothing to do.
#[inline(never)]
pub unsafe fn syscall(number: c_long, word: *mut u32, operation: c_int, value: u32) -> c_long {
    const WAIT: c_int = 0;
    const WAIT_BITSET: c_int = 9;
    const COMMAND_BITS: c_int = 0x7f;
    if number != crate::sys::processor::FUTEX {
        return system_call() as c_long;
    }
    if matches!(operation & COMMAND_BITS, WAIT | WAIT_BITSET) {
        // SAFETY: the contract is the same.
        unsafe { waits::futex_wait(word, value) };
    }
    0
}

/// A kernel can open no file, so this is standard output or standard error.
#[inline(never)]
pub unsafe fn write(file: c_int, bytes: *const u8, len: usize) -> isize {
    // SAFETY: there are `len` bytes.
    print::write(unsafe { std::slice::from_raw_parts(bytes, len) }, file == 2);
    len as isize
}
