//! Times each stage, and saves its output if the job asks for that.

use std::cell::{Cell, RefCell};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::model::DeviceModule;
use crate::target::Target;
use crate::{Error, Job};

pub(crate) struct Journal {
    folder: Option<PathBuf>,
    /// Starts each file's name with the crate's, since several crates may share the folder.
    prefix: String,
    /// The job's input files, which a kept file must not overwrite.
    inputs: Vec<PathBuf>,
    kept: Cell<usize>,
    timings: RefCell<Vec<(String, Duration)>>,
    /// How many units were compiled, and how many were looked for in the cache.
    units: Cell<(usize, usize)>,
}

impl Journal {
    /// The stage that looks for units in the cache.
    pub(crate) const CACHE: &str = "cache";

    pub(crate) fn new(job: &Job) -> Journal {
        let prefix = job.units.first().map(|unit| format!("{}-", unit.krate)).unwrap_or_default();
        Journal {
            folder: job.keep.clone(),
            prefix,
            inputs: job.inputs.iter().map(|input| PathBuf::from(&input.name)).collect(),
            kept: Cell::new(0),
            timings: RefCell::default(),
            units: Cell::default(),
        }
    }

    /// A journal whose files also have a unit's name.
    pub(crate) fn for_unit(job: &Job, name: &str) -> Journal {
        let journal = Journal::new(job);
        Journal { prefix: format!("{}{name:.150}-", journal.prefix), ..journal }
    }

    pub(crate) fn time<T>(
        &self,
        stage: &str,
        target: Option<Target>,
        run: impl FnOnce() -> T,
    ) -> T {
        let (start, result) = (Instant::now(), run());
        let name = target.map_or(stage.into(), |target| format!("{stage} {target}"));
        self.add([(name, start.elapsed())]);
        result
    }

    /// Adds each time to that of the stage with the same name.
    pub(crate) fn add(&self, times: impl IntoIterator<Item = (String, Duration)>) {
        let mut timings = self.timings.borrow_mut();
        for (name, time) in times {
            match timings.iter_mut().find(|(known, _)| *known == name) {
                Some((_, total)) => *total += time,
                None => timings.push((name, time)),
            }
        }
    }

    pub(crate) fn count_units(&self, compiled: usize, all: usize) {
        self.units.update(|(earlier, total)| (earlier + compiled, total + all));
    }

    /// Writes a file whose name is a running number, the target and `name`.
    pub(crate) fn keep<B: AsRef<[u8]>>(
        &self,
        name: &str,
        target: Option<Target>,
        bytes: impl FnOnce() -> B,
    ) -> Result<(), Error> {
        let Some(folder) = &self.folder else { return Ok(()) };
        self.kept.set(self.kept.get() + 1);
        let target = target.map(|target| format!("{target}-")).unwrap_or_default();
        let path = folder.join(format!("{}{:02}-{target}{name}", self.prefix, self.kept.get()));
        if let Some(input) = self.inputs.iter().find(|input| is_same_file(input, &path)) {
            let cause = format!("that would replace the input `{}`", input.display());
            return Err(Error::Output { path, cause });
        }
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, bytes()));
        written.map_err(|cause| Error::Output { path, cause: cause.to_string() })
    }

    pub(crate) fn keep_module(&self, stage: &str, device: &DeviceModule) -> Result<(), Error> {
        self.keep(&format!("{stage}.ll"), Some(device.target), || device.module.to_string())
    }

    pub(crate) fn timings(&self) -> Vec<(String, Duration)> {
        let (mut timings, (compiled, all)) = (self.timings.take(), self.units.get());
        for (name, _) in timings.iter_mut().filter(|(name, _)| name == Journal::CACHE) {
            *name += &format!(", which lacked {compiled} of {all} units");
        }
        timings
    }
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(first).is_some_and(|first| identity(second) == Some(first))
}
