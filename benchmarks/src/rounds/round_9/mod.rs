//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::f32::consts::TAU;
use std::iter::repeat_with;

use glam::Vec3;
use half::f16;

use self::kernels::{
    Atom, BEAMS, Detection, FeatureMap, LIMBS, Matrix, Motion, NewModulus, Octant, OldModulus,
    PERIODS, POINTS, REGISTERS, SIDE, Sample, WAVE_TILE, Wave,
};
use super::prelude::*;

cases! {
    barnes_hut ewald_forces kalman_tracks poly1305_tags totp_codes rns_convert group_norm
    deformable_attention beam_candidates betweenness non_local_means hyperloglog
}

/// The point in the unit cube that has this Morton code of 30 bits.
fn morton_point(code: u32) -> Vec3 {
    let part = |axis| (0..10).map(|bit| ((code >> (3 * bit + axis)) & 1) << bit).sum::<u32>();
    Vec3::from_array(from_fn(|axis| part(axis) as f32 / 1024.0))
}

/// Makes the cell for some sorted codes, and appends its descendants to the tree.
fn octant(tree: &mut Vec<Octant>, codes: &[u32], depth: u32) -> Octant {
    let mass = codes.len() as f32;
    if codes.len() == 1 || depth == 10 {
        return Octant { centre: morton_point(codes[0]), mass, ..Octant::default() };
    }
    let parts = codes.chunk_by(|a, b| (a ^ b) >> (27 - 3 * depth) == 0);
    let children: Vec<_> = parts.map(|part| octant(tree, part, depth + 1)).collect();
    let first_child = tree.len() as u32;
    tree.extend(&children);
    Octant {
        centre: children.iter().map(|child| child.centre * child.mass).sum::<Vec3>() / mass,
        mass,
        reach: 1.5 / (1 << depth) as f32,
        first_child,
        children: children.len() as u32,
    }
}

/// The bodies are in Morton order. The test that opens a cell has no product to fuse.
fn barnes_hut(setup: &mut Setup) -> Result<Outcome> {
    let (n, softening) = (setup.size(1 << 17, 150), 1e-4f32);
    let mut codes: Vec<_> = repeat_with(|| setup.random.u32(..1 << 30)).take(n).collect();
    codes.sort_unstable();
    let mut cells = vec![Octant::default()];
    cells[0] = octant(&mut cells, &codes, 0);
    let points: Vec<_> = codes.into_iter().map(morton_point).collect();
    let (tree, bodies) = (setup.stream.upload(&cells)?, setup.stream.upload(&points)?);
    let mut out = setup.zeroed::<[f32; 3]>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [out],
        kernels::barnes_hut(softening, &tree, &bodies, &mut out),
        |call| call.value(softening).reads(&tree).reads(&bodies).writes(&mut out).value(int(n)),
        call.value(softening).input(&tree).input(&bodies).output(&mut out)
    )
}

/// A phase can pass a hundred radians, so its rounding error sets the tolerance.
fn ewald_forces(setup: &mut Setup) -> Result<Outcome> {
    let (n, count) = (setup.size(100_000, 150), setup.size(2000, 140));
    let waves = setup.random(count, |random| Wave {
        k: from_fn(|_| TAU * random.i32(-8..=8) as f32),
        real: random.f32() - 0.5,
        imaginary: random.f32() - 0.5,
    })?;
    let atoms = setup.random(n, |random| Atom {
        position: from_fn(|_| random.f32()),
        charge: if random.bool() { 0.4 } else { -0.8 },
    })?;
    let mut forces = setup.zeroed::<[f32; 3]>(n)?;
    race!(
        setup,
        line(n, WAVE_TILE),
        5e-4,
        [forces],
        kernels::ewald_forces(&waves, &atoms, &mut forces),
        |call| call.reads(&waves).reads(&atoms).writes(&mut forces).value(int(count)).value(int(n)),
        call.input(&waves).input(&atoms).output(&mut forces)
    )
}

/// The targets have nearly constant velocities, and the sensor misses one in ten.
fn kalman_tracks(setup: &mut Setup) -> Result<Outcome> {
    let (n, scans, dt) = (setup.size(1 << 18, 70), setup.size(48, 9), 0.25);
    let mut transition = Matrix::diagonal(1.0);
    (transition.0[0][2], transition.0[1][3]) = (dt, dt);
    let motion = Motion {
        transition,
        noise: Matrix::diagonal(0.05),
        observation: Matrix([[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]]),
        first_variance: 4.0,
    };
    let detections = setup.random(scans * n, |random| Detection {
        x: 3.0 + random.f32(),
        y: 5.0 + random.f32(),
        variance: if random.u8(..10) == 0 { 0.0 } else { 0.5 + random.f32() },
    })?;
    let mut states = setup.random::<[f32; 4]>(n, |random| from_fn(|_| random.f32()))?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [states],
        kernels::kalman_tracks(motion, detections.view([scans, n])?, &mut states),
        |call| call
            .value(motion)
            .reads(&detections)
            .writes(&mut states)
            .value(int(scans))
            .value(int(n)),
        call.value(motion).reads(&detections).axes([scans, n], [n, 1]).output(&mut states)
    )
}

/// A packet has from 64 to 576 bytes, and may start anywhere.
fn poly1305_tags(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 18, 50);
    let bounds = row_offsets(n, || setup.random.u32(64..=576));
    let mut packets = vec![0; bounds[n] as usize];
    setup.random.fill(&mut packets);
    let (offsets, bytes) = (setup.stream.upload(&bounds)?, setup.stream.upload(&packets)?);
    let keys = setup.random::<[u64; 4]>(n, |random| from_fn(|_| random.u64(..)))?;
    let mut tags = setup.zeroed::<[u64; 2]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [tags],
        kernels::poly1305_tags(&keys, &offsets, &bytes, &mut tags),
        |call| call.reads(&keys).reads(&offsets).reads(&bytes).writes(&mut tags).value(int(n)),
        call.input(&keys).input(&offsets).input(&bytes).output(&mut tags)
    )
}

fn totp_codes(setup: &mut Setup) -> Result<Outcome> {
    let (n, first_period) = (setup.size(1 << 20, 40), 56_666_666u64);
    let secrets = setup.random::<[u32; 5]>(n, |random| from_fn(|_| random.u32(..)))?;
    let mut codes = setup.zeroed::<[u32; PERIODS]>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [codes],
        kernels::totp_codes(first_period, &secrets, &mut codes),
        |call| call.value(first_period).reads(&secrets).writes(&mut codes).value(int(n)),
        call.value(first_period).input(&secrets).output(&mut codes)
    )
}

/// The moduli are odd numbers of 59 bits. The work does not depend on their being prime.
fn rns_convert(setup: &mut Setup) -> Result<Outcome> {
    let (n, rows) = (setup.size(1 << 20, 100), setup.size(24, 3));
    let modulus = |random: &mut Rng| random.u64(1 << 58..1 << 59) | 1;
    let old: [OldModulus; LIMBS] = from_fn(|_| {
        let value = modulus(&mut setup.random);
        let factor = setup.random.u64(1..value);
        let quotient = ((u128::from(factor) << 64) / u128::from(value)) as u64;
        OldModulus { value, factor, quotient }
    });
    let new = setup.random(rows, |random| {
        let value = modulus(random);
        let ratio = u128::MAX / u128::from(value);
        let weights = from_fn(|_| random.u64(..value));
        NewModulus { value, ratio: [ratio as u64, (ratio >> 64) as u64], weights }
    })?;
    let input = setup.random(LIMBS * n, |random| random.u64(..1 << 58))?;
    let mut out = setup.zeroed::<u64>(rows * n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::rns_convert(old, &new, &input, &mut out),
        |call| call
            .value(old)
            .reads(&new)
            .reads(&input)
            .writes(&mut out)
            .value(int(rows))
            .value(int(n)),
        call.value(old).input(&new).input(&input).output(&mut out)
    )
}

/// The tolerance allows for a result that rounds to the next `f16`.
fn group_norm(setup: &mut Setup) -> Result<Outcome> {
    let (images, groups, pixels) = (setup.size(80, 2), setup.size(32, 2), setup.size(1024, 49));
    let (rows, channels) = (images * groups, 16);
    let width = channels * pixels;
    let gamma = setup.floats(groups * channels)?;
    let beta = setup.between(groups * channels, -0.5, 0.5)?;
    let input = setup.random(rows * width, |random| f16::from_f32(4.0 * random.f32() - 1.5))?;
    let mut out = setup.stream.filled(rows * width, f16::ZERO)?;
    let (groups, pixels) = (groups as u32, pixels as u32);
    race!(
        setup,
        Grid::new(rows, 512),
        2e-3,
        [out],
        kernels::group_norm(groups, pixels, &gamma, &beta, &input, out.as_2d(width)?),
        |call| call
            .value(groups)
            .value(pixels)
            .reads(&gamma)
            .reads(&beta)
            .reads(&input)
            .writes(&mut out)
            .value(int(width)),
        call.value(groups)
            .value(pixels)
            .input(&gamma)
            .input(&beta)
            .input(&input)
            .writes(&mut out)
            .value(width)
            .value(rows)
    )
}

/// Every pixel of the pyramid is a query, as in an encoder. Some samples fall outside the maps.
fn deformable_attention(setup: &mut Setup) -> Result<Outcome> {
    let (side, levels, heads, channels) =
        (setup.size(128, 8), 4, setup.size(8, 2), setup.size(32, 4));
    let mut n = 0;
    let map = |level: usize| {
        let (side, start) = (side >> level, n);
        n += side * side;
        FeatureMap { width: int(side), height: int(side), start: int(start) }
    };
    let pyramid: Vec<_> = (0..levels).map(map).collect();
    let (shape, strides) = ([n, heads, channels], [heads * channels, channels, 1]);
    let maps = setup.stream.upload(&pyramid)?;
    let samples = setup.random::<[Sample; POINTS]>(n * heads * levels, |random| {
        from_fn(|_| Sample {
            x: 1.1 * random.f32() - 0.05,
            y: 1.1 * random.f32() - 0.05,
            weight: random.f32() / 8.0,
        })
    })?;
    let values = setup.floats(n * heads * channels)?;
    let mut out = setup.zeroed::<f32>(n * heads * channels)?;
    race!(
        setup,
        line(n * heads * channels, 256),
        1e-4,
        [out],
        kernels::deformable_attention(&maps, &samples, values.view(shape)?, out.view_mut(shape)?),
        |call| call
            .reads(&maps)
            .reads(&samples)
            .reads(&values)
            .writes(&mut out)
            .value(int(levels))
            .value(int(n))
            .value(int(heads))
            .value(int(channels)),
        call.input(&maps)
            .input(&samples)
            .reads(&values)
            .axes(shape, strides)
            .writes(&mut out)
            .axes(shape, strides)
    )
}

/// Ties go to the lower token, so every side chooses the same ones.
fn beam_candidates(setup: &mut Setup) -> Result<Outcome> {
    let (n, vocabulary) = (setup.size(4096, 5), setup.size(10_000, 300));
    let (logits, priors) =
        (setup.between(n * vocabulary, -8.0, 8.0)?, setup.between(n, -9.0, -1.0)?);
    let (mut scores, mut tokens) =
        (setup.zeroed::<f32>(n * BEAMS)?, setup.zeroed::<u32>(n * BEAMS)?);
    race!(
        setup,
        line(32 * n, 128),
        1e-5,
        [scores, tokens],
        kernels::beam_candidates(
            vocabulary,
            &logits,
            &priors,
            scores.as_2d(BEAMS)?,
            tokens.as_2d(BEAMS)?
        ),
        |call| call
            .value(int(vocabulary))
            .reads(&logits)
            .reads(&priors)
            .writes(&mut scores)
            .writes(&mut tokens)
            .value(int(n)),
        call.value(vocabulary)
            .input(&logits)
            .input(&priors)
            .writes(&mut scores)
            .value(BEAMS)
            .value(n)
            .writes(&mut tokens)
            .value(BEAMS)
            .value(n)
    )
}

/// A third of the vertices are in the frontier, and a third are one level deeper.
fn betweenness(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(3 << 20, 300);
    let bounds = row_offsets(n, || setup.random.u32(..=24));
    let levels: Vec<_> = repeat_with(|| setup.random.u32(4..=6)).take(n).collect();
    let members: Vec<_> = (0..n as u32).filter(|&v| levels[v as usize] == 5).collect();
    let (frontier, offsets) = (setup.stream.upload(&members)?, setup.stream.upload(&bounds)?);
    let neighbours = setup.random(bounds[n] as usize, |random| random.u32(..n as u32))?;
    let depths = setup.stream.upload(&levels)?;
    let paths = setup.random(n, |random| f64::from(random.u32(1..100)))?;
    let mut dependencies = setup.random(n, |random| random.f64())?;
    let mut centrality = setup.random(n, |random| 10.0 * random.f64())?;
    race!(
        setup,
        line(members.len(), 256),
        1e-12,
        [dependencies, centrality],
        kernels::betweenness(
            &frontier,
            &offsets,
            &neighbours,
            &depths,
            &paths,
            &mut dependencies,
            &mut centrality
        ),
        |call| call
            .reads(&frontier)
            .reads(&offsets)
            .reads(&neighbours)
            .reads(&depths)
            .reads(&paths)
            .writes(&mut dependencies)
            .writes(&mut centrality)
            .value(int(members.len())),
        call.input(&frontier)
            .input(&offsets)
            .input(&neighbours)
            .input(&depths)
            .input(&paths)
            .output(&mut dependencies)
            .output(&mut centrality)
    )
}

fn non_local_means(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, sharpness) = (setup.size(2048, 32), setup.size(2048, 16), 2.0f32);
    let (image, mut out) = (setup.floats(w * h)?, setup.zeroed::<f32>(w * h)?);
    race!(
        setup,
        Grid::new([w / SIDE, h / SIDE], [SIDE, SIDE]),
        2e-5,
        [out],
        kernels::non_local_means(sharpness, &image, out.as_2d(w)?),
        |call| call.value(sharpness).reads(&image).writes(&mut out).value(int(w)).value(int(h)),
        call.value(sharpness).input(&image).writes(&mut out).value(w).value(h)
    )
}

/// One row in eight is null.
fn hyperloglog(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 25, 4000);
    let values = setup.random(n, |random| random.u64(..10_000_000))?;
    let validity = setup.random(n / 8, |random| random.u8(..) | random.u8(..) | random.u8(..))?;
    let mut sketch = setup.zeroed::<u32>(REGISTERS)?;
    race!(
        setup,
        Grid::new(setup.resident_blocks(), 256),
        0.0,
        [sketch],
        kernels::hyperloglog(&values, &validity, &mut sketch),
        |call| call.reads(&values).reads(&validity).writes(&mut sketch).value(int(n)),
        call.input(&values).input(&validity).output(&mut sketch)
    )
}
