//! Simulation, cryptography, machine learning, and work on images, signals and tables, much of it after well-known
//! suites and libraries.

use std::f32::consts::TAU;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use glam::Vec3;
use half::bf16;
use warpweft::prelude::*;

// ---- Simulation

/// Half a sweep of successive over-relaxation for Poisson's equation. Each thread updates one inner cell of one colour.
#[kernel(fp = "contract")]
pub fn red_black_sor(colour: usize, omega: f32, width: usize, height: usize, source: &[f32], field: &[DeviceCell<f32>]) {
    let index = thread::global_index();
    let y = index.y + 1;
    let x = 2 * index.x + 1 + (y + colour) % 2;
    if x >= width - 1 || y >= height - 1 {
        return;
    }
    let at = y * width + x;
    let neighbours = field[at - 1].get() + field[at + 1].get() + field[at - width].get() + field[at + width].get();
    let old = field[at].get();
    field[at].set(old + omega * (0.25 * (neighbours - source[at]) - old));
}

pub const FACES: usize = 4;
pub const WALL: i32 = -1;
pub const FAR_FIELD: i32 = -2;
const GAMMA: f32 = 1.4;
const SMOOTHING: f32 = 0.2;

#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct Conserved { pub density: f32, pub momentum: Vec3, pub energy: f32 }

impl Conserved {
    fn add_scaled(&mut self, scale: f32, other: Conserved) {
        self.density += scale * other.density;
        self.momentum += scale * other.momentum;
        self.energy += scale * other.energy;
    }
}

struct Gas { state: Conserved, velocity: Vec3, pressure: f32, wave_speed: f32 }

impl Gas {
    fn new(state: Conserved) -> Gas {
        let velocity = state.momentum * state.density.recip();
        let pressure = (GAMMA - 1.0) * (state.energy - 0.5 * state.density * velocity.length_squared());
        Gas { state, velocity, pressure, wave_speed: velocity.length() + (GAMMA * pressure / state.density).sqrt() }
    }

    fn flux(&self, normal: Vec3) -> Conserved {
        let through = self.velocity.dot(normal);
        Conserved {
            density: self.state.density * through,
            momentum: self.state.momentum * through + normal * self.pressure,
            energy: (self.state.energy + self.pressure) * through,
        }
    }
}

/// Sums the fluxes of Euler's equations through the faces of each tetrahedron, as Rodinia's CFD solver does. The
/// neighbours and the normals have a plane for each face.
#[kernel(fp = "contract")]
pub fn unstructured_flux(far_field: Conserved, neighbours: &[i32], normals: &[Vec3], states: &[Conserved], fluxes: Out<[f32; 5]>) {
    let cells = fluxes.len();
    for (i, out) in fluxes {
        let own = Gas::new(states[i]);
        let mut total = Conserved::default();
        for face in 0..FACES {
            let normal = normals[face * cells + i];
            match neighbours[face * cells + i] {
                WALL => total.momentum += normal * own.pressure,
                FAR_FIELD => {
                    total.add_scaled(0.5, own.flux(normal));
                    total.add_scaled(0.5, Gas::new(far_field).flux(normal));
                }
                neighbour => {
                    let other = Gas::new(states[neighbour as usize]);
                    let viscosity = 0.5 * SMOOTHING * normal.length() * (own.wave_speed + other.wave_speed);
                    total.add_scaled(-viscosity, own.state);
                    total.add_scaled(viscosity, other.state);
                    total.add_scaled(0.5, own.flux(normal));
                    total.add_scaled(0.5, other.flux(normal));
                }
            }
        }
        *out = [total.density, total.momentum.x, total.momentum.y, total.momentum.z, total.energy];
    }
}

const MAX_LEVELS: usize = 64;

/// Mixes a tracer along each column of an ocean model, implicitly, by Thomas's algorithm. The arrays have a plane for
/// each level, and a diffusivity is that of the level's lower face.
#[kernel(fp = "contract")]
pub fn vertical_diffusion(dt: f64, columns: usize, thickness: &[f64], diffusivity: &[f64], tracer: &[DeviceCell<f64>]) {
    let levels = thickness.len();
    for column in grid::indices(columns) {
        let (mut upper, mut right) = ([0.0; MAX_LEVELS], [0.0; MAX_LEVELS]);
        let (mut above, mut last_upper, mut last_right) = (0.0, 0.0, 0.0);
        for k in 0..levels {
            let at = k * columns + column;
            let below = if k + 1 < levels { 2.0 * dt * diffusivity[at] / (thickness[k] + thickness[k + 1]) } else { 0.0 };
            let scale = 1.0 / (thickness[k] + below + above * (1.0 - last_upper));
            upper[k] = below * scale;
            right[k] = (thickness[k] * tracer[at].get() + above * last_right) * scale;
            (above, last_upper, last_right) = (below, upper[k], right[k]);
        }
        let mut value = 0.0;
        for k in (0..levels).rev() {
            value = right[k] + upper[k] * value;
            tracer[k * columns + column].set(value);
        }
    }
}

// ---- Cryptography

/// The cipher Speck, with blocks and keys of 128 bits.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Speck { round_keys: [u64; 32] }

impl Speck {
    fn round((x, y): (u64, u64), key: u64) -> (u64, u64) {
        let x = x.rotate_right(8).wrapping_add(y) ^ key;
        (x, y.rotate_left(3) ^ x)
    }

    pub fn new(mut key: (u64, u64)) -> Speck {
        let round_keys = std::array::from_fn(|i| {
            let round_key = key.1;
            key = Speck::round(key, i as u64);
            round_key
        });
        Speck { round_keys }
    }

    fn encrypt(&self, block: (u64, u64)) -> (u64, u64) {
        self.round_keys.iter().copied().fold(block, Speck::round)
    }
}

/// Encrypts blocks in place, in counter mode.
#[kernel(fp = "contract")]
pub fn speck_ctr(cipher: Speck, nonce: u64, first_counter: u64, blocks: Out<[u64; 2]>) {
    for (i, block) in blocks {
        let (high, low) = cipher.encrypt((nonce, first_counter.wrapping_add(i as u64)));
        block[0] ^= low;
        block[1] ^= high;
    }
}

pub const MERSENNE_61: u64 = (1 << 61) - 1;

/// Gives `a * b + c` modulo the prime, for reduced arguments.
fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = u128::from(a) * u128::from(b) + u128::from(c);
    let folded = (wide as u64 & MERSENNE_61) + (wide >> 61) as u64;
    if folded >= MERSENNE_61 { folded - MERSENNE_61 } else { folded }
}

/// Splits secrets by Shamir's scheme, with a row of shares for each party. The coefficients have a row for each power,
/// and the first row holds the secrets.
#[kernel(fp = "contract")]
pub fn shamir_shares(points: &[u64], coefficients: View<u64, 2>, shares: Out2d<u64>) {
    let [threshold, _] = coefficients.shape();
    for ((secret, party), share) in shares {
        let point = points[party];
        *share = (0..threshold).rev().fold(0, |sum, power| multiply_add(sum, point, coefficients[[power, secret]]));
    }
}

// ---- Machine learning

pub const NORM_THREADS: usize = 256;

/// Divides each token's activations by their root mean square, and weights them.
#[kernel(fp = "contract", threads = NORM_THREADS)]
pub fn rms_norm(epsilon: f32, input: &[bf16], weights: &[bf16], out: BlockRows<bf16>) {
    let width = out.width();
    for (token, row) in out {
        let x = &input[token * width..(token + 1) * width];
        let squares: f32 = row.columns().map(|i| x[i].to_f32().powi(2)).sum();
        let scale = (block::reduce(squares, |a, b| a + b) / width as f32 + epsilon).sqrt().recip();
        for (i, slot) in row {
            *slot = bf16::from_f32(x[i].to_f32() * scale * weights[i].to_f32());
        }
    }
}

/// The two source pixels about a pixel's centre, and the weight of the second.
fn sources(pixel: usize, scale: f32, size: usize) -> (usize, usize, f32) {
    let position = (scale * (pixel as f32 + 0.5) - 0.5).max(0.0);
    let first = position as usize;
    (first, (first + 1).min(size - 1), position - first as f32)
}

/// Resizes a batch of feature maps, as PyTorch's `interpolate` does when it does not align the corners.
#[kernel(fp = "contract")]
pub fn upsample_bilinear(scale_y: f32, scale_x: f32, input: View<f32, 4>, out: OutView<f32, 4>) {
    let [_, _, height, width] = input.shape();
    for ([image, channel, y, x], slot) in out {
        let (top, bottom, down) = sources(y, scale_y, height);
        let (left, right, across) = sources(x, scale_x, width);
        let along = |row| (1.0 - across) * input[[image, channel, row, left]] + across * input[[image, channel, row, right]];
        *slot = (1.0 - down) * along(top) + down * along(bottom);
    }
}

pub const NMS_THREADS: usize = 64;

fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left) * (bottom - top);
    let width = (a[2].min(b[2]) - a[0].max(b[0])).max(0.0);
    let height = (a[3].min(b[3]) - a[1].max(b[1])).max(0.0);
    let common = width * height;
    common / (area(a) + area(b) - common)
}

/// The first step of non-maximum suppression, as in torchvision. The boxes are sorted by score, and each gets a bit for
/// every later box that it would suppress.
#[kernel(fp = "contract", threads = NMS_THREADS)]
pub fn nms_masks(threshold: f32, boxes: &[[f32; 4]], masks: &[DeviceCell<u64>]) {
    let tile = shared!([[f32; 4]; NMS_THREADS]);
    let (row, column, own) = (block::index().y as usize, block::index().x as usize, thread::index().x as usize);
    if row > column {
        return;
    }
    let count = (boxes.len() - column * NMS_THREADS).min(NMS_THREADS);
    if own < count {
        tile[own].set(boxes[column * NMS_THREADS + own]);
    }
    block::sync();
    let i = row * NMS_THREADS + own;
    if let Some(&current) = boxes.get(i) {
        let start = if row == column { own + 1 } else { 0 };
        let mut mask = 0;
        for other in start..count {
            if overlap(current, tile[other].get()) > threshold {
                mask |= 1 << other;
            }
        }
        masks[i * boxes.len().div_ceil(NMS_THREADS) + column].set(mask);
    }
}

/// Gives each element's smooth L1 loss, and its gradient times `scale`.
#[kernel(fp = "contract")]
pub fn smooth_l1_loss(beta: f32, scale: f32, predictions: &[f32], targets: &[f32], losses: Out<f32>, gradients: Out<f32>) {
    for (i, (loss, gradient)) in (losses, gradients).zipped() {
        let error = predictions[i] - targets[i];
        if error.abs() < beta {
            *loss = 0.5 * error * error / beta;
            *gradient = scale * error / beta;
        } else {
            *loss = error.abs() - 0.5 * beta;
            *gradient = scale.copysign(error);
        }
    }
}

// ---- Images, signals and tables

/// The first pass of Rodinia's speckle-reducing anisotropic diffusion. It gives each pixel's differences to the north,
/// south, west and east, and its coefficient of diffusion.
#[kernel(fp = "contract")]
pub fn srad_coefficients(speckle: f32, image: &[f32], differences: Out2d<[f32; 4]>, coefficients: Out2d<f32>) {
    let (width, height) = (coefficients.width(), coefficients.height());
    for ((x, y), (difference, coefficient)) in (differences, coefficients).zipped() {
        let centre = image[y * width + x];
        let around = [(x, y.saturating_sub(1)), (x, (y + 1).min(height - 1)), (x.saturating_sub(1), y), ((x + 1).min(width - 1), y)];
        let steps = around.map(|(x, y)| image[y * width + x] - centre);
        let gradient = steps.iter().map(|step| step * step).sum::<f32>() / (centre * centre);
        let laplacian = steps.iter().sum::<f32>() / centre;
        let variation = (0.5 * gradient - laplacian * laplacian / 16.0) / (1.0 + 0.25 * laplacian).powi(2);
        let excess = (variation - speckle) / (speckle * (1.0 + speckle));
        *difference = steps;
        *coefficient = (1.0 / (1.0 + excess)).clamp(0.0, 1.0);
    }
}

/// A point of a scanner's path through the space of frequencies.
#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Sample { pub kx: f32, pub ky: f32, pub kz: f32, pub magnitude: f32 }

/// Parboil's matrix Q, for the reconstruction of magnetic resonance images from samples that lie on no grid.
#[kernel(fp = "contract")]
pub fn mri_q(samples: &[Sample], voxels: &[[f32; 3]], real: Out<f32>, imaginary: Out<f32>) {
    for (i, (real, imaginary)) in (real, imaginary).zipped() {
        let [x, y, z] = voxels[i];
        let (mut cosines, mut sines) = (0.0, 0.0);
        for sample in samples {
            let (sin, cos) = (TAU * (sample.kx * x + sample.ky * y + sample.kz * z)).sin_cos();
            cosines += sample.magnitude * cos;
            sines += sample.magnitude * sin;
        }
        (*real, *imaginary) = (cosines, sines);
    }
}

/// Adds amounts to the totals of their keys, which are sorted. There is a thread for each row, and a warp makes one
/// atomic addition for each of its keys.
#[kernel(fp = "contract")]
pub fn segment_totals(keys: &[u32], amounts: &[u64], totals: &[AtomicU64]) {
    let (row, lane) = (thread::global_rank(), warp::lane());
    let (key, mut sum) = if row < keys.len() { (keys[row], amounts[row]) } else { (u32::MAX, 0) };
    for distance in [1, 2, 4, 8, 16] {
        let (earlier_key, earlier_sum) = (warp::shuffle_up(key, distance), warp::shuffle_up(sum, distance));
        if lane >= distance && earlier_key == key {
            sum += earlier_sum;
        }
    }
    let next_key = warp::shuffle_down(key, 1);
    if row < keys.len() && (lane == warp::SIZE - 1 || next_key != key) {
        totals[key as usize].fetch_add(sum, Relaxed);
    }
}
