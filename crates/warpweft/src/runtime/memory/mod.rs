//! Device memory: allocations, the typed buffers and arrays over them, and statics.

mod allocation;
mod array;
mod array_args;
mod borrowed;
mod buffer;
mod create;
mod global_array;
mod handles;
mod host_access;
#[cfg(feature = "ndarray")]
mod ndarray;
mod overlap;
mod peer_copy;
mod statics;
pub mod storage;
pub(crate) mod strides;
pub mod tiled;
mod transfer;

pub use allocation::Region;
pub(crate) use allocation::{Allocation, Name, layout_of};
pub use array::Array;
pub(crate) use borrowed::BorrowedArrays;
pub use borrowed::RawArray;
pub use buffer::{Buffer, ManagedBuffer, PinnedBuffer, Slice, SliceMut};
pub use handles::HasAtomic;
pub use host_access::{HostMut, HostRef};
pub(crate) use statics::Statics;
