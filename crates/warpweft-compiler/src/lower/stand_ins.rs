//! Points the calls of each replaced function at its stand-in.
//!
//! The two signatures need not be equal. A stand-in may ignore the last arguments, and take a variadic
//! function's as plain ones, which are zero where a call has fewer. Those of the host's intrinsics have
//! a convention of their own.

use super::STAGE;
use crate::host::stand_ins::portable_maths;
use crate::host::{builtins, intrinsics, support};
use crate::llvm::{Builder, Linkage, Module, Value};
use crate::{Error, path};

pub(super) fn rewrite(module: &Module, stand_ins: &[(String, String)]) -> Result<(), Error> {
    for (name, stand_in) in stand_ins {
        let Some(replaced) = module.get(name) else { continue };
        let stand_in = module.declare(stand_in, replaced.value_type());
        if replaced.is_marked("allockind") {
            // With these attributes LLVM still recognises the allocator, and removes needless allocations.
            stand_in.copy_attributes(replaced);
            replaced.replace(stand_in);
            continue;
        }
        if intrinsics::stand_in(name).is_some() {
            for call in replaced.calls() {
                let result = intrinsics::build(call, stand_in);
                call.replace(result.ok_or_else(|| misfit(stand_in, call))?);
            }
            continue;
        }
        stand_in.may_inline();
        if portable_maths(&stand_in.name()).is_some() {
            // The maths evaluates polynomials in loops over constants, which LLVM does not unroll when
            // optimising for size.
            ["optsize", "minsize"].into_iter().for_each(|mark| stand_in.unmark(mark));
        }
        // The body of the `trap` intrinsic holds the one real trap.
        let is_real = |call: &Value| call.function().name() == "warpweft.trap";
        replaced
            .calls()
            .into_iter()
            .filter(|call| !is_real(call))
            .try_for_each(|call| redirect(call, stand_in))?;
        if replaced.is_used() && !replaced.is_intrinsic() {
            forward(replaced, stand_in)?;
        }
    }
    Ok(())
}

/// Replaces the operations that the back end lacks with calls of `compiler_builtins`.
pub(super) fn call_builtins(module: &Module) -> Result<(), Error> {
    for instruction in module.instructions() {
        if let Some(name) = builtins::needed_by(instruction) {
            let missing =
                || Error::internal(STAGE, format!("the toolchain's libraries lack `{name}`"));
            redirect(instruction, module.get(&name).ok_or_else(missing)?)?;
        }
    }
    Ok(())
}

/// Replaces a call, or another instruction, by a call of `stand_in` with its leading operands.
fn redirect(instruction: Value, stand_in: Value) -> Result<(), Error> {
    let mut operands =
        if instruction.is_call() { instruction.arguments() } else { instruction.operands() };
    if instruction.is_call() && instruction.call_type().is_variadic() {
        let missing = stand_in.value_type().params().into_iter().skip(operands.len());
        operands.extend(missing.map(|ty| ty.zero()));
    }
    let result =
        support::call(&Builder::before(instruction), stand_in, &operands, instruction.ty());
    instruction.replace(result.ok_or_else(|| misfit(stand_in, instruction))?);
    Ok(())
}

/// Defines a function whose address is taken as a call of its stand-in.
fn forward(replaced: Value, stand_in: Value) -> Result<(), Error> {
    let builder = Builder::at_end(replaced.append_block());
    let result =
        support::call(&builder, stand_in, &replaced.params(), replaced.value_type().result());
    builder.ret(result.ok_or_else(|| misfit(stand_in, replaced))?);
    replaced.set_linkage(Linkage::INTERNAL);
    Ok(())
}

fn misfit(stand_in: Value, replaced: Value) -> Error {
    let (name, ty) = (path::path(&stand_in.name()), stand_in.value_type());
    Error::internal(STAGE, format!("`{name}`, which is a `{ty}`, cannot stand in for `{replaced}`"))
}
