//! The result of the collect stage, which every target starts from.

use crate::Diagnostic;
use crate::llvm::Module;
use crate::model::Plan;

/// What the kernels can reach, still as rustc wrote it for the host.
pub(crate) struct Collected {
    pub(crate) plan: Plan,
    /// Every definition in it is external, and has a name that is unique.
    pub(crate) module: Module,
    /// The declarations that stand-ins are to replace, each with the stand-in's symbol.
    pub(crate) stand_ins: Vec<(String, String)>,
    /// The statics that the program is refused for, if a kernel turns out to use them.
    pub(crate) statics: Vec<SharedStatic>,
    pub(crate) warnings: Vec<Diagnostic>,
}

/// A static that the two sides would disagree about.
pub(crate) struct SharedStatic {
    /// Its symbol in the collected module.
    pub(crate) global: String,
    pub(crate) diagnostic: Diagnostic,
}
