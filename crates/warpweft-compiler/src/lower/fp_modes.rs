//! Relaxes floating-point arithmetic for the kernels that ask for it.
//!
//! Kernels of different modes may share functions, so each mode gets its own copy of the code,
//! though not of the statics. Stand-ins and what is called through a vtable are not copied, and
//! stay exact: the portable maths and `libm` depend on that. Where a mode takes its maths from
//! libdevice, which is written for any mode, it calls its own copy of that.
//!
//! LLVM does not inline a function into one that treats subnormals differently. So the stand-ins
//! for arithmetic take their caller's treatment.

use warpweft_image::FpMode;

use super::STAGE;
use crate::analysis::graph;
use crate::host::stand_ins::{self, LIBDEVICE};
use crate::llvm::{FastMath, Linkage, Module, Value};
use crate::model::{DeviceModule, Plan};
use crate::path::{self, UNIQUE};
use crate::rewrite::subnormals::{flush_subnormals, follow_caller};
use crate::target::Target;
use crate::{Error, Job};

pub(super) fn rewrite(
    device: &DeviceModule,
    job: &Job,
    plan: &Plan,
    stand_ins: &[(String, String)],
) -> Result<(), Error> {
    let module = &device.module;
    let uses_libdevice = |mode| device.target != Target::Replay && job.uses_libdevice(mode);
    let is_libdevice = |function: Value| function.name().starts_with(LIBDEVICE);
    module.definitions().filter(|&function| is_libdevice(function)).for_each(follow_caller);
    let mut copies = Vec::new();
    for mode in [FpMode::Contract, FpMode::Fast] {
        let kernels = plan
            .kernels
            .iter()
            .filter(|kernel| kernel.spec.fp == mode && kernel.fast_axes.is_none());
        let bodies: Vec<_> = kernels.map(|kernel| &kernel.body).collect();
        if bodies.is_empty() {
            continue;
        }
        let copy = module.clone();
        copy.definitions()
            .filter(|&function| mode == FpMode::Fast || !is_libdevice(function))
            .flat_map(Value::instructions)
            .for_each(|instruction| instruction.allow(FastMath::CONTRACT));
        if mode == FpMode::Fast {
            approximate(&copy);
            let is_half = |name: &str| path::symbol_is_within(name, &["warpweft::support::half"]);
            with_callees(module, is_half).into_iter().for_each(follow_caller);
        }
        if uses_libdevice(mode) {
            call_libdevice(&copy, stand_ins, mode);
        } else if mode == FpMode::Fast {
            let is_maths = |name: &str| stand_ins::portable_maths(name).is_some();
            with_callees(module, is_maths).into_iter().for_each(follow_caller);
        }
        for function in copy.definitions().filter(|function| !bodies.contains(&&function.name())) {
            function.set_linkage(Linkage::INTERNAL);
            // The linker would add digits to a name that is taken, which would break its demangling.
            function.set_name(&format!("{}{UNIQUE}.{mode:?}", function.name()));
        }
        for variable in copy.variables().into_iter().filter(|variable| !variable.is_declaration()) {
            variable.set_linkage(Linkage::LINK_ONCE);
        }
        copies.push((copy, bodies));
    }
    if uses_libdevice(FpMode::Exact) {
        call_libdevice(module, stand_ins, FpMode::Exact);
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

/// Allows the same approximations as nvcc's `--use_fast_math`, which leaves `f64` alone.
fn approximate(copy: &Module) {
    copy.definitions().for_each(flush_subnormals);
    for instruction in copy.instructions() {
        let ty = instruction.ty();
        if if ty.is_vector() { ty.element(0) } else { ty }.float_bits() == Some(32) {
            instruction.allow(FastMath::APPROXIMATE);
        }
    }
}

/// Points the calls of transcendental functions at libdevice, before they are redirected to the portable
/// stand-ins.
fn call_libdevice(module: &Module, stand_ins: &[(String, String)], mode: FpMode) {
    for (name, stand_in) in stand_ins {
        let function = stand_ins::in_libdevice(stand_in, mode).and_then(|name| module.get(&name));
        if let Some((replaced, function)) = module.get(name).zip(function) {
            replaced.replace_uses(function);
        }
    }
}

/// The functions whose names are chosen, and all that they call.
fn with_callees(module: &Module, is_chosen: impl Fn(&str) -> bool) -> Vec<Value> {
    let callees = |function: Value| {
        let callees = function.instructions().into_iter().filter_map(Value::callee);
        callees.filter(|callee| callee.is_function() && !callee.is_declaration()).collect()
    };
    graph::closure(
        &Vec::from_iter(module.definitions().filter(|function| is_chosen(&function.name()))),
        callees,
    )
}
