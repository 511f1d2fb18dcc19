//! Twelve kernels from simulation, cryptography, machine learning, and work on graphs, images and text.

use std::array::from_fn;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use glam::Vec3;
use half::{bf16, f16};
use warpweft::prelude::*;

// ---- Simulation

pub const MAX_BONDS: usize = 18;

/// The parameters of a Stillinger-Weber potential.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Potential {
    pub epsilon: f32,
    pub sigma: f32,
    pub cutoff: f32,
    pub a: f32,
    pub b: f32,
    pub lambda: f32,
    pub gamma: f32,
}

#[derive(Clone, Copy, Default)]
struct Bond {
    direction: Vec3,
    decay: f32,
}

/// Finds the energy of each silicon atom in a periodic cube. An atom's neighbours are a column of the list.
#[kernel(fp = "contract")]
pub fn stillinger_weber(p: Potential, period: f32, positions: &[Vec3], neighbours: View<u32, 2>, energies: Out<f32>) {
    for (i, energy) in energies {
        let mut bonds = [Bond::default(); MAX_BONDS];
        let (mut count, mut pairs) = (0, 0.0);
        for slot in 0..neighbours.shape()[0] {
            let mut d = positions[neighbours[[slot, i]] as usize] - positions[i];
            d -= period * (d / period).round();
            let r = d.length();
            if r >= p.cutoff {
                continue;
            }
            let exponent = p.sigma / (r - p.cutoff);
            pairs += p.a * (p.b * (p.sigma / r).powi(4) - 1.0) * exponent.exp();
            bonds[count] = Bond { direction: d / r, decay: (p.gamma * exponent).exp() };
            count += 1;
        }
        let mut triples = 0.0;
        for (j, first) in bonds[..count].iter().enumerate() {
            for second in &bonds[j + 1..count] {
                let bend = first.direction.dot(second.direction) + 1.0 / 3.0;
                triples += bend * bend * first.decay * second.decay;
            }
        }
        *energy = p.epsilon * (0.5 * pairs + p.lambda * triples);
    }
}

/// An elastic and plastic metal that hardens by Voce's law.
#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Metal {
    pub bulk: f64,
    pub shear: f64,
    pub first_yield: f64,
    pub saturation: f64,
    pub rate: f64,
}

impl Metal {
    /// Gives the yield stress at this plastic strain, and its slope.
    fn strength(&self, plastic: f64) -> (f64, f64) {
        let left = self.saturation * (-self.rate * plastic).exp();
        (self.first_yield + self.saturation - left, self.rate * left)
    }

    /// Finds the plastic strain that brings a trial stress back to the yield surface, if it is outside.
    fn flow(&self, trial: f64, plastic: f64) -> Option<f64> {
        let mut flow = 0.0;
        for _ in 0..20 {
            let (strength, slope) = self.strength(plastic + flow);
            let residual = trial - 3.0 * self.shear * flow - strength;
            if residual < 1e-11 * self.first_yield {
                break;
            }
            flow += residual / (3.0 * self.shear + slope);
        }
        (flow > 0.0).then_some(flow)
    }
}

/// Applies a strain to each integration point in equal steps. A tensor has its three normal parts first.
#[kernel(fp = "contract")]
pub fn radial_return(metal: Metal, steps: u32, strains: &[[f64; 6]], stresses: Out<[f64; 6]>, plastic_strains: Out<f64>) {
    for (i, (stress, plastic)) in (stresses, plastic_strains).zipped() {
        let strain = strains[i].map(|part| part / steps as f64);
        let swelling = strain[0] + strain[1] + strain[2];
        let mut pressure = (stress[0] + stress[1] + stress[2]) / 3.0;
        let mut deviator: [f64; 6] = from_fn(|k| if k < 3 { stress[k] - pressure } else { stress[k] });
        for _ in 0..steps {
            pressure += metal.bulk * swelling;
            for k in 0..3 {
                deviator[k] += 2.0 * metal.shear * (strain[k] - swelling / 3.0);
                deviator[k + 3] += 2.0 * metal.shear * strain[k + 3];
            }
            let squares = |parts: &[f64]| parts.iter().map(|part| part * part).sum::<f64>();
            let trial = (1.5 * (squares(&deviator[..3]) + 2.0 * squares(&deviator[3..]))).sqrt();
            if let Some(flow) = metal.flow(trial, *plastic) {
                let scale = 1.0 - 3.0 * metal.shear * flow / trial;
                deviator.iter_mut().for_each(|part| *part *= scale);
                *plastic += flow;
            }
        }
        *stress = from_fn(|k| if k < 3 { deviator[k] + pressure } else { deviator[k] });
    }
}

pub const SPECIES: usize = 11;

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Arrhenius {
    pub ln_factor: f32,
    pub power: f32,
    pub activation: f32,
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub enum Rate {
    Elementary(Arrhenius),
    ThirdBody(Arrhenius),
    Falloff { high: Arrhenius, low: Arrhenius, centre: f32 },
}

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
pub struct Reaction {
    pub reactants: [u32; 2],
    pub products: [u32; 2],
    pub rate: Rate,
}

/// Finds how fast a combustion mechanism makes each species in each cell. Falloff follows Troe's form.
#[kernel(fp = "contract")]
pub fn reaction_rates(mechanism: &[Reaction], temperatures: &[f32], concentrations: &[[f32; SPECIES]], production: Out<[f32; SPECIES]>) {
    for (cell, out) in production {
        let (ln_t, inverse_t) = (temperatures[cell].ln(), temperatures[cell].recip());
        let constant = |law: Arrhenius| (law.ln_factor + law.power * ln_t - law.activation * inverse_t).exp();
        let amounts = &concentrations[cell];
        let total: f32 = amounts.iter().sum();
        let mut net = [0.0; SPECIES];
        for reaction in mechanism {
            let k = match reaction.rate {
                Rate::Elementary(law) => constant(law),
                Rate::ThirdBody(law) => constant(law) * total,
                Rate::Falloff { high, low, centre } => {
                    let limit = constant(high);
                    let reduced = constant(low) * total / limit;
                    let log_centre = centre.log10();
                    let x = reduced.log10() - 0.4 - 0.67 * log_centre;
                    let f = x / (0.75 - 1.27 * log_centre - 0.14 * x);
                    limit * reduced / (1.0 + reduced) * centre.powf(1.0 / (1.0 + f * f))
                }
            };
            let progress = reaction.reactants.iter().fold(k, |rate, &s| rate * amounts[s as usize]);
            for s in reaction.reactants {
                net[s as usize] -= progress;
            }
            for s in reaction.products {
                net[s as usize] += progress;
            }
        }
        *out = net;
    }
}

// ---- Cryptography

/// Decrypts a message that was encrypted with SM4 in cipher block chaining mode.
#[kernel(threads = 256)]
pub fn sm4_decrypt(round_keys: [u32; 32], iv: [u32; 4], sbox: &[u8], cipher: &[[u32; 4]], plain: Out<[u32; 4]>) {
    let table = shared!([u8; 256]);
    let rank = thread::rank() as usize;
    table[rank].set(sbox[rank]);
    block::sync();
    for (i, out) in plain {
        let mut x = cipher[i].map(u32::from_be);
        for key in round_keys.iter().rev() {
            let bytes = (x[1] ^ x[2] ^ x[3] ^ key).to_le_bytes();
            let b = u32::from_le_bytes(bytes.map(|byte| table[byte as usize].get()));
            let mixed = b ^ b.rotate_left(2) ^ b.rotate_left(10) ^ b.rotate_left(18) ^ b.rotate_left(24);
            x = [x[1], x[2], x[3], x[0] ^ mixed];
        }
        x.reverse();
        let previous = i.checked_sub(1).map_or(iv, |before| cipher[before]);
        *out = from_fn(|k| x[k].to_be() ^ previous[k]);
    }
}

pub const ARGON_WORDS: usize = 128;
pub const ARGON_WARPS: usize = 4;

fn blamka(x: u64, y: u64) -> u64 {
    let product = (x as u32 as u64) * (y as u32 as u64);
    x.wrapping_add(y).wrapping_add(product.wrapping_mul(2))
}

fn quarter_round([mut a, mut b, mut c, mut d]: [u64; 4]) -> [u64; 4] {
    for (first, second) in [(32, 24), (16, 63)] {
        a = blamka(a, b);
        d = (d ^ a).rotate_right(first);
        c = blamka(c, d);
        b = (b ^ c).rotate_right(second);
    }
    [a, b, c, d]
}

/// Four lanes do one round of BLAKE2b together, on the sixteen words that `place` finds.
fn blake_round(state: &DeviceCell<[u64; ARGON_WORDS]>, place: impl Fn(usize) -> usize) {
    let column = warp::lane() as usize % 4;
    for slant in 0..2 {
        let places: [usize; 4] = from_fn(|row| place(4 * row + (column + slant * row) % 4));
        let words = quarter_round(places.map(|at| state[at].get()));
        for (at, word) in places.into_iter().zip(words) {
            state[at].set(word);
        }
        warp::sync();
    }
}

/// Each warp compresses its block with a chain of others, which it chooses from memory as Argon2d does.
#[kernel(threads = ARGON_WARPS * 32)]
pub fn argon2_chain(steps: u32, memory: &[[u64; ARGON_WORDS]], blocks: WarpRows<u64>) {
    let states = shared!([[u64; ARGON_WORDS]; ARGON_WARPS]);
    let state = &states[thread::rank() as usize / 32];
    let (lane, area) = (warp::lane() as usize, memory.len() as u64);
    let group = lane / 4;
    for (_, mut words) in blocks {
        for (i, word) in words.iter_mut() {
            state[i].set(*word);
        }
        warp::sync();
        for _ in 0..steps {
            let j = state[0].get() & 0xFFFF_FFFF;
            let reference = &memory[(area - 1 - ((area * ((j * j) >> 32)) >> 32)) as usize];
            warp::sync();
            let mut sum = [0; 4];
            for k in 0..4 {
                let i = lane + 32 * k;
                sum[k] = state[i].get() ^ reference[i];
                state[i].set(sum[k]);
            }
            warp::sync();
            blake_round(state, |v| 16 * group + v);
            blake_round(state, |v| 2 * group + 16 * (v / 2) + v % 2);
            for k in 0..4 {
                let i = lane + 32 * k;
                state[i].set(state[i].get() ^ sum[k]);
            }
            warp::sync();
        }
        for (i, word) in words {
            *word = state[i].get();
        }
    }
}

pub const NTRU_N: usize = 701;
pub const NTRU_Q: u16 = 8192;

/// Each block multiplies a public key by a blinding polynomial, in the ring of NTRU-HRSS.
#[kernel(threads = 256)]
pub fn ntru_multiply(keys: &[[u16; NTRU_N]], blinds: &[[i8; NTRU_N]], products: BlockRows<u16>) {
    let (h, r) = (shared!([u16; NTRU_N]), shared!([u16; NTRU_N]));
    for (pair, product) in products {
        for i in product.columns() {
            h[i].set(keys[pair][i]);
            r[i].set(blinds[pair][i] as u16);
        }
        block::sync();
        for (k, coefficient) in product {
            let mut sum = 0u16;
            for i in 0..NTRU_N {
                let j = if i <= k { k - i } else { k + NTRU_N - i };
                sum = sum.wrapping_add(r[i].get().wrapping_mul(h[j].get()));
            }
            *coefficient = sum % NTRU_Q;
        }
        block::sync();
    }
}

// ---- Machine learning

fn hard_swish(x: f32) -> f32 {
    x * (x + 3.0).clamp(0.0, 6.0) / 6.0
}

/// This is a depthwise layer of MobileNet, with zero padding and the channels innermost.
#[kernel(fp = "contract")]
pub fn depthwise_conv(stride: usize, input: View<f16, 4>, filters: View<f16, 3>, biases: &[f32], output: OutView<f16, 4>) {
    let [_, height, width, _] = input.shape();
    let [taps, _, _] = filters.shape();
    let padding = taps / 2;
    for ([image, y, x, channel], out) in output {
        let mut sum = biases[channel];
        for ky in 0..taps {
            let Some(row) = (y * stride + ky).checked_sub(padding).filter(|&row| row < height) else { continue };
            for kx in 0..taps {
                let Some(column) = (x * stride + kx).checked_sub(padding).filter(|&column| column < width) else { continue };
                sum += input[[image, row, column, channel]].to_f32() * filters[[ky, kx, channel]].to_f32();
            }
        }
        *out = f16::from_f32(hard_swish(sum));
    }
}

/// This is a weighted mean whose weights are kept relative to the largest exponent, so that they cannot overflow.
#[derive(Clone, Copy)]
struct Mean {
    numerator: f32,
    denominator: f32,
    exponent: f32,
}

impl Mean {
    fn with(self, exponent: f32, value: f32) -> Mean {
        let top = self.exponent.max(exponent);
        let (old, new) = ((self.exponent - top).exp(), (exponent - top).exp());
        Mean { numerator: old * self.numerator + new * value, denominator: old * self.denominator + new, exponent: top }
    }
}

/// This is the time mixing of RWKV. A thread follows one channel of one sequence.
#[kernel(fp = "contract")]
pub fn rwkv_mix(batch: usize, tokens: usize, decays: &[f32], bonuses: &[f32], keys: &[bf16], values: &[bf16], mixed: &[DeviceCell<f32>]) {
    let channels = decays.len();
    let id = thread::global_rank();
    if id >= batch * channels {
        return;
    }
    let (sequence, channel) = (id / channels, id % channels);
    let (decay, bonus) = (-decays[channel].exp(), bonuses[channel]);
    let mut past = Mean { numerator: 0.0, denominator: 0.0, exponent: -1e38 };
    for t in 0..tokens {
        let at = (sequence * tokens + t) * channels + channel;
        let (key, value) = (keys[at].to_f32(), values[at].to_f32());
        let now = past.with(bonus + key, value);
        mixed[at].set(now.numerator / now.denominator);
        past.exponent += decay;
        past = past.with(key, value);
    }
}

/// Gives the logarithm of the sum of a row's exponentials to every thread of the block.
fn log_sum_exp(width: usize, logit: impl Fn(usize) -> f32) -> f32 {
    let own = || (thread::rank() as usize..width).step_by(block::thread_count() as usize).map(&logit);
    let top = block::reduce(own().fold(f32::NEG_INFINITY, f32::max), f32::max);
    let sum: f32 = own().map(|x| (x - top).exp()).sum();
    top + block::reduce(sum, |a, b| a + b).ln()
}

/// Finds the divergence of a student's softened predictions from a teacher's, and its gradient.
#[kernel(fp = "contract", threads = 256)]
pub fn distillation_loss(temperature: f32, teacher: &[bf16], student: &[bf16], gradients: BlockRows<f32>, losses: BlockRows<f32>) {
    let (width, softness) = (gradients.width(), temperature.recip());
    for (row, (gradient, mut loss)) in (gradients, losses).zipped() {
        let (teacher, student) = (&teacher[row * width..][..width], &student[row * width..][..width]);
        let taught = |i: usize| teacher[i].to_f32() * softness;
        let learnt = |i: usize| student[i].to_f32() * softness;
        let (taught_total, learnt_total) = (log_sum_exp(width, taught), log_sum_exp(width, learnt));
        let mut divergence = 0.0;
        for (i, slot) in gradient {
            let (ln_p, ln_q) = (taught(i) - taught_total, learnt(i) - learnt_total);
            let p = ln_p.exp();
            divergence += p * (ln_p - ln_q);
            *slot = temperature * (ln_q.exp() - p);
        }
        loss.fill(temperature * temperature * block::reduce(divergence, |a, b| a + b));
    }
}

// ---- Graphs, images and text

pub const TEAM: usize = 8;

/// Does one step of PageRank. Eight lanes share the links that lead to a page.
#[kernel(fp = "contract")]
pub fn page_rank(damping: f32, offsets: &[u32], sources: &[u32], out_degrees: &[u32], ranks: &[f32], next: &[DeviceCell<f32>]) {
    let (page, member) = (thread::global_rank() / TEAM, thread::global_rank() % TEAM);
    if page >= ranks.len() {
        return;
    }
    let links = &sources[offsets[page] as usize..offsets[page + 1] as usize];
    let share = |&source: &u32| ranks[source as usize] / out_degrees[source as usize] as f32;
    let own: f32 = links.iter().skip(member).step_by(TEAM).map(share).sum();
    let total = warp::tile::<8>().reduce(own, |a, b| a + b);
    if member == 0 {
        next[page].set((1.0 - damping) / ranks.len() as f32 + damping * total);
    }
}

pub const LEVELS: usize = 256;

/// Makes each square tile's table of grey levels, for contrast limited adaptive histogram equalisation.
#[kernel(threads = LEVELS)]
pub fn clahe_tables(side: u32, limit: u32, image: View<u8, 2>, tables: BlockRows<u8>) {
    let histogram = shared!([AtomicU32; LEVELS]);
    let (level, area) = (thread::rank(), side * side);
    let across = image.shape()[1] / side as usize;
    for (tile, mut table) in tables {
        let (top, left) = (tile / across * side as usize, tile % across * side as usize);
        histogram[level as usize].store(0, Relaxed);
        block::sync();
        for i in (level..area).step_by(LEVELS) {
            let pixel = image[[top + (i / side) as usize, left + (i % side) as usize]];
            histogram[pixel as usize].fetch_add(1, Relaxed);
        }
        block::sync();
        let count = histogram[level as usize].load(Relaxed);
        let excess = block::reduce(count.saturating_sub(limit), |a, b| a + b);
        let spread = excess / LEVELS as u32 + u32::from(level < excess % LEVELS as u32);
        let below = block::scan(count.min(limit) + spread, |a, b| a + b);
        table.fill(((below * 255 + area / 2) / area) as u8);
    }
}

/// Gives the first character and its length in bytes, unless it is malformed.
fn decode(bytes: &[u8]) -> Option<(char, usize)> {
    let (&lead, rest) = bytes.split_first()?;
    let (extra, bits, least) = match lead {
        0x00..=0x7F => return Some((lead as char, 1)),
        0xC2..=0xDF => (1, lead & 0x1F, 0x80),
        0xE0..=0xEF => (2, lead & 0x0F, 0x800),
        0xF0..=0xF4 => (3, lead & 0x07, 0x1_0000),
        _ => return None,
    };
    let append = |code: u32, &byte: &u8| (byte & 0xC0 == 0x80).then(|| (code << 6) | u32::from(byte & 0x3F));
    let code = rest.get(..extra)?.iter().try_fold(u32::from(bits), append)?;
    char::from_u32(code).filter(|_| code >= least).map(|character| (character, extra + 1))
}

/// Converts a column of strings, each of which keeps its offset. Every bad byte is replaced and counted.
#[kernel]
pub fn utf8_to_utf16(offsets: &[u32], bytes: &[u8], units: &[DeviceCell<u16>], lengths: Out<u32>, bad_bytes: &[AtomicU32]) {
    for (i, length) in lengths {
        let (start, end) = (offsets[i] as usize, offsets[i + 1] as usize);
        let (mut rest, out) = (&bytes[start..end], &units[start..end]);
        let (mut written, mut bad) = (0, 0);
        while !rest.is_empty() {
            let (character, size) = decode(rest).unwrap_or_else(|| {
                bad += 1;
                (char::REPLACEMENT_CHARACTER, 1)
            });
            for &unit in character.encode_utf16(&mut [0; 2]).iter() {
                out[written].set(unit);
                written += 1;
            }
            rest = &rest[size..];
        }
        *length = written as u32;
        if bad > 0 {
            bad_bytes[0].fetch_add(bad, Relaxed);
        }
    }
}
