//! Simulation, cryptography and machine learning, with some image, signal and text work.

use std::array::from_fn;
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicU32, Ordering};

use glam::{Vec2, Vec3, Vec4};
use half::bf16;
use warpweft::prelude::*;

// ---- Simulation

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Level { pub density: f32, pub exner: f32, pub pressure: f32, pub thickness: f32 }

/// Kessler's warm-rain microphysics. A thread follows the rain down one column of air.
#[kernel(fp = "contract")]
pub fn kessler_rain(
    dt: f32,
    levels: &[Level],
    theta: &[DeviceCell<f32>],
    vapour: &[DeviceCell<f32>],
    cloud: &[DeviceCell<f32>],
    rain: &[DeviceCell<f32>],
    precipitation: Out<f32>,
) {
    let columns = precipitation.len();
    for (column, ground) in precipitation {
        let mut inflow = 0.0;
        for (k, level) in levels.iter().enumerate() {
            let at = k * columns + column;
            let (qv, mut qc, mut qr) = (vapour[at].get(), cloud[at].get(), rain[at].get());
            let mass = level.density * level.thickness;
            let speed = 36.34 * (0.001 * level.density * qr).powf(0.1364) * (1.2 / level.density).sqrt();
            let outflow = qr * mass * (speed * dt / level.thickness).min(0.9);
            let collected = qc - (qc - dt * (0.001 * (qc - 0.001)).max(0.0)) / (1.0 + 2.2 * dt * qr.powf(0.875));
            qc = (qc - collected).max(0.0);
            qr = (qr + collected + (inflow - outflow) / mass).max(0.0);
            inflow = outflow;

            let potential = theta[at].get();
            let t = potential * level.exner;
            let saturated = 380.0 / level.pressure * (17.27 * (t - 273.0) / (t - 36.0)).exp();
            let excess = (qv - saturated) / (1.0 + saturated * 1.02e7 / ((t - 36.0) * (t - 36.0)));
            let dryness = (saturated - qv).max(0.0) / saturated;
            let evaporated = (dt * 0.002 * dryness * (level.density * qr).powf(0.525)).min((-excess - qc).max(0.0)).min(qr);
            let condensed = excess.max(-qc);
            theta[at].set(potential + 2490.0 / level.exner * (condensed - evaporated));
            vapour[at].set(qv - condensed + evaporated);
            cloud[at].set(qc + condensed);
            rain[at].set(qr - evaporated);
        }
        *ground += inflow;
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Prism { pub east: [f64; 2], pub north: [f64; 2], pub depth: [f64; 2], pub density: f64 }

impl Prism {
    /// Nagy's formula for the vertical pull, without the gravitational constant.
    fn pull(&self, [east, north, depth]: [f64; 3]) -> f64 {
        let mut sum = 0.0;
        for i in 0..2 {
            for j in 0..2 {
                for k in 0..2 {
                    let (x, y, z) = (self.east[i] - east, self.north[j] - north, self.depth[k] - depth);
                    let r = (x * x + y * y + z * z).sqrt();
                    let term = x * (y + r).ln() + y * (x + r).ln() - z * (x * y).atan2(z * r);
                    sum += if (i + j + k) % 2 == 0 { term } else { -term };
                }
            }
        }
        self.density * sum
    }
}

/// The gravity anomaly at each station of a survey, in milligals.
#[kernel(fp = "contract")]
pub fn gravity_prisms(prisms: &[Prism], stations: &[[f64; 3]], anomalies: Out<f64>) {
    for (i, anomaly) in anomalies {
        let station = stations[i];
        *anomaly = 6.6743e-6 * prisms.iter().map(|prism| prism.pull(station)).sum::<f64>();
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Bone { pub real: Vec4, pub dual: Vec4 }

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Vertex { pub position: Vec3, pub normal: Vec3, pub joints: [u8; 4], pub weights: [u8; 4] }

/// Poses a mesh by blending dual quaternions.
#[kernel(fp = "contract")]
pub fn skin_vertices(bones: &[Bone], vertices: &[Vertex], positions: Out<[f32; 3]>, normals: Out<[f32; 3]>) {
    for (i, (position, normal)) in (positions, normals).zipped() {
        let vertex = vertices[i];
        let pivot = bones[usize::from(vertex.joints[0])].real;
        let (mut real, mut dual) = (Vec4::ZERO, Vec4::ZERO);
        for (joint, weight) in vertex.joints.into_iter().zip(vertex.weights) {
            let bone = &bones[usize::from(joint)];
            let weight = f32::from(weight).copysign(pivot.dot(bone.real));
            real += bone.real * weight;
            dual += bone.dual * weight;
        }
        let scale = real.length_recip();
        let (real, dual) = (real * scale, dual * scale);
        let (axis, moment) = (real.truncate(), dual.truncate());
        let rotate = |v: Vec3| v + axis.cross(axis.cross(v) + v * real.w) * 2.0;
        let shift = (moment * real.w - axis * dual.w + axis.cross(moment)) * 2.0;
        *position = (rotate(vertex.position) + shift).to_array();
        *normal = rotate(vertex.normal).to_array();
    }
}

// ---- Cryptography

pub const CIPHERS: usize = 8;

struct Blowfish<'a> { subkeys: [u32; 18], boxes: &'a DeviceCell<[[u32; 256]; 4]> }

impl Blowfish<'_> {
    fn mix(&self, half: u32) -> u32 {
        let [a, b, c, d] = half.to_be_bytes().map(usize::from);
        let s = self.boxes;
        (s[0][a].get().wrapping_add(s[1][b].get()) ^ s[2][c].get()).wrapping_add(s[3][d].get())
    }

    fn encrypt(&self, [mut left, mut right]: [u32; 2]) -> [u32; 2] {
        for pair in self.subkeys[..16].chunks(2) {
            left ^= pair[0];
            right ^= self.mix(left) ^ pair[1];
            left ^= self.mix(right);
        }
        [right ^ self.subkeys[17], left ^ self.subkeys[16]]
    }
}

/// Runs Blowfish's key schedule, which is the core of bcrypt, and then encrypts one block.
#[kernel(threads = CIPHERS)]
pub fn blowfish_setup(initial: &[u32], keys: &[[u32; 4]], blocks: Out<[u32; 2]>) {
    let all_boxes = shared!([[[u32; 256]; 4]; CIPHERS]);
    let boxes = &all_boxes[thread::rank() as usize];
    for (i, block) in blocks {
        let key = keys[i];
        let mut cipher = Blowfish { subkeys: from_fn(|j| initial[j] ^ key[j % 4]), boxes };
        for j in 0..1024 {
            boxes[j / 256][j % 256].set(initial[18 + j]);
        }
        let mut chain = [0; 2];
        for j in (0..18).step_by(2) {
            chain = cipher.encrypt(chain);
            cipher.subkeys[j..j + 2].copy_from_slice(&chain);
        }
        for table in 0..4 {
            for j in (0..256).step_by(2) {
                chain = cipher.encrypt(chain);
                boxes[table][j].set(chain[0]);
                boxes[table][j + 1].set(chain[1]);
            }
        }
        *block = cipher.encrypt(*block);
    }
}

pub const LETTERS: usize = 7;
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

fn md5(words: &[u32; 16]) -> [u32; 4] {
    let start = [0x67452301u32, 0xefcdab89, 0x98badcfe, 0x10325476];
    let [mut a, mut b, mut c, mut d] = start;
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
    from_fn(|i| start[i].wrapping_add([a, b, c, d][i]))
}

/// Walks the chains of a rainbow table for MD5. A link is the number of a word over the alphabet.
#[kernel]
pub fn rainbow_chains(steps: u32, space: u64, alphabet: &[u8], links: Out<u64>) {
    let radix = alphabet.len() as u64;
    for (_, link) in links {
        *link = (0..steps).fold(*link, |mut number, step| {
            let mut words = [0; 16];
            for at in 0..LETTERS {
                words[at / 4] |= u32::from(alphabet[(number % radix) as usize]) << (at % 4 * 8);
                number /= radix;
            }
            words[LETTERS / 4] |= 0x80 << (LETTERS % 4 * 8);
            words[14] = 8 * LETTERS as u32;
            let [low, high, ..] = md5(&words);
            (u64::from(high) << 32 | u64::from(low)).wrapping_add(step.into()) % space
        });
    }
}

pub const Q: i32 = 8_380_417;
pub const TAU: usize = 39;
pub const COEFFICIENTS: usize = 4 * 256;
const GAMMA: i32 = (Q - 1) / 88;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Secret { pub s2: i16, pub t0: i16 }

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Term { pub power: u8, pub sign: i8 }

/// Splits a number into its high and low parts, as FIPS 204 does.
fn decompose(value: i32) -> (i32, i32) {
    let value = value.rem_euclid(Q);
    let high = (value + GAMMA - 1) / (2 * GAMMA);
    let low = value - high * 2 * GAMMA;
    if high == 44 { (0, low - 1) } else { (high, low) }
}

/// Makes the hints of an attempt at an ML-DSA-44 signature. A rejected attempt gets a weight of zero.
#[kernel]
pub fn mldsa_hints(key: &[Secret], challenges: &[[Term; TAU]], commitments: &[i32], hints: WarpRows<u32>, weights: WarpRows<u32>) {
    let lane = warp::lane() as usize;
    for (attempt, (mut hints, mut weight)) in (hints, weights).zipped() {
        let w = &commitments[attempt * COEFFICIENTS..][..COEFFICIENTS];
        let (mut ones, mut too_large) = (0, false);
        for word in 0..COEFFICIENTS / 32 {
            let at = 32 * word + lane;
            let (polynomial, power) = (&key[at / 256 * 256..][..256], at as u8);
            let (mut cs2, mut ct0) = (0, 0);
            for term in &challenges[attempt] {
                let (from, wrapped) = power.overflowing_sub(term.power);
                let sign = if wrapped { -i32::from(term.sign) } else { i32::from(term.sign) };
                let secret = polynomial[usize::from(from)];
                cs2 += sign * i32::from(secret.s2);
                ct0 += sign * i32::from(secret.t0);
            }
            let (high, low) = decompose(w[at] - cs2);
            too_large |= low.abs() >= GAMMA - 78 || ct0.abs() >= GAMMA;
            let bits = warp::ballot(decompose(w[at] - cs2 + ct0).0 != high);
            ones += bits.count_ones();
            if let Some(slot) = hints.get_mut(word) {
                *slot = bits;
            }
        }
        weight.fill(if warp::any(too_large) || ones > 80 { 0 } else { ones });
    }
}

// ---- Machine learning

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// One step back through an LSTM's gates, which are recomputed. Sequences that have ended are skipped.
#[kernel(fp = "contract")]
pub fn lstm_backward(
    step: u32,
    lengths: &[u32],
    gates: &[[bf16; 4]],
    old_cells: &[f32],
    d_hidden: &[bf16],
    d_gates: Out2d<[bf16; 4]>,
    d_cells: Out2d<f32>,
) {
    let width = d_cells.width();
    for ((unit, sequence), (d_gate, d_cell)) in (d_gates, d_cells).zipped() {
        if step >= lengths[sequence] {
            *d_gate = [bf16::ZERO; 4];
            continue;
        }
        let at = sequence * width + unit;
        let [i, f, g, o] = gates[at].map(bf16::to_f32);
        let (i, f, g, o) = (sigmoid(i), sigmoid(f), g.tanh(), sigmoid(o));
        let (old, dh) = (old_cells[at], d_hidden[at].to_f32());
        let squashed = (f * old + i * g).tanh();
        let dc = *d_cell + dh * o * (1.0 - squashed * squashed);
        *d_gate = [dc * g * i * (1.0 - i), dc * old * f * (1.0 - f), dc * i * (1.0 - g * g), dh * squashed * o * (1.0 - o)]
            .map(bf16::from_f32);
        *d_cell = dc * f;
    }
}

/// The expectation step for a mixture of Gaussians with diagonal covariances.
#[kernel(fp = "contract")]
pub fn mixture_posteriors(biases: &[f32], means: View<f32, 2>, precisions: View<f32, 2>, frames: &[f32], posteriors: WarpRows<f32>) {
    let [dimensions, _] = means.shape();
    for (row, mut posterior) in posteriors {
        let frame = &frames[row * dimensions..(row + 1) * dimensions];
        let mut best = f32::MIN;
        for (component, slot) in posterior.iter_mut() {
            let distance: f32 = frame.iter().enumerate().map(|(d, x)| (x - means[[d, component]]).powi(2) * precisions[[d, component]]).sum();
            *slot = biases[component] - 0.5 * distance;
            best = best.max(*slot);
        }
        let best = warp::reduce(best, f32::max);
        let mut total = 0.0;
        for (_, slot) in posterior.iter_mut() {
            *slot = (*slot - best).exp();
            total += *slot;
        }
        let total = warp::reduce(total, |a, b| a + b);
        posterior.into_iter().for_each(|(_, slot)| *slot /= total);
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Layout { pub a: f32, pub b: f32, pub rate: f32, pub degree: u32, pub negatives: u32, pub seed: u32 }

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Link { pub to: u32, pub strength: f32 }

struct Pcg(u32);

impl Pcg {
    fn draw(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        let word = ((self.0 >> ((self.0 >> 28) + 4)) ^ self.0).wrapping_mul(277_803_737);
        (word >> 22) ^ word
    }
}

/// One epoch of UMAP's layout. A point is drawn to some of its neighbours, and pushed from random points.
#[kernel(fp = "contract")]
pub fn umap_epoch(layout: Layout, links: &[Link], points: &[Vec2], moved: Out<[f32; 2]>) {
    let Layout { a, b, rate, degree, negatives, seed } = layout;
    let clip = |force: Vec2| force.clamp(Vec2::splat(-4.0), Vec2::splat(4.0));
    for (i, moved) in moved {
        let (here, mut force) = (points[i], Vec2::ZERO);
        let mut random = Pcg(seed ^ (i as u32).wrapping_mul(0x9e37_79b9));
        for link in &links[i * degree as usize..][..degree as usize] {
            if (random.draw() >> 8) as f32 / 16_777_216.0 >= link.strength {
                continue;
            }
            let apart = here - points[link.to as usize];
            let squared = apart.length_squared();
            if squared > 0.0 {
                let power = squared.powf(b);
                force += clip(apart * (-2.0 * a * b * power / (squared * (a * power + 1.0))));
            }
            for _ in 0..negatives {
                let apart = here - points[(random.draw() % points.len() as u32) as usize];
                let squared = apart.length_squared();
                force += clip(apart * (2.0 * b / ((0.001 + squared) * (a * squared.powf(b) + 1.0))));
            }
        }
        *moved = (here + force * rate).to_array();
    }
}

// ---- Images, signals and text

pub const TILE: [usize; 2] = [32, 8];

#[derive(Clone, Copy)]
enum Slope { Across, Down, Falling, Rising }

impl Slope {
    /// The sectors meet at 22.5 degrees from an axis, whose tangent is about 53 / 128.
    fn of(gx: i32, gy: i32) -> Slope {
        if 128 * gy.abs() < 53 * gx.abs() {
            Slope::Across
        } else if 128 * gx.abs() < 53 * gy.abs() {
            Slope::Down
        } else if (gx < 0) == (gy < 0) {
            Slope::Falling
        } else {
            Slope::Rising
        }
    }
}

/// Canny's gradients, thinning and two thresholds. The image is a whole number of tiles, with a block for each.
#[kernel(threads = [32, 8])]
pub fn canny_thinning(weak: i32, strong: i32, image: &[u8], edges: Out2d<u8>) {
    let tile = shared!([[[i16; 2]; TILE[0] + 2]; TILE[1] + 2]);
    let (width, height) = (edges.width() as i32, edges.height() as i32);
    let pixel = |x: i32, y: i32| i16::from(image[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize]);
    let (left, top) = (block::index().x as i32 * TILE[0] as i32 - 1, block::index().y as i32 * TILE[1] as i32 - 1);
    for at in (thread::rank() as usize..(TILE[0] + 2) * (TILE[1] + 2)).step_by(TILE[0] * TILE[1]) {
        let (row, column) = (at / (TILE[0] + 2), at % (TILE[0] + 2));
        let (x, y) = (left + column as i32, top + row as i32);
        let p: [[i16; 3]; 3] = from_fn(|j| from_fn(|i| pixel(x + i as i32 - 1, y + j as i32 - 1)));
        let gx = p[0][2] + 2 * p[1][2] + p[2][2] - p[0][0] - 2 * p[1][0] - p[2][0];
        let gy = p[2][0] + 2 * p[2][1] + p[2][2] - p[0][0] - 2 * p[0][1] - p[0][2];
        tile[row][column].set([gx, gy]);
    }
    block::sync();
    let strength = |x: usize, y: usize| tile[y][x].get().iter().map(|&g| i32::from(g).pow(2)).sum::<i32>();
    let (x, y) = (thread::index().x as usize + 1, thread::index().y as usize + 1);
    for (_, edge) in edges {
        let [gx, gy] = tile[y][x].get();
        let (before, after) = match Slope::of(gx.into(), gy.into()) {
            Slope::Across => (strength(x - 1, y), strength(x + 1, y)),
            Slope::Down => (strength(x, y - 1), strength(x, y + 1)),
            Slope::Falling => (strength(x - 1, y - 1), strength(x + 1, y + 1)),
            Slope::Rising => (strength(x + 1, y - 1), strength(x - 1, y + 1)),
        };
        *edge = match strength(x, y) {
            own if own <= before || own < after || own < weak => 0,
            own if own < strong => 128,
            _ => 255,
        };
    }
}

pub const LIFT: usize = 128;
pub const LAYERS: usize = 12;
pub const CHECKED: usize = 7;
pub const CODE_BITS: usize = 24 * LIFT;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Circulant { pub column: u16, pub shift: u16 }

/// Decodes a quasi-cyclic LDPC code by layered min-sum. A block has a word, and a thread has one check of each layer.
#[kernel(threads = LIFT)]
pub fn ldpc_decode(iterations: u32, code: &[[Circulant; CHECKED]], received: &[i8], decoded: BlockRows<i16>) {
    let beliefs = shared!([i16; CODE_BITS]);
    let messages = shared!([[[i8; LIFT]; CHECKED]; LAYERS]);
    let check = thread::rank() as usize;
    for (word, out) in decoded {
        for bit in out.columns() {
            beliefs[bit].set(received[word * CODE_BITS + bit].into());
        }
        block::sync();
        for iteration in 0..iterations {
            let mut failed = false;
            for (layer, circulants) in code.iter().enumerate() {
                let bits = circulants.map(|c| usize::from(c.column) * LIFT + (check + usize::from(c.shift)) % LIFT);
                let mut inputs = [0i32; CHECKED];
                let (mut least, mut second, mut negative, mut parity) = (127, 127, false, false);
                for e in 0..CHECKED {
                    let belief = i32::from(beliefs[bits[e]].get());
                    let old = if iteration == 0 { 0 } else { messages[layer][e][check].get() };
                    inputs[e] = belief - i32::from(old);
                    parity ^= belief < 0;
                    negative ^= inputs[e] < 0;
                    second = second.min(inputs[e].abs().max(least));
                    least = least.min(inputs[e].abs());
                }
                for (e, input) in inputs.into_iter().enumerate() {
                    let size = 3 * if input.abs() == least { second } else { least } / 4;
                    let message = if negative != (input < 0) { -size } else { size };
                    messages[layer][e][check].set(message as i8);
                    beliefs[bits[e]].set((input + message) as i16);
                }
                failed |= parity;
                block::sync();
            }
            if block::sync_count(failed) == 0 {
                break;
            }
        }
        for (bit, slot) in out {
            *slot = beliefs[bit].get();
        }
    }
}

pub const SPAN: usize = 128;
pub const LONGEST: usize = 8;

/// A state of an Aho-Corasick automaton. Keywords are numbered from one, and state zero is the root.
#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct State {
    pub next: [u16; 26],
    pub keyword: Option<NonZeroU16>,
    /// The state of the longest proper suffix that is a keyword.
    pub suffix: Option<NonZeroU16>,
}

/// Counts each keyword in a text, whatever its case. A thread counts the matches that end in its span.
#[kernel]
pub fn keyword_counts(states: &[State], text: &[u8], counts: &[AtomicU32]) {
    for span in grid::indices(text.len().div_ceil(SPAN)) {
        let (start, end) = (span * SPAN, text.len().min((span + 1) * SPAN));
        let mut state = 0;
        for at in start.saturating_sub(LONGEST - 1)..end {
            state = match text[at].to_ascii_lowercase() {
                letter @ b'a'..=b'z' => states[usize::from(state)].next[usize::from(letter - b'a')],
                _ => 0,
            };
            if at < start {
                continue;
            }
            let mut found = NonZeroU16::new(state);
            while let Some(index) = found {
                let state = &states[usize::from(index.get())];
                if let Some(keyword) = state.keyword {
                    counts[usize::from(keyword.get()) - 1].fetch_add(1, Ordering::Relaxed);
                }
                found = state.suffix;
            }
        }
    }
}
