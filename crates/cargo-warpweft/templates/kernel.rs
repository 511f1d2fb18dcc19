use warpweft::prelude::*;

/// Runs on the GPU. Each thread gets its own elements of `y`.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: Out<f32>) {
    for (i, y) in y {
        *y += a * x[i];
    }
}
