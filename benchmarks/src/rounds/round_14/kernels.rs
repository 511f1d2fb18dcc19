//! Simulation, cryptography, machine learning, and work on images, signals and tables, from light kernels to heavy ones.

use std::array::from_fn;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use glam::{DVec3, Vec2, Vec3, Vec4};
use half::bf16;
use warpweft::prelude::*;

// ---- Simulation

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Reaction { pub diffusion: Vec2, pub feed: f32, pub kill: f32, pub dt: f32 }

const LAPLACIAN: [[f32; 3]; 3] = [[0.05, 0.2, 0.05], [0.2, -1.0, 0.2], [0.05, 0.2, 0.05]];

/// One step of Gray and Scott's reaction of two chemicals, on a torus.
#[kernel(fp = "contract")]
pub fn gray_scott(reaction: Reaction, cells: &[[f32; 2]], next: Out2d<[f32; 2]>) {
    let (width, height) = (next.width(), next.height());
    let around = |at: usize, len: usize| [if at == 0 { len - 1 } else { at - 1 }, at, if at + 1 == len { 0 } else { at + 1 }];
    for ((x, y), cell) in next {
        let mut laplacian = Vec2::ZERO;
        for (weights, row) in LAPLACIAN.iter().zip(around(y, height)) {
            for (&weight, column) in weights.iter().zip(around(x, width)) {
                laplacian += weight * Vec2::from(cells[row * width + column]);
            }
        }
        let [u, v] = cells[y * width + x];
        let (spread, rate) = (reaction.diffusion * laplacian, u * v * v);
        *cell = [
            u + reaction.dt * (spread.x - rate + reaction.feed * (1.0 - u)),
            v + reaction.dt * (spread.y + rate - (reaction.feed + reaction.kill) * v),
        ];
    }
}

/// Gives each coarse cell the mean residual of Poisson's equation in its eight fine cells. The potential has a layer of
/// ghost cells on every side.
#[kernel(fp = "contract")]
pub fn multigrid_restrict(spacing: f32, potential: View<f32, 3>, source: View<f32, 3>, coarse: OutView<f32, 3>) {
    let scale = 1.0 / (spacing * spacing);
    let residual = |z: usize, y: usize, x: usize| {
        let (k, j, i) = (z + 1, y + 1, x + 1);
        let neighbours = potential[[k, j, i - 1]] + potential[[k, j, i + 1]]
            + potential[[k, j - 1, i]] + potential[[k, j + 1, i]]
            + potential[[k - 1, j, i]] + potential[[k + 1, j, i]];
        source[[z, y, x]] - scale * (neighbours - 6.0 * potential[[k, j, i]])
    };
    for ([z, y, x], cell) in coarse {
        let mut sum = 0.0;
        for dz in 0..2 {
            for dy in 0..2 {
                for dx in 0..2 {
                    sum += residual(2 * z + dz, 2 * y + dy, 2 * x + dx);
                }
            }
        }
        *cell = 0.125 * sum;
    }
}

/// A vector for the oxygen, and one for each hydrogen.
pub type Water = [[f64; 3]; 3];

const BONDS: [(usize, usize); 3] = [(0, 1), (0, 2), (1, 2)];

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct WaterModel { pub inverse_masses: [f64; 3], pub lengths: [f64; 3], pub tolerance: f64 }

/// Moves rigid molecules of water through a time step, and restores their bonds by the SHAKE iteration.
#[kernel(fp = "contract")]
pub fn shake_waters(model: WaterModel, dt: f64, max_sweeps: u32, positions: Out<Water>, velocities: Out<Water>) {
    for (_, (position, velocity)) in (positions, velocities).zipped() {
        let old = position.map(DVec3::from);
        let mut new: [DVec3; 3] = from_fn(|atom| old[atom] + dt * DVec3::from(velocity[atom]));
        for _ in 0..max_sweeps {
            let mut is_settled = true;
            for ((a, b), length) in BONDS.into_iter().zip(model.lengths) {
                let (bond, axis) = (new[a] - new[b], old[a] - old[b]);
                let shortfall = length * length - bond.length_squared();
                if shortfall.abs() > model.tolerance * length * length {
                    let (share_a, share_b) = (model.inverse_masses[a], model.inverse_masses[b]);
                    let push = shortfall / (2.0 * (share_a + share_b) * bond.dot(axis));
                    new[a] += axis * (push * share_a);
                    new[b] -= axis * (push * share_b);
                    is_settled = false;
                }
            }
            if is_settled {
                break;
            }
        }
        *position = new.map(Into::into);
        *velocity = from_fn(|atom| ((new[atom] - old[atom]) * dt.recip()).into());
    }
}

// ---- Cryptography

const MD5_START: [u32; 4] = [0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476];
const MD5_SHIFTS: [[u32; 4]; 4] = [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]];
const MD5_SINES: [u32; 64] = [
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
];

fn md5_block(block: &[u8; 64]) -> [u32; 4] {
    let words: [u32; 16] = from_fn(|i| u32::from_le_bytes(block[4 * i..4 * i + 4].try_into().unwrap()));
    let [mut a, mut b, mut c, mut d] = MD5_START;
    for i in 0..64 {
        let (mixed, word) = match i / 16 {
            0 => ((b & c) | (!b & d), i),
            1 => ((d & b) | (!d & c), 5 * i + 1),
            2 => (b ^ c ^ d, 3 * i + 5),
            _ => (c ^ (b | !d), 7 * i),
        };
        let sum = a.wrapping_add(mixed).wrapping_add(MD5_SINES[i]).wrapping_add(words[word % 16]);
        (a, b, c, d) = (d, b.wrapping_add(sum.rotate_left(MD5_SHIFTS[i / 16][i % 4])), b, c);
    }
    let state = [a, b, c, d];
    from_fn(|i| MD5_START[i].wrapping_add(state[i]))
}

/// Spells a number with the alphabet's letters as digits, and hashes that word. It has up to 55 letters.
pub fn md5_of_word(mut number: u32, length: usize, alphabet: &[u8]) -> [u32; 4] {
    let (mut block, base) = ([0; 64], alphabet.len() as u32);
    for letter in &mut block[..length] {
        *letter = alphabet[(number % base) as usize];
        number /= base;
    }
    block[length] = 0x80;
    block[56..].copy_from_slice(&(8 * length as u64).to_le_bytes());
    md5_block(&block)
}

/// Finds, for each of some sorted MD5 digests, the first of `count` words that has it.
#[kernel(fp = "contract")]
pub fn md5_search(count: usize, length: usize, alphabet: &[u8], digests: &[[u32; 4]], found: &[AtomicU32]) {
    for number in grid::indices(count) {
        if let Ok(at) = digests.binary_search(&md5_of_word(number as u32, length, alphabet)) {
            found[at].fetch_min(number as u32, Relaxed);
        }
    }
}

pub const ETHASH_LANES: usize = 8;
const ETHASH_ACCESSES: usize = 64;

fn fnv(a: u32, b: u32) -> u32 {
    a.wrapping_mul(0x0100_0193) ^ b
}

/// Ethash's walk over its data set. Eight lanes share a seed, and each holds four words of the mix and gives one of the
/// digest. The seeds fill whole warps.
#[kernel(fp = "contract")]
pub fn ethash_mix(data_set: &[[u32; 4]], seeds: &[[u32; 16]], digests: Out<u32>) {
    let pages = (data_set.len() / ETHASH_LANES) as u32;
    let team = warp::tile::<8>();
    for (i, digest) in digests {
        let (seed, part) = (&seeds[i / ETHASH_LANES], i % ETHASH_LANES);
        let mut mix: [u32; 4] = from_fn(|word| seed[part % 4 * 4 + word]);
        for first in (0..ETHASH_ACCESSES).step_by(4) {
            let owner = (first / 4 % ETHASH_LANES) as u32;
            for word in 0..4 {
                let page = team.shuffle(fnv((first + word) as u32 ^ seed[0], mix[word]) % pages, owner);
                for (own, loaded) in mix.iter_mut().zip(data_set[page as usize * ETHASH_LANES + part]) {
                    *own = fnv(*own, loaded);
                }
            }
        }
        *digest = mix.into_iter().reduce(fnv).unwrap();
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Gadget { pub base_bits: u32, pub levels: u32 }

impl Gadget {
    /// Rounds a number to its top digits, and gives those from the lowest up, balanced about zero.
    fn digits(self, value: u64) -> impl Iterator<Item = i32> {
        let dropped = 64 - self.base_bits * self.levels;
        let mut rest = value.wrapping_add(1 << (dropped - 1)) >> dropped;
        (0..self.levels).map(move |_| {
            let digit = rest & ((1 << self.base_bits) - 1);
            let carry = digit >> (self.base_bits - 1);
            rest = (rest >> self.base_bits) + carry;
            digit as i32 - ((carry as i32) << self.base_bits)
        })
    }
}

/// The first half of a step of TFHE's blind rotation. It multiplies each polynomial by `X^rotation - 1` modulo
/// `X^degree + 1`, and splits it into a polynomial of digits for each level. The degree is a power of two.
#[kernel(fp = "contract")]
pub fn gadget_decompose(gadget: Gadget, degree: usize, rotations: &[u32], coefficients: &[u64], digits: &[DeviceCell<i32>]) {
    for i in grid::indices(coefficients.len()) {
        let (which, power) = (i / degree, i % degree);
        let polynomial = &coefficients[which * degree..][..degree];
        let from = (power + 2 * degree - rotations[which] as usize) & (2 * degree - 1);
        let rotated = if from < degree { polynomial[from] } else { polynomial[from - degree].wrapping_neg() };
        for (level, digit) in gadget.digits(rotated.wrapping_sub(polynomial[power])).enumerate() {
            digits[(which * gadget.levels as usize + level) * degree + power].set(digit);
        }
    }
}

// ---- Machine learning

fn swiglu_gradients(gate: bf16, up: bf16, upstream: bf16) -> (bf16, bf16) {
    let (gate, up, upstream) = (gate.to_f32(), up.to_f32(), upstream.to_f32());
    let sigmoid = 1.0 / (1.0 + (-gate).exp());
    let slope = sigmoid * (1.0 + gate * (1.0 - sigmoid));
    (bf16::from_f32(upstream * up * slope), bf16::from_f32(upstream * gate * sigmoid))
}

/// The gradients of `silu(gate) * up`, with eight elements for each thread.
#[kernel(fp = "contract")]
pub fn swiglu_backward(gate: &[bf16], up: &[bf16], upstream: &[bf16], to_gate: OutChunks<bf16, 8>, to_up: OutChunks<bf16, 8>) {
    let (gate, gate_tail) = gate.as_chunks::<8>();
    let (up, up_tail) = up.as_chunks::<8>();
    let (upstream, upstream_tail) = upstream.as_chunks::<8>();
    let ((to_gate, to_gate_tail), (to_up, to_up_tail)) = (to_gate.split(), to_up.split());
    for (i, (to_gate, to_up)) in (to_gate, to_up).zipped() {
        for k in 0..8 {
            (to_gate[k], to_up[k]) = swiglu_gradients(gate[i][k], up[i][k], upstream[i][k]);
        }
    }
    for (i, (to_gate, to_up)) in (to_gate_tail, to_up_tail).zipped() {
        (*to_gate, *to_up) = swiglu_gradients(gate_tail[i], up_tail[i], upstream_tail[i]);
    }
}

/// How a convolution's window moves along one axis. It stops at `places` positions.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Window { pub size: u32, pub places: u32, pub taps: u32, pub stride: u32, pub padding: u32 }

impl Window {
    /// Each position of the window that covers a pixel, with the tap that lies on the pixel.
    fn covering(self, pixel: u32) -> impl Iterator<Item = (u32, u32)> {
        let padded = pixel + self.padding;
        let first = if padded < self.taps { 0 } else { (padded - self.taps) / self.stride + 1 };
        (first..self.places.min(padded / self.stride + 1)).map(move |place| (place, padded - place * self.stride))
    }
}

/// Adds unfolded patches back into their images, as a convolution's backward pass does. The patches' axes are the
/// image, the tap's row and column, and the window's row and column.
#[kernel(fp = "contract")]
pub fn col2im(down: Window, across: Window, patches: &[f32], images: Out<f32>) {
    for (i, pixel) in images {
        let (line, x) = (i as u32 / across.size, i as u32 % across.size);
        let (image, y) = (line / down.size, line % down.size);
        let mut sum = 0.0;
        for (row, tap_y) in down.covering(y) {
            for (column, tap_x) in across.covering(x) {
                let plane = (image * down.taps + tap_y) * across.taps + tap_x;
                sum += patches[((plane * down.places + row) * across.places + column) as usize];
            }
        }
        *pixel = sum;
    }
}

pub const INTERACTION_THREADS: usize = 128;
const MAX_FEATURES: usize = 32;
const MAX_DIMENSION: usize = 128;

/// DLRM's interaction layer, with a block for each sample. A row has the sample's first vector, and then the dot product
/// of each pair of its vectors.
#[kernel(fp = "contract", threads = INTERACTION_THREADS)]
pub fn dot_interaction(features: usize, dimension: usize, vectors: &[f32], out: BlockRows<f32>) {
    let tile = shared!([[f32; MAX_DIMENSION + 1]; MAX_FEATURES]);
    let size = features * dimension;
    for (sample, row) in out {
        for (feature, vector) in vectors[sample * size..][..size].chunks_exact(dimension).enumerate() {
            for k in row.columns_of(dimension) {
                tile[feature][k].set(vector[k]);
            }
        }
        block::sync();
        for (column, slot) in row {
            *slot = match column.checked_sub(dimension) {
                None => tile[0][column].get(),
                Some(pair) => {
                    let a = (0.5 + 0.5 * ((8 * pair + 1) as f32).sqrt()) as usize;
                    let b = pair - a * (a - 1) / 2;
                    (0..dimension).map(|k| tile[a][k].get() * tile[b][k].get()).sum()
                }
            };
        }
        block::sync();
    }
}

// ---- Images, signals and tables

/// Grades RGBA pixels through a cube of colours, by tetrahedral interpolation. Red varies fastest in the cube.
#[kernel(fp = "contract")]
pub fn colour_cube(side: usize, cube: &[Vec4], pixels: &[[u8; 4]], graded: Out<[u8; 4]>) {
    let scale = (side - 1) as f32 / 255.0;
    for (i, out) in graded {
        let [red, green, blue, alpha] = pixels[i];
        let mut corner = 0;
        let mut steps = [(red, 1), (green, side), (blue, side * side)].map(|(level, stride)| {
            let position = f32::from(level) * scale;
            let cell = (position as usize).min(side - 2);
            corner += cell * stride;
            (position - cell as f32, stride)
        });
        // The path to the opposite corner takes the axis with the largest fraction first.
        for (a, b) in [(0, 1), (1, 2), (0, 1)] {
            if steps[a].0 < steps[b].0 {
                steps.swap(a, b);
            }
        }
        let (mut colour, mut left) = (Vec3::ZERO, 1.0);
        for (fraction, stride) in steps {
            colour += cube[corner].truncate() * (left - fraction);
            corner += stride;
            left = fraction;
        }
        colour += cube[corner].truncate() * left;
        let [red, green, blue] = colour.to_array().map(|value| (value.clamp(0.0, 1.0) * 255.0 + 0.5) as u8);
        *out = [red, green, blue, alpha];
    }
}

/// Detects radar targets at a constant rate of false alarms. A cell must stand above the greater of the mean powers on its
/// two sides, past the guard cells.
#[kernel(fp = "contract")]
pub fn cfar_detect(guard: usize, training: usize, factor: f32, powers: &[f32], detections: Out2d<u8>) {
    let gates = detections.width();
    let mean = |cells: &[f32]| cells.iter().sum::<f32>() / cells.len().max(1) as f32;
    for ((gate, beam), detection) in detections {
        let line = &powers[beam * gates..][..gates];
        let nearer = &line[gate.saturating_sub(guard + training)..gate.saturating_sub(guard)];
        let further = &line[(gate + guard + 1).min(gates)..(gate + guard + training + 1).min(gates)];
        *detection = u8::from(line[gate] > factor * mean(nearer).max(mean(further)));
    }
}

const SECONDS_A_DAY: i64 = 86_400;
const DAYS_AN_ERA: i32 = 146_097;

#[derive(Default)]
struct Date { year: i16, month: u8, day: u8 }

impl Date {
    /// The days are counted from 1970. An era is 400 years, and its years start in March.
    fn from_days(days: i32) -> Date {
        let shifted = days + 719_468;
        let (era, of_era) = (shifted.div_euclid(DAYS_AN_ERA), shifted.rem_euclid(DAYS_AN_ERA) as u32);
        let year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
        let of_year = of_era - (365 * year + year / 4 - year / 100);
        let from_march = (5 * of_year + 2) / 153;
        let month = if from_march < 10 { from_march + 3 } else { from_march - 9 };
        Date {
            year: (400 * era + year as i32 + i32::from(month <= 2)) as i16,
            month: month as u8,
            day: (of_year - (153 * from_march + 2) / 5 + 1) as u8,
        }
    }
}

/// Splits a column of microseconds since 1970 into local dates. A row whose bit in `validity` is clear gets zeros.
#[kernel(fp = "contract")]
pub fn civil_dates(zone_seconds: i32, timestamps: &[i64], validity: &[u8], years: Out<i16>, months: Out<u8>, days: Out<u8>) {
    for (row, (year, month, day)) in (years, months, days).zipped() {
        let timestamp = (validity[row / 8] >> (row % 8) & 1 == 1).then(|| timestamps[row]);
        let date = timestamp
            .map(|micros| micros.div_euclid(1_000_000) + i64::from(zone_seconds))
            .map(|seconds| Date::from_days(seconds.div_euclid(SECONDS_A_DAY) as i32))
            .unwrap_or_default();
        (*year, *month, *day) = (date.year, date.month, date.day);
    }
}
