//! Turns each long `memmove` into a loop.
//!
//! The back end does that too, but where it can tell that the two sides are in different memory
//! spaces, it silently drops the copy.

use super::STAGE;
use crate::Error;
use crate::llvm::{Builder, Linkage, Module, Value};

/// The longest move that the back end makes with loads and then stores, which is right in any spaces.
const SHORT: i64 = 64;

const MOVE: &str = "warpweft.move";

const DEFINITION: &str = r"
define void @warpweft.move(ptr %to, ptr %from, i64 %len) alwaysinline nounwind {
start:
  %is_down = icmp ult ptr %from, %to
  %last = sub i64 %len, 1
  %first = select i1 %is_down, i64 %last, i64 0
  %step = select i1 %is_down, i64 -1, i64 1
  br label %test
test:
  %at = phi i64 [%first, %start], [%next, %copy]
  %is_inside = icmp ult i64 %at, %len
  br i1 %is_inside, label %copy, label %end
copy:
  %source = getelementptr i8, ptr %from, i64 %at
  %target = getelementptr i8, ptr %to, i64 %at
  %byte = load i8, ptr %source
  store i8 %byte, ptr %target
  %next = add i64 %at, %step
  br label %test
end:
  ret void
}";

pub(super) fn rewrite(module: &Module) -> Result<(), Error> {
    let is_long = |call: &Value| {
        call.callee_name().is_some_and(|name| name.starts_with("llvm.memmove."))
            && !call.operand(2).as_int().is_some_and(|len| (0..=SHORT).contains(&len))
    };
    let moves: Vec<_> = module.instructions().filter(is_long).collect();
    if moves.is_empty() {
        return Ok(());
    }
    module.link_text(DEFINITION).map_err(|cause| Error::internal(STAGE, cause))?;
    let (function, context) = (module.get(MOVE).expect("it was just linked"), module.context());
    function.set_linkage(Linkage::INTERNAL);
    for call in moves {
        let builder = Builder::before(call);
        let [to, from] = [0, 1].map(|at| builder.cast_pointer(call.operand(at), context.pointer()));
        let len = builder.resize(call.operand(2), context.int(64));
        call.replace(builder.call(function, &[to, from, len]));
    }
    Ok(())
}
