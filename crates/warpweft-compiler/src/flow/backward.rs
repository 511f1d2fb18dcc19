//! Propagates an access path backward, from a value to the values that it came from.

use super::access_path::{AccessPath, Tracked};
use super::span::Span;
use super::{Code, Effect, Flow, MAX_SHARED_LOADS, Port, Site, is_arithmetic, pairs};
use crate::llvm::{Opcode, Value};

impl<C: Code> Flow<'_, C> {
    pub(super) fn visit_sources(&mut self, site: Site, path: &AccessPath) {
        let value = site.value;
        let Some(opcode) = value.opcode() else {
            let function = self.function(site);
            let Some(index) = function.params().iter().position(|&param| param == value) else {
                return;
            };
            self.note_holder(value, path);
            if self.outermost == Some(site.context) || self.ends_at_kernels && function.is_kernel()
            {
                return self.blame(path.tracked, Effect::Escapes);
            }
            return self.return_to_callers(site.context, Port::Param(index), path.clone());
        };
        let operand = |index| site.with(value.operand(index));
        match opcode {
            Opcode::ALLOCA => {}
            Opcode::LOAD | Opcode::ATOMIC_RMW | Opcode::CMP_XCHG => {
                self.backward(operand(0), path.stored(true));
            }
            Opcode::GEP => {
                let (bytes, stride) = self.step(value);
                self.backward(operand(0), path.moved(bytes.wrapping_neg(), stride));
            }
            Opcode::EXTRACT_VALUE => {
                self.backward(
                    operand(0),
                    path.in_bytes(path.own.bytes.shifted(self.field_offset(value))),
                );
            }
            Opcode::INSERT_VALUE => {
                let field = path.own.bytes.shifted(-self.field_offset(value));
                match field.within(self.size_of(value.operand(1))) {
                    Some(bytes) => self.backward(operand(1), path.in_bytes(bytes)),
                    None => self.backward(operand(0), path.clone()),
                }
            }
            Opcode::CALL | Opcode::INVOKE => self.enter(site, Port::Result, path),
            Opcode::PHI | Opcode::SELECT => {
                for source in value.operands().into_iter().skip((opcode == Opcode::SELECT).into()) {
                    self.backward(site.with(source), path.clone());
                }
            }
            _ if opcode.keeps_bits() => {
                self.backward(operand(0), self.anywhere_in(value.operand(0), path))
            }
            _ if is_arithmetic(opcode) => {
                for source in value.operands() {
                    self.backward(site.with(source), path.moved(0, 1));
                }
            }
            _ => self.blame(path.tracked, Effect::Escapes),
        }
    }

    pub(super) fn visit_constant(&mut self, constant: Value, path: &AccessPath) {
        if constant.ty().is_struct() {
            for index in 0..constant.ty().len() {
                let start = self.module.offset_of(constant.ty(), index as i64);
                let Some(field) = constant.constant_element(index) else { continue };
                if let Some(bytes) = path.own.bytes.shifted(-start).within(self.size_of(field)) {
                    self.visit_constant(field, &path.in_bytes(bytes));
                }
            }
        } else if let (global, Some(offset)) = self.module.split_address(constant)
            && global.is_global()
        {
            self.visit_global(global, path.moved(offset.wrapping_neg(), 0));
        }
    }

    fn visit_global(&mut self, global: Value, path: AccessPath) {
        if global.is_function() {
            if let (Tracked::CalleeOf(call), true) = (path.tracked, path.is_direct()) {
                self.add_callee(call, global);
            }
            return;
        }
        self.note_holder(global, &path);
        let definition = self.code.definition(global);
        if path.is_direct() || !self.visited_globals.insert((global, path.clone())) {
            return;
        }
        if let (Tracked::CalleeOf(call), 1) = (path.tracked, path.loads.len()) {
            self.dispatches.entry(call).or_default().has_vtable |=
                pairs::is_vtable(self.module, global);
        }
        let data = definition.filter(|global| global.is_variable());
        let data = data.and_then(|variable| self.module.data(variable));
        for (at, pointer) in data.into_iter().flat_map(|data| data.pointers) {
            if let Some(held) = path.moved(at as i64, 0).demanded(Some(8)) {
                let held = held.in_bytes(Span::POINTER).moved(pointer.offset.wrapping_neg(), 0);
                self.visit_global(pointer.global, held);
            }
        }
        if !definition.is_some_and(|variable| variable.is_variable() && variable.is_read_only()) {
            self.blame(path.tracked, Effect::Escapes);
            match path.loads.len() > MAX_SHARED_LOADS {
                true => self.blame(path.tracked, Effect::Lost),
                false => self.spread(global, path),
            }
        }
    }
}
