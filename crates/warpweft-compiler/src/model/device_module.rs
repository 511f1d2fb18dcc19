//! The device code for one target, with what the stages have recorded about it.

use std::collections::HashMap;

use warpweft_image::{ArchSet, Binding, Form, Source, Step};

use crate::formats::{LinkInput, Object, Symbol};
use crate::llvm::{Linkage, Machine, Module, Value};
use crate::target::{PtxVersion, Target};
use crate::{Diagnostic, Error};

/// The device code for one target, from lowering on.
pub(crate) struct DeviceModule {
    pub(crate) target: Target,
    pub(crate) module: Module,
    pub(crate) machine: Machine,
    /// The inline PTX from `ptx!`, keyed by the callee of its calls.
    pub(crate) inline_ptx: HashMap<Value, InlinePtx>,
    /// The symbols of the entries and statics that this target lacks the instructions for, or has no use for.
    pub(crate) left_out: Vec<String>,
    pub(crate) assumptions: Vec<Assumptions>,
    /// Warnings about the hints that the optimiser could not follow.
    pub(crate) warnings: Vec<Diagnostic>,
    pub(crate) merged: Merged,
    /// The templates of the module's fast entry.
    pub(crate) templates: Vec<Template>,
    /// In a template's module, the integers that a variant can bind.
    pub(crate) bindings: Vec<Binding>,
}

/// A fast entry in another form, alone in a module.
pub(crate) struct Template {
    pub(crate) form: Form,
    pub(crate) device: DeviceModule,
}

/// The requirements and source location of one piece of inline PTX.
#[derive(Clone, Debug)]
pub(crate) struct InlinePtx {
    /// The architectures that have it, unless all do.
    pub(crate) arch: Option<ArchSet>,
    pub(crate) isa: PtxVersion,
    /// Whether it may wait for another thread.
    pub(crate) waits: bool,
    /// Whether it may hang or fault once another thread has ended early.
    pub(crate) needs_others: bool,
    pub(crate) source: Source,
}

/// The optimiser's assumptions about the launches of a fast entry.
pub(crate) struct Assumptions {
    pub(crate) symbol: String,
    /// Each precondition, as steps and in words.
    pub(crate) preconditions: Vec<(Vec<Step>, String)>,
    /// The indices of the parameters whose pointers need no more than their own alignment.
    pub(crate) unaligned: Vec<usize>,
}

/// The foreign code that the merge stage has linked into a device module.
#[derive(Default)]
pub(crate) struct Merged {
    /// The Rust code and each input.
    pub(crate) link_inputs: Vec<LinkInput>,
    pub(crate) objects: Vec<Object>,
    /// The symbols that the module must keep, beside the manifest's Rust kernels and variables.
    pub(crate) visible: Vec<Symbol>,
    /// The Rust kernels that call foreign code, which may do anything.
    pub(crate) callers: Vec<String>,
    /// The version of PTX that the merged IR was compiled for.
    pub(crate) isa: PtxVersion,
}

impl DeviceModule {
    /// A module about which nothing has been recorded yet.
    pub(crate) fn new(target: Target, module: Module) -> Result<DeviceModule, Error> {
        Ok(DeviceModule {
            target,
            module,
            machine: target.machine(PtxVersion::default())?,
            inline_ptx: HashMap::new(),
            left_out: Vec::new(),
            assumptions: Vec::new(),
            warnings: Vec::new(),
            merged: Merged::default(),
            templates: Vec::new(),
            bindings: Vec::new(),
        })
    }

    /// A copy of a module that has no foreign code, for other passes to work on.
    pub(crate) fn fork(&self) -> Result<DeviceModule, Error> {
        Ok(DeviceModule {
            inline_ptx: self.inline_ptx.clone(),
            left_out: self.left_out.clone(),
            merged: Merged { isa: self.merged.isa, ..Merged::default() },
            ..DeviceModule::new(self.target, self.module.clone())?
        })
    }

    /// Runs a list of LLVM's passes. A failure is reported as one of `stage`.
    pub(crate) fn run(&self, stage: &'static str, passes: &str) -> Result<(), Error> {
        self.machine.run(&self.module, passes).map_err(|cause| Error::internal(stage, cause))
    }

    /// Removes these entries, and the code and data that only they use.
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
