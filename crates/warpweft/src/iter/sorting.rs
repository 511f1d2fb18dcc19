//! The sorts and merges of buffers.

use std::cmp::Ordering;

use super::algorithms::each;
use super::algorithms::sort::order::{By, ByFirst, ByKey, Natural, Order};
use super::algorithms::sort::{self, merge};
use super::collect::filled_by;
use super::plumbing::Closure;
use super::plumbing::scratch::{Scratch, Shared};
use super::queued::output;
use super::{DeviceItem, DeviceIterator, IndexedDeviceIterator};
use crate::error::Result;
use crate::storage::{Mutable, Owned, Storage};
use crate::{AsStream, Buffer, Stream};

/// The size of the largest element that an argsort moves beside its index. A larger one stays where it is.
const MAX_PAIRED: usize = 16;

/// The sorts are stable. They wait, and return a closure's panic as an error, which also poisons the buffer.
///
/// A key that is an integer, a `bool`, a `char`, a `Reverse` of one, or a short tuple or array of those gets a radix sort. Any
/// other order gets a merge sort. An inconsistent order gives an error, or the same elements in some order.
impl<T: DeviceItem, S: Mutable> Buffer<T, S> {
    /// Chooses the stream for a sort or a merge that writes this buffer, and that never waits.
    pub fn on(&mut self, stream: &impl AsStream) -> QueuedBuffer<'_, T, S> {
        QueuedBuffer { buffer: self, stream: stream.as_stream() }
    }

    /// Sorts the elements.
    pub fn par_sort(&mut self) -> Result<()>
    where
        T: Ord,
    {
        self.sorted_by(Natural)
    }

    /// Sorts the elements by a comparison.
    pub fn par_sort_by<F: Fn(&T, &T) -> Ordering + Sync>(&mut self, compare: F) -> Result<()> {
        self.sorted_by(By(Closure(compare)))
    }

    /// Sorts the elements by a key, which is computed several times for each.
    pub fn par_sort_by_key<K: Ord, F: Fn(&T) -> K + Sync>(&mut self, key: F) -> Result<()> {
        self.sorted_by(ByKey::new(key))
    }

    /// The same as [`par_sort`](Self::par_sort).
    pub fn par_sort_unstable(&mut self) -> Result<()>
    where
        T: Ord,
    {
        self.par_sort()
    }

    /// The same as [`par_sort_by`](Self::par_sort_by).
    pub fn par_sort_unstable_by<F: Fn(&T, &T) -> Ordering + Sync>(
        &mut self,
        compare: F,
    ) -> Result<()> {
        self.par_sort_by(compare)
    }

    /// The same as [`par_sort_by_key`](Self::par_sort_by_key).
    pub fn par_sort_unstable_by_key<K: Ord, F: Fn(&T) -> K + Sync>(
        &mut self,
        key: F,
    ) -> Result<()> {
        self.par_sort_by_key(key)
    }

    fn sorted_by(&mut self, order: impl Order<T>) -> Result<()> {
        let stream = self.device().default_stream();
        sort::run(&stream, self, order)?;
        if stream.is_borrowed_from_gpu() { Ok(()) } else { self.region().wait() }
    }
}

impl<T: DeviceItem, S: Storage> Buffer<T, S> {
    /// The indices of the elements, in the order in which [`par_sort`](Self::par_sort) would put those.
    pub fn par_argsort(&self) -> Result<Buffer<usize>>
    where
        T: Ord,
    {
        self.written(self.len(), |out| out.argsort(self, Natural))
    }

    /// Like [`par_argsort`](Self::par_argsort), by a comparison.
    pub fn par_argsort_by(
        &self,
        compare: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Result<Buffer<usize>> {
        self.written(self.len(), |out| out.argsort(self, By(Closure(compare))))
    }

    /// Like [`par_argsort`](Self::par_argsort), by a key.
    pub fn par_argsort_by_key<K: Ord>(
        &self,
        key: impl Fn(&T) -> K + Sync,
    ) -> Result<Buffer<usize>> {
        self.written(self.len(), |out| out.argsort(self, ByKey::new(key)))
    }

    /// Merges two sorted buffers into a new one. Of equal elements, this buffer's come first.
    pub fn par_merge(&self, other: &Buffer<T, impl Storage>) -> Result<Buffer<T>>
    where
        T: Ord,
    {
        self.par_merge_by(other, T::cmp)
    }

    /// Like [`par_merge`](Self::par_merge), for buffers that are sorted by a comparison.
    pub fn par_merge_by(
        &self,
        other: &Buffer<T, impl Storage>,
        compare: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Result<Buffer<T>> {
        self.written(self.len().saturating_add(other.len()), |out| {
            out.par_merge_by_from(self, other, compare)
        })
    }

    /// Makes a buffer on this one's device, all of which `write` writes, and waits for that.
    fn written<U: DeviceItem>(
        &self,
        len: usize,
        write: impl FnOnce(QueuedBuffer<'_, U>) -> Result<()>,
    ) -> Result<Buffer<U>> {
        let stream = self.device().default_stream();
        // SAFETY: each caller's work writes an element before it reads that.
        unsafe { filled_by(&stream, len, |buffer| write(buffer.on(&stream))) }
    }
}

/// A buffer and the stream for a sort or a merge that writes it, from [`Buffer::on`]. Each method returns without waiting, as
/// those of [`Queued`](super::Queued) do.
#[derive(Debug)]
#[must_use = "this does nothing until a sort or a merge is chosen"]
pub struct QueuedBuffer<'a, T, S = Owned> {
    buffer: &'a mut Buffer<T, S>,
    stream: Stream,
}

impl<T: DeviceItem, S: Mutable> QueuedBuffer<'_, T, S> {
    /// Queues [`Buffer::par_sort`].
    pub fn par_sort(self) -> Result<()>
    where
        T: Ord,
    {
        sort::run(&self.stream, self.buffer, Natural)
    }

    /// Queues [`Buffer::par_sort_by`].
    pub fn par_sort_by(self, compare: impl Fn(&T, &T) -> Ordering + Sync) -> Result<()> {
        sort::run(&self.stream, self.buffer, By(Closure(compare)))
    }

    /// Queues [`Buffer::par_sort_by_key`].
    pub fn par_sort_by_key<K: Ord>(self, key: impl Fn(&T) -> K + Sync) -> Result<()> {
        sort::run(&self.stream, self.buffer, ByKey::new(key))
    }

    /// Queues [`Buffer::par_merge_by`] of two buffers, whose lengths must add up to this one's. For `par_merge`, pass `Ord::cmp`.
    pub fn par_merge_by_from(
        self,
        left: &Buffer<T, impl Storage>,
        right: &Buffer<T, impl Storage>,
        compare: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Result<()> {
        output(self.buffer, left.len().saturating_add(right.len()))?;
        let runs = [left.device_slice(), right.device_slice()].map(Shared::reading);
        merge::two(&self.stream, runs, Shared::of(self.buffer), By(Closure(compare)))
    }
}

impl<S: Mutable> QueuedBuffer<'_, usize, S> {
    /// Queues [`Buffer::par_argsort_by`] of `values`, which must be as long as this buffer.
    pub fn par_argsort_by_from<T: DeviceItem>(
        self,
        values: &Buffer<T, impl Storage>,
        compare: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Result<()> {
        self.argsort(values, By(Closure(compare)))
    }

    /// Queues [`Buffer::par_argsort_by_key`] of `values`, which must be as long as this buffer.
    pub fn par_argsort_by_key_from<T: DeviceItem, K: Ord>(
        self,
        values: &Buffer<T, impl Storage>,
        key: impl Fn(&T) -> K + Sync,
    ) -> Result<()> {
        self.argsort(values, ByKey::new(key))
    }

    fn argsort<T: DeviceItem>(
        self,
        values: &Buffer<T, impl Storage>,
        order: impl Order<T>,
    ) -> Result<()> {
        let (QueuedBuffer { buffer: indices, stream }, len) = (self, values.len());
        output(indices, len)?;
        if const { size_of::<T>() > MAX_PAIRED } {
            stream.device().par_range(0..len).on(&stream).collect_into(indices)?;
            return sort::of_indices(&stream, values.device_slice(), indices, order);
        }
        let (chain, mut pairs) =
            (values.par_iter().enumerate(), Scratch::uninitialised(&stream, len)?);
        // SAFETY: the kernel cannot fail, and writes each pair.
        let mut pairs = unsafe {
            each::run(
                &stream,
                chain.map(|(index, &value)| (value, index)),
                pairs.exclusive(),
                None,
            )?;
            pairs.into_buffer(len)
        };
        sort::run(&stream, &mut pairs, ByFirst(order))?;
        pairs.par_iter().map(|&(_, index)| index).on(&stream).collect_into(indices)
    }
}
