//! Turns each long `memmove` into a loop.
//!
//! The back end does that too, but where it can tell that the two sides are in different memory
//! spaces, LLVM 22 silently drops the copy. It also moves one byte at a time, whatever the alignment, so a `memcpy`
//! of whole words whose length is not known becomes the same loop.

use super::Code;
use crate::Error;
use crate::analysis::addresses::zero_bits;
use crate::llvm::{Builder, Place, Value};

/// The longest move that the back end expands to loads and then stores, which is correct between any spaces.
const SHORT: i64 = 64;

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let calls = |call: Value, name| call.callee_name().is_some_and(|own| own.starts_with(name));
    let is_wanted = |call: Value| {
        let len = || call.operand(2).as_int();
        calls(call, "llvm.memmove.") && !len().is_some_and(|len| (0..=SHORT).contains(&len))
            || calls(call, "llvm.memcpy.") && len().is_none() && step(call) > 1
    };
    for call in code.find(is_wanted) {
        let [to, from, len, is_volatile] = [0, 1, 2, 3].map(|index| call.operand(index));
        let is_volatile = !is_volatile.is_zero();
        Move { to, from, len, step: step(call), is_volatile }.insert(code, call)?;
        call.erase();
    }
    Ok(())
}

/// The widest word that divides both addresses of a copy and its length.
fn step(call: Value) -> u64 {
    let align = |index| call.attribute_value(Place::Param(index), "align").unwrap_or(1);
    align(0).min(align(1)).min(1 << zero_bits(call.operand(2)).min(3))
}

/// A copy between two ranges that may overlap, and may be in any memory spaces.
pub(super) struct Move {
    pub(super) to: Value,
    pub(super) from: Value,
    pub(super) len: Value,
    /// The bytes to copy at a time. Both addresses and the length are multiples of it.
    pub(super) step: u64,
    pub(super) is_volatile: bool,
}

impl Move {
    /// Makes the copy just before an instruction.
    pub(super) fn insert(&self, code: &Code, before: Value) -> Result<(), Error> {
        let (step, word) = (self.step, format!("i{}", 8 * self.step));
        let volatile = if self.is_volatile { "volatile" } else { "" };
        let ir = format!(
            "define void @helper(ptr %to, ptr %from, i64 %len) nounwind {{
             start:
               %is_down = icmp ult ptr %from, %to
               %last = sub i64 %len, {step}
               %first = select i1 %is_down, i64 %last, i64 0
               %step = select i1 %is_down, i64 -{step}, i64 {step}
               br label %test
             test:
               %at = phi i64 [%first, %start], [%next, %copy]
               %is_inside = icmp ult i64 %at, %len
               br i1 %is_inside, label %copy, label %end
             copy:
               %source = getelementptr i8, ptr %from, i64 %at
               %target = getelementptr i8, ptr %to, i64 %at
               %word = load {volatile} {word}, ptr %source, align {step}
               store {volatile} {word} %word, ptr %target, align {step}
               %next = add i64 %at, %step
               br label %test
             end:
               ret void
             }}"
        );
        let helper = code.helper(&format!("move.{volatile}{step}"), &ir)?;
        let (builder, context) = (Builder::before(before), code.module.context());
        let [to, from] =
            [self.to, self.from].map(|address| builder.cast_pointer(address, context.pointer()));
        builder.call(helper, &[to, from, builder.resize(self.len, context.int(64))]);
        Ok(())
    }
}
