//! Replaces the host's inline assembly.
//!
//! Assembly with no instructions, such as `black_box`, only hides values from the optimiser, and is replaced
//! by code that does the same. Known instructions call their stand-ins. Any other becomes a call of a
//! function that does not exist, which the check stage reports unless the optimiser finds it dead.

use crate::host::assembly::instructions;
use crate::host::x86;
use crate::llvm::{Builder, Module, Opcode, Type, Value};
use crate::model::markers::UNKNOWN_ASSEMBLY;

pub(super) fn rewrite(module: &Module) {
    let is_host_code = |function: &Value| {
        !["warpweft.", "__nv_", "__internal_"]
            .iter()
            .any(|prefix| function.name().starts_with(prefix))
    };
    for call in module.definitions().filter(is_host_code).flat_map(Value::instructions) {
        let Some(assembly) = call.callee().filter(|callee| callee.is_assembly()) else { continue };
        let (builder, lines) = (Builder::before(call), instructions(&assembly.assembly_text()));
        let known = if call.is(Opcode::CALL_BR) {
            None
        } else if lines.is_empty() {
            hide_operands(module, &builder, call, assembly)
        } else {
            x86::Assembly::called_by(call)
                .and_then(|assembly| assembly.build(module, &builder, call))
        };
        let result = known.unwrap_or_else(|| {
            let name = format!("{UNKNOWN_ASSEMBLY}{}", lines.join("; "));
            builder.call(module.add_function(&name, call.call_type()), &call.arguments())
        });
        if !call.is(Opcode::CALL_BR) {
            call.replace(result);
        }
    }
}

/// Passes each input to the output that it is tied to, opaquely, and lets pointers escape.
fn hide_operands(
    module: &Module,
    builder: &Builder,
    call: Value,
    assembly: Value,
) -> Option<Value> {
    let (opaque, escape) = (module.get("warpweft.opaque")?, module.get("warpweft.escape")?);
    let (ty, constraints) = (call.ty(), assembly.assembly_constraints());
    let mut outputs: Vec<_> = match ty.is_struct() {
        _ if ty.is_void() => Vec::new(),
        true => (0..ty.len()).map(|field| ty.element(field).zero()).collect(),
        false => vec![ty.zero()],
    };
    let inputs = constraints.split(',').filter(|constraint| !constraint.starts_with(['=', '~']));
    for (constraint, argument) in inputs.zip(call.arguments()) {
        if argument.ty().is_pointer() {
            builder.call(escape, &[argument]);
        }
        let word: Type = opaque.value_type().result();
        let hidden = match argument.ty().int_bits() {
            Some(..=64) => builder.call(opaque, &[builder.resize(argument, word)]),
            _ => argument,
        };
        if let Some(output) =
            constraint.parse().ok().and_then(|index: usize| outputs.get_mut(index))
        {
            *output = builder.convert(hidden, output.ty())?;
        }
    }
    let clobber = builder.call(escape, &[module.context().pointer().zero()]);
    Some(if ty.is_struct() {
        builder.aggregate(ty, &outputs)
    } else {
        outputs.pop().unwrap_or(clobber)
    })
}
