//! Packs the items of a chain that has at most one at each index, in order and in a single pass.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::lanes::{self, LANES, Layout, Units, lane, thread_index, warp_index};
use crate::iter::plumbing::look_back::{LookBack, WARPS};
use crate::iter::plumbing::monoid::{Counting, PackedCounting};
use crate::iter::plumbing::sink::Sink;
use crate::iter::plumbing::task::{Shares, THREADS, Task, shared_array};
use crate::iter::plumbing::{Parts, each, parts};
use crate::kernel::params::handle::Elements;
use crate::{Stream, block, warp};

/// The indices at which a selection may start are the multiples of this.
pub const BATCH: usize = 1 << 20;

/// The most indices in a tile of the CPU device, whose items then stay in its cache.
const CPU_TILE: usize = 1 << 15;

/// Queues the selection of the items at `indices`, and writes their number to `count`. The kernel panics if the sink
/// has no room for them. Returns the chain, so that the caller can go on to its other indices.
///
/// # Safety
///
/// The chain has at most one item at each index, and has not been fed at these, which lie within its extent.
pub unsafe fn run<I, S>(
    stream: &Stream,
    chain: I,
    indices: Range<usize>,
    sink: S,
    count: Elements<'_, usize>,
) -> Result<I>
where
    I: DeviceIterator<Item: Copy>,
    S: Sink<I::Item>,
{
    assert!(indices.start.is_multiple_of(BATCH) && count.len() > 0);
    let (device, len) = (stream.device(), indices.len());
    let mut tiles = Units::new(len, Select::<I, S>::WIDE, WARPS);
    let shares = Shares { len, size: Shares::for_cpu(device, len).size.min(CPU_TILE) };
    if device.is_cpu() {
        tiles.count = shares.count().max(1);
    }
    let slots = LookBack::<Counting>::scratch(stream, tiles.count)?;
    let look_back = LookBack::new(Counting, &slots, tiles.count);
    let task =
        Select { chain, sink, count, look_back, batches: indices.start / BATCH, tiles, shares };
    // SAFETY: the caller's contract.
    unsafe { task.launch(stream, tiles.count) }.map(|()| task.chain)
}

struct Select<'a, I, S> {
    chain: I,
    sink: S,
    count: Elements<'a, usize>,
    look_back: LookBack<'a, Counting>,
    /// The first index, in batches. The compiler can then see that it is aligned for wide loads.
    batches: usize,
    tiles: Units,
    /// The tiles of the CPU device.
    shares: Shares,
}

parts!([I: Parts, S: Parts] Select<'_, I, S> => chain, sink, count, look_back);

impl<I: DeviceIterator<Item: Copy>, S: Sink<I::Item>> Select<'_, I, S> {
    /// A row has at most 128 items, so its count fits in a byte.
    const WIDE: Layout = Layout::wide(I::__STRIDE, size_of::<I::Item>(), 128, 4);

    /// The item, if there is one, at a place that the caller has alone.
    #[inline(always)]
    unsafe fn item(&self, place: usize) -> (bool, MaybeUninit<I::Item>) {
        let (index, mut found) =
            (self.batches.wrapping_mul(BATCH).wrapping_add(place), (false, MaybeUninit::uninit()));
        // SAFETY: the caller's contract.
        unsafe { each(&self.chain, index, |item| found = (true, MaybeUninit::new(item))) };
        found
    }

    /// Takes the number of a warp's items, and returns the index in the sink of the first.
    #[inline(always)]
    unsafe fn reserve(&self, tile: usize, count: usize) -> Option<usize> {
        // SAFETY: each thread calls this once.
        let start = unsafe { self.look_back.before_warp(tile, count) }?;
        let end = start.wrapping_add(count);
        self.sink.require_room(end);
        if tile + 1 == self.tiles.count && thread_index() == THREADS - 1 {
            // SAFETY: only this thread writes the count.
            unsafe { self.count.put(0, end) };
        }
        Some(start)
    }

    /// A warp packs its items in shared memory, and then copies them out with coalesced stores.
    #[inline(always)]
    unsafe fn wide_tile(&self, tile: usize) -> Option<()> {
        let (layout, staged) = (Self::WIDE, shared_array!(I::Item, THREADS * Self::WIDE.items()));
        let start = tile.wrapping_mul(WARPS).wrapping_add(warp_index()).wrapping_mul(layout.span());
        let mut items = [(false, MaybeUninit::uninit()); Layout::MAX_ITEMS];
        // Each byte counts the lane's items in one row.
        let mut counts = [0u32; Layout::MAX_ROWS / 4];
        // SAFETY: each thread has its own places. Each item gets its own place in the warp's part of `staged`, and those
        // places are the first `total`.
        unsafe {
            for (place, item) in items[..layout.items()].iter_mut().enumerate() {
                let row = place / layout.run;
                *item =
                    self.item(start.wrapping_add(layout.place(row, lane(), place % layout.run)));
                counts[row / 4] += u32::from(item.0) << (row % 4 * 8);
            }
            let (mut before, mut totals) = (counts, counts);
            for word in 0..layout.rows.div_ceil(4) {
                let with_own = lanes::scan::<_, LANES>(&PackedCounting, counts[word], LANES)?;
                before[word] = with_own.wrapping_sub(counts[word]);
                totals[word] = lanes::broadcast(with_own, LANES - 1)?;
            }
            let (staged, mut total, mut next) = (staged.add(warp_index() * layout.span()), 0, 0);
            for (place, &(is_kept, item)) in items[..layout.items()].iter().enumerate() {
                if place.is_multiple_of(layout.run) {
                    let row = place / layout.run;
                    let of_row = |words: [u32; 2]| words[row / 4] >> (row % 4 * 8) & 0xff;
                    next = of_row(before).wrapping_add(total);
                    total = of_row(totals).wrapping_add(total);
                }
                if is_kept {
                    staged.add(next as usize).write(item.assume_init());
                }
                next = next.wrapping_add(is_kept.into());
            }
            let first = self.reserve(tile, total as usize)?;
            for place in (lane() as u32..total).step_by(LANES) {
                self.sink
                    .put(first.wrapping_add(place as usize), staged.add(place as usize).read());
            }
        }
        Some(())
    }

    #[inline(always)]
    unsafe fn narrow_tile(&self, tile: usize) -> Option<()> {
        let place = self.tiles.narrow_start(tile, Self::WIDE, WARPS).wrapping_add(thread_index());
        // SAFETY: each thread has its own place, and each item gets its own index.
        unsafe {
            let (is_kept, item) = if place < self.tiles.len {
                self.item(place)
            } else {
                (false, MaybeUninit::uninit())
            };
            let kept = warp::ballot(is_kept);
            let first = self.reserve(tile, kept.count_ones() as usize)?;
            if is_kept {
                let rank = (kept & warp::lanes_below()).count_ones() as usize;
                self.sink.put(first.wrapping_add(rank), item.assume_init());
            }
        }
        Some(())
    }
}

impl<I: DeviceIterator<Item: Copy>, S: Sink<I::Item>> Task for Select<'_, I, S> {
    const NAME: &'static str = "par_filter";

    #[inline(always)]
    unsafe fn on_device(&self) {
        let tile = block::index().x as usize;
        // SAFETY: each block has one tile.
        unsafe {
            if const { Self::WIDE.items() > 1 } && tile < self.tiles.wide {
                self.wide_tile(tile)
            } else {
                self.narrow_tile(tile)
            }
        };
    }

    unsafe fn on_cpu(&self, tile: usize) {
        let (places, first) = (self.shares.of(tile), self.batches * BATCH);
        let mut items = Vec::with_capacity(places.len());
        // SAFETY: each tile has its own places, calls the look-back once, and gets its own indices from that.
        unsafe {
            places.for_each(|place| each(&self.chain, first + place, |item| items.push(item)));
            let mut start = [items.len()];
            self.look_back.before_warps_on_cpu(tile, &mut start);
            let indices = start[0]..start[0] + items.len();
            self.sink.require_room(indices.end);
            if tile + 1 == self.tiles.count {
                self.count.put(0, indices.end);
            }
            indices.zip(items).for_each(|(index, item)| self.sink.put(index, item));
        }
    }
}
