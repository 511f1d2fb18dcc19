//! Finds which words of each closure are pointers.
//!
//! A closure's type does not reveal what it captured, and the optimiser moves pointers and integers alike.
//! But rustc's own code loads a pointer as a pointer, so this follows a closure's bytes through that code,
//! until they are loaded as one or the other. The check stage refuses the pointers that are still used once
//! the code is optimised.

use std::ops::Range;

use warpweft_image::paths;

use crate::flow::{Event, Flow, Linked, Scope};
use crate::llvm::{Module, Value};
use crate::model::Plan;
use crate::path;

const WORD: i64 = 8;

pub(super) fn find_pointers(module: &Module, plan: &mut Plan) {
    let functions = module.functions();
    let code = &mut Linked::new(&functions);
    for kernel in &mut plan.kernels {
        let params = kernel.spec.params.iter().zip(&mut kernel.params).zip(0..);
        for ((param, facts), index) in params {
            if let Some(entry) =
                module.get(&kernel.body).filter(|_| facts.unchecked && param.size >= WORD as u64)
            {
                let words = 0..param.size.div_ceil(WORD as u64) as i64;
                facts.pointers = Closure { module, code, entry, index }.pointers(words);
            }
        }
    }
}

/// The argument at `index` of a kernel's Rust entry.
struct Closure<'a, 'f> {
    module: &'a Module,
    code: &'a mut Linked<'f>,
    entry: Value,
    index: i64,
}

impl Closure<'_, '_> {
    /// Finds the byte ranges of the pointers among some words, by bisection, since most closures have none.
    fn pointers(&mut self, words: Range<i64>) -> Vec<Range<i64>> {
        let bytes = words.start * WORD..words.end * WORD;
        let middle = words.start.midpoint(words.end);
        match self.has_pointer(bytes.clone()) {
            false => Vec::new(),
            true if middle == words.start => vec![bytes],
            true => [self.pointers(words.start..middle), self.pointers(middle..words.end)].concat(),
        }
    }

    fn has_pointer(&mut self, bytes: Range<i64>) -> bool {
        let address = self.index * WORD..(self.index + 1) * WORD;
        let reader = self.reader();
        let mut flow = Flow::new(self.module, self.code, Scope::UntilLoaded);
        let events = match reader {
            Some(call) => {
                flow.follow_argument(call, call.arguments().len() - 2, &[0..WORD, address, bytes])
            }
            None => flow.follow_param(self.entry, self.entry.params()[0], &[address, bytes]),
        };
        events.iter().any(Event::shows_pointer)
    }

    /// The call of `Arguments::value(&launch, index)`, unless rustc has inlined it.
    fn reader(&self) -> Option<Value> {
        self.entry.instructions().into_iter().find(|call| {
            let path = call.callee_name().map(|name| path::item(&name)).unwrap_or_default();
            // The v0 mangling puts a method's type in angle brackets.
            path.replace(['<', '>'], "") == paths::READ_ARGUMENT
                && call.arguments().last().and_then(|index| index.as_int()) == Some(self.index)
        })
    }
}
