//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::iter::repeat_with;

use glam::{Mat3, Vec3};
use half::f16;

use self::kernels::{
    BINS, BabyBear, COST, Edge, FEATURES, Feature, Fluid, GANG, GridPoint, Ingredient, LEVELS,
    Level, MASK, MixBlock, NODES, Neutron, ORDER, PAGE, Particle, Quartic, REACTIONS, Regulariser,
    Rgba, Sums,
};
use super::prelude::*;

cases! {
    mpm_scatter cross_sections spectral_helmholtz scrypt_mix fri_fold lwe_keyswitch best_split
    graph_attention hash_encoding bc1_compress lz4_decode relax_edges
}

/// Makes the offsets of rows that have these lengths.
fn running_totals(lengths: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut totals = vec![0];
    for length in lengths {
        totals.push(totals[totals.len() - 1] + length);
    }
    totals
}

/// Each cell has four particles, in the cells' order. They all move one way, so no sum cancels.
fn mpm_scatter(setup: &mut Setup) -> Result<Outcome> {
    let cells = setup.size(64, 4);
    let (n, side, random) = (4 * cells.pow(3), cells + 4, &mut setup.random);
    let fluid = Fluid {
        dt: 1e-4,
        spacing: 1.0 / 64.0,
        particle_mass: 0.25,
        particle_volume: 0.25,
        stiffness: 40.0,
        side: side as u32,
    };
    let particle = |p: usize| {
        let cell = [p / 4 % cells, p / 4 / cells % cells, p / 4 / cells / cells];
        Particle {
            position: Vec3::from(cell.map(|at| at as f32 + 1.0 + random.f32())) * fluid.spacing,
            velocity: Vec3::from_array(from_fn(|_| 1.0 + random.f32())),
            affine: Mat3::from_cols_array(&from_fn(|_| 4.0 * random.f32() - 2.0)),
            volume_ratio: 0.98 + 0.04 * random.f32(),
        }
    };
    let cloud: Vec<_> = (0..n).map(particle).collect();
    let (particles, mut nodes) =
        (setup.stream.upload(&cloud)?, setup.zeroed::<f32>(4 * side.pow(3))?);
    race!(
        setup,
        line(n, 256),
        1e-4,
        [nodes],
        kernels::mpm_scatter(fluid, &particles, &mut nodes),
        |call| call.value(fluid).reads(&particles).writes(&mut nodes).value(int(n)),
        call.value(fluid).input(&particles).output(&mut nodes)
    )
}

/// The numbers of nuclides, points and ingredients are those of XSBench's small reactor.
fn cross_sections(setup: &mut Setup) -> Result<Outcome> {
    let (n, nuclides, points) = (setup.size(1 << 19, 100), 68, setup.size(11303, 200));
    let bounds = running_totals([34, 5, 4, 4, 27, 21, 21, 21, 21, 21, 9, 9]);
    let (materials, random) = (bounds.len() - 1, &mut setup.random);
    let point = |i: usize| GridPoint {
        energy: ((i % points) as f64 + 0.5 * random.f64()) / points as f64,
        sections: from_fn(|_| 0.5 + random.f64()),
    };
    let library: Vec<_> = (0..nuclides * points).map(point).collect();
    let (tables, recipes) = (setup.stream.upload(&library)?, setup.stream.upload(&bounds)?);
    let ingredients = setup.random(bounds[materials] as usize, |random| Ingredient {
        density: 0.1 + random.f64(),
        nuclide: random.u32(..nuclides as u32),
    })?;
    let neutrons = setup.random(n, |random| Neutron {
        energy: 0.01 + 0.98 * random.f64(),
        material: random.u32(..materials as u32),
    })?;
    let mut out = setup.zeroed::<[f64; REACTIONS]>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-12,
        [out],
        kernels::cross_sections(points, &tables, &recipes, &ingredients, &neutrons, &mut out),
        |call| call
            .value(int(points))
            .reads(&tables)
            .reads(&recipes)
            .reads(&ingredients)
            .reads(&neutrons)
            .writes(&mut out)
            .value(int(n)),
        call.value(points)
            .input(&tables)
            .input(&recipes)
            .input(&ingredients)
            .input(&neutrons)
            .output(&mut out)
    )
}

/// The shift is large enough that no result nears zero.
fn spectral_helmholtz(setup: &mut Setup) -> Result<Outcome> {
    let (elements, shift) = (setup.size(3 << 12, 3), 12.0f64);
    let shape = [elements, 6, NODES];
    let derivative = setup.random(ORDER * ORDER, |random| 0.5 * random.f64() - 0.25)?;
    let geometry = setup.random(elements * 6 * NODES, |random| 0.1 * random.f64())?;
    let field = setup.random(elements * NODES, |random| 0.5 + random.f64())?;
    let mut out = setup.zeroed::<f64>(elements * NODES)?;
    race!(
        setup,
        Grid::new(elements, [ORDER, ORDER]),
        1e-12,
        [out],
        kernels::spectral_helmholtz(
            shift,
            &derivative,
            geometry.view(shape)?,
            &field,
            out.as_2d(NODES)?
        ),
        |call| call.value(shift).reads(&derivative).reads(&geometry).reads(&field).writes(&mut out),
        call.value(shift)
            .input(&derivative)
            .reads(&geometry)
            .axes(shape, [6 * NODES, NODES, 1])
            .input(&field)
            .writes(&mut out)
            .value(NODES)
            .value(elements)
    )
}

/// The scratch is written before it is read, so it is neither restored nor compared.
fn scrypt_mix(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 16, 10);
    let mut blocks = setup.random::<MixBlock>(n, |random| from_fn(|_| random.u32(..)))?;
    let mut scratch = setup.zeroed::<[MixBlock; COST]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [blocks],
        kernels::scrypt_mix(&mut blocks, &mut scratch),
        |call| call.writes(&mut blocks).writes(&mut scratch).value(int(n)),
        call.output(&mut blocks).output(&mut scratch)
    )
}

fn fri_fold(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 22, 300);
    let scalar = |random: &mut Rng| BabyBear(random.u32(..BabyBear::P));
    let quartic = |random: &mut Rng| Quartic(from_fn(|_| scalar(random)));
    let challenges = [(); 2].map(|_| quartic(&mut setup.random));
    let (codeword, twiddles) = (setup.random(4 * n, quartic)?, setup.random(2 * n, scalar)?);
    let mut folded = setup.zeroed::<[u32; 4]>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [folded],
        kernels::fri_fold(challenges, &codeword, &twiddles, &mut folded),
        |call| call
            .value(challenges)
            .reads(&codeword)
            .reads(&twiddles)
            .writes(&mut folded)
            .value(int(n)),
        call.value(challenges).input(&codeword).input(&twiddles).output(&mut folded)
    )
}

/// The new key has 630 coefficients, and a digit has four bits.
fn lwe_keyswitch(setup: &mut Setup) -> Result<Outcome> {
    let (n, width, base_log) = (setup.size(256, 2), setup.size(631, 37), 4u32);
    let key = setup.random(MASK * LEVELS * width, |random| random.u32(..))?;
    let ciphertexts = setup.random(n * (MASK + 1), |random| random.u32(..))?;
    let mut out = setup.zeroed::<u32>(n * width)?;
    race!(
        setup,
        Grid::new(n, setup.size(640, 32)),
        0.0,
        [out],
        kernels::lwe_keyswitch(base_log, &key, &ciphertexts, out.as_2d(width)?),
        |call| call
            .value(base_log)
            .reads(&key)
            .reads(&ciphertexts)
            .writes(&mut out)
            .value(int(width)),
        call.value(base_log).input(&key).input(&ciphertexts).writes(&mut out).value(width).value(n)
    )
}

/// The sums are integers and a score has no product to fuse, so every side chooses the same bin.
fn best_split(setup: &mut Setup) -> Result<Outcome> {
    let (n, rule) = (setup.size(1 << 18, 19), Regulariser { lambda: 1.5, min_child_weight: 2000 });
    let histograms = setup.random::<[Sums; BINS]>(n, |random| {
        from_fn(|_| Sums { gradient: random.i32(-1000..=1000), hessian: random.i32(0..500) })
    })?;
    let (mut scores, mut bins) = (setup.zeroed::<f32>(n)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(32 * n, 256),
        1e-6,
        [scores, bins],
        kernels::best_split(rule, &histograms, scores.as_2d(1)?, bins.as_2d(1)?),
        |call| call
            .value(rule)
            .reads(&histograms)
            .writes(&mut scores)
            .writes(&mut bins)
            .value(int(n)),
        call.value(rule)
            .input(&histograms)
            .writes(&mut scores)
            .value(1usize)
            .value(n)
            .writes(&mut bins)
            .value(1usize)
            .value(n)
    )
}

/// A node has up to 32 neighbours, which may be anywhere.
fn graph_attention(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 17, 21);
    let bounds = running_totals(repeat_with(|| setup.random.u32(..=32)).take(n));
    let offsets = setup.stream.upload(&bounds)?;
    let neighbours = setup.random(bounds[n] as usize, |random| random.u32(..n as u32))?;
    let attention = setup.between(FEATURES, -0.5, 0.5)?;
    let (messages, queries) =
        (setup.floats(n * FEATURES)?, setup.between(n * FEATURES, -2.0, 0.0)?);
    let mut out = setup.zeroed::<f32>(n * FEATURES)?;
    race!(
        setup,
        line(32 * n, 256),
        5e-5,
        [out],
        kernels::graph_attention(
            &offsets,
            &neighbours,
            &attention,
            &messages,
            &queries,
            out.as_2d(FEATURES)?
        ),
        |call| call
            .reads(&offsets)
            .reads(&neighbours)
            .reads(&attention)
            .reads(&messages)
            .reads(&queries)
            .writes(&mut out)
            .value(int(n)),
        call.input(&offsets)
            .input(&neighbours)
            .input(&attention)
            .input(&messages)
            .input(&queries)
            .writes(&mut out)
            .value(FEATURES)
            .value(n)
    )
}

/// The resolutions grow from 16 to about 2048, and the coarsest levels are dense.
fn hash_encoding(setup: &mut Setup) -> Result<Outcome> {
    let (n, depth, most) =
        (setup.size(1 << 20, 256), setup.size(16, 3), setup.size(1 << 19, 1 << 13));
    let mut features = 0;
    let level = |index: usize| {
        let scale = 16.0 * 1.382f32.powi(index as i32) - 1.0;
        let resolution = scale.ceil() as u32 + 1;
        let (offset, size) = (features, (resolution as usize).pow(3).min(most) as u32);
        features += size;
        Level { scale, resolution, offset, size }
    };
    let pyramid: Vec<_> = (0..depth).map(level).collect();
    let levels = setup.stream.upload(&pyramid)?;
    let table = setup.random(features as usize, |random| {
        Feature(from_fn(|_| f16::from_f32(0.5 + random.f32())))
    })?;
    let points = setup.random(n, |random| [(); 3].map(|_| random.f32()))?;
    let mut out = setup.zeroed::<[f32; 2]>(n * depth)?;
    race!(
        setup,
        Grid::new([n / 256, depth], [256, 1]),
        1e-5,
        [out],
        kernels::hash_encoding(&levels, &table, &points, out.as_2d(n)?),
        |call| call.reads(&levels).reads(&table).reads(&points).writes(&mut out).value(int(n)),
        call.input(&levels).input(&table).input(&points).writes(&mut out).value(n).value(depth)
    )
}

fn bc1_compress(setup: &mut Setup) -> Result<Outcome> {
    let (across, down) = (setup.size(2048, 64), setup.size(1024, 8));
    let (w, h) = (4 * across, 4 * down);
    let image = setup.random(w * h, |random| Rgba(random.u32(..).to_le_bytes()))?;
    let mut blocks = setup.zeroed::<[u32; 2]>(across * down)?;
    race!(
        setup,
        Grid::new([across / 32, down / 4], [32, 4]),
        0.0,
        [blocks],
        kernels::bc1_compress(image.view([h, w])?, blocks.as_2d(across)?),
        |call| call.reads(&image).writes(&mut blocks).value(int(across)).value(int(down)),
        call.reads(&image).axes([h, w], [w, 1]).writes(&mut blocks).value(across).value(down)
    )
}

/// Appends an LZ4 block that fills a page. No length in it needs more than one extra byte.
fn push_lz4_block(random: &mut Rng, bytes: &mut Vec<u8>) {
    let mut written = 0;
    while written < PAGE {
        let is_last = PAGE - written < 64;
        let literals = if is_last { PAGE - written } else { random.usize(1..20) };
        let beyond_four = if is_last { 0 } else { random.usize(..24) };
        let extra = |length: usize| length.checked_sub(15).map(|rest| rest as u8);
        bytes.push(((literals.min(15) << 4) | beyond_four.min(15)) as u8);
        bytes.extend(extra(literals));
        bytes.extend(repeat_with(|| random.u8(..)).take(literals));
        written += literals;
        if !is_last {
            bytes.extend(random.u16(1..=written as u16).to_le_bytes());
            bytes.extend(extra(beyond_four));
            written += beyond_four + 4;
        }
    }
}

/// One block in sixteen has a damaged byte.
fn lz4_decode(setup: &mut Setup) -> Result<Outcome> {
    let (n, random) = (setup.size(1 << 16, 400), &mut setup.random);
    let (mut bounds, mut bytes) = (vec![0u32], Vec::new());
    for _ in 0..n {
        let start = bytes.len();
        push_lz4_block(random, &mut bytes);
        if random.u8(..16) == 0 {
            let damaged = random.usize(start..bytes.len());
            bytes[damaged] = random.u8(..);
        }
        bounds.push(bytes.len() as u32);
    }
    let (offsets, compressed) = (setup.stream.upload(&bounds)?, setup.stream.upload(&bytes)?);
    let (mut pages, mut statuses) = (setup.zeroed::<[u8; PAGE]>(n)?, setup.zeroed::<i32>(n)?);
    race!(
        setup,
        line(n, 128),
        0.0,
        [pages, statuses],
        kernels::lz4_decode(&offsets, &compressed, &mut pages, &mut statuses),
        |call| call
            .reads(&offsets)
            .reads(&compressed)
            .writes(&mut pages)
            .writes(&mut statuses)
            .value(int(n)),
        call.input(&offsets).input(&compressed).output(&mut pages).output(&mut statuses)
    )
}

/// Half of the vertices are in the frontier, and a quarter have not been reached.
fn relax_edges(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 21, 320);
    let bounds = running_totals(repeat_with(|| setup.random.u32(..=24)).take(n));
    let (mut known, mut members) = (vec![u64::MAX; n], Vec::new());
    for (vertex, label) in known.iter_mut().enumerate() {
        let (kind, distance) = (setup.random.u8(..4), setup.random.u32(1000..2000));
        if kind > 0 {
            *label = (u64::from(distance) << 32) | setup.random.u64(..n as u64);
        }
        if kind > 1 {
            members.push([vertex as u32, distance]);
        }
    }
    let (offsets, frontier) = (setup.stream.upload(&bounds)?, setup.stream.upload(&members)?);
    let edges = setup.random(bounds[n] as usize, |random| Edge {
        target: random.u32(..n as u32),
        weight: random.u32(1..1000),
    })?;
    let (mut labels, mut changed) = (setup.stream.upload(&known)?, setup.zeroed::<u32>(n / 32)?);
    race!(
        setup,
        line(GANG * members.len(), 256),
        0.0,
        [labels, changed],
        kernels::relax_edges(&offsets, &edges, &frontier, &mut labels, &mut changed),
        |call| call
            .reads(&offsets)
            .reads(&edges)
            .reads(&frontier)
            .writes(&mut labels)
            .writes(&mut changed)
            .value(int(members.len())),
        call.input(&offsets)
            .input(&edges)
            .input(&frontier)
            .output(&mut labels)
            .output(&mut changed)
    )
}
