//! Finds whether the address of a thread's own object can be stored in memory that other threads can read.

use super::access_path::{AccessPath, Tracked};
use super::{Code, Flow, Site};
use crate::llvm::Value;

/// The most facts that are derived for one object. A program has many objects, and the search is breadth-first, so it
/// finds a short way to shared memory early.
const MAX_FACTS: usize = 8_000;

/// The outcome of following an object's address.
pub(crate) struct Search {
    /// A [shared](Code::is_shared) variable or kernel parameter from which loads can lead to the object.
    pub(crate) holder: Option<Value>,
    /// Each place past which the address was not followed. Without a holder, the address can leave its thread only there.
    pub(crate) gaps: Vec<Gap>,
}

/// A place where the analysis stops following an address.
#[derive(Clone, Copy)]
pub(crate) enum Gap {
    /// The analysis reached one of its limits in this function.
    Limit(Value),
    /// This instruction computes something from the address.
    Computation(Value),
    /// This load may read the address as a float, or a part of it.
    Piece(Value),
    /// The address goes to a function without a body, or to inline PTX. Unless it `is_direct`, it is behind an argument.
    Call { call: Value, callee: Value, is_direct: bool },
    /// Loads from this variable or parameter can lead to the object, but it does not count as shared.
    Holder(Value),
}

impl<C: Code> Flow<'_, C> {
    /// Follows the address of `object`, which is a stack slot or a thread-local, until it finds a shared holder.
    pub(crate) fn search(&mut self, object: Value) -> Search {
        self.max_facts = MAX_FACTS;
        let path = AccessPath::new(Tracked::At(None));
        if object.is_global() {
            self.spread(object, path);
        } else {
            let site = Site { context: self.context(object.function(), None), value: object };
            self.forward(site, path);
        }
        self.solve();
        Search { holder: self.holder, gaps: std::mem::take(&mut self.gaps) }
    }

    /// Notes that a variable or a parameter has an access path.
    pub(super) fn note_holder(&mut self, holder: Value, path: &AccessPath) {
        if !path.tracked.is_queried() || path.is_direct() {
            return;
        }
        match self.code.is_shared(holder) {
            true => _ = self.holder.get_or_insert(holder),
            false => self.gaps.push(Gap::Holder(holder)),
        }
    }

    /// Notes that an access path goes no further.
    pub(super) fn note_gap(&mut self, path: &AccessPath, gap: Gap) {
        if path.tracked.is_queried() {
            self.gaps.push(gap);
        }
    }
}
