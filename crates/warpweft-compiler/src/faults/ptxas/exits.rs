//! In code that is to be linked, ptxas can crash on a function that returns on some paths and ends the thread on
//! others, as one that can panic does. So each such path gets a return too, which it never takes.

use super::function::{Block, Function};
use crate::formats::ptx::{Edits, Statement};

pub(super) fn in_ptx(function: &Function) -> Edits {
    let is_called = function.directives.first().is_some_and(Statement::declares_function);
    if !is_called || function.statements.iter().all(|statement| statement.name() != "ret") {
        return Edits::new();
    }
    function.replace(|exit| {
        (exit.name() == "exit" && exit.guard.is_empty()).then(|| {
            let mut block = Block::default();
            let (size, always) = (&block.register("size", 32), &block.predicate("always"));
            block
                .then("mov.u32", &[size, "%dynamic_smem_size"])
                .then("setp.ge.s32", &[always, size, "0"])
                .then(&format!("@{always} exit"), &[])
                .then("ret", &[])
        })
    })
}
