//! Turns the code that no fast entry has specialised into the form that is right for any launch.

use crate::llvm::Module;
use crate::model::markers::IS_FAST_ENTRY;

/// Folds the remaining queries about the fast entry to false.
pub(crate) fn assume_general_entry(module: &Module) {
    module.calls_of(IS_FAST_ENTRY).into_iter().for_each(|call| call.replace(call.ty().zero()));
}
