//! Times each stage, and keeps what it made where the job asks for that.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::target::{Program, Target};
use crate::{Error, Job};

pub(crate) struct Journal {
    folder: Option<PathBuf>,
    /// Several crates may share the folder, so their files start with their names.
    prefix: String,
    kept: Cell<usize>,
    timings: RefCell<Vec<(String, Duration)>>,
}

impl Journal {
    pub(crate) fn new(job: &Job) -> Journal {
        let prefix = job.units.first().map(|unit| format!("{}-", unit.krate)).unwrap_or_default();
        Journal {
            folder: job.keep.clone(),
            prefix,
            kept: Cell::new(0),
            timings: RefCell::default(),
        }
    }

    pub(crate) fn time<T>(
        &self,
        stage: &str,
        target: Option<Target>,
        run: impl FnOnce() -> T,
    ) -> T {
        let (start, result) = (Instant::now(), run());
        let name = target.map_or(stage.into(), |target| format!("{stage} {target}"));
        self.timings.borrow_mut().push((name, start.elapsed()));
        result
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
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, bytes()));
        written.map_err(|cause| Error::Output { path, cause: cause.to_string() })
    }

    pub(crate) fn keep_module(&self, stage: &str, program: &Program) -> Result<(), Error> {
        self.keep(&format!("{stage}.ll"), Some(program.target), || program.module.to_string())
    }

    pub(crate) fn timings(&self) -> Vec<(String, Duration)> {
        self.timings.take()
    }
}
