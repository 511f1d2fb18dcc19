//! CUB's algorithms, safe and typed, with Rust closures.
//!
//! ```
//! use warpweft::Device;
//! use warpweft_cxx::algorithms::{reduce, sort_by_key};
//!
//! let device = Device::best()?;
//! let mut values = device.upload(&[7i32, -2, 4])?;
//! let centre = 5;
//! sort_by_key(&device, &mut values, move |x| x.abs_diff(centre))?;
//! assert_eq!(values.to_vec()?, [4, 7, -2]);
//! assert_eq!(reduce(&device, &values, i32::MIN, i32::max)?, 7);
//! # Ok::<(), warpweft_cxx::Error>(())
//! ```
//!
//! Each algorithm takes a stream, or a device for its default stream, and is ordered like a launch.
//! Those that return a value wait for it, so capturing one in a graph is an error. On a GPU, an
//! algorithm is compiled at its first use with a given set of types and closures, unless it is in the
//! cache. On the CPU it is plain Rust.
//!
//! A GPU may call a closure on values that are not in the input, such as the padding of a last tile,
//! and drop the result. So a closure should not panic on any value: prefer `wrapping_add` to `+`. A
//! panic on a GPU is reported with its line, and stops the device.

mod call;
mod compiled;
mod element;
mod map;
mod reduce;
mod segments;
mod select;
mod sort;

pub use self::element::{Element, RadixKey, SortKey};
pub use self::map::{for_each, lower_bound, transform, upper_bound};
pub use self::reduce::{
    exclusive_scan, histogram, inclusive_scan, reduce, reduce_into, segmented_reduce,
};
pub use self::segments::Segments;
pub use self::select::{partition3, select, unique_by_key};
pub use self::sort::{
    radix_sort, radix_sort_by_key, radix_sort_pairs, segmented_sort_by_key, sort_by, sort_by_key,
};

/// The bounds that let a closure run on a device: it must capture only plain values, by `move`.
pub trait Closure: Copy + Send + Sync + 'static {}

impl<F: Copy + Send + Sync + 'static> Closure for F {}
