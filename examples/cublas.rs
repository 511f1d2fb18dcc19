//! One layer of a neural network: cuBLAS multiplies, and a Rust kernel applies the activation, on the
//! same buffer and the same stream. It needs a GPU and `libcublas`.

use std::error::Error;

use cudarc::cublas::result as blas;
use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use warpweft::prelude::*;

const N: usize = 128;

#[kernel]
fn bias_and_relu(bias: f32, values: Out<f32>) {
    for (_, value) in values {
        *value = (*value + bias).max(0.0);
    }
}

/// Queues `c = a * b`, for square matrices in column-major order.
fn multiply(
    stream: &Stream,
    a: &Buffer<f32>,
    b: &Buffer<f32>,
    c: &mut Buffer<f32>,
) -> Result<(), Box<dyn Error>> {
    assert_eq!([a.len(), b.len(), c.len()], [N * N; 3]);
    let n = N as i32;
    // SAFETY: cuBLAS works on this stream, and stays within the three buffers that are named.
    unsafe {
        stream.with_raw(|work| {
            let (a, b, c) = (work.reads(a)?, work.reads(b)?, work.writes(c)?);
            // A real program keeps its handle, since making and destroying one is slow.
            let handle = blas::create_handle()?;
            blas::set_stream(handle, work.stream().cast())?;
            blas::sgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &1.0, a, n, b, n, &0.0, c, n)?;
            Ok(blas::destroy_handle(handle)?)
        })?
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let stream = Device::cuda(0)?.stream()?;
    let matrix =
        |period: usize| -> Vec<f32> { (0..N * N).map(|i| (i % period) as f32 - 2.0).collect() };
    let (weights, inputs) = (matrix(5), matrix(7));

    let mut layer = stream.zeroed(N * N)?;
    multiply(&stream, &stream.upload(&weights)?, &stream.upload(&inputs)?, &mut layer)?;
    bias_and_relu(0.5, &mut layer).launch(&stream, Grid::for_len(N * N))?;

    for (i, value) in layer.to_vec()?.into_iter().enumerate() {
        let product: f32 = (0..N).map(|k| weights[k * N + i % N] * inputs[i / N * N + k]).sum();
        assert_eq!(value, (product + 0.5).max(0.0));
    }
    println!("cuBLAS and the kernel agree with the host on {} values", N * N);
    Ok(())
}
