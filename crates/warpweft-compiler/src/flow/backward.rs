//! From a value that has a link to the values that it came from.

use super::link::{Aim, Link};
use super::span::Span;
use super::{Code, Effect, Flow, MAX_SHARED_LOADS, Port, Site, is_arithmetic, pairs};
use crate::llvm::{Opcode, Value};

impl<C: Code> Flow<'_, C> {
    pub(super) fn visit_sources(&mut self, site: Site, link: &Link) {
        let value = site.value;
        let Some(opcode) = value.opcode() else {
            let function = self.function(site);
            let Some(index) = function.params().iter().position(|&param| param == value) else {
                return;
            };
            if self.outermost == Some(site.frame) {
                return self.blame(link.aim, Effect::Escapes);
            }
            return self.give_back(site.frame, Port::Param(index), link.clone());
        };
        let operand = |index| site.with(value.operand(index));
        match opcode {
            Opcode::ALLOCA => {}
            Opcode::LOAD | Opcode::ATOMIC_RMW | Opcode::CMP_XCHG => {
                self.backward(operand(0), link.stored(true));
            }
            Opcode::GEP => {
                let (bytes, stride) = self.step(value);
                self.backward(operand(0), link.moved(bytes.wrapping_neg(), stride));
            }
            Opcode::EXTRACT_VALUE => {
                self.backward(
                    operand(0),
                    link.in_bytes(link.own.bytes.shifted(self.field_offset(value))),
                );
            }
            Opcode::INSERT_VALUE => {
                let field = link.own.bytes.shifted(-self.field_offset(value));
                match field.within(self.size_of(value.operand(1))) {
                    Some(bytes) => self.backward(operand(1), link.in_bytes(bytes)),
                    None => self.backward(operand(0), link.clone()),
                }
            }
            Opcode::CALL | Opcode::INVOKE => self.enter(site, Port::Result, link),
            Opcode::PHI | Opcode::SELECT => {
                for source in value.operands().into_iter().skip((opcode == Opcode::SELECT).into()) {
                    self.backward(site.with(source), link.clone());
                }
            }
            _ if opcode.keeps_bits() => {
                self.backward(operand(0), self.throughout(value.operand(0), link))
            }
            _ if is_arithmetic(opcode) => {
                for source in value.operands() {
                    self.backward(site.with(source), link.moved(0, 1));
                }
            }
            _ => self.blame(link.aim, Effect::Escapes),
        }
    }

    pub(super) fn visit_constant(&mut self, constant: Value, link: &Link) {
        if constant.ty().is_struct() {
            for index in 0..constant.ty().len() {
                let start = self.module.offset_of(constant.ty(), index as i64);
                let Some(field) = constant.constant_element(index) else { continue };
                if let Some(bytes) = link.own.bytes.shifted(-start).within(self.size_of(field)) {
                    self.visit_constant(field, &link.in_bytes(bytes));
                }
            }
        } else if let (global, Some(offset)) = self.module.split_address(constant)
            && global.is_global()
        {
            self.visit_global(global, link.moved(offset.wrapping_neg(), 0));
        }
    }

    fn visit_global(&mut self, global: Value, link: Link) {
        if global.is_function() {
            if let (Aim::CalleeOf(call), true) = (link.aim, link.is_direct()) {
                self.add_callee(call, global);
            }
            return;
        }
        let definition = self.code.definition(global);
        if link.is_direct() || !self.visited_globals.insert((global, link.clone())) {
            return;
        }
        if let (Aim::CalleeOf(call), 1) = (link.aim, link.loads.len()) {
            self.dispatches.entry(call).or_default().has_vtable |=
                pairs::is_vtable(self.module, global);
        }
        let data = definition.filter(|global| global.is_variable());
        let data = data.and_then(|variable| self.module.data(variable));
        for (at, pointer) in data.into_iter().flat_map(|data| data.pointers) {
            if let Some(held) = link.moved(at as i64, 0).sought(Some(8)) {
                let held = held.in_bytes(Span::POINTER).moved(pointer.offset.wrapping_neg(), 0);
                self.visit_global(pointer.global, held);
            }
        }
        if !definition.is_some_and(|variable| variable.is_variable() && variable.is_read_only()) {
            self.blame(link.aim, Effect::Escapes);
            match link.loads.len() > MAX_SHARED_LOADS {
                true => self.blame(link.aim, Effect::Lost),
                false => self.spread(global, link),
            }
        }
    }
}
