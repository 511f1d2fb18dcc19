//! Orders a rank's calls on its streams, and hands them to its engine.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::call::{Call, Captures, LocalCopy, Part};
use crate::backend::Queue;
use crate::error::{Error, Result, ensure, error};
use crate::runtime::order::{Recorded, Remote, RemoteWork, Step, Ticket, Work};
use crate::runtime::{Device, Stream};
use crate::sys::lock;

/// Moves one rank's data, and learns what the other ranks do.
///
/// A call has a `key`, which identifies its commands, and gets a `number` each time it is about to run. So a call in a
/// graph has one key and many numbers.
pub(super) trait Engine: Remote {
    /// Returns the communicator's failure, if it has one.
    fn check(&self) -> Result<()>;

    fn set_timeout(&self, timeout: Duration);

    /// Waits until one more call, or graph, may be in flight, at this tick of the device.
    fn wait_for_room(&self, _is_graph: bool, _tick: u64) -> Result<()> {
        Ok(())
    }

    /// Tells the other ranks of a call.
    fn announce(&self, key: u64, number: u64, parts: &[Part]) -> Result<()>;

    /// Queues a call, which has a `number` unless the queue is capturing.
    ///
    /// # Safety
    ///
    /// The contract of [`Queue`]'s methods applies. Each part's memory has the size that its operation needs, and any
    /// bytes are valid in it.
    unsafe fn enqueue(
        self: Arc<Self>,
        queue: &dyn Queue,
        key: u64,
        number: Option<u64>,
        parts: &[Part],
    ) -> Result<()>;

    /// Runs `launch`, which queues a graph whose last call has this number.
    fn launch_graph(
        &self,
        _stream: &Stream,
        _last: u64,
        launch: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        launch()
    }

    /// Fails the communicator, on every rank. This rank's calls from `number` on will not run.
    fn fail(&self, number: u64, error: &Error);

    /// Tells the others that this rank, whose calls have been decided, makes no more, and frees what it holds.
    fn leave(&self);
}

/// One of several ranks. It leaves when its communicator and the graphs with its calls have all been dropped.
pub(super) struct Rank {
    index: usize,
    device: Device,
    pub engine: Arc<dyn Engine>,
    /// Locked during each call, so that the ranks are told of calls in the order in which they are queued.
    counts: Mutex<Counts>,
    /// Whether a call has returned the communicator's failure.
    has_reported: AtomicBool,
}

#[derive(Default)]
struct Counts {
    keys: u64,
    numbers: u64,
    captures: Captures,
}

impl Rank {
    pub fn new(index: usize, device: Device, engine: Arc<dyn Engine>) -> Rank {
        Rank { index, device, engine, counts: Mutex::default(), has_reported: false.into() }
    }

    /// Returns the communicator's failure, if it has one.
    pub fn check(&self) -> Result<()> {
        self.device.timeline().require_unforked()?;
        self.engine.check().inspect_err(|_| self.has_reported.store(true, Relaxed))
    }

    /// Fails the communicator, since the calls from `number` on have been announced and will not run. Returns its failure.
    fn abandon(&self, number: u64, error: Error) -> Error {
        self.engine.fail(number, &error);
        self.check().err().unwrap_or(error)
    }

    /// Waits for the calls so far, unless this thread is panicking, which fails them.
    pub fn finish(&self) {
        let timeline = self.device.timeline();
        if std::thread::panicking() {
            self.engine.fail(0, &error!(RankFailed, "rank {} panicked on the host", self.index));
        }
        if let Err(why) = timeline.settle_remote(&*self.engine) {
            self.engine.fail(0, &why);
        }
        if let (Err(failure), true) = (self.engine.check(), self.has_reported.load(Relaxed)) {
            timeline.mark_read(&failure);
        }
    }

    /// Queues a call whose buffers, like the stream, belong to this rank's device.
    ///
    /// # Safety
    ///
    /// The call's uses cover the memory that its operations need, and any bytes are valid in what they write.
    pub unsafe fn call(self: &Arc<Self>, stream: &Stream, call: &Call) -> Result<()> {
        self.check()?;
        let (timeline, engine) = (self.device.timeline(), &self.engine);
        let (is_capturing, tick) =
            timeline.prepare_remote(stream.id(), &**engine, Some(&call.uses))?;
        let mut counts = lock(&self.counts);
        counts.keys += 1;
        let key = counts.keys;
        // SAFETY: the caller's contract, and the work has the call's uses.
        let enqueue = |queue: &dyn Queue, number| unsafe {
            copy_locally(queue, &call.copies)?;
            engine.clone().enqueue(queue, key, number, &call.parts)
        };
        if is_capturing {
            timeline.require_one_remote(stream.id(), |work| {
                Arc::ptr_eq(&RecordedCall::of(work).rank, self)
            })?;
            let recorded = RecordedCall {
                rank: self.clone(),
                key,
                parts: call.parts.iter().map(|part| counts.captures.number(part.clone())).collect(),
                number: 0.into(),
            };
            let keep = Arc::new(Recorded(Box::new(recorded)));
            return stream.submit(
                Work { keep: Some(keep), ..Work::using(&call.uses) },
                |queue, _| {
                    ensure!(queue.is_capturing()?, InvalidInput, "the stream's capture has ended");
                    enqueue(queue, None).map_err(|why| self.abandon(u64::MAX, why))
                },
            );
        }
        engine.wait_for_room(false, tick).or_else(|_| self.check())?;
        let number = counts.numbers + 1;
        timeline.submit_remote(
            stream.id(),
            &call.uses,
            Ticket::new(engine.clone(), number),
            |queue| {
                counts.numbers = number;
                let queued = engine
                    .announce(key, number, &call.parts)
                    .and_then(|()| enqueue(queue, Some(number)));
                queued.map_err(|why| self.abandon(number, why))
            },
        )
    }
}

/// # Safety
///
/// The contract of [`Queue::copy`] applies to each copy.
pub(super) unsafe fn copy_locally(queue: &dyn Queue, copies: &[LocalCopy]) -> Result<()> {
    let mut needed = copies.iter().filter(|copy| copy.bytes > 0 && copy.from != copy.to);
    // SAFETY: the caller's contract.
    needed.try_for_each(|copy| unsafe { queue.copy(copy.to, copy.from, copy.bytes) })
}

impl Drop for Rank {
    fn drop(&mut self) {
        if self.device.timeline().require_unforked().is_ok() {
            self.finish();
            self.engine.leave();
        }
    }
}

/// A call in a graph.
struct RecordedCall {
    rank: Arc<Rank>,
    key: u64,
    parts: Vec<Part>,
    /// Its number in the graph's latest launch.
    number: AtomicU64,
}

impl RecordedCall {
    fn of(work: &dyn RemoteWork) -> &RecordedCall {
        (work as &dyn Any).downcast_ref().expect("graphs record no other remote work")
    }
}

impl RemoteWork for RecordedCall {
    fn ticket(&self) -> Ticket {
        Ticket::new(self.rank.engine.clone(), self.number.load(Relaxed))
    }

    fn launch_graph(
        &self,
        stream: &Stream,
        steps: &[Step],
        launch: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (rank, engine) = (&self.rank, &self.rank.engine);
        rank.check()?;
        let (is_capturing, tick) =
            rank.device.timeline().prepare_remote(stream.id(), &**engine, None)?;
        ensure!(!is_capturing, Unsupported, "cannot launch a graph on a stream that is capturing");
        let mut counts = lock(&rank.counts);
        engine.wait_for_room(true, tick).or_else(|_| rank.check())?;
        let first = counts.numbers + 1;
        let announced =
            steps.iter().filter_map(Step::remote).map(RecordedCall::of).try_for_each(|call| {
                counts.numbers += 1;
                call.number.store(counts.numbers, Relaxed);
                engine.announce(call.key, counts.numbers, &call.parts)
            });
        announced
            .and_then(|()| engine.launch_graph(stream, counts.numbers, launch))
            .map_err(|why| rank.abandon(first, why))
    }
}
