//! `par_range`.

use std::ops::Range;

use crate::Device;
use crate::error::Result;
use crate::iter::plumbing::{Chain, Yields, indexed, parts};
use crate::runtime::DeviceAddress;

impl Device {
    /// A [parallel iterator](crate::iter) over the numbers in a range, which is rayon's `range.into_par_iter()`.
    pub fn par_range(&self, range: Range<usize>) -> RangeIter {
        RangeIter { device: self.address(), start: range.start, len: range.len() }
    }
}

/// The iterator of [`Device::par_range`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct RangeIter {
    device: DeviceAddress,
    start: usize,
    len: usize,
}

parts!([] RangeIter =>);
indexed!([] RangeIter => usize, |self, index| self.start.wrapping_add(index));

impl Chain for RangeIter {
    const __YIELDS: Yields = Yields::One;
    const __STRIDE: usize = 0;

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.len
    }

    fn __device(&self) -> Result<Device> {
        Ok(self.device.device())
    }
}
