//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::num::NonZeroU32;

use glam::{Vec3, vec3};
use half::f16;

use self::kernels::{Cloth, Equation, Matrix, Obstacle, Particle, Pendulum, Pooling, Terrain};
use super::prelude::*;

cases! {
    cloth_step shallow_water double_pendulum gauss_jordan cyclic_reduction polyphase_resample linear_prediction
    merge_sort radix_select expert_routing rotary_embedding embedding_bag
}

impl Numbers for Particle {
    fn numbers(self) -> impl Iterator<Item = f64> {
        [self.position.to_array(), self.velocity.to_array()].numbers()
    }
}

impl Numbers for Matrix {
    fn numbers(self) -> impl Iterator<Item = f64> {
        self.0.numbers()
    }
}

/// Covers a rectangle with blocks of 32 by 8.
fn plane(width: usize, height: usize) -> Grid {
    Grid::new([width.div_ceil(32), height.div_ceil(8)], [32, 8])
}

/// The sheet is a crumpled unit square that cuts through every obstacle.
fn cloth_step(setup: &mut Setup) -> Result<Outcome> {
    let side = setup.size(2048, 20);
    let (spacing, stiffness, gravity) =
        (1.0 / side as f32, 20.0 * side as f32, vec3(0.0, 0.0, -9.81));
    let cloth = Cloth { gravity, spacing, stiffness, damping: 0.5, repulsion: 200.0, dt: 0.01 };
    let obstacles = setup.stream.upload(&[
        Obstacle::Floor { height: 0.0 },
        Obstacle::Ball { centre: vec3(0.3, 0.3, -0.1), radius: 0.25 },
        Obstacle::Capsule { start: vec3(0.2, 0.8, -0.05), end: vec3(0.8, 0.6, -0.1), radius: 0.15 },
        Obstacle::Ball { centre: vec3(0.8, 0.2, 0.1), radius: 0.2 },
    ])?;
    let mut noise = || Vec3::from_array(from_fn(|_| signed(&mut setup.random)));
    let particle = |i| Particle {
        position: (vec3((i % side) as f32, (i / side) as f32, 0.0) + 0.2 * noise()) * spacing,
        velocity: noise(),
    };
    let sheet: Vec<_> = (0..side * side).map(particle).collect();
    let (from, mut to) = (setup.stream.upload(&sheet)?, setup.stream.upload(&sheet)?);
    race!(
        setup,
        plane(side, side),
        1e-4,
        [to],
        kernels::cloth_step(cloth, &obstacles, &from, to.as_2d(side)?),
        |call| call
            .value(cloth)
            .reads(&obstacles)
            .value(int(obstacles.len()))
            .reads(&from)
            .writes(&mut to)
            .value(int(side))
            .value(int(side)),
        call.value(cloth).input(&obstacles).input(&from).writes(&mut to).value(side).value(side)
    )
}

fn shallow_water(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, step) = (setup.size(4096, 40), setup.size(3072, 12), 0.05f32);
    let terrain = setup
        .random(w * h, |random| if random.u8(..20) == 0 { Terrain::Land } else { Terrain::Sea })?;
    let from =
        setup.random(w * h, |random| [1.0 + random.f32(), signed(random), signed(random)])?;
    let mut to = setup.zeroed::<[f32; 3]>(w * h)?;
    race!(
        setup,
        plane(w, h),
        1e-5,
        [to],
        kernels::shallow_water(step, &terrain, &from, to.as_2d(w)?),
        |call| call
            .value(step)
            .reads(&terrain)
            .reads(&from)
            .writes(&mut to)
            .value(int(w))
            .value(int(h)),
        call.value(step).input(&terrain).input(&from).writes(&mut to).value(w).value(h)
    )
}

/// The run is too short for chaos to magnify rounding errors.
fn double_pendulum(setup: &mut Setup) -> Result<Outcome> {
    let (n, dt, steps) = (setup.size(1 << 18, 100), 0.01f64, 50u32);
    let pendulum = Pendulum { masses: [1.0, 0.7], lengths: [1.2, 0.9], gravity: 9.81 };
    let mut states = setup.random(n, |random| [(); 4].map(|_| f64::from(signed(random))))?;
    race!(
        setup,
        line(n, 128),
        1e-9,
        [states],
        kernels::double_pendulum(pendulum, dt, steps, &mut states),
        |call| call.value(pendulum).value(dt).value(steps).writes(&mut states).value(int(n)),
        call.value(pendulum).value(dt).value(steps).output(&mut states)
    )
}

/// Each matrix is a diagonally dominant one with its rows shuffled, so it needs pivots and is far from singular.
fn gauss_jordan(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 100);
    let matrices = setup.random(n, |random| {
        let mut rows = from_fn(|i| from_fn(|j| signed(random) + if i == j { 7.0 } else { 0.0 }));
        random.shuffle(&mut rows);
        Matrix(rows)
    })?;
    let mut out = setup.zeroed::<Matrix>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [out],
        kernels::gauss_jordan(&matrices, &mut out),
        |call| call.reads(&matrices).writes(&mut out).value(int(n)),
        call.input(&matrices).output(&mut out)
    )
}

fn cyclic_reduction(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(65536, 3) * kernels::UNKNOWNS;
    let equations = setup.random(n, |random| {
        let [lower, upper] = [(); 2].map(|_| -0.5 - random.f32());
        Equation { lower, diagonal: 0.1 - lower - upper, upper, value: signed(random) }
    })?;
    let mut out = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, kernels::UNKNOWNS),
        1e-4,
        [out],
        kernels::cyclic_reduction(&equations, &mut out),
        |call| call.reads(&equations).writes(&mut out),
        call.input(&equations).output(&mut out)
    )
}

/// The tolerance lets a sample round to the next whole number.
fn polyphase_resample(setup: &mut Setup) -> Result<Outcome> {
    let (length, up, down, count) = (setup.size(8_000_000, 200), 3usize, 2usize, 95);
    let (n, taps) = (length * up / down, setup.between(count, -0.2, 0.2)?);
    let frames = setup.random(length, |random| [random.i16(..), random.i16(..)])?;
    let mut out = setup.zeroed::<[i16; 2]>(n)?;
    race!(
        setup,
        line(n, 256),
        5e-4,
        [out],
        kernels::polyphase_resample(up, down, &taps, &frames, &mut out),
        |call| call
            .value(int(up))
            .value(int(down))
            .reads(&taps)
            .value(int(count))
            .reads(&frames)
            .writes(&mut out)
            .value(int(n)),
        call.value(up).value(down).input(&taps).input(&frames).output(&mut out)
    )
}

fn linear_prediction(setup: &mut Setup) -> Result<Outcome> {
    let (frames, length) = (setup.size(131_072, 10), setup.size(480, 100));
    let signal = setup.between(frames * length - 30, -0.5, 1.0)?;
    let mut out = setup.zeroed::<[f32; kernels::ORDER + 1]>(frames)?;
    race!(
        setup,
        line(32 * frames, 128),
        2e-4,
        [out],
        kernels::linear_prediction(length, &signal, &mut out),
        |call| call.value(int(length)).reads(&signal).value(int(signal.len())).writes(&mut out),
        call.value(length).input(&signal).output(&mut out)
    )
}

fn merge_sort(setup: &mut Setup) -> Result<Outcome> {
    let tiles = setup.size(8192, 2);
    let keys = setup.random(tiles * kernels::TILE, |random| random.u32(..))?;
    let mut out = setup.zeroed::<u32>(keys.len())?;
    race!(
        setup,
        Grid::new(tiles, kernels::MERGERS),
        0.0,
        [out],
        kernels::merge_sort(&keys, &mut out),
        |call| call.reads(&keys).writes(&mut out),
        call.input(&keys).output(&mut out)
    )
}

/// The rank is that of each row's ninetieth percentile.
fn radix_select(setup: &mut Setup) -> Result<Outcome> {
    let (rows, width) = (setup.size(6144, 3), setup.size(8000, 700));
    let (rank, values) = (width as u32 * 9 / 10, setup.between(rows * width, -10.0, 10.0)?);
    let mut out = setup.zeroed::<f32>(rows)?;
    race!(
        setup,
        Grid::new(rows, 256),
        0.0,
        [out],
        kernels::radix_select(width, rank, &values, &mut out),
        |call| call.value(int(width)).value(rank).reads(&values).writes(&mut out),
        call.value(width).value(rank).input(&values).output(&mut out)
    )
}

fn expert_routing(setup: &mut Setup) -> Result<Outcome> {
    let (n, experts, cap) = (setup.size(1 << 19, 300), setup.size(64, 20), 30.0f32);
    let logits = setup.between(n * experts, -4.0, 4.0)?;
    let mut chosen = setup.zeroed::<[u32; kernels::ACTIVE]>(n)?;
    let mut gates = setup.zeroed::<[f32; kernels::ACTIVE]>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [chosen, gates],
        kernels::expert_routing(experts, Some(cap), &logits, &mut chosen, &mut gates),
        |call| call
            .value(int(experts))
            .value(cap)
            .reads(&logits)
            .writes(&mut chosen)
            .writes(&mut gates)
            .value(int(n)),
        call.value(experts).value(Some(cap)).input(&logits).output(&mut chosen).output(&mut gates)
    )
}

/// The queries are the first heads of a fused projection, and the result has its heads before its tokens.
fn rotary_embedding(setup: &mut Setup) -> Result<Outcome> {
    let shape @ [sequences, heads, tokens, pairs] =
        [setup.size(16, 2), setup.size(32, 4), setup.size(1024, 5), setup.size(64, 8)];
    let (n, all_heads, positions) = (shape.iter().product(), heads + heads / 2, 4 * tokens);
    let starts = setup.random(sequences, |random| random.u32(..(positions - tokens) as u32))?;
    let table = setup.random(positions * pairs, |random| {
        let (sin, cos) = (std::f32::consts::PI * signed(random)).sin_cos();
        [cos, sin]
    })?;
    let fused = setup
        .random(n / heads * all_heads, |random| [(); 2].map(|_| f16::from_f32(signed(random))))?;
    let mut out = setup.zeroed::<[f16; 2]>(n)?;
    let strided = [tokens * all_heads * pairs, pairs, all_heads * pairs, 1];
    let dense = [heads * tokens * pairs, tokens * pairs, pairs, 1];
    race!(
        setup,
        line(n, 256),
        2e-3,
        [out],
        kernels::rotary_embedding(
            &starts,
            table.view([positions, pairs])?,
            fused
                .view([sequences, tokens, all_heads, pairs])?
                .slice(2, ..heads)?
                .permute([0, 2, 1, 3])?,
            out.view_mut(shape)?
        ),
        |call| call
            .value(shape.map(int))
            .reads(&starts)
            .reads(&table)
            .reads(&fused)
            .value(strided.map(int))
            .writes(&mut out)
            .value(dense.map(int))
            .value(int(n)),
        call.input(&starts)
            .reads(&table)
            .axes([positions, pairs], [pairs, 1])
            .reads(&fused)
            .axes(shape, strided)
            .writes(&mut out)
            .axes(shape, dense)
    )
}

/// A quarter of the slots are padding.
fn embedding_bag(setup: &mut Setup) -> Result<Outcome> {
    let (rows, width, bags) = (setup.size(400_000, 50), setup.size(128, 40), setup.size(65536, 12));
    let (pooling, slots) = (Pooling::Mean, setup.size(24, 5));
    let ids = setup.random(bags * slots, |random| {
        NonZeroU32::new(random.u32(..rows as u32)).filter(|_| random.u8(..4) > 0)
    })?;
    let table = setup.random(rows * width, |random| f16::from_f32(signed(random)))?;
    let mut out = setup.zeroed::<f16>(bags * width)?;
    race!(
        setup,
        plane(width, bags),
        2e-3,
        [out],
        kernels::embedding_bag(pooling, slots, &ids, &table, out.as_2d(width)?),
        |call| call
            .value(pooling)
            .value(int(slots))
            .reads(&ids)
            .reads(&table)
            .writes(&mut out)
            .value(int(width))
            .value(int(bags)),
        call.value(pooling)
            .value(slots)
            .input(&ids)
            .input(&table)
            .writes(&mut out)
            .value(width)
            .value(bags)
    )
}
