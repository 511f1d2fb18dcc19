//! Follows a rank's calls through its GPU.
//!
//! After each call or graph, the stream writes a word of pinned memory. So any thread can see how far the GPU is without a
//! call to the driver, which a load of a kernel could hold up.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Acquire};
use std::time::{Duration, Instant};

use crate::backend::cuda::CudaQueue;
use crate::backend::{Backend, Queue, Space, downcast};
use crate::error::Result;
use crate::ranks::call::Signature;

/// The most calls and graphs in flight.
pub(super) const WINDOW: usize = 1024;

pub(super) struct Progress {
    /// Mark `i` writes `i + 1` to word `i % WINDOW`. The memory is never freed, since that would wait for the whole GPU.
    words: &'static [AtomicU32],
    marks: u64,
    /// The last call before each mark that has not been seen yet.
    in_flight: VecDeque<u64>,
    /// The calls up to this number have been announced.
    pub announced: u64,
    finished: u64,
    /// The calls of which the other ranks have not been told. That is left to other threads, to keep a call cheap.
    pub untold: Vec<(u64, Vec<Signature>)>,
    /// When the GPU was last seen to finish a call, or to have none.
    moved: Instant,
    /// When the capture of a call began, while NCCL is busy with it.
    pub capturing_since: Option<Instant>,
}

impl Progress {
    pub fn new(backend: &dyn Backend) -> Result<Progress> {
        let (address, owner) = backend.allocate(Space::Pinned, WINDOW * size_of::<u32>(), None)?;
        Box::leak(owner);
        // SAFETY: the memory is new, the host's, and never freed.
        let words = unsafe {
            address.ptr().write_bytes(0, WINDOW * size_of::<u32>());
            std::slice::from_raw_parts(address.ptr().cast(), WINDOW)
        };
        let (in_flight, untold) = Default::default();
        Ok(Progress {
            words,
            marks: 0,
            in_flight,
            announced: 0,
            finished: 0,
            untold,
            moved: Instant::now(),
            capturing_since: None,
        })
    }

    /// Takes the next mark, for the calls up to `number`. Fewer than [`WINDOW`] are in flight.
    pub fn mark(&mut self, number: u64) -> Mark {
        self.in_flight.push_back(number);
        self.marks += 1;
        Mark(&self.words[(self.marks - 1) as usize % WINDOW], self.marks as u32)
    }

    /// The calls up to the returned number have run.
    pub fn finished(&mut self) -> u64 {
        let before = self.finished;
        while let Some(&number) = self.in_flight.front() {
            let oldest = self.marks - self.in_flight.len() as u64;
            if self.words[oldest as usize % WINDOW].load(Acquire) != (oldest + 1) as u32 {
                break;
            }
            self.finished = number;
            self.in_flight.pop_front();
        }
        if self.finished > before {
            self.moved = Instant::now();
        }
        self.finished
    }

    pub fn in_flight(&mut self) -> usize {
        self.finished();
        self.in_flight.len()
    }

    /// How long the oldest unfinished call has been the oldest. This has to be asked regularly.
    pub fn stalled_for(&mut self) -> Duration {
        if self.finished() == self.announced {
            self.moved = Instant::now();
        }
        self.capturing_since.map_or(self.moved, |since| since.min(self.moved)).elapsed()
    }
}

/// A word, and the value that says that the GPU has come so far.
pub(super) struct Mark(&'static AtomicU32, u32);

impl Mark {
    pub fn enqueue(self, queue: &dyn Queue) -> Result<()> {
        // SAFETY: the word is pinned memory that is never freed, and the host reads it only atomically.
        unsafe { downcast::<CudaQueue>(queue).write_word(self.0.as_ptr(), self.1) }
    }
}
