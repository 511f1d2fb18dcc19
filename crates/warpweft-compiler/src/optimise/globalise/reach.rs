//! The code that some entries reach, with the functions in it that wait and the variables that threads can share.

use std::collections::HashSet;

use warpweft_image::paths;

use crate::analysis::graph::{self, Graph};
use crate::analysis::origins::{follow_outside_addresses, is_foreign};
use crate::llvm::{AddressSpace, Value};
use crate::model::DeviceModule;
use crate::path;

/// The crate whose static holds what rayon's queues have discarded. That garbage has stale addresses of jobs, and may be
/// destroyed at any later time, so nothing follows them.
const GARBAGE_COLLECTOR: &str = "crossbeam_epoch";

pub(super) struct Reach<'a> {
    pub(super) device: &'a DeviceModule,
    graph: &'a Graph,
    pub(super) globals: HashSet<Value>,
    /// The globals through which addresses are followed. Formatting and the stand-ins keep none that they are given.
    pub(super) code: Vec<Value>,
    /// Whether the code loads pointers from buffers, or makes them of integers that it has loaded or been given.
    pub(super) rebuilds_addresses: bool,
}

impl<'a> Reach<'a> {
    pub(super) fn new(device: &'a DeviceModule, graph: &'a Graph, roots: &[Value]) -> Self {
        let mut code = graph.reach(roots);
        let globals = code.iter().copied().collect();
        code.retain(|global| {
            !global.is_function() || !path::is_formatting(&path::path(&global.name()))
        });
        Reach { device, graph, globals, rebuilds_addresses: follow_outside_addresses(&code), code }
    }

    /// The functions that may run an instruction which `is_wait`, or call a foreign function, and then return.
    pub(super) fn waiting_functions(
        &self,
        is_wait: fn(&DeviceModule, Value) -> bool,
    ) -> HashSet<Value> {
        let may_wait = |instruction: Value| {
            is_wait(self.device, instruction)
                || instruction
                    .callee()
                    .is_some_and(|callee| callee.is_function() && is_foreign(callee))
        };
        let waits = |function: &Value| {
            function.is_function()
                && function.instructions().into_iter().any(may_wait)
                && !path::symbol_is_within(&function.name(), &[paths::PRINT])
        };
        let callers = |function: Value| {
            let mut callers = Vec::from_iter(function.calls().into_iter().map(Value::function));
            if self.graph.address_taken.contains(&function) {
                callers.extend(&self.graph.call_indirectly);
            }
            callers.retain(|caller| self.globals.contains(caller) && !caller.is_marked("noreturn"));
            callers
        };
        let own = Vec::from_iter(self.globals.iter().copied().filter(waits));
        graph::closure(&own, callers).into_iter().collect()
    }
}

/// Whether a global is a static through which threads could share an object.
pub(super) fn is_static(global: Value) -> bool {
    global.is_variable()
        && !global.name().contains(GARBAGE_COLLECTOR)
        && !global.is_read_only()
        && !global.is_thread_local()
        && !is_shared_memory(global)
}

pub(super) fn is_shared_memory(global: Value) -> bool {
    global.is_variable() && global.ty().address_space() == AddressSpace::SHARED
}
