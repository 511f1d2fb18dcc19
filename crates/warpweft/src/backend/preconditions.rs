//! Deciding whether a launch meets the premises of a fast entry.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;
use warpweft_image::Step;

use crate::abi::Shape;

/// Where an integer is among a launch's arguments: its offset and its size.
pub(crate) type Place = (usize, usize);

/// An entry's premises. Most launches are like the last one that met them, which is kept.
pub(crate) struct Preconditions {
    all: &'static [Vec<Step>],
    /// The offset of each argument.
    starts: Vec<usize>,
    /// That launch's grid and block, for each axis. No real launch's are zero.
    sizes: [AtomicU64; 3],
    /// The integers that the premises read, each with its value in that launch.
    integers: Vec<(Place, AtomicU64)>,
    /// Counts up before and after those change, so that readers need no lock.
    version: AtomicU64,
}

impl Preconditions {
    pub fn new(all: &'static [Vec<Step>], starts: Vec<usize>) -> Preconditions {
        let places = all.iter().flatten().filter_map(|&step| place(step, &starts));
        let integers = BTreeSet::from_iter(places).into_iter().map(|it| (it, 0.into())).collect();
        Preconditions { all, starts, sizes: Default::default(), integers, version: 0.into() }
    }

    /// The index of a premise that a launch does not meet.
    #[inline(always)]
    pub(crate) fn unmet(&self, shape: &Shape, argument: impl Fn(Place) -> u64) -> Option<usize> {
        let version = self.version.load(Acquire);
        let is_same = version.is_multiple_of(2)
            && self.key(shape, &argument, |kept, word| kept.load(Acquire) == word);
        if is_same && self.version.load(Acquire) == version {
            None
        } else {
            self.decide(shape, &argument)
        }
    }

    #[cold]
    fn decide(&self, shape: &Shape, argument: &dyn Fn(Place) -> u64) -> Option<usize> {
        let input = |step| match step {
            Step::BlockSize(axis) => shape.block[usize::from(axis)].into(),
            Step::GridSize(axis) => shape.grid[usize::from(axis)].into(),
            _ => place(step, &self.starts).map_or(0, argument),
        };
        let mut numbers =
            SmallVec::<[i64; 256]>::from_elem(0, self.all.iter().map(Vec::len).max()?);
        let unmet = self
            .all
            .iter()
            .position(|premise| !warpweft_image::holds(premise, &mut numbers, input));
        let version = self.version.load(Relaxed) & !1;
        if unmet.is_none()
            && self.version.compare_exchange(version, version + 1, Acquire, Relaxed).is_ok()
        {
            self.key(shape, argument, |kept, word| {
                kept.store(word, Release);
                true
            });
            self.version.store(version + 2, Release);
        }
        unmet
    }

    /// Visits all that the answer depends on, each word with where it is kept, until `visit` says no.
    #[inline(always)]
    fn key(
        &self,
        shape: &Shape,
        argument: impl Fn(Place) -> u64,
        visit: impl Fn(&AtomicU64, u64) -> bool,
    ) -> bool {
        for (place, kept) in &self.integers {
            if !visit(kept, argument(*place)) {
                return false;
            }
        }
        let axis = |axis: usize| {
            visit(
                &self.sizes[axis],
                u64::from(shape.grid[axis]) << 32 | u64::from(shape.block[axis]),
            )
        };
        axis(0) && axis(1) && axis(2)
    }
}

fn place(step: Step, starts: &[usize]) -> Option<Place> {
    let Step::Argument { param, offset, size } = step else { return None };
    Some((starts[usize::from(param)] + usize::from(offset), size.into()))
}
