//! What code is compiled for, and the module on its way there.

use std::collections::HashMap;

use warpweft_image::{Arch, Source, Step};

use crate::llvm::{Linkage, Machine, Module, Value};
use crate::merge::Merged;
use crate::{Diagnostic, Error};

/// What the code will run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Gpu(Arch),
    /// The CPU, after everything that would be done for the oldest GPU.
    Replay,
}

impl Target {
    pub(crate) fn arch(self) -> Arch {
        match self {
            Target::Gpu(arch) => arch,
            Target::Replay => Arch::OLDEST,
        }
    }

    /// What the `target` intrinsic returns.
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

/// What the compiler knows of one piece of inline PTX.
#[derive(Clone, Debug)]
pub(crate) struct InlinePtx {
    pub(crate) arch: Option<Arch>,
    pub(crate) isa: PtxVersion,
    /// Whether it may wait for another thread.
    pub(crate) waits: bool,
    /// Whether it may hang or fault once another thread has ended early.
    pub(crate) needs_others: bool,
    pub(crate) source: Source,
}

/// The device code for one target, from lowering on.
pub(crate) struct Program {
    pub(crate) target: Target,
    pub(crate) module: Module,
    pub(crate) machine: Machine,
    /// The users' inline PTX, by the value that its calls call.
    pub(crate) inline_ptx: HashMap<Value, InlinePtx>,
    /// The symbols of the entries that this target lacks the instructions for, or has no use for.
    pub(crate) left_out: Vec<String>,
    pub(crate) assumptions: Vec<Assumptions>,
    /// The hints that the optimiser could not follow.
    pub(crate) warnings: Vec<Diagnostic>,
    pub(crate) merged: Merged,
}

/// What the optimiser has made a second entry take for granted.
pub(crate) struct Assumptions {
    pub(crate) symbol: String,
    /// Each precondition, as steps and in words.
    pub(crate) premises: Vec<(Vec<Step>, String)>,
    /// The indices of the parameters whose pointers need no more than their own alignment.
    pub(crate) unaligned: Vec<usize>,
}

impl Program {
    /// Runs passes on behalf of a stage.
    pub(crate) fn run(&self, stage: &'static str, passes: &str) -> Result<(), Error> {
        self.machine.run(&self.module, passes).map_err(|cause| Error::internal(stage, cause))
    }

    /// Removes these entries, and what only they use.
    pub(crate) fn leave_out(
        &mut self,
        stage: &'static str,
        symbols: Vec<String>,
    ) -> Result<(), Error> {
        if symbols.is_empty() {
            return Ok(());
        }
        let (gone, kept): (Vec<_>, Vec<_>) =
            self.module.retained().into_iter().partition(|global| symbols.contains(&global.name()));
        self.module.get("llvm.used").into_iter().for_each(Value::erase);
        self.module.retain(&kept);
        gone.into_iter().for_each(|entry| entry.set_linkage(Linkage::INTERNAL));
        self.left_out.extend(symbols);
        self.run(stage, "globaldce")
    }

    /// The inline PTX that an instruction runs, if it is such a call.
    pub(crate) fn ptx_of(&self, instruction: Value) -> Option<&InlinePtx> {
        self.inline_ptx.get(&instruction.callee()?)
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
