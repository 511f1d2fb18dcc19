//! ptxas forgets that the least integer is its own negation.
//!
//! - It takes no result of `abs` to be negative. A 32-bit one becomes the distance from zero, which is one
//!   instruction too, and a 64-bit one the greater of the value and its negation.
//! - It takes the result of `neg.s16` and `abs.s16` to fit 16 bits, so that of -32768 compares as
//!   positive. They become 32-bit operations.

use super::ir;
use super::statements::{Block, Edits, Function};
use crate::faults::lanes::{each_lane, inline_ptx, lane_bits};
use crate::llvm::{Builder, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|statement| match statement.operands[..] {
        [to, from] => replacement(statement.opcode, to, from),
        _ => None,
    })
}

pub(super) fn in_ir(function: Value) {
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
