//! The host JIT: host and device code together, through clang and the device pipeline.
//!
//! ```text
//! source ┬► device pass ─► link operators and libdevice, optimise, nvJitLink, nvFatbin ─┐
//!        └► host pass ──────────────────────────────────────────────────────────────────┴► object ► lld
//! ```

mod build;
mod clang;
mod instances;
mod library;
mod linker;
mod object;
mod operator;
mod preamble;
mod search;
mod task;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use warpweft::Device;
use warpweft_image::Arch;

use self::build::Build;
pub use self::library::{Library, Loaded, Symbol};
pub use self::linker::Linker;
pub use self::object::Object;
pub use self::operator::Operator;
pub(crate) use self::task::Task;
use crate::error::{Result, ensure};
use crate::{Cache, Source, session};

/// Compiles a [`Source`] with host and device code, `<<<...>>>`, CUB, Thrust and libcu++.
///
/// ```no_run
/// use warpweft_cxx::{Jit, Source};
///
/// let library = Jit::new(Source::read("solver.cu")?).device(&warpweft::Device::best()?)?.library()?;
/// // SAFETY: the library is ours, and has `extern "C" int solve(int)`.
/// let status = unsafe { library.load()?.get::<unsafe extern "C" fn(i32) -> i32>("solve")?(100) };
/// # Ok::<(), warpweft_cxx::Error>(())
/// ```
///
/// It needs clang, a CUDA toolkit and a Rust toolchain, unless the result is in its [`Cache`].
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `bitcode`, `object` or `library` is called"]
pub struct Jit {
    source: Source,
    operators: Vec<Operator>,
    archs: BTreeSet<Arch>,
    opt_level: OptLevel,
    flags: Vec<String>,
    linker: Linker,
    debug: bool,
    verbose: bool,
    trace_includes: bool,
    keep: Option<PathBuf>,
    clang: Option<PathBuf>,
    cache: Cache,
    timeout: Duration,
}

/// The optimisation level of the host's and the device's code. Operators are inlined at every level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum OptLevel {
    /// `-O0`.
    O0,
    /// `-O1`.
    O1,
    /// `-O2`.
    O2,
    /// `-O3`, and for the device Warpweft's own passes, which keep local arrays in registers.
    #[default]
    O3,
}

impl Jit {
    /// Creates a compilation of `source`, as C++17.
    pub fn new(source: Source) -> Jit {
        Jit {
            source,
            operators: Vec::new(),
            archs: BTreeSet::new(),
            opt_level: OptLevel::default(),
            flags: Vec::new(),
            linker: Linker::new(),
            debug: false,
            verbose: false,
            trace_includes: false,
            keep: None,
            clang: None,
            cache: Cache::default(),
            timeout: session::TIMEOUT,
        }
    }

    /// Adds device code that defines functions which the source only declares.
    pub fn operator(mut self, operator: Operator) -> Jit {
        self.operators.push(operator);
        self
    }

    /// Adds an architecture, for which the result has a cubin and PTX. The default is `sm_75`.
    pub fn arch(mut self, arch: Arch) -> Jit {
        self.archs.insert(arch);
        self
    }

    /// Adds the architecture of a GPU.
    pub fn device(self, device: &Device) -> Result<Jit> {
        Ok(self.arch(crate::nvrtc::arch_of(device)?))
    }

    /// Sets how much the code is optimised.
    pub fn opt_level(mut self, level: OptLevel) -> Jit {
        self.opt_level = level;
        self
    }

    /// Adds one of clang's own options to both passes, such as `-std=c++20`.
    pub fn flag(mut self, flag: impl Into<String>) -> Jit {
        self.flags.push(flag.into());
        self
    }

    /// Sets the libraries, their folders and the other objects that [`library`](Self::library) links.
    pub fn linker(mut self, linker: Linker) -> Jit {
        self.linker = linker;
        self
    }

    /// Chooses whether the host's code has debug information, and the device's has source lines.
    pub fn debug(mut self, debug: bool) -> Jit {
        self.debug = debug;
        self
    }

    /// Chooses whether the result's log has each command and each stage, with its time.
    pub fn verbose(mut self, verbose: bool) -> Jit {
        self.verbose = verbose;
        self
    }

    /// Chooses whether the result's log has every header that is included, as a tree.
    pub fn trace_includes(mut self, trace: bool) -> Jit {
        self.trace_includes = trace;
        self
    }

    /// Writes the output of each step to this folder.
    pub fn keep(mut self, dir: impl Into<PathBuf>) -> Jit {
        self.keep = Some(dir.into());
        self
    }

    /// Chooses clang, in place of `WARPWEFT_CLANG` or the one on the path.
    pub fn clang(mut self, program: impl Into<PathBuf>) -> Jit {
        self.clang = Some(program.into());
        self
    }

    /// Chooses the cache, in place of the user's.
    pub fn cache(mut self, cache: Cache) -> Jit {
        self.cache = cache;
        self
    }

    /// Sets the time after which the compilers are stopped. The default is 10 minutes.
    pub fn timeout(mut self, limit: Duration) -> Jit {
        self.timeout = limit;
        self
    }

    /// The device code of one architecture as LLVM bitcode, with the operators linked in. It keeps
    /// every device function and may have undefined symbols, so it can be linked further.
    pub fn bitcode(&self) -> Result<Vec<u8>> {
        ensure!(self.archs.len() <= 1, "bitcode is for one architecture; choose one");
        Ok(Build::new(self)?.bitcode()?.bytes)
    }

    /// An object file for the host, with the device code inside it.
    pub fn object(&self) -> Result<Object> {
        let entry = Build::new(self)?.object()?;
        Ok(Object::new(&self.source.name, entry.bytes, entry.log))
    }

    /// A shared library.
    pub fn library(&self) -> Result<Library> {
        let entry = Build::new(self)?.library()?;
        Ok(Library::new(entry.bytes, entry.log, self.cache.clone()))
    }

    /// Compiles only the host code. Returns `None` if the source has kernels or device variables.
    #[doc(hidden)]
    pub fn host_only(&self) -> Result<Option<Object>> {
        let build = Build::new(self)?;
        let entry = build.announced(|| build.pass(&self.source, clang::Pass::Host))?;
        let is_whole = !crate::host_object::has_device_code(&entry.bytes);
        Ok(is_whole.then(|| Object::new(&self.source.name, entry.bytes, entry.log)))
    }

    fn archs(&self) -> Vec<Arch> {
        if self.archs.is_empty() {
            vec![Arch::OLDEST]
        } else {
            self.archs.iter().copied().collect()
        }
    }
}
