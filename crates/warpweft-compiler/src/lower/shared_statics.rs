//! Keeps the optimiser from folding the reads of a static that the host shares, or dropping its writes.
//! The check stage can then tell whether a kernel uses it.

use crate::llvm::Module;
use crate::model::SharedStatic;

pub(super) fn rewrite(module: &Module, statics: &[SharedStatic]) {
    let globals: Vec<_> = statics.iter().filter_map(|shared| module.get(&shared.global)).collect();
    globals.iter().for_each(|global| global.set_externally_initialised(true));
    module.retain(&globals);
}
