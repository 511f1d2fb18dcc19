//! Removes a dev build's checks from the allocator.
//!
//! A thread that panics calls the allocator to free what it held, so the allocator itself must not
//! panic. Its unit tests run with the checks.

use crate::host::heap;
use crate::llvm::Module;
use crate::path;

pub(super) fn rewrite(module: &Module) {
    for function in module.definitions().filter(|&function| heap::is_allocator(function)) {
        for call in function.instructions() {
            let is_check = call.callee().is_some_and(|callee| {
                callee.is_function()
                    && (callee.is_marked("noreturn")
                        || path::path(&callee.name()).ends_with("::precondition_check"))
            });
            // An `unreachable` follows a call that cannot return, so the optimiser then removes the branch to
            // it.
            if is_check && call.ty().is_void() {
                call.erase();
            }
        }
    }
}
