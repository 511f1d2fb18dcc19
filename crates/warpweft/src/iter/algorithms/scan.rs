//! Gives a sink, for each index of a chain, the combined value of the items before it and of those up to it.

use std::mem::MaybeUninit;

use crate::error::Result;
use crate::iter::IndexedDeviceIterator;
use crate::iter::plumbing::lanes::{self, LANES, Layout, Units, lane, warp_index};
use crate::iter::plumbing::look_back::{LookBack, WARPS};
use crate::iter::plumbing::monoid::Monoid;
use crate::iter::plumbing::sink::Sink;
use crate::iter::plumbing::task::Task;
use crate::iter::plumbing::{Parts, parts};
use crate::{Stream, block};

/// The values before an item, and with it.
pub type Prefixes<T> = [T; 2];

/// Queues the scan. The sink has room for each index.
pub fn run<I, M, S>(stream: &Stream, chain: I, monoid: M, sink: S) -> Result<()>
where
    I: IndexedDeviceIterator<Item = M::Value>,
    M: Monoid<Value: Copy>,
    S: Sink<Prefixes<M::Value>>,
{
    assert!(sink.capacity() >= chain.len(), "the caller has room for the results");
    let tiles = Units::new(chain.len(), Scan::<I, M, S>::WIDE, WARPS);
    let slots = LookBack::<M>::scratch(stream, tiles.count)?;
    let task = Scan { chain, sink, look_back: LookBack::new(monoid, &slots, tiles.count), tiles };
    // SAFETY: the task owns the chain.
    unsafe { task.launch(stream, tiles.count) }
}

struct Scan<'a, I, M, S> {
    chain: I,
    sink: S,
    look_back: LookBack<'a, M>,
    tiles: Units,
}

parts!([I: Parts, M: Monoid, S: Parts] Scan<'_, I, M, S> => chain, sink, look_back);

impl<I, M, S> Scan<'_, I, M, S>
where
    I: IndexedDeviceIterator<Item = M::Value>,
    M: Monoid<Value: Copy>,
    S: Sink<Prefixes<M::Value>>,
{
    const WIDE: Layout = Layout::wide(I::__STRIDE, size_of::<M::Value>(), 128, 16);

    /// A tile's layout and first index.
    #[inline(always)]
    fn place<const IS_WIDE: bool>(&self, tile: usize) -> (Layout, usize) {
        match IS_WIDE {
            true => (Self::WIDE, tile.wrapping_mul(WARPS * Self::WIDE.span())),
            false => (Layout::NARROW, self.tiles.narrow_start(tile, Self::WIDE, WARPS)),
        }
    }

    /// The item at an index that the caller has alone, or the identity past the end of a narrow tile.
    #[inline(always)]
    unsafe fn item<const IS_WIDE: bool>(&self, index: usize) -> M::Value {
        match IS_WIDE || index < self.tiles.len {
            // SAFETY: the caller's contract.
            true => unsafe { self.chain.__get(index) },
            false => self.look_back.monoid.identity(),
        }
    }

    /// Gives the sink the prefixes of a run of items, which starts at an index that the caller has alone.
    #[inline(always)]
    unsafe fn put_run<const IS_WIDE: bool>(
        &self,
        start: usize,
        mut before: M::Value,
        run: impl Iterator<Item = M::Value>,
    ) {
        if IS_WIDE || start < self.tiles.len {
            for (place, item) in run.enumerate() {
                let with = self.look_back.monoid.combine(before, item);
                // SAFETY: the caller's contract.
                unsafe { self.sink.put(start.wrapping_add(place), [before, with]) };
                before = with;
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<const IS_WIDE: bool>(&self, tile: usize) -> Option<()> {
        let (monoid, (layout, start)) = (&self.look_back.monoid, self.place::<IS_WIDE>(tile));
        let start = start.wrapping_add(warp_index() * layout.span());
        let index = |row, item| start.wrapping_add(layout.place(row, lane(), item));
        let mut items = [MaybeUninit::<M::Value>::uninit(); Layout::MAX_ITEMS];
        let mut starts = [MaybeUninit::uninit(); Layout::MAX_ROWS];
        // SAFETY: each thread has its own indices, reads only the items and starts that it has written, and calls the
        // look-back once.
        unsafe {
            for (place, item) in items[..layout.items()].iter_mut().enumerate() {
                item.write(self.item::<IS_WIDE>(index(place / layout.run, place % layout.run)));
            }
            let run = |row: usize| (0..layout.run).map(move |item| row * layout.run + item);
            let run = |row| run(row).map(|place| items[place].assume_init());
            let mut total = monoid.identity();
            for (row, start) in starts[..layout.rows].iter_mut().enumerate() {
                let own = run(row).fold(monoid.identity(), |all, item| monoid.combine(all, item));
                let with_own = lanes::scan::<M, LANES>(monoid, own, LANES)?;
                start.write(monoid.combine(total, lanes::previous(monoid, with_own)?));
                total = monoid.combine(total, lanes::broadcast(with_own, LANES - 1)?);
            }
            let before = self.look_back.before_warp(tile, total)?;
            for (row, start) in starts[..layout.rows].iter().enumerate() {
                self.put_run::<IS_WIDE>(
                    index(row, 0),
                    monoid.combine(before, start.assume_init()),
                    run(row),
                );
            }
        }
        Some(())
    }

    /// The twin of [`tile`](Self::tile).
    unsafe fn tile_on_cpu<const IS_WIDE: bool>(&self, tile: usize) {
        let (monoid, (layout, start)) = (&self.look_back.monoid, self.place::<IS_WIDE>(tile));
        let indices = (0..WARPS * layout.span()).map(|place| start.wrapping_add(place));
        // SAFETY: each tile has its own indices.
        let items = Vec::from_iter(indices.map(|index| unsafe { self.item::<IS_WIDE>(index) }));
        let fold = |run: &[M::Value]| {
            run.iter().fold(monoid.identity(), |all, &item| monoid.combine(all, item))
        };
        // SAFETY: as above, and each tile calls the look-back once.
        unsafe {
            if const { M::IS_EXACT } {
                let mut total = [fold(&items)];
                self.look_back.before_warps_on_cpu(tile, &mut total);
                let items = items.into_iter().take(self.tiles.len - start);
                return self.put_run::<IS_WIDE>(start, total[0], items);
            }
            let mut starts = Vec::from_iter(items.chunks(layout.run).map(fold));
            let mut totals = [monoid.identity(); WARPS];
            for (row, runs) in starts.chunks_mut(LANES).enumerate() {
                lanes::scan_on_cpu(monoid, runs);
                let (total, of_row) = (&mut totals[row / layout.rows], runs[LANES - 1]);
                for lane in (0..LANES).rev() {
                    runs[lane] = monoid.combine(*total, lanes::previous_on_cpu(monoid, runs, lane));
                }
                *total = monoid.combine(*total, of_row);
            }
            self.look_back.before_warps_on_cpu(tile, &mut totals);
            for (place, run) in items.chunks(layout.run).enumerate() {
                let before = monoid.combine(totals[place / (LANES * layout.rows)], starts[place]);
                self.put_run::<IS_WIDE>(
                    start.wrapping_add(place * layout.run),
                    before,
                    run.iter().copied(),
                );
            }
        }
    }
}

impl<I, M, S> Task for Scan<'_, I, M, S>
where
    I: IndexedDeviceIterator<Item = M::Value>,
    M: Monoid<Value: Copy>,
    S: Sink<Prefixes<M::Value>>,
{
    const NAME: &'static str = "par_scan";

    #[inline(always)]
    unsafe fn on_device(&self) {
        let tile = block::index().x as usize;
        // SAFETY: each block has one tile.
        unsafe {
            if const { Self::WIDE.items() > 1 } && tile < self.tiles.wide {
                self.tile::<true>(tile)
            } else {
                self.tile::<false>(tile)
            }
        };
    }

    unsafe fn on_cpu(&self, tile: usize) {
        // SAFETY: each block has one tile.
        unsafe {
            if tile < self.tiles.wide {
                self.tile_on_cpu::<true>(tile)
            } else {
                self.tile_on_cpu::<false>(tile)
            }
        }
    }
}
