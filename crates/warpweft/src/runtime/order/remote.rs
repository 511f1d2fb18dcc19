//! Work whose inputs come from another device: a communicator's call, or a copy from a peer.
//!
//! That such work has run does not yet say that its results are good, since a kernel on the other device may have failed.
//! So its entry has a [`Ticket`], and is retired only once that has been *decided*. A ticket's failure then spreads as a
//! kernel's would.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ThreadId;

use smallvec::SmallVec;

use super::Timeline;
use super::lease::this_thread;
use super::resource::ResourceId;
use super::state::State;
use super::stream::{Mark, StreamId, SyncPoint, Tick};
use super::watchdog::Loan;
use super::work::{self, Effect, Footprint, Step, Use};
use crate::backend::Queue;
use crate::error::{Error, Result, ensure};
use crate::runtime::Stream;
use crate::sys::lock;

/// The other side of some work, which it numbers in order. Only `decide` may block or use a timeline: the other methods,
/// and the destructor, run under a device's lock.
pub(crate) trait Remote: Send + Sync {
    /// Whether the outcome of the work up to `number` is known.
    fn is_decided(&self, number: u64) -> bool;
    /// Waits until it is known. The work with that number has run.
    fn decide(&self, number: u64);
    /// The outcome of work that has been decided.
    fn failure(&self, number: u64) -> Option<Error>;
}

/// Stands for the outcome of one piece of remote work.
#[derive(Clone)]
pub(crate) struct Ticket {
    remote: Arc<dyn Remote>,
    number: u64,
    /// The host thread that queued the work.
    thread: ThreadId,
}

impl Ticket {
    pub fn new(remote: Arc<dyn Remote>, number: u64) -> Ticket {
        Ticket { remote, number, thread: this_thread() }
    }
}

/// Remote work that a graph has recorded.
pub(crate) trait RemoteWork: Any + Send + Sync {
    /// The ticket for the launch of the graph that is under way.
    fn ticket(&self) -> Ticket;
    /// Runs `launch`, which queues a graph of `steps` on `stream`. This is the first remote work among them.
    fn launch_graph(
        &self,
        stream: &Stream,
        steps: &[Step],
        launch: &dyn Fn() -> Result<()>,
    ) -> Result<()>;
}

/// What a step of remote work keeps alive.
pub(crate) struct Recorded(pub Box<dyn RemoteWork>);

impl Step {
    #[inline]
    pub fn remote(&self) -> Option<&dyn RemoteWork> {
        Some(&*self.keep.as_ref()?.downcast_ref::<Recorded>()?.0)
    }
}

/// For each remote and stream, the latest work with a ticket. Some of it may have been retired.
#[derive(Default)]
pub(super) struct Remotes(Vec<(usize, Mark)>);

fn identity(remote: &dyn Remote) -> usize {
    std::ptr::from_ref(remote).addr()
}

impl Timeline {
    /// Orders work on a stream that is not capturing, and lets `enqueue` queue its commands. If that fails, the ticket
    /// has to fail too.
    #[inline]
    pub fn submit_remote(
        &self,
        stream: StreamId,
        uses: &[Use],
        ticket: Ticket,
        enqueue: impl FnOnce(&dyn Queue) -> Result<()>,
    ) -> Result<()> {
        let footprint = Footprint::new(uses, false);
        work::check_overlaps(uses)?;
        self.has_remote_work.store(true, Relaxed);
        let backlog = self.when(
            |state| state.leases.block_work(footprint),
            |state| {
                state.streams[stream].require_running("copy from another device on")?;
                state.admit(stream, footprint)?;
                // The work is logged first, since it may have reached the other device before `enqueue` returns.
                state.log(stream, footprint, true);
                state.attach(stream, ticket);
                state.in_queue(stream, enqueue)?;
                state.pace(stream, 1)
            },
        )?;
        self.wait_and_retire(backlog)
    }

    /// Prepares for work of `remote` that has these `uses`, and returns whether the stream is capturing, and the device's tick.
    ///
    /// A remote can vouch only for the inputs that this device has made. So this waits for those that may have come from
    /// another remote, and for all such work if `uses` is `None`.
    #[inline]
    pub fn prepare_remote(
        &self,
        stream: StreamId,
        remote: &dyn Remote,
        uses: Option<&[Use]>,
    ) -> Result<(bool, Tick)> {
        self.has_remote_work.store(true, Relaxed);
        let (is_capturing, tick, marks) = self.with(|state| {
            state.require_recorded(stream)?;
            ensure!(
                !state.streams[stream].captures_for_lender(),
                Unsupported,
                "another library's graph cannot capture a communicator's call, since its launches could not be checked"
            );
            let is_capturing = state.streams[stream].capture.is_some();
            let others = state.remotes.0.iter().filter(|(other, mark)| {
                *other != identity(remote) && state.streams.is_pending(*mark)
            });
            let mut marks = SmallVec::<[Mark; 4]>::from_iter(others.map(|&(_, mark)| mark));
            if let (Some(uses), false) = (uses, marks.is_empty()) {
                let inputs = uses.iter().filter(|used| used.effect != Effect::Overwrite);
                marks = inputs
                    .filter_map(|used| state.resources[used.region.allocation.resource].writer)
                    .collect();
            }
            Ok((is_capturing, state.streams.ends().map(|end| end.tick).max().unwrap_or(0), marks))
        })?;
        if !is_capturing {
            marks.into_iter().try_for_each(|mark| self.settle(mark))?;
        }
        Ok((is_capturing, tick))
    }

    /// Fails if the graph that `stream` is capturing has remote work that `belongs` does not accept.
    pub fn require_one_remote(
        &self,
        stream: StreamId,
        belongs: impl Fn(&dyn RemoteWork) -> bool,
    ) -> Result<()> {
        self.with(|state| {
            let first = state.streams[stream].capture.iter().flatten().find_map(Step::remote);
            ensure!(
                first.is_none_or(belongs),
                Unsupported,
                "a graph can hold the calls of only one communicator"
            );
            Ok(())
        })
    }

    /// Waits for all the work of `remote`, and leaves its failures for other waits.
    pub fn settle_remote(&self, remote: &dyn Remote) -> Result<()> {
        let marks = self.with(|state| Ok(state.remotes.0.clone()))?;
        marks
            .into_iter()
            .filter(|(other, _)| *other == identity(remote))
            .try_for_each(|(_, mark)| self.settle(mark))
    }

    /// Waits for `point`, and returns the failure that has poisoned `resource`, for another device to report.
    pub fn poison_at(&self, point: &SyncPoint, resource: ResourceId) -> Option<Error> {
        let poison = |state: &mut State| {
            Ok(state.resources[resource].poison.clone().inspect(|poison| state.mark_read(poison)))
        };
        self.wait_and_retire(Some(point.clone()))
            .and_then(|()| self.with(poison))
            .unwrap_or_else(Some)
    }

    /// Marks `error` as one that a call has returned.
    pub fn mark_read(&self, error: &Error) {
        lock(&self.state).mark_read(error);
    }

    /// Finds the first work of `remote` that has an input which a failure has poisoned, and returns its number with that
    /// failure. The answer is final for work that has started.
    pub fn poisoned_input(&self, remote: &dyn Remote) -> Option<(u64, Error)> {
        lock(&self.state).poisoned_input(remote)
    }

    /// Like [`poisoned_input`](Self::poisoned_input), for a thread that must not wait for the driver. It returns `None`
    /// if the state is in use, unless that is on loan and `may_borrow` agrees.
    pub fn try_poisoned_input(
        &self,
        remote: &dyn Remote,
        loan: &Loan,
        may_borrow: impl FnOnce() -> bool,
    ) -> Option<Option<(u64, Error)>> {
        self.peek(loan, may_borrow, |state| state.poisoned_input(remote))
    }

    /// Decides the tickets that retiring the work up to `mark`, which has run, will read.
    #[inline]
    pub(super) fn decide_remote_work(&self, mark: Mark) {
        if self.has_remote_work.load(Relaxed) {
            let tickets = lock(&self.state).undecided(mark);
            tickets.iter().for_each(|ticket| ticket.remote.decide(ticket.number));
        }
    }
}

impl State {
    /// Gives a ticket to the stream's latest entry.
    pub fn attach(&mut self, stream: StreamId, ticket: Ticket) {
        let (remote, streams) = (identity(&*ticket.remote), &self.streams);
        self.remotes.0.retain(|&(other, mark)| {
            streams.is_pending(mark) && (other, mark.stream) != (remote, stream)
        });
        self.remotes.0.push((remote, streams.end(stream)));
        self.streams[stream].log.detail().ticket = Some(ticket);
    }

    /// Whether the work up to `mark` cannot be retired yet, even if it has run.
    #[inline]
    pub fn awaits_remote(&self, mark: Mark) -> bool {
        !self.remotes.0.is_empty() && !self.undecided(mark).is_empty()
    }

    /// The last undecided ticket of each remote in the work up to `mark`, and in all that this work waited for. Those of
    /// earlier work come first.
    fn undecided(&self, mark: Mark) -> Vec<Ticket> {
        if !self.remotes.0.iter().any(|&(_, mark)| self.streams.is_pending(mark)) {
            return Vec::new();
        }
        let (mut marks, mut visited, mut found) = (vec![mark], Vec::new(), Vec::new());
        // Work waits only for earlier work, so the first visit to a stream is the one that reaches furthest.
        while let Some(mark) = marks.iter().copied().max_by_key(|mark| mark.tick) {
            visited.push(mark.stream);
            let entries =
                self.streams[mark.stream].log.entries().take_while(|&(tick, ..)| tick <= mark.tick);
            for entry in entries.filter_map(|(.., entry)| entry) {
                marks.extend(entry.follows);
                found.extend(entry.ticket.as_ref().map(|ticket| (entry.tick, ticket)));
            }
            marks.retain(|mark| !visited.contains(&mark.stream));
        }
        found.sort_by_key(|&(tick, _)| tick);
        let mut tickets: Vec<&Ticket> = Vec::new();
        for (_, ticket) in found {
            match tickets.iter_mut().find(|earlier| Arc::ptr_eq(&earlier.remote, &ticket.remote)) {
                Some(earlier) => *earlier = ticket,
                None => tickets.push(ticket),
            }
        }
        tickets
            .into_iter()
            .filter(|ticket| !ticket.remote.is_decided(ticket.number))
            .cloned()
            .collect()
    }

    /// Returns the failure of an entry that is being retired, and keeps it for a wait.
    pub fn read_ticket(&mut self, stream: StreamId, tick: Tick, ticket: Ticket) -> Option<Error> {
        let failure = ticket.remote.failure(ticket.number)?;
        Some(self.leave_unreported(stream, tick, ticket.thread, failure))
    }

    fn poisoned_input(&mut self, remote: &dyn Remote) -> Option<(u64, Error)> {
        let mut first = self.lost.clone().map(|lost| (0, lost));
        self.forecast(|work, cause| {
            if let Some(ticket) =
                work.ticket.as_ref().filter(|ticket| identity(&*ticket.remote) == identity(remote))
            {
                first.get_or_insert_with(|| (ticket.number, cause.clone()));
            }
        });
        first
    }
}
