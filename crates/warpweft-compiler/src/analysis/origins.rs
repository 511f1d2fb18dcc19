//! Tells whether a pointer is a kernel's own, or may have come from another kernel or from the host.

use super::addresses::roots;
use super::graph;
use crate::llvm::{AddressSpace, Opcode, Value};
use crate::model::markers::FOREIGN;
use crate::path;

const FORMATTING: [&str; 3] = ["core::fmt", "alloc::fmt", warpweft_image::paths::SUPPORT];

/// Whether a pointer is surely the address of a function or a constant, or was loaded by way of constants alone.
fn comes_from_constants(pointer: Value) -> bool {
    let sources = |value: Value| match (value.opcode(), value.parameter_of()) {
        _ if value.is_variable() => {
            let contents = value.initialiser().filter(|_| value.is_read_only());
            contents.map(Value::globals_within)
        }
        _ if value.is_global() => Some(Vec::new()),
        _ if value.is_constant() => Some(value.globals_within()),
        _ if is_transmuted_integer(value) => None,
        (Some(Opcode::LOAD | Opcode::GEP | Opcode::ADDRESS_SPACE_CAST), _) => {
            Some(vec![value.operand(0)])
        }
        (Some(Opcode::SELECT), _) => Some(value.operands().split_off(1)),
        (Some(Opcode::PHI | Opcode::FREEZE), _) => Some(value.operands()),
        (None, Some(function))
            if function.linkage().is_local() && function.calls() == function.users() =>
        {
            let index = function.params().iter().position(|&param| param == value)?;
            Some(function.calls().into_iter().map(|call| call.operand(index)).collect())
        }
        _ => None,
    };
    let values = graph::closure(&[pointer], |value| sources(value).unwrap_or_default());
    values.into_iter().all(|value| sources(value).is_some())
}

/// Whether the functions among `globals` use an address from outside their kernel. The library's formatting only passes on
/// the addresses that it is given.
pub(crate) fn follow_outside_addresses(globals: &[Value]) -> bool {
    globals.iter().filter(|global| global.is_function()).any(|function| {
        function.instructions().into_iter().any(receives_address)
            && !path::symbol_is_within(&function.name(), &FORMATTING)
    })
}

/// Whether an instruction gives a pointer whose bits another kernel or the host may have chosen. That is one
/// which is loaded from a buffer, or is made of an integer that was loaded, passed, returned or shuffled.
fn receives_address(instruction: Value) -> bool {
    if !instruction.is(Opcode::INT_TO_PTR) && !is_transmuted_integer(instruction) {
        return instruction.ty().is_pointer()
            && mutable_address(instruction).is_some_and(is_in_buffer);
    }
    let is_outside = |value: Value| {
        value.parameter_of().is_some()
            || mutable_address(value).is_some()
            || value.callee().is_some_and(|callee| {
                !callee.is_function() || !callee.is_intrinsic() || is_shuffle(callee)
            })
    };
    graph::closure(&[instruction], integer_inputs).into_iter().any(is_outside)
}

/// Whether a callee may keep a pointer unseen, as inline PTX and code that is linked later can. The empty assembly of
/// `black_box` keeps nothing.
pub(crate) fn is_foreign(callee: Value) -> bool {
    if callee.is_assembly() {
        return !callee.assembly_text().is_empty();
    }
    callee.is_function() && callee.is_declaration() && callee.marked_with(FOREIGN).is_some()
}

pub(crate) fn is_shuffle(callee: Value) -> bool {
    callee.is_function() && callee.name().starts_with("llvm.nvvm.shfl")
}

/// Whether a value is an offset from null, which is how rustc transmutes an integer to a pointer.
fn is_transmuted_integer(value: Value) -> bool {
    value.is(Opcode::GEP) && value.operand(0).is_constant() && value.operand(0).is_zero()
}

/// The address of a memory access, unless it is that of a constant.
fn mutable_address(access: Value) -> Option<Value> {
    let address = access.address_operand().map(|index| access.operand(index));
    address.filter(|&address| !comes_from_constants(address))
}

/// Whether an address is in a kernel's argument, or in global memory other than a static.
fn is_in_buffer(address: Value) -> bool {
    let roots = roots(address);
    roots.iter().any(|root| root.parameter_of().is_some_and(Value::is_kernel))
        || address.ty().address_space() == AddressSpace::GLOBAL
            && !roots.iter().all(|root| root.is_variable())
}

/// The operands from which a value is computed in registers, other than pointers.
fn integer_inputs(value: Value) -> Vec<Value> {
    match value.opcode() {
        Some(_) if value.address_operand().is_none() => {
            Vec::from_iter(value.operands().into_iter().filter(|input| !input.ty().is_pointer()))
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constants_and_the_stack_are_trusted_to_hold_a_kernels_own_pointers() {
        let pointer = |body: &str, test: fn(Value) -> bool| {
            let ir = format!(
                "@table = constant ptr @f
                 @slot = addrspace(1) global ptr null
                 @link = constant ptr addrspacecast (ptr addrspace(1) @slot to ptr)
                 define ptr @f(i64 %n, ptr addrspace(1) %buffer) {{ {body}  ret ptr %p }}"
            );
            let module = crate::testing::device_module(&ir, "sm_75").module;
            test(module.get("f").unwrap().instructions().pop().unwrap().operand(0))
        };
        for (body, is_constant, is_outside) in [
            ("%p = load ptr, ptr @table", true, false),
            ("%p = load ptr, ptr addrspace(1) @slot", false, false),
            ("%s = load ptr, ptr @link  %p = load ptr, ptr %s", false, false),
            ("%p = load ptr, ptr addrspace(1) %buffer", false, true),
            ("%m = xor i64 %n, 5  %p = inttoptr i64 %m to ptr", false, true),
            ("%p = getelementptr i8, ptr null, i64 %n", false, true),
            ("%s = alloca ptr  %p = load ptr, ptr %s", false, false),
            (
                "%s = alloca i64  %m = ptrtoint ptr %s to i64  %p = inttoptr i64 %m to ptr",
                false,
                false,
            ),
        ] {
            let found = (pointer(body, comes_from_constants), pointer(body, receives_address));
            assert_eq!(found, (is_constant, is_outside), "{body}");
        }
    }
}
