use std::array::from_fn;

use crate::N;
use warpweft_python::prelude::*;

/// Each block takes many rows, and leaves its share of the weight's gradient in its row of `shares`.
#[kernel(fp = "fast", max_threads = 1024)]
fn differentiate<T: Float>(
    grad: View<T, 2>,
    x: View<T, 2>,
    weight: View<T, 1>,
    eps: f32,
    sums: DynamicShared<f32>,
    mut x_grad: BlockChunks<T, N>,
    shares: BlockChunks<f32, N>,
) {
    let (width, chunks) = (x_grad.width() as f32, x_grad.width().div_ceil(N));
    // Neighbouring threads use neighbouring words, and so different banks.
    let sums = |i: usize| -> [_; N] { from_fn(|k| &sums[k * chunks + i]) };
    for (_, share) in shares {
        share.chunks().flat_map(sums).for_each(|sum| sum.set(0.0));
        for (row, x_grad) in &mut x_grad {
            let rows = [grad.row(row), x.row(row), weight];
            let load = |i| rows.map(|row| row.chunk::<N>(i).map(T::to_f32));
            let (mut squares, mut products) = (0.0, 0.0);
            for [grad, x, weight] in x_grad.chunks().map(load) {
                for k in 0..N {
                    squares += x[k] * x[k];
                    products += grad[k] * weight[k] * x[k];
                }
            }
            let [squares, products] =
                block::reduce([squares, products], |a, b| [a[0] + b[0], a[1] + b[1]]);
            let scale = (squares / width + eps).sqrt().recip();
            let pull = products / width * scale * scale;
            for (i, mut x_grad) in x_grad {
                let [grad, x, weight] = load(i);
                x_grad.set(from_fn(|k| T::from_f32((grad[k] * weight[k] - x[k] * pull) * scale)));
                for (k, sum) in sums(i).into_iter().enumerate() {
                    sum.set(sum.get() + grad[k] * x[k] * scale);
                }
            }
        }
        for (i, mut share) in share {
            share.set(sums(i).map(DeviceCell::get));
        }
    }
}

/// Each block adds up eight columns.
#[kernel(threads = 128)]
fn add_shares<T: Float>(shares: View<f32, 2>, total: &[DeviceCell<T>]) {
    let mut sums = [0.0; 8];
    for row in (thread::rank() as usize..shares.shape()[0]).step_by(128) {
        let share = shares.row(row).chunk::<8>(block::rank());
        sums = from_fn(|k| sums[k] + share[k]);
    }
    let sums: [f32; 8] = block::reduce(sums, |a, b| from_fn(|k| a[k] + b[k]));
    if thread::rank() == 0 {
        for (total, sum) in total[8 * block::rank()..].iter().zip(sums) {
            total.set(T::from_f32(sum));
        }
    }
}

/// The gradients of `rms_norm` for `x` and for `weight`.
#[function(T = [f32, bf16, f16])]
pub fn rms_norm_backward<T: Float>(
    caller: &Caller,
    grad: Tensor<T, 2>,
    x: Tensor<T, 2>,
    weight: Tensor<T, 1>,
    #[default = 1e-6] eps: f32,
) -> Result<(TensorMut<T, 2>, TensorMut<T, 1>)> {
    let [height, width] = x.shape();
    grad.require_shape(x.shape())?;
    weight.require_shape([width])?;
    let (mut x_grad, mut weight_grad) = (caller.empty(x.shape())?, caller.empty([width])?);
    let blocks = height.clamp(1, crate::knob("WAVES", 2) * caller.device().properties().multiprocessors as usize);
    let mut shares = caller.empty([blocks, width])?;
    differentiate(grad, x, weight, eps, width.next_multiple_of(N), &mut x_grad, &mut shares)
        .launch(caller, Grid::new(blocks, crate::knob("THREADS", 512)))?;
    add_shares(&shares, &mut weight_grad).launch(caller, Grid::new(width.div_ceil(8), 128))?;
    Ok((x_grad, weight_grad))
}
