//! The pipeline's input, [`Job`], and its output, [`Compiled`].

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpweft_image::{Arch, FpMode, Image, Key, Maths};

use crate::{Artifact, Diagnostic, Input, Kind, Pipeline};

/// One run of the pipeline.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The sysroot of the toolchain that wrote the bitcode. Its LLVM does the work.
    pub sysroot: PathBuf,
    /// The host's target triple, which names the sysroot's folder of libraries.
    pub host: String,
    /// The unoptimised bitcode of the program and of every crate that it depends on.
    pub units: Vec<Unit>,
    /// The kind of program that will launch the kernels.
    pub purpose: Purpose,
    /// The architectures to compile for. With none, the oldest that the code allows.
    pub archs: Vec<Arch>,
    /// The source of transcendental functions. With none, they are the portable ones, except that a kernel
    /// whose `fp` is not `exact` takes libdevice's if there is one.
    pub maths: Option<Maths>,
    /// The toolkit's `libdevice.10.bc`, for `maths` and for the inputs.
    pub libdevice: Option<PathBuf>,
    /// Whether a panic formats its arguments, which costs registers, local memory and build time.
    pub format_panics: bool,
    /// Whether kernels get fast entries, which speed up the usual launches and lengthen the build.
    pub fast_entries: bool,
    /// Whether kernels get carry chains, reciprocals and what the runtime needs to make variants of them.
    pub specialise: bool,
    /// Whether to compile the device code back for the CPU too.
    pub replay: bool,
    /// Kernels to leave out.
    pub skip: Vec<Key>,
    /// Other device code to link.
    pub inputs: Vec<Input>,
    /// The route to machine code. With none, `nvvm-lto` if an input holds LTO-IR, and else `llvm`.
    pub route: Option<Route>,
    /// The optimisation pipeline for the merged module.
    pub pipeline: Pipeline,
    /// The artifacts to make. With none, the image gets the code instead.
    pub emit: Vec<Kind>,
    /// Whether the image holds cubins in place of PTX. By default it does on the `nvvm-lto` route, and if an
    /// input is PTX or a cubin.
    pub cubins: Option<bool>,
    /// Whether PTX may have undefined symbols, for a later link. IR and LTO-IR always may.
    pub relocatable: bool,
    /// Whether the code records the source line of each instruction.
    pub lineinfo: bool,
    /// A folder to write each stage's output to.
    pub keep: Option<PathBuf>,
    /// A folder that keeps each kernel's code for later jobs. Several programs and processes may share one.
    pub cache: Option<PathBuf>,
    /// The CUDA toolkit's folder. With none, it is searched for when it is needed.
    pub toolkit: Option<PathBuf>,
    /// Whether this is the run that compiles the program's operators, in place of its kernels.
    pub(crate) operators: bool,
    /// Whether each kernel is linked with what the optimiser needs to move its stack slots and thread-locals to the heap.
    pub(crate) globalises: bool,
}

impl Job {
    /// A job that embeds the launched kernels of `units`, with every other setting off.
    pub fn new(sysroot: PathBuf, host: String, units: Vec<Unit>) -> Self {
        Job {
            sysroot,
            host,
            units,
            purpose: Purpose::Embed,
            archs: Vec::new(),
            maths: None,
            libdevice: None,
            format_panics: false,
            fast_entries: false,
            specialise: false,
            replay: false,
            skip: Vec::new(),
            inputs: Vec::new(),
            route: None,
            pipeline: Pipeline::Default,
            emit: Vec::new(),
            cubins: None,
            relocatable: false,
            lineinfo: false,
            keep: None,
            cache: None,
            toolkit: None,
            operators: false,
            globalises: false,
        }
    }

    /// Whether Rust code in this floating-point mode takes its transcendental functions from libdevice, on
    /// a GPU. Exact code does so only on request, so that its results do not depend on what is installed.
    pub(crate) fn uses_libdevice(&self, fp: FpMode) -> bool {
        let is_wanted = self.maths.map_or(fp != FpMode::Exact, |maths| maths == Maths::Libdevice);
        is_wanted && self.libdevice.is_some()
    }

    /// A job that links `inputs`, and no Rust crate, into one artifact of each kind.
    pub fn link(sysroot: PathBuf, inputs: Vec<Input>, emit: Vec<Kind>) -> Self {
        Job {
            purpose: Purpose::Export,
            inputs,
            emit,
            ..Job::new(sysroot, String::new(), Vec::new())
        }
    }
}

/// A way from the optimised module to machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Route {
    /// LLVM writes PTX, which nvJitLink or the driver compiles.
    Llvm,
    /// libNVVM writes LTO-IR, which nvJitLink optimises together with that of the inputs.
    NvvmLto,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Route::Llvm { "llvm" } else { "nvvm-lto" })
    }
}

/// One of a crate's code generation units.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unit {
    /// The crate's name.
    pub krate: String,
    /// The bitcode file.
    pub path: PathBuf,
}

impl Unit {
    /// Describes a crate's bitcode file.
    pub fn new(krate: String, path: PathBuf) -> Self {
        Unit { krate, path }
    }
}

/// The kind of program that will launch a job's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// The program itself, through Warpweft's runtime. It gets the kernels that its code launches,
    /// and their panics are reported.
    Embed,
    /// A program that is compiled later, through Warpweft's runtime. Every non-generic kernel is
    /// included too, and the keys come from paths and source.
    Library,
    /// Anyone. Every non-generic kernel is included, entries take only the source's parameters,
    /// and a panic traps.
    Export,
}

/// The pipeline's output.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The device code and its manifest.
    pub image: Image,
    /// Host object files for the replay device, if the job asked for them.
    pub replay: Vec<Vec<u8>>,
    /// The warnings for the user.
    pub warnings: Vec<Diagnostic>,
    /// The files that the job asked to emit: each kind for each architecture, and one fatbin for all.
    pub artifacts: Vec<Artifact>,
    /// Each stage that ran, with its time summed over all threads.
    pub timings: Vec<(String, Duration)>,
}
