//! Makes a function that calls itself do so through another.
//!
//! In code that is to be linked, ptxas compiles a function that calls itself as if a warp's lanes never
//! parted in it: it leaves out the barriers at which they meet again, and keeps values that differ
//! between them in uniform registers. It gets a cycle of two functions right.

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

/// A function that hands its arguments to `function`.
fn relay(module: &Module, function: Value) -> Value {
    let relay = module.add_function(&(function.name() + "$again"), function.value_type());
    relay.set_linkage(Linkage::INTERNAL);
    relay.copy_attributes(function);
    relay.copy_convention(function);
    // Inlining either into the other would bring the call back.
    relay.never_inline();
    function.never_inline();
    let builder = Builder::at_end(relay.append_block());
    let call = builder.call(function, &relay.params());
    call.copy_param_attributes(function);
    builder.ret(call);
    relay
}
