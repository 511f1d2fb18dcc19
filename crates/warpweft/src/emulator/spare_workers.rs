//! When a launch that starts with one worker gets the others.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::sys::lock;

/// How long one group may take before it is taken to wait for a later one, in a way that does not show.
const LONGEST_GROUP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct SpareWorkers {
    is_called: Mutex<bool>,
    called: Condvar,
    /// How many workers have neither finished nor got [stuck](super::spins).
    pub busy: AtomicU64,
}

impl SpareWorkers {
    /// Lets the other workers start.
    pub fn call(&self) {
        if !std::mem::replace(&mut *lock(&self.is_called), true) {
            self.called.notify_one();
        }
    }

    /// Waits until they are called, or `next_block` has started to move and then stands still.
    pub fn stand_by(&self, next_block: &AtomicU64) {
        loop {
            let before = next_block.load(Relaxed);
            let wait =
                self.called.wait_timeout_while(lock(&self.is_called), LONGEST_GROUP, |it| !*it);
            let is_called = *wait.unwrap_or_else(PoisonError::into_inner).0;
            if is_called || (before != 0 && before == next_block.load(Relaxed)) {
                return;
            }
        }
    }
}
