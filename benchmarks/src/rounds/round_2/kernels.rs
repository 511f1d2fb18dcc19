//! Kernels for graphs, ciphers, hashing, sequences, finance, geometry, images and cellular automata.
//! Each has a twin of the same name in `twins.cu`.

use std::array::from_fn;
use std::cmp::Ordering;
use std::mem::swap;
use std::num::{NonZeroU8, NonZeroU32};
use std::ops::{Add, Mul, Sub};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use half::f16;
use warpweft::prelude::*;

// ---- Graphs

struct Graph<'a> {
    offsets: &'a [u32],
    edges: &'a [u32],
}

impl Graph<'_> {
    fn neighbours(&self, node: usize) -> &[u32] {
        &self.edges[self.offsets[node] as usize..self.offsets[node + 1] as usize]
    }
}

/// Counts the values that are in both of two sorted lists.
fn common(mut a: &[u32], mut b: &[u32]) -> u32 {
    let mut count = 0;
    while let ([x, after_x @ ..], [y, after_y @ ..]) = (a, b) {
        match x.cmp(y) {
            Ordering::Less => a = after_x,
            Ordering::Greater => b = after_y,
            Ordering::Equal => (a, b, count) = (after_x, after_y, count + 1),
        }
    }
    count
}

/// A warp counts the triangles whose lowest corner is its node. Each node lists its higher neighbours in order.
#[kernel(fp = "contract")]
pub fn triangle_count(offsets: &[u32], edges: &[u32], counts: &[DeviceCell<u32>], total: &AtomicU32) {
    let (node, lane) = (thread::global_rank() / 32, warp::lane() as usize);
    let Some(slot) = counts.get(node) else { return };
    let graph = Graph { offsets, edges };
    let own = graph.neighbours(node);
    let mut count: u32 = own.iter().skip(lane).step_by(32).map(|&other| common(own, graph.neighbours(other as usize))).sum();
    for distance in [16, 8, 4, 2, 1] {
        count += warp::shuffle_down(count, distance);
    }
    if lane == 0 {
        slot.set(count);
        total.fetch_add(count, Relaxed);
    }
}

/// Colours count from 1 to 32.
#[derive(Clone, Copy, DeviceData)]
#[repr(transparent)]
pub struct Colour(pub NonZeroU8);

/// In a round of Jones and Plassmann's method, a node that outranks its blank neighbours takes the first free colour.
#[kernel(fp = "contract")]
pub fn colour_graph(offsets: &[u32], edges: &[u32], ranks: &[u32], colours: &[Option<Colour>], next: Out<Option<Colour>>) {
    let graph = Graph { offsets, edges };
    for (node, slot) in next {
        *slot = colours[node].or_else(|| {
            let neighbours = graph.neighbours(node).iter().map(|&other| other as usize);
            let rank = ranks[node];
            if neighbours.clone().filter(|&other| colours[other].is_none()).any(|other| ranks[other] > rank) {
                return None;
            }
            let taken = neighbours.filter_map(|other| colours[other]).fold(0u32, |taken, colour| taken | 1 << (colour.0.get() - 1));
            NonZeroU8::new(taken.trailing_ones() as u8 + 1).map(Colour)
        });
    }
}

// ---- Ciphers and hashing

/// Encrypts in place with AES-128 in counter mode. An entry of the table is a column of 2, 1, 1 and 3 times the S-box.
#[kernel(fp = "contract", threads = 256)]
pub fn aes_ctr(keys: [[u32; 4]; 11], nonce: [u32; 3], table: &[u32], data: Out<[u32; 4]>) {
    let (columns, t) = (shared!([u32; 256]), thread::rank() as usize);
    columns[t].set(table[t]);
    block::sync();
    let look_up = |state: &[u32; 4], column: usize, row: usize| columns[usize::from(state[(column + row) % 4].to_le_bytes()[row])].get();
    let [first, middle @ .., last] = &keys;
    for (counter, words) in data {
        let mut state = [nonce[0], nonce[1], nonce[2], (counter as u32).swap_bytes()];
        state.iter_mut().zip(first).for_each(|(word, key)| *word ^= key);
        for key in middle {
            state = from_fn(|column| (0..4).fold(key[column], |sum, row| sum ^ look_up(&state, column, row).rotate_left(8 * row as u32)));
        }
        for (column, (word, key)) in words.iter_mut().zip(last).enumerate() {
            *word ^= key ^ u32::from_le_bytes([0, 1, 2, 3].map(|row| (look_up(&state, column, row) >> 8) as u8));
        }
    }
}

pub const HASHES: usize = 16;

fn fnv(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// A warp finds the least of each hash over a document's shingles. The last document may be shorter than `length`.
#[kernel(fp = "contract")]
pub fn minhash(length: usize, shingle: usize, seeds: [[u32; 2]; HASHES], text: &[u8], signatures: &[DeviceCell<[u32; HASHES]>]) {
    let (index, lane) = (thread::global_rank() / 32, warp::lane() as usize);
    let Some(document) = text.chunks(length).nth(index) else { return };
    let mut least = [u32::MAX; HASHES];
    for hash in document.windows(shingle).skip(lane).step_by(32).map(fnv) {
        for (least, [scale, offset]) in least.iter_mut().zip(seeds) {
            *least = hash.wrapping_mul(scale).wrapping_add(offset).min(*least);
        }
    }
    let signature = least.map(|own| (0..5).rev().fold(own, |least, bit| least.min(warp::shuffle_xor(least, 1 << bit))));
    if lane == 0 {
        signatures[index].set(signature);
    }
}

// ---- Strings and sequences

pub const READ: usize = 32;

#[derive(Clone, Copy, PartialEq, DeviceData)]
#[repr(u8)]
pub enum Base {
    A,
    C,
    G,
    T,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Scoring {
    pub same: i32,
    pub different: i32,
    pub open: i32,
    pub extend: i32,
}

impl Scoring {
    fn pair(&self, a: Base, b: Base) -> i32 {
        if a == b { self.same } else { self.different }
    }

    fn gap(&self, score: i32, gap: i32) -> i32 {
        (score - self.open).max(gap - self.extend)
    }
}

/// Scores the best local alignment, with affine gaps, of each read against `span` bases of the genome.
#[kernel(fp = "contract")]
pub fn smith_waterman(scoring: Scoring, span: usize, genome: &[Base], reads: &[[Base; READ]], starts: &[u32], scores: Out<i32>) {
    for (i, slot) in scores {
        let read = reads[i];
        let (mut row, mut gaps, mut best) = ([0; READ], [0; READ], 0);
        for &base in genome.iter().skip(starts[i] as usize).take(span) {
            let (mut diagonal, mut left, mut across) = (0, 0, 0);
            for ((above, down), &own) in row.iter_mut().zip(&mut gaps).zip(&read) {
                *down = scoring.gap(*above, *down);
                across = scoring.gap(left, across);
                left = (diagonal + scoring.pair(own, base)).max(*down).max(across).max(0);
                diagonal = std::mem::replace(above, left);
                best = best.max(left);
            }
        }
        *slot = best;
    }
}

fn cents(field: &[u8]) -> Option<i32> {
    let (sign, digits) = match field.split_first()? {
        (b'-', rest) => (-1, rest),
        _ => (1, field),
    };
    let (mut value, mut places) = (0i32, None::<usize>);
    for &byte in digits {
        match byte {
            b'0'..=b'9' => {
                value = value.checked_mul(10)?.checked_add(i32::from(byte - b'0'))?;
                places = places.map(|places| places + 1);
            }
            b'.' if places.is_none() => places = Some(0),
            _ => return None,
        }
    }
    let missing = 2usize.checked_sub(places.unwrap_or(0))?;
    Some(sign * value.checked_mul([1, 10, 100][missing])?)
}

/// Turns a column of decimal strings into cents. A field that is no price gives `i32::MIN`.
#[kernel(fp = "contract")]
pub fn parse_prices(text: &[u8], offsets: &[u32], prices: Out<i32>) {
    for (i, price) in prices {
        *price = text.get(offsets[i] as usize..offsets[i + 1] as usize).and_then(cents).unwrap_or(i32::MIN);
    }
}

// ---- Finance

pub const TREE_THREADS: usize = 128;
const LEAVES: usize = 512;

#[derive(Clone, Copy, DeviceData)]
#[repr(u32)]
pub enum Right {
    Call,
    Put,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, u32)]
pub enum Exercise {
    European,
    American,
    Bermudan { every: u32 },
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Contract {
    pub spot: f32,
    pub strike: f32,
    pub years: f32,
    pub volatility: f32,
    pub right: Right,
    pub exercise: Exercise,
}

impl Contract {
    fn payoff(&self, price: f32) -> f32 {
        match self.right {
            Right::Call => (price - self.strike).max(0.0),
            Right::Put => (self.strike - price).max(0.0),
        }
    }

    fn can_exercise(&self, step: usize) -> bool {
        match self.exercise {
            Exercise::European => false,
            Exercise::American => true,
            Exercise::Bermudan { every } => step.is_multiple_of(every as usize),
        }
    }
}

/// A block prices an option on a tree of fewer than 512 steps, from the leaves back to the root.
#[kernel(fp = "contract", threads = TREE_THREADS)]
pub fn binomial_tree(steps: usize, rate: f32, contracts: &[Contract], values: &[DeviceCell<f32>]) {
    let (mut later, mut earlier) = (shared!([f32; LEAVES]), shared!([f32; LEAVES]));
    let (index, t) = (block::index().x as usize, thread::index().x as usize);
    let contract = contracts[index];
    let dt = contract.years / steps as f32;
    let jump = contract.volatility * dt.sqrt();
    let (up, down, growth) = (jump.exp(), (-jump).exp(), (rate * dt).exp());
    let chance = (growth - down) / (up - down);
    let (rise, fall) = (chance / growth, (1.0 - chance) / growth);
    let payoff = |step: usize, node: usize| contract.payoff(contract.spot * (jump * (2 * node as i32 - step as i32) as f32).exp());
    for node in (t..=steps).step_by(TREE_THREADS) {
        later[node].set(payoff(steps, node));
    }
    block::sync();
    for step in (0..steps).rev() {
        let early = contract.can_exercise(step);
        for node in (t..=step).step_by(TREE_THREADS) {
            let held = rise * later[node + 1].get() + fall * later[node].get();
            earlier[node].set(if early { held.max(payoff(step, node)) } else { held });
        }
        block::sync();
        swap(&mut later, &mut earlier);
    }
    if t == 0 {
        values[index].set(later[0].get());
    }
}

/// A bond's times are in days, and its last coupon comes at maturity.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Bond {
    pub coupon: f64,
    pub spread: f64,
    pub maturity: u32,
    pub period: u32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Pillar {
    pub day: u32,
    pub rate: f64,
}

trait Curve {
    fn rate(&self, day: u32) -> f64;

    fn discount(&self, day: u32) -> f64 {
        (-self.rate(day) * years(day)).exp()
    }
}

fn years(days: u32) -> f64 {
    f64::from(days) * (1.0 / 360.0)
}

/// The rate is linear between pillars, of which the first is at day 0, and flat after the last.
impl Curve for &[Pillar] {
    fn rate(&self, day: u32) -> f64 {
        match self.windows(2).find(|pair| day <= pair[1].day) {
            Some([a, b]) => a.rate + (b.rate - a.rate) * f64::from(day - a.day) / f64::from(b.day - a.day),
            _ => self[self.len() - 1].rate,
        }
    }
}

struct Shifted<C>(C, f64);

impl<C: Curve> Curve for Shifted<C> {
    fn rate(&self, day: u32) -> f64 {
        self.0.rate(day) + self.1
    }
}

impl Bond {
    fn price_and_duration(&self, curve: &impl Curve) -> [f64; 2] {
        let payment = self.coupon * years(self.period);
        let coupons = (1..=self.maturity).rev().step_by(self.period as usize).map(|day| (day, payment));
        let (price, weighted) = coupons.chain([(self.maturity, 100.0)]).fold((0.0, 0.0), |(price, weighted), (day, amount)| {
            let value = amount * curve.discount(day);
            (price + value, weighted + value * years(day))
        });
        [price, weighted / price]
    }
}

/// Gives each bond's price and duration. With a `limit`, no bond runs past that day.
#[kernel(fp = "contract")]
pub fn bond_risk(limit: Option<NonZeroU32>, pillars: &[Pillar], bonds: &[Bond], out: Out<[f64; 2]>) {
    for (i, slot) in out {
        let mut bond = bonds[i];
        if let Some(limit) = limit {
            bond.maturity = bond.maturity.min(limit.get());
        }
        *slot = bond.price_and_duration(&Shifted(pillars, bond.spread));
    }
}

// ---- Geometry

#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct Point {
    pub x: f32,
    pub y: f32,
}

impl Point {
    fn cross(self, other: Point) -> f32 {
        self.x * other.y - self.y * other.x
    }
}

impl Add for Point {
    type Output = Point;
    fn add(self, other: Point) -> Point {
        Point { x: self.x + other.x, y: self.y + other.y }
    }
}

impl Sub for Point {
    type Output = Point;
    fn sub(self, other: Point) -> Point {
        Point { x: self.x - other.x, y: self.y - other.y }
    }
}

impl Mul<f32> for Point {
    type Output = Point;
    fn mul(self, scale: f32) -> Point {
        Point { x: self.x * scale, y: self.y * scale }
    }
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Rectangle {
    pub centre: Point,
    pub width: f32,
    pub height: f32,
    pub angle: f32,
}

impl Rectangle {
    /// The corners run anticlockwise.
    fn corners(&self) -> [Point; 4] {
        let (sin, cos) = self.angle.sin_cos();
        let (along, across) = (Point { x: cos, y: sin } * self.width, Point { x: -sin, y: cos } * self.height);
        [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)].map(|(u, v)| self.centre + along * u + across * v)
    }
}

#[derive(Default)]
struct Polygon {
    points: [Point; 8],
    len: usize,
}

impl Polygon {
    /// Two rectangles overlap in at most eight corners, so a ninth comes from rounding and is dropped.
    fn push(&mut self, point: Point) {
        if let Some(slot) = self.points.get_mut(self.len) {
            *slot = point;
            self.len += 1;
        }
    }

    fn sides(&self) -> impl Iterator<Item = (Point, Point)> {
        (0..self.len).map(|i| (self.points[i], self.points[if i + 1 == self.len { 0 } else { i + 1 }]))
    }

    /// Keeps the part that is on the left of a line.
    fn clip(&self, from: Point, to: Point) -> Polygon {
        let mut kept = Polygon::default();
        for (p, q) in self.sides() {
            let [near, far] = [p, q].map(|point| (to - from).cross(point - from));
            if near >= 0.0 {
                kept.push(p);
            }
            if (near >= 0.0) != (far >= 0.0) {
                kept.push(p + (q - p) * (near / (near - far)));
            }
        }
        kept
    }

    fn area(&self) -> f32 {
        0.5 * self.sides().map(|(p, q)| p.cross(q)).sum::<f32>()
    }
}

/// Finds the intersection over union of each pair of rotated rectangles, by Sutherland and Hodgman's clipping.
#[kernel(fp = "contract")]
pub fn rotated_iou(columns: &[Rectangle], rows: &[Rectangle], out: Out2d<f32>) {
    for ((x, y), slot) in out {
        let (a, b) = (columns[x], rows[y]);
        let mut polygon = Polygon::default();
        a.corners().into_iter().for_each(|corner| polygon.push(corner));
        let window = b.corners();
        for side in 0..4 {
            polygon = polygon.clip(window[side], window[(side + 1) % 4]);
        }
        let overlap = polygon.area();
        *slot = overlap / (a.width * a.height + b.width * b.height - overlap);
    }
}

// ---- Image filters

pub const STRIP: usize = 8;

/// These exchanges leave the median of nine values in the middle.
const MEDIAN_NETWORK: [(usize, usize); 19] = [
    (1, 2), (4, 5), (7, 8), (0, 1), (3, 4), (6, 7), (1, 2), (4, 5), (7, 8), (0, 3),
    (5, 8), (4, 7), (3, 6), (1, 4), (2, 5), (4, 7), (4, 2), (6, 4), (4, 2),
];

fn median<T: Ord + Copy>(mut values: [T; 9]) -> T {
    for (a, b) in MEDIAN_NETWORK {
        if values[a] > values[b] {
            values.swap(a, b);
        }
    }
    values[4]
}

/// A thread slides a window of 3 by 3 down eight rows. The image's edges repeat.
#[kernel(fp = "contract")]
pub fn median_filter(width: usize, height: usize, image: &[u16], out: &[DeviceCell<u16>]) {
    let (x, top) = (thread::global_index().x, thread::global_index().y * STRIP);
    if x >= width || top >= height {
        return;
    }
    let columns = [x.saturating_sub(1), x, (x + 1).min(width - 1)];
    let row = |y: usize| columns.map(|x| image[y * width + x]);
    let mut window = [0; 9];
    window[3..6].copy_from_slice(&row(top.saturating_sub(1)));
    window[6..].copy_from_slice(&row(top));
    for y in (top..height).take(STRIP) {
        window.copy_within(3.., 0);
        window[6..].copy_from_slice(&row((y + 1).min(height - 1)));
        out[y * width + x].set(median(window));
    }
}

/// Blurs an image but keeps its edges. A weight falls with the squares of the distance and of the difference in tone.
#[kernel(fp = "contract")]
pub fn bilateral(radius: i32, by_distance: f32, by_tone: f32, image: View<f16, 2>, out: OutView<f16, 2>) {
    let [height, width] = image.shape();
    let moved = |at: usize, by: i32, len: usize| at.checked_add_signed(by as isize).filter(|&at| at < len);
    for ([y, x], slot) in out {
        let centre = image[[y, x]].to_f32();
        let (sum, total) = (-radius..=radius)
            .flat_map(|dy| (-radius..=radius).map(move |dx| (dy, dx)))
            .filter_map(|(dy, dx)| Some((dy * dy + dx * dx, image[[moved(y, dy, height)?, moved(x, dx, width)?]].to_f32())))
            .fold((0.0, 0.0), |(sum, total), (distance, tone)| {
                let weight = (-(by_distance * distance as f32 + by_tone * (tone - centre) * (tone - centre))).exp();
                (sum + weight * tone, total + weight)
            });
        *slot = f16::from_f32(sum / total);
    }
}

// ---- Cellular automata

#[derive(Clone, Copy, PartialEq, DeviceData)]
#[repr(u8)]
pub enum Wire {
    Empty,
    Head,
    Tail,
    Copper,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(u32)]
pub enum Border {
    Closed,
    Wrapped,
}

impl Border {
    /// Places a coordinate that is at most one cell off the board.
    fn place(self, at: i32, len: i32) -> Option<i32> {
        match self {
            _ if (0..len).contains(&at) => Some(at),
            Border::Closed => None,
            Border::Wrapped => Some(if at < 0 { len - 1 } else { 0 }),
        }
    }
}

/// Advances Wireworld by one generation.
#[kernel(fp = "contract")]
pub fn wireworld(border: Border, board: &[Wire], next: Out2d<Wire>) {
    let (width, height) = (next.width() as i32, next.height() as i32);
    let at = |x: i32, y: i32| Some(board[(border.place(y, height)? * width + border.place(x, width)?) as usize]);
    for ((x, y), slot) in next {
        *slot = match board[y * width as usize + x] {
            Wire::Empty => Wire::Empty,
            Wire::Head => Wire::Tail,
            Wire::Tail => Wire::Copper,
            Wire::Copper => {
                let around = (0..9).filter(|&k| k != 4).filter_map(|k| at(x as i32 + k % 3 - 1, y as i32 + k / 3 - 1));
                match around.filter(|&cell| cell == Wire::Head).count() {
                    1 | 2 => Wire::Head,
                    _ => Wire::Copper,
                }
            }
        };
    }
}
