//! Specialises a kernel's fast entry for an ordinary launch.
//!
//! A walk over an `Out` has to work on any grid, which takes a loop and indices from all three axes. Where
//! the grid has a thread for each element and no other axes, the walk is CUDA's `if (i < n)`.
//!
//! Both entries call one function until that has been simplified, so most of the work is done once.

use std::collections::HashMap;

use warpweft_image::Owner;

use super::Preconditions;
use super::launches::Axes;
use crate::Error;
use crate::analysis::graph::closure;
use crate::analysis::values::{reads, register};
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

pub(in crate::optimise) fn specialise<'a>(
    plan: &'a Plan,
    device: &DeviceModule,
) -> Result<Vec<Preconditions<'a>>, Error> {
    let module = &device.module;
    for (kernel, entry) in plan.entries(device).filter(|_| plan.joins_entries) {
        kernel.fast_axes.inspect(|_| narrow_parameters(module, kernel, entry));
    }
    let mut asking: Vec<_> = module.calls_of(FAST_AXES).into_iter().map(Value::function).collect();
    let mut all = Vec::new();
    for (kernel, entry) in plan.entries(device) {
        if let Some(most) = kernel.fast_axes {
            let mut preconditions = Preconditions::new(kernel, entry);
            let axes = axes(kernel, entry, most);
            preconditions.require_ordinary_launch(axes);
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

/// An entry's call of its kernel's body, until that is inlined.
pub(super) fn call_of_body(entry: Value) -> Option<Value> {
    let is_body = |callee: Value| callee.is_function() && callee.marked_with(KERNEL_BODY).is_some();
    entry.instructions().into_iter().find(|call| call.callee().is_some_and(is_body))
}

/// Copies each kernel's body into its entries.
pub(in crate::optimise) fn inline_bodies(device: &DeviceModule) -> Result<(), Error> {
    let is_body = |body: &Value| body.marked_with(KERNEL_BODY).is_some();
    let bodies = Vec::from_iter(device.module.definitions().filter(is_body));
    if bodies.is_empty() {
        return Ok(());
    }
    bodies.into_iter().for_each(Value::always_inline);
    device.run(STAGE, "always-inline,globaldce")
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

/// Returns the number of axes that the fast entry's block and grid may have. `most` is the number of axes of
/// its outputs.
fn axes(kernel: &Kernel, entry: Value, most: u32) -> Axes {
    let declared = kernel.spec.threads.and_then(|sizes| sizes.iter().rposition(|&size| size > 1));
    let block = axes_used(entry, "tid", "ntid").max(declared.map_or(1, |last| last as u32 + 1));
    let mut walks = kernel.spec.params.iter().flat_map(|param| &param.walk);
    if !kernel.walks() {
        let both = block.max(axes_used(entry, "ctaid", "nctaid"));
        Axes { block: both, grid: both }
    } else if walks.all(|walk| walk.owner != Owner::Thread) {
        // A row is shared out by rank, whatever the block's shape.
        Axes { block, grid: most }
    } else {
        Axes { block: most, grid: most }
    }
}

/// Guesses how many axes of an index a kernel is written for. `rank()` reads all three on any grid, so its
/// reads do not count. It is recognised by its product of the z index and `size` along y, to which it adds y.
fn axes_used(entry: Value, index: &str, size: &str) -> u32 {
    const Y: usize = 1;
    const Z: usize = 2;
    let is_copy = |user: &Value| user.is(Opcode::ZEXT) || user.is(Opcode::PHI);
    let copies = |value: Value| Vec::from_iter(value.users().into_iter().filter(is_copy));
    let users = |axis: usize| {
        let all = entry.instructions().into_iter().filter(|&read| reads(read, index, axis));
        let values = closure(&Vec::from_iter(all), copies).into_iter();
        Vec::from_iter(values.flat_map(Value::users).filter(|user| !is_copy(user)))
    };
    let is_height = |value: Value| {
        reads(value, size, Y)
            || is_copy(&value) && value.operands().into_iter().all(|own| reads(own, size, Y))
    };
    let is_product =
        |user: &Value| user.is(Opcode::MUL) && user.operands().into_iter().any(is_height);
    let depths = users(Z);
    let products = closure(&depths, copies);
    let is_in_rank = |user: &Value| {
        user.is(Opcode::ADD) && user.operands().iter().any(|operand| products.contains(operand))
    };
    match (depths.iter().all(is_product), users(Y).iter().all(is_in_rank)) {
        (false, _) => 3,
        (true, false) => 2,
        (true, true) => 1,
    }
}

fn assume(instruction: Value, axes: Axes) {
    let known = match register(instruction) {
        None if instruction.callee_name().is_some_and(|name| name == FAST_AXES) => axes.grid.into(),
        Some((kind, axis)) => match kind.as_str() {
            "tid" | "ntid" if axis as u32 >= axes.block => (kind == "ntid").into(),
            "ctaid" | "nctaid" if axis as u32 >= axes.grid => (kind == "nctaid").into(),
            _ => return,
        },
        None => return,
    };
    instruction.replace(instruction.ty().constant(known));
}

/// Replaces the repeated reads of a thread's position, or of the grid's sizes, by one at the start. LLVM
/// reads them on each path and joins those with phis, which would hide them from the range analysis.
fn read_positions_once(entry: Value) {
    let is_position =
        |(kind, _): &(String, usize)| matches!(kind.as_str(), "tid" | "ntid" | "ctaid" | "nctaid");
    let mut first_reads = HashMap::new();
    for read in entry.instructions() {
        let Some(name) = register(read).filter(is_position) else { continue };
        let first = *first_reads.entry(name).or_insert(read);
        if first != read {
            if first.block() != entry.blocks()[0] {
                first.move_before(entry.blocks()[0].terminator());
            }
            read.replace(first);
        }
    }
}
