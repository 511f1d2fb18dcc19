//! NEON's operations on floats that LLVM has no portable form of.

use super::integer::joined;

/// Arm's greater of two numbers, or with `<` its lesser. Positive zero is the greater zero.
macro_rules! choose {
    ($a:expr, $order:tt, $b:expr, ignores_nan: $ignores:literal) => {{
        let (a, b): (T, T) = ($a, $b);
        // Only a quiet NaN is ever ignored.
        let is_ignored = |x: T| $ignores && x.is_nan() && x.to_bits() >> (T::MANTISSA_DIGITS - 2) & 1 == 1;
        match () {
            _ if is_ignored(a) && !b.is_nan() => b,
            _ if is_ignored(b) && !a.is_nan() => a,
            _ if a.is_nan() || b.is_nan() => T::NAN,
            _ if a.total_cmp(&b) $order std::cmp::Ordering::Equal => a,
            _ => b,
        }
    }};
}

/// Defines an operation on each element, on each pair of neighbours, and across a vector, which goes by pairs too.
macro_rules! families {
    ($([$($each:ident($each_ty:ty))+] [$($pairs:ident($pairs_ty:ty))+] [$($across:ident($across_ty:ty))+] |$x:ident, $y:ident| $body:expr;)*) => {$(
        stand_ins! {
            $($each($each_ty))+ |i, a: [T], b: [T]| (|$x: T, $y: T| $body)(a[i], b[i]);
            $($pairs($pairs_ty))+ |i, a: [T], b: [T]| (|$x: T, $y: T| $body)(joined(a, b, 2 * i), joined(a, b, 2 * i + 1));
            $($across($across_ty))+ |_, a: [T]| {
                let combine = |$x: T, $y: T| $body;
                let low = combine(a[0], a[1]);
                if a.len == 2 { low } else { combine(low, combine(a[2], a[3])) }
            };
        }
    )*};
}

families! {
    [fmax_f32(f32) fmax_f64(f64)] [fmaxp_f32(f32) fmaxp_f64(f64)] [fmaxv_f32(f32) fmaxv_f64(f64)]
        |x, y| choose!(x, >, y, ignores_nan: false);
    [fmin_f32(f32) fmin_f64(f64)] [fminp_f32(f32) fminp_f64(f64)] [fminv_f32(f32) fminv_f64(f64)]
        |x, y| choose!(x, <, y, ignores_nan: false);
    [fmaxnm_f32(f32) fmaxnm_f64(f64)] [fmaxnmp_f32(f32) fmaxnmp_f64(f64)] [fmaxnmv_f32(f32) fmaxnmv_f64(f64)]
        |x, y| choose!(x, >, y, ignores_nan: true);
    [fminnm_f32(f32) fminnm_f64(f64)] [fminnmp_f32(f32) fminnmp_f64(f64)] [fminnmv_f32(f32) fminnmv_f64(f64)]
        |x, y| choose!(x, <, y, ignores_nan: true);
}

stand_ins! {
    faddp_f32(f32) faddp_f64(f64) |i, a: [T], b: [T]| joined(a, b, 2 * i) + joined(a, b, 2 * i + 1);
    faddv_f32(f32) faddv_f64(f64) |_, a: [T]| if a.len == 2 { a[0] + a[1] } else { (a[0] + a[1]) + (a[2] + a[3]) };
    fabd_f32(f32) fabd_f64(f64) |i, a: [T], b: [T]| (a[i] - b[i]).abs();

    // Like Rust's casts, these saturate, and give zero for a NaN.
    fcvtas_f32(i32, f32) fcvtas_f64(i64, f64) fcvtau_f32(u32, f32) fcvtau_f64(u64, f64) |i, a: [U]| a[i].round() as T;
    fcvtms_f32(i32, f32) fcvtms_f64(i64, f64) fcvtmu_f32(u32, f32) fcvtmu_f64(u64, f64) |i, a: [U]| a[i].floor() as T;
    fcvtns_f32(i32, f32) fcvtns_f64(i64, f64) fcvtnu_f32(u32, f32) fcvtnu_f64(u64, f64) |i, a: [U]| a[i].round_ties_even() as T;
    fcvtps_f32(i32, f32) fcvtps_f64(i64, f64) fcvtpu_f32(u32, f32) fcvtpu_f64(u64, f64) |i, a: [U]| a[i].ceil() as T;
    fcvtzs_f32(i32, f32) fcvtzs_f64(i64, f64) fcvtzu_f32(u32, f32) fcvtzu_f64(u64, f64) |i, a: [U]| a[i].trunc() as T;
}
