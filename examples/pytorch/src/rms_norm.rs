use warpweft_python::prelude::*;

#[kernel(fp = "fast")]
fn normalise<T: Float>(x: View<T, 2>, weight: View<T, 1>, eps: f32, y: BlockChunks<T, 16>) {
    for (row, y) in y {
        let x = |at| x.row(row).load(at).map(T::to_f32);
        let sum = y.chunks().map(|at| x(at).iter().map(|x| x * x).sum::<f32>()).sum();
        let rms = (block::reduce(sum, |a: f32, b| a + b) / y.width() as f32 + eps).sqrt();
        for (at, mut y) in y {
            let (x, weight) = (x(at), weight.load(at).map(T::to_f32));
            y.set(std::array::from_fn(|k| T::from_f32(x[k] / rms * weight[k])));
        }
    }
}

/// Divides each row of `x` by its root mean square, and multiplies it by `weight`.
#[function(T = [f32, bf16])]
pub fn rms_norm<T: Float>(
    caller: &Caller,
    x: Tensor<T, 2>,
    weight: Tensor<T, 1>,
    #[default = 1e-6] eps: f32,
) -> Result<TensorMut<T, 2>> {
    weight.require_shape([x.shape()[1]])?;
    let (mut y, grid) = (caller.empty(x.shape())?, Grid::auto().with_block(64 * size_of::<T>()));
    normalise(x, weight, eps, &mut y).launch(caller, grid)?;
    Ok(y)
}
