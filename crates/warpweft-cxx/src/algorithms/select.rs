//! Algorithms that keep some of the elements, in their order.

use warpweft::__private::{require_running, unwritten};
use warpweft::storage::{Mutable, Storage};
use warpweft::{AsStream, Buffer};

use super::call::Call;
use super::{Closure, Element};
use crate::Result;

/// Copies the elements that `keep` accepts to the start of `output`, which is as long as `input`.
/// Waits, and gives their number.
pub fn select<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    output: &mut Buffer<T, impl Mutable>,
    keep: impl Fn(T) -> bool + Closure,
) -> Result<usize> {
    require_running(&on.as_stream(), "select")?;
    let (mut call, mut counted) =
        (Call::new("select", on, input.len()), unwritten(&on.as_stream(), 1)?);
    call.require_len("an output", output.len(), input.len());
    let (input, output) = (call.reads("in", input), call.writes("out", output));
    let count = call.writes("count", &mut counted);
    call.unary("keep", keep);
    let gpu = "return cub::DeviceSelect::If(temp, bytes, in, out, count, n, keep, stream);";
    // SAFETY: each element is tested once, and there is room for all.
    unsafe {
        call.run(gpu, move || {
            count.get_mut()[0] =
                fill(output.get_mut(), input.get().iter().filter(|&&element| keep(element)))
        })
    }?;
    Ok(counted.to_vec()?[0])
}

/// Copies each element to the start of one of three outputs, each as long as `input`: the first if
/// `first` accepts it, else the second if `second` does, else the third. Waits, and gives their numbers.
pub fn partition3<T: Element>(
    on: &impl AsStream,
    input: &Buffer<T, impl Storage>,
    outputs: [&mut Buffer<T, impl Mutable>; 3],
    first: impl Fn(T) -> bool + Closure,
    second: impl Fn(T) -> bool + Closure,
) -> Result<[usize; 3]> {
    require_running(&on.as_stream(), "partition3")?;
    let (len, mut counted) = (input.len(), on.as_stream().zeroed::<usize>(2)?);
    let mut call = Call::new("partition3", on, len);
    outputs.iter().for_each(|output| call.require_len("outputs", output.len(), len));
    let [a, b, c] = outputs;
    let outputs = [call.writes("a", a), call.writes("b", b), call.writes("c", c)];
    let (input, counts) = (call.reads("in", input), call.writes("counts", &mut counted));
    call.unary("first", first);
    call.unary("second", second);
    let gpu = "return cub::DevicePartition::If(temp, bytes, in, a, b, c, counts, n, first, second, stream);";
    // SAFETY: each element is tested once, and each output has room for all.
    unsafe {
        call.run(gpu, move || {
            let mut ends = [0; 3];
            for &element in input.get() {
                let part = if first(element) { 0 } else { 2 - usize::from(second(element)) };
                outputs[part].get_mut()[ends[part]] = element;
                ends[part] += 1;
            }
            counts.get_mut().copy_from_slice(&ends[..2]);
        })
    }?;
    let counts = counted.to_vec()?;
    Ok([counts[0], counts[1], len - counts[0] - counts[1]])
}

/// Copies the first key and value of each run of keys to the start of the outputs, which are as long
/// as the inputs. A key continues a run if it is `equal` to the one before. Waits, and gives the
/// number of runs.
pub fn unique_by_key<K: Element, V: Element>(
    on: &impl AsStream,
    (keys, values): (&Buffer<K, impl Storage>, &Buffer<V, impl Storage>),
    (unique_keys, unique_values): (&mut Buffer<K, impl Mutable>, &mut Buffer<V, impl Mutable>),
    equal: impl Fn(K, K) -> bool + Closure,
) -> Result<usize> {
    require_running(&on.as_stream(), "unique_by_key")?;
    let (mut call, mut counted) =
        (Call::new("unique_by_key", on, keys.len()), on.as_stream().zeroed(1)?);
    call.require_len("values", values.len(), keys.len());
    call.require_len("outputs", unique_keys.len(), keys.len());
    call.require_len("outputs", unique_values.len(), keys.len());
    let (keys, values) = (call.reads("keys", keys), call.reads("items", values));
    let (unique_keys, unique_values) =
        (call.writes("keys_out", unique_keys), call.writes("items_out", unique_values));
    let count = call.writes("count", &mut counted);
    call.binary("equal", equal);
    let gpu = "return cub::DeviceSelect::UniqueByKey(temp, bytes, keys, items, keys_out, items_out, count, n, equal, stream);";
    // SAFETY: each pair of neighbours is tested once, and there is room for all.
    unsafe {
        call.run(gpu, move || {
            let keys = keys.get();
            let starts: Vec<_> =
                (0..keys.len()).filter(|&at| at == 0 || !equal(keys[at - 1], keys[at])).collect();
            fill(unique_keys.get_mut(), starts.iter().map(|&at| &keys[at]));
            count.get_mut()[0] =
                fill(unique_values.get_mut(), starts.iter().map(|&at| &values.get()[at]));
        })
    }?;
    Ok(counted.to_vec()?[0])
}

/// Copies elements to the start of `output`, and counts them.
fn fill<'a, T: Element>(output: &mut [T], elements: impl Iterator<Item = &'a T>) -> usize {
    output.iter_mut().zip(elements).map(|(to, from)| *to = *from).count()
}
