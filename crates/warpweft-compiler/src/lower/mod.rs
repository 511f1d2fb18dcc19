//! The lower stage: rewrites host code into device code. Each rewrite has a file.

mod assembly;
pub(crate) mod builtins;
mod entries;
mod fp_modes;
mod inline_ptx;
mod inlining;
mod intrinsics;
mod min_max;
pub(crate) mod panic_indices;
mod retarget;
mod shared;
mod shared_statics;
mod stand_ins;
mod unchecked_heap;
mod variables;
pub(crate) mod x86;

use std::collections::HashMap;

pub(crate) use self::assembly::UNKNOWN_ASSEMBLY;
pub(crate) use self::entries::KERNEL_BODY;
pub(crate) use self::intrinsics::configure_libdevice;
use crate::collect::Collected;
use crate::llvm::{Linkage, Module, Value};
use crate::target::{Program, PtxVersion, Target};
use crate::{Error, Job, finish, path};

const STAGE: &str = "lower";

pub(crate) fn lower(job: &Job, collected: &Collected, target: Target) -> Result<Program, Error> {
    let Collected { plan, stand_ins, .. } = collected;
    let mut program = Program {
        target,
        module: collected.module.clone(),
        machine: target.machine(PtxVersion::default())?,
        inline_ptx: HashMap::new(),
        left_out: Vec::new(),
        assumptions: Vec::new(),
        warnings: Vec::new(),
        merged: Default::default(),
    };
    if plan.is_empty() {
        return Ok(program);
    }
    retarget::rewrite(&program)?;
    fp_modes::rewrite(&program, job, plan, stand_ins)?;
    intrinsics::define(&program, job)?;
    if !job.format_panics {
        panic_indices::rewrite(&program.module);
    }
    stand_ins::rewrite(&program.module, stand_ins)?;
    unchecked_heap::rewrite(&program.module);
    builtins::rewrite(&program.module)?;
    min_max::rewrite(&program.module);
    assembly::rewrite(&program.module);
    inline_ptx::rewrite(&mut program)?;
    shared::rewrite(&program.module)?;
    inlining::rewrite(&program.module, job, plan);
    variables::rewrite(&program.module, plan)?;
    entries::rewrite(&program.module, plan);
    shared_statics::rewrite(&program.module, &collected.statics);
    hide_the_rest(job, &program.module);
    Ok(program)
}

/// Makes all that the manifest does not name private, so that the optimiser sees every use. What
/// the finish stage will call stays visible until then.
fn hide_the_rest(job: &Job, module: &Module) {
    let mut visible = module.retained();
    visible.extend(finish::SUPPORT_NEEDED.iter().filter_map(|path| support(module, path)));
    visible.extend(finish::heap::keep_support(job, module));
    for global in module.globals() {
        if !global.is_declaration() && !global.is_intrinsic() && !visible.contains(&global) {
            global.set_linkage(Linkage::INTERNAL);
        }
    }
}

/// The function with this path under `warpweft::support`.
pub(crate) fn support(module: &Module, path: &str) -> Option<Value> {
    let path = [crate::collect::stand_ins::SUPPORT, path].concat();
    let is_it = |name: String| name.contains("support") && path::path(&name) == path;
    module.definitions().find(|function| !function.linkage().is_local() && is_it(function.name()))
}

/// Gives `global` a name, taking it from any other that has it.
fn claim_name(module: &Module, global: Value, name: &str) {
    if let Some(other) = module.get(name).filter(|&other| other != global) {
        other.set_name(&format!("{name}{}", path::UNIQUE));
    }
    global.set_name(name);
}
