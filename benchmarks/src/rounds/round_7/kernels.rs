//! Kernels for fluids, solids, quantum circuits, cryptography, learning, graphs, audio, images and databases.
//! Each has a twin of the same name in `twins.cu`. Do not tune them: tune the compiler.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use warpweft::prelude::*;

// ---- Simulation

fn lerp(from: f32, to: f32, part: f32) -> f32 {
    from + part * (to - from)
}

/// Gives the cell below a coordinate and the distance past it, after clamping the coordinate to its axis.
fn locate(coordinate: f32, cells: usize) -> (usize, f32) {
    let inside = coordinate.max(0.0).min((cells - 1) as f32);
    let below = (inside as usize).min(cells - 2);
    (below, inside - below as f32)
}

/// Takes a semi-Lagrangian step. Each cell gets the density from the place where its fluid was a step ago.
#[kernel(fp = "contract")]
pub fn advect_smoke(dt: f32, velocity: View<[f32; 3], 3>, density: View<f32, 3>, next: Out3d<f32>) {
    let [depth, height, width] = density.shape();
    for ((x, y, z), slot) in next {
        let [u, v, w] = velocity[[z, y, x]];
        let (i, a) = locate(x as f32 - dt * u, width);
        let (j, b) = locate(y as f32 - dt * v, height);
        let (k, c) = locate(z as f32 - dt * w, depth);
        let row = |k, j| lerp(density[[k, j, i]], density[[k, j, i + 1]], a);
        let plane = |k| lerp(row(k, j), row(k, j + 1), b);
        *slot = lerp(plane(k), plane(k + 1), c);
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Tensor(pub [[f32; 3]; 3]);

impl Tensor {
    fn with(entry: impl Fn(usize, usize) -> f32) -> Self {
        Tensor(from_fn(|i| from_fn(|j| entry(i, j))))
    }

    fn transposed(self) -> Self {
        Tensor::with(|i, j| self.0[j][i])
    }

    fn trace(self) -> f32 {
        (0..3).map(|i| self.0[i][i]).sum()
    }

    fn norm_squared(self) -> f32 {
        self.0.iter().flatten().map(|entry| entry * entry).sum()
    }

    /// Gives the part that changes a shape and keeps its volume.
    fn deviator(self) -> Self {
        let mean = self.trace() / 3.0;
        Tensor::with(|i, j| if i == j { self.0[i][j] - mean } else { self.0[i][j] })
    }
}

impl Mul for Tensor {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Tensor::with(|i, j| (0..3).map(|k| self.0[i][k] * other.0[k][j]).sum())
    }
}

/// This is a linear finite element, with the inverse of the matrix of its edges at rest.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Tetrahedron {
    pub nodes: [u32; 4],
    pub inverse_rest: Tensor,
}

/// Finds each element's energy density and von Mises stress in a Saint Venant-Kirchhoff solid.
#[kernel(fp = "contract")]
pub fn element_stress(mu: f32, lambda: f32, displacements: &[[f32; 3]], elements: &[Tetrahedron], energies: Out<f32>, stresses: Out<f32>) {
    for (e, (energy, stress)) in (energies, stresses).zipped() {
        let element = &elements[e];
        let [origin, corners @ ..] = element.nodes.map(|node| displacements[node as usize]);
        let gradient = Tensor::with(|i, j| corners[j][i] - origin[i]) * element.inverse_rest;
        let square = gradient.transposed() * gradient;
        let strain = Tensor::with(|i, j| 0.5 * (gradient.0[i][j] + gradient.0[j][i] + square.0[i][j]));
        *energy = mu * strain.norm_squared() + 0.5 * lambda * strain.trace() * strain.trace();
        *stress = 2.0 * mu * (1.5 * strain.deviator().norm_squared()).sqrt();
    }
}

/// This is a unitary matrix on two qubits, of which `low` is the less significant.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Gate {
    pub re: [[f64; 4]; 4],
    pub im: [[f64; 4]; 4],
    pub low: u32,
    pub high: u32,
}

fn insert_zero_bit(index: usize, place: u32) -> usize {
    let below = index & ((1 << place) - 1);
    ((index - below) << 1) | below
}

/// Applies a gate to a state vector. A thread takes the four amplitudes that differ only in the gate's qubits.
#[kernel(fp = "contract")]
pub fn quantum_gate(gate: Gate, re: &[f64], im: &[f64], next_re: &[DeviceCell<f64>], next_im: &[DeviceCell<f64>]) {
    let group = thread::global_index().x as usize;
    if group >= re.len() / 4 {
        return;
    }
    let base = insert_zero_bit(insert_zero_bit(group, gate.low), gate.high);
    let (low, high) = (1 << gate.low, 1 << gate.high);
    let places = [base, base | low, base | high, base | low | high];
    let (mut a, mut b) = ([0.0; 4], [0.0; 4]);
    for k in 0..4 {
        a[k] = re[places[k]];
        b[k] = im[places[k]];
    }
    for row in 0..4 {
        let (mut sum_re, mut sum_im) = (0.0, 0.0);
        for k in 0..4 {
            sum_re += gate.re[row][k] * a[k] - gate.im[row][k] * b[k];
            sum_im += gate.re[row][k] * b[k] + gate.im[row][k] * a[k];
        }
        next_re[places[row]].set(sum_re);
        next_im[places[row]].set(sum_im);
    }
}

// ---- Cryptography

const LIMB: u64 = (1 << 51) - 1;

/// This is a number modulo the prime `2^255 - 19`, in five limbs of about 51 bits.
#[derive(Clone, Copy)]
struct Field([u64; 5]);

impl Field {
    const ZERO: Self = Field([0; 5]);
    const ONE: Self = Field([1, 0, 0, 0, 0]);

    fn unpack([a, b, c, d]: [u64; 4]) -> Self {
        Field([a, (a >> 51) | (b << 13), (b >> 38) | (c << 26), (c >> 25) | (d << 39), d >> 12].map(|limb| limb & LIMB))
    }

    /// Gives the least residue of a product.
    fn pack(self) -> [u64; 4] {
        let excess = self.0.iter().fold(19, |carry, limb| (limb + carry) >> 51);
        let mut carry = 19 * excess;
        let [a, b, c, d, e] = self.0.map(|limb| {
            let sum = limb + carry;
            carry = sum >> 51;
            sum & LIMB
        });
        [a | (b << 51), (b >> 13) | (c << 38), (c >> 26) | (d << 25), (d >> 39) | (e << 12)]
    }

    fn carried(wide: [u128; 5]) -> Self {
        let mut carry = 0u64;
        let mut limbs = wide.map(|limb| {
            let sum = limb + u128::from(carry);
            carry = (sum >> 51) as u64;
            sum as u64 & LIMB
        });
        limbs[0] += 19 * carry;
        limbs[1] += limbs[0] >> 51;
        limbs[0] &= LIMB;
        Field(limbs)
    }

    fn scaled(self, factor: u64) -> Self {
        Field::carried(self.0.map(|limb| u128::from(limb) * u128::from(factor)))
    }

    fn squared_times(self, times: u32) -> Self {
        (0..times).fold(self, |power, _| power * power)
    }

    /// Raises the number to the power of the prime less two. Each `ones` has that many ones in its exponent.
    fn inverse(self) -> Self {
        let two = self * self;
        let nine = two.squared_times(2) * self;
        let eleven = nine * two;
        let ones_5 = eleven * eleven * nine;
        let ones_10 = ones_5.squared_times(5) * ones_5;
        let ones_20 = ones_10.squared_times(10) * ones_10;
        let ones_40 = ones_20.squared_times(20) * ones_20;
        let ones_50 = ones_40.squared_times(10) * ones_10;
        let ones_100 = ones_50.squared_times(50) * ones_50;
        let ones_200 = ones_100.squared_times(100) * ones_100;
        let ones_250 = ones_200.squared_times(50) * ones_50;
        ones_250.squared_times(5) * eleven
    }

    /// Exchanges two numbers if the bit is one, in the same time either way.
    fn swap_if(&mut self, other: &mut Self, bit: u64) {
        for (a, b) in self.0.iter_mut().zip(&mut other.0) {
            let difference = (*a ^ *b) & bit.wrapping_neg();
            *a ^= difference;
            *b ^= difference;
        }
    }
}

impl Add for Field {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Field(from_fn(|i| self.0[i] + other.0[i]))
    }
}

impl Sub for Field {
    type Output = Self;

    /// Adding twice the prime keeps every limb positive.
    fn sub(self, other: Self) -> Self {
        const TWICE_PRIME: [u64; 5] = [2 * (LIMB - 18), 2 * LIMB, 2 * LIMB, 2 * LIMB, 2 * LIMB];
        Field(from_fn(|i| self.0[i] + TWICE_PRIME[i] - other.0[i]))
    }
}

impl Mul for Field {
    type Output = Self;

    /// A term that passes the top limb comes back at the bottom, multiplied by 19.
    fn mul(self, other: Self) -> Self {
        let mut wide = [0u128; 5];
        for i in 0..5 {
            for j in 0..5 {
                let factor = if i + j < 5 { other.0[j] } else { 19 * other.0[j] };
                wide[(i + j) % 5] += u128::from(self.0[i]) * u128::from(factor);
            }
        }
        Field::carried(wide)
    }
}

/// Finds the shared secrets of Diffie-Hellman exchanges with the Montgomery ladder of RFC 7748.
#[kernel(max_threads = 128)]
pub fn x25519(private_keys: &[[u64; 4]], public_keys: &[[u64; 4]], secrets: Out<[u64; 4]>) {
    for (i, secret) in secrets {
        let mut scalar = private_keys[i];
        scalar[0] &= !7;
        scalar[3] |= 1 << 62;
        let x1 = Field::unpack(public_keys[i]);
        let (mut x2, mut z2, mut x3, mut z3) = (Field::ONE, Field::ZERO, x1, Field::ONE);
        let mut swapped = 0;
        for place in (0..255).rev() {
            let bit = (scalar[place / 64] >> (place % 64)) & 1;
            x2.swap_if(&mut x3, swapped ^ bit);
            z2.swap_if(&mut z3, swapped ^ bit);
            swapped = bit;
            let (a, b) = (x2 + z2, x2 - z2);
            let (aa, bb) = (a * a, b * b);
            let (da, cb) = ((x3 - z3) * a, (x3 + z3) * b);
            let (sum, difference, e) = (da + cb, da - cb, aa - bb);
            x3 = sum * sum;
            z3 = x1 * (difference * difference);
            x2 = aa * bb;
            z2 = e * (aa + e.scaled(121_665));
        }
        // The scalar's last bit is zero, so the points end in their own places.
        *secret = (x2 * z2.inverse()).pack();
    }
}

const MODULUS: u32 = 3329;
pub const DEGREE: usize = 256;
pub const SQUEEZED: usize = 672;

/// Samples ML-KEM's uniform polynomials by rejection. A warp takes a polynomial, and a lane cuts three bytes into
/// two candidates. Those below the modulus are kept in order.
#[kernel]
pub fn lattice_sample(bytes: &[u8], coefficients: &[DeviceCell<u16>]) {
    let polynomial = thread::global_index().x as usize / 32;
    let lane = thread::index().x as usize % 32;
    if polynomial >= bytes.len() / SQUEEZED {
        return;
    }
    let below = (1u32 << lane) - 1;
    let (mut read, mut filled) = (0, 0);
    while read < SQUEEZED && filled < DEGREE {
        let at = polynomial * SQUEEZED + read + 3 * lane;
        let (b0, b1, b2) = (bytes[at] as u32, bytes[at + 1] as u32, bytes[at + 2] as u32);
        let (first, second) = (b0 | ((b1 & 15) << 8), (b1 >> 4) | (b2 << 4));
        let (firsts, seconds) = (warp::ballot(first < MODULUS), warp::ballot(second < MODULUS));
        let mut place = filled + ((firsts & below).count_ones() + (seconds & below).count_ones()) as usize;
        if first < MODULUS && place < DEGREE {
            coefficients[polynomial * DEGREE + place].set(first as u16);
            place += 1;
        }
        if second < MODULUS && place < DEGREE {
            coefficients[polynomial * DEGREE + place].set(second as u16);
        }
        filled += (firsts.count_ones() + seconds.count_ones()) as usize;
        read += 96;
    }
}

// ---- Machine learning

pub const POINTS: usize = 64;

/// Finds entropic transport plans between sets of equal weights, by scaling rows and columns in turn. A block takes a plan.
#[kernel(threads = POINTS, fp = "contract")]
pub fn sinkhorn(sharpness: f32, iterations: u32, costs: &[f32], plans: BlockRows<f32>) {
    let gibbs = shared!([[f32; POINTS + 1]; POINTS]);
    let u = shared!([f32; POINTS]);
    let v = shared!([f32; POINTS]);
    let t = thread::index().x as usize;
    let mass = 1.0 / POINTS as f32;
    for (problem, plan) in plans {
        for i in 0..POINTS {
            gibbs[i][t].set((-sharpness * costs[(problem * POINTS + i) * POINTS + t]).exp());
        }
        u[t].set(1.0);
        v[t].set(1.0);
        block::sync();
        for _ in 0..iterations {
            let mut sum = 0.0;
            for j in 0..POINTS {
                sum += gibbs[t][j].get() * v[j].get();
            }
            u[t].set(mass / sum);
            block::sync();
            sum = 0.0;
            for i in 0..POINTS {
                sum += gibbs[i][t].get() * u[i].get();
            }
            v[t].set(mass / sum);
            block::sync();
        }
        for (at, slot) in plan {
            let i = at / POINTS;
            *slot = u[i].get() * gibbs[i][t].get() * v[t].get();
        }
        block::sync();
    }
}

pub const TILE: usize = 16;
const BATCH: usize = TILE * TILE;

/// This is a Gaussian on the screen. Its conic is the inverse of its covariance.
#[derive(Clone, Copy, DeviceData, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Splat {
    pub x: f32,
    pub y: f32,
    pub conic: [f32; 3],
    pub opacity: f32,
    pub colour: [f32; 3],
}

/// Blends each tile's Gaussians from front to back over white, until all of its pixels are opaque.
/// The image is a whole number of tiles, and a block takes one.
#[kernel(threads = [TILE, TILE], fp = "contract")]
pub fn blend_splats(splats: &[Splat], ranges: &[u32], order: &[u32], image: Out2d<[f32; 3]>) {
    let batch = shared!([Splat; BATCH]);
    let rank = thread::index().y as usize * TILE + thread::index().x as usize;
    let tile = (block::index().y * grid::size().x + block::index().x) as usize;
    let (start, end) = (ranges[tile] as usize, ranges[tile + 1] as usize);
    for ((x, y), pixel) in image {
        let (mut colour, mut light, mut done) = ([0.0f32; 3], 1.0f32, false);
        for first in (start..end).step_by(BATCH) {
            if block::sync_count(done) as usize == BATCH {
                break;
            }
            if first + rank < end {
                batch[rank].set(splats[order[first + rank] as usize]);
            }
            block::sync();
            let count = BATCH.min(end - first);
            let mut k = 0;
            while !done && k < count {
                let splat = batch[k].get();
                let (dx, dy) = (splat.x - x as f32, splat.y - y as f32);
                let power = -0.5 * (splat.conic[0] * dx * dx + splat.conic[2] * dy * dy) - splat.conic[1] * dx * dy;
                let alpha = (splat.opacity * power.exp()).min(0.99);
                for c in 0..3 {
                    colour[c] += splat.colour[c] * (alpha * light);
                }
                light *= 1.0 - alpha;
                done = light < 1e-4;
                k += 1;
            }
        }
        *pixel = colour.map(|part| part + light);
    }
}

// ---- Graphs

pub const WALK: usize = 16;

/// This is a graph in compressed rows, each of which is sorted.
struct Graph<'a> {
    offsets: &'a [u32],
    targets: &'a [u32],
}

impl Graph<'_> {
    fn neighbours(&self, vertex: u32) -> &[u32] {
        let vertex = vertex as usize;
        &self.targets[self.offsets[vertex] as usize..self.offsets[vertex + 1] as usize]
    }
}

struct Xorshift(u32);

impl Xorshift {
    fn draw(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0
    }

    fn choose(&mut self, items: &[u32]) -> Option<u32> {
        let place = (u64::from(self.draw()) * items.len() as u64) >> 32;
        items.get(place as usize).copied()
    }
}

/// These are the chances, out of `2^32`, of accepting a step back, a step to a neighbour of the last vertex, and any other.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Bias {
    pub back: u32,
    pub near: u32,
    pub far: u32,
}

/// Takes a biased second-order walk from each vertex, by rejection. After a dead end a walk is padded with `u32::MAX`.
#[kernel]
pub fn node2vec(bias: Bias, offsets: &[u32], targets: &[u32], seeds: &[u32], walks: Out<[u32; WALK]>) {
    let graph = Graph { offsets, targets };
    for (start, walk) in walks {
        let mut random = Xorshift(seeds[start]);
        let mut step = |previous: Option<u32>, current: u32| {
            let choices = graph.neighbours(current);
            loop {
                let next = random.choose(choices)?;
                let chance = match previous {
                    None => return Some(next),
                    Some(last) if last == next => bias.back,
                    Some(last) if graph.neighbours(last).binary_search(&next).is_ok() => bias.near,
                    Some(_) => bias.far,
                };
                if random.draw() <= chance {
                    return Some(next);
                }
            }
        };
        let (mut previous, mut current) = (None, Some(start as u32));
        walk[0] = start as u32;
        for slot in &mut walk[1..] {
            (previous, current) = (current, current.and_then(|vertex| step(previous, vertex)));
            *slot = current.unwrap_or(u32::MAX);
        }
    }
}

pub const TEAM: usize = 8;

/// Takes a step of the k-core decomposition. A vertex's estimate falls to the largest `h` for which `h` of its
/// neighbours have estimates of at least `h`. A team of lanes finds that by bisection.
#[kernel]
pub fn core_numbers(offsets: &[u32], targets: &[u32], estimates: &[u32], next: &[DeviceCell<u32>]) {
    let id = thread::global_index().x as usize;
    let (vertex, member) = (id / TEAM, id % TEAM);
    if vertex >= estimates.len() {
        return;
    }
    let team = warp::tile::<{ TEAM as u32 }>();
    let (begin, end) = (offsets[vertex] as usize, offsets[vertex + 1] as usize);
    let (mut low, mut high) = (0, estimates[vertex]);
    while low < high {
        let middle = high - (high - low) / 2;
        let mut count = 0u32;
        for edge in (begin + member..end).step_by(TEAM) {
            if estimates[targets[edge] as usize] >= middle {
                count += 1;
            }
        }
        if team.reduce_add(count) >= middle {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    if member == 0 {
        next[vertex].set(low);
    }
}

// ---- Signals and images

pub const FRAME: usize = 128;

const STEPS: [i32; 89] = [
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97, 107, 118,
    130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796, 876, 963, 1060,
    1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484,
    7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767,
];

/// This is the state that an IMA ADPCM encoder keeps in step with its decoder.
#[derive(Default)]
struct Adpcm {
    predicted: i32,
    index: i32,
}

impl Adpcm {
    /// Gives a sign and three bits of magnitude for the error of the prediction.
    fn encode(&mut self, sample: i16) -> u32 {
        let error = i32::from(sample) - self.predicted;
        let mut step = STEPS[self.index as usize];
        let (mut rest, mut change, mut magnitude) = (error.abs(), step >> 3, 0);
        for bit in [4, 2, 1] {
            if rest >= step {
                magnitude |= bit;
                rest -= step;
                change += step;
            }
            step >>= 1;
        }
        let (sign, change) = if error < 0 { (8, -change) } else { (0, change) };
        self.predicted = (self.predicted + change).clamp(i16::MIN.into(), i16::MAX.into());
        let adjustment = match magnitude {
            0..4 => -1,
            _ => 2 * (magnitude - 3),
        };
        self.index = (self.index + adjustment).clamp(0, 88);
        (sign | magnitude) as u32
    }
}

/// Compresses independent frames of sound to four bits a sample, with the earliest in the lowest bits of a word.
#[kernel]
pub fn adpcm_encode(samples: &[i16], packets: Out<[u32; FRAME / 8]>) {
    for (i, packet) in packets {
        let frame = &samples[i * FRAME..][..FRAME];
        let mut encoder = Adpcm::default();
        for (word, run) in packet.iter_mut().zip(frame.chunks_exact(8)) {
            *word = run.iter().enumerate().fold(0, |word, (k, &sample)| word | (encoder.encode(sample) << (4 * k)));
        }
    }
}

/// A pixel holds this until it has heard of a site. A site has its row in the high half and its column in the low half.
pub const NO_SITE: u32 = u32::MAX;

/// Takes a pass of the jump flooding algorithm. Each pixel keeps the nearest of the sites that nine pixels know.
#[kernel]
pub fn jump_flood(jump: isize, sites: View<u32, 2>, nearest: Out2d<u32>) {
    let [height, width] = sites.shape();
    for ((x, y), slot) in nearest {
        let known = |dx: isize, dy: isize| {
            let column = x.checked_add_signed(dx * jump).filter(|&column| column < width)?;
            let row = y.checked_add_signed(dy * jump).filter(|&row| row < height)?;
            Some(sites[[row, column]]).filter(|&site| site != NO_SITE)
        };
        let distance = |site: &u32| ((site & 0xFFFF) as i32 - x as i32).pow(2) + ((site >> 16) as i32 - y as i32).pow(2);
        *slot = (-1..=1)
            .flat_map(|dy| (-1..=1).map(move |dx| (dx, dy)))
            .filter_map(|(dx, dy)| known(dx, dy))
            .min_by_key(distance)
            .unwrap_or(NO_SITE);
    }
}

// ---- Data processing

/// This is a step of an SQL expression in postfix order.
#[derive(Clone, Copy, DeviceData)]
#[repr(u32)]
pub enum Op {
    Column(u32),
    Literal(i32),
    Plus,
    Minus,
    Times,
    Over,
    Less,
    Coalesce,
    /// This takes a condition and two values, and keeps the first value if the condition is true.
    Case,
}

#[derive(Default)]
struct Stack {
    values: [Option<i32>; 8],
    len: usize,
}

impl Stack {
    fn push(&mut self, value: Option<i32>) {
        self.values[self.len] = value;
        self.len += 1;
    }

    fn pop(&mut self) -> Option<i32> {
        self.len -= 1;
        self.values[self.len]
    }

    /// Takes two operands, and gives them only if neither is null.
    fn pop_both(&mut self) -> Option<(i32, i32)> {
        let (right, left) = (self.pop(), self.pop());
        left.zip(right)
    }
}

/// Evaluates an expression on each row of a table, whose columns have bitmaps of the rows that are not null.
/// Sums and products wrap, and a quotient that does not exist is null.
#[kernel]
pub fn evaluate_rows(program: &[Op], columns: View<i32, 2>, validity: View<u32, 2>, values: Out<i32>, valid: Out<u8>) {
    for (row, (value, valid)) in (values, valid).zipped() {
        let mut stack = Stack::default();
        for op in program {
            let result = match *op {
                Op::Column(column) => {
                    let column = column as usize;
                    ((validity[[column, row / 32]] >> (row % 32)) & 1 == 1).then(|| columns[[column, row]])
                }
                Op::Literal(literal) => Some(literal),
                Op::Plus => stack.pop_both().map(|(a, b)| a.wrapping_add(b)),
                Op::Minus => stack.pop_both().map(|(a, b)| a.wrapping_sub(b)),
                Op::Times => stack.pop_both().map(|(a, b)| a.wrapping_mul(b)),
                Op::Over => stack.pop_both().and_then(|(a, b)| a.checked_div(b)),
                Op::Less => stack.pop_both().map(|(a, b)| i32::from(a < b)),
                Op::Coalesce => {
                    let fallback = stack.pop();
                    stack.pop().or(fallback)
                }
                Op::Case => {
                    let (otherwise, then) = (stack.pop(), stack.pop());
                    if stack.pop().is_some_and(|condition| condition != 0) { then } else { otherwise }
                }
            };
            stack.push(result);
        }
        let result = stack.pop();
        (*value, *valid) = (result.unwrap_or(0), result.is_some().into());
    }
}
