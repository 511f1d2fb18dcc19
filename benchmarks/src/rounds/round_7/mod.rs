//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;

use self::kernels::{
    Bias, DEGREE, FRAME, Gate, NO_SITE, Op, POINTS, SQUEEZED, Splat, TEAM, TILE, Tensor,
    Tetrahedron, WALK,
};
use super::prelude::*;

cases! {
    advect_smoke element_stress quantum_gate x25519 lattice_sample sinkhorn blend_splats node2vec
    core_numbers adpcm_encode jump_flood evaluate_rows
}

/// Makes the offsets and sorted rows of a graph. Half of the edges stay near their vertex, and a
/// few vertices have none.
fn graph(random: &mut Rng, vertices: usize, max_degree: usize) -> (Vec<u32>, Vec<u32>) {
    let (mut offsets, mut targets) = (vec![0u32], Vec::new());
    for vertex in 0..vertices {
        let degree = random.usize(..=max_degree);
        let target = |_| {
            let reach = if random.bool() { 32 } else { vertices };
            ((vertex + vertices - 16 + random.usize(..reach)) % vertices) as u32
        };
        let mut row: Vec<u32> = (0..degree).map(target).collect();
        row.sort_unstable();
        row.dedup();
        targets.extend(row);
        offsets.push(targets.len() as u32);
    }
    (offsets, targets)
}

/// The fluid moves up to a cell and a half along each axis in a step.
fn advect_smoke(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, d) = (setup.size(512, 32), setup.size(256, 8), setup.size(256, 6));
    let (n, shape, strides, dt) = (w * h * d, [d, h, w], [h * w, w, 1], 0.5f32);
    let velocity = setup.random(n, |random| [(); 3].map(|_| 6.0 * random.f32() - 3.0))?;
    let (density, mut next) = (setup.floats(n)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        Grid::new([w / 32, h / 4, d / 2], [32, 4, 2]),
        1e-5,
        [next],
        kernels::advect_smoke(dt, velocity.view(shape)?, density.view(shape)?, next.as_3d(w, h)?),
        |call| call
            .value(dt)
            .reads(&velocity)
            .reads(&density)
            .writes(&mut next)
            .value(int(w))
            .value(int(h))
            .value(int(d)),
        call.value(dt)
            .reads(&velocity)
            .axes(shape, strides)
            .reads(&density)
            .axes(shape, strides)
            .writes(&mut next)
            .value(w)
            .value(h)
            .value(d)
    )
}

/// The mesh has four elements for each node, and an element's nodes are distinct and close.
fn element_stress(setup: &mut Setup) -> Result<Outcome> {
    let (n, mu, lambda) = (setup.size(1 << 23, 300), 80.0f32, 120.0f32);
    let displacements = setup.random(n / 4 + 256, |random| [(); 3].map(|_| 0.1 * random.f32()))?;
    let random = &mut setup.random;
    let element = |e: usize| Tetrahedron {
        nodes: from_fn(|corner| (e / 4 + 64 * corner + random.usize(..64)) as u32),
        inverse_rest: Tensor(from_fn(|i| from_fn(|j| f32::from(i == j) + 0.2 * random.f32()))),
    };
    let mesh: Vec<_> = (0..n).map(element).collect();
    let elements = setup.stream.upload(&mesh)?;
    let (mut energies, mut stresses) = (setup.zeroed::<f32>(n)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(n, 256),
        1e-4,
        [energies, stresses],
        kernels::element_stress(
            mu,
            lambda,
            &displacements,
            &elements,
            &mut energies,
            &mut stresses
        ),
        |call| call
            .value(mu)
            .value(lambda)
            .reads(&displacements)
            .reads(&elements)
            .writes(&mut energies)
            .writes(&mut stresses)
            .value(int(n)),
        call.value(mu)
            .value(lambda)
            .input(&displacements)
            .input(&elements)
            .output(&mut energies)
            .output(&mut stresses)
    )
}

/// The gate turns one qubit a little about X and the other about Y, so no amplitude nears zero.
fn quantum_gate(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 24, 1 << 10);
    let (sin, cos) = 0.05f64.sin_cos();
    let about_y = [[cos, -sin], [sin, cos]];
    let product = |about_x: [[f64; 2]; 2]| {
        from_fn(|i| from_fn(|j| about_x[i / 2][j / 2] * about_y[i % 2][j % 2]))
    };
    let gate = Gate {
        re: product([[cos, 0.0], [0.0, cos]]),
        im: product([[0.0, -sin], [-sin, 0.0]]),
        low: 3,
        high: setup.size(17, 7) as u32,
    };
    let part = |random: &mut Rng| 0.5 + random.f64();
    let (re, im) = (setup.random(n, part)?, setup.random(n, part)?);
    let (mut next_re, mut next_im) = (setup.zeroed::<f64>(n)?, setup.zeroed::<f64>(n)?);
    race!(
        setup,
        line(n / 4, 256),
        1e-13,
        [next_re, next_im],
        kernels::quantum_gate(gate, &re, &im, &mut next_re, &mut next_im),
        |call| call
            .value(gate)
            .reads(&re)
            .reads(&im)
            .writes(&mut next_re)
            .writes(&mut next_im)
            .value(int(n)),
        call.value(gate).input(&re).input(&im).output(&mut next_re).output(&mut next_im)
    )
}

fn x25519(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 15, 20);
    let key = |random: &mut Rng| [(); 4].map(|_| random.u64(..));
    let (private_keys, public_keys) = (setup.random(n, key)?, setup.random(n, key)?);
    let mut secrets = setup.zeroed::<[u64; 4]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [secrets],
        kernels::x25519(&private_keys, &public_keys, &mut secrets),
        |call| call.reads(&private_keys).reads(&public_keys).writes(&mut secrets).value(int(n)),
        call.input(&private_keys).input(&public_keys).output(&mut secrets)
    )
}

/// Each polynomial has four blocks of SHAKE128's output, which is almost always enough.
fn lattice_sample(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 19, 11);
    let bytes = setup.random(n * SQUEEZED, |random| random.u8(..))?;
    let mut coefficients = setup.zeroed::<u16>(n * DEGREE)?;
    race!(
        setup,
        line(32 * n, 256),
        0.0,
        [coefficients],
        kernels::lattice_sample(&bytes, &mut coefficients),
        |call| call.reads(&bytes).writes(&mut coefficients).value(int(n)),
        call.input(&bytes).output(&mut coefficients)
    )
}

fn sinkhorn(setup: &mut Setup) -> Result<Outcome> {
    let (problems, iterations) = (setup.size(8192, 3), setup.size(20, 5) as u32);
    let (entries, sharpness) = (POINTS * POINTS, 5.0f32);
    let costs = setup.between(problems * entries, 0.0, 1.0)?;
    let mut plans = setup.zeroed::<f32>(problems * entries)?;
    race!(
        setup,
        Grid::new(problems, POINTS),
        5e-5,
        [plans],
        kernels::sinkhorn(sharpness, iterations, &costs, plans.as_2d(entries)?),
        |call| call.value(sharpness).value(iterations).reads(&costs).writes(&mut plans),
        call.value(sharpness)
            .value(iterations)
            .input(&costs)
            .writes(&mut plans)
            .value(entries)
            .value(problems)
    )
}

/// A tile sees Gaussians from itself and the tiles around it. The tolerance allows for a pixel
/// that becomes opaque one Gaussian sooner on one side.
fn blend_splats(setup: &mut Setup) -> Result<Outcome> {
    let (across, down, each) = (setup.size(120, 3), setup.size(68, 2), 64);
    let (w, h, random) = (across * TILE, down * TILE, &mut setup.random);
    let splat = |i: usize| Splat {
        x: ((i / each % across) as f32 + random.f32()) * TILE as f32,
        y: ((i / each / across) as f32 + random.f32()) * TILE as f32,
        conic: [0.02, -0.015, 0.02].map(|least| least + 0.03 * random.f32()),
        opacity: 0.05 + 0.6 * random.f32(),
        colour: from_fn(|_| 0.3 + 0.7 * random.f32()),
    };
    let scene: Vec<_> = (0..across * down * each).map(splat).collect();
    let (mut bounds, mut lists) = (vec![0u32], Vec::new());
    for tile in 0..across * down {
        for _ in 0..random.usize(100..600) {
            let [column, row] = [(tile % across, across), (tile / across, down)]
                .map(|(at, len)| random.usize(at.saturating_sub(1)..len.min(at + 2)));
            lists.push(((row * across + column) * each + random.usize(..each)) as u32);
        }
        bounds.push(lists.len() as u32);
    }
    let splats = setup.stream.upload(&scene)?;
    let (ranges, order) = (setup.stream.upload(&bounds)?, setup.stream.upload(&lists)?);
    let mut image = setup.zeroed::<[f32; 3]>(w * h)?;
    race!(
        setup,
        Grid::new([across, down], [TILE, TILE]),
        5e-4,
        [image],
        kernels::blend_splats(&splats, &ranges, &order, image.as_2d(w)?),
        |call| call.reads(&splats).reads(&ranges).reads(&order).writes(&mut image).value(int(w)),
        call.input(&splats).input(&ranges).input(&order).writes(&mut image).value(w).value(h)
    )
}

/// The return parameter is four, and the in-out parameter is two.
fn node2vec(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 300);
    let bias = Bias { back: u32::MAX / 4, near: u32::MAX, far: u32::MAX / 2 };
    let (bounds, rows) = graph(&mut setup.random, n, 40);
    let (offsets, targets) = (setup.stream.upload(&bounds)?, setup.stream.upload(&rows)?);
    let seeds = setup.random(n, |random| random.u32(1..))?;
    let mut walks = setup.zeroed::<[u32; WALK]>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [walks],
        kernels::node2vec(bias, &offsets, &targets, &seeds, &mut walks),
        |call| call
            .value(bias)
            .reads(&offsets)
            .reads(&targets)
            .reads(&seeds)
            .writes(&mut walks)
            .value(int(n)),
        call.value(bias).input(&offsets).input(&targets).input(&seeds).output(&mut walks)
    )
}

/// This is the first step, in which each estimate is a degree.
fn core_numbers(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 75);
    let (bounds, rows) = graph(&mut setup.random, n, 64);
    let degrees: Vec<_> = bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let (offsets, targets) = (setup.stream.upload(&bounds)?, setup.stream.upload(&rows)?);
    let (estimates, mut next) = (setup.stream.upload(&degrees)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(TEAM * n, 256),
        0.0,
        [next],
        kernels::core_numbers(&offsets, &targets, &estimates, &mut next),
        |call| call
            .reads(&offsets)
            .reads(&targets)
            .reads(&estimates)
            .writes(&mut next)
            .value(int(n)),
        call.input(&offsets).input(&targets).input(&estimates).output(&mut next)
    )
}

/// The sound is noise, with a few loud samples among many quiet ones.
fn adpcm_encode(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 19, 70);
    let samples = setup.random(n * FRAME, |random| random.i16(..) >> random.u32(..8))?;
    let mut packets = setup.zeroed::<[u32; FRAME / 8]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [packets],
        kernels::adpcm_encode(&samples, &mut packets),
        |call| call.reads(&samples).writes(&mut packets).value(int(n)),
        call.input(&samples).output(&mut packets)
    )
}

/// Half of the pixels already know a site.
fn jump_flood(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, jump) = (setup.size(8192, 64), setup.size(4096, 16), setup.size(16, 4));
    let sites = setup.random(w * h, |random| {
        let site = (random.u32(..h as u32) << 16) | random.u32(..w as u32);
        if random.bool() { site } else { NO_SITE }
    })?;
    let mut nearest = setup.zeroed::<u32>(w * h)?;
    race!(
        setup,
        Grid::new([w / 32, h / 8], [32, 8]),
        0.0,
        [nearest],
        kernels::jump_flood(jump as isize, sites.view([h, w])?, nearest.as_2d(w)?),
        |call| call.value(int(jump)).reads(&sites).writes(&mut nearest).value(int(w)).value(int(h)),
        call.value(jump).reads(&sites).axes([h, w], [w, 1]).writes(&mut nearest).value(w).value(h)
    )
}

/// The expression is `CASE WHEN a < 500 THEN b * (100 - COALESCE(c, 0)) / d ELSE b + a END`, and an
/// eighth of the cells are null.
fn evaluate_rows(setup: &mut Setup) -> Result<Outcome> {
    use Op::{Case, Coalesce, Column, Less, Literal, Minus, Over, Plus, Times};

    let n = setup.size(1 << 24, 608);
    let (fields, words) = (4, n / 32);
    let condition = [Column(0), Literal(500), Less];
    let product = [Column(1), Literal(100), Column(2), Literal(0), Coalesce, Minus, Times];
    let rest = [Column(3), Over, Column(1), Column(0), Plus, Case];
    let program = setup.stream.upload(&[&condition[..], &product, &rest].concat())?;
    let columns = setup.random(fields * n, |random| random.i32(0..1000))?;
    let validity =
        setup.random(fields * words, |random| random.u32(..) | random.u32(..) | random.u32(..))?;
    let (mut values, mut valid) = (setup.zeroed::<i32>(n)?, setup.zeroed::<u8>(n)?);
    race!(
        setup,
        line(n, 256),
        0.0,
        [values, valid],
        kernels::evaluate_rows(
            &program,
            columns.view([fields, n])?,
            validity.view([fields, words])?,
            &mut values,
            &mut valid
        ),
        |call| call
            .reads(&program)
            .value(int(program.len()))
            .reads(&columns)
            .reads(&validity)
            .writes(&mut values)
            .writes(&mut valid)
            .value(int(n)),
        call.input(&program)
            .reads(&columns)
            .axes([fields, n], [n, 1])
            .reads(&validity)
            .axes([fields, words], [words, 1])
            .output(&mut values)
            .output(&mut valid)
    )
}
