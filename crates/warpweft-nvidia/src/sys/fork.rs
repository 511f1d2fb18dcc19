//! Detects that this process is a forked child of the one that started the driver or a device.
//!
//! A child has a copy of its parent's memory, but none of its other threads. The driver and the
//! runtime both need their threads, and a lock that one of those held stays locked for ever. So a child
//! has to be refused before it takes any lock. The C library reports each fork to a handler here, which
//! makes the check a comparison and no system call.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// One more than the number of forks that led to this process since the handler was registered.
static GENERATION: AtomicU64 = AtomicU64::new(1);

/// The error of a forked child that uses a driver or device which its parent started.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "this process is a fork of the one that opened the device, and a device does not survive a \
     fork; fork before the first use of Warpweft, or start the child as a new program"
)]
pub struct Forked;

/// The process that started the driver or a device, once that has been started.
#[derive(Debug, Default)]
pub struct Origin(AtomicU64);

impl Origin {
    /// Creates the origin of a driver or device that has not been started yet.
    pub const fn new() -> Origin {
        Origin(AtomicU64::new(0))
    }

    /// Records this process as the origin, unless an ancestor is.
    pub fn claim(&self) -> Result<(), Forked> {
        count_forks();
        _ = self.0.compare_exchange(0, GENERATION.load(Relaxed), Relaxed, Relaxed);
        self.check()
    }

    /// Fails unless this process made the [claim](Self::claim).
    #[inline]
    pub fn check(&self) -> Result<(), Forked> {
        if self.0.load(Relaxed) == GENERATION.load(Relaxed) { Ok(()) } else { Err(Forked) }
    }
}

/// Registers the handler. A `Once` could be inherited half done, and registering twice does no harm.
fn count_forks() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.load(Relaxed) {
        IS_REGISTERED.store(super::after_fork(in_child), Relaxed);
    }
}
