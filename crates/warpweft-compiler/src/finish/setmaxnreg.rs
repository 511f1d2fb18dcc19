//! Moves each `trap` of a kernel that uses `setmaxnreg` into a function.
//!
//! With a `trap` of its own, ptxas keeps such a kernel to the registers that it started with, and spills
//! the rest.

use crate::llvm::{Builder, Linkage, Module, Value};
use crate::model::{DeviceModule, Plan};

pub(super) fn rewrite(plan: &Plan, device: &DeviceModule) {
    let sets_limit = |ptx: Value| ptx.is_assembly() && ptx.assembly_text().contains("setmaxnreg");
    if !device.inline_ptx.keys().copied().any(sets_limit) {
        return;
    }
    for (_, entry) in plan.entries(device) {
        if entry.instructions().into_iter().filter_map(Value::callee).any(sets_limit) {
            move_traps_out(&device.module, entry);
        }
    }
}

fn move_traps_out(module: &Module, entry: Value) {
    let mut stop = None;
    for trap in module.calls_of("llvm.trap").into_iter().filter(|trap| trap.function() == entry) {
        let stop = *stop.get_or_insert_with(|| {
            let stop = module.add_function("warpweft.stop", trap.call_type());
            stop.set_linkage(Linkage::INTERNAL);
            stop.never_inline();
            let builder = Builder::at_end(stop.append_block());
            builder.ret(builder.copy(trap, &trap.operands()));
            stop
        });
        trap.replace(Builder::before(trap).call(stop, &[]));
    }
}
