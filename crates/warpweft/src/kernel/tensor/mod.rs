//! The tensor cores, and the tensor memory accelerator that feeds them.

pub mod mma;
pub mod tcgen05;
pub mod tma;
pub mod wgmma;
