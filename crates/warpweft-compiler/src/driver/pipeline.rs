//! Runs the stages in order.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use warpweft_image::{Arch, Code, CodeKind, Image};

use super::operators;
use super::provenance::provenance;
use crate::analysis::needs::Needs;
use crate::collect::{self, Lines};
use crate::emit::{self, Emitter};
use crate::llvm::Session;
use crate::merge::{self, Inputs};
use crate::model::{Collected, DeviceModule, Journal, Plan, contract};
use crate::target::Target;
use crate::toolkit::Tools;
use crate::{
    Artifact, Compiled, Diagnostic, Error, Job, Kind, Pipeline, Purpose, Route, check, finish,
    lower, optimise,
};

/// Compiles the job's kernels, and links its inputs. `None` means that it has crates, and those have
/// no kernels or variables.
///
/// LLVM may abort the process, so call this in a child process.
pub fn compile(job: &Job) -> Result<Option<Compiled>, Error> {
    let kernels = run(job)?;
    Ok(operators::join(kernels, operators::job(job).map_or(Ok(None), |job| run(&job))?))
}

/// Takes the job's kernels through the optimiser, with their source lines, and stops there. Returns a module
/// for each architecture, the oldest first.
pub(crate) fn optimise(job: &Job) -> Result<Option<(Plan, Vec<DeviceModule>)>, Error> {
    if !collect::has_records(job)? {
        return Ok(None);
    }
    let session = Session::new(&job.sysroot).map_err(Error::Llvm)?;
    let (job, inputs) = read_inputs(&session, job)?;
    let (job, tools) = (&job, &Tools::new(job.toolkit.as_deref()));
    let Some(collected) = collect::collect(&session, job, Lines::Keep)? else { return Ok(None) };
    let stages = Stages { job, inputs: &inputs, tools, journal: Journal::new(job) };
    let (modules, mut plan) = (for_each_arch(&stages, &collected)?, collected.plan);
    finish::describe(job, &mut plan, &modules);
    Ok(Some((plan, modules)))
}

/// The job's inputs, and the job with their architectures if it names none.
fn read_inputs<'a>(session: &Rc<Session>, job: &'a Job) -> Result<(Job, Inputs<'a>), Error> {
    let inputs = Inputs::read(session, job)?;
    let archs = if job.archs.is_empty() { inputs.archs() } else { job.archs.clone() };
    inputs.check(&archs)?;
    Ok((Job { archs, ..job.clone() }, inputs))
}

fn run(job: &Job) -> Result<Option<Compiled>, Error> {
    let only_links = job.units.is_empty() && !job.inputs.is_empty();
    if !only_links && !collect::has_records(job)? {
        return Ok(None);
    }
    let session = Session::new(&job.sysroot).map_err(Error::Llvm)?;
    let (job, inputs) = read_inputs(&session, job)?;
    let (job, tools) = (&job, &Tools::new(job.toolkit.as_deref()));
    let run = |lines| {
        Stages { job, inputs: &inputs, tools, journal: Journal::new(job) }.run(&session, lines)
    };
    // Without debug information the pipeline is faster, and its output is the same whatever the
    // host's settings. Diagnostics need lines, so a rejected program is compiled again.
    match run(if job.lineinfo { Lines::Keep } else { Lines::Drop }) {
        Err(Error::Rejected(_)) if !job.lineinfo => run(Lines::Keep),
        result => result,
    }
}

struct Stages<'a> {
    job: &'a Job,
    inputs: &'a Inputs<'a>,
    tools: &'a Tools,
    journal: Journal,
}

impl Stages<'_> {
    fn run(&self, session: &Rc<Session>, lines: Lines) -> Result<Option<Compiled>, Error> {
        let &Stages { job, tools, ref journal, .. } = self;
        let collected = match job.units.is_empty() {
            true => Some(collect::nothing(session, job)?),
            false => journal.time("collect", None, || collect::collect(session, job, lines))?,
        };
        let Some(collected) = collected else { return Ok(None) };
        journal.keep("collect.ll", None, || collected.module.to_string())?;
        let mut modules = for_each_arch(self, &collected)?;
        if job.replay {
            modules.push(self.prepare(&collected, Target::Replay)?);
        }

        let Collected { mut plan, mut warnings, .. } = collected;
        warnings.extend(self.ignored_hints(session, lines, &modules)?);
        finish::describe(job, &mut plan, &modules);
        if job.operators {
            let compiled = operators::compile(job, plan, modules, journal)?;
            return Ok(Some(Compiled { warnings, ..compiled }));
        }
        let (route, warnings) = (self.inputs.route, &RefCell::new(warnings));
        let emitter = Emitter { job, plan: &plan, route, tools, journal, warnings };
        let (mut artifacts, mut replay) = (Vec::new(), None);
        for device in modules {
            journal.time("finish", Some(device.target), || finish::finish(job, &plan, &device))?;
            self.verify("finish", &plan, &device)?;
            match device.target {
                Target::Gpu(_) => artifacts.extend(emitter.emit(&device, &self.kinds(&device))?),
                Target::Replay => replay = Some(emit::replay(job, &plan, device)?),
            }
        }
        if job.emit.contains(&Kind::Fatbin) {
            artifacts.push(emitter.fatbin(&artifacts)?);
        }

        let code = artifacts.iter().filter(|_| job.emit.is_empty()).filter_map(loadable).collect();
        artifacts.retain(|artifact| job.emit.contains(&artifact.kind));
        let mut manifest = plan.manifest(job.purpose);
        manifest.provenance = provenance(job, self.inputs.route, tools)?;
        let (image, timings) = (Image::new(manifest, code), journal.timings());
        Ok(Some(Compiled { image, replay, warnings: warnings.take(), artifacts, timings }))
    }

    /// The optimiser's warnings for all GPUs, each once. If the modules have no lines, those with a warning
    /// are optimised again with them.
    fn ignored_hints(
        &self,
        session: &Rc<Session>,
        lines: Lines,
        modules: &[DeviceModule],
    ) -> Result<Vec<Diagnostic>, Error> {
        let job = &Job { keep: None, ..self.job.clone() };
        let again = Stages { job, journal: Journal::new(job), ..*self };
        let (mut seen, mut all) = (Vec::new(), Vec::new());
        for device in modules.iter().filter(|device| device.target != Target::Replay) {
            if device.warnings.iter().all(|warning| seen.contains(&warning)) {
                continue;
            }
            seen.extend(&device.warnings);
            let collect = || collect::collect(session, job, Lines::Keep);
            let warnings = match (lines == Lines::Drop).then(collect).transpose()?.flatten() {
                Some(collected) => again.prepare(&collected, device.target)?.warnings,
                None => device.warnings.clone(),
            };
            all.extend(Vec::from_iter(warnings.into_iter().filter(|new| !all.contains(new))));
        }
        all.sort_by(|first, second| first.source.cmp(&second.source));
        Ok(all)
    }

    /// The stages that turn what was collected into checked, optimised code for one target.
    fn prepare(&self, collected: &Collected, target: Target) -> Result<DeviceModule, Error> {
        if !self.job.pipeline.is_thorough() && !collected.plan.is_empty() {
            // Some errors show only after full inlining, and are errors whatever the pipeline.
            let job = &Job { pipeline: Pipeline::Default, keep: None, ..self.job.clone() };
            Stages { job, journal: Journal::new(job), ..*self }.prepare(collected, target)?;
        }
        let (job, plan, journal, at) = (self.job, &collected.plan, &self.journal, Some(target));
        let mut device = journal.time("lower", at, || lower::lower(job, collected, target))?;
        self.verify("lower", plan, &device)?;
        journal
            .time("merge", at, || merge::merge(job, plan, self.inputs, self.tools, &mut device))?;
        if !device.merged.link_inputs.is_empty() {
            self.verify("merge", plan, &device)?;
        }
        journal.time("optimise", at, || optimise::run(&job.pipeline, plan, &mut device))?;
        self.verify("optimise", plan, &device)?;
        journal.time("check", at, || check::check(plan, &device, &collected.statics))?;
        Ok(device)
    }

    fn verify(&self, stage: &'static str, plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
        self.journal.keep_module(stage, device)?;
        contract::check_module(stage, plan, device)
    }

    /// The kinds of code to emit for an architecture, for the job's artifacts or else for its image.
    fn kinds(&self, device: &DeviceModule) -> Vec<Kind> {
        let packed = |&kind: &Kind| if kind == Kind::Fatbin { Kind::Cubin } else { kind };
        if !self.job.emit.is_empty() {
            return BTreeSet::from_iter(self.job.emit.iter().map(packed)).into_iter().collect();
        }
        let links_late = self.inputs.route == Route::NvvmLto || !device.merged.objects.is_empty();
        vec![if self.job.cubins.unwrap_or(links_late) { Kind::Cubin } else { Kind::Ptx }]
    }
}

fn loadable(artifact: &Artifact) -> Option<Code> {
    let kind = if artifact.kind == Kind::Ptx { CodeKind::Ptx } else { CodeKind::Cubin };
    Some(Code::new(kind, artifact.arch?, artifact.bytes.clone()))
}

/// A module for each architecture of the job, without the kernels that need another.
///
/// Where the job names none, the oldest is tried first, and then those that its kernels turn out to
/// need. Which instructions a kernel uses is known only once its branches on the target have folded.
fn for_each_arch(stages: &Stages, collected: &Collected) -> Result<Vec<DeviceModule>, Error> {
    let (job, plan) = (stages.job, &collected.plan);
    let mut pending: BTreeSet<Arch> = job.archs.iter().copied().collect();
    if pending.is_empty() {
        pending.insert(Arch::OLDEST);
    }
    let mut modules: Vec<(DeviceModule, Needs)> = Vec::new();
    while let Some(arch) = pending.pop_first() {
        let device = stages.prepare(collected, Target::Gpu(arch))?;
        let needs = Needs::unmet(plan, &device, arch);
        if job.archs.is_empty() {
            pending.extend(needs.archs().filter(|&needed| needed > arch));
        }
        modules.push((device, needs));
    }
    check::architectures(plan, &modules)?;
    if job.archs.is_empty() {
        drop_needless(job, plan, &mut modules);
    }
    modules.into_iter().map(|(device, needs)| needs.leave_out(device)).collect()
}

/// Drops the architectures that were only tried: those where no kernel runs and, for an export,
/// all but one that has every kernel.
fn drop_needless(job: &Job, plan: &Plan, modules: &mut Vec<(DeviceModule, Needs)>) {
    modules.retain(|(device, needs)| needs.count() < plan.entries(device).count().max(1));
    let complete = modules.iter().position(|(_, needs)| needs.count() == 0);
    if let (Purpose::Export, Some(complete)) = (job.purpose, complete) {
        *modules = vec![modules.swap_remove(complete)];
    }
}
