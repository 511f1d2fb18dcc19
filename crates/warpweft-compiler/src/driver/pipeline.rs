//! Chooses how a job is compiled: as units where it can be, and otherwise as a whole.

use super::operators;
use super::stages::{self, Stages};
use super::units::{self, Failure};
use crate::collect::{self, Lines};
use crate::model::{Collected, DeviceModule, Journal, Plan};
use crate::{Compiled, Diagnostic, Error, Job, log};

/// Compiles the job's kernels, and links its inputs. `None` means that it has crates, and those have
/// no kernels or variables.
///
/// LLVM may abort the process, so call this in a child process.
pub fn compile(job: &Job) -> Result<Option<Compiled>, Error> {
    crate::llvm::catch_missing(Error::Llvm, || {
        let run = |job: &Job| with_globalisation_if_needed(job, run);
        let kernels = run(job)?;
        Ok(operators::join(kernels, operators::job(job).map_or(Ok(None), |job| run(&job))?))
    })
}

/// Few programs need [globalisation](Error::NeedsGlobalisation), and only the optimiser can tell which. So a job runs
/// without that code first, which spares the others its build time.
fn with_globalisation_if_needed<T>(
    job: &Job,
    attempt: impl Fn(&Job) -> Result<T, Error>,
) -> Result<T, Error> {
    match attempt(job) {
        Err(error @ Error::NeedsGlobalisation) => {
            log!("compiling the program again, since {error}");
            attempt(&Job { globalises: true, ..job.clone() })
        }
        result => result,
    }
}

/// Takes the job's kernels through the optimiser, with their source lines, and stops there. `examine` is given the
/// plan of each unit, and its code for each architecture from the oldest on.
pub(crate) fn optimise<T: Send>(
    job: &Job,
    examine: impl Fn(Plan, &[DeviceModule]) -> T + Sync,
) -> Result<Vec<T>, Error> {
    if !collect::has_records(job)? {
        return Ok(Vec::new());
    }
    let job = &Job { replay: false, ..job.clone() };
    with_globalisation_if_needed(job, |job| optimise_once(job, &examine))
}

fn optimise_once<T: Send>(
    job: &Job,
    examine: impl Fn(Plan, &[DeviceModule]) -> T + Sync,
) -> Result<Vec<T>, Error> {
    stages::with(job, Journal::new(job), |stages| {
        let Some(mut collected) = stages.collect(Lines::Keep)? else { return Ok(Vec::new()) };
        if units::can_divide(job, &collected.plan) {
            match units::optimise(job, collected, &examine) {
                Err(error @ Error::Rejected(_)) => {
                    log!("optimising the program as one module, since a unit is rejected: {error}");
                    collected = recollect(stages, Lines::Keep)?;
                }
                result => return result,
            }
        }
        let (plan, modules) = stages.optimise(collected)?;
        Ok(vec![examine(plan, &modules)])
    })
}

fn run(job: &Job) -> Result<Option<Compiled>, Error> {
    let only_links = job.units.is_empty() && !job.inputs.is_empty();
    if !only_links && !collect::has_records(job)? {
        return Ok(None);
    }
    let lines = if job.lineinfo { Lines::Keep } else { Lines::Drop };
    stages::with(job, Journal::new(job), |stages| {
        let Some(collected) = stages.collect(lines)? else { return Ok(None) };
        if !units::can_divide(job, &collected.plan) {
            return whole(stages, collected).map(Some);
        }
        let Failure { error, kernels } = match units::compile(stages, collected) {
            Ok(compiled) => return Ok(Some(compiled)),
            Err(failure) => failure,
        };
        match error {
            Error::Rejected(_) => _ = stages.diagnose(&kernels)?,
            Error::Link(_) | Error::Contract { .. } | Error::Internal { .. } => {}
            _ => return Err(error),
        }
        // With all kernels in view, the optimiser may find that the offending code is dead.
        log!("compiling the program as one module, since a unit has failed: {error}");
        let mut compiled = whole(stages, recollect(stages, lines)?)?;
        compiled.warnings.push(Diagnostic {
            message: "the kernels are compiled as one module, which is slower to build and to load"
                .into(),
            notes: vec![format!("compiled by itself, one of them gives this error: {error}")],
            ..Diagnostic::default()
        });
        Ok(Some(compiled))
    })
}

fn whole(stages: &Stages, collected: Collected) -> Result<Compiled, Error> {
    let kernels = Vec::from_iter(collected.plan.kernels.iter().map(|kernel| kernel.key));
    let compiled = stages.compile_whole(collected);
    if matches!(compiled, Err(Error::Rejected(_))) && !stages.job.lineinfo {
        stages.diagnose(&kernels)?;
    }
    compiled
}

fn recollect(stages: &Stages, lines: Lines) -> Result<Collected, Error> {
    stages.collect(lines)?.ok_or_else(|| Error::internal("collect", "the kernels have vanished"))
}
