//! What the runtime must know about each kernel, read off its optimised code.

use super::{REPORT, heap, named_barriers, needs, polls, stack};
use crate::graph::{self, Graph};
use crate::llvm::{Opcode, Value};
use crate::plan::{Kernel, Plan};
use crate::target::Program;
use crate::{Job, Purpose, path};

/// Fills in the manifest. One entry describes a kernel on every target, so each fact is the
/// strongest that any of them needs.
pub(crate) fn describe(job: &Job, plan: &mut Plan, programs: &[Program]) {
    // A second entry that some target did without is of no use.
    let mut general = String::new();
    plan.kernels.retain(|Kernel { spec, covered_axes, .. }| {
        if covered_axes.is_none() {
            general.clone_from(&spec.symbol);
        }
        programs
            .iter()
            .all(|it| !it.left_out.contains(&spec.symbol) || it.left_out.contains(&general))
    });
    note_missing_fast_entries(job, plan);
    plan.kernels.iter_mut().for_each(|kernel| add_assumptions(&mut kernel.spec, programs));
    for program in programs {
        let graph = Graph::new(&program.module);
        let stacks = stack::Stacks::new(&program.module, &graph);
        for spec in plan.kernels.iter_mut().map(|kernel| &mut kernel.spec) {
            let Some(entry) = program.module.get(&spec.symbol) else { continue };
            let usable = graph.usable(entry);
            let names: Vec<_> = usable.iter().map(|global| global.name()).collect();
            let uses = |symbol: &str| names.iter().any(|name| name == symbol);
            let uses_support = |module: &str, function: &str| {
                let wanted = format!("warpweft::support::{module}::{function}");
                names.iter().any(|name| name.contains(function) && path::path(name) == wanted)
            };
            let variables = plan.variables.iter().map(|variable| &variable.spec.symbol);
            spec.variables.extend(variables.filter(|symbol| uses(symbol)).cloned());
            spec.variables.sort();
            spec.variables.dedup();
            spec.allocates |= uses("malloc") || uses("free");
            spec.prints |= uses("vprintf") || uses_support("report", "console");
            spec.locks |= uses_support("waits", "futex_wait");
            let needs_others = |call| program.ptx_of(call).is_some_and(|ptx| ptx.needs_others);
            spec.traps |= program.merged.callers.contains(&spec.symbol)
                || graph::instructions(&usable).any(needs_others)
                || named_barriers::lack_room(program, &usable);
            spec.waits |= spec.traps;
            spec.waits |=
                graph::instructions(&usable).any(|instruction| waits(program, instruction));
            if job.purpose != Purpose::Export {
                spec.stack_reserve = spec.stack_reserve.max(stacks.reserve(entry, &usable));
                if spec.stack_reserve.is_some() {
                    spec.stack_frames = spec.stack_frames.max(stacks.longest_chain(entry, &usable));
                    spec.recurses |= usable.iter().any(|global| stacks.recursive.contains(global));
                }
                spec.reports |= uses(REPORT) || spec.stack_reserve.is_some();
                // Even a kernel that cannot panic can spin on what a failed one left behind.
                spec.reports |= !spec.traps && spec.waits && polls::spins(&usable);
            }
            // The first program that has a kernel is the oldest, so it shows what the kernel needs.
            if programs
                .iter()
                .find(|it| !it.left_out.contains(&spec.symbol))
                .is_some_and(|it| it.target == program.target)
            {
                spec.needs = needs::newest(program, &usable, |_| true);
            }
        }
    }
    heap::describe(job, plan, programs);
}

/// Whether an instruction may make its thread wait for another.
fn waits(program: &Program, instruction: Value) -> bool {
    const WAITING: [&str; 3] = ["llvm.nvvm.bar", "llvm.nvvm.shfl", "llvm.nvvm.nanosleep"];
    let is_waiting = |name: String| WAITING.iter().any(|start| name.starts_with(start));
    let found = instruction.callee_name().is_some_and(is_waiting)
        || program.ptx_of(instruction).is_some_and(|ptx| ptx.waits)
        || may_spin(instruction);
    // A thread that reports its own panic waits for nothing that could have stopped.
    found
        && !path::is_within(
            &path::path(&instruction.function().name()),
            &["warpweft::support::report"],
        )
}

/// Whether an instruction may be how a thread polls memory for another's write: it reads atomically
/// or volatilely, the value is used, and it may run again.
pub(crate) fn may_spin(instruction: Value) -> bool {
    let reads = match instruction.opcode() {
        Some(Opcode::LOAD) => instruction.ordering().is_some() || instruction.is_volatile(),
        Some(Opcode::CALL) => instruction.callee().is_some_and(is_atomic_ptx),
        opcode => matches!(opcode, Some(Opcode::ATOMIC_RMW | Opcode::CMP_XCHG)),
    };
    let repeats = || {
        !instruction.function().is_kernel()
            || instruction.block().descendants().contains(&instruction.block())
    };
    // The allocator only tries again when another thread has made progress.
    reads && instruction.is_used() && repeats() && !heap::is_allocator(instruction.function())
}

fn is_atomic_ptx(callee: Value) -> bool {
    let starts = ["atom.", "ld.relaxed.", "ld.acquire."];
    callee.is_assembly() && starts.iter().any(|start| callee.assembly_text().starts_with(start))
}

/// Says of each kernel without a fast entry why it has none. An export's is inside its one entry.
fn note_missing_fast_entries(job: &Job, plan: &mut Plan) {
    if job.purpose == Purpose::Export || job.operators {
        return;
    }
    for entries in plan.kernels.chunk_by_mut(|_, next| next.covered_axes.is_some()) {
        let [kernel] = entries else { continue };
        let reason = if !job.specialise {
            "this is a dev build; add `--release`"
        } else if !job.pipeline.is_thorough() {
            "only the `default` and `aggressive` pipelines make one"
        } else if kernel.common_axes().is_none() {
            "its outputs have different numbers of axes, so no grid covers them all"
        } else if !kernel.has_lengths() {
            "it takes no buffer with a length, so one would be no faster"
        } else {
            "it has too many parameters"
        };
        kernel.spec.no_fast_entry = Some(reason.into());
    }
}

/// A launch must meet what a second entry assumes on any architecture.
fn add_assumptions(spec: &mut warpweft_image::Kernel, programs: &[Program]) {
    let all = programs.iter().flat_map(|program| &program.assumptions);
    let own = Vec::from_iter(all.filter(|assumed| assumed.symbol == spec.symbol));
    let Some(first) = own.first() else { return };
    let is_unaligned = |index: &usize| own.iter().all(|assumed| assumed.unaligned.contains(index));
    spec.unaligned = first.unaligned.iter().copied().filter(is_unaligned).collect();
    for (premise, text) in own.iter().flat_map(|assumed| &assumed.premises) {
        if !spec.premises.contains(premise) {
            spec.premises.push(premise.clone());
            spec.premise_texts.push(text.clone());
        }
    }
}
