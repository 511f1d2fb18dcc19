//! Counts how many of a chain's items fall in each bin.

use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::lanes::{self, thread_index};
use crate::iter::plumbing::scratch::{Shared, Word};
use crate::iter::plumbing::task::{Shares, THREADS, Task, shared_array};
use crate::iter::plumbing::{Parts, Yields, each, parts};
use crate::storage::Mutable;
use crate::{Buffer, DeviceData, Stream, block};

/// The most bins for which each block has counts of its own, in shared memory.
const PRIVATE_BINS: usize = 4096;

/// The type of a histogram's counts: `u32`, `u64` or `usize`.
pub trait Count: DeviceData + Copy + Default + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// Adds to a count atomically, and returns whether the sum fits.
        ///
        /// # Safety
        ///
        /// The count is valid, and is only accessed atomically.
        unsafe fn increase(count: *mut Self, amount: u32) -> bool;
    }
}

macro_rules! counts {
    ($($type:ty as $word:ty),*) => {$(
        impl Count for $type {}

        impl sealed::Sealed for $type {
            #[inline(always)]
            unsafe fn increase(count: *mut Self, amount: u32) -> bool {
                // SAFETY: the caller's contract, and the word has the count's layout.
                let old = unsafe { Word::add(count.cast::<$word>(), amount.into()) };
                size_of::<Self>() == 8 || old.checked_add(amount.into()).is_some()
            }
        }
    )*};
}

counts!(u32 as u32, u64 as u64, usize as u64);

/// Queues the work, which replaces the counts.
pub fn run<I: DeviceIterator<Item = usize>, C: Count>(
    stream: &Stream,
    chain: I,
    counts: &mut Buffer<C, impl Mutable>,
) -> Result<()> {
    stream.fill(counts, C::default())?;
    let (device, len) = (stream.device(), chain.__extent());
    let blocks = 8 * device.properties().multiprocessors as usize;
    let is_private = counts.len() <= PRIVATE_BINS && !matches!(I::__YIELDS, Yields::Many);
    let size = match is_private || device.is_cpu() {
        // A block's own counts have 32 bits.
        true => len.div_ceil(blocks).clamp(THREADS, 1 << 31).next_multiple_of(THREADS),
        false => len.div_ceil(1 << 30).max(THREADS),
    };
    let shares = Shares { len, size };
    // SAFETY: the task owns the chain.
    unsafe {
        Histogram { chain, counts: Shared::of(counts), shares, is_private }
            .launch(stream, shares.count())
    }
}

struct Histogram<'a, I, C> {
    chain: I,
    counts: Shared<'a, C>,
    shares: Shares,
    is_private: bool,
}

parts!([I: Parts, C] Histogram<'_, I, C> => chain, counts);

impl<I: DeviceIterator<Item = usize>, C: Count> Histogram<'_, I, C> {
    /// Calls `count` with the bin of each item at an index that the caller has alone.
    #[inline(always)]
    unsafe fn bins_at(&self, index: usize, mut count: impl FnMut(usize)) {
        let bins = self.counts.len();
        let checked = |bin| {
            assert!(bin < bins, "the item {bin} is not in the histogram, which has {bins} bins");
            count(bin);
        };
        // SAFETY: the caller's contract.
        unsafe { each(&self.chain, index, checked) };
    }

    /// `bin` is in range.
    #[inline(always)]
    unsafe fn add(&self, bin: usize, amount: u32) {
        // SAFETY: the caller's contract, and the counts are only accessed atomically.
        let fits = amount == 0 || unsafe { C::increase(self.counts.at(bin), amount) };
        assert!(fits, "a bin of the histogram has more items than a `u32` can count");
    }
}

impl<I: DeviceIterator<Item = usize>, C: Count> Task for Histogram<'_, I, C> {
    const NAME: &'static str = "par_histogram";

    #[inline(always)]
    unsafe fn on_device(&self) {
        let (own, indices) =
            (shared_array!(u32, PRIVATE_BINS), self.shares.of(block::index().x as usize));
        let bins = || {
            (thread_index()..if self.is_private { self.counts.len() } else { 0 }).step_by(THREADS)
        };
        // SAFETY: each thread has its own indices. The block's counts are accessed atomically between the barriers.
        unsafe {
            bins().for_each(|bin| own.add(bin).write(0));
            block::sync();
            for index in
                (indices.start.saturating_add(thread_index())..indices.end).step_by(THREADS)
            {
                self.bins_at(index, |bin| match self.is_private {
                    true => lanes::count_in_block(own.add(bin)),
                    false => self.add(bin, 1),
                });
            }
            block::sync();
            bins().for_each(|bin| self.add(bin, own.add(bin).read()));
        }
    }

    unsafe fn on_cpu(&self, block: usize) {
        let mut own = vec![0; if self.is_private { self.counts.len() } else { 0 }];
        // SAFETY: each block has its own indices.
        unsafe {
            for index in self.shares.of(block) {
                self.bins_at(
                    index,
                    |bin| if self.is_private { own[bin] += 1 } else { self.add(bin, 1) },
                );
            }
            own.into_iter().enumerate().for_each(|(bin, amount)| self.add(bin, amount));
        }
    }
}
