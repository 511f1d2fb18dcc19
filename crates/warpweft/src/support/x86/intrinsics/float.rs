//! Comparisons, rounding, conversions and estimates. `ps` and `pd` work on every element; `ss` and
//! `sd` on the first, and keep the others. The `mask` forms keep `old` where a bit of `mask` is clear.

use super::bit;
use crate::kernel::num::convert;
use crate::kernel::num::format::F16;

/// Whether the numbered predicate holds. Its fifth bit only chooses which exceptions are signalled.
macro_rules! holds {
    ($a:expr, $b:expr, $predicate:expr) => {{
        let (a, b) = ($a, $b);
        let unordered = a.is_nan() | b.is_nan();
        let first_four = match $predicate & 3 {
            0 => a == b,
            1 => a < b,
            2 => a <= b,
            _ => unordered,
        };
        // The third bit negates the answer, and the fourth negates it for a NaN alone.
        first_four ^ bit($predicate, 2) ^ (bit($predicate, 3) & unordered)
    }};
}

/// Rounds to a whole number in the numbered direction. With the third bit set, the control register
/// chooses, and Rust code always runs with that set to the nearest.
macro_rules! round {
    ($x:expr, $direction:expr) => {
        match $direction & 7 {
            1 => $x.floor(),
            2 => $x.ceil(),
            3 => $x.trunc(),
            _ => $x.round_ties_even(),
        }
    };
}

/// Converts a whole `U` to a `T`. What does not fit, NaN included, becomes the least value of a signed
/// type and the greatest of an unsigned one.
macro_rules! to_integer {
    ($whole:expr) => {{
        let (whole, limit) = ($whole, (T::MAX / 2 + 1) as U * 2.0);
        match whole >= T::MIN as U && whole < limit {
            true => whole as T,
            false if T::MIN == 0 => T::MAX,
            false => T::MIN,
        }
    }};
}

stand_ins! {
    // These give the second operand for a NaN, and for two zeros.
    minps(f32) minpd(f64) |i, a: [T], b: [T]| if a[i] < b[i] { a[i] } else { b[i] };
    maxps(f32) maxpd(f64) |i, a: [T], b: [T]| if a[i] > b[i] { a[i] } else { b[i] };
    minss(f32) minsd(f64) |i, a: [T], b: [T]| if i > 0 || a[i] < b[i] { a[i] } else { b[i] };
    maxss(f32) maxsd(f64) |i, a: [T], b: [T]| if i > 0 || a[i] > b[i] { a[i] } else { b[i] };

    cmpps(i32, f32) cmppd(i64, f64) |i, a: [U], b: [U], predicate: u64| -(holds!(a[i], b[i], predicate) as T);
    cmpss(i32, f32) cmpsd(i64, f64) |i, a: [U], b: [U], predicate: u64|
        if i > 0 { a[i].to_bits() as T } else { -(holds!(a[i], b[i], predicate) as T) };
    maskcmpps(bool, f32) maskcmppd(bool, f64) |i, a: [U], b: [U], predicate: u64, mask: u64|
        bit(mask, i) & holds!(a[i], b[i], predicate);

    // The `ucomi` forms differ only in the exceptions that they signal.
    comieqss(bool, f32) ucomieqss(bool, f32) comieqsd(bool, f64) ucomieqsd(bool, f64) |_, a: U, b: U| a == b;
    comineqss(bool, f32) ucomineqss(bool, f32) comineqsd(bool, f64) ucomineqsd(bool, f64) |_, a: U, b: U| a != b;
    comiltss(bool, f32) ucomiltss(bool, f32) comiltsd(bool, f64) ucomiltsd(bool, f64) |_, a: U, b: U| a < b;
    comiless(bool, f32) ucomiless(bool, f32) comilesd(bool, f64) ucomilesd(bool, f64) |_, a: U, b: U| a <= b;
    comigtss(bool, f32) ucomigtss(bool, f32) comigtsd(bool, f64) ucomigtsd(bool, f64) |_, a: U, b: U| a > b;
    comigess(bool, f32) ucomigess(bool, f32) comigesd(bool, f64) ucomigesd(bool, f64) |_, a: U, b: U| a >= b;

    // Processors differ in these estimates. x86 promises 12 bits, and treats subnormals as zero.
    rcpps(f32) |i, a: [T]| flushed(1.0 / flushed(a[i]));
    rcpss(f32) |i, a: [T]| if i > 0 { a[i] } else { flushed(1.0 / flushed(a[i])) };
    rsqrtps(f32) |i, a: [T]| 1.0 / flushed(a[i]).sqrt();
    rsqrtss(f32) |i, a: [T]| if i > 0 { a[i] } else { 1.0 / flushed(a[i]).sqrt() };
    // For these, x86 promises 14 bits.
    rcp14ps(f32) rcp14pd(f64) |i, a: [T], old: [T], mask: u64| if bit(mask, i) { 1.0 / a[i] } else { old[i] };
    rsqrt14ps(f32) rsqrt14pd(f64) |i, a: [T], old: [T], mask: u64|
        if bit(mask, i) { 1.0 / a[i].sqrt() } else { old[i] };

    roundps(f32) roundpd(f64) |i, a: [T], direction: u64| round!(a[i], direction);
    roundss(f32) roundsd(f64) |i, a: [T], b: [T], direction: u64| if i > 0 { a[i] } else { round!(b[i], direction) };
    // The control's high half is how many bits of the fraction stay.
    maskrndscaleps(f32) maskrndscalepd(f64) |i, a: [T], control: u64, old: [T], mask: u64| {
        let scale = (1u32 << (control >> 4 & 15)) as T;
        match bit(mask, i) {
            true if (a[i] * scale).is_finite() => round!(a[i] * scale, control) / scale,
            true => a[i],
            false => old[i],
        }
    };

    // The control's high half chooses the products, and its low half the elements that get their sum.
    dpps(f32) dppd(f64) |i, a: [T], b: [T], control: u64| {
        let per_lane = 16 / size_of::<T>();
        let first = i - i % per_lane;
        let product = |j: usize| if bit(control, 4 + j) { a[first + j] * b[first + j] } else { 0.0 };
        match bit(control, i % per_lane) {
            true if per_lane == 2 => product(0) + product(1),
            true => (product(0) + product(1)) + (product(2) + product(3)),
            false => 0.0,
        }
    };

    cvtps2dq(i32, f32) cvtpd2dq(i32, f64) cvtss2si(i32, f32) cvtsd2si(i32, f64) cvtss2si64(i64, f32) cvtsd2si64(i64, f64)
        |i, a: [U]| if i < a.len { to_integer!(a[i].round_ties_even()) } else { 0 };
    cvttps2dq(i32, f32) cvttpd2dq(i32, f64) cvttss2si(i32, f32) cvttsd2si(i32, f64) cvttss2si64(i64, f32) cvttsd2si64(i64, f64)
        |i, a: [U]| if i < a.len { to_integer!(a[i].trunc()) } else { 0 };
    maskcvtps2dq(i32, f32) maskcvtps2udq(u32, f32) maskcvtps2qq(i64, f32) maskcvtps2uqq(u64, f32)
    maskcvtpd2dq(i32, f64) maskcvtpd2udq(u32, f64) maskcvtpd2qq(i64, f64) maskcvtpd2uqq(u64, f64)
        |i, a: [U], old: [T], mask: u64, direction: u64|
        if i >= a.len { 0 } else if bit(mask, i) { to_integer!(round!(a[i], direction)) } else { old[i] };
    maskcvttps2dq(i32, f32) maskcvttps2udq(u32, f32) maskcvttps2qq(i64, f32) maskcvttps2uqq(u64, f32)
    maskcvttpd2dq(i32, f64) maskcvttpd2udq(u32, f64) maskcvttpd2qq(i64, f64) maskcvttpd2uqq(u64, f64)
        |i, a: [U], old: [T], mask: u64|
        if i >= a.len { 0 } else if bit(mask, i) { to_integer!(a[i].trunc()) } else { old[i] };
    sitofproundf32i32(f32, i32) sitofproundf32i64(f32, i64) sitofproundf64i64(f64, i64)
    uitofproundf32i32(f32, u32) uitofproundf32i64(f32, u64) uitofproundf64i64(f64, u64) |i, a: [U], direction: u64| {
        let nearest = a[i] as T;
        let step = correction(a[i] as i128, nearest as i128, direction);
        T::from_bits(nearest.to_bits().wrapping_add_signed(step.into()))
    };
    cvtsd2ss(f32) |i, a: [T], b: f64| if i > 0 { a[i] } else { b as T };
    maskcvtps2pd(f64) |i, a: [f32], old: [T], mask: u64| if bit(mask, i) { a[i] as T } else { old[i] };
    maskcvtpd2ps(f32) |i, a: [f64], old: [T], mask: u64, direction: u64|
        if i >= a.len { 0.0 } else if bit(mask, i) { to_single(a[i], direction) } else { old[i] };

    vcvtps2ph(u16) |i, a: [f32], direction: u64| if i < a.len { to_half(a[i], direction) } else { 0 };
    maskvcvtps2ph(u16) |i, a: [f32], direction: u64, old: [T], mask: u64|
        if i >= a.len { 0 } else if bit(mask, i) { to_half(a[i], direction) } else { old[i] };
    maskvcvtph2ps(f32) |i, a: [u16], old: [T], mask: u64| if bit(mask, i) { convert::f16_to_f32(a[i]) } else { old[i] };
}

#[inline(always)]
fn flushed(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0f32.copysign(x) } else { x }
}

/// Returns the adjustment to the bits of `nearest` that rounds `exact` in the numbered direction instead.
#[inline(always)]
fn correction<N: Copy + Default + PartialOrd>(exact: N, nearest: N, direction: u64) -> i8 {
    let away_from_zero = if exact < N::default() { -1 } else { 1 };
    let upwards = match direction & 7 {
        1 => -1,
        2 => 1,
        3 => -away_from_zero,
        _ => return 0,
    };
    let is_short = if upwards > 0 { nearest < exact } else { nearest > exact };
    if is_short { upwards * away_from_zero } else { 0 }
}

#[inline(always)]
fn to_single(x: f64, direction: u64) -> f32 {
    let nearest = x as f32;
    f32::from_bits(
        nearest.to_bits().wrapping_add_signed(correction(x, nearest.into(), direction).into()),
    )
}

#[inline(always)]
fn to_half(x: f32, direction: u64) -> u16 {
    if x.is_nan() {
        // The result is quiet, and has the sign and the top of the payload.
        return (x.to_bits() >> 16 & 0x8000 | 0x7e00 | x.to_bits() >> 13 & 0x1ff) as u16;
    }
    let nearest = convert::f32_to_f16(x);
    nearest.wrapping_add_signed(correction(x.into(), F16.decode(nearest.into()), direction).into())
}
