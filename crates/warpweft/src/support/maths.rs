//! The inexact functions under their C names, for builds without NVIDIA's libdevice.

macro_rules! from_libm {
    ($params:tt: $($double:ident $single:ident),*) => {$(
        from_libm!($double $params f64);
        from_libm!($single $params f32);
    )*};
    ($name:ident ($($param:ident),*) $ty:ty) => {
        #[inline(never)]
        pub fn $name($($param: $ty),*) -> $ty {
            libm::$name($($param),*)
        }
    };
}

from_libm!((x): acos acosf, acosh acoshf, asin asinf, asinh asinhf, atan atanf, atanh atanhf);
from_libm!((x): cos cosf, cosh coshf, sin sinf, sinh sinhf, tan tanf, tanh tanhf);
from_libm!((x): exp expf, exp10 exp10f, exp2 exp2f, expm1 expm1f);
from_libm!((x): log logf, log10 log10f, log1p log1pf, log2 log2f);
from_libm!((x): cbrt cbrtf, erf erff, erfc erfcf, tgamma tgammaf);
from_libm!((x, y): atan2 atan2f, hypot hypotf, pow powf);
