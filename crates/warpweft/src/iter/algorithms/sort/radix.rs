//! A least-significant-digit radix sort, after Adinets and Merrill's Onesweep.
//!
//! One kernel counts every digit of every key, and plans the passes. Each pass then reads and writes the elements once.
//! A tile orders its elements by digit in shared memory, and a look-back for each digit finds where they go. A digit
//! that all the keys share needs no pass, which the plan decides on the device, so the host never waits.
//!
//! A key may differ each time that it is computed. So a pass checks that each element stays within its digit's part of
//! the output, and no pass runs after one has failed.

use std::mem::MaybeUninit;

use super::digits::{Digit, MAX_BYTES};
use super::order::Order;
use crate::error::Result;
use crate::iter::plumbing::lanes::{self, LANES, Words, lane, thread_index, warp_index, words};
use crate::iter::plumbing::monoid::{Counting, PackedCounting};
use crate::iter::plumbing::scratch::{Progress, Scratch, Shared, Word, is_last_block};
use crate::iter::plumbing::task::{Shares, THREADS, Task, shared_array};
use crate::iter::plumbing::{Parts, parts};
use crate::{Stream, block, hint, thread, warp};

/// The number of values of a digit. A block has a thread for each.
const BINS: usize = 256;
const WARPS: usize = THREADS / LANES;

/// The most elements in one launch of a pass, so that a count leaves two bits of its word for its state.
const PORTION: usize = 1 << 29;

/// The bits of a published count. One says that it includes all earlier tiles, and the other alternates from pass to pass.
const IS_PREFIX: u32 = 1 << 30;
const PARITY: u32 = 1 << 31;

/// Queues the sort. `digits` are those of the order's key.
pub fn sort<T: Copy, O: Order<T>>(
    stream: &Stream,
    values: Shared<'_, T>,
    order: O,
    digits: &[Digit],
) -> Result<()> {
    let (len, tile) = (values.len(), Pass::<T, O>::TILE);
    if len < 2 {
        return Ok(());
    }
    let portions = Shares { len: len.div_ceil(tile), size: PORTION / tile };
    let (plan, other) = (Scratch::zeroed(stream, 1)?, Scratch::uninitialised(stream, len)?);
    let (done, counts) =
        (Scratch::zeroed(stream, 1)?, Scratch::zeroed(stream, portions.len * BINS)?);
    let carried = Scratch::uninitialised(stream, portions.count() * BINS)?;

    let blocks = 4 * stream.device().properties().multiprocessors as usize;
    let size = len.div_ceil(blocks).min(1 << 31).next_multiple_of(Survey::<T, O>::STEP);
    let mut all = [Digit::default(); MAX_BYTES];
    all[..digits.len()].copy_from_slice(digits);
    let shares = Shares { len, size };
    let survey =
        Survey { order, values, plan: plan.shared(), digits: all, passes: digits.len(), shares };
    // SAFETY: the survey has a block for each share, and each launch of a pass one for each of its tiles.
    unsafe {
        survey.launch(stream, shares.count())?;
        let mut pass = Pass {
            order: survey.order,
            buffers: (values, other.shared()),
            plan: plan.shared(),
            counts: counts.shared(),
            carried: carried.shared(),
            progress: Progress::new(&done),
            portions,
            portion: 0,
            index: 0,
            byte: 0,
        };
        // A last pass may copy the elements back, if the number of the others is odd.
        for (index, digit) in all.into_iter().enumerate().take(digits.len().next_multiple_of(2)) {
            for portion in 0..portions.count() {
                (pass.index, pass.byte, pass.portion) = (index, digit.byte.into(), portion);
                pass.launch(stream, portions.of(portion).len())?;
            }
        }
    }
    Ok(())
}

/// What the survey finds. As zeros, it says to do nothing.
#[repr(C)]
struct Plan {
    /// For each byte of the key, how many keys have each value of it.
    counts: [[u64; BINS]; MAX_BYTES],
    /// For each pass, where the elements that have each value of its digit start.
    starts: [[u64; BINS]; MAX_BYTES],
    steps: [Step; MAX_BYTES],
    surveyed: u32,
}

#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Step {
    action: Action,
    /// The number of earlier passes that have moved the elements, and of those that have sorted them.
    moves: u8,
    sorts: u8,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Action {
    #[expect(dead_code, reason = "a zeroed plan has it")]
    Skip = 0,
    Sort,
    Copy,
}

/// One byte of an element's key.
#[inline(always)]
fn digit<K>(key: &K, byte: usize) -> usize {
    let key = Words::of(key);
    let word = (1..words::<K>())
        .fold(key.get(0), |word, index| if byte / 4 == index { key.get(index) } else { word });
    (word >> (byte % 4 * 8) & 0xff) as usize
}

/// The kernel that counts the digits and makes the plan.
struct Survey<'a, T, O> {
    order: O,
    values: Shared<'a, T>,
    plan: Shared<'a, Plan>,
    digits: [Digit; MAX_BYTES],
    passes: usize,
    shares: Shares,
}

parts!([T, O: Parts] Survey<'_, T, O> => order, values, plan);

impl<T: Copy, O: Order<T>> Survey<'_, T, O> {
    /// The number of elements that a thread loads at once, and that a block does.
    const ITEMS: usize = if size_of::<T>() <= 8 { 8 } else { 2 };
    const STEP: usize = THREADS * Self::ITEMS;

    #[inline(always)]
    unsafe fn survey(&self) -> Option<()> {
        let bytes = size_of::<O::Key>();
        let (own, is_last) =
            (shared_array!(u32, size_of::<O::Key>() * BINS), shared_array!(bool, 1));
        // SAFETY: the indices are those of the block's share. Counts are accessed atomically between the barriers, and
        // the last block is alone with the plan.
        unsafe {
            let plan = self.plan.at(0);
            (0..bytes).for_each(|byte| own.add(byte * BINS + thread_index()).write(0));
            block::sync();
            let count = |value: &T| {
                self.order.with_key(value, |key| {
                    (0..bytes).for_each(|byte| {
                        lanes::count_in_block(own.add(byte * BINS + digit(key, byte)))
                    });
                });
            };
            let mut indices = self.shares.of(block::index().x as usize);
            while indices.len() >= Self::STEP {
                let (first, mut items) =
                    (self.values.at(indices.start).add(thread_index()), [MaybeUninit::uninit(); 8]);
                (0..Self::ITEMS)
                    .for_each(|item| _ = items[item].write(first.add(item * THREADS).read()));
                (0..Self::ITEMS).for_each(|item| count(items[item].assume_init_ref()));
                indices.start += Self::STEP;
            }
            for index in (indices.start + thread_index()..indices.end).step_by(THREADS) {
                hint::unroll::<1>();
                count(&*self.values.at(index));
            }
            lanes::whole_block(THREADS)?;
            for byte in 0..bytes {
                let count = own.add(byte * BINS + thread_index()).read();
                if count > 0 {
                    Word::add(&raw mut (*plan).counts[byte][thread_index()], count.into());
                }
            }
            block::sync();
            if thread_index() == 0 {
                is_last.write(is_last_block(
                    &raw mut (*plan).surveyed,
                    crate::grid::size().x as usize,
                ));
            }
            block::sync();
            if is_last.read() { self.plan(plan) } else { None }
        }
    }

    /// Each warp adds up the counts of some passes, and then one thread chooses what each pass does.
    #[inline(always)]
    unsafe fn plan(&self, plan: *mut Plan) -> Option<()> {
        const EACH: usize = BINS / LANES;
        let is_needed = shared_array!(bool, MAX_BYTES);
        // SAFETY: the caller is alone with the plan, and a barrier separates the writes of `is_needed` from the reads.
        unsafe {
            for pass in (warp_index()..self.passes).step_by(WARPS) {
                let Digit { byte, flip } = self.digits[pass % MAX_BYTES];
                let bin = |place: usize| (lane() * EACH + place) ^ usize::from(flip);
                let of_byte = &raw const (*plan).counts[usize::from(byte) % MAX_BYTES];
                let counts: [usize; EACH] =
                    std::array::from_fn(|place| (*of_byte)[bin(place)] as usize);
                let own = counts.into_iter().fold(0, usize::wrapping_add);
                let mut start = lanes::scan::<_, LANES>(&Counting, own, LANES)?.wrapping_sub(own);
                for (place, count) in counts.into_iter().enumerate() {
                    (*plan).starts[pass % MAX_BYTES][bin(place)] = start as u64;
                    start = start.wrapping_add(count);
                }
                is_needed.add(pass).write(!warp::any(counts.contains(&self.values.len())));
            }
            block::sync();
            if thread_index() == 0 {
                let is_needed = |pass: usize| pass < self.passes && is_needed.add(pass).read();
                let mut must_copy =
                    (0..self.passes).fold(false, |is_odd, pass| is_odd != is_needed(pass));
                let (mut moves, mut sorts) = (0u8, 0u8);
                for pass in 0..self.passes.next_multiple_of(2) {
                    let action = match is_needed(pass) {
                        true => Action::Sort,
                        false if std::mem::take(&mut must_copy) => Action::Copy,
                        false => continue,
                    };
                    (*plan).steps[pass % MAX_BYTES] = Step { action, moves, sorts };
                    (moves, sorts) = (
                        moves.wrapping_add(1),
                        sorts.wrapping_add((action == Action::Sort).into()),
                    );
                }
            }
        }
        Some(())
    }
}

impl<T: Copy, O: Order<T>> Task for Survey<'_, T, O> {
    const NAME: &'static str = "par_sort_survey";

    #[inline(always)]
    unsafe fn on_device(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.survey() };
    }

    unsafe fn on_cpu(&self, _: usize) {
        unreachable!("the CPU device has only the merge sort");
    }
}

/// The kernel that moves the elements of one portion by one digit.
struct Pass<'a, T, O> {
    order: O,
    /// The elements move from one to the other, starting in the first.
    buffers: (Shared<'a, T>, Shared<'a, T>),
    plan: Shared<'a, Plan>,
    /// The count that each tile publishes for each value of the digit.
    counts: Shared<'a, u32>,
    /// For each portion and each value of the digit, the number of elements in the earlier portions that have it.
    carried: Shared<'a, u64>,
    progress: Progress<'a>,
    /// The tiles of each portion.
    portions: Shares,
    portion: usize,
    index: usize,
    byte: usize,
}

parts!([T, O: Parts] Pass<'_, T, O> => order, buffers, plan, counts, carried, progress);

impl<T: Copy, O: Order<T>> Pass<'_, T, O> {
    /// The number of elements that a thread takes, and that a tile has.
    const ITEMS: usize = match size_of::<T>() {
        0..=4 => 28,
        size => 144 / size,
    };
    const TILE: usize = THREADS * Self::ITEMS;

    #[inline(always)]
    fn digit(&self, value: &T) -> usize {
        self.order.with_key(value, |key| digit(key, self.byte))
    }

    #[inline(always)]
    unsafe fn pass(&self) -> Option<()> {
        let (first, len) = (self.portion.wrapping_mul(self.portions.size), self.buffers.0.len());
        let tile = first.wrapping_add(block::index().x as usize);
        // SAFETY: the survey has ended, and the tile lies within both buffers. The one that is read holds valid elements,
        // since all the earlier passes have finished.
        unsafe {
            let step = (*self.plan.at(0)).steps[self.index % MAX_BYTES];
            let earlier =
                usize::from(step.moves).wrapping_mul(self.portions.len).wrapping_add(first);
            if !matches!(step.action, Action::Sort | Action::Copy)
                || !O::IS_PURE && !self.progress.has_reached(earlier)
            {
                return None;
            }
            let (a, b) = (self.buffers.0.at(0), self.buffers.1.at(0));
            let (from, to) = if step.moves.is_multiple_of(2) { (a, b) } else { (b, a) };
            let start = tile.wrapping_mul(Self::TILE);
            let (from, count) = (from.add(start), len.wrapping_sub(start).min(Self::TILE));
            let parity = if step.sorts.is_multiple_of(2) { PARITY } else { 0 };
            if step.action == Action::Copy {
                (thread_index()..count)
                    .step_by(THREADS)
                    .for_each(|place| to.add(start + place).write(from.add(place).read()));
            } else if count == Self::TILE {
                self.sort_tile::<true>(tile, parity, from, to, Self::TILE)?;
            } else {
                self.sort_tile::<false>(tile, parity, from, to, count)?;
            }
            if !O::IS_PURE && lanes::whole_block(THREADS).is_some() && thread_index() == 0 {
                self.progress.count_block();
            }
        }
        Some(())
    }

    /// Moves the `count` elements at `from` to their places in `to`.
    #[inline(always)]
    unsafe fn sort_tile<const IS_FULL: bool>(
        &self,
        tile: usize,
        parity: u32,
        from: *const T,
        to: *mut T,
        count: usize,
    ) -> Option<()> {
        let Tile { staged, of_warps, totals, offsets, bounds } = Self::memory();
        let (bin, first) = (thread_index(), warp_index() * LANES * Self::ITEMS + lane());
        let is_present = |item: usize| IS_FULL || first + item * LANES < count;
        let (mut items, mut digits) = ([MaybeUninit::<T>::uninit(); 28], [0; 28]);
        let barrier = || {
            if O::IS_PURE {
                block::sync();
                Some(())
            } else {
                lanes::whole_block(THREADS)
            }
        };
        // SAFETY: each element gets its own place in `staged`, from the digit that was counted for it, and those places
        // are the first `count`. A barrier separates each phase from the next, and finds any thread that has ended.
        unsafe {
            for item in (0..Self::ITEMS).filter(|&item| is_present(item)) {
                items[item].write(from.add(first + item * LANES).read());
            }
            let own = of_warps.add(warp_index() * BINS);
            (0..BINS / LANES).for_each(|row| own.add(row * LANES + lane()).write(0));
            warp::sync();
            for item in (0..Self::ITEMS).filter(|&item| is_present(item)) {
                digits[item] = self.digit(items[item].assume_init_ref());
                lanes::count_in_block(own.add(digits[item]));
            }
            barrier()?;

            // Each thread publishes the tile's count of one digit, and turns the warps' counts into their first places.
            let counts: [u32; WARPS] =
                std::array::from_fn(|warp| of_warps.add(warp * BINS + bin).read());
            let total = counts.into_iter().fold(0, u32::wrapping_add);
            Word::store(self.counts.at(tile.wrapping_mul(BINS) + bin), parity | total);
            let with_own = lanes::scan::<_, LANES>(&PackedCounting, total, LANES)?;
            if lane() == LANES - 1 {
                totals.add(warp_index()).write(with_own);
            }
            block::sync();
            let of_earlier = |warp| if warp < warp_index() { totals.add(warp).read() } else { 0 };
            let start =
                (0..WARPS).map(of_earlier).fold(with_own.wrapping_sub(total), u32::wrapping_add);
            counts.into_iter().enumerate().fold(start, |start, (warp, count)| {
                of_warps.add(warp * BINS + bin).write(start);
                start.wrapping_add(count)
            });
            block::sync();

            // The lanes that share a digit take consecutive places, in order, and the last of them moves the count on.
            for item in 0..Self::ITEMS {
                hint::unroll_fully();
                let (digit, is_present) = (digits[item], is_present(item));
                let peers =
                    peers(digit as u32) & if IS_FULL { u32::MAX } else { warp::ballot(is_present) };
                let place =
                    own.add(digit).read().wrapping_add((peers & warp::lanes_below()).count_ones());
                warp::sync();
                if is_present {
                    if peers & warp::lanes_above() == 0 {
                        own.add(digit).write(place.wrapping_add(1));
                    }
                    staged.add(place as usize).write(items[item].assume_init());
                }
                warp::sync();
            }

            let target = self.reserve(tile, parity, total);
            offsets.add(bin).write(target.wrapping_sub(start as usize));
            if !O::IS_PURE {
                bounds.add(bin).write(start << 16 | total);
            }
            barrier()?;

            for item in 0..Self::ITEMS {
                let place = item * THREADS + thread_index();
                if IS_FULL || place < count {
                    let value = staged.add(place).read();
                    let digit = self.digit(&value);
                    if !O::IS_PURE {
                        let bounds = bounds.add(digit).read();
                        require_steady_key(
                            (place as u32).wrapping_sub(bounds >> 16) < bounds & 0xffff,
                        );
                    }
                    to.add(offsets.add(digit).read().wrapping_add(place)).write(value);
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn memory() -> Tile<T> {
        Tile {
            staged: shared_array!(T, Self::TILE),
            of_warps: shared_array!(u32, WARPS * BINS),
            totals: shared_array!(u32, WARPS),
            offsets: shared_array!(usize, BINS),
            bounds: shared_array!(u32, BINS),
        }
    }

    /// Looks back for the thread's value of the digit, of which the tile has `total` elements. Returns the index in the
    /// output of the first.
    #[inline(always)]
    unsafe fn reserve(&self, tile: usize, parity: u32, total: u32) -> usize {
        /// The number of earlier tiles whose counts are loaded at once.
        const AHEAD: usize = 4;
        let (bin, mut remaining, mut before) = (thread_index(), block::index().x as usize, 0u32);
        // SAFETY: the counts are those of this launch's tiles up to this one. Only its last tile writes what is carried
        // to the next launch.
        unsafe {
            let (plan, own) = (self.plan.at(0), self.counts.at(tile.wrapping_mul(BINS) + bin));
            let carried = if self.portion == 0 {
                0
            } else {
                self.carried.at(self.portion.wrapping_mul(BINS) + bin).read()
            };
            let (start, all) = (
                (*plan).starts[self.index % MAX_BYTES][bin],
                (*plan).counts[self.byte % MAX_BYTES][bin],
            );
            let mut nearest = own;
            while remaining > 0 {
                let load = |back: usize| match back < remaining {
                    true => Word::load(nearest.sub((back + 1) * BINS)),
                    false => parity | IS_PREFIX,
                };
                let words: [u32; AHEAD] = std::array::from_fn(load);
                let mut is_open = true;
                for word in words {
                    is_open &= word & PARITY == parity;
                    if is_open {
                        before = before.wrapping_add(word & (IS_PREFIX - 1));
                        is_open = word & IS_PREFIX == 0;
                        (remaining, nearest) = if is_open {
                            (remaining.wrapping_sub(1), nearest.wrapping_sub(BINS))
                        } else {
                            (0, nearest)
                        };
                    }
                }
                if words[0] & PARITY != parity {
                    thread::spin_loop();
                }
            }
            Word::store(own, parity | IS_PREFIX | before.wrapping_add(total));
            let (before, next) =
                (carried.wrapping_add(before.into()), self.portion.wrapping_add(1));
            let with_own = before.wrapping_add(total.into());
            if tile + 1 == next.wrapping_mul(self.portions.size) && tile + 1 < self.portions.len {
                self.carried.at(next.wrapping_mul(BINS) + bin).write(with_own);
            }
            require_steady_key(O::IS_PURE || with_own <= all);
            start.wrapping_add(before) as usize
        }
    }
}

/// A tile's shared memory.
struct Tile<T> {
    /// The elements, in the order of their digits.
    staged: *mut T,
    /// For each warp and each value of the digit, the number of elements and then the place of the next.
    of_warps: *mut u32,
    /// The number of elements whose digits belong to each warp's threads.
    totals: *mut u32,
    /// For each value of the digit, what to add to a place in `staged` for the index in the output.
    offsets: *mut usize,
    /// For each value of the digit, its first place in `staged` and the number of its places.
    bounds: *mut u32,
}

#[inline(always)]
fn require_steady_key(is_steady: bool) {
    assert!(
        is_steady,
        "the key of a sort changed while it ran: its closure must give an element the same key each time"
    );
}

/// The lanes that have the same digit as this one. Eight votes are faster than the hardware's `match`.
#[inline(always)]
fn peers(digit: u32) -> u32 {
    let mut peers = u32::MAX;
    for bit in 0..8 {
        hint::unroll_fully();
        let is_set = digit & 1 << bit != 0;
        let lanes = warp::ballot(is_set);
        peers &= if is_set { lanes } else { !lanes };
    }
    peers
}

impl<T: Copy, O: Order<T>> Task for Pass<'_, T, O> {
    const NAME: &'static str = "par_sort_pass";
    const MIN_BLOCKS: u32 = 3;

    #[inline(always)]
    unsafe fn on_device(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.pass() };
    }

    unsafe fn on_cpu(&self, _: usize) {
        unreachable!("the CPU device has only the merge sort");
    }
}
