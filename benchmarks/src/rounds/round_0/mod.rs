//! The inputs and grid of each of the first 27 kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::too_many_arguments, clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use half::bf16;

use self::kernels::{Adam, Atom, ConvShape, Force};
use super::prelude::*;

cases! {
    lbm heat_3d hotspot pathfinder conv_struct view_axpy view_bmm syr2k sgemm layernorm_forward layernorm_backward
    attention gemv_int4 adamw kmeans iter_fir iter_nearest bfs lennard_jones bitonic ntt montgomery keccak chacha20
    rgb_to_ycbcr monte_carlo kepler
}

impl Numbers for Force {
    fn numbers(self) -> impl Iterator<Item = f64> {
        self.vector.numbers().chain(self.energy.numbers())
    }
}

fn lbm(setup: &mut Setup) -> Result<Outcome> {
    let (nx, ny, nz) = (setup.size(128, 8), setup.size(192, 5), setup.size(160, 3));
    let (from, mut to) =
        (setup.between(19 * nx * ny * nz, 0.04, 0.06)?, setup.zeroed::<f32>(19 * nx * ny * nz)?);
    race!(
        setup,
        Grid::new([ny, nz], nx),
        1e-5,
        [to],
        kernels::lbm(nx, ny, nz, 1.2, &from, &mut to),
        |call| call
            .value(int(nx))
            .value(int(ny))
            .value(int(nz))
            .value(1.2f32)
            .reads(&from)
            .writes(&mut to),
        call.value(nx).value(ny).value(nz).value(1.2f32).input(&from).output(&mut to)
    )
}

fn heat_3d(setup: &mut Setup) -> Result<Outcome> {
    let (nx, ny, nz) = (setup.size(512, 32), setup.size(384, 8), setup.size(256, 4));
    let (from, mut to) =
        (setup.between(nx * ny * nz, 0.0, 1.0)?, setup.zeroed::<f32>(nx * ny * nz)?);
    race!(
        setup,
        Grid::new([nx / 32, ny / 4, nz / 2], [32, 4, 2]),
        1e-5,
        [to],
        kernels::heat_3d(nx, ny, nz, &from, &mut to),
        |call| call.value(int(nx)).value(int(ny)).value(int(nz)).reads(&from).writes(&mut to),
        call.value(nx).value(ny).value(nz).input(&from).output(&mut to)
    )
}

fn hotspot(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(8192, 64), setup.size(4096, 16));
    let (heat, power, mut out) = (
        setup.between(w * h, 320.0, 340.0)?,
        setup.between(w * h, 0.0, 1.0)?,
        setup.zeroed::<f32>(w * h)?,
    );
    let [step, rx, ry, rz] = [0.1f32, 0.2, 0.3, 0.01];
    race!(
        setup,
        Grid::new([w / 32, h / 8], [32, 8]),
        1e-5,
        [out],
        kernels::hotspot(step, rx, ry, rz, &heat, &power, out.as_2d(w)?),
        |call| call
            .value(step)
            .value(rx)
            .value(ry)
            .value(rz)
            .reads(&heat)
            .reads(&power)
            .writes(&mut out)
            .value(int(w))
            .value(int(h)),
        call.value(step)
            .value(rx)
            .value(ry)
            .value(rz)
            .input(&heat)
            .input(&power)
            .writes(&mut out)
            .value(w)
            .value(h)
    )
}

fn pathfinder(setup: &mut Setup) -> Result<Outcome> {
    let (steps, n) = (20, setup.size(2_000_000, 500));
    let (wall, from) = (
        setup.random(steps * n, |random| random.i32(0..10))?,
        setup.random(n, |random| random.i32(0..10))?,
    );
    let (mut to, block) = (setup.zeroed::<i32>(n)?, kernels::PATH_BLOCK as usize);
    race!(
        setup,
        Grid::new(n.div_ceil(block - 2 * steps), block),
        0.0,
        [to],
        kernels::pathfinder(int(steps), int(n), &wall, &from, &mut to),
        |call| call.value(int(steps)).value(int(n)).reads(&wall).reads(&from).writes(&mut to),
        call.value(int(steps)).value(int(n)).input(&wall).input(&from).output(&mut to)
    )
}

fn conv_struct(setup: &mut Setup) -> Result<Outcome> {
    let (images, channels, filters, side) =
        (setup.size(16, 2), setup.size(32, 3), setup.size(64, 4), setup.size(56, 7));
    let s = ConvShape {
        channels,
        height: side,
        width: side,
        filters,
        size: 3,
        stride: 1,
        pad: 1,
        out_height: side,
        out_width: side,
    };
    let (input, weights) = (
        setup.between(images * channels * side * side, -1.0, 1.0)?,
        setup.between(filters * channels * 9, -1.0, 1.0)?,
    );
    let n = images * filters * side * side;
    let (mut out, narrow) =
        (setup.zeroed::<f32>(n)?, [channels, side, side, filters, 3, 1, 1, side, side].map(int));
    race!(
        setup,
        line(n, 256),
        1e-4,
        [out],
        kernels::conv_struct(s, &input, &weights, &mut out),
        |call| call.value(narrow).reads(&input).reads(&weights).writes(&mut out).value(int(n)),
        call.value(s).input(&input).input(&weights).output(&mut out)
    )
}

/// A crop of each image is added to the first half of another tensor's channels.
fn view_axpy(setup: &mut Setup) -> Result<Outcome> {
    let shape @ [images, channels, h, w] =
        [setup.size(24, 2), setup.size(48, 3), setup.size(192, 5), setup.size(160, 6)];
    let (n, xs, ys) = (
        images * channels * h * w,
        [images, channels, h + 8, w + 32],
        [images, 2 * channels, h, w],
    );
    let (x, mut y) =
        (setup.between(xs.iter().product(), -1.0, 1.0)?, setup.between(2 * n, -1.0, 1.0)?);
    let [x_strides, y_strides] = [xs, ys].map(|[_, c, h, w]| [c * h * w, h * w, w, 1]);
    race!(
        setup,
        line(n, 256),
        1e-5,
        [y],
        kernels::view_axpy(
            0.3,
            x.view(xs)?.slice(2, ..h)?.slice(3, ..w)?,
            y.view_mut(ys)?.slice(1, ..channels)?
        ),
        |call| call
            .value(0.3f32)
            .value(shape.map(int))
            .reads(&x)
            .value(x_strides.map(int))
            .writes(&mut y)
            .value(y_strides.map(int))
            .value(int(n)),
        call.value(0.3f32).reads(&x).axes(shape, x_strides).writes(&mut y).axes(shape, y_strides)
    )
}

/// Attention's second product, where the values and the result keep their heads in the middle axis.
fn view_bmm(setup: &mut Setup) -> Result<Outcome> {
    let (heads, rows, depth, columns) =
        (setup.size(96, 2), setup.size(384, 5), setup.size(256, 9), setup.size(64, 4));
    let (a, b) = (
        setup.between(heads * rows * depth, -1.0, 1.0)?,
        setup.between(depth * heads * columns, -1.0, 1.0)?,
    );
    let (n, shape) = (heads * rows * columns, [heads, rows, columns]);
    let (mut out, dense, split) =
        (setup.zeroed::<f32>(n)?, [rows * depth, depth, 1], [columns, heads * columns, 1]);
    race!(
        setup,
        line(n, 256),
        1e-4,
        [out],
        kernels::view_bmm(
            a.view([heads, rows, depth])?,
            b.view([depth, heads, columns])?.permute([1, 0, 2])?,
            out.view_mut([rows, heads, columns])?.permute([1, 0, 2])?
        ),
        |call| call
            .value(shape.map(int))
            .value(int(depth))
            .reads(&a)
            .value(dense.map(int))
            .reads(&b)
            .value(split.map(int))
            .writes(&mut out)
            .value(split.map(int))
            .value(int(n)),
        call.reads(&a)
            .axes([heads, rows, depth], dense)
            .reads(&b)
            .axes([heads, depth, columns], split)
            .writes(&mut out)
            .axes(shape, split)
    )
}

fn syr2k(setup: &mut Setup) -> Result<Outcome> {
    let (n, m) = (setup.size(1024, 32), setup.size(500, 10));
    let (a, b, mut out) = (
        setup.between(n * m, -1.0, 1.0)?,
        setup.between(n * m, -1.0, 1.0)?,
        setup.between(n * n, -1.0, 1.0)?,
    );
    race!(
        setup,
        Grid::new([n / 32, n / 8], [32, 8]),
        1e-4,
        [out],
        kernels::syr2k(m, 1.5, 1.2, &a, &b, out.as_2d(n)?),
        |call| call
            .value(int(m))
            .value(1.5f32)
            .value(1.2f32)
            .reads(&a)
            .reads(&b)
            .writes(&mut out)
            .value(int(n)),
        call.value(m)
            .value(1.5f32)
            .value(1.2f32)
            .input(&a)
            .input(&b)
            .writes(&mut out)
            .value(n)
            .value(n)
    )
}

fn sgemm(setup: &mut Setup) -> Result<Outcome> {
    let (n, depth) = (setup.size(4096, 128), setup.size(2048, 16));
    let (a, b, mut out) = (
        setup.between(n * depth, -1.0, 1.0)?,
        setup.between(depth * n, -1.0, 1.0)?,
        setup.between(n * n, -1.0, 1.0)?,
    );
    race!(
        setup,
        Grid::new([n / 128; 2], 256),
        1e-4,
        [out],
        kernels::sgemm(n, depth, 1.5, 1.2, &a, &b, &mut out),
        |call| call
            .value(int(n))
            .value(int(depth))
            .value(1.5f32)
            .value(1.2f32)
            .reads(&a)
            .reads(&b)
            .writes(&mut out),
        call.value(n).value(depth).value(1.5f32).value(1.2f32).input(&a).input(&b).output(&mut out)
    )
}

fn layernorm_forward(setup: &mut Setup) -> Result<Outcome> {
    let (rows, width) = (setup.size(49152, 10), setup.size(768, 100));
    let (x, weight, bias) = (
        setup.between(rows * width, -1.0, 2.0)?,
        setup.between(width, 0.5, 1.5)?,
        setup.between(width, -1.0, 1.0)?,
    );
    let (mut out, mut means, mut scales) = (
        setup.zeroed::<f32>(rows * width)?,
        setup.zeroed::<f32>(rows)?,
        setup.zeroed::<f32>(rows)?,
    );
    race!(
        setup,
        line(32 * rows, 256),
        1e-4,
        [out, means, scales],
        kernels::layernorm_forward(width, &x, &weight, &bias, &mut out, &mut means, &mut scales),
        |call| call
            .value(int(rows))
            .value(int(width))
            .reads(&x)
            .reads(&weight)
            .reads(&bias)
            .writes(&mut out)
            .writes(&mut means)
            .writes(&mut scales),
        call.value(width)
            .input(&x)
            .input(&weight)
            .input(&bias)
            .output(&mut out)
            .output(&mut means)
            .output(&mut scales)
    )
}

fn layernorm_backward(setup: &mut Setup) -> Result<Outcome> {
    let (rows, width) = (setup.size(32768, 20), setup.size(768, 100));
    let (d_out, x, weight) = (
        setup.between(rows * width, -1.0, 1.0)?,
        setup.between(rows * width, -1.0, 2.0)?,
        setup.between(width, 0.5, 1.5)?,
    );
    let (means, scales) = (setup.between(rows, 0.4, 0.6)?, setup.between(rows, 1.0, 1.2)?);
    let (mut dx, mut dw, mut db) = (
        setup.between(rows * width, -1.0, 1.0)?,
        setup.zeroed::<f32>(width)?,
        setup.zeroed::<f32>(width)?,
    );
    race!(
        setup,
        line(32 * rows, 512),
        1e-3,
        [dx, dw, db],
        kernels::layernorm_backward(
            width,
            &d_out,
            &x,
            &weight,
            &means,
            &scales,
            &mut dx,
            &mut dw,
            &mut db,
            2 * width
        ),
        |call| call
            .value(int(rows))
            .value(int(width))
            .reads(&d_out)
            .reads(&x)
            .reads(&weight)
            .reads(&means)
            .reads(&scales)
            .writes(&mut dx)
            .writes(&mut dw)
            .writes(&mut db)
            .dynamic_shared(8 * width),
        call.value(width)
            .input(&d_out)
            .input(&x)
            .input(&weight)
            .input(&means)
            .input(&scales)
            .output(&mut dx)
            .output(&mut dw)
            .output(&mut db)
            .value([0, 2 * width])
            .dynamic_shared(8 * width)
    )
}

fn attention(setup: &mut Setup) -> Result<Outcome> {
    let (heads, length) = (setup.size(198, 2), setup.size(512, 128));
    let (rows, n) = (heads * length, heads * length * kernels::HEAD);
    let (q, keys, v, mut out) = (
        setup.between(n, -2.0, 2.0)?,
        setup.between(n, -2.0, 2.0)?,
        setup.between(n, -1.0, 1.0)?,
        setup.zeroed::<f32>(n)?,
    );
    race!(
        setup,
        line(rows, kernels::QUERIES),
        1e-3,
        [out],
        kernels::attention(length, &q, &keys, &v, &mut out),
        |call| call
            .value(int(length))
            .reads(&q)
            .reads(&keys)
            .reads(&v)
            .writes(&mut out)
            .value(int(rows)),
        call.value(length).input(&q).input(&keys).input(&v).output(&mut out)
    )
}

fn gemv_int4(setup: &mut Setup) -> Result<Outcome> {
    let (rows, depth) = (setup.size(28672, 10), setup.size(8192, 1280));
    let weights = setup.random(rows * depth / 8, |random| random.u32(..))?;
    let (scales, x) = (
        setup.random(rows * depth / 128, |random| bf16::from_f32(random.f32()))?,
        setup.random(depth, |random| bf16::from_f32(random.f32() - 0.5))?,
    );
    let mut y = setup.zeroed::<f32>(rows)?;
    race!(
        setup,
        line(32 * rows, 128),
        1e-4,
        [y],
        kernels::gemv_int4(&weights, &scales, &x, &mut y),
        |call| call
            .value(int(rows))
            .value(int(depth / 32))
            .reads(&weights)
            .reads(&scales)
            .reads(&x)
            .writes(&mut y),
        call.input(&weights).input(&scales).input(&x).output(&mut y)
    )
}

fn adamw(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(24_000_000, 1000);
    let adam = Adam {
        rate: 0.01,
        beta: [0.9, 0.999],
        correction: [0.65, 0.01],
        epsilon: 1e-8,
        decay: 0.1,
    };
    let (g, mut p, mut m, mut v) = (
        setup.between(n, -1.0, 1.0)?,
        setup.between(n, -1.0, 1.0)?,
        setup.between(n, -1.0, 1.0)?,
        setup.between(n, 0.1, 1.0)?,
    );
    race!(
        setup,
        line(n, 256),
        1e-5,
        [p, m, v],
        kernels::adamw(adam, &g, &mut p, &mut m, &mut v),
        |call| call
            .value(adam)
            .reads(&g)
            .writes(&mut p)
            .writes(&mut m)
            .writes(&mut v)
            .value(int(n)),
        call.value(adam).input(&g).output(&mut p).output(&mut m).output(&mut v)
    )
}

/// Whole numbers, so that no rounding decides which is nearest.
fn whole(random: &mut Rng) -> f32 {
    random.u8(..64).into()
}

fn kmeans(setup: &mut Setup) -> Result<Outcome> {
    let (n, features, clusters) = (setup.size(819_200, 300), 34, 16);
    let (points, centres, mut out) = (
        setup.random(n * features, whole)?,
        setup.random(clusters * features, whole)?,
        setup.zeroed::<u32>(n)?,
    );
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::kmeans(features, clusters, &points, &centres, &mut out),
        |call| call
            .value(int(features))
            .value(int(clusters))
            .reads(&points)
            .reads(&centres)
            .writes(&mut out)
            .value(int(n)),
        call.value(features).value(clusters).input(&points).input(&centres).output(&mut out)
    )
}

fn iter_fir(setup: &mut Setup) -> Result<Outcome> {
    let (n, count) = (setup.size(16_000_000, 300), 63);
    let (signal, taps, mut out) = (
        setup.between(n + count - 1, -1.0, 1.0)?,
        setup.between(count, -1.0, 1.0)?,
        setup.zeroed::<f32>(n)?,
    );
    race!(
        setup,
        line(n, 256),
        1e-4,
        [out],
        kernels::iter_fir(&signal, &taps, &mut out),
        |call| call.reads(&signal).reads(&taps).value(int(count)).writes(&mut out).value(int(n)),
        call.input(&signal).input(&taps).output(&mut out)
    )
}

fn iter_nearest(setup: &mut Setup) -> Result<Outcome> {
    let (n, count, dimensions) = (setup.size(540_000, 300), setup.size(256, 20), 6);
    let (queries, points, mut out) = (
        setup.random(n * dimensions, whole)?,
        setup.random(count * dimensions, whole)?,
        setup.zeroed::<u32>(n)?,
    );
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::iter_nearest(dimensions, &queries, &points, &mut out),
        |call| call
            .value(int(dimensions))
            .reads(&queries)
            .reads(&points)
            .value(int(count))
            .writes(&mut out)
            .value(int(n)),
        call.value(dimensions).input(&queries).input(&points).output(&mut out)
    )
}

/// The order of the next frontier varies, so it is not compared.
fn bfs(setup: &mut Setup) -> Result<Outcome> {
    let nodes = setup.size(4_000_000, 2000);
    let mut offsets = vec![0u32];
    (0..nodes).for_each(|node| offsets.push(offsets[node] + setup.random.u32(1..=16)));
    let edges = setup.random(offsets[nodes] as usize, |random| random.u32(..nodes as u32))?;
    let levels: Vec<u32> =
        (0..nodes).map(|_| [3, 4, u32::MAX, u32::MAX][setup.random.usize(..4)]).collect();
    let frontier: Vec<u32> = (0..nodes as u32).filter(|&node| levels[node as usize] == 4).collect();
    let (offsets, frontier, mut levels) = (
        setup.stream.upload(&offsets)?,
        setup.stream.upload(&frontier)?,
        setup.stream.upload(&levels)?,
    );
    let (n, mut next, mut count) =
        (frontier.len(), setup.zeroed::<u32>(nodes)?, setup.zeroed::<u32>(1)?);
    race!(
        setup,
        line(n, 256),
        0.0,
        [levels, count],
        kernels::bfs(5, &offsets, &edges, &frontier, &mut levels, &mut next, &mut count),
        |call| call
            .value(5u32)
            .reads(&offsets)
            .reads(&edges)
            .reads(&frontier)
            .value(int(n))
            .writes(&mut levels)
            .writes(&mut next)
            .writes(&mut count),
        call.value(5u32)
            .input(&offsets)
            .input(&edges)
            .input(&frontier)
            .output(&mut levels)
            .output(&mut next)
            .writes(&mut count)
    )
}

/// Atoms fill half the sites of a jittered lattice, which has 27 to a cell.
fn lennard_jones(setup: &mut Setup) -> Result<Outcome> {
    let (side, mut atoms, mut starts) = (setup.size(40, 4), Vec::new(), vec![0u32]);
    for cell in 0..side.pow(3) {
        let corner = [cell % side, cell / side % side, cell / side / side];
        for site in 0..27 {
            let place = |axis: usize| {
                corner[axis] as f32
                    + ([site % 3, site / 3 % 3, site / 9][axis] as f32
                        + 0.4
                        + 0.2 * setup.random.f32())
                        / 3.0
            };
            let atom =
                Atom { position: std::array::from_fn(place), depth: 0.5 + setup.random.f32() };
            atoms.extend((setup.random.bool()).then_some(atom));
        }
        starts.push(atoms.len() as u32);
    }
    let (n, atoms, starts) =
        (atoms.len(), setup.stream.upload(&atoms)?, setup.stream.upload(&starts)?);
    let mut out = setup.zeroed::<Force>(n)?;
    race!(
        setup,
        line(n, 128),
        5e-3,
        [out],
        kernels::lennard_jones(int(side), 0.09, &atoms, &starts, &mut out),
        |call| call
            .value(int(side))
            .value(0.09f32)
            .reads(&atoms)
            .reads(&starts)
            .writes(&mut out)
            .value(int(n)),
        call.value(int(side)).value(0.09f32).input(&atoms).input(&starts).output(&mut out)
    )
}

fn bitonic(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(8192, 2) * kernels::SORTED;
    let (keys, values) =
        (setup.random(n, |random| random.u32(..))?, setup.random(n, |random| random.u32(..))?);
    let (mut a, mut b) = (setup.zeroed::<u32>(n)?, setup.zeroed::<u32>(n)?);
    race!(
        setup,
        line(n / 2, kernels::SORTED / 2),
        0.0,
        [a, b],
        kernels::bitonic(&keys, &values, &mut a, &mut b),
        |call| call.reads(&keys).reads(&values).writes(&mut a).writes(&mut b),
        call.input(&keys).input(&values).output(&mut a).output(&mut b)
    )
}

fn ntt(setup: &mut Setup) -> Result<Outcome> {
    let (n, element) = (setup.size(8192, 2) * kernels::POINTS, |random: &mut Rng| {
        random.u64(..kernels::GOLDILOCKS)
    });
    let (twiddles, input, mut out) = (
        setup.random(kernels::POINTS, element)?,
        setup.random(n, element)?,
        setup.zeroed::<u64>(n)?,
    );
    race!(
        setup,
        Grid::new(n / kernels::POINTS, 256),
        0.0,
        [out],
        kernels::ntt(&twiddles, &input, &mut out),
        |call| call.reads(&twiddles).reads(&input).writes(&mut out),
        call.input(&twiddles).input(&input).output(&mut out)
    )
}

fn montgomery(setup: &mut Setup) -> Result<Outcome> {
    let (n, element) = (setup.size(1 << 20, 100), |random: &mut Rng| {
        [0, 0, 0, 3].map(|spare| random.u64(..) >> spare)
    });
    let (a, b, mut out) =
        (setup.random(n, element)?, setup.random(n, element)?, setup.zeroed::<[u64; 4]>(n)?);
    race!(
        setup,
        line(n, 256),
        0.0,
        [out],
        kernels::montgomery(32, &a, &b, &mut out),
        |call| call.value(32u32).reads(&a).reads(&b).writes(&mut out).value(int(n)),
        call.value(32u32).input(&a).input(&b).output(&mut out)
    )
}

fn keccak(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 21, 100);
    let (children, mut out) =
        (setup.random(n, |random| [(); 8].map(|_| random.u64(..)))?, setup.zeroed::<[u64; 4]>(n)?);
    race!(
        setup,
        line(n, 128),
        0.0,
        [out],
        kernels::keccak(&children, &mut out),
        |call| call.reads(&children).writes(&mut out).value(int(n)),
        call.input(&children).output(&mut out)
    )
}

fn chacha20(setup: &mut Setup) -> Result<Outcome> {
    let (blocks, key, nonce) =
        (setup.size(1 << 21, 100), [(); 8].map(|_| setup.random.u32(..)), [1u32, 2, 3]);
    let mut data = setup.random(64 * blocks, |random| random.u8(..))?;
    race!(
        setup,
        line(blocks, 256),
        0.0,
        [data],
        kernels::chacha20(key, nonce, &mut data),
        |call| call.value(key).value(nonce).writes(&mut data).value(int(blocks)),
        call.value(key).value(nonce).output(&mut data)
    )
}

fn rgb_to_ycbcr(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(7680 * 4320, 1000);
    let (rgb, mut out) = (setup.random(3 * n, |random| random.u8(..))?, setup.zeroed::<u8>(3 * n)?);
    race!(
        setup,
        line(n, 256),
        0.01,
        [out],
        kernels::rgb_to_ycbcr(&rgb, &mut out),
        |call| call.reads(&rgb).writes(&mut out).value(int(n)),
        call.input(&rgb).output(&mut out)
    )
}

fn monte_carlo(setup: &mut Setup) -> Result<Outcome> {
    let (n, seed, steps, [drift, volatility, strike]) =
        (setup.size(1 << 20, 100), [7u32, 9], 256u32, [1e-4f32, 0.0125, 100.0]);
    let mut out = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-3,
        [out],
        kernels::monte_carlo(seed, steps, drift, volatility, strike, &mut out),
        |call| call
            .value(seed)
            .value(steps)
            .value(drift)
            .value(volatility)
            .value(strike)
            .writes(&mut out)
            .value(int(n)),
        call.value(seed).value(steps).value(drift).value(volatility).value(strike).output(&mut out)
    )
}

fn kepler(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 23, 300);
    let (axes, eccentricities) = (
        setup.random(n, |random| 1.0 + 4.0 * random.f64())?,
        setup.random(n, |random| 0.6 * random.f64())?,
    );
    let mut out = setup.zeroed::<[f64; 2]>(n)?;
    race!(
        setup,
        line(n, 256),
        1e-9,
        [out],
        kernels::kepler(2.5, &axes, &eccentricities, &mut out),
        |call| call
            .value(2.5f64)
            .reads(&axes)
            .reads(&eccentricities)
            .writes(&mut out)
            .value(int(n)),
        call.value(2.5f64).input(&axes).input(&eccentricities).output(&mut out)
    )
}
