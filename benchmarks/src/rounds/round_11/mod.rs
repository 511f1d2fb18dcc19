//! The inputs and grid of each of this round's kernels, and the arguments of its three sides.

#[rustfmt::skip]
#[allow(clippy::needless_range_loop, reason = "users write kernels so")]
mod kernels;

use std::array::from_fn;
use std::iter::repeat_with;

use glam::Vec3;
use half::{bf16, f16};

use self::kernels::{
    ARGON_WARPS, ARGON_WORDS, Arrhenius, LEVELS, MAX_BONDS, Metal, NTRU_N, NTRU_Q, Potential, Rate,
    Reaction, SPECIES, TEAM,
};
use super::prelude::*;

cases! {
    stillinger_weber radial_return reaction_rates sm4_decrypt argon2_chain ntru_multiply
    depthwise_conv rwkv_mix distillation_loss page_rank clahe_tables utf8_to_utf16
}

/// The atoms are near the sites of a cubic lattice. A bond fades to nothing at the cutoff, so
/// it does not matter on which side rounding puts it.
fn stillinger_weber(setup: &mut Setup) -> Result<Outcome> {
    let (side, spacing) = (setup.size(100, 5), 2.6);
    let (n, period) = (side * side * side, spacing * side as f32);
    let silicon = Potential {
        epsilon: 2.1683,
        sigma: 2.0951,
        cutoff: 3.7712,
        a: 7.0496,
        b: 0.6022,
        lambda: 21.0,
        gamma: 1.2,
    };
    let cube =
        |side: usize| (0..side.pow(3)).map(move |i| [i % side, i / side % side, i / side / side]);
    let sites: Vec<_> = cube(side).collect();
    let mut near = |part: usize| spacing * part as f32 + 0.4 * setup.random.f32();
    let points: Vec<_> = sites.iter().map(|site| Vec3::from_array(site.map(&mut near))).collect();
    let wrapped: Vec<_> = (0..side + 2).map(|part| (part + side - 1) % side).collect();
    let mut list = Vec::with_capacity(MAX_BONDS * n);
    for step in cube(3).filter(|step| step.contains(&1) && *step != [1; 3]) {
        list.extend(sites.iter().map(|site| {
            let [x, y, z] = from_fn(|axis| wrapped[site[axis] + step[axis]]);
            ((z * side + y) * side + x) as u32
        }));
    }
    let (positions, neighbours) = (setup.stream.upload(&points)?, setup.stream.upload(&list)?);
    let mut energies = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [energies],
        kernels::stillinger_weber(
            silicon,
            period,
            &positions,
            neighbours.view([MAX_BONDS, n])?,
            &mut energies
        ),
        |call| call
            .value(silicon)
            .value(period)
            .reads(&positions)
            .reads(&neighbours)
            .writes(&mut energies)
            .value(int(MAX_BONDS))
            .value(int(n)),
        call.value(silicon)
            .value(period)
            .input(&positions)
            .reads(&neighbours)
            .axes([MAX_BONDS, n], [n, 1])
            .output(&mut energies)
    )
}

/// The metal is a steel, in megapascals. The tolerance allows for one more step of Newton's method.
fn radial_return(setup: &mut Setup) -> Result<Outcome> {
    let (n, steps) = (setup.size(1 << 20, 150), 10u32);
    let steel =
        Metal { bulk: 164e3, shear: 80e3, first_yield: 250.0, saturation: 265.0, rate: 17.0 };
    let strains = setup.random::<[f64; 6]>(n, |random| from_fn(|_| 0.01 * (random.f64() - 0.5)))?;
    let mut stresses =
        setup.random::<[f64; 6]>(n, |random| from_fn(|_| 100.0 * (random.f64() - 0.5)))?;
    let mut plastic = setup.random(n, |random| 0.05 * random.f64())?;
    race!(
        setup,
        line(n, 128),
        1e-9,
        [stresses, plastic],
        kernels::radial_return(steel, steps, &strains, &mut stresses, &mut plastic),
        |call| call
            .value(steel)
            .value(steps)
            .reads(&strains)
            .writes(&mut stresses)
            .writes(&mut plastic)
            .value(int(n)),
        call.value(steel).value(steps).input(&strains).output(&mut stresses).output(&mut plastic)
    )
}

/// Of every five reactions, one needs a third body and one falls off with pressure.
fn reaction_rates(setup: &mut Setup) -> Result<Outcome> {
    let (n, count) = (setup.size(1 << 20, 150), setup.size(50, 10));
    let law = |random: &mut Rng| Arrhenius {
        ln_factor: random.f32(),
        power: 0.2 * (random.f32() - 0.5),
        activation: 2000.0 * random.f32(),
    };
    let random = &mut setup.random;
    let reaction = |index: usize| Reaction {
        reactants: from_fn(|_| random.u32(..SPECIES as u32)),
        products: from_fn(|_| random.u32(..SPECIES as u32)),
        rate: match index % 5 {
            0 => Rate::ThirdBody(law(random)),
            1 => Rate::Falloff {
                high: law(random),
                low: law(random),
                centre: 0.3 + 0.5 * random.f32(),
            },
            _ => Rate::Elementary(law(random)),
        },
    };
    let reactions: Vec<_> = (0..count).map(reaction).collect();
    let (mechanism, temperatures) =
        (setup.stream.upload(&reactions)?, setup.between(n, 900.0, 2500.0)?);
    let amounts =
        setup.random::<[f32; SPECIES]>(n, |random| from_fn(|_| 0.01 + 0.3 * random.f32()))?;
    let mut out = setup.zeroed::<[f32; SPECIES]>(n)?;
    race!(
        setup,
        line(n, 128),
        1e-4,
        [out],
        kernels::reaction_rates(&mechanism, &temperatures, &amounts, &mut out),
        |call| call
            .reads(&mechanism)
            .reads(&temperatures)
            .reads(&amounts)
            .writes(&mut out)
            .value(int(count))
            .value(int(n)),
        call.input(&mechanism).input(&temperatures).input(&amounts).output(&mut out)
    )
}

/// The S-box is a random permutation, which takes the same work as the standard's.
fn sm4_decrypt(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 22, 300);
    let keys: [u32; 32] = from_fn(|_| setup.random.u32(..));
    let iv: [u32; 4] = from_fn(|_| setup.random.u32(..));
    let mut permutation: Vec<_> = (0..=u8::MAX).collect();
    setup.random.shuffle(&mut permutation);
    let sbox = setup.stream.upload(&permutation)?;
    let cipher = setup.random::<[u32; 4]>(n, |random| from_fn(|_| random.u32(..)))?;
    let mut plain = setup.zeroed::<[u32; 4]>(n)?;
    race!(
        setup,
        line(n, 256),
        0.0,
        [plain],
        kernels::sm4_decrypt(keys, iv, &sbox, &cipher, &mut plain),
        |call| call
            .value(keys)
            .value(iv)
            .reads(&sbox)
            .reads(&cipher)
            .writes(&mut plain)
            .value(int(n)),
        call.value(keys).value(iv).input(&sbox).input(&cipher).output(&mut plain)
    )
}

fn argon2_chain(setup: &mut Setup) -> Result<Outcome> {
    let (n, area, steps) =
        (setup.size(1 << 15, 6), setup.size(1 << 16, 20), setup.size(16, 3) as u32);
    let memory = setup.random::<[u64; ARGON_WORDS]>(area, |random| from_fn(|_| random.u64(..)))?;
    let mut blocks = setup.random(n * ARGON_WORDS, |random| random.u64(..))?;
    race!(
        setup,
        line(32 * n, 32 * ARGON_WARPS),
        0.0,
        [blocks],
        kernels::argon2_chain(steps, &memory, blocks.as_2d(ARGON_WORDS)?),
        |call| call.value(steps).reads(&memory).writes(&mut blocks).value(int(area)).value(int(n)),
        call.value(steps).input(&memory).writes(&mut blocks).value(ARGON_WORDS).value(n)
    )
}

fn ntru_multiply(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(4096, 2);
    let keys = setup.random::<[u16; NTRU_N]>(n, |random| from_fn(|_| random.u16(..NTRU_Q)))?;
    let blinds = setup.random::<[i8; NTRU_N]>(n, |random| from_fn(|_| random.i8(-1..=1)))?;
    let mut out = setup.zeroed::<u16>(n * NTRU_N)?;
    race!(
        setup,
        Grid::new(n, 256),
        0.0,
        [out],
        kernels::ntru_multiply(&keys, &blinds, out.as_2d(NTRU_N)?),
        |call| call.reads(&keys).reads(&blinds).writes(&mut out),
        call.input(&keys).input(&blinds).writes(&mut out).value(NTRU_N).value(n)
    )
}

/// The tolerance allows for a result that rounds to the next `f16`.
fn depthwise_conv(setup: &mut Setup) -> Result<Outcome> {
    let (images, side, channels) = (setup.size(48, 2), setup.size(28, 7), setup.size(240, 6));
    let (taps, stride) = (5, setup.size(1, 2));
    let out_side = side.div_ceil(stride);
    let shape = |side| [images, side, side, channels];
    let strides = |side| [side * side * channels, side * channels, channels, 1];
    let (filter_shape, n) = ([taps, taps, channels], images * out_side * out_side * channels);
    let number = |random: &mut Rng| f16::from_f32(2.0 * random.f32() - 1.0);
    let input = setup.random(images * side * side * channels, number)?;
    let filters = setup.random(taps * taps * channels, number)?;
    let biases = setup.between(channels, -0.5, 0.5)?;
    let mut out = setup.stream.filled(n, f16::ZERO)?;
    race!(
        setup,
        line(n, 256),
        2e-3,
        [out],
        kernels::depthwise_conv(
            stride,
            input.view(shape(side))?,
            filters.view(filter_shape)?,
            &biases,
            out.view_mut(shape(out_side))?
        ),
        |call| call
            .value(int(stride))
            .reads(&input)
            .reads(&filters)
            .reads(&biases)
            .writes(&mut out)
            .value(int(images))
            .value(int(side))
            .value(int(side))
            .value(int(channels))
            .value(int(taps))
            .value(int(out_side))
            .value(int(out_side)),
        call.value(stride)
            .reads(&input)
            .axes(shape(side), strides(side))
            .reads(&filters)
            .axes(filter_shape, [taps * channels, channels, 1])
            .input(&biases)
            .writes(&mut out)
            .axes(shape(out_side), strides(out_side))
    )
}

fn rwkv_mix(setup: &mut Setup) -> Result<Outcome> {
    let (batch, tokens, channels) = (setup.size(32, 3), setup.size(256, 12), setup.size(2048, 50));
    let n = batch * tokens * channels;
    let (decays, bonuses) =
        (setup.between(channels, -4.0, 1.0)?, setup.between(channels, -1.0, 1.0)?);
    let number = |random: &mut Rng| bf16::from_f32(6.0 * random.f32() - 3.0);
    let (keys, values) = (setup.random(n, number)?, setup.random(n, number)?);
    let mut out = setup.zeroed::<f32>(n)?;
    race!(
        setup,
        line(batch * channels, 128),
        1e-4,
        [out],
        kernels::rwkv_mix(batch, tokens, &decays, &bonuses, &keys, &values, &mut out),
        |call| call
            .value(int(batch))
            .value(int(tokens))
            .reads(&decays)
            .reads(&bonuses)
            .reads(&keys)
            .reads(&values)
            .writes(&mut out)
            .value(int(channels)),
        call.value(batch)
            .value(tokens)
            .input(&decays)
            .input(&bonuses)
            .input(&keys)
            .input(&values)
            .output(&mut out)
    )
}

/// A gradient is the difference of two probabilities, whose rounding errors set the tolerance.
fn distillation_loss(setup: &mut Setup) -> Result<Outcome> {
    let (rows, width, temperature) = (setup.size(3072, 3), setup.size(8000, 300), 2.0f32);
    let logit = |random: &mut Rng| bf16::from_f32(12.0 * random.f32() - 6.0);
    let (teacher, student) =
        (setup.random(rows * width, logit)?, setup.random(rows * width, logit)?);
    let (mut gradients, mut losses) =
        (setup.zeroed::<f32>(rows * width)?, setup.zeroed::<f32>(rows)?);
    race!(
        setup,
        Grid::new(rows, 256),
        1e-4,
        [gradients, losses],
        kernels::distillation_loss(
            temperature,
            &teacher,
            &student,
            gradients.as_2d(width)?,
            losses.as_2d(1)?
        ),
        |call| call
            .value(temperature)
            .reads(&teacher)
            .reads(&student)
            .writes(&mut gradients)
            .writes(&mut losses)
            .value(int(width)),
        call.value(temperature)
            .input(&teacher)
            .input(&student)
            .writes(&mut gradients)
            .value(width)
            .value(rows)
            .writes(&mut losses)
            .value(1usize)
            .value(rows)
    )
}

/// The degrees are drawn apart from the links, since the work does not depend on their agreeing.
fn page_rank(setup: &mut Setup) -> Result<Outcome> {
    let (n, damping) = (setup.size(1 << 20, 70), 0.85f32);
    let bounds = row_offsets(n, || setup.random.u32(..=40));
    let offsets = setup.stream.upload(&bounds)?;
    let sources = setup.random(bounds[n] as usize, |random| random.u32(..n as u32))?;
    let degrees = setup.random(n, |random| random.u32(1..=40))?;
    let (ranks, mut next) = (setup.between(n, 0.0, 2.0 / n as f32)?, setup.zeroed::<f32>(n)?);
    race!(
        setup,
        line(TEAM * n, 256),
        1e-5,
        [next],
        kernels::page_rank(damping, &offsets, &sources, &degrees, &ranks, &mut next),
        |call| call
            .value(damping)
            .reads(&offsets)
            .reads(&sources)
            .reads(&degrees)
            .reads(&ranks)
            .writes(&mut next)
            .value(int(n)),
        call.value(damping)
            .input(&offsets)
            .input(&sources)
            .input(&degrees)
            .input(&ranks)
            .output(&mut next)
    )
}

/// The image is dark, so its lowest levels are clipped.
fn clahe_tables(setup: &mut Setup) -> Result<Outcome> {
    let (w, h, side) = (setup.size(10_240, 72), setup.size(8192, 48), setup.size(64, 24));
    let (tiles, limit) = ((w / side) * (h / side), (2 * side * side / LEVELS) as u32);
    let mut pixels = vec![0; w * h];
    setup.random.fill(&mut pixels);
    pixels.iter_mut().for_each(|pixel| *pixel = (u16::from(*pixel).pow(2) >> 8) as u8);
    let (image, mut out) = (setup.stream.upload(&pixels)?, setup.zeroed::<u8>(tiles * LEVELS)?);
    let side = side as u32;
    race!(
        setup,
        Grid::new(tiles, LEVELS),
        0.0,
        [out],
        kernels::clahe_tables(side, limit, image.view([h, w])?, out.as_2d(LEVELS)?),
        |call| call.value(side).value(limit).reads(&image).writes(&mut out).value(int(w)),
        call.value(side)
            .value(limit)
            .reads(&image)
            .axes([h, w], [w, 1])
            .writes(&mut out)
            .value(LEVELS)
            .value(tiles)
    )
}

/// The strings are cut from mixed text at any byte, so some start or end inside a character.
fn utf8_to_utf16(setup: &mut Setup) -> Result<Outcome> {
    let n = setup.size(1 << 19, 150);
    let bounds = row_offsets(n, || setup.random.u32(16..=112));
    let len = bounds[n] as usize;
    let character = || match setup.random.u8(..20) {
        0 => setup.random.char('\u{1F600}'..='\u{1F64F}'),
        1 | 2 => setup.random.char('\u{4E00}'..='\u{9FFF}'),
        3..=5 => setup.random.char('\u{410}'..='\u{44F}'),
        _ => setup.random.char(' '..='~'),
    };
    let passage: String = repeat_with(character).take(len.min(100_000)).collect();
    let text = passage.repeat(len.div_ceil(passage.len()));
    let (offsets, bytes) =
        (setup.stream.upload(&bounds)?, setup.stream.upload(&text.as_bytes()[..len])?);
    let (mut units, mut lengths) = (setup.zeroed::<u16>(len)?, setup.zeroed::<u32>(n)?);
    let mut bad = setup.zeroed::<u32>(1)?;
    race!(
        setup,
        line(n, 128),
        0.0,
        [units, lengths, bad],
        kernels::utf8_to_utf16(&offsets, &bytes, &mut units, &mut lengths, &mut bad),
        |call| call
            .reads(&offsets)
            .reads(&bytes)
            .writes(&mut units)
            .writes(&mut lengths)
            .writes(&mut bad)
            .value(int(n)),
        call.input(&offsets).input(&bytes).output(&mut units).output(&mut lengths).output(&mut bad)
    )
}
