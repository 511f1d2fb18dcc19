//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::f32::consts::TAU;
use std::num::NonZeroU32;

use glam::{Vec3, vec3};
use half::{bf16, f16};

use self::kernels::{
    Complex, DEGREE, Droplet, Entry, Fluid, Gates, M31, MODES, POINTS, Poseidon, Shape, Spin,
};
use super::prelude::*;

cases! {
    sph_density ising_sweep selective_scan quantise_rows poseidon_layer siphash_records durand_kerner stockham_fft
    stereo_match hash_join csg_distance farthest_points
}

impl Numbers for Spin {
    fn numbers(self) -> impl Iterator<Item = f64> {
        (self as i8).numbers()
    }
}

impl Numbers for M31 {
    fn numbers(self) -> impl Iterator<Item = f64> {
        self.0.numbers()
    }
}

impl Numbers for Complex {
    fn numbers(self) -> impl Iterator<Item = f64> {
        [self.re, self.im].numbers()
    }
}

/// Gives a point of the unit cube.
fn in_cube(random: &mut Rng) -> Vec3 {
    vec3(random.f32(), random.f32(), random.f32())
}

/// Gives the point of the unit circle after this many turns.
fn turned(turns: f32) -> Complex {
    let (im, re) = (TAU * turns).sin_cos();
    Complex { re, im }
}

/// Covers each layer of a box with blocks of 32 by 8.
fn layers(width: usize, height: usize, depth: usize) -> Grid {
    Grid::new([width.div_ceil(32), height.div_ceil(8), depth], [32, 8, 1])
}

fn sph_density(setup: &mut Setup) -> Result<Outcome> {
    let side = setup.size(56, 3);
    let fluid = Fluid { side: int(side), rest_density: 9.0, stiffness: 50.0 };
    let (mut starts, mut drops, random) = (vec![0u32], Vec::new(), &mut setup.random);
    for cell in 0..side.pow(3) {
        let corner = Vec3::from([1, side, side * side].map(|stride| (cell / stride % side) as f32));
        for _ in 0..random.u8(6..=10) {
            drops.push(Droplet {
                position: corner + 0.999 * in_cube(random),
                mass: 0.9 + 0.2 * random.f32(),
            });
        }
        starts.push(drops.len() as u32);
    }
    let (n, starts, drops) =
        (drops.len(), setup.stream.upload(&starts)?, setup.stream.upload(&drops)?);
    let (mut densities, mut pressures) = (setup.zeroed::<f32>(n)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(n, 128),
        1e-4,
        [densities, pressures],
        kernels::sph_density(fluid, &starts, &drops, &mut densities, &mut pressures),
        |call| call
            .value(fluid)
            .reads(&starts)
            .reads(&drops)
            .writes(&mut densities)
            .writes(&mut pressures)
            .value(int(n)),
        call.value(fluid)
            .input(&starts)
            .input(&drops)
            .output(&mut densities)
            .output(&mut pressures)
    )
}

/// The temperature is near the critical one.
fn ising_sweep(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, seed) = (setup.size(4096, 40), setup.size(8192, 12), 0x9E37_79B9u32);
    let odds = [4.0, 8.0].map(|energy: f64| ((-0.44 * energy).exp() * f64::from(u32::MAX)) as u32);
    let mut colour =
        || setup.random(w * h, |random| if random.bool() { Spin::Up } else { Spin::Down });
    let (white, mut black) = (colour()?, colour()?);
    race!(
        setup,
        layers(w, h, 1),
        0.0,
        [black],
        kernels::ising_sweep(seed, odds, &white, black.as_2d(w)?),
        |call| call
            .value(seed)
            .value(odds)
            .reads(&white)
            .writes(&mut black)
            .value(int(w))
            .value(int(h)),
        call.value(seed).value(odds).input(&white).writes(&mut black).value(w).value(h)
    )
}

/// The tolerance lets a result round to the next `bf16`.
fn selective_scan(setup: &mut Setup) -> Result<Outcome> {
    let shape @ [sequences, tokens, channels] =
        [setup.size(64, 2), setup.size(192, 6), setup.size(2048, 40)];
    let (n, strides) = (shape.iter().product(), [tokens * channels, channels, 1]);
    let number = |random: &mut Rng| bf16::from_f32(signed(random));
    let rates = setup.random(channels, |random| {
        from_fn::<_, MODES, _>(|mode| -0.5 - mode as f32 - random.f32())
    })?;
    let gates = setup.random(sequences * tokens, |random| Gates {
        write: from_fn(|_| number(random)),
        read: from_fn(|_| number(random)),
    })?;
    let steps = setup.random(n, |random| bf16::from_f32(0.01 + 0.2 * random.f32()))?;
    let (inputs, mut out) = (setup.random(n, number)?, setup.zeroed::<bf16>(n)?);
    race!(
        setup,
        Grid::new([channels.div_ceil(128), sequences], 128),
        1e-2,
        [out],
        kernels::selective_scan(
            tokens,
            &rates,
            gates.view([sequences, tokens])?,
            inputs.view(shape)?,
            steps.view(shape)?,
            &mut out
        ),
        |call| call
            .value(int(tokens))
            .reads(&rates)
            .value(int(channels))
            .reads(&gates)
            .reads(&inputs)
            .reads(&steps)
            .writes(&mut out),
        call.value(tokens)
            .input(&rates)
            .reads(&gates)
            .axes([sequences, tokens], [tokens, 1])
            .reads(&inputs)
            .axes(shape, strides)
            .reads(&steps)
            .axes(shape, strides)
            .output(&mut out)
    )
}

/// No product feeds a sum, so the codes are exact.
fn quantise_rows(setup: &mut Setup) -> Result<Outcome> {
    let (rows, width) = (setup.size(20480, 3), setup.size(4096, 600));
    let activations = setup.random(rows * width, |random| f16::from_f32(4.0 * signed(random)))?;
    let smoothing = setup.floats(width)?;
    let (mut codes, mut scales) = (setup.zeroed::<i8>(rows * width)?, setup.zeroed::<f32>(rows)?);
    race!(
        setup,
        Grid::new(rows, 256),
        1e-6,
        [codes, scales],
        kernels::quantise_rows(&smoothing, &activations, codes.as_2d(width)?, scales.as_2d(1)?),
        |call| call
            .reads(&smoothing)
            .reads(&activations)
            .writes(&mut codes)
            .writes(&mut scales)
            .value(int(width)),
        call.input(&smoothing)
            .input(&activations)
            .writes(&mut codes)
            .value(width)
            .value(rows)
            .writes(&mut scales)
            .value(1usize)
            .value(rows)
    )
}

/// The round constants are random, and not the standard ones.
fn poseidon_layer(setup: &mut Setup) -> Result<Outcome> {
    fn elements<const N: usize>(random: &mut Rng) -> [M31; N] {
        from_fn(|_| M31(random.u32(..kernels::PRIME)))
    }
    let n = setup.size(1 << 19, 40);
    let constants = setup.random(1, |random| Poseidon {
        opening: from_fn(|_| elements(random)),
        middle: elements(random),
        closing: from_fn(|_| elements(random)),
        diagonal: elements(random),
    })?;
    let (children, mut parents) =
        (setup.random(2 * n, elements::<8>)?, setup.stream.filled(n, [M31(0); 8])?);
    race!(
        setup,
        line(n, 128),
        0.0,
        [parents],
        kernels::poseidon_layer(&constants, &children, &mut parents),
        |call| call.reads(&constants).reads(&children).writes(&mut parents).value(int(n)),
        call.reads(&constants).input(&children).output(&mut parents)
    )
}

fn siphash_records(setup: &mut Setup) -> Result<Outcome> {
    let (n, length, key) =
        (setup.size(3_000_000, 100), 45, [0x0706_0504_0302_0100u64, 0x0F0E_0D0C_0B0A_0908]);
    let bytes = setup.random(n * length - 10, |random| random.u8(..))?;
    let mut tags = setup.zeroed::<u64>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [tags],
        kernels::siphash_records(key, length, &bytes, &mut tags),
        |call| call
            .value(key)
            .value(int(length))
            .reads(&bytes)
            .value(int(bytes.len()))
            .writes(&mut tags)
            .value(int(n)),
        call.value(key).value(length).input(&bytes).output(&mut tags)
    )
}

/// Each polynomial has one root near each root of unity, so rounding cannot change the order of its roots.
fn durand_kerner(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 21, 100);
    let guesses: [Complex; DEGREE] = from_fn(|k| turned((k as f32 + 0.1) / DEGREE as f32));
    let polynomials = setup.random(n, |random| {
        from_fn(|power| Complex {
            re: 0.1 * signed(random) - f32::from(power == 0),
            im: 0.1 * signed(random),
        })
    })?;
    let mut roots = setup.zeroed::<[Complex; DEGREE]>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [roots],
        kernels::durand_kerner(guesses, &polynomials, &mut roots),
        |call| call.value(guesses).reads(&polynomials).writes(&mut roots).value(int(n)),
        call.value(guesses).input(&polynomials).output(&mut roots)
    )
}

fn stockham_fft(setup: &mut Setup) -> Result<Outcome> {
    let rows = setup.size(40960, 3);
    let twiddles: [_; POINTS / 2] = from_fn(|k| turned(-(k as f32) / POINTS as f32));
    let twiddles = setup.stream.upload(&twiddles)?;
    let samples =
        setup.random(rows * POINTS, |random| Complex { re: signed(random), im: signed(random) })?;
    let mut out = setup.zeroed::<Complex>(samples.len())?;
    race!(
        setup,
        Grid::new(rows, POINTS / 2),
        1e-4,
        [out],
        kernels::stockham_fft(&twiddles, &samples, out.as_2d(POINTS)?),
        |call| call.reads(&twiddles).reads(&samples).writes(&mut out).value(int(rows)),
        call.input(&twiddles).input(&samples).writes(&mut out).value(POINTS).value(rows)
    )
}

fn stereo_match(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, radius, furthest) = (setup.size(1280, 40), setup.size(720, 10), 2, 31);
    let mut image = || setup.random(w * h, |random| random.u8(..));
    let (left, right, mut out) = (image()?, image()?, image()?);
    race!(
        setup,
        layers(w, h, 1),
        0.0,
        [out],
        kernels::stereo_match(radius, furthest, &left, &right, out.as_2d(w)?),
        |call| call
            .value(int(radius))
            .value(int(furthest))
            .reads(&left)
            .reads(&right)
            .writes(&mut out)
            .value(int(w))
            .value(int(h)),
        call.value(radius)
            .value(furthest)
            .input(&left)
            .input(&right)
            .writes(&mut out)
            .value(w)
            .value(h)
    )
}

/// The table is half full. A tenth of the keys are null, and a third of the others have no match.
fn hash_join(setup: &mut Setup) -> Result<Outcome> {
    let (n, capacity, fallback) = (setup.size(1 << 24, 500), setup.size(1 << 21, 64), 7u32);
    let (mut entries, count) = (vec![Entry { key: None, value: 0 }; capacity], capacity as u32 / 2);
    for key in 1..=count {
        let mut probes = (kernels::scramble(key) as usize..).map(|at| at % capacity);
        let free = probes.find(|&at| entries[at].key.is_none()).expect("the table has room");
        entries[free] = Entry { key: NonZeroU32::new(key), value: setup.random.u32(..) };
    }
    let keys = setup.random(n, |random| {
        NonZeroU32::new(random.u32(1..count * 3 / 2)).filter(|_| random.u8(..10) > 0)
    })?;
    let (table, mut out) = (setup.stream.upload(&entries)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::hash_join(Some(fallback), &table, &keys, &mut out),
        |call| call
            .value(1i32)
            .value(fallback)
            .reads(&table)
            .value(int(capacity))
            .reads(&keys)
            .writes(&mut out)
            .value(int(n)),
        call.value(Some(fallback)).input(&table).input(&keys).output(&mut out)
    )
}

/// The solid is a union of four parts. Each is a cuboid that is blended with one sphere and hollowed by another.
fn csg_distance(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, d) = (setup.size(256, 20), setup.size(256, 10), setup.size(96, 3));
    let (spacing, mut shapes) = (1.0 / w as f32, Vec::new());
    for _ in 0..4 {
        let [centre, size] = from_fn(|_| in_cube(&mut setup.random));
        shapes.extend([
            Shape::Cuboid { centre, reach: 0.05 + 0.2 * size },
            Shape::Sphere { centre: centre + 0.1, radius: 0.15 },
            Shape::Blend { width: 0.1 },
            Shape::Sphere { centre, radius: 0.1 },
            Shape::Difference,
        ]);
    }
    shapes.extend([Shape::Union; 3]);
    let (program, mut field) = (setup.stream.upload(&shapes)?, setup.zeroed::<f32>(w * h * d)?);
    race!(
        setup,
        layers(w, h, d),
        1e-4,
        [field],
        kernels::csg_distance(spacing, &program, field.as_3d(w, h)?),
        |call| call
            .value(spacing)
            .reads(&program)
            .value(int(program.len()))
            .writes(&mut field)
            .value(int(w))
            .value(int(h))
            .value(int(d)),
        call.value(spacing).input(&program).writes(&mut field).value(w).value(h).value(d)
    )
}

/// The coordinates are small whole numbers, so the distances are exact.
fn farthest_points(setup: &mut Setup) -> Result<Outcome> {
    let (clouds, count) = (setup.size(2048, 2), setup.size(64, 5));
    let points =
        setup.random(clouds * kernels::CLOUD, |random| (1024.0 * in_cube(random)).floor())?;
    let mut picks = setup.zeroed::<u32>(clouds * count)?;
    race!(
        setup,
        Grid::new(clouds, kernels::SAMPLERS),
        0.0,
        [picks],
        kernels::farthest_points(count, &points, &mut picks),
        |call| call.value(int(count)).reads(&points).writes(&mut picks),
        call.value(count).input(&points).output(&mut picks)
    )
}
