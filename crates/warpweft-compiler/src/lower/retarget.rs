//! Removes the code's dependences on the host's processor and object format.

use crate::llvm::Linkage;
use crate::model::DeviceModule;

const HOST_ATTRIBUTES: [&str; 14] = [
    // `compiler_builtins` has this one, which keeps a function from being inlined.
    "no-builtins",
    "target-cpu",
    "tune-cpu",
    "target-features",
    "probe-stack",
    "frame-pointer",
    "alloc-variant-zeroed",
    "uwtable",
    "nonlazybind",
    "noredzone",
    "ssp",
    "sspreq",
    "sspstrong",
    "optnone",
];

pub(super) fn rewrite(device: &DeviceModule) {
    for function in
        device.module.functions().into_iter().filter(|function| !function.is_intrinsic())
    {
        HOST_ATTRIBUTES.into_iter().for_each(|name| function.unmark(name));
        function.mark("nounwind");
        // Any function may hold a barrier. The optimiser clears this where it can see that none does.
        function.mark("convergent");
    }
    for call in device.module.instructions().filter(|instruction| instruction.is_indirect_call()) {
        call.mark("convergent");
    }
    for global in [device.module.functions(), device.module.variables()].concat() {
        if global.linkage() == Linkage::EXTERNAL_WEAK {
            global.replace(global.ty().zero());
        } else {
            global.set_section("");
        }
    }
}
