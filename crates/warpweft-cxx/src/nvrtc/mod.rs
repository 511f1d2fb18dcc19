//! Compiles kernels with NVRTC.

mod mirror;
mod module;
mod names;
mod task;

use std::env;
use std::time::Duration;

use rayon::prelude::*;
use warpweft::__private::announce_if_slow;
use warpweft::Device;
use warpweft_compiler::Kind;
use warpweft_image::Arch;

use self::mirror::Mirror;
pub use self::module::{DeviceCode, Module};
use self::task::Metadata;
pub(crate) use self::task::Task;
use crate::error::{Error, Result, ensure};
use crate::session::{self, Session};
use crate::{Source, tools, worker};

/// Compiles the device code of a [`Source`] with NVRTC, which needs a CUDA toolkit and nothing else.
///
/// ```no_run
/// use warpweft_cxx::{Nvrtc, Source};
///
/// let source = Source::new("scale.cu", "template <class T> __global__ void scale(T* x) { *x *= 2; }");
/// let module = Nvrtc::new(source).instantiate("scale<float>").load(&warpweft::Device::best()?)?;
/// let scale = module.function("scale<float>")?;
/// # Ok::<(), warpweft_cxx::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `compile` or `load` is called"]
pub struct Nvrtc {
    source: Source,
    arch: Option<Arch>,
    instances: Vec<String>,
    flags: Vec<String>,
    timeout: Duration,
}

impl Nvrtc {
    /// Creates a compilation of `source`, as C++17.
    pub fn new(source: Source) -> Nvrtc {
        Nvrtc {
            source,
            arch: None,
            instances: Vec::new(),
            flags: Vec::new(),
            timeout: session::TIMEOUT,
        }
    }

    /// Sets the architecture. The default is the device's for [`load`](Self::load), and otherwise
    /// `sm_75`.
    pub fn arch(mut self, arch: Arch) -> Nvrtc {
        self.arch = Some(arch);
        self
    }

    /// Instantiates a template, such as `scale<float, 4>`, which can then be looked up by that text.
    /// For a variable, start the name with `&`.
    pub fn instantiate(mut self, name: impl Into<String>) -> Nvrtc {
        self.instances.push(name.into());
        self
    }

    /// Adds one of NVRTC's own options, such as `--use_fast_math` or `-lineinfo`.
    pub fn flag(mut self, flag: impl Into<String>) -> Nvrtc {
        self.flags.push(flag.into());
        self
    }

    /// Sets the time after which the compiler is stopped. The default is 10 minutes.
    pub fn timeout(mut self, limit: Duration) -> Nvrtc {
        self.timeout = limit;
        self
    }

    /// Compiles to PTX, a cubin or LTO-IR. This needs no GPU.
    pub fn compile(&self, kind: Kind) -> Result<DeviceCode> {
        ensure!(
            matches!(kind, Kind::Ptx | Kind::Cubin | Kind::Ltoir),
            "NVRTC makes PTX, a cubin or LTO-IR, and not {kind}"
        );
        self.source.check()?;
        announce_if_slow(format_args!("compiling `{}` with NVRTC", self.source.name), || {
            self.run(kind)
        })
    }

    /// Runs NVRTC in a worker process, and again whenever [`Mirror`] removes a byte-order mark from a header.
    fn run(&self, kind: Kind) -> Result<DeviceCode> {
        let (toolkit, session) = (tools::toolkit()?, Session::new(&env::temp_dir(), self.timeout)?);
        let (name, mut mirror) = (&self.source.name, Mirror::new(session.path("root")));
        let stand_ins = task::stand_ins(&session)?;
        loop {
            let job = Nvrtc { source: mirror.view(&self.source), ..self.clone() };
            let task = worker::Task::Nvrtc(Task::new(&job, kind, &toolkit, &stand_ins)?);
            match worker::run::<Metadata>(&session, &task) {
                Ok((bytes, metadata)) => {
                    let metadata = Metadata { log: mirror.real(&metadata.log), ..metadata };
                    return Ok(DeviceCode::new(name, kind, bytes, metadata));
                }
                Err(Error::Compile { log, diagnostics, .. }) => {
                    let mut is_worth_retrying = false;
                    for found in diagnostics.iter().filter(|diagnostic| {
                        diagnostic.line == 1 && diagnostic.file != job.source.name
                    }) {
                        is_worth_retrying |= mirror.replace_if_marked(&found.file)?;
                    }
                    if !is_worth_retrying {
                        return Err(Error::compile(name, mirror.real(&log)));
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Compiles several sources in parallel. Each has its own result, so one failure does not hide
    /// another.
    pub fn compile_all(batch: &[Nvrtc], kind: Kind) -> Vec<Result<DeviceCode>> {
        batch.par_iter().with_max_len(1).map(|one| one.compile(kind)).collect()
    }

    /// Compiles for a GPU, and loads the code there.
    pub fn load(&self, device: &Device) -> Result<Module> {
        let gpu = arch_of(device)?;
        let arch = self.arch.unwrap_or(gpu);
        let (major, minor) = device.properties().compute_capability.unwrap_or_default();
        let kind = if arch.cubin_runs_on(10 * major + minor) { Kind::Cubin } else { Kind::Ptx };
        self.clone().arch(arch).compile(kind)?.load(device)
    }
}

/// The newest architecture whose code runs on a GPU, of those that CUDA 13.0 and clang 22 know.
pub(crate) fn arch_of(device: &Device) -> Result<Arch> {
    const NEWEST_PTX: u32 = 90;
    let capability =
        device.properties().compute_capability.map(|(major, minor)| 10 * major + minor);
    let runs = |arch: &Arch| {
        arch.is_portable()
            && arch.first_ptx_version() <= NEWEST_PTX
            && capability.is_some_and(|gpu| arch.ptx_runs_on(gpu))
    };
    Arch::all().filter(runs).last().ok_or_else(|| {
        Error::Invalid(format!(
            "CUDA C++ needs a GPU from {} on, and the device is {device}",
            Arch::OLDEST
        ))
    })
}
