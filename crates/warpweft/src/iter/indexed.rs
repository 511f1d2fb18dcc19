//! The methods of the chains that have one item at each index.

use std::iter::Sum;

use super::collect::{fetched, written};
use super::queued::{add, zero};
use super::{DeviceItem, DeviceIterator, Enumerate, IntoDeviceIterator, Queued, Stepped, Zip};
use crate::Buffer;
use crate::error::Result;

/// A [`DeviceIterator`] whose length is known, which is rayon's `IndexedParallelIterator`.
///
/// A scan's operation must be associative, and need not commute. A scan of floats has the same bits in every run and on
/// every device.
pub trait IndexedDeviceIterator: DeviceIterator {
    /// The item at an index.
    ///
    /// # Safety
    ///
    /// The contract of `__feed` applies.
    #[doc(hidden)]
    unsafe fn __get(&self, index: usize) -> Self::Item;

    /// The number of items.
    fn len(&self) -> usize {
        self.__extent()
    }

    /// Whether there are no items.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Pairs each item with its index, which comes first.
    fn enumerate(self) -> Enumerate<Self> {
        Enumerate { base: self }
    }

    /// Pairs each item with that of `other`, until either ends.
    fn zip<Z: IntoDeviceIterator<Iter: IndexedDeviceIterator>>(
        self,
        other: Z,
    ) -> Zip<Self, Z::Iter> {
        Zip { first: self, second: other.into_device_iter() }
    }

    /// Leaves out the first `count` items, for which no closure runs.
    fn skip(self, count: usize) -> Stepped<Self> {
        Stepped::skipping(self, count)
    }

    /// Keeps only the first `count` items.
    fn take(self, count: usize) -> Stepped<Self> {
        Stepped::taking(self, count)
    }

    /// Keeps the first item, and each that is `step` after one that it keeps. If `step` is zero, the end returns an error.
    fn step_by(self, step: usize) -> Stepped<Self> {
        Stepped::by(self, step)
    }

    /// Reverses the order of the items.
    fn rev(self) -> Stepped<Self> {
        Stepped::reversing(self)
    }

    /// The index of the first item of which `test` is true. The search goes from the front, and stops soon after that item.
    fn position_first<P: Fn(Self::Item) -> bool + Sync>(self, test: P) -> Result<Option<usize>> {
        let positions =
            self.enumerate().filter_map(move |(index, item)| test(item).then_some(index));
        // SAFETY: the end writes its result.
        unsafe { fetched(positions, Queued::first_into) }
    }

    /// For each item, the items up to and with it, combined by `op`.
    fn inclusive_scan<ID, OP>(self, identity: ID, op: OP) -> Result<Buffer<Self::Item>>
    where
        ID: Fn() -> Self::Item + Sync,
        OP: Fn(Self::Item, Self::Item) -> Self::Item + Sync,
        Self::Item: DeviceItem,
    {
        let len = self.len();
        // SAFETY: the end writes each element.
        unsafe { written(self, len, |chain, out| chain.inclusive_scan_into(identity, op, out)) }
    }

    /// For each item, the items before it, combined by `op`. The first result is `identity()`.
    fn exclusive_scan<ID, OP>(self, identity: ID, op: OP) -> Result<Buffer<Self::Item>>
    where
        ID: Fn() -> Self::Item + Sync,
        OP: Fn(Self::Item, Self::Item) -> Self::Item + Sync,
        Self::Item: DeviceItem,
    {
        let len = self.len();
        // SAFETY: the end writes each element.
        unsafe { written(self, len, |chain, out| chain.exclusive_scan_into(identity, op, out)) }
    }

    /// For each item, the sum of the items up to and with it.
    fn inclusive_sum(self) -> Result<Buffer<Self::Item>>
    where
        Self::Item: DeviceItem + Sum,
    {
        self.inclusive_scan(zero, add)
    }

    /// For each item, the sum of the items before it.
    fn exclusive_sum(self) -> Result<Buffer<Self::Item>>
    where
        Self::Item: DeviceItem + Sum,
    {
        self.exclusive_scan(zero, add)
    }

    /// An [`inclusive_scan`](Self::inclusive_scan) of the values of each run of consecutive pairs that have equal keys.
    fn inclusive_scan_by_key<K, V, OP>(self, op: OP) -> Result<Buffer<V>>
    where
        Self: IndexedDeviceIterator<Item = (K, V)>,
        K: DeviceItem + PartialEq,
        V: DeviceItem,
        OP: Fn(V, V) -> V + Sync,
    {
        let len = self.len();
        // SAFETY: the end writes each element.
        unsafe { written(self, len, |chain, out| chain.inclusive_scan_by_key_into(op, out)) }
    }

    /// An [`exclusive_scan`](Self::exclusive_scan) of the values of each run of consecutive pairs that have equal keys.
    fn exclusive_scan_by_key<K, V, ID, OP>(self, identity: ID, op: OP) -> Result<Buffer<V>>
    where
        Self: IndexedDeviceIterator<Item = (K, V)>,
        K: DeviceItem + PartialEq,
        V: DeviceItem,
        ID: Fn() -> V + Sync,
        OP: Fn(V, V) -> V + Sync,
    {
        let len = self.len();
        // SAFETY: the end writes each element.
        unsafe {
            written(self, len, |chain, out| chain.exclusive_scan_by_key_into(identity, op, out))
        }
    }
}
