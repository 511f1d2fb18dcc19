//! The CPU device.

pub(crate) mod fibres;
