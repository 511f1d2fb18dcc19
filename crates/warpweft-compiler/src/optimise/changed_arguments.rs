//! Gives a kernel a local copy of each struct that it takes by value and changes.
//!
//! Parameters cannot be written, so the back end would make that copy, but too late to remove the parts
//! that nothing reads. Every thread would store those to local memory.

use super::Passes;
use crate::Error;
use crate::faults::llvm::copy_to_stack;
use crate::llvm::Opcode;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, kernel) = (&passes.device.module, passes.function);
    let stores = kernel
        .instructions()
        .into_iter()
        .filter(|store| kernel.is_kernel() && store.is(Opcode::STORE));
    let changed: Vec<_> = stores.map(|store| module.split_address(store.operand(1)).0).collect();
    let mut copies = 0;
    for (index, param) in kernel.params().into_iter().enumerate() {
        if kernel.param_has(index, "byval") && changed.contains(&param) {
            copy_to_stack(module, kernel, index);
            copies += 1;
        }
    }
    if copies == 0 { Ok(()) } else { passes.run("sroa,dse,instcombine<no-verify-fixpoint>") }
}
