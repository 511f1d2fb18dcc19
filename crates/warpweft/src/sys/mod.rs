//! The interface to the operating system, which is Linux.

pub(crate) mod interpose;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex of the runtime. No code of the user's runs under one, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
