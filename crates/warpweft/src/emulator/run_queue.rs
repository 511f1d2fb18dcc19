//! The order in which a group's threads start and resume.

use std::collections::VecDeque;

use super::check::Clock;

/// A thread that is ready to resume.
pub(super) struct Ready {
    pub rank: usize,
    /// The result of its wait.
    pub value: u32,
    /// The joined clocks of the threads that it waited for.
    pub acquired: Clock,
}

impl Ready {
    /// A thread that has waited for no one.
    pub fn alone(rank: usize) -> Ready {
        Ready { rank, value: 0, acquired: Clock::default() }
    }
}

/// All threads start before any resumes. Without a seed they start in order of rank, and resume in the
/// order in which they became ready. With one, both orders are random, and depend on the seed and the
/// group.
pub(super) struct RunQueue {
    seed: Option<u64>,
    random: u64,
    threads: usize,
    started: usize,
    /// With a seed, the ranks that have not started.
    unstarted: Vec<usize>,
    pub ready: VecDeque<Ready>,
}

impl RunQueue {
    pub fn new(threads: usize, seed: Option<u64>) -> RunQueue {
        let (unstarted, ready) = Default::default();
        RunQueue { seed, random: 0, threads, started: threads, unstarted, ready }
    }

    /// Begins the group whose first block has this ordinal.
    pub fn begin(&mut self, first: u64) {
        self.started = 0;
        if let Some(seed) = self.seed {
            self.random = scramble(seed) ^ scramble(!first);
            self.unstarted.extend(0..self.threads);
        }
    }

    /// Starts no more threads, because the launch has stopped.
    pub fn cancel(&mut self) {
        self.started = self.threads;
    }

    pub fn has_unstarted(&self) -> bool {
        self.started < self.threads
    }

    /// Starts a thread, and returns its rank.
    pub fn start(&mut self) -> Option<usize> {
        if !self.has_unstarted() {
            return None;
        }
        self.started += 1;
        let drawn = self.draw(self.unstarted.len());
        Some(drawn.map_or(self.started - 1, |index| self.unstarted.swap_remove(index)))
    }

    #[inline]
    pub fn next_ready(&mut self) -> Option<Ready> {
        match self.draw(self.ready.len()) {
            Some(index) => self.ready.swap_remove_front(index),
            None => self.ready.pop_front(),
        }
    }

    /// With a seed, draws a random number below `count`.
    fn draw(&mut self, count: usize) -> Option<usize> {
        self.seed?;
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        (scramble(self.random) as usize).checked_rem(count)
    }
}

/// The output function of SplitMix64. It is written out so that a seed means the same in every build.
fn scramble(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
