//! Arithmetic on several words gives rustc's own results, on numbers whose carries travel far.
//!
//! The numbers are not reduced, so the sums that a library expects to fit also overflow.

mod programs;

use std::array::from_fn;

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use self::programs::*;

const RANDOM_CASES: usize = 2000;

#[kernel]
fn apply<const N: usize, const M: usize>(
    operation: impl Fn(&[u64; N], &[u64; N]) -> [u64; M],
    a: &[[u64; N]],
    b: &[[u64; N]],
    out: Out<[u64; M]>,
) {
    for (i, slot) in out {
        *slot = operation(&a[i], &b[i]);
    }
}

/// Zero, all ones, the modulus, and numbers that differ from those in their lowest or their highest word.
fn edges<const N: usize>() -> Vec<[u64; N]> {
    let bases: [[u64; N]; 3] = [[0; N], [u64::MAX; N], from_fn(|j| BN254[j % 4])];
    let neighbours = |base: [u64; N]| {
        [(0, 0), (0, 1), (0, u64::MAX), (N - 1, 1 << 63), (N - 1, u64::MAX)].map(|(place, step)| {
            from_fn(|j| if j == place { base[j].wrapping_add(step) } else { base[j] })
        })
    };
    bases.into_iter().flat_map(neighbours).collect()
}

/// A number of which a random share of the 32-bit digits are all ones.
fn number<const N: usize>(random: &mut Rng) -> [u64; N] {
    let ones = random.u32(..8);
    let mut digit = || match random.u32(..8) < ones {
        true => u64::from(u32::MAX),
        false => [0, 1, u32::MAX - 1, random.u32(..), random.u32(..)][random.usize(..5)].into(),
    };
    from_fn(|_| digit() << 32 | digit())
}

fn check<const N: usize, const M: usize>(
    operation: impl Fn(&[u64; N], &[u64; N]) -> [u64; M] + Copy + Send + Sync + 'static,
) -> Result<()> {
    let (edges, mut random) = (edges::<N>(), Rng::with_seed(1));
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let others = (0..RANDOM_CASES).map(|_| (number(&mut random), number(&mut random)));
    let (a, b): (Vec<_>, Vec<_>) = pairs.chain(others).unzip();

    let stream = Device::best()?.stream()?;
    let (inputs, mut out) = ([stream.upload(&a)?, stream.upload(&b)?], stream.zeroed(a.len())?);
    let grid = Grid::new(a.len().div_ceil(64), 64);
    apply(operation, &inputs[0], &inputs[1], &mut out).launch(&stream, grid)?;
    for ((a, b), found) in a.iter().zip(&b).zip(out.to_vec()?) {
        assert_eq!(found, operation(a, b), "{a:x?}, {b:x?}");
    }
    Ok(())
}

#[inline(always)]
fn with_flag((words, flag): ([u64; 4], bool)) -> [u64; 5] {
    from_fn(|j| words.get(j).copied().unwrap_or(flag.into()))
}

#[test]
fn carries_and_borrows_ripple_through_every_word() -> Result<()> {
    check(|a, b| with_flag(sum(a, b)))?;
    check(|a, b| with_flag(difference(a, b)))?;
    check(|a, b| with_flag(difference(&sum(a, b).0, &sum(b, b).0)))?;
    check(modular_sum)
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_intrinsics_of_x86_pass_on_their_carries() -> Result<()> {
    check(with_intrinsics)
}

#[test]
fn products_by_rows_and_by_columns_are_exact() -> Result<()> {
    check(schoolbook)?;
    check(comba)?;
    check(|a, _| square(a))?;
    check(|a, _| schoolbook(a, a))?;
    check(|a, b| folded(schoolbook(a, b)))
}

#[test]
fn a_montgomery_product_that_drops_a_carry_wraps_in_each_round() -> Result<()> {
    check(montgomery)?;
    check(|a, b| montgomery(&montgomery(a, b), a))
}

#[test]
fn montgomery_products_that_keep_every_carry_are_exact() -> Result<()> {
    check(|a, b| cios(a, b, &BN254))?;
    check(|a, b| cios(a, b, &BLS12_381))?;
    check(|a, b| reduced(schoolbook(a, b)))
}

#[test]
fn a_closure_may_capture_its_modulus() -> Result<()> {
    let modulus = std::hint::black_box(BN254);
    check(move |a, b| cios(a, b, &modulus))
}

#[test]
fn limbs_may_have_32_or_51_bits() -> Result<()> {
    check(|a: &[u64; 8], b| {
        cios_32(&a.map(|limb| limb as u32), &b.map(|limb| limb as u32)).map(u64::from)
    })?;
    check(radix_51)
}

#[test]
fn other_reductions_are_exact() -> Result<()> {
    check(barrett)?;
    check(|a, b| pseudo_mersenne(schoolbook(a, b)))?;
    check(|&[a], &[b]| [goldilocks(a, b)])
}

#[test]
fn a_long_sum_of_products_wraps_at_128_bits() -> Result<()> {
    check(|a: &[u64; 24], b| {
        let products = a.iter().zip(b).map(|(&a, &b)| u128::from(a) * u128::from(b));
        let sum = products.fold(0, u128::wrapping_add);
        [sum as u64, (sum >> 64) as u64]
    })
}
