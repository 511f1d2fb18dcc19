//! Redirects a call to the stand-in of a [scope](crate::host::scopes) if every call path to it passes through
//! that scope.
//!
//! rustc may have inlined the function that starts a scope, so this needs debug information. A function that
//! is also reached from outside the scope keeps its calls, and the check stage then judges them as usual.

use std::collections::HashSet;

use crate::analysis::graph;
use crate::host::scopes::{self, Scope};
use crate::host::support;
use crate::llvm::{Module, Value};
use crate::model::Plan;

/// Redirects each call that is reached only within a scope to a new declaration, and adds the declaration and
/// its stand-in to `stand_ins`.
pub(super) fn rewrite(module: &Module, plan: &Plan, stand_ins: &mut Vec<(String, String)>) {
    let mut candidates = Vec::new();
    for function in module.functions() {
        let name = function.name();
        for (scope, stand_in) in scopes::stand_ins_for(name.trim_end_matches(".replaced")) {
            candidates
                .extend(support::find(module, stand_in).map(|found| (scope, function, found)));
        }
    }
    if candidates.is_empty() {
        return;
    }
    let bodies = plan.kernels.iter().map(|kernel| &kernel.body);
    let roots = (bodies.chain(plan.functions.iter().map(|function| &function.body)))
        .chain(plan.variables.iter().map(|variable| &variable.global))
        .chain(stand_ins.iter().map(|(_, stand_in)| stand_in));
    let roots = Vec::from_iter(roots.filter_map(|name| module.get(name)));
    let symbols = module.instructions().flat_map(frames).collect();

    for &(scope, _) in scopes::STAND_INS {
        let in_scope = |candidate: &&(Scope, _, _)| candidate.0 == scope;
        let candidates = Vec::from_iter(candidates.iter().filter(in_scope));
        if candidates.is_empty() {
            continue;
        }
        let heads = scope.heads(&symbols);
        let is_in_head = |instruction| frames(instruction).any(|frame| heads.contains(&*frame));
        let outside = reached_outside(&roots, is_in_head);
        for &(_, function, stand_in) in candidates {
            let mut calls = function.calls();
            calls.retain(|&call| is_in_head(call) || !outside.contains(&call.function()));
            let name = format!("{}.scoped", function.name());
            let scoped = module.add_function(&name, function.value_type());
            calls.iter().for_each(|call| call.set_operand(call.arguments().len(), scoped));
            if !outside.contains(&function) {
                // The remaining uses take the function's address, as a `LazyLock` does.
                function.replace_uses(scoped);
            }
            match scoped.is_used() {
                true => stand_ins.push((scoped.name(), stand_in.name())),
                false => scoped.erase(),
            }
        }
    }
}

/// Returns the symbols of an instruction's inlined frames, and then of the function that contains it.
fn frames(instruction: Value) -> impl Iterator<Item = String> {
    let inlined = instruction.locations().into_iter().map(|location| location.function);
    inlined.chain([instruction.function().name()])
}

/// Returns the globals that are reachable from `roots` without passing through a function that starts a scope.
fn reached_outside(roots: &[Value], is_in_head: impl Fn(Value) -> bool) -> HashSet<Value> {
    let next = |global: Value| {
        if !global.is_function() {
            let value =
                if global.is_alias() { Some(global.aliasee()) } else { global.initialiser() };
            return value.map(Value::globals_within).unwrap_or_default();
        }
        let mentions = global.instructions().into_iter().map(|user| (user, graph::mentions(user)));
        let outside = mentions.filter(|(user, globals)| !globals.is_empty() && !is_in_head(*user));
        outside.flat_map(|(_, globals)| globals).collect()
    };
    graph::closure(roots, next).into_iter().collect()
}
