//! Transcendental functions, within the distance from the host's that `docs/rust-support.md` states.
//! With `--nocapture` each test prints the largest that it found.

macro_rules! transcendental {
    ($($ty:ident)*) => {$(
        cases! {
            fn $ty[65536](log, a: $ty, b: $ty) {
                // Rust leaves open whether `powf` and `hypot` can make a number of a signalling NaN.
                let [a, b] = [a, b].map(|x| if x.is_nan() { $ty::NAN } else { x });
                within!(log, 2; a.exp(), a.exp2(), a.exp_m1(), a.ln(), a.log2(), a.log10(), a.ln_1p());
                within!(log, 2; a.sin(), a.cos(), <[$ty; 2]>::from(a.sin_cos()), a.asin(), a.acos(), a.atan());
                within!(log, 4; a.tan(), a.atan2(b), a.cbrt(), a.hypot(b), a.powf(b), a.log(b));
                within!(log, 4; a.sinh(), a.cosh(), a.tanh(), a.asinh(), a.acosh(), a.atanh());
            }
        }
    )*};
}

transcendental!(f32 f64);
