//! Gives all the run-time indices into one object the same stride.
//!
//! LLVM's load and store vectoriser compares the last indices of two addresses, and takes their
//! strides to be equal. So it reads `words[i]` where `triples[i][0]` was meant. This must come before
//! each run of that pass, the back end's included.

use crate::analysis::polynomial::gcd;
use crate::llvm::{Builder, Module, Opcode, Value};

pub(crate) fn unify(module: &Module, function: Value) {
    let is_indexed = |gep: &Value| {
        gep.is(Opcode::GEP)
            && gep.ty().is_pointer()
            && gep.operands()[1..].last().is_some_and(|index| index.is_instruction())
    };
    // Pointers that were computed may yet turn out to be equal, so they count as one object.
    let object = |gep: Value| {
        let base = module.split_address(gep).0;
        (!base.is_instruction() || base.is(Opcode::ALLOCA)).then_some(base)
    };
    let mut groups: Vec<(Option<Value>, Vec<Value>)> = Vec::new();
    for gep in function.instructions().into_iter().filter(is_indexed) {
        let object = object(gep);
        match groups.iter_mut().find(|group| group.0 == object) {
            Some((_, geps)) => geps.push(gep),
            None => groups.push((object, vec![gep])),
        }
    }
    for (_, geps) in groups {
        if geps.iter().any(|gep| gep.stepped_type() != geps[0].stepped_type()) {
            let common =
                geps.iter()
                    .map(|&gep| stride(module, gep))
                    .fold(0, |common, stride| gcd(common, stride.into())) as u64;
            geps.into_iter().for_each(|gep| step_by(module, gep, common.max(1)));
        }
    }
}

/// The bytes that each step of the last index adds.
fn stride(module: &Module, gep: Value) -> u64 {
    let inner = gep.operands().into_iter().skip(2).map(|index| index.as_int().unwrap_or(0) as u64);
    module.size_of(inner.fold(gep.stepped_type(), |ty, index| ty.element(index)))
}

fn step_by(module: &Module, gep: Value, common: u64) {
    let (mut operands, stride) = (gep.operands(), stride(module, gep));
    if operands.len() == 2 && stride == common {
        return;
    }
    let (builder, word, last) =
        (Builder::before(gep), module.context().int(64), operands.len() - 1);
    let mut index = operands[last];
    operands[last] = index.ty().zero();
    let base = if last == 1 { operands[0] } else { builder.copy(gep, &operands) };
    index = match index.ty().int_bits() {
        Some(..64) => builder.cast(Opcode::SEXT, index, word),
        _ => builder.resize(index, word),
    };
    if stride != common {
        index = builder.mul(index, word.constant(stride / common));
    }
    gep.replace(builder.step_like(gep, base, common, index));
}
