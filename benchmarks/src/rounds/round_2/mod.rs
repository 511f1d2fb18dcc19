//! Each case makes a kernel's inputs and grid, and gives the arguments of its three sides.

#[rustfmt::skip]
mod kernels;

use std::array::from_fn;
use std::io::Write;
use std::num::{NonZeroU8, NonZeroU32};

use half::f16;

use self::kernels::{
    Base, Bond, Border, Colour, Contract, Exercise, Pillar, Point, Rectangle, Right, Scoring, Wire,
};
use super::prelude::*;

cases! {
    triangle_count colour_graph aes_ctr minhash smith_waterman parse_prices binomial_tree bond_risk rotated_iou
    median_filter bilateral wireworld
}

// The twins rely on these sizes.
const _: () = assert!(size_of::<Option<Colour>>() == 1 && size_of::<Contract>() == 28);
const _: () = assert!(size_of::<Bond>() == 24 && size_of::<Pillar>() == 16);

impl Numbers for Option<Colour> {
    fn numbers(self) -> impl Iterator<Item = f64> {
        self.map_or(0, |colour| colour.0.get()).numbers()
    }
}

impl Numbers for Wire {
    fn numbers(self) -> impl Iterator<Item = f64> {
        (self as u8).numbers()
    }
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// Covers a plane with blocks of 32 by 8.
fn plane(width: usize, height: usize) -> Grid {
    Grid::new([width.div_ceil(32), height.div_ceil(8)], [32, 8])
}

/// Makes `count` lists, each of which `append` adds to the last, and gives their offsets and their items.
fn lists<T: DeviceData + Copy>(
    setup: &mut Setup,
    count: usize,
    append: impl Fn(&mut Rng, usize, &mut Vec<T>),
) -> Result<(Buffer<u32>, Buffer<T>)> {
    let (mut offsets, mut items) = (vec![0], Vec::new());
    for index in 0..count {
        append(&mut setup.random, index, &mut items);
        offsets.push(items.len() as u32);
    }
    Ok((setup.stream.upload(&offsets)?, setup.stream.upload(&items)?))
}

/// Each node is joined to about a quarter of the next 100.
fn triangle_count(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(100_000, 150);
    let (offsets, edges) = lists(setup, n, |random, node, edges| {
        edges.extend((node as u32 + 1..n as u32).take(100).filter(|_| random.u8(..4) == 0));
    })?;
    let (mut counts, mut total) = (setup.zeroed::<u32>(n)?, setup.zeroed::<u32>(1)?);
    race!(
        setup,
        line(32 * n, 256),
        0.0,
        [counts, total],
        kernels::triangle_count(&offsets, &edges, &mut counts, &mut total),
        |call| call
            .reads(&offsets)
            .reads(&edges)
            .writes(&mut counts)
            .value(int(n))
            .writes(&mut total),
        call.input(&offsets).input(&edges).output(&mut counts).writes(&mut total)
    )
}

/// About half the nodes are still blank.
fn colour_graph(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(6_000_000, 1000);
    let (offsets, edges) = lists(setup, n, |random, _, edges| {
        edges.extend((0..random.u32(1..=16)).map(|_| random.u32(..n as u32)));
    })?;
    let ranks = setup.random(n, |random| random.u32(..))?;
    let colours =
        setup.random(n, |random| NonZeroU8::new(random.u8(..12).saturating_sub(5)).map(Colour))?;
    let mut next = setup.stream.filled(n, None::<Colour>)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [next],
        kernels::colour_graph(&offsets, &edges, &ranks, &colours, &mut next),
        |call| call
            .reads(&offsets)
            .reads(&edges)
            .reads(&ranks)
            .reads(&colours)
            .writes(&mut next)
            .value(int(n)),
        call.input(&offsets).input(&edges).input(&ranks).input(&colours).output(&mut next)
    )
}

/// The powers of 3 in AES's field give each byte's inverse, and from that its entry in the S-box.
fn aes_table() -> [u32; 256] {
    let double = |x: u8| (x << 1) ^ ((x >> 7) * 0x1b);
    let powers: Vec<u8> =
        std::iter::successors(Some(1), |&x| Some(x ^ double(x))).take(256).collect();
    let mut sbox = [0x63; 256];
    for (&x, inverse) in powers.iter().zip(powers.iter().rev()) {
        sbox[usize::from(x)] = (0..5).fold(0x63, |sum, by| sum ^ inverse.rotate_left(by));
    }
    sbox.map(|s| u32::from_le_bytes([double(s), s, s, double(s) ^ s]))
}

fn aes_ctr(setup: &mut Setup) -> Result<Outcome> {
    let (n, nonce) = (setup.size(1 << 22, 300), [1u32, 2, 3]);
    let words = |random: &mut Rng| [(); 4].map(|_| random.u32(..));
    let keys = [(); 11].map(|_| words(&mut setup.random));
    let (table, mut data) = (setup.stream.upload(&aes_table())?, setup.random(n, words)?);
    race!(
        setup,
        line(n, 256),
        0.0,
        [data],
        kernels::aes_ctr(keys, nonce, &table, &mut data),
        |call| call.value(keys).value(nonce).reads(&table).writes(&mut data).value(int(n)),
        call.value(keys).value(nonce).input(&table).output(&mut data)
    )
}

fn minhash(setup: &mut Setup) -> Result<Outcome> {
    let (n, length, shingle) = (setup.size(40_000, 10), setup.size(2000, 150), 5usize);
    let seeds = [(); kernels::HASHES].map(|_| [setup.random.u32(..) | 1, setup.random.u32(..)]);
    let text = setup.random(n * length - 70, |random| random.u8(b'a'..=b'z'))?;
    let mut out = setup.zeroed::<[u32; kernels::HASHES]>(n)?;
    race!(
        setup,
        line(32 * n, 256),
        0.0,
        [out],
        kernels::minhash(length, shingle, seeds, &text, &mut out),
        |call| call
            .value(int(length))
            .value(int(shingle))
            .value(seeds)
            .reads(&text)
            .value(int(text.len()))
            .writes(&mut out),
        call.value(length).value(shingle).value(seeds).input(&text).output(&mut out)
    )
}

fn smith_waterman(setup: &mut Setup) -> Result<Outcome> {
    let (n, bases, span) =
        (setup.size(270_000, 200), setup.size(8_000_000, 1000), setup.size(100, 40));
    let scoring = Scoring { same: 2, different: -3, open: 5, extend: 2 };
    let base = |random: &mut Rng| pick(random, [Base::A, Base::C, Base::G, Base::T]);
    let (genome, reads) =
        (setup.random(bases, base)?, setup.random(n, |random| from_fn(|_| base(random)))?);
    let (starts, mut scores) =
        (setup.random(n, |random| random.u32(..bases as u32))?, setup.zeroed::<i32>(n)?);
    race!(
        setup,
        line(n, 128),
        0.0,
        [scores],
        kernels::smith_waterman(scoring, span, &genome, &reads, &starts, &mut scores),
        |call| call
            .value(scoring)
            .value(int(span))
            .reads(&genome)
            .value(int(bases))
            .reads(&reads)
            .reads(&starts)
            .writes(&mut scores)
            .value(int(n)),
        call.value(scoring)
            .value(span)
            .input(&genome)
            .input(&reads)
            .input(&starts)
            .output(&mut scores)
    )
}

/// A few fields are empty, malformed or too large.
fn parse_prices(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(16_000_000, 1000);
    let (offsets, text) = lists(setup, n, |random, _, text: &mut Vec<u8>| {
        let (whole, part) = (random.u32(..20_000), random.u32(..100));
        let written = match random.u8(..50) {
            0 => write!(
                text,
                "{}",
                pick(random, ["", "n/a", "1.2.3", "0.125", "30000000", "9876543210"])
            ),
            1..5 => write!(text, "{whole}"),
            5..10 => write!(text, "-{whole}.{part}"),
            _ => write!(text, "{whole}.{part:02}"),
        };
        written.expect("a vector takes any bytes");
    })?;
    let mut prices = setup.zeroed::<i32>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [prices],
        kernels::parse_prices(&text, &offsets, &mut prices),
        |call| call
            .reads(&text)
            .value(int(text.len()))
            .reads(&offsets)
            .writes(&mut prices)
            .value(int(n)),
        call.input(&text).input(&offsets).output(&mut prices)
    )
}

fn binomial_tree(setup: &mut Setup) -> Result<Outcome> {
    let (n, steps, rate) = (setup.size(6000, 12), setup.size(300, 140), 0.04f32);
    let contracts = setup.random(n, |random| {
        let every = random.u32(10..40);
        Contract {
            spot: 80.0 + 40.0 * random.f32(),
            strike: 80.0 + 40.0 * random.f32(),
            years: 0.5 + 2.0 * random.f32(),
            volatility: 0.15 + 0.3 * random.f32(),
            right: pick(random, [Right::Call, Right::Put]),
            exercise: pick(
                random,
                [Exercise::European, Exercise::American, Exercise::Bermudan { every }],
            ),
        }
    })?;
    let mut values = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        Grid::new(n, kernels::TREE_THREADS),
        2e-3,
        [values],
        kernels::binomial_tree(steps, rate, &contracts, &mut values),
        |call| call.value(int(steps)).value(rate).reads(&contracts).writes(&mut values),
        call.value(steps).value(rate).input(&contracts).output(&mut values)
    )
}

fn bond_risk(setup: &mut Setup) -> Result<Outcome> {
    let (n, limit) = (setup.size(500_000, 300), NonZeroU32::new(9000));
    let days = [0, 90, 180, 360, 720, 1080, 1800, 2520, 3600, 5400, 7200];
    let pillars = days.map(|day| Pillar { day, rate: 0.02 + 0.02 * setup.random.f64() });
    let bonds = setup.random(n, |random| Bond {
        coupon: 1.0 + 7.0 * random.f64(),
        spread: 0.03 * random.f64(),
        maturity: random.u32(30..=10_800),
        period: pick(random, [90, 180, 360]),
    })?;
    let (pillars, mut out) = (setup.stream.upload(&pillars)?, setup.zeroed::<[f64; 2]>(n)?);
    race!(
        setup,
        line(n, 256),
        1e-10,
        [out],
        kernels::bond_risk(limit, &pillars, &bonds, &mut out),
        |call| call
            .value(limit)
            .reads(&pillars)
            .value(int(days.len()))
            .reads(&bonds)
            .writes(&mut out)
            .value(int(n)),
        call.value(limit).input(&pillars).input(&bonds).output(&mut out)
    )
}

fn rotated_iou(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(2048, 40), setup.size(2048, 11));
    let rectangle = |random: &mut Rng| Rectangle {
        centre: Point { x: 2.0 * random.f32() - 1.0, y: 2.0 * random.f32() - 1.0 },
        width: 1.0 + 2.0 * random.f32(),
        height: 0.5 + random.f32(),
        angle: std::f32::consts::PI * random.f32(),
    };
    let (columns, rows) = (setup.random(w, rectangle)?, setup.random(h, rectangle)?);
    let mut out = setup.zeroed::<f32>(w * h)?;
    race!(
        setup,
        plane(w, h),
        1e-3,
        [out],
        kernels::rotated_iou(&columns, &rows, out.as_2d(w)?),
        |call| call.reads(&columns).reads(&rows).writes(&mut out).value(int(w)).value(int(h)),
        call.input(&columns).input(&rows).writes(&mut out).value(w).value(h)
    )
}

fn median_filter(setup: &mut Setup) -> Result<Outcome> {
    let (w, h) = (setup.size(8192, 40), setup.size(6144, 21));
    let (image, mut out) =
        (setup.random(w * h, |random| random.u16(..))?, setup.zeroed::<u16>(w * h)?);
    race!(
        setup,
        plane(w, h.div_ceil(kernels::STRIP)),
        0.0,
        [out],
        kernels::median_filter(w, h, &image, &mut out),
        |call| call.value(int(w)).value(int(h)).reads(&image).writes(&mut out),
        call.value(w).value(h).input(&image).output(&mut out)
    )
}

/// The input's rows are padded, and the output's are dense.
fn bilateral(setup: &mut Setup) -> Result<Outcome> {
    let shape @ [h, w] = [setup.size(2160, 12), setup.size(3840, 30)];
    let (radius, by_distance, by_tone, pitch) = (3i32, 0.125f32, 8.0f32, w + 64);
    let image = setup.random(h * pitch, |random| f16::from_f32(random.f32()))?;
    let (mut out, from, to) = (setup.stream.filled(h * w, f16::ZERO)?, [pitch, 1], [w, 1]);
    race!(
        setup,
        line(h * w, 256),
        2e-3,
        [out],
        kernels::bilateral(
            radius,
            by_distance,
            by_tone,
            image.view([h, pitch])?.slice(1, ..w)?,
            out.view_mut(shape)?
        ),
        |call| call
            .value(radius)
            .value(by_distance)
            .value(by_tone)
            .value(int(h))
            .value(int(w))
            .reads(&image)
            .value(from.map(int))
            .writes(&mut out)
            .value(to.map(int)),
        call.value(radius)
            .value(by_distance)
            .value(by_tone)
            .reads(&image)
            .axes(shape, from)
            .writes(&mut out)
            .axes(shape, to)
    )
}

fn wireworld(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, border) = (setup.size(8192, 40), setup.size(8192, 13), Border::Wrapped);
    let board = setup.random(w * h, |random| {
        pick(random, [Wire::Empty, Wire::Head, Wire::Tail, Wire::Copper])
    })?;
    let mut next = setup.stream.filled(w * h, Wire::Empty)?;
    race!(
        setup,
        plane(w, h),
        0.0,
        [next],
        kernels::wireworld(border, &board, next.as_2d(w)?),
        |call| call.value(border).reads(&board).writes(&mut next).value(int(w)).value(int(h)),
        call.value(border).input(&board).writes(&mut next).value(w).value(h)
    )
}
