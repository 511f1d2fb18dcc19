//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
mod kernels;

use std::array::from_fn;
use std::f32::consts::{PI, TAU};

use half::f16;

use self::kernels::{
    CRC_THREADS, Channel, FACES, FAR_FIELD, HOUGH_THREADS, Lea, Limb, Mixture, NORM_THREADS, TONES,
    WALL,
};
use super::prelude::*;

cases! {
    adi_columns cahn_hilliard euler_fluxes ckks_rescale lea_counter crc32c_sectors
    bias_gelu batch_norm_backward grid_sample goertzel_bank hough_lines lanczos_resize
}

fn adi_columns(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, planes) = (setup.size(512, 19), setup.size(192, 13), setup.size(256, 9));
    let (n, columns) = (w * h * planes, w * planes);
    let ratios = repeating(setup, n, |random| 0.2 + random.f32())?;
    let field = repeating(setup, n, signed)?;
    let (mut factors, mut next) = (setup.zeroed::<f32>(n)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(columns, 128),
        2e-5,
        [next],
        kernels::adi_columns(w, h, &ratios, &field, &mut factors, &mut next),
        |call| call
            .value(int(w))
            .value(int(h))
            .reads(&ratios)
            .reads(&field)
            .writes(&mut factors)
            .writes(&mut next)
            .value(int(columns)),
        call.value(w).value(h).input(&ratios).input(&field).output(&mut factors).output(&mut next)
    )
}

fn cahn_hilliard(setup: &mut Setup) -> Result<Outcome> {
    let (rows, columns) = (setup.size(4096, 11), setup.size(5120, 37));
    let (n, shape, strides) = (rows * columns, [rows, columns], [columns, 1]);
    let mixture = Mixture { mobility: 1.0, stiffness: 0.5, dt: 0.01 };
    let phase = repeating(setup, n, |random| 2.0 * random.f64() - 1.0)?;
    let mut next = setup.zeroed::<f64>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-12,
        [next],
        kernels::cahn_hilliard(mixture, phase.view(shape)?, next.view_mut(shape)?),
        |call| call
            .value(mixture)
            .reads(&phase)
            .writes(&mut next)
            .value(int(rows))
            .value(int(columns)),
        call.value(mixture)
            .reads(&phase)
            .axes(shape, strides)
            .writes(&mut next)
            .axes(shape, strides)
    )
}

/// An element's neighbours are near it in memory, and one face in fifty is on a boundary.
fn euler_fluxes(setup: &mut Setup) -> Result<Outcome> {
    let (n, far_field) = (setup.size(2_000_000, 500), [1.4f32, 1.68, 0.0, 0.0, 3.508]);
    let neighbour = |at: usize| match setup.random.u8(..100) {
        0 => WALL,
        1 => FAR_FIELD,
        _ => (int(at % n) + setup.random.i32(-200..=200)).clamp(0, int(n) - 1),
    };
    let neighbours = Vec::from_iter((0..FACES * n).map(neighbour));
    let neighbours = setup.stream.upload(&neighbours)?;
    let normals = repeating(setup, 3 * FACES * n, signed)?;
    let mut variables = setup.zeroed::<f32>(5 * n)?;
    for (k, middle) in far_field.into_iter().enumerate() {
        let part = repeating(setup, n, |random| middle + 0.2 * signed(random))?;
        setup.stream.copy(&part, &mut variables.slice_mut(k * n..(k + 1) * n)?)?;
    }
    let mut fluxes = setup.zeroed::<f32>(5 * n)?;
    race!(
        setup,
        line(n, 192),
        2e-5,
        [fluxes],
        kernels::euler_fluxes(far_field, &neighbours, &normals, &variables, &mut fluxes),
        |call| call
            .value(far_field)
            .reads(&neighbours)
            .reads(&normals)
            .reads(&variables)
            .writes(&mut fluxes)
            .value(int(n)),
        call.value(far_field)
            .input(&neighbours)
            .input(&normals)
            .input(&variables)
            .output(&mut fluxes)
    )
}

fn modular_power(base: u64, exponent: u64, modulus: u64) -> u64 {
    let times = |a: u64, b: u64| (u128::from(a) * u128::from(b) % u128::from(modulus)) as u64;
    (0..64).rev().fold(1, |power, bit| {
        times(times(power, power), if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

/// The primes are just above 2^50, and are found by Fermat's test.
fn ckks_rescale(setup: &mut Setup) -> Result<Outcome> {
    let (degree, kept, polynomials) =
        (setup.size(1 << 16, 64), setup.size(23, 4), setup.size(16, 3));
    let candidates = (1u64..).map(|k| (1 << 50) + (k << 17) + 1);
    let primes =
        Vec::from_iter(candidates.filter(|&n| modular_power(3, n - 1, n) == 1).take(kept + 1));
    let dropped = primes[kept];
    let limb = |&prime: &u64| {
        let inverse = modular_power(dropped, prime - 2, prime);
        let fraction = |value: u64| ((u128::from(value) << 64) / u128::from(prime)) as u64;
        Limb {
            prime,
            barrett: fraction(1),
            half: dropped / 2 % prime,
            inverse,
            inverse_shoup: fraction(inverse),
        }
    };
    let limbs = setup.stream.upload(&Vec::from_iter(primes[..kept].iter().map(limb)))?;
    let residues =
        repeating(setup, polynomials * (kept + 1) * degree, |random| random.u64(..primes[0]))?;
    let mut rescaled = setup.zeroed::<u64>(polynomials * kept * degree)?;
    race!(
        setup,
        Grid::new([degree.div_ceil(256), kept, polynomials], [256, 1, 1]),
        0.0,
        [rescaled],
        kernels::ckks_rescale(dropped, &limbs, &residues, rescaled.as_3d(degree, kept)?),
        |call| call
            .value(dropped)
            .reads(&limbs)
            .reads(&residues)
            .writes(&mut rescaled)
            .value(int(degree))
            .value(int(kept))
            .value(int(polynomials)),
        call.value(dropped)
            .input(&limbs)
            .input(&residues)
            .writes(&mut rescaled)
            .value(degree)
            .value(kept)
            .value(polynomials)
    )
}

/// The round keys are random, and the counter carries into its high word.
fn lea_counter(setup: &mut Setup) -> Result<Outcome> {
    let (n, first) = (setup.size(1 << 23, 300), (1u64 << 32) - 100);
    let cipher = Lea { round_keys: from_fn(|_| from_fn(|_| setup.random.u32(..))) };
    let nonce: [u32; 2] = from_fn(|_| setup.random.u32(..));
    let mut blocks = repeating::<[u32; 4]>(setup, n, |random| from_fn(|_| random.u32(..)))?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [blocks],
        kernels::lea_counter(cipher, nonce, first, &mut blocks),
        |call| call.value(cipher).value(nonce).value(first).writes(&mut blocks).value(int(n)),
        call.value(cipher).value(nonce).value(first).output(&mut blocks)
    )
}

fn crc32c_sectors(setup: &mut Setup) -> Result<Outcome> {
    let (n, pieces) = (setup.size(1 << 19, 300), setup.size(32, 5));
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    let tables: [[u32; 256]; 4] =
        from_fn(|k| from_fn(|byte| (0..8 * (k + 1)).fold(byte as u32, shift)));
    let tables = setup.stream.upload(&tables)?;
    let data = repeating::<[u32; 4]>(setup, n * pieces, |random| from_fn(|_| random.u32(..)))?;
    let mut checksums = setup.zeroed::<u32>(n)?;
    race!(
        setup,
        line(n, CRC_THREADS),
        0.0,
        [checksums],
        kernels::crc32c_sectors(pieces, &tables, &data, &mut checksums),
        |call| call
            .value(int(pieces))
            .reads(&tables)
            .reads(&data)
            .writes(&mut checksums)
            .value(int(n)),
        call.value(pieces).input(&tables).input(&data).output(&mut checksums)
    )
}

/// The tolerance allows for a result that rounds to the next `f16`.
fn bias_gelu(setup: &mut Setup) -> Result<Outcome> {
    let (tokens, width) = (setup.size(12288, 9), setup.size(3072, 70));
    let n = tokens * width;
    let bias = setup.random(width, |random| f16::from_f32(0.5 * signed(random)))?;
    let input = repeating(setup, n, |random| f16::from_f32(3.0 * signed(random)))?;
    let mut out = setup.zeroed::<f16>(n)?;
    race!(
        setup,
        line(n, 256),
        2e-3,
        [out],
        kernels::bias_gelu(&bias, &input, &mut out),
        |call| call.reads(&bias).reads(&input).writes(&mut out).value(int(width)).value(int(n)),
        call.input(&bias).input(&input).output(&mut out)
    )
}

fn batch_norm_backward(setup: &mut Setup) -> Result<Outcome> {
    let (batch, count, pixels) = (setup.size(64, 3), setup.size(512, 4), setup.size(28 * 28, 300));
    let n = batch * count * pixels;
    let channels = setup.random(count, |random| Channel {
        mean: 0.1 * signed(random),
        inverse_deviation: 1.5 + 0.5 * random.f32(),
        weight: 0.5 + random.f32(),
    })?;
    let (input, upstream) = (repeating(setup, n, signed)?, repeating(setup, n, signed)?);
    let (mut to_input, mut to_parameters) =
        (setup.zeroed::<f32>(n)?, setup.zeroed::<[f32; 2]>(count)?);
    race!(
        setup,
        Grid::new(count, NORM_THREADS),
        1e-4,
        [to_input, to_parameters],
        kernels::batch_norm_backward(
            batch,
            pixels,
            &channels,
            &input,
            &upstream,
            &mut to_input,
            to_parameters.as_2d(1)?
        ),
        |call| call
            .value(int(batch))
            .value(int(pixels))
            .reads(&channels)
            .reads(&input)
            .reads(&upstream)
            .writes(&mut to_input)
            .writes(&mut to_parameters)
            .value(int(count)),
        call.value(batch)
            .value(pixels)
            .input(&channels)
            .input(&input)
            .input(&upstream)
            .output(&mut to_input)
            .writes(&mut to_parameters)
            .value(1usize)
            .value(count)
    )
}

/// Each image is turned by a small angle of its own, so the corners fall outside it.
fn grid_sample(setup: &mut Setup) -> Result<Outcome> {
    let (batch, channels) = (setup.size(16, 2), setup.size(32, 3));
    let (w, h) = (setup.size(256, 17), setup.size(256, 12));
    let (samples, n) = (w * h, batch * w * h);
    let centre = |at: usize, len: usize| (2 * at + 1) as f32 / len as f32 - 1.0;
    let mut places = Vec::with_capacity(n);
    for _ in 0..batch {
        let (sin, cos) = (0.2 * signed(&mut setup.random)).sin_cos();
        let upright = (0..samples).map(|at| (centre(at % w, w), centre(at / w, h)));
        places.extend(upright.map(|(u, v)| [cos * u - sin * v, sin * u + cos * v]));
    }
    let places = setup.stream.upload(&places)?;
    let images = repeating(setup, n * channels, Rng::f32)?;
    let mut out = setup.zeroed::<f32>(n * channels)?;
    race!(
        setup,
        line(n, 256),
        5e-4,
        [out],
        kernels::grid_sample(channels, h, w, samples, &images, &places, &mut out),
        |call| call
            .value(int(channels))
            .value(int(h))
            .value(int(w))
            .value(int(samples))
            .reads(&images)
            .reads(&places)
            .writes(&mut out)
            .value(int(n)),
        call.value(channels)
            .value(h)
            .value(w)
            .value(samples)
            .input(&images)
            .input(&places)
            .output(&mut out)
    )
}

/// The recording has 8000 samples a second, and its frames overlap by half.
fn goertzel_bank(setup: &mut Setup) -> Result<Outcome> {
    let (n, length, hop) = (setup.size(1 << 19, 150), setup.size(205, 41), setup.size(102, 20));
    let tones = [697.0, 770.0, 852.0, 941.0, 1209.0, 1336.0, 1477.0, 1633.0];
    let coefficients = tones.map(|hertz| 2.0 * (TAU * hertz / 8000.0).cos());
    let samples = repeating(setup, (n - 1) * hop + length, |random| random.i16(-8000..8000))?;
    let mut powers = setup.zeroed::<[f32; TONES]>(n)?;
    race!(
        setup,
        line(n, 128),
        2e-4,
        [powers],
        kernels::goertzel_bank(coefficients, length, hop, &samples, &mut powers),
        |call| call
            .value(coefficients)
            .value(int(length))
            .value(int(hop))
            .reads(&samples)
            .writes(&mut powers)
            .value(int(n)),
        call.value(coefficients).value(length).value(hop).input(&samples).output(&mut powers)
    )
}

/// The one product that fuses is written out, so every side rounds alike.
fn hough_lines(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(1920, 64) as u16, setup.size(1080, 48) as u16);
    let (angles, count) = (setup.size(1440, 5), setup.size(250_000, 1300));
    let distances = 2 * f32::from(w).hypot(f32::from(h)).ceil() as usize + 1;
    let turns = (0..angles).map(|angle| PI * angle as f32 / angles as f32);
    let directions =
        setup.stream.upload(&Vec::from_iter(turns.map(|turn| [turn.cos(), turn.sin()])))?;
    let edges = setup.random(count, |random| [random.u16(..w), random.u16(..h)])?;
    let mut votes = setup.zeroed::<u32>(angles * distances)?;
    race!(
        setup,
        Grid::new(angles, HOUGH_THREADS),
        0.0,
        [votes],
        kernels::hough_lines(&directions, &edges, votes.as_2d(distances)?),
        |call| call
            .reads(&directions)
            .reads(&edges)
            .writes(&mut votes)
            .value(int(count))
            .value(int(distances)),
        call.input(&directions).input(&edges).writes(&mut votes).value(distances).value(angles)
    )
}

/// The tolerance allows for a result that rounds to the next byte.
fn lanczos_resize(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(1920, 20), setup.size(1080, 9));
    let (new_w, new_h) = (setup.size(3840, 45), setup.size(2160, 19));
    let pixels = repeating::<[u8; 4]>(setup, w * h, |random| from_fn(|_| random.u8(..)))?;
    let mut resized = setup.zeroed::<[u8; 4]>(new_w * new_h)?;
    race!(
        setup,
        tiles(new_w, new_h),
        1e-2,
        [resized],
        kernels::lanczos_resize(w, h, &pixels, resized.as_2d(new_w)?),
        |call| call
            .value(int(w))
            .value(int(h))
            .reads(&pixels)
            .writes(&mut resized)
            .value(int(new_w))
            .value(int(new_h)),
        call.value(w).value(h).input(&pixels).writes(&mut resized).value(new_w).value(new_h)
    )
}
