//! The API that kernels call. All of it is compiled for the device too, and reaches the hardware or the
//! emulator only through [`intrinsics`].

pub mod approx;
pub mod check;
pub mod clock;
pub mod dim;
pub mod emulate;
pub mod groups;
pub mod hint;
pub mod intrinsics;
pub mod memory;
pub mod num;
pub mod operand;
pub mod params;
pub mod target;
pub mod tensor;
