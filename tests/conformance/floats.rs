//! The methods of `f32` and `f64` that have one right result. `maths` has the others.

macro_rules! floats {
    ($($ty:ident $other:ident $casts:ident $limits:ident,)*) => {$(
        cases! {
            #[allow(deprecated)]
            fn $ty[16384](log, a: $ty, b: $ty, c: $ty, n: i8) {
                exact!(log;
                    a + b, a - b, a * b, a / b, a % b, -a, a * b + c, a / 3.0, a.mul_add(b, c),
                    a.floor(), a.ceil(), a.round(), a.round_ties_even(), a.trunc(), a.fract(),
                    a.abs(), a.signum(), a.copysign(b), a.div_euclid(b), a.rem_euclid(b), a.sqrt(),
                    a.recip(), a.sqrt().recip(), a.to_degrees(), a.to_radians(), a.midpoint(b),
                    a.next_up(), a.next_down(), a.powi(n.into()), a.powi(3), a.clamp(-1.0, 2.5),
                    a as $other, a.abs_sub(b), [a, b, c].iter().sum::<$ty>(),
                );
                same!(log;
                    (a == b, a != b, a < b, a <= b, a > b, a >= b), a.partial_cmp(&b), a.total_cmp(&b),
                    (a.is_nan(), a.is_infinite(), a.is_finite(), a.is_normal(), a.is_subnormal()),
                    a.is_sign_negative(), a.classify() as u8, a.to_bits(), a.to_be_bytes(),
                    // These only touch the sign, so they keep a NaN's payload too.
                    (-a).to_bits(), a.abs().to_bits(), a.copysign(b).to_bits(),
                );
            }

            fn $casts[8192](log, a: $ty) {
                same!(log; a as u8, a as u16, a as u32, a as u64, a as u128, a as usize);
                same!(log; a as i8, a as i16, a as i32, a as i64, a as i128, a as isize);
                if a.abs() < 1e30 {
                    // SAFETY: it is finite, and fits.
                    same!(log; unsafe { a.to_int_unchecked::<i128>() });
                }
            }

            fn $limits[4096](log, a: $ty, b: $ty) {
                const SIGNALLING: $ty = $ty::from_bits($ty::INFINITY.to_bits() + 1);
                // Rust leaves open which of two zeros is the smaller. Adding zero hides the choice.
                exact!(log; a.min(b) + 0.0, a.max(b) + 0.0, a.min(SIGNALLING), SIGNALLING.max(a));
            }
        }
    )*};
}

floats! {
    f32 f64 f32_casts_saturate f32_min_and_max_ignore_even_signalling_nans,
    f64 f32 f64_casts_saturate f64_min_and_max_ignore_even_signalling_nans,
}
