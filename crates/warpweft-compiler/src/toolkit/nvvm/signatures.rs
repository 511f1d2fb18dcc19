//! Widens the integers of odd sizes that functions take and return. rustc passes a value of three
//! bytes as an `i24`, which libNVVM can compute with but not pass.

use crate::llvm::{Builder, Module, Opcode, Type, Value};

const CONVERTS: &str = "only the widths of integers differ";

pub(super) fn rewrite(module: &Module) {
    for function in module.functions().into_iter().filter(|function| !function.is_intrinsic()) {
        let Some(ty) = widened_signature(function.value_type()) else { continue };
        let function = module.retype(function, ty);
        for exit in
            function.instructions().into_iter().filter(|instruction| instruction.is(Opcode::RET))
        {
            for value in exit.operands() {
                let value = Builder::before(exit).convert(value, ty.result());
                exit.set_operand(0, value.expect(CONVERTS));
            }
        }
    }
    let is_own = |callee: Value| !callee.is_assembly() && !callee.is_intrinsic();
    for call in module.instructions().filter(|instruction| instruction.callee().is_some_and(is_own))
    {
        let Some(ty) = widened_signature(call.call_type()) else { continue };
        let builder = Builder::before(call);
        let widen = |value: Value| builder.convert(value, widened(value.ty())).expect(CONVERTS);
        let arguments: Vec<_> = call.arguments().into_iter().map(widen).collect();
        let result = builder.call_like(call, ty, &arguments);
        call.replace(builder.convert(result, call.ty()).expect(CONVERTS));
    }
}

/// `None` if the function type needs no change.
fn widened_signature(ty: Type) -> Option<Type> {
    let params: Vec<_> = ty.params().into_iter().map(widened).collect();
    let result = widened(ty.result());
    (params != ty.params() || result != ty.result()).then(|| result.function(&params))
}

fn widened(ty: Type) -> Type {
    if ty.is_struct() {
        let fields = || (0..ty.len()).map(|index| ty.element(index));
        if fields().any(|field| widened(field) != field) {
            return ty.context().structure(&fields().map(widened).collect::<Vec<_>>());
        }
    }
    match ty.int_bits() {
        Some(bits @ 2..) => ty.context().int(bits.next_power_of_two().max(8)),
        _ => ty,
    }
}
