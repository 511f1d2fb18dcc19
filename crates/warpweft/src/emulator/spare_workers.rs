//! Holds back the other workers of a launch that starts with one, until they are needed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::sys::lock;

/// If one group runs for this long, it is assumed to be waiting for a later group in a way that the
/// emulator cannot see.
const LONGEST_GROUP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct SpareWorkers {
    is_released: Mutex<bool>,
    released: Condvar,
    /// How many workers have neither finished nor got [stuck](super::spins).
    pub busy: AtomicU64,
}

impl SpareWorkers {
    /// Lets the other workers start.
    pub fn release(&self) {
        if !std::mem::replace(&mut *lock(&self.is_released), true) {
            self.released.notify_one();
        }
    }

    /// Waits until the spare workers are released, or until `next_block` has started to advance and then
    /// stalls.
    pub fn wait_until_needed(&self, next_block: &AtomicU64) {
        loop {
            let before = next_block.load(Relaxed);
            let wait = self.released.wait_timeout_while(
                lock(&self.is_released),
                LONGEST_GROUP,
                |is_released| !*is_released,
            );
            let is_released = *wait.unwrap_or_else(PoisonError::into_inner).0;
            if is_released || (before != 0 && before == next_block.load(Relaxed)) {
                return;
            }
        }
    }
}
