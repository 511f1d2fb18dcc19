//! Combines a chain's items in order, in one kernel.
//!
//! Each warp folds a range of consecutive [units](Units), and each block folds its warps. The block that finishes last
//! combines the blocks' values. The grouping depends only on the chain's type and length.

use std::ops::Range;

use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::lanes::{self, LANES, Layout, Units, lane, thread_index, warp_index};
use crate::iter::plumbing::monoid::{Monoid, fold, require_small};
use crate::iter::plumbing::scratch::{Scratch, Shared, is_last_block};
use crate::iter::plumbing::sink::Sink;
use crate::iter::plumbing::task::{Shares, THREADS, Task, WARPS, shared_array};
use crate::iter::plumbing::{Parts, parts};
use crate::{Stream, block, hint};

/// The most blocks in a launch, which is about as many as a large GPU runs at once.
pub const MAX_BLOCKS: usize = 1024;

/// The most indices that are too few to give each of the CPU's cores a block.
const FEW: usize = 1 << 13;

/// Whether the CPU device first computes each index's value on its own, and then combines those as a GPU would.
const fn is_spread(units: Units) -> bool {
    matches!(units.len, 2..=FEW)
}

/// Queues the reduction, whose result goes to the sink's first index.
pub fn run<I, M, S>(stream: &Stream, chain: I, monoid: M, sink: S) -> Result<()>
where
    I: DeviceIterator<Item = M::Value>,
    M: Monoid,
    S: Sink<M::Value>,
{
    let units = Units::new(chain.__extent(), Reduce::<I, M, S>::WIDE, 1);
    let warps = Shares::at_most(units.count, MAX_BLOCKS * WARPS);
    let (values, blocks) = match stream.device().is_cpu() && is_spread(units) {
        true => (
            units.len,
            Shares::at_most(units.len, 4 * stream.device().properties().multiprocessors as usize)
                .count(),
        ),
        false => [warps.count().div_ceil(WARPS); 2].into(),
    };
    let memory = Memory::new(stream, values)?;
    let task = Reduce { chain, totals: memory.totals(monoid, sink), units, warps };
    // SAFETY: the task owns the chain.
    unsafe { task.launch(stream, blocks) }
}

struct Reduce<'a, I, M: Monoid, S> {
    chain: I,
    totals: Totals<'a, M, S>,
    units: Units,
    /// The units of each warp.
    warps: Shares,
}

parts!([I: Parts, M: Monoid, S: Parts] Reduce<'_, I, M, S> => chain, totals);

impl<I: DeviceIterator<Item = M::Value>, M: Monoid, S> Reduce<'_, I, M, S> {
    const WIDE: Layout = Layout::wide(I::__STRIDE, size_of::<M::Value>() / 4, 64, 16);

    /// A warp's wide units and its narrow ones.
    #[inline(always)]
    fn units_of(&self, warp: usize) -> [Range<usize>; 2] {
        let Range { start, end } = self.warps.of(warp);
        [start..end.min(self.units.wide), start.max(self.units.wide)..end]
    }

    /// Folds a lane's run in a wide unit.
    #[inline(always)]
    unsafe fn run(&self, unit: usize, row: usize, lane: usize) -> M::Value {
        let (monoid, start) = (&self.totals.monoid, unit.wrapping_mul(Self::WIDE.span()));
        let mut value = monoid.identity();
        for item in 0..Self::WIDE.run {
            let index = start.wrapping_add(Self::WIDE.place(row, lane, item));
            // SAFETY: a wide unit is whole, and the caller has this run alone.
            value = unsafe { fold(&self.chain, index, monoid, value) };
        }
        value
    }

    /// Folds a lane's index in a narrow unit.
    #[inline(always)]
    unsafe fn single(&self, unit: usize, lane: usize) -> M::Value {
        let (monoid, start) = (&self.totals.monoid, self.units.narrow_start(unit, Self::WIDE, 1));
        match lane < self.units.len.wrapping_sub(start) {
            // SAFETY: the caller has this index alone.
            true => unsafe {
                fold(&self.chain, start.wrapping_add(lane), monoid, monoid.identity())
            },
            false => monoid.identity(),
        }
    }

    /// The value of a warp's units, in its first lane.
    #[inline(always)]
    unsafe fn of_warp(&self, warp: usize) -> M::Value {
        let (monoid, [wide, narrow]) = (&self.totals.monoid, self.units_of(warp));
        let append = |value, part| {
            let part = lanes::reduce(monoid, part);
            if lane() == 0 { monoid.combine(value, part) } else { value }
        };
        let mut value = monoid.identity();
        if const { Self::WIDE.items() > 1 } {
            for unit in wide {
                hint::unroll::<1>();
                let mut runs = [const { std::mem::MaybeUninit::uninit() }; Layout::MAX_ROWS];
                for (row, run) in runs[..Self::WIDE.rows].iter_mut().enumerate() {
                    // SAFETY: the caller has this warp's units alone.
                    run.write(unsafe { self.run(unit, row, lane()) });
                }
                for run in &runs[..Self::WIDE.rows] {
                    // SAFETY: each run was written, and is read once.
                    value = append(value, unsafe { run.assume_init_read() });
                }
            }
        }
        for unit in narrow {
            hint::unroll::<1>();
            // SAFETY: as above.
            value = append(value, unsafe { self.single(unit, lane()) });
        }
        value
    }

    /// Runs a block of a [spread](is_spread) reduction. Each warp would have one narrow unit, and each thread of the last block at most one value.
    unsafe fn spread_on_cpu(&self, block: usize)
    where
        S: Sink<M::Value>,
    {
        let (Totals { monoid, sink, values, done, .. }, len) = (&self.totals, self.units.len);
        let blocks = crate::grid::size().x as usize;
        // SAFETY: each block has its own indices, and the last reads each value once.
        unsafe {
            for index in Shares::at_most(len, blocks).of(block) {
                values.at(index).write(fold(&self.chain, index, monoid, monoid.identity()));
            }
            if !is_last_block(done.at(0), blocks) {
                return;
            }
            let of_unit = |unit: usize| match unit < self.units.count {
                true => {
                    let of_lane = |lane| match unit * LANES + lane {
                        index if index < len => values.at(index).read(),
                        _ => monoid.identity(),
                    };
                    monoid.combine(monoid.identity(), lanes::reduce_on_cpu(monoid, of_lane))
                }
                false => monoid.identity(),
            };
            let of_block = |block: usize| match block < len.div_ceil(THREADS) {
                true => monoid.combine(
                    monoid.identity(),
                    fold_warps(monoid, |warp| of_unit(block * WARPS + warp)),
                ),
                false => monoid.identity(),
            };
            sink.put(
                0,
                fold_warps(monoid, |warp| {
                    lanes::reduce_on_cpu(monoid, |lane| of_block(warp * LANES + lane))
                }),
            );
        }
    }

    /// The twin of [`of_warp`](Self::of_warp).
    unsafe fn of_warp_on_cpu(&self, warp: usize) -> M::Value {
        let (monoid, [wide, narrow]) = (&self.totals.monoid, self.units_of(warp));
        let mut value = monoid.identity();
        if const { M::IS_EXACT } {
            let start = |unit: usize| match unit < self.units.wide {
                true => unit * Self::WIDE.span(),
                false => self.units.narrow_start(unit, Self::WIDE, 1),
            };
            let units = self.warps.of(warp);
            let end = if units.end == self.units.count { self.units.len } else { start(units.end) };
            let indices = if units.is_empty() { 0..0 } else { start(units.start)..end };
            // SAFETY: the caller has this warp's units alone.
            return indices
                .fold(value, |value, index| unsafe { fold(&self.chain, index, monoid, value) });
        }
        for unit in wide {
            for row in 0..Self::WIDE.rows {
                // SAFETY: as above.
                let run = |lane| unsafe { self.run(unit, row, lane) };
                value = monoid.combine(value, lanes::reduce_on_cpu(monoid, run));
            }
        }
        for unit in narrow {
            // SAFETY: as above.
            let single = |lane| unsafe { self.single(unit, lane) };
            value = monoid.combine(value, lanes::reduce_on_cpu(monoid, single));
        }
        value
    }
}

impl<I, M, S> Task for Reduce<'_, I, M, S>
where
    I: DeviceIterator<Item = M::Value>,
    M: Monoid,
    S: Sink<M::Value>,
{
    const NAME: &'static str = "par_reduce";

    #[inline(always)]
    unsafe fn on_device(&self) {
        let warp = block::index().x as usize * WARPS + warp_index();
        // SAFETY: each warp has its own units, and every thread goes on to the totals.
        unsafe { self.totals.add_warp(self.of_warp(warp)) };
    }

    unsafe fn on_cpu(&self, block: usize) {
        // SAFETY: each block has its own warps' units.
        unsafe {
            if is_spread(self.units) {
                return self.spread_on_cpu(block);
            }
            let value =
                fold_warps(&self.totals.monoid, |warp| self.of_warp_on_cpu(block * WARPS + warp));
            self.totals.add_block_on_cpu(block, value);
        }
    }
}

#[inline(always)]
fn fold_warps<M: Monoid>(monoid: &M, mut value: impl FnMut(usize) -> M::Value) -> M::Value {
    let first = value(0);
    (1..WARPS).fold(first, |all, warp| monoid.combine(all, value(warp)))
}

/// The scratch memory of [`Totals`].
pub struct Memory<T> {
    pub blocks: usize,
    values: Scratch<T>,
    done: Scratch<u32>,
}

impl<T> Memory<T> {
    pub fn new(stream: &Stream, blocks: usize) -> Result<Self> {
        let (values, done) = (Scratch::uninitialised(stream, blocks)?, Scratch::zeroed(stream, 1)?);
        Ok(Memory { blocks, values, done })
    }

    pub fn totals<M: Monoid<Value = T>, S: Sink<T>>(&self, monoid: M, sink: S) -> Totals<'_, M, S> {
        const { assert!(!std::mem::needs_drop::<T>()) };
        const { require_small::<T>() };
        assert!(sink.capacity() > 0, "the caller has room for a result");
        let threads = Shares::at_most(self.blocks, THREADS);
        Totals { monoid, sink, values: self.values.shared(), done: self.done.shared(), threads }
    }
}

/// Combines a value from each of a launch's warps, in order, and gives the result to a sink.
pub struct Totals<'a, M: Monoid, S> {
    pub monoid: M,
    sink: S,
    /// The value of each block.
    values: Shared<'a, M::Value>,
    done: Shared<'a, u32>,
    /// The blocks whose values each thread of the last block combines.
    threads: Shares,
}

parts!([M: Monoid, S: Parts] Totals<'_, M, S> => monoid, sink, values, done);

impl<M: Monoid, S: Sink<M::Value>> Totals<'_, M, S> {
    /// Adds the value that the warp's first lane has.
    ///
    /// # Safety
    ///
    /// Each thread of the launch calls this once.
    #[inline(always)]
    pub unsafe fn add_warp(&self, mut value: M::Value) -> Option<()> {
        let (of_warps, is_last) = (shared_array!(M::Value, WARPS), shared_array!(bool, 1));
        // The last block goes round again, with the values of all the blocks.
        for is_final in [false, true] {
            hint::unroll::<1>();
            // SAFETY: a barrier lies between each write and the reads of other threads, and finds any writer that has
            // ended. Each value is read once.
            unsafe {
                if lane() == 0 {
                    of_warps.add(warp_index()).write(value);
                }
                lanes::whole_block(THREADS)?;
                if thread_index() == 0 {
                    let total = fold_warps(&self.monoid, |warp| of_warps.add(warp).read());
                    match is_final {
                        true => self.sink.put(0, total),
                        false => is_last.write(self.publish(block::index().x as usize, total)),
                    }
                }
                lanes::whole_block(THREADS)?;
                if is_final || !is_last.read() {
                    break;
                }
                value = lanes::reduce(&self.monoid, self.of_blocks(thread_index()));
            }
        }
        Some(())
    }

    /// The twin of [`add_warp`](Self::add_warp), for a block's value.
    ///
    /// # Safety
    ///
    /// Each block of the launch calls this once, with its index.
    pub unsafe fn add_block_on_cpu(&self, block: usize, value: M::Value) {
        // SAFETY: the caller's contract, and the last block reads each value once.
        unsafe {
            if self.publish(block, value) {
                let of_warp = |warp| {
                    lanes::reduce_on_cpu(&self.monoid, |lane| self.of_blocks(warp * LANES + lane))
                };
                self.sink.put(0, fold_warps(&self.monoid, of_warp));
            }
        }
    }

    /// Stores a block's value, and returns whether all the others are stored too.
    #[inline(always)]
    unsafe fn publish(&self, block: usize, value: M::Value) -> bool {
        // SAFETY: each block calls this once.
        unsafe {
            self.values.at(block).write(value);
            is_last_block(self.done.at(0), self.values.len())
        }
    }

    #[inline(always)]
    unsafe fn of_blocks(&self, thread: usize) -> M::Value {
        // SAFETY: the caller is in the last block, and has this share alone.
        let value = |block| unsafe { self.values.at(block).read() };
        self.threads
            .of(thread)
            .fold(self.monoid.identity(), |all, block| self.monoid.combine(all, value(block)))
    }
}
