//! Keeps volatile and atomic loads out of the read-only cache.
//!
//! LLVM 22 treats every load from a constant variable, or through a kernel's `noalias readonly` parameter, as
//! invariant. A volatile one then becomes a plain `ld.global.nc`, and an atomic one crashes the back end. So
//! the variable or the parameter loses that attribute.

use super::Code;
use crate::Error;
use crate::analysis::graph;
use crate::llvm::{AddressSpace, Opcode, Place, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let is_ordered =
        |load: Value| load.is(Opcode::LOAD) && (load.is_volatile() || load.ordering().is_some());
    for load in code.find(is_ordered) {
        let (function, origins) = (load.function(), graph::closure(&[load.operand(0)], sources));
        for origin in origins.iter().filter(|origin| origin.is_variable()) {
            if origin.is_read_only() && origin.ty().address_space() != AddressSpace::CONSTANT {
                origin.set_read_only(false);
                // A later optimiser could otherwise make it a constant again.
                origin.set_externally_initialised(true);
            }
        }
        for (index, param) in function.params().into_iter().enumerate() {
            let is_invariant = function.is_kernel() && function.param_has(index, "readonly");
            if is_invariant && (!code.is_optimised || origins.contains(&param)) {
                function.detach(Place::Param(index), "noalias");
            }
        }
    }
    Ok(())
}

/// Returns the operands that a pointer is computed from.
fn sources(pointer: Value) -> Vec<Value> {
    match pointer.opcode() {
        Some(Opcode::GEP | Opcode::ADDRESS_SPACE_CAST | Opcode::FREEZE) => vec![pointer.operand(0)],
        Some(Opcode::PHI | Opcode::SELECT) => pointer.operands(),
        _ => Vec::new(),
    }
}
