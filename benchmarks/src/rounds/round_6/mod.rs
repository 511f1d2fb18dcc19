//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;

use self::kernels::{
    BINS, Bucket, Bytes, CARS, CENTROIDS, Edge, NODES, Name, Region, Road, SUBSPACES,
};
use super::prelude::*;

cases! {
    hllc_step traffic_ring rc4_keystream miller_rabin pq_distances roi_align harris_corners lms_echo
    floyd_warshall boruvka_edges jaro_winkler bloom_probe
}

fn bytes(random: &mut Rng) -> Bytes {
    Bytes(random.u128(..).to_le_bytes())
}

/// The gas flows one way, in some cells faster than sound.
fn hllc_step(setup: &mut Setup) -> Result<Outcome> {
    let (n, ratio) = (setup.size(1 << 24, 300), 0.05f32);
    let cells = setup.random(n, |random| {
        let (density, pressure) = (0.8 + 0.4 * random.f32(), 0.8 + 0.4 * random.f32());
        let velocity = 0.5 + random.f32();
        [density, density * velocity, 2.5 * pressure + 0.5 * density * velocity * velocity]
    })?;
    let mut next = setup.zeroed::<[f32; 3]>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-5,
        [next],
        kernels::hllc_step(ratio, &cells, &mut next),
        |call| call.value(ratio).reads(&cells).writes(&mut next).value(int(n)),
        call.value(ratio).input(&cells).output(&mut next)
    )
}

/// Each car starts somewhere in its own stretch of six cells.
fn traffic_ring(setup: &mut Setup) -> Result<Outcome> {
    let (roads, steps) = (setup.size(4096, 2), int(setup.size(256, 10)));
    let road = Road { length: int(6 * CARS), speed_limit: 5, dawdling: u32::MAX / 4, steps };
    let n = roads * CARS;
    let places: Vec<_> = (0..n).map(|i| int(6 * (i % CARS)) + setup.random.i32(0..6)).collect();
    let (starts, seeds) =
        (setup.stream.upload(&places)?, setup.random(n, |random| random.u32(1..))?);
    let mut ends = setup.zeroed::<i32>(n)?;
    race!(
        setup,
        Grid::new(roads, CARS),
        0.0,
        [ends],
        kernels::traffic_ring(road, &starts, &seeds, &mut ends),
        |call| call.value(road).reads(&starts).reads(&seeds).writes(&mut ends),
        call.value(road).input(&starts).input(&seeds).output(&mut ends)
    )
}

fn rc4_keystream(setup: &mut Setup) -> Result<Outcome> {
    let (n, dropped) = (setup.size(1 << 16, 40), 256u32);
    let keys = setup.random(n, bytes)?;
    let mut streams = setup.zeroed::<[u32; 8]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [streams],
        kernels::rc4_keystream(dropped, &keys, &mut streams),
        |call| call.value(dropped).reads(&keys).writes(&mut streams).value(int(n)),
        call.value(dropped).input(&keys).output(&mut streams)
    )
}

fn miller_rabin(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 300);
    let candidates = setup.random(n, |random| random.u32(1 << 31..) | 1)?;
    let mut verdicts = setup.zeroed::<u8>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [verdicts],
        kernels::miller_rabin(&candidates, &mut verdicts),
        |call| call.reads(&candidates).writes(&mut verdicts).value(int(n)),
        call.input(&candidates).output(&mut verdicts)
    )
}

/// Both sides add the same terms in the same order, so the sums are exact.
fn pq_distances(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 24, 700);
    let tables = setup.random(SUBSPACES, |random| [(); CENTROIDS].map(|_| 0.1 + random.f32()))?;
    let codes = setup.random(n, bytes)?;
    let mut distances = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        Grid::new(setup.resident_blocks(), CENTROIDS),
        0.0,
        [distances],
        kernels::pq_distances(&tables, &codes, &mut distances),
        |call| call.reads(&tables).reads(&codes).writes(&mut distances).value(int(n)),
        call.input(&tables).input(&codes).output(&mut distances)
    )
}

/// Some regions overhang the edges of their feature maps.
fn roi_align(setup: &mut Setup) -> Result<Outcome> {
    let (images, channels, side, samples) = (4u32, setup.size(256, 3), setup.size(64, 12), 2i32);
    let (count, extent) = (setup.size(512, 5), side as f32);
    let features = setup.between(images as usize * channels * side * side, 1.0, 2.0)?;
    let regions = setup.random(count, |random| {
        let [left, top] = from_fn(|_| (0.75 * random.f32() - 0.05) * extent);
        let [right, bottom] = [left, top].map(|low| low + (0.1 + 0.3 * random.f32()) * extent);
        Region { image: random.u32(..images), left, top, right, bottom }
    })?;
    let n = count * channels * BINS * BINS;
    let mut pooled = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 256),
        5e-5,
        [pooled],
        kernels::roi_align(channels, side, samples, &features, &regions, &mut pooled),
        |call| call
            .value(int(channels))
            .value(int(side))
            .value(samples)
            .reads(&features)
            .reads(&regions)
            .writes(&mut pooled)
            .value(int(n)),
        call.value(channels)
            .value(side)
            .value(samples)
            .input(&features)
            .input(&regions)
            .output(&mut pooled)
    )
}

fn harris_corners(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(8192, 64), setup.size(4096, 16));
    let pixels = setup.random(w * h, |random| random.u8(..))?;
    let mut responses = setup.zeroed::<i32>(w * h)?;
    race!(
        setup,
        Grid::new([w / 32, h / 8], [32, 8]),
        0.0,
        [responses],
        kernels::harris_corners(int(w), int(h), &pixels, &mut responses),
        |call| call.value(int(w)).value(int(h)).reads(&pixels).writes(&mut responses),
        call.value(int(w)).value(int(h)).input(&pixels).output(&mut responses)
    )
}

/// The near signal has an offset, which keeps the residuals away from zero.
fn lms_echo(setup: &mut Setup) -> Result<Outcome> {
    let (channels, length, rate) = (setup.size(8192, 3), setup.size(1024, 64), 1e-3f32);
    let n = channels * length;
    let (far, near) = (setup.between(n, -1.0, 1.0)?, setup.between(n, 2.5, 3.5)?);
    let mut residuals = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(32 * channels, 256),
        1e-5,
        [residuals],
        kernels::lms_echo(rate, &far, &near, residuals.as_2d(length)?),
        |call| call
            .value(rate)
            .reads(&far)
            .reads(&near)
            .writes(&mut residuals)
            .value(int(length))
            .value(int(channels)),
        call.value(rate)
            .input(&far)
            .input(&near)
            .writes(&mut residuals)
            .value(length)
            .value(channels)
    )
}

/// An eighth of the possible edges exist. The others have a weight that no path reaches.
fn floyd_warshall(setup: &mut Setup) -> Result<Outcome> {
    let graphs = setup.size(2048, 2);
    let n = graphs * NODES * NODES;
    let weight = |i: usize| match setup.random.u32(..8000) {
        _ if i / NODES % NODES == i % NODES => 0,
        draw @ 0..1000 => draw + 1,
        _ => 1 << 30,
    };
    let matrices: Vec<u32> = (0..n).map(weight).collect();
    let (weights, mut distances) = (setup.stream.upload(&matrices)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        Grid::new(graphs, [NODES, 4]),
        0.0,
        [distances],
        kernels::floyd_warshall(&weights, &mut distances),
        |call| call.reads(&weights).writes(&mut distances),
        call.input(&weights).output(&mut distances)
    )
}

/// A component has eight vertices on average.
fn boruvka_edges(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 19, 44);
    let mut bounds = vec![0u32];
    for vertex in 0..n {
        bounds.push(bounds[vertex] + setup.random.u32(4..60));
    }
    let offsets = setup.stream.upload(&bounds)?;
    let edges = setup.random(bounds[n] as usize, |random| Edge {
        target: random.u32(..n as u32),
        weight: random.u32(..1 << 20),
    })?;
    let components = setup.random(n, |random| random.u32(..n as u32 / 8))?;
    let mut lightest = setup.stream.upload(&vec![u64::MAX; n / 8])?;
    race!(
        setup,
        line(32 * n, 256),
        0.0,
        [lightest],
        kernels::boruvka_edges(&offsets, &edges, &components, &mut lightest),
        |call| call
            .reads(&offsets)
            .reads(&edges)
            .reads(&components)
            .writes(&mut lightest)
            .value(int(n)),
        call.input(&offsets).input(&edges).input(&components).output(&mut lightest)
    )
}

/// The second name of each pair is the first with a few typing mistakes, and may be shorter.
fn jaro_winkler(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 200);
    let random = &mut setup.random;
    let pair = |_| {
        let letters = from_fn(|_| random.u8(b'a'..=b'z'));
        let first = Name { letters, length: random.u8(8..=31) };
        let mut second = Name { letters, length: first.length - random.u8(..3) };
        for _ in 0..3 {
            let place = random.usize(..30);
            second.letters.swap(place, place + 1);
            second.letters[random.usize(..31)] = random.u8(b'a'..=b'z');
        }
        (first, second)
    };
    let (firsts, seconds): (Vec<_>, Vec<_>) = (0..n).map(pair).unzip();
    let (firsts, seconds) = (setup.stream.upload(&firsts)?, setup.stream.upload(&seconds)?);
    let mut scores = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-6,
        [scores],
        kernels::jaro_winkler(&firsts, &seconds, &mut scores),
        |call| call.reads(&firsts).reads(&seconds).writes(&mut scores).value(int(n)),
        call.input(&firsts).input(&seconds).output(&mut scores)
    )
}

/// Three quarters of the filter's bits are set, so about a tenth of the rows pass.
fn bloom_probe(setup: &mut Setup) -> Result<Outcome> {
    let (n, count) = (setup.size(1 << 24, 608), setup.size(250_000, 50));
    let buckets =
        setup.random(count, |random| Bucket(from_fn(|_| random.u32(..) | random.u32(..))))?;
    let keys = setup.random(n, |random| random.u64(..))?;
    let mut selection = setup.zeroed::<u32>(n / 32)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [selection],
        kernels::bloom_probe(&buckets, &keys, &mut selection),
        |call| call
            .reads(&buckets)
            .value(int(count))
            .reads(&keys)
            .writes(&mut selection)
            .value(int(n)),
        call.input(&buckets).input(&keys).output(&mut selection)
    )
}
