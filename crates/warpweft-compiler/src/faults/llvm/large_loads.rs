//! Keeps a large value that is loaded and then stored from changing on the way.
//!
//! LLVM 22 turns such a pair into a forward loop at the place of the store (llvm-project#201177). That
//! is wrong where the two ranges overlap, and where the source is written in between, as in a swap.
//! So a pair with no write in between becomes a move, and any other load reads a private snapshot.

use super::Code;
use super::moves::Move;
use crate::Error;
use crate::llvm::{Builder, Opcode, Value};

/// The size in bytes from which the back end uses a loop.
const LARGE: u64 = 128;

/// The most bytes that a move copies at a time.
const WIDEST: u64 = 8;

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let size = |load: Value| code.module.bits_of(load.ty()).div_ceil(8);
    for load in code.find(|load| load.is(Opcode::LOAD) && size(load) >= LARGE) {
        let (size, align) = (size(load), load.alignment());
        let move_to = |to, to_align: u64, is_volatile| Move {
            to,
            from: load.operand(0),
            len: code.module.context().int(64).constant(size),
            step: 1 << (size | align | to_align | WIDEST).trailing_zeros(),
            is_volatile: is_volatile || load.is_volatile(),
        };
        match load.users()[..] {
            [store] if store.is(Opcode::STORE) && follows_without_writes(load, store) => {
                move_to(store.operand(1), store.alignment(), store.is_volatile())
                    .insert(code, store)?;
                store.erase();
                load.erase();
            }
            ref users if !code.is_optimised || users.iter().all(|user| user.is(Opcode::STORE)) => {
                let snapshot = Builder::at_start(load.function()).alloca(size, align);
                move_to(snapshot, align, false).insert(code, load)?;
                load.set_operand(0, snapshot);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether only arithmetic lies between two instructions of one block.
fn follows_without_writes(first: Value, second: Value) -> bool {
    let mut rest = first.onwards().skip(1);
    rest.find(|instruction| !instruction.opcode().is_some_and(Opcode::is_total)) == Some(second)
}
