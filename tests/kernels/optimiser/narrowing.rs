//! Indices that the fast entry computes in 32 bits, made from numbers on both sides of where those wrap.

use warpweft::Result;

use super::launches::{At, check, digest};

#[test]
fn a_small_index_may_be_the_difference_of_large_numbers() -> Result<()> {
    check(|At { a, x, far, farther, .. }| {
        let (sum, mask) = (farther.wrapping_add(x as u64), u64::from(u32::MAX));
        a[sum.wrapping_sub(far) as usize] ^ a[(sum & mask).wrapping_sub(far & mask) as usize % 32]
    })
}

#[test]
fn a_counter_may_cross_the_end_of_32_bits() -> Result<()> {
    check(|At { a, x, far, farther, .. }| {
        digest((far..farther).map(|k| a[(k - far) as usize + x] ^ (k >> 30) as u32))
    })
}

#[test]
fn large_numbers_are_divided_whole() -> Result<()> {
    check(|At { a, x, width, far, .. }| {
        let at = far.wrapping_add(x as u64);
        a[(at % (3 * width as u64)) as usize]
            ^ a[(at / 3).wrapping_sub(far / 3) as usize]
            ^ a[(at >> 2).wrapping_sub(far >> 2) as usize]
    })
}

#[test]
fn large_numbers_are_compared_whole() -> Result<()> {
    check(|At { a, x, far, farther, .. }| {
        let at = far.wrapping_add(x as u64);
        let side = if (at as i64) < farther as i64 { x } else { 2 * x };
        a[at.min(farther).wrapping_sub(far) as usize]
            ^ a[at.saturating_sub(farther) as usize + side]
    })
}

#[test]
fn a_32_bit_sum_wraps_before_it_is_extended() -> Result<()> {
    check(|At { a, x, far, .. }| {
        let (unsigned, signed) =
            ((far as u32).wrapping_add(x as u32), (far as i32).wrapping_add(x as i32));
        a[(unsigned as usize).wrapping_sub(far as u32 as usize)]
            ^ a[(i64::from(signed) - i64::from(far as i32)) as usize + 1]
    })
}

#[test]
fn a_product_may_leave_32_bits_and_come_back() -> Result<()> {
    check(|At { a, x, y, far, .. }| {
        let product = (far as u32 as u64) * x as u64;
        a[(product >> 31) as usize + y] ^ a[(product / (far as u32 as u64 + 1)) as usize]
    })
}

#[test]
fn a_short_counter_may_have_a_bound_past_32_bits() -> Result<()> {
    check(|At { a, x, far, .. }| {
        let (mut k, mut sum) = (x as u64, 0u32);
        while k < far && a[k as usize] % 8 != 0 {
            sum = sum.rotate_left(1) ^ a[k as usize];
            k += 1;
        }
        sum
    })
}
