//! Gives a kernel a stack copy of a `byval` parameter whose address the back end cannot follow.
//!
//! LLVM 22 reads such a parameter in place unless it sees the address escape or be written through.
//! It overlooks every use that it has no rule for, such as a comparison, a `freeze` or an atomic
//! update. Then it crashes, or lets the kernel write to the parameter, which is constant memory.
//!
//! The optimiser may also put the parameter in the place of a stack copy whose address it has already cast to local memory.
//! libNVVM then reads local memory at the parameter's address.

use super::Code;
use crate::Error;
use crate::analysis::graph;
use crate::llvm::{AddressSpace, Builder, Module, Opcode, Place, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    for kernel in code.module.definitions().filter(|function| function.is_kernel()) {
        for (index, param) in kernel.params().into_iter().enumerate() {
            if kernel.param_has(index, "byval") && is_misjudged(param) {
                copy_to_stack(code.module, kernel, index);
            }
        }
    }
    Ok(())
}

fn is_misjudged(param: Value) -> bool {
    let is_choice = |value: &Value| value.is(Opcode::PHI) || value.is(Opcode::SELECT);
    let is_derived = |value: &Value| {
        is_choice(value) || value.is(Opcode::GEP) || value.is(Opcode::ADDRESS_SPACE_CAST)
    };
    let addresses = graph::closure(&[param], |address| {
        address.users().into_iter().filter(is_derived).collect()
    });
    if addresses.iter().any(|address| address.ty().address_space() == AddressSpace::LOCAL) {
        return true;
    }
    // After a phi or select the back end uses the parameter's generic address, which can be compared.
    let can_compare = addresses.iter().any(is_choice);
    let mut is_overlooked = false;
    for &address in &addresses {
        for user in address.users().into_iter().filter(|user| !is_derived(user)) {
            match user.opcode() {
                Some(Opcode::LOAD) => {}
                Some(Opcode::ICMP) if can_compare => {}
                Some(Opcode::CALL) if only_reads(user, address) => {}
                // The back end sees these, and makes its own copy if one is needed.
                Some(Opcode::CALL | Opcode::STORE | Opcode::PTR_TO_INT) => return false,
                _ => is_overlooked = true,
            }
        }
    }
    is_overlooked
}

/// Whether a call only copies from `address`, or marks its lifetime.
fn only_reads(call: Value, address: Value) -> bool {
    call.callee_name().is_some_and(|name| {
        let is_copy = name.starts_with("llvm.memcpy") || name.starts_with("llvm.memmove");
        is_copy && call.operand(0) != address || name.starts_with("llvm.lifetime.")
    })
}

/// Makes a kernel use a stack copy in place of its `byval` parameter at `index`.
pub(crate) fn copy_to_stack(module: &Module, kernel: Value, index: usize) {
    let (param, place) = (kernel.params()[index], Place::Param(index));
    let ty = kernel.copied_type(index).expect("the parameter is `byval`");
    let align = kernel.attribute_value(place, "align").unwrap_or_else(|| module.align_of(ty));
    let builder = Builder::at_start(kernel);
    let copy = builder.alloca(module.size_of(ty), align);
    param.replace_uses(builder.cast_pointer(copy, param.ty()));
    builder.copy_bytes(copy, param, module.size_of(ty), align);
    // The parameter is now read, whatever its attributes said of the old uses.
    for attribute in ["initializes", "writeonly", "readnone"] {
        kernel.detach(place, attribute);
    }
}
