//! Specialises a kernel's fast entry for an ordinary launch.
//!
//! A walk over an `Out` has to work on any grid, which takes a loop and indices from all three axes. Where
//! the grid has a thread for each element and no other axes, the walk is CUDA's `if (i < n)`.
//!
//! Both entries call one function until that has been simplified, so most of the work is done once.

use std::collections::HashMap;

use super::Preconditions;
use crate::Error;
use crate::analysis::graph::closure;
use crate::analysis::values::REGISTER;
use crate::llvm::{Module, Opcode, Value};
use crate::model::markers::{FAST_AXES, KERNEL_BODY};
use crate::model::{DeviceModule, Kernel, Plan};
use crate::optimise::{Passes, STAGE};
use crate::rewrite::assume_general_entry;

/// The passes that fold the branches on whether this is the fast entry, and what follows from them.
const FOLD: [&str; 2] = [
    "nvvm-intr-range,sccp,simplifycfg,sroa,instcombine<no-verify-fixpoint>,simplifycfg,correlated-propagation,\
    early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop(loop-rotate,loop-deletion)",
    "infer-alignment,instcombine<no-verify-fixpoint>,simplifycfg",
];

/// The fast entries that would gain nothing, because their kernels take no buffer that has a length.
pub(in crate::optimise) fn not_worthwhile(plan: &Plan) -> Vec<String> {
    let useless =
        plan.kernels.iter().filter(|kernel| kernel.fast_axes.is_some() && !kernel.has_lengths());
    useless.map(|kernel| kernel.spec.symbol.clone()).collect()
}

pub(in crate::optimise) fn specialise<'a>(
    plan: &'a Plan,
    device: &DeviceModule,
) -> Result<Vec<Preconditions<'a>>, Error> {
    let module = &device.module;
    let bodies: Vec<_> =
        module.definitions().filter(|body| body.marked_with(KERNEL_BODY).is_some()).collect();
    if !bodies.is_empty() {
        bodies.into_iter().for_each(Value::always_inline);
        device.run(STAGE, "always-inline,globaldce")?;
    }
    for (kernel, entry) in plan.entries(device).filter(|_| plan.joins_entries) {
        kernel.fast_axes.inspect(|_| narrow_parameters(module, kernel, entry));
    }
    let mut asking: Vec<_> = module.calls_of(FAST_AXES).into_iter().map(Value::function).collect();
    let mut all = Vec::new();
    for (kernel, entry) in plan.entries(device) {
        if let Some(most) = kernel.fast_axes {
            let mut preconditions = Preconditions::new(kernel, entry);
            let axes = if kernel.walks() { most } else { axes_used(entry) };
            preconditions.require_ordinary_launch(axes as usize);
            entry.instructions().into_iter().for_each(|instruction| assume(instruction, axes));
            read_positions_once(entry);
            all.push(preconditions);
        }
        asking.push(entry);
    }
    assume_general_entry(module);
    let mut asking = module.definitions().filter(|function| asking.contains(function));
    asking.try_for_each(|function| Passes::new(device, function).run_around_inference(FOLD))?;
    crate::optimise::infer_spaces(device)?;
    Ok(all)
}

/// Narrows the parameters of an export's fast entry like those of a program's, until it is
/// [joined](super::join).
fn narrow_parameters(module: &Module, kernel: &Kernel, entry: Value) {
    let (context, params) = (module.context(), kernel.spec.params.iter().zip(kernel.values(entry)));
    let types = params.enumerate().flat_map(|(index, (param, values))| {
        values.into_iter().zip(&param.pieces).map(move |(value, piece)| {
            if kernel.is_narrowed(index, piece.offset) { context.int(32) } else { value.ty() }
        })
    });
    module.retype(entry, context.void().function(&Vec::from_iter(types)));
}

/// Guesses how many grid axes a kernel is written for. It is 2-D if it reads y but not z. `rank()` reads all
/// three on any grid, and is recognised by its product of the z index and the size along y.
fn axes_used(entry: Value) -> u32 {
    let is_register = |value: Value, name: &str| {
        value.callee_name().is_some_and(|callee| callee.strip_prefix(REGISTER) == Some(name))
    };
    let reads = |name: String| {
        Vec::from_iter(entry.instructions().into_iter().filter(|&read| is_register(read, &name)))
    };
    let axes = [("tid", "ntid.y"), ("ctaid", "nctaid.y")].map(|(index, size)| {
        let casts = |value: Value| {
            Vec::from_iter(value.users().into_iter().filter(|user| user.is(Opcode::ZEXT)))
        };
        let is_size = |value: Value| {
            is_register(if value.is(Opcode::ZEXT) { value.operand(0) } else { value }, size)
        };
        let is_in_rank = |user: Value| {
            user.is(Opcode::ZEXT)
                || user.is(Opcode::MUL) && user.operands().into_iter().any(is_size)
        };
        match closure(&reads(format!("{index}.z")), casts) {
            depths if !depths.iter().flat_map(|depth| depth.users()).all(is_in_rank) => 3,
            depths if depths.is_empty() && !reads(format!("{index}.y")).is_empty() => 2,
            _ => 1,
        }
    });
    axes[0].max(axes[1])
}

fn assume(instruction: Value, axes: u32) {
    let Some(name) = instruction.callee_name() else { return };
    let register = name.strip_prefix(REGISTER).and_then(|register| register.split_once('.'));
    let known = match register {
        _ if name == FAST_AXES => axes.into(),
        Some((_, axis)) if !["x", "y", "z"][axes as usize..].contains(&axis) => return,
        Some(("tid" | "ctaid", _)) => 0,
        Some(("ntid" | "nctaid", _)) => 1,
        _ => return,
    };
    instruction.replace(instruction.ty().constant(known));
}

/// Replaces the repeated reads of a thread's position, or of the grid's sizes, by one at the start. LLVM
/// reads them on each path and joins those with phis, which would hide them from the range analysis.
fn read_positions_once(entry: Value) {
    let is_position = |name: &str| {
        let register = name.strip_prefix(REGISTER).and_then(|register| register.split_once('.'));
        matches!(register, Some(("tid" | "ntid" | "ctaid" | "nctaid", _)))
    };
    let mut first_reads = HashMap::new();
    for read in entry.instructions() {
        let Some(name) = read.callee_name().filter(|name| is_position(name)) else { continue };
        let first = *first_reads.entry(name).or_insert(read);
        if first != read {
            if first.block() != entry.blocks()[0] {
                first.move_before(entry.blocks()[0].terminator());
            }
            read.replace(first);
        }
    }
}
