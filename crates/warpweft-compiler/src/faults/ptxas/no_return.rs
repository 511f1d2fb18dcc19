//! ptxas lets a `.noreturn` function overwrite uniform registers, which belong to the whole warp. The lanes
//! that did not call it then go on with wrong addresses. In a kernel with `setmaxnreg`, such a function can
//! also crash it. So the directive is removed from every function. The `exit` after each call conveys the
//! same.

use crate::faults::lanes::inline_ptx;
use crate::llvm::{Builder, Module, Opcode, Predicate, Value};

pub(super) fn in_ptx(ptx: &str) -> String {
    ptx.replace("\n.noreturn", "\n")
}

/// Adds that `exit` to NVVM's PTX, where a call that never returns would otherwise seem to fall through.
pub(crate) fn end_calls(ptx: &str) -> String {
    const CALL: &str = "call.uni";
    let first_word =
        |text: &str| text.trim_start().split(['(', ',', '\n']).next().map(String::from);
    let declared = |(at, _): (usize, _)| first_word(ptx[..at].rsplit_once(".func")?.1);
    let names: Vec<_> = ptx.match_indices("\n.noreturn").filter_map(declared).collect();
    let ended = |call: &str| match first_word(call).is_some_and(|name| names.contains(&name)) {
        true => call.replacen(';', "; exit;", 1),
        false => call.to_owned(),
    };
    Vec::from_iter(ptx.split(CALL).map(ended)).join(CALL)
}

/// Gives a function that never returns a return that is never taken, or the next optimiser would mark the
/// function again. PTX can mark only a function that has no result.
pub(super) fn in_ir(_: &Module, function: Value) {
    let returns = function.blocks().into_iter().any(|block| block.terminator().is(Opcode::RET));
    if returns || function.is_kernel() || !function.value_type().result().is_void() {
        return;
    }
    function.unmark("noreturn");
    let (entry, back) = (function.blocks()[0], function.append_block());
    Builder::at_end(back).ret_void();
    let instructions = entry.instructions();
    let first = instructions.into_iter().find(|instruction| !instruction.is(Opcode::ALLOCA));
    let builder = Builder::at_end(entry.split_before(first.expect("a block has a terminator")));
    let zero = function.ty().context().int(32).zero();
    let unknown = inline_ptx(&builder, zero, |_| "mov.b32 $0, $1;".into());
    builder.branch(builder.compare(Predicate::EQUAL, unknown, zero), entry, back);
}
