//! Compiles a program one kernel at a time, on all cores, and keeps each result for later builds.
//!
//! A *unit* is a kernel with a private copy of all that it calls. [`split`] cuts the units out of the collected
//! module, and each goes through the later stages by itself. [`groups`] then puts them into *modules*, which is
//! what a device loads. Most modules are one unit.

mod exchange;
mod groups;
mod locations;
mod split;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use warpweft_image::{Arch, Code, CodeKind, Image, Key};

use self::groups::Facts;
use self::split::{Program, Source, Unit};
use super::cache::{Cache, Entry, stamp};
use super::stages::{self, Generated, Stages};
use super::{input_hash, threads};
use crate::formats::{Kind, Object};
use crate::host::heap::has_runtime;
use crate::model::{Collected, DeviceModule, Journal, Plan, contract};
use crate::toolkit::Tools;
use crate::{Compiled, Error, Job, Route, check, emit, llvm, log};

/// Why the units did not make a program.
pub(super) struct Failure {
    /// The first error. It has no lines.
    pub(super) error: Error,
    /// The kernels of all the units that failed.
    pub(super) kernels: Vec<Key>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { error, kernels: Vec::new() }
    }
}

/// Whether a program can be compiled as units. Other device code may call anything in it, and an export is one
/// file. Each module also takes a little constant memory.
pub(super) fn can_divide(job: &Job, plan: &Plan) -> bool {
    let obstacles = [
        (!has_runtime(job) || !job.emit.is_empty(), "other code is to load or call it"),
        (!job.inputs.is_empty(), "it has linked inputs"),
        (job.route == Some(Route::NvvmLto), "the route is `nvvm-lto`"),
        (!check::has_spare_constant_memory(plan), "it has no constant memory to spare"),
    ];
    let obstacle = obstacles.into_iter().find(|&(is_present, _)| is_present);
    obstacle
        .inspect(|(_, cause)| log!("compiling the program as one module, since {cause}"))
        .is_none()
}

/// Optimises each kernel by itself, with its lines, and returns what `examine` finds in each.
pub(super) fn optimise<T: Send>(
    job: &Job,
    collected: Collected,
    examine: impl Fn(Plan, &[DeviceModule]) -> T + Sync,
) -> Result<Vec<T>, Error> {
    let program = Program::new(collected, true)?;
    let optimise = |unit: &Unit| {
        stages::with(job, Journal::new(job), |stages| {
            let (plan, modules) = stages.optimise(program.source(unit).parse(stages.session)?)?;
            Ok(examine(plan, &modules))
        })
    };
    threads::map(&program.kernels(), optimise).into_iter().collect()
}

/// Compiles what `stages` has collected.
pub(super) fn compile(stages: &Stages, mut collected: Collected) -> Result<Compiled, Failure> {
    let (job, journal) = (stages.job, &stages.journal);
    let (mut data, mut warnings) =
        (std::mem::take(&mut collected.data), collected.warnings.clone());
    let program = journal.time("split", None, || Program::new(collected, job.lineinfo))?;
    let builder = Builder::new(job, &program)?;
    let (mut units, modules) =
        builder.compile_all(journal).inspect_err(|_| builder.cache.trim())?;
    let templates = number_templates(&mut units, modules.len());

    let mut plan = program.plan.clone();
    let (mut code, mut homes, mut entries) = (Vec::new(), HashMap::new(), HashMap::new());
    for (module, members) in modules.iter().enumerate() {
        let members = Vec::from_iter(members.iter().map(|&index| &units[index]));
        for (index, &arch) in members[0].facts.archs.iter().enumerate() {
            let ptx =
                emit::join(&Vec::from_iter(members.iter().map(|unit| unit.ptx[index].as_str())));
            code.push(Code::new(CodeKind::Ptx, arch, ptx.into()).in_module(module));
        }
        for Built { facts, .. } in members {
            homes.extend(facts.statics.iter().map(|symbol| (symbol, module)));
            entries.extend(facts.entries.iter().map(|entry| (&entry.symbol, (entry, module))));
        }
    }
    plan.kernels.retain_mut(|kernel| {
        let Some(&(entry, module)) = entries.get(&kernel.spec.symbol) else { return false };
        let old = std::mem::replace(&mut kernel.spec, entry.clone());
        let new = &mut kernel.spec;
        (new.source, new.build_settings, new.module) = (old.source, old.build_settings, module);
        true
    });
    plan.variables
        .iter_mut()
        .for_each(|variable| variable.spec.module = homes[&variable.spec.symbol]);
    data.retain_mut(|data| homes.get(&data.symbol).map(|&module| data.module = module).is_some());

    let warned = units.iter().filter(|unit| unit.facts.has_warnings);
    let warned = Vec::from_iter(warned.flat_map(|unit| builder.keys(&unit.unit)));
    if !warned.is_empty() {
        warnings.extend(stages.diagnose(&warned)?);
    }
    let mut manifest = stages.manifest(plan.clone())?;
    if job.cubins == Some(true) {
        let assemble = || threads::map(&code, |ptx| builder.assemble(ptx));
        for (ptx, cubin) in code.clone().into_iter().zip(journal.time("cubins", None, assemble)) {
            let Entry { facts: (log, tools), code: mut bytes } = cubin?;
            warnings.extend(emit::spill_warnings(&plan, ptx.arch, &log));
            manifest.provenance.compilers.extend(tools);
            code.push(Code::new(CodeKind::Cubin, ptx.arch, bytes.remove(0)).in_module(ptx.module));
        }
        code.sort_by_key(|code| (code.module, code.arch));
    }
    code.extend(templates);
    builder.cache.trim();

    let replay = units.into_iter().flat_map(|unit| unit.replay).collect();
    let image = Image::new(manifest, code).with_data(data);
    Ok(Compiled { image, replay, warnings, artifacts: Vec::new(), timings: journal.timings() })
}

/// Makes a module of each template, with the numbers from `first` on.
fn number_templates(units: &mut [Built], first: usize) -> Vec<Code> {
    let mut code = Vec::new();
    for Built { facts, templates, .. } in units {
        let lists = facts.entries.iter_mut().flat_map(|entry| &mut entry.templates);
        let described = lists.filter(|list| list.arch.is_some()).flat_map(|list| &mut list.all);
        for (template, (arch, ptx)) in described.zip(templates.drain(..)) {
            template.module = first + code.len();
            code.push(Code::new(CodeKind::Template, arch, ptx.into()).in_module(template.module));
        }
    }
    code
}

/// A compiled unit, whose locations have their real lines.
struct Built {
    unit: Unit,
    facts: Facts,
    /// Its code for each of `facts.archs`.
    ptx: Vec<String>,
    /// The code of its templates, each with its architecture.
    templates: Vec<(Arch, String)>,
    replay: Vec<Vec<u8>>,
}

/// Gets each unit's code from the cache, or else compiles it.
struct Builder<'a> {
    /// The job of each unit, which stops at PTX.
    job: Job,
    program: &'a Program,
    cache: Cache,
    /// The time of each stage of each unit that was compiled.
    timings: Mutex<Vec<(String, Duration)>>,
}

/// ptxas's report on a cubin, and the version of each tool that made it.
type Assembly = (String, BTreeMap<String, String>);

impl<'a> Builder<'a> {
    fn new(job: &Job, program: &'a Program) -> Result<Builder<'a>, Error> {
        let job = Job { cubins: Some(false), ..job.clone() };
        let settings = Job { units: Vec::new(), skip: Vec::new(), cache: None, ..job.clone() };
        let (llvm, _) = llvm::load(&job.sysroot).map_err(Error::Llvm)?;
        // Some package managers give all files one time, and each release its own folder.
        let identify = |file: PathBuf| Some((stamp(&file)?, file));
        let compiler = std::env::current_exe().ok().and_then(identify);
        // The files that `keep` asks for come only from compiling.
        let folder = job.cache.clone().filter(|_| compiler.is_some() && job.keep.is_none());
        if folder.is_none() && job.cache.is_some() {
            log!(
                "the cache is off, since `keep` is set or the compiler's own file cannot be found"
            );
        }
        let tools = [compiler, identify(llvm), job.libdevice.clone().and_then(identify)];
        let cache =
            Cache::new(folder, (settings, tools, job.replay.then(|| emit::replay_scope(&job))));
        Ok(Builder { job, program, cache, timings: Mutex::default() })
    }

    /// Every unit, and the indices of each module's.
    fn compile_all(&self, journal: &Journal) -> Result<(Vec<Built>, Vec<Vec<usize>>), Failure> {
        let plan = &self.program.plan;
        let mut units = self.compile_each(self.program.kernels(), journal)?;
        let is_unused = |&index: &usize| {
            !units
                .iter()
                .any(|unit| unit.facts.statics.contains(&plan.variables[index].spec.symbol))
        };
        let alone = |index| Unit { kernels: Vec::new(), variables: vec![index] };
        let mut pending = Vec::from_iter((0..plan.variables.len()).filter(is_unused).map(alone));
        loop {
            units.extend(self.compile_each(std::mem::take(&mut pending), journal)?);
            let facts = Vec::from_iter(units.iter().map(|unit| &unit.facts));
            let (modules, mut is_merged) = (groups::modules(&facts), vec![false; units.len()]);
            for module in &modules {
                let mut merged = Unit::default();
                for index in groups::to_merge(module, &facts, self.job.lineinfo) {
                    merged.kernels.extend(&units[index].unit.kernels);
                    merged.variables.extend(&units[index].unit.variables);
                    is_merged[index] = true;
                }
                merged.kernels.sort_unstable();
                pending
                    .extend((merged.kernels.len() + merged.variables.len() > 0).then_some(merged));
            }
            if modules.len() < units.len() {
                log_ties(&modules, &facts);
            }
            if pending.is_empty() {
                return Ok((units, modules));
            }
            let kept = units.into_iter().zip(is_merged).filter(|&(_, is_merged)| !is_merged);
            units = kept.map(|(unit, _)| unit).collect();
        }
    }

    fn compile_each(&self, units: Vec<Unit>, journal: &Journal) -> Result<Vec<Built>, Failure> {
        if units.is_empty() {
            return Ok(Vec::new());
        }
        let look_up = |unit: &Unit| {
            let mut source = self.program.source(unit);
            source.anonymise(self.job.replay);
            let key = self.cache.key(source.fingerprint());
            (self.cache.get::<Facts>(&key).map(Ok), source, key)
        };
        let mut found = journal.time(Journal::CACHE, None, || threads::map(&units, look_up));

        // The largest start first, so that the threads end together.
        let mut missing =
            Vec::from_iter((0..units.len()).filter(|&index| found[index].0.is_none()));
        missing.sort_by_cached_key(|&index| Reverse(found[index].1.excerpt.size()));
        let compile = |&index: &usize| {
            let (_, source, key) = &found[index];
            self.compile(source).inspect(|entry| self.cache.put(key, entry))
        };
        for (entry, &index) in threads::map(&missing, compile).into_iter().zip(&missing) {
            found[index].0 = Some(entry);
        }
        journal.count_units(missing.len(), units.len());
        journal.add(std::mem::take(&mut *self.timings.lock().expect("no thread has panicked")));

        let (mut built, mut failure) = (Vec::new(), None);
        for (unit, (entry, source, _)) in units.into_iter().zip(found) {
            match entry.expect("it was found or compiled") {
                Ok(entry) => built.push(Built::new(unit, entry, &source.positions)),
                Err(error) => {
                    failure.get_or_insert(Failure::from(error)).kernels.extend(self.keys(&unit))
                }
            }
        }
        failure.map_or(Ok(built), Err)
    }

    /// A unit's PTX for each architecture, then that of its templates, and then its replay code.
    fn compile(&self, source: &Source) -> Result<Entry<Facts>, Error> {
        let name = source.name();
        log!("compiling `{name}`, which is not in the cache");
        stages::with(&self.job, Journal::for_unit(&self.job, &name), |stages| {
            let collected = stages.journal.time("parse", None, || source.parse(stages.session))?;
            let (plan, modules) = stages.optimise(collected)?;
            let facts = Facts::new(&plan, &modules);
            let Generated { artifacts, templates, replay } =
                stages.generate(&plan, modules, &mut Vec::new())?;
            self.timings.lock().expect("no thread has panicked").extend(stages.journal.timings());
            let code =
                artifacts.into_iter().map(|ptx| ptx.bytes).chain(templates).chain(replay).collect();
            Ok(Entry { facts, code })
        })
    }

    /// A module's cubin.
    fn assemble(&self, ptx: &Code) -> Result<Entry<Assembly>, Error> {
        let tools = Tools::new(self.job.toolkit.as_deref());
        let toolkit = tools.toolkit("ptxas")?;
        let files = [toolkit.program("ptxas"), toolkit.library("nvJitLink")];
        let stamps = files.map(|file| file.and_then(|file| stamp(&file)));
        let key = self.cache.key((input_hash("", &ptx.bytes), ptx.arch, stamps));
        if let Some(entry) = self.cache.get(&key) {
            return Ok(entry);
        }
        let object = Object::new("the device code", Kind::Ptx, &ptx.bytes)?;
        let (cubin, log) = tools.assemble(&[object.piece()], ptx.arch, self.job.lineinfo)?;
        let found = Object::new(&object.name, Kind::Cubin, &cubin)?.symbols;
        contract::check_symbols("cubin", &contract::of_objects([&object]), &found)?;
        let entry = Entry { facts: (log, tools.versions().collect()), code: vec![cubin] };
        self.cache.put(&key, &entry);
        Ok(entry)
    }

    fn keys(&self, unit: &Unit) -> Vec<Key> {
        unit.kernels.iter().map(|&index| self.program.plan.kernels[index].key).collect()
    }
}

/// Logs why each unit that is not alone in its module is there.
fn log_ties(modules: &[Vec<usize>], units: &[&Facts]) {
    for module in modules.iter().filter(|module| module.len() > 1) {
        for unit in module.iter().map(|&index| units[index]) {
            let name = unit.entries.first().map_or("a static", |entry| &entry.path);
            log!("`{name}` is in a module of {} units: it {}", module.len(), unit.ties());
        }
    }
}

impl Built {
    fn new(unit: Unit, Entry { facts, mut code }: Entry<Facts>, positions: &[u64]) -> Built {
        let lists = facts.entries.iter().flat_map(|entry| &entry.templates);
        let archs =
            Vec::from_iter(lists.flat_map(|list| list.all.iter().filter_map(|_| list.arch)));
        let mut replay = code.split_off(facts.archs.len() + archs.len());
        replay.iter_mut().for_each(|object| locations::fill_object(object, positions));
        let fill = |ptx: &Vec<u8>| locations::fill_ptx(&String::from_utf8_lossy(ptx), positions);
        let mut ptx = Vec::from_iter(code.iter().map(fill));
        let templates = archs.into_iter().zip(ptx.split_off(facts.archs.len())).collect();
        Built { unit, facts, ptx, templates, replay }
    }
}
