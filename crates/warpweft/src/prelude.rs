//! What most programs need: `use warpweft::prelude::*;`.

pub use warpweft_macros::{constant, device, kernel, managed};

pub use crate::{BlockRows, DynamicShared, Out3d, OutView, View, WarpRows, Zip as _};
pub use crate::{Buffer, Constant, Device, Global, GlobalArray, Grid, Managed, Stream};
pub use crate::{DeviceCell, DeviceData, Dim3, Out, Out2d, OutChunks, Target};
pub use crate::{block, cluster, grid, ptx, shared, thread, warp};
