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
//! | Port a rayon program | [`iter`], [`DeviceSlice`] |
//! | Write a kernel | [`macro@kernel`], [`Out`], [`WarpRows`], [`Zip`], [`View`], [`DeviceCell`], [`trait@DeviceData`] |
//! | Launch it | [`Device`], [`Stream`], [`Grid`], [`Graph`], [`Error`] |
//! | Hold its data | [`Buffer`], [`Array`], [`Constant`], [`Global`] |
//! | Have its threads work together | [`thread`], [`warp`], [`block`], [`cluster`], [`grid`], [`shared!`], [`atomic`] |
//! | Use special hardware | [`num`], [`async_copy`], [`tma`], [`mma`], [`wgmma`], [`ptx!`] |
//! | Use many GPUs | [`Communicator`], [`Halo`] |
//! | Work with other code | [`Module`], [`macro@foreign`], [`macro@export`], [`Stream::with_raw`], [`Device::borrow_stream`] |

extern crate self as warpweft;

mod abi;
mod backend;
mod emulator;
mod error;
pub mod iter;
mod kernel;
mod log;
pub mod prelude;
mod ranks;
mod runtime;
#[doc(hidden)]
pub mod support;
mod sys;

pub use backend::{Advice, Properties, Side};
pub use bytemuck::{Pod, Zeroable};
pub use error::{Access, Error, ErrorKind, Panic, Result};
pub use iter::{DeviceIterator, DeviceLists, IndexedDeviceIterator, Lists, Strings};
pub use kernel::check::without_checks;
pub use kernel::dim::Dim3;
pub use kernel::groups::{block, cluster, grid, thread, warp};
pub use kernel::memory::cell::DeviceCell;
pub use kernel::memory::dynamic_shared::DynamicShared;
pub use kernel::memory::mbarrier::Mbarrier;
pub use kernel::memory::statics::{Constant, Global, GlobalArray, Managed};
pub use kernel::memory::{async_copy, atomic, cache};
pub use kernel::params::chunk::{Chunk, ChunkIter};
pub use kernel::params::data::{DeviceData, Plain};
pub use kernel::params::handle::DeviceSlice;
pub use kernel::params::holder::KernelArg;
pub use kernel::params::out::{Out, OutIter};
pub use kernel::params::out_axes::{Out2d, Out2dIter, Out3d};
pub use kernel::params::out_chunks::OutChunks;
pub use kernel::params::out_row_chunks::{BlockChunks, OutChunk, RowChunks};
pub use kernel::params::out_rows::{BlockRows, Columns, OutRow, WarpRows};
pub use kernel::params::output::{OutputIter, Zip};
pub use kernel::params::view::{OutView, OutViewIter, View};
pub use kernel::target::Target;
pub use kernel::tensor::{mma, tcgen05, tma, wgmma};
pub use kernel::{approx, clock, hint, num};
pub use ranks::{Communicator, CommunicatorId, Group, Halo, Reducible, Reduction};
pub use runtime::{
    Arg, Array, Buffer, HasAtomic, HostMut, HostRef, ManagedBuffer, PinnedBuffer, Slice, SliceMut,
};
pub use runtime::{AsStream, Device, Event, EventFuture, Extent, Graph, Grid, Launch, Stream};
pub use runtime::{BorrowedStream, RawArray};
pub use runtime::{Call, Function, Layers, Module, RawWork, Rows, Writable, storage};
pub use warpweft_image::Source;
pub use warpweft_macros::{
    DeviceData, KernelArg, constant, device, export, foreign, kernel, managed, ptx,
};

/// The items that the macros' expansions and `warpweft-cxx` use. None of them is stable.
#[doc(hidden)]
pub mod __private {
    pub use warpweft_image::{Access, FpMode, MemorySpace, record};

    pub use crate::kernel::memory::shared_memory;
    pub use crate::kernel::memory::statics::{Otherwise, Probe, Taggable, tag};
    pub use crate::kernel::params::holder::{Visitor, witness};
    pub use crate::kernel::params::param::Param;
    pub use crate::kernel::params::{describe, foreign, layout};
    pub use crate::kernel::{intrinsics, operand};
    pub use crate::log::announce_if_slow;
    pub use crate::runtime::arguments::Arguments;
    pub use crate::runtime::launch::Outliving;
    pub use crate::runtime::library::{Task, require_running, unwritten};
    pub use crate::runtime::operator::{Operands, Operator, OperatorCode};

    pub fn error(kind: crate::ErrorKind, message: String) -> crate::Error {
        crate::Error::new(kind, message)
    }
}
