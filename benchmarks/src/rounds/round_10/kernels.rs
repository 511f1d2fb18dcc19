//! Kernels for simulation, cryptography and machine learning, and for images, text and signals.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};
use std::sync::atomic::{AtomicI32, Ordering};

use glam::Vec3;
use half::{bf16, f16};
use warpweft::prelude::*;

// ---- Simulation

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Grain {
    pub position: Vec3,
    pub radius: f32,
    pub velocity: Vec3,
    pub spin: Vec3,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Material {
    pub stiffness: f32,
    pub damping: f32,
    pub viscosity: f32,
    pub friction: f32,
}

struct Contact {
    normal: Vec3,
    overlap: f32,
    radius: f32,
    velocity: Vec3,
}

impl Grain {
    /// The normal points towards this grain, and the velocity is that of its surface against the other's.
    fn touch(&self, other: &Grain) -> Option<Contact> {
        let (apart, reach) = (self.position - other.position, self.radius + other.radius);
        if apart.length_squared() >= reach * reach {
            return None;
        }
        let distance = apart.length();
        let normal = apart / distance;
        let rolling = self.spin * self.radius + other.spin * other.radius;
        Some(Contact {
            normal,
            overlap: (reach - distance).max(0.0),
            radius: self.radius * other.radius / reach,
            velocity: self.velocity - other.velocity - rolling.cross(normal),
        })
    }
}

impl Material {
    /// This is Hunt and Crossley's normal force, with viscous friction up to Coulomb's limit.
    fn force(&self, contact: &Contact) -> Vec3 {
        let parting = contact.velocity.dot(contact.normal);
        let elastic = self.stiffness * (contact.radius * contact.overlap).sqrt() * contact.overlap;
        let pressure = (elastic * (1.0 - self.damping * parting)).max(0.0);
        let slip = contact.velocity - contact.normal * parting;
        let drag = self.viscosity.min(self.friction * pressure / (slip.length() + 0.01));
        contact.normal * pressure - slip * drag
    }
}

/// Sums the forces and torques on each grain of a discrete element model.
#[kernel(fp = "contract")]
pub fn granular_contacts(material: Material, grains: &[Grain], offsets: &[u32], neighbours: &[u32], forces: Out<[f32; 3]>, torques: Out<[f32; 3]>) {
    for (i, (force_slot, torque_slot)) in (forces, torques).zipped() {
        let grain = grains[i];
        let near = &neighbours[offsets[i] as usize..offsets[i + 1] as usize];
        let (mut force, mut torque) = (Vec3::ZERO, Vec3::ZERO);
        for contact in near.iter().filter_map(|&j| grain.touch(&grains[j as usize])) {
            let push = material.force(&contact);
            force += push;
            torque += push.cross(contact.normal) * grain.radius;
        }
        *force_slot = force.into();
        *torque_slot = torque.into();
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Torsion {
    pub atoms: [u32; 4],
    pub barrier: f32,
    pub phase: f32,
    pub periodicity: u32,
}

const FIXED_POINT: f32 = 1_048_576.0;

/// Adds the forces of periodic dihedral angles. The sums are in fixed point, so their order does not matter.
#[kernel(fp = "contract")]
pub fn torsion_forces(torsions: &[Torsion], positions: &[Vec3], forces: &[AtomicI32], energies: Out<f32>) {
    for (t, energy) in energies {
        let Torsion { atoms, barrier, phase, periodicity } = torsions[t];
        let [p0, p1, p2, p3] = atoms.map(|atom| positions[atom as usize]);
        let (f, g, h) = (p0 - p1, p1 - p2, p3 - p2);
        let (a, b) = (f.cross(g), h.cross(g));
        let axis = g.length();
        let angle = (b.cross(a).dot(g) / axis).atan2(a.dot(b));
        let (sin, cos) = (periodicity as f32 * angle - phase).sin_cos();
        *energy = barrier * (1.0 + cos);

        let slope = -barrier * periodicity as f32 * sin;
        let first = a * (slope * axis / a.length_squared());
        let last = b * (-slope * axis / b.length_squared());
        let shift = first * (f.dot(g) / g.length_squared()) + last * (h.dot(g) / g.length_squared());
        for (atom, force) in atoms.into_iter().zip([first, -first - shift, shift - last, last]) {
            for (k, part) in force.to_array().into_iter().enumerate() {
                forces[3 * atom as usize + k].fetch_add((part * FIXED_POINT) as i32, Ordering::Relaxed);
            }
        }
    }
}

/// Solves Godunov's upwind equation, given the earliest neighbour along each axis.
fn arrival(mut known: [f32; 3], cost: f32) -> f32 {
    for (i, j) in [(0, 1), (1, 2), (0, 1)] {
        if known[i] > known[j] {
            known.swap(i, j);
        }
    }
    let [a, b, c] = known;
    let time = a + cost;
    if time <= b {
        return time;
    }
    let time = 0.5 * (a + b + (2.0 * cost * cost - (a - b).powi(2)).sqrt());
    if time <= c {
        return time;
    }
    let spread = (a - b).powi(2) + (a - c).powi(2) + (b - c).powi(2);
    (a + b + c + (3.0 * cost * cost - spread).sqrt()) / 3.0
}

/// Takes one Jacobi step towards the first arrival times of a seismic wave.
#[kernel(fp = "contract")]
pub fn eikonal_update(spacing: f32, speeds: View<f32, 3>, times: View<f32, 3>, next: Out3d<f32>) {
    let time = |z, y, x| times.get([z, y, x]).map_or(f32::INFINITY, |time| *time);
    for ((x, y, z), slot) in next {
        let known = [
            time(z, y, x.wrapping_sub(1)).min(time(z, y, x + 1)),
            time(z, y.wrapping_sub(1), x).min(time(z, y + 1, x)),
            time(z.wrapping_sub(1), y, x).min(time(z + 1, y, x)),
        ];
        *slot = times[[z, y, x]].min(arrival(known, spacing / speeds[[z, y, x]]));
    }
}

// ---- Cryptography

const LEFT_WORDS: [usize; 80] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
    7, 4, 13, 1, 10, 6, 15, 3, 12, 0, 9, 5, 2, 14, 11, 8,
    3, 10, 14, 4, 9, 15, 8, 1, 2, 7, 0, 6, 13, 11, 5, 12,
    1, 9, 11, 10, 0, 8, 12, 4, 13, 3, 7, 15, 14, 5, 6, 2,
    4, 0, 5, 9, 7, 12, 2, 10, 14, 1, 3, 8, 11, 6, 15, 13,
];
const RIGHT_WORDS: [usize; 80] = [
    5, 14, 7, 0, 9, 2, 11, 4, 13, 6, 15, 8, 1, 10, 3, 12,
    6, 11, 3, 7, 0, 13, 5, 10, 14, 15, 8, 12, 4, 9, 1, 2,
    15, 5, 1, 3, 7, 14, 6, 9, 11, 8, 12, 2, 10, 0, 4, 13,
    8, 6, 4, 1, 3, 11, 15, 0, 5, 12, 2, 13, 9, 7, 10, 14,
    12, 15, 10, 4, 1, 5, 8, 7, 6, 2, 13, 14, 0, 3, 9, 11,
];
const LEFT_TURNS: [u32; 80] = [
    11, 14, 15, 12, 5, 8, 7, 9, 11, 13, 14, 15, 6, 7, 9, 8,
    7, 6, 8, 13, 11, 9, 7, 15, 7, 12, 15, 9, 11, 7, 13, 12,
    11, 13, 6, 7, 14, 9, 13, 15, 14, 8, 13, 6, 5, 12, 7, 5,
    11, 12, 14, 15, 14, 15, 9, 8, 9, 14, 5, 6, 8, 6, 5, 12,
    9, 15, 5, 11, 6, 8, 13, 12, 5, 12, 13, 14, 11, 8, 5, 6,
];
const RIGHT_TURNS: [u32; 80] = [
    8, 9, 9, 11, 13, 15, 15, 5, 7, 7, 8, 11, 14, 14, 12, 6,
    9, 13, 15, 7, 12, 8, 9, 11, 7, 7, 12, 7, 6, 15, 13, 11,
    9, 7, 15, 11, 8, 6, 6, 14, 12, 13, 5, 14, 13, 13, 7, 5,
    15, 5, 8, 11, 14, 14, 6, 14, 6, 9, 12, 9, 12, 5, 15, 8,
    8, 5, 12, 9, 12, 5, 14, 6, 8, 13, 6, 5, 15, 13, 11, 11,
];
const LEFT_KEYS: [u32; 5] = [0, 0x5A82_7999, 0x6ED9_EBA1, 0x8F1B_BCDC, 0xA953_FD4E];
const RIGHT_KEYS: [u32; 5] = [0x50A2_8BE6, 0x5C4D_D124, 0x6D70_3EF3, 0x7A6D_76E9, 0];
const RIPEMD_START: [u32; 5] = [0x6745_2301, 0xEFCD_AB89, 0x98BA_DCFE, 0x1032_5476, 0xC3D2_E1F0];

fn ripemd_step([a, b, c, d, e]: [u32; 5], function: usize, word: u32, key: u32, turn: u32) -> [u32; 5] {
    let mixed = match function {
        0 => b ^ c ^ d,
        1 => (b & c) | (!b & d),
        2 => (b | !c) ^ d,
        3 => (b & d) | (c & !d),
        _ => b ^ (c | !d),
    };
    let sum = a.wrapping_add(mixed).wrapping_add(word).wrapping_add(key);
    [e, sum.rotate_left(turn).wrapping_add(e), b, c.rotate_left(10), d]
}

/// Hashes messages of 32 bytes, as the second half of Bitcoin's HASH160 does.
#[kernel]
pub fn ripemd160(messages: &[[u32; 8]], digests: Out<[u32; 5]>) {
    for (i, digest) in digests {
        let mut words = [0; 16];
        words[..8].copy_from_slice(&messages[i]);
        words[8] = 0x80;
        words[14] = 256;
        let (mut left, mut right) = (RIPEMD_START, RIPEMD_START);
        for j in 0..80 {
            let round = j / 16;
            left = ripemd_step(left, round, words[LEFT_WORDS[j]], LEFT_KEYS[round], LEFT_TURNS[j]);
            right = ripemd_step(right, 4 - round, words[RIGHT_WORDS[j]], RIGHT_KEYS[round], RIGHT_TURNS[j]);
        }
        *digest = from_fn(|k| RIPEMD_START[(k + 1) % 5].wrapping_add(left[(k + 2) % 5]).wrapping_add(right[(k + 3) % 5]));
    }
}

pub const KEM_PRIME: i16 = 3329;
pub const QUADS: usize = 64;

/// A polynomial in the transformed domain has 256 coefficients, and each four of them share a root of unity.
pub type Polynomial = [[i16; 4]; QUADS];

fn montgomery_product(a: i16, b: i16) -> i16 {
    let product = i32::from(a) * i32::from(b);
    let factor = (product as i16).wrapping_mul(-3327);
    ((product - i32::from(factor) * i32::from(KEM_PRIME)) >> 16) as i16
}

fn barrett(a: i16) -> i16 {
    let quotient = (20159 * i32::from(a) + (1 << 25)) >> 26;
    (i32::from(a) - quotient * i32::from(KEM_PRIME)) as i16
}

/// Multiplies two linear polynomials, where the square of the variable is `zeta`.
fn base_product(a: &[i16], b: &[i16], zeta: i16) -> [i16; 2] {
    [
        montgomery_product(montgomery_product(a[1], b[1]), zeta) + montgomery_product(a[0], b[0]),
        montgomery_product(a[0], b[1]) + montgomery_product(a[1], b[0]),
    ]
}

/// Multiplies each session's matrix of polynomials by its secret vector, as ML-KEM does to make a key.
#[kernel]
pub fn mlkem_products(rank: usize, zetas: &[i16], matrices: &[Polynomial], secrets: &[Polynomial], out: Out<[i16; 4]>) {
    for (i, slot) in out {
        let (row, quad) = (i / QUADS, i % QUADS);
        let entries = &matrices[row * rank..][..rank];
        let secret = &secrets[row / rank * rank..][..rank];
        let zeta = zetas[quad];
        let mut sum = [0; 4];
        for (a, b) in entries.iter().zip(secret) {
            let (a, b) = (a[quad], b[quad]);
            let low = base_product(&a[..2], &b[..2], zeta);
            let high = base_product(&a[2..], &b[2..], -zeta);
            for (sum, term) in sum.iter_mut().zip(low.into_iter().chain(high)) {
                *sum += term;
            }
        }
        *slot = sum.map(barrett);
    }
}

pub const GOLDILOCKS: u64 = 0xFFFF_FFFF_0000_0001;
const EPSILON: u64 = 0xFFFF_FFFF;
pub const SUMCHECK_THREADS: usize = 256;

/// An element of the Goldilocks field, which is always below the modulus.
#[derive(Clone, Copy, DeviceData, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Felt(pub u64);

impl Add for Felt {
    type Output = Felt;

    fn add(self, other: Felt) -> Felt {
        let (sum, carried) = self.0.overflowing_add(other.0);
        Felt(if carried || sum >= GOLDILOCKS { sum.wrapping_sub(GOLDILOCKS) } else { sum })
    }
}

impl Sub for Felt {
    type Output = Felt;

    fn sub(self, other: Felt) -> Felt {
        let (difference, borrowed) = self.0.overflowing_sub(other.0);
        Felt(if borrowed { difference.wrapping_add(GOLDILOCKS) } else { difference })
    }
}

impl Mul for Felt {
    type Output = Felt;

    fn mul(self, other: Felt) -> Felt {
        let wide = u128::from(self.0) * u128::from(other.0);
        let (low, high) = (wide as u64, (wide >> 64) as u64);
        let (mut rest, borrowed) = low.overflowing_sub(high >> 32);
        if borrowed {
            rest -= EPSILON;
        }
        let (mut sum, carried) = rest.overflowing_add((high & EPSILON) * EPSILON);
        if carried {
            sum += EPSILON;
        }
        Felt(sum.checked_sub(GOLDILOCKS).unwrap_or(sum))
    }
}

/// Gives each block's share of a round of Spartan's sum-check of `eq * (a * b - c)`, at the points 0 to 3.
#[kernel(threads = SUMCHECK_THREADS)]
pub fn sumcheck_round(eq: &[Felt], a: &[Felt], b: &[Felt], c: &[Felt], partials: &[DeviceCell<[u64; 4]>]) {
    let half = eq.len() / 2;
    let mut sums = [Felt(0); 4];
    for i in grid::indices(half) {
        let mut lines = [eq, a, b, c].map(|table| (table[i], table[half + i] - table[i]));
        for sum in &mut sums {
            let [eq, a, b, c] = lines.map(|(value, _)| value);
            *sum = *sum + eq * (a * b - c);
            lines = lines.map(|(value, slope)| (value + slope, slope));
        }
    }
    let total = block::reduce(sums, |x, y| from_fn(|t| x[t] + y[t]));
    if thread::rank() == 0 {
        partials[block::rank()].set(total.map(|felt| felt.0));
    }
}

// ---- Machine learning

pub const DELTA_WIDTH: usize = 64;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Gate {
    pub log_decay: f32,
    pub rate: f32,
}

/// Runs the recurrence of a gated DeltaNet. A block has one head, and a thread has one column of its state.
#[kernel(threads = DELTA_WIDTH, fp = "contract")]
pub fn gated_delta(queries: &[bf16], keys: &[bf16], values: &[bf16], gates: &[Gate], out: BlockRows<f32>) {
    let (query, key) = (shared!([f32; DELTA_WIDTH]), shared!([f32; DELTA_WIDTH]));
    let (width, rank) = (out.width(), thread::rank() as usize);
    for (head, row) in out {
        let mut state = [0.0f32; DELTA_WIDTH];
        for (column, slot) in row {
            let at = head * width + column;
            query[rank].set(queries[at].to_f32());
            key[rank].set(keys[at].to_f32());
            block::sync();

            let gate = gates[at / DELTA_WIDTH];
            let decay = gate.log_decay.exp();
            let mut recalled = 0.0;
            for k in 0..DELTA_WIDTH {
                state[k] *= decay;
                recalled += state[k] * key[k].get();
            }
            let delta = gate.rate * (values[at].to_f32() - recalled);
            let mut answer = 0.0;
            for k in 0..DELTA_WIDTH {
                state[k] += key[k].get() * delta;
                answer += state[k] * query[k].get();
            }
            *slot = answer;
            block::sync();
        }
    }
}

fn winograd_line(d: [f32; 6]) -> [f32; 6] {
    [
        4.0 * d[0] - 5.0 * d[2] + d[4],
        d[3] + d[4] - 4.0 * (d[1] + d[2]),
        d[4] - d[3] + 4.0 * (d[1] - d[2]),
        d[4] - d[2] + 2.0 * (d[3] - d[1]),
        d[4] - d[2] - 2.0 * (d[3] - d[1]),
        4.0 * d[1] - 5.0 * d[3] + d[5],
    ]
}

/// Transforms the padded input tiles of Winograd's F(4x4, 3x3) convolution into the operands of 36 products.
#[kernel(fp = "contract")]
pub fn winograd_input(width: i32, height: i32, input: &[f32], out: &[DeviceCell<f32>]) {
    let (across, down) = ((width + 3) / 4, (height + 3) / 4);
    let tiles = out.len() / 36;
    let tile = thread::global_rank();
    if tile >= tiles {
        return;
    }
    let id = tile as i32;
    let (left, top, plane) = (id % across * 4 - 1, id / across % down * 4 - 1, id / (across * down));
    let pixel = |x: i32, y: i32| {
        let inside = (0..width).contains(&x) && (0..height).contains(&y);
        if inside { input[((plane * height + y) * width + x) as usize] } else { 0.0 }
    };
    let rows: [[f32; 6]; 6] = from_fn(|r| winograd_line(from_fn(|c| pixel(left + c as i32, top + r as i32))));
    for c in 0..6 {
        for (r, value) in winograd_line(rows.map(|row| row[c])).into_iter().enumerate() {
            out[(r * 6 + c) * tiles + tile].set(value);
        }
    }
}

pub const PAGE_TOKENS: usize = 16;

/// A head has 128 channels, which is four for each lane.
pub type Head = [[f16; 4]; 32];
pub type Page = [Head; PAGE_TOKENS];

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Decoder {
    pub heads: u32,
    pub cache_heads: u32,
    pub max_pages: u32,
    pub scale: f32,
}

struct RunningSoftmax {
    peak: f32,
    total: f32,
    sum: [f32; 4],
}

impl RunningSoftmax {
    fn push(&mut self, score: f32, value: [f32; 4]) {
        let peak = self.peak.max(score);
        let (fade, weight) = ((self.peak - peak).exp(), (score - peak).exp());
        self.peak = peak;
        self.total = self.total * fade + weight;
        for (sum, value) in self.sum.iter_mut().zip(value) {
            *sum = *sum * fade + weight * value;
        }
    }
}

/// Attends from each sequence's newest token to a paged cache. A warp has one query head.
#[kernel(fp = "contract")]
pub fn paged_decode(decoder: Decoder, lengths: &[u32], page_tables: &[u32], queries: &[Head], keys: &[Page], values: &[Page], out: WarpRows<[f16; 4]>) {
    let Decoder { heads, cache_heads, max_pages, scale } = decoder;
    let lane = warp::lane() as usize;
    for (row, mut slot) in out {
        let (sequence, head) = (row as u32 / heads, row as u32 % heads);
        let cache_head = head / (heads / cache_heads);
        let table = &page_tables[(sequence * max_pages) as usize..][..max_pages as usize];
        let query = queries[row][lane].map(|q| q.to_f32() * scale);
        let mut softmax = RunningSoftmax { peak: f32::NEG_INFINITY, total: 0.0, sum: [0.0; 4] };
        for token in 0..lengths[sequence as usize] as usize {
            let page = (table[token / PAGE_TOKENS] * cache_heads + cache_head) as usize;
            let key = keys[page][token % PAGE_TOKENS][lane];
            let mut score: f32 = query.iter().zip(key).map(|(q, k)| q * k.to_f32()).sum();
            for mask in [16, 8, 4, 2, 1] {
                score += warp::shuffle_xor(score, mask);
            }
            softmax.push(score, values[page][token % PAGE_TOKENS][lane].map(f16::to_f32));
        }
        slot.fill(softmax.sum.map(|sum| f16::from_f32(sum / softmax.total)));
    }
}

// ---- Images, text and signals

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Superpixel {
    pub x: i32,
    pub y: i32,
    pub colour: [i32; 3],
}

/// Gives each pixel to the nearest of the nine superpixels around it, which is the assignment step of SLIC.
#[kernel]
pub fn slic_assign(spacing: usize, compactness: i32, image: &[[u8; 3]], centres: &[Superpixel], labels: Out2d<u32>) {
    let width = labels.width();
    let (columns, rows) = (width.div_ceil(spacing), labels.height().div_ceil(spacing));
    let around = |cell: usize, count: usize| cell.saturating_sub(1)..(cell + 2).min(count);
    for ((x, y), label) in labels {
        let pixel = image[y * width + x];
        let distance = |centre: &Superpixel| {
            let colour: i32 = pixel.iter().zip(centre.colour).map(|(&p, c)| (i32::from(p) - c).pow(2)).sum();
            colour + compactness * ((x as i32 - centre.x).pow(2) + (y as i32 - centre.y).pow(2))
        };
        let nearest = around(y / spacing, rows)
            .flat_map(|row| around(x / spacing, columns).map(move |column| row * columns + column))
            .min_by_key(|&id| distance(&centres[id]));
        *label = nearest.unwrap_or(0) as u32;
    }
}

pub const LONGEST_WORD: usize = 32;

/// A slot of a hash table is empty if its token is zero. An earlier merge has a lower token.
#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct Merge {
    pub left: u16,
    pub right: u16,
    pub token: u16,
}

pub fn pair_hash(left: u16, right: u16) -> usize {
    (((u32::from(left) << 16) | u32::from(right)).wrapping_mul(0x9E37_79B1) >> 16) as usize
}

fn merged(table: &[Merge], left: u16, right: u16) -> Option<u16> {
    let mut slot = pair_hash(left, right);
    loop {
        match table[slot & (table.len() - 1)] {
            Merge { token: 0, .. } => return None,
            merge if (merge.left, merge.right) == (left, right) => return Some(merge.token),
            _ => slot += 1,
        }
    }
}

/// Encodes each word by merging its earliest known pair until none is left. Its tokens start where its bytes do.
#[kernel]
pub fn byte_pair_merge(table: &[Merge], offsets: &[u32], text: &[u8], tokens: &[DeviceCell<u16>], counts: Out<u32>) {
    for (i, count) in counts {
        let start = offsets[i] as usize;
        let word = &text[start..offsets[i + 1] as usize];
        let mut parts = [0u16; LONGEST_WORD];
        let mut len = word.len().min(LONGEST_WORD);
        for (part, &byte) in parts.iter_mut().zip(word) {
            *part = byte.into();
        }
        while let Some((token, at)) = parts[..len].windows(2).enumerate().filter_map(|(at, pair)| Some((merged(table, pair[0], pair[1])?, at))).min() {
            parts[at] = token;
            parts.copy_within(at + 2..len, at + 1);
            len -= 1;
        }
        for (cell, &part) in tokens[start..].iter().zip(&parts[..len]) {
            cell.set(part);
        }
        *count = len as u32;
    }
}

const WARP_RADIUS: usize = 8;
const BAND: usize = 2 * WARP_RADIUS + 1;

/// Gives the distance from a query to each normalised window of a series, under dynamic time warping in a band.
#[kernel(fp = "contract")]
pub fn time_warping(query: &[f32], series: &[f32], distances: Out<f32>) {
    let len = query.len();
    for (start, distance) in distances {
        let window = &series[start..start + len];
        let mean = window.iter().sum::<f32>() / len as f32;
        let variance = window.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / len as f32;
        let scale = 1.0 / (variance + 1e-6).sqrt();

        let mut previous = [f32::INFINITY; BAND];
        previous[WARP_RADIUS] = 0.0;
        for (i, &wanted) in query.iter().enumerate() {
            let mut current = [f32::INFINITY; BAND];
            for k in 0..BAND {
                let Some(sample) = (i + k).checked_sub(WARP_RADIUS).and_then(|j| window.get(j)) else { continue };
                let mut best = previous[k];
                if k + 1 < BAND {
                    best = best.min(previous[k + 1]);
                }
                if k > 0 {
                    best = best.min(current[k - 1]);
                }
                let error = (sample - mean) * scale - wanted;
                current[k] = best + error * error;
            }
            previous = current;
        }
        *distance = previous[WARP_RADIUS].sqrt();
    }
}
