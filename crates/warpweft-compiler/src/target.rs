//! The target that code is compiled for, and the version of PTX that it needs.

use warpweft_image::Arch;

use crate::Error;
use crate::llvm::Machine;

/// What the code will run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Gpu(Arch),
    /// The CPU, running code that has been through every stage as if for the oldest GPU.
    Replay,
}

impl Target {
    pub(crate) fn arch(self) -> Arch {
        match self {
            Target::Gpu(arch) => arch,
            Target::Replay => Arch::OLDEST,
        }
    }

    /// The value that the `target` intrinsic returns.
    pub(crate) fn number(self) -> u32 {
        match self {
            Target::Gpu(arch) => arch.number() + if arch.is_specific() { 1000 } else { 0 },
            Target::Replay => 1,
        }
    }

    /// The oldest version of PTX that has this target and is no older than `needed`.
    pub(crate) fn isa(self, needed: PtxVersion) -> PtxVersion {
        needed.max(PtxVersion::first_with(self.arch()))
    }

    /// The back end for this target, writing at least the given version of PTX.
    pub(crate) fn machine(self, isa: PtxVersion) -> Result<Machine, Error> {
        let arch = self.arch();
        let features = format!("+ptx{}", self.isa(isa).0);
        Machine::new("nvptx64-nvidia-cuda", &arch.to_string(), &features).map_err(Error::Llvm)
    }
}

/// A version of the PTX instruction set, times ten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PtxVersion(pub(crate) u32);

impl PtxVersion {
    /// The version that introduced an architecture.
    fn first_with(arch: Arch) -> PtxVersion {
        PtxVersion(match arch.number() {
            75 => 63,
            80 => 70,
            86 => 71,
            87 => 74,
            90 if arch.is_specific() => 80,
            89 | 90 => 78,
            100 => 86,
            120 => 87,
            103 | 121 => 88,
            _ => 90,
        })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Target::Gpu(arch) => arch.fmt(f),
            Target::Replay => f.write_str("replay"),
        }
    }
}
