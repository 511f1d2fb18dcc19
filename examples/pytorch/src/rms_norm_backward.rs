use std::array::from_fn;

use crate::N;
use warpweft::Chunk;
use warpweft_python::prelude::*;

/// Each block takes many rows, and leaves its share of the weight's gradient in its row of `shares`.
#[kernel(fp = "fast", max_threads = 512)]
fn differentiate<T: Float>(
    grad: View<T, 2>,
    x: View<T, 2>,
    weight: View<T, 1>,
    eps: f32,
    sums: DynamicShared<f32>,
    x_grad: BlockChunks<T, N>,
    shares: &[DeviceCell<f32>],
) {
    let width = x_grad.width();
    // A chunk has its own sums. Those of a warp are interleaved, and so lie in different banks.
    let sums = |at: Chunk<T, N>| -> [_; N] {
        let tile = &sums.as_chunks::<32>().0.as_chunks::<N>().0[at.index() / 32];
        from_fn(|k| &tile[k][at.index() % 32])
    };
    weight.chunks().for_each(|at| sums(at).iter().for_each(|sum| sum.set(0.0)));
    for (row, x_grad) in x_grad {
        let rows = [grad.row(row), x.row(row), weight];
        let load = |at| rows.map(|row| row.load(at));
        let (mut squares, mut products) = (0.0, 0.0);
        for [grad, x, weight] in x_grad.chunks().map(load) {
            for k in 0..N {
                squares += x[k].to_f32() * x[k].to_f32();
                products += grad[k].to_f32() * weight[k].to_f32() * x[k].to_f32();
            }
        }
        let [squares, products] = block::reduce([squares, products], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let scale = (squares / width as f32 + eps).sqrt().recip();
        let pull = products / width as f32 * scale * scale;
        for (at, mut x_grad) in x_grad {
            let [grad, x, weight] = load(at).map(|chunk| chunk.map(T::to_f32));
            x_grad.set(from_fn(|k| T::from_f32((grad[k] * weight[k] - x[k] * pull) * scale)));
            for (k, sum) in sums(at).into_iter().enumerate() {
                sum.set(sum.get() + grad[k] * x[k] * scale);
            }
        }
    }
    let share = &shares[block::rank() * width..][..width];
    for at in weight.chunks() {
        for (column, sum) in at.columns().into_iter().zip(sums(at)) {
            share.get(column).inspect(|share| share.set(sum.get()));
        }
    }
}

/// Each block adds up 32 columns, with a warp for every 32nd row.
#[kernel(threads = [32, 32])]
fn add_shares<T: Float>(shares: View<f32, 2>, total: &[DeviceCell<T>]) {
    let (sums, [height, width]) = (shared!([[f32; 33]; 32]), shares.shape());
    let (lane, warp) = (thread::index().x as usize, thread::index().y as usize);
    let column = (32 * block::rank() + lane).min(width - 1);
    sums[lane][warp].set((warp..height).step_by(32).map(|row| shares[[row, column]]).sum());
    block::sync();
    let sum = warp::reduce(sums[warp][lane].get(), |a, b| a + b);
    if let (0, Some(total)) = (lane, total.get(32 * block::rank() + warp)) {
        total.set(T::from_f32(sum));
    }
}

/// The gradients of `rms_norm` for `x` and for `weight`.
#[function(T = [f32, bf16])]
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
    let blocks = height.clamp(1, crate::knob("WAVES", 4) * caller.device().properties().multiprocessors as usize);
    let mut shares = caller.empty([blocks, width])?;
    differentiate(grad, x, weight, eps, N * Chunk::<T, N>::count(width), &mut x_grad, &mut shares)
        .launch(caller, Grid::new(blocks, crate::knob("THREADS", 256)))?;
    add_shares(&shares, &mut weight_grad).launch(caller, Grid::new(width.div_ceil(32), [32, 32]))?;
    Ok((x_grad, weight_grad))
}
