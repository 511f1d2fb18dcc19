//! A view of code that is all in one module, as it is after the collect stage.

use std::collections::HashSet;

use super::Code;
use crate::llvm::Value;

pub(crate) struct Linked<'a> {
    globals: &'a [Value],
    members: HashSet<Value>,
}

impl<'a> Linked<'a> {
    /// The functions among `globals`. Any other is taken for foreign.
    pub(crate) fn new(globals: &'a [Value]) -> Self {
        Linked { globals, members: globals.iter().copied().collect() }
    }
}

impl Code for Linked<'_> {
    fn definition(&mut self, global: Value) -> Option<Value> {
        let is_left_out = global.is_function() && !self.members.contains(&global);
        (!global.is_declaration() && !is_left_out).then_some(global)
    }

    fn aliases(&mut self, global: Value) -> Vec<Value> {
        vec![global]
    }

    fn runs(&mut self, function: Value) -> bool {
        self.members.contains(&function)
    }

    /// Every function of the call's type whose address is taken.
    fn candidates(&mut self, call: Value) -> Option<Vec<Value>> {
        let fits = |&global: &Value| {
            global.is_function()
                && global.value_type() == call.call_type()
                && global.users().iter().any(|user| user.callee() != Some(global))
        };
        Some(self.globals.iter().copied().filter(fits).collect())
    }
}
