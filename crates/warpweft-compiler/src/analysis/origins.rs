//! Tells whether a pointer is a kernel's own, or may have come from another kernel or from the host.

use super::graph;
use crate::llvm::{AddressSpace, Opcode, Value};
use crate::path;

/// Whether a pointer is surely the address of a function or a constant, or was loaded by way of constants alone.
pub(crate) fn comes_from_constants(pointer: Value) -> bool {
    let sources = |value: Value| match (value.opcode(), value.parameter_of()) {
        _ if value.is_variable() => {
            let contents = value.initialiser().filter(|_| value.is_read_only());
            contents.map(Value::globals_within)
        }
        _ if value.is_global() => Some(Vec::new()),
        _ if value.is_constant() => Some(value.globals_within()),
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

/// Whether the functions among `globals` use an address from outside their kernel. Formatting only passes on the
/// addresses that it is given.
pub(crate) fn follow_outside_addresses(globals: &[Value]) -> bool {
    globals.iter().filter(|global| global.is_function()).any(|function| {
        function.instructions().into_iter().any(is_outside_address)
            && !path::is_formatting(&path::path(&function.name()))
    })
}

/// Whether an instruction gives a pointer whose bits another kernel or the host may have chosen. That is one
/// which is loaded from a buffer or a static, or is made of an integer that was loaded or passed.
fn is_outside_address(instruction: Value) -> bool {
    let address = |value: Value| {
        let address = value.address_operand().map(|index| value.operand(index));
        address.filter(|&address| !comes_from_constants(address))
    };
    if !instruction.is(Opcode::INT_TO_PTR) {
        let is_global = |address: Value| {
            matches!(address.ty().address_space(), AddressSpace::GLOBAL | AddressSpace::CONSTANT)
        };
        return instruction.ty().is_pointer() && address(instruction).is_some_and(is_global);
    }
    let inputs = |value: Value| match value.opcode() {
        Some(_) if value.address_operand().is_none() => {
            Vec::from_iter(value.operands().into_iter().filter(|input| !input.ty().is_pointer()))
        }
        _ => Vec::new(),
    };
    let is_outside = |value: Value| value.parameter_of().is_some() || address(value).is_some();
    graph::closure(&[instruction], inputs).into_iter().any(is_outside)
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
            ("%p = load ptr, ptr addrspace(1) @slot", false, true),
            ("%s = load ptr, ptr @link  %p = load ptr, ptr %s", false, false),
            ("%p = load ptr, ptr addrspace(1) %buffer", false, true),
            ("%m = xor i64 %n, 5  %p = inttoptr i64 %m to ptr", false, true),
            ("%s = alloca ptr  %p = load ptr, ptr %s", false, false),
            (
                "%s = alloca i64  %m = ptrtoint ptr %s to i64  %p = inttoptr i64 %m to ptr",
                false,
                false,
            ),
        ] {
            let found = (pointer(body, comes_from_constants), pointer(body, is_outside_address));
            assert_eq!(found, (is_constant, is_outside), "{body}");
        }
    }
}
