//! The stages in order, for one LLVM module: a unit, or else a whole program.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use warpweft_image::{Arch, Code, CodeKind, Image, Key, Manifest};

use super::operators;
use super::provenance::provenance;
use crate::analysis::needs::Needs;
use crate::collect::{self, Lines};
use crate::emit::{self, Emitter};
use crate::llvm::Session;
use crate::merge::{self, Inputs};
use crate::model::{Collected, DeviceModule, Journal, Plan, contract, markers};
use crate::target::Target;
use crate::toolkit::Tools;
use crate::{
    Artifact, Compiled, Diagnostic, Error, Job, Kind, Pipeline, Purpose, Route, check, finish,
    lower, optimise,
};

/// A job, with the state that one thread needs to run the stages for it.
pub(super) struct Stages<'a> {
    pub(super) job: &'a Job,
    pub(super) session: &'a Rc<Session>,
    pub(super) journal: Journal,
    inputs: &'a Inputs<'a>,
    tools: &'a Tools,
}

/// The code that is made of a module for each target.
#[derive(Default)]
pub(super) struct Generated {
    pub(super) artifacts: Vec<Artifact>,
    /// The PTX of each template that has an architecture, in the order of their descriptions.
    pub(super) templates: Vec<Vec<u8>>,
    /// The objects for the replay device.
    pub(super) replay: Vec<Vec<u8>>,
}

/// Gives `action` the stages, in an LLVM context of their own. If the job names no architectures, it gets those
/// of its inputs.
pub(super) fn with<T>(
    job: &Job,
    journal: Journal,
    action: impl FnOnce(&Stages) -> Result<T, Error>,
) -> Result<T, Error> {
    let session = &Session::new(&job.sysroot).map_err(Error::Llvm)?;
    let inputs = &Inputs::read(session, job)?;
    let archs = if job.archs.is_empty() { inputs.archs() } else { job.archs.clone() };
    inputs.check(&archs)?;
    let (job, tools) = (&Job { archs, ..job.clone() }, &Tools::new(job.toolkit.as_deref()));
    action(&Stages { job, session, journal, inputs, tools })
}

impl Stages<'_> {
    pub(super) fn collect(&self, lines: Lines) -> Result<Option<Collected>, Error> {
        let &Stages { job, session, ref journal, .. } = self;
        let collected = match job.units.is_empty() {
            true => Some(collect::nothing(session, job)?),
            false => journal.time("collect", None, || collect::collect(session, job, lines))?,
        };
        let Some(mut collected) = collected else { return Ok(None) };
        for data in &mut collected.data {
            data.key = job.replay.then(|| emit::replay_key(job, &data.symbol));
        }
        journal.keep("collect.ll", None, || collected.module.to_string())?;
        Ok(Some(collected))
    }

    /// Compiles the whole collected program as one module.
    pub(super) fn compile_whole(&self, mut collected: Collected) -> Result<Compiled, Error> {
        let &Stages { job, ref journal, .. } = self;
        let (mut data, mut warnings) =
            (std::mem::take(&mut collected.data), collected.warnings.clone());
        let (plan, modules) = self.optimise(collected)?;
        data.retain(|data| modules.iter().any(|device| !device.left_out.contains(&data.symbol)));
        match hint_warnings(&modules) {
            found if found.is_empty() || job.lineinfo => warnings.extend(found),
            _ => warnings.extend(
                self.diagnose(&Vec::from_iter(plan.kernels.iter().map(|kernel| kernel.key)))?,
            ),
        }
        if job.operators {
            return Ok(Compiled { warnings, ..operators::compile(job, plan, modules, journal)? });
        }
        let Generated { mut artifacts, replay, .. } =
            self.generate(&plan, modules, &mut warnings)?;
        let code = artifacts.iter().filter(|_| job.emit.is_empty()).filter_map(loadable).collect();
        artifacts.retain(|artifact| job.emit.contains(&artifact.kind));
        let image = Image::new(self.manifest(plan)?, code).with_data(data);
        Ok(Compiled { image, replay, warnings, artifacts, timings: journal.timings() })
    }

    /// Optimises and checks some of the program's kernels again, with their source lines. Returns the warnings,
    /// or else the errors.
    ///
    /// Without debug information the stages are faster, and their output is the same whatever the host's
    /// settings. So lines are read only once there is something to report.
    pub(super) fn diagnose(&self, kernels: &[Key]) -> Result<Vec<Diagnostic>, Error> {
        let again = Stages { journal: Journal::for_unit(self.job, "lines"), ..*self };
        let Some(mut collected) = again.collect(Lines::Keep)? else { return Ok(Vec::new()) };
        collected.plan.kernels.retain(|kernel| kernels.contains(&kernel.key));
        Ok(hint_warnings(&again.optimise(collected)?.1))
    }

    /// Optimised, checked code for each target, with a plan that describes it. Architectures come first, from the
    /// oldest on.
    pub(super) fn optimise(
        &self,
        collected: Collected,
    ) -> Result<(Plan, Vec<DeviceModule>), Error> {
        let mut modules = for_each_arch(self, &collected)?;
        if self.job.replay {
            modules.push(self.prepare(&collected, Target::Replay)?);
        }
        let mut plan = collected.plan;
        let entries = Vec::from_iter(plan.kernels.iter().map(|kernel| kernel.spec.symbol.clone()));
        finish::describe(self.job, &mut plan, &modules);
        // An entry that one target has left out is dropped for them all.
        let is_dropped =
            |symbol: &String| plan.kernels.iter().all(|kept| kept.spec.symbol != *symbol);
        for device in &mut modules {
            let held = entries.iter().filter(|symbol| !device.left_out.contains(symbol));
            device.leave_out(
                "optimise",
                held.filter(|symbol| is_dropped(symbol)).cloned().collect(),
            )?;
        }
        Ok((plan, modules))
    }

    /// Finishes optimised code, and emits it.
    pub(super) fn generate(
        &self,
        plan: &Plan,
        modules: Vec<DeviceModule>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Generated, Error> {
        let &Stages { job, tools, ref journal, .. } = self;
        let (route, found) = (self.inputs.route, &RefCell::default());
        let emitter = Emitter { job, plan, route, tools, journal, warnings: found };
        let mut generated = Generated::default();
        for mut device in modules {
            let templates = std::mem::take(&mut device.templates);
            let arch = device.target.gpu();
            let artifacts = self.finish(&emitter, device, &mut generated.replay)?;
            generated.artifacts.extend(artifacts);

            let mut lists = plan
                .kernels
                .iter()
                .flat_map(|kernel| kernel.spec.templates.iter().map(move |list| (kernel, list)));
            let Some((kernel, list)) = lists.find(|(_, list)| list.arch == arch) else { continue };
            for (index, (template, described)) in templates.into_iter().zip(&list.all).enumerate() {
                let emitter = Emitter {
                    plan: &plan.for_template(kernel, index, &described.derived),
                    ..emitter
                };
                let artifacts = self.finish(&emitter, template.device, &mut generated.replay)?;
                generated.templates.extend(artifacts.into_iter().map(|ptx| ptx.bytes));
            }
        }
        if job.emit.contains(&Kind::Fatbin) {
            generated.artifacts.push(emitter.fatbin(&generated.artifacts)?);
        }
        warnings.extend(found.take());
        Ok(generated)
    }

    /// Finishes one module. Returns its artifacts, or adds its object to `replay`.
    fn finish(
        &self,
        emitter: &Emitter,
        device: DeviceModule,
        replay: &mut Vec<Vec<u8>>,
    ) -> Result<Vec<Artifact>, Error> {
        let (&Emitter { job, plan, journal, .. }, target) = (emitter, Some(device.target));
        journal.time("finish", target, || finish::finish(job, plan, &device))?;
        self.verify("finish", plan, &device)?;
        if device.target != Target::Replay {
            return emitter.emit(&device, &self.kinds(&device));
        }
        replay.push(journal.time("object", target, || emit::replay(job, plan, device))?);
        Ok(Vec::new())
    }

    pub(super) fn manifest(&self, plan: Plan) -> Result<Manifest, Error> {
        let mut manifest = plan.manifest(self.job.purpose);
        manifest.provenance = provenance(self.job, self.inputs.route, self.tools)?;
        Ok(manifest)
    }

    /// Runs the stages that turn the collected program into checked, optimised code for one target.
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
        if plan.is_unit
            && plan.kernels.iter().filter(|kernel| kernel.fast_axes.is_none()).count() > 1
        {
            plan.entries(&device).for_each(|(_, entry)| entry.mark_with(markers::MERGED, ""));
        }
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

/// The optimiser's warnings for all GPUs, each once.
fn hint_warnings(modules: &[DeviceModule]) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    for device in modules.iter().filter(|device| device.target != Target::Replay) {
        all.extend(Vec::from_iter(
            device.warnings.iter().filter(|new| !all.contains(*new)).cloned(),
        ));
    }
    all.sort_by(|first: &Diagnostic, second| first.source.cmp(&second.source));
    all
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
/// all but one that has every kernel. The host can use a tagged static on any GPU, so a unit that has one keeps
/// the oldest.
fn drop_needless(job: &Job, plan: &Plan, modules: &mut Vec<(DeviceModule, Needs)>) {
    let has_statics = plan.is_unit && !plan.variables.is_empty();
    modules.retain(|(device, needs)| {
        needs.count() < plan.entries(device).count().max(1)
            || has_statics && device.target.arch() == Arch::OLDEST
    });
    let complete = modules.iter().position(|(_, needs)| needs.count() == 0);
    if let (Purpose::Export, Some(complete)) = (job.purpose, complete) {
        *modules = vec![modules.swap_remove(complete)];
    }
}
