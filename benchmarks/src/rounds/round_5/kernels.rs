//! Kernels for neuroscience, fluid flow, authenticated encryption, inference, imaging, graphs, text and databases.
//! Each has a twin of the same name in `twins.cu`. Do not tune them: tune the compiler.

use std::ops::{Add, Mul};

use warpweft::prelude::*;

// ---- Simulation

/// The potential is in millivolts, and the gates are sodium activation, sodium inactivation and potassium activation.
#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Neuron {
    pub potential: f32,
    pub gates: [f32; 3],
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Channel {
    pub conductance: f32,
    pub reversal: f32,
}

/// A gate opens and closes at these rates, which are per millisecond.
struct Rates {
    opening: f32,
    closing: f32,
}

impl Rates {
    fn at(v: f32) -> [Rates; 3] {
        let ramp = |x: f32| if x.abs() < 1e-6 { 1.0 } else { x / x.exp_m1() };
        [
            Rates { opening: ramp(-0.1 * (v + 40.0)), closing: 4.0 * (-0.0556 * (v + 65.0)).exp() },
            Rates { opening: 0.07 * (-0.05 * (v + 65.0)).exp(), closing: 1.0 / (1.0 + (-0.1 * (v + 35.0)).exp()) },
            Rates { opening: 0.1 * ramp(-0.1 * (v + 55.0)), closing: 0.125 * (-0.0125 * (v + 65.0)).exp() },
        ]
    }

    /// Moves a gate towards its steady state by the exponential step of Rush and Larsen.
    fn relax(&self, gate: &mut f32, dt: f32) {
        let total = self.opening + self.closing;
        let steady = self.opening / total;
        *gate = steady + (*gate - steady) * (-dt * total).exp();
    }
}

/// Each thread advances one patch of membrane under a steady current. The channels are sodium, potassium and leak.
#[kernel(fp = "contract")]
pub fn hodgkin_huxley(channels: [Channel; 3], dt: f32, steps: u32, neurons: &[Neuron], stimuli: &[f32], out: Out<[f32; 4]>) {
    for (i, slot) in out {
        let (Neuron { mut potential, mut gates }, stimulus) = (neurons[i], stimuli[i]);
        for _ in 0..steps {
            for (gate, rates) in gates.iter_mut().zip(Rates::at(potential)) {
                rates.relax(gate, dt);
            }
            let [m, h, n] = gates;
            let open = [m.powi(3) * h, n.powi(4), 1.0];
            let ionic: f32 = channels.iter().zip(open).map(|(channel, part)| channel.conductance * part * (potential - channel.reversal)).sum();
            potential += dt * (stimulus - ionic);
        }
        *slot = [potential, gates[0], gates[1], gates[2]];
    }
}

pub const CELLS: usize = 256;

/// Reconstructs the value at the right face of cell `c`, with the weights of Jiang and Shu.
fn weno5(a: f32, b: f32, c: f32, d: f32, e: f32) -> f32 {
    let rough0 = 13.0 / 12.0 * (a - 2.0 * b + c).powi(2) + 0.25 * (a - 4.0 * b + 3.0 * c).powi(2);
    let rough1 = 13.0 / 12.0 * (b - 2.0 * c + d).powi(2) + 0.25 * (b - d).powi(2);
    let rough2 = 13.0 / 12.0 * (c - 2.0 * d + e).powi(2) + 0.25 * (3.0 * c - 4.0 * d + e).powi(2);
    let w0 = 0.1 / (1e-6 + rough0).powi(2);
    let w1 = 0.6 / (1e-6 + rough1).powi(2);
    let w2 = 0.3 / (1e-6 + rough2).powi(2);
    let sum = w0 * (2.0 * a - 7.0 * b + 11.0 * c) + w1 * (5.0 * c - b + 2.0 * d) + w2 * (2.0 * c + 5.0 * d - e);
    sum / (6.0 * (w0 + w1 + w2))
}

/// Carries a tracer to the right along each periodic row, for one Euler stage. Whole blocks must cover a row.
#[kernel(fp = "contract", threads = CELLS)]
pub fn weno_advection(courant: f32, width: i32, tracer: &[f32], next: &[DeviceCell<f32>]) {
    let tile = shared!([f32; CELLS + 5]);
    let faces = shared!([f32; CELLS + 1]);
    let t = thread::index().x as usize;
    let left = block::index().x as i32 * CELLS as i32;
    let row = block::index().y as i32 * width;

    let mut k = t;
    while k < CELLS + 5 {
        let mut x = left + k as i32 - 3;
        if x < 0 {
            x += width;
        } else if x >= width {
            x -= width;
        }
        tile[k].set(tracer[(row + x) as usize]);
        k += CELLS;
    }
    block::sync();

    let mut f = t;
    while f <= CELLS {
        faces[f].set(weno5(tile[f].get(), tile[f + 1].get(), tile[f + 2].get(), tile[f + 3].get(), tile[f + 4].get()));
        f += CELLS;
    }
    block::sync();

    next[(row + left) as usize + t].set(tile[t + 3].get() - courant * (faces[t + 1].get() - faces[t].get()));
}

// ---- Cryptography

struct Sponge([u64; 5]);

impl Sponge {
    const ROTATIONS: [(u32, u32); 5] = [(19, 28), (61, 39), (1, 6), (10, 17), (7, 41)];

    /// Applies the last `rounds` of the twelve rounds of Ascon's permutation.
    fn permute(&mut self, rounds: u64) {
        let x = &mut self.0;
        for round in 12 - rounds..12 {
            x[2] ^= 0xF0 - 0x0F * round;
            x[0] ^= x[4];
            x[4] ^= x[3];
            x[2] ^= x[1];
            *x = std::array::from_fn(|i| x[i] ^ (!x[(i + 1) % 5] & x[(i + 2) % 5]));
            x[1] ^= x[0];
            x[0] ^= x[4];
            x[3] ^= x[2];
            x[2] = !x[2];
            for (word, (first, second)) in x.iter_mut().zip(Self::ROTATIONS) {
                *word ^= word.rotate_right(first) ^ word.rotate_right(second);
            }
        }
    }

    fn absorb(&mut self, at: usize, words: &[u64]) {
        self.0[at..].iter_mut().zip(words).for_each(|(state, word)| *state ^= word);
    }
}

/// Each thread encrypts one packet of whole blocks with Ascon-AEAD128, and gives its tag. The packets' words are
/// interleaved, and a packet's nonce is the salt followed by its number.
#[kernel(fp = "contract")]
pub fn ascon_seal(key: [u64; 2], salt: u64, blocks: usize, plain: &[u64], cipher: &[DeviceCell<u64>], tags: Out<[u64; 2]>) {
    let packets = tags.len();
    for (packet, tag) in tags {
        let mut sponge = Sponge([0x0000_1000_808C_0001, key[0], key[1], salt, packet as u64]);
        sponge.permute(12);
        sponge.absorb(3, &key);
        sponge.absorb(4, &[1 << 63]);
        for block in 0..blocks {
            let places = [2 * block, 2 * block + 1].map(|word| word * packets + packet);
            sponge.absorb(0, &places.map(|place| plain[place]));
            for (place, word) in places.into_iter().zip(sponge.0) {
                cipher[place].set(word);
            }
            sponge.permute(8);
        }
        sponge.absorb(0, &[1]);
        sponge.absorb(2, &key);
        sponge.permute(12);
        *tag = [sponge.0[3] ^ key[0], sponge.0[4] ^ key[1]];
    }
}

/// This is an element of GCM's binary field, whose top bit is the constant term.
#[derive(Clone, Copy, Default, DeviceData)]
#[repr(C)]
pub struct Gf128(pub u128);

impl Add for Gf128 {
    type Output = Self;

    #[allow(clippy::suspicious_arithmetic_impl, reason = "the field has characteristic two")]
    fn add(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl Mul for Gf128 {
    type Output = Self;

    /// Multiplies one bit at a time, with masks in place of branches on the secret.
    fn mul(self, other: Self) -> Self {
        let (mut bits, mut shifted, mut product) = (self.0, other.0, 0);
        for _ in 0..128 {
            product ^= shifted & (bits >> 127).wrapping_neg();
            shifted = (shifted >> 1) ^ ((0xE1 << 120) & (shifted & 1).wrapping_neg());
            bits <<= 1;
        }
        Self(product)
    }
}

/// Each warp gives the GHASH of one message, whose length is a multiple of 32 blocks. The table holds the hash key's
/// first 32 powers, and a digest has its low half first.
#[kernel(fp = "contract")]
pub fn ghash_digests(length: usize, powers: &[Gf128; 32], blocks: &[Gf128], digests: WarpRows<[u64; 2]>) {
    let lane = warp::lane() as usize;
    for (message, mut digest) in digests {
        let own = blocks[message * length..][..length].iter().copied().skip(lane).step_by(32);
        let mut sum = own.reduce(|sum, block| sum * powers[31] + block).unwrap_or_default() * powers[31 - lane];
        for mask in [16, 8, 4, 2, 1] {
            sum = sum + Gf128(warp::shuffle_xor(sum.0, mask));
        }
        digest.fill([sum.0 as u64, (sum.0 >> 64) as u64]);
    }
}

// ---- Machine learning

#[derive(Clone, Copy, DeviceData)]
#[repr(u8, align(16))]
pub enum Node {
    Leaf { score: f32 },
    Split { missing_goes_left: bool, feature: u16, threshold: f32, left: u32, right: u32 },
}

/// This is one row of a table, in which a NaN stands for a missing value.
struct Sample<'a>(&'a [f32]);

impl Sample<'_> {
    fn feature(&self, index: u16) -> Option<f32> {
        Some(self.0[usize::from(index)]).filter(|value| !value.is_nan())
    }

    fn score(&self, nodes: &[Node], mut at: u32) -> f32 {
        loop {
            match nodes[at as usize] {
                Node::Leaf { score } => return score,
                Node::Split { missing_goes_left, feature, threshold, left, right } => {
                    let goes_left = self.feature(feature).map_or(missing_goes_left, |value| value < threshold);
                    at = if goes_left { left } else { right };
                }
            }
        }
    }
}

/// Each thread gives the probability that an ensemble of boosted decision trees assigns to one row.
#[kernel(fp = "contract")]
pub fn forest_predict(features: usize, roots: &[u32], nodes: &[Node], table: &[f32], probabilities: Out<f32>) {
    for (row, probability) in probabilities {
        let sample = Sample(&table[row * features..(row + 1) * features]);
        let margin: f32 = roots.iter().map(|&root| sample.score(nodes, root)).sum();
        *probability = 1.0 / (1.0 + (-margin).exp());
    }
}

/// A transcript with blanks around its labels has at most this many positions.
pub const POSITIONS: usize = 128;

fn log_sum_exp(a: f32, b: f32, c: f32) -> f32 {
    let top = a.max(b).max(c);
    if top == f32::NEG_INFINITY {
        return top;
    }
    top + ((a - top).exp() + (b - top).exp() + (c - top).exp()).ln()
}

/// Each block gives the connectionist temporal classification loss of one utterance, by the forward recursion.
/// Class zero is the blank, and no transcript is empty.
#[kernel(fp = "contract", threads = POSITIONS)]
pub fn ctc_loss(frames: u32, classes: u32, log_probs: &[f32], starts: &[u32], labels: &[u8], losses: &[DeviceCell<f32>]) {
    let alpha = shared!([[f32; POSITIONS]; 2]);
    let utterance = block::index().x as usize;
    let s = thread::index().x as usize;
    let (frames, classes) = (frames as usize, classes as usize);
    let first = starts[utterance] as usize;
    let positions = 2 * (starts[utterance + 1] as usize - first) + 1;

    let mut class = 0;
    let mut may_skip = false;
    if s < positions && s % 2 == 1 {
        class = labels[first + s / 2];
        may_skip = s >= 3 && labels[first + s / 2 - 1] != class;
    }
    let column = utterance * frames * classes + class as usize;
    alpha[0][s].set(if s < 2 { log_probs[column] } else { f32::NEG_INFINITY });
    block::sync();

    for t in 1..frames {
        if s < positions {
            let before = &alpha[(t - 1) % 2];
            let stay = before[s].get();
            let step = if s >= 1 { before[s - 1].get() } else { f32::NEG_INFINITY };
            let skip = if may_skip { before[s - 2].get() } else { f32::NEG_INFINITY };
            alpha[t % 2][s].set(log_sum_exp(stay, step, skip) + log_probs[column + t * classes]);
        }
        block::sync();
    }

    if s == 0 {
        let last = &alpha[(frames - 1) % 2];
        losses[utterance].set(-log_sum_exp(last[positions - 1].get(), last[positions - 2].get(), f32::NEG_INFINITY));
    }
}

// ---- Image and signal processing

/// This is the colour of the filter over a photosite of an RGGB mosaic.
enum Site {
    Red,
    GreenBesideRed,
    GreenBesideBlue,
    Blue,
}

impl Site {
    fn at(x: usize, y: usize) -> Site {
        match (y % 2, x % 2) {
            (0, 0) => Site::Red,
            (0, _) => Site::GreenBesideRed,
            (_, 0) => Site::GreenBesideBlue,
            _ => Site::Blue,
        }
    }
}

/// Reflects a coordinate about the first and last pixels, which keeps its colour.
fn mirror(at: isize, size: usize) -> usize {
    let at = at.unsigned_abs();
    if at < size { at } else { 2 * (size - 1) - at }
}

/// Turns a 12-bit Bayer mosaic into 8-bit RGBA, with the gradient-corrected filters of Malvar, He and Cutler.
#[kernel(fp = "contract")]
pub fn demosaic(raw: &[u16], image: Out2d<[u8; 4]>) {
    let (width, height) = (image.width(), image.height());
    for ((x, y), pixel) in image {
        let sample = |(dx, dy): (isize, isize)| i32::from(raw[mirror(y as isize + dy, height) * width + mirror(x as isize + dx, width)]);
        let sum = |offsets: &[(isize, isize)]| offsets.iter().copied().map(sample).sum::<i32>();
        let (centre, corners) = (sample((0, 0)), sum(&[(-1, -1), (1, -1), (-1, 1), (1, 1)]));
        let (near_x, far_x) = (sum(&[(-1, 0), (1, 0)]), sum(&[(-2, 0), (2, 0)]));
        let (near_y, far_y) = (sum(&[(0, -1), (0, 1)]), sum(&[(0, -2), (0, 2)]));

        // Every filter's weights add up to sixteen.
        let own = 16 * centre;
        let green = 8 * centre + 4 * (near_x + near_y) - 2 * (far_x + far_y);
        let opposite = 12 * centre + 4 * corners - 3 * (far_x + far_y);
        let along_row = 10 * centre + 8 * near_x - 2 * (far_x + corners) + far_y;
        let along_column = 10 * centre + 8 * near_y - 2 * (far_y + corners) + far_x;
        let colour = match Site::at(x, y) {
            Site::Red => [own, green, opposite],
            Site::GreenBesideRed => [along_row, own, along_column],
            Site::GreenBesideBlue => [along_column, own, along_row],
            Site::Blue => [opposite, green, own],
        };
        let [r, g, b] = colour.map(|value| ((value + 128) >> 8).clamp(0, 255) as u8);
        *pixel = [r, g, b, u8::MAX];
    }
}

/// Smears the filtered projections of a parallel-beam scan back over the slice, with linear interpolation.
#[kernel(fp = "contract")]
pub fn back_projection(views: i32, bins: i32, cosines: &[f32], sines: &[f32], sinogram: &[f32], slice: Out2d<f32>) {
    let middle_x = 0.5 * (slice.width() - 1) as f32;
    let middle_y = 0.5 * (slice.height() - 1) as f32;
    let middle_bin = 0.5 * (bins - 1) as f32;
    for ((x, y), pixel) in slice {
        let px = x as f32 - middle_x;
        let py = y as f32 - middle_y;
        let mut sum = 0.0;
        for view in 0..views {
            let position = px * cosines[view as usize] + py * sines[view as usize] + middle_bin;
            let low = position.floor();
            let bin = low as i32;
            if bin >= 0 && bin < bins - 1 {
                let a = sinogram[(view * bins + bin) as usize];
                let b = sinogram[(view * bins + bin + 1) as usize];
                sum += a + (position - low) * (b - a);
            }
        }
        *pixel = sum * (std::f32::consts::PI / views as f32);
    }
}

// ---- Graphs

const LABEL_BITS: u32 = 24;
const LAST_LABEL: u32 = (1 << LABEL_BITS) - 1;

/// Each warp gives a vertex the commonest label among its neighbours, of which there are at most 32. The smallest label
/// wins a tie, and a vertex without neighbours keeps its own.
#[kernel(fp = "contract")]
pub fn label_propagation(starts: &[u32], neighbours: &[u32], labels: &[u32], next: WarpRows<u32>) {
    for (vertex, mut slot) in next {
        let adjacent = &neighbours[starts[vertex] as usize..starts[vertex + 1] as usize];
        let label = adjacent.get(warp::lane() as usize).map(|&other| labels[other as usize]);
        let votes = warp::match_any(label.unwrap_or(u32::MAX)).count_ones();
        let ranking = label.map_or(0, |label| (votes << LABEL_BITS) | (LAST_LABEL - label));
        slot.fill(match warp::reduce(ranking, u32::max) {
            0 => labels[vertex],
            best => LAST_LABEL - (best & LAST_LABEL),
        });
    }
}

// ---- Text

/// This is a column of the table of edit distances, as the bits of its vertical differences and its last entry.
struct Column {
    rises: u64,
    falls: u64,
    distance: u32,
}

impl Column {
    /// Moves on by one letter of the text, which equals the pattern's letters at the bits of `equal`.
    fn advance(&mut self, equal: u64, last_bit: u64) -> u32 {
        let vertical = equal | self.falls;
        let horizontal = ((equal & self.rises).wrapping_add(self.rises) ^ self.rises) | equal;
        let (gains, losses) = (self.falls | !(horizontal | self.rises), self.rises & horizontal);
        if gains & last_bit != 0 {
            self.distance += 1;
        } else if losses & last_bit != 0 {
            self.distance -= 1;
        }
        self.rises = (losses << 1) | !(vertical | (gains << 1));
        self.falls = (gains << 1) & vertical;
        self.distance
    }
}

/// Each thread finds the closest match of a pattern of up to 64 letters in one line, by Myers's bit-vector algorithm.
/// It gives the edit distance and the place where the first such match ends.
#[kernel(fp = "contract", threads = 256)]
pub fn myers_search(pattern_length: u32, letter_masks: &[u64; 256], starts: &[u32], text: &[u8], matches: Out<[u32; 2]>) {
    let (masks, t) = (shared!([u64; 256]), thread::rank() as usize);
    masks[t].set(letter_masks[t]);
    block::sync();
    let last_bit = 1 << (pattern_length - 1);
    for (i, slot) in matches {
        let line = &text[starts[i] as usize..starts[i + 1] as usize];
        let start = Column { rises: u64::MAX, falls: 0, distance: pattern_length };
        let distances = line.iter().scan(start, |column, &letter| Some(column.advance(masks[usize::from(letter)].get(), last_bit)));
        let (distance, end) = distances.zip(1..).min_by_key(|&(distance, _)| distance).unwrap_or((pattern_length, 0));
        *slot = [distance, end];
    }
}

/// Each warp lists the commas and line ends that lie outside quotes in one page of CSV, and counts them. A page starts
/// with a record and is a multiple of 32 bytes long. Those past the list's capacity are only counted.
#[kernel(fp = "contract")]
pub fn csv_delimiters(page_size: u32, capacity: u32, text: &[u8], places: &[DeviceCell<u16>], counts: &[DeviceCell<u32>]) {
    let page = thread::global_index().x as usize / 32;
    if page >= counts.len() {
        return;
    }
    let lane = warp::lane();
    let below = (1u32 << lane) - 1;
    let mut quotes_seen = 0;
    let mut count = 0;
    for base in (0..page_size).step_by(32) {
        let byte = text[page * page_size as usize + (base + lane) as usize];
        let quotes = warp::ballot(byte == b'"');
        let quoted = (quotes_seen + (quotes & below).count_ones()) % 2 == 1;
        let is_delimiter = !quoted && matches!(byte, b',' | b'\n');
        let delimiters = warp::ballot(is_delimiter);
        let rank = count + (delimiters & below).count_ones();
        if is_delimiter && rank < capacity {
            places[page * capacity as usize + rank as usize].set((base + lane) as u16);
        }
        quotes_seen += quotes.count_ones();
        count += delimiters.count_ones();
    }
    if lane == 0 {
        counts[page].set(count);
    }
}

// ---- Databases

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
pub struct Trade {
    pub time: i64,
    pub symbol: u32,
    pub price: i32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(8))]
pub struct Quote {
    pub bid: i32,
    pub ask: i32,
}

/// The quotes are grouped by symbol, and each group is in the order of its times.
struct QuoteTable<'a> {
    starts: &'a [u32],
    times: &'a [i64],
    quotes: &'a [Quote],
}

impl QuoteTable<'_> {
    fn latest(&self, symbol: usize, time: i64, max_age: i64) -> Option<Quote> {
        let group = self.starts[symbol] as usize..self.starts[symbol + 1] as usize;
        let row = group.start + self.times[group].partition_point(|&quoted| quoted <= time).checked_sub(1)?;
        (time - self.times[row] <= max_age).then(|| self.quotes[row])
    }
}

/// Joins each trade to its symbol's latest quote, and gives twice its price's excess over the midpoint. The result is
/// the smallest integer, which stands for null, where there is no recent quote.
#[kernel(fp = "contract")]
pub fn asof_join(max_age: i64, starts: &[u32], times: &[i64], quotes: &[Quote], trades: &[Trade], spreads: Out<i32>) {
    let table = QuoteTable { starts, times, quotes };
    spreads.into_iter().for_each(|(i, spread)| {
        let Trade { time, symbol, price } = trades[i];
        *spread = table.latest(symbol as usize, time, max_age).map_or(i32::MIN, |Quote { bid, ask }| 2 * price - bid - ask);
    });
}
