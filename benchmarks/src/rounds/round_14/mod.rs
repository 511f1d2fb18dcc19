//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
mod kernels;

use std::array::from_fn;

use glam::{DVec3, Vec2, Vec3};
use half::bf16;

use self::kernels::{
    ETHASH_LANES, Gadget, INTERACTION_THREADS, Reaction, Water, WaterModel, Window, md5_of_word,
};
use super::prelude::*;

cases! {
    gray_scott multigrid_restrict shake_waters md5_search ethash_mix gadget_decompose
    swiglu_backward col2im dot_interaction colour_cube cfar_detect civil_dates
}

fn gray_scott(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(6144, 37), setup.size(4096, 11));
    let reaction = Reaction { diffusion: Vec2::new(1.0, 0.5), feed: 0.055, kill: 0.062, dt: 0.8 };
    let cells = repeating(setup, w * h, |random| [random.f32(), 0.5 * random.f32()])?;
    let mut next = setup.zeroed::<[f32; 2]>(w * h)?;
    race!(
        setup,
        tiles(w, h),
        1e-5,
        [next],
        kernels::gray_scott(reaction, &cells, next.as_2d(w)?),
        |call| call.value(reaction).reads(&cells).writes(&mut next).value(int(w)).value(int(h)),
        call.value(reaction).input(&cells).writes(&mut next).value(w).value(h)
    )
}

fn multigrid_restrict(setup: &mut Setup) -> Result<Outcome> {
    let (nx, ny, nz) = (setup.size(256, 9), setup.size(224, 6), setup.size(192, 5));
    let (n, shape, spacing) = (nx * ny * nz, [nz, ny, nx], 0.3f32);
    let (fine, padded) = (shape.map(|side| 2 * side), shape.map(|side| 2 * side + 2));
    let strides = |[_, rows, columns]: [usize; 3]| [rows * columns, columns, 1];
    let potential = repeating(setup, padded.iter().product(), signed)?;
    let source = repeating(setup, 8 * n, signed)?;
    let mut coarse = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 256),
        2e-5,
        [coarse],
        kernels::multigrid_restrict(
            spacing,
            potential.view(padded)?,
            source.view(fine)?,
            coarse.view_mut(shape)?
        ),
        |call| call
            .value(spacing)
            .reads(&potential)
            .reads(&source)
            .writes(&mut coarse)
            .value(int(nx))
            .value(int(ny))
            .value(int(nz)),
        call.value(spacing)
            .reads(&potential)
            .axes(padded, strides(padded))
            .reads(&source)
            .axes(fine, strides(fine))
            .writes(&mut coarse)
            .axes(shape, strides(shape))
    )
}

/// The model is TIP3P, in nanometres and picoseconds. The tolerance allows for one sweep more or fewer.
fn shake_waters(setup: &mut Setup) -> Result<Outcome> {
    let (n, dt, max_sweeps) = (setup.size(1 << 20, 150), 0.002f64, 100u32);
    let (arm, span) = (0.09572f64, 0.15139);
    let model = WaterModel {
        inverse_masses: [15.999, 1.008, 1.008].map(f64::recip),
        lengths: [arm, arm, span],
        tolerance: 1e-10,
    };
    let vector = |random: &mut Rng| DVec3::from(from_fn(|_| 2.0 * random.f64() - 1.0));
    let height = (arm * arm - 0.25 * span * span).sqrt();
    let mut positions = repeating::<Water>(setup, n, |random| {
        let oxygen = 15.0 * vector(random);
        let (up, aside) = vector(random).normalize().any_orthonormal_pair();
        let (middle, half) = (oxygen + height * up, 0.5 * span * aside);
        [oxygen, middle + half, middle - half].map(Into::into)
    })?;
    let mut velocities = repeating::<Water>(setup, n, |random| {
        [0.7, 2.7, 2.7].map(|speed| (speed * vector(random)).into())
    })?;
    race!(
        setup,
        line(n, 128),
        1e-6,
        [positions, velocities],
        kernels::shake_waters(model, dt, max_sweeps, &mut positions, &mut velocities),
        |call| call
            .value(model)
            .value(dt)
            .value(max_sweeps)
            .writes(&mut positions)
            .writes(&mut velocities)
            .value(int(n)),
        call.value(model)
            .value(dt)
            .value(max_sweeps)
            .output(&mut positions)
            .output(&mut velocities)
    )
}

/// About half of the digests are those of words that the search reaches.
fn md5_search(setup: &mut Setup) -> Result<Outcome> {
    let (count, targets, length) = (setup.size(1 << 24, 300), setup.size(1000, 21), 7);
    let letters = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let digest = |_| md5_of_word(setup.random.u32(..2 * count as u32), length, letters);
    let mut sorted: Vec<_> = (0..targets).map(digest).collect();
    sorted.sort_unstable();
    sorted.dedup();
    let (alphabet, digests) = (setup.stream.upload(letters)?, setup.stream.upload(&sorted)?);
    let mut found = setup.stream.filled(sorted.len(), u32::MAX)?;
    race!(
        setup,
        line(count, 256),
        0.0,
        [found],
        kernels::md5_search(count, length, &alphabet, &digests, &mut found),
        |call| call
            .value(int(count))
            .value(int(length))
            .reads(&alphabet)
            .reads(&digests)
            .writes(&mut found)
            .value(int(letters.len()))
            .value(int(sorted.len())),
        call.value(count).value(length).input(&alphabet).input(&digests).output(&mut found)
    )
}

fn ethash_mix(setup: &mut Setup) -> Result<Outcome> {
    let (hashes, pages) = (setup.size(1 << 17, 20), setup.size(4_194_301, 211));
    let n = hashes * ETHASH_LANES;
    let data_set =
        repeating::<[u32; 4]>(setup, pages * ETHASH_LANES, |random| from_fn(|_| random.u32(..)))?;
    let seeds = setup.random::<[u32; 16]>(hashes, |random| from_fn(|_| random.u32(..)))?;
    let mut digests = setup.zeroed::<u32>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [digests],
        kernels::ethash_mix(&data_set, &seeds, &mut digests),
        |call| call
            .reads(&data_set)
            .reads(&seeds)
            .writes(&mut digests)
            .value(int(pages))
            .value(int(n)),
        call.input(&data_set).input(&seeds).output(&mut digests)
    )
}

fn gadget_decompose(setup: &mut Setup) -> Result<Outcome> {
    let (polynomials, degree) = (setup.size(8192, 5), setup.size(2048, 64));
    let (n, gadget) = (polynomials * degree, Gadget { base_bits: 11, levels: 3 });
    let rotations = setup.random(polynomials, |random| random.u32(..2 * degree as u32))?;
    let coefficients = repeating(setup, n, |random| random.u64(..))?;
    let mut digits = setup.zeroed::<i32>(n * gadget.levels as usize)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [digits],
        kernels::gadget_decompose(gadget, degree, &rotations, &coefficients, &mut digits),
        |call| call
            .value(gadget)
            .value(int(degree))
            .reads(&rotations)
            .reads(&coefficients)
            .writes(&mut digits)
            .value(int(n)),
        call.value(gadget).value(degree).input(&rotations).input(&coefficients).output(&mut digits)
    )
}

/// The tolerance allows for a result that rounds to the next `bf16`.
fn swiglu_backward(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(4096 * 11008, 2403);
    let mut activations =
        |range: f32| repeating(setup, n, |random| bf16::from_f32(range * signed(random)));
    let (gate, up, upstream) = (activations(4.0)?, activations(2.0)?, activations(0.1)?);
    let (mut to_gate, mut to_up) = (setup.zeroed::<bf16>(n)?, setup.zeroed::<bf16>(n)?);
    race!(
        setup,
        line(n.div_ceil(8), 256),
        1e-2,
        [to_gate, to_up],
        kernels::swiglu_backward(&gate, &up, &upstream, &mut to_gate, &mut to_up),
        |call| call
            .reads(&gate)
            .reads(&up)
            .reads(&upstream)
            .writes(&mut to_gate)
            .writes(&mut to_up)
            .value(int(n)),
        call.input(&gate).input(&up).input(&upstream).output(&mut to_gate).output(&mut to_up)
    )
}

fn col2im(setup: &mut Setup) -> Result<Outcome> {
    let (count, w, h) = (setup.size(64 * 64, 3), setup.size(56, 13), setup.size(56, 9));
    let (taps, stride, padding) = (3, setup.size(1, 2) as u32, 1);
    let [down, across] = [h as u32, w as u32].map(|size| {
        let places = (size + 2 * padding - taps) / stride + 1;
        Window { size, places, taps, stride, padding }
    });
    let (n, each) = (count * w * h, taps * taps * down.places * across.places);
    let patches = repeating(setup, count * each as usize, signed)?;
    let mut images = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [images],
        kernels::col2im(down, across, &patches, &mut images),
        |call| call.value(down).value(across).reads(&patches).writes(&mut images).value(int(n)),
        call.value(down).value(across).input(&patches).output(&mut images)
    )
}

fn dot_interaction(setup: &mut Setup) -> Result<Outcome> {
    let (n, features, dimension) = (setup.size(16384, 3), setup.size(27, 18), setup.size(128, 20));
    let width = dimension + features * (features - 1) / 2;
    let vectors = repeating(setup, n * features * dimension, signed)?;
    let mut out = setup.zeroed::<f32>(n * width)?;
    race!(
        setup,
        Grid::new(n, INTERACTION_THREADS),
        5e-5,
        [out],
        kernels::dot_interaction(features, dimension, &vectors, out.as_2d(width)?),
        |call| call
            .value(int(features))
            .value(int(dimension))
            .reads(&vectors)
            .writes(&mut out)
            .value(int(width)),
        call.value(features)
            .value(dimension)
            .input(&vectors)
            .writes(&mut out)
            .value(width)
            .value(n)
    )
}

/// The colours wander, so neighbours are alike, as in a photograph. The tolerance allows for a result that rounds to
/// the next byte.
fn colour_cube(setup: &mut Setup) -> Result<Outcome> {
    let (n, side) = (setup.size(7680 * 4320, 700), setup.size(33, 9));
    let entry = |at: usize| {
        let cell = [at % side, at / side % side, at / side / side];
        let colour = Vec3::from(cell.map(|index| (index as f32 / (side - 1) as f32).powf(0.8)));
        (1.1 * colour.lerp(Vec3::splat(colour.element_product()), 0.15) - 0.02).extend(0.0)
    };
    let cube = setup.stream.upload(&(0..side.pow(3)).map(entry).collect::<Vec<_>>())?;
    let mut colour = [200u8, 120, 60, 255];
    let pixels = repeating(setup, n, |random| {
        for level in &mut colour[..3] {
            *level = level.saturating_add_signed(random.i8(-4..=4));
        }
        colour
    })?;
    let mut graded = setup.zeroed::<[u8; 4]>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-2,
        [graded],
        kernels::colour_cube(side, &cube, &pixels, &mut graded),
        |call| call.value(int(side)).reads(&cube).reads(&pixels).writes(&mut graded).value(int(n)),
        call.value(side).input(&cube).input(&pixels).output(&mut graded)
    )
}

/// The noise is exponential, and one cell in fifty has a target. No product can fuse, so every side decides alike.
fn cfar_detect(setup: &mut Setup) -> Result<Outcome> {
    let (gates, beams) = (setup.size(4096, 70), setup.size(4096, 11));
    let (guard, training, factor) = (2, setup.size(16, 6), 5.0f32);
    let powers = repeating(setup, gates * beams, |random| {
        -(1.0 - random.f32()).ln() * if random.u8(..50) == 0 { 30.0 } else { 1.0 }
    })?;
    let mut detections = setup.zeroed::<u8>(gates * beams)?;
    race!(
        setup,
        Grid::new([gates.div_ceil(256), beams], [256, 1]),
        0.0,
        [detections],
        kernels::cfar_detect(guard, training, factor, &powers, detections.as_2d(gates)?),
        |call| call
            .value(int(guard))
            .value(int(training))
            .value(factor)
            .reads(&powers)
            .writes(&mut detections)
            .value(int(gates))
            .value(int(beams)),
        call.value(guard)
            .value(training)
            .value(factor)
            .input(&powers)
            .writes(&mut detections)
            .value(gates)
            .value(beams)
    )
}

/// The dates go from 1906 to 2096, and one row in sixteen is null.
fn civil_dates(setup: &mut Setup) -> Result<Outcome> {
    let (n, zone_seconds) = (setup.size(1 << 25, 1301), -5 * 3600i32);
    let timestamps =
        repeating(setup, n, |random| random.i64(-2 * 10i64.pow(15)..4 * 10i64.pow(15)))?;
    let validity =
        repeating(setup, n.div_ceil(8), |random| (0..4).fold(0, |bits, _| bits | random.u8(..)))?;
    let mut years = setup.zeroed::<i16>(n)?;
    let (mut months, mut days) = (setup.zeroed::<u8>(n)?, setup.zeroed::<u8>(n)?);
    race!(
        setup,
        line(n, 256),
        0.0,
        [years, months, days],
        kernels::civil_dates(
            zone_seconds,
            &timestamps,
            &validity,
            &mut years,
            &mut months,
            &mut days
        ),
        |call| call
            .value(zone_seconds)
            .reads(&timestamps)
            .reads(&validity)
            .writes(&mut years)
            .writes(&mut months)
            .writes(&mut days)
            .value(int(n)),
        call.value(zone_seconds)
            .input(&timestamps)
            .input(&validity)
            .output(&mut years)
            .output(&mut months)
            .output(&mut days)
    )
}
