//! What Linux and macOS have in common.

pub(crate) mod faults;
pub(crate) mod memory;
pub(crate) mod net;
pub(crate) mod stack;
pub(super) mod thread;
