//! Packs the items of a chain that has any number at each index.
//!
//! An item's place depends on the numbers of those before it, and only running the closures finds those. So one kernel
//! counts the items, a scan adds up the counts, and a second kernel runs the closures again to write the items. That is
//! only right if the closures have no effects. Otherwise, and on the CPU, the first kernel keeps its items on the heap, and
//! the second moves them from there.

use std::mem::ManuallyDrop;

use super::scan;
use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::monoid::Counting;
use crate::iter::plumbing::scratch::{Scratch, Shared};
use crate::iter::plumbing::sink::{Mapped, Sink};
use crate::iter::plumbing::task::{Shares, THREADS, Task};
use crate::iter::plumbing::{Closure, Parts, each, parts};
use crate::{Buffer, DeviceSlice, Stream, thread};

/// The most shares of the indices, which bounds the scratch memory.
const MAX_SHARES: usize = 1 << 26;

/// A chain whose items have been counted.
pub struct Counted<I: DeviceIterator> {
    chain: I,
    shares: Shares,
    /// The number of items up to the end of each share.
    ends: Buffer<usize>,
    /// Each share's items, if they were kept.
    kept: Option<Scratch<Kept>>,
}

/// The address, the length and the capacity of a `Vec`, or zeros.
type Kept = [usize; 3];

impl<I: DeviceIterator<Item: Copy>> Counted<I> {
    /// Queues the counting.
    pub fn new(stream: &Stream, chain: I) -> Result<Self> {
        let (device, len) = (stream.device(), chain.__extent());
        let shares = if device.is_cpu() {
            Shares::for_cpu(device, len)
        } else {
            Shares::at_most(len, MAX_SHARES)
        };
        let count = shares.count().max(1);
        let (counts, blocks) = (Scratch::zeroed(stream, count)?, blocks(stream, count));
        let task = Count { chain, shares, counts: counts.shared() };
        let keeps = device.is_cpu() || task.call().has_effects(device, counts.region())?;
        let kept = keeps.then(|| Scratch::zeroed(stream, count)).transpose()?;
        // SAFETY: the task owns the chain, and one that has effects is not fed again.
        let chain = unsafe {
            match &kept {
                Some(kept) => {
                    let task = Keep { count: task, kept: kept.shared() };
                    task.launch(stream, blocks).map(|()| task.count.chain)
                }
                None => task.launch(stream, blocks).map(|()| task.chain),
            }
        }?;
        // SAFETY: the counts were zeroed, and the scan cannot fail.
        let ends = unsafe {
            let (counts, mut ends) =
                (counts.into_buffer(count), Scratch::uninitialised(stream, count)?);
            let sink = Mapped::new(ends.exclusive(), |[_, with]: [usize; 2]| with);
            scan::run(stream, counts.par_iter().copied(), Counting, sink)?;
            ends.into_buffer(count)
        };
        Ok(Counted { chain, shares, ends, kept })
    }

    /// A buffer of one element, which is the number of items.
    pub fn total(&self) -> Result<crate::Slice<'_, usize>> {
        self.ends.slice(self.ends.len() - 1..)
    }

    /// Frees the items that were kept, where there is to be no writing.
    pub fn discard(self, stream: &Stream) -> Result<()> {
        let Some(kept) = &self.kept else { return Ok(()) };
        let (ends, item) = (self.ends.device_slice(), std::marker::PhantomData);
        let task = Move { kept: kept.shared(), ends, sink: Closure(drop::<I::Item>), item };
        // SAFETY: the kept items are the chain's own.
        unsafe { task.launch(stream, blocks(stream, self.ends.len())) }
    }

    /// Queues the writing, whose kernel panics if the sink has no room.
    pub fn write<S: Sink<I::Item>>(self, stream: &Stream, sink: S) -> Result<()> {
        let (ends, blocks) = (self.ends.device_slice(), blocks(stream, self.ends.len()));
        // SAFETY: the chain has no effects, and so can be fed again. The kept items are its own.
        unsafe {
            match &self.kept {
                Some(kept) => {
                    Move { kept: kept.shared(), ends, sink, item: std::marker::PhantomData }
                        .launch(stream, blocks)
                }
                None => Write { chain: self.chain, shares: self.shares, ends, sink }
                    .launch(stream, blocks),
            }
        }
    }
}

fn blocks(stream: &Stream, shares: usize) -> usize {
    if stream.device().is_cpu() { shares } else { shares.div_ceil(THREADS) }
}

/// The indices in the sink of a share's items.
#[inline(always)]
fn places(ends: &[usize], share: usize) -> std::ops::Range<usize> {
    share.checked_sub(1).map_or(0, |previous| ends[previous])..ends[share]
}

/// Implements [`Task`] for a type that has a method `share`, which each thread calls for its rank if that is in range.
macro_rules! a_share_each {
    ([$($generics:tt)*] $type:ty, $name:literal, |$self:ident| $shares:expr) => {
        impl<$($generics)*> Task for $type {
            const NAME: &'static str = $name;

            #[inline(always)]
            unsafe fn on_device(&$self) {
                if thread::global_rank() < $shares {
                    // SAFETY: each thread has its own share.
                    unsafe { $self.share(thread::global_rank()) };
                }
            }

            unsafe fn on_cpu(&self, block: usize) {
                // SAFETY: each block has its own share.
                unsafe { self.share(block) };
            }
        }
    };
}

struct Count<'a, I> {
    chain: I,
    shares: Shares,
    counts: Shared<'a, usize>,
}

parts!([I: Parts] Count<'_, I> => chain, counts);
a_share_each!([I: DeviceIterator] Count<'_, I>, "par_flat_map_count", |self| self.counts.len());

impl<I: DeviceIterator> Count<'_, I> {
    #[inline(always)]
    unsafe fn share(&self, share: usize) {
        let mut count = 0usize;
        // SAFETY: the caller has this share alone.
        unsafe {
            self.shares
                .of(share)
                .for_each(|index| each(&self.chain, index, |_| count = count.wrapping_add(1)));
            self.counts.at(share).write(count);
        }
    }
}

struct Write<'a, I, S> {
    chain: I,
    shares: Shares,
    ends: DeviceSlice<'a, usize>,
    sink: S,
}

parts!([I: Parts, S: Parts] Write<'_, I, S> => chain, ends, sink);
a_share_each!([I: DeviceIterator, S: Sink<I::Item>] Write<'_, I, S>, "par_flat_map", |self| self.ends.len());

impl<I: DeviceIterator, S: Sink<I::Item>> Write<'_, I, S> {
    #[inline(always)]
    unsafe fn share(&self, share: usize) {
        const CHANGED: &str =
            "`flat_map_iter` gave another number of items when it ran again to write them";
        // SAFETY: the caller has this share alone, and each share has its own places.
        unsafe {
            let mut places = places(self.ends.elements(), share);
            self.sink.require_room(places.end);
            for index in self.shares.of(share) {
                each(&self.chain, index, |item| self.sink.put(places.next().expect(CHANGED), item));
            }
            places.is_empty().then_some(()).expect(CHANGED);
        }
    }
}

struct Keep<'a, 'k, I> {
    count: Count<'a, I>,
    kept: Shared<'k, Kept>,
}

parts!([I: Parts] Keep<'_, '_, I> => count, kept);
a_share_each!([I: DeviceIterator] Keep<'_, '_, I>, "par_flat_map_keep", |self| self.kept.len());

impl<I: DeviceIterator> Keep<'_, '_, I> {
    #[inline(always)]
    unsafe fn share(&self, share: usize) {
        let (Count { chain, shares, counts }, mut items) = (&self.count, Vec::new());
        // SAFETY: the caller has this share alone.
        unsafe {
            shares.of(share).for_each(|index| each(chain, index, |item| items.push(item)));
            counts.at(share).write(items.len());
            let mut items = ManuallyDrop::new(items);
            self.kept.at(share).cast::<*mut I::Item>().write(items.as_mut_ptr());
            self.kept
                .at(share)
                .cast::<usize>()
                .add(1)
                .cast::<[usize; 2]>()
                .write([items.len(), items.capacity()]);
        }
    }
}

struct Move<'a, T, S> {
    kept: Shared<'a, Kept>,
    ends: DeviceSlice<'a, usize>,
    sink: S,
    item: std::marker::PhantomData<fn() -> T>,
}

parts!([T, S: Parts] Move<'_, T, S> => kept, ends, sink);
a_share_each!([T: Copy, S: Sink<T>] Move<'_, T, S>, "par_flat_map_move", |self| self.kept.len());

impl<T: Copy, S: Sink<T>> Move<'_, T, S> {
    #[inline(always)]
    unsafe fn share(&self, share: usize) {
        // SAFETY: the caller has this share alone, and each share has its own places. The address is that of a `Vec` of
        // the share's items, unless its thread has failed or never ran.
        unsafe {
            let ([_, len, capacity], address) =
                (self.kept.at(share).read(), self.kept.at(share).cast::<*mut T>().read());
            let places = places(self.ends.elements(), share);
            if !address.is_null() {
                let items = Vec::from_raw_parts(address, len, capacity);
                let fitting = places.start..places.end.min(self.sink.capacity());
                fitting.zip(items).for_each(|(place, item)| self.sink.put(place, item));
            }
            // The CPU device starts no more blocks after a panic, so only the last share may have one.
            if share + 1 == self.kept.len() {
                self.sink.require_room(places.end);
            }
        }
    }
}
