//! Hides from ptxas that a function never returns, where a kernel that reaches it uses `setmaxnreg`.
//!
//! ptxas 13.0 crashes on a `.noreturn` function that is called under two different limits, as the one
//! that reports panics is. The driver has the same compiler, and would take the program down.

use crate::graph::{self, Graph};
use crate::llvm::Value;
use crate::plan::Plan;
use crate::target::Program;

pub(super) fn rewrite(plan: &Plan, program: &Program) {
    let sets_limit = |ptx: &Value| ptx.is_assembly() && ptx.assembly_text().contains("setmaxnreg");
    if !program.inline_ptx.keys().any(sets_limit) {
        return;
    }
    let graph = Graph::new(&program.module);
    for (_, entry) in plan.entries(program) {
        let reach = graph.reach(&[entry]);
        if graph::instructions(&reach).filter_map(Value::callee).any(|it| sets_limit(&it)) {
            let defined = reach.into_iter().filter(|it| it.is_function() && !it.is_declaration());
            defined.for_each(|function| function.unmark("noreturn"));
        }
    }
}
