//! The result of the collect stage, which every target starts from.

use warpweft_image::Data;

use crate::Diagnostic;
use crate::llvm::{Module, Value};
use crate::model::Plan;

/// The code that the kernels can reach, still as rustc wrote it for the host.
pub(crate) struct Collected {
    pub(crate) plan: Plan,
    /// The linked code. Every definition is external, and has a unique name.
    pub(crate) module: Module,
    /// The declarations that stand-ins are to replace, each with the stand-in's symbol.
    pub(crate) stand_ins: Vec<(String, String)>,
    /// Functions, each with one that lowering may make it need.
    pub(crate) implied: Vec<(String, String)>,
    /// The initial values that have been taken out of the module.
    pub(crate) data: Vec<Data>,
    /// The statics that are errors if a kernel still uses them after optimisation.
    pub(crate) statics: Vec<SharedStatic>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Collected {
    /// A module about which nothing more is known than its plan.
    pub(crate) fn new(plan: Plan, module: Module) -> Collected {
        let (stand_ins, implied, data, statics, warnings) = Default::default();
        Collected { plan, module, stand_ins, implied, data, statics, warnings }
    }

    /// The calls that stand for uses of `ptx!`. The first operand of each is the variable that holds its record.
    pub(crate) fn ptx_calls(&self) -> Vec<Value> {
        let markers = self.stand_ins.iter().filter(|(_, stand_in)| stand_in == "warpweft.ptx");
        let calls = markers.flat_map(|(name, _)| self.module.calls_of(name));
        calls.filter(|call| call.operand(0).is_variable()).collect()
    }
}

/// An untagged static that the host writes and kernels read, or the reverse.
pub(crate) struct SharedStatic {
    /// Its symbol in the collected module.
    pub(crate) global: String,
    pub(crate) diagnostic: Diagnostic,
}
