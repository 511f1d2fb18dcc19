//! Gives each use of `shared!` a variable in shared memory.

use std::collections::HashMap;
use std::mem::offset_of;

use warpweft_image::record::SharedRecord;

use super::STAGE;
use crate::Error;
use crate::llvm::{AddressSpace, Module};
use crate::model::Record;

pub(super) fn rewrite(module: &Module) -> Result<(), Error> {
    let context = module.context();
    let mut variables = HashMap::new();
    for call in module.calls_of("warpweft.shared") {
        let read = |record: Record| {
            let (size, align) = (offset_of!(SharedRecord, size), offset_of!(SharedRecord, align));
            Some((record.key(offset_of!(SharedRecord, id))?, record.u64(size)?, record.u64(align)?))
        };
        let (key, size, align) = Record::at(module, call.operand(0))
            .and_then(read)
            .ok_or_else(|| Error::internal(STAGE, format!("`{call}` has no record")))?;
        let variable = *variables.entry(key).or_insert_with(|| {
            // The size is in whole words, because an atomic on a byte updates the word around it. An
            // alignment of 16 allows wide accesses.
            let contents = context.bytes(size.max(1).next_multiple_of(4)).undefined();
            let align = align.max(if size >= 16 { 16 } else { 4 });
            let variable = module.define("shared", contents, AddressSpace::SHARED, align);
            // A read before any write then gives an unknown value, and not an `undef` that LLVM may exploit.
            variable.set_externally_initialised(true);
            variable
        });
        call.replace(variable.const_cast(context.pointer()));
    }
    // LLVM would turn a `match` over shared arrays into a table of their addresses, and an initialiser cannot hold
    // one. All code does without tables, so that a function compiles alike whatever else is in its module.
    module.definitions().for_each(|function| function.mark_with("no-jump-tables", "true"));
    Ok(())
}
