//! The steps of chains.

mod enumerate;
mod filter;
mod filter_map;
mod flat_map_iter;
mod look_up;
mod map;
mod stepped;
mod zip;

pub use enumerate::Enumerate;
pub use filter::Filter;
pub use filter_map::FilterMap;
pub use flat_map_iter::FlatMapIter;
pub use look_up::LookUp;
pub use map::{Cloned, Map};
pub use stepped::Stepped;
pub use zip::Zip;
