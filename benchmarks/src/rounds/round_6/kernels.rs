//! Kernels for gas dynamics, traffic, cryptography, retrieval, vision, audio, graphs, text and databases.
//! Each has a twin of the same name in `twins.cu`. Do not tune them: tune the compiler.

use std::array::from_fn;
use std::iter::successors;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use warpweft::prelude::*;

// ---- Simulation

const GAMMA: f32 = 1.4;

/// This is the state of an ideal gas. Its conserved quantities are mass, momentum and energy.
#[derive(Clone, Copy)]
struct Gas {
    conserved: [f32; 3],
    velocity: f32,
    pressure: f32,
    sound: f32,
}

impl Gas {
    fn new(conserved: [f32; 3]) -> Self {
        let [density, momentum, energy] = conserved;
        let velocity = momentum / density;
        let pressure = (GAMMA - 1.0) * (energy - 0.5 * momentum * velocity);
        Gas { conserved, velocity, pressure, sound: (GAMMA * pressure / density).sqrt() }
    }

    fn flux(&self) -> [f32; 3] {
        let [_, momentum, energy] = self.conserved;
        [momentum, momentum * self.velocity + self.pressure, (energy + self.pressure) * self.velocity]
    }

    /// Gives the mass that crosses a wave of this speed in a unit of time.
    fn swept(&self, wave: f32) -> f32 {
        self.conserved[0] * (wave - self.velocity)
    }

    /// Gives the flux between an outer wave and the contact discontinuity.
    fn star_flux(&self, wave: f32, contact: f32) -> [f32; 3] {
        let density = self.swept(wave) / (wave - contact);
        let energy = self.conserved[2] / self.conserved[0] + (contact - self.velocity) * (contact + self.pressure / self.swept(wave));
        let (star, flux) = ([1.0, contact, energy].map(|part| density * part), self.flux());
        from_fn(|k| flux[k] + wave * (star[k] - self.conserved[k]))
    }
}

fn hllc_flux(left: &Gas, right: &Gas) -> [f32; 3] {
    let slow = (left.velocity - left.sound).min(right.velocity - right.sound);
    let fast = (left.velocity + left.sound).max(right.velocity + right.sound);
    if slow >= 0.0 {
        return left.flux();
    }
    if fast <= 0.0 {
        return right.flux();
    }
    let (a, b) = (left.swept(slow), right.swept(fast));
    let contact = (right.pressure - left.pressure + a * left.velocity - b * right.velocity) / (a - b);
    if contact >= 0.0 { left.star_flux(slow, contact) } else { right.star_flux(fast, contact) }
}

/// Takes a Godunov step of the Euler equations in an open tube. The ratio is the time step over a cell's width.
#[kernel(fp = "contract")]
pub fn hllc_step(ratio: f32, cells: &[[f32; 3]], next: Out<[f32; 3]>) {
    for (i, slot) in next {
        let [left, middle, right] = [i.saturating_sub(1), i, (i + 1).min(cells.len() - 1)].map(|at| Gas::new(cells[at]));
        let (inflow, outflow) = (hllc_flux(&left, &middle), hllc_flux(&middle, &right));
        *slot = from_fn(|k| middle.conserved[k] - ratio * (outflow[k] - inflow[k]));
    }
}

pub const CARS: usize = 256;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Road {
    pub length: i32,
    pub speed_limit: i32,
    /// A driver dawdles when a random word is below this.
    pub dawdling: u32,
    pub steps: i32,
}

/// Each block drives the cars of one ring road by the rules of Nagel and Schreckenberg. Positions count whole laps too.
#[kernel(fp = "contract", threads = CARS)]
pub fn traffic_ring(road: Road, starts: &[i32], seeds: &[u32], ends: &[DeviceCell<i32>]) {
    let places = shared!([i32; CARS]);
    let car = thread::index().x as usize;
    let id = block::index().x as usize * CARS + car;
    let lap = if car == CARS - 1 { road.length } else { 0 };
    let mut position = starts[id];
    let mut random = seeds[id];
    let mut speed = 0;
    for _ in 0..road.steps {
        places[car].set(position);
        block::sync();
        let gap = places[(car + 1) % CARS].get() + lap - position - 1;
        block::sync();
        random ^= random << 13;
        random ^= random >> 17;
        random ^= random << 5;
        speed = (speed + 1).min(road.speed_limit).min(gap);
        if speed > 0 && random < road.dawdling {
            speed -= 1;
        }
        position += speed;
    }
    ends[id].set(position);
}

// ---- Cryptography

/// These are sixteen bytes that can be read at once.
#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Bytes(pub [u8; 16]);

struct Rc4 {
    state: [u8; 256],
    i: u8,
    j: u8,
}

impl Rc4 {
    fn new(key: &[u8]) -> Self {
        let mut state: [u8; 256] = from_fn(|i| i as u8);
        let mut j = 0u8;
        for i in 0..256 {
            j = j.wrapping_add(state[i]).wrapping_add(key[i % key.len()]);
            state.swap(i, j.into());
        }
        Rc4 { state, i: 0, j: 0 }
    }

    fn next_byte(&mut self) -> u8 {
        self.i = self.i.wrapping_add(1);
        let a = self.state[usize::from(self.i)];
        self.j = self.j.wrapping_add(a);
        let b = self.state[usize::from(self.j)];
        self.state[usize::from(self.i)] = b;
        self.state[usize::from(self.j)] = a;
        self.state[usize::from(a.wrapping_add(b))]
    }
}

/// Each thread gives 32 bytes of one key's RC4 stream, after it has dropped the first few.
#[kernel(fp = "contract")]
pub fn rc4_keystream(dropped: u32, keys: &[Bytes], streams: Out<[u32; 8]>) {
    for (i, words) in streams {
        let Bytes(key) = keys[i];
        let mut cipher = Rc4::new(&key);
        for _ in 0..dropped {
            cipher.next_byte();
        }
        for word in words {
            *word = u32::from_le_bytes(from_fn(|_| cipher.next_byte()));
        }
    }
}

#[derive(Clone, Copy)]
struct Modulus(u32);

impl Modulus {
    fn multiply(self, a: u32, b: u32) -> u32 {
        (u64::from(a) * u64::from(b) % u64::from(self.0)) as u32
    }

    fn power(self, mut base: u32, mut exponent: u32) -> u32 {
        let mut result = 1;
        while exponent != 0 {
            if exponent & 1 == 1 {
                result = self.multiply(result, base);
            }
            base = self.multiply(base, base);
            exponent >>= 1;
        }
        result
    }

    fn is_strong_probable_prime(self, base: u32) -> bool {
        let minus_one = self.0 - 1;
        let twos = minus_one.trailing_zeros();
        let first = self.power(base, minus_one >> twos);
        first == 1 || successors(Some(first), |&x| Some(self.multiply(x, x))).take(twos as usize).any(|x| x == minus_one)
    }
}

/// Tests odd numbers above 61 for primality. These three bases decide every number of 32 bits.
#[kernel(fp = "contract")]
pub fn miller_rabin(candidates: &[u32], verdicts: Out<u8>) {
    for (i, verdict) in verdicts {
        let modulus = Modulus(candidates[i]);
        *verdict = [2, 7, 61].into_iter().all(|base| modulus.is_strong_probable_prime(base)).into();
    }
}

// ---- Machine learning

pub const SUBSPACES: usize = 16;
pub const CENTROIDS: usize = 256;

/// Gives a query's distance from each product-quantised vector. The tables hold its distance from every centroid.
#[kernel(fp = "contract", threads = CENTROIDS)]
pub fn pq_distances(tables: &[[f32; CENTROIDS]], codes: &[Bytes], distances: Out<f32>) {
    let (cached, t) = (shared!([[f32; CENTROIDS]; SUBSPACES]), thread::rank() as usize);
    for subspace in 0..SUBSPACES {
        cached[subspace][t].set(tables[subspace][t]);
    }
    block::sync();
    for (i, distance) in distances {
        let Bytes(code) = codes[i];
        *distance = code.iter().enumerate().map(|(subspace, &centroid)| cached[subspace][usize::from(centroid)].get()).sum();
    }
}

pub const BINS: usize = 7;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Region {
    pub image: u32,
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

fn bilinear(plane: &[f32], side: usize, x: f32, y: f32) -> f32 {
    let last = (side - 1) as f32;
    let x = x.max(0.0).min(last);
    let y = y.max(0.0).min(last);
    let x0 = x as usize;
    let y0 = y as usize;
    let x1 = (x0 + 1).min(side - 1);
    let y1 = (y0 + 1).min(side - 1);
    let fx = x - x0 as f32;
    let fy = y - y0 as f32;
    let upper = (1.0 - fx) * plane[y0 * side + x0] + fx * plane[y0 * side + x1];
    let lower = (1.0 - fx) * plane[y1 * side + x0] + fx * plane[y1 * side + x1];
    (1.0 - fy) * upper + fy * lower
}

/// Pools each region of a square feature map into seven by seven bins, from a lattice of samples in each bin.
#[kernel(fp = "contract")]
pub fn roi_align(channels: usize, side: usize, samples: i32, features: &[f32], regions: &[Region], pooled: Out<f32>) {
    for (i, slot) in pooled {
        let column = i % BINS;
        let row = i / BINS % BINS;
        let channel = i / (BINS * BINS) % channels;
        let region = regions[i / (BINS * BINS) / channels];
        let plane = &features[(region.image as usize * channels + channel) * side * side..];
        let bin_width = (region.right - region.left) / BINS as f32;
        let bin_height = (region.bottom - region.top) / BINS as f32;
        let spacing = 1.0 / samples as f32;
        let mut sum = 0.0;
        for sy in 0..samples {
            let y = region.top + (row as f32 + (sy as f32 + 0.5) * spacing) * bin_height;
            for sx in 0..samples {
                let x = region.left + (column as f32 + (sx as f32 + 0.5) * spacing) * bin_width;
                sum += bilinear(plane, side, x, y);
            }
        }
        *slot = sum * spacing * spacing;
    }
}

// ---- Image and signal processing

/// Gives Harris's corner response in fixed point, from Sobel gradients in a window of three by three pixels.
/// The blocks must cover the image exactly.
#[kernel(fp = "contract", threads = [32, 8])]
pub fn harris_corners(width: i32, height: i32, pixels: &[u8], responses: &[DeviceCell<i32>]) {
    let tile = shared!([[i32; 36]; 12]);
    let along_x = shared!([[i32; 34]; 10]);
    let along_y = shared!([[i32; 34]; 10]);
    let tx = thread::index().x as usize;
    let ty = thread::index().y as usize;
    let left = block::index().x as i32 * 32;
    let top = block::index().y as i32 * 8;

    for i in (ty * 32 + tx..12 * 36).step_by(256) {
        let (r, c) = (i / 36, i % 36);
        let x = (left + c as i32 - 2).clamp(0, width - 1);
        let y = (top + r as i32 - 2).clamp(0, height - 1);
        tile[r][c].set(pixels[(y * width + x) as usize] as i32);
    }
    block::sync();

    for i in (ty * 32 + tx..10 * 34).step_by(256) {
        let (r, c) = (i / 34, i % 34);
        let at = |dy: usize, dx: usize| tile[r + dy][c + dx].get();
        let falling = at(2, 2) - at(0, 0);
        let rising = at(0, 2) - at(2, 0);
        let gx = falling + rising + 2 * (at(1, 2) - at(1, 0));
        let gy = falling - rising + 2 * (at(2, 1) - at(0, 1));
        along_x[r][c].set(gx);
        along_y[r][c].set(gy);
    }
    block::sync();

    let (mut xx, mut xy, mut yy) = (0, 0, 0);
    for dy in 0..3 {
        for dx in 0..3 {
            let gx = along_x[ty + dy][tx + dx].get();
            let gy = along_y[ty + dy][tx + dx].get();
            xx += gx * gx;
            xy += gx * gy;
            yy += gy * gy;
        }
    }
    let determinant = xx as i64 * yy as i64 - xy as i64 * xy as i64;
    let trace = (xx + yy) as i64;
    let response = (determinant - ((3 * trace * trace) >> 6)) >> 16;
    responses[((top + ty as i32) * width + left + tx as i32) as usize].set(response as i32);
}

/// Each warp cancels one channel's echo with a least-mean-squares filter that has a tap in every lane.
/// A channel's length is a multiple of 32.
#[kernel(fp = "contract")]
pub fn lms_echo(rate: f32, far: &[f32], near: &[f32], residuals: WarpRows<f32>) {
    let (length, lane) = (residuals.width(), warp::lane());
    for (channel, row) in residuals {
        let (mut weight, mut delayed) = (0.0f32, 0.0f32);
        for (time, slot) in row {
            let (played, heard) = (far[channel * length + time], near[channel * length + time]);
            let mut residual = 0.0;
            for k in 0..32 {
                let (newest, older) = (warp::shuffle(played, k), warp::shuffle_up(delayed, 1));
                delayed = if lane == 0 { newest } else { older };
                let echo = [16, 8, 4, 2, 1].into_iter().fold(weight * delayed, |sum, mask| sum + warp::shuffle_xor(sum, mask));
                let error = warp::shuffle(heard, k) - echo;
                weight += rate * error * delayed;
                if lane == k {
                    residual = error;
                }
            }
            *slot = residual;
        }
    }
}

// ---- Graphs

pub const NODES: usize = 64;

/// Each block finds all shortest paths in one small graph. Each node is at distance zero from itself.
#[kernel(fp = "contract", threads = [64, 4])]
pub fn floyd_warshall(weights: &[u32], distances: &[DeviceCell<u32>]) {
    let d = shared!([[u32; NODES]; NODES]);
    let to = thread::index().x as usize;
    let ty = thread::index().y as usize;
    let base = block::index().x as usize * NODES * NODES;
    for part in 0..NODES / 4 {
        let from = 4 * part + ty;
        d[from][to].set(weights[base + from * NODES + to]);
    }
    block::sync();
    for via in 0..NODES {
        let onward = d[via][to].get();
        for part in 0..NODES / 4 {
            let from = 4 * part + ty;
            let detour = d[from][via].get() + onward;
            if detour < d[from][to].get() {
                d[from][to].set(detour);
            }
        }
        block::sync();
    }
    for part in 0..NODES / 4 {
        let from = 4 * part + ty;
        distances[base + from * NODES + to].set(d[from][to].get());
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(8))]
pub struct Edge {
    pub target: u32,
    pub weight: u32,
}

/// Finds the lightest edge that leaves each component, as a round of Boruvka's algorithm does. A warp takes a vertex.
/// A result has the weight in its upper half and the edge's number in its lower half.
#[kernel(fp = "contract")]
pub fn boruvka_edges(offsets: &[u32], edges: &[Edge], components: &[u32], lightest: &[AtomicU64]) {
    let (vertex, lane) = (thread::global_index().x as usize / 32, warp::lane() as u32);
    let Some(&own) = components.get(vertex) else { return };
    let best = (offsets[vertex] + lane..offsets[vertex + 1])
        .step_by(32)
        .map(|number| (number, edges[number as usize]))
        .filter(|(_, edge)| components[edge.target as usize] != own)
        .map(|(number, edge)| u64::from(edge.weight) << 32 | u64::from(number))
        .min();
    let best = warp::reduce(best.unwrap_or(u64::MAX), u64::min);
    if lane == 0 && best != u64::MAX {
        lightest[own as usize].fetch_min(best, Relaxed);
    }
}

// ---- Text and databases

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Name {
    pub letters: [u8; 31],
    pub length: u8,
}

impl Name {
    fn as_bytes(&self) -> &[u8] {
        &self.letters[..usize::from(self.length)]
    }
}

/// This is a set of places in a name. It yields them in rising order.
#[derive(Clone, Copy, Default)]
struct Places(u32);

impl Places {
    fn contains(self, place: usize) -> bool {
        self.0 >> place & 1 == 1
    }

    fn insert(&mut self, place: usize) {
        self.0 |= 1 << place;
    }
}

impl Iterator for Places {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        (self.0 != 0).then(|| {
            let place = self.0.trailing_zeros();
            self.0 &= self.0 - 1;
            place as usize
        })
    }
}

/// Gives Jaro's similarity, or nothing if no letters match.
fn jaro(a: &[u8], b: &[u8]) -> Option<f32> {
    let reach = (a.len().max(b.len()) / 2).saturating_sub(1);
    let (mut in_a, mut in_b) = (Places::default(), Places::default());
    for (i, &letter) in a.iter().enumerate() {
        let mut window = i.saturating_sub(reach)..b.len().min(i + reach + 1);
        if let Some(j) = window.find(|&j| !in_b.contains(j) && b[j] == letter) {
            in_a.insert(i);
            in_b.insert(j);
        }
    }
    if in_a.0 == 0 {
        return None;
    }
    let matches = in_a.0.count_ones() as f32;
    let transpositions = in_a.zip(in_b).filter(|&(i, j)| a[i] != b[j]).count() / 2;
    Some((matches / a.len() as f32 + matches / b.len() as f32 + (matches - transpositions as f32) / matches) / 3.0)
}

/// Scores pairs of names for record linkage, with Winkler's bonus for a common prefix.
#[kernel(fp = "contract")]
pub fn jaro_winkler(firsts: &[Name], seconds: &[Name], scores: Out<f32>) {
    for (i, score) in scores {
        let (a, b) = (firsts[i].as_bytes(), seconds[i].as_bytes());
        *score = jaro(a, b).map_or(0.0, |similarity| {
            let prefix = a.iter().zip(b).take(4).take_while(|(x, y)| x == y).count();
            similarity + 0.1 * prefix as f32 * (1.0 - similarity)
        });
    }
}

/// A key sets one bit in each word of its bucket.
#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(32))]
pub struct Bucket(pub [u32; 8]);

const SALTS: [u32; 8] = [0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31];

impl Bucket {
    fn may_hold(self, hash: u32) -> bool {
        let missing = self.0.into_iter().zip(SALTS).map(|(word, salt)| !word & 1 << (hash.wrapping_mul(salt) >> 27));
        missing.fold(0, |all, bit| all | bit) == 0
    }
}

fn hash_key(key: u64) -> u64 {
    let mixed = [0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53].into_iter().fold(key, |x, factor| (x ^ x >> 33).wrapping_mul(factor));
    mixed ^ mixed >> 33
}

/// Marks in a bitmap the rows whose keys pass a split-block Bloom filter. The number of rows is a multiple of 32.
#[kernel(fp = "contract")]
pub fn bloom_probe(buckets: &[Bucket], keys: &[u64], selection: &[DeviceCell<u32>]) {
    for row in grid::indices(keys.len()) {
        let hash = hash_key(keys[row]);
        let bucket = buckets[(((hash >> 32) * buckets.len() as u64) >> 32) as usize];
        let passed = warp::ballot(bucket.may_hold(hash as u32));
        if warp::lane() == 0 {
            selection[row / 32].set(passed);
        }
    }
}
