//! Leases, under which the host accesses device memory.

use std::marker::PhantomData;
use std::thread::{self, ThreadId};

use smallvec::SmallVec;

use super::Timeline;
use super::resource::ResourceId;
use super::state::State;
use super::stream::Mark;
use super::work::{Footprint, Use};
use crate::error::{Result, ensure};
use crate::runtime::memory::Allocation;
use crate::sys::lock;

/// The kind of access that the host will make to an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Copies from the allocation, and also waits for the whole stream that last wrote it.
    Download,
    Read,
    Update,
    /// Writes the allocation without reading it, so poison does not matter.
    Overwrite,
}

impl Intent {
    fn writes(self) -> bool {
        matches!(self, Intent::Update | Intent::Overwrite)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Hold {
    resource: ResourceId,
    write: bool,
    /// Whether no kernel at all may run.
    excludes_kernels: bool,
    thread: ThreadId,
}

/// The leases of a device.
#[derive(Default)]
pub(super) struct Leases(Vec<Hold>);

impl Leases {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the caller has to wait for a conflicting lease. One that the calling thread holds is an
    /// error, since the wait would deadlock.
    fn block(&self, conflicts: impl Fn(&Hold) -> bool) -> Result<bool> {
        let mut holds = self.0.iter().filter(|hold| conflicts(hold)).peekable();
        let any = holds.peek().is_some();
        ensure!(
            holds.all(|hold| hold.thread != this_thread()),
            InUse,
            "this thread holds, on the host, memory that the device may use; drop the `HostRef` or \
             `HostMut` first"
        );
        Ok(any)
    }

    /// Whether work has to wait for a lease to end.
    pub fn block_work(&self, Footprint { uses, statics }: Footprint<'_>) -> Result<bool> {
        let like_a_kernel = statics.is_some();
        self.block(|hold| {
            let clashes = |used: &Use| {
                used.region.allocation.resource == hold.resource
                    && (hold.write || used.effect.writes())
            };
            (hold.excludes_kernels && like_a_kernel) || uses.iter().any(clashes)
        })
    }

    /// Ends the leases on a freed allocation, and returns whether it had any. It does only if their guards were leaked.
    pub fn forget(&mut self, resource: ResourceId) -> bool {
        self.0.extract_if(.., |hold| hold.resource == resource).count() > 0
    }
}

#[inline]
pub(super) fn this_thread() -> ThreadId {
    thread_local!(static ID: ThreadId = thread::current().id());
    ID.with(|id| *id)
}

/// While this lives, no work on the device conflicts with what the host does to an allocation.
///
/// Safety does not rest on its drop: a leaked lease only keeps the device from the memory.
pub(crate) struct Lease {
    timeline: &'static Timeline,
    hold: Hold,
    /// The lease records its thread, so it must stay on that thread.
    unsendable: PhantomData<*const ()>,
}

impl Timeline {
    /// Waits until the host may access `allocation` as `intent` says. The allocation must outlive the
    /// lease.
    pub fn lease(&'static self, allocation: &Allocation, intent: Intent) -> Result<Lease> {
        let (resource, excludes_kernels) = (allocation.resource, allocation.excludes_kernels);
        let hold =
            Hold { resource, write: intent.writes(), excludes_kernels, thread: this_thread() };
        let clashes = |other: &Hold| other.resource == resource && (other.write || hold.write);
        let (marks, is_in_foreign_graph) = self.when(
            |state| state.leases.block(clashes),
            |state| {
                state.require_valid(allocation)?;
                if intent != Intent::Overwrite {
                    state.require_no_borrowed_capture()?;
                }
                state.log_earlier_uses(allocation);
                state.leases.0.push(hold);
                Ok((state.awaited_by(hold, intent), state.resources[resource].is_in_foreign_graph))
            },
        )?;
        let lease = Lease { timeline: self, hold, unsendable: PhantomData };
        marks.iter().try_for_each(|&mark| self.settle(mark))?;
        if is_in_foreign_graph {
            self.wait_for_unlogged()?;
        }
        if intent != Intent::Overwrite {
            self.with(|state| state.require_unpoisoned(resource, &marks))?;
        }
        Ok(lease)
    }
}

impl State {
    /// The work that has to have run before a lease starts.
    fn awaited_by(&self, hold: Hold, intent: Intent) -> SmallVec<[Mark; 4]> {
        if hold.excludes_kernels {
            return self.streams.ends().collect();
        }
        let resource = &self.resources[hold.resource];
        let writer = resource.writer.filter(|&mark| self.streams.is_open(mark));
        let stream =
            writer.filter(|_| intent == Intent::Download).map(|at| self.streams.end(at.stream));
        stream.into_iter().chain(resource.conflicts(hold.write)).collect()
    }

    /// Returns the failure that has poisoned an allocation. If there is none, returns an unreported
    /// failure among the awaited work that this thread launched.
    ///
    /// Other threads' failures are left to them, since unrelated threads share the default stream.
    fn require_unpoisoned(&mut self, resource: ResourceId, awaited: &[Mark]) -> Result<()> {
        if let Some(poison) = self.resources[resource].poison.clone() {
            self.mark_read(&poison);
            return Err(poison);
        }
        self.shared_reports.require_no_own_failure()?;
        self.report(awaited, |failure| failure.thread == this_thread())
    }
}

impl Lease {
    /// Clears the allocation's poison, after the host has overwritten all of it.
    pub fn overwritten(&self) {
        lock(&self.timeline.state).resources[self.hold.resource].poison = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.timeline.require_unforked().is_err() {
            return;
        }
        let holds = &mut lock(&self.timeline.state).leases.0;
        if let Some(index) = holds.iter().position(|hold| *hold == self.hold) {
            holds.swap_remove(index);
        }
        self.timeline.lease_ended.notify_all();
    }
}
