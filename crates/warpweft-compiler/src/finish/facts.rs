//! Derives the facts that the runtime needs about each kernel from its optimised code.

use warpweft_image::{Derived, Form, Templates, paths};

use super::{REPORT, derived, heap, named_barriers, polls, stack};
use crate::analysis::graph::{self, Graph};
use crate::analysis::needs;
use crate::analysis::spins::may_wait;
use crate::model::markers::FAST_SUFFIX;
use crate::model::{DeviceModule, Kernel, Plan, Template};
use crate::target::Target;
use crate::{Job, Purpose, log, path};

/// Fills in the manifest. One entry describes a kernel on every target, so each fact is the
/// strongest that any of them needs.
pub(crate) fn describe(job: &Job, plan: &mut Plan, modules: &[DeviceModule]) {
    // Drop a fast entry if some target has the general entry without it.
    let mut general = String::new();
    plan.kernels.retain(|Kernel { spec, fast_axes, .. }| {
        if fast_axes.is_none() {
            general.clone_from(&spec.symbol);
        }
        modules.iter().all(|other| {
            !other.left_out.contains(&spec.symbol) || other.left_out.contains(&general)
        })
    });
    note_missing_fast_entries(job, plan, modules);
    plan.kernels.iter_mut().for_each(|kernel| add_assumptions(&mut kernel.spec, modules));
    for device in modules {
        let graph = Graph::new(&device.module);
        let stacks = stack::Stacks::new(&device.module, &graph);
        for spec in plan.kernels.iter_mut().map(|kernel| &mut kernel.spec) {
            let Some(entry) = device.module.get(&spec.symbol) else { continue };
            let usable = graph.usable(entry);
            let names: Vec<_> = usable.iter().map(|global| global.name()).collect();
            let uses = |symbol: &str| names.iter().any(|name| name == symbol);
            let calls = |item| names.iter().any(|name| path::symbol_is(name, item));
            let variables = plan.variables.iter().map(|variable| &variable.spec.symbol);
            spec.variables.extend(variables.filter(|symbol| uses(symbol)).cloned());
            spec.variables.sort();
            spec.variables.dedup();
            spec.allocates |= uses("malloc") || uses("free");
            spec.prints |= uses("vprintf") || calls(paths::CONSOLE);
            spec.locks |= calls(paths::FUTEX_WAIT);
            let needs_others = |call| device.ptx_of(call).is_some_and(|ptx| ptx.needs_others);
            spec.traps |= device.merged.callers.contains(&spec.symbol)
                || graph::instructions(&usable).any(needs_others)
                || named_barriers::lack_room(device, &usable);
            spec.waits |= spec.traps;
            spec.waits |=
                graph::instructions(&usable).any(|instruction| may_wait(device, instruction));
            if job.purpose != Purpose::Export {
                spec.stack_reserve = spec.stack_reserve.max(stacks.reserve(entry, &usable));
                if spec.stack_reserve.is_some() {
                    spec.stack_frames = spec.stack_frames.max(stacks.longest_chain(entry, &usable));
                    spec.recurses |= usable.iter().any(|global| stacks.recursive.contains(global));
                }
                spec.reports |= uses(REPORT) || spec.stack_reserve.is_some();
                // Even a kernel that cannot panic can spin on a flag that a failed launch never set.
                spec.spins |= spec.waits && polls::spins(&usable);
                spec.reports |= spec.spins && !spec.traps;
            }
            // The first module that has the kernel is for the oldest architecture, so it shows what the
            // kernel needs. A branch on the target can make it fit a later one that lacks those instructions.
            let first = modules.iter().find(|other| !other.left_out.contains(&spec.symbol));
            if first.is_some_and(|first| first.target == device.target) {
                spec.needs = needs::together(needs::within(device, &usable));
            } else if let Target::Gpu(arch) = device.target {
                spec.needs = spec.needs.map(|needs| needs.union(arch.into()));
            }
        }
    }
    heap::describe(job, plan, modules);
    if plan.specialises && job.purpose != Purpose::Export {
        modules.iter().for_each(|device| describe_variants(plan, device));
    }
}

/// Records each fast entry's reciprocals and templates for one target.
fn describe_variants(plan: &mut Plan, device: &DeviceModule) {
    for index in 0..plan.kernels.len() {
        let kernel = &plan.kernels[index];
        if kernel.fast_axes.is_none() || device.left_out.contains(&kernel.spec.symbol) {
            continue;
        }
        let templates = (!kernel.keeps_checks).then(|| templates(plan, kernel, device)).flatten();
        let mut derived = kernel.spec.derived.clone();
        derived::add_reciprocals(&mut derived, kernel, device);
        plan.kernels[index].spec.derived = derived;
        plan.kernels[index].spec.templates.extend(templates);
    }
}

/// Describes a fast entry's templates, unless it has none or the runtime could not use them.
fn templates(plan: &Plan, kernel: &Kernel, device: &DeviceModule) -> Option<Templates> {
    let (spec, first) = (&kernel.spec, device.templates.first()?);
    if spec.stack_reserve.is_some() || spec.allocates || spec.prints || spec.traps {
        log!("`{}` gets no variants, since it formats, recurses, allocates or can trap", spec.name);
        return None;
    }
    let describe = |(index, template): (usize, &Template)| {
        let mut described = warpweft_image::Template::default();
        described.form = template.form;
        described.unaligned.clone_from(&template.device.assumptions[0].unaligned);
        if let Form::Coarsened(coarsening) = template.form {
            described.derived.push(Derived::Blocks(coarsening.axis));
        }
        derived::add_reciprocals(&mut described.derived, kernel, &template.device);
        let own = plan.for_template(kernel, index, &described.derived);
        described.key = (device.target == Target::Replay).then(|| own.kernels[0].entry_key());
        described
    };
    let all = device.templates.iter().enumerate().map(describe).collect();
    Some(Templates::new(device.target.gpu(), first.device.bindings.clone(), all))
}

/// Records why each kernel that lacks a fast entry has none. An export's is part of its one entry.
fn note_missing_fast_entries(job: &Job, plan: &mut Plan, modules: &[DeviceModule]) {
    if job.purpose == Purpose::Export || job.operators {
        return;
    }
    for entries in plan.kernels.chunk_by_mut(|_, next| next.fast_axes.is_some()) {
        let [kernel] = entries else { continue };
        let fast = format!("{}{FAST_SUFFIX}", kernel.spec.symbol);
        let reason = if !job.fast_entries {
            "this is a dev build; add `--release`"
        } else if !job.pipeline.is_thorough() {
            "only the `default` and `aggressive` pipelines make one"
        } else if !kernel.has_lengths() {
            "it takes no buffer with a length, so one would be no faster"
        } else if modules.iter().any(|device| device.left_out.contains(&fast)) {
            "it is large, and has too few checks and accesses for one to be faster"
        } else {
            "it has too many parameters"
        };
        kernel.spec.no_fast_entry = Some(reason.into());
    }
}

/// Records a fast entry's assumptions. A launch must meet those of every architecture.
fn add_assumptions(spec: &mut warpweft_image::Kernel, modules: &[DeviceModule]) {
    let all = modules.iter().flat_map(|device| &device.assumptions);
    let own = Vec::from_iter(all.filter(|assumed| assumed.symbol == spec.symbol));
    let Some(first) = own.first() else { return };
    let is_unaligned = |index: &usize| own.iter().all(|assumed| assumed.unaligned.contains(index));
    spec.unaligned = first.unaligned.iter().copied().filter(is_unaligned).collect();
    for (precondition, text) in own.iter().flat_map(|assumed| &assumed.preconditions) {
        if !spec.preconditions.contains(precondition) {
            spec.preconditions.push(precondition.clone());
            spec.precondition_texts.push(text.clone());
        }
    }
}
