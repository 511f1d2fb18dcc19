//! Follows a rank's calls through its GPU, with an event after each call or graph.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::backend::{Backend, Fence, Queue};
use crate::error::Result;
use crate::ranks::call::Signature;
use crate::sys::lock;

/// The most calls in flight. After a failure, each takes NCCL some milliseconds to give up.
const MOST_CALLS: usize = 32;
/// The most graphs in flight.
const MOST_GRAPHS: usize = 2;
/// The most other work between the oldest call in flight and a new one. More could fill the driver's queue behind a call
/// that never ends, and block a thread inside NCCL, where it keeps the communicator from being freed.
const MOST_TICKS: u64 = 256;

pub(super) struct Progress {
    /// Mark `i` records event `i % MOST_CALLS`.
    events: Vec<Arc<dyn Fence>>,
    calls: Mutex<Calls>,
}

/// This is never locked during a call to the driver, which a load of a kernel can hold up.
pub(super) struct Calls {
    /// How many marks have been seen to complete.
    passed: usize,
    /// For each other mark, the number of the last call before it, and the device's tick.
    marks: VecDeque<(u64, u64)>,
    /// The device's tick at the call that is being queued.
    tick: u64,
    /// The calls up to this number have been announced.
    pub announced: u64,
    /// The calls up to this number have been seen to have run.
    pub finished: u64,
    /// The calls of which the other ranks have not been told. That is left to other threads, to keep a call cheap.
    pub untold: Vec<(u64, Vec<Signature>)>,
    /// When the GPU was last seen to finish a call, or to have none.
    moved: Instant,
    /// When the capture of a call began, while NCCL is busy with it.
    pub capturing_since: Option<Instant>,
}

impl Progress {
    pub fn new(backend: &dyn Backend) -> Result<Progress> {
        let events = (0..MOST_CALLS).map(|_| backend.fence(false)).collect::<Result<_>>()?;
        let (marks, untold, moved) = (VecDeque::new(), Vec::new(), Instant::now());
        let calls = Calls {
            passed: 0,
            marks,
            tick: 0,
            announced: 0,
            finished: 0,
            untold,
            moved,
            capturing_since: None,
        };
        Ok(Progress { events, calls: Mutex::new(calls) })
    }

    pub fn calls(&self) -> MutexGuard<'_, Calls> {
        lock(&self.calls)
    }

    /// Records a mark after the calls up to `number`. One thread at a time does so, and has found room for it.
    pub fn mark(&self, queue: &dyn Queue, number: u64) -> Result<()> {
        let next = {
            let calls = self.calls();
            calls.passed + calls.marks.len()
        };
        queue.record(&*self.events[next % MOST_CALLS])?;
        let calls = &mut *self.calls();
        calls.marks.push_back((number, calls.tick));
        Ok(())
    }

    /// Asks the driver which marks have completed.
    pub fn refresh(&self) -> Result<()> {
        loop {
            let (oldest, is_idle) = {
                let calls = self.calls();
                (calls.passed, calls.marks.is_empty())
            };
            if is_idle || !self.events[oldest % MOST_CALLS].is_done()? {
                return Ok(());
            }
            let mut calls = self.calls();
            // If another thread has been here meanwhile, the event may already stand for a later mark.
            if calls.passed == oldest
                && let Some((number, _)) = calls.marks.pop_front()
            {
                (calls.passed, calls.finished, calls.moved) = (oldest + 1, number, Instant::now());
            }
        }
    }
}

impl Calls {
    pub fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    /// Whether a call or a graph can be queued at this tick of the device.
    pub fn has_room(&mut self, is_graph: bool, tick: u64) -> bool {
        self.tick = tick;
        self.marks.len() < if is_graph { MOST_GRAPHS } else { MOST_CALLS }
            && self
                .marks
                .front()
                .is_none_or(|&(_, oldest)| is_graph || tick.saturating_sub(oldest) <= MOST_TICKS)
    }

    /// How long the oldest unfinished call has been the oldest. This has to be asked regularly.
    pub fn stalled_for(&mut self) -> Duration {
        if self.finished == self.announced {
            self.moved = Instant::now();
        }
        self.capturing_since.map_or(self.moved, |since| since.min(self.moved)).elapsed()
    }
}
