//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::collections::VecDeque;
use std::num::NonZeroU16;

use glam::{Quat, Vec2, Vec3, Vec4};
use half::bf16;

use self::kernels::{
    Bone, CHECKED, CIPHERS, CODE_BITS, COEFFICIENTS, Circulant, LAYERS, LETTERS, LIFT, LONGEST,
    Layout, Level, Link, Prism, Q, SPAN, Secret, State, TAU, TILE, Term, Vertex,
};
use super::prelude::*;

cases! {
    kessler_rain gravity_prisms skin_vertices blowfish_setup rainbow_chains mldsa_hints
    lstm_backward mixture_posteriors umap_epoch canny_thinning ldpc_decode keyword_counts
}

/// The levels go from the top down. Cloud comes from a difference of vapours, which sets the tolerance.
fn kessler_rain(setup: &mut Setup) -> Result<Outcome> {
    let (n, count, dt) = (setup.size(200_000, 150), setup.size(48, 6), 5.0f32);
    let level = |k: usize| {
        let exner = 0.85 + 0.15 * k as f32 / count as f32;
        Level {
            density: 1.16 * exner.powf(2.5),
            exner,
            pressure: 1e5 * exner.powf(3.5),
            thickness: 100.0,
        }
    };
    let levels = setup.stream.upload(&(0..count).map(level).collect::<Vec<_>>())?;
    let mut theta = setup.between(count * n, 295.0, 305.0)?;
    let mut vapour = setup.between(count * n, 0.001, 0.015)?;
    let mut cloud = setup.between(count * n, 0.0, 0.002)?;
    let mut rain = setup.between(count * n, 1e-5, 0.002)?;
    let mut ground = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 128),
        2e-4,
        [theta, vapour, cloud, rain, ground],
        kernels::kessler_rain(
            dt,
            &levels,
            &mut theta,
            &mut vapour,
            &mut cloud,
            &mut rain,
            &mut ground
        ),
        |call| call
            .value(dt)
            .reads(&levels)
            .writes(&mut theta)
            .writes(&mut vapour)
            .writes(&mut cloud)
            .writes(&mut rain)
            .writes(&mut ground)
            .value(int(count))
            .value(int(n)),
        call.value(dt)
            .input(&levels)
            .output(&mut theta)
            .output(&mut vapour)
            .output(&mut cloud)
            .output(&mut rain)
            .output(&mut ground)
    )
}

/// Every prism is below every station. The terms of a prism's corners nearly cancel, which sets the tolerance.
fn gravity_prisms(setup: &mut Setup) -> Result<Outcome> {
    let (n, count) = (setup.size(1 << 16, 70), setup.size(128, 5));
    let prisms = setup.random(count, |random| {
        let [east, north, depth] = [5000.0, 5000.0, 1500.0].map(|range| {
            let start = 200.0 + range * random.f64();
            [start, start + 300.0 + 400.0 * random.f64()]
        });
        Prism { east, north, depth, density: 600.0 * random.f64() - 200.0 }
    })?;
    let stations =
        setup.random(n, |random| [6000.0, 6000.0, -50.0].map(|range| range * random.f64()))?;
    let mut out = setup.zeroed::<f64>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-8,
        [out],
        kernels::gravity_prisms(&prisms, &stations, &mut out),
        |call| call
            .reads(&prisms)
            .reads(&stations)
            .writes(&mut out)
            .value(int(count))
            .value(int(n)),
        call.input(&prisms).input(&stations).output(&mut out)
    )
}

/// No two bones are nearly half a turn apart, so rounding never decides a weight's sign.
fn skin_vertices(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(6 << 20, 200);
    let vector = |random: &mut Rng| Vec3::from_array(from_fn(|_| random.f32() - 0.5));
    let bones = setup.random(128, |random| {
        let turn = Quat::from_scaled_axis(vector(random)) * if random.bool() { 1.0 } else { -1.0 };
        let shift = Quat::from_vec4(vector(random).extend(0.0));
        Bone { real: turn.into(), dual: Vec4::from(shift * turn) * 0.5 }
    })?;
    let vertices = setup.random(n, |random| {
        let first = random.u8(..124);
        Vertex {
            position: vector(random),
            normal: vector(random).normalize_or(Vec3::Z),
            joints: from_fn(|k| first + k as u8),
            weights: (random.u32(..) | 1).to_le_bytes(),
        }
    })?;
    let (mut positions, mut normals) = (setup.zeroed::<[f32; 3]>(n)?, setup.zeroed::<[f32; 3]>(n)?);
    race!(
        setup,
        line(n, 256),
        2e-5,
        [positions, normals],
        kernels::skin_vertices(&bones, &vertices, &mut positions, &mut normals),
        |call| call
            .reads(&bones)
            .reads(&vertices)
            .writes(&mut positions)
            .writes(&mut normals)
            .value(int(n)),
        call.input(&bones).input(&vertices).output(&mut positions).output(&mut normals)
    )
}

/// The first state is random. The work does not depend on its being the digits of pi.
fn blowfish_setup(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(12_000, 11);
    let initial = setup.random(18 + 1024, |random| random.u32(..))?;
    let keys = setup.random::<[u32; 4]>(n, |random| from_fn(|_| random.u32(..)))?;
    let mut blocks = setup.random::<[u32; 2]>(n, |random| from_fn(|_| random.u32(..)))?;
    race!(
        setup,
        line(n, CIPHERS),
        0.0,
        [blocks],
        kernels::blowfish_setup(&initial, &keys, &mut blocks),
        |call| call.reads(&initial).reads(&keys).writes(&mut blocks).value(int(n)),
        call.input(&initial).input(&keys).output(&mut blocks)
    )
}

fn rainbow_chains(setup: &mut Setup) -> Result<Outcome> {
    let (n, steps) = (setup.size(1 << 18, 70), setup.size(64, 4) as u32);
    let letters: Vec<_> = (b'a'..=b'z').chain(b'0'..=b'9').collect();
    let (alphabet, space) =
        (setup.stream.upload(&letters)?, (letters.len() as u64).pow(LETTERS as u32));
    let mut links = setup.random(n, |random| random.u64(..space))?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [links],
        kernels::rainbow_chains(steps, space, &alphabet, &mut links),
        |call| call
            .value(steps)
            .value(space)
            .reads(&alphabet)
            .writes(&mut links)
            .value(int(letters.len()))
            .value(int(n)),
        call.value(steps).value(space).input(&alphabet).output(&mut links)
    )
}

/// About four attempts in ten are accepted.
fn mldsa_hints(setup: &mut Setup) -> Result<Outcome> {
    let (n, words) = (setup.size(8192, 18), COEFFICIENTS / 32);
    let key = setup.random(COEFFICIENTS, |random| Secret {
        s2: random.i16(-2..=2),
        t0: random.i16(-4095..=4096),
    })?;
    let challenges = setup.random::<[Term; TAU]>(n, |random| {
        let mut powers: [u8; 256] = from_fn(|power| power as u8);
        random.shuffle(&mut powers);
        from_fn(|k| Term { power: powers[k], sign: if random.bool() { 1 } else { -1 } })
    })?;
    let commitments = setup.random(n * COEFFICIENTS, |random| random.i32(0..Q))?;
    let (mut hints, mut weights) = (setup.zeroed::<u32>(n * words)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(32 * n, 128),
        0.0,
        [hints, weights],
        kernels::mldsa_hints(
            &key,
            &challenges,
            &commitments,
            hints.as_2d(words)?,
            weights.as_2d(1)?
        ),
        |call| call
            .reads(&key)
            .reads(&challenges)
            .reads(&commitments)
            .writes(&mut hints)
            .writes(&mut weights)
            .value(int(n)),
        call.input(&key)
            .input(&challenges)
            .input(&commitments)
            .writes(&mut hints)
            .value(words)
            .value(n)
            .writes(&mut weights)
            .value(1usize)
            .value(n)
    )
}

/// The tolerance allows for a result that rounds to the next `bf16`.
fn lstm_backward(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, step) = (setup.size(4096, 40), setup.size(3584, 9), 20u32);
    let number = |random: &mut Rng| bf16::from_f32(4.0 * random.f32() - 2.0);
    let lengths = setup.random(h, |random| random.u32(10..100))?;
    let gates = setup.random::<[bf16; 4]>(w * h, |random| from_fn(|_| number(random)))?;
    let (old_cells, d_hidden) = (setup.between(w * h, -1.0, 1.0)?, setup.random(w * h, number)?);
    let mut d_gates = setup.stream.filled(w * h, [bf16::ONE; 4])?;
    let mut d_cells = setup.between(w * h, -1.0, 1.0)?;
    race!(
        setup,
        Grid::new([w.div_ceil(256), h], [256, 1]),
        1e-2,
        [d_gates, d_cells],
        kernels::lstm_backward(
            step,
            &lengths,
            &gates,
            &old_cells,
            &d_hidden,
            d_gates.as_2d(w)?,
            d_cells.as_2d(w)?
        ),
        |call| call
            .value(step)
            .reads(&lengths)
            .reads(&gates)
            .reads(&old_cells)
            .reads(&d_hidden)
            .writes(&mut d_gates)
            .writes(&mut d_cells)
            .value(int(w))
            .value(int(h)),
        call.value(step)
            .input(&lengths)
            .input(&gates)
            .input(&old_cells)
            .input(&d_hidden)
            .writes(&mut d_gates)
            .value(w)
            .value(h)
            .writes(&mut d_cells)
            .value(w)
            .value(h)
    )
}

fn mixture_posteriors(setup: &mut Setup) -> Result<Outcome> {
    let (n, dimensions, components) =
        (setup.size(1 << 17, 7), setup.size(39, 5), setup.size(128, 40));
    let (shape, strides) = ([dimensions, components], [components, 1]);
    let biases = setup.between(components, -3.0, -1.0)?;
    let means = setup.floats(dimensions * components)?;
    let precisions = setup.between(dimensions * components, 1.0, 4.0)?;
    let (frames, mut out) = (setup.floats(n * dimensions)?, setup.zeroed::<f32>(n * components)?);
    race!(
        setup,
        line(32 * n, 128),
        1e-4,
        [out],
        kernels::mixture_posteriors(
            &biases,
            means.view(shape)?,
            precisions.view(shape)?,
            &frames,
            out.as_2d(components)?
        ),
        |call| call
            .reads(&biases)
            .reads(&means)
            .reads(&precisions)
            .reads(&frames)
            .writes(&mut out)
            .value(int(dimensions))
            .value(int(components))
            .value(int(n)),
        call.input(&biases)
            .reads(&means)
            .axes(shape, strides)
            .reads(&precisions)
            .axes(shape, strides)
            .input(&frames)
            .writes(&mut out)
            .value(components)
            .value(n)
    )
}

/// Every force comes from the old positions, so rounding errors do not grow.
fn umap_epoch(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 19, 90);
    let layout = Layout { a: 1.577, b: 0.895, rate: 0.5, degree: 15, negatives: 5, seed: 42 };
    let links = setup.random(n * layout.degree as usize, |random| Link {
        to: random.u32(..n as u32),
        strength: 0.2 + 0.8 * random.f32(),
    })?;
    let points = setup.random(n, |random| 20.0 * Vec2::new(random.f32(), random.f32()) - 10.0)?;
    let mut moved = setup.zeroed::<[f32; 2]>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-4,
        [moved],
        kernels::umap_epoch(layout, &links, &points, &mut moved),
        |call| call.value(layout).reads(&links).reads(&points).writes(&mut moved).value(int(n)),
        call.value(layout).input(&links).input(&points).output(&mut moved)
    )
}

/// The thresholds are on the square of the gradient.
fn canny_thinning(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, weak, strong) = (setup.size(8192, 64), setup.size(4096, 16), 40_000i32, 200_000i32);
    let mut pixels = vec![0; w * h];
    setup.random.fill(&mut pixels);
    let (image, mut edges) = (setup.stream.upload(&pixels)?, setup.zeroed::<u8>(w * h)?);
    race!(
        setup,
        Grid::new([w / TILE[0], h / TILE[1]], TILE),
        0.0,
        [edges],
        kernels::canny_thinning(weak, strong, &image, edges.as_2d(w)?),
        |call| call
            .value(weak)
            .value(strong)
            .reads(&image)
            .writes(&mut edges)
            .value(int(w))
            .value(int(h)),
        call.value(weak).value(strong).input(&image).writes(&mut edges).value(w).value(h)
    )
}

/// The word of zeros is sent, with noise. A layer has no column twice, so its checks share no bit.
fn ldpc_decode(setup: &mut Setup) -> Result<Outcome> {
    let (n, iterations) = (setup.size(4096, 2), setup.size(10, 3) as u32);
    let layers: [[Circulant; CHECKED]; LAYERS] = from_fn(|layer| {
        from_fn(|e| Circulant {
            column: ((CHECKED * layer + e) * 5 % (CODE_BITS / LIFT)) as u16,
            shift: setup.random.u16(..LIFT as u16),
        })
    });
    let code = setup.stream.upload(&layers)?;
    let received =
        setup.random(n * CODE_BITS, |random| 12 + random.i8(-14..=14) + random.i8(-14..=14))?;
    let mut decoded = setup.zeroed::<i16>(n * CODE_BITS)?;
    race!(
        setup,
        Grid::new(n, LIFT),
        0.0,
        [decoded],
        kernels::ldpc_decode(iterations, &code, &received, decoded.as_2d(CODE_BITS)?),
        |call| call
            .value(iterations)
            .reads(&code)
            .reads(&received)
            .writes(&mut decoded)
            .value(int(LAYERS))
            .value(int(CODE_BITS)),
        call.value(iterations)
            .input(&code)
            .input(&received)
            .writes(&mut decoded)
            .value(CODE_BITS)
            .value(n)
    )
}

/// Makes the automaton for this many random keywords, over the first letters of the alphabet.
fn automaton(random: &mut Rng, keywords: usize, letters: usize) -> Vec<State> {
    let mut states = vec![State::default()];
    for keyword in 1..=keywords {
        let mut at = 0;
        for _ in 0..random.usize(4..=LONGEST) {
            let letter = random.usize(..letters);
            if states[at].next[letter] == 0 {
                states[at].next[letter] = states.len() as u16;
                states.push(State::default());
            }
            at = states[at].next[letter].into();
        }
        states[at].keyword = NonZeroU16::new(keyword as u16);
    }
    let children = states[0].next.into_iter().filter(|&child| child != 0);
    let mut pending: VecDeque<_> = children.map(|child| (child, 0u16)).collect();
    while let Some((at, fallback)) = pending.pop_front() {
        let shorter = states[usize::from(fallback)];
        let state = &mut states[usize::from(at)];
        state.suffix = shorter.keyword.map_or(shorter.suffix, |_| NonZeroU16::new(fallback));
        for (next, other) in state.next.iter_mut().zip(shorter.next) {
            match *next {
                0 => *next = other,
                child => pending.push_back((child, other)),
            }
        }
    }
    states
}

/// One byte in eight is a space, and one in sixteen is a capital.
fn keyword_counts(setup: &mut Setup) -> Result<Outcome> {
    let (n, keywords, letters) =
        (setup.size(1 << 25, 5000), setup.size(1000, 20), setup.size(16, 3));
    let states = setup.stream.upload(&automaton(&mut setup.random, keywords, letters))?;
    let symbols: [u8; 256] = from_fn(|byte| match byte / 16 {
        0 | 1 => b' ',
        2 => b'A' + (byte % letters) as u8,
        _ => b'a' + (byte % letters) as u8,
    });
    let mut bytes = vec![0; n];
    setup.random.fill(&mut bytes);
    bytes.iter_mut().for_each(|byte| *byte = symbols[usize::from(*byte)]);
    let (text, mut counts) = (setup.stream.upload(&bytes)?, setup.zeroed::<u32>(keywords)?);
    race!(
        setup,
        line(n.div_ceil(SPAN), 128),
        0.0,
        [counts],
        kernels::keyword_counts(&states, &text, &mut counts),
        |call| call.reads(&states).reads(&text).writes(&mut counts).value(int(n)),
        call.input(&states).input(&text).output(&mut counts)
    )
}
