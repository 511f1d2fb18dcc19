//! Numerical computing, machine learning and signal processing, with some cryptography, coding and graph work.

use std::array::from_fn;
use std::f32::consts::{PI, TAU};
use std::ops::{Add, Div, Mul, Sub};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use glam::{Vec2, Vec4};
use half::bf16;
use warpweft::prelude::*;

fn warp_sum(value: f32) -> f32 {
    warp::reduce(value, |a, b| a + b)
}

// ---- Simulation and numerical computing

const MAX_TERMS: usize = 64;

#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct Complex { pub re: f64, pub im: f64 }

impl Complex {
    /// The real part of the product with the other's conjugate.
    fn dot(self, other: Self) -> f64 { self.re * other.re + self.im * other.im }
    fn recip(self) -> Self { Complex { re: self.re, im: -self.im } * self.dot(self).recip() }
}

impl Add<f64> for Complex {
    type Output = Self;
    fn add(self, other: f64) -> Self { Complex { re: self.re + other, im: self.im } }
}

impl Add for Complex {
    type Output = Self;
    fn add(self, other: Self) -> Self { Complex { re: self.re + other.re, im: self.im + other.im } }
}

impl Sub for Complex {
    type Output = Self;
    fn sub(self, other: Self) -> Self { Complex { re: self.re - other.re, im: self.im - other.im } }
}

impl Mul<f64> for Complex {
    type Output = Self;
    fn mul(self, other: f64) -> Self { Complex { re: self.re * other, im: self.im * other } }
}

impl Mul for Complex {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Complex { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

impl Div for Complex {
    type Output = Self;
    fn div(self, other: Self) -> Self { self.mul(other.recip()) }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Droplet { pub radius: f64, pub index: Complex }

/// Sums Mie's series as Bohren and Huffman do. It gives each sphere's extinction, scattering and asymmetry.
#[kernel(fp = "contract")]
pub fn mie_scattering(wavenumber: f64, droplets: &[Droplet], efficiencies: Out<[f64; 3]>) {
    for (i, out) in efficiencies {
        let Droplet { radius, index } = droplets[i];
        let x = wavenumber * radius;
        let terms = ((x + 4.0 * x.cbrt() + 2.0) as usize).min(MAX_TERMS);
        let y = index * x;
        let (inverse_x, inverse_y, inverse_index) = (x.recip(), y.recip(), index.recip());

        // The logarithmic derivatives are stable only from the top down.
        let mut derivatives = [Complex::default(); MAX_TERMS];
        let mut derivative = Complex::default();
        for n in (1..terms.max(y.dot(y).sqrt() as usize) + 15).rev() {
            let ratio = inverse_y * (n + 1) as f64;
            derivative = ratio - (derivative + ratio).recip();
            if n <= terms {
                derivatives[n - 1] = derivative;
            }
        }

        let (sin, cos) = x.sin_cos();
        let (mut older, mut old) = (Complex { re: cos, im: sin }, Complex { re: sin, im: -cos });
        let (mut last_a, mut last_b) = (Complex::default(), Complex::default());
        let (mut extinction, mut scattering, mut asymmetry) = (0.0, 0.0, 0.0);
        for (k, &derivative) in derivatives[..terms].iter().enumerate() {
            let n = (k + 1) as f64;
            let xi = old * ((2.0 * n - 1.0) * inverse_x) - older;
            let coefficient = |factor: Complex| {
                let factor = factor + n * inverse_x;
                (factor * xi.re + -old.re) / (factor * xi - old)
            };
            let (a, b) = (coefficient(derivative * inverse_index), coefficient(derivative * index));
            extinction += (2.0 * n + 1.0) * (a.re + b.re);
            scattering += (2.0 * n + 1.0) * (a.dot(a) + b.dot(b));
            asymmetry += (2.0 * n + 1.0) / (n * (n + 1.0)) * a.dot(b) + (n * n - 1.0) / n * (last_a.dot(a) + last_b.dot(b));
            (older, old, last_a, last_b) = (old, xi, a, b);
        }
        let scale = 2.0 * inverse_x * inverse_x;
        *out = [scale * extinction, scale * scattering, 2.0 * asymmetry / scattering];
    }
}

const MAX_ORDER: usize = 6;

/// Gives the first control point that bears on `t`, and the B-splines of those that do, by Cox and de Boor's rule.
fn basis(knots: &[f32], degree: usize, t: f32) -> (usize, [f32; MAX_ORDER]) {
    let first = knots[degree + 1..knots.len() - degree - 1].partition_point(|&knot| knot <= t);
    let span = first + degree;
    let mut values = [0.0; MAX_ORDER];
    values[0] = 1.0;
    for j in 1..=degree {
        let mut carried = 0.0;
        for r in 0..j {
            let (left, right) = (t - knots[span + 1 + r - j], knots[span + 1 + r] - t);
            let share = values[r] / (left + right);
            values[r] = carried + right * share;
            carried = left * share;
        }
        values[j] = carried;
    }
    (first, values)
}

/// Evaluates a NURBS surface at scattered parameters. The control points are homogeneous.
#[kernel(fp = "contract")]
pub fn nurbs_surface(u_knots: &[f32], v_knots: &[f32], net: View<Vec4, 2>, parameters: &[[f32; 2]], points: Out<[f32; 3]>) {
    let [rows, columns] = net.shape();
    let (u_degree, v_degree) = (u_knots.len() - rows - 1, v_knots.len() - columns - 1);
    for (i, point) in points {
        let [u, v] = parameters[i];
        let (top, down) = basis(u_knots, u_degree, u);
        let (left, across) = basis(v_knots, v_degree, v);
        let mut sum = Vec4::ZERO;
        for (row, &weight) in down[..=u_degree].iter().enumerate() {
            let curve: Vec4 = (0..=v_degree).map(|column| net[[top + row, left + column]] * across[column]).sum();
            sum += curve * weight;
        }
        *point = (sum.truncate() / sum.w).to_array();
    }
}

pub const QR_THREADS: usize = 128;
const MAX_ROWS: usize = 64;
const MAX_COLUMNS: usize = 32;

/// Factors a batch of tall matrices of full rank, with a block for each. The layouts are those of LAPACK's `geqrf`.
#[kernel(fp = "contract", threads = QR_THREADS)]
pub fn householder_qr(rows: usize, matrices: &[f32], factors: BlockRows<f32>, taus: BlockRows<f32>) {
    let a = shared!([[f32; MAX_ROWS]; MAX_COLUMNS]);
    let (size, columns) = (factors.width(), taus.width());
    let (rank, lane) = (thread::rank() as usize, warp::lane() as usize);
    for (matrix, (factor, mut taus)) in (factors, taus).zipped() {
        for at in factor.columns() {
            a[at / rows][at % rows].set(matrices[matrix * size + at]);
        }
        block::sync();
        for k in 0..columns {
            let pivot = a[k][k].get();
            let squares = warp_sum((k + lane..rows).step_by(32).map(|i| a[k][i].get().powi(2)).sum());
            let beta = -squares.sqrt().copysign(pivot);
            let tau = (beta - pivot) / beta;
            block::sync();
            if let Some(slot) = taus.get_mut(k) {
                *slot = tau;
            }
            if (k..rows).contains(&rank) {
                a[k][rank].set(if rank == k { beta } else { a[k][rank].get() / (pivot - beta) });
            }
            block::sync();
            let reflector = |i: usize| if i == k { 1.0 } else { a[k][i].get() };
            for j in (k + 1 + rank / 32..columns).step_by(QR_THREADS / 32) {
                let own = (k + lane..rows).step_by(32);
                let along = tau * warp_sum(own.clone().map(|i| reflector(i) * a[j][i].get()).sum());
                for i in own {
                    a[j][i].set(a[j][i].get() - along * reflector(i));
                }
            }
            block::sync();
        }
        for (at, slot) in factor {
            *slot = a[at / rows][at % rows].get();
        }
        block::sync();
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Sponge { pub cells: u32, pub strength: f32 }

/// One step of the acoustic wave equation, to the order that the weights set. The new field replaces the previous one.
#[kernel(fp = "contract")]
pub fn seismic_wave(dt: f32, sponge: Sponge, weights: &[f32], speeds: &[f32], current: &[f32], previous: Out3d<f32>) {
    let (nx, ny, nz) = (previous.width(), previous.height(), previous.depth());
    let radius = weights.len() - 1;
    for ((x, y, z), field) in previous {
        let margin = x.min(nx - 1 - x).min(y.min(ny - 1 - y)).min(z.min(nz - 1 - z));
        if margin < radius {
            continue;
        }
        let at = (z * ny + y) * nx + x;
        let mut laplacian = 3.0 * weights[0] * current[at];
        for (r, weight) in weights.iter().enumerate().skip(1) {
            let pair = |stride: usize| current[at - r * stride] + current[at + r * stride];
            laplacian += weight * (pair(1) + pair(nx) + pair(nx * ny));
        }
        let damping = sponge.strength * ((sponge.cells as usize).saturating_sub(margin) as f32).powi(2);
        let reach = speeds[at] * dt;
        *field = (2.0 * current[at] - (1.0 - damping) * *field + reach * reach * laplacian) / (1.0 + damping);
    }
}

// ---- Machine learning, images and signals

/// The images and the filters are square. A group is four input channels.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Convolution { pub side: u32, pub out_side: u32, pub groups: u32, pub taps: u32, pub stride: u32, pub padding: u32 }

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Rescale { pub bias: i32, pub multiplier: i32, pub shift: u32, pub zero: i32 }

impl Rescale {
    fn apply(&self, sum: i32) -> u8 {
        let scaled = (i64::from(sum + self.bias) * i64::from(self.multiplier) + (1 << (self.shift - 1))) >> self.shift;
        (scaled as i32 + self.zero).clamp(0, 255) as u8
    }
}

/// A convolution layer in 8-bit integers, with the channels innermost. The output has a row for each pixel.
#[kernel(fp = "contract")]
pub fn quantised_conv(shape: Convolution, input: &[[i8; 4]], filters: &[[i8; 4]], rescales: &[Rescale], out: Out2d<u8>) {
    let Convolution { side, out_side, groups, taps, stride, padding } = shape;
    let (channels, groups) = (out.width(), groups as usize);
    for ((channel, pixel), slot) in out {
        let pixel = pixel as u32;
        let (image, row, column) = (pixel / out_side / out_side, pixel / out_side % out_side, pixel % out_side);
        let inside = |at: u32, tap: u32| (at * stride + tap).checked_sub(padding).filter(|&at| at < side);
        let mut sum = 0;
        for ky in 0..taps {
            let Some(y) = inside(row, ky) else { continue };
            for kx in 0..taps {
                let Some(x) = inside(column, kx) else { continue };
                let values = &input[((image * side + y) * side + x) as usize * groups..][..groups];
                let first = (ky * taps + kx) as usize * groups;
                for (group, value) in values.iter().enumerate() {
                    let weight = filters[(first + group) * channels + channel];
                    sum += value.iter().zip(weight).map(|(&a, b)| i32::from(a) * i32::from(b)).sum::<i32>();
                }
            }
        }
        *slot = rescales[channel].apply(sum);
    }
}

pub const LORA_THREADS: usize = 256;
const MAX_RANK: usize = 64;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Lora { pub rank: u32, pub scale: f32 }

/// Adds each token's own low-rank adapter to a layer's output. A token with a negative adapter has none.
#[kernel(fp = "contract", threads = LORA_THREADS)]
pub fn lora_update(
    lora: Lora,
    in_pairs: usize,
    adapters: &[i32],
    down: &[[bf16; 2]],
    up: &[[bf16; 2]],
    input: &[[bf16; 2]],
    output: BlockRows<[bf16; 2]>,
) {
    let (rank, scale) = (lora.rank as usize, lora.scale);
    let hidden = shared!([f32; MAX_RANK]);
    let widen = |pair: [bf16; 2]| Vec2::from(pair.map(bf16::to_f32));
    let (out_pairs, lane) = (output.width(), warp::lane() as usize);
    for (token, row) in output {
        let Ok(adapter) = usize::try_from(adapters[token]) else { continue };
        let x = &input[token * in_pairs..][..in_pairs];
        for r in (thread::rank() as usize / 32..rank).step_by(LORA_THREADS / 32) {
            let weights = &down[(adapter * rank + r) * in_pairs..][..in_pairs];
            let sum = warp_sum((lane..in_pairs).step_by(32).map(|i| widen(x[i]).dot(widen(weights[i]))).sum());
            if lane == 0 {
                hidden[r].set(scale * sum);
            }
        }
        block::sync();
        let weights = &up[adapter * rank * out_pairs..][..rank * out_pairs];
        for (column, pair) in row {
            let sum = (0..rank).fold(widen(*pair), |sum, r| sum + widen(weights[r * out_pairs + column]) * hidden[r].get());
            *pair = sum.to_array().map(bf16::from_f32);
        }
        block::sync();
    }
}

struct Frame<'a> { pixels: &'a [f32], width: i32, height: i32 }

impl Frame<'_> {
    fn at(&self, x: i32, y: i32) -> f32 {
        self.pixels[(y.clamp(0, self.height - 1) * self.width + x.clamp(0, self.width - 1)) as usize]
    }

    fn gradient(&self, x: i32, y: i32) -> Vec2 {
        0.5 * Vec2::new(self.at(x + 1, y) - self.at(x - 1, y), self.at(x, y + 1) - self.at(x, y - 1))
    }

    fn between(&self, x: i32, y: i32, part: Vec2) -> f32 {
        let along = |y| self.at(x, y) * (1.0 - part.x) + self.at(x + 1, y) * part.x;
        along(y) * (1.0 - part.y) + along(y + 1) * part.y
    }
}

/// Dense optical flow by Lucas and Kanade's iteration, on one level of a pyramid.
#[kernel(fp = "contract")]
pub fn lucas_kanade(radius: i32, iterations: u32, ridge: f32, before: &[f32], after: &[f32], flows: Out2d<[f32; 2]>) {
    let (width, height) = (flows.width() as i32, flows.height() as i32);
    let [before, after] = [before, after].map(|pixels| Frame { pixels, width, height });
    for ((x, y), out) in flows {
        let (x, y) = (x as i32, y as i32);
        let (mut xx, mut xy, mut yy) = (ridge, 0.0, ridge);
        for v in y - radius..=y + radius {
            for u in x - radius..=x + radius {
                let g = before.gradient(u, v);
                xx += g.x * g.x;
                xy += g.x * g.y;
                yy += g.y * g.y;
            }
        }
        let inverse = 1.0 / (xx * yy - xy * xy);
        let mut flow = Vec2::ZERO;
        for _ in 0..iterations {
            let (whole, part) = (flow.floor().as_ivec2(), flow - flow.floor());
            let mut error = Vec2::ZERO;
            for v in y - radius..=y + radius {
                for u in x - radius..=x + radius {
                    error += before.gradient(u, v) * (before.at(u, v) - after.between(u + whole.x, v + whole.y, part));
                }
            }
            flow += Vec2::new(yy * error.x - xy * error.y, xx * error.y - xy * error.x) * inverse;
        }
        *out = flow.to_array();
    }
}

/// Lengths are in millimetres, and both rates are for each millimetre that the sound travels.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Scan { pub origin: Vec2, pub spacing: Vec2, pub sample_rate: f32, pub carrier: f32, pub f_number: f32, pub samples: u32 }

/// Forms an ultrasound image from the demodulated echoes of plane waves, and adds up the waves' envelopes.
#[kernel(fp = "contract")]
pub fn delay_and_sum(scan: Scan, directions: &[Vec2], elements: &[f32], echoes: &[[i16; 2]], image: Out2d<f32>) {
    let samples = scan.samples as usize;
    for ((x, y), pixel) in image {
        let point = scan.origin + scan.spacing * Vec2::new(x as f32, y as f32);
        let narrowness = 2.0 * scan.f_number / point.y;
        let mut brightness = 0.0;
        for (wave, direction) in directions.iter().enumerate() {
            let (outward, mut sum) = (direction.dot(point), Vec2::ZERO);
            for (channel, element) in elements.iter().enumerate() {
                let aside = point.x - element;
                let off_axis = aside * narrowness;
                if off_axis.abs() >= 1.0 {
                    continue;
                }
                let path = outward + Vec2::new(aside, point.y).length();
                let position = path * scan.sample_rate;
                let trace = &echoes[(wave * elements.len() + channel) * samples..][..samples];
                let index = position as usize;
                if let Some(&[early, late]) = trace.get(index..index + 2) {
                    let [early, late] = [early, late].map(|echo| Vec2::from(echo.map(f32::from)));
                    let echo = early + (late - early) * (position - index as f32);
                    let window = 0.5 + 0.5 * (PI * off_axis).cos();
                    sum += Vec2::from_angle(TAU * scan.carrier * path).rotate(echo) * window;
                }
            }
            brightness += sum.length();
        }
        *pixel = brightness;
    }
}

// ---- Cryptography, coding and graphs

const SHA512_START: [u64; 8] = [
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
];
const SHA512_ROUNDS: [u64; 80] = [
    0x428a2f98d728ae22, 0x7137449123ef65cd, 0xb5c0fbcfec4d3b2f, 0xe9b5dba58189dbbc, 0x3956c25bf348b538,
    0x59f111f1b605d019, 0x923f82a4af194f9b, 0xab1c5ed5da6d8118, 0xd807aa98a3030242, 0x12835b0145706fbe,
    0x243185be4ee4b28c, 0x550c7dc3d5ffb4e2, 0x72be5d74f27b896f, 0x80deb1fe3b1696b1, 0x9bdc06a725c71235,
    0xc19bf174cf692694, 0xe49b69c19ef14ad2, 0xefbe4786384f25e3, 0x0fc19dc68b8cd5b5, 0x240ca1cc77ac9c65,
    0x2de92c6f592b0275, 0x4a7484aa6ea6e483, 0x5cb0a9dcbd41fbd4, 0x76f988da831153b5, 0x983e5152ee66dfab,
    0xa831c66d2db43210, 0xb00327c898fb213f, 0xbf597fc7beef0ee4, 0xc6e00bf33da88fc2, 0xd5a79147930aa725,
    0x06ca6351e003826f, 0x142929670a0e6e70, 0x27b70a8546d22ffc, 0x2e1b21385c26c926, 0x4d2c6dfc5ac42aed,
    0x53380d139d95b3df, 0x650a73548baf63de, 0x766a0abb3c77b2a8, 0x81c2c92e47edaee6, 0x92722c851482353b,
    0xa2bfe8a14cf10364, 0xa81a664bbc423001, 0xc24b8b70d0f89791, 0xc76c51a30654be30, 0xd192e819d6ef5218,
    0xd69906245565a910, 0xf40e35855771202a, 0x106aa07032bbd1b8, 0x19a4c116b8d2d0c8, 0x1e376c085141ab53,
    0x2748774cdf8eeb99, 0x34b0bcb5e19b48a8, 0x391c0cb3c5c95a63, 0x4ed8aa4ae3418acb, 0x5b9cca4f7763e373,
    0x682e6ff3d6b2b8a3, 0x748f82ee5defb2fc, 0x78a5636f43172f60, 0x84c87814a1f0ab72, 0x8cc702081a6439ec,
    0x90befffa23631e28, 0xa4506cebde82bde9, 0xbef9a3f7b2c67915, 0xc67178f2e372532b, 0xca273eceea26619c,
    0xd186b8c721c0c207, 0xeada7dd6cde0eb1e, 0xf57d4f7fee6ed178, 0x06f067aa72176fba, 0x0a637dc5a2c898a6,
    0x113f9804bef90dae, 0x1b710b35131c471b, 0x28db77f523047d84, 0x32caab7b40c72493, 0x3c9ebe0a15c9bebc,
    0x431d67c49c100d4c, 0x4cc5d4becb3e42b6, 0x597f299cfc657e2a, 0x5fcb6fab3ad6faec, 0x6c44198c4a475817,
];

fn sha512_compress(state: [u64; 8], mut w: [u64; 16]) -> [u64; 8] {
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = state;
    for (i, constant) in SHA512_ROUNDS.into_iter().enumerate() {
        if i >= 16 {
            let (x, y) = (w[(i + 1) % 16], w[(i + 14) % 16]);
            let s0 = x.rotate_right(1) ^ x.rotate_right(8) ^ (x >> 7);
            let s1 = y.rotate_right(19) ^ y.rotate_right(61) ^ (y >> 6);
            w[i % 16] = w[i % 16].wrapping_add(s0).wrapping_add(w[(i + 9) % 16]).wrapping_add(s1);
        }
        let s1 = e.rotate_right(14) ^ e.rotate_right(18) ^ e.rotate_right(41);
        let s0 = a.rotate_right(28) ^ a.rotate_right(34) ^ a.rotate_right(39);
        let t1 = h.wrapping_add(s1).wrapping_add((e & f) ^ (!e & g)).wrapping_add(constant).wrapping_add(w[i % 16]);
        let t2 = s0.wrapping_add((a & b) ^ (a & c) ^ (b & c));
        (a, b, c, d, e, f, g, h) = (t1.wrapping_add(t2), a, b, c, d.wrapping_add(t1), e, f, g);
    }
    let mixed = [a, b, c, d, e, f, g, h];
    from_fn(|i| state[i].wrapping_add(mixed[i]))
}

/// Makes a block that starts with these bytes, and is zero after them.
fn sha512_block(bytes: impl Iterator<Item = u8>) -> [u64; 16] {
    let mut block = [0; 16];
    for (at, byte) in bytes.enumerate() {
        block[at / 8] |= u64::from(byte) << (56 - at % 8 * 8);
    }
    block
}

/// Ends a hash that has taken a key's block, with a digest as the rest of its message.
fn sha512_finish(state: [u64; 8], digest: [u64; 8]) -> [u64; 8] {
    let mut block = [0; 16];
    block[..8].copy_from_slice(&digest);
    (block[8], block[15]) = (1 << 63, 8 * (128 + 64));
    sha512_compress(state, block)
}

/// Derives 64 bytes from each password by PBKDF2 with HMAC-SHA-512. A password has up to 128 bytes, and the salt up to 107.
#[kernel(fp = "contract")]
pub fn pbkdf2_sha512(iterations: u32, salt: &[u8], offsets: &[u32], passwords: &[u8], keys: Out<[u64; 8]>) {
    for (i, key) in keys {
        let password = sha512_block(passwords[offsets[i] as usize..offsets[i + 1] as usize].iter().copied());
        let keyed = |pad: u8| sha512_compress(SHA512_START, password.map(|word| word ^ u64::from_ne_bytes([pad; 8])));
        let (inner, outer) = (keyed(0x36), keyed(0x5c));
        let mut first = sha512_block(salt.iter().copied().chain([0, 0, 0, 1, 0x80]));
        first[15] = 8 * (128 + salt.len() as u64 + 4);
        let mut link = sha512_finish(outer, sha512_compress(inner, first));
        let mut sum = link;
        for _ in 1..iterations {
            link = sha512_finish(outer, sha512_finish(inner, link));
            sum.iter_mut().zip(link).for_each(|(sum, word)| *sum ^= word);
        }
        *key = sum;
    }
}

/// Makes the parity shards of an erasure code over GF(256). `powers` has the generator's 255 powers, and starts again.
#[kernel(fp = "contract", threads = 256)]
pub fn reed_solomon(shards: usize, logarithms: &[u8], powers: &[u8], matrix: &[u8], data: &[u32], parity: Out2d<u32>) {
    let (log, exp) = (shared!([u8; 256]), shared!([u8; 512]));
    let own = thread::rank() as usize;
    log[own].set(logarithms[own]);
    exp[own].set(powers[own]);
    exp[own + 256].set(powers[own + 256]);
    block::sync();
    let multiply = |a: u8, b: u8| match (a, b) {
        (0, _) | (_, 0) => 0,
        _ => exp[usize::from(log[usize::from(a)].get()) + usize::from(log[usize::from(b)].get())].get(),
    };
    let words = parity.width();
    for ((word, row), slot) in parity {
        *slot = matrix[row * shards..][..shards].iter().enumerate().fold(0, |sum, (shard, &factor)| {
            sum ^ u32::from_le_bytes(data[shard * words + word].to_le_bytes().map(|byte| multiply(factor, byte)))
        });
    }
}

pub const RANS_FLOOR: u32 = 1 << 16;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Share { pub start: u16, pub frequency: u16 }

/// Decodes interleaved rANS streams, with a thread for each. A stream is sound if it ends in the encoder's first state.
#[kernel(fp = "contract")]
pub fn rans_decode(
    precision: u32,
    symbols: &[u8],
    shares: &[Share],
    offsets: &[u32],
    words: &[u16],
    decoded: &[DeviceCell<u8>],
    sound: Out<u8>,
) {
    let streams = sound.len();
    for (stream, sound) in sound {
        let mut input = words[offsets[stream] as usize..offsets[stream + 1] as usize].iter();
        let mut read = || input.next().map_or(0, |&word| u32::from(word));
        let mut state = read() << 16 | read();
        for byte in decoded.iter().skip(stream).step_by(streams) {
            let slot = state & ((1 << precision) - 1);
            let symbol = symbols[slot as usize];
            let Share { start, frequency } = shares[usize::from(symbol)];
            state = u32::from(frequency) * (state >> precision) + slot - u32::from(start);
            if state < RANS_FLOOR {
                state = state << 16 | read();
            }
            byte.set(symbol);
        }
        *sound = u8::from(state == RANS_FLOOR && input.next().is_none());
    }
}

pub const LOUVAIN_THREADS: usize = 128;
const SLOTS: usize = 256;
const EMPTY: u32 = u32::MAX;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Edge { pub to: u32, pub weight: u32 }

/// Finds the community that gains the most modularity from each vertex, or the first of several. A warp adds up the
/// weight to each community in a hash table, so a vertex has fewer than `SLOTS / 2` edges.
#[kernel(fp = "contract", threads = LOUVAIN_THREADS)]
pub fn louvain_moves(total: u32, offsets: &[u32], edges: &[Edge], communities: &[u32], volumes: &[u32], moves: WarpRows<u32>) {
    let (warp_index, lane) = (thread::rank() as usize / 32, warp::lane() as usize);
    let keys = &shared!([[AtomicU32; SLOTS]; LOUVAIN_THREADS / 32])[warp_index];
    let sums = &shared!([[AtomicU32; SLOTS]; LOUVAIN_THREADS / 32])[warp_index];
    for (vertex, mut choice) in moves {
        let (own, edges) = (communities[vertex], &edges[offsets[vertex] as usize..offsets[vertex + 1] as usize]);
        let size = (2 * edges.len() + 2).next_power_of_two();
        for slot in (lane..size).step_by(32) {
            keys[slot].store(EMPTY, Relaxed);
            sums[slot].store(0, Relaxed);
        }
        warp::sync();
        let add = |community: u32, weight: u32| {
            let mut slot = (community.wrapping_mul(0x9e37_79b9) >> 16) as usize & (size - 1);
            while keys[slot].compare_exchange(EMPTY, community, Relaxed, Relaxed).is_err_and(|key| key != community) {
                slot = (slot + 1) & (size - 1);
            }
            sums[slot].fetch_add(weight, Relaxed);
        };
        if lane == 0 {
            add(own, 0);
        }
        let mut strength = 0;
        for edge in edges.iter().skip(lane).step_by(32) {
            strength += edge.weight;
            if edge.to as usize != vertex {
                add(communities[edge.to as usize], edge.weight);
            }
        }
        let strength = warp::reduce(strength, |a, b| a + b);
        warp::sync();
        let (mut best, mut target) = (i64::MIN, EMPTY);
        for slot in (lane..size).step_by(32) {
            let community = keys[slot].load(Relaxed);
            if community == EMPTY {
                continue;
            }
            let others = volumes[community as usize] - if community == own { strength } else { 0 };
            let gain = i64::from(total) * i64::from(sums[slot].load(Relaxed)) - i64::from(strength) * i64::from(others);
            if gain > best || (gain == best && community < target) {
                (best, target) = (gain, community);
            }
        }
        let is_best = best == warp::reduce(best, i64::max);
        choice.fill(warp::reduce(if is_best { target } else { EMPTY }, u32::min));
        warp::sync();
    }
}
