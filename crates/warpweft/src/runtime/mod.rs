//! Devices, memory, streams and launches: the public types of the host's side.
//!
//! They are built on a [back end](crate::backend), which runs commands, and on [`order`], which
//! decides what waits for what and how far a failure spreads.

pub(crate) mod arg;
pub(crate) mod arguments;
mod auto_grid;
mod borrowed;
mod device;
mod event;
mod graph;
mod grid;
mod heap;
pub(crate) mod launch;
mod leaves;
pub(crate) mod library;
pub(crate) mod memory;
mod module;
pub(crate) mod operator;
pub(crate) mod order;
mod raw;
mod select;
mod stream;
mod variants;
mod walk;

pub use arg::{Arg, Layers, Rows, Writable};
pub use borrowed::BorrowedStream;
pub use device::Device;
pub(crate) use device::DeviceAddress;
pub use event::{Event, EventFuture};
pub use graph::Graph;
pub use grid::{Extent, Grid};
pub use launch::Launch;
pub use memory::{
    Array, Buffer, HasAtomic, HostMut, HostRef, ManagedBuffer, PinnedBuffer, RawArray, Slice,
    SliceMut, storage,
};
pub use module::{Call, Function, Module};
pub use raw::RawWork;
pub use stream::{AsStream, Stream};
