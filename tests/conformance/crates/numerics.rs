//! Vectors, matrices and other kinds of number.

use glam::{DVec3, Mat4, Quat, Vec3A, Vec4};
use half::{bf16, f16};
use nalgebra::{DMatrix, Matrix3, Vector3};
use num_complex::Complex64;
use wide::{f32x8, f64x2, i16x8, i32x4, u8x16, u32x4};

/// Numbers of a size that keeps a matrix's results from all being NaN.
fn moderate<const N: usize>(values: [i16; N]) -> [f32; N] {
    values.map(|x| f32::from(x) / 77.0)
}

cases! {
    fn glam[512](log, matrix: [i16; 16], a: [f32; 4], b: [i16; 4]) {
        let (matrix, a, b) = (Mat4::from_cols_array(&moderate(matrix)), Vec4::from(a), Vec4::from(moderate(b)));
        let (turn, point) = (Quat::from_vec4(b.normalize_or(Vec4::W)), Vec3A::from_vec4(a));
        exact!(log;
            (matrix * matrix).to_cols_array(), matrix.inverse().to_cols_array(), (matrix * b).to_array(),
            matrix.determinant(), a.dot(b), a.length(), a.floor().to_array(), a.round().to_array(),
            a.min(b).to_array(), (turn * point).to_array(), point.cross(Vec3A::ONE).to_array(),
            DVec3::from(point.as_dvec3().to_array()).normalize_or_zero().to_array(),
        );
        same!(log; a.cmplt(b).bitmask(), a.is_nan(), a.as_ivec4());
    }

    fn nalgebra[128](log, values: [i16; 9], vector: [i16; 3]) {
        let values = moderate(values).map(f64::from);
        let (matrix, vector) = (Matrix3::from_row_slice(&values), Vector3::from(moderate(vector).map(f64::from)));
        let solution = matrix.lu().solve(&vector).unwrap_or_default();
        exact!(log;
            (matrix * matrix.transpose()).data.0, matrix.try_inverse().unwrap_or_default().data.0,
            solution.data.0, matrix.qr().r().data.0, vector.norm(),
        );
        // At this size it calls `matrixmultiply`, which fuses on some processors. Small integers are exact.
        let large = DMatrix::from_fn(7, 7, |row, column| values[(row + 2 * column) % 9].round());
        exact!(log; (&large * &large).trace() + 0.0);
    }

    fn num_complex[1024](log, a: [f64; 2], b: [f64; 2]) {
        let (a, b, parts) = (Complex64::new(a[0], a[1]), Complex64::new(b[0], b[1]), |z: Complex64| [z.re, z.im]);
        exact!(log; parts(a * b), parts(a / b), parts(a.powi(3)), a.norm_sqr());
        if !a.is_nan() {
            within!(log, 4; a.norm(), a.arg());
        }
    }

    fn half[4096](log, x: f32, y: f64, bits: [u16; 2]) {
        let ([a, b], [c, d]) = (bits.map(f16::from_bits), bits.map(bf16::from_bits));
        // From `f64` the crate rounds twice where the processor has F16C, and once where not.
        exact!(log; f16::from_f32(x).to_f32(), bf16::from_f32(x).to_f32(), bf16::from_f64(y).to_f64());
        exact!(log; (a * b + a).to_f32(), (c / d).to_f32(), a.to_f64());
        same!(log; a.partial_cmp(&b));
    }

    fn libm[4096](log, a: f64, b: f64, c: f32) {
        exact!(log;
            libm::sin(a), libm::exp(a), libm::log(a), libm::pow(a, b), libm::erf(a), libm::cbrt(a),
            libm::sqrt(a), libm::fma(a, b, a), libm::fmod(a, b), libm::rint(a), libm::tanf(c),
            libm::sqrtf(c), libm::fmaf(c, c, 0.1), libm::lgammaf(c),
        );
    }

    fn wide[1024](log, a: [f32; 8], b: [f64; 2], c: [i16; 8], d: [u8; 16], e: [i32; 4]) {
        let (a, b, c, d, e) = (f32x8::from(a), f64x2::from(b), i16x8::from(c), u8x16::from(d), i32x4::from(e));
        exact!(log;
            (a * a - a).to_array(), a.sqrt().to_array(), a.round().to_array(), a.floor().to_array(),
            a.max(f32x8::ONE).to_array(), a.exp().to_array(), b.ln().to_array(), b.reduce_add(),
        );
        same!(log;
            a.round_int().to_array(), a.simd_lt(f32x8::ONE).to_bitmask(), c.saturating_add(c).to_array(),
            (c >> 3u32).to_array(), d.saturating_sub(u8x16::splat(9)).to_array(), (e * e).to_array(),
            e.abs().to_array(), (u32x4::from(e.to_array().map(i32::cast_unsigned)) << 5u32).to_array(),
        );
    }
}
