//! Kernels for simulation, cryptography, machine learning, graphs, images and tables.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use glam::Vec3;
use half::f16;
use warpweft::approx;
use warpweft::prelude::*;

// ---- Simulation

/// A cell of an octree. Its children are neighbours in the array, and a leaf has none.
#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C, align(16))]
pub struct Octant {
    pub centre: Vec3,
    pub mass: f32,
    /// A body that is nearer than this along every axis must open the cell.
    pub reach: f32,
    pub first_child: u32,
    pub children: u32,
}

struct Stack<const N: usize> {
    items: [u32; N],
    len: usize,
}

impl<const N: usize> Stack<N> {
    fn new() -> Self {
        Stack { items: [0; N], len: 0 }
    }

    fn push(&mut self, item: u32) {
        self.items[self.len] = item;
        self.len += 1;
    }

    fn pop(&mut self) -> Option<u32> {
        self.len = self.len.checked_sub(1)?;
        Some(self.items[self.len])
    }
}

/// Finds each body's acceleration by walking an octree that is at most ten levels deep.
#[kernel(fp = "contract")]
pub fn barnes_hut(softening: f32, tree: &[Octant], bodies: &[Vec3], accelerations: Out<[f32; 3]>) {
    for (i, slot) in accelerations {
        let position = bodies[i];
        let mut acceleration = Vec3::ZERO;
        let mut pending = Stack::<72>::new();
        pending.push(0);
        while let Some(index) = pending.pop() {
            let cell = &tree[index as usize];
            let offset = cell.centre - position;
            if cell.children > 0 && offset.abs().max_element() < cell.reach {
                for child in cell.first_child..cell.first_child + cell.children {
                    pending.push(child);
                }
            } else {
                let inverse = approx::rsqrt(offset.length_squared() + softening);
                acceleration += offset * (cell.mass * inverse * inverse * inverse);
            }
        }
        *slot = acceleration.to_array();
    }
}

pub const WAVE_TILE: usize = 128;

/// A vector of the reciprocal lattice, with its weighted structure factor.
#[derive(Clone, Copy, DeviceData, Pod, Zeroable)]
#[repr(C)]
pub struct Wave {
    pub k: [f32; 3],
    pub real: f32,
    pub imaginary: f32,
}

#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C, align(16))]
pub struct Atom {
    pub position: [f32; 3],
    pub charge: f32,
}

/// Computes the long-range part of an Ewald sum's forces. The grid has a thread for each atom.
#[kernel(threads = WAVE_TILE, fp = "contract")]
pub fn ewald_forces(waves: &[Wave], atoms: &[Atom], forces: Out<[f32; 3]>) {
    let tile = shared!([Wave; WAVE_TILE]);
    let rank = thread::rank() as usize;
    let atom = atoms.get(thread::global_rank()).copied().unwrap_or_default();
    let [x, y, z] = atom.position;
    let mut field = [0.0f32; 3];
    for batch in waves.chunks(WAVE_TILE) {
        if let Some(&wave) = batch.get(rank) {
            tile[rank].set(wave);
        }
        block::sync();
        for j in 0..batch.len() {
            let Wave { k, real, imaginary } = tile[j].get();
            let (sin, cos) = (k[0] * x + k[1] * y + k[2] * z).sin_cos();
            let strength = sin * real - cos * imaginary;
            for axis in 0..3 {
                field[axis] += strength * k[axis];
            }
        }
        block::sync();
    }
    for (_, force) in forces {
        *force = field.map(|part| atom.charge * part);
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Matrix<const R: usize, const C: usize>(pub [[f32; C]; R]);

impl<const R: usize, const C: usize> Matrix<R, C> {
    fn from_fn(element: impl Fn(usize, usize) -> f32) -> Self {
        Matrix(from_fn(|r| from_fn(|c| element(r, c))))
    }

    pub fn diagonal(value: f32) -> Self {
        Self::from_fn(|r, c| if r == c { value } else { 0.0 })
    }

    fn transpose(self) -> Matrix<C, R> {
        Matrix::from_fn(|r, c| self.0[c][r])
    }
}

impl Matrix<2, 2> {
    fn inverse(self) -> Option<Self> {
        let [[a, b], [c, d]] = self.0;
        let determinant = a * d - b * c;
        (determinant.abs() > 1e-12).then(|| {
            let scale = 1.0 / determinant;
            Matrix([[d * scale, -b * scale], [-c * scale, a * scale]])
        })
    }
}

impl<const R: usize, const C: usize> Add for Matrix<R, C> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_fn(|r, c| self.0[r][c] + other.0[r][c])
    }
}

impl<const R: usize, const C: usize> Sub for Matrix<R, C> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|r, c| self.0[r][c] - other.0[r][c])
    }
}

impl<const R: usize, const K: usize, const C: usize> Mul<Matrix<K, C>> for Matrix<R, K> {
    type Output = Matrix<R, C>;

    fn mul(self, other: Matrix<K, C>) -> Matrix<R, C> {
        Matrix::from_fn(|r, c| (0..K).map(|k| self.0[r][k] * other.0[k][c]).sum())
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Motion {
    pub transition: Matrix<4, 4>,
    pub noise: Matrix<4, 4>,
    pub observation: Matrix<2, 4>,
    pub first_variance: f32,
}

/// A variance of zero means that the sensor missed the target.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Detection {
    pub x: f32,
    pub y: f32,
    pub variance: f32,
}

/// Runs a Kalman filter along each track. The detections have a row for each scan.
#[kernel(fp = "contract")]
pub fn kalman_tracks(motion: Motion, detections: View<Detection, 2>, states: Out<[f32; 4]>) {
    let Motion { transition: f, noise: q, observation: h, first_variance } = motion;
    let [scans, _] = detections.shape();
    for (track, slot) in states {
        let mut x = Matrix(slot.map(|part| [part]));
        let mut p = Matrix::<4, 4>::diagonal(first_variance);
        for scan in 0..scans {
            x = f * x;
            p = f * p * f.transpose() + q;
            let seen = detections[[scan, track]];
            if seen.variance == 0.0 {
                continue;
            }
            let cross = p * h.transpose();
            if let Some(inverse) = (h * cross + Matrix::diagonal(seen.variance)).inverse() {
                let gain = cross * inverse;
                x = x + gain * (Matrix([[seen.x], [seen.y]]) - h * x);
                p = p - gain * (h * p);
            }
        }
        *slot = x.0.map(|[part]| part);
    }
}

// ---- Cryptography

const LOW_44: u64 = (1 << 44) - 1;
const LOW_42: u64 = (1 << 42) - 1;

fn wide(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

/// The numbers have limbs of 44, 44 and 42 bits.
struct Poly1305 {
    r: [u64; 3],
    h: [u64; 3],
}

impl Poly1305 {
    fn limbs(low: u64, high: u64) -> [u64; 3] {
        [low & LOW_44, ((low >> 44) | (high << 20)) & LOW_44, high >> 24]
    }

    fn new(low: u64, high: u64) -> Self {
        Poly1305 { r: Self::limbs(low & 0x0FFF_FFFC_0FFF_FFFF, high & 0x0FFF_FFFC_0FFF_FFFC), h: [0; 3] }
    }

    fn absorb(&mut self, block: &[u8; 16], is_whole: bool) {
        let number = u128::from_le_bytes(*block);
        let m = Self::limbs(number as u64, (number >> 64) as u64);
        let [r0, r1, r2] = self.r;
        let (s1, s2) = (20 * r1, 20 * r2);
        let (h0, h1, h2) = (self.h[0] + m[0], self.h[1] + m[1], self.h[2] + (m[2] | (u64::from(is_whole) << 40)));
        let d0 = wide(h0, r0) + wide(h1, s2) + wide(h2, s1);
        let d1 = wide(h0, r1) + wide(h1, r0) + wide(h2, s2) + (d0 >> 44);
        let d2 = wide(h0, r2) + wide(h1, r1) + wide(h2, r0) + (d1 >> 44);
        let first = (d0 as u64 & LOW_44) + 5 * (d2 >> 42) as u64;
        self.h = [first & LOW_44, (d1 as u64 & LOW_44) + (first >> 44), d2 as u64 & LOW_42];
    }

    fn finish(self, pad: u128) -> u128 {
        let [h0, h1, h2] = self.h;
        // The sum is below twice the prime, and reaches the prime if adding five carries into bit 130.
        let excess = (h2 + ((h1 + ((h0 + 5) >> 44)) >> 44)) >> 42;
        let low = u128::from(h0 + 5 * excess) + (u128::from(h1) << 44);
        low.wrapping_add(u128::from(h2) << 88).wrapping_add(pad)
    }
}

/// Authenticates packets of any length, each with its own key.
#[kernel]
pub fn poly1305_tags(keys: &[[u64; 4]], offsets: &[u32], bytes: &[u8], tags: Out<[u64; 2]>) {
    for (i, slot) in tags {
        let key = keys[i];
        let (blocks, rest) = bytes[offsets[i] as usize..offsets[i + 1] as usize].as_chunks::<16>();
        let mut mac = Poly1305::new(key[0], key[1]);
        for block in blocks {
            mac.absorb(block, true);
        }
        if !rest.is_empty() {
            let mut last = [0; 16];
            last[..rest.len()].copy_from_slice(rest);
            last[rest.len()] = 1;
            mac.absorb(&last, false);
        }
        let tag = mac.finish(u128::from(key[2]) | (u128::from(key[3]) << 64));
        *slot = [tag as u64, (tag >> 64) as u64];
    }
}

pub const PERIODS: usize = 4;
const SHA1_START: [u32; 5] = [0x6745_2301, 0xEFCD_AB89, 0x98BA_DCFE, 0x1032_5476, 0xC3D2_E1F0];

fn sha1_compress(state: [u32; 5], mut w: [u32; 16]) -> [u32; 5] {
    let [mut a, mut b, mut c, mut d, mut e] = state;
    for t in 0..80 {
        if t >= 16 {
            w[t % 16] = (w[(t - 3) % 16] ^ w[(t - 8) % 16] ^ w[(t - 14) % 16] ^ w[t % 16]).rotate_left(1);
        }
        let (f, k) = match t {
            0..20 => ((b & c) | (!b & d), 0x5A82_7999),
            20..40 => (b ^ c ^ d, 0x6ED9_EBA1),
            40..60 => ((b & c) | (b & d) | (c & d), 0x8F1B_BCDC),
            _ => (b ^ c ^ d, 0xCA62_C1D6),
        };
        let next = a.rotate_left(5).wrapping_add(f).wrapping_add(e).wrapping_add(k).wrapping_add(w[t % 16]);
        (a, b, c, d, e) = (next, a, b.rotate_left(30), c, d);
    }
    let mixed = [a, b, c, d, e];
    from_fn(|i| state[i].wrapping_add(mixed[i]))
}

/// Hashes a short message that follows one whole block.
fn sha1_finish(state: [u32; 5], message: &[u32]) -> [u32; 5] {
    let mut block = [0; 16];
    block[..message.len()].copy_from_slice(message);
    block[message.len()] = 0x8000_0000;
    block[15] = 512 + 32 * message.len() as u32;
    sha1_compress(state, block)
}

/// Makes each account's six-digit passwords for the next few periods, as RFC 6238 defines them.
#[kernel]
pub fn totp_codes(first_period: u64, secrets: &[[u32; 5]], codes: Out<[u32; PERIODS]>) {
    for (account, codes) in codes {
        let secret = &secrets[account];
        let keyed = |pad: u32| sha1_compress(SHA1_START, from_fn(|i| secret.get(i).map_or(pad, |word| word ^ pad)));
        let (inner, outer) = (keyed(0x3636_3636), keyed(0x5C5C_5C5C));
        for (period, code) in (first_period..).zip(codes) {
            let digest = sha1_finish(outer, &sha1_finish(inner, &[(period >> 32) as u32, period as u32]));
            let offset = digest[4] as usize & 15;
            let pair = (u64::from(digest[offset / 4]) << 32) | u64::from(digest[offset / 4 + 1]);
            *code = ((pair >> (32 - 8 * (offset % 4))) as u32 & 0x7FFF_FFFF) % 1_000_000;
        }
    }
}

pub const LIMBS: usize = 8;

/// A modulus of the old base, with a factor and Shoup's quotient for that factor.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct OldModulus {
    pub value: u64,
    pub factor: u64,
    pub quotient: u64,
}

impl OldModulus {
    fn scale(&self, x: u64) -> u64 {
        let estimate = (wide(x, self.quotient) >> 64) as u64;
        let rest = x.wrapping_mul(self.factor).wrapping_sub(estimate.wrapping_mul(self.value));
        if rest >= self.value { rest - self.value } else { rest }
    }
}

/// A modulus of the new base, with Barrett's ratio and the weight of each old limb.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct NewModulus {
    pub value: u64,
    pub ratio: [u64; 2],
    pub weights: [u64; LIMBS],
}

impl NewModulus {
    fn reduce(&self, x: u128) -> u64 {
        let (low, high) = (x as u64, (x >> 64) as u64);
        let middle = (wide(low, self.ratio[0]) >> 64) + wide(low, self.ratio[1]) + wide(high, self.ratio[0]);
        let estimate = high.wrapping_mul(self.ratio[1]).wrapping_add((middle >> 64) as u64);
        let rest = low.wrapping_sub(estimate.wrapping_mul(self.value));
        if rest >= self.value { rest - self.value } else { rest }
    }
}

/// Moves polynomials from one residue number system to another. Each modulus has a row of coefficients.
#[kernel]
pub fn rns_convert(old: [OldModulus; LIMBS], new: &[NewModulus], input: &[u64], out: &[DeviceCell<u64>]) {
    let n = input.len() / LIMBS;
    for i in grid::indices(n) {
        let scaled: [u64; LIMBS] = from_fn(|limb| old[limb].scale(input[limb * n + i]));
        for (row, modulus) in new.iter().enumerate() {
            let sum = scaled.iter().zip(&modulus.weights).map(|(&y, &weight)| wide(y, weight)).sum();
            out[row * n + i].set(modulus.reduce(sum));
        }
    }
}

// ---- Machine learning

/// Normalises each group of an image's channels, and applies SiLU. A row is one group of one image.
#[kernel(threads = 512, fp = "contract")]
pub fn group_norm(groups: u32, pixels: u32, gamma: &[f32], beta: &[f32], input: &[f16], out: BlockRows<f16>) {
    let width = out.width();
    for (row, out) in out {
        let x = &input[row * width..(row + 1) * width];
        let own = out.columns().map(|i| x[i].to_f32()).fold([0.0f32; 2], |[sum, squares], x| [sum + x, squares + x * x]);
        let [sum, squares] = block::reduce(own, |a, b| [a[0] + b[0], a[1] + b[1]]);
        let mean = sum / width as f32;
        let scale = 1.0 / (squares / width as f32 - mean * mean + 1e-5).sqrt();
        let first_channel = (row as u32 % groups) * (width as u32 / pixels);
        for (i, slot) in out {
            let channel = (first_channel + i as u32 / pixels) as usize;
            let y = (x[i].to_f32() - mean) * scale * gamma[channel] + beta[channel];
            *slot = f16::from_f32(y / (1.0 + (-y).exp()));
        }
    }
}

pub const POINTS: usize = 4;

/// One level of a pyramid of features, and where its pixels start.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct FeatureMap {
    pub width: i32,
    pub height: i32,
    pub start: i32,
}

impl FeatureMap {
    fn pixel(&self, x: i32, y: i32) -> Option<usize> {
        let is_inside = (0..self.width).contains(&x) && (0..self.height).contains(&y);
        is_inside.then(|| (self.start + y * self.width + x) as usize)
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Sample {
    pub x: f32,
    pub y: f32,
    pub weight: f32,
}

/// This is the multi-scale attention of Deformable DETR. The values' axes are pixel, head and channel.
#[kernel(fp = "contract")]
pub fn deformable_attention(maps: &[FeatureMap], samples: &[[Sample; POINTS]], values: View<f32, 3>, out: OutView<f32, 3>) {
    let [_, heads, _] = out.shape();
    for ([query, head, channel], slot) in out {
        let mut total = 0.0;
        for (level, map) in maps.iter().enumerate() {
            let at = |x, y| map.pixel(x, y).map_or(0.0, |pixel| values[[pixel, head, channel]]);
            for sample in &samples[(query * heads + head) * maps.len() + level] {
                let (x, y) = (sample.x * map.width as f32 - 0.5, sample.y * map.height as f32 - 0.5);
                let (left, top) = (x.floor() as i32, y.floor() as i32);
                let (dx, dy) = (x - x.floor(), y - y.floor());
                let upper = (1.0 - dx) * at(left, top) + dx * at(left + 1, top);
                let lower = (1.0 - dx) * at(left, top + 1) + dx * at(left + 1, top + 1);
                total += sample.weight * ((1.0 - dy) * upper + dy * lower);
            }
        }
        *slot = total;
    }
}

pub const BEAMS: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    logit: f32,
    token: u32,
}

impl Candidate {
    const NONE: Self = Candidate { logit: f32::NEG_INFINITY, token: u32::MAX };

    fn beats(self, other: Self) -> bool {
        self.logit > other.logit || (self.logit == other.logit && self.token < other.token)
    }
}

/// Finds each hypothesis's likeliest next tokens, and adds their log probabilities to its score.
#[kernel(fp = "contract")]
pub fn beam_candidates(vocabulary: usize, logits: &[f32], priors: &[f32], scores: WarpRows<f32>, tokens: WarpRows<u32>) {
    for (row, (mut scores, mut tokens)) in (scores, tokens).zipped() {
        let logits = &logits[row * vocabulary..][..vocabulary];
        let mut best = [Candidate::NONE; BEAMS];
        let (mut peak, mut sum) = (f32::MIN, 0.0f32);
        for (token, &logit) in logits.iter().enumerate().skip(warp::lane() as usize).step_by(32) {
            let higher = peak.max(logit);
            sum = sum * (peak - higher).exp() + (logit - higher).exp();
            peak = higher;
            if logit > best[BEAMS - 1].logit {
                best[BEAMS - 1] = Candidate { logit, token: token as u32 };
                for k in (1..BEAMS).rev() {
                    if best[k].logit > best[k - 1].logit {
                        best.swap(k, k - 1);
                    }
                }
            }
        }
        let highest = warp::reduce(peak, f32::max);
        let log_total = highest + warp::reduce(sum * (peak - highest).exp(), |a, b| a + b).ln();
        for place in 0..BEAMS {
            let winner = warp::reduce(best[0], |a, b| if b.beats(a) { b } else { a });
            if winner.token == best[0].token {
                best.copy_within(1.., 0);
                best[BEAMS - 1] = Candidate::NONE;
            }
            if let (Some(score), Some(token)) = (scores.get_mut(place), tokens.get_mut(place)) {
                *score = priors[row] + (winner.logit - log_total);
                *token = winner.token;
            }
        }
    }
}

// ---- Graphs, images and tables

/// Takes one level of the backward pass of Brandes's algorithm for betweenness centrality.
#[kernel(fp = "contract")]
pub fn betweenness(
    frontier: &[u32],
    offsets: &[u32],
    neighbours: &[u32],
    depths: &[u32],
    paths: &[f64],
    dependencies: &[DeviceCell<f64>],
    centrality: &[DeviceCell<f64>],
) {
    let Some(&vertex) = frontier.get(thread::global_rank()) else { return };
    let v = vertex as usize;
    let next_depth = depths[v] + 1;
    let share: f64 = neighbours[offsets[v] as usize..offsets[v + 1] as usize]
        .iter()
        .map(|&w| w as usize)
        .filter(|&w| depths[w] == next_depth)
        .map(|w| (1.0 + dependencies[w].get()) / paths[w])
        .sum();
    let dependency = paths[v] * share;
    dependencies[v].set(dependency);
    centrality[v].set(centrality[v].get() + dependency);
}

pub const SIDE: usize = 16;
const SEARCH: usize = 4;
const HALO: usize = SEARCH + 1;
const SPAN: usize = SIDE + 2 * HALO;

/// Averages pixels whose surroundings look alike. The image's sides are multiples of the block's.
#[kernel(threads = [SIDE, SIDE], fp = "contract")]
pub fn non_local_means(sharpness: f32, image: &[f32], out: Out2d<f32>) {
    let tile = shared!([[f32; SPAN]; SPAN]);
    let (width, height) = (out.width(), out.height());
    let (tx, ty) = (thread::index().x as usize, thread::index().y as usize);
    for ((x, y), slot) in out {
        for i in (ty * SIDE + tx..SPAN * SPAN).step_by(SIDE * SIDE) {
            let column = (x - tx + i % SPAN).saturating_sub(HALO).min(width - 1);
            let row = (y - ty + i / SPAN).saturating_sub(HALO).min(height - 1);
            tile[i / SPAN][i % SPAN].set(image[row * width + column]);
        }
        block::sync();
        let own: [[f32; 3]; 3] = from_fn(|r| from_fn(|c| tile[ty + SEARCH + r][tx + SEARCH + c].get()));
        let (mut total, mut weights) = (0.0, 0.0);
        for dy in 0..=2 * SEARCH {
            for dx in 0..=2 * SEARCH {
                let mut distance = 0.0;
                for r in 0..3 {
                    for c in 0..3 {
                        distance += (own[r][c] - tile[ty + dy + r][tx + dx + c].get()).powi(2);
                    }
                }
                let weight = (-sharpness * distance).exp();
                total += weight * tile[ty + dy + 1][tx + dx + 1].get();
                weights += weight;
            }
        }
        *slot = total / weights;
        block::sync();
    }
}

const PRECISION: u32 = 12;
pub const REGISTERS: usize = 1 << PRECISION;

fn murmur_mix(key: u64) -> u64 {
    let mixed = [0xFF51_AFD7_ED55_8CCD, 0xC4CE_B9FE_1A85_EC53].iter().fold(key, |h, &factor| (h ^ (h >> 33)).wrapping_mul(factor));
    mixed ^ (mixed >> 33)
}

/// A column in Arrow's layout, where a clear bit marks a null.
struct Nullable<'a> {
    values: &'a [u64],
    validity: &'a [u8],
}

impl Nullable<'_> {
    fn get(&self, row: usize) -> Option<u64> {
        (self.validity[row / 8] & (1 << (row % 8)) != 0).then(|| self.values[row])
    }
}

/// Adds a column's values to a sketch that estimates how many of them are distinct.
#[kernel]
pub fn hyperloglog(values: &[u64], validity: &[u8], sketch: &[AtomicU32]) {
    let registers = shared!([AtomicU32; REGISTERS]);
    let own = || (thread::rank() as usize..REGISTERS).step_by(block::thread_count() as usize);
    own().for_each(|i| registers[i].store(0, Relaxed));
    block::sync();
    let column = Nullable { values, validity };
    for hash in grid::indices(values.len()).filter_map(|row| column.get(row)).map(murmur_mix) {
        let rank = ((hash << PRECISION) | (1 << (PRECISION - 1))).leading_zeros() + 1;
        registers[(hash >> (64 - PRECISION)) as usize].fetch_max(rank, Relaxed);
    }
    block::sync();
    for i in own() {
        let rank = registers[i].load(Relaxed);
        if rank > 0 {
            sketch[i].fetch_max(rank, Relaxed);
        }
    }
}
