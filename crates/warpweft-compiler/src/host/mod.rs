//! What the compiler knows about the host's code, and what replaces each part of it on a device.

pub(crate) mod assembly;
pub(crate) mod builtins;
pub(crate) mod heap;
pub(crate) mod scopes;
pub(crate) mod stand_ins;
pub(crate) mod support;
#[cfg(test)]
mod tests;
pub(crate) mod x86;
