//! ptxas has two faults with the high word of a product.
//!
//! - Where one high word is added to a sum three times or more, as in a loop that ptxas unrolls, it keeps
//!   two of the additions. So a high word that may enter a chain of additions is hidden.
//! - In a loop, it folds two multiplications by constants into one even where the second takes only the
//!   high word of the first, if a `mov.b64` split that off. The split becomes a shift.

use super::function::{Block, Function};
use super::ir;
use crate::faults::lanes::lane_bits;
use crate::formats::ptx::{Edits, Statement, names};
use crate::llvm::{Module, Opcode, Value};

pub(super) fn hide_repeated_terms(function: &Function) -> Edits {
    // ptxas never fuses a product with an addition that produces a carry, and a value stops being a term of a
    // sum at these instructions. It stays one through local memory.
    let ends_term = |reader: &Statement| {
        matches!(reader.name(), "shr" | "xor" | "setp" | "addc" | "subc")
            || reader.opcode.contains(".cc")
            || reader.opcode.starts_with("st.global")
    };
    let is_last_sum = |sum: &Statement| {
        sum.name() == "add"
            && sum.result().is_some_and(|result| function.readers(result).all(ends_term))
    };
    function.replace(|statement| {
        let ty = statement.opcode.strip_prefix("mul.hi.")?;
        let bits = ty.get(1..)?.parse().ok().filter(|&bits| bits > 16)?;
        let is_safe = function
            .readers(statement.result()?)
            .all(|reader| ends_term(reader) || is_last_sum(reader));
        (!is_safe).then(|| Block::hiding_result(statement, bits))
    })
}

pub(super) fn shift_instead_of_splitting(function: &Function) -> Edits {
    function.replace(|statement| {
        let ("mov.b64", &[pair, from]) = (statement.opcode, &statement.operands[..]) else {
            return None;
        };
        let [low, high] = Vec::from_iter(names(pair)).try_into().ok()?;
        let mut block = Block::default();
        let (words, word) = (&block.register("words", 64), &block.register("word", 32));
        // Either word may go to a float's register, or nowhere.
        let take = |block: Block, to: &str| match to {
            "_" => block,
            _ => block.then("cvt.u32.u64", &[word, words]).then("mov.b32", &[to, word]),
        };
        let block = take(block.then("mov.b64", &[words, from]), low);
        Some(take(block.then("shr.u64", &[words, words, "32"]), high))
    })
}

/// Hides each product's high part once it has been shifted down, and each quotient by a constant, which a
/// back end turns into one.
pub(super) fn in_ir(_: &Module, function: Value) {
    let is_high_part = |value: Value| {
        matches!(value.opcode().and_then(Opcode::name), Some("lshr" | "ashr"))
            && value.is_instruction()
            && lane_bits(value.ty()) >= 64
            && matches!(value.operand(0).opcode(), Some(Opcode::MUL | Opcode::ADD))
    };
    let must_hide = |&instruction: &Value| match instruction.opcode().and_then(Opcode::name) {
        Some("sdiv" | "udiv") => instruction.operand(1).is_constant(),
        Some("trunc") => is_high_part(instruction.operand(0)),
        // If only the low half is used, hiding that half lets the back end keep its single instruction.
        _ => {
            is_high_part(instruction)
                && !instruction.users().into_iter().all(|user| user.is(Opcode::TRUNC))
        }
    };
    Vec::from_iter(function.instructions().into_iter().filter(must_hide))
        .into_iter()
        .for_each(ir::hide_result);
}
