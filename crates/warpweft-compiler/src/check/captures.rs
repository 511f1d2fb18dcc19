//! Refuses closures that reach host memory.
//!
//! The collect stage has listed the pointers that a launch passes as they are. This follows them through the
//! optimised code, and refuses an access or a call through one, and a comparison of one with an address
//! on the device. It also refuses one that leaves the thread's registers and stack, since other threads
//! and later launches could then use it.

use std::collections::HashSet;
use std::ops::Range;

use super::trace::{Problem, Problems};
use crate::flow::{Effect, Event, Flow, Linked, Scope};
use crate::llvm::{Module, Opcode, Value};
use crate::model::{HostData, HostPointer, Kernel};

pub(super) fn find(module: &Module, kernel: &Kernel, entry: Value, reach: &[Value]) -> Problems {
    let (mut problems, mut search) = (Problems::new(), Search { module, entry, reach });
    for ((param, facts), mut values) in
        kernel.spec.params.iter().zip(&kernel.params).zip(kernel.values(entry))
    {
        let Some(value) = values.pop().filter(|value| value.ty().is_pointer()) else { continue };
        let mut refuse = |events: Vec<Event>, name: &str, data: HostData| {
            // If the pointer is used, report only the uses, and not the stores that lead to them.
            let is_used = events.iter().any(is_use);
            let message = format!(
                "a closure {} a pointer to host memory, which it has from `{name}`",
                if is_used { "uses" } else { "stores or passes on" }
            );
            let problem = Problem::new(message, data.advice(name));
            let shown = events.iter().filter(|event| is_use(event) == is_used);
            problems.extend(shown.map(|event| (event.site.value, problem.clone())));
        };
        for (pointer, events) in search.follow_all(value, &facts.pointers) {
            if pointer.is_certain || events.iter().any(is_use) {
                refuse(events, &pointer.name, pointer.data);
            }
        }
        if facts.is_copy {
            refuse(search.stores_in_statics(value), &param.name, HostData::Other);
        } else if facts.is_closure && facts.pointers.is_empty() && param.leaves.is_empty() {
            // A captured integer is harmless, unless the code later turns it into an address.
            let (mut events, _) = search.follow(value, Scope::Registers, 0..param.size as i64);
            events.retain(|event| is_use(event) && event.effect != Effect::Compares);
            refuse(events, &param.name, HostData::Other);
        }
    }
    problems
}

struct Search<'a> {
    module: &'a Module,
    entry: Value,
    reach: &'a [Value],
}

impl Search<'_> {
    /// What is done with each of a parameter's pointers, less what gives the same answer as on the host: a load
    /// of it, and a comparison with null or with another of them.
    fn follow_all<'p>(
        &mut self,
        param: Value,
        pointers: &'p [HostPointer],
    ) -> Vec<(&'p HostPointer, Vec<Event>)> {
        let (mut all, mut captured) = (Vec::new(), HashSet::new());
        for pointer in pointers {
            let (events, compared) = self.follow(param, Scope::Pointer, pointer.bytes.clone());
            captured.extend(compared);
            all.push((pointer, events));
        }
        let is_devices = |value: Value| is_address(value) && !captured.contains(&value);
        for (_, events) in &mut all {
            events.retain(|event| match event.effect {
                Effect::Compares => event.site.value.operands().into_iter().any(is_devices),
                effect => effect != Effect::Loads,
            });
        }
        all
    }

    /// Follows some bytes of a parameter. Also returns the operands of comparisons that come from those bytes.
    fn follow(&self, param: Value, scope: Scope, bytes: Range<i64>) -> (Vec<Event>, Vec<Value>) {
        let mut code = Linked::new(self.reach);
        let mut flow = Flow::new(self.module, &mut code, scope);
        let events = flow.follow_param(self.entry, param, &[bytes]);
        let comparisons = events.iter().filter(|event| event.effect == Effect::Compares);
        let operands = comparisons.flat_map(|event| event.site.value.operands());
        let compared = operands.filter(|&value| flow.is_tracked(value)).collect();
        (events, compared)
    }

    /// The stores that leave the address of a borrowed value's copy in a static, which outlives the copy.
    fn stores_in_statics(&self, copy: Value) -> Vec<Event> {
        let mut code = Linked::new(self.reach);
        let mut flow = Flow::new(self.module, &mut code, Scope::Pointer);
        let mut events = flow.follow_param(self.entry, copy, &[]);
        let is_holder = |&global: &Value| {
            global.is_variable() && !global.is_thread_local() && flow.is_held_by(global)
        };
        let is_kept = self.reach.iter().any(is_holder);
        events.retain(|event| is_kept && event.effect == Effect::Escapes);
        events
    }
}

fn is_use(event: &Event) -> bool {
    matches!(event.effect, Effect::Reads(_) | Effect::Writes(_) | Effect::Calls | Effect::Compares)
}

fn is_address(value: Value) -> bool {
    if value.is_constant() {
        return !value.globals_within().is_empty();
    }
    value.ty().is_pointer() || value.is(Opcode::PTR_TO_INT)
}
