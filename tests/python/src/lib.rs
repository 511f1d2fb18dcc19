//! Python functions of every kind, for the tests beside them.

#![forbid(unsafe_code)]

use std::sync::Mutex;
use std::time::Duration;

use warpweft::{Buffer, Stream};
use warpweft_python::prelude::*;
use warpweft_python::{Bool, Complex, Element};

#[kernel]
fn add_scaled<T: Float>(a: f32, x: View<T, 2>, y: OutView<T, 2>) {
    for (index, y) in y {
        *y = T::from_f32(y.to_f32() + a * x[index].to_f32());
    }
}

/// Adds `a * x` to `y`.
#[function(T = [f32, f16, bf16])]
fn axpy<T: Float>(caller: &Caller, a: f32, x: Tensor<T, 2>, y: TensorMut<T, 2>) -> Result<()> {
    x.require_shape(y.shape())?;
    Ok(add_scaled(a, x, y).launch(caller, Grid::auto())?)
}

#[function(T = [f32, f16, bf16])]
fn scale<T: Float>(
    caller: &Caller,
    x: Tensor<T, 2>,
    #[default = 2.0] by: f32,
) -> Result<TensorMut<T, 2>> {
    let mut y = caller.zeros(x.shape())?;
    add_scaled(by, x, &mut y).launch(caller, Grid::auto())?;
    Ok(y)
}

#[function(T = [f64, u8, Bool, Complex<f32>], N = [1, 3])]
fn copy<T: Element, const N: usize>(caller: &Caller, x: Tensor<T, N>) -> Result<TensorMut<T, N>> {
    let mut y = caller.empty(x.shape())?;
    y.par_iter_mut().zip(&x).for_each(|(y, x)| *y = *x)?;
    Ok(y)
}

#[kernel]
fn look_up(table: View<f32, 1>, indices: &[i32], out: Out<f32>) {
    for (i, out) in out {
        *out = table[[indices[i] as usize]]; // The tests look for this line.
    }
}

#[function]
fn take(
    caller: &Caller,
    table: Tensor<f32, 1>,
    indices: Tensor<i32, 1>,
) -> Result<TensorMut<f32, 1>> {
    let mut out = caller.empty(indices.shape())?;
    look_up(table, &indices, &mut out).launch(caller, Grid::auto())?;
    Ok(out)
}

/// Does what `take` does, on a stream that outlives the call.
#[function]
fn take_aside(
    caller: &Caller,
    table: Tensor<f32, 1>,
    indices: Tensor<i32, 1>,
) -> Result<TensorMut<f32, 1>> {
    static STREAMS: Mutex<Vec<Stream>> = Mutex::new(Vec::new());
    let (mut out, stream) = (caller.empty(indices.shape())?, caller.device().stream()?);
    look_up(table, &indices, &mut out).launch(&stream, Grid::auto())?;
    STREAMS.lock().unwrap().push(stream);
    Ok(out)
}

#[kernel]
fn add_bias(top: f32, bias: View<f32, 1>, y: OutView<f32, 1>) {
    for (index, y) in y {
        *y += top + bias.get(index).unwrap_or(&0.0);
    }
}

/// Adds `bias` and the top bit of `seed` to each tensor that is written.
#[function]
fn shift(
    y: TensorMut<f32, 1>,
    seed: u64,
    bias: Option<Tensor<f32, 1>>,
    also: Option<TensorMut<f32, 1>>,
) -> Result<()> {
    for mut y in [Some(y), also].into_iter().flatten() {
        let device = y.device().clone();
        add_bias((seed >> 63) as f32, &bias, &mut y).launch(&device, Grid::auto())?;
    }
    Ok(())
}

/// Waits for its result.
#[function]
fn sum(x: Tensor<f32, 1>, mask: Option<Tensor<Bool, 1>>) -> Result<f32> {
    let Some(mask) = mask else { return Ok(x.par_iter().sum()?) };
    Ok(x.par_iter().zip(&mask).map(|(x, mask)| if mask.get() { *x } else { 0.0 }).sum()?)
}

#[function]
fn sum_taken(caller: &Caller, table: Tensor<f32, 1>, indices: Tensor<i32, 1>) -> Result<f32> {
    sum(take(caller, table, indices)?.view(), None)
}

/// Leaves its result on the device, and needs scratch memory.
#[function]
fn total(caller: &Caller, x: Tensor<f32, 1>) -> Result<TensorMut<f32, 0>> {
    let mut total = caller.empty([])?;
    x.par_iter().on(caller).sum_into(&mut total.as_slice_mut()?)?;
    Ok(total)
}

/// Passes `x` through a buffer of the runtime's own that must start as zeros, on a second stream if `is_forked`.
#[function]
fn detour(
    caller: &Caller,
    x: Tensor<f32, 2>,
    #[default = false] is_forked: bool,
) -> Result<TensorMut<f32, 2>> {
    let other = if is_forked { caller.device().stream()? } else { caller.stream().clone() };
    let mut between = caller.device().zeroed(x.len())?.into_array(x.shape())?;
    let mut y = caller.zeros(x.shape())?;
    add_scaled(1.0, x, &mut between).launch(&other, Grid::auto())?;
    add_scaled(1.0, &between, &mut y).launch(&other, Grid::auto())?;
    Ok(y)
}

/// Returns `x` and `2 * x`. It makes a temporary tensor first, and then its results in the other order.
#[function]
fn pair(caller: &Caller, x: Tensor<f32, 2>) -> Result<(TensorMut<f32, 2>, TensorMut<f32, 2>)> {
    let temporary = scale(caller, x, 4.0)?;
    let mut second = caller.zeros(temporary.shape())?;
    let mut first = caller.zeros(temporary.shape())?;
    add_scaled(0.5, &temporary, &mut second).launch(caller, Grid::auto())?;
    add_scaled(0.25, &temporary, &mut first).launch(caller, Grid::auto())?;
    Ok((first, second))
}

/// Returns `len` copies of a number that depends on each plain argument.
#[function]
fn filled(
    caller: &Caller,
    like: Option<Tensor<f32, 1>>,
    len: usize,
    #[default = [1, -2]] terms: Vec<i16>,
    #[default = "é\"\n"] text: &str,
    lambda: Option<f64>,
) -> Result<TensorMut<f32, 1>> {
    let sum =
        f32::from(terms.iter().sum::<i16>()) + text.len() as f32 + lambda.unwrap_or(0.0) as f32;
    let mut out = caller.empty([len])?;
    out.as_slice_mut()?.fill(sum + like.map_or(0.0, |like| like.len() as f32))?;
    Ok(out)
}

#[function]
fn echo(flag: bool, size: [u64; 2], text: String) -> (bool, Vec<u64>, Option<String>) {
    (flag, size.into(), Some(text).filter(|text| !text.is_empty()))
}

#[function]
fn fail(caller: &Caller, how: &str, x: TensorMut<f32, 1>) -> Result<TensorMut<f32, 1>> {
    static KEPT: Mutex<Option<Stream>> = Mutex::new(None);
    match how {
        "ensure" => ensure!(x.is_empty(), "`x` has {} elements", x.len()),
        "panic" => panic!("on the host"),
        "parse" => _ = "x".parse::<u8>()?,
        "huge" => _ = caller.empty::<f32, 1>([usize::MAX])?,
        "graph" => {
            let mut x = x;
            _ = caller.device().capture(|stream| stream.fill(&mut x.as_slice_mut()?, 1.0))?;
            return caller.empty([0]);
        }
        "keep" => *KEPT.lock().unwrap() = Some(caller.stream().clone()),
        "kept" => {
            let kept = KEPT.lock().unwrap().take().unwrap();
            std::thread::spawn(move || kept.zeroed(1).map(|_: Buffer<u8>| ())).join().unwrap()?;
        }
        _ => return Ok(x),
    }
    caller.empty([0])
}

#[kernel]
fn spin(milliseconds: u64) {
    let start = warpweft::clock::nanoseconds();
    while warpweft::clock::nanoseconds().wrapping_sub(start)
        < milliseconds.saturating_mul(1_000_000)
    {}
}

/// Keeps the device of `x` busy, and waits for it if `waits`.
#[function]
fn stall(x: Tensor<f32, 1>, milliseconds: u64, #[default = false] waits: bool) -> Result<()> {
    if !x.device().is_gpu() {
        std::thread::sleep(Duration::from_millis(milliseconds));
        return Ok(());
    }
    spin(milliseconds).launch(x.device(), Grid::new(1, 1))?;
    Ok(if waits { x.device().default_stream().synchronize() } else { Ok(()) }?)
}

module! {
    /// Functions for tests.
    test_ops: axpy, scale, copy, take, take_aside, shift, sum, sum_taken, total, detour, pair, filled, echo, fail, stall
}
