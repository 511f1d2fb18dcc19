//! Passes a value from each kernel down to the functions that ask for it, as a further parameter.
//!
//! A GPU has no per-thread or per-launch variables, but the whole program is here. If a function
//! that needs the value may be called through a pointer, then all such functions and calls take it.

use std::collections::HashMap;

use crate::analysis::graph::{self, Graph};
use crate::llvm::{Builder, Module, Value};

/// Replaces every call of `marker` with the value. `source` supplies it within each function whose parameters
/// are fixed: a kernel's entry, or a function that other code calls.
pub(crate) fn pass_down(module: &Module, marker: &str, mut source: impl FnMut(Value) -> Value) {
    let Some(marker) = module.get(marker).filter(|marker| marker.is_used()) else { return };
    let (graph, retained) = (Graph::new(module), module.retained());
    let is_root = |function: Value| function.is_kernel() || retained.contains(&function);
    let callers = |function: Value| match is_root(function) {
        true => Vec::new(),
        false => function.calls().into_iter().map(Value::function).collect(),
    };
    let mut needing = graph::closure(&callers(marker), callers);
    let through_pointers = needing.iter().any(|function| graph.address_taken.contains(function));
    if through_pointers {
        let calling =
            module.definitions().filter(|function| graph.call_indirectly.contains(function));
        needing =
            graph::closure(&[needing, graph.address_taken, calling.collect()].concat(), callers);
    }

    let mut values = HashMap::new();
    for function in &mut needing {
        let value = if is_root(*function) {
            source(*function)
        } else {
            *function = module.append_param(*function, marker.value_type().result());
            *function.params().last().expect("one was just added")
        };
        values.insert(*function, value);
    }
    for function in needing {
        for call in function.instructions() {
            let Some(callee) = call.callee() else { continue };
            if callee == marker {
                call.replace(values[&function]);
            } else if values.contains_key(&callee) && !is_root(callee)
                || through_pointers && call.is_indirect_call()
            {
                Builder::append_argument(call, values[&function]);
            }
        }
    }
}
