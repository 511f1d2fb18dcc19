//! One barrier: of a block, of some of its warps, of a cluster or of the grid.

use std::collections::VecDeque;

use super::check::{Clock, Past, Pool};
use super::turns::Ready;

#[derive(Clone, Default)]
pub(super) struct Barrier {
    /// How many threads it waits for.
    pub expected: usize,
    /// Those that have come, each with whether it waits.
    arrived: Vec<(usize, bool)>,
    /// Those that count as having come, because the rest of their warp has.
    pub absent: usize,
    /// Whether they count votes, and the sum of those.
    pub counts: bool,
    pub votes: u32,
    /// What they have done, and what those of its last opening had.
    pool: Pool,
    opened: Clock,
}

impl Barrier {
    /// Makes it ready for another group.
    pub fn begin(&mut self, expected: usize) {
        (self.expected, self.pool, self.opened) = (expected, Pool::default(), Clock::default());
    }

    pub fn arrive(
        &mut self,
        rank: usize,
        waits: bool,
        past: Option<&mut Past>,
        ready: &mut VecDeque<Ready>,
    ) {
        self.publish(past);
        self.arrived.push((rank, waits));
        self.open_if_full(ready);
    }

    /// Has a thread wait that came earlier, unless the barrier has opened since.
    pub fn wait(&mut self, rank: usize, ready: &mut VecDeque<Ready>) {
        match self.arrived.iter_mut().find(|(other, _)| *other == rank) {
            Some((_, waits)) => *waits = true,
            None => ready.push_back(Ready { rank, value: 0, learns: self.opened.clone() }),
        }
    }

    /// Waits no longer for a thread that has ended.
    pub fn excuse(&mut self, rank: usize, past: Option<&mut Past>, ready: &mut VecDeque<Ready>) {
        self.publish(past);
        self.expected -= 1;
        if !self.arrived.is_empty() {
            self.arrived.retain(|&(other, _)| other != rank);
            self.open_if_full(ready);
        }
    }

    fn publish(&mut self, past: Option<&mut Past>) {
        if let Some(past) = past {
            self.pool.publish(past);
        }
    }

    fn open_if_full(&mut self, ready: &mut VecDeque<Ready>) {
        if self.arrived.len() + self.absent >= self.expected {
            self.opened = std::mem::take(&mut self.pool).clock;
            let waiting = self.arrived.drain(..).filter(|&(_, waits)| waits);
            ready.extend(waiting.map(|(rank, _)| Ready {
                rank,
                value: self.votes,
                learns: self.opened.clone(),
            }));
            (self.absent, self.votes) = (0, 0);
        }
    }

    /// The first thread that waits here.
    pub fn first(&self) -> Option<usize> {
        self.arrived.iter().find_map(|&(rank, waits)| waits.then_some(rank))
    }

    /// If a thread waits here, its rank and a description of the barrier, which is `what`.
    pub fn stuck(&self, what: &str) -> Option<(usize, String)> {
        let rank = self.first()?;
        let (came, expected) = (self.arrived.len() + self.absent, self.expected);
        Some((rank, format!("{came} of {expected} threads have reached {what}")))
    }
}
