//! One barrier: of a block, of some of its warps, of a cluster or of the grid.

use std::collections::VecDeque;

use super::check::{Clock, SyncClock, ThreadClock};
use super::run_queue::Ready;

#[derive(Clone, Default)]
pub(super) struct Barrier {
    /// The number of threads that the barrier waits for.
    pub expected: usize,
    /// The rank of each thread that has arrived, and whether it waits.
    arrived: Vec<(usize, bool)>,
    /// The number of exited lanes that count as arrived, because the rest of their warp has.
    pub absent: usize,
    /// Whether the arrived threads are counting votes, and the sum of the votes.
    pub counts: bool,
    pub votes: u32,
    /// The joined clocks of the arrived threads, and those of the threads that last passed the barrier.
    sync: SyncClock,
    opened: Clock,
}

impl Barrier {
    /// Resets the barrier for the next group.
    pub fn begin(&mut self, expected: usize) {
        (self.expected, self.sync, self.opened) =
            (expected, SyncClock::default(), Clock::default());
    }

    pub fn arrive(
        &mut self,
        rank: usize,
        waits: bool,
        clock: Option<&mut ThreadClock>,
        ready: &mut VecDeque<Ready>,
    ) {
        self.publish(clock);
        self.arrived.push((rank, waits));
        self.open_if_full(ready);
    }

    /// Blocks a thread that arrived earlier, unless the barrier has opened since.
    pub fn wait(&mut self, rank: usize, ready: &mut VecDeque<Ready>) {
        match self.arrived.iter_mut().find(|(other, _)| *other == rank) {
            Some((_, waits)) => *waits = true,
            None => ready.push_back(Ready { rank, value: 0, acquired: self.opened.clone() }),
        }
    }

    /// Stops waiting for a thread that has ended.
    pub fn remove_thread(
        &mut self,
        rank: usize,
        clock: Option<&mut ThreadClock>,
        ready: &mut VecDeque<Ready>,
    ) {
        self.publish(clock);
        self.expected -= 1;
        if !self.arrived.is_empty() {
            self.arrived.retain(|&(other, _)| other != rank);
            self.open_if_full(ready);
        }
    }

    fn publish(&mut self, clock: Option<&mut ThreadClock>) {
        if let Some(clock) = clock {
            self.sync.publish(clock);
        }
    }

    fn open_if_full(&mut self, ready: &mut VecDeque<Ready>) {
        if self.arrived.len() + self.absent >= self.expected {
            self.opened = std::mem::take(&mut self.sync).clock;
            let waiting = self.arrived.drain(..).filter(|&(_, waits)| waits);
            ready.extend(waiting.map(|(rank, _)| Ready {
                rank,
                value: self.votes,
                acquired: self.opened.clone(),
            }));
            (self.absent, self.votes) = (0, 0);
        }
    }

    /// The first thread that waits here.
    pub fn first(&self) -> Option<usize> {
        self.arrived.iter().find_map(|&(rank, waits)| waits.then_some(rank))
    }

    /// If a thread waits here, returns its rank and a message that calls the barrier `what`.
    pub fn stuck(&self, what: &str) -> Option<(usize, String)> {
        let rank = self.first()?;
        let (came, expected) = (self.arrived.len() + self.absent, self.expected);
        Some((rank, format!("{came} of {expected} threads have reached {what}")))
    }
}
