//! The manifest: every kernel and host-visible variable of one compilation.
//!
//! Readers ignore fields that they do not know, and a field that is added gets a default, so the
//! version changes only when the meaning of an existing field does.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::image::from_json;
use crate::{ArchSet, FormatError, Leaf, json};

/// The kernels and variables in a compilation's device code. Every stage of the compiler is checked against
/// the manifest, and the runtime resolves names through it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this format.
    pub version: u32,
    /// The source of the transcendental functions.
    pub maths: Maths,
    /// The kernels, sorted by symbol.
    pub kernels: Vec<Kernel>,
    /// The variables that the host can read and write, sorted by symbol.
    pub variables: Vec<Variable>,
    /// The closures that are kept as device functions, for C++ that is compiled at run time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<Kernel>,
    /// The compilers and options that made the code.
    #[serde(default)]
    pub provenance: Provenance,
}

/// The compilers, settings and inputs that produced a compilation's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The version of each compiler that had a part in it.
    pub compilers: BTreeMap<String, String>,
    /// The value of each setting.
    pub options: BTreeMap<String, String>,
    /// The files and crates that were compiled.
    pub inputs: Vec<InputHash>,
}

/// One input of a compilation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputHash {
    /// A file's name without its folder, or a crate's name.
    pub name: String,
    /// The SHA-256 of its contents, in hexadecimal.
    pub sha256: String,
}

impl InputHash {
    /// Creates the entry for one input.
    pub fn new(name: String, sha256: String) -> Self {
        InputHash { name, sha256 }
    }
}

fn is_first(module: &usize) -> bool {
    *module == 0
}

impl Manifest {
    /// The version that this release writes, and the newest that it reads.
    pub const VERSION: u32 = 1;

    /// A manifest with no kernels or variables.
    pub fn new(maths: Maths) -> Self {
        Manifest {
            version: Self::VERSION,
            maths,
            kernels: Vec::new(),
            variables: Vec::new(),
            operators: Vec::new(),
            provenance: Provenance::default(),
        }
    }

    /// Reads a manifest from JSON.
    pub fn from_json(json: &[u8]) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = from_json(json)?;
        FormatError::check_version("manifest", version, Self::VERSION)?;
        from_json(json)
    }

    /// The manifest as indented JSON.
    pub fn to_json(&self) -> String {
        json::to_indented(self).expect("a manifest has only string keys")
    }
}

/// The library behind `sin`, `exp` and the other transcendental functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Maths {
    /// NVIDIA's libdevice, from the CUDA toolkit.
    Libdevice,
    /// The `libm` crate.
    Libm,
    /// Warpweft's own functions, which give the same bits on every GPU and on the replay device.
    Portable,
}

/// Identifies a kernel instance or a variable within one compilation: the bytes of a `TypeId`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub(crate) [u64; 2]);

/// A source location.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The file, as rustc names it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1, or 0 where it is not known.
    pub column: u32,
}

impl Source {
    /// Creates a source location.
    pub fn new(file: impl Into<String>, line: u32, column: u32) -> Self {
        Source { file: file.into(), line, column }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.column > 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}

/// One kernel, or one instance of a generic kernel.
///
/// Its entry takes the [`pieces`](Param::pieces) of each parameter in order. In an image that is
/// embedded in a program, up to three 64-bit values follow: see [`reports`](Self::reports),
/// [`stack_reserve`](Self::stack_reserve) and [`takes_heap`](Self::takes_heap). The [`derived`](Self::derived) ones
/// come last. Exported kernels take none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The function's plain name.
    pub name: String,
    /// The kernel's full path, with the generic arguments of this instance.
    pub path: String,
    /// The entry's name in the device code.
    pub symbol: String,
    /// The number of the image's module that defines it.
    #[serde(default, skip_serializing_if = "is_first")]
    pub module: usize,
    /// The key by which a launch finds the kernel. An exported kernel has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// For a kernel that a build script compiled, the features, `cfg`s and checks of its crate and of that
    /// crate's dependencies, each as `package: setting`. The host's code must be built with the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub build_settings: Vec<String>,
    /// The source location of the definition.
    pub source: Source,
    /// The parameters, in the source's order, and then those that pass their [leaves](Param::leaves).
    pub params: Vec<Param>,
    /// The most threads that a block may have.
    pub max_threads: Option<u32>,
    /// The block size along each axis, if the kernel requires an exact one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads: Option<[u32; 3]>,
    /// How many blocks should fit on one multiprocessor.
    pub min_blocks: Option<u32>,
    /// The kernel's floating-point mode.
    pub fp: FpMode,
    /// The architectures that have the kernel's instructions, unless all do. Code for other architectures
    /// omits the kernel.
    pub needs: Option<ArchSet>,
    /// Whether the entry takes the address of a report, through which it panics and prints.
    pub reports: bool,
    /// Whether a thread can wait for another.
    pub waits: bool,
    /// Whether a thread can wait in a loop for a value in memory, which a later launch may be the one to write.
    #[serde(default)]
    pub spins: bool,
    /// Whether a panic has to stop the whole device, because the kernel has foreign code or inline PTX
    /// that could hang or fault once a thread has ended.
    #[serde(default)]
    pub traps: bool,
    /// Whether it can wait for one of the standard library's locks.
    #[serde(default)]
    pub locks: bool,
    /// Whether it can print, and so needs a console in its report.
    pub prints: bool,
    /// Whether it can allocate from the device's heap.
    pub allocates: bool,
    /// Whether the entry takes the address of the runtime's heap. Otherwise it allocates from the driver's.
    #[serde(default)]
    pub takes_heap: bool,
    /// The symbols of the manifest's variables that it can use by name, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// Set if the kernel's stack use has no static bound, as with recursion. The entry then takes the number
    /// of bytes that a thread may use, and the real stack must be larger than that by this reserve.
    pub stack_reserve: Option<u64>,
    /// An estimate of the stack bytes that the deepest call chain uses, counting each function once.
    #[serde(default)]
    pub stack_frames: u64,
    /// Whether it can recurse, other than to format text.
    #[serde(default)]
    pub recurses: bool,
    /// For a [fast entry](Self::fast_entry), the conditions that a launch must meet.
    #[serde(rename = "premises", default, skip_serializing_if = "Vec::is_empty")]
    pub preconditions: Vec<Vec<crate::Step>>,
    /// Each precondition in words.
    #[serde(rename = "premise_texts", default, skip_serializing_if = "Vec::is_empty")]
    pub precondition_texts: Vec<String>,
    /// For a fast entry, the indices of the parameters whose pointers need no more than their own alignment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unaligned: Vec<usize>,
    /// For a fast entry, the parameters that the runtime computes from each launch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub derived: Vec<crate::Derived>,
    /// For a fast entry, what the runtime makes variants from, for each target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<crate::Templates>,
    /// The kernel's fast entry, for launches that have aligned buffers and meet its preconditions. Only
    /// Warpweft's runtime uses one. An export has the code of both entries in one function. A fast entry may have one
    /// in turn, the *checked entry*, for the launches that miss a precondition which stands for a check.
    #[serde(rename = "covered", default, skip_serializing_if = "Option::is_none")]
    pub fast_entry: Option<Box<Kernel>>,
    /// Why it has no fast entry, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_fast_entry: Option<String>,
}

impl Kernel {
    /// The general entry, which this is, and then the fast and the checked entry if it has them.
    pub fn entries(&self) -> impl Iterator<Item = &Kernel> {
        std::iter::successors(Some(self), |entry| entry.fast_entry.as_deref())
    }

    /// The parameters that the source declares.
    pub fn declared_params(&self) -> &[Param] {
        let leaves = self.params.iter().flat_map(|param| &param.leaves);
        &self.params[..leaves.filter_map(|leaf| leaf.param).min().unwrap_or(self.params.len())]
    }
}

/// How freely a kernel's floating-point arithmetic may be rearranged.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
#[non_exhaustive]
pub enum FpMode {
    /// Each operation is rounded by itself, as on the host.
    #[default]
    Exact,
    /// A product and a sum may fuse, with one rounding.
    Contract,
    /// Like `Contract`, but division, roots and transcendental functions are approximate, and `f32`
    /// subnormals are flushed to zero.
    Fast,
}

/// One parameter of a kernel, as the source declares it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Param {
    /// Its name.
    pub name: String,
    /// The size of its value in bytes.
    pub size: u64,
    /// The alignment of its value.
    pub align: u64,
    /// How the kernel accesses the device memory that the value points at, if it starts with such a pointer.
    pub access: Option<Access>,
    /// The Rust primitive, such as `f32`, that the value is or that its pointer points at.
    pub primitive: Option<String>,
    /// Whether the value is too large for the parameter space. The entry then takes its address in
    /// device memory, and there are no pieces.
    pub indirect: bool,
    /// The parts of the value that the entry takes, each as a parameter of its own: a pointer and a
    /// length for a slice, the whole of a scalar or struct, and nothing of an empty type.
    pub pieces: Vec<Piece>,
    /// For an output, how its elements are divided among the threads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub walk: Option<Walk>,
    /// For a closure or a struct, the handles and the borrows that it holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leaves: Vec<Leaf>,
    /// Whether it holds any other pointer, which the device code does not use.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_host_pointers: bool,
}

/// How an output's elements are divided among a grid's threads, warps or blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Walk {
    /// Which unit of the grid owns each element or row.
    pub owner: Owner,
    /// The number of grid axes that the owners are spread over.
    pub axes: u32,
    /// How many elements a thread takes at a time.
    pub chunk: u64,
}

impl Walk {
    /// Creates a walk.
    pub fn new(owner: Owner, axes: u32, chunk: u64) -> Self {
        Walk { owner, axes, chunk }
    }
}

/// The unit of a grid that owns an output's element or row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
pub enum Owner {
    /// A thread owns an element, or a chunk of them.
    Thread,
    /// A warp owns a row.
    Warp,
    /// A block owns a row.
    Block,
}

/// A range of a parameter's bytes that the entry takes as one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Piece {
    /// The piece's byte offset in the value.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment among the entry's parameters.
    pub align: u64,
}

impl Piece {
    /// Creates a piece.
    pub fn new(offset: u64, size: u64, align: u64) -> Self {
        Piece { offset, size, align }
    }
}

/// The kind of access that a kernel has to the memory behind a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
#[non_exhaustive]
pub enum Access {
    /// Reads it, and nothing writes it while the kernel runs.
    Read = 1,
    /// Reads and writes it, each element from one thread and through this parameter alone.
    Exclusive = 2,
    /// Reads and writes it from any thread, through cells, atomics or raw pointers.
    Shared = 3,
}

/// A static that the host can read and write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variable {
    /// The static's plain name.
    pub name: String,
    /// Its full path.
    pub path: String,
    /// Its name in the device code.
    pub symbol: String,
    /// The number of the image's module that defines it.
    #[serde(default, skip_serializing_if = "is_first")]
    pub module: usize,
    /// The key by which the program finds the variable. An exported variable has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// The source location of the definition.
    pub source: Source,
    /// The memory that holds it.
    pub space: MemorySpace,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment.
    pub align: u64,
    /// Whether kernels can write the variable, because its type (or a global array's element type) is
    /// `DeviceData` with cells or atomics.
    #[serde(default)]
    pub writable: bool,
}

/// The memory that holds a variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
#[non_exhaustive]
pub enum MemorySpace {
    /// Constant memory, which kernels only read.
    Constant,
    /// Global memory.
    #[default]
    Global,
    /// Managed memory, which moves between the host and the device.
    Managed,
}
