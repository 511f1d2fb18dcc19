//! A merge sort, and the merge of two sorted buffers.
//!
//! Each block sorts one tile, and each pass then merges pairs of sorted runs. Odeh and others' merge path divides a merge
//! into equal parts: a binary search finds how many of the first `n` results come from the left run. That is a *split*.
//!
//! With an inconsistent comparison, the splits of a merge may not ascend. Then that merge just joins its runs, so the
//! result always has each element once.

use std::cmp::Ordering;

use super::MAX_MOVED;
use super::order::Order;
use crate::error::Result;
use crate::iter::plumbing::lanes::{self, thread_index};
use crate::iter::plumbing::scratch::{Progress, Scratch, Shared, Word};
use crate::iter::plumbing::task::{Shares, THREADS, Task, shared_array};
use crate::iter::plumbing::{Parts, parts};
use crate::{Stream, block, thread};

/// The number of elements that a thread takes. An odd number spreads the threads over shared memory's banks.
const fn items<T>() -> usize {
    match size_of::<T>() {
        0..=8 => 9,
        9..=16 => 5,
        17..=24 => 3,
        _ => 1,
    }
}

fn tiles<T>(stream: &Stream, len: usize) -> Shares {
    let cores = stream.device().properties().multiprocessors as usize;
    match stream.device().is_cpu() {
        true => Shares { len, size: len.div_ceil(cores.next_power_of_two()).max(4096) },
        false => Shares { len, size: THREADS * items::<T>() },
    }
}

/// Queues the sort. With `IS_FOR_CPU`, the device is the CPU, and the kernels have no device code.
pub fn sort<T: Copy, O: Order<T>, const IS_FOR_CPU: bool>(
    stream: &Stream,
    values: Shared<'_, T>,
    order: O,
) -> Result<()> {
    if values.len() < 2 {
        return Ok(());
    }
    let tiles = tiles::<T>(stream, values.len());
    let passes = tiles.count().next_power_of_two().ilog2();
    let other = Scratch::uninitialised(stream, if passes == 0 { 0 } else { values.len() })?;
    let memory = Memory::new(stream, tiles)?;
    // The last pass ends in the caller's buffer.
    let (mut to, mut from) =
        if passes.is_multiple_of(2) { (values, other.shared()) } else { (other.shared(), values) };
    let progress = Progress::new(&memory.done);
    let sorting = SortTiles::<_, _, IS_FOR_CPU> { order, from: values, to, tiles, progress };
    // SAFETY: there is a block for each tile.
    unsafe { sorting.launch(stream, tiles.count()) }?;
    let mut order = sorting.order;
    for pass in 0..passes {
        std::mem::swap(&mut from, &mut to);
        let runs = Runs { left: from, right: from, tiles, tiles_in_pair: 2 << pass, is_sort: true };
        order = memory.merge::<_, _, IS_FOR_CPU>(stream, runs, to, order, pass as usize + 1)?;
    }
    Ok(())
}

/// Queues the merge of two sorted buffers, whose lengths add up to that of `to`. Equal elements of `left` come first.
pub fn two<T: Copy>(
    stream: &Stream,
    [left, right]: [Shared<'_, T>; 2],
    to: Shared<'_, T>,
    order: impl Order<T>,
) -> Result<()> {
    assert!(left.len() + right.len() == to.len(), "the caller has room for the result");
    let tiles = tiles::<T>(stream, to.len());
    let runs = Runs { left, right, tiles, tiles_in_pair: tiles.count().max(1), is_sort: false };
    Memory::new(stream, tiles)?.merge::<_, _, false>(stream, runs, to, order, 0).map(drop)
}

struct Memory {
    /// The split at the start of each tile.
    splits: Scratch<usize>,
    /// The number of the last pass whose splits did not ascend, plus one.
    disorder: Scratch<u64>,
    done: Scratch<u64>,
}

impl Memory {
    fn new(stream: &Stream, tiles: Shares) -> Result<Memory> {
        let (disorder, done) = (Scratch::zeroed(stream, 1)?, Scratch::zeroed(stream, 1)?);
        Ok(Memory { splits: Scratch::zeroed(stream, tiles.count())?, disorder, done })
    }

    /// Queues a pass, which follows `earlier` launches that have moved every element. Returns the order.
    fn merge<T: Copy, O: Order<T>, const IS_FOR_CPU: bool>(
        &self,
        stream: &Stream,
        runs: Runs<'_, T>,
        to: Shared<'_, T>,
        order: O,
        earlier: usize,
    ) -> Result<O> {
        let (splits, disorder, progress) =
            (self.splits.shared(), self.disorder.shared(), Progress::new(&self.done));
        let mut task = Merge::<_, _, IS_FOR_CPU> {
            order,
            runs,
            to,
            splits,
            disorder,
            progress,
            earlier,
            phase: Phase::Split,
        };
        let tiles = splits.len();
        let for_threads = if stream.device().is_cpu() { tiles } else { tiles.div_ceil(THREADS) };
        for (phase, blocks) in
            [(Phase::Split, for_threads), (Phase::Check, for_threads), (Phase::Merge, tiles)]
        {
            task.phase = phase;
            // SAFETY: there is a thread for each tile, or in the last phase a block.
            unsafe { task.launch(stream, blocks) }?;
        }
        Ok(task.order)
    }
}

/// Two sorted runs.
#[derive(Clone, Copy)]
struct Pair<T> {
    left: *const T,
    right: *const T,
    lens: [usize; 2],
}

/// For each method, the runs must be valid to read.
impl<T: Copy> Pair<T> {
    /// The split after `count` results, which is in range whatever the order answers.
    #[inline(always)]
    unsafe fn split(self, count: usize, order: &impl Order<T>) -> usize {
        let (mut low, mut high) = (count.saturating_sub(self.lens[1]), count.min(self.lens[0]));
        while low < high {
            let middle = low.midpoint(high);
            // SAFETY: both indices are within their runs.
            let (left, right) = unsafe {
                (&*self.left.add(middle), &*self.right.add(count.wrapping_sub(middle + 1)))
            };
            (low, high) =
                if order.is_less(right, left) { (low, middle) } else { (middle + 1, high) };
        }
        low
    }

    /// The parts of the runs that give the results from `counts[0]` to `counts[1]`, which have these splits. If those are
    /// not to be trusted, it is the parts that joining the runs would put there.
    #[inline(always)]
    unsafe fn part(self, counts: [usize; 2], splits: [usize; 2], is_trusted: bool) -> Pair<T> {
        let [start, end] =
            if is_trusted { splits } else { counts.map(|count| count.min(self.lens[0])) };
        let (from_left, all) = (end.wrapping_sub(start), counts[1].wrapping_sub(counts[0]));
        // SAFETY: the splits are within the runs.
        let (left, right) =
            unsafe { (self.left.add(start), self.right.add(counts[0].wrapping_sub(start))) };
        Pair { left, right, lens: [from_left, all.wrapping_sub(from_left)] }
    }

    /// Writes each element once. `to` has room for them, and overlaps neither run.
    #[inline(always)]
    unsafe fn merge(self, to: *mut T, order: &impl Order<T>) {
        let (mut left, mut right) = (0, 0);
        // SAFETY: each index is checked against its run's length.
        unsafe {
            for place in 0..self.lens[0].wrapping_add(self.lens[1]) {
                let (a, b) = (self.left.add(left), self.right.add(right));
                let takes_right =
                    left == self.lens[0] || right < self.lens[1] && order.is_less(&*b, &*a);
                to.add(place).write(if takes_right { b } else { a }.read());
                (left, right) = (
                    left.wrapping_add((!takes_right).into()),
                    right.wrapping_add(takes_right.into()),
                );
            }
        }
    }

    /// Merges with the other threads of the block, of which this one writes the results from `counts[0]` to `counts[1]`. The
    /// threads that share the pair are consecutive.
    #[inline(always)]
    unsafe fn merge_in_block(
        self,
        counts: [usize; 2],
        to: *mut T,
        order: &impl Order<T>,
    ) -> Option<()> {
        let (splits, len) = (shared_array!(u32, THREADS), self.lens[0].wrapping_add(self.lens[1]));
        // SAFETY: a barrier separates the writes of the splits from the reads. Splits that ascend divide the runs.
        unsafe {
            let start = self.split(counts[0], order);
            splits.add(thread_index()).write(start as u32);
            lanes::whole_block(THREADS)?;
            let end = if counts[1] == len {
                self.lens[0]
            } else {
                splits.add(thread_index() + 1).read() as usize
            };
            let is_trusted = block::sync_count(ascend(counts, [start, end])) as usize == THREADS;
            self.part(counts, [start, end], is_trusted).merge(to.add(counts[0]), order);
            lanes::whole_block(THREADS)
        }
    }
}

/// Whether neither run goes backwards between two splits.
#[inline(always)]
fn ascend(counts: [usize; 2], [start, end]: [usize; 2]) -> bool {
    end.wrapping_sub(start) <= counts[1].wrapping_sub(counts[0])
}

/// Two arrays in shared memory, each with room for a tile.
#[inline(always)]
fn stages<T>() -> [*mut T; 2] {
    let first =
        shared_array!(T, 2 * THREADS * if size_of::<T>() <= MAX_MOVED { items::<T>() } else { 0 });
    [first, first.wrapping_add(THREADS * items::<T>())]
}

/// Copies elements with all the block's threads.
#[inline(always)]
unsafe fn copy_in_block<T>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller has both places, and no other thread uses them before the next barrier.
    (thread_index()..count)
        .step_by(THREADS)
        .for_each(|place| unsafe { to.add(place).write(from.add(place).read()) });
}

/// The kernel that sorts each tile.
struct SortTiles<'a, T, O, const IS_FOR_CPU: bool> {
    order: O,
    from: Shared<'a, T>,
    to: Shared<'a, T>,
    tiles: Shares,
    progress: Progress<'a>,
}

parts!([T, O: Parts, const IS_FOR_CPU: bool] SortTiles<'_, T, O, IS_FOR_CPU> => order, from, to, progress);

impl<T: Copy, O: Order<T>, const IS_FOR_CPU: bool> SortTiles<'_, T, O, IS_FOR_CPU> {
    #[inline(always)]
    unsafe fn sort_tile(&self) -> Option<()> {
        let (tile, [mut from, mut to]) = (self.tiles.of(block::index().x as usize), stages::<T>());
        let (len, first) = (tile.len().min(THREADS * items::<T>()), thread_index() * items::<T>());
        let own = first.min(len)..(first + items::<T>()).min(len);
        // SAFETY: the block has its tile alone. Each thread sorts its own elements, and barriers separate the rounds.
        unsafe {
            copy_in_block(self.from.at(tile.start), from, len);
            block::sync();
            for end in own.clone() {
                let mut place = end;
                while place > own.start
                    && self.order.is_less(&*from.add(place), &*from.add(place - 1))
                {
                    from.add(place).swap(from.add(place - 1));
                    place -= 1;
                }
            }
            lanes::whole_block(THREADS)?;
            let mut threads = 1;
            while threads * items::<T>() < len {
                let width = threads * items::<T>();
                let start = (thread_index() & (2 * threads).wrapping_neg()) * items::<T>();
                let [start, middle, end] =
                    [start, start + width, start + 2 * width].map(|place| place.min(len));
                let pair = Pair {
                    left: from.add(start),
                    right: from.add(middle),
                    lens: [middle - start, end - middle],
                };
                pair.merge_in_block(
                    [own.start - start, own.end - start],
                    to.add(start),
                    &self.order,
                )?;
                (from, to, threads) = (to, from, 2 * threads);
            }
            copy_in_block(from, self.to.at(tile.start), len);
        }
        Some(())
    }
}

impl<T: Copy, O: Order<T>, const IS_FOR_CPU: bool> Task for SortTiles<'_, T, O, IS_FOR_CPU> {
    const NAME: &'static str = "par_sort_tiles";

    #[inline(always)]
    unsafe fn on_device(&self) {
        // SAFETY: the caller's contract.
        if const { !IS_FOR_CPU } && unsafe { self.sort_tile() }.is_some() && thread_index() == 0 {
            self.progress.count_block();
        }
    }

    unsafe fn on_cpu(&self, block: usize) {
        let tile = self.tiles.of(block);
        // SAFETY: the block has its tile alone.
        let values = unsafe {
            self.to.at(tile.start).copy_from(self.from.at(tile.start), tile.len());
            std::slice::from_raw_parts_mut(self.to.at(tile.start), tile.len())
        };
        // The standard library's sort asks only whether the answer is `Less`.
        values.sort_by(
            |a, b| if self.order.is_less(a, b) { Ordering::Less } else { Ordering::Greater },
        );
        self.progress.count_block();
    }
}

/// The pairs of runs that a pass merges.
struct Runs<'a, T> {
    left: Shared<'a, T>,
    right: Shared<'a, T>,
    /// The tiles of the result.
    tiles: Shares,
    tiles_in_pair: usize,
    /// Whether the pairs are neighbours in one buffer. Otherwise the two buffers are the one pair.
    is_sort: bool,
}

parts!([T] Runs<'_, T> => left, right);

impl<T> Runs<'_, T> {
    /// The pair that a tile comes from, and the numbers of its results before the tile and with it.
    #[inline(always)]
    fn of(&self, tile: usize) -> (Pair<T>, [usize; 2]) {
        let (first, own) = (tile - tile % self.tiles_in_pair.max(1), self.tiles.of(tile));
        let [start, middle, end] = [0, self.tiles_in_pair / 2, self.tiles_in_pair]
            .map(|tiles| self.tiles.of(first + tiles).start);
        // SAFETY: the indices are within the buffers.
        let pair = unsafe {
            match self.is_sort {
                true => Pair {
                    left: self.left.at(start),
                    right: self.right.at(middle),
                    lens: [middle - start, end - middle],
                },
                false => Pair {
                    left: self.left.at(0),
                    right: self.right.at(0),
                    lens: [self.left.len(), self.right.len()],
                },
            }
        };
        (pair, [own.start - start, own.end - start])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Finds the split at the start of each tile.
    Split,
    /// Finds whether the splits ascend.
    Check,
    Merge,
}

/// The kernel of the three launches that make up a pass.
struct Merge<'a, T, O, const IS_FOR_CPU: bool> {
    order: O,
    runs: Runs<'a, T>,
    to: Shared<'a, T>,
    splits: Shared<'a, usize>,
    disorder: Shared<'a, u64>,
    progress: Progress<'a>,
    earlier: usize,
    phase: Phase,
}

parts!([T, O: Parts, const IS_FOR_CPU: bool] Merge<'_, T, O, IS_FOR_CPU> => order, runs, to, splits, disorder, progress);

/// For each method, the caller must have the tile alone, and the earlier launches must be done.
impl<T: Copy, O: Order<T>, const IS_FOR_CPU: bool> Merge<'_, T, O, IS_FOR_CPU> {
    #[inline(always)]
    fn can_run(&self, tile: usize) -> bool {
        tile < self.splits.len()
            && self.progress.has_reached(self.earlier.wrapping_mul(self.splits.len()))
    }

    #[inline(always)]
    unsafe fn splits(&self, tile: usize, pair: Pair<T>, counts: [usize; 2]) -> [usize; 2] {
        let is_last = counts[1] == pair.lens[0].wrapping_add(pair.lens[1]);
        // SAFETY: a tile that does not end its pair has a next one.
        unsafe {
            [
                self.splits.at(tile).read(),
                if is_last { pair.lens[0] } else { self.splits.at(tile + 1).read() },
            ]
        }
    }

    #[inline(always)]
    unsafe fn prepare(&self, tile: usize) {
        let (pair, counts) = self.runs.of(tile);
        // SAFETY: each phase reads only what an earlier one has written.
        unsafe {
            if self.phase == Phase::Split {
                return self.splits.at(tile).write(pair.split(counts[0], &self.order));
            }
            // A search that panicked has left a split from another pass, so the first of a pair is checked too.
            let splits = self.splits(tile, pair, counts);
            if !ascend(counts, splits) || counts[0] == 0 && splits[0] != 0 {
                Word::store(self.disorder.at(0), self.earlier as u64 + 1);
            }
        }
    }

    /// The parts of the runs that make up a tile, and the place for the result.
    #[inline(always)]
    unsafe fn part(&self, tile: usize) -> (Pair<T>, *mut T) {
        let (pair, counts) = self.runs.of(tile);
        // SAFETY: the splits are used only if all of them ascend from the start of their pair to its end.
        unsafe {
            let is_trusted = self.disorder.at(0).read() != self.earlier as u64 + 1;
            (
                pair.part(counts, self.splits(tile, pair, counts), is_trusted),
                self.to.at(self.runs.tiles.of(tile).start),
            )
        }
    }

    #[inline(always)]
    unsafe fn merge_tile(&self, tile: usize) -> Option<()> {
        // SAFETY: a tile fits in each stage, and barriers separate the steps.
        unsafe {
            let ((pair, to), [staged, merged]) = (self.part(tile), stages::<T>());
            let len = pair.lens[0].wrapping_add(pair.lens[1]).min(THREADS * items::<T>());
            let counts = [0, 1].map(|next| ((thread_index() + next) * items::<T>()).min(len));
            if const { size_of::<T>() > MAX_MOVED } {
                return pair.merge_in_block(counts, to, &self.order);
            }
            copy_in_block(pair.left, staged, pair.lens[0]);
            copy_in_block(pair.right, staged.add(pair.lens[0]), pair.lens[1]);
            block::sync();
            Pair { left: staged, right: staged.add(pair.lens[0]), ..pair }.merge_in_block(
                counts,
                merged,
                &self.order,
            )?;
            copy_in_block(merged, to, len);
        }
        Some(())
    }
}

impl<T: Copy, O: Order<T>, const IS_FOR_CPU: bool> Task for Merge<'_, T, O, IS_FOR_CPU> {
    const NAME: &'static str = "par_merge";

    #[inline(always)]
    unsafe fn on_device(&self) {
        if const { !IS_FOR_CPU } {
            let is_merge = self.phase == Phase::Merge;
            let tile = if is_merge { block::index().x as usize } else { thread::global_index().x };
            // SAFETY: the thread or its block has the tile alone, and the earlier launches are done.
            unsafe {
                match self.can_run(tile) {
                    true if !is_merge => self.prepare(tile),
                    true if self.merge_tile(tile).is_some() && thread_index() == 0 => {
                        self.progress.count_block()
                    }
                    _ => {}
                }
            }
        }
    }

    unsafe fn on_cpu(&self, tile: usize) {
        // SAFETY: the block has the tile alone, and the earlier launches are done.
        unsafe {
            match self.can_run(tile) {
                true if self.phase != Phase::Merge => self.prepare(tile),
                true => {
                    let (pair, to) = self.part(tile);
                    pair.merge(to, &self.order);
                    self.progress.count_block();
                }
                false => {}
            }
        }
    }
}
