//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::f32::consts::{PI, TAU};
use std::num::NonZeroU32;

use half::f16;

use self::kernels::{
    Biquad, Cosmology, Field, Message, Period, Point, STATES, Sale, Status, Symmetric, Window,
};
use super::prelude::*;

cases! {
    yee_update boris_push max_pool viterbi_path blake3_chunks jacobi_eigenvalues romberg_distance dct_quantise
    biquad_cascade sales_report delta_decode geofence
}

/// Gives numbers from -1 up to 1.
fn signed<const N: usize>(random: &mut Rng) -> [f32; N] {
    from_fn(|_| 2.0 * random.f32() - 1.0)
}

/// Gives the strides of an array in row-major order.
fn dense<const N: usize>(shape: [usize; N]) -> [usize; N] {
    from_fn(|axis| shape[axis + 1..].iter().product())
}

fn yee_update(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, d, courant) = (setup.size(256, 40), setup.size(256, 10), setup.size(224, 3), 0.5f32);
    let mut part = || setup.between(w * h * d, -1.0, 1.0);
    let (ex, ey, ez, mut hx, mut hy, mut hz) =
        (part()?, part()?, part()?, part()?, part()?, part()?);
    race!(
        setup,
        Grid::new([w.div_ceil(32), h.div_ceil(8), d], [32, 8, 1]),
        1e-5,
        [hx, hy, hz],
        kernels::yee_update(
            courant,
            &ex,
            &ey,
            &ez,
            hx.as_3d(w, h)?,
            hy.as_3d(w, h)?,
            hz.as_3d(w, h)?
        ),
        |call| {
            let call = call.value(courant).reads(&ex).reads(&ey).reads(&ez);
            let call = call.writes(&mut hx).writes(&mut hy).writes(&mut hz);
            call.value(int(w)).value(int(h)).value(int(d))
        },
        [&mut hx, &mut hy, &mut hz].into_iter().fold(
            call.value(courant).input(&ex).input(&ey).input(&ez),
            |call, part| call.writes(part).value(w).value(h).value(d)
        )
    )
}

/// The particles start in the order of their cells, with eight in each.
fn boris_push(setup: &mut Setup) -> Result<Outcome> {
    let (side, dt, steps) = (setup.size(64, 3), 0.1f32, 4u32);
    let (shape, n) = ([side; 3], 8 * side.pow(3));
    let nodes = setup.random(side.pow(3), |random| Field {
        electric: signed(random).into(),
        magnetic: signed(random).into(),
    })?;
    let place = |i: usize| {
        [1, side, side * side].map(|stride| (i / 8 / stride % side) as f32 + setup.random.f32())
    };
    let places: Vec<_> = (0..n).map(place).collect();
    let (mut positions, mut velocities) =
        (setup.stream.upload(&places)?, setup.random(n, signed::<3>)?);
    race!(
        setup,
        line(n, 256),
        1e-4,
        [positions, velocities],
        kernels::boris_push(
            dt,
            steps,
            int(side),
            nodes.view(shape)?,
            &mut positions,
            &mut velocities
        ),
        |call| call
            .value(dt)
            .value(steps)
            .value(int(side))
            .reads(&nodes)
            .writes(&mut positions)
            .writes(&mut velocities)
            .value(int(n)),
        call.value(dt)
            .value(steps)
            .value(int(side))
            .reads(&nodes)
            .axes(shape, dense(shape))
            .output(&mut positions)
            .output(&mut velocities)
    )
}

fn max_pool(setup: &mut Setup) -> Result<Outcome> {
    let (images, channels, side) = (setup.size(64, 2), setup.size(64, 3), setup.size(112, 10));
    let (from, to) = ([images, channels, side, side], [images, channels, side / 2, side / 2]);
    let window = Window { radius: 1, stride: 2, height: int(side), width: int(side) };
    let input = setup.random(from.iter().product(), |random| f16::from_f32(random.f32() - 0.5))?;
    let n = to.iter().product();
    let mut out = setup.zeroed::<f16>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::max_pool(window, input.view(from)?, out.view_mut(to)?),
        |call| call
            .value(window)
            .reads(&input)
            .value(dense(from).map(int))
            .writes(&mut out)
            .value(to.map(int))
            .value(dense(to).map(int))
            .value(int(n)),
        call.value(window)
            .reads(&input)
            .axes(from, dense(from))
            .writes(&mut out)
            .axes(to, dense(to))
    )
}

/// The scores are only added and compared, so the paths are exact.
fn viterbi_path(setup: &mut Setup) -> Result<Outcome> {
    let (sequences, length, alphabet) = (setup.size(2048, 2), setup.size(kernels::LONGEST, 9), 20);
    let logarithms = |random: &mut Rng| [(); STATES].map(|_| -8.0 * random.f32());
    let (transitions, emissions) =
        (setup.random(STATES, logarithms)?, setup.random(alphabet, logarithms)?);
    let symbols = setup.random(sequences * length, |random| random.u8(..alphabet as u8))?;
    let mut paths = setup.zeroed::<u8>(symbols.len())?;
    race!(
        setup,
        Grid::new(sequences, STATES),
        0.0,
        [paths],
        kernels::viterbi_path(length, &transitions, &emissions, &symbols, &mut paths),
        |call| call
            .value(int(length))
            .reads(&transitions)
            .reads(&emissions)
            .reads(&symbols)
            .writes(&mut paths),
        call.value(length).input(&transitions).input(&emissions).input(&symbols).output(&mut paths)
    )
}

fn blake3_chunks(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 18, 10);
    let messages =
        setup.random(n * kernels::CHUNK, |random| Message(from_fn(|_| random.u32(..))))?;
    let mut chains = setup.zeroed::<[u32; 8]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [chains],
        kernels::blake3_chunks(&messages, &mut chains),
        |call| call.reads(&messages).writes(&mut chains).value(int(n)),
        call.input(&messages).output(&mut chains)
    )
}

fn jacobi_eigenvalues(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 21, 100);
    let matrices = setup.random(n, |random| {
        let square: [[f32; 4]; 4] = from_fn(|_| signed(random));
        Symmetric(from_fn(|i| from_fn(|j| square[i.min(j)][i.max(j)])))
    })?;
    let mut spectra = setup.zeroed::<[f32; 4]>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [spectra],
        kernels::jacobi_eigenvalues(&matrices, &mut spectra),
        |call| call.reads(&matrices).writes(&mut spectra).value(int(n)),
        call.input(&matrices).output(&mut spectra)
    )
}

fn romberg_distance(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 100);
    let cosmology =
        Cosmology { radiation: 9e-5, matter: 0.31, vacuum: 0.69, hubble_distance: 4430.0 };
    let redshifts = setup.random(n, |random| 0.01 + 3.0 * random.f64())?;
    let mut out = setup.zeroed::<f64>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-12,
        [out],
        kernels::romberg_distance(cosmology, &redshifts, &mut out),
        |call| call.value(cosmology).reads(&redshifts).writes(&mut out).value(int(n)),
        call.value(cosmology).input(&redshifts).output(&mut out)
    )
}

/// A few coefficients may round to the next whole number.
fn dct_quantise(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(8192, 64), setup.size(4096, 16));
    let wave = |u, k| {
        (PI * (u * (2 * k + 1)) as f32 / 16.0).cos() / if u == 0 { 8f32.sqrt() } else { 2.0 }
    };
    let basis = setup.stream.upload(&[from_fn(|u| from_fn(|k| wave(u, k)))])?;
    let steps = setup
        .random(1, |random| from_fn(|v| from_fn(|u| (4 + 2 * (u + v)) as f32 + random.f32())))?;
    let pixels = setup.random(w * h, |random| random.u8(..))?;
    let mut out = setup.zeroed::<i16>(w * h)?;
    let (grid, tolerance) =
        (Grid::new([w / 32, h / 8], [32, 8]), Tolerance { error: 0.0, outliers: 1e-3 });
    setup.race(grid, tolerance, |step| match step {
        Step::Rust(launcher) => {
            launcher.rust(kernels::dct_quantise(&basis, &steps, &pixels, out.as_2d(w)?))
        }
        Step::Twin(launcher, call) => launcher.foreign(
            call.reads(&basis).reads(&steps).reads(&pixels).writes(&mut out).value(int(w)),
        ),
        Step::Export(launcher, call) => launcher.foreign(
            call.reads(&basis).reads(&steps).input(&pixels).writes(&mut out).value(w).value(h),
        ),
        Step::Outputs(visit) => visit(&mut out),
    })
}

/// Every section has its poles well inside the unit circle.
fn biquad_cascade(setup: &mut Setup) -> Result<Outcome> {
    let (channels, frames) = (setup.size(1 << 17, 40), setup.size(320, 20));
    let sections = [0.1, 0.2, 0.35, 0.5]
        .map(|damping| Biquad { forward: [0.2, 0.4, 0.2], feedback: [-0.4, damping] });
    let n = channels * frames;
    let (input, mut out) = (setup.between(n, -1.0, 1.0)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(channels, 128),
        1e-4,
        [out],
        kernels::biquad_cascade(sections, channels, &input, &mut out),
        |call| call
            .value(sections)
            .value(int(channels))
            .reads(&input)
            .writes(&mut out)
            .value(int(n)),
        call.value(sections).value(channels).input(&input).output(&mut out)
    )
}

fn sales_report(setup: &mut Setup) -> Result<Outcome> {
    let (n, period) = (setup.size(26_000_000, 2000), Period::Between(90, 300));
    let sales = setup.random(n, |random| Sale {
        quantity: random.u32(1..50),
        price: random.u32(100..2000),
        discount: NonZeroU32::new(5 * random.u32(..3)),
        day: random.u16(..365),
        region: random.u8(..kernels::REGIONS as u8),
        status: [Status::Open, Status::Shipped, Status::Shipped, Status::Returned]
            [random.usize(..4)],
    })?;
    let mut totals = setup.zeroed::<u64>(kernels::REGIONS * kernels::MEASURES)?;
    race!(
        setup,
        Grid::new(setup.resident_blocks(), totals.len()),
        0.0,
        [totals],
        kernels::sales_report(period, &sales, &mut totals),
        |call| call.value(period).reads(&sales).value(int(n)).writes(&mut totals),
        call.value(period).input(&sales).output(&mut totals)
    )
}

fn delta_decode(setup: &mut Setup) -> Result<Outcome> {
    let (pages, length) = (setup.size(49152, 5), setup.size(1024, 96));
    let bases = setup.random(pages, |random| random.i32(-1_000_000..1_000_000))?;
    let codes = setup.random(pages * length, |random| random.u16(..))?;
    let mut out = setup.zeroed::<i32>(codes.len())?;
    race!(
        setup,
        line(32 * pages, 256),
        0.0,
        [out],
        kernels::delta_decode(&bases, &codes, out.as_2d(length)?),
        |call| call
            .reads(&bases)
            .reads(&codes)
            .writes(&mut out)
            .value(int(length))
            .value(int(pages)),
        call.input(&bases).input(&codes).writes(&mut out).value(length).value(pages)
    )
}

/// The polygons are ragged stars, which are scattered over the square that holds the points.
fn geofence(setup: &mut Setup) -> Result<Outcome> {
    let (n, polygons, corners) = (setup.size(1 << 20, 200), 24, 12);
    let point = |[x, y]: [f32; 2]| Point { x: (1e6 * x) as i32, y: (1e6 * y) as i32 };
    let centres: Vec<[f32; 2]> = (0..polygons).map(|_| signed(&mut setup.random)).collect();
    let vertex = |i: usize| {
        let ([x, y], radius) = (centres[i / corners], 0.1 + 0.2 * setup.random.f32());
        let (sin, cos) = (TAU * i as f32 / corners as f32).sin_cos();
        point([x + radius * cos, y + radius * sin])
    };
    let rings: Vec<_> = (0..polygons * corners).map(vertex).collect();
    let (vertices, points) =
        (setup.stream.upload(&rings)?, setup.random(n, |random| point(signed(random)))?);
    let mut zones = setup.zeroed::<i32>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [zones],
        kernels::geofence(corners, &vertices, &points, &mut zones),
        |call| call
            .value(int(corners))
            .reads(&vertices)
            .value(int(polygons))
            .reads(&points)
            .writes(&mut zones)
            .value(int(n)),
        call.value(corners).input(&vertices).input(&points).output(&mut zones)
    )
}
