//! Kernels for plasma physics, inference, hashing, numerics, signal processing, analytics and geometry.
//! Each has a twin of the same name in `twins.cu`. Do not tune them: tune the compiler.

use std::array::from_fn;
use std::mem::swap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use glam::Vec3;
use half::f16;
use warpweft::prelude::*;

// ---- Simulation

/// Advances the magnetic field on a Yee lattice. The electric field is zero beyond the far walls.
#[kernel(fp = "contract")]
pub fn yee_update(courant: f32, ex: &[f32], ey: &[f32], ez: &[f32], hx: Out3d<f32>, hy: Out3d<f32>, hz: Out3d<f32>) {
    let (width, height, depth) = (hx.width(), hx.height(), hx.depth());
    for ((x, y, z), (hx, hy, hz)) in (hx, hy, hz).zipped() {
        let i = (z * height + y) * width + x;
        let along_x = |e: &[f32]| if x + 1 < width { e[i + 1] - e[i] } else { -e[i] };
        let along_y = |e: &[f32]| if y + 1 < height { e[i + width] - e[i] } else { -e[i] };
        let along_z = |e: &[f32]| if z + 1 < depth { e[i + width * height] - e[i] } else { -e[i] };
        *hx -= courant * (along_y(ez) - along_z(ey));
        *hy -= courant * (along_z(ex) - along_x(ez));
        *hz -= courant * (along_x(ey) - along_y(ex));
    }
}

#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct Field {
    pub electric: Vec3,
    pub magnetic: Vec3,
}

/// Interpolates between the eight nodes around a point of a periodic cube.
fn field_at(nodes: &View<Field, 3>, side: i32, point: Vec3) -> Field {
    let corner = point.floor();
    let weights = (point - corner).to_array().map(|part| [1.0 - part, part]);
    let [xs, ys, zs] = corner.to_array().map(|low| [0, 1].map(|step| (low as i32 + step).rem_euclid(side) as usize));
    let mut field = Field::default();
    for k in 0..2 {
        for j in 0..2 {
            for i in 0..2 {
                let (node, weight) = (nodes[[zs[k], ys[j], xs[i]]], weights[0][i] * weights[1][j] * weights[2][k]);
                field.electric += node.electric * weight;
                field.magnetic += node.magnetic * weight;
            }
        }
    }
    field
}

/// Moves charged particles through a fixed field by Boris's method.
#[kernel(fp = "contract")]
pub fn boris_push(dt: f32, steps: u32, side: i32, nodes: View<Field, 3>, positions: Out<[f32; 3]>, velocities: Out<[f32; 3]>) {
    for (_, (position, velocity)) in (positions, velocities).zipped() {
        let (mut p, mut v) = (Vec3::from(*position), Vec3::from(*velocity));
        for _ in 0..steps {
            let field = field_at(&nodes, side, p);
            let (kick, turn) = (field.electric * (0.5 * dt), field.magnetic * (0.5 * dt));
            let before = v + kick;
            let midway = before + before.cross(turn);
            v = before + midway.cross(turn * (2.0 / (1.0 + turn.length_squared()))) + kick;
            p += v * dt;
        }
        (*position, *velocity) = (p.into(), v.into());
    }
}

// ---- Inference

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Window {
    pub radius: i32,
    pub stride: i32,
    pub height: i32,
    pub width: i32,
}

/// Takes the largest value in each window of every image and channel. Windows may overhang the edges.
#[kernel(fp = "contract")]
pub fn max_pool(window: Window, input: View<f16, 4>, out: OutView<f16, 4>) {
    let Window { radius, stride, height, width } = window;
    for ([image, channel, row, column], slot) in out {
        let (middle_y, middle_x) = (row as i32 * stride, column as i32 * stride);
        let mut largest = f32::NEG_INFINITY;
        for y in (middle_y - radius..=middle_y + radius).filter(|y| (0..height).contains(y)) {
            for x in (middle_x - radius..=middle_x + radius).filter(|x| (0..width).contains(x)) {
                largest = largest.max(input[[image, channel, y as usize, x as usize]].to_f32());
            }
        }
        *slot = f16::from_f32(largest);
    }
}

pub const STATES: usize = 64;
pub const LONGEST: usize = 128;

/// Gives the place and value of the first largest score.
fn best_of(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}

/// Each block finds the likeliest hidden states behind one sequence. The tables hold logarithms.
#[kernel(fp = "contract", threads = STATES)]
pub fn viterbi_path(length: usize, transitions: &[[f32; STATES]], emissions: &[[f32; STATES]], symbols: &[u8], paths: &[DeviceCell<u8>]) {
    let (mut scores, mut next) = (shared!([f32; STATES]), shared!([f32; STATES]));
    let origins = shared!([[u8; STATES]; LONGEST]);
    let (state, first) = (thread::rank() as usize, block::index().x as usize * length);
    let symbols = &symbols[first..first + length];
    scores[state].set(emissions[symbols[0] as usize][state]);
    block::sync();
    for (time, &symbol) in symbols.iter().enumerate().skip(1) {
        let (origin, score) = best_of((0..STATES).map(|from| scores[from].get() + transitions[from][state]));
        origins[time][state].set(origin as u8);
        next[state].set(score + emissions[symbol as usize][state]);
        block::sync();
        swap(&mut scores, &mut next);
    }
    if state == 0 {
        let mut current = best_of((0..STATES).map(|last| scores[last].get())).0 as u8;
        for time in (1..length).rev() {
            paths[first + time].set(current);
            current = origins[time][current as usize].get();
        }
        paths[first].set(current);
    }
}

// ---- Cryptography

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Message(pub [u32; 16]);

pub const CHUNK: usize = 16;
const IV: [u32; 8] = [0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19];
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
/// A round mixes the four columns of the state, and then its four diagonals.
const QUARTERS: [[usize; 4]; 8] = [
    [0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15],
    [0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14],
];

fn mix(v: &mut [u32; 16], [a, b, c, d]: [usize; 4], x: u32, y: u32) {
    for (word, first, second) in [(x, 16, 12), (y, 8, 7)] {
        v[a] = v[a].wrapping_add(v[b]).wrapping_add(word);
        v[d] = (v[d] ^ v[a]).rotate_right(first);
        v[c] = v[c].wrapping_add(v[d]);
        v[b] = (v[b] ^ v[c]).rotate_right(second);
    }
}

fn compress(chain: [u32; 8], Message(mut words): Message, counter: u64, flags: u32) -> [u32; 8] {
    let mut v = [0; 16];
    v[..8].copy_from_slice(&chain);
    v[8..12].copy_from_slice(&IV[..4]);
    v[12..].copy_from_slice(&[counter as u32, (counter >> 32) as u32, 64, flags]);
    for _ in 0..7 {
        for (i, &quarter) in QUARTERS.iter().enumerate() {
            mix(&mut v, quarter, words[2 * i], words[2 * i + 1]);
        }
        words = PERMUTATION.map(|from| words[from]);
    }
    from_fn(|i| v[i] ^ v[i + 8])
}

/// Each thread gives the BLAKE3 chaining value of one chunk of a kibibyte.
#[kernel(fp = "contract")]
pub fn blake3_chunks(messages: &[Message], chains: Out<[u32; 8]>) {
    for (chunk, slot) in chains {
        *slot = messages[chunk * CHUNK..][..CHUNK].iter().enumerate().fold(IV, |chain, (i, &message)| {
            compress(chain, message, chunk as u64, u32::from(i == 0) | u32::from(i == CHUNK - 1) << 1)
        });
    }
}

// ---- Numerics

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Symmetric(pub [[f32; 4]; 4]);

const PAIRS: [(usize, usize); 6] = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)];

impl Symmetric {
    fn off_diagonal(&self) -> f32 {
        PAIRS.iter().map(|&(p, q)| self.0[p][q] * self.0[p][q]).sum()
    }

    /// Rotates the plane of two axes so that their coupling vanishes.
    fn rotate(&mut self, p: usize, q: usize) {
        let a = &mut self.0;
        if a[p][q].abs() < 1e-9 {
            return;
        }
        let theta = (a[q][q] - a[p][p]) / (2.0 * a[p][q]);
        let tan = 1f32.copysign(theta) / (theta.abs() + (theta * theta + 1.0).sqrt());
        let cos = 1.0 / (tan * tan + 1.0).sqrt();
        let (sin, shift) = (tan * cos, tan * a[p][q]);
        a[p][p] -= shift;
        a[q][q] += shift;
        (a[p][q], a[q][p]) = (0.0, 0.0);
        for r in (0..4).filter(|&r| r != p && r != q) {
            (a[r][p], a[r][q]) = (cos * a[r][p] - sin * a[r][q], sin * a[r][p] + cos * a[r][q]);
            (a[p][r], a[q][r]) = (a[r][p], a[r][q]);
        }
    }
}

/// Each thread finds a matrix's eigenvalues by Jacobi's rotations, and puts them in rising order.
#[kernel(fp = "contract")]
pub fn jacobi_eigenvalues(matrices: &[Symmetric], spectra: Out<[f32; 4]>) {
    for (i, slot) in spectra {
        let (mut matrix, mut sweeps) = (matrices[i], 0);
        while sweeps < 10 && matrix.off_diagonal() > 1e-12 {
            for (p, q) in PAIRS {
                matrix.rotate(p, q);
            }
            sweeps += 1;
        }
        let mut values: [f32; 4] = from_fn(|k| matrix.0[k][k]);
        for (p, q) in PAIRS {
            if values[p] > values[q] {
                values.swap(p, q);
            }
        }
        *slot = values;
    }
}

trait Integrand {
    fn at(&self, x: f64) -> f64;

    /// Integrates from zero by Romberg's method, with this many rows of the tableau.
    fn integral<const LEVELS: usize>(&self, end: f64) -> f64 {
        let (mut previous, mut row, mut step) = ([0.0; LEVELS], [0.0; LEVELS], end);
        previous[0] = 0.5 * step * (self.at(0.0) + self.at(end));
        for level in 1..LEVELS {
            step *= 0.5;
            let fresh: f64 = (1..1i32 << level).step_by(2).map(|k| self.at(f64::from(k) * step)).sum();
            row[0] = 0.5 * previous[0] + step * fresh;
            for order in 1..=level {
                row[order] = row[order - 1] + (row[order - 1] - previous[order - 1]) / f64::from((1 << (2 * order)) - 1);
            }
            swap(&mut previous, &mut row);
        }
        previous[LEVELS - 1]
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Cosmology {
    pub radiation: f64,
    pub matter: f64,
    pub vacuum: f64,
    pub hubble_distance: f64,
}

impl Integrand for Cosmology {
    fn at(&self, redshift: f64) -> f64 {
        let stretch = 1.0 + redshift;
        self.hubble_distance / ((self.radiation * stretch + self.matter) * stretch.powi(3) + self.vacuum).sqrt()
    }
}

/// Gives the comoving distance of each galaxy from its redshift.
#[kernel(fp = "contract")]
pub fn romberg_distance(cosmology: Cosmology, redshifts: &[f64], distances: Out<f64>) {
    for (i, distance) in distances {
        *distance = cosmology.integral::<8>(redshifts[i]);
    }
}

// ---- Image and signal processing

/// Transforms and quantises each square of 8 by 8 pixels, as JPEG does. Whole blocks must cover the image.
#[kernel(fp = "contract", threads = [32, 8])]
pub fn dct_quantise(basis: &[[f32; 8]; 8], steps: &[[f32; 8]; 8], pixels: &[u8], out: Out2d<i16>) {
    let (samples, rows) = (shared!([[f32; 32]; 8]), shared!([[f32; 32]; 8]));
    let (tx, ty, width) = (thread::index().x as usize, thread::index().y as usize, out.width());
    let (left, u) = (tx / 8 * 8, tx % 8);
    for ((x, y), slot) in out {
        samples[ty][tx].set(f32::from(pixels[y * width + x]) - 128.0);
        block::sync();
        rows[ty][tx].set((0..8).map(|k| basis[u][k] * samples[ty][left + k].get()).sum());
        block::sync();
        let coefficient: f32 = basis[ty].iter().enumerate().map(|(k, weight)| weight * rows[k][tx].get()).sum();
        *slot = (coefficient / steps[ty][u]).round() as i16;
    }
}

pub const SECTIONS: usize = 4;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Biquad {
    pub forward: [f32; 3],
    pub feedback: [f32; 2],
}

/// This holds the latest samples of a signal, with the newest first.
#[derive(Clone, Copy)]
struct Delay<const N: usize>([f32; N]);

impl<const N: usize> Delay<N> {
    fn push(&mut self, sample: f32) {
        self.0.copy_within(..N - 1, 1);
        self.0[0] = sample;
    }

    fn dot(&self, weights: &[f32]) -> f32 {
        self.0.iter().zip(weights).map(|(sample, weight)| sample * weight).sum()
    }
}

/// Each thread runs one channel of an interleaved recording through a chain of recursive filters.
#[kernel(fp = "contract")]
pub fn biquad_cascade(sections: [Biquad; SECTIONS], channels: usize, input: &[f32], output: &[DeviceCell<f32>]) {
    for channel in grid::indices(channels) {
        let mut taps = [Delay([0.0; 3]); SECTIONS + 1];
        for (&sample, slot) in input.iter().zip(output).skip(channel).step_by(channels) {
            taps[0].push(sample);
            for (i, section) in sections.iter().enumerate() {
                let filtered = taps[i].dot(&section.forward) - taps[i + 1].dot(&section.feedback);
                taps[i + 1].push(filtered);
            }
            slot.set(taps[SECTIONS].0[0]);
        }
    }
}

// ---- Data processing

#[derive(Clone, Copy, PartialEq, DeviceData)]
#[repr(u8)]
pub enum Status {
    Open,
    Shipped,
    Returned,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Sale {
    pub quantity: u32,
    pub price: u32,
    pub discount: Option<NonZeroU32>,
    pub day: u16,
    pub region: u8,
    pub status: Status,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, u32)]
#[allow(dead_code, reason = "the case uses only one kind")]
pub enum Period {
    Always,
    Since(u16),
    Between(u16, u16),
}

impl Period {
    fn contains(self, day: u16) -> bool {
        match self {
            Period::Always => true,
            Period::Since(first) => day >= first,
            Period::Between(first, last) => (first..=last).contains(&day),
        }
    }
}

pub const REGIONS: usize = 64;
pub const MEASURES: usize = 4;

/// Adds up the orders, units, takings and rebates of each region, over the sales of a period that were not returned.
#[kernel(fp = "contract", threads = REGIONS * MEASURES)]
pub fn sales_report(period: Period, sales: &[Sale], totals: &[AtomicU64]) {
    let (partial, t) = (shared!([AtomicU32; REGIONS * MEASURES]), thread::rank() as usize);
    partial[t].store(0, Relaxed);
    block::sync();
    let wanted = |sale: &Sale| sale.status != Status::Returned && period.contains(sale.day);
    for sale in grid::indices(sales.len()).map(|i| sales[i]).filter(wanted) {
        let (group, takings) = (&partial[usize::from(sale.region) * MEASURES..][..MEASURES], sale.quantity * sale.price);
        for (total, amount) in group.iter().zip([1, sale.quantity, takings]) {
            total.fetch_add(amount, Relaxed);
        }
        if let Some(percent) = sale.discount {
            group[3].fetch_add(takings * percent.get() / 100, Relaxed);
        }
    }
    block::sync();
    totals[t].fetch_add(partial[t].load(Relaxed).into(), Relaxed);
}

/// Each warp restores a page of numbers from their zigzag-coded differences. A page's length is a multiple of 32.
#[kernel(fp = "contract")]
pub fn delta_decode(bases: &[i32], codes: &[u16], pages: WarpRows<i32>) {
    let (length, lane) = (pages.width(), warp::lane());
    for (page, values) in pages {
        let (codes, mut carry) = (&codes[page * length..][..length], bases[page]);
        for (i, slot) in values {
            let code = i32::from(codes[i]);
            let mut sum = (code >> 1) ^ -(code & 1);
            for distance in [1, 2, 4, 8, 16] {
                let below = warp::shuffle_up(sum, distance);
                if lane >= distance {
                    sum += below;
                }
            }
            *slot = carry + sum;
            carry += warp::shuffle(sum, 31);
        }
    }
}

// ---- Geometry

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(8))]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

impl Point {
    /// The result is positive if this point is to the left of the line from `a` to `b`.
    fn side_of(self, a: Point, b: Point) -> i64 {
        i64::from(b.x - a.x) * i64::from(self.y - a.y) - i64::from(self.x - a.x) * i64::from(b.y - a.y)
    }

    fn winding_number(self, ring: &[Point]) -> i32 {
        let edges = ring.iter().zip(ring.iter().cycle().skip(1));
        let crossings = edges.filter_map(|(&a, &b)| match (a.y <= self.y, b.y <= self.y) {
            (true, false) => (self.side_of(a, b) > 0).then_some(1),
            (false, true) => (self.side_of(a, b) < 0).then_some(-1),
            _ => None,
        });
        crossings.sum()
    }
}

/// Finds the first polygon that holds each point, or gives -1. All polygons have the same number of corners.
#[kernel(fp = "contract")]
pub fn geofence(corners: usize, vertices: &[Point], points: &[Point], zones: Out<i32>) {
    for (i, zone) in zones {
        let point = points[i];
        *zone = vertices.chunks(corners).position(|ring| point.winding_number(ring) != 0).map_or(-1, |found| found as i32);
    }
}
