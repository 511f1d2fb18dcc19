//! Unrolls the small loops that index local arrays, until the arrays can live in registers.
//!
//! Registers have no addresses, so one index that is not a constant puts a whole array in local
//! memory. LLVM's own limits on unrolling do not know that.

use super::induction::Induction;
use super::loops::Loop;
use super::unroll::sources;
use super::{Passes, STAGE, TIDY, is_cold};
use crate::Error;
use crate::llvm::{Module, Opcode, Value};
use crate::target::Program;

/// The largest array: 128 elements of eight bytes.
const LARGEST: u64 = 1024;
const MOST_TRIPS: u64 = 128;
/// The most instructions that one loop may become.
const BUDGET: u64 = 12_000;
/// Unrolling an outer loop can give inner ones constant bounds, and the reverse.
const ROUNDS: usize = 4;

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

pub(super) fn unroll_over(passes: &Passes) -> Result<(), Error> {
    let module = &passes.program.module;
    for _ in 0..ROUNDS {
        if arrays(module, passes.function).is_empty() {
            break;
        }
        let (loops, arrays) = (passes.loops()?, arrays(module, passes.function));
        let wanted: Vec<_> =
            loops.iter().filter(|it| !it.has_hint() && is_worth_it(module, it, &arrays)).collect();
        if wanted.is_empty() {
            break;
        }
        // The inner ones go first, so that the size of an outer one is known when its turn comes.
        let holds_another = |outer: &Loop| {
            wanted.iter().any(|it| it.header != outer.header && outer.contains(it.header))
        };
        wanted.iter().filter(|it| !holds_another(it)).for_each(|it| it.hint("full", None));
        passes
            .run(&format!("loop(loop-unroll-full),instsimplify,sroa,{TIDY},sroa,loop(indvars)"))?;
    }
    Ok(())
}

/// The small local arrays that nothing but counters index, and that no other function sees.
fn arrays(module: &Module, function: Value) -> Vec<Value> {
    let instructions = function.instructions();
    let mut arrays: Vec<_> =
        instructions.iter().copied().filter(|it| it.is(Opcode::ALLOCA)).collect();
    arrays.retain(|array| module.size_of(array.allocated_type()) <= LARGEST);
    for instruction in instructions {
        if arrays.is_empty() {
            break;
        }
        let is_data = |it: &Value| it.is(Opcode::LOAD) || it.is_call() && it.arguments().is_empty();
        let is_lost = match instruction.callee() {
            Some(callee) => {
                !callee.is_function() || !callee.is_intrinsic() && !callee.is_marked("noreturn")
            }
            None => {
                instruction.is(Opcode::GEP)
                    && arrays.contains(&module.split_address(instruction).0)
                    && sources(instruction).iter().any(is_data)
            }
        };
        if is_lost {
            let bases: Vec<_> =
                instruction.operands().into_iter().map(|it| module.split_address(it).0).collect();
            arrays.retain(|array| !bases.contains(array));
        }
    }
    arrays
}

fn is_worth_it(module: &Module, of: &Loop, arrays: &[Value]) -> bool {
    let steps_through = |address: Value| {
        let sources = sources(address);
        let is_counter = |it: &Value| it.is(Opcode::PHI) && it.block() == of.header;
        sources.iter().any(|it| arrays.contains(it)) && sources.iter().any(is_counter)
    };
    let size = of.instructions().count() as u64;
    // A call costs more than the loads that unrolling would save.
    let is_real = |it: Value| it.is_function() && !it.is_intrinsic() && !it.is_marked("noreturn");
    Induction::new(module, of)
        .and_then(|it| it.trips())
        .is_some_and(|trips| trips <= MOST_TRIPS && trips * size <= BUDGET)
        && !of.instructions().filter_map(Value::callee).any(is_real)
        && of.instructions().any(|it| it.is(Opcode::GEP) && steps_through(it))
}
