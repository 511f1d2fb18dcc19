//! ptxas can extract a byte from a word after it has let a conditional load overwrite that word. So if bytes
//! are extracted from a word whose low half is also an operand of a select, the select gets a hidden copy.

use super::function::{Block, Function};
use super::ir;
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Module, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|narrowing| {
        let ("cvt.u16.u32", &[half, word]) = (narrowing.opcode, &narrowing.operands[..]) else {
            return None;
        };
        let picks_bytes = |reader: &Statement| reader.name() == "prmt";
        let is_chosen =
            function.readers(half).any(Statement::is_copy) || function.writers(half).count() > 1;
        (is_chosen && function.readers(word).any(picks_bytes)).then(|| {
            let mut block = Block::default();
            let hidden = block.hidden(32, word);
            block.then(narrowing.opcode, &[half, &hidden])
        })
    })
}

/// Hides each byte or half that a select or a phi takes from memory or from a word. A back end joins
/// neighbouring loads into one word.
pub(super) fn in_ir(_: &Module, function: Value) {
    let is_choice = |user: &Value| user.is(Opcode::SELECT) || user.is(Opcode::PHI);
    let is_chosen_part = |part: &Value| {
        let is_part = part.is(Opcode::LOAD)
            || part.is(Opcode::TRUNC)
            || part.opcode().and_then(Opcode::name) == Some("extractelement");
        is_part
            && matches!(part.ty().int_bits(), Some(8 | 16))
            && part.users().iter().any(is_choice)
    };
    function.instructions().into_iter().filter(is_chosen_part).for_each(ir::hide_result);
}
