//! Finds the borrows whose addresses a kernel compares, since a copy of such a value would give another answer.
//!
//! This reads rustc's own code. The optimiser would fold a comparison of a copy's address with any other.

use warpweft_image::paths;

use crate::flow::{Effect, Event, Flow, Linked, Scope};
use crate::llvm::{Module, Value};
use crate::path;

const WORD: i64 = 8;

pub(super) struct Addresses<'a> {
    module: &'a Module,
    code: Linked<'a>,
}

impl<'a> Addresses<'a> {
    pub(super) fn new(module: &'a Module, functions: &'a [Value]) -> Self {
        Addresses { module, code: Linked::new(functions) }
    }

    /// Whether a kernel compares a reference with the address of another object. `body` is the kernel's Rust entry,
    /// and the reference is loaded from the argument at `index`, through each of `offsets` in turn.
    pub(super) fn is_compared(&mut self, body: &str, (index, offsets): &(usize, Vec<u64>)) -> bool {
        let Some(entry) = self.module.get(body) else { return false };
        let word = |offset: i64| offset..offset + WORD;
        let mut way = vec![word(0), word(*index as i64 * WORD)];
        way.extend(offsets.iter().map(|&offset| word(offset as i64)));

        let mut flow = Flow::new(self.module, &mut self.code, Scope::Pointer);
        let events = match reader(entry, *index) {
            Some(call) => flow.follow_argument(call, call.arguments().len() - 2, &way),
            None => flow.follow_param(entry, entry.params()[0], &way[1..]),
        };
        let is_other = |value: Value| {
            let is_object = !value.is_constant() || !value.globals_within().is_empty();
            value.ty().is_pointer() && is_object && !flow.is_tracked(value)
        };
        let compares_with_other = |event: &Event| {
            event.effect == Effect::Compares
                && event.site.value.operands().into_iter().any(is_other)
        };
        events.iter().any(compares_with_other)
            && events.iter().all(|event| event.effect != Effect::Lost)
    }
}

/// The entry's call that reads the argument at `index`, unless rustc has inlined it.
fn reader(entry: Value, index: usize) -> Option<Value> {
    entry.instructions().into_iter().find(|call| {
        let path = call.callee_name().map(|name| path::item(&name)).unwrap_or_default();
        // The v0 mangling puts a method's type in angle brackets.
        path.replace(['<', '>'], "") == paths::READ_ARGUMENT
            && call.arguments().last().and_then(|last| last.as_int()) == Some(index as i64)
    })
}
