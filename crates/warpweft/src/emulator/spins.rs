//! Detects a group whose threads do nothing but spin.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::spare_workers::SpareWorkers;

/// A launch counts as deadlocked if it only spins for this long while some of its threads are blocked.
pub(super) const SPIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The most time that one round can count for, so that a pause in a debugger does not cause a timeout.
pub(super) const LONGEST_ROUND: Duration = Duration::from_millis(100);

/// The spins that one group has made in a row.
pub(super) struct Spins<'a> {
    threads: usize,
    count: usize,
    /// Once the group is stuck: when its last round ended, and for how long all the workers have been
    /// stuck.
    stuck: Option<(Instant, Duration)>,
    spare_workers: &'a SpareWorkers,
}

impl<'a> Spins<'a> {
    pub fn new(threads: usize, spare_workers: &'a SpareWorkers) -> Self {
        Spins { threads, count: 0, stuck: None, spare_workers }
    }

    /// Notes that a thread has done something else.
    pub fn reset(&mut self) {
        self.count = 0;
        if self.stuck.take().is_some() {
            self.spare_workers.busy.fetch_add(1, Relaxed);
        }
    }

    /// Counts a spin, and returns whether the timeout has passed.
    pub fn spin(&mut self) -> bool {
        self.count += 1;
        if !self.count.is_multiple_of(self.threads + 1) {
            return false;
        }
        // The group seems to wait for another one, which may need this core, or a worker.
        std::thread::yield_now();
        self.count >= 4096 + 16 * self.threads && self.stall()
    }

    /// Counts a round in which the group could do nothing, and returns whether the timeout has passed.
    pub fn stall(&mut self) -> bool {
        let now = Instant::now();
        let (before, waited) = self.stuck.get_or_insert_with(|| {
            self.spare_workers.release();
            self.spare_workers.busy.fetch_sub(1, Relaxed);
            (now, Duration::ZERO)
        });
        let round = (now - std::mem::replace(before, now)).min(LONGEST_ROUND);
        *waited = if self.spare_workers.busy.load(Relaxed) == 0 {
            *waited + round
        } else {
            Duration::ZERO
        };
        *waited >= SPIN_TIMEOUT
    }
}

impl Drop for Spins<'_> {
    fn drop(&mut self) {
        self.reset();
    }
}
