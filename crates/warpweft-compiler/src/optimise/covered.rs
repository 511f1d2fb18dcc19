//! Specialises a kernel's second entry for the launch that most kernels get.
//!
//! A walk over an `Out` has to work on any grid, which takes a loop and indices from all three axes.
//! The runtime uses the second entry where the grid has a thread for each element and no other axes,
//! every pointer is aligned for wide accesses, and the entry's [premise](super::premises) holds. The
//! walk is then CUDA's `if (i < n)`.
//!
//! Both entries call one function until that has been simplified, so most of the work is done once.

use warpweft_image::Step;

use super::premises::Premise;
use super::{Passes, STAGE, is_cold};
use crate::Error;
use crate::graph::{Graph, closure};
use crate::llvm::{Module, Value};
use crate::plan::{Kernel, Plan};
use crate::target::Program;

/// Whether the running entry is the specialised one.
const IS_COVERED: &str = "warpweft.implicit.is_covered";

/// What the name of a special register's intrinsic starts with.
pub(super) const REGISTER: &str = "llvm.nvvm.read.ptx.sreg.";

/// Folds the branches that the answer decides, and what then follows from them.
const FOLD: [&str; 2] = [
    "nvvm-intr-range,sccp,simplifycfg,sroa,instcombine<no-verify-fixpoint>,simplifycfg,correlated-propagation,\
    early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop(loop-rotate,loop-deletion)",
    "infer-alignment,instcombine<no-verify-fixpoint>,simplifycfg",
];

/// The most instructions in a kernel without an `Out` that is worth compiling twice.
const LARGEST: usize = 1000;

/// The second entries that would save too little of their kernels' time.
pub(super) fn not_worthwhile(plan: &Plan, program: &Program) -> Vec<String> {
    let graph = Graph::new(&program.module);
    let hot = |it: Value| {
        graph
            .references(it)
            .iter()
            .copied()
            .filter(|&it| it.is_function() && !is_cold(it))
            .collect()
    };
    let size =
        |entry| closure(&[entry], hot).iter().map(|it| it.instructions().len()).sum::<usize>();
    let is_large = |&(kernel, entry): &(&Kernel, Value)| {
        kernel.covered_axes.is_some() && !kernel.walks() && size(entry) > LARGEST
    };
    plan.entries(program).filter(is_large).map(|(kernel, _)| kernel.spec.symbol.clone()).collect()
}

pub(super) fn specialise<'a>(plan: &'a Plan, program: &Program) -> Result<Vec<Premise<'a>>, Error> {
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
    let mut premises = Vec::new();
    for (kernel, entry) in plan.entries(program) {
        if let Some(mut axes) = kernel.covered_axes {
            let mut premise = Premise::new(kernel, entry);
            let is_flat = |size| premise.steps.require_below(size, 2).is_some();
            if !kernel.walks()
                && !is_planar(entry)
                && [Step::BlockSize(1), Step::GridSize(1)].into_iter().all(is_flat)
            {
                axes = 1;
            }
            entry.instructions().into_iter().for_each(|instruction| assume(instruction, axes));
            premises.push(premise);
        }
        asking.push(entry);
    }
    answer_no(module);
    let mut asking = module.definitions().filter(|function| asking.contains(function));
    asking.try_for_each(|function| Passes { program, function }.run_around_inference(FOLD))?;
    super::infer_spaces(program)?;
    Ok(premises)
}

/// Whether a kernel seems meant for two axes. Ranks read the second too, but with the third.
fn is_planar(entry: Value) -> bool {
    let names: Vec<_> = entry.instructions().into_iter().filter_map(Value::callee_name).collect();
    let reads = |register: &str, axis| names.contains(&format!("{REGISTER}{register}.{axis}"));
    ["tid", "ctaid"].into_iter().any(|register| reads(register, 'y') && !reads(register, 'z'))
}

/// Gives the rest of the code the answer that is right on any launch.
pub(crate) fn answer_no(module: &Module) {
    module.calls_of(IS_COVERED).into_iter().for_each(|call| call.replace(call.ty().zero()));
}

fn assume(instruction: Value, axes: u32) {
    let Some(name) = instruction.callee_name() else { return };
    let register = name.strip_prefix(REGISTER).and_then(|register| register.split_once('.'));
    let known = match register {
        _ if name == IS_COVERED => 1,
        Some((_, axis)) if !["x", "y", "z"][axes as usize..].contains(&axis) => return,
        Some(("tid" | "ctaid", _)) => 0,
        Some(("ntid" | "nctaid", _)) => 1,
        _ => return,
    };
    instruction.replace(instruction.ty().constant(known));
}
