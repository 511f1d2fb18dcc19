//! Algorithms that treat each element by itself.

use warpweft::storage::{Mutable, Storage};
use warpweft::{AsStream, Buffer};

use super::call::Call;
use super::{Closure, Element};
use crate::Result;

/// Calls `f` on each element, which it may change.
pub fn for_each<T: Element>(
    on: &impl AsStream,
    data: &mut Buffer<T, impl Mutable>,
    f: impl Fn(&mut T) + Closure,
) -> Result<()> {
    let mut call = Call::new("for_each", on, data.len());
    let data = call.writes("data", data);
    call.unary("f", move |mut element: T| {
        f(&mut element);
        element
    });
    let gpu = "return cub::DeviceFor::ForEachN(temp, bytes, data, n, [f] __device__ (auto& it) { it = f(it); }, stream);";
    // SAFETY: there are `n` elements.
    unsafe { call.run(gpu, move || data.get_mut().iter_mut().for_each(f)) }
}

/// Sets each element of `output` to `f` of the corresponding element of `input`.
pub fn transform<T: Element, U: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    output: &mut Buffer<U, impl Mutable>,
    f: impl Fn(T) -> U + Closure,
) -> Result<()> {
    let mut call = Call::new("transform", on, input.len());
    call.require_len("an output", output.len(), input.len());
    let (input, output) = (call.reads("in", input), call.writes("out", output));
    call.unary("f", f);
    let gpu = "return cub::DeviceTransform::Transform(temp, bytes, in, out, n, f, stream);";
    // SAFETY: both have `n` elements.
    unsafe {
        call.run(gpu, move || {
            output.get_mut().iter_mut().zip(input.get()).for_each(|(to, &from)| *to = f(from))
        })
    }
}

/// For each needle, finds by binary search the first index in `sorted` whose element is not `less`
/// than it, or the length if there is none.
pub fn lower_bound<T: Element>(
    on: &impl AsStream,
    sorted: &Buffer<T, impl Storage>,
    needles: &Buffer<T, impl Storage>,
    indices: &mut Buffer<usize, impl Mutable>,
    less: impl Fn(T, T) -> bool + Closure,
) -> Result<()> {
    search("lower_bound", on, sorted, needles, indices, less)
}

/// For each needle, finds by binary search the first index in `sorted` whose element it is `less`
/// than, or the length if there is none.
pub fn upper_bound<T: Element>(
    on: &impl AsStream,
    sorted: &Buffer<T, impl Storage>,
    needles: &Buffer<T, impl Storage>,
    indices: &mut Buffer<usize, impl Mutable>,
    less: impl Fn(T, T) -> bool + Closure,
) -> Result<()> {
    search("upper_bound", on, sorted, needles, indices, move |element, needle| {
        !less(needle, element)
    })
}

fn search<T: Element>(
    name: &'static str,
    on: &impl AsStream,
    sorted: &Buffer<T, impl Storage>,
    needles: &Buffer<T, impl Storage>,
    indices: &mut Buffer<usize, impl Mutable>,
    is_before: impl Fn(T, T) -> bool + Closure,
) -> Result<()> {
    let mut call = Call::new(name, on, needles.len());
    call.require_len("indices", indices.len(), needles.len());
    call.value("len", sorted.len());
    let (sorted, needles) = (call.reads("sorted", sorted), call.reads("needles", needles));
    let indices = call.writes("indices", indices);
    call.binary("is_before", is_before);
    let gpu = "return cub::DeviceFor::Bulk(temp, bytes, n, [=] __device__ (decltype(n) i) {
        auto needle = needles[i];
        auto before = [&](auto element) { return is_before(element, needle) ? 0 : 1; };
        indices[i] = cub::LowerBound(thrust::make_transform_iterator(sorted, before), len, 1);
    }, stream);";
    // SAFETY: there are `n` needles and indices. A search stays within `len` whatever the answers.
    unsafe {
        call.run(gpu, move || {
            for (index, &needle) in indices.get_mut().iter_mut().zip(needles.get()) {
                *index = sorted.get().partition_point(|&element| is_before(element, needle));
            }
        })
    }
}
