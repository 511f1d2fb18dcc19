//! Routes a function's calls of itself through a second function.
//!
//! In relocatable code, ptxas compiles a directly recursive function as if a warp never diverged in it: it
//! omits the reconvergence barriers, and keeps divergent values in uniform registers. It compiles a cycle of
//! two functions correctly.

use crate::llvm::{Builder, Linkage, Module, Value};

pub(super) fn rewrite(module: &Module) {
    for function in module.definitions() {
        let mut own = function.calls();
        own.retain(|call| call.function() == function);
        if !own.is_empty() {
            let relay = relay(module, function);
            // The callee is a call's last operand.
            own.into_iter().for_each(|call| call.set_operand(call.arguments().len(), relay));
        }
    }
}

/// Builds a function that forwards its arguments to `function`.
fn relay(module: &Module, function: Value) -> Value {
    let relay = module.add_function(&(function.name() + "$again"), function.value_type());
    relay.set_linkage(Linkage::INTERNAL);
    relay.copy_attributes(function);
    relay.copy_convention(function);
    // Inlining either function into the other would restore the direct recursion.
    relay.never_inline();
    function.never_inline();
    let builder = Builder::at_end(relay.append_block());
    let call = builder.call(function, &relay.params());
    call.copy_param_attributes(function);
    builder.ret(call);
    relay
}
