//! Matches one rank's calls with those of the others.
//!
//! A rank's calls run in order, and an operation may wait until its other side has started. So between two ranks, only one
//! can have operations that are still unmatched: if both had, each would wait for the other. And a call's operations must
//! all be matched before any of a later call's.

use std::collections::VecDeque;

use super::call::{Operation, Signature};
use crate::error::{Error, Result, error};

/// An operation, and the number of its call among those of its rank, from 1.
struct Entry {
    number: u64,
    signature: Signature,
}

/// The unmatched operations between this rank and one other.
#[derive(Default)]
struct Pair {
    unmatched: VecDeque<Entry>,
    /// Whether they are this rank's.
    is_own: bool,
    has_left: bool,
    has_mismatch: bool,
}

pub(super) struct Ledger {
    rank: usize,
    pairs: Vec<Pair>,
    /// The first of this rank's calls that can never be matched.
    first_refused: u64,
}

impl Ledger {
    pub fn new(rank: usize, size: usize) -> Ledger {
        Ledger {
            rank,
            pairs: (0..size).map(|_| Pair::default()).collect(),
            first_refused: u64::MAX,
        }
    }

    /// Enters a call that `caller` has made, which may be this rank.
    pub fn add(&mut self, caller: usize, number: u64, parts: &[Signature]) -> Result<()> {
        let (rank, mut result) = (self.rank, Ok(()));
        let peers = if caller == rank { 0..self.pairs.len() } else { caller..caller + 1 };
        for peer in peers.filter(|&peer| peer != rank) {
            let callee = if caller == rank { peer } else { rank };
            let parts = parts.iter().filter(|part| part.involves(callee));
            let entries =
                Vec::from_iter(parts.map(|part| Entry { number, signature: part.clone() }));
            if !entries.is_empty() {
                result = result.and(self.add_between(peer, caller == rank, entries));
            }
        }
        result
    }

    fn add_between(&mut self, peer: usize, is_own: bool, entries: Vec<Entry>) -> Result<()> {
        let (rank, number, pair) = (self.rank, entries[0].number, &mut self.pairs[peer]);
        if pair.has_mismatch {
            self.first_refused = self.first_refused.min(if is_own { number } else { u64::MAX });
            return Ok(());
        }
        if pair.is_own == is_own || pair.unmatched.is_empty() {
            pair.is_own = is_own;
            pair.unmatched.extend(entries);
            return self.require_present(peer);
        }
        let first_waiting = pair.unmatched[0].number;
        let Some([new, old]) = pair.settle(entries) else {
            return self.require_present(peer);
        };
        pair.has_mismatch = true;
        self.first_refused = self.first_refused.min(if is_own { number } else { first_waiting });
        let (own, other) = if is_own { (new, old) } else { (old, new) };
        let mut sides = [(rank, own), (peer, other)];
        sides.sort_by_key(|(rank, _)| *rank);
        Err(mismatch(sides))
    }

    /// Notes that a rank will make no more calls.
    pub fn leave(&mut self, peer: usize) -> Result<()> {
        self.pairs[peer].has_left = true;
        self.require_present(peer)
    }

    fn require_present(&self, peer: usize) -> Result<()> {
        let pair = &self.pairs[peer];
        match pair.unmatched.front().filter(|_| pair.is_own && pair.has_left) {
            Some(Entry { number, signature }) => Err(error!(
                RankFailed,
                "rank {peer} left the communicator without matching call {number} of rank {}, which is {signature}",
                self.rank
            )),
            None => Ok(()),
        }
    }

    /// This rank's unmatched operations in its calls up to `number`, each with the rank that it waits for.
    fn waiting(&self, number: u64) -> impl Iterator<Item = (usize, &Entry)> {
        let pairs = self.pairs.iter().enumerate().filter(|(_, pair)| pair.is_own);
        pairs.flat_map(move |(peer, pair)| {
            pair.unmatched
                .iter()
                .take_while(move |entry| entry.number <= number)
                .map(move |entry| (peer, entry))
        })
    }

    /// Whether the other ranks have matched this rank's calls up to `number`, which have been entered.
    pub fn is_matched(&self, number: u64) -> bool {
        number < self.first_refused && self.waiting(number).next().is_none()
    }

    /// Whether one of this rank's calls up to `number` receives from `peer` what that has not been seen to send.
    pub fn awaits_send(&self, peer: usize, number: u64) -> bool {
        let Pair { unmatched, is_own, .. } = &self.pairs[peer];
        let mut entries = unmatched.iter().take_while(|entry| *is_own && entry.number <= number);
        entries.any(|entry| matches!(entry.signature.operation, Operation::Receive { .. }))
    }

    /// Whether this rank has made a call that `peer` has yet to match.
    pub fn awaits(&self, peer: usize) -> bool {
        self.pairs[peer].is_own && !self.pairs[peer].unmatched.is_empty()
    }

    /// Says what the call with this number waits for.
    pub fn describe_wait(&self, number: u64) -> String {
        match self.waiting(number).min_by_key(|(_, entry)| entry.number) {
            Some((peer, Entry { number, signature })) => {
                format!("rank {peer} to match its call {number}, which is {signature}")
            }
            None => format!(
                "its call {number} to finish; the ranks have made that call, but one has not run the work before it"
            ),
        }
    }
}

impl Pair {
    /// Matches one call's `entries` with the other side's. Returns one of each if the two cannot both be right.
    fn settle(&mut self, entries: Vec<Entry>) -> Option<[Entry; 2]> {
        let (mut rest, mut furthest) = (VecDeque::new(), None::<(u64, Entry)>);
        for new in entries {
            let index =
                self.unmatched.iter().position(|old| old.signature.pairs_with(&new.signature));
            match index.and_then(|index| self.unmatched.remove(index)) {
                None => rest.push_back(new),
                Some(old)
                    if !old.signature.agrees_with(&new.signature)
                        || old.signature.capture != new.signature.capture =>
                {
                    return Some([new, old]);
                }
                Some(old) if furthest.as_ref().is_none_or(|(number, _)| *number < old.number) => {
                    furthest = Some((old.number, new))
                }
                Some(_) => {}
            }
        }
        let Some(old) = self.unmatched.pop_front() else {
            (self.unmatched, self.is_own) = (rest, !self.is_own);
            return None;
        };
        let overtaking = furthest.filter(|(number, _)| old.number < *number).map(|(_, new)| new);
        match rest.pop_front().or(overtaking) {
            Some(new) => Some([new, old]),
            None => {
                self.unmatched.push_front(old);
                None
            }
        }
    }
}

fn mismatch(sides: [(usize, Entry); 2]) -> Error {
    let [(a, first), (b, second)] = sides;
    let are_transfers =
        [&first, &second].iter().all(|entry| entry.signature.operation.peer().is_some());
    let are_paired = first.signature.pairs_with(&second.signature);
    let advice = match [first.signature.capture, second.signature.capture] {
        _ if are_transfers && !are_paired => {
            "; each waits for the other, so put both directions in one `group`"
        }
        _ if !are_paired || !first.signature.agrees_with(&second.signature) => "",
        [Some(_), None] | [None, Some(_)] => {
            "; only one of them is in a graph, and ranks must capture the same calls"
        }
        [Some(first), Some(second)] if first != second => {
            "; they are from different captures, and ranks must capture the same calls in the same order"
        }
        _ => "",
    };
    error!(
        Mismatch,
        "the calls of rank {a} and rank {b} do not match: call {} of rank {a} is {}, and call {} of rank {b} is {}{advice}",
        first.number,
        first.signature,
        second.number,
        second.signature
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Enters the calls of ranks 0 and 1 in rank 0's ledger, in both orders, and returns whether they all match.
    /// A call is a word, in which `s` sends, `r` receives and `c` is a collective.
    fn matches(calls: [&str; 2]) -> Option<bool> {
        let [first, second] = [[0, 1], [1, 0]].map(|order| {
            let mut ledger = Ledger::new(0, 2);
            for rank in order {
                for (call, number) in calls[rank].split(' ').zip(1..) {
                    let operation = |letter| match letter {
                        's' => Operation::Send { to: 1 - rank },
                        'r' => Operation::Receive { from: 1 - rank },
                        _ => Operation::AllGather,
                    };
                    let parts = Vec::from_iter(
                        call.chars().map(|letter| Signature::new::<u8>(operation(letter), 1)),
                    );
                    ledger.add(rank, number, &parts).ok()?;
                }
            }
            Some(ledger.is_matched(calls[0].split(' ').count() as u64))
        });
        assert_eq!(first, second, "{calls:?}");
        first
    }

    #[test]
    fn calls_match_unless_they_would_wait_for_each_other() {
        for calls in [
            ["c c", "c c"],
            ["s r", "r s"],
            ["sr", "sr"],
            ["sr", "s r"],
            ["sr", "r s"],
            ["s s c", "rr c"],
        ] {
            assert_eq!(matches(calls), Some(true), "{calls:?}");
        }
        for calls in [["c c", "c"], ["sr", "r"]] {
            assert_eq!(matches(calls), Some(false), "{calls:?}");
        }
        for calls in [["s r", "s r"], ["r s", "r s"], ["c s", "r c"], ["s c", "c"], ["sr", "r c s"]]
        {
            assert_eq!(matches(calls), None, "{calls:?}");
        }
    }
}
