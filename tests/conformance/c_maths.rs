//! The functions of C's maths library that have no transcendental stand-in of Warpweft's own.

use std::ffi::{c_int, c_long};

/// Tests one width's functions, whose C names end in `$suffix`.
macro_rules! width {
    ($module:ident $ty:ident $suffix:literal) => {
        mod $module {
            use super::*;

            width!(@declare $suffix;
                fabs(x: $ty) -> $ty; sqrt(x: $ty) -> $ty; ceil(x: $ty) -> $ty; floor(x: $ty) -> $ty;
                trunc(x: $ty) -> $ty; round(x: $ty) -> $ty; roundeven(x: $ty) -> $ty; rint(x: $ty) -> $ty;
                nearbyint(x: $ty) -> $ty; logb(x: $ty) -> $ty; lgamma(x: $ty) -> $ty;
                j0(x: $ty) -> $ty; j1(x: $ty) -> $ty; y0(x: $ty) -> $ty; y1(x: $ty) -> $ty;
                jn(n: c_int, x: $ty) -> $ty; yn(n: c_int, x: $ty) -> $ty;
                copysign(x: $ty, y: $ty) -> $ty; fdim(x: $ty, y: $ty) -> $ty; fmod(x: $ty, y: $ty) -> $ty;
                fmax(x: $ty, y: $ty) -> $ty; fmin(x: $ty, y: $ty) -> $ty; nextafter(x: $ty, y: $ty) -> $ty;
                remainder(x: $ty, y: $ty) -> $ty; fma(x: $ty, y: $ty, z: $ty) -> $ty;
                ldexp(x: $ty, n: c_int) -> $ty; scalbn(x: $ty, n: c_int) -> $ty; scalbln(x: $ty, n: c_long) -> $ty;
                ilogb(x: $ty) -> c_int; lround(x: $ty) -> c_long; llround(x: $ty) -> c_long;
                lrint(x: $ty) -> c_long; llrint(x: $ty) -> c_long;
                frexp(x: $ty, n: &mut c_int) -> $ty; modf(x: $ty, whole: &mut $ty) -> $ty;
                remquo(x: $ty, y: $ty, n: &mut c_int) -> $ty; sincos(x: $ty, sin: &mut $ty, cos: &mut $ty) -> ();
            );
            unsafe extern "C" {
                #[link_name = concat!("lgamma", $suffix, "_r")]
                safe fn lgamma_r(x: $ty, sign: &mut c_int) -> $ty;
            }

            cases! {
                fn exact_functions_give_the_hosts_bits[4096](log, a: $ty, b: $ty, n: i16) {
                    let [a, b] = [a, b].map(|x| if x.is_nan() { $ty::NAN } else { x });
                    let (mut exponent, mut quotient, mut whole) = (0, 0, 0.0);
                    exact!(log;
                        fabs(a), sqrt(a), ceil(a), floor(a), trunc(a), round(a), roundeven(a), rint(a),
                        nearbyint(a), logb(a), copysign(a, b), fdim(a, b), fmod(a, b), fmax(a, b) + 0.0,
                        fmin(a, b) + 0.0, nextafter(a, b), remainder(a, b), fma(a, b, a),
                        ldexp(a, (n % 300).into()), scalbn(a, n.into()), scalbln(a, c_long::from(n) << 30),
                        frexp(a, &mut exponent), modf(a, &mut whole), whole, remquo(a, b, &mut quotient),
                    );
                    same!(log; ilogb(a), lround(a), llround(a), lrint(a), llrint(a));
                    // C defines the exponent of a finite number only, and three bits of a quotient.
                    same!(log; a.is_finite().then_some(exponent), remainder(a, b).is_finite().then_some(quotient % 8));
                }

                fn special_functions_are_close_to_the_hosts[1024](log, steps: i16) {
                    let (x, mut sign, mut sin, mut cos) = ($ty::from(steps) / 1000.0, 0, 0.0, 0.0);
                    sincos(x, &mut sin, &mut cos);
                    within!(log, 1; sin, cos);
                    // Near a zero, only the absolute error is small.
                    let shifted = |y: $ty| y + $ty::copysign(4.0, y);
                    within!(log, 8;
                        [lgamma(x), lgamma_r(x, &mut sign)].map(shifted),
                        [j0(x), j1(x), jn(3, x), y0(x), y1(x), yn(3, x)].map(shifted),
                    );
                    same!(log; sign);
                }
            }
        }
    };
    (@declare $suffix:literal; $($name:ident $params:tt -> $result:ty;)*) => {
        unsafe extern "C" {$(
            #[link_name = concat!(stringify!($name), $suffix)]
            safe fn $name $params -> $result;
        )*}
    };
}

width!(double f64 "");
width!(single f32 "f");
