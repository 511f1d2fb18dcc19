//! Workarounds for faults in the tools that compile a finished module.

mod lanes;
pub(crate) mod llvm;
pub(crate) mod ptxas;
