//! Simulation, cryptography, machine learning, and work on images and signals, from light kernels to heavy ones.

use std::array::from_fn;
use std::f32::consts::PI;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use glam::{Vec3, Vec4};
use half::f16;
use warpweft::prelude::*;

// ---- Simulation

/// Half a step of diffusion in a stack of planes, by alternating directions. It is explicit along the rows, and each
/// thread solves for one column by Thomas's algorithm. `factors` is scratch space.
#[kernel(fp = "contract")]
pub fn adi_columns(width: usize, height: usize, ratios: &[f32], field: &[f32], factors: &[DeviceCell<f32>], next: &[DeviceCell<f32>]) {
    for column in grid::indices(field.len() / height) {
        let (plane, x) = (column / width, column % width);
        let top = plane * height * width + x;
        let (mut factor, mut partial) = (0.0, 0.0);
        for y in 0..height {
            let at = top + y * width;
            let (ratio, own) = (ratios[at], field[at]);
            let left = if x > 0 { field[at - 1] } else { 0.0 };
            let right = if x + 1 < width { field[at + 1] } else { 0.0 };
            let pivot = 1.0 / (1.0 + ratio * (2.0 - factor));
            factor = ratio * pivot;
            partial = (own + ratio * (left - 2.0 * own + right + partial)) * pivot;
            factors[at].set(factor);
            next[at].set(partial);
        }
        let mut below = 0.0;
        for y in (0..height).rev() {
            let at = top + y * width;
            below = next[at].get() + factors[at].get() * below;
            next[at].set(below);
        }
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Mixture { pub mobility: f64, pub stiffness: f64, pub dt: f64 }

fn laplacian(value: impl Fn(isize, isize) -> f64, y: isize, x: isize) -> f64 {
    value(y - 1, x) + value(y + 1, x) + value(y, x - 1) + value(y, x + 1) - 4.0 * value(y, x)
}

/// One explicit step of Cahn and Hilliard's separation of two phases. The cells at the edges repeat outwards.
#[kernel(fp = "contract")]
pub fn cahn_hilliard(mixture: Mixture, phase: View<f64, 2>, next: OutView<f64, 2>) {
    let [rows, columns] = phase.shape();
    for ([row, column], cell) in next {
        let near = |dy, dx| phase[[row.saturating_add_signed(dy).min(rows - 1), column.saturating_add_signed(dx).min(columns - 1)]];
        let potential = |dy, dx| near(dy, dx).powi(3) - near(dy, dx) - mixture.stiffness * laplacian(near, dy, dx);
        *cell = near(0, 0) + mixture.dt * mixture.mobility * laplacian(potential, 0, 0);
    }
}

pub const FACES: usize = 4;
pub const WALL: i32 = -1;
pub const FAR_FIELD: i32 = -2;
const GAMMA: f32 = 1.4;
const SMOOTHING: f32 = 0.2;

struct Gas { conserved: [f32; 5], velocity: Vec3, pressure: f32 }

impl Gas {
    /// It takes the density, the three parts of the momentum, and the energy.
    fn new(conserved: [f32; 5]) -> Gas {
        let [density, x, y, z, energy] = conserved;
        let velocity = Vec3::new(x, y, z) * density.recip();
        Gas { conserved, velocity, pressure: (GAMMA - 1.0) * (energy - 0.5 * density * velocity.length_squared()) }
    }

    fn fastest_wave(&self) -> f32 {
        self.velocity.length() + (GAMMA * self.pressure / self.conserved[0]).sqrt()
    }

    fn flux(&self, normal: Vec3) -> [f32; 5] {
        let speed = self.velocity.dot(normal);
        let push = [0.0, normal.x, normal.y, normal.z, speed];
        from_fn(|k| self.conserved[k] * speed + self.pressure * push[k])
    }
}

/// Sums the fluxes of Euler's equations into each tetrahedron of a mesh, as Rodinia's CFD solver does. The element is
/// the last axis of every array, and the normals point inwards.
#[kernel(fp = "contract")]
pub fn euler_fluxes(far_field: [f32; 5], neighbours: &[i32], normals: &[f32], variables: &[f32], fluxes: &[DeviceCell<f32>]) {
    let n = neighbours.len() / FACES;
    let gas = |element: usize| Gas::new(from_fn(|k| variables[k * n + element]));
    for i in grid::indices(n) {
        let own = gas(i);
        let mut total = [0.0; 5];
        for face in 0..FACES {
            let normal = Vec3::from_array(from_fn(|axis| normals[(3 * face + axis) * n + i]));
            let (other, viscosity) = match neighbours[face * n + i] {
                WALL => {
                    for axis in 0..3 {
                        total[1 + axis] += own.pressure * normal[axis];
                    }
                    continue;
                }
                FAR_FIELD => (Gas::new(far_field), 0.0),
                element => {
                    let other = gas(element as usize);
                    let viscosity = 0.5 * SMOOTHING * normal.length() * (own.fastest_wave() + other.fastest_wave());
                    (other, viscosity)
                }
            };
            let (inner, outer) = (own.flux(normal), other.flux(normal));
            for (k, sum) in total.iter_mut().enumerate() {
                *sum += 0.5 * (inner[k] + outer[k]) + viscosity * (other.conserved[k] - own.conserved[k]);
            }
        }
        for (k, sum) in total.into_iter().enumerate() {
            fluxes[k * n + i].set(sum);
        }
    }
}

// ---- Cryptography

/// A prime that a rescaling keeps. `half` and `inverse` are those of the dropped prime, modulo this one.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Limb { pub prime: u64, pub barrett: u64, pub half: u64, pub inverse: u64, pub inverse_shoup: u64 }

fn high_product(a: u64, b: u64) -> u64 {
    ((u128::from(a) * u128::from(b)) >> 64) as u64
}

fn reduce_once(value: u64, prime: u64) -> u64 {
    if value >= prime { value - prime } else { value }
}

impl Limb {
    fn reduce(&self, value: u64) -> u64 {
        reduce_once(value - high_product(value, self.barrett) * self.prime, self.prime)
    }

    fn divide(&self, value: u64) -> u64 {
        let quotient = high_product(value, self.inverse_shoup);
        reduce_once(value.wrapping_mul(self.inverse).wrapping_sub(quotient.wrapping_mul(self.prime)), self.prime)
    }
}

/// Divides polynomials in residue form by their last prime, and rounds, as CKKS does after a product.
#[kernel(fp = "contract")]
pub fn ckks_rescale(dropped: u64, limbs: &[Limb], residues: &[u64], rescaled: Out3d<u64>) {
    let (degree, kept) = (rescaled.width(), rescaled.height());
    for ((power, level, polynomial), out) in rescaled {
        let residue = |level: usize| residues[(polynomial * (kept + 1) + level) * degree + power];
        let limb = &limbs[level];
        let last = limb.reduce(reduce_once(residue(kept) + dropped / 2, dropped));
        *out = limb.divide(residue(level) + limb.half + limb.prime - last);
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Lea { pub round_keys: [[u32; 6]; 24] }

impl Lea {
    fn encrypt(&self, block: [u32; 4]) -> [u32; 4] {
        self.round_keys.iter().fold(block, |[a, b, c, d], key| [
            (a ^ key[0]).wrapping_add(b ^ key[1]).rotate_left(9),
            (b ^ key[2]).wrapping_add(c ^ key[3]).rotate_right(5),
            (c ^ key[4]).wrapping_add(d ^ key[5]).rotate_right(3),
            a,
        ])
    }
}

/// Encrypts in place with LEA-128 in counter mode. The counter is big-endian.
#[kernel(fp = "contract")]
pub fn lea_counter(cipher: Lea, nonce: [u32; 2], first: u64, blocks: Out<[u32; 4]>) {
    for (i, block) in blocks {
        let counter = first + i as u64;
        let stream = cipher.encrypt([nonce[0], nonce[1], ((counter >> 32) as u32).swap_bytes(), (counter as u32).swap_bytes()]);
        for (word, mask) in block.iter_mut().zip(stream) {
            *word ^= mask;
        }
    }
}

pub const CRC_THREADS: usize = 256;

/// The CRC-32C of each sector, by slicing four bytes at a time. A sector has `pieces` pieces of 16 bytes.
#[kernel(fp = "contract", threads = CRC_THREADS)]
pub fn crc32c_sectors(pieces: usize, tables: &[[u32; 256]], data: &[[u32; 4]], checksums: Out<u32>) {
    let (slices, own) = (shared!([[u32; 256]; 4]), thread::rank() as usize);
    for k in 0..4 {
        slices[k][own].set(tables[k][own]);
    }
    block::sync();
    for (sector, checksum) in checksums {
        let mut crc = u32::MAX;
        for word in data[sector * pieces..][..pieces].iter().flatten() {
            let [a, b, c, d] = (crc ^ word).to_le_bytes().map(usize::from);
            crc = slices[3][a].get() ^ slices[2][b].get() ^ slices[1][c].get() ^ slices[0][d].get();
        }
        *checksum = !crc;
    }
}

// ---- Machine learning

/// Adds a bias to each row, and applies the `tanh` form of GELU.
#[kernel(fp = "contract")]
pub fn bias_gelu(bias: &[f16], input: &[f16], out: Out<f16>) {
    for (i, out) in out {
        let x = input[i].to_f32() + bias[i % bias.len()].to_f32();
        *out = f16::from_f32(0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh()));
    }
}

pub const NORM_THREADS: usize = 256;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Channel { pub mean: f32, pub inverse_deviation: f32, pub weight: f32 }

/// The gradients of batch normalisation over NCHW images, with a block for each channel. `to_parameters` gets those of
/// the channel's weight and bias.
#[kernel(fp = "contract", threads = NORM_THREADS)]
pub fn batch_norm_backward(batch: usize, pixels: usize, channels: &[Channel], input: &[f32], upstream: &[f32], to_input: &[DeviceCell<f32>], to_parameters: BlockRows<[f32; 2]>) {
    for (channel, mut parameters) in to_parameters {
        let Channel { mean, inverse_deviation, weight } = channels[channel];
        let (mut sum, mut dot) = (0.0, 0.0);
        for image in 0..batch {
            let start = (image * channels.len() + channel) * pixels;
            for pixel in parameters.columns_of(pixels) {
                sum += upstream[start + pixel];
                dot += upstream[start + pixel] * (input[start + pixel] - mean);
            }
        }
        let [sum, dot] = block::reduce([sum, dot], |a, b| [a[0] + b[0], a[1] + b[1]]);
        parameters.fill([dot * inverse_deviation, sum]);
        let share = 1.0 / (batch * pixels) as f32;
        let (shift, slope) = (sum * share, dot * share * inverse_deviation * inverse_deviation);
        for image in 0..batch {
            let start = (image * channels.len() + channel) * pixels;
            for at in parameters.columns_of(pixels).map(|pixel| start + pixel) {
                to_input[at].set((upstream[at] - shift - (input[at] - mean) * slope) * (inverse_deviation * weight));
            }
        }
    }
}

/// PyTorch's bilinear `grid_sample` over NCHW images, with zeros outside them. Each image has `samples` places, whose
/// coordinates go from -1 to 1, and a thread takes one place through all the channels.
#[kernel(fp = "contract")]
pub fn grid_sample(channels: usize, height: usize, width: usize, samples: usize, images: &[f32], places: &[[f32; 2]], out: &[DeviceCell<f32>]) {
    for i in grid::indices(places.len()) {
        let (image, sample, [u, v]) = (i / samples, i % samples, places[i]);
        let (x, y) = (0.5 * ((u + 1.0) * width as f32 - 1.0), 0.5 * ((v + 1.0) * height as f32 - 1.0));
        let (left, top, across, down) = (x.floor() as i32, y.floor() as i32, x - x.floor(), y - y.floor());
        let corners = [
            (left, top, (1.0 - across) * (1.0 - down)),
            (left + 1, top, across * (1.0 - down)),
            (left, top + 1, (1.0 - across) * down),
            (left + 1, top + 1, across * down),
        ];
        for plane in image * channels..(image + 1) * channels {
            let mut value = 0.0;
            for (x, y, weight) in corners {
                if (0..width as i32).contains(&x) && (0..height as i32).contains(&y) {
                    value += weight * images[(plane * height + y as usize) * width + x as usize];
                }
            }
            out[plane * samples + sample].set(value);
        }
    }
}

// ---- Images and signals

pub const TONES: usize = 8;

/// The power of each of the DTMF tones in each frame of a recording, by Goertzel's recurrence.
#[kernel(fp = "contract")]
pub fn goertzel_bank(coefficients: [f32; TONES], length: usize, hop: usize, samples: &[i16], powers: Out<[f32; TONES]>) {
    for (frame, power) in powers {
        let mut states = [(0.0, 0.0); TONES];
        for &sample in &samples[frame * hop..frame * hop + length] {
            let level = f32::from(sample) / 32768.0;
            for ((last, before), coefficient) in states.iter_mut().zip(coefficients) {
                (*last, *before) = (level + coefficient * *last - *before, *last);
            }
        }
        *power = from_fn(|tone| {
            let (last, before) = states[tone];
            last * last + before * before - coefficients[tone] * last * before
        });
    }
}

pub const HOUGH_THREADS: usize = 512;
const MAX_DISTANCES: usize = 8192;

/// Hough's transform of a list of edge pixels, with a block for each angle. A direction is a cosine and a sine, and the
/// middle column counts the lines through the origin.
#[kernel(fp = "contract", threads = HOUGH_THREADS)]
pub fn hough_lines(directions: &[[f32; 2]], edges: &[[u16; 2]], votes: BlockRows<u32>) {
    let bins = shared!([AtomicU32; MAX_DISTANCES]);
    let middle = (votes.width() / 2) as i32;
    for (angle, row) in votes {
        for distance in row.columns() {
            bins[distance].store(0, Relaxed);
        }
        block::sync();
        let [cos, sin] = directions[angle];
        for &[x, y] in edges.iter().skip(thread::rank() as usize).step_by(HOUGH_THREADS) {
            let distance = f32::from(x).mul_add(cos, f32::from(y) * sin).round_ties_even() as i32;
            bins[(middle + distance) as usize].fetch_add(1, Relaxed);
        }
        block::sync();
        for (distance, count) in row {
            *count = bins[distance].load(Relaxed);
        }
    }
}

fn lanczos(distance: f32) -> f32 {
    let angle = PI * distance;
    if distance.abs() < 1e-4 { 1.0 } else { 3.0 * angle.sin() * (angle / 3.0).sin() / (angle * angle) }
}

/// The six pixels along one axis that an enlarged pixel is made of, with their weights.
fn lanczos_taps(pixel: usize, from: usize, to: usize) -> [(usize, f32); 6] {
    let centre = (pixel as f32 + 0.5) * (from as f32 / to as f32) - 0.5;
    let first = centre.floor() as i32 - 2;
    from_fn(|tap| {
        let at = first + tap as i32;
        (at.clamp(0, from as i32 - 1) as usize, lanczos(centre - at as f32))
    })
}

/// Enlarges an RGBA image with Lanczos's filter of three lobes.
#[kernel(fp = "contract")]
pub fn lanczos_resize(width: usize, height: usize, pixels: &[[u8; 4]], resized: Out2d<[u8; 4]>) {
    let (new_width, new_height) = (resized.width(), resized.height());
    for ((x, y), out) in resized {
        let columns = lanczos_taps(x, width, new_width);
        let (mut colour, mut total) = (Vec4::ZERO, 0.0);
        for (row, row_weight) in lanczos_taps(y, height, new_height) {
            for (column, column_weight) in columns {
                let weight = row_weight * column_weight;
                colour += weight * Vec4::from_array(pixels[row * width + column].map(f32::from));
                total += weight;
            }
        }
        *out = (colour * total.recip()).to_array().map(|level| (level.clamp(0.0, 255.0) + 0.5) as u8);
    }
}
