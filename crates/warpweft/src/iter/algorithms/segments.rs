//! Scans and reduces each run of pairs that have equal keys.
//!
//! That is an ordinary scan, whose values also hold the keys at their two ends.

use std::mem::MaybeUninit;

use super::{scan, select};
use crate::error::Result;
use crate::iter::plumbing::monoid::{Monoid, Optional};
use crate::iter::plumbing::scratch::{Scratch, Shared};
use crate::iter::plumbing::sink::{Mapped, Sink};
use crate::iter::plumbing::{Chain, Yields, parts};
use crate::iter::{DeviceIterator, IndexedDeviceIterator};
use crate::kernel::params::handle::Elements;
use crate::{Device, Stream};

/// Some consecutive pairs.
#[derive(Clone, Copy)]
pub struct Span<K, V> {
    first: K,
    last: K,
    /// The first key and the combined value of the last run among them.
    run: (K, V),
    is_one_run: bool,
}

/// What a scan knows at one pair.
#[derive(Clone, Copy)]
pub struct Step<K, V> {
    /// The value of the earlier pairs in its run, unless it starts one.
    pub before: Option<V>,
    /// Its run's first key, and the value of the run up to and with it.
    pub with: (K, V),
}

fn spans<K: Copy + PartialEq, V: Copy>(
    op: impl Fn(V, V) -> V + Sync,
) -> impl Monoid<Value = Option<Span<K, V>>> {
    Optional::<_, _, false>::new(move |left: Span<K, V>, right: Span<K, V>| {
        let continues = right.is_one_run && left.last == right.first;
        let run = if continues { (left.run.0, op(left.run.1, right.run.1)) } else { right.run };
        Span { first: left.first, last: right.last, run, is_one_run: continues && left.is_one_run }
    })
}

/// Queues a scan that gives the sink a [`Step`] for each pair.
pub fn scan<I, K, V>(
    stream: &Stream,
    chain: I,
    op: impl Fn(V, V) -> V + Sync,
    sink: impl Sink<Step<K, V>>,
) -> Result<()>
where
    I: IndexedDeviceIterator<Item = (K, V)>,
    K: Copy + PartialEq,
    V: Copy,
{
    let chain = chain.map(|(key, value)| {
        Some(Span { first: key, last: key, run: (key, value), is_one_run: true })
    });
    let sink = Mapped::new(sink, |[before, with]: [Option<Span<K, V>>; 2]| {
        let with = with.expect("a prefix that ends with a pair is not empty");
        Step {
            before: before.filter(|before| before.last == with.last).map(|before| before.run.1),
            with: with.run,
        }
    });
    scan::run(stream, chain, spans(op), sink)
}

/// Queues a reduction that gives the sink each run's first key and value, and writes the number of runs to `count`.
pub fn reduce<I, K, V>(
    stream: &Stream,
    chain: I,
    op: impl Fn(V, V) -> V + Sync,
    sink: impl Sink<(K, V)>,
    count: Elements<'_, usize>,
) -> Result<()>
where
    I: IndexedDeviceIterator<Item = (K, V)>,
    K: Copy + PartialEq,
    V: Copy,
{
    let (len, device) = (chain.len(), stream.device().address());
    let mut marked = Scratch::zeroed(stream, len)?;
    let mark = |step: Step<K, V>| Marked {
        with: MaybeUninit::new(step.with),
        is_written: true,
        starts_run: step.before.is_none(),
    };
    scan(stream, chain, op, Mapped::new(marked.exclusive(), mark))?;
    // SAFETY: the chain is new, and has at most one item at each index.
    unsafe { select::run(stream, RunEnds { marked: marked.shared(), device }, 0..len, sink, count) }
        .map(drop)
}

/// A step that is valid as zeros, since a scan that panics leaves some unwritten.
struct Marked<T> {
    with: MaybeUninit<T>,
    is_written: bool,
    starts_run: bool,
}

/// A chain over the steps that end their runs.
struct RunEnds<'a, T> {
    marked: Shared<'a, Marked<T>>,
    device: crate::runtime::DeviceAddress,
}

parts!([T] RunEnds<'_, T> => marked);

impl<T> Chain for RunEnds<'_, T> {
    const __YIELDS: Yields = Yields::AtMostOne;
    const __STRIDE: usize = size_of::<Marked<T>>();

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.marked.len()
    }

    fn __device(&self) -> Result<Device> {
        Ok(self.device.device())
    }
}

impl<T: Copy> DeviceIterator for RunEnds<'_, T> {
    type Item = T;

    #[inline(always)]
    unsafe fn __feed<B>(
        &self,
        index: usize,
        mut sink: impl FnMut(T) -> std::ops::ControlFlow<B>,
    ) -> std::ops::ControlFlow<B> {
        // SAFETY: the indices are in range, nothing writes the steps now, and one that is written has a value.
        unsafe {
            let (own, next) = (&*self.marked.at(index), index.wrapping_add(1));
            match own.is_written
                && (next == self.marked.len() || (*self.marked.at(next)).starts_run)
            {
                true => sink(own.with.assume_init()),
                false => std::ops::ControlFlow::Continue(()),
            }
        }
    }
}
