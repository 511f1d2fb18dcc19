//! Stable sorts. A key that is made of integers gets a [radix sort](radix), and any other order a [merge sort](merge).

pub mod digits;
pub mod merge;
mod moves;
pub mod order;
mod radix;
mod ranking;

use self::order::{Indirect, Order};
use super::each;
use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::scratch::{Scratch, Shared};
use crate::log::log;
use crate::storage::Mutable;
use crate::{Buffer, DeviceData, DeviceSlice, Stream};

/// The size of the largest element that a sort moves in each pass. For a larger one, it sorts the indices.
pub const MAX_MOVED: usize = 64;

/// Queues the sort of a buffer.
pub fn run<T: DeviceData + Copy>(
    stream: &Stream,
    values: &mut Buffer<T, impl Mutable>,
    order: impl Order<T>,
) -> Result<()> {
    stream.device().require_own("the buffer", values.device())?;
    if const { size_of::<T>() <= MAX_MOVED } {
        return small(stream, Shared::of(values), order);
    }
    let (len, mut indices) = (values.len(), Scratch::uninitialised(stream, values.len())?);
    let mut sorted = Scratch::uninitialised(stream, len)?;
    // SAFETY: each kernel writes every element of its output, since a sort leaves only indices that it was given.
    unsafe {
        each::run(stream, stream.device().par_range(0..len), indices.exclusive(), None)?;
        let mut indices = indices.into_buffer(len);
        of_indices(stream, values.device_slice(), &mut indices, order)?;
        each::run(stream, indices.par_iter().copied().gather(values), sorted.exclusive(), None)?;
        stream.copy(&sorted.into_buffer(len), values)
    }
}

/// Queues the sort of some indices into `values`, by the elements that they stand for.
pub fn of_indices<T: DeviceData>(
    stream: &Stream,
    values: DeviceSlice<'_, T>,
    indices: &mut Buffer<usize, impl Mutable>,
    order: impl Order<T>,
) -> Result<()> {
    small(stream, Shared::of(indices), Indirect { values, order })
}

fn small<T: Copy, O: Order<T>>(stream: &Stream, values: Shared<'_, T>, order: O) -> Result<()> {
    // An optimised build can tell that it has no other way for a plain integer, and leaves the merge sort's kernels out.
    if const { digits::may_have::<O::Key>() }
        && (digits::is_integer::<O::Key>() || !digits::of::<O::Key>().is_empty())
    {
        // The CPU's caches suit a merge sort better.
        return match stream.device().is_cpu() {
            true => merge::sort::<_, _, true>(stream, values, order),
            false => radix::sort(stream, values, order, digits::of::<O::Key>()),
        };
    }
    log!(
        TRACE,
        "sorting by merging, since `{}` has no known digits",
        std::any::type_name::<O::Key>()
    );
    merge::sort::<_, _, false>(stream, values, order)
}
