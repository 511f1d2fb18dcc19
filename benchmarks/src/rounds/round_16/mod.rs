//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
mod kernels;

use std::array::from_fn;

use glam::Vec3;
use half::bf16;

use self::kernels::{
    Conserved, FACES, FAR_FIELD, MERSENNE_61, NMS_THREADS, NORM_THREADS, Sample, Speck, WALL,
};
use super::prelude::*;

cases! {
    red_black_sor unstructured_flux vertical_diffusion speck_ctr shamir_shares rms_norm
    upsample_bilinear nms_masks smooth_l1_loss srad_coefficients mri_q segment_totals
}

fn red_black_sor(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, colour, omega) = (setup.size(8192, 75), setup.size(4096, 13), 1, 1.7f32);
    let source = repeating(setup, w * h, |random| 0.1 * signed(random))?;
    let mut field = repeating(setup, w * h, signed)?;
    race!(
        setup,
        tiles((w - 2).div_ceil(2), h - 2),
        1e-5,
        [field],
        kernels::red_black_sor(colour, omega, w, h, &source, &mut field),
        |call| call
            .value(int(colour))
            .value(omega)
            .value(int(w))
            .value(int(h))
            .reads(&source)
            .writes(&mut field),
        call.value(colour).value(omega).value(w).value(h).input(&source).output(&mut field)
    )
}

/// A cell's neighbours are near it in memory, as in a mesh that has been renumbered. One face in a hundred is on a boundary.
fn unstructured_flux(setup: &mut Setup) -> Result<Outcome> {
    let (n, reach) = (setup.size(3 << 20, 500), setup.size(512, 16) as i32);
    let far_field = Conserved { density: 1.4, momentum: Vec3::new(1.68, 0.0, 0.0), energy: 3.508 };
    let vector = |random: &mut Rng| Vec3::from(from_fn(|_| signed(random)));
    let mut across = Vec::with_capacity(FACES * n);
    for _ in 0..FACES {
        across.extend((0..int(n)).map(|cell| match setup.random.u8(..200) {
            0 => WALL,
            1 => FAR_FIELD,
            _ => (cell + setup.random.i32(-reach..reach)).clamp(0, int(n) - 1),
        }));
    }
    let neighbours = setup.stream.upload(&across)?;
    let normals = repeating(setup, FACES * n, vector)?;
    let states = setup.random(n, |random| Conserved {
        density: 0.8 + random.f32(),
        momentum: 0.5 * vector(random),
        energy: 2.0 + random.f32(),
    })?;
    let mut fluxes = setup.zeroed::<[f32; 5]>(n)?;
    race!(
        setup,
        line(n, 192),
        2e-5,
        [fluxes],
        kernels::unstructured_flux(far_field, &neighbours, &normals, &states, &mut fluxes),
        |call| call
            .value(far_field)
            .reads(&neighbours)
            .reads(&normals)
            .reads(&states)
            .writes(&mut fluxes)
            .value(int(n)),
        call.value(far_field).input(&neighbours).input(&normals).input(&states).output(&mut fluxes)
    )
}

/// The units are metres and seconds, and the levels thicken with depth.
fn vertical_diffusion(setup: &mut Setup) -> Result<Outcome> {
    let (columns, levels, dt) = (setup.size(720 * 360, 150), setup.size(60, 11), 1800.0f64);
    let layers: Vec<f64> = (0..levels).map(|k| 5.0 + 2.0 * k as f64).collect();
    let thickness = setup.stream.upload(&layers)?;
    let diffusivity = repeating(setup, levels * columns, |random| 1e-5 + 0.05 * random.f64())?;
    let mut tracer = repeating(setup, levels * columns, |random| 2.0 + 20.0 * random.f64())?;
    race!(
        setup,
        line(columns, 128),
        1e-11,
        [tracer],
        kernels::vertical_diffusion(dt, columns, &thickness, &diffusivity, &mut tracer),
        |call| call
            .value(dt)
            .value(int(columns))
            .reads(&thickness)
            .reads(&diffusivity)
            .writes(&mut tracer)
            .value(int(levels)),
        call.value(dt).value(columns).input(&thickness).input(&diffusivity).output(&mut tracer)
    )
}

fn speck_ctr(setup: &mut Setup) -> Result<Outcome> {
    let (n, nonce, first_counter) = (setup.size(3 << 22, 300), setup.random.u64(..), 1u64 << 40);
    let cipher = Speck::new((setup.random.u64(..), setup.random.u64(..)));
    let mut blocks = repeating::<[u64; 2]>(setup, n, |random| from_fn(|_| random.u64(..)))?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [blocks],
        kernels::speck_ctr(cipher, nonce, first_counter, &mut blocks),
        |call| call
            .value(cipher)
            .value(nonce)
            .value(first_counter)
            .writes(&mut blocks)
            .value(int(n)),
        call.value(cipher).value(nonce).value(first_counter).output(&mut blocks)
    )
}

fn shamir_shares(setup: &mut Setup) -> Result<Outcome> {
    let (secrets, parties, threshold) =
        (setup.size(1 << 20, 70), setup.size(16, 5), setup.size(9, 3));
    let points = setup.random(parties, |random| random.u64(1..MERSENNE_61))?;
    let coefficients = repeating(setup, threshold * secrets, |random| random.u64(..MERSENNE_61))?;
    let mut shares = setup.zeroed::<u64>(parties * secrets)?;
    race!(
        setup,
        tiles(secrets, parties),
        0.0,
        [shares],
        kernels::shamir_shares(
            &points,
            coefficients.view([threshold, secrets])?,
            shares.as_2d(secrets)?
        ),
        |call| call
            .reads(&points)
            .reads(&coefficients)
            .writes(&mut shares)
            .value(int(threshold))
            .value(int(secrets))
            .value(int(parties)),
        call.input(&points)
            .reads(&coefficients)
            .axes([threshold, secrets], [secrets, 1])
            .writes(&mut shares)
            .value(secrets)
            .value(parties)
    )
}

/// The tolerance allows for a result that rounds to the next `bf16`.
fn rms_norm(setup: &mut Setup) -> Result<Outcome> {
    let (tokens, width, epsilon) = (setup.size(16384, 3), setup.size(4096, 600), 1e-5f32);
    let input = repeating(setup, tokens * width, |random| bf16::from_f32(3.0 * signed(random)))?;
    let weights = setup.random(width, |random| bf16::from_f32(0.5 + random.f32()))?;
    let mut out = setup.zeroed::<bf16>(tokens * width)?;
    race!(
        setup,
        Grid::new(tokens, NORM_THREADS),
        1e-2,
        [out],
        kernels::rms_norm(epsilon, &input, &weights, out.as_2d(width)?),
        |call| call.value(epsilon).reads(&input).reads(&weights).writes(&mut out).value(int(width)),
        call.value(epsilon)
            .input(&input)
            .input(&weights)
            .writes(&mut out)
            .value(width)
            .value(tokens)
    )
}

fn upsample_bilinear(setup: &mut Setup) -> Result<Outcome> {
    let (images, channels) = (setup.size(8, 2), setup.size(64, 3));
    let (h, w) = (setup.size(96, 5), setup.size(160, 7));
    let (out_h, out_w) = (setup.size(192, 12), setup.size(320, 15));
    let (from, to) = ([images, channels, h, w], [images, channels, out_h, out_w]);
    let strides = |[_, c, h, w]: [usize; 4]| [c * h * w, h * w, w, 1];
    let (scale_y, scale_x) = (h as f32 / out_h as f32, w as f32 / out_w as f32);
    let n = to.iter().product();
    let input = repeating(setup, from.iter().product(), signed)?;
    let mut out = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 256),
        2e-5,
        [out],
        kernels::upsample_bilinear(scale_y, scale_x, input.view(from)?, out.view_mut(to)?),
        |call| call
            .value(scale_y)
            .value(scale_x)
            .reads(&input)
            .writes(&mut out)
            .value(int(channels))
            .value(int(h))
            .value(int(w))
            .value(int(out_h))
            .value(int(out_w))
            .value(int(n)),
        call.value(scale_y)
            .value(scale_x)
            .reads(&input)
            .axes(from, strides(from))
            .writes(&mut out)
            .axes(to, strides(to))
    )
}

/// The corners are on whole pixels, so the areas are exact and every side decides alike.
fn nms_masks(setup: &mut Setup) -> Result<Outcome> {
    let (n, side, threshold) = (setup.size(20000, 150), setup.size(800, 100) as u16, 0.5f32);
    let words = n.div_ceil(NMS_THREADS);
    let boxes = setup.random(n, |random| {
        let (left, top) = (random.u16(..side), random.u16(..side));
        [left, top, left + random.u16(30..300), top + random.u16(30..300)].map(f32::from)
    })?;
    let mut masks = setup.zeroed::<u64>(n * words)?;
    race!(
        setup,
        Grid::new([words, words], [NMS_THREADS, 1]),
        0.0,
        [masks],
        kernels::nms_masks(threshold, &boxes, &mut masks),
        |call| call.value(threshold).reads(&boxes).writes(&mut masks).value(int(n)),
        call.value(threshold).input(&boxes).output(&mut masks)
    )
}

fn smooth_l1_loss(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(3 << 23, 700);
    let (beta, scale) = (0.6f32, 1.0 / n as f32);
    let (predictions, targets) = (repeating(setup, n, signed)?, repeating(setup, n, signed)?);
    let (mut losses, mut gradients) = (setup.zeroed::<f32>(n)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(n, 256),
        1e-6,
        [losses, gradients],
        kernels::smooth_l1_loss(beta, scale, &predictions, &targets, &mut losses, &mut gradients),
        |call| call
            .value(beta)
            .value(scale)
            .reads(&predictions)
            .reads(&targets)
            .writes(&mut losses)
            .writes(&mut gradients)
            .value(int(n)),
        call.value(beta)
            .value(scale)
            .input(&predictions)
            .input(&targets)
            .output(&mut losses)
            .output(&mut gradients)
    )
}

fn srad_coefficients(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, speckle) = (setup.size(4096, 37), setup.size(4096, 11), 0.08f32);
    let image = repeating(setup, w * h, |random| random.f32().exp())?;
    let mut differences = setup.zeroed::<[f32; 4]>(w * h)?;
    let mut coefficients = setup.zeroed::<f32>(w * h)?;
    race!(
        setup,
        tiles(w, h),
        2e-5,
        [differences, coefficients],
        kernels::srad_coefficients(speckle, &image, differences.as_2d(w)?, coefficients.as_2d(w)?),
        |call| call
            .value(speckle)
            .reads(&image)
            .writes(&mut differences)
            .writes(&mut coefficients)
            .value(int(w))
            .value(int(h)),
        call.value(speckle)
            .input(&image)
            .writes(&mut differences)
            .value(w)
            .value(h)
            .writes(&mut coefficients)
            .value(w)
            .value(h)
    )
}

/// The phases reach about a hundred radians, and the tolerance allows for their rounding.
fn mri_q(setup: &mut Setup) -> Result<Outcome> {
    let (side, count) = (setup.size(64, 6), setup.size(1024, 37));
    let n = side.pow(3);
    let samples = setup.random(count, |random| {
        let [kx, ky, kz] = from_fn(|_| 16.0 * signed(random));
        Sample { kx, ky, kz, magnitude: random.f32() }
    })?;
    let voxel = |at: usize| {
        [at % side, at / side % side, at / side / side].map(|i| i as f32 / side as f32 - 0.5)
    };
    let voxels = setup.stream.upload(&(0..n).map(voxel).collect::<Vec<_>>())?;
    let (mut real, mut imaginary) = (setup.zeroed::<f32>(n)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(n, 256),
        5e-4,
        [real, imaginary],
        kernels::mri_q(&samples, &voxels, &mut real, &mut imaginary),
        |call| call
            .reads(&samples)
            .reads(&voxels)
            .writes(&mut real)
            .writes(&mut imaginary)
            .value(int(count))
            .value(int(n)),
        call.input(&samples).input(&voxels).output(&mut real).output(&mut imaginary)
    )
}

/// Each key has from 1 to 40 rows.
fn segment_totals(setup: &mut Setup) -> Result<Outcome> {
    let groups = setup.size(1 << 20, 30);
    let mut sorted = Vec::with_capacity(21 * groups);
    for key in 0..groups as u32 {
        sorted.extend(std::iter::repeat_n(key, setup.random.usize(1..=40)));
    }
    let (n, keys) = (sorted.len(), setup.stream.upload(&sorted)?);
    let amounts = repeating(setup, n, |random| random.u64(..1 << 36))?;
    let mut totals = setup.zeroed::<u64>(groups)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [totals],
        kernels::segment_totals(&keys, &amounts, &mut totals),
        |call| call.reads(&keys).reads(&amounts).writes(&mut totals).value(int(n)),
        call.input(&keys).input(&amounts).output(&mut totals)
    )
}
