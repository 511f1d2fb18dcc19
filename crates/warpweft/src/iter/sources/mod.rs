//! The starts of chains.

mod chunks;
mod elements;
mod lists;
mod range;

pub use chunks::{Chunks, ChunksMut, Windows};
pub use elements::{Iter, IterMut};
pub use lists::{DeviceLists, List, Lists, ListsIter, Strings};
pub use range::RangeIter;
