//! A prefix sum in one pass. Each block scans a tile, publishes its total, and looks back over the
//! tiles before it until it finds one whose prefix is known.

use std::sync::atomic::Ordering::Relaxed;

use warpweft::atomic::DeviceScope;
use warpweft::prelude::*;

const THREADS: usize = 256;
const ITEMS: usize = 8;
const TILE: usize = THREADS * ITEMS;

/// A tile's state is one word, so that a flag and its sum arrive together. It starts as zero.
const OWN_SUM: u64 = 1 << 32;
const PREFIX: u64 = 2 << 32;

#[kernel(threads = THREADS)]
fn scan(
    input: &[u32],
    output: &[DeviceCell<u32>],
    states: &[DeviceCell<u64>],
    next: &DeviceCell<u32>,
) {
    let (ticket, carried) = (shared!(u32), shared!(u32));
    // Tiles go out in the order in which blocks start, so none waits for a block that has not.
    if thread::rank() == 0 {
        ticket.set(next.atomic(DeviceScope).fetch_add(1, Relaxed));
    }
    block::sync();
    let tile = ticket.get() as usize;
    let first = tile * TILE + thread::rank() as usize * ITEMS;

    let mut sum = 0u32;
    let sums: [u32; ITEMS] = std::array::from_fn(|item| {
        sum = sum.wrapping_add(input.get(first + item).copied().unwrap_or(0));
        sum
    });
    let through = block::scan(sum, u32::wrapping_add);
    if thread::rank() as usize >= THREADS - 32 {
        let before = look_back(states, tile, warp::shuffle(through, 31));
        if warp::lane() == 0 {
            carried.set(before);
        }
    }
    block::sync();

    let before = carried.get().wrapping_add(through).wrapping_sub(sum);
    for (item, sum) in sums.into_iter().enumerate() {
        if let Some(slot) = output.get(first + item) {
            slot.set(before.wrapping_add(sum));
        }
    }
}

/// One warp publishes the tile's `total`, and finds the sum of all the tiles before it.
fn look_back(states: &[DeviceCell<u64>], tile: usize, total: u32) -> u32 {
    let publish = |flag: u64, sum: u32| {
        if warp::lane() == 0 {
            states[tile].atomic(DeviceScope).store(flag | u64::from(sum), Relaxed);
        }
    };
    let read = |other: usize| loop {
        match states[other].atomic(DeviceScope).load(Relaxed) {
            0 => {}
            state => break state,
        }
    };
    publish(OWN_SUM, total);
    let (mut before, mut distance) = (0u32, warp::lane() as usize + 1);
    loop {
        let state = tile.checked_sub(distance).map_or(PREFIX, read);
        let known = warp::ballot(state >= PREFIX);
        let counts = known & warp::lanes_below() == 0;
        before = before
            .wrapping_add(warp::reduce(if counts { state as u32 } else { 0 }, u32::wrapping_add));
        if known != 0 {
            publish(PREFIX, before.wrapping_add(total));
            return before;
        }
        distance += 32;
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let len: usize = if device.is_gpu() { 10_000_019 } else { 200_003 };
    let values: Vec<u32> = (0..len).map(|i| (i * i % 1009) as u32).collect();
    let tiles = len.div_ceil(TILE);

    let (input, mut output) = (device.upload(&values)?, device.zeroed::<u32>(len)?);
    let (mut states, mut next) = (device.zeroed::<u64>(tiles)?, device.zeroed::<u32>(1)?);
    scan(&input, &mut output, &mut states, &mut next).launch(&device, Grid::new(tiles, THREADS))?;

    let mut sum = 0u32;
    for (value, found) in values.into_iter().zip(output.to_vec()?) {
        sum = sum.wrapping_add(value);
        assert_eq!(found, sum);
    }
    println!("{device} scanned {len} values in {tiles} tiles, to a sum of {sum}");
    Ok(())
}
