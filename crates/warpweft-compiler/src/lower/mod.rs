//! The lower stage: rewrites host code into device code. Each rewrite has a file.

mod assembly;
mod entries;
mod fp_modes;
mod inline_ptx;
mod inlining;
mod intrinsics;
mod min_max;
mod panic_indices;
mod retarget;
mod shared;
mod shared_statics;
mod stand_ins;
mod unchecked_heap;
mod variables;

use crate::host::{heap, support};
use crate::llvm::{Linkage, Module, Value};
use crate::model::{Collected, DeviceModule};
use crate::target::Target;
use crate::{Error, Job, path};

const STAGE: &str = "lower";

pub(crate) fn lower(
    job: &Job,
    collected: &Collected,
    target: Target,
) -> Result<DeviceModule, Error> {
    let Collected { plan, stand_ins, .. } = collected;
    let mut device = DeviceModule::new(target, collected.module.clone())?;
    if plan.is_empty() {
        return Ok(device);
    }
    retarget::rewrite(&device);
    fp_modes::rewrite(&device, job, plan, stand_ins)?;
    intrinsics::define(&device, job)?;
    if !job.format_panics {
        panic_indices::rewrite(&device.module);
    }
    stand_ins::rewrite(&device.module, stand_ins)?;
    unchecked_heap::rewrite(&device.module);
    stand_ins::call_builtins(&device.module)?;
    min_max::rewrite(&device.module);
    assembly::rewrite(&device.module);
    inline_ptx::rewrite(&mut device)?;
    shared::rewrite(&device.module)?;
    inlining::rewrite(&device.module, job, plan);
    variables::rewrite(&device.module, plan)?;
    entries::rewrite(&device.module, plan);
    shared_statics::rewrite(&device.module, &collected.statics);
    internalise(job, &device.module);
    Ok(device)
}

/// Makes every global that the manifest does not name private, so that the optimiser sees all its uses. The
/// functions that later stages add calls of stay visible until then.
fn internalise(job: &Job, module: &Module) {
    let mut visible = module.retained();
    let called_late = support::CALLED_LATE.iter().chain(&support::GLOBALISATION);
    visible.extend(called_late.filter_map(|path| support::find(module, path)));
    visible.extend(heap::keep_support(job, module));
    for global in module.globals() {
        if !global.is_declaration() && !global.is_intrinsic() && !visible.contains(&global) {
            global.set_linkage(Linkage::INTERNAL);
        }
    }
}

/// Gives `global` a name, renaming any other global that has it.
fn claim_name(module: &Module, global: Value, name: &str) {
    if let Some(other) = module.get(name).filter(|&other| other != global) {
        other.set_name(&format!("{name}{}", path::UNIQUE));
    }
    global.set_name(name);
}
