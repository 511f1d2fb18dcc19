//! Kernels for fluids, magnets, inference, hashing, numerics, vision, joins and geometry.
//! Each has a twin of the same name in `twins.cu`. Do not tune them: tune the compiler.

use std::array::from_fn;
use std::f32::consts::PI;
use std::mem::swap;
use std::num::NonZeroU32;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use glam::{Vec3, vec3};
use half::{bf16, f16};
use warpweft::prelude::*;

// ---- Simulation

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Droplet {
    pub position: Vec3,
    pub mass: f32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Fluid {
    pub side: i32,
    pub rest_density: f32,
    pub stiffness: f32,
}

/// Sums the density around each particle, and applies Tait's equation of state.
/// The particles are sorted into cells, whose width is the smoothing length and the unit of distance.
#[kernel(fp = "contract")]
pub fn sph_density(fluid: Fluid, starts: &[u32], drops: &[Droplet], densities: Out<f32>, pressures: Out<f32>) {
    for (i, (density, pressure)) in (densities, pressures).zipped() {
        let here = drops[i].position;
        let (home, mut sum) = (here.as_ivec3(), 0.0);
        for dz in -1..=1 {
            for dy in -1..=1 {
                for dx in -1..=1 {
                    let (x, y, z) = (home.x + dx, home.y + dy, home.z + dz);
                    if [x, y, z].iter().any(|&c| c < 0 || c >= fluid.side) {
                        continue;
                    }
                    let cell = ((z * fluid.side + y) * fluid.side + x) as usize;
                    for other in &drops[starts[cell] as usize..starts[cell + 1] as usize] {
                        let overlap = 1.0 - here.distance_squared(other.position);
                        if overlap > 0.0 {
                            sum += other.mass * overlap * overlap * overlap;
                        }
                    }
                }
            }
        }
        *density = sum * (315.0 / (64.0 * PI));
        *pressure = fluid.stiffness * ((*density / fluid.rest_density).powi(7) - 1.0);
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(i8)]
pub enum Spin {
    Down = -1,
    Up = 1,
}

impl Spin {
    fn flipped(self) -> Spin {
        match self {
            Spin::Down => Spin::Up,
            Spin::Up => Spin::Down,
        }
    }
}

/// This is the finaliser of MurmurHash3.
pub fn scramble(mut x: u32) -> u32 {
    x = (x ^ x >> 16).wrapping_mul(0x85EB_CA6B);
    x = (x ^ x >> 13).wrapping_mul(0xC2B2_AE35);
    x ^ x >> 16
}

/// Offers a Metropolis flip to each black site of a periodic chessboard, whose colours are stored apart.
/// The odds are those of a flip that raises the energy by one step or by two.
#[kernel(fp = "contract")]
pub fn ising_sweep(seed: u32, odds: [u32; 2], white: &[Spin], black: Out2d<Spin>) {
    let (width, height) = (black.width(), black.height());
    let before = |i: usize, len: usize| i.checked_sub(1).unwrap_or(len - 1);
    let after = |i: usize, len: usize| if i + 1 == len { 0 } else { i + 1 };
    for ((x, y), spin) in black {
        let beside = if y % 2 == 0 { before(x, width) } else { after(x, width) };
        let neighbours = [(x, y), (beside, y), (x, before(y, height)), (x, after(y, height))];
        let field: i32 = neighbours.into_iter().map(|(x, y)| white[y * width + x] as i32).sum();
        let draw = scramble(seed ^ (y * width + x) as u32);
        let accepted = match field * *spin as i32 {
            ..=0 => true,
            2 => draw < odds[0],
            _ => draw < odds[1],
        };
        if accepted {
            *spin = spin.flipped();
        }
    }
}

// ---- Inference

pub const MODES: usize = 16;

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Gates {
    pub write: [bf16; MODES],
    pub read: [bf16; MODES],
}

/// Each thread runs one channel of a Mamba layer along a sequence. The axes are sequence, token and channel.
#[kernel(fp = "contract", max_threads = 128)]
pub fn selective_scan(tokens: usize, rates: &[[f32; MODES]], gates: View<Gates, 2>, inputs: View<bf16, 3>, steps: View<bf16, 3>, out: &[DeviceCell<bf16>]) {
    let (channel, sequence, channels) = (thread::global_index().x as usize, block::index().y as usize, rates.len());
    let Some(&rates) = rates.get(channel) else { return };
    let mut state = [0.0f32; MODES];
    for token in 0..tokens {
        let at = [sequence, token, channel];
        let (input, step, Gates { write, read }) = (inputs[at].to_f32(), steps[at].to_f32(), gates[[sequence, token]]);
        for ((mode, rate), gate) in state.iter_mut().zip(rates).zip(write) {
            *mode = (step * rate).exp() * *mode + step * input * gate.to_f32();
        }
        let result = state.iter().zip(read).fold(input, |sum, (mode, gate)| sum + mode * gate.to_f32());
        out[(sequence * tokens + token) * channels + channel].set(bf16::from_f32(result));
    }
}

/// Each block smooths a row of activations, and scales it so that its largest fills a signed byte.
#[kernel(fp = "contract", threads = 256)]
pub fn quantise_rows(smoothing: &[f32], activations: &[f16], codes: BlockRows<i8>, scales: BlockRows<f32>) {
    let width = codes.width();
    for (row, (codes, mut scale_slot)) in (codes, scales).zipped() {
        let values = &activations[row * width..(row + 1) * width];
        let smoothed = |column: usize| values[column].to_f32() * smoothing[column];
        let own = codes.columns().map(|column| smoothed(column).abs()).fold(1e-6, f32::max);
        let largest = block::reduce(own, f32::max);
        scale_slot.fill(largest / 127.0);
        let gain = 127.0 / largest;
        for (column, code) in codes {
            *code = (smoothed(column) * gain).round_ties_even().clamp(-127.0, 127.0) as i8;
        }
    }
}

// ---- Cryptography

pub const PRIME: u32 = (1 << 31) - 1;

/// This is a number modulo the Mersenne prime of 31 bits.
#[derive(Clone, Copy, DeviceData)]
#[repr(transparent)]
pub struct M31(pub u32);

impl Add for M31 {
    type Output = M31;
    fn add(self, other: M31) -> M31 {
        let sum = self.0 + other.0;
        M31(sum.min(sum.wrapping_sub(PRIME)))
    }
}

impl AddAssign for M31 {
    fn add_assign(&mut self, other: M31) {
        *self = *self + other;
    }
}

impl Mul for M31 {
    type Output = M31;
    fn mul(self, other: M31) -> M31 {
        let product = u64::from(self.0) * u64::from(other.0);
        M31(product as u32 & PRIME) + M31((product >> 31) as u32)
    }
}

fn fifth_power<T: Copy + Mul<Output = T>>(x: T) -> T {
    let square = x * x;
    square * square * x
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Poseidon {
    pub opening: [[M31; 16]; 4],
    pub middle: [M31; 14],
    pub closing: [[M31; 16]; 4],
    pub diagonal: [M31; 16],
}

struct Sponge([M31; 16]);

impl Sponge {
    fn diffuse(&mut self) {
        for four in self.0.chunks_exact_mut(4) {
            let old = [four[0], four[1], four[2], four[3]];
            let total = old[0] + old[1] + old[2] + old[3];
            for i in 0..4 {
                four[i] = total + old[i] + old[(i + 1) % 4] + old[(i + 1) % 4];
            }
        }
        let columns: [M31; 4] = from_fn(|i| self.0.iter().skip(i).step_by(4).fold(M31(0), |sum, &x| sum + x));
        for (i, x) in self.0.iter_mut().enumerate() {
            *x += columns[i % 4];
        }
    }

    fn full_round(&mut self, constants: &[M31; 16]) {
        self.0 = from_fn(|i| fifth_power(self.0[i] + constants[i]));
        self.diffuse();
    }

    fn partial_round(&mut self, constant: M31, diagonal: &[M31; 16]) {
        self.0[0] = fifth_power(self.0[0] + constant);
        let total = self.0.into_iter().fold(M31(0), M31::add);
        self.0.iter_mut().zip(diagonal).for_each(|(x, &weight)| *x = *x * weight + total);
    }
}

/// Each thread hashes two nodes of a Merkle tree into their parent, with the Poseidon2 permutation.
#[kernel(fp = "contract")]
pub fn poseidon_layer(constants: &Poseidon, children: &[[M31; 8]], parents: Out<[M31; 8]>) {
    for (i, parent) in parents {
        let (left, right) = (children[2 * i], children[2 * i + 1]);
        let mut sponge = Sponge(from_fn(|k| if k < 8 { left[k] } else { right[k - 8] }));
        sponge.diffuse();
        for round in &constants.opening {
            sponge.full_round(round);
        }
        for &constant in &constants.middle {
            sponge.partial_round(constant, &constants.diagonal);
        }
        for round in &constants.closing {
            sponge.full_round(round);
        }
        *parent = from_fn(|k| sponge.0[k] + left[k]);
    }
}

struct Sip([u64; 4]);

impl Sip {
    fn rounds(&mut self, count: usize) {
        let [a, b, c, d] = &mut self.0;
        for _ in 0..count {
            *a = a.wrapping_add(*b);
            *b = b.rotate_left(13) ^ *a;
            *a = a.rotate_left(32);
            *c = c.wrapping_add(*d);
            *d = d.rotate_left(16) ^ *c;
            *a = a.wrapping_add(*d);
            *d = d.rotate_left(21) ^ *a;
            *c = c.wrapping_add(*b);
            *b = b.rotate_left(17) ^ *c;
            *c = c.rotate_left(32);
        }
    }

    fn absorb(&mut self, word: u64) {
        self.0[3] ^= word;
        self.rounds(2);
        self.0[0] ^= word;
    }
}

/// Each thread gives the SipHash-2-4 tag of one record. The last record may be short.
#[kernel(fp = "contract")]
pub fn siphash_records(key: [u64; 2], length: usize, bytes: &[u8], tags: Out<u64>) {
    let [k0, k1] = key;
    for (i, tag) in tags {
        let record = bytes.chunks(length).nth(i).unwrap_or_default();
        let mut sip = Sip([k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d, k0 ^ 0x6c7967656e657261, k1 ^ 0x7465646279746573]);
        let (words, tail) = record.as_chunks::<8>();
        for &word in words {
            sip.absorb(u64::from_le_bytes(word));
        }
        let last = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        sip.absorb(last | (record.len() as u64) << 56);
        sip.0[2] ^= 0xff;
        sip.rounds(4);
        *tag = sip.0.iter().fold(0, |all, word| all ^ word);
    }
}

// ---- Numerics

#[derive(Clone, Copy, DeviceData, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Complex {
    pub re: f32,
    pub im: f32,
}

impl Complex {
    const ONE: Complex = Complex { re: 1.0, im: 0.0 };

    fn norm(self) -> f32 {
        self.re * self.re + self.im * self.im
    }
}

impl Add for Complex {
    type Output = Complex;
    fn add(self, other: Complex) -> Complex {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Complex {
    type Output = Complex;
    fn sub(self, other: Complex) -> Complex {
        Complex { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for Complex {
    type Output = Complex;
    fn mul(self, other: Complex) -> Complex {
        Complex { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

impl Div for Complex {
    type Output = Complex;
    fn div(self, other: Complex) -> Complex {
        let scale = other.norm().recip();
        self * Complex { re: other.re * scale, im: -other.im * scale }
    }
}

pub const DEGREE: usize = 6;

/// Each thread finds all the roots of a monic polynomial, whose other coefficients start with the constant term.
#[kernel(fp = "contract")]
pub fn durand_kerner(guesses: [Complex; DEGREE], polynomials: &[[Complex; DEGREE]], out: Out<[Complex; DEGREE]>) {
    for (index, slot) in out {
        let (coefficients, mut roots) = (polynomials[index], guesses);
        let (mut movement, mut passes) = (f32::INFINITY, 0);
        while movement > 1e-10 && passes < 40 {
            (movement, passes) = (0.0, passes + 1);
            for i in 0..DEGREE {
                let z = roots[i];
                let value = coefficients.iter().rev().fold(Complex::ONE, |sum, &c| sum * z + c);
                let spread = (0..DEGREE).filter(|&j| j != i).fold(Complex::ONE, |product, j| product * (z - roots[j]));
                let correction = value / spread;
                roots[i] = z - correction;
                movement += correction.norm();
            }
        }
        *slot = roots;
    }
}

// ---- Image and signal processing

pub const POINTS: usize = 512;

/// Each block transforms rows of samples by Stockham's form of the FFT, which needs no reordering.
#[kernel(fp = "contract", threads = POINTS / 2)]
pub fn stockham_fft(twiddles: &[Complex], samples: &[Complex], spectra: BlockRows<Complex>) {
    let (mut from, mut to) = (shared!([Complex; POINTS]), shared!([Complex; POINTS]));
    let t = thread::rank() as usize;
    for (row, spectrum) in spectra {
        for i in [t, t + POINTS / 2] {
            from[i].set(samples[row * POINTS + i]);
        }
        block::sync();
        for span in (0..POINTS.ilog2()).map(|stage| 1 << stage) {
            let k = t % span;
            let (even, odd) = (from[t].get(), from[t + POINTS / 2].get() * twiddles[k * (POINTS / 2 / span)]);
            to[2 * t - k].set(even + odd);
            to[2 * t - k + span].set(even - odd);
            block::sync();
            swap(&mut from, &mut to);
        }
        for (i, slot) in spectrum {
            *slot = from[i].get();
        }
        block::sync();
    }
}

/// Finds the shift at which a window of the right image differs least from the left one. The border gets zero.
#[kernel(fp = "contract")]
pub fn stereo_match(radius: usize, furthest: usize, left: &[u8], right: &[u8], disparities: Out2d<u8>) {
    let (width, height, side) = (disparities.width(), disparities.height(), 2 * radius + 1);
    for ((x, y), slot) in disparities {
        if x < radius || y < radius || x + radius >= width || y + radius >= height {
            *slot = 0;
            continue;
        }
        let cost = |&shift: &usize| -> u32 {
            let row_cost = |row: usize| {
                let start = row * width + x - radius;
                let pairs = left[start..].iter().zip(&right[start - shift..]).take(side);
                pairs.map(|(a, &b)| u32::from(a.abs_diff(b))).sum::<u32>()
            };
            (y - radius..=y + radius).map(row_cost).sum()
        };
        *slot = (0..=furthest.min(x - radius)).min_by_key(cost).unwrap_or(0) as u8;
    }
}

// ---- Data processing

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(8))]
pub struct Entry {
    pub key: Option<NonZeroU32>,
    pub value: u32,
}

/// Probes linearly. The table's length is a power of two, and some of its entries are empty.
fn look_up(table: &[Entry], key: NonZeroU32) -> Option<u32> {
    let mask = table.len() - 1;
    let mut at = scramble(key.get()) as usize & mask;
    while let Entry { key: Some(found), value } = table[at] {
        if found == key {
            return Some(value);
        }
        at = (at + 1) & mask;
    }
    None
}

/// Joins a column of keys, which may be null, to a hash table. A row with no match takes the fallback, if there is one.
#[kernel(fp = "contract")]
pub fn hash_join(fallback: Option<u32>, table: &[Entry], keys: &[Option<NonZeroU32>], joined: Out<u32>) {
    for (i, slot) in joined {
        if let Some(value) = keys[i].and_then(|key| look_up(table, key)).or(fallback) {
            *slot = value;
        }
    }
}

// ---- Geometry

#[derive(Clone, Copy, DeviceData)]
#[repr(C, u32)]
pub enum Shape {
    Sphere { centre: Vec3, radius: f32 },
    Cuboid { centre: Vec3, reach: Vec3 },
    Union,
    Difference,
    Blend { width: f32 },
}

#[derive(Default)]
struct Stack {
    items: [f32; 8],
    len: usize,
}

impl Stack {
    fn push(&mut self, item: f32) {
        self.items[self.len] = item;
        self.len += 1;
    }

    fn pop(&mut self) -> f32 {
        self.len -= 1;
        self.items[self.len]
    }

    fn combine(&mut self, operation: impl Fn(f32, f32) -> f32) {
        let (second, first) = (self.pop(), self.pop());
        self.push(operation(first, second));
    }
}

/// Gives each voxel's signed distance from a solid, which a program in postfix order builds from simple shapes.
#[kernel(fp = "contract")]
pub fn csg_distance(spacing: f32, program: &[Shape], field: Out3d<f32>) {
    for ((x, y, z), slot) in field {
        let (point, mut stack) = (vec3(x as f32, y as f32, z as f32) * spacing, Stack::default());
        for shape in program {
            match *shape {
                Shape::Sphere { centre, radius } => stack.push(point.distance(centre) - radius),
                Shape::Cuboid { centre, reach } => {
                    let gaps = ((point - centre).abs() - reach).to_array();
                    let outside = Vec3::from(gaps.map(|gap| gap.max(0.0))).length();
                    stack.push(outside + gaps[0].max(gaps[1]).max(gaps[2]).min(0.0));
                }
                Shape::Union => stack.combine(f32::min),
                Shape::Difference => stack.combine(|a, b| a.max(-b)),
                Shape::Blend { width } => stack.combine(|a, b| {
                    let closeness = (width - (a - b).abs()).max(0.0) / width;
                    a.min(b) - 0.25 * width * closeness * closeness
                }),
            }
        }
        *slot = stack.pop();
    }
}

pub const SAMPLERS: usize = 256;
const SHARE: usize = 8;
pub const CLOUD: usize = SAMPLERS * SHARE;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    distance: f32,
    index: u32,
}

impl Candidate {
    const NONE: Candidate = Candidate { distance: -1.0, index: 0 };

    /// The lower index wins a tie.
    fn further(self, other: Candidate) -> Candidate {
        let wins = other.distance > self.distance || (other.distance == self.distance && other.index < self.index);
        if wins { other } else { self }
    }
}

/// Each block thins a cloud of points, by always picking the one that is furthest from those picked so far.
#[kernel(fp = "contract", threads = SAMPLERS)]
pub fn farthest_points(count: usize, points: &[Vec3], picks: &[DeviceCell<u32>]) {
    let (mut leaders, mut spare) = (shared!([Candidate; SAMPLERS / 32]), shared!([Candidate; SAMPLERS / 32]));
    let (t, cloud) = (thread::rank() as usize, block::index().x as usize);
    let points = &points[cloud * CLOUD..][..CLOUD];
    let mut own: [(Vec3, f32); SHARE] = from_fn(|k| (points[k * SAMPLERS + t], f32::INFINITY));
    let mut latest = 0;
    for pick in &picks[cloud * count..][..count] {
        let (anchor, mut best) = (points[latest as usize], Candidate::NONE);
        for (k, (point, nearest)) in own.iter_mut().enumerate() {
            *nearest = nearest.min(point.distance_squared(anchor));
            best = best.further(Candidate { distance: *nearest, index: (k * SAMPLERS + t) as u32 });
        }
        for bit in (0..5).rev() {
            best = best.further(warp::shuffle_xor(best, 1 << bit));
        }
        if warp::lane() == 0 {
            leaders[t / 32].set(best);
        }
        block::sync();
        latest = (0..SAMPLERS / 32).map(|w| leaders[w].get()).fold(Candidate::NONE, Candidate::further).index;
        if t == 0 {
            pick.set(latest);
        }
        swap(&mut leaders, &mut spare);
    }
}
