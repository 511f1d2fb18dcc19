//! Unrolls short loops with constant counts completely, which LLVM does only for very short ones.
//!
//! An outer loop is unrolled only where that gives its inner loops constant counts too, as in a sorting
//! network. Otherwise it would only multiply their code.

use super::induction::Induction;
use super::loops::Loop;
use super::unroll::{is_plain_global, sources};
use super::{Passes, TIDY};
use crate::Error;
use crate::llvm::{Module, Opcode, Value};

/// The most instructions that a loop may become.
const BUDGET: u64 = 512;
/// The most iterations for a loop that loads from a buffer and stores.
const LONGEST_COPY: u64 = 8;
/// Unrolling an inner loop can make an outer one short enough, and the reverse.
const ROUNDS: usize = 3;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let module = &passes.program.module;
    for _ in 0..ROUNDS {
        let loops = passes.loops()?;
        let wanted = Vec::from_iter(
            loops.iter().filter(|of| !of.has_hint() && is_worth_it(module, of, &loops)),
        );
        if wanted.is_empty() || !passes.unroll_fully(&wanted)? {
            break;
        }
        passes.run(&format!("{TIDY},loop(indvars)"))?;
    }
    Ok(())
}

fn is_worth_it(module: &Module, of: &Loop, all: &[Loop]) -> bool {
    let is_counter = |value: &Value| value.is(Opcode::PHI) && value.block() == of.header;
    let follows_counter = |inner: &Loop| {
        let test = Induction::new(module, inner).and_then(|induction| induction.test());
        test.is_some_and(|test| {
            let ends = [sources(test.counter.start), sources(test.bound)].concat();
            let is_known = |value: &Value| {
                value.is_constant()
                    || value.is_instruction()
                        && of.contains(value.block())
                        && !value.is(Opcode::LOAD)
            };
            ends.iter().any(is_counter) && ends.iter().all(is_known)
        })
    };
    let trips = Induction::new(module, of).and_then(|induction| induction.trips());
    let mut inner =
        all.iter().filter(|inner| inner.header != of.header && of.contains(inner.header));
    // The addresses of a long copy would all be computed ahead, and held in registers.
    let has = |test: fn(Value) -> bool| of.instructions().any(test);
    let is_copy = has(|load| load.is(Opcode::LOAD) && is_plain_global(load))
        && has(|store| store.is(Opcode::STORE));
    let most = (BUDGET / of.instructions().count() as u64).min(if is_copy {
        LONGEST_COPY
    } else {
        u64::MAX
    });
    trips.is_some_and(|trips| trips <= most) && inner.all(follows_counter)
}
