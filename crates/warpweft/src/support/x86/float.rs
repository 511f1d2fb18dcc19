//! Comparisons, conversions and estimates. `ps` and `pd` work on every lane; `ss` and `sd` on the
//! first, and keep the others.

use std::arch::x86_64::{__m128, __m128d, __m128i};

/// Each operation, in its forms for all lanes and for the first.
macro_rules! lanewise {
    ($vector:ty, $lane:ty, $count:literal: $($all:ident $first:ident
        |$a:ident $(, $b:ident)? $(; $immediate:ident)?| $value:expr;)*) => {$(
        #[inline(never)]
        pub extern "C" fn $all($a: $vector $(, $b: $vector)? $(, $immediate: u8)?) -> $vector {
            let $a = cast!($a => [$lane; $count]);
            $(let $b = cast!($b => [$lane; $count]);)?
            let result: [$lane; $count] = lanes!(for i in $count => {
                let $a = $a[i];
                $(let $b = $b[i];)?
                $value
            });
            cast!(result => $vector)
        }

        #[inline(never)]
        pub extern "C" fn $first($a: $vector $(, $b: $vector)? $(, $immediate: u8)?) -> $vector {
            let mut result = cast!($a => [$lane; $count]);
            result[0] = cast!($all($a $(, $b)? $(, $immediate)?) => [$lane; $count])[0];
            cast!(result => $vector)
        }
    )*};
}

/// All ones where the numbered predicate holds. The second four are the opposites of the first.
macro_rules! mask {
    ($lane:ident, $a:ident, $b:ident, $predicate:ident) => {{
        let holds = match $predicate & 3 {
            0 => $a == $b,
            1 => $a < $b,
            2 => $a <= $b,
            _ => $a.is_nan() | $b.is_nan(),
        };
        $lane::from_bits(if holds == ($predicate & 4 == 0) { !0 } else { 0 })
    }};
}

// `min` and `max` give the second operand for a NaN, and for two zeros.
lanewise! { __m128, f32, 4:
    sse_min_ps sse_min_ss |a, b| if a < b { a } else { b };
    sse_max_ps sse_max_ss |a, b| if a > b { a } else { b };
    sse_cmp_ps sse_cmp_ss |a, b; predicate| mask!(f32, a, b, predicate);
    // Processors differ in these two. x86 promises 12 bits, and takes subnormals for zero.
    sse_rcp_ps sse_rcp_ss |a| flushed(1.0 / flushed(a));
    sse_rsqrt_ps sse_rsqrt_ss |a| 1.0 / flushed(a).sqrt();
}

lanewise! { __m128d, f64, 2:
    sse2_min_pd sse2_min_sd |a, b| if a < b { a } else { b };
    sse2_max_pd sse2_max_sd |a, b| if a > b { a } else { b };
    sse2_cmp_pd sse2_cmp_sd |a, b; predicate| mask!(f64, a, b, predicate);
}

#[inline(always)]
fn flushed(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0f32.copysign(x) } else { x }
}

/// Compares the first lanes. The `ucomi` forms differ only in the exceptions that they signal.
macro_rules! compare {
    ($vector:ty, $lanes:ty: $($operator:tt $($name:ident)*,)*) => {$($(
        #[inline(never)]
        pub extern "C" fn $name(a: $vector, b: $vector) -> i32 {
            (cast!(a => $lanes)[0] $operator cast!(b => $lanes)[0]) as i32
        }
    )*)*};
}

compare! { __m128, [f32; 4]:
    == sse_comieq_ss sse_ucomieq_ss, != sse_comineq_ss sse_ucomineq_ss,
    < sse_comilt_ss sse_ucomilt_ss, <= sse_comile_ss sse_ucomile_ss,
    > sse_comigt_ss sse_ucomigt_ss, >= sse_comige_ss sse_ucomige_ss,
}

compare! { __m128d, [f64; 2]:
    == sse2_comieq_sd sse2_ucomieq_sd, != sse2_comineq_sd sse2_ucomineq_sd,
    < sse2_comilt_sd sse2_ucomilt_sd, <= sse2_comile_sd sse2_ucomile_sd,
    > sse2_comigt_sd sse2_ucomigt_sd, >= sse2_comige_sd sse2_ucomige_sd,
}

/// Rounds to an integer. What does not fit, NaN included, becomes the type's minimum, which is what
/// a cast makes only of the negative numbers.
macro_rules! to_integer {
    ($x:expr, $float:ty, $round:ident, $int:ident) => {{
        let whole = $x.$round();
        if whole < -($int::MIN as $float) { whole as $int } else { $int::MIN }
    }};
}

macro_rules! convert {
    ($vector:ty, $lane:ty, $count:literal: $($round:ident $all:ident $narrow:ident $wide:ident;)*) => {$(
        #[inline(never)]
        pub extern "C" fn $all(a: $vector) -> __m128i {
            let a = cast!(a => [$lane; $count]);
            let result: [i32; 4] =
                lanes!(for i in 4 => if i < $count { to_integer!(a[i], $lane, $round, i32) } else { 0 });
            cast!(result => __m128i)
        }

        #[inline(never)]
        pub extern "C" fn $narrow(a: $vector) -> i32 {
            to_integer!(cast!(a => [$lane; $count])[0], $lane, $round, i32)
        }

        #[inline(never)]
        pub extern "C" fn $wide(a: $vector) -> i64 {
            to_integer!(cast!(a => [$lane; $count])[0], $lane, $round, i64)
        }
    )*};
}

convert! { __m128, f32, 4:
    round_ties_even sse2_cvtps2dq sse_cvtss2si sse_cvtss2si64;
    trunc sse2_cvttps2dq sse_cvttss2si sse_cvttss2si64;
}

convert! { __m128d, f64, 2:
    round_ties_even sse2_cvtpd2dq sse2_cvtsd2si sse2_cvtsd2si64;
    trunc sse2_cvttpd2dq sse2_cvttsd2si sse2_cvttsd2si64;
}

#[inline(never)]
pub extern "C" fn sse2_cvtsd2ss(a: __m128, b: __m128d) -> __m128 {
    let mut result = cast!(a => [f32; 4]);
    result[0] = cast!(b => [f64; 2])[0] as f32;
    cast!(result => __m128)
}
