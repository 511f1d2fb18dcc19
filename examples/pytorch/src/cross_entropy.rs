use std::array::from_fn;

use warpweft_python::prelude::*;

/// Combines two sums of exponentials. Each is its largest exponent, and the sum with that taken out.
fn merge([first_max, first]: [f32; 2], [second_max, second]: [f32; 2]) -> [f32; 2] {
    let max = first_max.max(second_max);
    [max, first * (first_max - max).exp() + second * (second_max - max).exp()]
}

/// Reads each row once, and rescales its running sum whenever the maximum grows.
#[kernel(fp = "fast")]
fn score<T: Float>(
    logits: View<T, 2>,
    targets: View<i64, 1>,
    losses: BlockRows<f32>,
    log_sums: BlockRows<f32>,
) {
    for (row, (mut loss, mut log_sum)) in (losses, log_sums).zipped() {
        let logits = logits.row(row);
        let (mut max, mut sum) = (f32::MIN, 0.0);
        for at in logits.chunks::<16>() {
            let x = logits.load_or(at, T::from_f32(f32::NEG_INFINITY)).map(T::to_f32);
            let new_max = x.into_iter().fold(max, f32::max);
            sum = sum * (max - new_max).exp() + x.iter().map(|x| (x - new_max).exp()).sum::<f32>();
            max = new_max;
        }
        let [max, sum] = block::reduce([max, sum], merge);
        log_sum.fill(max + sum.ln());
        loss.fill(max + sum.ln() - logits[[targets[[row]] as usize]].to_f32());
    }
}

/// The loss of each row's softmax against its target, and the logarithm of the row's sum of exponentials.
#[function(T = [f32, bf16])]
pub fn cross_entropy<T: Float>(
    caller: &Caller,
    logits: Tensor<T, 2>,
    targets: Tensor<i64, 1>,
) -> Result<(TensorMut<f32, 1>, TensorMut<f32, 1>)> {
    let [height, _] = logits.shape();
    targets.require_shape([height])?;
    let (mut losses, mut log_sums) = (caller.empty([height])?, caller.empty([height])?);
    score(logits, targets, losses.as_slice_mut()?.as_2d(1)?, log_sums.as_slice_mut()?.as_2d(1)?)
        .launch(caller, Grid::auto())?;
    Ok((losses, log_sums))
}

#[kernel(fp = "fast", max_threads = 1024)]
fn differentiate<T: Float>(
    grad: View<f32, 1>,
    logits: View<T, 2>,
    targets: View<i64, 1>,
    log_sums: View<f32, 1>,
    logits_grad: BlockChunks<T, 16>,
) {
    for (row, logits_grad) in logits_grad {
        let (grad, target, log_sum) = (grad[[row]], targets[[row]] as usize, log_sums[[row]]);
        for (at, mut logits_grad) in logits_grad {
            let softmax = logits.row(row).load(at).map(|x| (x.to_f32() - log_sum).exp());
            let hits = at.columns().map(|column| f32::from(column == target));
            logits_grad.set(from_fn(|k| T::from_f32(grad * (softmax[k] - hits[k]))));
        }
    }
}

/// The gradient of `cross_entropy`'s losses for `logits`. `log_sums` is its second result.
#[function(T = [f32, bf16])]
pub fn cross_entropy_backward<T: Float>(
    caller: &Caller,
    grad: Tensor<f32, 1>,
    logits: Tensor<T, 2>,
    targets: Tensor<i64, 1>,
    log_sums: Tensor<f32, 1>,
) -> Result<TensorMut<T, 2>> {
    let [height, _] = logits.shape();
    grad.require_shape([height])?;
    targets.require_shape([height])?;
    log_sums.require_shape([height])?;
    let mut logits_grad = caller.empty(logits.shape())?;
    differentiate(grad, logits, targets, log_sums, &mut logits_grad)
        .launch(caller, Grid::auto().with_block(256 * size_of::<T>()))?;
    Ok(logits_grad)
}
