//! Decides whether two constants are equivalent. Two closures with the same text are different functions to
//! rustc, as are the generic instances that take them, so functions are compared by their code.

use std::collections::{HashMap, HashSet};

use super::sides::Sources;
use crate::llvm::{Data, Module, Value};
use crate::path;

pub(super) struct Equivalence<'a> {
    layout: &'a Module,
    sources: &'a mut Sources,
    /// The pairs that the current comparison has met. They are assumed to be equal, which ends recursion.
    assumed: HashSet<(Value, Value)>,
}

impl<'a> Equivalence<'a> {
    pub(super) fn new(layout: &'a Module, sources: &'a mut Sources) -> Self {
        Equivalence { layout, sources, assumed: HashSet::new() }
    }

    pub(super) fn holds(&mut self, a: Value, b: Value) -> bool {
        self.assumed.clear();
        self.constants(a, b)
    }

    fn constants(&mut self, a: Value, b: Value) -> bool {
        if a == b || !self.assumed.insert((a, b)) {
            return true;
        }
        if a.is_global() && b.is_global() {
            return self.globals(a, b);
        }
        let has_parts = |value: Value| !value.is_global() && !value.globals_within().is_empty();
        has_parts(a)
            && has_parts(b)
            && (a.opcode(), a.ty()) == (b.opcode(), b.ty())
            && pairwise(a.operands(), b.operands(), |a, b| self.constants(a, b))
    }

    fn globals(&mut self, a: Value, b: Value) -> bool {
        // Equal names mean the same global, except for a private symbol that is not mangled, such as
        // `vtable.0`.
        let name = a.name();
        if name == b.name() && (!a.linkage().is_local() || path::path(&name) != name) {
            return true;
        }
        let Some((a, b)) = self.sources.definition(a).zip(self.sources.definition(b)) else {
            return false;
        };
        if a.is_function() && b.is_function() {
            return self.functions(a, b);
        }
        let Some((a, b)) = self.data(a).zip(self.data(b)) else { return false };
        self.is_panic_location(&a) && self.is_panic_location(&b)
            || a.bytes == b.bytes
                && pairwise(a.pointers, b.pointers, |(at_a, a), (at_b, b)| {
                    (at_a, a.offset) == (at_b, b.offset) && self.constants(a.global, b.global)
                })
    }

    fn functions(&mut self, a: Value, b: Value) -> bool {
        let locals = |function: Value| [function.params(), function.instructions()].concat();
        let mut twins: HashMap<_, _> = locals(a).into_iter().zip(locals(b)).collect();
        let operation = |instruction: Value| {
            let opcode = instruction.opcode();
            let name = opcode.and_then(|opcode| opcode.name());
            let condition =
                matches!(name, Some("icmp" | "fcmp")).then(|| instruction.predicate_name());
            let element = (name == Some("getelementptr")).then(|| instruction.stepped_type());
            (opcode, instruction.ty(), condition, element)
        };
        a.value_type() == b.value_type()
            && pairwise(a.instructions(), b.instructions(), |a, b| {
                operation(a) == operation(b)
                    && pairwise(a.operands(), b.operands(), |a, b| {
                        match a.is_constant() || a.is_assembly() {
                            true => self.constants(a, b),
                            false => *twins.entry(a).or_insert(b) == b,
                        }
                    })
            })
    }

    fn data(&self, global: Value) -> Option<Data> {
        (global.is_variable() && global.is_read_only()).then(|| self.layout.data(global))?
    }

    /// Whether a constant is a `Location`: the name of a file, a line and a column.
    fn is_panic_location(&self, data: &Data) -> bool {
        let [(0, file)] = data.pointers[..] else { return false };
        data.bytes.len() == 24
            && self.data(file.global).is_some_and(|name| name.bytes.ends_with(b".rs\0"))
    }
}

fn pairwise<T>(a: Vec<T>, b: Vec<T>, mut is_same: impl FnMut(T, T) -> bool) -> bool {
    a.len() == b.len() && a.into_iter().zip(b).all(|(a, b)| is_same(a, b))
}
