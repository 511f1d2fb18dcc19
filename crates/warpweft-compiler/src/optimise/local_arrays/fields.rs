//! Moves the fields that lie beside an array, such as the length of a stack, into a separate stack slot.
//!
//! LLVM keeps a whole struct in memory because of one array within it. Its other fields can be in registers.

use super::accesses::{self, Access, Limits};
use crate::llvm::{Builder, Opcode, Value};

pub(super) fn separate(limits: &mut Limits, slot: Value) -> Option<()> {
    let (module, all) = (limits.module, accesses::find(limits.module, slot)?);
    let mut indexed: Option<(i64, i64)> = None;
    for access in all.iter().filter(|access| !access.is_fixed()) {
        let (places, size) = (limits.places(slot, access), access.size(module)? as i64);
        let (start, end) = (*places.first()?, places.last()? + size);
        indexed =
            Some(indexed.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
    }
    let (start, end) = indexed?;
    let is_beside = |access: &Access| {
        let (at, size) = (access.offset.constant, access.size(module).unwrap_or(0) as i64);
        access.is_fixed() && (at >= end || at + size <= start)
    };
    let is_within = |access: &Access| {
        let (at, size) = (access.offset.constant, access.size(module).unwrap_or(0) as i64);
        !access.is_fixed() || at >= start && at + size <= end
    };
    // A copy or `memset` that writes both parts can be repeated for both slots.
    let fills = |access: &Access| {
        let mut others = all.iter().filter(|other| other.instruction == access.instruction);
        access.instruction.is_call() && others.all(|own| own.operand == 0)
    };
    let has_field =
        all.iter().any(|access| is_beside(access) && access.instruction.is(Opcode::LOAD));
    (has_field && all.iter().all(|access| is_beside(access) || is_within(access) || fills(access)))
        .then_some(())?;

    let fields =
        Builder::before(slot).alloca(module.size_of(slot.allocated_type()), slot.alignment());
    for access in all.iter().filter(|access| !is_within(access)) {
        let (builder, old) =
            (Builder::before(access.instruction), access.instruction.operand(access.operand));
        let address =
            builder.cast_pointer(builder.offset(fields, access.offset.constant as u64), old.ty());
        let instruction = match is_beside(access) {
            true => access.instruction,
            false => builder.copy(access.instruction, &access.instruction.operands()),
        };
        instruction.set_operand(access.operand, address);
    }
    Some(())
}
