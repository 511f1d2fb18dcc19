//! ptxas drops one of two complements in a row from a test of masked bits. No optimiser leaves two in a row
//! that it can see, so this arises only where one is in inline PTX, or behind another workaround.

use super::function::{Block, Function};
use crate::formats::ptx::{Edits, Statement};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|statement| {
        let bits = statement.opcode.strip_prefix("not.b")?.parse().ok()?;
        let copies = function.downstream(statement.result(), Statement::is_copy);
        let mut readers = copies.into_iter().flat_map(|copy| function.readers(copy));
        readers
            .any(|reader| reader.opcode == statement.opcode)
            .then(|| Block::hiding_result(statement, bits))
    })
}
