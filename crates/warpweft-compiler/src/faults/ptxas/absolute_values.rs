//! ptxas forgets that the most negative integer is its own negation.
//!
//! - It assumes that no result of `abs` is negative. So a 32-bit `abs` becomes `sad` with zero, which is also
//!   one instruction, and a 64-bit one becomes the maximum of the value and its negation.
//! - It assumes that the result of `neg.s16` and `abs.s16` fits 16 bits, so the result for -32768 compares as
//!   positive. They become 32-bit operations, and a difference that may be a negation is hidden.

use super::function::{Block, Function};
use super::ir;
use crate::faults::lanes::{each_lane, inline_ptx, lane_bits};
use crate::formats::ptx::Edits;
use crate::llvm::{Builder, Module, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|statement| match (statement.opcode, &statement.operands[..]) {
        ("sub.s16", &[_, minuend, _]) => {
            function.may_be("0", minuend).then(|| Block::hiding_result(statement, 16))
        }
        (opcode, &[to, from]) => replacement(opcode, to, from),
        _ => None,
    })
}

pub(super) fn in_ir(module: &Module, function: Value) {
    for instruction in function.instructions() {
        hide_narrow_negation(module, instruction);
    }
    for instruction in function.instructions() {
        let (name, source) = match lane_bits(instruction.ty()) {
            16 | 32 | 64 if ir::calls(instruction, &["abs"]) => ("abs", instruction.operand(0)),
            16 if instruction.is(Opcode::SUB) && instruction.operand(0).is_zero() => {
                ("neg", instruction.operand(1))
            }
            _ => continue,
        };
        let ptx = |bits| {
            let block = replacement(&format!("{name}.s{bits}"), "$0", "$1");
            block.expect("each of those has one").text("")
        };
        let builder = &Builder::before(instruction);
        let lane = |[lane]: [Value; 1]| inline_ptx(builder, lane, ptx);
        instruction.replace(each_lane(builder, instruction.ty(), [source], lane));
    }
}

/// Handles the other operations that a back end turns into a 16-bit negation. It widens narrower ones to that.
fn hide_narrow_negation(module: &Module, instruction: Value) {
    let is_checked = ir::calls(instruction, &["ssub"]);
    let is_narrower = instruction.is(Opcode::SUB) && (2..16).contains(&lane_bits(instruction.ty()));
    if is_narrower && instruction.operand(0).is_zero() {
        return ir::hide_result(instruction);
    }
    if !is_checked
        && !instruction.is(Opcode::MUL)
        && instruction.opcode().and_then(Opcode::name) != Some("sdiv")
    {
        return;
    }
    let (left, right) = (instruction.operand(0), instruction.operand(1));
    if !(2..=16).contains(&lane_bits(left.ty())) {
        return;
    }
    if is_checked && left.is_zero() {
        // `0 - x` overflows exactly when `!x + 1` does.
        let (builder, name) =
            (Builder::before(instruction), instruction.callee_name().unwrap_or_default());
        let sum = module.declare(&name.replace("ssub", "sadd"), instruction.call_type());
        let one = builder.negate(right.ty().all_ones());
        instruction.replace(builder.call(sum, &[ir::hidden(&builder, builder.not(right)), one]));
    } else if !is_checked && right.is_constant() && right.as_int().is_none_or(|number| number < 0) {
        ir::hide_result(instruction);
    }
}

fn replacement(opcode: &str, to: &str, from: &str) -> Option<Block> {
    let mut block = Block::default();
    Some(match opcode {
        "abs.s16" | "neg.s16" => {
            let wide = &block.register("wide", 32);
            block.push("cvt.s32.s16", &[wide, from]);
            block.push(&opcode.replace("16", "32"), &[wide, wide]);
            block.then("cvt.u16.u32", &[to, wide])
        }
        "abs.s32" => block.then("sad.s32", &[to, from, "0", "0"]),
        "abs.s64" => {
            let negated = &block.register("negated", 64);
            block.then("neg.s64", &[negated, from]).then("max.s64", &[to, from, negated])
        }
        _ => return None,
    })
}
