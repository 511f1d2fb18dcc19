//! Publishes a block whose address goes where no write barrier could recognise it.
//!
//! Unsafe code may cut an address in two, encode it, shuffle it to another lane or give it to foreign
//! code. So the integer that a pointer becomes is followed through its function. Most such integers
//! are only compared, subtracted to give a length, or masked to test alignment, and expose nothing.

use std::collections::HashSet;

use crate::llvm::{AddressSpace, Builder, Module, Opcode, Value};

/// A mask or a modulus below this leaves too little of an address to rebuild it.
const SMALL: i64 = 1 << 12;

pub(super) fn insert(module: &Module, instructions: &[Value], expose: Value) {
    let word = module.context().int(64);
    let is_generic = |value: &Value| {
        value.ty().is_pointer()
            && value.ty().address_space() == AddressSpace::GENERIC
            && !value.is_constant()
    };
    let exposed = |&instruction: &Value| {
        let pointers = match instruction.callee() {
            Some(callee) if is_opaque(callee) => instruction.arguments(),
            _ if instruction.is(Opcode::PTR_TO_INT) && escapes(module, instruction) => {
                instruction.operands()
            }
            _ => Vec::new(),
        };
        pointers.into_iter().filter(is_generic).map(move |pointer| (instruction, pointer))
    };
    for (instruction, pointer) in instructions.iter().flat_map(exposed).collect::<Vec<_>>() {
        let builder = Builder::before(instruction);
        builder.call(expose, &[builder.cast(Opcode::PTR_TO_INT, pointer, word)]);
    }
}

/// Whether a callee may keep a pointer unseen. The empty assembly of `black_box` keeps nothing.
fn is_opaque(callee: Value) -> bool {
    if callee.is_assembly() {
        return !callee.assembly_text().is_empty();
    }
    callee.is_function() && callee.is_declaration() && callee.marked_with(crate::merge::FOREIGN).is_some()
}

/// Whether an address leaves its function in a way that the barriers cannot follow.
fn escapes(module: &Module, address: Value) -> bool {
    // Each value that comes from the address, with whether it still is that address.
    let (mut pending, mut seen) = (vec![(address, true)], HashSet::new());
    while let Some((value, is_intact)) = pending.pop() {
        for user in value.users() {
            match effect(module, user, value, is_intact) {
                Effect::None => {}
                Effect::Escapes => return true,
                Effect::Passes(is_intact) => {
                    pending.extend(seen.insert((user, is_intact)).then_some((user, is_intact)));
                }
            }
        }
    }
    false
}

/// What an instruction does with an address.
enum Effect {
    /// Its result is no address, or a pointer that the barriers know.
    None,
    /// Its result is the address, if this is set, or else an encoding of it.
    Passes(bool),
    Escapes,
}

fn effect(module: &Module, user: Value, value: Value, is_intact: bool) -> Effect {
    let constant = |index| user.operand(index).as_int();
    let is_small = |index| constant(index).is_some_and(|number| (0..=SMALL).contains(&number));
    match user.opcode() {
        Some(Opcode::ICMP | Opcode::INT_TO_PTR | Opcode::GEP) => Effect::None,
        Some(Opcode::AND | Opcode::UREM) if is_small(1) => Effect::None,
        // A difference of addresses, which LLVM may write as `a + !b`.
        Some(Opcode::SUB) if constant(0).or(constant(1)).is_none() => Effect::None,
        Some(Opcode::ADD) if constant(1).is_none() && user.operands().into_iter().any(is_negated) => {
            Effect::None
        }
        Some(Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::CMP_XCHG) => {
            // LLVM stores the pointers in a struct as integers at times. A lone integer is the source's.
            let to = user.operand(user.address_operand().expect("it accesses memory"));
            let is_lone = to.is(Opcode::ALLOCA) && module.size_of(to.allocated_type()) == 8;
            if is_intact && !is_lone { Effect::None } else { Effect::Escapes }
        }
        Some(Opcode::RET) => Effect::Escapes,
        Some(Opcode::CALL) => match user.callee().filter(|callee| callee.is_function()) {
            Some(callee) if callee.is_marked("noreturn") => Effect::None,
            Some(callee) if callee.is_intrinsic() && !callee.name().starts_with("llvm.nvvm.") => {
                Effect::Passes(false)
            }
            _ => Effect::Escapes,
        },
        Some(Opcode::SELECT) if user.operand(0) == value => Effect::None,
        Some(Opcode::TRUNC | Opcode::LSHR) => Effect::Passes(false),
        opcode => Effect::Passes(is_intact && opcode.is_some_and(Opcode::keeps_bits)),
    }
}

/// Whether an integer is `!address` or `constant - address`.
fn is_negated(value: Value) -> bool {
    let is_address = |index| value.operand(index).is(Opcode::PTR_TO_INT);
    value.is(Opcode::XOR) && is_address(0) && value.operand(1).as_int() == Some(-1)
        || value.is(Opcode::SUB) && is_address(1)
}
