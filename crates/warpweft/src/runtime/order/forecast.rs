//! Works out how failures will spread through the work in flight, as retiring it would.

use std::collections::HashMap;

use super::named::StaticAccess;
use super::remote::Ticket;
use super::reports::ReportHandle;
use super::resource::ResourceId;
use super::state::State;
use super::work::Effect;
use crate::error::Error;

/// The parts of a log's entry by which its work can fail.
#[derive(Default)]
pub(super) struct Pending {
    pub report: Option<ReportHandle>,
    pub ticket: Option<Ticket>,
}

impl State {
    /// Calls `doomed`, in order, for each piece of work whose inputs a failure that is known by now will poison.
    pub fn forecast(&mut self, mut doomed: impl FnMut(&Pending, &Error)) {
        let reports = || self.streams.ids().flat_map(|stream| self.streams[stream].log.reports());
        if !self.has_failed && reports().all(|(_, report)| report.failure_so_far().is_none()) {
            return;
        }
        let mut pending = Vec::new();
        for stream in self.streams.ids().map(|stream| &self.streams[stream]) {
            let mut touches = stream.touches.iter().copied();
            for (tick, count, entry) in stream.log.entries() {
                let uses: Vec<_> = touches.by_ref().take(count).collect();
                let work = entry
                    .map(|entry| Pending { report: entry.report, ticket: entry.ticket.clone() });
                pending.push((
                    tick,
                    uses,
                    work.unwrap_or_default(),
                    entry.and_then(|entry| entry.static_access),
                ));
            }
        }
        pending.sort_by_key(|&(tick, ..)| tick);

        let mut changed: HashMap<ResourceId, Option<Error>> = HashMap::new();
        let mut bindings = Vec::new();
        for (_, mut uses, work, static_access) in pending {
            if let Some(StaticAccess::Binds { header, .. }) = static_access {
                bindings.push((header, self.resources[header].elements));
            }
            uses.extend(static_access.into_iter().flat_map(|access| self.resolve(access)));
            let poison = |id| changed.get(&id).unwrap_or(&self.resources[id].poison).clone();
            let mut inputs = uses.iter().filter(|(_, effect)| *effect != Effect::Overwrite);
            let inherited = inputs.find_map(|&(id, _)| poison(id));
            inherited.iter().for_each(|cause| doomed(&work, cause));
            let cause = inherited.or_else(|| work.report?.failure_so_far());
            let written = uses.into_iter().filter(|(_, effect)| effect.writes());
            changed.extend(written.map(|(id, _)| (id, cause.clone())));
        }
        // The global arrays go back to the elements that they have as of the work that has been retired.
        for (header, elements) in bindings.into_iter().rev() {
            self.resources[header].elements = elements;
        }
    }
}
