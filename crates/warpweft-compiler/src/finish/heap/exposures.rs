//! Publishes a block whose address goes where no write barrier could recognise it.
//!
//! Unsafe code may cut an address in two, encode it, shuffle it to another lane or give it to foreign
//! code. So the integer that a pointer becomes is followed through its function. Most such integers
//! are only compared, subtracted to give a length, or masked to test alignment, and expose nothing.

use std::collections::HashSet;

use crate::analysis::graph;
use crate::analysis::origins::is_foreign;
use crate::llvm::{AddressSpace, Builder, Module, Opcode, Value};

/// A mask or a modulus below this leaves too little of an address to rebuild it.
const SMALL: i64 = 1 << 12;

pub(super) fn insert(module: &Module, instructions: &[Value], expose: Value) {
    let word = module.context().int(64);
    // An enum's variants can merge an address with a number, so the call is placed where the value is used.
    let only_chooses =
        |user: &Value| matches!(user.opcode(), Some(Opcode::PHI | Opcode::SELECT | Opcode::FREEZE));
    let is_cast = |cast: &Value| cast.is(Opcode::PTR_TO_INT) && is_generic(cast.operand(0));
    let casts: Vec<_> = instructions.iter().copied().filter(is_cast).collect();
    let choices = |address: Value| address.users().into_iter().filter(only_chooses).collect();
    let mut exposed = Vec::new();
    for address in graph::closure(&casts, choices).into_iter().filter(|value| value.ty() == word) {
        let users = address.users().into_iter().filter(|user| !only_chooses(user));
        exposed.extend(users.filter(|&user| escapes(module, user)).map(|user| (user, address)));
    }
    for &call in instructions.iter().filter(|call| call.callee().is_some_and(is_foreign)) {
        let pointers = call.arguments().into_iter().filter(|&argument| is_generic(argument));
        exposed.extend(pointers.map(|pointer| (call, pointer)));
    }
    for (instruction, address) in exposed {
        let builder = Builder::before(instruction);
        let address = builder.convert(address, word).expect("it is a pointer or a word");
        builder.call(expose, &[address]);
    }
}

/// Whether a value is a pointer that may lead into the heap.
fn is_generic(value: Value) -> bool {
    value.ty().is_pointer()
        && value.ty().address_space() == AddressSpace::GENERIC
        && !value.is_constant()
}

/// Whether an address leaves its function through `user`, in a way that the barriers cannot follow.
fn escapes(module: &Module, user: Value) -> bool {
    // Each instruction that uses a value derived from the address, with whether that value is still the whole
    // address.
    let (mut pending, mut seen) = (vec![(user, true)], HashSet::new());
    while let Some((user, is_intact)) = pending.pop() {
        match effect(module, user, is_intact) {
            Effect::None => {}
            Effect::Escapes => return true,
            Effect::Passes(is_intact) => {
                let next = user.users().into_iter().map(|next| (next, is_intact));
                pending.extend(next.filter(|&next| seen.insert(next)));
            }
        }
    }
    false
}

/// The effect of an instruction on an address that it uses.
enum Effect {
    /// The result is not an address, or is a pointer that the barriers recognise.
    None,
    /// The result is the address itself if the flag is set, and otherwise an encoding of it.
    Passes(bool),
    Escapes,
}

fn effect(module: &Module, user: Value, is_intact: bool) -> Effect {
    let constant = |index| user.operand(index).as_int();
    let is_small = |index| constant(index).is_some_and(|number| (0..=SMALL).contains(&number));
    match user.opcode() {
        Some(Opcode::TRUNC) if user.ty().int_bits() == Some(1) => Effect::None,
        Some(Opcode::ICMP | Opcode::INT_TO_PTR | Opcode::GEP) => Effect::None,
        Some(Opcode::AND | Opcode::UREM) if is_small(1) => Effect::None,
        // A difference of addresses, which LLVM may write as `a + !b`.
        Some(Opcode::SUB) if constant(0).or(constant(1)).is_none() => Effect::None,
        Some(Opcode::ADD)
            if constant(1).is_none() && user.operands().into_iter().any(is_negated) =>
        {
            Effect::None
        }
        Some(Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::CMP_XCHG) => {
            // LLVM sometimes stores a struct's pointers as integers. A store to a lone integer comes from the
            // source.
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
        Some(Opcode::TRUNC | Opcode::LSHR) => Effect::Passes(false),
        opcode => Effect::Passes(is_intact && opcode.is_some_and(Opcode::keeps_bits)),
    }
}

/// Whether an integer is the complement of another, or a constant less another.
fn is_negated(value: Value) -> bool {
    value.is(Opcode::XOR) && value.operand(1).as_int() == Some(-1)
        || value.is(Opcode::SUB) && value.operand(0).is_constant()
}
