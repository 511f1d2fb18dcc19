//! Turns the code that no fast entry has specialised into the form that is right for any launch.

use crate::llvm::Module;
use crate::model::markers::FAST_AXES;

/// Folds the remaining queries about the fast entry's axes to zero.
pub(crate) fn assume_general_entry(module: &Module) {
    module.calls_of(FAST_AXES).into_iter().for_each(|call| call.replace(call.ty().zero()));
}
