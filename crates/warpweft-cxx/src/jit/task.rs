//! The worker's task of running the device pipeline once.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};
use warpweft_compiler::{Input, Job, Kind, Pipeline, log};
use warpweft_image::Arch;

use super::{Jit, OptLevel};
use crate::error::{Error, Result};
use crate::session::{self, Session};
use crate::tools::Tools;
use crate::worker::{self, Failure};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    parts: Vec<Part>,
    arch: Arch,
    kind: Kind,
    pipeline: Pipeline,
    lineinfo: bool,
    is_tuned: bool,
    keep: Option<OsString>,
    sysroot: OsString,
    toolkit: OsString,
    libdevice: Option<OsString>,
}

/// Device code to link.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Part {
    pub name: String,
    file: OsString,
    is_inlined: bool,
}

impl Part {
    pub fn new(session: &Session, name: &str, bytes: &[u8], is_inlined: bool) -> Result<Part> {
        Ok(Part { name: name.into(), file: session.write("part", bytes)?.into(), is_inlined })
    }

    fn input(&self) -> Result<Input, Failure> {
        let bytes =
            session::read(Path::new(&self.file)).map_err(|why| Failure::Link(why.to_string()))?;
        let input = Input::new(&self.name, bytes)?;
        Ok(if self.is_inlined { input.inlined() } else { input })
    }
}

impl Task {
    pub(super) fn new(jit: &Jit, tools: &Tools, parts: Vec<Part>, arch: Arch, kind: Kind) -> Task {
        let pipeline = match jit.opt_level {
            OptLevel::O3 => Pipeline::Default,
            level => Pipeline::Custom(format!("default<O{}>,globaldce", level as u8)),
        };
        Task {
            parts,
            arch,
            kind,
            pipeline,
            lineinfo: jit.debug,
            is_tuned: true,
            keep: jit.keep.clone().map(Into::into),
            sysroot: tools.rust.sysroot.clone().into(),
            toolkit: tools.toolkit.root().into(),
            libdevice: tools.toolkit.libdevice().map(Into::into),
        }
    }

    /// Runs the task in the worker. Returns the code, the warnings, and the time of each stage.
    pub(super) fn run(self, session: &Session) -> Result<(Vec<u8>, (String, String))> {
        match worker::run(session, &worker::Task::Link(self.clone())) {
            // With 32-bit shared pointers, LLVM aborts on a function that is not inlined and takes the
            // address of a by-value struct parameter.
            Err(error @ Error::Crash { .. }) => {
                log!("trying again with LLVM's default options: {error}");
                worker::run(session, &worker::Task::Link(Task { is_tuned: false, ..self }))
            }
            result => result,
        }
    }

    pub(crate) fn perform(self) -> Result<(Vec<u8>, (String, String)), Failure> {
        if self.is_tuned {
            warpweft_compiler::tune_for_cxx(self.sysroot.as_ref())?;
        }
        let inputs = self.parts.iter().map(Part::input).collect::<Result<_, _>>()?;
        let mut job = Job::link(self.sysroot.into(), inputs, vec![self.kind]);
        (job.archs, job.pipeline, job.lineinfo) = (vec![self.arch], self.pipeline, self.lineinfo);
        (job.toolkit, job.libdevice) = (Some(self.toolkit.into()), self.libdevice.map(Into::into));
        (job.keep, job.relocatable) = (self.keep.map(Into::into), self.kind == Kind::Bc);
        let compiled = warpweft_compiler::compile(&job)?;
        let mut compiled = compiled.expect("a job with inputs has a result");
        let warnings =
            compiled.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
        let stages = compiled
            .timings
            .iter()
            .map(|(stage, time)| format!("{stage}, {} ms\n", time.as_millis()));
        Ok((compiled.artifacts.swap_remove(0).bytes, (warnings, stages.collect())))
    }
}
