//! Loosens floating-point arithmetic for the kernels that ask for it.
//!
//! Kernels of different modes may share functions, so each mode gets its own copy of the code, though
//! not of the statics. Stand-ins and what is called through a vtable are not copied, and stay exact:
//! `libm` depends on that. libdevice is written for either mode, so fast kernels get a copy of it.

use warpweft_image::FpMode;

use super::STAGE;
use crate::Error;
use crate::collect::stand_ins::{self, LIBDEVICE};
use crate::llvm::{FastMath, Linkage, Module, Value};
use crate::path::UNIQUE;
use crate::plan::Plan;

const DENORMALS: &str = "denormal-fp-math-f32";
const FLUSH: &str = "preserve-sign,preserve-sign";

pub(super) fn rewrite(
    module: &Module,
    plan: &Plan,
    stand_ins: &[(String, String)],
) -> Result<(), Error> {
    // A function that takes its caller's treatment of subnormals can be inlined into either kind.
    for function in module.definitions().filter(|function| function.name().starts_with(LIBDEVICE)) {
        function.mark_with(DENORMALS, "dynamic,dynamic");
    }
    let mut copies = Vec::new();
    for mode in [FpMode::Contract, FpMode::Fast] {
        let kernels = plan
            .kernels
            .iter()
            .filter(|kernel| kernel.spec.fp == mode && kernel.covered_axes.is_none());
        let bodies: Vec<_> = kernels.map(|kernel| &kernel.body).collect();
        if bodies.is_empty() {
            continue;
        }
        let copy = module.clone();
        copy.instructions().for_each(|instruction| instruction.allow(FastMath::CONTRACT));
        if mode == FpMode::Fast {
            approximate(&copy, stand_ins);
        }
        for function in copy.definitions().filter(|function| !bodies.contains(&&function.name())) {
            function.set_linkage(Linkage::INTERNAL);
            // Left to the linker, a taken name would get digits that hide the function's path.
            function.set_name(&format!("{}{UNIQUE}.{mode:?}", function.name()));
        }
        for variable in copy.variables().into_iter().filter(|variable| !variable.is_declaration()) {
            variable.set_linkage(Linkage::LINK_ONCE);
        }
        copies.push((copy, bodies));
    }
    for (copy, bodies) in copies {
        for exact in bodies.into_iter().filter_map(|body| module.get(body)) {
            exact.set_linkage(Linkage::INTERNAL);
            exact.set_name("");
        }
        module.link(copy).map_err(|cause| Error::internal(STAGE, cause))?;
    }
    Ok(())
}

/// Does what nvcc's `--use_fast_math` does, which leaves `f64` alone.
fn approximate(copy: &Module, stand_ins: &[(String, String)]) {
    copy.definitions().for_each(flush_subnormals);
    for instruction in copy.instructions() {
        let ty = instruction.ty();
        if if ty.is_vector() { ty.element(0) } else { ty }.float_bits() == Some(32) {
            instruction.allow(FastMath::APPROXIMATE);
        }
    }
    for (name, exact) in stand_ins.iter().filter(|(_, it)| it.starts_with(LIBDEVICE)) {
        let stand_in =
            stand_ins::fast(name).and_then(|it| copy.get(&it)).or_else(|| copy.get(exact));
        if let Some((replaced, stand_in)) = copy.get(name).zip(stand_in) {
            replaced.replace_uses(stand_in);
        }
    }
}

/// Has a function treat `f32` subnormals as zero.
pub(super) fn flush_subnormals(function: Value) {
    function.mark_with(DENORMALS, FLUSH);
}

/// Whether a function is part of the code for `fp = "fast"`.
pub(super) fn is_fast(function: Value) -> bool {
    function.marked_with(DENORMALS).is_some_and(|mode| mode == FLUSH)
}
