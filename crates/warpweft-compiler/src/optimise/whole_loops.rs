//! Unrolls loops with short, constant counts completely.
//!
//! A C++ programmer asks for that with `#pragma unroll`. Here it is done where the result stays small, where
//! the programmer has asked, and with far more room where it lets a [local array](super::local_arrays) live in
//! registers.

use std::cmp::Reverse;

use super::unroll::is_plain_global;
use super::widen::WIDEST;
use super::{Passes, copies, local_arrays, streams};
use crate::Error;
use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::analysis::trips::{self, Unrolled};
use crate::llvm::{Module, Opcode, Value};

/// The most instructions that a loop may unroll to, and the limit for one that may exit early.
const BUDGET: u64 = 1024;
const BUDGET_WITH_EXITS: u64 = 128;
/// In a body of more instructions than this, the cost of counting is negligible.
const MAX_BODY_SIZE: u64 = 64;
/// The budget when an array or a hint calls for unrolling. Nothing more is unrolled in a function of this
/// size.
const FORCED_BUDGET: u64 = 20_000;
/// The most iterations for a loop that loads from a buffer and stores.
const MAX_COPY_TRIPS: u64 = 8;
/// The most bytes of a buffer that a loop may step through, if it is unrolled so that they move in wide accesses.
const MAX_CHUNK_SIZE: u64 = 32;
/// The most rounds of the pass. It repeats because unrolling an outer loop gives inner loops constant counts,
/// and promoting an array can expose a counter.
const ROUNDS: usize = 8;

/// The passes that fold the values which unrolling has made constant, and promote the arrays whose indices
/// are now constant.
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
        let mut room = FORCED_BUDGET.saturating_sub(passes.function.instructions().len() as u64);
        let mut wanted: Vec<(&Loop, u64)> = Vec::new();
        for loop_ in by_priority(&loops) {
            let is_needed = loop_.is_hinted("full")
                || !loop_.has_hint() && local_arrays::is_stepped_through(loop_, &arrays);
            if wanted.iter().any(|(outer, _)| outer.contains(loop_.header))
                || !is_needed && (!takes_short || loop_.has_hint())
            {
                continue;
            }
            let is_worth_it = is_worth_it(module, loop_);
            let most =
                if !loop_.has_hint() && works_on_memory(loop_) { room.min(BUDGET) } else { room };
            let acceptable =
                |unrolled: Unrolled| unrolled.size <= most && (is_needed || is_worth_it(unrolled));
            if let Some(unrolled) = trips::unrolled(&loops, loop_, &acceptable) {
                room -= unrolled.size;
                wanted.push((loop_, unrolled.trips));
            }
        }
        let unroll = |&(loop_, trips): &(&Loop, u64)| {
            copies::unroll_fully(&Induction::new(module, loop_)?, trips)
        };
        if wanted.iter().filter_map(unroll).count() == 0 {
            break;
        }
        passes.run(TO_REGISTERS)?;
    }
    Ok(())
}

/// Orders loops for their turns at the budget. Each follows those around it, and deeper nests come first, since they
/// are likely to run more often.
fn by_priority(loops: &[Loop]) -> Vec<&Loop> {
    let around = |loop_: &Loop| {
        Vec::from_iter((0..loops.len()).filter(|&outer| loops[outer].contains(loop_.header)))
    };
    let paths = Vec::from_iter(loops.iter().map(around));
    let mut depths = vec![0; loops.len()];
    for path in &paths {
        path.iter().for_each(|&outer| depths[outer] = depths[outer].max(path.len()));
    }
    let mut order = Vec::from_iter(loops.iter().zip(paths));
    order.sort_by_cached_key(|(_, path)| {
        Vec::from_iter(path.iter().map(|&outer| (Reverse(depths[outer]), outer)))
    });
    order.into_iter().map(|(loop_, _)| loop_).collect()
}

/// Whether a loop hands memory to a function that returns, or gets memory from one, as a loop that fills a map does. Beside such
/// work an array in memory costs nothing, while many copies of the body would keep ptxas busy for minutes.
fn works_on_memory(loop_: &Loop) -> bool {
    let is_pointer = |value: &Value| value.ty().is_pointer();
    loop_.instructions().any(|call| {
        call.callee().is_some_and(|callee| {
            callee.is_function()
                && !callee.is_intrinsic()
                && !callee.is_marked("noreturn")
                && (is_pointer(&call) || callee.params().iter().any(is_pointer))
        })
    })
}

/// Returns a test of whether the unrolled form is better than the loop.
fn is_worth_it(module: &Module, loop_: &Loop) -> impl Fn(Unrolled) -> bool {
    let has = |test: fn(Value) -> bool| loop_.instructions().any(test);
    let has_call = has(|call| {
        call.callee().is_some_and(|callee| callee.is_function() && !callee.is_intrinsic())
    });
    // The addresses of a long copy would all be computed ahead, and held in registers.
    let is_copy = has(|load| load.is(Opcode::LOAD) && is_plain_global(load))
        && has(|store| store.is(Opcode::STORE));
    // Unrolling saves only the counting, unless inner loops get constant counts or moves between phis
    // disappear.
    let phis = loop_.header.phis();
    let saves_more = !loop_.is_innermost
        || phis.iter().any(|phi| phi.operands().iter().any(|from| phis.contains(from)));
    // Unrolling also saves accesses, if it puts narrow ones side by side.
    let streams = Induction::new(module, loop_).map(|induction| streams::find(&induction, WIDEST));
    let narrowest = streams.into_iter().flatten().map(|stream| stream.size).min();
    move |unrolled| {
        let budget = if unrolled.may_end_early { BUDGET_WITH_EXITS } else { BUDGET };
        let widens = narrowest.is_some_and(|size| size * unrolled.trips <= MAX_CHUNK_SIZE);
        unrolled.trips == 1
            || widens && !unrolled.has_loops && unrolled.size <= 2 * budget
            || unrolled.size <= budget
                && !unrolled.has_loops
                && !has_call
                && (saves_more || unrolled.size <= MAX_BODY_SIZE * unrolled.trips)
                && (!is_copy || unrolled.trips <= MAX_COPY_TRIPS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deeper_nests_get_the_budget_first_and_each_loop_follows_those_around_it() {
        let ir = "define void @test(i1 %again) {
            entry: br label %alone
            alone: br i1 %again, label %alone, label %outer
            outer: br label %shallow
            shallow: br i1 %again, label %shallow, label %middle
            middle: br label %inner
            inner: br i1 %again, label %inner, label %middle_end
            middle_end: br i1 %again, label %middle, label %outer_end
            outer_end: br i1 %again, label %outer, label %exit
            exit: ret void
        }";
        let device = crate::testing::device_module(ir, "sm_75");
        let function = device.module.get("test").unwrap();
        let [_, alone, outer, shallow, middle, inner, ..] = function.blocks()[..] else { panic!() };
        let loops = crate::analysis::loops::find(function);
        let headers = Vec::from_iter(by_priority(&loops).into_iter().map(|loop_| loop_.header));
        assert_eq!(headers, [outer, middle, inner, shallow, alone]);
    }
}
