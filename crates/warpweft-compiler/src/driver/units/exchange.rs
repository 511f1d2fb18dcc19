//! Finds whether the address of a function can leave a unit, and whether an address can enter it.
//!
//! An address travels in a buffer, in an argument, or in a tagged static that the host copies. It may be an integer there, or
//! lie behind other pointers, as a boxed trait object's does. An untagged static only relays addresses among the units that
//! share it. Wherever the analysis loses track, the answer is yes.

use crate::flow::{Effect, Event, Flow, Linked, Scope};
use crate::llvm::{Module, Value};
use crate::model::{Kernel, Plan};
use crate::{log, path};

/// The optimised code of a unit.
pub(super) struct Code<'a> {
    module: &'a Module,
    /// All that its kernels and statics lead to.
    reach: &'a [Value],
    tagged: Vec<Value>,
    /// The untagged statics that other units may share.
    untagged: Vec<Value>,
}

impl<'a> Code<'a> {
    pub(super) fn new(plan: &Plan, module: &'a Module, reach: &'a [Value]) -> Code<'a> {
        let tagged = plan.variables.iter().filter_map(|variable| module.get(&variable.spec.symbol));
        let untagged = plan.statics.iter().filter_map(|known| module.get(&known.symbol));
        let untagged = untagged.filter(|variable| !variable.is_read_only()).collect();
        Code { module, reach, tagged: tagged.collect(), untagged }
    }

    /// Whether the address of one of `functions`, or anything in an untagged static, may leave.
    pub(super) fn sends(&self, functions: &[Value]) -> bool {
        // Formatting keeps none of the addresses that it is given, and following them through it would lose track.
        let is_formatting = |global: Value| {
            global.is_function() && path::is_formatting(&path::path(&global.name()))
        };
        let others =
            Vec::from_iter(self.reach.iter().copied().filter(|&global| !is_formatting(global)));
        let linked = &mut Linked::new(&others);
        let mut flow = Flow::new(self.module, linked, Scope::Data);
        // A store through a kernel's parameter is lost, since a kernel has no caller.
        let leaves = |events| {
            has(events, "the address of a function may leave", |effect| match effect {
                Effect::Passes(callee) => !is_formatting(callee),
                _ => effect == Effect::Lost,
            })
        };
        functions.iter().any(|&function| leaves(flow.follow_global(function)))
            || self.untagged.iter().any(|&variable| leaves(flow.follow_contents(variable)))
            || self.tagged.iter().any(|&variable| flow.is_held_by(variable))
    }

    /// Whether a kernel may use data from outside as an address, or leave it in an untagged static.
    pub(super) fn receives(&self, kernel: &Kernel, entry: Value) -> bool {
        let linked = &mut Linked::new(self.reach);
        let mut flow = Flow::new(self.module, linked, Scope::Data);
        let is_used = |events| {
            use Effect::{Calls, Lost, Reads, Writes};
            has(events, "an address may enter", |effect| {
                matches!(effect, Reads(_) | Writes(_) | Calls | Lost)
            })
        };
        for (param, values) in kernel.spec.params.iter().zip(kernel.values(entry)) {
            // A buffer's other pieces are its lengths and strides.
            let count = if param.access.is_some() { 1 } else { values.len() };
            for &value in &values[..count.min(values.len())] {
                if is_used(flow.follow_data(entry, value)) {
                    return true;
                }
            }
        }
        self.tagged.iter().any(|&variable| is_used(flow.follow_contents(variable)))
            || self.untagged.iter().any(|&variable| flow.is_held_by(variable))
    }
}

/// Whether some event has an effect that passes `test`. Logs the first, which explains why units share a module.
fn has(events: Vec<Event>, meaning: &str, test: impl Fn(Effect) -> bool) -> bool {
    let found = events.into_iter().find(|event| test(event.effect));
    if let Some(event) = found.filter(|event| event.site.value.is_instruction()) {
        log!("{meaning} the unit, in `{}`", path::path(&event.site.value.function().name()));
    }
    found.is_some()
}
