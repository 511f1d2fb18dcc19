//! Refuses closures that reach host memory.
//!
//! The collect stage has found which of a closure's words are pointers. This follows them through the
//! optimised code, and refuses an access or a call through one, and a comparison of one with an address
//! on the device. It also refuses one that leaves the thread's registers and stack, since other threads
//! and later launches could then use it.

use std::collections::HashSet;
use std::ops::Range;

use super::trace::{Problem, Problems};
use crate::flow::{Effect, Event, Flow, Linked, Scope};
use crate::llvm::{Module, Opcode, Value};
use crate::model::Kernel;

const HELP: &str = "a GPU cannot follow a captured reference or function pointer: capture the value itself \
                    with `move`, pass the data as a buffer, or name the static or function inside the closure";

pub(super) fn find(module: &Module, kernel: &Kernel, entry: Value, reach: &[Value]) -> Problems {
    let mut problems = Problems::new();
    for ((param, facts), mut values) in
        kernel.spec.params.iter().zip(&kernel.params).zip(kernel.values(entry))
    {
        let Some(closure) = values.pop().filter(|_| facts.unchecked && param.size >= 8) else {
            continue;
        };
        let mut code = Linked::new(reach);
        let mut captured = HashSet::new();
        let mut follow = |scope, bytes: &Range<i64>| {
            let mut flow = Flow::new(module, &mut code, scope);
            let events = flow.follow_param(entry, closure, std::slice::from_ref(bytes));
            let comparisons = events.iter().filter(|event| event.effect == Effect::Compares);
            let compared = comparisons.flat_map(|event| event.site.value.operands());
            captured.extend(compared.filter(|&value| flow.is_tracked(value)));
            events
        };
        let mut events: Vec<_> =
            facts.pointers.iter().flat_map(|bytes| follow(Scope::Pointer, bytes)).collect();
        if facts.pointers.is_empty() {
            // A captured integer is harmless, unless the code later turns it into an address.
            events = follow(Scope::Registers, &(0..param.size as i64));
            events.retain(is_use);
        }
        // A comparison with null or with another captured pointer gives the same answer as on the host.
        let is_devices = |value: Value| is_address(value) && !captured.contains(&value);
        events.retain(|event| match event.effect {
            Effect::Compares => event.site.value.operands().into_iter().any(is_devices),
            effect => effect != Effect::Loads,
        });

        // If the pointer is used, report only the uses, and not the stores that lead to them.
        let is_used = events.iter().any(is_use);
        let problem = Problem::new(
            format!(
                "the closure `{}` of kernel `{}` {} a pointer to host memory",
                param.name,
                kernel.spec.name,
                if is_used { "uses" } else { "stores or passes on" }
            ),
            HELP,
        );
        let shown = events.iter().filter(|event| is_use(event) == is_used);
        problems.extend(shown.map(|event| (event.site.value, problem.clone())));
    }
    problems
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
