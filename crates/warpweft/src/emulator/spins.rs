//! What a worker does while its threads only spin.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::spare_workers::SpareWorkers;

/// How long a whole launch may only spin, while some of its threads wait for those that do.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// The most that one round counts for, so that a stop in a debugger uses up no patience.
const LONGEST_ROUND: Duration = Duration::from_millis(100);

/// The spins that one group has made in a row.
pub(super) struct Spins<'a> {
    threads: usize,
    count: usize,
    /// Once it is stuck: when its last round ended, and for how long every worker has been stuck.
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

    /// Counts a spin, and tells whether patience has run out.
    pub fn spin(&mut self) -> bool {
        self.count += 1;
        if !self.count.is_multiple_of(self.threads + 1) {
            return false;
        }
        // The group seems to wait for another one, which may need this core, or a worker.
        std::thread::yield_now();
        if self.count < 4096 + 16 * self.threads {
            return false;
        }
        let now = Instant::now();
        let (before, waited) = self.stuck.get_or_insert_with(|| {
            self.spare_workers.call();
            self.spare_workers.busy.fetch_sub(1, Relaxed);
            (now, Duration::ZERO)
        });
        let round = (now - std::mem::replace(before, now)).min(LONGEST_ROUND);
        *waited = if self.spare_workers.busy.load(Relaxed) == 0 {
            *waited + round
        } else {
            Duration::ZERO
        };
        *waited >= PATIENCE
    }
}

impl Drop for Spins<'_> {
    fn drop(&mut self) {
        self.reset();
    }
}
