//! Transcendental functions: within the distance from the host's that `docs/rust-support.md`
//! states, and with the same bits on every GPU and on the replay device. With `--nocapture` a test
//! prints the largest distances.

use std::hint::black_box;

use warpweft::prelude::*;
use warpweft::support::maths::portable;

use crate::harness::collect;

macro_rules! transcendental {
    ($($ty:ident $exact:ident)*) => {$(
        cases! {
            fn $ty[65536](log, a: $ty, b: $ty) {
                // Rust leaves open whether `powf` and `hypot` can make a number of a signalling
                // NaN.
                let [a, b] = [a, b].map(|x| if x.is_nan() { $ty::NAN } else { x });
                within!(log, 1; a.ln(), a.sin(), a.cos(), <[$ty; 2]>::from(a.sin_cos()), a.powf(b));
                within!(log, 2; a.exp(), a.exp2(), a.exp_m1(), a.log2(), a.log10(), a.ln_1p());
                within!(log, 2; a.asin(), a.acos(), a.atan(), a.atan2(b), a.hypot(b));
                within!(log, 3; a.tan(), a.tanh());
                within!(log, 4; a.cbrt(), a.log(b), a.sinh(), a.cosh(), a.asinh(), a.acosh(), a.atanh());
            }

            fn $exact[2048](log, base: i8, power: u8, scale: i8) {
                let (base, power, scale) = ($ty::from(base), $ty::from(power % 4), $ty::from(scale));
                exact!(log; base.powf(power), scale.exp2(), scale.exp2().log2(), (base * base * base).cbrt());
                exact!(log; (3.0 * base).hypot(4.0 * base), $ty::powf(10.0, power * 3.0).log10());
            }
        }
    )*};
}

transcendental!(f32 f32_results_that_fit_are_exact f64 f64_results_that_fit_are_exact);

/// Tests the functions of C's that Rust has no stable method for, or that only a newer `std` calls.
macro_rules! of_c {
    ($test:ident $ty:ident: $($name:ident)*) => {
        unsafe extern "C" {
            $(safe fn $name(x: $ty) -> $ty;)*
        }

        cases! {
            fn $test[4096](log, a: $ty) {
                // Only zeros, infinities and NaNs have to be the host's.
                let class = |x: $ty| if x.abs() < 1e-30 { 0.0 } else if x.is_finite() { x.signum() } else { x };
                exact!(log; $(class($name(a))),*);
            }
        }
    };
}

of_c!(c_functions_of_f32_keep_their_domains f32: acoshf asinhf atanhf erff erfcf tgammaf);
of_c!(c_functions_of_f64_keep_their_domains f64: acosh asinh atanh erf erfc tgamma);
#[cfg(target_os = "linux")]
of_c!(gnu_functions_of_f32_keep_their_domains f32: exp10f);
#[cfg(target_os = "linux")]
of_c!(gnu_functions_of_f64_keep_their_domains f64: exp10);

cases! {
    fn inverse_hyperbolic_functions_of_c[8192](log, a: f32, b: f64) {
        within!(log, 3; [acoshf(a), asinhf(a), atanhf(a)], [acosh(b), asinh(b), atanh(b)]);
    }

    /// LLVM would fold a call on a constant with the build machine's C library. It does so in the host's code.
    fn a_constant_argument_gives_the_same_bits[1](log, _: u8) {
        macro_rules! agree {
            ($($x:expr),*) => {$(
                let all = |x: f32| [x.exp(), x.ln(), x.sin(), x.cos(), x.tanh(), x.powf(1.7), x.atan2(0.3)];
                let folded = [$x.exp(), $x.ln(), $x.sin(), $x.cos(), $x.tanh(), $x.powf(1.7), $x.atan2(0.3)];
                same!(log; Target::current() == Target::Host || folded == all(black_box($x)));
            )*};
        }
        agree!(1.0f32, 0.406_550_94f32, 3.284_691_3e-8f32, 108.933_12f32);
    }
}

/// Compares both sets of stand-ins with the GNU C library, at the edges of every domain and beyond them.
macro_rules! domains {
    ($test:ident $ty:ident: $($unary:ident)*; $($binary:ident)*) => {
        #[test]
        #[cfg(target_os = "linux")]
        fn $test() {
            use warpweft::support::maths::libm;
            unsafe extern "C" {
                $(safe fn $unary(x: $ty) -> $ty;)*
                $(safe fn $binary(x: $ty, y: $ty) -> $ty;)*
            }
            let sizes = [0.0, $ty::MIN_POSITIVE, 0.5, $ty::next_down(1.0), 1.0, $ty::next_up(1.0), 1.5, 2.0];
            let large = [3.0, 253.5316, 1e5, 1e9, 1e20, $ty::MAX, $ty::INFINITY, $ty::NAN];
            let values = Vec::from_iter([sizes, large].concat().into_iter().flat_map(|x| [x, -x]));
            let class = |x: $ty| (!x.is_nan()).then(|| (x.is_infinite(), x == 0.0, x.is_sign_negative()));
            for &x in &values {
                $(
                    let ours = [portable::$unary(x), libm::$unary(x)];
                    assert_eq!(ours.map(class), [class($unary(x)); 2], "{}({x:e})", stringify!($unary));
                )*
                for &y in &values {$(
                    let (ours, name) = ([portable::$binary(x, y), libm::$binary(x, y)], stringify!($binary));
                    assert_eq!(ours.map(class), [class($binary(x, y)); 2], "{name}({x:e}, {y:e})");
                )*}
            }
        }
    };
}

domains! { every_stand_in_for_f32_keeps_its_domain f32:
    acosf acoshf asinf asinhf atanf atanhf cbrtf cosf coshf erff erfcf expf exp10f exp2f expm1f logf log10f
    log1pf log2f sinf sinhf tanf tanhf tgammaf; atan2f hypotf powf
}
domains! { every_stand_in_for_f64_keeps_its_domain f64:
    acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 log log10 log1p log2 sin
    sinh tan tanh tgamma; atan2 hypot pow
}

/// Hashes every function's results at one point. The `cpu` device would call the host's C library,
/// so it runs the portable bodies by name.
#[kernel]
fn hash_results(out: Out<[u64; 2]>) {
    for (i, slot) in out {
        let mix = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let noise = |salt: u64| mix(mix(mix(2 * i as u64 + salt)));
        macro_rules! hash {
            ($ty:ident $bits:ident: $($method:ident($($y:ident)?) $body:ident),*) => {{
                // Any number at all, or one under 1, 8 or 128 in size.
                let [x, y] = [noise(1), noise(2)].map(|bits| match bits >> 20 & 3 {
                    0 => $ty::from_bits((bits >> (64 - $bits::BITS)) as $bits),
                    size => bits as i64 as $ty / i64::MAX as $ty * [0.0, 1.0, 8.0, 128.0][size as usize],
                });
                let y = if y.is_nan() { $ty::NAN } else { y };
                let is_host = Target::current() == Target::Host;
                let results = [$({
                    $(let $y = y;)?
                    if is_host { portable::$body(x $(, $y)?) } else { x.$method($($y)?) }
                }),*];
                let bits = results.map(|result| if result.is_nan() { 0 } else { result.to_bits().into() });
                bits.into_iter().fold(0, |hash, bits: u64| mix(hash ^ bits))
            }};
        }
        *slot = [
            hash!(f32 u32: exp() expf, exp2() exp2f, exp_m1() expm1f, ln() logf, ln_1p() log1pf,
                log2() log2f, log10() log10f, sin() sinf, cos() cosf, tan() tanf, asin() asinf,
                acos() acosf, atan() atanf, sinh() sinhf, cosh() coshf, tanh() tanhf, cbrt() cbrtf,
                powf(y) powf, hypot(y) hypotf, atan2(y) atan2f),
            hash!(f64 u64: exp() exp, exp2() exp2, exp_m1() expm1, ln() log, ln_1p() log1p,
                log2() log2, log10() log10, sin() sin, cos() cos, tan() tan, asin() asin,
                acos() acos, atan() atan, sinh() sinh, cosh() cosh, tanh() tanh, cbrt() cbrt,
                powf(y) pow, hypot(y) hypot, atan2(y) atan2),
        ];
    }
}

/// A change to these sums changes users' results, and belongs in the changelog.
#[test]
fn every_machine_gives_the_same_bits() -> warpweft::Result<()> {
    const POINTS: usize = 16384;
    let hashes =
        collect(POINTS, |out, stream| hash_results(out).launch(stream, Grid::for_len(POINTS)))?;
    let sums = [0, 1].map(|width| hashes.iter().fold(0, |sum, hash| hash[width].wrapping_add(sum)));
    assert_eq!(sums, [0xebc5_19f9_20cb_ee15, 0x2a7b_554b_26e8_4b7a], "{sums:#x?}");
    Ok(())
}
