//! A hash table that counts keys. A tile of lanes probes a bucket at a time, so each probe is one
//! coalesced read, and lanes that hold the same key update its count only once.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use warpweft::atomic::DeviceScope;
use warpweft::prelude::*;
use warpweft::warp::Lanes;

const BUCKET: u32 = 8;
/// No key may have this value.
const EMPTY: u32 = 0;

/// The slots that a lane looks at for a key, one in each bucket.
fn probes(key: u32, slots: usize, tile: Lanes<BUCKET>) -> impl Iterator<Item = usize> {
    let buckets = slots / BUCKET as usize;
    let first = ((u64::from(key.wrapping_mul(0x9e37_79b9)) * buckets as u64) >> 32) as usize;
    (first..buckets)
        .chain(0..first)
        .map(move |bucket| bucket * BUCKET as usize + tile.rank() as usize)
}

/// The slot of `key`, which the whole tile looks for. It takes a free one if the key is new.
fn claim(keys: &[DeviceCell<u32>], key: u32, tile: Lanes<BUCKET>) -> usize {
    for slot in probes(key, keys.len(), tile) {
        let own = keys[slot].atomic(DeviceScope);
        let mut seen = own.load(Relaxed);
        while let lanes @ 1.. = tile.ballot(seen == key || seen == EMPTY) {
            // Slots fill in order and never change again, so the first such lane decides.
            let lane = lanes.trailing_zeros();
            if tile.rank() == lane && seen == EMPTY {
                seen = own.compare_exchange(EMPTY, key, Relaxed, Relaxed).err().unwrap_or(key);
            }
            if tile.shuffle(seen, lane) == key {
                return tile.shuffle(slot, lane);
            }
        }
    }
    panic!("the table is full")
}

#[kernel]
fn insert(input: &[u32], keys: &[DeviceCell<u32>], counts: &[DeviceCell<u32>]) {
    let tile = warp::tile::<BUCKET>();
    let own = input.get(thread::global_rank()).copied().unwrap_or(EMPTY);
    let same = tile.match_any(own);
    let mut leaders = tile.ballot(own != EMPTY && same.trailing_zeros() == tile.rank());
    while leaders != 0 {
        let leader = leaders.trailing_zeros();
        let slot = claim(keys, tile.shuffle(own, leader), tile);
        if tile.rank() == leader {
            counts[slot].atomic(DeviceScope).accumulate(same.count_ones());
        }
        leaders &= leaders - 1;
    }
}

/// Each tile looks one key up.
#[kernel]
fn look_up(wanted: &[u32], keys: &[u32], counts: &[u32], found: &[DeviceCell<u32>]) {
    let (tile, index) = (warp::tile::<BUCKET>(), thread::global_rank() / BUCKET as usize);
    let Some(&key) = wanted.get(index) else { return };
    for slot in probes(key, keys.len(), tile) {
        if keys[slot] == key {
            found[index].set(counts[slot]);
        }
        if tile.any(keys[slot] == key || keys[slot] == EMPTY) {
            return;
        }
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let len: usize = if device.is_gpu() { 1 << 20 } else { 1 << 13 };
    let input: Vec<u32> = (0..len).map(|i| 1 + (i / 3 * (i / 2) % (len - 3)) as u32).collect();
    let (mut keys, mut counts) = (device.zeroed::<u32>(len)?, device.zeroed::<u32>(len)?);
    insert(&device.upload(&input)?, &mut keys, &mut counts).launch(&device, Grid::for_len(len))?;

    let wanted: Vec<u32> = (1..=len as u32).collect();
    let mut found = device.zeroed::<u32>(len)?;
    look_up(&device.upload(&wanted)?, &keys, &counts, &mut found)
        .launch(&device, Grid::for_len(len * BUCKET as usize))?;

    let mut expected = HashMap::new();
    input.iter().for_each(|key| *expected.entry(key).or_insert(0) += 1);
    for (key, found) in wanted.iter().zip(found.to_vec()?) {
        assert_eq!(found, expected.get(key).copied().unwrap_or(0), "the count of {key}");
    }
    println!("{device} counted {} different keys among {len}", expected.len());
    Ok(())
}
