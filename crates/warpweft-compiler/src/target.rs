//! The target that code is compiled for, and the version of PTX that it needs.

use warpweft_image::Arch;

use crate::Error;
use crate::llvm::{self, Machine};

/// The machine that the code will run on: a GPU architecture, or the replay device.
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

    /// The architecture, unless this is the replay device.
    pub(crate) fn gpu(self) -> Option<Arch> {
        (self != Target::Replay).then(|| self.arch())
    }

    /// The value that the `target` intrinsic returns.
    pub(crate) fn number(self) -> u32 {
        match self {
            Target::Gpu(arch) => arch.number() + 1000 * arch.variant() as u32,
            Target::Replay => 1,
        }
    }

    /// The oldest version of PTX that has this target and is no older than `needed`.
    pub(crate) fn isa(self, needed: PtxVersion) -> PtxVersion {
        needed.max(PtxVersion(self.arch().first_ptx_version()))
    }

    /// The back end for this target, for at least the given version of PTX.
    ///
    /// NVIDIA adds architectures and versions before LLVM does. Their instructions come from inline PTX, so
    /// the back end for the nearest older ones serves, and [`retarget`](Self::retarget) corrects its PTX.
    pub(crate) fn machine(self, isa: PtxVersion) -> Result<Machine, Error> {
        let newest = PtxVersion::newest_in_llvm();
        let serves = |arch: &Arch| {
            self.arch().includes(*arch) && PtxVersion(arch.first_ptx_version()) <= newest
        };
        let arch = Arch::all().filter(serves).last().unwrap_or(Arch::OLDEST);
        let features = format!("+ptx{}", self.isa(isa).min(newest).0);
        Machine::new("nvptx64-nvidia-cuda", &arch.to_string(), &features).map_err(Error::Llvm)
    }

    /// Declares this target and its version in PTX that [`machine`](Self::machine) wrote for `isa`.
    pub(crate) fn retarget(self, ptx: String, isa: PtxVersion) -> String {
        let isa = self.isa(isa);
        if isa <= PtxVersion::newest_in_llvm() {
            return ptx;
        }
        let ptx = with_operand(&ptx, "\n.version ", &format!("{}.{}", isa.0 / 10, isa.0 % 10));
        with_operand(&ptx, "\n.target ", &self.arch().to_string())
    }
}

/// Replaces the first operand of the first use of a directive.
fn with_operand(ptx: &str, directive: &str, operand: &str) -> String {
    let Some((before, rest)) = ptx.split_once(directive) else { return ptx.into() };
    [before, directive, operand, rest.trim_start_matches(|c| c != ',' && c != '\n')].concat()
}

/// A version of the PTX instruction set, times ten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PtxVersion(pub(crate) u32);

impl PtxVersion {
    /// The newest version that the loaded LLVM is known to write.
    fn newest_in_llvm() -> PtxVersion {
        PtxVersion(match llvm::major_version() {
            ..=22 => 90,
            23 => 93,
            _ => 94,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::Output;
    use crate::testing::device_module;

    fn header(arch: &str, isa: u32) -> String {
        let device = device_module("define void @f() {\nret void\n}", arch);
        let (target, isa) = (device.target, PtxVersion(isa));
        let ptx = target.machine(isa).unwrap().emit(device.module, Output::Assembly).unwrap();
        let ptx = target.retarget(String::from_utf8(ptx).unwrap(), isa);
        Vec::from_iter(ptx.lines().filter(|line| line.starts_with('.')).take(2)).join(" ")
    }

    #[test]
    fn ptx_declares_its_target_and_version_even_if_llvm_lacks_them() {
        for arch in Arch::all().map(String::from) {
            assert!(header(&arch, 0).ends_with(&format!(" .target {arch}")), "{arch}");
        }
        assert_eq!(header("sm_100f", 0), ".version 8.8 .target sm_100f");
        assert_eq!(header("sm_107a", 0), ".version 9.4 .target sm_107a");
        assert_eq!(header("sm_90", 95), ".version 9.5 .target sm_90");
    }
}
