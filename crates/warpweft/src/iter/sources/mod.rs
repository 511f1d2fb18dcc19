//! The starts of chains.

mod arrays;
mod chunks;
mod elements;
mod lists;
mod range;

pub use arrays::{ArrayIter, ArrayIterMut};
pub use chunks::{Chunks, ChunksMut, Windows};
pub use elements::{Iter, IterMut};
pub use lists::{DeviceLists, List, Lists, ListsIter, QueuedLists, Strings};
pub use range::RangeIter;
