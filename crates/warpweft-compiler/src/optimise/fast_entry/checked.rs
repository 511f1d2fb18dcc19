//! A kernel's *checked entry*: a second fast entry, which keeps the checks that the first turns into preconditions.
//!
//! A precondition can be stronger than its check, and the general entry is often several times slower. Few kernels
//! have such a precondition, and which do is known only once the fast entry has lost its checks. So the checked entry
//! stays empty while the fast one is specialised, and is then copied from it.

use super::Preconditions;
use super::specialise::call_of_body;
use crate::Error;
use crate::llvm::{Copies, Value};
use crate::model::{DeviceModule, Plan};
use crate::optimise::Passes;

/// The most instructions in a kernel that gets a checked entry.
const MAX_SIZE: usize = 4000;

/// Empties the checked entries that still only call their kernels' bodies, and returns them.
///
/// When a module is optimised for a second time there are none. Its fast entries no longer have the checks to copy.
pub(in crate::optimise) fn empty_checked_entries(plan: &Plan, device: &DeviceModule) -> Vec<Value> {
    let checked = plan.entries(device).filter(|(kernel, _)| kernel.keeps_checks);
    let empty = |(_, entry)| call_of_body(entry).map(Value::erase).map(|()| entry);
    checked.filter_map(empty).collect()
}

impl Preconditions<'_> {
    /// Gives this empty checked entry the code and the preconditions that its fast entry has so far.
    pub(in crate::optimise) fn copy_from(
        &mut self,
        fast: &Preconditions,
        device: &DeviceModule,
    ) -> Result<(), Error> {
        self.conditions = fast.conditions.clone();
        self.conditions.is_cautious = true;
        self.entry.copy_attributes(fast.entry);
        let mut copies = Copies::default();
        for (theirs, own) in fast.entry.params().into_iter().zip(self.entry.params()) {
            copies.substitute(theirs, own);
        }
        copies.copy(&fast.entry.blocks(), self.entry.blocks()[0]);
        Passes::new(device, self.entry).run("unreachableblockelim")
    }

    /// Whether this fast entry's checked entry is worth its time to build and to load.
    pub(in crate::optimise) fn needs_checked_entry(&self) -> bool {
        self.conditions.pruned().may_be_too_strong() && self.entry.instructions().len() <= MAX_SIZE
    }
}
