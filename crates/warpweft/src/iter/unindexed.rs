//! The methods of every chain.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::convert::identity;
use std::iter::{Product, Sum, empty, once};
use std::ops::ControlFlow;

use super::algorithms::each;
use super::collect::{self, fetched, stream_of, written};
use super::plumbing::scratch::Scratch;
use super::plumbing::{Chain, Closure};
use super::{
    Cloned, Count, DeviceItem, Filter, FilterMap, FlatMapIter, InBuffer, LookUp, Map, Position,
    Queued,
};
use crate::error::Result;
use crate::runtime::memory::Region;
use crate::storage::Storage;
use crate::{AsStream, Buffer, DeviceData};

/// A parallel iterator on a device, which is rayon's `ParallelIterator`. [The module](crate::iter) has an example.
///
/// The methods that rayon has too give rayon's results, with the same order and ties. Each end waits, and returns a
/// closure's panic as an error. Only Warpweft implements this trait.
pub trait DeviceIterator: Chain {
    /// The type of the items, which can be any type.
    type Item;

    /// Calls `sink` with each item at an index, until it breaks.
    ///
    /// # Safety
    ///
    /// The caller is a thread of a launch that holds the chain. The index is within the extent, and the chain has not been
    /// fed at it before, unless the chain writes nothing.
    #[doc(hidden)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        sink: impl FnMut(Self::Item) -> ControlFlow<B>,
    ) -> ControlFlow<B>;

    /// Chooses the stream for the chain's end, and gives the ends that write to a buffer and never wait.
    fn on(self, stream: &impl AsStream) -> Queued<Self> {
        Queued { chain: self, stream: stream.as_stream() }
    }

    /// Replaces each item with what `map` makes of it.
    fn map<F: Fn(Self::Item) -> R + Sync, R>(self, map: F) -> Map<Self, F> {
        Map { base: self, map: Closure(map) }
    }

    /// Copies what each item refers to.
    fn copied<'a, T: Copy + 'a>(self) -> Cloned<Self>
    where
        Self: DeviceIterator<Item = &'a T>,
    {
        Cloned { base: self }
    }

    /// Clones what each item refers to.
    fn cloned<'a, T: Clone + 'a>(self) -> Cloned<Self>
    where
        Self: DeviceIterator<Item = &'a T>,
    {
        Cloned { base: self }
    }

    /// Keeps the items for which `keeps` is true.
    fn filter<P: Fn(&Self::Item) -> bool + Sync>(self, keeps: P) -> Filter<Self, P> {
        Filter { base: self, keeps: Closure(keeps) }
    }

    /// Replaces each item with what `map` makes of it, if that is anything.
    fn filter_map<P: Fn(Self::Item) -> Option<R> + Sync, R>(self, map: P) -> FilterMap<Self, P> {
        FilterMap { base: self, map: Closure(map) }
    }

    /// Replaces each item with the items of an ordinary iterator, which one thread goes through.
    fn flat_map_iter<F: Fn(Self::Item) -> SI + Sync, SI: IntoIterator>(
        self,
        map: F,
    ) -> FlatMapIter<Self, F> {
        FlatMapIter { base: self, map: Closure(map) }
    }

    /// Replaces each item, which is an index, with that element of `values`. An index that is out of bounds panics.
    fn gather<'a, T: DeviceItem, S: Storage>(
        self,
        values: &'a Buffer<T, S>,
    ) -> LookUp<'a, Self, T, impl Fn(&[T], Self::Item) -> T + Sync>
    where
        Self::Item: Position,
    {
        LookUp::new(self, values.device_slice(), |values: &[T], index: Self::Item| {
            values[index.position()]
        })
    }

    /// Replaces each item with the number of elements of `sorted` that are less than it.
    fn lower_bound_in<'a, T: DeviceData + Ord, S: Storage>(
        self,
        sorted: &'a Buffer<T, S>,
    ) -> LookUp<'a, Self, T, impl Fn(&[T], Self::Item) -> usize + Sync>
    where
        Self::Item: Borrow<T>,
    {
        let find =
            |sorted: &[T], item: Self::Item| sorted.partition_point(|other| other < item.borrow());
        LookUp::new(self, sorted.device_slice(), find)
    }

    /// Replaces each item with the number of elements of `sorted` that are not greater than it.
    fn upper_bound_in<'a, T: DeviceData + Ord, S: Storage>(
        self,
        sorted: &'a Buffer<T, S>,
    ) -> LookUp<'a, Self, T, impl Fn(&[T], Self::Item) -> usize + Sync>
    where
        Self::Item: Borrow<T>,
    {
        let find =
            |sorted: &[T], item: Self::Item| sorted.partition_point(|other| other <= item.borrow());
        LookUp::new(self, sorted.device_slice(), find)
    }

    /// Replaces each item with `Ok` of the index of the first equal element of `sorted`, or else with `Err` of the index
    /// at which it could be inserted.
    #[expect(clippy::type_complexity, reason = "it names the closure's signature")]
    fn binary_search_in<'a, T: DeviceData + Ord, S: Storage>(
        self,
        sorted: &'a Buffer<T, S>,
    ) -> LookUp<'a, Self, T, impl Fn(&[T], Self::Item) -> Result<usize, usize> + Sync>
    where
        Self::Item: Borrow<T>,
    {
        LookUp::new(self, sorted.device_slice(), |sorted: &[T], item: Self::Item| {
            let index = sorted.partition_point(|other| other < item.borrow());
            if sorted.get(index) == Some(item.borrow()) { Ok(index) } else { Err(index) }
        })
    }

    /// Calls `action` with each item. On a GPU's [borrowed](crate::Device::borrow_stream) stream, it does not wait.
    fn for_each<OP: Fn(Self::Item) + Sync>(self, action: OP) -> Result<()> {
        let stream = stream_of(&self)?;
        let outcome =
            (!stream.is_borrowed_from_gpu()).then(|| Region::token(&stream)).transpose()?;
        // SAFETY: a closure ignores indices.
        unsafe { each::run(&stream, self, Closure(action), outcome.as_ref()) }?;
        outcome.map_or(Ok(()), |outcome| outcome.wait())
    }

    /// Stores the items, in order, in a new [`Buffer`].
    fn collect<C>(self) -> Result<C>
    where
        Self::Item: DeviceItem + InBuffer<Buffer = C>,
    {
        collect::all::<Self, Scratch<Self::Item>>(self).map(InBuffer::__buffer)
    }

    /// Stores the halves of each pair, in order, in two new [`Buffer`]s.
    fn unzip<A, B, FromA, FromB>(self) -> Result<(FromA, FromB)>
    where
        Self: DeviceIterator<Item = (A, B)>,
        A: DeviceItem + InBuffer<Buffer = FromA>,
        B: DeviceItem + InBuffer<Buffer = FromB>,
    {
        let (first, second) = collect::all::<Self, (Scratch<A>, Scratch<B>)>(self)?;
        Ok((A::__buffer(first), B::__buffer(second)))
    }

    /// The number of items.
    fn count(self) -> Result<usize> {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, Queued::count_into) }
    }

    /// The sum of the items. A sum of floats has the same bits in every run and on every device.
    fn sum<S: DeviceItem + Sum<Self::Item> + Sum<S>>(self) -> Result<S> {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, Queued::sum_into) }
    }

    /// The product of the items, which are grouped as for [`sum`](Self::sum).
    fn product<P: DeviceItem + Product<Self::Item> + Product<P>>(self) -> Result<P> {
        self.map(|item| once(item).product::<P>())
            .reduce(|| empty::<P>().product(), |a, b| [a, b].into_iter().product())
    }

    /// Combines the items in order. `op` must be associative, and need not commute. Combining a value with `identity()`
    /// must leave it as it is.
    fn reduce<OP, ID>(self, identity: ID, op: OP) -> Result<Self::Item>
    where
        OP: Fn(Self::Item, Self::Item) -> Self::Item + Sync,
        ID: Fn() -> Self::Item + Sync,
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.reduce_into(identity, op, result)) }
    }

    /// Like [`reduce`](Self::reduce), without an identity. It gives `None` if there are no items.
    fn reduce_with<OP>(self, op: OP) -> Result<Option<Self::Item>>
    where
        OP: Fn(Self::Item, Self::Item) -> Self::Item + Sync,
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.reduce_with_into(op, result)) }
    }

    /// The first of the least items.
    fn min(self) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem + Ord,
    {
        // SAFETY: the end writes its result.
        unsafe {
            fetched(self, |chain, result| {
                chain.extreme::<false, true, _>(identity, Ord::cmp, identity, result)
            })
        }
    }

    /// The last of the greatest items.
    fn max(self) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem + Ord,
    {
        // SAFETY: the end writes its result.
        unsafe {
            fetched(self, |chain, result| {
                chain.extreme::<true, true, _>(identity, Ord::cmp, identity, result)
            })
        }
    }

    /// The first of the items that are least by `compare`.
    fn min_by<F: Fn(&Self::Item, &Self::Item) -> Ordering + Sync>(
        self,
        compare: F,
    ) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.min_by_into(compare, result)) }
    }

    /// The last of the items that are greatest by `compare`.
    fn max_by<F: Fn(&Self::Item, &Self::Item) -> Ordering + Sync>(
        self,
        compare: F,
    ) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.max_by_into(compare, result)) }
    }

    /// The first of the items that have the least key. A key that is smaller than a pointer, or is an integer of that size, is computed
    /// once. Any other is computed for each comparison.
    fn min_by_key<K: Ord + Send, F: Fn(&Self::Item) -> K + Sync>(
        self,
        key: F,
    ) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.min_by_key_into(key, result)) }
    }

    /// The last of the items that have the greatest key, which is computed as for [`min_by_key`](Self::min_by_key).
    fn max_by_key<K: Ord + Send, F: Fn(&Self::Item) -> K + Sync>(
        self,
        key: F,
    ) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.max_by_key_into(key, result)) }
    }

    /// Whether `test` is true of any item. The search stops soon after it has found one.
    fn any<P: Fn(Self::Item) -> bool + Sync>(self, test: P) -> Result<bool> {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.any_into(test, result)) }
    }

    /// Whether `test` is true of every item. The search stops soon after it has found one of which it is not.
    fn all<P: Fn(Self::Item) -> bool + Sync>(self, test: P) -> Result<bool> {
        // SAFETY: the end writes its result.
        unsafe { fetched(self, |chain, result| chain.all_into(test, result)) }
    }

    /// The first item of which `test` is true. The search goes from the front, and stops soon after that item.
    fn find_first<P: Fn(&Self::Item) -> bool + Sync>(self, test: P) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem,
    {
        // SAFETY: the end writes its result.
        unsafe { fetched(self.filter(test), Queued::first_into) }
    }

    /// Some item of which `test` is true. It is [`find_first`](Self::find_first).
    fn find_any<P: Fn(&Self::Item) -> bool + Sync>(self, test: P) -> Result<Option<Self::Item>>
    where
        Self::Item: DeviceItem,
    {
        self.find_first(test)
    }

    /// Some value that `map` gives. It is [`find_map_first`](Self::find_map_first).
    fn find_map_any<P: Fn(Self::Item) -> Option<R> + Sync, R: DeviceItem>(
        self,
        map: P,
    ) -> Result<Option<R>> {
        self.find_map_first(map)
    }

    /// The first value that `map` gives. The search goes as for [`find_first`](Self::find_first).
    fn find_map_first<P: Fn(Self::Item) -> Option<R> + Sync, R: DeviceItem>(
        self,
        map: P,
    ) -> Result<Option<R>> {
        // SAFETY: the end writes its result.
        unsafe { fetched(self.filter_map(map), Queued::first_into) }
    }

    /// The number of items that equal each index below `bins`. Any other item panics.
    fn histogram<C: Count>(self, bins: usize) -> Result<Buffer<C>>
    where
        Self::Item: Position,
    {
        // SAFETY: the end starts by filling the counts.
        unsafe { written(self, bins, Queued::histogram_into) }
    }

    /// For each run of consecutive pairs that have equal keys, gives the first key and the values combined by `op`, which
    /// must be associative. Sort the pairs first for one result for each key.
    fn reduce_by_key<K, V, OP>(self, op: OP) -> Result<(Buffer<K>, Buffer<V>)>
    where
        Self: DeviceIterator<Item = (K, V)>,
        K: DeviceItem + PartialEq,
        V: DeviceItem,
        OP: Fn(V, V) -> V + Sync,
    {
        collect::runs(self, op)
    }

    /// For each run of consecutive equal items, gives the first and their number.
    fn count_by_key(self) -> Result<(Buffer<Self::Item>, Buffer<usize>)>
    where
        Self::Item: DeviceItem + PartialEq,
    {
        self.map(|key| (key, 1)).reduce_by_key(usize::wrapping_add)
    }

    /// The first of each run of consecutive equal items, as `Vec::dedup` leaves them.
    fn unique(self) -> Result<Buffer<Self::Item>>
    where
        Self::Item: DeviceItem + PartialEq,
    {
        Ok(self.map(|key| (key, ())).reduce_by_key(|(), ()| ())?.0)
    }
}

/// What [`zip`](super::IndexedDeviceIterator::zip) takes: an iterator, a `&Buffer`, a `&mut Buffer` or a `DeviceSlice`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a parallel iterator on a device",
    note = "upload the data and pass `&buffer`, or use `device.par_range(..)` for a range"
)]
pub trait IntoDeviceIterator {
    /// The type of the items.
    type Item;
    /// The iterator.
    type Iter: DeviceIterator<Item = Self::Item>;

    /// Makes the iterator.
    fn into_device_iter(self) -> Self::Iter;
}

#[diagnostic::do_not_recommend]
impl<I: DeviceIterator> IntoDeviceIterator for I {
    type Item = I::Item;
    type Iter = I;

    fn into_device_iter(self) -> I {
        self
    }
}
