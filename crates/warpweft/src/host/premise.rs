//! Deciding whether a premise holds for every thread of a launch, by interval arithmetic.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;
use warpweft_image::{Operation, Step};

use super::backend::Shape;

/// The numbers from `least` to `most`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Range {
    least: u64,
    most: u64,
}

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
            Step::Apply(operation, a, b, bits) => apply(operation, of(a), of(b), bits.into()),
            Step::Require(step) if of(step).least > 0 => of(step),
            _ => return false,
        };
        ranges.push(range);
    }
    true
}

impl Range {
    fn only(number: u64) -> Range {
        Range { least: number, most: number }
    }

    fn exact(self) -> Option<u64> {
        (self.least == self.most).then_some(self.least)
    }
}

fn apply(operation: Operation, a: Range, b: Range, bits: u32) -> Range {
    let all = u64::MAX >> (64 - bits);
    let range = |least, most| Range { least, most };
    // Numbers keep their order unless some wrap more often than others.
    let wrapped = |least: u128, most: u128| match least >> bits == most >> bits {
        true => range(least as u64 & all, most as u64 & all),
        false => range(0, all),
    };
    let [a0, a1, b0, b1] = [a.least, a.most, b.least, b.most].map(u128::from);
    match (operation, a.exact(), b.exact()) {
        (Operation::Add, ..) => wrapped(a0 + b0, a1 + b1),
        (Operation::Sub, ..) => wrapped((1 << 64) + a0 - b1, (1 << 64) + a1 - b0),
        (Operation::Mul, ..) => wrapped(a0 * b0, a1 * b1),
        (Operation::Div, ..) => range(a.least / b.most.max(1), a.most / b.least.max(1)),
        (Operation::Rem, Some(a), Some(b)) => Range::only(a % b.max(1)),
        (Operation::Rem, ..) if a.most < b.least => a,
        (Operation::Rem, ..) => range(0, a.most.min(b.most.saturating_sub(1))),
        (Operation::And, Some(a), Some(b)) => Range::only(a & b),
        (Operation::And, _, Some(mask)) if mask.trailing_ones() >= width(a.most) => a,
        (Operation::And, ..) => range(0, a.most.min(b.most)),
        (Operation::Or, Some(a), Some(b)) => Range::only(a | b),
        (Operation::Or, ..) => {
            let ones = ((1u128 << width(a.most | b.most)) - 1) as u64;
            range(a.least.max(b.least), a.most.saturating_add(b.most).min(ones))
        }
        (Operation::Min, ..) => range(a.least.min(b.least), a.most.min(b.most)),
        (Operation::Max, ..) => range(a.least.max(b.least), a.most.max(b.most)),
        (Operation::Below, ..) => range((a.most < b.least).into(), (a.least < b.most).into()),
        (Operation::Between, ..) => range(a.least.min(b.least), a.most.max(b.most)),
        (Operation::Except, None, Some(b)) => {
            range(a.least + u64::from(a.least == b), a.most - u64::from(a.most == b))
        }
        (Operation::Except, ..) => a,
        _ => range(0, all),
    }
}

/// How many bits a number takes.
fn width(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

#[cfg(test)]
mod tests {
    use Operation::*;

    use super::*;

    /// What each operation may give for two numbers.
    fn results(operation: Operation, a: u64, b: u64, all: u64) -> Vec<u64> {
        vec![match operation {
            Add => a.wrapping_add(b) & all,
            Sub => a.wrapping_sub(b) & all,
            Mul => a.wrapping_mul(b) & all,
            Div => a / b.max(1),
            Rem => a % b.max(1),
            And => a & b,
            Or => a | b,
            Min => a.min(b),
            Max => a.max(b),
            Below => (a < b).into(),
            Between => return vec![a, b, a.midpoint(b)],
            Except if a == b => return Vec::new(),
            _ => a,
        }]
    }

    #[test]
    fn a_range_holds_every_result_of_its_operation() {
        for (bits, edges) in [(3, vec![0..=7]), (64, vec![0..=2, u64::MAX - 2..=u64::MAX])] {
            let numbers: Vec<u64> = edges.into_iter().flatten().collect();
            let runs: Vec<_> = (1..=numbers.len()).flat_map(|len| numbers.windows(len)).collect();
            let range = |run: &[u64]| Range { least: run[0], most: run[run.len() - 1] };
            for operation in [Add, Sub, Mul, Div, Rem, And, Or, Min, Max, Below, Between, Except] {
                for (a, b) in runs.iter().flat_map(|a| runs.iter().map(move |b| (a, b))) {
                    let Range { least, most } = apply(operation, range(a), range(b), bits);
                    let pairs = a.iter().flat_map(|&a| b.iter().map(move |&b| (a, b)));
                    let all = u64::MAX >> (64 - bits);
                    for result in pairs.flat_map(|(a, b)| results(operation, a, b, all)) {
                        assert!((least..=most).contains(&result), "{operation:?} {a:?} {b:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_range_is_tight_where_nothing_wraps_or_everything_does() {
        let (indices, minus_one) = (Range { least: 1, most: 99 }, Range::only(u64::MAX));
        assert_eq!(apply(Add, indices, minus_one, 64), Range { least: 0, most: 98 });
        assert_eq!(apply(Mul, indices, Range::only(4), 32), Range { least: 4, most: 396 });
        assert_eq!(apply(Except, indices, Range::only(99), 32), Range { least: 1, most: 98 });
        assert_eq!(apply(Below, indices, Range::only(100), 1), Range::only(1));
    }
}
