//! Gives each tile of a launch the combined value of all the tiles before it, in a single pass.
//!
//! This is Merrill and Garland's decoupled look-back, with two levels. Each tile publishes its own total, and scans those of
//! the earlier tiles in its *group* of 32. A group's last tile publishes the group's total, and later replaces that with the
//! value of everything up to the group's end. A tile finds the nearest such prefix, and adds the totals of the groups
//! after it one by one. So the grouping of the values never depends on timing, and a scan of floats is repeatable.
//!
//! Each 32 bits of a published value share an atomic word with its state, so no fence is needed. A tile waits only for
//! tiles with lower indices, which every device has started earlier.

use std::mem::MaybeUninit;

use super::lanes::{self, LANES, Words, lane, warp_index, words};
use super::monoid::Monoid;
use super::parts;
use super::scratch::{Scratch, Shared, Word};
use super::task::{THREADS, shared_array};
use crate::error::{Result, ensure};
use crate::{Stream, thread, warp};

/// The number of warps in a tile.
pub const WARPS: usize = THREADS / LANES;

/// The number of earlier groups that a tile reads at once.
const WINDOW: usize = 8;

const EMPTY: u32 = 0;
const TOTAL: u32 = 1;
const PREFIX: u32 = 2;

/// The published values of a launch: a slot for each tile, and then one for each group.
pub struct LookBack<'a, M> {
    pub monoid: M,
    slots: Shared<'a, u64>,
    tiles: usize,
}

parts!([M: Monoid] LookBack<'_, M> => monoid, slots);

impl<'a, M: Monoid<Value: Copy>> LookBack<'a, M> {
    /// The number of atomic words in a slot. An empty value still needs one, for its state.
    const SLOT: usize = if words::<M::Value>() == 0 { 1 } else { words::<M::Value>() };

    pub fn scratch(stream: &Stream, tiles: usize) -> Result<Scratch<u64>> {
        ensure!(tiles <= i32::MAX as usize, Limit, "the iterator has too many items for one scan");
        Scratch::zeroed(stream, (tiles + tiles.div_ceil(LANES)) * Self::SLOT)
    }

    /// `slots` comes from [`scratch`](Self::scratch), with the same number of tiles.
    pub fn new(monoid: M, slots: &'a Scratch<u64>, tiles: usize) -> Self {
        LookBack { monoid, slots: slots.shared(), tiles }
    }

    /// Takes each warp's total, and returns the value of all that comes before the warp.
    ///
    /// # Safety
    ///
    /// Each thread of each tile calls this once, with its tile's index.
    #[inline(always)]
    pub unsafe fn before_warp(&self, tile: usize, total: M::Value) -> Option<M::Value> {
        // These hold each warp's total and then its prefix within the group, the group's prefix, and its total.
        let (of_warps, of_group) = (shared_array!(M::Value, WARPS), shared_array!(M::Value, 2));
        // SAFETY: a barrier lies between each write and the reads of other threads, and finds any writer that has ended.
        unsafe {
            if lane() == 0 {
                of_warps.add(warp_index()).write(total);
            }
            lanes::whole_block(THREADS)?;
            if warp_index() == 0 {
                let totals = of_warps.add(lane() % WARPS).read();
                let totals = lanes::scan::<M, WARPS>(&self.monoid, totals, WARPS)?;
                let (before, group) =
                    self.within_group(tile, lanes::broadcast(totals, WARPS - 1)?)?;
                let earlier = lanes::previous(&self.monoid, totals)?;
                if lane() < WARPS {
                    of_warps.add(lane()).write(self.monoid.combine(before, earlier));
                }
                if lane() == LANES - 1 {
                    of_group.add(1).write(group);
                }
            } else if warp_index() == 1 {
                let before = self.before_group(tile / LANES)?;
                if lane() == 0 {
                    of_group.write(before);
                }
            }
            lanes::whole_block(THREADS)?;
            if tile % LANES == LANES - 1 && lanes::thread_index() == 0 {
                let prefix = self.monoid.combine(of_group.read(), of_group.add(1).read());
                self.publish(self.tiles.wrapping_add(tile / LANES), PREFIX, prefix);
            }
            Some(self.monoid.combine(of_group.read(), of_warps.add(warp_index()).read()))
        }
    }

    /// The twin of [`before_warp`](Self::before_warp), which replaces each of `totals` with the value before it.
    ///
    /// # Safety
    ///
    /// Each tile calls this once, with its index.
    pub unsafe fn before_warps_on_cpu(&self, tile: usize, totals: &mut [M::Value]) {
        let (monoid, place, group) = (&self.monoid, tile % LANES, self.tiles + tile / LANES);
        let wait = |slot| loop {
            // SAFETY: the slot is that of an earlier tile or group.
            match unsafe { self.read(slot) } {
                (EMPTY, _) => thread::spin_loop(),
                // SAFETY: a value that has a state was published.
                (state, value) => break (state, unsafe { value.assume_init() }),
            }
        };
        lanes::scan_on_cpu(monoid, totals);
        let mut tiles = [totals[totals.len() - 1]; LANES];
        // SAFETY: the slots are the tile's own, and that of the group which it ends.
        let publish = |slot, state, value| unsafe { self.publish(slot, state, value) };
        publish(tile, TOTAL, tiles[place]);
        (0..place).for_each(|earlier| tiles[earlier] = wait(tile - place + earlier).1);
        lanes::scan_on_cpu(monoid, &mut tiles[..=place]);
        if place == LANES - 1 {
            publish(group, TOTAL, tiles[place]);
        }

        let (mut before, mut between) = (monoid.identity(), Vec::new());
        for earlier in (self.tiles..group).rev() {
            match wait(earlier) {
                (TOTAL, total) => between.push(total),
                (_, prefix) => {
                    before = prefix;
                    break;
                }
            }
        }
        let before = between.into_iter().rfold(before, |all, next| monoid.combine(all, next));
        if place == LANES - 1 {
            publish(group, PREFIX, monoid.combine(before, tiles[place]));
        }
        let in_group = lanes::previous_on_cpu(monoid, &tiles, place);
        for warp in (0..totals.len()).rev() {
            let earlier = lanes::previous_on_cpu(monoid, totals, warp);
            totals[warp] = monoid.combine(before, monoid.combine(in_group, earlier));
        }
    }

    /// Publishes a tile's total, and returns the value of the earlier tiles in its group. For the last tile, it also
    /// publishes the group's total, and returns that in the last lane.
    #[inline(always)]
    unsafe fn within_group(&self, tile: usize, total: M::Value) -> Option<(M::Value, M::Value)> {
        let (place, mut value, mut is_known) = (tile % LANES, total, lane() >= tile % LANES);
        // SAFETY: the slots are those of this tile, of earlier ones, and of their group.
        unsafe {
            if lane() == 0 {
                self.publish(tile, TOTAL, total);
            }
            loop {
                if !is_known && let (TOTAL, earlier) = self.read((tile - place) + lane()) {
                    (value, is_known) = (earlier.assume_init(), true);
                }
                if warp::ballot(is_known) == u32::MAX {
                    break;
                }
                thread::spin_loop();
            }
            let value = lanes::scan::<M, LANES>(&self.monoid, value, place + 1)?;
            if place == LANES - 1 && lane() == place {
                self.publish(self.tiles.wrapping_add(tile / LANES), TOTAL, value);
            }
            Some((lanes::broadcast(lanes::previous(&self.monoid, value)?, place)?, value))
        }
    }

    /// The value of all the groups before this one. Each lane reads one, and the first lane reads the nearest.
    #[inline(always)]
    unsafe fn before_group(&self, group: usize) -> Option<M::Value> {
        let (mut state, mut value) = (EMPTY, MaybeUninit::new(self.monoid.identity()));
        let nearest = loop {
            if lane() >= group {
                state = PREFIX;
            } else if lane() < WINDOW && state != PREFIX {
                // SAFETY: the slot is that of an earlier group.
                (state, value) = unsafe { self.read(self.tiles.wrapping_add(group - 1 - lane())) };
            }
            let nearest = warp::ballot(state == PREFIX).trailing_zeros();
            if nearest < warp::ballot(state != EMPTY).trailing_ones() {
                break nearest as usize;
            }
            thread::spin_loop();
        };
        // SAFETY: each lane up to the nearest prefix has a state, and so a value.
        let of_lane =
            |lane| lanes::broadcast(value, lane).map(|value| unsafe { value.assume_init() });
        let mut before = of_lane(nearest)?;
        for lane in (0..nearest).rev() {
            before = self.monoid.combine(before, of_lane(lane)?);
        }
        Some(before)
    }

    #[inline(always)]
    unsafe fn publish(&self, slot: usize, state: u32, value: M::Value) {
        let value = Words::of(&value);
        for index in 0..Self::SLOT {
            let word = if size_of::<M::Value>() == 0 { 0 } else { value.get(index) };
            // SAFETY: the caller has a slot's index.
            unsafe {
                Word::store(self.word(slot, index), u64::from(state) << 32 | u64::from(word))
            };
        }
    }

    /// A slot's state and value. One that is being replaced reads as empty.
    #[inline(always)]
    unsafe fn read(&self, slot: usize) -> (u32, MaybeUninit<M::Value>) {
        let (mut state, mut value) = (TOTAL | PREFIX, Words(MaybeUninit::uninit()));
        for index in 0..Self::SLOT {
            // SAFETY: the caller has a slot's index.
            let word = unsafe { Word::load(self.word(slot, index)) };
            state &= (word >> 32) as u32;
            if size_of::<M::Value>() > 0 {
                value.set(index, word as u32);
            }
        }
        (state, value.0)
    }

    #[inline(always)]
    unsafe fn word(&self, slot: usize, index: usize) -> *mut u64 {
        // SAFETY: the caller has a slot's index, and that of one of its words.
        unsafe { self.slots.at(slot.wrapping_mul(Self::SLOT).wrapping_add(index)) }
    }
}
