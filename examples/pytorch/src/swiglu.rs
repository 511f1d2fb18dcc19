use std::array::from_fn;

use warpweft_python::prelude::*;

/// The elements that a thread takes at a time.
const N: usize = 16;

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

#[kernel(fp = "fast")]
fn gate_rows<T: Float>(gate: View<T, 2>, up: View<T, 2>, y: BlockChunks<T, N>) {
    for (row, y) in y {
        let rows = [gate.row(row), up.row(row)];
        for (at, mut y) in y {
            let [gate, up] = rows.map(|row| row.load(at).map(T::to_f32));
            y.set(from_fn(|k| T::from_f32(gate[k] * sigmoid(gate[k]) * up[k])));
        }
    }
}

/// Returns `silu(gate) * up`.
#[function(T = [f32, bf16])]
pub fn swiglu<T: Float>(
    caller: &Caller,
    gate: Tensor<T, 2>,
    up: Tensor<T, 2>,
) -> Result<TensorMut<T, 2>> {
    up.require_shape(gate.shape())?;
    let mut y = caller.empty(gate.shape())?;
    gate_rows(gate, up, &mut y).launch(caller, Grid::auto().with_block(512))?;
    Ok(y)
}

#[kernel(fp = "fast")]
fn differentiate<T: Float>(
    grad: View<T, 2>,
    gate: View<T, 2>,
    up: View<T, 2>,
    gate_grad: BlockChunks<T, N>,
    up_grad: BlockChunks<T, N>,
) {
    for (row, outputs) in (gate_grad, up_grad).zipped() {
        let rows = [grad.row(row), gate.row(row), up.row(row)];
        for (at, (mut gate_grad, mut up_grad)) in outputs.zipped() {
            let [grad, gate, up] = rows.map(|row| row.load(at).map(T::to_f32));
            let open = gate.map(sigmoid);
            let slope = |k: usize| open[k] * (1.0 + gate[k] * (1.0 - open[k]));
            gate_grad.set(from_fn(|k| T::from_f32(grad[k] * up[k] * slope(k))));
            up_grad.set(from_fn(|k| T::from_f32(grad[k] * gate[k] * open[k])));
        }
    }
}

/// The gradients of `swiglu` for `gate` and for `up`.
#[function(T = [f32, bf16])]
pub fn swiglu_backward<T: Float>(
    caller: &Caller,
    grad: Tensor<T, 2>,
    gate: Tensor<T, 2>,
    up: Tensor<T, 2>,
) -> Result<(TensorMut<T, 2>, TensorMut<T, 2>)> {
    grad.require_shape(gate.shape())?;
    up.require_shape(gate.shape())?;
    let (mut gate_grad, mut up_grad) = (caller.empty(gate.shape())?, caller.empty(gate.shape())?);
    differentiate(grad, gate, up, &mut gate_grad, &mut up_grad)
        .launch(caller, Grid::auto().with_block(384))?;
    Ok((gate_grad, up_grad))
}
