//! Runs random kernels before and after the passes for loops and checks. They must store and panic alike.

use fastrand::Rng;

use super::optimise;
use crate::optimise::{AFTER_CHECKS, COMBINE, THREAD};
use crate::testing::interpreter::{End, Thread, with_tight_lengths};
use crate::testing::{self, random};

const SEEDS: u64 = 60;
const LAUNCHES: usize = 16;
const STEPS: usize = 1500;

/// The LLVM passes that run on loops before our passes see them.
const SIMPLIFY: &str =
    "loop-mssa(licm,loop-rotate),correlated-propagation,loop(indvars),gvn,simplifycfg";

/// The passes in the order of the stage. A general entry skips `preconditions` and `narrowing`.
#[rustfmt::skip]
const PIPELINE: &[&str] = &[
    THREAD, "three_ways", "payloads", "filters", "zero_cases", "counters", "first_iterations", "loop(loop-rotate)",
    THREAD, "zero_cases", "counters", SIMPLIFY, "counters", COMBINE,
    "preconditions", AFTER_CHECKS, "counters", "whole_loops", "phases", "halves", "same_values", "version_loops", "narrowing",
    "assumptions", "defer_checks", "unroll", "merge_checks", "early_loads", "exits", "narrow_extremes",
];

/// Returns how many launches were compared.
fn compare(seed: u64, steps: &[&str]) -> usize {
    let [before, after] = [(); 2].map(|()| testing::device_module(&random::kernel(seed), "sm_80"));
    optimise(&before, &["mem2reg"]);
    let preconditions = optimise(&after, steps).preconditions;
    let [old, new] = [&before, &after].map(|device| device.module.get("test").unwrap());
    let (mut random, mut count) = (Rng::with_seed(seed), 0);
    let launches = (0..LAUNCHES)
        .flat_map(|_| with_tight_lengths(&before.module, old, random::launch(&mut random), STEPS));
    for launch in launches {
        let holds = |(precondition, _): &(Vec<_>, String)| {
            warpweft_image::holds(precondition, &mut vec![0; precondition.len()], |step| {
                launch.input(step)
            })
        };
        if preconditions.iter().all(holds) {
            let [expected, found] = [(&before, old), (&after, new)].map(|(device, function)| {
                let mut thread = Thread::new(&device.module, launch);
                (thread.run(function, 20 * STEPS, &mut |_, _| {}), thread.stores)
            });
            // LLVM may drop a store that a later one overwrites.
            let is_same = found.0 == expected.0 && found.1.last() == expected.1.last();
            // A deferred check panics only once its loop has ended, which may take many more steps.
            let is_known = !matches!(
                (&found.0, &expected.0),
                (End::Unknown(_), _) | (End::OutOfSteps, End::Panicked(..))
            );
            assert!(
                is_same || !is_known,
                "seed {seed}, {launch:?}: {found:?}, not {expected:?}\n{old}\n{new}"
            );
            count += usize::from(is_known);
        }
    }
    count
}

fn compare_all(steps: &[&str]) {
    let seeds = testing::seeds(SEEDS);
    let count: usize = seeds.clone().map(|seed| compare(seed, steps)).sum();
    assert!(count >= 5 * seeds.count(), "only {count} launches were compared");
}

#[test]
fn a_fast_entry_does_what_its_kernel_did_in_each_launch_that_it_admits() {
    compare_all(PIPELINE);
}

#[test]
fn a_general_entry_does_what_its_kernel_did_in_every_launch() {
    compare_all(&Vec::from_iter(
        PIPELINE.iter().copied().filter(|step| !super::STEPS.contains(step)),
    ));
}
