//! Unrolls loops with short, constant counts completely.
//!
//! A C++ programmer asks for that with `#pragma unroll`. Here it is done where the result stays small, where
//! the programmer has asked, and with far more room where it lets a [local array](super::local_arrays) live in
//! registers.

use super::unroll::is_plain_global;
use super::{Passes, copies, local_arrays};
use crate::Error;
use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::analysis::trips::{self, Unrolled};
use crate::llvm::{Opcode, Value};

/// The most instructions that a loop may become, and one that may end before its count.
const BUDGET: u64 = 1024;
const BUDGET_WITH_EXITS: u64 = 128;
/// Beside a body of more instructions than this, the counting costs nothing.
const LARGEST_BODY: u64 = 64;
/// The budget for the sake of an array, or of a hint. No more is unrolled in a function that has this many.
const GENEROUS: u64 = 20_000;
/// The most iterations for a loop that loads from a buffer and stores.
const LONGEST_COPY: u64 = 8;
/// Unrolling an outer loop gives inner ones constant counts, and freeing an array can uncover a counter.
const ROUNDS: usize = 8;

/// Folds what unrolling has made constant, and frees the arrays whose indices are among that.
pub(super) const TO_REGISTERS: &str = "sccp,simplifycfg,instsimplify,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,sroa";

/// Unrolls the loops that local arrays and hints call for.
pub(super) fn for_arrays(passes: &Passes) -> Result<(), Error> {
    unroll_where(passes, false)
}

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    unroll_where(passes, true)
}

fn unroll_where(passes: &Passes, takes_short: bool) -> Result<(), Error> {
    let module = passes.module();
    for _ in 0..ROUNDS {
        let arrays = local_arrays::promotable(module, passes.function);
        let loops = passes.loops()?;
        let mut room = GENEROUS.saturating_sub(passes.function.instructions().len() as u64);
        let mut wanted: Vec<(&Loop, u64)> = Vec::new();
        for of in &loops {
            let is_needed = of.is_hinted("full")
                || !of.has_hint() && local_arrays::is_stepped_through(of, &arrays);
            if wanted.iter().any(|(outer, _)| outer.contains(of.header))
                || !is_needed && (!takes_short || of.has_hint())
            {
                continue;
            }
            let is_worth_it = is_worth_it(of);
            let acceptable =
                |unrolled: Unrolled| unrolled.size <= room && (is_needed || is_worth_it(unrolled));
            if let Some(unrolled) = trips::unrolled(&loops, of, &acceptable) {
                room -= unrolled.size;
                wanted.push((of, unrolled.trips));
            }
        }
        let unroll =
            |&(of, trips): &(&Loop, u64)| copies::unroll_fully(&Induction::new(module, of)?, trips);
        if wanted.iter().filter_map(unroll).count() == 0 {
            break;
        }
        passes.run(TO_REGISTERS)?;
    }
    Ok(())
}

/// The test of whether what a loop would become is better than the loop.
fn is_worth_it(of: &Loop) -> impl Fn(Unrolled) -> bool {
    let has = |test: fn(Value) -> bool| of.instructions().any(test);
    let has_call = has(|call| {
        call.callee().is_some_and(|callee| callee.is_function() && !callee.is_intrinsic())
    });
    // The addresses of a long copy would all be computed ahead, and held in registers.
    let is_copy = has(|load| load.is(Opcode::LOAD) && is_plain_global(load))
        && has(|store| store.is(Opcode::STORE));
    // Only the counting goes away, unless inner loops get constant counts or values that change places stay put.
    let phis = of.header.phis();
    let saves_more = !of.is_innermost
        || phis.iter().any(|phi| phi.operands().iter().any(|from| phis.contains(from)));
    move |unrolled| {
        let budget = if unrolled.may_end_early { BUDGET_WITH_EXITS } else { BUDGET };
        unrolled.trips == 1
            || unrolled.size <= budget
                && !unrolled.has_loops
                && !has_call
                && (saves_more || unrolled.size <= LARGEST_BODY * unrolled.trips)
                && (!is_copy || unrolled.trips <= LONGEST_COPY)
    }
}
