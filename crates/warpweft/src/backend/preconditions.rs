//! Decides whether a launch meets the preconditions of a fast entry.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;
use warpweft_image::Step;

use crate::abi::Shape;

/// The offset and size of an integer in a launch's argument bytes.
pub(crate) type Place = (usize, usize);

/// An entry's preconditions, with a cache of the last launch that met them, since most launches repeat
/// it.
pub(crate) struct Preconditions {
    all: &'static [Vec<Step>],
    /// The offset of each argument.
    starts: Vec<usize>,
    /// The cached launch's grid and block size along each axis. Zero matches no real launch.
    sizes: [AtomicU64; 3],
    /// The integers that the preconditions read, each with its value in the cached launch.
    integers: Vec<(Place, AtomicU64)>,
    /// A sequence lock for the cache: odd while a writer is changing it.
    version: AtomicU64,
}

impl Preconditions {
    pub fn new(all: &'static [Vec<Step>], starts: Vec<usize>) -> Preconditions {
        let places = all.iter().flatten().filter_map(|&step| place(step, &starts));
        let integers =
            BTreeSet::from_iter(places).into_iter().map(|place| (place, 0.into())).collect();
        Preconditions { all, starts, sizes: Default::default(), integers, version: 0.into() }
    }

    /// The index of the first precondition that a launch does not meet.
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
        let input = |step| input(step, &self.starts, shape, argument);
        let mut numbers =
            SmallVec::<[i64; 256]>::from_elem(0, self.all.iter().map(Vec::len).max()?);
        let unmet = self
            .all
            .iter()
            .position(|precondition| !warpweft_image::holds(precondition, &mut numbers, input));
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

    /// Calls `visit` with each cached word and its value in this launch, until `visit` returns false.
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

/// The value of a step that reads a launch. `starts` has the offset of each argument.
#[inline]
pub(super) fn input(
    step: Step,
    starts: &[usize],
    shape: &Shape,
    argument: &dyn Fn(Place) -> u64,
) -> u64 {
    match step {
        Step::BlockSize(axis) => shape.block[usize::from(axis)].into(),
        Step::GridSize(axis) => shape.grid[usize::from(axis)].into(),
        _ => place(step, starts).map_or(0, argument),
    }
}

#[inline]
fn place(step: Step, starts: &[usize]) -> Option<Place> {
    let Step::Argument { param, offset, size } = step else { return None };
    Some((starts[usize::from(param)] + usize::from(offset), size.into()))
}
