//! Gives each thread its own `thread_local!` variables, in a block on its kernel's stack. They start
//! afresh with each launch. The optimise stage has already added the calls of their destructors.

use std::collections::HashMap;

use crate::analysis::graph::Graph;
use crate::llvm::{Builder, Module, Value};
use crate::rewrite::implicit;

/// A placeholder function that yields the address of the thread's block of variables.
const BLOCK: &str = "warpweft.implicit.thread_locals";

pub(super) fn rewrite(module: &Module) {
    let (mut offsets, mut size, mut align) = (HashMap::new(), 0u64, 1);
    let variables: Vec<_> =
        module.variables().into_iter().filter(|variable| variable.is_thread_local()).collect();
    for &variable in &variables {
        size = size.next_multiple_of(variable.alignment().max(1));
        offsets.insert(variable, size);
        size += module.size_of(variable.value_type());
        align = align.max(variable.alignment());
    }
    if variables.is_empty() {
        return;
    }

    let graph = Graph::new(module);
    let entries = module.entries().into_iter();
    let usable: HashMap<_, _> = entries.map(|entry| (entry, graph.usable(entry))).collect();
    let block = module.declare(BLOCK, module.context().pointer().function(&[]));
    for call in module.calls_of("llvm.threadlocal.address.p0") {
        call.replace(call.operand(0));
    }
    for function in module.definitions() {
        module.localise(function, |builder, global| {
            offsets.get(&global).map(|&offset| builder.offset(builder.call(block, &[]), offset))
        });
    }

    // Each original variable now only holds the initial value to copy.
    for &variable in &variables {
        variable.set_thread_local(false);
        variable.set_read_only(true);
    }
    implicit::pass_down(module, BLOCK, |entry: Value| {
        let builder = Builder::at_start(entry);
        let block = builder.alloca(size, align);
        let needs_value = |variable: &&Value| {
            usable[&entry].contains(variable)
                && !variable.initialiser().is_some_and(Value::is_undefined)
        };
        for &variable in variables.iter().filter(needs_value) {
            let (size, align) =
                (module.size_of(variable.value_type()), variable.alignment().max(1));
            builder.copy_bytes(builder.offset(block, offsets[&variable]), variable, size, align);
        }
        block
    });
}
