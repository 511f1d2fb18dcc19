//! Decides which functions must be inlined, and which must not.
//!
//! The standard library keeps its panic functions out of line and passes them addresses, which would
//! put values in local memory. Inlined, they shrink to one call of the reporter with constants, and
//! whatever only a formatted message needed is dead. Formatting itself is cold and large: inlined
//! everywhere, it would cost ptxas tens of seconds. So would library code that uses the heap, whose
//! time goes to the allocator anyway.
//!
//! `wgmma` belongs in the kernel itself, however large that gets: ptxas will not keep products in flight
//! in a function that is called.

use warpweft_image::paths;

use crate::analysis::graph;
use crate::llvm::{Module, Value};
use crate::model::Plan;
use crate::model::markers::AT_THREAD_END;
use crate::{Job, path};

/// The crates whose `noreturn` functions are panics.
const PANICKING: [&str; 4] = ["core", "alloc", "std", "warpweft"];

/// The functions that stay out of line.
const OUT_OF_LINE: [&str; 4] =
    [paths::WRITE_AND_STOP, paths::LEAVE_GRID_BARRIER, paths::GIVE_UP, paths::PANIC_IN_FULL];

/// The modules whose larger functions stay out of line.
const FORMATTING: [&str; 4] =
    ["core::fmt", "alloc::fmt", "core::num::flt2dec", "core::num::bignum"];
const LARGE: usize = 60;

pub(super) fn rewrite(module: &Module, job: &Job, plan: &Plan) {
    keep_heap_users_small(module, plan);
    inline_products(module);
    // Merged calls would no longer name their destructors.
    module.get(AT_THREAD_END).into_iter().for_each(|function| function.mark("nomerge"));
    for function in module.definitions() {
        let path = path::path(&function.name());
        if OUT_OF_LINE.contains(&path.as_str()) {
            // Merged calls would take their arguments from phis, which are set on the hot path.
            function.mark("nomerge");
            continue;
        }
        if function.is_marked("noreturn") && path::is_within(&path, &PANICKING) {
            if !job.format_panics || path::is_within(&path, &["warpweft"]) {
                function.always_inline();
            }
        } else if is_formatting(&path)
            && !function.is_marked("inlinehint")
            && function.instructions().len() > LARGE
        {
            function.never_inline();
        }
    }
}

fn inline_products(module: &Module) {
    let is_product =
        |callee: Value| callee.is_assembly() && callee.assembly_text().contains("wgmma.");
    let products = module.instructions().filter(|call| call.callee().is_some_and(is_product));
    let holders: Vec<_> = products.map(Value::function).collect();
    let callers = |function: Value| function.calls().into_iter().map(Value::function).collect();
    let functions = graph::closure(&holders, callers).into_iter();
    functions.filter(|function| !function.is_marked("noinline")).for_each(Value::always_inline);
}

fn keep_heap_users_small(module: &Module, plan: &Plan) {
    let users_crates: Vec<_> =
        plan.kernels.iter().filter_map(|kernel| path::crate_of(&kernel.spec.path)).collect();
    let callers = |function: Value| {
        let callers = function.calls().into_iter().map(Value::function);
        callers.filter(|caller| !caller.is_marked("noreturn")).collect()
    };
    let heap: Vec<_> = ["malloc", "free"].into_iter().filter_map(|name| module.get(name)).collect();
    for function in graph::closure(&heap, callers) {
        if !function.is_declaration() && !path::symbol_is_within(&function.name(), &users_crates) {
            function.mark("optsize");
            // Use a CPU's inline threshold for every caller. LLVM's threshold for a GPU is eleven times
            // higher.
            function.mark_with("function-inline-threshold", "250");
        }
    }
}

fn is_formatting(path: &str) -> bool {
    path::is_within(path, &FORMATTING) || path.contains(" as core::fmt::")
}
