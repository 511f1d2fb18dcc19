//! Analyses, which answer questions about code without changing it.

pub(crate) mod addresses;
pub(crate) mod checks;
pub(crate) mod conditionals;
pub(crate) mod forms;
pub(crate) mod graph;
pub(crate) mod induction;
pub(crate) mod interval;
pub(crate) mod launch;
pub(crate) mod loops;
pub(crate) mod nans;
pub(crate) mod needs;
pub(crate) mod origins;
pub(crate) mod polynomial;
pub(crate) mod progress;
pub(crate) mod ranges;
pub(crate) mod reads;
pub(crate) mod shared_memory;
pub(crate) mod source;
pub(crate) mod spins;
pub(crate) mod trips;
pub(crate) mod uniformity;
pub(crate) mod values;
