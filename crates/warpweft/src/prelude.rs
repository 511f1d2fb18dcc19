//! The items that most programs need: `use warpweft::prelude::*;`.

pub use warpweft_macros::{constant, device, kernel, managed};

pub use crate::{
    BlockChunks, BlockRows, Buffer, Constant, Device, DeviceCell, DeviceData, DeviceIterator,
    DeviceSlice, Dim3, DynamicShared, Global, GlobalArray, Grid, IndexedDeviceIterator, KernelArg,
    Managed, Out, Out2d, Out3d, OutChunks, OutView, Stream, Target, View, WarpRows, Zip as _,
    block, cluster, grid, ptx, shared, thread, warp,
};
