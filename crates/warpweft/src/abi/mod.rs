//! The plain data that kernels, the emulator and the back ends pass to each other.

mod event;
mod handle;
mod request;
mod shape;
mod static_copies;
mod static_uses;

pub use event::{Bytes, Event, Operation, Span};
pub use handle::RawHandle;
pub(crate) use handle::{Hold, Lender, Lent, Loans};
pub use request::Request;
pub(crate) use shape::{Shape, unravel, volume};
pub(crate) use static_copies::StaticCopies;
pub(crate) use static_uses::StaticUses;

/// The number of threads in a warp.
pub(crate) const WARP_SIZE: u32 = 32;
