//! Propagates access paths across calls: into callees, back to callers, and through function pointers.

use super::access_path::{AccessPath, Tracked};
use super::span::Span;
use super::{Code, Dispatch, Effect, Flow, Gap, MAX_SHARED_LOADS, Port, Scope, Site, pairs};
use crate::host::heap;
use crate::llvm::{Opcode, Place, Value};
use crate::path;

impl<C: Code> Flow<'_, C> {
    /// Visits a call that has `value` among its operands.
    pub(super) fn visit_call(&mut self, call: Site, value: Value, path: &AccessPath) {
        if call.value.callee() == Some(value) && path.is_direct() {
            self.report(call, path.tracked, Effect::Calls);
            if let Tracked::Function(function) = path.tracked
                && function.params().len() == call.value.arguments().len()
            {
                let context = self.context(function, None);
                self.add_caller(context, call);
            }
        }
        for (index, argument) in call.value.arguments().into_iter().enumerate() {
            if argument == value {
                self.enter(call, Port::Param(index), path);
            }
        }
    }

    /// Passes an access path to every function that a call can reach.
    pub(super) fn enter(&mut self, call: Site, port: Port, path: &AccessPath) {
        // The collect stage leaves no callee in cleanup code, which never runs on a device.
        let Some(callee) = call.value.callee().filter(|callee| !callee.is_undefined()) else {
            return;
        };
        if callee.is_global() || callee.is_assembly() {
            return self.pass(call, callee, port, path);
        }
        if let (Port::Param(index), Some(code)) = (port, path.own.code)
            && let Some(method) = pairs::method(self.module, call.value, index, code)
        {
            return method
                .into_iter()
                .for_each(|method| self.pass(call, method, port, &path.with_code(None)));
        }
        let dispatch = self.dispatches.entry(call.value).or_default();
        if !dispatch.inputs.contains(&(call, port, path.clone())) {
            dispatch.inputs.push((call, port, path.clone()));
            for callee in dispatch.callees.clone() {
                self.pass(call, callee, port, path);
            }
            self.untraced_calls.push((call, path.tracked));
            self.backward(call.with(callee), AccessPath::new(Tracked::CalleeOf(call.value)));
        }
    }

    pub(super) fn add_callee(&mut self, call: Value, callee: Value) {
        let dispatch = self.dispatches.entry(call).or_default();
        if callee.params().len() == call.arguments().len() && !dispatch.callees.contains(&callee) {
            dispatch.callees.push(callee);
            for (call, port, path) in dispatch.inputs.clone() {
                self.pass(call, callee, port, &path);
            }
        }
    }

    /// Passes an access path to one function. `call` may also be an instruction that pairs the pointer with
    /// it.
    pub(super) fn pass(&mut self, call: Site, callee: Value, port: Port, path: &AccessPath) {
        let is_known = path.tracked.is_queried() && path.is_direct() && port != Port::Result;
        if is_known && self.code.is_known(callee) {
            return self.report(call, path.tracked, Effect::Passes(callee));
        }
        let is_foreign = callee.is_assembly() || callee.is_intrinsic() || is_allocator(callee);
        let function = if is_foreign { None } else { self.code.definition(callee) };
        let Some(function) = function.filter(|function| function.is_function()) else {
            return self.visit_foreign(call, callee, port, path);
        };
        let context = self.context(function, Some((port, path.clone())));
        self.add_caller(context, call);
        let site = |value| Site { context, value };
        match port {
            Port::Param(index) => {
                function
                    .params()
                    .get(index)
                    .into_iter()
                    .for_each(|&param| self.forward(site(param), path.clone()));
            }
            Port::Result => {
                let ends = function.blocks().into_iter().map(|block| block.terminator());
                for result in ends.filter(|end| end.is(Opcode::RET)).flat_map(Value::operands) {
                    self.backward(site(result), path.clone());
                }
            }
        }
    }

    /// Visits a call of a function that has no body. Its result may alias any of its arguments.
    fn visit_foreign(&mut self, call: Site, callee: Value, port: Port, path: &AccessPath) {
        self.note_gap(path, Gap::Call { call: call.value, callee, is_direct: path.is_direct() });
        if call
            .value
            .callee()
            .is_none_or(|called| called != callee && !call.value.is_indirect_call())
        {
            return self.report(call, path.tracked, Effect::Passes(callee));
        }
        let (name, arguments) = (callee.name(), call.value.arguments());
        let is_instruction = callee.is_assembly() || callee.is_intrinsic();
        if self.scope == Scope::Data && is_instruction && !name.starts_with("llvm.mem") {
            return self.visit_instruction(call, callee, port, path);
        }
        let Port::Param(index) = port else {
            self.blame(path.tracked, Effect::Escapes);
            let pointer = arguments.into_iter().find(|argument| argument.ty().is_pointer());
            return pointer
                .into_iter()
                .for_each(|pointer| self.backward(call.with(pointer), path.clone()));
        };
        if name.starts_with("llvm.mem") {
            return self.visit_copy(call, index, path);
        }
        if path.is_direct() && name.starts_with("llvm.masked.") {
            let writes = call.value.ty().is_void();
            self.access(call, path, None, !writes, writes);
        } else if path.is_direct() && !callee.is_intrinsic() && !is_allocator(callee) {
            self.report(call, path.tracked, Effect::Passes(callee));
        }
        // A C function that takes a callback, as `pthread_create` does, passes the data on to it.
        for callback in arguments.iter().filter(|argument| argument.is_function()) {
            self.pass(call, *callback, Port::Param(0), path);
        }
        let result = call.value.ty();
        if name.starts_with("llvm.masked.load") {
            path.loaded(self.size_of(call.value))
                .into_iter()
                .for_each(|loaded| self.forward(call, loaded));
        } else if result.is_pointer() && arguments[index].ty().is_pointer() {
            self.forward(call, path.clone());
        } else if self.follows_numbers() && !result.is_void() && result == arguments[index].ty() {
            self.forward(call, path.moved(0, 1));
        }
    }

    /// Visits inline PTX or an intrinsic, under [`Scope::Data`]. The path is lost in one that may access memory. Any other
    /// computes its result from all its arguments.
    fn visit_instruction(&mut self, call: Site, callee: Value, port: Port, path: &AccessPath) {
        let arguments = call.value.arguments();
        let may_access = match callee.is_assembly() {
            true => !callee.assembly_text().is_empty(),
            false => {
                ["llvm.nvvm.", "llvm.masked."].iter().any(|start| callee.name().starts_with(start))
                    && arguments.iter().any(|argument| argument.ty().is_pointer())
            }
        };
        let at =
            |value: Value| if value.ty().is_pointer() { path.clone() } else { path.moved(0, 1) };
        if may_access {
            self.report(call, path.tracked, Effect::Lost);
        } else if port == Port::Result {
            for argument in arguments
                .into_iter()
                .filter(|argument| argument.ty().is_pointer() || argument.ty().int_bits().is_some())
            {
                self.backward(call.with(argument), self.anywhere_in(argument, &at(argument)));
            }
        } else if !call.value.ty().is_void() {
            self.forward(call, self.anywhere_in(call.value, &at(call.value)));
        }
    }

    /// Visits a `memcpy`, `memmove` or `memset`, whose argument at `index` has the access path.
    fn visit_copy(&mut self, call: Site, index: usize, path: &AccessPath) {
        let [to, from, len] = [0, 1, 2].map(|index| call.value.operand(index));
        let (size, is_source) = (len.as_int(), index == 1);
        if !call.value.operand(index).ty().is_pointer() {
            return;
        }
        let copied = match (path.is_direct(), is_source) {
            (true, _) => {
                self.access(call, path, size, is_source, !is_source);
                let align = call.value.attribute_value(Place::Param(1), "align");
                let bytes = size.map_or(Span::POINTER.repeated(8), |size| Span::of(0..size));
                let contents = self.contents(path).filter(|_| is_source && align >= Some(8));
                contents.map(|_| {
                    (to, AccessPath::new(Tracked::Behind(None)).in_bytes(bytes).stored(false))
                })
            }
            (false, true) => path.loaded(size).map(|held| (to, held.stored(false))),
            (false, false) => path
                .demanded(size)
                .filter(|_| from.ty().is_pointer())
                .map(|held| (from, held.stored(true))),
        };
        if let Some((other, path)) = copied.filter(|_| self.scope != Scope::Registers) {
            self.cause = Some(call);
            self.backward(call.with(other), path);
        }
    }

    /// Returns an access path to the callers of a context.
    pub(super) fn return_to_callers(&mut self, context: usize, port: Port, path: AccessPath) {
        if self.contexts[context].outcomes.contains(&(port, path.clone())) {
            return;
        }
        if self.contexts[context].is_open && path.loads.len() > MAX_SHARED_LOADS {
            return self.blame(path.tracked, Effect::Lost);
        }
        self.trace_callers(context);
        self.untraced_contexts.extend(self.cause.map(|cause| (context, path.tracked, cause)));
        self.contexts[context].outcomes.push((port, path.clone()));
        for call in self.contexts[context].callers.clone() {
            self.receive(call, context, port, path.clone());
        }
    }

    fn receive(&mut self, call: Site, context: usize, port: Port, path: AccessPath) {
        // A function that was only paired with the pointer, and not called here, returns nothing to this
        // site.
        let function = self.contexts[context].function;
        let is_other = |callee: Value| callee.is_function() && callee.name() != function.name();
        if call.value.callee().is_none_or(is_other) {
            return;
        }
        match port {
            Port::Result if call.value.ty().is_void() => {}
            Port::Result => self.forward(call, path),
            Port::Param(index) => self.backward(call.with(call.value.operand(index)), path),
        }
    }

    fn add_caller(&mut self, context: usize, call: Site) {
        if !self.contexts[context].callers.contains(&call) {
            self.contexts[context].callers.push(call);
            for (port, path) in self.contexts[context].outcomes.clone() {
                self.receive(call, context, port, path);
            }
        }
    }

    /// Finds the callers of an open context, by following its function's address to the calls.
    pub(super) fn trace_callers(&mut self, context: usize) {
        if !std::mem::replace(&mut self.contexts[context].is_traced, true) {
            let (function, cause) = (self.contexts[context].function, self.cause);
            self.spread(function, AccessPath::new(Tracked::Function(function)));
            self.cause = cause;
        }
    }

    /// Handles the calls for which no callee was found, and the contexts for which no caller was.
    pub(super) fn resolve_untraced(&mut self) {
        for (call, tracked) in std::mem::take(&mut self.untraced_calls) {
            let matters = tracked.is_queried() && self.scope != Scope::Registers;
            let Dispatch { callees, has_vtable, .. } = &self.dispatches[&call.value];
            if matters && callees.is_empty() && !has_vtable {
                self.cause = Some(call);
                match self.code.candidates(call.value) {
                    Some(callees) => {
                        callees.into_iter().for_each(|callee| self.add_callee(call.value, callee))
                    }
                    None => self.report(call, tracked, Effect::Lost),
                }
            }
        }
        if self.pending.is_empty() {
            for (context, tracked, cause) in std::mem::take(&mut self.untraced_contexts) {
                if self.contexts[context].callers.is_empty() {
                    self.report(cause, tracked, Effect::Lost);
                }
            }
        }
    }
}

/// Whether a function belongs to the allocator, whose own pointers say nothing about the program.
fn is_allocator(function: Value) -> bool {
    let name = function.name();
    ["malloc", "realloc", "free"].contains(&name.as_str())
        || name.contains("__rust_") && path::path(&name).starts_with("__rustc::")
        || heap::is_allocator(function)
}
