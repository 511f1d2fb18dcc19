//! Times each stage, and keeps what it made where the job asks for that.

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
}

impl Journal {
    pub(crate) fn new(job: &Job) -> Journal {
        let prefix = job.units.first().map(|unit| format!("{}-", unit.krate)).unwrap_or_default();
        Journal {
            folder: job.keep.clone(),
            prefix,
            inputs: job.inputs.iter().map(|input| PathBuf::from(&input.name)).collect(),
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
        self.timings.take()
    }
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(first).is_some_and(|first| identity(second) == Some(first))
}
