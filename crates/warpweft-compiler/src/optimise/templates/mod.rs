//! Makes the templates from which the runtime compiles variants of a hot kernel.
//!
//! The driver makes the most of a constant trip count only if the loop is still rolled, and it cannot give a thread
//! more elements. So the fast entry is copied just before its loops are unrolled, into a module for each [`Form`]
//! that may pay. Each copy then goes through the remaining passes and stages. The runtime times them on real launches,
//! so a form that loses costs only build time.

mod bindings;
pub(super) mod coarsen;
pub(super) mod floats;
mod positions;
mod regions;
mod restarts;

use warpweft_image::{Coarsening, Form};

use self::bindings::Worthwhile;
use super::{Passes, STAGE, is_cold};
use crate::analysis::checks::{is_convergent, panicking_blocks};
use crate::analysis::graph::{self, Graph};
use crate::analysis::loops;
use crate::analysis::values::register;
use crate::llvm::Value;
use crate::model::{DeviceModule, Kernel, Plan, Template};
use crate::{Error, log};

/// The most instructions in a kernel that gets templates, which bounds the time to build and to compile them.
const MAX_SIZE: usize = 4000;

/// The most instructions in all the copies of a coarsened kernel. A larger one has enough work in each thread.
const MAX_COARSENED_SIZE: usize = 800;

/// The loop property that marks a loop which is kept from being unrolled until the template is complete.
const KEPT_ROLLED: &str = "warpweft.kept_rolled";

/// Copies a fast entry into a module for each form that suits it.
pub(super) fn fork(
    plan: &Plan,
    device: &DeviceModule,
    kernel: &Kernel,
    entry: Value,
) -> Result<Vec<Template>, Error> {
    let name = &kernel.spec.name;
    if let Some(obstacle) = obstacle(plan, device, entry) {
        log!("`{name}` gets no variants, since {obstacle}");
        return Ok(Vec::new());
    }
    let worthwhile = Worthwhile::find(kernel, &device.module, entry);
    let mut forms = Vec::from_iter((!worthwhile.loops.is_empty()).then_some(Form::Rolled));
    forms.extend((!worthwhile.bindings.is_empty()).then_some(Form::Unrolled));
    forms.extend(coarsenings(entry).into_iter().map(Form::Coarsened));
    if forms.is_empty() {
        log!("`{name}` gets no variants, since it has nothing to bind and cannot be coarsened");
        return Ok(Vec::new());
    }
    // A build that does not specialise gives the same bits as one that does.
    floats::settle(device);
    if !plan.specialises {
        return Ok(Vec::new());
    }

    let mut alone = device.fork()?;
    let kernels = plan.kernels.iter().map(|other| &other.spec.symbol);
    let variables = plan.variables.iter().map(|variable| &variable.spec.symbol);
    let others = kernels.chain(variables).chain(plan.statics.iter().map(|known| &known.symbol));
    let others = others.filter(|&symbol| *symbol != kernel.spec.symbol).cloned();
    alone.leave_out(STAGE, others.collect())?;

    let mut templates = Vec::new();
    for form in forms {
        let mut copy = alone.fork()?;
        copy.bindings.clone_from(&worthwhile.bindings);

        let entry = copy.module.get(&kernel.spec.symbol).expect("the copy has the entry");
        if form != Form::Unrolled {
            for loop_ in Worthwhile::find(kernel, &copy.module, entry).loops {
                loop_.hint("disable", None);
                loop_.add_property(KEPT_ROLLED);
            }
        }
        if let Form::Coarsened(coarsening) = form
            && let Err(why) = coarsen::rewrite(&Passes::new(&copy, entry), coarsening)?
        {
            log!("`{name}` gets no variant with {form}, since {why}");
            continue;
        }
        templates.push(Template { form, device: copy });
    }
    Ok(templates)
}

/// Lets the driver unroll the loops that were kept rolled.
pub(super) fn release_loops(template: &Template) {
    for loop_ in template.device.module.definitions().flat_map(loops::find) {
        if loop_.properties().any(|property| property == KEPT_ROLLED) {
            loop_.latches.iter().for_each(|latch| latch.terminator().remove_metadata("llvm.loop"));
        }
    }
}

/// Why an entry cannot have templates.
fn obstacle(plan: &Plan, device: &DeviceModule, entry: Value) -> Option<&'static str> {
    let reach = Graph::new(&device.module).reach(&[entry]);
    let is_shared = |global: &Value| {
        let name = global.name();
        plan.variables.iter().any(|variable| variable.spec.symbol == name)
            || plan.statics.iter().any(|known| known.symbol == name)
    };
    let is_hot = |global: &Value| global.is_function() && !is_cold(*global);
    let hot = Vec::from_iter(reach.iter().copied().filter(is_hot));
    if !plan.is_unit || plan.kernels.iter().filter(|kernel| kernel.fast_axes.is_none()).count() > 1
    {
        Some("it is compiled together with other code")
    } else if reach.iter().any(is_shared) {
        Some("it uses a static, of which a variant's module would have its own copy")
    } else if graph::instructions(&hot).count() > MAX_SIZE {
        Some("it is too large")
    } else {
        None
    }
}

/// The ways to coarsen a kernel that are worth trying.
fn coarsenings(entry: Value) -> Vec<Coarsening> {
    let instructions = entry.instructions();
    let factor = [4, 2]
        .into_iter()
        .find(|&factor| factor as usize * instructions.len() <= MAX_COARSENED_SIZE);
    let reads =
        instructions.iter().filter(|read| read.is_used()).filter_map(|&read| register(read));
    let last = reads.filter(|(name, _)| name == "ctaid").map(|(_, axis)| axis as u8).max();
    let (Some(last), Some(factor)) = (last, factor) else { return Vec::new() };
    let panicking = panicking_blocks(entry);
    if instructions
        .into_iter()
        .any(|each| is_convergent(each) && !panicking.contains(&each.block()))
    {
        return Vec::new();
    }
    let along = |axis, factor, is_strided| Coarsening { axis, factor, is_strided };
    // Neighbours along x make wide accesses, and threads that are a block apart keep any access coalesced. Along
    // another axis, neighbours do that too, and share what they load.
    let mut all = match last {
        0 => vec![along(0, factor, false), along(0, factor, true)],
        _ => vec![along(last, factor, false), along(1, 2, false)],
    };
    all.dedup();
    all
}
