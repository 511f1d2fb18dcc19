//! Decides whether strided arrays share memory.
//!
//! Comparing their extents is not enough, since two columns of one matrix interleave without touching. The exact
//! question is whether a sum of bounded multiples of the strides can reach a given number. That is hard in general, but
//! for the layouts that slicing gives, a search from the largest stride down has only a few branches.

use std::fmt;

use smallvec::SmallVec;

use super::strides::Strides;
use crate::error::{Result, ensure};

/// The search gives up after this many steps.
const MAX_STEPS: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Overlap {
    No,
    Yes,
    /// The search gave up.
    Unknown,
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Overlap::No => "does not overlap",
            Overlap::Yes => "overlaps",
            Overlap::Unknown => "has such irregular strides that it may overlap",
        })
    }
}

/// The multiples of `step` from zero to `most` times it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    step: u128,
    most: u128,
}

type Terms = SmallVec<[Term; 4]>;

fn reach(terms: &[Term]) -> u128 {
    terms.iter().map(|term| term.step * term.most).sum()
}

/// The bytes of an array, whatever the order and direction of its axes.
pub(super) struct Layout {
    lowest: u128,
    /// The size of an element, or zero if the array has no bytes.
    element: u128,
    /// A term for each axis of more than one element, in bytes, from the shortest stride up.
    axes: Terms,
}

impl Layout {
    /// `lowest` is the address of the lowest element, and `element` its size.
    pub fn new<const N: usize>(lowest: usize, element: usize, strides: &Strides<N>) -> Layout {
        let element = if strides.len() == 0 { 0 } else { element as u128 };
        let axes =
            strides.shape.iter().zip(strides.strides).filter(|&(&size, _)| size > 1 && element > 0);
        let term = |(&size, stride): (&usize, isize)| Term {
            step: stride.unsigned_abs() as u128 * element,
            most: size as u128 - 1,
        };
        let mut axes: Terms = axes.map(term).collect();
        axes.sort_unstable();
        Layout { lowest: lowest as u128, element, axes }
    }

    pub fn may_have_gaps(&self) -> bool {
        (0..self.axes.len())
            .any(|axis| self.axes[axis].step > reach(&self.axes[..axis]) + self.element)
    }

    /// Fails if two indices lead to one element.
    pub fn require_distinct(&self, name: impl fmt::Display) -> Result<()> {
        let overlap = self.overlap_with_itself();
        ensure!(overlap == Overlap::No, InvalidInput, "{name} is written, and {overlap} itself");
        Ok(())
    }

    /// Of two indices that meet, one is the greater along the last axis on which they differ. The axes before that one
    /// must make up the distance, and each can differ in either direction.
    fn overlap_with_itself(&self) -> Overlap {
        let mut overlaps = self.axes.iter().enumerate().map(|(axis, last)| {
            let before = &self.axes[..axis];
            let Some(target) = reach(before).checked_sub(last.step) else { return Overlap::No };
            let both_ways = before.iter().map(|term| Term { most: 2 * term.most, ..*term });
            solve(both_ways.chain([Term { most: last.most - 1, ..*last }]).collect(), target)
        });
        overlaps.find(|&overlap| overlap != Overlap::No).unwrap_or(Overlap::No)
    }

    /// A shared byte lies some way above this array's first byte, and some way below the other's last. Those two
    /// distances add up to the one between the two ends.
    pub fn overlap(&self, other: &Layout) -> Overlap {
        let end = |layout: &Layout| layout.lowest + reach(&layout.axes) + layout.element;
        if self.element == 0
            || other.element == 0
            || end(self) <= other.lowest
            || end(other) <= self.lowest
        {
            return Overlap::No;
        }
        let within_elements = Term { step: 1, most: self.element + other.element - 2 };
        let terms = self.axes.iter().chain(&other.axes).copied().chain([within_elements]);
        solve(terms.collect(), end(other) - 1 - self.lowest)
    }
}

/// Whether one multiple from each term can add up to `target`.
fn solve(mut terms: Terms, target: u128) -> Overlap {
    terms.retain(|term| term.step > 0 && term.most > 0);
    terms.sort_unstable();
    // A term whose steps a finer one fills is more of that one.
    terms.dedup_by(|coarse, fine| {
        let is_filled = coarse.step % fine.step == 0 && coarse.step <= fine.step * (fine.most + 1);
        fine.most += if is_filled { coarse.most * (coarse.step / fine.step) } else { 0 };
        is_filled
    });
    search(&terms, target, &mut { MAX_STEPS })
}

fn search(terms: &[Term], target: u128, steps: &mut usize) -> Overlap {
    let Some((largest, rest)) = terms.split_last() else {
        return if target == 0 { Overlap::Yes } else { Overlap::No };
    };
    // The terms from any one up give multiples of their common divisor, and leave the remainder to the others.
    let mut divisor = 0;
    for (index, term) in terms.iter().enumerate().rev() {
        divisor = greatest_common_divisor(divisor, term.step);
        if target % divisor > reach(&terms[..index]) {
            return Overlap::No;
        }
    }
    let least = target.saturating_sub(reach(rest)).div_ceil(largest.step);
    for count in least..=largest.most.min(target / largest.step) {
        let Some(left) = steps.checked_sub(1) else { return Overlap::Unknown };
        *steps = left;
        match search(rest, target - count * largest.step, steps) {
            Overlap::No => {}
            found => return found,
        }
    }
    Overlap::No
}

fn greatest_common_divisor(first: u128, second: u128) -> u128 {
    if second == 0 { first } else { greatest_common_divisor(second, first % second) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// A small array, and the address of each byte of each of its elements.
    fn random(rng: &mut fastrand::Rng) -> (Layout, Vec<usize>) {
        let shape = [(); 3].map(|()| if rng.u8(..30) == 0 { 0 } else { rng.usize(1..5) });
        let strides = Strides::any(shape, [(); 3].map(|()| rng.isize(-14..15))).unwrap();
        let element = 1 << rng.u8(..3);
        let lowest = rng.usize(..24) * element;
        let bytes = strides
            .places()
            .flat_map(|place| (0..element).map(move |byte| lowest + place * element + byte));
        (Layout::new(lowest, element, &strides), bytes.collect())
    }

    #[test]
    fn overlaps_are_those_that_listing_the_bytes_finds() {
        let mut rng = fastrand::Rng::with_seed(21);
        let answer = |overlaps| if overlaps { Overlap::Yes } else { Overlap::No };
        for _ in 0..20_000 {
            let ((first, listed), (second, others)) = (random(&mut rng), random(&mut rng));
            let bytes = BTreeSet::from_iter(&listed);
            assert_eq!(first.overlap_with_itself(), answer(bytes.len() < listed.len()));
            assert_eq!(
                first.overlap(&second),
                answer(others.iter().any(|byte| bytes.contains(byte)))
            );
            let extent = bytes.last().map_or(0, |&&last| last + 1 - first.lowest as usize);
            assert!(first.may_have_gaps() || extent == bytes.len());
        }
    }

    #[test]
    fn large_interleaved_arrays_are_told_apart() {
        let layout = |first: usize, shape, strides| {
            Layout::new(4 * first, 4, &Strides::<2>::any(shape, strides).unwrap())
        };
        let rows = 1 << 30;
        let halves = [0, 500].map(|first| layout(first, [rows, 500], [1000, 1]));
        assert_eq!(halves[0].overlap(&halves[1]), Overlap::No);
        assert_eq!(halves[0].overlap(&layout(499, [rows, 500], [1000, 1])), Overlap::Yes);
        assert_eq!(
            layout(0, [1, rows], [0, 4]).overlap(&layout(1, [1, rows], [0, 6])),
            Overlap::No
        );
        assert_eq!(
            layout(0, [1, rows], [0, 4]).overlap(&layout(2, [1, rows], [0, 6])),
            Overlap::Yes
        );
    }
}
