//! Compares what the analyses claim of random kernels with what those kernels do.
//!
//! Each test also counts the claims that it has checked, so that it cannot pass by claiming nothing.

use std::collections::HashMap;

use fastrand::Rng;
use warpweft_image::{Operation, Step};

use super::emit::{self, Emitter};
use super::{Conditions, Input, Ranges, Region};
use crate::analysis::checks::Check;
use crate::analysis::interval::Interval;
use crate::analysis::loops::{self, Loop};
use crate::analysis::polynomial::Atom;
use crate::analysis::trips;
use crate::analysis::values::{Values, width};
use crate::llvm::{Block, Value};
use crate::model::DeviceModule;
use crate::testing::interpreter::{End, Launch, Thread, with_tight_lengths};
use crate::testing::{self, random};

const SEEDS: u64 = 60;
const LAUNCHES: usize = 12;
const STEPS: usize = 800;

/// Passes that keep each operation as it was written, so that no value is poison.
const PLAIN: &str = "mem2reg,instsimplify,loop(loop-rotate),loop-simplify,lcssa";
/// Passes that produce LLVM's canonical forms.
const CANONICAL: &str = "sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm,loop-rotate),\
    instcombine<no-verify-fixpoint>,loop-simplify,lcssa";

struct Sample {
    seed: u64,
    device: DeviceModule,
    function: Value,
    loops: Vec<Loop>,
}

/// The kernel of each seed, after some of LLVM's passes.
fn samples(passes: &str) -> impl Iterator<Item = Sample> {
    testing::seeds(SEEDS).map(move |seed| {
        let device = testing::device_module(&random::kernel(seed), "sm_80");
        let function = device.module.get("test").unwrap();
        device.machine.run_on(function, passes).unwrap();
        Sample { seed, loops: loops::find(function), device, function }
    })
}

impl Sample {
    /// Runs the kernel on many launches. After each block, `is_right` says whether a claim about it holds, if
    /// one applies. Returns how many did.
    fn verify(&self, mut is_right: impl FnMut(&Launch, &Thread, Block) -> Option<bool>) -> usize {
        let (Sample { seed, function, .. }, module) = (self, &self.device.module);
        let (mut random, mut count) = (Rng::with_seed(*seed), 0);
        let launches = (0..LAUNCHES).flat_map(|_| {
            with_tight_lengths(module, *function, random::launch(&mut random), STEPS)
        });
        for launch in launches {
            let end = Thread::new(module, launch).run(*function, STEPS, &mut |thread, block| {
                let verdict = is_right(&launch, thread, block);
                let last = || block.terminator();
                assert!(
                    verdict != Some(false),
                    "seed {seed}, {launch:?}, at\n{}\n{function}",
                    last()
                );
                count += usize::from(verdict.is_some());
            });
            assert!(!matches!(end, End::Undefined(_)), "seed {seed}, {launch:?}: {end:?}");
        }
        count
    }

    /// The atoms for the kernel's integer parameters. Seeds differ in which they read as signed.
    fn arguments(&self, conditions: &mut Conditions) -> HashMap<Value, Atom> {
        let atom = |(value, param): (Value, u16)| {
            let (bits, is_signed) = (width(value)?, param > 0 && self.seed >> (param - 1) & 2 == 0);
            let input = Input::Launch(Step::Argument { param, offset: 0, size: (bits / 8) as u8 });
            Some((value, conditions.uniforms.input(input, Interval::of_type(bits, is_signed))))
        };
        self.function.params().into_iter().skip(1).zip(0..).filter_map(atom).collect()
    }
}

/// Computes conditions as the runtime does.
struct Evaluator<'a>(&'a Launch, &'a Thread<'a>);

impl Evaluator<'_> {
    fn meets(mut self, conditions: &Conditions) -> bool {
        emit::all(&mut self, &conditions.uniforms, conditions.all()) != 0
    }
}

impl Emitter for Evaluator<'_> {
    type Number = i64;

    fn constant(&mut self, number: i64) -> i64 {
        number
    }

    fn input(&mut self, input: Input, is_signed: bool) -> i64 {
        match input {
            Input::Value(value) => self.1.read(value, is_signed) as i64,
            Input::Launch(step @ Step::Argument { size, .. }) if is_signed => {
                self.apply(Operation::Add, [self.0.input(step) as i64, 0], 8 * size)
            }
            Input::Launch(step) => self.0.input(step) as i64,
        }
    }

    fn apply(&mut self, operation: Operation, operands: [i64; 2], bits: u8) -> i64 {
        let ([a, b], mut numbers) =
            (operands.map(|operand| Step::Constant(operand as u64)), [0; 3]);
        assert!(warpweft_image::holds(
            &[a, b, Step::Signed(operation, 0, 1, bits)],
            &mut numbers,
            |_| 0
        ));
        numbers[2]
    }
}

/// The checks in these blocks for which conditions are found, by their blocks.
fn proven(ranges: &mut Ranges, blocks: &[Block]) -> HashMap<Block, Check> {
    let prove = |&block: &Block| {
        let is_proven = |check: &Check| ranges.require(check.condition, check.passes, block);
        Some((block, Check::ending(block).filter(is_proven)?))
    };
    blocks.iter().filter_map(prove).collect()
}

fn passes(thread: &Thread, check: &Check) -> bool {
    thread.read(check.condition, false) == i128::from(check.passes)
}

fn assert_enough(claims: usize) {
    let seeds = testing::seeds(SEEDS).count();
    assert!(claims >= 5 * seeds, "only {claims} claims were tested on {seeds} kernels");
}

#[test]
fn a_check_passes_in_every_launch_that_meets_its_conditions() {
    let verify = |sample: Sample| {
        let mut conditions = Conditions::default();
        let arguments = sample.arguments(&mut conditions);
        let region = Region::Launch { arguments: &arguments, assumes_checks: false };
        let mut ranges = Ranges::new(sample.function, &sample.loops, region, &mut conditions);
        let checks = proven(&mut ranges, &loops::reverse_postorder(sample.function));
        let (conditions, mut is_met) = (conditions.pruned(), false);
        sample.verify(|launch, thread, block| {
            if block == sample.function.blocks()[0] {
                is_met = Evaluator(launch, thread).meets(&conditions);
            }
            checks.get(&block).filter(|_| is_met).map(|check| passes(thread, check))
        })
    };
    assert_enough(samples(PLAIN).chain(samples(CANONICAL)).map(verify).sum());
}

#[test]
fn a_check_passes_in_every_turn_of_a_loop_that_meets_its_conditions() {
    let verify = |sample: Sample| {
        let loop_ = sample.loops.iter().find(|loop_| loop_.is_innermost)?;
        let ((preheader, _), mut conditions) = (loop_.ends()?, Conditions::default());
        let loops = std::slice::from_ref(loop_);
        let mut ranges = Ranges::new(sample.function, loops, Region::Loop(loop_), &mut conditions);
        let checks = proven(&mut ranges, &loop_.blocks);
        let (forms, mut is_met) = ([conditions.likeliest(), conditions.pruned()], false);
        Some(sample.verify(|launch, thread, block| {
            if block == preheader {
                is_met = forms.iter().any(|form| Evaluator(launch, thread).meets(form));
            }
            checks.get(&block).filter(|_| is_met).map(|check| passes(thread, check))
        }))
    };
    assert_enough(samples(PLAIN).chain(samples(CANONICAL)).filter_map(verify).sum());
}

#[test]
fn a_value_lies_where_it_was_required_to() {
    let verify = |sample: Sample| {
        let within = [Interval::of_type(32, true), Interval::new(0, i32::MAX.into())]
            [sample.seed as usize % 2];
        let mut conditions = Conditions::default();
        let arguments = sample.arguments(&mut conditions);
        let region = Region::Launch { arguments: &arguments, assumes_checks: true };
        let mut ranges = Ranges::new(sample.function, &sample.loops, region, &mut conditions);
        let mut fitting = sample.function.instructions();
        fitting.retain(|&value| {
            width(value) == Some(64)
                && ranges.require_within(value, within, value.block(), usize::MAX)
        });
        let (conditions, mut is_met) = (conditions.pruned(), false);
        sample.verify(|launch, thread, block| {
            if block == sample.function.blocks()[0] {
                is_met = Evaluator(launch, thread).meets(&conditions);
            }
            let own = fitting.iter().filter(|value| is_met && value.block() == block);
            let fits = own.map(|&value| within.contains(Interval::only(thread.read(value, true))));
            fits.reduce(|all, one| all && one)
        })
    };
    assert_enough(samples(PLAIN).map(verify).sum());
}

#[test]
fn a_value_lies_in_the_interval_that_its_operands_give() {
    let verify = |sample: Sample| {
        let mut values = Values::default();
        sample.verify(|_, thread, block| {
            let integers = block.instructions().into_iter().filter(|&value| width(value).is_some());
            let fits = integers.flat_map(|value| {
                [true, false].map(|sign| {
                    values.of(value, sign).contains(Interval::only(thread.read(value, sign)))
                })
            });
            fits.reduce(|all, one| all && one)
        })
    };
    assert_enough(samples(PLAIN).map(verify).sum());
}

#[test]
fn a_loop_goes_round_no_more_often_than_was_counted() {
    let verify = |sample: Sample| {
        let count = |loop_: &Loop| {
            Some((
                loop_.ends()?.0,
                loop_.header,
                trips::unrolled(&sample.loops, loop_, &|_| true)?.trips,
                0,
            ))
        };
        let mut counted = Vec::from_iter(sample.loops.iter().filter_map(count));
        sample.verify(|_, _, block| {
            let mut verdict = None;
            for (preheader, header, most, iterations) in &mut counted {
                *iterations =
                    if block == *preheader { 0 } else { *iterations + u64::from(block == *header) };
                verdict = verdict.or((block == *header).then_some(iterations <= most));
            }
            verdict
        })
    };
    assert_enough(samples(PLAIN).map(verify).sum());
}
