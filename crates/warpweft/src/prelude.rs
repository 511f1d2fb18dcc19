//! What most programs need: `use warpweft::prelude::*;`.

pub use warpweft_macros::kernel;

pub use crate::{DeviceCell, DeviceData, Dim3, Out, Out2d, Target};
pub use crate::{block, grid, ptx, shared, thread, warp};
