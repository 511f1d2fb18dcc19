//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::f32::consts::TAU;
use std::iter::repeat_with;

use glam::{Vec3, vec3};
use half::{bf16, f16};

use self::kernels::{
    DELTA_WIDTH, Decoder, Felt, GOLDILOCKS, Gate, Grain, Head, KEM_PRIME, Material, Merge,
    PAGE_TOKENS, Page, Polynomial, QUADS, SUMCHECK_THREADS, Superpixel, Torsion, pair_hash,
};
use super::prelude::*;

cases! {
    granular_contacts torsion_forces eikonal_update ripemd160 mlkem_products sumcheck_round
    gated_delta winograd_input paged_decode slic_assign byte_pair_merge time_warping
}

/// Gives a vector whose parts are from -1 up to 1.
fn jitter(random: &mut Rng) -> Vec3 {
    Vec3::from_array(from_fn(|_| signed(random)))
}

/// The grains are near the points of a lattice. A force fades to zero with its overlap, so it does
/// not matter which way a grazing contact rounds.
fn granular_contacts(setup: &mut Setup) -> Result<Outcome> {
    let side = setup.size(104, 5);
    let (n, s) = (side * side * side, side as isize);
    let material = Material { stiffness: 100.0, damping: 0.3, viscosity: 2.0, friction: 0.5 };
    let random = &mut setup.random;
    let grain = |i: usize| Grain {
        position: vec3((i % side) as f32, (i / side % side) as f32, (i / side / side) as f32)
            + 0.15 * jitter(random),
        radius: 0.45 + 0.25 * random.f32(),
        velocity: jitter(random),
        spin: jitter(random),
    };
    let packing: Vec<_> = (0..n).map(grain).collect();
    let steps = [1, s - 1, s, s + 1, s * s - s, s * s - 1, s * s, s * s + 1, s * s + s];
    let (mut bounds, mut near) = (vec![0u32], Vec::with_capacity(18 * n));
    for i in 0..n {
        for step in steps.into_iter().flat_map(|step| [-step, step]) {
            near.extend(i.checked_add_signed(step).filter(|&j| j < n).map(|j| j as u32));
        }
        bounds.push(near.len() as u32);
    }
    let grains = setup.stream.upload(&packing)?;
    let (offsets, neighbours) = (setup.stream.upload(&bounds)?, setup.stream.upload(&near)?);
    let (mut forces, mut torques) = (setup.zeroed::<[f32; 3]>(n)?, setup.zeroed::<[f32; 3]>(n)?);
    race!(
        setup,
        line(n, 128),
        2e-4,
        [forces, torques],
        kernels::granular_contacts(
            material,
            &grains,
            &offsets,
            &neighbours,
            &mut forces,
            &mut torques
        ),
        |call| call
            .value(material)
            .reads(&grains)
            .reads(&offsets)
            .reads(&neighbours)
            .writes(&mut forces)
            .writes(&mut torques)
            .value(int(n)),
        call.value(material)
            .input(&grains)
            .input(&offsets)
            .input(&neighbours)
            .output(&mut forces)
            .output(&mut torques)
    )
}

/// The molecules are rough helices, so no three atoms are in line. Each dihedral has two terms.
fn torsion_forces(setup: &mut Setup) -> Result<Outcome> {
    let (chains, length) = (setup.size(1 << 15, 3), setup.size(64, 20));
    let helix = |k: usize| vec3((1.7 * k as f32).cos(), (1.7 * k as f32).sin(), 0.6 * k as f32);
    let shape: Vec<_> = (0..length).map(helix).collect();
    let random = &mut setup.random;
    let points: Vec<_> =
        (0..chains * length).map(|i| shape[i % length] + 0.15 * jitter(random)).collect();
    let starts = (0..chains * length).filter(|i| i % length + 3 < length).flat_map(|i| [i, i]);
    let term = |start: usize| Torsion {
        atoms: from_fn(|k| (start + k) as u32),
        barrier: 0.5 + random.f32(),
        phase: TAU * random.f32(),
        periodicity: random.u32(1..=3),
    };
    let terms: Vec<_> = starts.map(term).collect();
    let n = terms.len();
    let (torsions, positions) = (setup.stream.upload(&terms)?, setup.stream.upload(&points)?);
    let (mut forces, mut energies) =
        (setup.zeroed::<i32>(3 * points.len())?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(n, 128),
        1e-4,
        [forces, energies],
        kernels::torsion_forces(&torsions, &positions, &mut forces, &mut energies),
        |call| call
            .reads(&torsions)
            .reads(&positions)
            .writes(&mut forces)
            .writes(&mut energies)
            .value(int(n)),
        call.input(&torsions).input(&positions).output(&mut forces).output(&mut energies)
    )
}

/// The times are rough, so that a front may reach a cell along one, two or three axes.
fn eikonal_update(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, d, spacing) = (setup.size(320, 36), setup.size(320, 5), setup.size(256, 3), 0.5f32);
    let (n, shape, strides) = (w * h * d, [d, h, w], [h * w, w, 1]);
    let (speeds, times) = (setup.floats(n)?, setup.between(n, 1.0, 3.0)?);
    let mut next = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        Grid::new([w.div_ceil(32), h.div_ceil(4), d.div_ceil(2)], [32, 4, 2]),
        1e-5,
        [next],
        kernels::eikonal_update(
            spacing,
            speeds.view(shape)?,
            times.view(shape)?,
            next.as_3d(w, h)?
        ),
        |call| call
            .value(spacing)
            .reads(&speeds)
            .reads(&times)
            .writes(&mut next)
            .value(int(w))
            .value(int(h))
            .value(int(d)),
        call.value(spacing)
            .reads(&speeds)
            .axes(shape, strides)
            .reads(&times)
            .axes(shape, strides)
            .writes(&mut next)
            .value(w)
            .value(h)
            .value(d)
    )
}

fn ripemd160(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 22, 40);
    let messages = setup.random::<[u32; 8]>(n, |random| from_fn(|_| random.u32(..)))?;
    let mut digests = setup.zeroed::<[u32; 5]>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [digests],
        kernels::ripemd160(&messages, &mut digests),
        |call| call.reads(&messages).writes(&mut digests).value(int(n)),
        call.input(&messages).output(&mut digests)
    )
}

/// The rank is that of ML-KEM-768. The work does not depend on the zetas being roots of unity.
fn mlkem_products(setup: &mut Setup) -> Result<Outcome> {
    let (sessions, rank) = (setup.size(40_000, 2), 3usize);
    let n = sessions * rank * QUADS;
    let coefficient = |random: &mut Rng| random.i16(-KEM_PRIME / 2..=KEM_PRIME / 2);
    let polynomial =
        |random: &mut Rng| -> Polynomial { from_fn(|_| from_fn(|_| coefficient(random))) };
    let zetas = setup.random(QUADS, coefficient)?;
    let matrices = setup.random(sessions * rank * rank, polynomial)?;
    let secrets = setup.random(sessions * rank, polynomial)?;
    let mut out = setup.zeroed::<[i16; 4]>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::mlkem_products(rank, &zetas, &matrices, &secrets, &mut out),
        |call| call
            .value(int(rank))
            .reads(&zetas)
            .reads(&matrices)
            .reads(&secrets)
            .writes(&mut out)
            .value(int(n)),
        call.value(rank).input(&zetas).input(&matrices).input(&secrets).output(&mut out)
    )
}

fn sumcheck_round(setup: &mut Setup) -> Result<Outcome> {
    let (n, blocks) = (setup.size(1 << 23, 2048), setup.resident_blocks());
    let mut table = || setup.random(n, |random| Felt(random.u64(..GOLDILOCKS)));
    let (eq, a, b, c) = (table()?, table()?, table()?, table()?);
    let mut partials = setup.zeroed::<[u64; 4]>(blocks)?;
    race!(
        setup,
        Grid::new(blocks, SUMCHECK_THREADS),
        0.0,
        [partials],
        kernels::sumcheck_round(&eq, &a, &b, &c, &mut partials),
        |call| call.reads(&eq).reads(&a).reads(&b).reads(&c).writes(&mut partials).value(int(n)),
        call.input(&eq).input(&a).input(&b).input(&c).output(&mut partials)
    )
}

/// The keys have about unit length, so the recurrence forgets its rounding errors.
fn gated_delta(setup: &mut Setup) -> Result<Outcome> {
    let (heads, tokens) = (setup.size(2048, 2), setup.size(128, 5));
    let width = tokens * DELTA_WIDTH;
    let mut tensor =
        |scale: f32| setup.random(heads * width, |random| bf16::from_f32(scale * signed(random)));
    let (queries, keys, values) = (tensor(0.2)?, tensor(0.2)?, tensor(1.0)?);
    let gates = setup.random(heads * tokens, |random| Gate {
        log_decay: -0.2 * random.f32(),
        rate: 0.1 + 0.8 * random.f32(),
    })?;
    let mut out = setup.zeroed::<f32>(heads * width)?;
    race!(
        setup,
        Grid::new(heads, DELTA_WIDTH),
        1e-4,
        [out],
        kernels::gated_delta(&queries, &keys, &values, &gates, out.as_2d(width)?),
        |call| call
            .reads(&queries)
            .reads(&keys)
            .reads(&values)
            .reads(&gates)
            .writes(&mut out)
            .value(int(width)),
        call.input(&queries)
            .input(&keys)
            .input(&values)
            .input(&gates)
            .writes(&mut out)
            .value(width)
            .value(heads)
    )
}

fn winograd_input(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, planes) = (setup.size(56, 10), setup.size(56, 7), setup.size(7168, 3));
    let tiles = planes * w.div_ceil(4) * h.div_ceil(4);
    let input = setup.between(planes * h * w, -1.0, 1.0)?;
    let mut out = setup.zeroed::<f32>(36 * tiles)?;
    race!(
        setup,
        line(tiles, 128),
        2e-5,
        [out],
        kernels::winograd_input(int(w), int(h), &input, &mut out),
        |call| call.value(int(w)).value(int(h)).reads(&input).writes(&mut out).value(int(tiles)),
        call.value(int(w)).value(int(h)).input(&input).output(&mut out)
    )
}

/// The pages are shuffled. The tolerance allows for a result that rounds to the next `f16`.
fn paged_decode(setup: &mut Setup) -> Result<Outcome> {
    let (sequences, max_pages) = (setup.size(384, 2), setup.size(16, 2));
    let (heads, cache_heads) = (setup.size(32, 4), setup.size(4, 2));
    let (rows, pages, longest) =
        (sequences * heads, sequences * max_pages, (max_pages * PAGE_TOKENS) as u32);
    let decoder = Decoder {
        heads: heads as u32,
        cache_heads: cache_heads as u32,
        max_pages: max_pages as u32,
        scale: 128f32.sqrt().recip(),
    };
    let lengths = setup.random(sequences, |random| random.u32(longest / 4..=longest))?;
    let mut order: Vec<_> = (0..pages as u32).collect();
    setup.random.shuffle(&mut order);
    let tables = setup.stream.upload(&order)?;
    let head = |random: &mut Rng| -> Head {
        from_fn(|_| from_fn(|_| f16::from_f32(2.0 * signed(random))))
    };
    let queries = setup.random(rows, head)?;
    let mut cache =
        || setup.random::<Page>(pages * cache_heads, |random| from_fn(|_| head(random)));
    let (keys, values) = (cache()?, cache()?);
    let mut out = setup.stream.filled(rows * 32, [f16::ZERO; 4])?;
    race!(
        setup,
        line(32 * rows, 128),
        2e-3,
        [out],
        kernels::paged_decode(decoder, &lengths, &tables, &queries, &keys, &values, out.as_2d(32)?),
        |call| call
            .value(decoder)
            .reads(&lengths)
            .reads(&tables)
            .reads(&queries)
            .reads(&keys)
            .reads(&values)
            .writes(&mut out)
            .value(int(rows)),
        call.value(decoder)
            .input(&lengths)
            .input(&tables)
            .input(&queries)
            .input(&keys)
            .input(&values)
            .writes(&mut out)
            .value(32usize)
            .value(rows)
    )
}

/// The distances are integers, and a tie goes to the lower label.
fn slic_assign(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, spacing) = (setup.size(3840, 40), setup.size(2160, 20), setup.size(20, 6));
    let (columns, rows, compactness) = (w.div_ceil(spacing), h.div_ceil(spacing), 12i32);
    let random = &mut setup.random;
    let seed = |id: usize| Superpixel {
        x: int(id % columns * spacing + random.usize(..spacing)),
        y: int(id / columns * spacing + random.usize(..spacing)),
        colour: from_fn(|_| random.i32(0..256)),
    };
    let seeds: Vec<_> = (0..columns * rows).map(seed).collect();
    let centres = setup.stream.upload(&seeds)?;
    let image = setup.random::<[u8; 3]>(w * h, |random| from_fn(|_| random.u8(..)))?;
    let mut labels = setup.zeroed::<u32>(w * h)?;
    race!(
        setup,
        Grid::new([w.div_ceil(32), h.div_ceil(8)], [32, 8]),
        0.0,
        [labels],
        kernels::slic_assign(spacing, compactness, &image, &centres, labels.as_2d(w)?),
        |call| call
            .value(int(spacing))
            .value(compactness)
            .reads(&image)
            .reads(&centres)
            .writes(&mut labels)
            .value(int(w))
            .value(int(h)),
        call.value(spacing)
            .value(compactness)
            .input(&image)
            .input(&centres)
            .writes(&mut labels)
            .value(w)
            .value(h)
    )
}

/// The text has 16 letters, and merges favour early tokens. The table is at most a quarter full.
fn byte_pair_merge(setup: &mut Setup) -> Result<Outcome> {
    let (n, slots) = (setup.size(1 << 20, 60), setup.size(1 << 15, 1024));
    let random = &mut setup.random;
    let mut known: Vec<_> = (b'a'..=b'p').map(u16::from).collect();
    let mut merges = vec![Merge::default(); slots];
    for token in (256..).take(slots / 4) {
        let [left, right] =
            from_fn(|_| known[(known.len() as f64 * random.f64().powi(6)) as usize]);
        let mut slot = pair_hash(left, right) % slots;
        while merges[slot].token != 0 && (merges[slot].left, merges[slot].right) != (left, right) {
            slot = (slot + 1) % slots;
        }
        if merges[slot].token == 0 {
            merges[slot] = Merge { left, right, token };
            known.push(token);
        }
    }
    let mut bounds = vec![0u32];
    for i in 0..n {
        bounds.push(bounds[i] + random.u32(1..=16));
    }
    let (table, offsets) = (setup.stream.upload(&merges)?, setup.stream.upload(&bounds)?);
    let text = setup.random(bounds[n] as usize, |random| random.u8(b'a'..=b'p'))?;
    let (mut tokens, mut counts) = (setup.zeroed::<u16>(text.len())?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(n, 128),
        0.0,
        [tokens, counts],
        kernels::byte_pair_merge(&table, &offsets, &text, &mut tokens, &mut counts),
        |call| call
            .reads(&table)
            .reads(&offsets)
            .reads(&text)
            .writes(&mut tokens)
            .writes(&mut counts)
            .value(int(slots))
            .value(int(n)),
        call.input(&table).input(&offsets).input(&text).output(&mut tokens).output(&mut counts)
    )
}

/// The series is a random walk that drifts back to zero.
fn time_warping(setup: &mut Setup) -> Result<Outcome> {
    let (n, len) = (setup.size(1 << 19, 50), setup.size(128, 24));
    let mut level = 0.0;
    let step = || {
        level = 0.95 * level + signed(&mut setup.random);
        level
    };
    let walk: Vec<f32> = repeat_with(step).take(n + len - 1).collect();
    let (query, series) = (setup.between(len, -1.7, 1.7)?, setup.stream.upload(&walk)?);
    let mut distances = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [distances],
        kernels::time_warping(&query, &series, &mut distances),
        |call| call
            .reads(&query)
            .reads(&series)
            .writes(&mut distances)
            .value(int(len))
            .value(int(n)),
        call.input(&query).input(&series).output(&mut distances)
    )
}
