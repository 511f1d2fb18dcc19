//! Algorithms that combine elements.

use warpweft::__private::{require_running, unwritten};
use warpweft::storage::{Mutable, Storage};
use warpweft::{AsStream, Buffer};

use super::call::Call;
use super::segments::ranges;
use super::{Closure, Element, Segments};
use crate::error::{Result, ensure};

/// Combines `init` and every element, and waits for the result.
///
/// A GPU combines them in another order than the CPU, so `op` should be associative and commutative.
pub fn reduce<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    init: T,
    op: impl Fn(T, T) -> T + Closure,
) -> Result<T> {
    require_running(&on.as_stream(), "reduce")?;
    let mut result = unwritten(&on.as_stream(), 1)?;
    reduce_into(on, input, &mut result, init, op)?;
    Ok(result.to_vec()?[0])
}

/// Like [`reduce`], but writes the result to a buffer of one element and does not wait.
pub fn reduce_into<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    result: &mut Buffer<T, impl Mutable>,
    init: T,
    op: impl Fn(T, T) -> T + Closure,
) -> Result<()> {
    let mut call = Call::new("reduce", on, input.len());
    call.require_len("a result", result.len(), 1);
    let (input, result) = (call.reads("in", input), call.writes("out", result));
    call.value("init", init);
    call.binary("op", op);
    let gpu = "return cub::DeviceReduce::Reduce(temp, bytes, in, out, n, op, init, stream);";
    // SAFETY: there are `n` elements and one result.
    unsafe {
        call.run(gpu, move || result.get_mut()[0] = input.get().iter().copied().fold(init, op))
    }
}

/// Reduces each segment to one element of `output`. An empty segment gives `init`.
pub fn segmented_reduce<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    segments: &Segments,
    output: &mut Buffer<T, impl Mutable>,
    init: T,
    op: impl Fn(T, T) -> T + Closure,
) -> Result<()> {
    let mut call = Call::new("segmented_reduce", on, input.len());
    call.require_len("an output", output.len(), segments.len());
    let offsets = segments.bind(&mut call, input.len());
    let (input, output) = (call.reads("in", input), call.writes("out", output));
    call.value("init", init);
    call.binary("op", op);
    let gpu = "return cub::DeviceSegmentedReduce::Reduce(temp, bytes, in, out, segments, offsets, offsets + 1, op, init, stream);";
    // SAFETY: the segments lie within the input, and each has an output.
    unsafe {
        call.run(gpu, move || {
            for (result, range) in output.get_mut().iter_mut().zip(ranges(offsets.get())) {
                *result = input.get()[range].iter().copied().fold(init, op);
            }
        })
    }
}

/// Sets `output[i]` to the combination of `input[..=i]`. `op` should be associative.
pub fn inclusive_scan<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    output: &mut Buffer<T, impl Mutable>,
    op: impl Fn(T, T) -> T + Closure,
) -> Result<()> {
    let mut call = Call::new("inclusive_scan", on, input.len());
    call.require_len("an output", output.len(), input.len());
    let (input, output) = (call.reads("in", input), call.writes("out", output));
    call.binary("op", op);
    let gpu = "return cub::DeviceScan::InclusiveScan(temp, bytes, in, out, op, n, stream);";
    // SAFETY: both have `n` elements.
    unsafe {
        call.run(gpu, move || {
            let mut sum = None;
            for (to, &next) in output.get_mut().iter_mut().zip(input.get()) {
                *to = *sum.insert(sum.map_or(next, |sum| op(sum, next)));
            }
        })
    }
}

/// Sets `output[i]` to the combination of `init` and `input[..i]`. `op` should be associative.
pub fn exclusive_scan<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    output: &mut Buffer<T, impl Mutable>,
    init: T,
    op: impl Fn(T, T) -> T + Closure,
) -> Result<()> {
    let mut call = Call::new("exclusive_scan", on, input.len());
    call.require_len("an output", output.len(), input.len());
    let (input, output) = (call.reads("in", input), call.writes("out", output));
    call.value("init", init);
    call.binary("op", op);
    let gpu = "return cub::DeviceScan::ExclusiveScan(temp, bytes, in, out, op, init, n, stream);";
    // SAFETY: both have `n` elements.
    unsafe {
        call.run(gpu, move || {
            let (input, output) = (input.get(), output.get_mut());
            for index in 0..output.len() {
                output[index] =
                    index.checked_sub(1).map_or(init, |last| op(output[last], input[last]));
            }
        })
    }
}

/// Sets `counts[i]` to the number of elements for which `bin` returns `i`. Elements whose bin is out of
/// range are not counted. There must be fewer than 2³¹ elements and bins.
pub fn histogram<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    counts: &mut Buffer<u32, impl Mutable>,
    bin: impl Fn(T) -> usize + Closure,
) -> Result<()> {
    let (len, bins) = (input.len(), counts.len());
    ensure!(
        i32::try_from(len.max(bins)).is_ok(),
        "`histogram` takes fewer than 2^31 elements and bins"
    );
    let mut call = Call::new("histogram", on, len);
    let (input, counts) = (call.reads("in", input), call.writes("counts", counts));
    call.value("bins", bins as i32);
    call.unary("bin", move |element| bin(element).min(bins) as i32);
    // CUB gives each block a copy of the bins, and indexes those with an `int`.
    let gpu = "if (n > 0 && bins > 0 && bins <= 4096) {
        auto samples = thrust::make_transform_iterator(in, bin);
        return cub::DeviceHistogram::HistogramEven(temp, bytes, samples, counts, bins + 1, 0, bins, int64_t{n}, stream);
    }
    if (temp && bins > 0) TRY(cudaMemsetAsync(counts, 0, bins * sizeof *counts, stream));
    return cub::DeviceFor::Bulk(temp, bytes, n, [=] __device__ (uint32_t i) {
        if (int at = bin(in[i]); at < bins) atomicAdd(counts + at, 1u);
    }, stream);";
    // SAFETY: there are `n` elements, and only an index below `bins` is counted.
    unsafe {
        call.run(gpu, move || {
            let counts = counts.get_mut();
            counts.fill(0);
            for &element in input.get() {
                counts.get_mut(bin(element)).into_iter().for_each(|count| *count += 1);
            }
        })
    }
}
