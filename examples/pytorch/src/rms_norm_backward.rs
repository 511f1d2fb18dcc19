use std::array::from_fn;

use warpweft::{Chunk, cache};
use warpweft_python::prelude::*;

const MAX_THREADS: usize = 512;

/// A block has a thread for each chunk of a row, so a row stays in registers. The block takes many rows, and leaves its
/// share of the weight's gradient in its row of `shares`.
#[kernel(fp = "fast", max_threads = MAX_THREADS, min_blocks = 1)]
fn differentiate<T: Float, const N: usize>(
    grad: View<T, 2>,
    x: View<T, 2>,
    weight: View<T, 1>,
    eps: f32,
    x_grad: BlockChunks<T, N>,
    shares: &[DeviceCell<f32>],
) {
    let (width, Some(at)) = (weight.len(), weight.chunks::<N>().next()) else { return };
    let mut sums = [0.0; N];
    for (row, mut x_grad) in x_grad {
        // Each thread asks for a cache line of the block's next row.
        let next = [row + grid::block_count(), at.index() * 128 / size_of::<T>()];
        [grad, x].iter().filter_map(|matrix| matrix.get(next)).for_each(cache::prefetch);

        let chunks = [grad.row(row), x.row(row), weight].map(|row| row.load(at));
        let [grad, x, weight] = chunks.map(|chunk| chunk.map(T::to_f32));
        let weighted: [f32; N] = from_fn(|k| grad[k] * weight[k]);
        let dot = |with: [f32; N]| (0..N).map(|k| with[k] * x[k]).sum::<f32>();
        let [squares, products] =
            block::reduce([dot(x), dot(weighted)], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let scale = (squares / width as f32 + eps).sqrt().recip();
        let pull = products / width as f32 * scale * scale;
        if let Some((_, mut x_grad)) = x_grad.iter_mut().next() {
            x_grad.set(from_fn(|k| T::from_f32((weighted[k] - x[k] * pull) * scale)));
        }
        sums = from_fn(|k| sums[k] + grad[k] * x[k] * scale);
    }
    let share = &shares[block::rank() * width..][..width];
    for (column, sum) in at.columns().into_iter().zip(sums) {
        share.get(column).inspect(|share| share.set(sum));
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

/// The gradients of `rms_norm` for `x` and for `weight`. A row can have up to 32,768 elements.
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
    ensure!(width <= 64 * MAX_THREADS, "`x` has rows of {width} elements, which is too many");

    let (mut x_grad, mut weight_grad) = (caller.empty(x.shape())?, caller.empty([width])?);
    let is_short = width <= 16 * MAX_THREADS;
    let threads =
        if is_short { Chunk::<T, 16>::count(width) } else { Chunk::<T, 64>::count(width) };
    // A multiprocessor has the registers for `MAX_THREADS` of these threads.
    let resident =
        MAX_THREADS / threads.max(1) * caller.device().properties().multiprocessors as usize;
    let blocks = height.clamp(1, resident);
    let mut shares = caller.empty([blocks, width])?;
    match is_short {
        true => differentiate::<T, 16>(grad, x, weight, eps, &mut x_grad, &mut shares),
        false => differentiate::<T, 64>(grad, x, weight, eps, &mut x_grad, &mut shares),
    }
    .launch(caller, Grid::new(blocks, threads))?;
    add_shares(&shares, &mut weight_grad)
        .launch(caller, Grid::new(width.div_ceil(32), [32, 32]))?;
    Ok((x_grad, weight_grad))
}
