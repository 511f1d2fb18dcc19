//! The compiler's knowledge of host code, and of the device replacement for each part of that code.

pub(crate) mod assembly;
pub(crate) mod builtins;
pub(crate) mod extensions;
pub(crate) mod heap;
pub(crate) mod intrinsics;
pub(crate) mod scopes;
pub(crate) mod stand_ins;
pub(crate) mod support;
#[cfg(test)]
mod tests;
pub(crate) mod x86;
