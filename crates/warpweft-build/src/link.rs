//! Linking and inspecting files of device code, with no crate involved.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use warpweft_compiler::inspect::{Inspection, Report};
use warpweft_compiler::log::OrLog;
use warpweft_compiler::{Kind, Pipeline, Route};
use warpweft_image::Arch;

use crate::backend::{Backend, Reply, Task};
use crate::console::Console;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::message::Style;
use crate::settings::{Overrides, Settings};
use crate::toolchain::Rustc;

/// Links bitcode, LLVM IR, PTX, LTO-IR, cubins and fatbins: `cargo warpweft link` as a library.
///
/// ```no_run
/// use warpweft_build::{Kind, Linker};
///
/// let linker = Linker::new().input("kernels.bc").input("reduce.ltoir").arch("sm_90".parse()?);
/// let cubin = linker.link(Kind::Cubin)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The work is done in a child process of this executable, so a damaged input cannot crash the caller.
/// It needs `rustc`, for its LLVM. Machine code also needs a CUDA toolkit.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is linked until `link` or `write` is called"]
pub struct Linker {
    inputs: Vec<PathBuf>,
    settings: Settings,
    overrides: Overrides,
    relocatable: bool,
}

impl Linker {
    /// A linker with no inputs.
    pub fn new() -> Self {
        Linker::default()
    }

    /// Adds a file.
    pub fn input(mut self, file: impl Into<PathBuf>) -> Self {
        self.inputs.push(file.into());
        self
    }

    /// Adds an architecture. The default is that of the input cubins, or else the oldest that suits the
    /// inputs.
    pub fn arch(mut self, arch: Arch) -> Self {
        let all = BTreeSet::from_iter(self.settings.arch.drain(..).chain([arch]));
        self.settings.arch.extend(all);
        self
    }

    /// Chooses how machine code is made. By default it is `nvvm-lto` if an input holds LTO-IR.
    pub fn route(mut self, route: Route) -> Self {
        self.settings.route = Some(route);
        self
    }

    /// Chooses how the merged bitcode and IR are optimised.
    pub fn pipeline(mut self, pipeline: Pipeline) -> Self {
        self.settings.pipeline = pipeline;
        self
    }

    /// Chooses whether the inputs' source lines are kept.
    pub fn lineinfo(mut self, lineinfo: bool) -> Self {
        self.settings.lineinfo = lineinfo;
        self
    }

    /// Writes the output of each stage to this folder.
    pub fn keep(mut self, dir: impl Into<PathBuf>) -> Self {
        self.settings.keep = Some(dir.into());
        self
    }

    /// Chooses whether the result will be linked again. If so, it keeps every device function, and PTX
    /// may have undefined symbols.
    pub fn relocatable(mut self, relocatable: bool) -> Self {
        self.relocatable = relocatable;
        self
    }

    #[doc(hidden)]
    pub fn overrides(mut self, overrides: Overrides) -> Self {
        self.overrides = overrides;
        self
    }

    /// Links the inputs, and returns the bytes of the result. Only a fatbin can hold several
    /// architectures.
    pub fn link(&self, emit: Kind) -> Result<Vec<u8>> {
        if self.inputs.is_empty() {
            return Err(Error::Unsupported("there is nothing to link".into()));
        }
        let mut settings = self.settings.clone().resolve(&self.overrides)?;
        settings.link = self.inputs.clone();
        let sysroot = Rustc::from_env().toolchain()?.sysroot;
        let task = Task::Link { sysroot, settings, emit, relocatable: self.relocatable };
        let reply = run("Linking", &task)?;
        match <[_; 1]>::try_from(reply.artifacts) {
            Ok([artifact]) => Ok(artifact.bytes),
            Err(artifacts) => {
                let archs: Vec<_> = artifacts
                    .iter()
                    .filter_map(|artifact| artifact.arch.map(String::from))
                    .collect();
                Err(Error::Unsupported(format!(
                    "{emit} is for one architecture, not for {}; choose one, or emit a fatbin",
                    archs.join(" and ")
                )))
            }
        }
    }

    /// Links the inputs into `file`, which must not be one of them. A failure leaves the file as it
    /// was.
    pub fn write(&self, emit: Kind, file: impl AsRef<Path>) -> Result<()> {
        files::protect_inputs(file.as_ref(), &self.inputs)?;
        files::write_atomically([(file, self.link(emit)?)])
    }
}

/// Describes an artifact or a program.
pub fn inspect(mut inspection: Inspection) -> Result<Report> {
    let toolchain = Rustc::from_env().toolchain().or_log("LLVM IR cannot be inspected");
    inspection.sysroot = toolchain.map(|toolchain| toolchain.sysroot);
    let report = run("Inspecting", &Task::Inspect(inspection))?.report;
    report.ok_or_else(|| Error::Device("the device compiler gave no report".into()))
}

/// Runs a task in the worker. Joins its errors into one, and prints its other messages.
fn run(verb: &str, task: &Task) -> Result<Reply> {
    let executable = env::current_exe().cannot("find", "this executable")?;
    let backend = Backend { executable, console: Console::default() };
    let run = || backend.run(task, &env::temp_dir());
    let reply = backend.console.with_progress(verb, "device code", run)?;
    let (errors, others): (Vec<_>, Vec<_>) =
        reply.messages.iter().partition(|message| message.is_error);
    others
        .iter()
        .for_each(|message| eprint!("{}", message.render(Path::new(""), Style::default())));
    let lines = errors
        .iter()
        .flat_map(|error| [&error.text].into_iter().chain(&error.notes).chain(&error.help));
    let lines: Vec<_> = lines.map(String::as_str).collect();
    if lines.is_empty() { Ok(reply) } else { Err(Error::Device(lines.join("\n"))) }
}
