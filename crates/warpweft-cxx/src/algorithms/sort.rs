//! Sorts. All are stable.
//!
//! A key closure is called once for each element, and the keys are sorted together with the data. So
//! CUB sees a consistent order whatever the closure does.

use std::cmp::Ordering;

use warpweft::__private::{require_running, unwritten};
use warpweft::storage::Mutable;
use warpweft::{AsStream, Buffer};

use super::call::Call;
use super::segments::ranges;
use super::{Closure, Element, RadixKey, Segments, SortKey, transform};
use crate::Result;

/// Merge sort, by a key.
pub fn sort_by_key<T: Element, K: SortKey>(
    on: &impl AsStream,
    data: &mut Buffer<T, impl Mutable>,
    key: impl Fn(T) -> K + Closure,
) -> Result<()> {
    let (mut call, mut keys) = (Call::new("sort_by_key", on, data.len()), keys(on, data, key)?);
    let (keys, data) = (call.writes("keys", &mut keys), call.writes("data", data));
    call.binary("less", is_less::<K::Bits>);
    let gpu =
        "return cub::DeviceMergeSort::StableSortPairs(temp, bytes, keys, data, n, less, stream);";
    // SAFETY: both have `n` elements, and the order is that of integers.
    unsafe { call.run(gpu, move || sort_pairs(keys.get_mut(), data.get_mut(), |bits| bits)) }
}

fn is_less<B: Ord>(a: B, b: B) -> bool {
    a < b
}

/// Merge sort, by a comparison. It moves less memory than [`sort_by_key`].
///
/// # Safety
///
/// `less` must be a strict weak order of the elements, and always give the same answer for the same
/// two. `a < b` on floats is not one if there is a NaN. CUB goes out of bounds otherwise.
pub unsafe fn sort_by<T: Element>(
    on: &impl AsStream,
    data: &mut Buffer<T, impl Mutable>,
    less: impl Fn(T, T) -> bool + Closure,
) -> Result<()> {
    let mut call = Call::new("sort_by", on, data.len());
    let data = call.writes("data", data);
    call.binary("less", less);
    let order =
        move |&a: &T, &b: &T| if less(a, b) { Ordering::Less } else { less(b, a).cmp(&false) };
    let gpu = "return cub::DeviceMergeSort::StableSortKeys(temp, bytes, data, n, less, stream);";
    // SAFETY: there are `n` elements, and the caller vouches for the order.
    unsafe { call.run(gpu, move || data.get_mut().sort_by(order)) }
}

/// Radix sort of numbers.
pub fn radix_sort<K: Element + RadixKey>(
    on: &impl AsStream,
    keys: &mut Buffer<K, impl Mutable>,
) -> Result<()> {
    const { assert!(!K::PRIMITIVE.is_empty(), "only plain numbers are sorted without a key") };
    let mut call = Call::new("radix_sort", on, keys.len());
    call.spare::<K>("spare", keys.len())?;
    let keys = call.writes("keys", keys);
    let gpu = "cub::DoubleBuffer k(keys, spare);
    TRY(cub::DeviceRadixSort::SortKeys(temp, bytes, k, n, 0, 8 * sizeof *keys, stream));
    return temp ? settle(k, keys, n, stream) : cudaSuccess;";
    // SAFETY: both buffers have `n` elements.
    unsafe { call.run(gpu, move || keys.get_mut().sort_by_key(|key| key.bits())) }
}

/// Radix sort of numeric keys, which reorders `values` in the same way.
pub fn radix_sort_pairs<K: Element + RadixKey, V: Element>(
    on: &impl AsStream,
    keys: &mut Buffer<K, impl Mutable>,
    values: &mut Buffer<V, impl Mutable>,
) -> Result<()> {
    radix_pairs(on, keys, values, K::bits)
}

/// Radix sort, by a key.
pub fn radix_sort_by_key<T: Element, K: RadixKey>(
    on: &impl AsStream,
    data: &mut Buffer<T, impl Mutable>,
    key: impl Fn(T) -> K + Closure,
) -> Result<()> {
    radix_pairs(on, &mut keys(on, data, key)?, data, |bits| bits)
}

/// Sorts pairs whose key `K` is a number. `bits` gives the CPU the same order that CUB uses.
fn radix_pairs<K: Element, V: Element, B: Ord>(
    on: &impl AsStream,
    keys: &mut Buffer<K, impl Mutable>,
    values: &mut Buffer<V, impl Mutable>,
    bits: impl Fn(K) -> B + Closure,
) -> Result<()> {
    const { assert!(!K::PRIMITIVE.is_empty(), "only plain numbers are sorted without a key") };
    let mut call = Call::new("radix_sort_pairs", on, keys.len());
    call.require_len("values", values.len(), keys.len());
    call.spare::<K>("spare_keys", keys.len())?;
    call.spare::<V>("spare", keys.len())?;
    let (keys, values) = (call.writes("keys", keys), call.writes("data", values));
    let gpu = "cub::DoubleBuffer k(keys, spare_keys);
    cub::DoubleBuffer v(data, spare);
    TRY(cub::DeviceRadixSort::SortPairs(temp, bytes, k, v, n, 0, 8 * sizeof *keys, stream));
    if (temp) TRY(settle(k, keys, n, stream));
    return temp ? settle(v, data, n, stream) : cudaSuccess;";
    // SAFETY: all four buffers have `n` elements.
    unsafe { call.run(gpu, move || sort_pairs(keys.get_mut(), values.get_mut(), bits)) }
}

/// Sorts each segment by itself. With many segments a GPU waits for the stream, so this cannot be
/// captured in a graph.
pub fn segmented_sort_by_key<T: Element, K: RadixKey>(
    on: &impl AsStream,
    data: &mut Buffer<T, impl Mutable>,
    segments: &Segments,
    key: impl Fn(T) -> K + Closure,
) -> Result<()> {
    require_running(&on.as_stream(), "segmented_sort_by_key")?;
    let (mut call, mut keys) =
        (Call::new("segmented_sort_by_key", on, data.len()), keys(on, data, key)?);
    let offsets = segments.bind(&mut call, data.len());
    call.spare::<K::Bits>("spare_keys", data.len())?;
    call.spare::<T>("spare", data.len())?;
    let (keys, data) = (call.writes("keys", &mut keys), call.writes("data", data));
    let gpu = "cub::DoubleBuffer k(keys, spare_keys);
    cub::DoubleBuffer v(data, spare);
    TRY(cub::DeviceSegmentedSort::StableSortPairs(temp, bytes, k, v, n, segments, offsets, offsets + 1, stream));
    return temp ? settle(v, data, n, stream) : cudaSuccess;";
    // SAFETY: all four buffers have `n` elements, which the segments cover exactly.
    unsafe {
        call.run(gpu, move || {
            for range in ranges(offsets.get()) {
                sort_pairs(
                    &mut keys.get_mut()[range.clone()],
                    &mut data.get_mut()[range],
                    |bits| bits,
                );
            }
        })
    }
}

fn keys<T: Element, K: SortKey>(
    on: &impl AsStream,
    data: &Buffer<T, impl Mutable>,
    key: impl Fn(T) -> K + Closure,
) -> Result<Buffer<K::Bits>> {
    let mut keys = unwritten(&on.as_stream(), data.len())?;
    transform(on, data, &mut keys, move |element| key(element).bits()).map(|()| keys)
}

fn sort_pairs<K: Copy, V: Copy, B: Ord>(keys: &mut [K], values: &mut [V], bits: impl Fn(K) -> B) {
    let mut pairs: Vec<_> = keys.iter().copied().zip(values.iter().copied()).collect();
    pairs.sort_by_key(|pair| bits(pair.0));
    for ((key, value), pair) in keys.iter_mut().zip(values).zip(pairs) {
        (*key, *value) = pair;
    }
}
