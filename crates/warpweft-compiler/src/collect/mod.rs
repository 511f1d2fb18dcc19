//! The collect stage: finds the kernels and variables in a program's bitcode, and links what they
//! can reach into one module.

mod contents;
mod identity;
mod large_data;
mod leaves;
mod library;
mod link;
mod params;
mod portable;
mod reach;
mod records;
mod rejoin;
mod scopes;
mod statics;
mod symbols;

use std::rc::Rc;

use warpweft_image::record::{NEEDLE, OPERATOR};
use warpweft_image::{FpMode, Maths};

use self::library::{Library, Symbol};
use self::reach::Reach;
use crate::host::heap::has_runtime;
use crate::llvm::{Module, Session};
use crate::model::{Collected, Plan, SharedStatic};
use crate::target::{PtxVersion, Target};
use crate::{Error, Job};

/// Whether source locations are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lines {
    Keep,
    Drop,
}

/// The result for a job that only links, and so has no Rust code.
pub(crate) fn nothing(session: &Rc<Session>, job: &Job) -> Result<Collected, Error> {
    let module = session.empty();
    Target::Replay.machine(PtxVersion::default())?.adopt(&module);
    Ok(Collected::new(Plan::new(maths(job)), module))
}

fn maths(job: &Job) -> Maths {
    // Foreign code takes its maths from libdevice, whatever the setting.
    let is_foreign = job.units.is_empty() && job.libdevice.is_some();
    if is_foreign { Maths::Libdevice } else { job.maths.unwrap_or(Maths::Portable) }
}

/// Whether any unit may hold a kernel or variable. This needs no LLVM.
pub(crate) fn has_records(job: &Job) -> Result<bool, Error> {
    for unit in &job.units {
        let needle = if job.operators { OPERATOR } else { NEEDLE };
        if library::mentions(&library::map(&unit.path)?, needle) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn collect(
    session: &Rc<Session>,
    job: &Job,
    lines: Lines,
) -> Result<Option<Collected>, Error> {
    let mut library = Library::open(session, job, lines)?;
    let (mut kernels, mut variables, types) = records::find(&mut library, job)?;
    let warnings = portable::drop_ambiguous(&mut kernels, &mut variables);
    let functions = records::exports(&mut library, job)?;
    if kernels.is_empty() && variables.is_empty() && functions.is_empty() {
        return Ok(None);
    }

    let maths = maths(job);
    let is_used = |fp| fp == FpMode::Exact || kernels.iter().any(|found| found.0.spec.fp == fp);
    let mut libdevice_modes = vec![FpMode::Exact, FpMode::Contract, FpMode::Fast];
    libdevice_modes.retain(|&fp| is_used(fp) && job.uses_libdevice(fp));
    let roots = kernels.iter().map(|found| found.1).chain(variables.iter().map(|found| found.1));
    let roots = roots.chain(functions.iter().map(|found| found.1));
    let reach = Reach::from(&mut library, job, roots.collect(), maths, libdevice_modes)?;
    let again_with_lines = || {
        let collected = collect(session, job, Lines::Keep)?;
        Ok(collected.inspect(|collected| collected.module.strip_debug_info()))
    };
    if lines == Lines::Drop && reach.has_scoped_stand_ins {
        return again_with_lines();
    }
    let statics = statics::find(session, job, &reach, &kernels, &variables)?;

    let mut stand_ins = link::prepare(&library, &reach);
    let name = |symbol: Symbol| symbol.value.name();
    let implied = reach.implied.iter().map(|&(user, needed)| (name(user), name(needed))).collect();
    let statics = statics
        .into_iter()
        .map(|(global, diagnostic)| SharedStatic { global: name(global), diagnostic });
    let statics: Vec<_> = statics.collect();
    let kernels = kernels
        .into_iter()
        .map(|(kernel, body)| crate::model::Kernel { body: name(body), ..kernel });
    let variables = variables
        .into_iter()
        .map(|(variable, global)| crate::model::Variable { global: name(global), ..variable });
    let functions = functions.into_iter().map(|(function, body)| function.with_body(name(body)));
    let (kernels, variables, functions) =
        (kernels.collect(), variables.collect(), functions.collect());
    let joins_entries = job.purpose == crate::Purpose::Export;
    let mut plan = Plan { kernels, variables, functions, joins_entries, ..Plan::new(maths) };
    symbols::assign(&mut plan);

    let module = link::link(session, library, &reach)?;
    let collectives = rejoin::Collectives::find(&module, &stand_ins);
    if lines == Lines::Drop && collectives.may_have_copies() {
        return again_with_lines();
    }
    scopes::rewrite(&module, &plan, &mut stand_ins);
    lay_out_params(&module, &mut plan, types)?;
    if job.fast_entries && job.pipeline.is_thorough() {
        plan.specialises = job.specialise;
        plan.add_fast_entries();
    }
    rejoin::rewrite(&collectives)?;
    let mut collected =
        Collected { stand_ins, implied, statics, warnings, ..Collected::new(plan, module) };
    if has_runtime(job) && job.emit.is_empty() {
        large_data::extract(&mut collected);
    }
    Ok(Some(collected))
}

/// Splits each kernel's parameters into their leaves, and decides how its entry takes them.
fn lay_out_params(
    module: &Module,
    plan: &mut Plan,
    mut types: records::Types,
) -> Result<(), Error> {
    let functions = module.functions();
    let (mut addresses, mut errors) = (identity::Addresses::new(module, &functions), Vec::new());
    for kernel in &mut plan.kernels {
        let types = types.remove(&kernel.key).unwrap_or_default();
        errors.extend(leaves::split(kernel, types, &mut addresses));
        params::lay_out(&mut kernel.spec.params);
    }
    if errors.is_empty() { Ok(()) } else { Err(Error::Rejected(errors)) }
}
