//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
mod kernels;

use std::array::from_fn;
use std::iter::{repeat_n, successors};

use glam::{Vec2, Vec4};
use half::bf16;

use self::kernels::{
    Complex, Convolution, Droplet, Edge, LORA_THREADS, LOUVAIN_THREADS, Lora, QR_THREADS,
    RANS_FLOOR, Rescale, Scan, Share, Sponge,
};
use super::prelude::*;

cases! {
    mie_scattering nurbs_surface householder_qr seismic_wave quantised_conv lora_update
    lucas_kanade delay_and_sum pbkdf2_sha512 reed_solomon rans_decode louvain_moves
}

/// The size parameters go from 1 to 31. Every droplet absorbs a little, so no resonance is sharp.
fn mie_scattering(setup: &mut Setup) -> Result<Outcome> {
    let (n, wavenumber) = (setup.size(1 << 20, 150), 10.0f64);
    let droplets = setup.random(n, |random| Droplet {
        radius: 0.1 + 3.0 * random.f64(),
        index: Complex { re: 1.3 + 0.3 * random.f64(), im: 0.001 + 0.05 * random.f64() },
    })?;
    let mut out = setup.zeroed::<[f64; 3]>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-9,
        [out],
        kernels::mie_scattering(wavenumber, &droplets, &mut out),
        |call| call.value(wavenumber).reads(&droplets).writes(&mut out).value(int(n)),
        call.value(wavenumber).input(&droplets).output(&mut out)
    )
}

/// Makes uneven knots from zero to one, with both ends clamped.
fn knots(random: &mut Rng, controls: usize, degree: usize) -> Vec<f32> {
    let spans = controls - degree;
    let inner = (1..spans).map(|k| (k as f32 + 0.5 * random.f32() - 0.25) / spans as f32);
    repeat_n(0.0, degree + 1).chain(inner).chain(repeat_n(1.0, degree + 1)).collect()
}

fn nurbs_surface(setup: &mut Setup) -> Result<Outcome> {
    let (n, rows, columns) = (setup.size(1 << 23, 300), setup.size(48, 7), setup.size(40, 9));
    let (u_degree, v_degree) = (3, 4);
    let u_knots = setup.stream.upload(&knots(&mut setup.random, rows, u_degree))?;
    let v_knots = setup.stream.upload(&knots(&mut setup.random, columns, v_degree))?;
    let net = setup.random(rows * columns, |random| {
        let [x, y, z, weight] = from_fn(|_| 0.5 + random.f32());
        Vec4::new(x, y, z, 1.0) * weight
    })?;
    let parameters = setup.random(n, |random| [random.f32(), random.f32()])?;
    let mut points = setup.zeroed::<[f32; 3]>(n)?;
    race!(
        setup,
        line(n, 256),
        2e-5,
        [points],
        kernels::nurbs_surface(
            &u_knots,
            &v_knots,
            net.view([rows, columns])?,
            &parameters,
            &mut points
        ),
        |call| call
            .reads(&u_knots)
            .reads(&v_knots)
            .reads(&net)
            .reads(&parameters)
            .writes(&mut points)
            .value(int(rows))
            .value(int(columns))
            .value(int(u_degree))
            .value(int(v_degree))
            .value(int(n)),
        call.input(&u_knots)
            .input(&v_knots)
            .reads(&net)
            .axes([rows, columns], [columns, 1])
            .input(&parameters)
            .output(&mut points)
    )
}

/// The diagonals are large, so no pivot is near zero, and rounding never decides a reflection's sign.
fn householder_qr(setup: &mut Setup) -> Result<Outcome> {
    let (n, rows, columns) = (setup.size(1 << 15, 3), setup.size(56, 37), setup.size(24, 6));
    let size = rows * columns;
    let entry = |at: usize| {
        let is_diagonal = at % rows == at % size / rows;
        setup.random.f32() - 0.5 + if is_diagonal { 4.0 } else { 0.0 }
    };
    let entries: Vec<f32> = (0..n * size).map(entry).collect();
    let matrices = setup.stream.upload(&entries)?;
    let (mut factors, mut taus) =
        (setup.zeroed::<f32>(n * size)?, setup.zeroed::<f32>(n * columns)?);
    race!(
        setup,
        Grid::new(n, QR_THREADS),
        1e-4,
        [factors, taus],
        kernels::householder_qr(rows, &matrices, factors.as_2d(size)?, taus.as_2d(columns)?),
        |call| call
            .reads(&matrices)
            .writes(&mut factors)
            .writes(&mut taus)
            .value(int(rows))
            .value(int(columns)),
        call.value(rows)
            .input(&matrices)
            .writes(&mut factors)
            .value(size)
            .value(n)
            .writes(&mut taus)
            .value(columns)
            .value(n)
    )
}

/// The weights are those of the eighth order, for cells of ten metres.
fn seismic_wave(setup: &mut Setup) -> Result<Outcome> {
    let (nx, ny, nz) = (setup.size(416, 37), setup.size(384, 13), setup.size(256, 11));
    let (n, dt) = (nx * ny * nz, 0.001f32);
    let sponge = Sponge { cells: setup.size(24, 5) as u32, strength: 2e-4 };
    let stencil = [-205.0f32 / 72.0, 8.0 / 5.0, -1.0 / 5.0, 8.0 / 315.0, -1.0 / 560.0];
    let weights = setup.stream.upload(&stencil.map(|weight| weight / 100.0))?;
    let speeds = setup.between(n, 1500.0, 4000.0)?;
    let (current, mut previous) = (setup.floats(n)?, setup.floats(n)?);
    race!(
        setup,
        Grid::new([nx.div_ceil(32), ny.div_ceil(4), nz.div_ceil(2)], [32, 4, 2]),
        2e-5,
        [previous],
        kernels::seismic_wave(dt, sponge, &weights, &speeds, &current, previous.as_3d(nx, ny)?),
        |call| call
            .value(dt)
            .value(sponge)
            .reads(&weights)
            .reads(&speeds)
            .reads(&current)
            .writes(&mut previous)
            .value(int(stencil.len() - 1))
            .value(int(nx))
            .value(int(ny))
            .value(int(nz)),
        call.value(dt)
            .value(sponge)
            .input(&weights)
            .input(&speeds)
            .input(&current)
            .writes(&mut previous)
            .value(nx)
            .value(ny)
            .value(nz)
    )
}

/// The scales leave most results inside the range of a byte.
fn quantised_conv(setup: &mut Setup) -> Result<Outcome> {
    let (images, side, stride) = (setup.size(64, 2), setup.size(56, 7), setup.size(1, 2));
    let (groups, channels, taps, padding) = (setup.size(16, 3), setup.size(64, 10), 3, 1);
    let out_side = (side + 2 * padding - taps) / stride + 1;
    let pixels = images * out_side * out_side;
    let shape = Convolution {
        side: side as u32,
        out_side: out_side as u32,
        groups: groups as u32,
        taps: taps as u32,
        stride: stride as u32,
        padding: padding as u32,
    };
    let group = |random: &mut Rng| -> [i8; 4] { from_fn(|_| random.i8(-127..=127)) };
    let input = setup.random(images * side * side * groups, group)?;
    let filters = setup.random(taps * taps * groups * channels, group)?;
    let rescales = setup.random(channels, |random| Rescale {
        bias: random.i32(-20_000..20_000),
        multiplier: random.i32(1 << 30..),
        shift: random.u32(42..44),
        zero: 128,
    })?;
    let mut out = setup.zeroed::<u8>(pixels * channels)?;
    race!(
        setup,
        tiles(channels, pixels),
        0.0,
        [out],
        kernels::quantised_conv(shape, &input, &filters, &rescales, out.as_2d(channels)?),
        |call| call
            .value(shape)
            .reads(&input)
            .reads(&filters)
            .reads(&rescales)
            .writes(&mut out)
            .value(int(channels))
            .value(int(pixels)),
        call.value(shape)
            .input(&input)
            .input(&filters)
            .input(&rescales)
            .writes(&mut out)
            .value(channels)
            .value(pixels)
    )
}

/// The tolerance allows for a result that rounds to the next `bf16`.
fn lora_update(setup: &mut Setup) -> Result<Outcome> {
    let (n, count, rank) = (setup.size(8192, 9), setup.size(16, 3), setup.size(16, 10));
    let (in_pairs, out_pairs) = (setup.size(2048, 45), setup.size(2048, 270));
    let scale = 0.25 / (in_pairs as f32).sqrt();
    let lora = Lora { rank: rank as u32, scale };
    let pair = |low: f32| {
        move |random: &mut Rng| -> [bf16; 2] {
            from_fn(|_| bf16::from_f32(low + 2.0 * random.f32()))
        }
    };
    let adapters = setup.random(n, |random| random.i32(-1..int(count)))?;
    let down = setup.random(count * rank * in_pairs, pair(-1.0))?;
    let up = setup.random(count * rank * out_pairs, pair(-1.0))?;
    let input = setup.random(n * in_pairs, pair(-1.0))?;
    let mut output = setup.random(n * out_pairs, pair(3.0))?;
    race!(
        setup,
        Grid::new(n, LORA_THREADS),
        1e-2,
        [output],
        kernels::lora_update(
            lora,
            in_pairs,
            &adapters,
            &down,
            &up,
            &input,
            output.as_2d(out_pairs)?
        ),
        |call| call
            .value(scale)
            .reads(&adapters)
            .reads(&down)
            .reads(&up)
            .reads(&input)
            .writes(&mut output)
            .value(int(rank))
            .value(int(in_pairs))
            .value(int(out_pairs)),
        call.value(lora)
            .value(in_pairs)
            .input(&adapters)
            .input(&down)
            .input(&up)
            .input(&input)
            .writes(&mut output)
            .value(out_pairs)
            .value(n)
    )
}

/// The second frame is the first one moved. Every window has texture along both axes, so the iteration converges.
fn lucas_kanade(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(1920, 37), setup.size(1080, 11));
    let (radius, iterations, ridge) = (setup.size(3, 2) as i32, setup.size(4, 2) as u32, 0.05f32);
    let frame = |dx: f32, dy: f32| {
        let pixel = |at: usize| {
            let (x, y) = ((at % w) as f32 - dx, (at / w) as f32 - dy);
            (0.55 * x + 0.1 * y).sin() + (0.6 * y - 0.15 * x).sin() + 0.3 * (0.23 * (x + y)).sin()
        };
        setup.stream.upload(&(0..w * h).map(pixel).collect::<Vec<_>>())
    };
    let (before, after) = (frame(0.0, 0.0)?, frame(1.2, -0.7)?);
    let mut flows = setup.zeroed::<[f32; 2]>(w * h)?;
    race!(
        setup,
        tiles(w, h),
        2e-4,
        [flows],
        kernels::lucas_kanade(radius, iterations, ridge, &before, &after, flows.as_2d(w)?),
        |call| call
            .value(radius)
            .value(iterations)
            .value(ridge)
            .reads(&before)
            .reads(&after)
            .writes(&mut flows)
            .value(int(w))
            .value(int(h)),
        call.value(radius)
            .value(iterations)
            .value(ridge)
            .input(&before)
            .input(&after)
            .writes(&mut flows)
            .value(w)
            .value(h)
    )
}

/// Every path ends inside its trace, and the window is zero at the aperture's edge, so rounding causes no jump.
/// The phases reach 2,000 radians, which sets the tolerance.
fn delay_and_sum(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(512, 35), setup.size(1024, 9));
    let (waves, channels, samples) = (setup.size(5, 3), setup.size(128, 16), 704);
    let scan = Scan {
        origin: Vec2::new(-19.0, 8.0),
        spacing: Vec2::new(38.0 / w as f32, 36.0 / h as f32),
        sample_rate: 6.5,
        carrier: 3.25,
        f_number: 1.5,
        samples: samples as u32,
    };
    let direction = |wave: usize| {
        let (sin, cos) = (0.05 * (wave as f32 - (waves / 2) as f32)).sin_cos();
        Vec2::new(sin, cos)
    };
    let element = |channel: usize| 38.4 * ((channel as f32 + 0.5) / channels as f32 - 0.5);
    let directions = setup.stream.upload(&(0..waves).map(direction).collect::<Vec<_>>())?;
    let elements = setup.stream.upload(&(0..channels).map(element).collect::<Vec<_>>())?;
    let echoes = setup.random::<[i16; 2]>(waves * channels * samples, |random| {
        from_fn(|_| random.i16(-2048..2048))
    })?;
    let mut image = setup.zeroed::<f32>(w * h)?;
    race!(
        setup,
        tiles(w, h),
        3e-3,
        [image],
        kernels::delay_and_sum(scan, &directions, &elements, &echoes, image.as_2d(w)?),
        |call| call
            .value(scan)
            .reads(&directions)
            .reads(&elements)
            .reads(&echoes)
            .writes(&mut image)
            .value(int(waves))
            .value(int(channels))
            .value(int(w))
            .value(int(h)),
        call.value(scan)
            .input(&directions)
            .input(&elements)
            .input(&echoes)
            .writes(&mut image)
            .value(w)
            .value(h)
    )
}

fn pbkdf2_sha512(setup: &mut Setup) -> Result<Outcome> {
    let (n, iterations, salt_length) = (setup.size(1 << 17, 40), setup.size(32, 3) as u32, 20);
    let starts = row_offsets(n, || setup.random.u32(6..=40));
    let offsets = setup.stream.upload(&starts)?;
    let passwords = setup.random(starts[n] as usize, |random| random.u8(b' '..=b'~'))?;
    let salt = setup.random(salt_length, |random| random.u8(..))?;
    let mut keys = setup.zeroed::<[u64; 8]>(n)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [keys],
        kernels::pbkdf2_sha512(iterations, &salt, &offsets, &passwords, &mut keys),
        |call| call
            .value(iterations)
            .reads(&salt)
            .reads(&offsets)
            .reads(&passwords)
            .writes(&mut keys)
            .value(int(salt_length))
            .value(int(n)),
        call.value(iterations).input(&salt).input(&offsets).input(&passwords).output(&mut keys)
    )
}

/// The matrix is Cauchy's, and the field's polynomial is 0x11d.
fn reed_solomon(setup: &mut Setup) -> Result<Outcome> {
    let (words, shards, rows) = (setup.size(1 << 22, 300), setup.size(10, 4), setup.size(4, 2));
    let double = |&x: &u8| Some((x << 1) ^ if x < 128 { 0 } else { 0x1d });
    let exp: Vec<u8> = successors(Some(1), double).take(512).collect();
    let mut log = [0u8; 256];
    for power in 0..255 {
        log[usize::from(exp[usize::from(power)])] = power;
    }
    let entry = |at: usize| exp[255 - usize::from(log[(shards + at / shards) ^ (at % shards)])];
    let matrix = setup.stream.upload(&(0..rows * shards).map(entry).collect::<Vec<_>>())?;
    let (logarithms, powers) = (setup.stream.upload(&log)?, setup.stream.upload(&exp)?);
    let data = setup.random(shards * words, |random| random.u32(..))?;
    let mut parity = setup.zeroed::<u32>(rows * words)?;
    race!(
        setup,
        Grid::new([words.div_ceil(256), rows], [256, 1]),
        0.0,
        [parity],
        kernels::reed_solomon(shards, &logarithms, &powers, &matrix, &data, parity.as_2d(words)?),
        |call| call
            .reads(&logarithms)
            .reads(&powers)
            .reads(&matrix)
            .reads(&data)
            .writes(&mut parity)
            .value(int(shards))
            .value(int(words)),
        call.value(shards)
            .input(&logarithms)
            .input(&powers)
            .input(&matrix)
            .input(&data)
            .writes(&mut parity)
            .value(words)
            .value(rows)
    )
}

/// The bytes follow Zipf's law, and every stream is sound.
fn rans_decode(setup: &mut Setup) -> Result<Outcome> {
    let (streams, each, precision) = (setup.size(1 << 18, 70), setup.size(384, 25), 12u32);
    let (mut table, mut model) = (Vec::new(), Vec::new());
    for symbol in 0..=255u8 {
        let left = (1 << precision) - table.len();
        let frequency = if symbol == 255 { left } else { 680 / (usize::from(symbol) + 1) };
        model.push(Share { start: table.len() as u16, frequency: frequency as u16 });
        table.extend(repeat_n(symbol, frequency));
    }
    let mut encoded = Vec::new();
    let starts = row_offsets(streams, || {
        let (first, mut state) = (encoded.len(), RANS_FLOOR);
        for _ in 0..each {
            let share = model[usize::from(table[setup.random.usize(..table.len())])];
            let frequency = u32::from(share.frequency);
            if state >> (32 - precision) >= frequency {
                encoded.push(state as u16);
                state >>= 16;
            }
            state = ((state / frequency) << precision) + state % frequency + u32::from(share.start);
        }
        encoded.extend([state as u16, (state >> 16) as u16]);
        encoded[first..].reverse();
        (encoded.len() - first) as u32
    });
    let (symbols, shares) = (setup.stream.upload(&table)?, setup.stream.upload(&model)?);
    let (offsets, words) = (setup.stream.upload(&starts)?, setup.stream.upload(&encoded)?);
    let (mut decoded, mut sound) =
        (setup.zeroed::<u8>(streams * each)?, setup.zeroed::<u8>(streams)?);
    race!(
        setup,
        line(streams, 128),
        0.0,
        [decoded, sound],
        kernels::rans_decode(
            precision,
            &symbols,
            &shares,
            &offsets,
            &words,
            &mut decoded,
            &mut sound
        ),
        |call| call
            .value(precision)
            .reads(&symbols)
            .reads(&shares)
            .reads(&offsets)
            .reads(&words)
            .writes(&mut decoded)
            .writes(&mut sound)
            .value(int(streams * each))
            .value(int(streams)),
        call.value(precision)
            .input(&symbols)
            .input(&shares)
            .input(&offsets)
            .input(&words)
            .output(&mut decoded)
            .output(&mut sound)
    )
}

/// Three edges in four go to a vertex nearby. The gains are whole numbers, so the order of the sums does not matter.
fn louvain_moves(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 20, 70);
    let (random, count) = (&mut setup.random, n / 8);
    let labels: Vec<_> =
        (0..n).map(|vertex| ((vertex / 8 + random.usize(..3)) % count) as u32).collect();
    let starts = row_offsets(n, || random.u32(0..=60));
    let (mut links, mut sums) = (Vec::new(), vec![0u32; count]);
    for (vertex, &label) in labels.iter().enumerate() {
        for _ in starts[vertex]..starts[vertex + 1] {
            let reach = if random.u8(..4) == 0 { n } else { 64 };
            let (to, weight) = ((vertex + n - 32 + random.usize(..reach)) % n, random.u32(1..=8));
            links.push(Edge { to: to as u32, weight });
            sums[label as usize] += weight;
        }
    }
    let total: u32 = sums.iter().sum();
    let (offsets, edges) = (setup.stream.upload(&starts)?, setup.stream.upload(&links)?);
    let (communities, volumes) = (setup.stream.upload(&labels)?, setup.stream.upload(&sums)?);
    let mut moves = setup.zeroed::<u32>(n)?;
    race!(
        setup,
        line(32 * n, LOUVAIN_THREADS),
        0.0,
        [moves],
        kernels::louvain_moves(total, &offsets, &edges, &communities, &volumes, moves.as_2d(1)?),
        |call| call
            .value(total)
            .reads(&offsets)
            .reads(&edges)
            .reads(&communities)
            .reads(&volumes)
            .writes(&mut moves)
            .value(int(n)),
        call.value(total)
            .input(&offsets)
            .input(&edges)
            .input(&communities)
            .input(&volumes)
            .writes(&mut moves)
            .value(1usize)
            .value(n)
    )
}
