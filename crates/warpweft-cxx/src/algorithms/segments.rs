//! Segment offsets that have been checked to be in order.

use std::ops::Range;

use warpweft::__private::require_running;
use warpweft::storage::Storage;
use warpweft::{AsStream, Buffer};

use super::Element;
use super::call::{Call, Elements};
use crate::error::{Result, ensure};

/// A division of a buffer into consecutive segments, some of which may be empty.
///
/// CUB trusts its offsets, so these are checked once, and cannot be changed.
#[derive(Debug)]
pub struct Segments {
    offsets: Buffer<i32>,
    total: usize,
}

impl Segments {
    /// Segment `i` is `offsets[i]..offsets[i + 1]`. The offsets start at 0, never decrease, and end at
    /// the length of the buffers that they will divide, which is less than 2³¹.
    pub fn new(on: &impl AsStream, offsets: &[usize]) -> Result<Segments> {
        ensure!(offsets.first() == Some(&0), "the offsets of segments must start with 0");
        for (index, pair) in offsets.windows(2).enumerate() {
            ensure!(
                pair[0] <= pair[1],
                "segment {index} starts at {} and ends before that, at {}",
                pair[0],
                pair[1]
            );
        }
        let total = offsets[offsets.len() - 1];
        ensure!(
            i32::try_from(total.max(offsets.len())).is_ok(),
            "there must be fewer than 2^31 segments, with fewer elements than that in all"
        );
        let offsets: Vec<_> = offsets.iter().map(|&offset| offset as i32).collect();
        Ok(Segments { offsets: on.as_stream().upload(&offsets)?, total })
    }

    /// Like [`new`](Self::new), from offsets on a device, such as the result of a scan. It waits to
    /// read them.
    pub fn from_buffer<T>(on: &impl AsStream, offsets: &Buffer<T, impl Storage>) -> Result<Segments>
    where
        T: Element + TryInto<usize>,
    {
        require_running(&on.as_stream(), "Segments::from_buffer")?;
        let offsets: Option<Vec<_>> =
            offsets.to_vec()?.into_iter().map(|offset| offset.try_into().ok()).collect();
        ensure!(offsets.is_some(), "the offset of a segment is negative");
        Segments::new(on, &offsets.unwrap_or_default())
    }

    /// How many segments there are.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Declares the variables `offsets` and `segments` in a call on `len` elements.
    pub(super) fn bind(&self, call: &mut Call, len: usize) -> Elements<i32> {
        call.require_len("data that ends where the segments do, and so is", len, self.total);
        call.value("segments", self.len() as i64);
        call.reads("offsets", &self.offsets)
    }
}

pub(super) fn ranges(offsets: &[i32]) -> impl Iterator<Item = Range<usize>> {
    offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}
