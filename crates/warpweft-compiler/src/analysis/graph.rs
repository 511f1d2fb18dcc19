//! The graph of references between globals, and generic searches of graphs.

use std::collections::{HashMap, HashSet};

use super::origins::follow_outside_addresses;
use crate::llvm::{Module, Value};
use crate::model::markers::MERGED;

/// A snapshot of a module's references.
pub(crate) struct Graph {
    references: HashMap<Value, Vec<Value>>,
    /// The functions that a pointer may point at, in the module's order.
    pub(crate) address_taken: Vec<Value>,
    /// The functions that call through a pointer.
    pub(crate) call_indirectly: HashSet<Value>,
}

impl Graph {
    pub(crate) fn new(module: &Module) -> Graph {
        let (mut references, mut taken) = (HashMap::new(), HashSet::new());
        let mut call_indirectly = HashSet::new();
        for function in module.definitions() {
            let mut globals = Vec::new();
            for instruction in function.instructions() {
                let mut mentioned = mentions(instruction);
                globals.extend(&mentioned);
                if instruction.is_indirect_call() {
                    call_indirectly.insert(function);
                } else if instruction.callee().is_some_and(Value::is_function) {
                    mentioned.pop();
                }
                taken.extend(mentioned);
            }
            references.insert(function, globals);
        }
        for variable in module.variables().into_iter().filter(|variable| !variable.is_intrinsic()) {
            let globals = variable.initialiser().map(Value::globals_within).unwrap_or_default();
            taken.extend(&globals);
            references.insert(variable, globals);
        }
        let address_taken =
            module.definitions().filter(|function| taken.contains(function)).collect();
        Graph { references, address_taken, call_indirectly }
    }

    /// The globals that a function's body or a variable's initialiser mentions.
    pub(crate) fn references(&self, global: Value) -> &[Value] {
        self.references.get(&global).map_or(&[], Vec::as_slice)
    }

    /// Returns the globals that are reachable from `roots`, including the roots, in breadth-first order.
    pub(crate) fn reach(&self, roots: &[Value]) -> Vec<Value> {
        closure(roots, |global| self.references(global).to_vec())
    }

    /// The globals that a kernel can use when it runs. These are the ones that it reaches, plus every
    /// function whose address is taken if it may call a pointer that another kernel left in a static,
    /// a buffer or an argument.
    pub(crate) fn usable(&self, entry: Value) -> Vec<Value> {
        let reach = self.reach(&[entry]);
        let is_mutable = |global: &Value| global.is_variable() && !global.is_read_only();
        if reach.iter().any(|global| self.call_indirectly.contains(global))
            && (entry.marked_with(MERGED).is_some()
                || reach.iter().any(is_mutable)
                || follow_outside_addresses(&reach))
        {
            return self.reach(&[reach, self.address_taken.clone()].concat());
        }
        reach
    }
}

/// The globals among an instruction's operands. A direct call's callee is the last.
pub(crate) fn mentions(instruction: Value) -> Vec<Value> {
    instruction.operands().into_iter().flat_map(Value::globals_within).collect()
}

/// The instructions of the functions among `globals`.
pub(crate) fn instructions(globals: &[Value]) -> impl Iterator<Item = Value> {
    globals
        .iter()
        .filter(|global| global.is_function())
        .flat_map(|function| function.instructions())
}

/// Returns the transitive closure of `roots` under `next`, in breadth-first order and without repeats.
pub(crate) fn closure<T: Copy + Eq + std::hash::Hash>(
    roots: &[T],
    mut next: impl FnMut(T) -> Vec<T>,
) -> Vec<T> {
    let mut seen = HashSet::new();
    let mut found: Vec<_> = roots.iter().copied().filter(|&root| seen.insert(root)).collect();
    let mut done = 0;
    while let Some(&value) = found.get(done) {
        found.extend(next(value).into_iter().filter(|&other| seen.insert(other)));
        done += 1;
    }
    found
}

/// The targets of the back edges in a depth-first search from `nodes`. Every cycle contains at least one.
pub(crate) fn cycle_heads(nodes: &[Value], next: impl Fn(Value) -> Vec<Value>) -> Vec<Value> {
    let (mut heads, mut seen, mut open) = (Vec::new(), HashSet::new(), HashSet::new());
    // A node is pushed again, as finished, beneath its successors.
    let mut pending: Vec<_> = nodes.iter().rev().map(|&node| (node, false)).collect();
    while let Some((node, finished)) = pending.pop() {
        if finished {
            open.remove(&node);
        } else if seen.insert(node) {
            open.insert(node);
            pending.push((node, true));
            pending.extend(next(node).into_iter().map(|other| (other, false)));
        } else if open.contains(&node) && !heads.contains(&node) {
            heads.push(node);
        }
    }
    heads
}
