//! Finds whether the address of a thread's own object can be stored in memory that other threads can read.

use super::access_path::{AccessPath, Tracked};
use super::{Code, Flow, Site};
use crate::llvm::Value;

/// The most facts that are derived for one object. A program has many objects, and the search is breadth-first, so it
/// finds a short way to shared memory early.
const MAX_FACTS: usize = 8_000;

impl<C: Code> Flow<'_, C> {
    /// Returns a [shared](Code::is_shared) variable or kernel parameter from which loads can lead to `object`, which is
    /// a stack slot or a thread-local. Losing track of the address does not count as finding one.
    pub(crate) fn shared_holder(mut self, object: Value) -> Option<Value> {
        self.max_facts = MAX_FACTS;
        let path = AccessPath::new(Tracked::At(None));
        if object.is_global() {
            self.spread(object, path);
        } else {
            let site = Site { context: self.context(object.function(), None), value: object };
            self.forward(site, path);
        }
        self.solve();
        self.holder
    }

    /// Notes that a variable or a kernel's parameter has an access path.
    pub(super) fn note_holder(&mut self, holder: Value, path: &AccessPath) {
        if path.tracked.is_queried() && !path.is_direct() && self.code.is_shared(holder) {
            self.holder.get_or_insert(holder);
        }
    }
}
