//! Twelve kernels from simulation, cryptography, machine learning, and work on images, data and graphs.

use std::array::from_fn;
use std::iter::{once, zip};
use std::ops::{Add, Mul, Sub};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use glam::{Mat3, Vec3};
use half::f16;
use warpweft::atomic::DeviceScope;
use warpweft::prelude::*;

// ---- Simulation

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Particle {
    pub position: Vec3,
    pub velocity: Vec3,
    pub affine: Mat3,
    pub volume_ratio: f32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Fluid {
    pub dt: f32,
    pub spacing: f32,
    pub particle_mass: f32,
    pub particle_volume: f32,
    pub stiffness: f32,
    /// The number of nodes along each side of the grid.
    pub side: u32,
}

/// Spreads each particle's momentum and mass over 27 nodes, as the material point method does.
#[kernel(fp = "contract")]
pub fn mpm_scatter(fluid: Fluid, particles: &[Particle], nodes: &[DeviceCell<f32>]) {
    let (side, per_cell) = (fluid.side as usize, fluid.spacing.recip());
    for p in grid::indices(particles.len()) {
        let particle = &particles[p];
        let scaled = particle.position * per_cell;
        let base = (scaled - 0.5).as_uvec3();
        let f = scaled - base.as_vec3();
        let weights = [0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5)];
        let pressure = fluid.stiffness * (1.0 - particle.volume_ratio);
        let stress = 4.0 * fluid.dt * fluid.particle_volume * pressure * per_cell * per_cell;
        let affine = particle.affine * fluid.particle_mass + Mat3::from_diagonal(Vec3::splat(stress));
        for k in 0..3 {
            for j in 0..3 {
                for i in 0..3 {
                    let offset = (Vec3::new(i as f32, j as f32, k as f32) - f) * fluid.spacing;
                    let weight = weights[i].x * weights[j].y * weights[k].z;
                    let momentum = particle.velocity * fluid.particle_mass + affine * offset;
                    let node = ((base.z as usize + k) * side + base.y as usize + j) * side + base.x as usize + i;
                    let shares = [momentum.x, momentum.y, momentum.z, fluid.particle_mass];
                    for (cell, share) in zip(&nodes[4 * node..4 * node + 4], shares) {
                        cell.atomic(DeviceScope).accumulate(weight * share);
                    }
                }
            }
        }
    }
}

pub const REACTIONS: usize = 5;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct GridPoint {
    pub energy: f64,
    pub sections: [f64; REACTIONS],
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Ingredient {
    pub density: f64,
    pub nuclide: u32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Neutron {
    pub energy: f64,
    pub material: u32,
}

fn microscopic(table: &[GridPoint], energy: f64) -> [f64; REACTIONS] {
    let above = table.partition_point(|point| point.energy <= energy).clamp(1, table.len() - 1);
    let (low, high) = (&table[above - 1], &table[above]);
    let part = (energy - low.energy) / (high.energy - low.energy);
    from_fn(|r| low.sections[r] + part * (high.sections[r] - low.sections[r]))
}

/// Looks up the macroscopic cross sections that each neutron meets, from a table of `points` for each nuclide.
#[kernel(fp = "contract")]
pub fn cross_sections(
    points: usize,
    tables: &[GridPoint],
    recipes: &[u32],
    ingredients: &[Ingredient],
    neutrons: &[Neutron],
    out: Out<[f64; REACTIONS]>,
) {
    for (i, slot) in out {
        let Neutron { energy, material } = neutrons[i];
        let (start, end) = (recipes[material as usize], recipes[material as usize + 1]);
        let mut totals = [0.0; REACTIONS];
        for ingredient in &ingredients[start as usize..end as usize] {
            let table = &tables[ingredient.nuclide as usize * points..][..points];
            for (total, section) in totals.iter_mut().zip(microscopic(table, energy)) {
                *total += ingredient.density * section;
            }
        }
        *slot = totals;
    }
}

/// A spectral element has this many nodes along each side.
pub const ORDER: usize = 8;
pub const NODES: usize = ORDER * ORDER * ORDER;

/// Applies the Helmholtz operator to each hexahedral element. A block sweeps through one element, layer by layer.
#[kernel(threads = [ORDER, ORDER], fp = "contract")]
pub fn spectral_helmholtz(shift: f64, derivative: &[f64], geometry: View<f64, 3>, field: &[f64], out: BlockRows<f64>) {
    let d = shared!([[f64; ORDER]; ORDER]);
    let layer = shared!([[f64; ORDER]; ORDER]);
    let flux_r = shared!([[f64; ORDER]; ORDER]);
    let flux_s = shared!([[f64; ORDER]; ORDER]);
    let (i, j) = (thread::index().x as usize, thread::index().y as usize);
    d[j][i].set(derivative[j * ORDER + i]);

    for (element, row) in out {
        let node = |k: usize| (k * ORDER + j) * ORDER + i;
        let u: [f64; ORDER] = from_fn(|k| field[element * NODES + node(k)]);
        let mut result = u.map(|value| shift * value);
        for k in 0..ORDER {
            let [rr, rs, rt, ss, st, tt] = from_fn(|factor| geometry[[element, factor, node(k)]]);
            layer[j][i].set(u[k]);
            block::sync();
            let (mut ur, mut us, mut ut) = (0.0, 0.0, 0.0);
            for m in 0..ORDER {
                ur += d[i][m].get() * layer[j][m].get();
                us += d[j][m].get() * layer[m][i].get();
                ut += d[k][m].get() * u[m];
            }
            flux_r[j][i].set(rr * ur + rs * us + rt * ut);
            flux_s[j][i].set(rs * ur + ss * us + st * ut);
            let flux_t = rt * ur + st * us + tt * ut;
            block::sync();
            let mut in_layer = 0.0;
            for m in 0..ORDER {
                in_layer += d[m][i].get() * flux_r[j][m].get() + d[m][j].get() * flux_s[m][i].get();
                result[m] += d[k][m].get() * flux_t;
            }
            result[k] += in_layer;
        }
        for ((_, slot), value) in row.into_iter().zip(result) {
            *slot = value;
        }
    }
}

// ---- Cryptography

/// This is scrypt's parameter N.
pub const COST: usize = 64;
pub type MixBlock = [u32; 32];

fn quarter_round(x: &mut [u32; 16], a: usize, b: usize, c: usize, d: usize) {
    x[b] ^= x[a].wrapping_add(x[d]).rotate_left(7);
    x[c] ^= x[b].wrapping_add(x[a]).rotate_left(9);
    x[d] ^= x[c].wrapping_add(x[b]).rotate_left(13);
    x[a] ^= x[d].wrapping_add(x[c]).rotate_left(18);
}

/// Replaces `state` with Salsa20/8 of the exclusive or of the two halves.
fn xor_salsa(state: &mut [u32], other: &[u32]) {
    let input: [u32; 16] = from_fn(|i| state[i] ^ other[i]);
    let mut x = input;
    for _ in 0..4 {
        quarter_round(&mut x, 0, 4, 8, 12);
        quarter_round(&mut x, 5, 9, 13, 1);
        quarter_round(&mut x, 10, 14, 2, 6);
        quarter_round(&mut x, 15, 3, 7, 11);
        quarter_round(&mut x, 0, 1, 2, 3);
        quarter_round(&mut x, 5, 6, 7, 4);
        quarter_round(&mut x, 10, 11, 8, 9);
        quarter_round(&mut x, 15, 12, 13, 14);
    }
    for (word, (mixed, original)) in state.iter_mut().zip(zip(x, input)) {
        *word = mixed.wrapping_add(original);
    }
}

fn block_mix(block: &mut MixBlock) {
    let (low, high) = block.split_at_mut(16);
    xor_salsa(low, high);
    xor_salsa(high, low);
}

/// Runs scrypt's memory-hard function, ROMix, on each block in place.
#[kernel]
pub fn scrypt_mix(blocks: Out<MixBlock>, scratch: Out<[MixBlock; COST]>) {
    for (_, (block, history)) in (blocks, scratch).zipped() {
        let mut x = *block;
        for entry in history.iter_mut() {
            *entry = x;
            block_mix(&mut x);
        }
        for _ in 0..COST {
            let earlier = &history[x[16] as usize % COST];
            x.iter_mut().zip(earlier).for_each(|(word, other)| *word ^= other);
            block_mix(&mut x);
        }
        *block = x;
    }
}

/// This is an element of the BabyBear field, in Montgomery's form.
#[derive(Clone, Copy, DeviceData)]
#[repr(transparent)]
pub struct BabyBear(pub u32);

impl BabyBear {
    pub const P: u32 = 0x7800_0001;
    const P_INVERSE: u32 = 0x8800_0001;
    const ELEVEN: Self = Self(((11u64 << 32) % Self::P as u64) as u32);

    fn halve(self) -> Self {
        Self(if self.0 & 1 == 1 { self.0 + Self::P } else { self.0 } >> 1)
    }
}

impl Add for BabyBear {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = self.0 + other.0;
        Self(sum.min(sum.wrapping_sub(Self::P)))
    }
}

impl Sub for BabyBear {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let difference = self.0.wrapping_sub(other.0);
        Self(difference.min(difference.wrapping_add(Self::P)))
    }
}

impl Mul for BabyBear {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = u64::from(self.0) * u64::from(other.0);
        let multiple = u64::from((product as u32).wrapping_mul(Self::P_INVERSE)) * u64::from(Self::P);
        Self((product >> 32) as u32) - Self((multiple >> 32) as u32)
    }
}

/// This is an element of the extension in which the fourth power of x is eleven.
#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Quartic(pub [BabyBear; 4]);

impl Mul for Quartic {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let mut wide = [BabyBear(0); 7];
        for (i, &a) in self.0.iter().enumerate() {
            for (j, &b) in other.0.iter().enumerate() {
                wide[i + j] = wide[i + j] + a * b;
            }
        }
        Self(from_fn(|i| wide.get(i + 4).map_or(wide[i], |&high| wide[i] + high * BabyBear::ELEVEN)))
    }
}

/// Takes a polynomial's values at x and at minus x, and the inverse of twice x.
fn fold_pair(plus: Quartic, minus: Quartic, challenge: Quartic, twiddle: BabyBear) -> Quartic {
    let odd = Quartic(from_fn(|i| (plus.0[i] - minus.0[i]) * twiddle)) * challenge;
    Quartic(from_fn(|i| (plus.0[i] + minus.0[i]).halve() + odd.0[i]))
}

/// Folds a codeword twice, as a FRI prover does. The codeword and the twiddles are in bit-reversed order.
#[kernel]
pub fn fri_fold(challenges: [Quartic; 2], codeword: &[Quartic], twiddles: &[BabyBear], folded: Out<[u32; 4]>) {
    let (cosets, _) = codeword.as_chunks::<4>();
    for (i, slot) in folded {
        let [a, b, c, d] = cosets[i];
        let left = fold_pair(a, b, challenges[0], twiddles[2 * i]);
        let right = fold_pair(c, d, challenges[0], twiddles[2 * i + 1]);
        *slot = fold_pair(left, right, challenges[1], twiddles[i]).0.map(|part| part.0);
    }
}

/// An input ciphertext has a mask of this length, and then a body.
pub const MASK: usize = 1024;
pub const LEVELS: usize = 4;

/// Yields the balanced digits of a torus element's top bits, starting with the least significant.
struct Digits {
    rest: u32,
    base_log: u32,
}

impl Digits {
    fn new(value: u32, base_log: u32) -> Self {
        let dropped = 32 - base_log * LEVELS as u32;
        Digits { rest: value.wrapping_add(1 << (dropped - 1)) >> dropped, base_log }
    }
}

impl Iterator for Digits {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        let digit = self.rest & ((1 << self.base_log) - 1);
        let carry = digit >> (self.base_log - 1);
        self.rest = (self.rest >> self.base_log) + carry;
        Some(digit as i32 - (carry << self.base_log) as i32)
    }
}

/// Switches each LWE ciphertext to a shorter key, as TFHE does between bootstraps.
#[kernel]
pub fn lwe_keyswitch(base_log: u32, key: &[u32], ciphertexts: &[u32], out: BlockRows<u32>) {
    let digits = shared!([i32; MASK * LEVELS]);
    let width = out.width();
    for (index, row) in out {
        let (mask, body) = ciphertexts[index * (MASK + 1)..][..MASK + 1].split_at(MASK);
        for i in row.columns_of(MASK) {
            for (level, digit) in Digits::new(mask[i], base_log).take(LEVELS).enumerate() {
                digits[i * LEVELS + level].set(digit);
            }
        }
        block::sync();
        for (column, slot) in row {
            let start = if column == width - 1 { body[0] } else { 0 };
            *slot = (0..MASK * LEVELS)
                .map(|term| key[term * width + column].wrapping_mul(digits[term].get() as u32))
                .fold(start, u32::wrapping_sub);
        }
        block::sync();
    }
}

// ---- Machine learning

pub const BINS: usize = 128;
pub const NO_SPLIT: u32 = u32::MAX;

/// These are the sums of the quantised gradients and Hessians of some samples.
#[derive(Clone, Copy, Default, DeviceData, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
pub struct Sums {
    pub gradient: i32,
    pub hessian: i32,
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Sums { gradient: self.gradient + other.gradient, hessian: self.hessian + other.hessian }
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Sums { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Regulariser {
    pub lambda: f32,
    pub min_child_weight: i32,
}

impl Regulariser {
    fn leaf_score(&self, leaf: Sums) -> Option<f32> {
        let gradient = leaf.gradient as f32;
        (leaf.hessian >= self.min_child_weight).then(|| gradient * gradient / (leaf.hessian as f32 + self.lambda))
    }

    fn split_score(&self, left: Sums, right: Sums) -> Option<f32> {
        Some(self.leaf_score(left)? + self.leaf_score(right)?)
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Split {
    score: f32,
    bin: u32,
}

impl Split {
    fn better(self, other: Self) -> Self {
        if other.score > self.score || (other.score == self.score && other.bin < self.bin) { other } else { self }
    }
}

/// Finds the best threshold in each histogram of a boosted tree, with a warp for each.
#[kernel(fp = "contract")]
pub fn best_split(rule: Regulariser, histograms: &[[Sums; BINS]], scores: WarpRows<f32>, bins: WarpRows<u32>) {
    let lane = warp::lane() as usize;
    for (row, (mut score_slot, mut bin_slot)) in (scores, bins).zipped() {
        let own: [Sums; BINS / 32] = from_fn(|chunk| histograms[row][32 * chunk + lane]);
        let total = warp::reduce(own.into_iter().fold(Sums::default(), Sums::add), Sums::add);
        let (mut before, mut best) = (Sums::default(), Split { score: 0.0, bin: NO_SPLIT });
        for (chunk, sums) in own.into_iter().enumerate() {
            let left = before + warp::Lanes::ALL.scan(sums, Sums::add);
            if let Some(score) = rule.split_score(left, total - left) {
                best = best.better(Split { score, bin: (32 * chunk + lane) as u32 });
            }
            before = warp::shuffle(left, 31);
        }
        let best = warp::reduce(best, Split::better);
        score_slot.fill(best.score);
        bin_slot.fill(best.bin);
    }
}

pub const FEATURES: usize = 128;

/// Averages each node's own message and its neighbours' with GATv2's attention, in one pass over the edges.
#[kernel(fp = "contract")]
pub fn graph_attention(
    offsets: &[u32],
    neighbours: &[u32],
    attention: &[f32],
    messages: &[f32],
    queries: &[f32],
    out: WarpRows<f32>,
) {
    let lane = warp::lane() as usize;
    let share = |matrix: &[f32], row: usize| -> [f32; FEATURES / 32] {
        from_fn(|k| matrix[row * FEATURES + 32 * k + lane])
    };
    let leaky = |x: f32| if x > 0.0 { x } else { 0.2 * x };
    let attention = share(attention, 0);
    for (node, row) in out {
        let query = share(queries, node);
        let edges = &neighbours[offsets[node] as usize..offsets[node + 1] as usize];
        let (mut peak, mut total, mut sums) = (f32::NEG_INFINITY, 0.0, [0.0; FEATURES / 32]);
        for source in once(node).chain(edges.iter().map(|&source| source as usize)) {
            let message = share(messages, source);
            let partial: f32 = zip(message, query).zip(attention).map(|((m, q), a)| a * leaky(m + q)).sum();
            let score = warp::reduce(partial, |a, b| a + b);
            let next_peak = peak.max(score);
            let (fade, weight) = ((peak - next_peak).exp(), (score - next_peak).exp());
            total = total * fade + weight;
            for (sum, m) in sums.iter_mut().zip(message) {
                *sum = *sum * fade + weight * m;
            }
            peak = next_peak;
        }
        for ((_, slot), sum) in row.into_iter().zip(sums) {
            *slot = sum / total;
        }
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(4))]
pub struct Feature(pub [f16; 2]);

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Level {
    pub scale: f32,
    pub resolution: u32,
    /// The level's features start here in the table.
    pub offset: u32,
    pub size: u32,
}

impl Level {
    /// A coarse level has a feature for every corner, and a fine one hashes its corners.
    fn slot(&self, [x, y, z]: [u32; 3]) -> usize {
        let index = if u64::from(self.resolution).pow(3) <= u64::from(self.size) {
            (z * self.resolution + y) * self.resolution + x
        } else {
            x ^ y.wrapping_mul(2_654_435_761) ^ z.wrapping_mul(805_459_861)
        };
        (self.offset + index % self.size) as usize
    }
}

/// Encodes points with the multiresolution hash grid of Instant NGP. The output has a row for each level.
#[kernel(fp = "contract")]
pub fn hash_encoding(levels: &[Level], table: &[Feature], points: &[[f32; 3]], out: Out2d<[f32; 2]>) {
    for ((point, level), slot) in out {
        let level = levels[level];
        let position = points[point].map(|x| x.mul_add(level.scale, 0.5));
        let (cell, past) = (position.map(|x| x.floor() as u32), position.map(|x| x - x.floor()));
        let mut encoded = [0.0; 2];
        for corner in 0..8 {
            let (mut at, mut weight) = (cell, 1.0);
            for axis in 0..3 {
                if corner & (1 << axis) == 0 {
                    weight *= 1.0 - past[axis];
                } else {
                    weight *= past[axis];
                    at[axis] += 1;
                }
            }
            let Feature([first, second]) = table[level.slot(at)];
            encoded[0] += weight * first.to_f32();
            encoded[1] += weight * second.to_f32();
        }
        *slot = encoded;
    }
}

// ---- Images, data and graphs

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(4))]
pub struct Rgba(pub [u8; 4]);

#[derive(Clone, Copy)]
struct Colour {
    r: i32,
    g: i32,
    b: i32,
}

impl From<Rgba> for Colour {
    fn from(Rgba([r, g, b, _]): Rgba) -> Self {
        Colour { r: r.into(), g: g.into(), b: b.into() }
    }
}

impl Colour {
    fn combine(self, other: Self, f: impl Fn(i32, i32) -> i32) -> Self {
        Colour { r: f(self.r, other.r), g: f(self.g, other.g), b: f(self.b, other.b) }
    }

    fn distance(self, other: Self) -> i32 {
        let Colour { r, g, b } = self.combine(other, |a, b| (a - b).pow(2));
        r + g + b
    }

    fn to_565(self) -> u32 {
        (((self.r >> 3) << 11) | ((self.g >> 2) << 5) | (self.b >> 3)) as u32
    }

    fn from_565(bits: u32) -> Self {
        let [r, g, b] = [bits >> 11, (bits >> 5) & 63, bits & 31].map(|part| part as i32);
        Colour { r: (r << 3) | (r >> 2), g: (g << 2) | (g >> 4), b: (b << 3) | (b >> 2) }
    }
}

/// Compresses each square of sixteen pixels to BC1, with end points just inside the colours' bounding box.
#[kernel]
pub fn bc1_compress(image: View<Rgba, 2>, blocks: Out2d<[u32; 2]>) {
    for ((x, y), block) in blocks {
        let pixels: [Colour; 16] = from_fn(|i| image[[4 * y + i / 4, 4 * x + i % 4]].into());
        let (low, high) = pixels[1..].iter().fold((pixels[0], pixels[0]), |(low, high), &pixel| {
            (low.combine(pixel, i32::min), high.combine(pixel, i32::max))
        });
        let first = high.combine(low, |high, low| high - ((high - low) >> 4)).to_565();
        let second = low.combine(high, |low, high| low + ((high - low) >> 4)).to_565();
        let (a, b) = (Colour::from_565(first), Colour::from_565(second));
        let third = |near, far| (2 * near + far) / 3;
        let palette = [a, b, a.combine(b, third), b.combine(a, third)];
        let mut selectors = 0;
        for (i, pixel) in pixels.iter().enumerate() {
            let (nearest, _) = palette.iter().enumerate().min_by_key(|(_, entry)| entry.distance(*pixel)).unwrap();
            selectors |= (nearest as u32) << (2 * i);
        }
        *block = [first | (second << 16), selectors];
    }
}

pub const PAGE: usize = 512;

enum Corruption {
    Truncated = -1,
    TooLong = -2,
    BadDistance = -3,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Corruption> {
        let (taken, rest) = self.0.split_at_checked(count).ok_or(Corruption::Truncated)?;
        self.0 = rest;
        Ok(taken)
    }

    /// A length of fifteen goes on in the following bytes.
    fn length(&mut self, nibble: u8) -> Result<usize, Corruption> {
        let (mut length, mut has_more) = (usize::from(nibble), nibble == 15);
        while has_more {
            let byte = self.bytes(1)?[0];
            length += usize::from(byte);
            has_more = byte == 255;
        }
        Ok(length)
    }
}

fn decode_page(mut input: Reader, page: &mut [u8]) -> Result<usize, Corruption> {
    let mut written = 0;
    loop {
        let token = input.bytes(1)?[0];
        let count = input.length(token >> 4)?;
        let literals = input.bytes(count)?;
        page.get_mut(written..written + count).ok_or(Corruption::TooLong)?.copy_from_slice(literals);
        written += count;
        if input.0.is_empty() {
            return Ok(written);
        }
        let pair = input.bytes(2)?;
        let distance = usize::from(u16::from_le_bytes([pair[0], pair[1]]));
        let count = input.length(token & 15)? + 4;
        if distance == 0 || distance > written {
            return Err(Corruption::BadDistance);
        }
        if written + count > page.len() {
            return Err(Corruption::TooLong);
        }
        for at in written..written + count {
            page[at] = page[at - distance];
        }
        written += count;
    }
}

/// Decodes one LZ4 block in each thread. A status is the page's length, or a negative code for an error.
#[kernel]
pub fn lz4_decode(offsets: &[u32], compressed: &[u8], pages: Out<[u8; PAGE]>, statuses: Out<i32>) {
    for (i, (page, status)) in (pages, statuses).zipped() {
        let input = Reader(&compressed[offsets[i] as usize..offsets[i + 1] as usize]);
        *status = match decode_page(input, page) {
            Ok(length) => length as i32,
            Err(corruption) => corruption as i32,
        };
    }
}

/// This many threads share the edges of one vertex.
pub const GANG: usize = 8;

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(8))]
pub struct Edge {
    pub target: u32,
    pub weight: u32,
}

/// Relaxes the edges that leave a frontier of vertices and their distances, in a search for shortest paths.
/// A label holds a distance above a parent, and each vertex whose label falls gets a bit in `changed`.
#[kernel]
pub fn relax_edges(
    offsets: &[u32],
    edges: &[Edge],
    frontier: &[[u32; 2]],
    labels: &[AtomicU64],
    changed: &[AtomicU32],
) {
    for worker in grid::indices(frontier.len() * GANG) {
        let [vertex, distance] = frontier[worker / GANG];
        let leaving = &edges[offsets[vertex as usize] as usize..offsets[vertex as usize + 1] as usize];
        for edge in leaving.iter().skip(worker % GANG).step_by(GANG) {
            let Some(through) = distance.checked_add(edge.weight) else { continue };
            let (target, label) = (edge.target as usize, (u64::from(through) << 32) | u64::from(vertex));
            if label < labels[target].fetch_min(label, Relaxed) {
                changed[target / 32].fetch_or(1 << (target % 32), Relaxed);
            }
        }
    }
}
