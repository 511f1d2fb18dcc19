//! Reductions and scans over the lanes of a warp, and, built on those, over blocks, clusters and grids.
//!
//! All combine values in the order of the threads' ranks, so an operation need only be associative.

use bytemuck::Pod;

use super::warp::{self, Lanes};
use super::{block, thread};

/// The highest lane of a mask, which is past every lane if there is none.
#[inline(always)]
fn highest(mask: u32) -> u32 {
    31u32.wrapping_sub(mask.leading_zeros())
}

/// The mask of the first `count` lanes.
#[inline(always)]
fn first(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
}

impl<const WIDTH: u32> Lanes<WIDTH> {
    /// The lanes' values combined by `op`, in order. `op` must be associative, and need not commute.
    /// Every lane gets the same result. Lanes that have ended, or that a partial warp lacks, are left
    /// out.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn reduce<T: Pod>(self, mut value: T, op: impl Fn(T, T) -> T) -> T {
        let present = self.ballot(true);
        if present != Self::FULL {
            return self.shuffle(self.scan_any(present, value, &op), highest(present));
        }
        for step in 0..const { WIDTH.ilog2() } {
            let other = self.shuffle_xor(value, 1 << step);
            let is_left = warp::lane() >> step & 1 == 0;
            let (left, right) = if is_left { (value, other) } else { (other, value) };
            value = op(left, right);
        }
        value
    }

    /// The values of the lanes up to and including this one, combined as by [`reduce`](Self::reduce).
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn scan<T: Pod>(self, value: T, op: impl Fn(T, T) -> T) -> T {
        let present = self.ballot(true);
        match present & present.wrapping_add(1) {
            0 => self.scan_leading(value, &op),
            _ => self.scan_any(present, value, &op),
        }
    }

    /// The values of the lanes before this one, combined as by [`reduce`](Self::reduce). The first lane
    /// gets `None`.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn exclusive_scan<T: Pod>(self, value: T, op: impl Fn(T, T) -> T) -> Option<T> {
        self.previous(self.scan(value, op))
    }

    /// The `value` of the nearest lane below that takes part.
    #[inline(always)]
    fn previous<T: Pod>(self, value: T) -> Option<T> {
        let (own, present) = (warp::lane() % WIDTH, self.ballot(true));
        let lane = highest(present & first(own));
        let value = self.shuffle(value, lane.min(own));
        (lane < own).then_some(value)
    }

    /// Scans a set of lanes that is contiguous and starts at the tile's first lane.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    fn scan_leading<T: Pod>(self, mut value: T, op: &impl Fn(T, T) -> T) -> T {
        for step in 0..const { WIDTH.ilog2() } {
            let other = self.shuffle_up(value, 1 << step);
            if warp::lane() % WIDTH >= 1 << step {
                value = op(other, value);
            }
        }
        value
    }

    /// Scans any set of lanes by pointer jumping: each lane tracks the nearest lane whose value it has
    /// yet to include.
    #[inline(always)]
    fn scan_any<T: Pod>(self, present: u32, mut value: T, op: &impl Fn(T, T) -> T) -> T {
        let own = warp::lane() % WIDTH;
        let mut next = highest(present & first(own));
        // Each jump doubles the distance. With this bound, the loop ends even if a lane panics in it.
        for _ in 0..const { WIDTH.ilog2() } {
            crate::hint::unroll::<1>();
            if !self.any(next < own) {
                break;
            }
            let (other, after) =
                (self.shuffle(value, next.min(own)), self.shuffle(next, next.min(own)));
            if next < own {
                (value, next) = (op(other, value), after);
            }
        }
        value
    }
}

/// One thread's partial results of a scan over one or more blocks.
pub(crate) struct Scan<T> {
    /// The total of the warps before this thread's.
    before: Option<T>,
    /// The total of the warp's lanes up to and including this one.
    own: T,
    /// The total of the whole block.
    pub total: T,
}

#[inline(always)]
fn join<T>(left: Option<T>, right: Option<T>, op: &impl Fn(T, T) -> T) -> Option<T> {
    match (left, right) {
        (Some(left), Some(right)) => Some(op(left, right)),
        (left, right) => left.or(right),
    }
}

impl<T: Pod> Scan<T> {
    #[inline(always)]
    #[track_caller]
    pub fn of_block(value: T, op: &impl Fn(T, T) -> T) -> Self {
        // Two arrays keep the next call from overwriting either before all the threads have read it.
        let (totals, prefixes) = (crate::shared!([T; 32]), crate::shared!([T; 32]));
        let slot = |warp: u32| (warp % 32) as usize;
        let (rank, last) = (thread::rank(), block::thread_count().wrapping_sub(1));
        let (warp, last_warp) = (rank / warp::SIZE, last / warp::SIZE);
        let own = Lanes::ALL.scan_leading(value, op);
        if rank == last || warp::lane() == warp::SIZE - 1 {
            totals[slot(warp)].set(own);
        }
        sync_everyone();
        if rank <= last_warp {
            let leaders = Lanes::<32>::of(first(last_warp.wrapping_add(1)));
            prefixes[slot(rank)].set(leaders.scan_leading(totals[slot(rank)].get(), op));
        }
        block::sync();
        let before = warp.checked_sub(1).map(|warp| prefixes[slot(warp)].get());
        Scan { before, own, total: prefixes[slot(last_warp)].get() }
    }

    /// Prepends the total of the earlier blocks.
    #[inline(always)]
    pub fn after(self, earlier: Option<T>, op: &impl Fn(T, T) -> T) -> Self {
        Scan { before: join(earlier, self.before, op), ..self }
    }

    #[inline(always)]
    pub fn inclusive(self, op: &impl Fn(T, T) -> T) -> T {
        self.before.map_or(self.own, |before| op(before, self.own))
    }

    #[inline(always)]
    pub fn exclusive(self, op: &impl Fn(T, T) -> T) -> Option<T> {
        let previous = warp::shuffle_up(self.own, 1);
        join(self.before, (warp::lane() > 0).then_some(previous), op)
    }
}

/// Waits at the block's barrier, and panics if any of the block's threads has ended.
#[inline(always)]
#[track_caller]
pub(crate) fn sync_everyone() {
    let everyone = block::sync_count(true) == block::thread_count();
    assert!(everyone, "every thread of the block must take part in this, and some have ended");
}

/// Combines the first `count` of the values that `get` gives. Each warp computes the result separately.
#[inline(always)]
pub(crate) fn fold<T: Pod>(
    count: u32,
    get: impl Fn(u32) -> T,
    op: &impl Fn(T, T) -> T,
) -> Option<T> {
    // Every warp uses as many lanes as the block's last warp has, so that all round a sum of floats in
    // the same way.
    let lanes = block::thread_count().wrapping_sub(1) % warp::SIZE + 1;
    let share = count.div_ceil(lanes);
    let start = warp::lane().wrapping_mul(share);
    let own = (start..count.min(start.wrapping_add(share))).map(get).reduce(op);
    let mask = warp::ballot(own.is_some());
    let scanned = own.map_or(T::zeroed(), |own| Lanes::<32>::of(mask).scan_leading(own, op));
    (mask != 0).then(|| warp::shuffle(scanned, highest(mask)))
}

/// Defines a group's three collectives, given a function that combines the totals of its first blocks.
macro_rules! collectives {
    ($group:literal, $notes:literal, ($($extra:ident: $type:ty)?), $fold:ident, $rank:expr, $count:expr) => {
        #[doc = concat!("The values of all the ", $group, "'s threads combined by `op`, block by block")]
        /// and in the order of their ranks. `op` must be associative, and need not commute.
        ///
        #[doc = $notes]
        #[inline(always)]
        #[track_caller]
        pub fn reduce<T: Pod>($($extra: $type,)? value: T, op: impl Fn(T, T) -> T) -> T {
            let total = Scan::of_block(value, &op).total;
            $fold($($extra,)? total, $count, &op).unwrap_or(total)
        }

        /// The values of the threads up to and including this one, combined as by [`reduce`].
        #[inline(always)]
        #[track_caller]
        pub fn scan<T: Pod>($($extra: $type,)? value: T, op: impl Fn(T, T) -> T) -> T {
            let scan = Scan::of_block(value, &op);
            let earlier = $fold($($extra,)? scan.total, $rank, &op);
            scan.after(earlier, &op).inclusive(&op)
        }

        /// The values of the threads before this one, combined as by [`reduce`]. The first gets `None`.
        #[inline(always)]
        #[track_caller]
        pub fn exclusive_scan<T: Pod>($($extra: $type,)? value: T, op: impl Fn(T, T) -> T) -> Option<T> {
            let scan = Scan::of_block(value, &op);
            let earlier = $fold($($extra,)? scan.total, $rank, &op);
            scan.after(earlier, &op).exclusive(&op)
        }
    };
}

pub(crate) use collectives;
