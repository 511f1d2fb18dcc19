//! Parallel iterators over device memory, with rayon's names and results.
//!
//! ```
//! use warpweft::prelude::*;
//!
//! let device = Device::best()?;
//! let (cents, floor) = (device.upload(&[250i64, 40, 1200])?, 100);
//! let large: Buffer<i64> = cents.par_iter().copied().filter(|&cents| cents > floor).collect()?;
//! assert_eq!(large.par_iter().map(|cents| 2 * cents).sum::<i64>()?, 2900);
//! # Ok::<(), warpweft::Error>(())
//! ```
//!
//! A chain runs as one kernel, on the device of its buffers. Its closures may borrow plain values, which the launch copies,
//! and reach other buffers through [`DeviceSlice`](crate::DeviceSlice)s. Each end waits for its result, and returns a
//! closure's panic as an error. [`on`](DeviceIterator::on) gives the ends that write to a buffer and never wait.
//!
//! | To | See |
//! |---|---|
//! | Start a chain | [`Buffer::par_iter`](crate::Buffer::par_iter) and the methods beside it, [`Device::par_range`](crate::Device::par_range), [`Lists`] |
//! | Extend or end it | [`DeviceIterator`], [`IndexedDeviceIterator`], [`Queued`] |
//! | Sort or merge | [`Buffer::par_sort`](crate::Buffer::par_sort) and the methods beside it, [`QueuedBuffer`] |

mod adaptors;
mod algorithms;
mod collect;
mod indexed;
mod items;
mod plumbing;
mod queued;
mod sorting;
mod sources;
mod unindexed;

pub use adaptors::{Cloned, Enumerate, Filter, FilterMap, FlatMapIter, LookUp, Map, Stepped, Zip};
pub use algorithms::histogram::Count;
pub use indexed::IndexedDeviceIterator;
pub use items::{DeviceItem, InBuffer, Position};
pub use queued::Queued;
pub use sorting::QueuedBuffer;
pub use sources::{
    ArrayIter, ArrayIterMut, Chunks, ChunksMut, DeviceLists, Iter, IterMut, List, Lists, ListsIter,
    QueuedLists, RangeIter, Strings, Windows,
};
pub use unindexed::{DeviceIterator, IntoDeviceIterator};
