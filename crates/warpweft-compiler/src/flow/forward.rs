//! From a value that has a link to the instructions and constants that use it.

use super::link::{Aim, Link};
use super::span::Span;
use super::{
    Code, Effect, Flow, MAX_LOADS, Port, Scope, Site, checked_length, is_arithmetic, pairs,
};
use crate::llvm::{Opcode, Value};

impl<C: Code> Flow<'_, C> {
    pub(super) fn visit_users(&mut self, site: Site, link: &Link) {
        let cause = self.cause;
        for user in site.value.users() {
            self.cause = cause;
            self.visit_use(site.with(user), site.value, link);
        }
    }

    /// Notes that a global has a link, wherever it is named.
    pub(super) fn spread(&mut self, global: Value, link: Link) {
        if link.loads.len() > MAX_LOADS || !self.global_facts.insert((global, link.clone())) {
            return;
        }
        for alias in self.code.aliases(global) {
            self.spread_constant(alias, alias, &link, &link);
        }
    }

    /// `constant` is `global`, an address within it, or an aggregate that holds one.
    fn spread_constant(&mut self, global: Value, constant: Value, of_global: &Link, link: &Link) {
        for user in constant.users() {
            if user.is_instruction() {
                if self.code.runs(user.function()) {
                    let site = Site { frame: self.frame(user.function(), None), value: user };
                    self.cause = Some(site);
                    self.visit_use(site, constant, link);
                }
            } else if user.is_variable() {
                self.spread_to_holder(global, user, of_global);
            } else if user.is(Opcode::GEP) {
                let (bytes, stride) = self.step(user);
                self.spread_constant(global, user, of_global, &link.moved(bytes, stride));
            } else if !user.is_function() {
                let index = user.operands().iter().position(|&operand| operand == constant);
                let link = match index.filter(|_| user.ty().is_struct()) {
                    Some(index) => {
                        let offset = self.module.offset_of(user.ty(), index as i64);
                        let next = user.constant_element(index as u64 + 1);
                        let vtable = next.filter(|&next| pairs::is_vtable(self.module, next));
                        link.in_bytes(link.own.bytes.shifted(offset)).with_code(vtable)
                    }
                    None => link.clone(),
                };
                self.spread_constant(global, user, of_global, &link);
            }
        }
    }

    /// Passes a global's link on to a variable whose initialiser has its address.
    fn spread_to_holder(&mut self, global: Value, holder: Value, link: &Link) {
        let Some(data) = self.module.data(holder).filter(|_| !holder.is_intrinsic()) else {
            return;
        };
        for (index, &(at, pointer)) in data.pointers.iter().enumerate() {
            if pointer.global == global {
                let next = data.pointers.get(index + 1).filter(|(next, _)| *next == at + 8);
                let code = next.map(|(_, next)| next.global);
                let vtable = code.filter(|&code| pairs::is_vtable(self.module, code));
                let link = link.moved(pointer.offset, 0).with_code(vtable);
                self.spread(holder, link.in_bytes(Span::POINTER.shifted(at as i64)).stored(false));
            }
        }
    }

    fn visit_use(&mut self, at: Site, value: Value, link: &Link) {
        let user = at.value;
        let Some(opcode) = user.opcode() else { return };
        if link.aim.is_clients() && link.is_direct() && self.code.ignores(user) {
            return;
        }
        if user.address_operand().is_some_and(|index| user.operand(index) == value) {
            self.visit_access(at, link);
        }
        let mut link = link.clone();
        if value.ty().is_pointer() {
            if let Some(receiver) = pairs::sole_receiver(self.module, user, value) {
                return self.pass(at, receiver, Port::Param(0), &link);
            }
            link.own.code = pairs::methods(self.module, user, value).or(link.own.code);
        }
        let link = &link;
        let is_operand = |index| user.operand(index) == value;
        match opcode {
            Opcode::STORE if is_operand(0) => self.store(at, value, user.operand(1), link),
            Opcode::ATOMIC_RMW if is_operand(1) => self.store(at, value, user.operand(0), link),
            Opcode::CMP_XCHG if is_operand(2) => self.store(at, value, user.operand(0), link),
            Opcode::GEP if is_operand(0) => {
                let (bytes, stride) = self.step(user);
                let mut moved = link.moved(bytes, stride);
                if let Aim::At(Some(offsets)) = link.aim
                    && link.is_direct()
                    && stride > 0
                    && let Some(length) = checked_length(user)
                {
                    moved.aim = Aim::At(offsets.indexed(stride, length));
                }
                self.forward(at, moved);
            }
            // This is how rustc makes a pointer of an integer that is not meant to be dereferenced.
            Opcode::GEP
                if self.follows_numbers()
                    && user.operand(0).is_constant()
                    && user.operand(0).is_zero() =>
            {
                self.forward(at, link.clone());
            }
            Opcode::INSERT_VALUE if is_operand(1) => {
                self.forward(at, link.in_bytes(link.own.bytes.shifted(self.field_offset(user))));
            }
            Opcode::INSERT_VALUE => self.forward(at, link.clone()),
            Opcode::EXTRACT_VALUE => {
                let field = link.own.bytes.shifted(-self.field_offset(user));
                if let Some(bytes) = field.within(self.size_of(user)) {
                    self.forward(at, link.in_bytes(bytes));
                }
            }
            Opcode::ICMP if self.scope == Scope::Pointer && link.is_direct() => {
                self.report(at, link.aim, Effect::Compares);
            }
            Opcode::RET => self.give_back(at.frame, Port::Result, link.clone()),
            Opcode::CALL | Opcode::INVOKE => self.visit_call(at, value, link),
            Opcode::SELECT if is_operand(0) => {}
            Opcode::PHI | Opcode::SELECT | Opcode::FREEZE => self.forward(at, link.clone()),
            Opcode::TRUNC | Opcode::LSHR if !self.follows_numbers() => {}
            _ if opcode.keeps_bits() => self.forward(at, self.throughout(user, link)),
            // The distance between two addresses is no address.
            Opcode::SUB if user.operand(1).is(Opcode::PTR_TO_INT) || is_operand(1) => {}
            _ if self.follows_numbers() && is_arithmetic(opcode) => {
                self.forward(at, self.throughout(user, &link.moved(0, 1)));
            }
            _ => {}
        }
    }

    /// A link that may be in any of a value's bytes.
    pub(super) fn throughout(&self, value: Value, link: &Link) -> Link {
        link.in_bytes(Span::of(0..self.module.size_of(value.ty()) as i64))
    }

    /// A load, store or atomic update, whose address has the link.
    fn visit_access(&mut self, at: Site, link: &Link) {
        let user = at.value;
        let (reads, writes) = (!user.is(Opcode::STORE), !user.is(Opcode::LOAD));
        let data = if writes { user.operand(written_operand(user)) } else { user };
        let size = self.size_of(data);
        if link.is_direct() {
            self.access(at, link, size, reads, writes);
            let is_pointer = data.ty().is_pointer() || data.ty().is_struct();
            if reads && (is_pointer || user.users().iter().any(|next| next.is(Opcode::INT_TO_PTR)))
            {
                self.contents(link).into_iter().for_each(|contents| self.forward(at, contents));
            }
            return;
        }
        // An index into an array may seem to reach a pointer beside it, but not to take a piece.
        let is_piece = size < Some(8);
        let is_vague = link.loads.last().is_some_and(|slot| slot.bytes.repeats());
        if is_piece && (is_vague || !self.follows_numbers()) || data.ty().float_bits().is_some() {
            return;
        }
        if let Some(loaded) = link.loaded(size).filter(|_| reads) {
            if loaded.is_direct() && data.ty().is_pointer() {
                self.report(at, link.aim, Effect::Loads);
            }
            self.forward(at, loaded);
        }
        if let Some(stored) = link.sought(size).filter(|_| writes) {
            self.backward(at.with(data), stored);
        }
    }

    pub(super) fn access(
        &mut self,
        at: Site,
        link: &Link,
        size: Option<i64>,
        reads: bool,
        writes: bool,
    ) {
        if reads {
            self.report(at, link.aim, Effect::Reads(size));
        }
        if writes {
            self.report(at, link.aim, Effect::Writes(size));
        }
    }

    /// The link of a pointer that is read through a direct one, if such are followed.
    pub(super) fn contents(&self, link: &Link) -> Option<Link> {
        match link.aim {
            Aim::At(offset) | Aim::Behind(offset) if self.scope == Scope::Contents => {
                Some(Link::new(Aim::Behind(offset)))
            }
            _ => None,
        }
    }

    fn store(&mut self, at: Site, value: Value, address: Value, link: &Link) {
        let is_number = value.ty().int_bits().is_some() && link.is_direct();
        if self.scope == Scope::Registers && link.aim.is_clients() {
            return;
        }
        if !is_number || self.follows_numbers() || is_cast_slot(address, at.value) {
            self.cause = Some(at);
            self.backward(at.with(address), link.stored(false));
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

/// rustc passes a small array or struct as an integer, and turns it back in a slot of its own: the
/// slot gets one store, and is then only copied.
fn is_cast_slot(address: Value, store: Value) -> bool {
    let is_intrinsic = |user: Value| user.callee().is_some_and(Value::is_intrinsic);
    address.is(Opcode::ALLOCA)
        && address.users().into_iter().all(|user| user == store || is_intrinsic(user))
}
