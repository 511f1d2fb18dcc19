//! Gives each of a chain's items to a sink, with its index.

use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::sink::Sink;
use crate::iter::plumbing::task::{Shares, THREADS, Task};
use crate::iter::plumbing::{each, parts};
use crate::runtime::memory::Region;
use crate::{Stream, thread};

/// Queues the work. `token` gets any failure of it.
///
/// # Safety
///
/// The sink has room for the chain's extent. It ignores indices, or the chain has at most one item at each.
pub unsafe fn run<I: DeviceIterator, S: Sink<I::Item>>(
    stream: &Stream,
    chain: I,
    sink: S,
    token: Option<&Region>,
) -> Result<()> {
    let (device, len) = (stream.device(), chain.__extent());
    let shares =
        if device.is_cpu() { Shares::for_cpu(device, len) } else { Shares { len, size: THREADS } };
    let task = Each { chain, sink, shares };
    // SAFETY: the task owns the chain.
    unsafe {
        match token {
            Some(token) => task.launch_marking(stream, shares.count(), token),
            None => task.launch(stream, shares.count()),
        }
    }
}

struct Each<I, S> {
    chain: I,
    sink: S,
    shares: Shares,
}

parts!([I: DeviceIterator, S: Sink<I::Item>] Each<I, S> => chain, sink);

impl<I: DeviceIterator, S: Sink<I::Item>> Task for Each<I, S> {
    const NAME: &'static str = "par_for_each";

    /// A thread takes one index, as in a plain kernel, so that the runtime can coarsen it.
    #[inline(always)]
    unsafe fn on_device(&self) {
        let index = thread::global_rank();
        if index < self.chain.__extent() {
            // SAFETY: no other thread has this index.
            unsafe { each(&self.chain, index, |item| self.sink.put(index, item)) };
        }
    }

    unsafe fn on_cpu(&self, block: usize) {
        for index in self.shares.of(block) {
            // SAFETY: no other block has this index.
            unsafe { each(&self.chain, index, |item| self.sink.put(index, item)) };
        }
    }
}
