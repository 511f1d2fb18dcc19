//! The bookkeeping for one stream.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::thread::ThreadId;

use super::lease::this_thread;
use super::log::Log;
use super::recent::RecentKernels;
use super::resource::ResourceId;
use super::unread::Failure;
use super::work::{Effect, Step};
use crate::backend::{Fence, Queue};
use crate::error::{Result, ensure};

/// The sequence number of a piece of work on a device, from 1.
pub(super) type Tick = u64;

/// The index of a [`StreamState`]. The indices of closed streams are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId(usize);

impl StreamId {
    pub const DEFAULT: StreamId = StreamId(0);
    /// An internal stream that frees the memory that several streams use, so that none of them has to
    /// wait for the others.
    pub(super) const CLEANUP: StreamId = StreamId(1);
}

/// A position in a stream: all its work up to a tick.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub(super) stream: StreamId,
    pub(super) tick: Tick,
}

/// A position in a stream, with a fence that completes there.
#[derive(Clone)]
pub(crate) struct SyncPoint {
    pub(super) mark: Mark,
    pub fence: Arc<dyn Fence>,
}

pub(super) struct StreamState {
    pub queue: Arc<dyn Queue>,
    /// The device's tick when the stream was opened, or `None` once it is closed.
    pub opened: Option<Tick>,
    /// The tick of the stream's latest work.
    pub last: Tick,
    /// The work up to this tick has been retired.
    pub retired: Tick,
    pub log: Log,
    pub recent: RecentKernels,
    pub touches: VecDeque<(ResourceId, Effect)>,
    /// Fences after unretired work, in order, each with the weight of the work since the one before.
    pub fences: VecDeque<(SyncPoint, usize)>,
    /// The weight of the work after the last fence.
    pub unfenced: usize,
    /// The weight of the unretired work before the last fence.
    pub fenced: usize,
    /// Whether work after the last fence uses memory that the host can reach.
    pub wants_fence: bool,
    /// For each other stream, the latest tick that this one waits for.
    follows: Vec<Tick>,
    /// The failures that no call has returned: each host thread's first, and its first after each event.
    pub unreported: Vec<Failure>,
    /// The tick of the latest event that has been retired.
    pub last_event: Tick,
    pub capture: Option<Vec<Step>>,
    /// For a stream that another library owns, the threads that have [borrowed](super::borrowed) it now.
    pub borrowers: Option<Vec<ThreadId>>,
}

impl StreamState {
    /// The weight of work after which a stream gets a fence. A launch weighs 1 unless it prints.
    pub const STRIDE: usize = 256;
    /// The weight of work in flight at which the host waits for some, about where the driver would.
    pub const BACKLOG: usize = 4 * Self::STRIDE;
    /// The most entries of weight 1 that are in flight.
    pub const CAPACITY: usize = Self::BACKLOG + Self::STRIDE;

    pub fn new(queue: Arc<dyn Queue>, now: Tick) -> StreamState {
        StreamState {
            queue,
            opened: Some(now),
            last: now,
            retired: now,
            log: Log::with_capacity(Self::CAPACITY + Self::STRIDE),
            recent: RecentKernels::default(),
            touches: VecDeque::with_capacity(8 * Self::CAPACITY),
            fences: VecDeque::with_capacity(8),
            unfenced: 0,
            fenced: 0,
            wants_fence: false,
            follows: Vec::new(),
            unreported: Vec::new(),
            last_event: now,
            capture: None,
            borrowers: None,
        }
    }

    /// Adds work of this weight, and returns whether a fence is due.
    ///
    /// Work on memory that the host can reach gets a fence of its own, so that the host can later wait
    /// for that work and no more.
    #[inline]
    pub fn weigh(&mut self, weight: usize) -> bool {
        self.unfenced += weight;
        self.unfenced >= Self::STRIDE || self.wants_fence
    }

    pub fn follows(&self, mark: Mark) -> bool {
        self.follows.get(mark.stream.0).is_some_and(|&tick| tick >= mark.tick)
    }

    pub fn note_following(&mut self, Mark { stream: StreamId(other), tick }: Mark) {
        if self.follows.len() <= other {
            self.follows.resize(other + 1, 0);
        }
        self.follows[other] = self.follows[other].max(tick);
    }

    /// Whether the stream is another library's, which has it back and may have destroyed it.
    pub fn is_returned(&self) -> bool {
        self.borrowers.as_ref().is_some_and(Vec::is_empty)
    }

    /// Whether the stream is capturing a graph that another library will launch.
    pub fn captures_for_lender(&self) -> bool {
        self.capture.is_some() && self.borrowers.is_some()
    }

    /// Fails if the stream is another library's, and this thread is not borrowing it.
    #[inline]
    pub fn require_usable(&self) -> Result<()> {
        ensure!(
            self.borrowers.as_ref().is_none_or(|threads| threads.contains(&this_thread())),
            InvalidInput,
            "this stream belongs to another library, and can be used only during the call, and on the \
             thread, that borrowed it"
        );
        Ok(())
    }

    /// Fails if the stream is capturing or cannot be used. `verb` names the operation in the error.
    pub fn require_running(&self, verb: &str) -> Result<()> {
        self.require_usable()?;
        ensure!(self.capture.is_none(), Unsupported, "cannot {verb} a stream that is capturing");
        Ok(())
    }

    /// Removes all the unreported failures that `wanted` selects, and returns the earliest.
    pub fn take_failure(&mut self, wanted: impl Fn(&Failure) -> bool) -> Option<Failure> {
        self.unreported.extract_if(.., |failure| wanted(failure)).min_by_key(|failure| failure.tick)
    }
}

/// A device's streams, open and closed.
#[derive(Default)]
pub(super) struct Streams(Vec<StreamState>);

impl Streams {
    pub fn insert(&mut self, stream: StreamState) -> StreamId {
        let closed = self.0.iter().position(|stream| stream.opened.is_none());
        match closed {
            Some(index) => self.0[index] = stream,
            None => self.0.push(stream),
        }
        StreamId(closed.unwrap_or(self.0.len() - 1))
    }

    pub fn ids(&self) -> impl Iterator<Item = StreamId> + use<> {
        (0..self.0.len()).map(StreamId)
    }

    /// The position after a stream's latest work.
    pub fn end(&self, stream: StreamId) -> Mark {
        Mark { stream, tick: self[stream].last }
    }

    /// The position after each stream's latest work.
    pub fn ends(&self) -> impl Iterator<Item = Mark> {
        self.ids().map(|stream| self.end(stream))
    }

    #[inline]
    pub fn is_pending(&self, mark: Mark) -> bool {
        mark.tick > self[mark.stream].retired
    }

    /// Whether the stream that was given this work is still open.
    pub fn is_open(&self, mark: Mark) -> bool {
        self[mark.stream].opened.is_some_and(|opened| opened < mark.tick)
    }
}

impl Index<StreamId> for Streams {
    type Output = StreamState;

    #[inline]
    fn index(&self, id: StreamId) -> &StreamState {
        &self.0[id.0]
    }
}

impl IndexMut<StreamId> for Streams {
    #[inline]
    fn index_mut(&mut self, id: StreamId) -> &mut StreamState {
        &mut self.0[id.0]
    }
}
