//! The interface to the operating system, which is Linux.

pub(crate) mod elf;
pub(crate) mod interpose;
pub(crate) mod memory;
mod modules;
pub(crate) mod net;
pub(crate) mod process;
#[cfg(target_arch = "x86_64")]
pub(crate) mod signals;
#[cfg(target_arch = "x86_64")]
pub(crate) mod syscall;
pub(crate) mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex of the runtime. Poisoning is ignored, since no user code changes the data under one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
