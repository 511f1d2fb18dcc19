//! Propagates an access path forward, from a value to the instructions and constants that use it.

use super::access_path::{AccessPath, Tracked};
use super::span::Span;
use super::{
    Code, Effect, Flow, MAX_LOADS, Port, Scope, Site, checked_length, is_arithmetic, pairs,
};
use crate::llvm::{Opcode, Value};

impl<C: Code> Flow<'_, C> {
    pub(super) fn visit_users(&mut self, site: Site, path: &AccessPath) {
        let cause = self.cause;
        for user in site.value.users() {
            self.cause = cause;
            self.visit_use(site.with(user), site.value, path);
        }
    }

    /// Propagates a global's access path to every use of the global, in all modules.
    pub(super) fn spread(&mut self, global: Value, path: AccessPath) {
        if path.loads.len() > MAX_LOADS || !self.global_facts.insert((global, path.clone())) {
            return;
        }
        for alias in self.code.aliases(global) {
            self.spread_constant(alias, alias, &path, &path);
        }
    }

    /// Propagates to the users of `constant`, which is `global`, an address within it, or an aggregate that
    /// holds one.
    fn spread_constant(
        &mut self,
        global: Value,
        constant: Value,
        of_global: &AccessPath,
        path: &AccessPath,
    ) {
        for user in constant.users() {
            if user.is_instruction() {
                if self.code.runs(user.function()) {
                    let site = Site { context: self.context(user.function(), None), value: user };
                    self.cause = Some(site);
                    self.visit_use(site, constant, path);
                }
            } else if user.is_variable() {
                self.spread_to_holder(global, user, of_global);
            } else if user.is(Opcode::GEP) {
                let (bytes, stride) = self.step(user);
                self.spread_constant(global, user, of_global, &path.moved(bytes, stride));
            } else if !user.is_function() {
                let index = user.operands().iter().position(|&operand| operand == constant);
                let path = match index.filter(|_| user.ty().is_struct()) {
                    Some(index) => {
                        let offset = self.module.offset_of(user.ty(), index as i64);
                        let next = user.constant_element(index as u64 + 1);
                        let vtable = next.filter(|&next| pairs::is_vtable(self.module, next));
                        path.in_bytes(path.own.bytes.shifted(offset)).with_code(vtable)
                    }
                    None => path.clone(),
                };
                self.spread_constant(global, user, of_global, &path);
            }
        }
    }

    /// Propagates a global's access path to a variable whose initialiser holds its address.
    fn spread_to_holder(&mut self, global: Value, holder: Value, path: &AccessPath) {
        let Some(data) = self.module.data(holder).filter(|_| !holder.is_intrinsic()) else {
            return;
        };
        for (index, &(at, pointer)) in data.pointers.iter().enumerate() {
            if pointer.global == global {
                let next = data.pointers.get(index + 1).filter(|(next, _)| *next == at + 8);
                let code = next.map(|(_, next)| next.global);
                let vtable = code.filter(|&code| pairs::is_vtable(self.module, code));
                let path = path.moved(pointer.offset, 0).with_code(vtable);
                self.spread(holder, path.in_bytes(Span::POINTER.shifted(at as i64)).stored(false));
            }
        }
    }

    fn visit_use(&mut self, at: Site, value: Value, path: &AccessPath) {
        let user = at.value;
        let Some(opcode) = user.opcode() else { return };
        if path.tracked.is_queried() && path.is_direct() && self.code.ignores(user) {
            return;
        }
        if user.address_operand().is_some_and(|index| user.operand(index) == value) {
            self.visit_access(at, path);
        }
        let mut path = path.clone();
        if value.ty().is_pointer() {
            if let Some(receiver) = pairs::sole_receiver(self.module, user, value) {
                return self.pass(at, receiver, Port::Param(0), &path);
            }
            path.own.code = pairs::methods(self.module, user, value).or(path.own.code);
        }
        let path = &path;
        let is_operand = |index| user.operand(index) == value;
        match opcode {
            Opcode::STORE if is_operand(0) => self.store(at, value, user.operand(1), path),
            Opcode::ATOMIC_RMW if is_operand(1) => self.store(at, value, user.operand(0), path),
            Opcode::CMP_XCHG if is_operand(2) => self.store(at, value, user.operand(0), path),
            Opcode::GEP if is_operand(0) => {
                let (bytes, stride) = self.step(user);
                let mut moved = path.moved(bytes, stride);
                if let Tracked::At(Some(offsets)) = path.tracked
                    && path.is_direct()
                    && stride > 0
                    && let Some(length) = checked_length(user)
                {
                    moved.tracked = Tracked::At(offsets.indexed(stride, length));
                }
                self.forward(at, moved);
            }
            // This is how rustc turns an integer into a pointer that is not meant to be dereferenced.
            Opcode::GEP
                if self.follows_numbers()
                    && user.operand(0).is_constant()
                    && user.operand(0).is_zero() =>
            {
                self.forward(at, path.clone());
            }
            Opcode::INSERT_VALUE if is_operand(1) => {
                self.forward(at, path.in_bytes(path.own.bytes.shifted(self.field_offset(user))));
            }
            Opcode::INSERT_VALUE => self.forward(at, path.clone()),
            Opcode::EXTRACT_VALUE => {
                let field = path.own.bytes.shifted(-self.field_offset(user));
                if let Some(bytes) = field.within(self.size_of(user)) {
                    self.forward(at, path.in_bytes(bytes));
                }
            }
            Opcode::ICMP if self.scope == Scope::Pointer && path.is_direct() => {
                self.report(at, path.tracked, Effect::Compares);
            }
            Opcode::RET => self.return_to_callers(at.context, Port::Result, path.clone()),
            Opcode::CALL | Opcode::INVOKE => self.visit_call(at, value, path),
            Opcode::SELECT if is_operand(0) => {}
            Opcode::PHI | Opcode::SELECT | Opcode::FREEZE => self.forward(at, path.clone()),
            Opcode::TRUNC | Opcode::LSHR if !self.follows_numbers() => {}
            _ if opcode.keeps_bits() => self.forward(at, self.anywhere_in(user, path)),
            // Data may hold an address in any form, such as scaled or relative to another.
            _ if self.scope == Scope::Data
                && path.is_direct()
                && user.ty().int_bits() > Some(1)
                && user.address_operand().is_none() =>
            {
                self.forward(at, self.anywhere_in(user, &path.moved(0, 1)));
            }
            // The difference of two addresses is not an address.
            Opcode::SUB if user.operand(1).is(Opcode::PTR_TO_INT) || is_operand(1) => {}
            _ if self.follows_numbers() && is_arithmetic(opcode) => {
                self.forward(at, self.anywhere_in(user, &path.moved(0, 1)));
            }
            _ => {}
        }
    }

    /// The same access path, for a pointer that may be in any of a value's bytes.
    pub(super) fn anywhere_in(&self, value: Value, path: &AccessPath) -> AccessPath {
        path.in_bytes(Span::of(0..self.module.size_of(value.ty()) as i64))
    }

    /// Visits a load, store or atomic update whose address has the access path.
    fn visit_access(&mut self, at: Site, path: &AccessPath) {
        let user = at.value;
        let (reads, writes) = (!user.is(Opcode::STORE), !user.is(Opcode::LOAD));
        let data = if writes { user.operand(written_operand(user)) } else { user };
        let size = self.size_of(data);
        if path.is_direct() {
            self.access(at, path, size, reads, writes);
            let is_pointer = data.ty().is_pointer() || data.ty().is_struct();
            if reads && (is_pointer || user.users().iter().any(|next| next.is(Opcode::INT_TO_PTR)))
            {
                self.contents(path).into_iter().for_each(|contents| self.forward(at, contents));
            }
            return;
        }
        // An unknown array index may appear to reach a neighbouring pointer. Do not assume that it reads part
        // of one.
        let is_piece = size < Some(8);
        let is_vague =
            self.scope != Scope::Data && path.loads.last().is_some_and(|slot| slot.bytes.repeats());
        if is_piece && (is_vague || !self.follows_numbers()) || data.ty().float_bits().is_some() {
            return;
        }
        if let Some(loaded) = path.loaded(size).filter(|_| reads) {
            if loaded.is_direct() && data.ty().is_pointer() {
                self.report(at, path.tracked, Effect::Loads);
            }
            self.forward(at, loaded);
        }
        if let Some(stored) = path.demanded(size).filter(|_| writes) {
            self.backward(at.with(data), stored);
        }
    }

    pub(super) fn access(
        &mut self,
        at: Site,
        path: &AccessPath,
        size: Option<i64>,
        reads: bool,
        writes: bool,
    ) {
        if reads {
            self.report(at, path.tracked, Effect::Reads(size));
        }
        if writes {
            self.report(at, path.tracked, Effect::Writes(size));
        }
    }

    /// The access path of a pointer that is loaded through the tracked one, if the scope follows those.
    pub(super) fn contents(&self, path: &AccessPath) -> Option<AccessPath> {
        match path.tracked {
            Tracked::At(offset) | Tracked::Behind(offset) if self.scope == Scope::Contents => {
                Some(AccessPath::new(Tracked::Behind(offset)))
            }
            _ => None,
        }
    }

    fn store(&mut self, at: Site, value: Value, address: Value, path: &AccessPath) {
        let is_number = value.ty().int_bits().is_some() && path.is_direct();
        if self.scope == Scope::Registers && path.tracked.is_queried() {
            return;
        }
        if !is_number || self.follows_numbers() {
            self.cause = Some(at);
            self.backward(at.with(address), path.stored(false));
        }
    }
}

fn written_operand(access: Value) -> usize {
    match access.opcode() {
        Some(Opcode::ATOMIC_RMW) => 1,
        Some(Opcode::CMP_XCHG) => 2,
        _ => 0,
    }
}
