//! GPU kernels in ordinary stable Rust.
//!
//! Write a kernel beside the code that launches it. `cargo warpweft run` compiles it for NVIDIA
//! GPUs. Where there is none, and under plain `cargo`, the same kernel runs on the CPU.
//!
//! ```
//! use warpweft::prelude::*;
//!
//! #[kernel]
//! fn saxpy(a: f32, x: &[f32], y: Out<f32>) {
//!     for (i, y) in y {
//!         *y += a * x[i];
//!     }
//! }
//!
//! let device = Device::best()?;
//! let (x, mut y) = (device.upload(&[1.0, 2.0])?, device.upload(&[10.0, 20.0])?);
//! saxpy(2.0, &x, &mut y).launch(&device, Grid::for_len(2))?;
//! assert_eq!(y.to_vec()?, [12.0, 24.0]);
//! # Ok::<(), warpweft::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Write a kernel | [`macro@kernel`], [`Out`], [`WarpRows`], [`Zip`], [`View`], [`DeviceCell`], [`trait@DeviceData`] |
//! | Launch it | [`Device`], [`Stream`], [`Grid`], [`Graph`], [`Error`] |
//! | Hold its data | [`Buffer`], [`Array`], [`Constant`], [`Global`] |
//! | Have its threads work together | [`thread`], [`warp`], [`block`], [`cluster`], [`grid`], [`shared!`], [`atomic`] |
//! | Use special hardware | [`num`], [`async_copy`], [`tma`], [`mma`], [`wgmma`], [`ptx!`] |
//! | Work with other code | [`Module`], [`macro@foreign`], [`macro@export`], [`Stream::with_raw`] |

extern crate self as warpweft;

mod host;
mod kernel;
pub mod prelude;
#[doc(hidden)]
pub mod support;

pub use bytemuck::{Pod, Zeroable};
pub use host::*;
pub use kernel::cell::DeviceCell;
pub use kernel::check::without_checks;
pub use kernel::data::{DeviceData, Plain};
pub use kernel::dim::Dim3;
pub use kernel::dynamic_shared::DynamicShared;
pub use kernel::mbarrier::Mbarrier;
pub use kernel::out::{Out, OutIter};
pub use kernel::out_axes::{Out2d, Out2dIter, Out3d};
pub use kernel::out_chunks::OutChunks;
pub use kernel::out_rows::{BlockRows, Columns, OutRow, WarpRows};
pub use kernel::output::{OutputIter, Zip};
pub use kernel::statics::{Constant, Global, GlobalArray, Managed};
pub use kernel::target::Target;
pub use kernel::view::{OutView, OutViewIter, View};
pub use kernel::{approx, async_copy, atomic, cache, clock, mma, num, tcgen05, tma, wgmma};
pub use kernel::{block, cluster, grid, hint, thread, warp};
pub use warpweft_image::Source;
pub use warpweft_macros::{DeviceData, constant, device, export, foreign, kernel, managed, ptx};

/// What the macros expand to, and what `warpweft-cxx` stands on. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use warpweft_image::{FpMode, MemorySpace, record};

    pub use crate::host::library::{Task, require_running, unwritten};
    pub use crate::host::operator::{Operands, Operator, OperatorCode};
    pub use crate::kernel::param::Param;
    pub use crate::kernel::statics::{Otherwise, Probe, Taggable, tag};
    pub use crate::kernel::{describe, foreign, intrinsics, layout, operand, shared_memory};
}
