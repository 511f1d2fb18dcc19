//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
mod kernels;

use std::array::from_fn;
use std::f32::consts::PI;
use std::ops::RangeInclusive;

use self::kernels::{CELLS, Channel, Gf128, Neuron, Node, POSITIONS, Quote, Trade};
use super::prelude::*;

cases! {
    hodgkin_huxley weno_advection ascon_seal ghash_digests forest_predict ctc_loss demosaic back_projection
    label_propagation myers_search csv_delimiters asof_join
}

/// Gives the starts of groups of random lengths, followed by the end of the last one.
fn ragged(random: &mut Rng, groups: usize, lengths: RangeInclusive<u32>) -> Vec<u32> {
    let mut starts = vec![0];
    for group in 0..groups {
        starts.push(starts[group] + random.u32(lengths.clone()));
    }
    starts
}

/// The run ends before any neuron fires, so rounding errors stay small.
fn hodgkin_huxley(setup: &mut Setup) -> Result<Outcome> {
    let (n, dt, steps) = (setup.size(1 << 19, 70), 0.01f32, 80u32);
    let channels = [(120.0, 50.0), (36.0, -77.0), (0.3, -54.4)]
        .map(|(conductance, reversal)| Channel { conductance, reversal });
    let neurons = setup.random(n, |random| Neuron {
        potential: -75.0 + 15.0 * random.f32(),
        gates: [0.05, 0.6, 0.32].map(|resting| resting * (0.95 + 0.1 * random.f32())),
    })?;
    let (stimuli, mut out) = (setup.between(n, 0.0, 10.0)?, setup.zeroed::<[f32; 4]>(n)?);
    race!(
        setup,
        line(n, 128),
        5e-5,
        [out],
        kernels::hodgkin_huxley(channels, dt, steps, &neurons, &stimuli, &mut out),
        |call| {
            let call = call.value(channels).value(dt).value(steps);
            call.reads(&neurons).reads(&stimuli).writes(&mut out).value(int(n))
        },
        call.value(channels)
            .value(dt)
            .value(steps)
            .input(&neurons)
            .input(&stimuli)
            .output(&mut out)
    )
}

fn weno_advection(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, courant) = (setup.size(8192, 2 * CELLS), setup.size(4096, 2), 0.4f32);
    let (tracer, mut next) = (setup.between(w * h, 1.0, 2.0)?, setup.zeroed::<f32>(w * h)?);
    race!(
        setup,
        Grid::new([w / CELLS, h], CELLS),
        1e-5,
        [next],
        kernels::weno_advection(courant, int(w), &tracer, &mut next),
        |call| call.value(courant).value(int(w)).reads(&tracer).writes(&mut next),
        call.value(courant).value(int(w)).input(&tracer).output(&mut next)
    )
}

fn ascon_seal(setup: &mut Setup) -> Result<Outcome> {
    let (packets, blocks) = (setup.size(1 << 19, 50), setup.size(16, 3));
    let (key, salt): ([u64; 2], u64) = (from_fn(|_| setup.random.u64(..)), setup.random.u64(..));
    let plain = setup.random(2 * blocks * packets, |random| random.u64(..))?;
    let (mut cipher, mut tags) =
        (setup.zeroed::<u64>(plain.len())?, setup.zeroed::<[u64; 2]>(packets)?);
    race!(
        setup,
        line(packets, 128),
        0.0,
        [cipher, tags],
        kernels::ascon_seal(key, salt, blocks, &plain, &mut cipher, &mut tags),
        |call| {
            let call = call.value(key).value(salt).value(int(blocks));
            call.reads(&plain).writes(&mut cipher).writes(&mut tags).value(int(packets))
        },
        {
            let call = call.value(key).value(salt).value(blocks);
            call.input(&plain).output(&mut cipher).output(&mut tags)
        }
    )
}

fn ghash_digests(setup: &mut Setup) -> Result<Outcome> {
    let (messages, length) = (setup.size(8192, 3), setup.size(256, 96));
    let mut table = [Gf128(setup.random.u128(..)); 32];
    for k in 1..table.len() {
        table[k] = table[k - 1] * table[0];
    }
    let powers = setup.stream.upload(&[table])?;
    let blocks = setup.random(messages * length, |random| Gf128(random.u128(..)))?;
    let mut digests = setup.zeroed::<[u64; 2]>(messages)?;
    race!(
        setup,
        line(32 * messages, 128),
        0.0,
        [digests],
        kernels::ghash_digests(length, &powers, &blocks, digests.as_2d(1)?),
        |call| {
            let call = call.value(int(length)).reads(&powers).reads(&blocks);
            call.writes(&mut digests).value(int(messages))
        },
        {
            let call = call.value(length).reads(&powers).input(&blocks);
            call.writes(&mut digests).value(1usize).value(messages)
        }
    )
}

/// Appends a random tree of at most this depth, and gives the place of its root.
fn grow(random: &mut Rng, nodes: &mut Vec<Node>, features: u16, depth: u32) -> u32 {
    let root = nodes.len();
    nodes.push(Node::Leaf { score: 0.4 * (random.f32() - 0.5) });
    if depth > 4 || (depth > 0 && random.f32() < 0.85) {
        let [left, right] = from_fn(|_| grow(random, nodes, features, depth - 1));
        let (missing_goes_left, feature) = (random.bool(), random.u16(..features));
        let threshold = 0.2 + 0.6 * random.f32();
        nodes[root] = Node::Split { missing_goes_left, feature, threshold, left, right };
    }
    root as u32
}

/// One value in twenty is missing.
fn forest_predict(setup: &mut Setup) -> Result<Outcome> {
    let (rows, trees, features) = (setup.size(1 << 18, 100), setup.size(64, 5), 16usize);
    let mut nodes = Vec::new();
    let roots: Vec<_> =
        (0..trees).map(|_| grow(&mut setup.random, &mut nodes, features as u16, 8)).collect();
    let (roots, nodes) = (setup.stream.upload(&roots)?, setup.stream.upload(&nodes)?);
    let value = |random: &mut Rng| if random.u8(..20) == 0 { f32::NAN } else { random.f32() };
    let (table, mut out) = (setup.random(rows * features, value)?, setup.zeroed::<f32>(rows)?);
    race!(
        setup,
        line(rows, 256),
        2e-6,
        [out],
        kernels::forest_predict(features, &roots, &nodes, &table, &mut out),
        |call| {
            let call = call.value(int(features)).reads(&roots).value(int(trees)).reads(&nodes);
            call.reads(&table).writes(&mut out).value(int(rows))
        },
        call.value(features).input(&roots).input(&nodes).input(&table).output(&mut out)
    )
}

/// There are over twice as many frames as labels, so every transcript has an alignment.
fn ctc_loss(setup: &mut Setup) -> Result<Outcome> {
    let (utterances, frames, classes) = (setup.size(2048, 2), setup.size(256, 20), 32usize);
    let longest = setup.size(POSITIONS / 2 - 1, 8) as u32;
    let starts = ragged(&mut setup.random, utterances, longest / 2..=longest);
    let labels = setup.random(starts[utterances] as usize, |random| random.u8(1..classes as u8))?;
    let starts = setup.stream.upload(&starts)?;
    let log_probs = setup.between(utterances * frames * classes, -6.0, -2.0)?;
    let mut losses = setup.zeroed::<f32>(utterances)?;
    let (frames, classes) = (frames as u32, classes as u32);
    race!(
        setup,
        Grid::new(utterances, POSITIONS),
        1e-5,
        [losses],
        kernels::ctc_loss(frames, classes, &log_probs, &starts, &labels, &mut losses),
        |call| {
            let call = call.value(frames).value(classes);
            call.reads(&log_probs).reads(&starts).reads(&labels).writes(&mut losses)
        },
        {
            let call = call.value(frames).value(classes);
            call.input(&log_probs).input(&starts).input(&labels).output(&mut losses)
        }
    )
}

fn demosaic(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(8192, 38), setup.size(4096, 10));
    let raw = setup.random(w * h, |random| random.u16(..4096))?;
    let mut image = setup.zeroed::<[u8; 4]>(w * h)?;
    race!(
        setup,
        Grid::new([w.div_ceil(32), h.div_ceil(8)], [32, 8]),
        0.0,
        [image],
        kernels::demosaic(&raw, image.as_2d(w)?),
        |call| call.reads(&raw).writes(&mut image).value(int(w)).value(int(h)),
        call.input(&raw).writes(&mut image).value(w).value(h)
    )
}

/// The detector is wider than the slice's diagonal, so no ray falls on its edge.
fn back_projection(setup: &mut Setup) -> Result<Outcome> {
    let (side, views) = (setup.size(1024, 20), setup.size(360, 12));
    let bins = side * 3 / 2;
    let (sines, cosines): (Vec<_>, Vec<_>) =
        (0..views).map(|view| (PI * view as f32 / views as f32).sin_cos()).unzip();
    let (cosines, sines) = (setup.stream.upload(&cosines)?, setup.stream.upload(&sines)?);
    let sinogram = setup.between(views * bins, 1.0, 2.0)?;
    let mut slice = setup.zeroed::<f32>(side * side)?;
    let (views, bins) = (int(views), int(bins));
    race!(
        setup,
        Grid::new([side.div_ceil(16), side.div_ceil(16)], [16, 16]),
        3e-5,
        [slice],
        kernels::back_projection(views, bins, &cosines, &sines, &sinogram, slice.as_2d(side)?),
        |call| {
            let call = call.value(views).value(bins).reads(&cosines).reads(&sines);
            call.reads(&sinogram).writes(&mut slice).value(int(side)).value(int(side))
        },
        {
            let call = call.value(views).value(bins).input(&cosines).input(&sines);
            call.input(&sinogram).writes(&mut slice).value(side).value(side)
        }
    )
}

/// A vertex's neighbours have numbers near its own, and so share a few labels.
fn label_propagation(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 30);
    let starts = ragged(&mut setup.random, n, 0..=32);
    let mut neighbours = Vec::with_capacity(starts[n] as usize);
    for (vertex, ends) in starts.windows(2).enumerate() {
        let nearby = vertex.saturating_sub(1024) as u32..n.min(vertex + 1024) as u32;
        neighbours.extend((ends[0]..ends[1]).map(|_| setup.random.u32(nearby.clone())));
    }
    let labels: Vec<_> = (0..n as u32).map(|vertex| vertex / 256 + setup.random.u32(..4)).collect();
    let (starts, neighbours) = (setup.stream.upload(&starts)?, setup.stream.upload(&neighbours)?);
    let (labels, mut next) = (setup.stream.upload(&labels)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(32 * n, 256),
        0.0,
        [next],
        kernels::label_propagation(&starts, &neighbours, &labels, next.as_2d(1)?),
        |call| call
            .reads(&starts)
            .reads(&neighbours)
            .reads(&labels)
            .writes(&mut next)
            .value(int(n)),
        {
            let call = call.input(&starts).input(&neighbours).input(&labels);
            call.writes(&mut next).value(1usize).value(n)
        }
    )
}

/// The lines are reads of DNA, and the pattern is as long as a sequencing adapter.
fn myers_search(setup: &mut Setup) -> Result<Outcome> {
    let (lines, pattern_length) = (setup.size(1 << 19, 60), 40u32);
    let base = |random: &mut Rng| b"ACGT"[random.usize(..4)];
    let mut masks = [0u64; 256];
    for place in 0..pattern_length {
        masks[usize::from(base(&mut setup.random))] |= 1 << place;
    }
    let starts = ragged(&mut setup.random, lines, 60..=120);
    let text = setup.random(starts[lines] as usize, base)?;
    let (masks, starts) = (setup.stream.upload(&[masks])?, setup.stream.upload(&starts)?);
    let mut matches = setup.zeroed::<[u32; 2]>(lines)?;
    race!(
        setup,
        line(lines, 256),
        0.0,
        [matches],
        kernels::myers_search(pattern_length, &masks, &starts, &text, &mut matches),
        |call| {
            let call = call.value(pattern_length).reads(&masks).reads(&starts).reads(&text);
            call.writes(&mut matches).value(int(lines))
        },
        call.value(pattern_length).reads(&masks).input(&starts).input(&text).output(&mut matches)
    )
}

fn csv_delimiters(setup: &mut Setup) -> Result<Outcome> {
    const LETTERS: &[u8; 32] = b"0123456789.- etaoinshrdlu,,,,,\n\"";
    let (pages, page_size) = (setup.size(20480, 3), setup.size(4096, 160));
    let capacity = page_size / 8;
    let text = setup.random(pages * page_size, |random| LETTERS[random.usize(..LETTERS.len())])?;
    let (mut places, mut counts) =
        (setup.zeroed::<u16>(pages * capacity)?, setup.zeroed::<u32>(pages)?);
    let (page_size, capacity) = (page_size as u32, capacity as u32);
    race!(
        setup,
        line(32 * pages, 128),
        0.0,
        [places, counts],
        kernels::csv_delimiters(page_size, capacity, &text, &mut places, &mut counts),
        |call| {
            let call = call.value(page_size).value(capacity).reads(&text);
            call.writes(&mut places).writes(&mut counts).value(int(pages))
        },
        call.value(page_size).value(capacity).input(&text).output(&mut places).output(&mut counts)
    )
}

/// Each symbol's quotes are spread over the day, and the trades come at random times.
fn asof_join(setup: &mut Setup) -> Result<Outcome> {
    const DAY: i64 = 23_400_000_000;
    let (n, symbols, most) =
        (setup.size(1 << 22, 300), setup.size(4096, 5), setup.size(2000, 40) as u32);
    let max_age = 4 * DAY / i64::from(most);
    let starts = ragged(&mut setup.random, symbols, most / 20..=most);
    let mut times = Vec::with_capacity(starts[symbols] as usize);
    for ends in starts.windows(2) {
        let count = i64::from(ends[1] - ends[0]);
        let gap = DAY / count;
        times.extend((0..count).map(|k| k * gap + setup.random.i64(0..gap)));
    }
    let quotes = setup.random(times.len(), |random| {
        let bid = random.i32(9_000..11_000);
        Quote { bid, ask: bid + random.i32(1..20) }
    })?;
    let trades = setup.random(n, |random| Trade {
        time: random.i64(0..DAY),
        symbol: random.u32(..symbols as u32),
        price: random.i32(9_000..11_000),
    })?;
    let (starts, times) = (setup.stream.upload(&starts)?, setup.stream.upload(&times)?);
    let mut spreads = setup.zeroed::<i32>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [spreads],
        kernels::asof_join(max_age, &starts, &times, &quotes, &trades, &mut spreads),
        |call| {
            let call = call.value(max_age).reads(&starts).reads(&times).reads(&quotes);
            call.reads(&trades).writes(&mut spreads).value(int(n))
        },
        {
            let call = call.value(max_age).input(&starts).input(&times).input(&quotes);
            call.input(&trades).output(&mut spreads)
        }
    )
}
