//! What kernels call. All of it is compiled for the device too, and reaches the hardware, or the CPU
//! device, only through [`intrinsics`].

pub mod block;
pub mod cell;
pub mod data;
pub mod describe;
pub mod dim;
pub mod dynamic_shared;
pub mod foreign;
pub mod grid;
pub mod hint;
pub mod intrinsics;
pub mod operand;
pub mod out;
pub mod out2d;
pub mod out_chunks;
pub mod param;
pub mod shared_memory;
pub mod statics;
pub mod target;
pub mod thread;
pub mod view;
pub mod warp;
