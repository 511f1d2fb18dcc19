//! Makes a kernel take its thread's position along one axis from a single value, which coarsening can then replace.

use crate::analysis::checks::panicking_blocks;
use crate::analysis::values::{REGISTER, is_block_offset, reads, register};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::rewrite::implicit;

/// A placeholder function that yields the position.
const POSITION: &str = "warpweft.implicit.position";

/// Reads a special register, such as `tid`, along an axis.
pub(super) fn read(module: &Module, builder: &Builder, name: &str, axis: usize) -> Value {
    let symbol = format!("{REGISTER}{name}.{}", ["x", "y", "z"][axis]);
    builder.call(module.declare(&symbol, module.context().int(32).function(&[])), &[])
}

/// Computes the running thread's index in the grid along an axis.
pub(super) fn real(module: &Module, builder: &Builder, axis: usize) -> Value {
    let [block, size, thread] =
        ["ctaid", "ntid", "tid"].map(|name| read(module, builder, name, axis));
    builder.add(builder.mul(block, size), thread)
}

/// Whether a value is the sum of a thread's index in its block and the index of the block's first thread.
fn is_position(value: Value, axis: usize) -> bool {
    let extended = |value: Value| if value.is(Opcode::ZEXT) { value.operand(0) } else { value };
    let has_thread_at = |at: usize| {
        reads(value.operand(at), "tid", axis)
            && is_block_offset(extended(value.operand(1 - at)), axis)
    };
    value.is_sum() && value.ty().int_bits() >= Some(32) && (0..2).any(has_thread_at)
}

/// Makes `position`, which is defined at the entry's start, the source of every index along an axis. Returns whether
/// the entry needs only that, and not the index of its block or in its block, unless it panics.
///
/// A panic still reports both, which it works out from the position.
pub(super) fn replace(module: &Module, entry: Value, position: Value, axis: usize) -> bool {
    for sum in entry.instructions().into_iter().filter(|&sum| is_position(sum, axis)) {
        sum.replace(Builder::before(sum).resize(position, sum.ty()));
    }
    for instruction in entry.instructions().into_iter().rev() {
        let is_pure =
            instruction.opcode().is_some_and(Opcode::is_total) || register(instruction).is_some();
        if is_pure && !instruction.is_used() {
            instruction.erase();
        }
    }

    let (marker, panicking) =
        (module.declare(POSITION, position.ty().function(&[])), panicking_blocks(entry));
    let is_index = |read: &Value| {
        read.is_call() && ["tid", "ctaid"].iter().any(|name| reads(*read, name, axis))
    };
    for index in Vec::from_iter(module.instructions().filter(is_index)) {
        if index.function() == entry
            && index.users().iter().any(|user| !panicking.contains(&user.block()))
        {
            return false;
        }
        let builder = Builder::before(index);
        let opcode = if reads(index, "tid", axis) { Opcode::UREM } else { Opcode::UDIV };
        let size = read(module, &builder, "ntid", axis);
        index.replace(builder.binary(opcode, builder.call(marker, &[]), size));
    }
    implicit::pass_down(module, POSITION, |root| match root == entry {
        true => position,
        false => real(module, &Builder::at_start(root), axis),
    });
    true
}
