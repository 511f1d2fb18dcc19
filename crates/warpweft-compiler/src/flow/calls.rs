//! Links across calls: into a frame, back to its callers, and through function pointers.

use super::link::{Aim, Link};
use super::span::Span;
use super::{Code, Dispatch, Effect, Flow, MAX_SHARED_LOADS, Port, Scope, Site, pairs};
use crate::llvm::{Opcode, Place, Value};
use crate::path;

impl<C: Code> Flow<'_, C> {
    /// A call that has `value` among its operands.
    pub(super) fn visit_call(&mut self, call: Site, value: Value, link: &Link) {
        if call.value.callee() == Some(value) && link.is_direct() {
            self.report(call, link.aim, Effect::Calls);
            if let Aim::Function(function) = link.aim
                && function.params().len() == call.value.arguments().len()
            {
                let frame = self.frame(function, None);
                self.add_caller(frame, call);
            }
        }
        for (index, argument) in call.value.arguments().into_iter().enumerate() {
            if argument == value {
                self.enter(call, Port::Param(index), link);
            }
        }
    }

    /// Gives a link to whatever a call reaches.
    pub(super) fn enter(&mut self, call: Site, port: Port, link: &Link) {
        // The collect stage leaves no callee in cleanup code, which never runs on a device.
        let Some(callee) = call.value.callee().filter(|callee| !callee.is_undefined()) else {
            return;
        };
        if callee.is_global() || callee.is_assembly() {
            return self.pass(call, callee, port, link);
        }
        if let (Port::Param(index), Some(code)) = (port, link.own.code)
            && let Some(method) = pairs::method(self.module, call.value, index, code)
        {
            return method
                .into_iter()
                .for_each(|method| self.pass(call, method, port, &link.with_code(None)));
        }
        let dispatch = self.dispatches.entry(call.value).or_default();
        if !dispatch.inputs.contains(&(call, port, link.clone())) {
            dispatch.inputs.push((call, port, link.clone()));
            for callee in dispatch.callees.clone() {
                self.pass(call, callee, port, link);
            }
            self.doubtful_calls.push((call, link.aim));
            self.backward(call.with(callee), Link::new(Aim::CalleeOf(call.value)));
        }
    }

    pub(super) fn add_callee(&mut self, call: Value, callee: Value) {
        let dispatch = self.dispatches.entry(call).or_default();
        if callee.params().len() == call.arguments().len() && !dispatch.callees.contains(&callee) {
            dispatch.callees.push(callee);
            for (call, port, link) in dispatch.inputs.clone() {
                self.pass(call, callee, port, &link);
            }
        }
    }

    /// Gives a link to one function. `call` may also be an instruction that pairs the two.
    pub(super) fn pass(&mut self, call: Site, callee: Value, port: Port, link: &Link) {
        let is_known = link.aim.is_clients() && link.is_direct() && port != Port::Result;
        if is_known && self.code.is_known(callee) {
            return self.report(call, link.aim, Effect::Passes(callee));
        }
        let is_foreign = callee.is_assembly() || callee.is_intrinsic() || is_allocator(callee);
        let function = if is_foreign { None } else { self.code.definition(callee) };
        let Some(function) = function.filter(|function| function.is_function()) else {
            return self.visit_foreign(call, callee, port, link);
        };
        let frame = self.frame(function, Some((port, link.clone())));
        self.add_caller(frame, call);
        let site = |value| Site { frame, value };
        match port {
            Port::Param(index) => {
                function
                    .params()
                    .get(index)
                    .into_iter()
                    .for_each(|&param| self.forward(site(param), link.clone()));
            }
            Port::Result => {
                let ends = function.blocks().into_iter().map(|block| block.terminator());
                for result in ends.filter(|end| end.is(Opcode::RET)).flat_map(Value::operands) {
                    self.backward(site(result), link.clone());
                }
            }
        }
    }

    /// A call of something that has no body. Its result may be any of its arguments.
    fn visit_foreign(&mut self, call: Site, callee: Value, port: Port, link: &Link) {
        if call
            .value
            .callee()
            .is_none_or(|called| called != callee && !call.value.is_indirect_call())
        {
            return self.report(call, link.aim, Effect::Passes(callee));
        }
        let (name, arguments) = (callee.name(), call.value.arguments());
        let Port::Param(index) = port else {
            self.blame(link.aim, Effect::Escapes);
            let pointer = arguments.into_iter().find(|argument| argument.ty().is_pointer());
            return pointer
                .into_iter()
                .for_each(|pointer| self.backward(call.with(pointer), link.clone()));
        };
        if name.starts_with("llvm.mem") {
            return self.visit_copy(call, index, link);
        }
        if link.is_direct() && name.starts_with("llvm.masked.") {
            let writes = call.value.ty().is_void();
            self.access(call, link, None, !writes, writes);
        } else if link.is_direct() && !callee.is_intrinsic() && !is_allocator(callee) {
            self.report(call, link.aim, Effect::Passes(callee));
        }
        // A function of C that takes a callback, as `pthread_create` does, hands it the data.
        for callback in arguments.iter().filter(|argument| argument.is_function()) {
            self.pass(call, *callback, Port::Param(0), link);
        }
        let result = call.value.ty();
        if name.starts_with("llvm.masked.load") {
            link.loaded(self.size_of(call.value))
                .into_iter()
                .for_each(|loaded| self.forward(call, loaded));
        } else if result.is_pointer() && arguments[index].ty().is_pointer() {
            self.forward(call, link.clone());
        } else if self.follows_numbers() && !result.is_void() && result == arguments[index].ty() {
            self.forward(call, link.moved(0, 1));
        }
    }

    /// A `memcpy`, `memmove` or `memset`, whose argument at `index` has the link.
    fn visit_copy(&mut self, call: Site, index: usize, link: &Link) {
        let [to, from, len] = [0, 1, 2].map(|index| call.value.operand(index));
        let (size, is_source) = (len.as_int(), index == 1);
        if !call.value.operand(index).ty().is_pointer() {
            return;
        }
        let copied = match (link.is_direct(), is_source) {
            (true, _) => {
                self.access(call, link, size, is_source, !is_source);
                let align = call.value.attribute_value(Place::Param(1), "align");
                let bytes = size.map_or(Span::POINTER.repeated(8), |size| Span::of(0..size));
                let contents = self.contents(link).filter(|_| is_source && align >= Some(8));
                contents.map(|_| (to, Link::new(Aim::Behind(None)).in_bytes(bytes).stored(false)))
            }
            (false, true) => link.loaded(size).map(|held| (to, held.stored(false))),
            (false, false) => link
                .sought(size)
                .filter(|_| from.ty().is_pointer())
                .map(|held| (from, held.stored(true))),
        };
        if let Some((other, link)) = copied.filter(|_| self.scope != Scope::Registers) {
            self.cause = Some(call);
            self.backward(call.with(other), link);
        }
    }

    /// Leaves a link with a frame's callers.
    pub(super) fn give_back(&mut self, frame: usize, port: Port, link: Link) {
        if self.frames[frame].outcomes.contains(&(port, link.clone())) {
            return;
        }
        if self.frames[frame].is_open && link.loads.len() > MAX_SHARED_LOADS {
            return self.blame(link.aim, Effect::Lost);
        }
        self.trace_callers(frame);
        self.doubtful_frames.extend(self.cause.map(|cause| (frame, link.aim, cause)));
        self.frames[frame].outcomes.push((port, link.clone()));
        for call in self.frames[frame].callers.clone() {
            self.receive(call, frame, port, link.clone());
        }
    }

    fn receive(&mut self, call: Site, frame: usize, port: Port, link: Link) {
        // A function that was only named beside the pointer gives nothing back there.
        let function = self.frames[frame].function;
        let is_other = |callee: Value| callee.is_function() && callee.name() != function.name();
        if call.value.callee().is_none_or(is_other) {
            return;
        }
        match port {
            Port::Result if call.value.ty().is_void() => {}
            Port::Result => self.forward(call, link),
            Port::Param(index) => self.backward(call.with(call.value.operand(index)), link),
        }
    }

    fn add_caller(&mut self, frame: usize, call: Site) {
        if !self.frames[frame].callers.contains(&call) {
            self.frames[frame].callers.push(call);
            for (port, link) in self.frames[frame].outcomes.clone() {
                self.receive(call, frame, port, link);
            }
        }
    }

    /// Finds the callers of an open frame, by following its function's address to where it is called.
    pub(super) fn trace_callers(&mut self, frame: usize) {
        if !std::mem::replace(&mut self.frames[frame].is_traced, true) {
            let (function, cause) = (self.frames[frame].function, self.cause);
            self.spread(function, Link::new(Aim::Function(function)));
            self.cause = cause;
        }
    }

    /// Deals with the calls for which no callee was found, and the frames for which no caller was.
    pub(super) fn settle_doubts(&mut self) {
        for (call, aim) in std::mem::take(&mut self.doubtful_calls) {
            let matters = aim.is_clients() && self.scope != Scope::Registers;
            let Dispatch { callees, has_vtable, .. } = &self.dispatches[&call.value];
            if matters && callees.is_empty() && !has_vtable {
                self.cause = Some(call);
                match self.code.candidates(call.value) {
                    Some(callees) => {
                        callees.into_iter().for_each(|callee| self.add_callee(call.value, callee))
                    }
                    None => self.report(call, aim, Effect::Lost),
                }
            }
        }
        if self.pending.is_empty() {
            for (frame, aim, cause) in std::mem::take(&mut self.doubtful_frames) {
                if self.frames[frame].callers.is_empty() {
                    self.report(cause, aim, Effect::Lost);
                }
            }
        }
    }
}

/// Whether a function is one of the allocator's. How that keeps its blocks says nothing of the program.
fn is_allocator(function: Value) -> bool {
    let name = function.name();
    ["malloc", "realloc", "free"].contains(&name.as_str())
        || name.contains("__rust_") && path::path(&name).starts_with("__rustc::")
        || name.contains("heap") && path::path(&name).starts_with("warpweft::support::heap::")
}
