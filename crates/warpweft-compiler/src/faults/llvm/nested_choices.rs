//! Preserves the outer of two selects that clamp a float to the same constant.
//!
//! LLVM treats both as minima, or as maxima, and drops the outer one even where only that replaces a NaN. So
//! `if y < 1.0 { y } else { 1.0 }` disappears where `y` is `x.clamp(0.0, 1.0)`. This fault is the
//! optimiser's, so while that runs each comparison reads its operand through `llvm.canonicalize`. That
//! changes no comparison and folds for a constant, but makes no minimum.

use super::Code;
use crate::Error;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::model::DeviceModule;

const CANONICALIZE: &str = "llvm.canonicalize.f";

/// Runs an optimiser, while keeping it from seeing a minimum or maximum in any select between floats.
pub(crate) fn with_opaque_comparisons<T>(
    device: &mut DeviceModule,
    optimise: impl FnOnce(&mut DeviceModule) -> T,
) -> T {
    let wrappers = |module: &Module| {
        [32, 64].map(|bits| module.calls_of(&format!("{CANONICALIZE}{bits}"))).concat()
    };
    // Linked IR may have calls of its own, whose results matter outside comparisons.
    let are_all_ours = wrappers(&device.module).is_empty();
    for comparison in Vec::from_iter(
        device.module.instructions().filter(|&instruction| is_float_order(instruction)),
    ) {
        let index = usize::from(comparison.operand(0).is_constant());
        let (operand, ty) = (comparison.operand(index), comparison.operand(0).ty());
        if let Some(bits) = ty.float_bits() {
            let wrapper =
                device.module.declare(&format!("{CANONICALIZE}{bits}"), ty.function(&[ty]));
            comparison.set_operand(index, Builder::before(comparison).call(wrapper, &[operand]));
        }
    }
    let outcome = optimise(device);
    let templates = device.templates.iter().map(|template| &template.device.module);
    for module in templates.chain([&device.module]) {
        for call in wrappers(module) {
            if are_all_ours || call.users().into_iter().all(is_float_order) {
                call.replace(call.operand(0));
            }
        }
        let declarations = [32, 64].map(|bits| module.get(&format!("{CANONICALIZE}{bits}")));
        declarations
            .into_iter()
            .flatten()
            .filter(|wrapper| !wrapper.is_used())
            .for_each(Value::erase);
    }
    outcome
}

/// Hides the inner select from whatever optimises the module next.
pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    for comparison in code.find(is_float_order) {
        let is_limited = |&index: &usize| {
            let (inner, limit) = (comparison.operand(index), comparison.operand(1 - index));
            inner.is(Opcode::SELECT) && inner.operands().contains(&limit)
        };
        (0..2).find(is_limited).into_iter().for_each(|index| code.hide_operand(comparison, index));
    }
    Ok(())
}

fn is_float_order(instruction: Value) -> bool {
    instruction.opcode().and_then(Opcode::name) == Some("fcmp")
        && matches!(instruction.predicate_name().get(1..), Some("lt" | "le" | "gt" | "ge"))
}
