//! The stages, in order.

use std::collections::BTreeSet;
use std::rc::Rc;

use warpweft_image::{Arch, Code, CodeKind, Image};

use crate::collect::{self, Collected, Lines};
use crate::finish::Needs;
use crate::llvm::Session;
use crate::plan::Plan;
use crate::target::{Program, Target};
use crate::{Compiled, Error, Job, Purpose, check, contract, emit, finish, lower, optimise};

/// Compiles the job's kernels. `None` means that the program has no kernels or variables.
///
/// LLVM may abort the process, so call this in one that can be lost.
pub fn compile(job: &Job) -> Result<Option<Compiled>, Error> {
    if !collect::has_records(job)? {
        return Ok(None);
    }
    let session = Session::new(&job.sysroot).map_err(Error::Llvm)?;
    // Without debug information the pipeline is faster, and its output is the same whatever the
    // host's settings. Only diagnostics need lines, so a rejected program is compiled again.
    match run(&session, job, Lines::Drop) {
        Err(Error::Rejected(_)) => run(&session, job, Lines::Keep),
        result => result,
    }
}

fn run(session: &Rc<Session>, job: &Job, lines: Lines) -> Result<Option<Compiled>, Error> {
    let Some(collected) = collect::collect(session, job, lines)? else { return Ok(None) };
    let mut programs = for_each_arch(job, &collected)?;
    if job.replay {
        let with_libm = match job.libdevice {
            Some(_) => collect::collect(session, &Job { libdevice: None, ..job.clone() }, lines)?,
            None => None,
        };
        programs.push(prepare(job, with_libm.as_ref().unwrap_or(&collected), Target::Replay)?);
    }

    let Collected { mut plan, warnings, .. } = collected;
    finish::describe(job, &mut plan, &programs);
    let (mut code, mut replay) = (Vec::new(), None);
    for program in programs {
        finish::finish(job, &plan, &program)?;
        contract::check_module("finish", &plan, &program)?;
        match program.target {
            Target::Gpu(arch) => {
                code.push(Code::new(CodeKind::Ptx, arch, emit::ptx(&plan, program)?.into()))
            }
            Target::Replay => replay = Some(emit::replay(job, &plan, program)?),
        }
    }
    Ok(Some(Compiled { image: Image::new(plan.manifest(job.purpose), code), replay, warnings }))
}

/// The stages that turn what was collected into checked, optimised code for one target.
fn prepare(job: &Job, collected: &Collected, target: Target) -> Result<Program, Error> {
    let program = lower::lower(job, collected, target)?;
    contract::check_module("lower", &collected.plan, &program)?;
    optimise::optimise(&collected.plan, &program)?;
    contract::check_module("optimise", &collected.plan, &program)?;
    check::check(&collected.plan, &program)?;
    Ok(program)
}

/// A program for each architecture of the job, less the kernels that need another.
///
/// Where the job names none, the oldest is tried first, and then those that its kernels turn out to
/// need. Which instructions a kernel uses is known only once its branches on the target have folded.
fn for_each_arch(job: &Job, collected: &Collected) -> Result<Vec<Program>, Error> {
    let plan = &collected.plan;
    let mut pending: BTreeSet<Arch> = job.archs.iter().copied().collect();
    if pending.is_empty() {
        pending.insert(Arch::OLDEST);
    }
    let mut programs: Vec<(Program, Needs)> = Vec::new();
    while let Some(arch) = pending.pop_first() {
        let program = prepare(job, collected, Target::Gpu(arch))?;
        let needs = Needs::unmet(plan, &program, arch);
        if job.archs.is_empty() {
            pending.extend(needs.archs().filter(|&needed| needed > arch));
        }
        programs.push((program, needs));
    }
    check::architectures(plan, &programs)?;
    if job.archs.is_empty() {
        drop_needless(job, plan, &mut programs);
    }
    programs.into_iter().map(|(program, needs)| needs.leave_out(program)).collect()
}

/// Drops the architectures that were only tried: those where no kernel runs and, for an export,
/// all but one that has every kernel.
fn drop_needless(job: &Job, plan: &Plan, programs: &mut Vec<(Program, Needs)>) {
    programs.retain(|(_, needs)| needs.count() == 0 || needs.count() < plan.kernels.len());
    let complete = programs.iter().position(|(_, needs)| needs.count() == 0);
    if let (Purpose::Export, Some(complete)) = (job.purpose, complete) {
        *programs = vec![programs.swap_remove(complete)];
    }
}
