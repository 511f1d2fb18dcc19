//! The bookkeeping under a device's lock. Nothing here waits for the device.
//!
//! Each call into the back end goes through [`State::in_backend`], since the driver may hold it up.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::ThreadId;

use slab::Slab;
use smallvec::SmallVec;
use warpweft_image::Key;

use super::lease::{Leases, this_thread};
use super::log::Entry;
use super::recent;
use super::remote::Remotes;
use super::reports::{Output, ReportHandle, ReportPool};
use super::resource::{Resource, ResourceId, STATICS};
use super::shared_reports::SharedReports;
use super::stream::{Mark, StreamId, StreamState, Streams, SyncPoint, Tick};
use super::unread::Failure;
use super::watchdog::Loan;
use super::work::{Effect, Footprint, KeepAlive, Use};
use crate::backend::{Backend, Fence, Owner, Queue, Reporting};
use crate::error::{Error, Result, ensure, error};
use crate::runtime::memory::Allocation;

pub(super) struct State {
    pub backend: &'static dyn Backend,
    tick: Tick,
    pub streams: Streams,
    pub resources: Slab<Resource>,
    /// The statics that kernels or the host have used.
    pub names: HashMap<Key, ResourceId>,
    pub leases: Leases,
    /// How many [loads](super::loads) are under way in the background.
    pub loads: usize,
    pub reports: ReportPool,
    pub remotes: Remotes,
    spare_fences: Vec<Arc<dyn Fence>>,
    /// Until a launch has failed, there is no poison to spread.
    pub has_failed: bool,
    /// The unreported failures of streams that have closed.
    pub orphans: Vec<Failure>,
    /// Set once the device is unusable.
    pub lost: Option<Error>,
    /// How many calls have returned the `lost` error.
    pub loss_reports: usize,
    /// Set once the watchdog runs.
    pub watchdog: Option<&'static Loan>,
    /// The streams that are capturing, each with the thread that began it.
    pub captures: Vec<(StreamId, ThreadId)>,
    /// Set once another library has lent a stream, and so there may be work that is not logged.
    pub has_borrowed: bool,
    pub shared_reports: SharedReports,
    pub deferred: Vec<Deferred>,
}

/// An action that must run after the lock is released.
pub(super) enum Deferred {
    Print(Output),
    Drop(KeepAlive),
}

impl Deferred {
    pub fn run(self) {
        match self {
            Deferred::Print(output) => output.print(),
            Deferred::Drop(kept) => drop(kept),
        }
    }
}

impl State {
    pub fn new(backend: &'static dyn Backend) -> Result<State> {
        let fences =
            (0..=StreamState::CAPACITY / StreamState::STRIDE).map(|_| backend.fence(false));
        let mut state = State {
            backend,
            tick: 0,
            streams: Streams::default(),
            resources: Slab::from_iter([(STATICS, Resource::default())]),
            names: HashMap::new(),
            leases: Leases::default(),
            loads: 0,
            reports: ReportPool::new(backend),
            remotes: Remotes::default(),
            spare_fences: fences.collect::<Result<_>>()?,
            has_failed: false,
            orphans: Vec::new(),
            lost: None,
            loss_reports: 0,
            watchdog: None,
            captures: Vec::new(),
            has_borrowed: false,
            shared_reports: SharedReports::default(),
            deferred: Vec::new(),
        };
        for stream in [StreamId::DEFAULT, StreamId::CLEANUP] {
            assert_eq!(state.open(backend.queue()?), stream);
        }
        Ok(state)
    }

    pub fn open(&mut self, queue: Arc<dyn Queue>) -> StreamId {
        self.streams.insert(StreamState::new(queue, self.tick))
    }

    /// Closes a stream whose work has been retired.
    pub fn close(&mut self, stream: StreamId) {
        let placeholder = self.streams[StreamId::DEFAULT].queue.clone();
        let stream = &mut self.streams[stream];
        stream.opened = None;
        self.orphans.append(&mut stream.unreported);
        let queue = std::mem::replace(&mut stream.queue, placeholder);
        self.deferred.push(Deferred::Drop(queue));
    }

    /// Adds a plain entry to a stream's log.
    #[inline(always)]
    pub fn push(&mut self, stream: StreamId, touches: usize) -> Mark {
        self.tick += 1;
        let (tick, StreamState { last, log, .. }) = (self.tick, &mut self.streams[stream]);
        *last = tick;
        log.push(tick, touches);
        Mark { stream, tick }
    }

    /// Adds an entry with no touches, for the caller to fill in.
    pub fn push_detailed(&mut self, stream: StreamId) -> &mut Entry {
        self.push(stream, 0);
        self.streams[stream].log.detail()
    }

    pub fn track(&mut self, stream: Option<StreamId>) -> Result<ResourceId> {
        stream.map_or(Ok(()), |stream| self.streams[stream].require_usable())?;
        let mut resource = Resource::default();
        let stream = stream.filter(|&stream| !self.streams[stream].captures_for_lender());
        resource.writer = stream.map(|stream| self.push(stream, 0));
        Ok(self.resources.insert(resource))
    }

    /// Finds or records a fence at or after `mark`, which has not been retired.
    pub fn point_after(&mut self, mark: Mark) -> Result<SyncPoint> {
        let fences = &self.streams[mark.stream].fences;
        match fences.get(fences.partition_point(|(point, _)| point.mark.tick < mark.tick)) {
            Some((point, _)) => Ok(point.clone()),
            None => self.fence(mark.stream),
        }
    }

    pub fn new_fence(&mut self, timed: bool) -> Result<Arc<dyn Fence>> {
        let backend = self.backend;
        self.in_backend(|| backend.fence(timed))
    }

    /// Takes an empty report for one launch.
    #[inline]
    pub fn acquire_report(&mut self, needs: Reporting) -> Result<ReportHandle> {
        if self.reports.has_spare(needs) {
            return self.reports.acquire(needs);
        }
        let mut pool = std::mem::replace(&mut self.reports, ReportPool::new(self.backend));
        let report = self.in_backend(|| pool.acquire(needs));
        self.reports = pool;
        report
    }

    /// Puts a fence after all of a stream's work.
    fn fence(&mut self, id: StreamId) -> Result<SyncPoint> {
        if self.streams[id].is_returned() {
            self.streams[id].require_usable()?;
        }
        let fence = self.spare_fences.pop().map_or_else(|| self.new_fence(false), Ok)?;
        let point = SyncPoint { mark: self.streams.end(id), fence };
        self.in_queue(id, |queue| queue.record(&*point.fence))?;
        let stream = &mut self.streams[id];
        stream.fenced += stream.unfenced;
        stream.fences.push_back((point.clone(), std::mem::take(&mut stream.unfenced)));
        stream.wants_fence = false;
        Ok(point)
    }

    /// Makes a stream's later work wait for `point`.
    pub fn follow(&mut self, stream: StreamId, point: &SyncPoint) -> Result<()> {
        self.in_queue(stream, |queue| queue.wait(&*point.fence))?;
        self.streams[stream].note_following(point.mark);
        self.push_detailed(stream).follows = Some(point.mark);
        Ok(())
    }

    /// Makes a stream's later work wait for all the work that conflicts with a use of `resource`.
    #[inline(always)]
    pub fn follow_conflicts(
        &mut self,
        stream: StreamId,
        resource: ResourceId,
        write: bool,
    ) -> Result<()> {
        match self.resources[resource].is_only_on(stream) {
            true => Ok(()),
            false => self.follow_other_streams(stream, resource, write),
        }
    }

    fn follow_other_streams(
        &mut self,
        stream: StreamId,
        resource: ResourceId,
        write: bool,
    ) -> Result<()> {
        loop {
            let unmet = self.resources[resource].conflicts(write).find(|&mark| {
                mark.stream != stream
                    && self.streams.is_pending(mark)
                    && !self.streams[stream].follows(mark)
            });
            let Some(mark) = unmet else { return Ok(()) };
            let point = self.point_after(mark)?;
            self.follow(stream, &point)?;
        }
    }

    #[inline]
    pub fn require_valid(&self, allocation: &Allocation) -> Result<()> {
        match &allocation.name {
            Some(name) if self.resources[allocation.resource].revoked => Err(error!(
                InvalidInput,
                "{name} was freed or resized after this handle to it was made"
            )),
            _ => Ok(()),
        }
    }

    /// Fails if a thread that is capturing submits to another stream, where the work would run at once
    /// and be missing from the graph.
    #[inline]
    pub fn require_recorded(&self, stream: StreamId) -> Result<()> {
        ensure!(
            self.captures.iter().all(|&(_, thread)| thread != this_thread())
                || self.streams[stream].capture.is_some(),
            InvalidInput,
            "this thread is capturing a graph, and this work went to another stream, where it would \
             run once and stay out of the graph; queue it on the stream that `capture` passes, or \
             outside the capture"
        );
        Ok(())
    }

    /// Validates the memory that work uses, and makes the stream wait for all conflicting work.
    #[inline(always)]
    pub fn admit(&mut self, stream: StreamId, footprint: Footprint<'_>) -> Result<()> {
        let Footprint { uses, statics } = footprint;
        if footprint.may_be_named() {
            uses.iter().try_for_each(|used| self.require_valid(&used.region.allocation))?;
        }
        self.streams[stream].require_usable()?;
        if self.streams[stream].capture.is_some() {
            return self.require_capturable(stream, uses);
        }
        for Use { region, effect } in uses {
            self.log_earlier_uses(&region.allocation);
            self.follow_conflicts(stream, region.allocation.resource, effect.writes())?;
        }
        match statics {
            Some(write) => self.follow_conflicts(stream, STATICS, write),
            None => Ok(()),
        }
    }

    /// Logs admitted work. `complete` is false if queuing it failed partway.
    #[inline(always)]
    pub fn log(&mut self, stream: StreamId, footprint: Footprint<'_>, complete: bool) {
        let Footprint { uses, statics } = footprint;
        let mark = self.push(stream, uses.len());
        let stream = &mut self.streams[stream];
        for Use { region, effect } in uses {
            let allocation = &*region.allocation;
            let partial = *effect == Effect::Overwrite && !complete;
            let effect = if partial { Effect::Exclusive } else { *effect };
            self.resources[allocation.resource].touch(mark, effect.writes());
            stream.touches.push_back((allocation.resource, effect));
            stream.wants_fence |= allocation.is_host_visible();
        }
        if let Some(write) = statics {
            self.resources[STATICS].touch(mark, write);
        }
    }

    /// Adds work of this weight. Returns a point to wait for if the host is too far ahead of the device.
    pub fn pace(&mut self, id: StreamId, weight: usize) -> Result<Option<SyncPoint>> {
        if self.streams[id].weigh(weight) { self.end_stride(id) } else { Ok(None) }
    }

    /// Records the fence that is due, retires the work that has run, and returns what
    /// [`pace`](Self::pace) does.
    pub fn end_stride(&mut self, id: StreamId) -> Result<Option<SyncPoint>> {
        self.fence(id)?;
        let running = self.retire_finished(id, StreamState::STRIDE)?;
        Ok(running.filter(|_| self.streams[id].fenced > StreamState::BACKLOG))
    }

    /// Retires a stream's work that has run, while what is left weighs at least `least`. Returns the first fence that
    /// it finds unfinished.
    pub fn retire_finished(&mut self, id: StreamId, least: usize) -> Result<Option<SyncPoint>> {
        while self.streams[id].fenced >= least
            && let Some((oldest, _)) = self.streams[id].fences.front().cloned()
        {
            if !self.in_backend(|| oldest.fence.is_done())? || self.awaits_remote(oldest.mark) {
                return Ok(Some(oldest));
            }
            // The fence is reused only if nothing else refers to it.
            drop(oldest.fence);
            self.retire(oldest.mark);
        }
        Ok(None)
    }

    /// Takes `owner`, to free its memory after the work that uses `resource`.
    pub fn release(
        &mut self,
        resource: ResourceId,
        owner: &mut Option<Owner>,
        named: bool,
    ) -> Result<Option<SyncPoint>> {
        let guards = [resource, STATICS];
        let guards = &guards[..1 + usize::from(named)];
        let users = guards.iter().flat_map(|&id| self.resources[id].conflicts(true));
        let mut users: SmallVec<[StreamId; 4]> =
            users.filter(|&mark| self.streams.is_pending(mark)).map(|mark| mark.stream).collect();
        users.dedup();
        let stream = match users[..] {
            [] => StreamId::DEFAULT,
            [only] if !self.streams[only].is_returned() => only,
            _ => StreamId::CLEANUP,
        };
        guards.iter().try_for_each(|&id| self.follow_conflicts(stream, id, true))?;
        let frees = usize::from(owner.is_some());
        // SAFETY: the stream is behind every use, and there can be no later one.
        let free = |owner| self.in_queue(stream, |queue| unsafe { queue.release(owner) });
        let unfreed = owner.take().and_then(free);
        let keep = unfreed.map(KeepAlive::from);
        if users.is_empty() {
            self.resources.remove(resource);
            self.deferred.extend(keep.map(Deferred::Drop));
            return Ok(None);
        }
        self.streams[stream].wants_fence |= keep.is_some();
        let weight = if keep.is_some() { StreamState::STRIDE / 8 } else { frees };
        let entry = self.push_detailed(stream);
        (entry.keep, entry.releases) = (keep, Some(resource));
        self.pace(stream, weight)
    }

    /// Retires the work up to `mark`, which has run.
    pub fn retire(&mut self, Mark { stream: id, tick }: Mark) {
        while let Some(entry) = self.next_to_retire(id, tick) {
            self.streams[id].retired = entry.tick;
            if entry.is_event {
                self.streams[id].last_event = entry.tick;
            }
            if let Some(other) = entry.follows {
                self.retire(other);
            }
            let failure = entry.report.and_then(|report| self.read_report(id, entry.tick, report));
            let failure = failure.or_else(|| self.read_ticket(id, entry.tick, entry.ticket?));
            self.has_failed |= failure.is_some();
            if self.has_failed || entry.static_access.is_some() {
                let named = entry
                    .static_access
                    .map(|static_access| self.resolve(static_access))
                    .unwrap_or_default();
                self.propagate_failure(id, entry.touches, &named, failure);
            } else {
                self.streams[id].touches.drain(..entry.touches);
            }
            self.deferred.extend(entry.keep.map(Deferred::Drop));
            if let Some(resource) = entry.releases {
                self.resources.remove(resource);
            }
        }
        let stream = &mut self.streams[id];
        while let Some((point, weight)) = stream.fences.pop_front_if(|(at, _)| at.mark.tick <= tick)
        {
            stream.fenced -= weight;
            if Arc::strong_count(&point.fence) == 1 {
                self.spare_fences.push(point.fence);
            }
        }
    }

    /// Takes the stream's next entry up to `tick`. Until a launch has failed, plain entries need no work
    /// and are dropped in bulk.
    #[inline]
    fn next_to_retire(&mut self, id: StreamId, tick: Tick) -> Option<Entry> {
        let StreamState { log, touches, retired, .. } = &mut self.streams[id];
        if !self.has_failed
            && let Some((last, touched)) = log.skip_plain(tick)
        {
            *retired = last;
            touches.drain(..touched);
        }
        log.pop(tick)
    }

    fn read_report(&mut self, stream: StreamId, tick: Tick, report: ReportHandle) -> Option<Error> {
        // SAFETY: the launch has run, and a graph that prints has no later launch in flight.
        self.deferred.extend(unsafe { report.take_output() }.map(Deferred::Print));
        let failure = report.failure();
        if !report.is_shared() {
            self.reports.recycle(report);
        }
        Some(self.leave_unreported(stream, tick, report.thread, failure?))
    }

    /// Keeps a failure for a wait on its stream, unless an earlier one stands for it.
    pub fn leave_unreported(
        &mut self,
        stream: StreamId,
        tick: Tick,
        thread: ThreadId,
        error: Error,
    ) -> Error {
        let StreamState { unreported, last_event, .. } = &mut self.streams[stream];
        let mut recent = unreported.iter().rev().take_while(|earlier| earlier.tick > *last_event);
        if recent.all(|earlier| earlier.thread != thread) {
            unreported.push(Failure::new(tick, thread, error.clone()));
        }
        error
    }

    /// Poisons what an entry wrote with the failure of its inputs, or else with its own. The entry's
    /// uses are the stream's first `count` touches, and `named`.
    #[inline]
    fn propagate_failure(
        &mut self,
        stream: StreamId,
        count: usize,
        named: &[(ResourceId, Effect)],
        failure: Option<Error>,
    ) {
        let touches = &mut self.streams[stream].touches;
        let mut inputs =
            touches.range(..count).chain(named).filter(|(_, effect)| *effect != Effect::Overwrite);
        let cause = inputs.find_map(|&(id, _)| self.resources[id].poison.clone()).or(failure);
        for (id, effect) in touches.drain(..count).chain(named.iter().copied()) {
            let poison = &mut self.resources[id].poison;
            if effect == Effect::Overwrite || (effect.writes() && poison.is_none()) {
                poison.clone_from(&cause);
            }
        }
    }

    /// If `error` means that the device is lost, replaces it with the panic that caused it, if there is
    /// one.
    #[cold]
    pub fn diagnose(&mut self, error: Error) -> Error {
        if !error.has_lost_device() {
            return error;
        }
        let streams = self.streams.ids().map(|stream| &self.streams[stream]);
        let error = match recent::describe(
            streams.flat_map(|stream| stream.recent.after(stream.retired)).collect(),
        ) {
            Some(kernels) => error.with_note(kernels),
            None => error,
        };
        let mut reports: Vec<_> =
            self.streams.ids().flat_map(|stream| self.streams[stream].log.reports()).collect();
        reports.extend(self.shared_reports.iter().map(|report| (Tick::MAX, report)));
        reports.sort_by_key(|(tick, _)| *tick);
        // SAFETY: a lost device runs nothing.
        let outputs = reports.iter().filter_map(|(_, report)| unsafe { report.take_output() });
        self.deferred.extend(outputs.map(Deferred::Print));
        let first_failure = |traps| {
            let reports = reports.iter().filter(|(_, report)| report.traps() == traps);
            reports.filter_map(|(_, report)| report.failure()).next()
        };
        // A fault may also follow from a panic that did not trap, if `unsafe` code relied on the thread.
        let cause = first_failure(true).or_else(|| {
            Some(
                first_failure(false)?
                    .with_note("after that panic, this kernel or another one faulted"),
            )
        });
        self.lost.insert(cause.map_or(error, Error::into_fatal)).clone()
    }
}
