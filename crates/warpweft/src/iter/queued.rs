//! The ends that write to a buffer, and never wait.

use std::cmp::Ordering;
use std::iter::{Sum, empty, once};

use super::algorithms::expand::Counted;
use super::algorithms::segments::{self, Step};
use super::algorithms::sort::digits;
use super::algorithms::{each, histogram, reduce, scan, search, select};
use super::plumbing::monoid::{Counting, Operation, Optional};
use super::plumbing::sink::Mapped;
use super::plumbing::{Closure, Yields};
use super::{Count, DeviceItem, DeviceIterator, IndexedDeviceIterator, Position};
use crate::error::{Result, ensure};
use crate::kernel::params::handle::Elements;
use crate::storage::Mutable;
use crate::{Buffer, DeviceData, Stream};

/// A chain and the stream for its end, from [`DeviceIterator::on`].
///
/// Each method queues the work of the [`DeviceIterator`] or [`IndexedDeviceIterator`] method that it is named for, and returns
/// without waiting. So it can be [captured](crate::Device::capture) in a graph. A single result goes to a buffer of one
/// element. As for a kernel, a panic is the error of the next wait, and of every read of what the chain could write.
///
/// ```
/// # use warpweft::prelude::*;
/// # let device = Device::best()?;
/// let (mut x, mut total) = (device.upload(&[1, 2, 3])?, device.zeroed::<i32>(1)?);
/// let step = device.capture(|stream| {
///     x.par_iter_mut().on(stream).for_each(|x| *x *= 2)?;
///     x.par_iter().on(stream).sum_into(&mut total)
/// })?;
/// step.launch(&device)?;
/// step.launch(&device)?;
/// assert_eq!(total.to_vec()?, [24]);
/// # Ok::<(), warpweft::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Queued<I> {
    pub(super) chain: I,
    pub(super) stream: Stream,
}

pub(super) fn zero<S: Sum>() -> S {
    empty::<S>().sum()
}

#[inline(always)]
pub(super) fn add<S: Sum>(left: S, right: S) -> S {
    once(left).chain(once(right)).sum()
}

/// A handle to an output, which must have `len` elements.
pub(super) fn output<T: DeviceData>(
    buffer: &mut Buffer<T, impl Mutable>,
    len: usize,
) -> Result<Elements<'_, T>> {
    ensure!(
        buffer.len() == len,
        InvalidInput,
        "the output has {} elements, and should have {len}",
        buffer.len()
    );
    Ok(buffer.exclusive())
}

/// Whether a key is small enough to be worth passing between threads as bits, if it [is plain](is_plain).
const fn can_travel<K>() -> bool {
    !std::mem::needs_drop::<K>() && size_of::<K>() <= size_of::<usize>()
}

/// Whether a key certainly points at nothing of its own thread's.
#[inline(always)]
fn is_plain<K>() -> bool {
    size_of::<K>() < size_of::<usize>() || digits::is_integer::<K>()
}

impl<I: DeviceIterator> Queued<I> {
    fn checked(self) -> Result<(I, Stream)> {
        self.stream.device().require_own("the iterator", &self.chain.__device()?)?;
        Ok((self.chain, self.stream))
    }

    /// Queues [`for_each`](DeviceIterator::for_each).
    pub fn for_each(self, action: impl Fn(I::Item) + Sync) -> Result<()> {
        let (chain, stream) = self.checked()?;
        // SAFETY: a closure ignores indices.
        unsafe { each::run(&stream, chain, Closure(action), None) }
    }

    /// Stores the items at the start of `out`, and their number in `count`. The kernel panics if `out` has no room for them.
    /// It is [`collect`](DeviceIterator::collect) for a chain whose length is not known.
    pub fn pack_into(
        self,
        out: &mut Buffer<I::Item, impl Mutable>,
        count: &mut Buffer<usize, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        let (chain, stream) = self.checked()?;
        stream.device().require_own("the output", out.device())?;
        output(count, 1)?;
        if const { matches!(I::__YIELDS, Yields::Many) } {
            let counted = Counted::new(&stream, chain)?;
            let copied = stream.copy(&counted.total()?, count);
            counted.write(&stream, out.exclusive(), Some(count.region())).and(copied)
        } else {
            let indices = 0..chain.__extent();
            // SAFETY: the chain is new, and has at most one item at each index.
            unsafe { select::run(&stream, chain, indices, out.exclusive(), count.exclusive()) }
                .map(drop)
        }
    }

    /// Queues [`count`](DeviceIterator::count).
    pub fn count_into(self, out: &mut Buffer<usize, impl Mutable>) -> Result<()> {
        let (chain, stream) = self.checked()?;
        reduce::run(&stream, chain.map(|_| 1), Counting, output(out, 1)?)
    }

    /// Queues [`sum`](DeviceIterator::sum).
    pub fn sum_into<S: DeviceItem + Sum<I::Item> + Sum<S>>(
        self,
        out: &mut Buffer<S, impl Mutable>,
    ) -> Result<()> {
        self.chain.map(|item| once(item).sum::<S>()).on(&self.stream).reduce_into(zero, add, out)
    }

    /// Queues [`reduce`](DeviceIterator::reduce).
    pub fn reduce_into(
        self,
        identity: impl Fn() -> I::Item + Sync,
        op: impl Fn(I::Item, I::Item) -> I::Item + Sync,
        out: &mut Buffer<I::Item, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        let (chain, stream) = self.checked()?;
        reduce::run(&stream, chain, Operation::new(identity, op), output(out, 1)?)
    }

    /// Queues [`reduce_with`](DeviceIterator::reduce_with).
    pub fn reduce_with_into(
        self,
        op: impl Fn(I::Item, I::Item) -> I::Item + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        let (chain, stream) = self.checked()?;
        reduce::run(&stream, chain.map(Some), Optional::<_, _, false>::new(op), output(out, 1)?)
    }

    /// Queues [`min_by`](DeviceIterator::min_by). For `min`, pass `Ord::cmp`.
    pub fn min_by_into(
        self,
        compare: impl Fn(&I::Item, &I::Item) -> Ordering + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        self.extreme::<false, false, _>(|item| item, compare, |item| item, out)
    }

    /// Queues [`max_by`](DeviceIterator::max_by). For `max`, pass `Ord::cmp`.
    pub fn max_by_into(
        self,
        compare: impl Fn(&I::Item, &I::Item) -> Ordering + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        self.extreme::<true, false, _>(|item| item, compare, |item| item, out)
    }

    /// Queues [`min_by_key`](DeviceIterator::min_by_key).
    pub fn min_by_key_into<K: Ord + Send>(
        self,
        key: impl Fn(&I::Item) -> K + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        self.extreme_by_key::<false, K>(key, out)
    }

    /// Queues [`max_by_key`](DeviceIterator::max_by_key).
    pub fn max_by_key_into<K: Ord + Send>(
        self,
        key: impl Fn(&I::Item) -> K + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        self.extreme_by_key::<true, K>(key, out)
    }

    fn extreme_by_key<const IS_MAX: bool, K: Ord>(
        self,
        key: impl Fn(&I::Item) -> K + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        if const { can_travel::<K>() } && is_plain::<K>() {
            self.extreme::<IS_MAX, true, _>(
                // A dev build has this kernel for any such key, so the compiler must see that a pointer gets no further.
                move |item| if is_plain::<K>() { (key(&item), item) } else { unreachable!() },
                |a, b| a.0.cmp(&b.0),
                |(_, item)| item,
                out,
            )
        } else {
            self.extreme::<IS_MAX, true, _>(
                |item| item,
                move |a, b| key(a).cmp(&key(b)),
                |item| item,
                out,
            )
        }
    }

    /// Compares the items in the form that `wrap` gives them. Unless the order is known to be total, the grouping may matter.
    pub(super) fn extreme<const IS_MAX: bool, const IS_TOTAL: bool, T>(
        self,
        wrap: impl Fn(I::Item) -> T + Sync,
        compare: impl Fn(&T, &T) -> Ordering + Sync,
        unwrap: impl Fn(T) -> I::Item + Sync,
        out: &mut Buffer<Option<I::Item>, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        let (chain, stream) = self.checked()?;
        let better = move |a, b| if compare(&a, &b).is_gt() == IS_MAX { a } else { b };
        let sink = Mapped::new(output(out, 1)?, move |best: Option<T>| best.map(&unwrap));
        reduce::run(
            &stream,
            chain.map(move |item| Some(wrap(item))),
            Optional::<_, _, IS_TOTAL>::new(better),
            sink,
        )
    }

    /// Queues [`any`](DeviceIterator::any).
    pub fn any_into(
        self,
        test: impl Fn(I::Item) -> bool + Sync,
        out: &mut Buffer<bool, impl Mutable>,
    ) -> Result<()> {
        self.whether::<true>(test, out)
    }

    /// Queues [`all`](DeviceIterator::all).
    pub fn all_into(
        self,
        test: impl Fn(I::Item) -> bool + Sync,
        out: &mut Buffer<bool, impl Mutable>,
    ) -> Result<()> {
        self.whether::<false>(test, out)
    }

    /// Writes `SOUGHT` if `test` gives that for any item, and otherwise its opposite.
    fn whether<const SOUGHT: bool>(
        self,
        test: impl Fn(I::Item) -> bool + Sync,
        out: &mut Buffer<bool, impl Mutable>,
    ) -> Result<()> {
        let (chain, stream) = self.checked()?;
        let sink = Mapped::new(output(out, 1)?, |found: Option<()>| found.is_some() == SOUGHT);
        search::first(
            &stream,
            chain.filter_map(move |item| (test(item) == SOUGHT).then_some(())),
            sink,
        )
    }

    /// Finds the first item. After a `filter`, that is [`find_first`](DeviceIterator::find_first).
    pub fn first_into(self, out: &mut Buffer<Option<I::Item>, impl Mutable>) -> Result<()>
    where
        I::Item: DeviceItem,
    {
        let (chain, stream) = self.checked()?;
        search::first(&stream, chain, output(out, 1)?)
    }

    /// Queues [`histogram`](DeviceIterator::histogram), with a bin for each element of `counts`, which it replaces.
    pub fn histogram_into<C: Count>(self, counts: &mut Buffer<C, impl Mutable>) -> Result<()>
    where
        I::Item: Position,
    {
        let (chain, stream) = self.checked()?;
        histogram::run(&stream, chain.map(Position::position), counts)
    }
}

impl<I: IndexedDeviceIterator<Item: DeviceItem>> Queued<I> {
    /// Queues [`collect`](DeviceIterator::collect). `out` must have an element for each item.
    pub fn collect_into(self, out: &mut Buffer<I::Item, impl Mutable>) -> Result<()> {
        let (chain, stream) = self.checked()?;
        let sink = output(out, chain.len())?;
        // SAFETY: the sink has room for the one item at each index.
        unsafe { each::run(&stream, chain, sink, None) }
    }

    /// Queues [`inclusive_scan`](IndexedDeviceIterator::inclusive_scan). `out` must have an element for each item.
    pub fn inclusive_scan_into(
        self,
        identity: impl Fn() -> I::Item + Sync,
        op: impl Fn(I::Item, I::Item) -> I::Item + Sync,
        out: &mut Buffer<I::Item, impl Mutable>,
    ) -> Result<()> {
        let (chain, stream) = self.checked()?;
        let sink = Mapped::new(output(out, chain.len())?, |[_, with]: [I::Item; 2]| with);
        scan::run(&stream, chain, Operation::new(identity, op), sink)
    }

    /// Queues [`exclusive_scan`](IndexedDeviceIterator::exclusive_scan). `out` must have an element for each item.
    pub fn exclusive_scan_into(
        self,
        identity: impl Fn() -> I::Item + Sync,
        op: impl Fn(I::Item, I::Item) -> I::Item + Sync,
        out: &mut Buffer<I::Item, impl Mutable>,
    ) -> Result<()> {
        let (chain, stream) = self.checked()?;
        let sink = Mapped::new(output(out, chain.len())?, |[before, _]: [I::Item; 2]| before);
        scan::run(&stream, chain, Operation::new(identity, op), sink)
    }

    /// Queues [`count_by_key`](DeviceIterator::count_by_key), as [`reduce_by_key_into`](Self::reduce_by_key_into) does.
    pub fn count_by_key_into(
        self,
        keys: &mut Buffer<I::Item, impl Mutable>,
        lengths: &mut Buffer<usize, impl Mutable>,
        count: &mut Buffer<usize, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: PartialEq,
    {
        self.chain.map(|key| (key, 1)).on(&self.stream).reduce_by_key_into(
            usize::wrapping_add,
            keys,
            lengths,
            count,
        )
    }

    /// Queues [`unique`](DeviceIterator::unique). The items go to the start of `out`, and their number to `count`. The kernel
    /// panics if there is no room for them.
    pub fn unique_into(
        self,
        out: &mut Buffer<I::Item, impl Mutable>,
        count: &mut Buffer<usize, impl Mutable>,
    ) -> Result<()>
    where
        I::Item: PartialEq,
    {
        let (chain, stream) = self.checked()?;
        let sink = Mapped::new(out.exclusive(), |(key, ())| key);
        segments::reduce(&stream, chain.map(|key| (key, ())), |(), ()| (), sink, output(count, 1)?)
    }
}

impl<I: IndexedDeviceIterator<Item = (K, V)>, K: DeviceItem, V: DeviceItem> Queued<I> {
    /// Queues [`unzip`](DeviceIterator::unzip). Each output must have an element for each pair.
    pub fn unzip_into(
        self,
        first: &mut Buffer<K, impl Mutable>,
        second: &mut Buffer<V, impl Mutable>,
    ) -> Result<()> {
        let (chain, stream) = self.checked()?;
        let sink = (output(first, chain.len())?, output(second, chain.len())?);
        // SAFETY: the sink has room for the one item at each index.
        unsafe { each::run(&stream, chain, sink, None) }
    }

    /// Queues [`inclusive_scan_by_key`](IndexedDeviceIterator::inclusive_scan_by_key). `out` must have an element for each pair.
    pub fn inclusive_scan_by_key_into(
        self,
        op: impl Fn(V, V) -> V + Sync,
        out: &mut Buffer<V, impl Mutable>,
    ) -> Result<()>
    where
        K: PartialEq,
    {
        let (chain, stream) = self.checked()?;
        let sink = Mapped::new(output(out, chain.len())?, |step: Step<K, V>| step.with.1);
        segments::scan(&stream, chain, op, sink)
    }

    /// Queues [`exclusive_scan_by_key`](IndexedDeviceIterator::exclusive_scan_by_key). `out` must have an element for each pair.
    pub fn exclusive_scan_by_key_into(
        self,
        identity: impl Fn() -> V + Sync,
        op: impl Fn(V, V) -> V + Sync,
        out: &mut Buffer<V, impl Mutable>,
    ) -> Result<()>
    where
        K: PartialEq,
    {
        let (chain, stream) = self.checked()?;
        let sink = Mapped::new(output(out, chain.len())?, move |step: Step<K, V>| {
            step.before.unwrap_or_else(&identity)
        });
        segments::scan(&stream, chain, op, sink)
    }

    /// Queues [`reduce_by_key`](DeviceIterator::reduce_by_key). The results go to the starts of `keys` and `values`, and their
    /// number to `count`. The kernel panics if there is no room for them.
    pub fn reduce_by_key_into(
        self,
        op: impl Fn(V, V) -> V + Sync,
        keys: &mut Buffer<K, impl Mutable>,
        values: &mut Buffer<V, impl Mutable>,
        count: &mut Buffer<usize, impl Mutable>,
    ) -> Result<()>
    where
        K: PartialEq,
    {
        let (chain, stream) = self.checked()?;
        segments::reduce(
            &stream,
            chain,
            op,
            (keys.exclusive(), values.exclusive()),
            output(count, 1)?,
        )
    }
}
