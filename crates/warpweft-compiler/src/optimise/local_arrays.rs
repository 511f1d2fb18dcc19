//! Unrolls the small loops that index local arrays, until the arrays can live in registers.
//!
//! Registers have no addresses, so one index that is not a constant puts a whole array in local
//! memory. LLVM's own limits on unrolling do not know that.

use super::induction::Induction;
use super::loops::Loop;
use super::unroll::sources;
use super::{Passes, STAGE, is_cold, tiny_arrays};
use crate::Error;
use crate::graph::closure;
use crate::llvm::{Block, Module, Opcode, Value};
use crate::target::Program;

/// The largest array: 128 elements of eight bytes.
const LARGEST: u64 = 1024;
/// Unrolling an outer loop can give inner ones constant bounds, and the reverse.
const ROUNDS: usize = 6;
/// The most iterations of a loop that is unrolled.
const MOST_TRIPS: u64 = 128;
/// The most instructions that a loop may become. No more is unrolled in a function that has this many.
const BUDGET: usize = 20_000;

/// Frees the arrays whose indices have become constants.
pub(super) const TO_REGISTERS: &str = "instsimplify,sroa,simplifycfg,early-cse<memssa>,instcombine<no-verify-fixpoint>,\
    simplifycfg,sroa,loop(indvars)";

/// The most instructions that inlining one function may add to a kernel.
const INLINING_BUDGET: usize = 4000;

/// What `-O3` would have done next, had it inlined those functions itself.
const AFTER_INLINING: [&str; 2] = [
    "sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,gvn,memcpyopt,dse,sroa",
    super::COMBINE,
];

/// Inlines into kernels the functions that are handed their local arrays, unless they are cold or
/// asked not to be.
pub(super) fn inline_users(program: &Program, kernels: &[Value]) -> Result<(), Error> {
    let changed: Vec<_> =
        kernels.iter().filter(|&&kernel| mark_users(&program.module, kernel)).collect();
    if !changed.is_empty() {
        program.run(STAGE, "always-inline,globaldce")?;
    }
    changed
        .into_iter()
        .try_for_each(|&function| Passes { program, function }.run_around_inference(AFTER_INLINING))
}

fn mark_users(module: &Module, kernel: Value) -> bool {
    let is_array = |argument: Value| {
        let (base, _) = module.split_address(argument);
        base.is(Opcode::ALLOCA) && module.size_of(base.allocated_type()) <= LARGEST
    };
    let is_free = |callee: &Value| {
        callee.is_function()
            && !callee.is_declaration()
            && !callee.is_marked("noinline")
            && !is_cold(*callee)
    };
    let calls = kernel
        .instructions()
        .into_iter()
        .filter_map(|call| Some((call, call.callee().filter(is_free)?)));
    let calls: Vec<_> =
        calls.filter(|(call, _)| call.arguments().into_iter().any(is_array)).collect();
    let fits = |&&(_, callee): &&(Value, Value)| {
        let (body, copies) =
            (callee.instructions(), calls.iter().filter(|(_, other)| *other == callee).count());
        // What calls on would keep the array in memory anyway.
        let is_leaf = body
            .iter()
            .filter_map(|it| it.callee())
            .all(|it| it.is_function() && (it.is_intrinsic() || it.is_marked("noreturn")));
        is_leaf && body.len() * copies <= INLINING_BUDGET
    };
    calls.iter().filter(fits).inspect(|(call, _)| call.mark("alwaysinline")).count() > 0
}

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    unroll_over(passes)?;
    if tiny_arrays::rewrite(passes)? {
        // An iterator's position may now be a counter that LLVM can count with.
        passes.run(&format!("loop(loop-rotate,loop-unroll-full),{TO_REGISTERS}"))?;
        unroll_over(passes)?;
    }
    Ok(())
}

/// Asks LLVM to unroll each loop that steps through an array, which it does if it can bound the count.
fn unroll_over(passes: &Passes) -> Result<(), Error> {
    let (module, function) = (&passes.program.module, passes.function);
    for _ in 0..ROUNDS {
        if function.instructions().len() > BUDGET
            || indexed_by_counters(module, function).is_empty()
        {
            break;
        }
        let (loops, arrays) = (passes.loops()?, indexed_by_counters(module, function));
        let wanted =
            Vec::from_iter(loops.iter().filter(|of| !of.has_hint() && steps_through(of, &arrays)));
        let wanted = within_budget(module, wanted);
        if wanted.is_empty() || !passes.unroll_fully(&wanted)? {
            break;
        }
        passes.run(TO_REGISTERS)?;
    }
    Ok(())
}

/// Those of the loops that stay small enough when the ones within them are unrolled too.
fn within_budget<'a>(module: &Module, mut loops: Vec<&'a Loop>) -> Vec<&'a Loop> {
    let trips =
        |of: &Loop| Induction::new(module, of).and_then(|it| it.trips()).unwrap_or(1).max(1);
    loops.retain(|of| trips(of) <= MOST_TRIPS);
    let grown = |of: &Loop, block: Block| {
        let around = loops.iter().filter(|it| of.contains(it.header) && it.contains(block));
        around.fold(block.instructions().len() as u64, |size, it| size.saturating_mul(trips(it)))
    };
    let size =
        |of: &Loop| of.blocks.iter().map(|&block| grown(of, block)).fold(0, u64::saturating_add);
    loops.iter().copied().filter(|of| size(of) <= BUDGET as u64).collect()
}

/// A function's small stack slots.
pub(super) fn find(module: &Module, function: Value) -> Vec<Value> {
    let slots = function.instructions().into_iter().filter(|slot| slot.is(Opcode::ALLOCA));
    slots
        .filter(|slot| {
            slot.operand(0).as_int() == Some(1) && module.size_of(slot.allocated_type()) <= LARGEST
        })
        .collect()
}

/// Those that no data indexes, and that no other function sees.
fn indexed_by_counters(module: &Module, function: Value) -> Vec<Value> {
    let mut arrays = find(module, function);
    // A constant table folds once its index is known, and so may another local array.
    let is_data = |value: &Value| match value.is(Opcode::LOAD) {
        true => !roots(value.operand(0))
            .iter()
            .all(|root| root.is(Opcode::ALLOCA) || root.is_variable() && root.is_read_only()),
        false => value.is_call() && value.arguments().is_empty(),
    };
    for instruction in function.instructions() {
        if arrays.is_empty() {
            break;
        }
        let is_lost = match instruction.callee() {
            Some(_) => is_real_call(instruction),
            None => {
                instruction.is(Opcode::GEP)
                    && arrays.contains(&module.split_address(instruction).0)
                    && sources(instruction).iter().any(is_data)
            }
        };
        if is_lost {
            let bases = Vec::from_iter(
                instruction.operands().into_iter().map(|operand| module.split_address(operand).0),
            );
            arrays.retain(|array| !bases.contains(array));
        }
    }
    arrays
}

/// The objects that a pointer may point into.
pub(super) fn roots(pointer: Value) -> Vec<Value> {
    let origins = |pointer: Value| match pointer.opcode() {
        Some(Opcode::GEP | Opcode::ADDRESS_SPACE_CAST) => vec![pointer.operand(0)],
        Some(Opcode::PHI) => pointer.operands(),
        Some(Opcode::SELECT) => pointer.operands().split_off(1),
        _ => Vec::new(),
    };
    let mut found = closure(&[pointer], origins);
    found.retain(|&pointer| origins(pointer).is_empty());
    found
}

fn is_real_call(instruction: Value) -> bool {
    instruction.callee().is_some_and(|callee| match callee.is_function() {
        true => !callee.is_intrinsic() && !callee.is_marked("noreturn"),
        false => {
            !callee.is_assembly()
                || instruction.arguments().iter().any(|argument| argument.ty().is_pointer())
        }
    })
}

/// Whether the place where a loop uses one of the arrays depends on its iteration.
fn steps_through(of: &Loop, arrays: &[Value]) -> bool {
    let is_carried = |value: &Value| value.is(Opcode::PHI) && value.block() == of.header;
    let moves = |pointer: Value| {
        pointer.ty().is_pointer()
            && roots(pointer).iter().any(|root| arrays.contains(root))
            && sources(pointer).iter().any(is_carried)
    };
    of.instructions().any(moves)
}
