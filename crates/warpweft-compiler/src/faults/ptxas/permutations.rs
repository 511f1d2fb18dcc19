//! ptxas can extract a byte from a word after it has let a conditional load overwrite that word. So if bytes
//! are extracted from a word whose low half is also an operand of a select, the select gets a hidden copy.

use super::function::{Block, Function};
use crate::formats::ptx::{Edits, Statement};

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
