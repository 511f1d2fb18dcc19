//! Makes the buffers that the waiting ends return.

use std::ops::ControlFlow;

use super::algorithms::expand::Counted;
use super::algorithms::{each, segments, select};
use super::plumbing::scratch::Scratch;
use super::plumbing::sink::Sink;
use super::plumbing::{Yields, chain_over_base, indexed, parts};
use super::{DeviceItem, DeviceIterator, Queued};
use crate::error::Result;
use crate::{Buffer, Stream};

/// A result keeps its buffer's spare room unless that is more than this many times its own size, and more than [`SLACK`]
/// bytes. Otherwise it is copied to a buffer that fits.
const WASTE: usize = 3;
const SLACK: usize = 64 << 10;

/// New memory for a chain's items: one buffer's, or two for the halves of pairs.
pub trait Store<T>: Sized {
    /// The finished buffers.
    type Buffers;

    fn new(stream: &Stream, len: usize) -> Result<Self>;

    fn sink(&mut self) -> impl Sink<T>;

    /// The first items of each part, of which there are as many as it says, in a store of their own.
    fn join(stream: &Stream, parts: Vec<(Self, usize)>) -> Result<Self>;

    /// Waits for the store's work, and returns any failure of it.
    ///
    /// # Safety
    ///
    /// That work writes every item.
    unsafe fn finish(self) -> Result<Self::Buffers>;
}

impl<T: DeviceItem> Store<T> for Scratch<T> {
    type Buffers = Buffer<T>;

    fn new(stream: &Stream, len: usize) -> Result<Self> {
        Scratch::uninitialised(stream, len)
    }

    fn sink(&mut self) -> impl Sink<T> {
        self.exclusive()
    }

    fn join(stream: &Stream, mut parts: Vec<(Self, usize)>) -> Result<Self> {
        if let [(only, len)] = &mut parts[..]
            && only.region().bytes() <= (*len * size_of::<T>()).saturating_mul(WASTE + 1).max(SLACK)
        {
            only.truncate(*len);
            return Ok(parts.remove(0).0);
        }
        let (whole, mut start) = (Self::new(stream, parts.iter().map(|(_, len)| len).sum())?, 0);
        for (part, len) in parts {
            let bytes = len * size_of::<T>();
            // SAFETY: both hold `T`s.
            unsafe {
                whole.region().part(start, bytes).copy_from(stream, &part.region().part(0, bytes))
            }?;
            start += bytes;
        }
        Ok(whole)
    }

    unsafe fn finish(self) -> Result<Buffer<T>> {
        // SAFETY: the caller's contract.
        unsafe { Scratch::finish(self) }
    }
}

impl<A, B, First: Store<A>, Second: Store<B>> Store<(A, B)> for (First, Second) {
    type Buffers = (First::Buffers, Second::Buffers);

    fn new(stream: &Stream, len: usize) -> Result<Self> {
        Ok((First::new(stream, len)?, Second::new(stream, len)?))
    }

    fn sink(&mut self) -> impl Sink<(A, B)> {
        (self.0.sink(), self.1.sink())
    }

    fn join(stream: &Stream, parts: Vec<(Self, usize)>) -> Result<Self> {
        let halves = parts.into_iter().map(|((first, second), len)| ((first, len), (second, len)));
        let (first, second) = halves.unzip();
        Ok((First::join(stream, first)?, Second::join(stream, second)?))
    }

    unsafe fn finish(self) -> Result<Self::Buffers> {
        // SAFETY: the caller's contract.
        unsafe { Ok((self.0.finish()?, self.1.finish()?)) }
    }
}

/// The stream on which an end that waits runs a chain.
pub fn stream_of(chain: &impl DeviceIterator) -> Result<Stream> {
    Ok(chain.__device()?.default_stream())
}

/// Runs an end that writes all of a new buffer of `len` elements, and waits for it.
///
/// # Safety
///
/// `end` reads no element, and its work writes each unless that fails.
pub unsafe fn written<I: DeviceIterator, T: DeviceItem>(
    chain: I,
    len: usize,
    end: impl FnOnce(Queued<I>, &mut Buffer<T>) -> Result<()>,
) -> Result<Buffer<T>> {
    let stream = stream_of(&chain)?;
    // SAFETY: the caller's contract, and the buffer is returned only if that work has succeeded.
    let mut buffer = unsafe { Scratch::uninitialised(&stream, len)?.into_buffer(len) };
    end(chain.on(&stream), &mut buffer)?;
    buffer.region().wait().map(|()| buffer)
}

/// Runs an end that has one result, and copies that to the host.
///
/// # Safety
///
/// The contract of [`written`] applies.
pub unsafe fn fetched<I: DeviceIterator, T: DeviceItem>(
    chain: I,
    end: impl FnOnce(Queued<I>, &mut Buffer<T>) -> Result<()>,
) -> Result<T> {
    // SAFETY: the caller's contract.
    Ok(unsafe { written(chain, 1, end) }?.to_vec()?[0])
}

/// Stores all of a chain's items, and waits for that.
pub fn all<I: DeviceIterator<Item: Copy>, S: Store<I::Item>>(chain: I) -> Result<S::Buffers> {
    let stream = stream_of(&chain)?;
    let store = if const { matches!(I::__YIELDS, Yields::One) } {
        let mut store = S::new(&stream, chain.__extent())?;
        // SAFETY: the store has room for the one item at each index.
        unsafe { each::run(&stream, chain, store.sink(), None) }.map(|()| store)
    } else if const { matches!(I::__YIELDS, Yields::AtMostOne) } {
        selected(&stream, chain)
    } else {
        expanded(&stream, chain)
    }?;
    // SAFETY: the store has just the room for the items.
    unsafe { store.finish() }
}

/// A filter's output needs room for every item, in case all pass. So one over a very long input runs in batches.
fn selected<I: DeviceIterator<Item: Copy>, S: Store<I::Item>>(
    stream: &Stream,
    mut chain: I,
) -> Result<S> {
    let room = stream.device().properties().total_memory / 8 / size_of::<I::Item>().max(1);
    let (len, batch) = (chain.__extent(), room.clamp(1, 1 << 34).next_multiple_of(select::BATCH));
    let mut parts = Vec::new();
    for start in (0..len.max(1)).step_by(batch) {
        let indices = start..start + batch.min(len - start);
        let (mut store, mut count) =
            (S::new(stream, indices.len())?, Scratch::uninitialised(stream, 1)?);
        // SAFETY: each batch has its own indices, and writes its count.
        let count = unsafe {
            chain = select::run(stream, chain, indices, store.sink(), count.exclusive())?;
            count.finish()?.to_vec()?[0]
        };
        parts.push((S::join(stream, vec![(store, count)])?, count));
    }
    S::join(stream, parts)
}

fn expanded<I: DeviceIterator<Item: Copy>, S: Store<I::Item>>(
    stream: &Stream,
    chain: I,
) -> Result<S> {
    let counted = Counted::new(stream, chain)?;
    match counted.total()?.to_vec().and_then(|total| S::new(stream, total[0])) {
        Ok(mut store) => counted.write(stream, store.sink()).map(|()| store),
        Err(why) => counted.discard(stream).and(Err(why)),
    }
}

/// Combines the values of each run of pairs that have equal keys, and waits for that.
pub fn runs<I, K, V>(chain: I, op: impl Fn(V, V) -> V + Sync) -> Result<(Buffer<K>, Buffer<V>)>
where
    I: DeviceIterator<Item = (K, V)>,
    K: DeviceItem + PartialEq,
    V: DeviceItem,
{
    fn of_indexed<K: DeviceItem + PartialEq, V: DeviceItem>(
        chain: impl super::IndexedDeviceIterator<Item = (K, V)>,
        op: impl Fn(V, V) -> V + Sync,
    ) -> Result<(Buffer<K>, Buffer<V>)> {
        let stream = stream_of(&chain)?;
        let mut store = <(Scratch<K>, Scratch<V>)>::new(&stream, chain.len())?;
        let mut count = Scratch::uninitialised(&stream, 1)?;
        segments::reduce(&stream, chain, op, store.sink(), count.exclusive())?;
        // SAFETY: the reduction writes its count, and that many items.
        unsafe { Store::join(&stream, vec![(store, count.finish()?.to_vec()?[0])])?.finish() }
    }
    if const { matches!(I::__YIELDS, Yields::One) } {
        of_indexed(OneEach { base: chain }, op)
    } else {
        of_indexed(all::<I, Scratch<(K, V)>>(chain)?.par_iter().copied(), op)
    }
}

/// A chain that is known to have one item at each index.
struct OneEach<I> {
    base: I,
}

parts!([I: DeviceIterator] OneEach<I> => base);
chain_over_base!([I: DeviceIterator] OneEach<I>, yields Yields::One);
indexed!([I: DeviceIterator] OneEach<I> => I::Item, |self, index| {
    // SAFETY: the caller's contract.
    unsafe { self.base.__feed(index, ControlFlow::Break) }.break_value().expect("each index has an item")
});
