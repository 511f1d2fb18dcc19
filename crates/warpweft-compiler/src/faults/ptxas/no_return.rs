//! ptxas lets a `.noreturn` function overwrite uniform registers, which belong to the whole warp. The lanes
//! that did not call it then go on with wrong addresses. In a kernel with `setmaxnreg`, such a function can
//! also crash it. So the directive is removed from every function. The `exit` after each call conveys the
//! same.

use super::function::Function;
use crate::faults::lanes::inline_ptx;
use crate::formats::ptx::{self, Edits, Statement};
use crate::llvm::{Builder, Module, Opcode, Predicate, Value};

const DIRECTIVE: &str = ".noreturn";

pub(super) fn in_ptx(function: &Function) -> Edits {
    let heads = function.directives.iter().filter(|directive| never_returns(directive));
    heads.map(|head| (head.range.clone(), head.text.replace(DIRECTIVE, ""))).collect()
}

/// Adds that `exit` to NVVM's PTX, where a call that never returns would otherwise seem to fall through.
pub(crate) fn end_calls(text: &str) -> String {
    let heads = ptx::statements(text).filter(never_returns);
    let names = Vec::from_iter(heads.filter_map(|head| head.declared_name()));
    ptx::edit(text, |call| {
        let is_direct = call.opcode == "call.uni" && call.guard.is_empty();
        (is_direct && names.contains(call.operands.first()?))
            .then(|| format!("{} exit;", call.text))
    })
}

/// Whether a statement is the head of a function, and has the directive.
fn never_returns(statement: &Statement) -> bool {
    statement.text.contains(DIRECTIVE) && statement.declares_function()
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
