//! Devices, buffers and launches.

pub(crate) mod cpu;
