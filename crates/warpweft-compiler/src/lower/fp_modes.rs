//! Loosens floating-point arithmetic for the kernels that ask for it.
//!
//! Kernels of different modes may share functions, so each mode gets its own copy of the code, though
//! not of the statics. Stand-ins and what is called through a vtable are not copied, and stay exact:
//! the maths library depends on that.

use warpweft_image::{FpMode, Maths};

use super::STAGE;
use crate::Error;
use crate::collect::stand_ins;
use crate::llvm::{FastMath, Linkage, Module};
use crate::plan::Plan;

const DENORMALS: &str = "denormal-fp-math-f32";

pub(super) fn rewrite(module: &Module, plan: &Plan) -> Result<(), Error> {
    let mut copies = Vec::new();
    for (mode, flags) in
        [(FpMode::Contract, FastMath::CONTRACT), (FpMode::Fast, FastMath::APPROXIMATE)]
    {
        let kernels = plan
            .kernels
            .iter()
            .filter(|kernel| kernel.spec.fp == mode && kernel.covered_axes.is_none());
        let bodies: Vec<_> = kernels.map(|kernel| &kernel.body).collect();
        if bodies.is_empty() {
            continue;
        }
        let copy = module.clone();
        copy.instructions().for_each(|instruction| instruction.allow(flags));
        if mode == FpMode::Fast {
            approximate(&copy, plan.maths);
        }
        for function in copy.definitions().filter(|function| !bodies.contains(&&function.name())) {
            function.set_linkage(Linkage::INTERNAL);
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
    // A function that takes its caller's treatment of subnormals can be inlined into either kind.
    for function in module.definitions().filter(|function| function.name().starts_with("__nv_")) {
        function.mark_with(DENORMALS, "dynamic,dynamic");
    }
    Ok(())
}

fn approximate(copy: &Module, maths: Maths) {
    copy.definitions().for_each(flush_subnormals);
    for function in copy.functions().into_iter().filter(|_| maths == Maths::Libdevice) {
        if let Some(fast) = stand_ins::fast(&function.name()).and_then(|name| copy.get(&name)) {
            function.replace_uses(fast);
        }
    }
}

/// Has a function treat `f32` subnormals as zero.
pub(super) fn flush_subnormals(function: crate::llvm::Value) {
    function.mark_with(DENORMALS, "preserve-sign,preserve-sign");
}
