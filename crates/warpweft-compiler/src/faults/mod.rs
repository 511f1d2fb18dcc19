//! Workarounds for faults in the tools that compile a finished module.

mod lanes;
pub(crate) mod ptxas;
