//! Keeps libNVVM from seeing that accesses with different alignments have one address.
//!
//! That is how a wide access stands beside its narrow fallback. libNVVM makes the two one, drops the
//! test between them, and may keep the greater alignment.

use std::collections::HashMap;

use super::hidden_zero;
use crate::llvm::{Builder, Module, Opcode, Value};

pub(super) fn hide_addresses(module: &Module) {
    for function in module.definitions() {
        let (mut places, mut least, mut accesses) = (Places::default(), HashMap::new(), Vec::new());
        for access in function.instructions() {
            if access.is(Opcode::LOAD) || access.is(Opcode::STORE) {
                let operand = usize::from(access.is(Opcode::STORE));
                let place = places.of(access.operand(operand));
                let align = least.entry(place).or_insert(u64::MAX);
                *align = access.alignment().min(*align);
                accesses.push((access, operand, place));
            }
        }
        for (access, operand, place) in accesses {
            if access.alignment() > least[&place] {
                let builder = Builder::before(access);
                // Each alignment has a zero of its own.
                let ptx = format!("and.b32 $0, {}, 0;", access.alignment());
                let zero = hidden_zero(module, &builder, &ptx, module.context().int(64));
                access.set_operand(operand, builder.offset_by(access.operand(operand), zero));
            }
        }
    }
}

/// The first of the addresses that are worked out from the same operands.
#[derive(Default)]
struct Places(HashMap<Vec<Value>, Value>);

impl Places {
    fn of(&mut self, address: Value) -> Value {
        if !address.is(Opcode::GEP) && !address.is(Opcode::ADDRESS_SPACE_CAST) {
            return address;
        }
        let operands = address.operands().into_iter().map(|operand| self.of(operand)).collect();
        *self.0.entry(operands).or_insert(address)
    }
}
