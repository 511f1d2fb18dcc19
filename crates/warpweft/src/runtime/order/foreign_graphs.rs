//! Work that goes into another library's graph, because the [borrowed](super::borrowed) stream is capturing.
//!
//! The library launches its graph where and when it likes, so none of that work is logged. The graph keeps the buffers
//! that it uses, and its kernels have [shared reports](super::shared_reports).

use std::sync::Mutex;

use super::Timeline;
use super::lease::this_thread;
use super::resource::STATICS;
use super::state::State;
use super::stream::StreamId;
use super::work::{Step, Use};
use crate::backend::cuda::CudaQueue;
use crate::backend::{Queue, downcast};
use crate::error::{Result, ensure};
use crate::sys::lock;

/// The steps of graphs that have been destroyed. The thread that learns of that must not call the driver, and so
/// cannot free their buffers.
static ABANDONED: Mutex<Vec<Step>> = Mutex::new(Vec::new());

pub(super) fn free_abandoned() {
    let abandoned = std::mem::take(&mut *lock(&ABANDONED));
    drop(abandoned);
}

impl Timeline {
    pub fn captures_for_lender(&self, stream: StreamId) -> Result<bool> {
        self.with(|state| Ok(state.streams[stream].captures_for_lender()))
    }

    /// Gives captured steps to the graph that `queue` is capturing. The runtime will not see that graph's launches, so
    /// it waits here for the work that they would depend on.
    pub(super) fn hand_over(&self, mut steps: Vec<Step>, queue: &dyn Queue) -> Result<()> {
        for step in &mut steps {
            step.uses.retain(|used| used.region.allocation.borrow.is_none());
        }
        steps.retain(|step| !step.uses.is_empty() || step.keep.is_some());
        let earlier = self.with(|state| {
            let mut earlier = Vec::from_iter(state.resources[STATICS].conflicts(false));
            for Use { region, effect } in steps.iter().flat_map(|step| &step.uses) {
                let resource = &mut state.resources[region.allocation.resource];
                resource.is_in_foreign_graph = true;
                earlier.extend(resource.conflicts(effect.writes()));
            }
            Ok(earlier)
        })?;
        if !steps.is_empty() {
            let abandon = move || lock(&ABANDONED).extend(steps);
            self.checked(downcast::<CudaQueue>(queue).after_captured_graph(abandon))?;
        }
        earlier.into_iter().try_for_each(|mark| self.settle(mark))
    }
}

impl State {
    /// Fails if this thread's work is going into another library's graph, so that it has no results to wait for.
    pub fn require_no_borrowed_capture(&self) -> Result<()> {
        let is_own = |&(stream, thread): &(StreamId, _)| {
            thread == this_thread() && self.streams[stream].captures_for_lender()
        };
        ensure!(
            !self.captures.iter().any(is_own),
            Unsupported,
            "the host cannot wait for a result while the caller's stream is capturing a graph; leave \
             the result on the device, with an iterator's `on(stream)` and an end such as `sum_into`"
        );
        Ok(())
    }

    /// Fails if one of the runtime's own graphs would keep borrowed memory.
    #[cold]
    pub fn require_capturable(&self, stream: StreamId, uses: &[Use]) -> Result<()> {
        for borrow in uses.iter().filter_map(|used| used.region.allocation.borrow) {
            ensure!(
                self.streams[stream].captures_for_lender(),
                Unsupported,
                "a graph cannot use `{}`, since the graph could outlive that borrowed memory",
                borrow.name
            );
        }
        Ok(())
    }
}
