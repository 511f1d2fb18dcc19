//! Sorts launches by how well they fill the device. What is fastest for one class says little about another, so a variant
//! always has the class among its values.

use crate::abi::Shape;

/// Too few threads to share among fewer.
pub(super) const SMALL: u64 = 0;
pub(super) const MEDIUM: u64 = 1;
/// Enough threads to fill the device even if each real one runs four.
pub(super) const LARGE: u64 = 2;

pub(super) const NAMES: [&str; 3] = ["small", "medium", "large"];

#[inline]
pub(super) fn class(shape: &Shape, multiprocessors: u32) -> u64 {
    let (threads, each) = (threads(shape), u64::from(multiprocessors));
    if threads < 1024 * each {
        SMALL
    } else if threads < 8192 * each {
        MEDIUM
    } else {
        LARGE
    }
}

#[inline]
pub(super) fn threads(shape: &Shape) -> u64 {
    shape
        .grid
        .into_iter()
        .chain(shape.block)
        .fold(1, |all: u64, size| all.saturating_mul(size.into()))
}
