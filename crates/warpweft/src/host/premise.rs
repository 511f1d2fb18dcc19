//! Deciding whether a premise holds for every thread of a launch, by interval arithmetic.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;
use warpweft_image::Step;

use super::backend::Shape;
use super::ranges::Range;

/// Where an integer is among a launch's arguments: its offset and its size.
pub(super) type Place = (usize, usize);

/// An entry's premises. Most launches are like the last one that met them, which is kept.
pub(crate) struct Premises {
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

impl Premises {
    pub fn new(all: &'static [Vec<Step>], starts: Vec<usize>) -> Premises {
        let places = all.iter().flatten().filter_map(|&step| place(step, &starts));
        let integers = BTreeSet::from_iter(places).into_iter().map(|it| (it, 0.into())).collect();
        Premises { all, starts, sizes: Default::default(), integers, version: 0.into() }
    }

    #[inline(always)]
    pub(super) fn hold(&self, shape: &Shape, argument: impl Fn(Place) -> u64) -> bool {
        let version = self.version.load(Acquire);
        let is_same = version.is_multiple_of(2)
            && self.key(shape, &argument, |kept, word| kept.load(Acquire) == word);
        is_same && self.version.load(Acquire) == version || self.decide(shape, &argument)
    }

    #[cold]
    fn decide(&self, shape: &Shape, argument: &dyn Fn(Place) -> u64) -> bool {
        let read = |step| place(step, &self.starts).map(argument);
        let hold = self.all.iter().all(|premise| holds(premise, shape, read));
        let version = self.version.load(Relaxed) & !1;
        if hold && self.version.compare_exchange(version, version + 1, Acquire, Relaxed).is_ok() {
            self.key(shape, argument, |kept, word| {
                kept.store(word, Release);
                true
            });
            self.version.store(version + 2, Release);
        }
        hold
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

fn holds(premise: &[Step], shape: &Shape, argument: impl Fn(Step) -> Option<u64>) -> bool {
    let mut ranges = SmallVec::<[Range; warpweft_image::MAX_STEPS]>::new();
    for &step in premise {
        let of = |step: u16| ranges[usize::from(step)];
        let range = match step {
            Step::Constant(number) => Range::only(number),
            _ if let Some(number) = argument(step) => Range::only(number),
            Step::BlockSize(axis) => Range::only(shape.block[usize::from(axis)].into()),
            Step::GridSize(axis) => Range::only(shape.grid[usize::from(axis)].into()),
            Step::Apply(operation, a, b, bits) => {
                Range::apply(operation, of(a), of(b), bits.into())
            }
            Step::Require(step) if of(step).excludes_zero() => of(step),
            _ => return false,
        };
        ranges.push(range);
    }
    true
}
