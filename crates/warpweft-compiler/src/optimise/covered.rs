//! Specialises a kernel's second entry for the launch that most kernels get.
//!
//! A walk over an `Out` has to work on any grid, which takes a loop and indices from all three axes.
//! The runtime uses the second entry where the grid has a thread for each element and no other axes,
//! and every pointer is aligned for wide accesses. The walk is then CUDA's `if (i < n)`.
//!
//! Both entries call one function until that has been simplified, so most of the work is done once.

use super::{Passes, STAGE};
use crate::Error;
use crate::llvm::{Module, Value};
use crate::plan::Plan;
use crate::target::Program;

/// Whether the running entry is the specialised one.
const IS_COVERED: &str = "warpweft.implicit.is_covered";

/// Folds the branches that the answer decides, and what then follows from them.
const FOLD: &str = "nvvm-intr-range,sccp,simplifycfg,sroa,instcombine<no-verify-fixpoint>,simplifycfg,correlated-propagation,\
    early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop(loop-rotate,loop-deletion),infer-address-spaces,\
    infer-alignment,instcombine<no-verify-fixpoint>,simplifycfg";

pub(super) fn specialise(plan: &Plan, program: &Program) -> Result<(), Error> {
    let module = &program.module;
    let bodies: Vec<_> = module
        .definitions()
        .filter(|it| it.marked_with(crate::lower::KERNEL_BODY).is_some())
        .collect();
    if !bodies.is_empty() {
        bodies.into_iter().for_each(Value::always_inline);
        program.run(STAGE, "always-inline,globaldce")?;
    }
    let mut asking: Vec<_> = module.calls_of(IS_COVERED).into_iter().map(Value::function).collect();
    for (kernel, entry) in plan.entries(program) {
        if let Some(axes) = kernel.covered_axes {
            entry.instructions().into_iter().for_each(|instruction| assume(instruction, axes));
        }
        asking.push(entry);
    }
    answer_no(module);
    let mut asking = module.definitions().filter(|function| asking.contains(function));
    asking.try_for_each(|function| Passes { program, function }.run(FOLD))?;
    program.run(STAGE, "function(infer-address-spaces,instcombine<no-verify-fixpoint>)")
}

/// Gives the rest of the code the answer that is right on any launch.
pub(crate) fn answer_no(module: &Module) {
    module.calls_of(IS_COVERED).into_iter().for_each(|call| call.replace(call.ty().zero()));
}

fn assume(instruction: Value, axes: u32) {
    let Some(name) = instruction.callee_name() else { return };
    let register =
        name.strip_prefix("llvm.nvvm.read.ptx.sreg.").and_then(|register| register.split_once('.'));
    let known = match register {
        _ if name == IS_COVERED => 1,
        Some((_, axis)) if !["x", "y", "z"][axes as usize..].contains(&axis) => return,
        Some(("tid" | "ctaid", _)) => 0,
        Some(("ntid" | "nctaid", _)) => 1,
        _ => return,
    };
    instruction.replace(instruction.ty().constant(known));
}
