//! What the pipeline is given, and what it gives back.

use std::path::PathBuf;

use warpweft_image::{Arch, Image, Key};

use crate::Diagnostic;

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
    /// Who will launch the kernels.
    pub purpose: Purpose,
    /// The architectures to compile for. With none, the oldest that the code allows.
    pub archs: Vec<Arch>,
    /// The toolkit's `libdevice.10.bc`. Without it, maths comes from the `libm` crate.
    pub libdevice: Option<PathBuf>,
    /// Whether a panic formats its arguments, which costs registers, local memory and build time.
    pub format_panics: bool,
    /// Whether to compile the device code back for the CPU too.
    pub replay: bool,
    /// Kernels to leave out.
    pub skip: Vec<Key>,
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
            libdevice: None,
            format_panics: false,
            replay: false,
            skip: Vec::new(),
        }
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
    /// The given unit.
    pub fn new(krate: String, path: PathBuf) -> Self {
        Unit { krate, path }
    }
}

/// Who will launch the kernels.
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

/// What the pipeline made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The device code and its manifest.
    pub image: Image,
    /// A host object file for the replay device, if the job asked for one.
    pub replay: Option<Vec<u8>>,
    /// What the user should know.
    pub warnings: Vec<Diagnostic>,
}
