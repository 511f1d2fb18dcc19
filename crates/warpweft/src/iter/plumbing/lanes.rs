//! Moves values of any type between a warp's lanes, and combines them in order.
//!
//! A thread that panics ends at once, and a shuffle would then read garbage from it. No closure may see that. So each
//! function here first checks that the warp is whole, and returns `None` if it is not. Its caller then returns too.
//!
//! Each function has a twin for the CPU device, which combines an array in the same order. That is why a sum of floats
//! has the same bits on every device.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::monoid::Monoid;
use crate::kernel::intrinsics;
use crate::{block, hint, thread, warp};

/// The number of lanes in a warp.
pub const LANES: usize = warp::SIZE as usize;

/// The thread's index in its block, which has one axis.
#[inline(always)]
pub fn thread_index() -> usize {
    thread::index().x as usize
}

#[inline(always)]
pub fn lane() -> usize {
    thread_index() % LANES
}

/// The warp's index in its block.
#[inline(always)]
pub fn warp_index() -> usize {
    thread_index() / LANES
}

/// Returns `None` if a lane of the warp has ended.
#[inline(always)]
pub fn whole_warp() -> Option<()> {
    (warp::ballot(true) == u32::MAX).then_some(())
}

/// A barrier, which returns `None` if any of the block's `threads` threads has ended.
#[inline(always)]
pub fn whole_block(threads: usize) -> Option<()> {
    (block::sync_count(true) as usize == threads).then_some(())
}

/// Adds one to a count in the block's shared memory.
///
/// # Safety
///
/// The count is initialised, and is only accessed atomically until the next barrier.
#[inline(always)]
pub unsafe fn count_in_block(count: *mut u32) {
    // SAFETY: the caller's contract.
    unsafe { AtomicU32::from_ptr(count) }.fetch_add(1, Relaxed);
}

/// The number of 32-bit words that cover a `T`.
pub const fn words<T>() -> usize {
    size_of::<T>().div_ceil(4)
}

/// A value with room after it for the rest of its last word.
#[repr(C, align(4))]
pub struct Words<T>(pub MaybeUninit<T>);

impl<T> Words<T> {
    /// A bitwise copy of `value`.
    #[inline(always)]
    pub fn of(value: &T) -> Words<T> {
        // SAFETY: the copy is never dropped, and only `unsafe` code can take it for a `T`.
        Words(unsafe { std::ptr::from_ref(value).cast::<MaybeUninit<T>>().read() })
    }

    /// A word of the value, with some bits in place of any padding.
    #[inline(always)]
    pub fn get(&self, index: usize) -> u32 {
        assert!(index < words::<T>());
        // SAFETY: the struct's size is a multiple of four.
        intrinsics::freeze(unsafe {
            std::ptr::from_ref(self).cast::<MaybeUninit<u32>>().add(index).read()
        })
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, word: u32) {
        assert!(index < words::<T>());
        // SAFETY: as above.
        unsafe { std::ptr::from_mut(self).cast::<u32>().add(index).write(word) }
    }
}

/// Passes each word of `value` through a shuffle.
///
/// # Safety
///
/// The warp is whole. If `T` is not `Copy`, only one copy of each lane's value is used.
#[inline(always)]
pub unsafe fn shuffled<T>(value: &T, shuffle: impl Fn(u32) -> u32) -> T {
    let (own, mut other) = (Words::of(value), Words(MaybeUninit::uninit()));
    for index in 0..words::<T>() {
        other.set(index, shuffle(own.get(index)));
    }
    // SAFETY: these are the bytes of some lane's value.
    unsafe { other.0.assume_init() }
}

/// The value of one lane.
#[inline(always)]
pub fn broadcast<T: Copy>(value: T, from: usize) -> Option<T> {
    // SAFETY: the warp is whole.
    whole_warp().map(|()| unsafe { shuffled(&value, |word| warp::shuffle(word, from as u32)) })
}

/// Combines the lanes' values as a balanced tree. Only the first lane's result is the whole.
#[inline(always)]
pub fn reduce<M: Monoid>(monoid: &M, mut value: M::Value) -> Option<M::Value> {
    for step in 0..LANES.ilog2() {
        hint::unroll_fully();
        whole_warp()?;
        // SAFETY: the warp is whole, and a lane whose value is taken here never uses that again.
        let next = unsafe { shuffled(&value, |word| warp::shuffle_down(word, 1 << step)) };
        if lane().is_multiple_of(2 << step) {
            value = monoid.combine(value, next);
        }
    }
    Some(value)
}

/// The twin of [`reduce`]. It asks for the lanes' values in order.
#[inline(always)]
pub fn reduce_on_cpu<M: Monoid>(monoid: &M, value: impl FnMut(usize) -> M::Value) -> M::Value {
    let values: [M::Value; LANES] = std::array::from_fn(value);
    let [whole] = halve(
        monoid,
        halve::<_, 4, 2>(
            monoid,
            halve::<_, 8, 4>(monoid, {
                halve::<_, 16, 8>(monoid, halve::<_, LANES, 16>(monoid, values))
            }),
        ),
    );
    whole
}

#[inline(always)]
fn halve<M: Monoid, const ALL: usize, const HALF: usize>(
    monoid: &M,
    values: [M::Value; ALL],
) -> [M::Value; HALF] {
    const { assert!(ALL == 2 * HALF) };
    let values = values.map(MaybeUninit::new);
    // SAFETY: each value is read once.
    let take = |index: usize| unsafe { values[index].assume_init_read() };
    std::array::from_fn(|pair| monoid.combine(take(2 * pair), take(2 * pair + 1)))
}

/// The inclusive scan of the values of the first `count` lanes, by Kogge and Stone's method. `count` is at most
/// `WIDTH`, and the other lanes keep their values.
#[inline(always)]
pub fn scan<M: Monoid<Value: Copy>, const WIDTH: usize>(
    monoid: &M,
    mut value: M::Value,
    count: usize,
) -> Option<M::Value> {
    for step in 0..WIDTH.ilog2() {
        hint::unroll_fully();
        whole_warp()?;
        // SAFETY: the warp is whole.
        let before = unsafe { shuffled(&value, |word| warp::shuffle_up(word, 1 << step)) };
        if (1 << step..count).contains(&lane()) {
            value = monoid.combine(before, value);
        }
    }
    Some(value)
}

/// The twin of [`scan`].
#[inline(always)]
pub fn scan_on_cpu<M: Monoid<Value: Copy>>(monoid: &M, values: &mut [M::Value]) {
    let mut distance = 1;
    while distance < values.len() {
        for lane in (distance..values.len()).rev() {
            values[lane] = monoid.combine(values[lane - distance], values[lane]);
        }
        distance *= 2;
    }
}

/// Turns the results of an inclusive scan into those of an exclusive one.
#[inline(always)]
pub fn previous<M: Monoid<Value: Copy>>(monoid: &M, value: M::Value) -> Option<M::Value> {
    whole_warp()?;
    // SAFETY: the warp is whole.
    let before = unsafe { shuffled(&value, |word| warp::shuffle_up(word, 1)) };
    Some(if lane() == 0 { monoid.identity() } else { before })
}

/// The twin of [`previous`], for one lane.
#[inline(always)]
pub fn previous_on_cpu<M: Monoid<Value: Copy>>(
    monoid: &M,
    values: &[M::Value],
    lane: usize,
) -> M::Value {
    if lane == 0 { monoid.identity() } else { values[lane - 1] }
}

/// How a warp shares out consecutive indices. In each *row*, each lane takes a *run* of neighbours, which it can load at
/// once. The loads of all the rows are in flight together.
#[derive(Clone, Copy)]
pub struct Layout {
    pub run: usize,
    pub rows: usize,
}

impl Layout {
    /// One index for each lane. It is for short inputs, whose closures may be slow, and for the end of a long one.
    pub const NARROW: Layout = Layout { run: 1, rows: 1 };

    /// The most indices that any layout gives a lane, and the most rows that it has.
    pub const MAX_ITEMS: usize = 32;
    pub const MAX_ROWS: usize = 8;

    /// The layout that gives each lane up to `bytes` bytes, in runs of at most `max_run` items. A chain reads `stride`
    /// bytes at each index, and the lane keeps `size` bytes of each.
    pub const fn wide(stride: usize, size: usize, bytes: usize, max_run: usize) -> Layout {
        const fn min(a: usize, b: usize) -> usize {
            if a < b { a } else { b }
        }
        let stride = if stride == 0 { 4 } else { stride };
        let items = min(bytes / if stride > size { stride } else { size }, Layout::MAX_ITEMS);
        if items < 2 {
            return Layout::NARROW;
        }
        let run = min(min(1 << 16usize.div_ceil(stride).ilog2(), max_run), 1 << items.ilog2());
        Layout { run, rows: min(items / run, Layout::MAX_ROWS) }
    }

    /// The number of indices that a lane takes.
    pub const fn items(self) -> usize {
        self.run * self.rows
    }

    /// The number of indices that a warp takes.
    pub const fn span(self) -> usize {
        LANES * self.items()
    }

    /// The place in a warp's span of a lane's item.
    #[inline(always)]
    pub const fn place(self, row: usize, lane: usize, item: usize) -> usize {
        (row * LANES + lane) * self.run + item
    }
}

/// A division of `0..len` into some whole units that have a wide [`Layout`], followed by narrow ones. It depends only on
/// the length, and not on the device.
#[derive(Clone, Copy)]
pub struct Units {
    pub len: usize,
    pub wide: usize,
    pub count: usize,
}

impl Units {
    /// The least number of warps with a wide layout, which is enough to fill a large GPU.
    const MIN_WIDE_WARPS: usize = 2048;

    /// Units of `warps` warps each.
    pub fn new(len: usize, layout: Layout, warps: usize) -> Units {
        let is_wide = layout.items() > 1 && len / layout.span() >= Units::MIN_WIDE_WARPS;
        let wide = if is_wide { len / (warps * layout.span()) } else { 0 };
        let narrow = (len - wide * warps * layout.span()).div_ceil(warps * LANES);
        Units { len, wide, count: (wide + narrow).max(1) }
    }

    /// The first index of a narrow unit.
    #[inline(always)]
    pub fn narrow_start(self, unit: usize, layout: Layout, warps: usize) -> usize {
        let wide = self.wide.wrapping_mul(warps * layout.span());
        wide.wrapping_add(unit.wrapping_sub(self.wide).wrapping_mul(warps * LANES))
    }
}
