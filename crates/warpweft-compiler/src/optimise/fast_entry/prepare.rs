//! Undoes the canonical forms that hide an index's shape from the range analysis. The next `instcombine`
//! restores any that were not narrowed.

use crate::llvm::{Builder, Module, Opcode, Value};

pub(super) fn rewrite(module: &Module, entry: Value) {
    for instruction in entry.instructions() {
        let builder = Builder::before(instruction);
        let plain = as_extension(&builder, instruction)
            .or_else(|| with_one_index(module, &builder, instruction));
        plain.into_iter().for_each(|plain| instruction.replace(plain));
    }
}

/// Recovers `x as i32 as i64` from two shifts, and `x as u32 as u64` from a mask.
fn as_extension(builder: &Builder, value: Value) -> Option<Value> {
    let with = |value: Value, name: &str, constant: i64| {
        let matches = value.opcode()?.name()? == name && value.ty().int_bits() == Some(64);
        (matches && value.operand(1).as_int()? == constant).then(|| value.operand(0))
    };
    let signed =
        with(value, "ashr", 32).and_then(|shifted| Some((Opcode::SEXT, with(shifted, "shl", 32)?)));
    let (extension, wide) =
        signed.or_else(|| Some((Opcode::ZEXT, with(value, "and", u32::MAX.into())?)))?;
    Some(builder.cast(extension, builder.resize(wide, wide.ty().context().int(32)), wide.ty()))
}

/// Recovers `p[a + b]` from two `getelementptr`s. One 32-bit addition is cheaper than a second address.
fn with_one_index(module: &Module, builder: &Builder, outer: Value) -> Option<Value> {
    let is_indexed = |gep: &Value| {
        gep.is(Opcode::GEP)
            && gep.is_instruction()
            && gep.operands().len() == 2
            && gep.operand(1).is_instruction()
            && gep.operand(1).ty().int_bits() == Some(64)
    };
    let inner = Some(Some(outer).filter(is_indexed)?.operand(0)).filter(is_indexed)?;
    let is_part = inner.users() == [outer] && inner.block() == outer.block();
    (is_part
        && module.size_of(inner.stepped_type()) == module.size_of(outer.stepped_type())
        && inner.gep_flags() == outer.gep_flags())
    .then(|| {
        let index = builder.add(inner.operand(1), outer.operand(1));
        builder.step_like(outer, inner.operand(0), module.size_of(outer.stepped_type()), index)
    })
}
