//! The families that every device runs, each against a reference that the host works out.

mod atomics;
mod copies;
mod groups;
mod matrices;
mod numbers;
mod warps;

use warpweft::prelude::*;
use warpweft::{Pod, Result};

/// What `f` gives in each of the grid's `threads` threads, given its global rank. A thread that gives
/// `None` leaves zeros.
fn run<T: Pod + DeviceData>(
    grid: Grid,
    threads: usize,
    f: impl Fn(u32) -> Option<T> + Copy + Send + Sync + 'static,
) -> Result<Vec<T>> {
    #[kernel(max_threads = 1024)]
    fn each<T: Pod>(f: impl Fn(u32) -> Option<T>, out: &[DeviceCell<T>]) {
        let rank = thread::global_rank();
        if let (Some(value), Some(slot)) = (f(rank as u32), out.get(rank)) {
            slot.set(value);
        }
    }

    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed::<T>(threads)?;
    each::<T>(f, &mut out).launch(&stream, grid)?;
    out.to_vec()
}

/// What `f` makes of each input in a kernel.
fn map<I: DeviceData + Copy, T: Pod + DeviceData>(
    inputs: &[I],
    f: impl Fn(I) -> T + Copy + Send + Sync + 'static,
) -> Result<Vec<T>> {
    #[kernel]
    fn apply<I: Copy, T: Pod>(f: impl Fn(I) -> T, inputs: &[I], out: &[DeviceCell<T>]) {
        if let Some((&input, slot)) = inputs.iter().zip(out).nth(thread::global_index().x) {
            slot.set(f(input));
        }
    }

    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed::<T>(inputs.len())?;
    apply::<I, T>(f, &stream.upload(inputs)?, &mut out)
        .launch(&stream, Grid::for_len(inputs.len()))?;
    out.to_vec()
}

/// Bits that look random.
fn noise(seed: u32) -> u32 {
    let bits = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9);
    (bits ^ bits >> 15).wrapping_mul(0x85eb_ca6b).rotate_left(13)
}

/// The map `x -> a * x + b`. Composing them is associative and does not commute, so a result shows the
/// order of its parts.
type Affine = [u32; 2];

fn affine(seed: u32) -> Affine {
    [noise(seed) | 1, noise(!seed)]
}

fn compose([a, b]: Affine, [c, d]: Affine) -> Affine {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

/// What a reduction, a scan and an exclusive scan give each of the threads with these ranks.
fn collectives(ranks: impl Iterator<Item = u32>) -> Vec<[Affine; 3]> {
    let (mut scans, mut before) = (Vec::new(), None);
    for rank in ranks {
        let own = before.map_or(affine(rank), |before| compose(before, affine(rank)));
        scans.push((own, before.replace(own).unwrap_or_default()));
    }
    scans.into_iter().map(|(own, earlier)| [before.unwrap(), own, earlier]).collect()
}
