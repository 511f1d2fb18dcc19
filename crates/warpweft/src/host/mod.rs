//! Devices, memory, streams and launches.
//!
//! [`backend`] is all that a device has to provide, and [`cuda`] and [`cpu`] provide it. [`order`]
//! decides what waits for what, and how far a panic spreads. The public types stand on those two.

mod arg;
mod arguments;
mod auto_grid;
mod backend;
mod covered;
pub(crate) mod cpu;
mod cuda;
mod device;
pub(crate) mod error;
mod event;
mod graph;
mod grid;
mod heap;
mod images;
mod launch;
pub(crate) mod library;
mod log;
pub(crate) mod memory;
mod module;
pub(crate) mod operator;
mod order;
mod passing;
mod premise;
mod properties;
mod raw;
mod select;
mod stack;
mod stream;
mod walk;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arg::{Arg, Layers, Rows, Writable};
pub use device::Device;
pub use error::{Access, Error, ErrorKind, Panic, Result};
pub use event::{Event, EventFuture};
pub use graph::Graph;
pub use grid::{Extent, Grid};
pub use launch::Launch;
pub use memory::{
    Advice, Array, Buffer, HostMut, HostRef, ManagedBuffer, PinnedBuffer, Side, Slice, SliceMut,
    storage,
};
pub use module::{Call, Function, Module};
pub use properties::Properties;
pub use raw::RawWork;
pub use stream::{AsStream, Stream};

/// Locks a mutex of the runtime. No code of the user's runs under one, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
