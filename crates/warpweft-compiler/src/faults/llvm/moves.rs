//! Turns each long `memmove` into a loop.
//!
//! The back end does that too, but where it can tell that the two sides are in different memory
//! spaces, LLVM 22 silently drops the copy.

use super::Code;
use crate::Error;
use crate::llvm::{Builder, Value};

/// The longest move that the back end expands to loads and then stores, which is correct between any spaces.
const SHORT: i64 = 64;

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let is_long = |call: Value| {
        call.callee_name().is_some_and(|name| name.starts_with("llvm.memmove."))
            && !call.operand(2).as_int().is_some_and(|len| (0..=SHORT).contains(&len))
    };
    for call in code.find(is_long) {
        let [to, from, len, is_volatile] = [0, 1, 2, 3].map(|index| call.operand(index));
        Move { to, from, len, step: 1, is_volatile: !is_volatile.is_zero() }.insert(code, call)?;
        call.erase();
    }
    Ok(())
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
