//! The interface to the operating system and the processor.
//!
//! Each system's folder has the same modules, with the same items. `unix` has what Linux and macOS share.

pub(crate) mod elf;
pub(crate) mod fault;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod processor;
pub(crate) mod tls;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;
#[cfg(not(target_os = "linux"))]
pub(crate) mod without_elf;

use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
pub(crate) use system::{faults, hooks, memory, net, process, section, stack};
#[cfg(windows)]
use windows as system;

/// A thread-local's destructor, and its address.
pub(crate) type Destructor = (unsafe extern "C" fn(*mut c_void), *mut c_void);

/// The calls of the standard library to the system that the emulator takes over, where the system allows that. Each
/// function runs on the calling thread, which need not be a kernel's.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has every hook"))]
pub(crate) struct Hooks {
    /// A wait without a timeout. It returns whether it has done the waiting, which may end early.
    pub wait: fn(hooks::Futex) -> bool,
    /// A destructor for the thread's end. It returns whether it has taken that over.
    pub keep_destructor: fn(Destructor) -> bool,
    /// An abort, which goes on if this returns.
    #[cfg_attr(all(target_os = "linux", panic = "unwind"), expect(dead_code))]
    pub abort: fn(),
}

/// Locks a mutex of the runtime. Poisoning is ignored, since no user code changes the data under one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Registers a function to run when the process exits. Later ones run first.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler takes no arguments, and its ABI keeps it from unwinding.
    unsafe { libc::atexit(handler) };
}

/// The items between two addresses that the linker has chosen.
///
/// # Safety
///
/// They are the ends of a section, which is aligned for such items, holds nothing else, and never changes.
pub(crate) unsafe fn items_between<T>(start: *const u8, stop: *const u8) -> &'static [T] {
    let (start, stop) = std::hint::black_box((start, stop));
    // SAFETY: the caller's contract.
    unsafe {
        std::slice::from_raw_parts(start.cast(), (stop.addr() - start.addr()) / size_of::<T>())
    }
}
