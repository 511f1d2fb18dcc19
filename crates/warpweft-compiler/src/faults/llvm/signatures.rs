//! Refuses the ways of passing values that LLVM 22 gets wrong. Only linked IR has them, and no rewrite
//! would agree with the code at the other end of the call.
//!
//! - A vector of packed bits gets room for its bits, and is then passed with a byte for each lane.
//! - A kernel's integer parameter of an odd width gets a type that PTX lacks.
//! - `va_arg` steps over two bytes for a byte that the caller packed.

use super::Code;
use crate::Error;
use crate::faults::lanes::lane_bits;
use crate::llvm::{Opcode, Type, Value};

pub(super) fn check(code: &Code) -> Result<(), Error> {
    for function in code.module.definitions() {
        let signature = function.value_type();
        let mut faulty = packed_vector(signature);
        if function.is_kernel() {
            let is_odd = |ty: &Type| ty.int_bits().is_some_and(|bits| !is_parameter_width(bits));
            faulty = faulty.or(signature.params().into_iter().find(is_odd));
        }
        if let Some(ty) = faulty.or_else(|| function.instructions().into_iter().find_map(passed)) {
            return Err(Error::Link(format!(
                "`{}` passes a value of type `{ty}` between functions, which LLVM's PTX back end \
                 lays out wrongly; pass it as an `i32`, an `i64` or a struct of them",
                function.name()
            )));
        }
    }
    Ok(())
}

fn is_parameter_width(bits: u32) -> bool {
    matches!(bits, 1 | 8 | 16 | 32 | 64 | 128..)
}

/// The faulty type that an instruction passes or receives, if there is one.
fn passed(instruction: Value) -> Option<Type> {
    if instruction.is(Opcode::VA_ARG) {
        return Some(instruction.ty()).filter(|&ty| (1..=8).contains(&lane_bits(ty)));
    }
    instruction.callee().filter(|callee| !callee.is_assembly() && !callee.is_intrinsic())?;
    packed_vector(instruction.call_type())
}

/// The first vector in a signature whose lanes are not whole bytes.
fn packed_vector(signature: Type) -> Option<Type> {
    fn within(ty: Type) -> Option<Type> {
        if ty.is_vector() {
            return Some(ty).filter(|_| ty.len() > 1 && !lane_bits(ty).is_multiple_of(8));
        }
        let distinct = if ty.is_struct() { ty.len() } else { ty.len().min(1) };
        (0..distinct).find_map(|index| within(ty.element(index)))
    }
    signature.params().into_iter().chain([signature.result()]).find_map(within)
}
