//! Shifts, narrowing, sums of products and tests, on vectors of integers.

use super::{Vector, bit};

stand_ins! {
    // The count is the low half of a vector. Unlike Rust's, counts do not wrap.
    psllw(u16) pslld(u32) psllq(u64) |i, a: [T], count: u64| a[i].unbounded_shl(count.min(64) as u32);
    psrlw(u16) psrld(u32) psrlq(u64) psraw(i16) psrad(i32) psraq(i64)
        |i, a: [T], count: u64| a[i].unbounded_shr(count.min(64) as u32);

    // Each 128 bits of the result come from the same 128 bits of `a` and then of `b`.
    packsswb(i8, i16) packuswb(u8, i16) packssdw(i16, i32) packusdw(u16, i32) |i, a: [U], b: [U]| {
        let per_lane = 16 / size_of::<U>();
        let from = if i & per_lane == 0 { a } else { b };
        saturate!(from[i / (2 * per_lane) * per_lane + i % per_lane])
    };
    maskpmovwb(u8, u16) maskpmovdb(u8, u32) maskpmovdw(u16, u32) maskpmovqb(u8, u64) maskpmovqw(u16, u64) maskpmovqd(u32, u64)
        |i, a: [U], old: [T], mask: u64| if i >= a.len { 0 } else if bit(mask, i) { a[i] as T } else { old[i] };
    maskpmovswb(i8, i16) maskpmovsdb(i8, i32) maskpmovsdw(i16, i32) maskpmovsqb(i8, i64) maskpmovsqw(i16, i64) maskpmovsqd(i32, i64)
    maskpmovuswb(u8, u16) maskpmovusdb(u8, u32) maskpmovusdw(u16, u32) maskpmovusqb(u8, u64) maskpmovusqw(u16, u64) maskpmovusqd(u32, u64)
        |i, a: [U], old: [T], mask: u64| if i >= a.len { 0 } else if bit(mask, i) { saturate!(a[i]) } else { old[i] };

    psignb(i8) psignw(i16) psignd(i32) |i, a: [T], sign: [T]| a[i].wrapping_mul(sign[i].signum());
    pmulhrsw(i16) |i, a: [T], b: [T]| ((a[i] as i32 * b[i] as i32 + 0x4000) >> 15) as T;
    pmaddwd(i32) |i, a: [i16], b: [i16]| dot(a, b, i, 2) as T;
    pmaddubsw(i16, i64) |i, a: [u8], b: [i8]| saturate!(dot(a, b, i, 2));
    vpdpbusd(i32) |i, sum: [T], a: [u8], b: [i8]| (sum[i] as i64 + dot(a, b, i, 4)) as T;
    vpdpwssd(i32) |i, sum: [T], a: [i16], b: [i16]| (sum[i] as i64 + dot(a, b, i, 2)) as T;
    vpdpbusds(i32, i64) |i, sum: [T], a: [u8], b: [i8]| saturate!(sum[i] as U + dot(a, b, i, 4));
    vpdpwssds(i32, i64) |i, sum: [T], a: [i16], b: [i16]| saturate!(sum[i] as U + dot(a, b, i, 2));
    vpmadd52luq(u64) |i, sum: [T], a: [T], b: [T]| sum[i].wrapping_add(product52(a[i], b[i]) as T & LOW_52);
    vpmadd52huq(u64) |i, sum: [T], a: [T], b: [T]| sum[i].wrapping_add((product52(a[i], b[i]) >> 52) as T);

    psadbw(u64) |i, a: [u8], b: [u8]| fold!(sum = 0, for j in 8 => sum + a[8 * i + j].abs_diff(b[8 * i + j]) as T);
    // Each 128 bits have three bits of the control, which say where the bytes of `a` and `b` start.
    mpsadbw(u16) |i, a: [u8], b: [u8], control: usize| {
        let (lane, control) = (i / 8 * 16, control >> (i / 8 * 3));
        let (in_a, in_b) = (lane + (control & 4) + i % 8, lane + (control & 3) * 4);
        fold!(sum = 0, for j in 4 => sum + a[in_a + j].abs_diff(b[in_b + j]) as T)
    };
    // The least element, and then its first index.
    phminposuw(u16) |i, a: [T]| {
        let least = fold!(least = u32::MAX, for j in 8 => least.min((a[j] as u32) << 16 | j as u32));
        match i {
            0 => (least >> 16) as T,
            1 => least as T,
            _ => 0,
        }
    };
    conflictd(u32) conflictq(u64) |i, a: [T]| fold!(equal = 0, for j in i => equal | ((a[j] == a[i]) as T) << j);

    // The table has a bit of the result for each combination of the operands' bits.
    pternlogd(u32) pternlogq(u64) |i, a: [T], b: [T], c: [T], table: u64| {
        let select = |by: T, one: T, zero: T| by & one | !by & zero;
        let row = |index| (bit(table, index) as T).wrapping_neg();
        let by_c = |index| select(c[i], row(index + 1), row(index));
        select(a[i], select(b[i], by_c(6), by_c(4)), select(b[i], by_c(2), by_c(0)))
    };

    ptestnzc(bool) |_, a: [u64], b: [u64]| overlaps(a, b, !0) == (true, true);
    vtestzps(bool) |_, a: [u64], b: [u64]| !overlaps(a, b, SINGLE_SIGNS).0;
    vtestzpd(bool) |_, a: [u64], b: [u64]| !overlaps(a, b, DOUBLE_SIGN).0;
    vtestcps(bool) |_, a: [u64], b: [u64]| !overlaps(a, b, SINGLE_SIGNS).1;
    vtestcpd(bool) |_, a: [u64], b: [u64]| !overlaps(a, b, DOUBLE_SIGN).1;
    vtestnzcps(bool) |_, a: [u64], b: [u64]| overlaps(a, b, SINGLE_SIGNS) == (true, true);
    vtestnzcpd(bool) |_, a: [u64], b: [u64]| overlaps(a, b, DOUBLE_SIGN) == (true, true);
}

const LOW_52: u64 = (1 << 52) - 1;
const DOUBLE_SIGN: u64 = 1 << 63;
const SINGLE_SIGNS: u64 = 1 << 63 | 1 << 31;

/// The sum of the products in the `group`th run of `len` elements.
#[inline(always)]
fn dot<A: Copy + Into<i32>, B: Copy + Into<i32>>(
    a: Vector<A>,
    b: Vector<B>,
    group: usize,
    len: usize,
) -> i64 {
    fold!(sum = 0, for j in len => sum + (a[group * len + j].into() * b[group * len + j].into()) as i64)
}

#[inline(always)]
fn product52(a: u64, b: u64) -> u128 {
    ((a & LOW_52) as u128).wrapping_mul((b & LOW_52) as u128)
}

/// Whether `b` has any of the `tested` bits inside `a`, and whether it has any outside.
#[inline(always)]
fn overlaps(a: Vector<u64>, b: Vector<u64>, tested: u64) -> (bool, bool) {
    let (inside, outside) =
        fold!(bits = (0, 0), for j in a.len => (bits.0 | a[j] & b[j], bits.1 | !a[j] & b[j]));
    (inside & tested != 0, outside & tested != 0)
}
