//! Finds ranks whose calls wait for each other in a cycle, which no pair of ranks can see.
//!
//! On a GPU, an operation may block until its other side has started, and a rank starts a call only after the one before it.
//! This plays all ranks' calls by those rules, as they are made, so that the CPU refuses what could hang there.

use std::collections::VecDeque;

use super::call::Signature;
use crate::error::{Result, error};

/// A call, with each of its operations that has yet to meet its other side, and the rank of that side.
struct Waiting {
    number: u64,
    sides: Vec<(usize, Signature)>,
}

/// For each rank, the calls that cannot finish yet. Only the first of them has started.
#[derive(Default)]
pub(super) struct Schedule(Vec<VecDeque<Waiting>>);

impl Schedule {
    pub fn new(size: usize) -> Schedule {
        Schedule((0..size).map(|_| VecDeque::new()).collect())
    }

    /// Enters a call of `rank`. It is an error if some calls can then never finish.
    pub fn add(&mut self, rank: usize, number: u64, parts: &[Signature]) -> Result<()> {
        let peers = (0..self.0.len()).filter(|&peer| peer != rank);
        let sides = peers.flat_map(|peer| {
            let parts = parts.iter().filter(move |part| part.involves(peer));
            parts.map(move |part| (peer, part.clone()))
        });
        self.0[rank].push_back(Waiting { number, sides: sides.collect() });
        if self.0[rank].len() > 1 {
            return Ok(());
        }
        let mut starting = vec![rank];
        while let Some(rank) = starting.pop() {
            self.start(rank, &mut starting);
        }
        let mut is_cleared = vec![false; self.0.len()];
        (0..self.0.len()).try_for_each(|rank| self.require_no_cycle(rank, &mut is_cleared))
    }

    /// Lets the first call of `rank` meet those of the others. A rank whose call finishes is added to `starting`.
    fn start(&mut self, rank: usize, starting: &mut Vec<usize>) {
        let Some(mut call) = self.0[rank].pop_front() else { return };
        call.sides.retain(|(peer, own)| {
            let Some(other) = self.0[*peer].front_mut() else { return true };
            let is_other_side =
                |(to, side): &(usize, Signature)| *to == rank && side.pairs_with(own);
            let Some(index) = other.sides.iter().position(is_other_side) else { return true };
            other.sides.remove(index);
            if other.sides.is_empty() {
                self.0[*peer].pop_front();
                starting.push(*peer);
            }
            false
        });
        match call.sides.is_empty() {
            true => starting.push(rank),
            false => self.0[rank].push_front(call),
        }
    }

    /// Searches depth first from `first`. A rank is cleared once it is known to lead to no cycle.
    fn require_no_cycle(&self, first: usize, is_cleared: &mut [bool]) -> Result<()> {
        // Each step is a rank, and the index of the side that it waits for.
        let mut path = vec![(first, 0)];
        while let Some(&(rank, index)) = path.last() {
            let call = self.0[rank].front().filter(|_| !is_cleared[rank]);
            match call.and_then(|call| call.sides.get(index)) {
                None => {
                    is_cleared[rank] = true;
                    path.pop();
                }
                Some(&(peer, _)) if is_cleared[peer] => {
                    path.pop();
                    path.push((rank, index + 1));
                }
                Some(&(peer, _)) => match path.iter().position(|&(rank, _)| rank == peer) {
                    None => path.push((peer, 0)),
                    Some(start) => {
                        return Err(error!(
                            Mismatch,
                            "the ranks wait for each other in a ring: {}; put the sends and the receives in one `group`",
                            self.describe(&path[start..])
                        ));
                    }
                },
            }
        }
        Ok(())
    }

    fn describe(&self, steps: &[(usize, usize)]) -> String {
        let step = |&(rank, index): &(usize, usize)| {
            let Waiting { number, sides } = &self.0[rank][0];
            format!("call {number} of rank {rank} is {}", sides[index].1)
        };
        Vec::from_iter(steps.iter().map(step)).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranks::call::Operation;

    /// Whether the calls of three ranks all finish, in whichever order the ranks make them. A call is a word, in which `s`
    /// sends to the next rank, `r` receives from the previous one, and `c` is a collective.
    fn finishes(calls: [&str; 3]) -> bool {
        let outcomes = [[0, 1, 2], [2, 1, 0], [1, 0, 2], [1, 2, 0]].map(|order| {
            let mut schedule = Schedule::new(3);
            for rank in order {
                let operation = |letter| match letter {
                    's' => Operation::Send { to: (rank + 1) % 3 },
                    'r' => Operation::Receive { from: (rank + 2) % 3 },
                    _ => Operation::AllGather,
                };
                for (call, number) in calls[rank].split(' ').zip(1..) {
                    let parts =
                        call.chars().map(|letter| Signature::new::<u8>(operation(letter), 1));
                    if schedule.add(rank, number, &Vec::from_iter(parts)).is_err() {
                        return false;
                    }
                }
            }
            assert!(schedule.0.iter().all(VecDeque::is_empty), "{calls:?}");
            true
        });
        assert_eq!(outcomes, [outcomes[0]; 4], "{calls:?}");
        outcomes[0]
    }

    #[test]
    fn a_ring_finishes_only_if_some_rank_breaks_it() {
        assert!(finishes(["c sr c"; 3]));
        assert!(finishes(["s r c", "r s c", "s r c"]));
        assert!(finishes(["s r s r", "s r s r", "sr sr"]));
        assert!(finishes(["s s c", "rr ss c", "r r c"]));
        assert!(!finishes(["s r"; 3]));
        assert!(!finishes(["c r s"; 3]));
    }
}
