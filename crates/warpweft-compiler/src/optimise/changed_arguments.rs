//! Gives a kernel a local copy of each struct that it takes by value and changes.
//!
//! Parameters cannot be written, so the back end would make that copy, but too late to remove the parts
//! that nothing reads. Every thread would store those to local memory.

use super::Passes;
use crate::Error;
use crate::llvm::{Builder, Opcode, Place};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, kernel) = (&passes.program.module, passes.function);
    let stores =
        kernel.instructions().into_iter().filter(|it| kernel.is_kernel() && it.is(Opcode::STORE));
    let changed: Vec<_> = stores.map(|store| module.split_address(store.operand(1)).0).collect();
    let mut copies = 0;
    for (index, param) in kernel.params().into_iter().enumerate() {
        let Some(ty) = kernel.copied_type(index).filter(|_| changed.contains(&param)) else {
            continue;
        };
        let Some(align) = kernel.attribute_value(Place::Param(index), "align") else { continue };
        let builder = Builder::at_start(kernel);
        let copy = builder.alloca(module.size_of(ty), align);
        param.replace_uses(copy);
        builder.copy_bytes(copy, param, module.size_of(ty), align);
        // It is now read, where it said that it was written first.
        kernel.detach(Place::Param(index), "initializes");
        kernel.detach(Place::Param(index), "writeonly");
        copies += 1;
    }
    if copies == 0 { Ok(()) } else { passes.run("sroa,dse,instcombine<no-verify-fixpoint>") }
}
