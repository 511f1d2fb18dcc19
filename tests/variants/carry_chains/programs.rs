//! Arithmetic on numbers of several words, in the styles that cryptographic libraries use.

use std::array::from_fn;

pub const BN254: [u64; 4] =
    [0x3c20_8c16_d87c_fd47, 0x9781_6a91_6871_ca8d, 0xb850_45b6_8181_585d, 0x3064_4e72_e131_a029];

pub const BLS12_381: [u64; 6] = [
    0xb9fe_ffff_ffff_aaab,
    0x1eab_fffe_b153_ffff,
    0x6730_d2a0_f6b0_f624,
    0x6477_4b84_f385_12bf,
    0x4b1b_a7b6_434b_acd7,
    0x1a01_11ea_397f_e69a,
];

/// The negated inverse of an odd word.
#[inline(always)]
fn minus_inverse(word: u64) -> u64 {
    let refine = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(word.wrapping_mul(x)));
    (0..6).fold(1, refine).wrapping_neg()
}

#[inline(always)]
fn multiply_add(a: u64, b: u64, c: u64, carry: u64) -> (u64, u64) {
    let sum = u128::from(a) * u128::from(b) + u128::from(c) + u128::from(carry);
    (sum as u64, (sum >> 64) as u64)
}

#[inline(always)]
pub fn sum<const N: usize>(a: &[u64; N], b: &[u64; N]) -> ([u64; N], bool) {
    let (mut sum, mut carry) = ([0; N], false);
    for j in 0..N {
        let (partial, first) = a[j].overflowing_add(b[j]);
        let (word, second) = partial.overflowing_add(carry.into());
        (sum[j], carry) = (word, first || second);
    }
    (sum, carry)
}

#[inline(always)]
pub fn difference<const N: usize>(a: &[u64; N], b: &[u64; N]) -> ([u64; N], bool) {
    let (mut difference, mut borrow) = ([0; N], false);
    for j in 0..N {
        (difference[j], borrow) = a[j].borrowing_sub(b[j], borrow);
    }
    (difference, borrow)
}

#[inline(always)]
pub fn modular_sum(a: &[u64; 4], b: &[u64; 4]) -> [u64; 4] {
    let (sum, carry) = sum(a, b);
    let (less, borrow) = difference(&sum, &BN254);
    if borrow && !carry { sum } else { less }
}

/// A Montgomery product whose two rows are interleaved, and which drops the carry out of each round.
#[inline(always)]
pub fn montgomery(a: &[u64; 4], b: &[u64; 4]) -> [u64; 4] {
    let mut t = [0; 4];
    for i in 0..4 {
        let (low, mut carry) = multiply_add(a[0], b[i], t[0], 0);
        let m = low.wrapping_mul(0x87d2_0782_e486_6389);
        let (_, mut reduced) = multiply_add(m, BN254[0], low, 0);
        for j in 1..4 {
            let limb;
            (limb, carry) = multiply_add(a[j], b[i], t[j], carry);
            (t[j - 1], reduced) = multiply_add(m, BN254[j], limb, reduced);
        }
        t[3] = carry.wrapping_add(reduced);
    }
    let (less, borrow) = difference(&t, &BN254);
    if borrow { t } else { less }
}

/// A Montgomery product by coarsely integrated operand scanning, which keeps every carry.
#[inline(always)]
pub fn cios<const N: usize>(a: &[u64; N], b: &[u64; N], modulus: &[u64; N]) -> [u64; N] {
    let (mut t, mut top) = ([0; N], 0u64);
    for i in 0..N {
        let mut carry = 0;
        for j in 0..N {
            (t[j], carry) = a[j].carrying_mul_add(b[i], t[j], carry);
        }
        let (high, first) = top.overflowing_add(carry);
        let m = t[0].wrapping_mul(minus_inverse(modulus[0]));
        (_, carry) = m.carrying_mul(modulus[0], t[0]);
        for j in 1..N {
            (t[j - 1], carry) = m.carrying_mul_add(modulus[j], t[j], carry);
        }
        let (high, second) = high.overflowing_add(carry);
        (t[N - 1], top) = (high, u64::from(first) + u64::from(second));
    }
    let (less, borrow) = difference(&t, modulus);
    if borrow && top == 0 { t } else { less }
}

/// The same on words of 32 bits.
#[inline(always)]
pub fn cios_32(a: &[u32; 8], b: &[u32; 8]) -> [u32; 8] {
    let modulus: [u32; 8] = from_fn(|j| (BN254[j / 2] >> (j % 2 * 32)) as u32);
    let mut t = [0u32; 9];
    for i in 0..8 {
        let mut sum = 0;
        for j in 0..8 {
            sum = u64::from(a[j]) * u64::from(b[i]) + u64::from(t[j]) + (sum >> 32);
            t[j] = sum as u32;
        }
        let high = u64::from(t[8]) + (sum >> 32);
        let m = u64::from(t[0].wrapping_mul(0xe486_6389));
        sum = m * u64::from(modulus[0]) + u64::from(t[0]);
        for j in 1..8 {
            sum = m * u64::from(modulus[j]) + u64::from(t[j]) + (sum >> 32);
            t[j - 1] = sum as u32;
        }
        sum = high + (sum >> 32);
        (t[7], t[8]) = (sum as u32, (sum >> 32) as u32);
    }
    let mut borrow = 0;
    let less = from_fn(|j| {
        let word = i64::from(t[j]) - i64::from(modulus[j]) + borrow;
        borrow = word >> 32;
        word as u32
    });
    if i64::from(t[8]) + borrow < 0 { from_fn(|j| t[j]) } else { less }
}

#[inline(always)]
pub fn schoolbook(a: &[u64; 4], b: &[u64; 4]) -> [u64; 8] {
    let mut product = [0; 8];
    for i in 0..4 {
        let mut carry = 0;
        for j in 0..4 {
            (product[i + j], carry) = multiply_add(a[j], b[i], product[i + j], carry);
        }
        product[i + 4] = carry;
    }
    product
}

/// A product column by column, with an accumulator of 192 bits.
#[inline(always)]
pub fn comba(a: &[u64; 4], b: &[u64; 4]) -> [u64; 8] {
    let (mut product, mut low, mut high) = ([0; 8], 0u128, 0u64);
    for column in 0..8 {
        for i in 0..4 {
            if i <= column && column - i < 4 {
                let (sum, carry) =
                    low.overflowing_add(u128::from(a[i]) * u128::from(b[column - i]));
                (low, high) = (sum, high + u64::from(carry));
            }
        }
        product[column] = low as u64;
        (low, high) = (low >> 64 | u128::from(high) << 64, 0);
    }
    product
}

#[inline(always)]
pub fn folded(wide: [u64; 8]) -> [u64; 4] {
    from_fn(|j| wide[j] ^ wide[j + 4])
}

/// The steps of Barrett's reduction: the high half of one product, and the low half of another.
#[inline(always)]
pub fn barrett(a: &[u64; 4], b: &[u64; 4]) -> [u64; 4] {
    const RECIPROCAL: [u64; 4] = [
        0xbe1d_e925_9620_703a,
        0x1448_5200_09e8_80ae,
        0xb074_a586_8073_0147,
        0x54a4_7462_623a_04a7,
    ];
    let product = schoolbook(a, b);
    let estimate = schoolbook(&from_fn(|j| product[j + 4]), &RECIPROCAL);
    let multiple = schoolbook(&from_fn(|j| estimate[j + 4]), &BN254);
    difference(&from_fn(|j| product[j]), &from_fn(|j| multiple[j])).0
}

/// A product modulo 2^255 - 19, on limbs of 51 bits.
#[inline(always)]
pub fn radix_51(a: &[u64; 5], b: &[u64; 5]) -> [u64; 5] {
    const MASK: u64 = (1 << 51) - 1;
    let (mut limbs, mut carry) = ([0; 5], 0);
    for column in 0..5 {
        let mut sum = u128::from(carry);
        for i in 0..5 {
            let factor =
                if i <= column { b[column - i] } else { b[column + 5 - i].wrapping_mul(19) };
            sum = sum.wrapping_add(u128::from(a[i]) * u128::from(factor));
        }
        (limbs[column], carry) = (sum as u64 & MASK, (sum >> 51) as u64);
    }
    limbs[0] = limbs[0].wrapping_add(carry.wrapping_mul(19));
    (limbs[0], limbs[1]) = (limbs[0] & MASK, limbs[1] + (limbs[0] >> 51));
    limbs
}

/// A product modulo 2^64 - 2^32 + 1.
#[inline(always)]
pub fn goldilocks(a: u64, b: u64) -> u64 {
    const EPSILON: u64 = 0xffff_ffff;
    let (low, high) = a.carrying_mul(b, 0);
    let (difference, borrow) = low.overflowing_sub(high >> 32);
    let difference = difference.wrapping_sub(EPSILON * u64::from(borrow));
    let (sum, carry) = difference.overflowing_add((high & EPSILON) * EPSILON);
    sum.wrapping_add(EPSILON * u64::from(carry))
}

/// Computes `2a - b` with x86's intrinsics, and mixes in the last carry and borrow.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn with_intrinsics(a: &[u64; 4], b: &[u64; 4]) -> [u64; 4] {
    use std::arch::x86_64::{_addcarry_u64, _subborrow_u64};

    let (mut words, mut carry, mut borrow) = ([0; 4], 0, 0);
    for j in 0..4 {
        carry = _addcarry_u64(carry, a[j], a[3 - j], &mut words[j]);
        borrow = _subborrow_u64(borrow, words[j], b[j], &mut words[j]);
    }
    words[0] ^= u64::from(carry + 2 * borrow);
    words
}

/// A square, whose products of two different words are computed once and doubled.
#[inline(always)]
pub fn square(a: &[u64; 4]) -> [u64; 8] {
    let mut square = [0; 8];
    for i in 0..3 {
        let mut carry = 0;
        for j in i + 1..4 {
            (square[i + j], carry) = multiply_add(a[i], a[j], square[i + j], carry);
        }
        square[i + 4] = carry;
    }
    let diagonal = from_fn(|j| <[u64; 2]>::from(multiply_add(a[j / 2], a[j / 2], 0, 0))[j % 2]);
    sum(&sum(&square, &square).0, &diagonal).0
}

/// Montgomery's reduction of a whole product, which is the second half of separated operand scanning.
#[inline(always)]
pub fn reduced(mut wide: [u64; 8]) -> [u64; 4] {
    let mut top = false;
    for i in 0..4 {
        let (m, mut carry) = (wide[i].wrapping_mul(minus_inverse(BN254[0])), 0);
        for j in 0..4 {
            (wide[i + j], carry) = multiply_add(m, BN254[j], wide[i + j], carry);
        }
        (wide[i + 4], top) = wide[i + 4].carrying_add(carry, top);
    }
    let high = from_fn(|j| wide[j + 4]);
    let (less, borrow) = difference(&high, &BN254);
    if borrow && !top { high } else { less }
}

/// Reduces a whole product modulo 2^256 - 38, by folding its high half into its low half.
#[inline(always)]
pub fn pseudo_mersenne(wide: [u64; 8]) -> [u64; 4] {
    let (mut low, mut carry) = ([0; 4], 0);
    for j in 0..4 {
        (low[j], carry) = multiply_add(wide[j + 4], 38, wide[j], carry);
    }
    let (mut low, carry) = sum(&low, &[38 * carry, 0, 0, 0]);
    low[0] = low[0].wrapping_add(38 * u64::from(carry));
    low
}
