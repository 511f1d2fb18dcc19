//! Kernels for simulation, linear algebra, signal processing, sorting and inference.
//! Each has a twin of the same name in `twins.cu`. Do not tune them: tune the compiler.

use std::array::from_fn;
use std::f32::consts::SQRT_2;
use std::mem::swap;
use std::num::NonZeroU32;
use std::ops::{Add, Mul, Sub};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use glam::Vec3;
use half::f16;
use warpweft::prelude::*;

// ---- Simulation

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Particle {
    pub position: Vec3,
    pub velocity: Vec3,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Cloth {
    pub gravity: Vec3,
    pub spacing: f32,
    pub stiffness: f32,
    pub damping: f32,
    pub repulsion: f32,
    pub dt: f32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, u32)]
pub enum Obstacle {
    Floor { height: f32 },
    Ball { centre: Vec3, radius: f32 },
    Capsule { start: Vec3, end: Vec3, radius: f32 },
}

impl Obstacle {
    /// Gives the shortest way out for a point that is inside.
    fn escape(&self, point: Vec3) -> Option<Vec3> {
        let from_ball = |centre: Vec3, radius: f32| {
            let distance = point.distance(centre);
            (distance < radius).then(|| (point - centre) * (radius / distance - 1.0))
        };
        match *self {
            Obstacle::Floor { height } => (point.z < height).then(|| Vec3::new(0.0, 0.0, height - point.z)),
            Obstacle::Ball { centre, radius } => from_ball(centre, radius),
            Obstacle::Capsule { start, end, radius } => {
                let axis = end - start;
                let along = ((point - start).dot(axis) / axis.length_squared()).clamp(0.0, 1.0);
                from_ball(start + axis * along, radius)
            }
        }
    }
}

/// Each spring has an offset and a length at rest. The rows resist stretching, shearing and bending.
const SPRINGS: [(i32, i32, f32); 12] = [
    (1, 0, 1.0), (-1, 0, 1.0), (0, 1, 1.0), (0, -1, 1.0),
    (1, 1, SQRT_2), (-1, 1, SQRT_2), (1, -1, SQRT_2), (-1, -1, SQRT_2),
    (2, 0, 2.0), (-2, 0, 2.0), (0, 2, 2.0), (0, -2, 2.0),
];

/// Moves a sheet of masses and springs by one step, among obstacles that push it back.
#[kernel(fp = "contract")]
pub fn cloth_step(cloth: Cloth, obstacles: &[Obstacle], particles: &[Particle], next: Out2d<Particle>) {
    let (width, height) = (next.width() as i32, next.height() as i32);
    let at = |x: i32, y: i32| {
        ((0..width).contains(&x) && (0..height).contains(&y)).then(|| particles[(y * width + x) as usize])
    };
    for ((x, y), slot) in next {
        let me = particles[y * width as usize + x];
        let mut force = SPRINGS
            .iter()
            .filter_map(|&(dx, dy, rest)| Some((at(x as i32 + dx, y as i32 + dy)?, rest * cloth.spacing)))
            .fold(cloth.gravity, |force, (other, rest)| {
                let gap = other.position - me.position;
                let length = gap.length();
                let direction = gap / length;
                let parting = (other.velocity - me.velocity).dot(direction);
                force + direction * (cloth.stiffness * (length - rest) + cloth.damping * parting)
            });
        for escape in obstacles.iter().filter_map(|obstacle| obstacle.escape(me.position)) {
            force += escape * cloth.repulsion;
        }
        let velocity = me.velocity + force * cloth.dt;
        *slot = Particle { position: me.position + velocity * cloth.dt, velocity };
    }
}

/// A vector of any length, with the usual arithmetic.
#[derive(Clone, Copy)]
struct Vector<T, const N: usize>([T; N]);

impl<T: Copy + Add<Output = T>, const N: usize> Add for Vector<T, N> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Vector(from_fn(|i| self.0[i] + other.0[i]))
    }
}

impl<T: Copy + Sub<Output = T>, const N: usize> Sub for Vector<T, N> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Vector(from_fn(|i| self.0[i] - other.0[i]))
    }
}

impl<T: Copy + Mul<Output = T>, const N: usize> Mul<T> for Vector<T, N> {
    type Output = Self;

    fn mul(self, factor: T) -> Self {
        Vector(self.0.map(|x| x * factor))
    }
}

#[derive(Clone, Copy, PartialEq, DeviceData)]
#[repr(u8)]
pub enum Terrain {
    Sea,
    Land,
}

/// A cell holds its depth, and then its discharge along each axis.
type Water = Vector<f32, 3>;

/// Gives Rusanov's flux through a face. The index `normal` picks the discharge that crosses it.
fn face_flux(before: Water, after: Water, normal: usize) -> Water {
    const GRAVITY: f32 = 9.81;
    let [(flux_before, speed_before), (flux_after, speed_after)] = [before, after].map(|water| {
        let depth = water.0[0];
        let velocity = water.0[normal] / depth;
        let mut flux = water * velocity;
        flux.0[normal] += 0.5 * GRAVITY * depth * depth;
        (flux, velocity.abs() + (GRAVITY * depth).sqrt())
    });
    (flux_before + flux_after - (after - before) * speed_before.max(speed_after)) * 0.5
}

/// Takes one finite-volume step of the shallow water equations. Land and the grid's edges reflect waves.
#[kernel(fp = "contract")]
pub fn shallow_water(dt_over_dx: f32, terrain: &[Terrain], water: &[[f32; 3]], next: Out2d<[f32; 3]>) {
    let (width, height) = (next.width(), next.height());
    for ((x, y), slot) in next {
        let i = y * width + x;
        if terrain[i] == Terrain::Land {
            *slot = water[i];
            continue;
        }
        let here = Vector(water[i]);
        let neighbour = |cell: Option<usize>, normal: usize| match cell {
            Some(cell) if terrain[cell] == Terrain::Sea => Vector(water[cell]),
            _ => {
                let mut mirrored = here;
                mirrored.0[normal] = -mirrored.0[normal];
                mirrored
            }
        };
        let west = face_flux(neighbour((x > 0).then(|| i - 1), 1), here, 1);
        let east = face_flux(here, neighbour((x + 1 < width).then_some(i + 1), 1), 1);
        let south = face_flux(neighbour((y > 0).then(|| i - width), 2), here, 2);
        let north = face_flux(here, neighbour((y + 1 < height).then_some(i + width), 2), 2);
        *slot = (here - (east - west + north - south) * dt_over_dx).0;
    }
}

trait Dynamics<const N: usize> {
    fn slope(&self, state: Vector<f64, N>) -> Vector<f64, N>;

    /// Takes one step of the classical Runge-Kutta method.
    fn advance(&self, state: Vector<f64, N>, dt: f64) -> Vector<f64, N> {
        let k1 = self.slope(state);
        let k2 = self.slope(state + k1 * (0.5 * dt));
        let k3 = self.slope(state + k2 * (0.5 * dt));
        let k4 = self.slope(state + k3 * dt);
        state + (k1 + (k2 + k3) * 2.0 + k4) * (dt / 6.0)
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Pendulum {
    pub masses: [f64; 2],
    pub lengths: [f64; 2],
    pub gravity: f64,
}

impl Dynamics<4> for Pendulum {
    fn slope(&self, Vector([a, b, spin_a, spin_b]): Vector<f64, 4>) -> Vector<f64, 4> {
        let Pendulum { masses: [m1, m2], lengths: [l1, l2], gravity } = *self;
        let (sin, cos) = (a - b).sin_cos();
        let upper = -m2 * l2 * spin_b * spin_b * sin - (m1 + m2) * gravity * a.sin();
        let lower = l1 * spin_a * spin_a * sin - gravity * b.sin();
        let inertia = m1 + m2 * sin * sin;
        Vector([
            spin_a,
            spin_b,
            (upper - m2 * cos * lower) / (l1 * inertia),
            ((m1 + m2) * lower - cos * upper) / (l2 * inertia),
        ])
    }
}

/// Integrates an ensemble of double pendulums, each of which has two angles and their rates.
#[kernel(fp = "contract")]
pub fn double_pendulum(pendulum: Pendulum, dt: f64, steps: u32, states: Out<[f64; 4]>) {
    for (_, state) in states {
        *state = (0..steps).fold(Vector(*state), |state, _| pendulum.advance(state, dt)).0;
    }
}

// ---- Linear algebra

pub const SIDE: usize = 6;

#[derive(Clone, Copy, DeviceData, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Matrix(pub [[f32; SIDE]; SIDE]);

impl Matrix {
    fn identity() -> Self {
        Matrix(from_fn(|row| from_fn(|column| if row == column { 1.0 } else { 0.0 })))
    }

    fn inverse(self) -> Self {
        let (Matrix(mut left), Matrix(mut right)) = (self, Matrix::identity());
        for k in 0..SIDE {
            let pivot = (k + 1..SIDE).fold(k, |best, row| if left[row][k].abs() > left[best][k].abs() { row } else { best });
            left.swap(k, pivot);
            right.swap(k, pivot);
            let scale = left[k][k].recip();
            left[k] = left[k].map(|x| x * scale);
            right[k] = right[k].map(|x| x * scale);
            for row in (0..SIDE).filter(|&row| row != k) {
                let factor = left[row][k];
                for column in 0..SIDE {
                    left[row][column] -= factor * left[k][column];
                    right[row][column] -= factor * right[k][column];
                }
            }
        }
        Matrix(right)
    }
}

/// Each thread inverts a small matrix by Gauss-Jordan elimination with partial pivoting.
#[kernel(fp = "contract")]
pub fn gauss_jordan(matrices: &[Matrix], inverses: Out<Matrix>) {
    inverses.into_iter().for_each(|(i, slot)| *slot = matrices[i].inverse());
}

pub const UNKNOWNS: usize = 256;

#[derive(Clone, Copy, DeviceData, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Equation {
    pub lower: f32,
    pub diagonal: f32,
    pub upper: f32,
    pub value: f32,
}

impl Equation {
    /// This stands for the equations beyond either end of a system.
    const TRIVIAL: Self = Equation { lower: 0.0, diagonal: 1.0, upper: 0.0, value: 0.0 };

    fn eliminate(self, before: Self, after: Self) -> Self {
        let (p, q) = (self.lower / before.diagonal, self.upper / after.diagonal);
        Equation {
            lower: -p * before.lower,
            diagonal: self.diagonal - p * before.upper - q * after.lower,
            upper: -q * after.upper,
            value: self.value - p * before.value - q * after.value,
        }
    }
}

/// Each block solves a tridiagonal system by parallel cyclic reduction.
#[kernel(fp = "contract", threads = UNKNOWNS)]
pub fn cyclic_reduction(equations: &[Equation], solutions: Out<f32>) {
    let (mut current, mut next) = (shared!([Equation; UNKNOWNS]), shared!([Equation; UNKNOWNS]));
    let t = thread::rank() as usize;
    for (i, solution) in solutions {
        let (mut own, mut stride) = (equations[i], 1);
        while stride < UNKNOWNS {
            current[t].set(own);
            block::sync();
            let before = t.checked_sub(stride).map_or(Equation::TRIVIAL, |j| current[j].get());
            let after = if t + stride < UNKNOWNS { current[t + stride].get() } else { Equation::TRIVIAL };
            own = own.eliminate(before, after);
            swap(&mut current, &mut next);
            stride *= 2;
        }
        *solution = own.value / own.diagonal;
    }
}

// ---- Signal processing

/// Changes the rate of stereo sound by `up / down`, with one phase of the filter for each output frame.
#[kernel(fp = "contract")]
pub fn polyphase_resample(up: usize, down: usize, taps: &[f32], frames: &[[i16; 2]], out: Out<[i16; 2]>) {
    for (i, slot) in out {
        let (newest, phase) = (i * down / up, i * down % up);
        let history = frames[..=newest].iter().rev();
        let sums = taps.iter().skip(phase).step_by(up).zip(history).fold([0.0f32; 2], |[left, right], (tap, frame)| {
            [left + tap * f32::from(frame[0]), right + tap * f32::from(frame[1])]
        });
        *slot = sums.map(|sum| sum.round() as i16);
    }
}

pub const ORDER: usize = 12;

/// Gives the prediction filter for an autocorrelation, by the Levinson-Durbin recursion.
fn levinson(correlation: &[f32; ORDER + 1]) -> [f32; ORDER + 1] {
    let (mut filter, mut error) = ([0.0; ORDER + 1], correlation[0]);
    filter[0] = 1.0;
    for order in 1..=ORDER {
        let residue: f32 = filter.iter().take(order).zip(correlation[1..=order].iter().rev()).map(|(a, r)| a * r).sum();
        let (reflection, previous) = (-residue / error, filter);
        for j in 1..=order {
            filter[j] += reflection * previous[order - j];
        }
        error *= 1.0 - reflection * reflection;
    }
    filter
}

/// Each warp fits a linear predictor to one frame of a signal. The last frame may be short.
#[kernel(fp = "contract")]
pub fn linear_prediction(length: usize, signal: &[f32], filters: &[DeviceCell<[f32; ORDER + 1]>]) {
    let (index, lane) = (thread::global_rank() / 32, warp::lane() as usize);
    let Some(frame) = signal.chunks(length).nth(index) else { return };
    let mut sums = [0.0f32; ORDER + 1];
    for (i, sample) in frame.iter().enumerate().skip(lane).step_by(32) {
        for lag in 0..=ORDER {
            if lag <= i {
                sums[lag] += sample * frame[i - lag];
            }
        }
    }
    let correlation = sums.map(|sum| (0..5).rev().fold(sum, |sum, bit| sum + warp::shuffle_xor(sum, 1 << bit)));
    if lane == 0 {
        filters[index].set(levinson(&correlation));
    }
}

// ---- Sorting and selection

pub const MERGERS: usize = 256;
const GRAIN: usize = 7;
pub const TILE: usize = MERGERS * GRAIN;

fn odd_even_sort<T: Ord, const N: usize>(items: &mut [T; N]) {
    for round in 0..N {
        for i in (round % 2..N - 1).step_by(2) {
            if items[i] > items[i + 1] {
                items.swap(i, i + 1);
            }
        }
    }
}

/// Counts how many of the first `diagonal` merged keys come from `left`.
fn merge_path(left: &[DeviceCell<u32>], right: &[DeviceCell<u32>], diagonal: usize) -> usize {
    let (mut low, mut high) = (diagonal.saturating_sub(right.len()), diagonal.min(left.len()));
    while low < high {
        let middle = (low + high) / 2;
        if left[middle].get() <= right[diagonal - 1 - middle].get() {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

/// Each block sorts a tile. A thread sorts a few keys, and then takes an equal share of every merge.
#[kernel(fp = "contract", threads = MERGERS)]
pub fn merge_sort(keys: &[u32], sorted: &[DeviceCell<u32>]) {
    let (mut from, mut to) = (shared!([u32; TILE]), shared!([u32; TILE]));
    let (t, first) = (thread::rank() as usize, block::index().x as usize * TILE);
    let mut own: [u32; GRAIN] = from_fn(|i| keys[first + i * MERGERS + t]);
    odd_even_sort(&mut own);
    for (i, key) in own.into_iter().enumerate() {
        from[t * GRAIN + i].set(key);
    }
    block::sync();
    for level in 0..MERGERS.ilog2() {
        let (run, diagonal) = (GRAIN << level, t % (2 << level) * GRAIN);
        let (left, right) = from[t * GRAIN - diagonal..][..2 * run].split_at(run);
        let mut a = merge_path(left, right, diagonal);
        let mut b = diagonal - a;
        for slot in &to[t * GRAIN..][..GRAIN] {
            if b == run || (a < run && left[a].get() <= right[b].get()) {
                slot.set(left[a].get());
                a += 1;
            } else {
                slot.set(right[b].get());
                b += 1;
            }
        }
        block::sync();
        swap(&mut from, &mut to);
    }
    for i in (t..TILE).step_by(MERGERS) {
        sorted[first + i].set(from[i].get());
    }
}

/// A type whose values map to unsigned keys in the same order.
trait RadixKey {
    fn to_key(self) -> u32;
    fn from_key(key: u32) -> Self;
}

impl RadixKey for f32 {
    fn to_key(self) -> u32 {
        if self.is_sign_negative() { !self.to_bits() } else { self.to_bits() | 1 << 31 }
    }

    fn from_key(key: u32) -> f32 {
        f32::from_bits(if key >> 31 == 0 { !key } else { key & !(1 << 31) })
    }
}

/// Each block finds the value of a given rank in its row, one byte at a time from the top.
#[kernel(fp = "contract", threads = 256)]
pub fn radix_select(width: usize, rank: u32, values: &[f32], selected: &[DeviceCell<f32>]) {
    let (bins, choice) = (shared!([AtomicU32; 256]), shared!([u32; 2]));
    let (t, row) = (thread::rank() as usize, block::index().x as usize);
    let values = &values[row * width..(row + 1) * width];
    let (mut prefix, mut mask, mut rank) = (0u32, 0u32, rank);
    for shift in (0..32u32).step_by(8).rev() {
        bins[t].store(0, Relaxed);
        block::sync();
        for key in values.iter().skip(t).step_by(256).map(|value| value.to_key()).filter(|key| key & mask == prefix) {
            bins[(key >> shift & 255) as usize].fetch_add(1, Relaxed);
        }
        block::sync();
        let count = bins[t].load(Relaxed);
        let below = block::exclusive_scan(count, |a, b| a + b).unwrap_or(0);
        if (below..below + count).contains(&rank) {
            choice.set([prefix | (t as u32) << shift, rank - below]);
        }
        block::sync();
        [prefix, rank] = choice.get();
        mask |= 255 << shift;
    }
    if t == 0 {
        selected[row].set(f32::from_key(prefix));
    }
}

// ---- Inference

pub const ACTIVE: usize = 6;

/// Each thread picks a token's best experts, and weighs them by a softmax of their logits, which may be capped.
#[kernel(fp = "contract")]
pub fn expert_routing(experts: usize, cap: Option<f32>, logits: &[f32], chosen: Out<[u32; ACTIVE]>, gates: Out<[f32; ACTIVE]>) {
    for ((token, chosen), (_, gates)) in chosen.into_iter().zip(gates) {
        let mut best = [(f32::NEG_INFINITY, 0); ACTIVE];
        for (&logit, expert) in logits[token * experts..][..experts].iter().zip(0u32..) {
            if let Some(place) = best.iter().position(|&(other, _)| logit > other) {
                best.copy_within(place..ACTIVE - 1, place + 1);
                best[place] = (logit, expert);
            }
        }
        let scores = best.map(|(logit, _)| cap.map_or(logit, |cap| cap * (logit / cap).tanh()));
        let shares = scores.map(|score| (score - scores[0]).exp());
        let total: f32 = shares.iter().sum();
        *chosen = best.map(|(_, expert)| expert);
        *gates = shares.map(|share| share / total);
    }
}

/// Rotates each pair of features by an angle for its token's position. The table holds cosines and sines.
#[kernel(fp = "contract")]
pub fn rotary_embedding(starts: &[u32], table: View<[f32; 2], 2>, queries: View<[f16; 2], 4>, out: OutView<[f16; 2], 4>) {
    for (index @ [sequence, _, token, pair], slot) in out {
        let [cos, sin] = table[[starts[sequence] as usize + token, pair]];
        let [x, y] = queries[index].map(f16::to_f32);
        *slot = [x * cos - y * sin, x * sin + y * cos].map(f16::from_f32);
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(u32)]
#[allow(dead_code, reason = "the case uses only one mode")]
pub enum Pooling {
    Sum,
    Mean,
    Max,
}

/// Pools the table's rows for each bag of ids. Bags are padded to one length, and an empty one gives zeros.
#[kernel(fp = "contract")]
pub fn embedding_bag(pooling: Pooling, slots: usize, ids: &[Option<NonZeroU32>], table: &[f16], out: Out2d<f16>) {
    let width = out.width();
    for ((column, bag), slot) in out {
        let present = ids[bag * slots..(bag + 1) * slots].iter().flatten();
        let values = present.map(|id| table[id.get() as usize * width + column].to_f32());
        *slot = f16::from_f32(match pooling {
            Pooling::Sum => values.sum(),
            Pooling::Mean => {
                let (sum, count) = values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
                sum / count.max(1) as f32
            }
            Pooling::Max => values.reduce(f32::max).unwrap_or(0.0),
        });
    }
}
