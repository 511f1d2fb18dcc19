//! Runs LLVM's inference of address spaces, and keeps it from two mistakes.
//!
//! Where a `phi` or `select` chooses between a pointer into a known space and one that comes from
//! generic constants, such as a static, LLVM takes both to be in that space. It then crashes, or reads
//! the static's address in local or shared memory. And it casts a null or dangling pointer to those
//! spaces and back, which changes it, so that `None` becomes `Some`. A `freeze` hides such operands.

use std::collections::HashMap;

use crate::Error;
use crate::analysis::graph;
use crate::llvm::{AddressSpace, Builder, Opcode, Value};
use crate::model::DeviceModule;

const PASS: &str = "infer-address-spaces";

/// Marks the `freeze` instructions that this file inserts.
const NOTE: &str = "warpweft.hides";

/// Infers the spaces in one function, or with `None` in all.
pub(crate) fn infer(
    device: &DeviceModule,
    stage: &'static str,
    function: Option<Value>,
) -> Result<(), Error> {
    let functions =
        function.map_or_else(|| device.module.definitions().collect(), |function| vec![function]);
    let changed: Vec<_> =
        functions.into_iter().filter(|&function| hide(function, is_generic_constant)).collect();
    match function {
        Some(function) => device.machine.run_on(function, PASS),
        None => device.machine.run(&device.module, PASS),
    }
    .map_err(|cause| Error::internal(stage, cause))?;
    let instructions = changed.into_iter().flat_map(Value::instructions);
    instructions
        .filter(|freeze| freeze.take_note(NOTE).is_some())
        .for_each(|freeze| freeze.replace(freeze.operand(0)));
    Ok(())
}

/// Hides the operands that would mislead the back end, which infers spaces again after it has moved every
/// variable to global memory.
pub(crate) fn prepare_for_back_end(function: Value) {
    hide(function, |root| is_generic_constant(root) && !root.is_variable());
}

/// Whether a root pointer is a generic constant, from which LLVM infers no address space.
fn is_generic_constant(root: Value) -> bool {
    root.is_constant() && !root.is(Opcode::ADDRESS_SPACE_CAST)
}

/// Whether casting to a root pointer's space preserves every address. Only global memory does.
fn keeps_addresses(root: Value) -> bool {
    match root.opcode() {
        Some(Opcode::ADDRESS_SPACE_CAST) => {
            root.operand(0).ty().address_space() == AddressSpace::GLOBAL
        }
        opcode => opcode != Some(Opcode::ALLOCA),
    }
}

/// Returns the operands from which LLVM infers a pointer's address space.
fn sources(pointer: Value) -> Vec<Value> {
    match pointer.opcode() {
        Some(Opcode::PHI) => pointer.operands(),
        Some(Opcode::SELECT) => pointer.operands().split_off(1),
        Some(Opcode::GEP) => vec![pointer.operand(0)],
        _ if pointer.callee_name().is_some_and(|name| name.starts_with("llvm.ptrmask")) => {
            vec![pointer.operand(0)]
        }
        _ => Vec::new(),
    }
}

fn roots(pointer: Value) -> impl Iterator<Item = Value> {
    graph::closure(&[pointer], sources).into_iter().filter(|&value| sources(value).is_empty())
}

/// Freezes the operands of phis and selects that would mislead the inference. Returns whether there were any.
fn hide(function: Value, is_generic_constant: impl Fn(Value) -> bool) -> bool {
    let is_generic = |value: &Value| value.ty() == value.ty().context().pointer();
    let has_constant = |value: &Value| sources(*value).into_iter().any(Value::is_constant);
    let first: Vec<_> =
        function.instructions().into_iter().filter(is_generic).filter(has_constant).collect();
    let made_from = |value: Value| {
        value
            .users()
            .into_iter()
            .filter(|&user| is_generic(&user) && sources(user).contains(&value))
            .collect()
    };
    let mut choices = graph::closure(&first, made_from);
    choices.retain(|choice| choice.is(Opcode::PHI) || choice.is(Opcode::SELECT));

    let mut misleading = Vec::new();
    for choice in choices.into_iter().filter(|&choice| !roots(choice).all(&is_generic_constant)) {
        let is_harmless = |operand: Value| {
            operand.is_undefined()
                || sources(operand).is_empty() && roots(choice).all(keeps_addresses)
        };
        let operands =
            choice.operands().into_iter().enumerate().filter(|(_, operand)| is_generic(operand));
        let constant = operands.filter(|&(_, operand)| {
            roots(operand).all(&is_generic_constant) && !is_harmless(operand)
        });
        misleading.extend(constant.map(|(index, _)| (choice, index)));
    }

    // A phi must have one value for a block that it lists twice.
    let mut frozen = HashMap::new();
    for &(choice, index) in &misleading {
        let operand = choice.operand(index);
        let place =
            if choice.is(Opcode::PHI) { choice.incoming()[index].1.terminator() } else { choice };
        let hidden = *frozen
            .entry((place, operand))
            .or_insert_with(|| Builder::before(place).freeze(operand));
        hidden.note(NOTE, 0);
        choice.set_operand(index, hidden);
    }
    !misleading.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    /// The space of the load from a choice between two pointers, after inference.
    fn space(first: &str, second: &str, choice: &str) -> AddressSpace {
        let choice = choice.replace('A', first).replace('B', second);
        let device = testing::device_module(
            &format!(
                "@table = internal constant [8 x i16] zeroinitializer
                 @tile = internal addrspace(3) global [8 x i16] undef
                 define ptx_kernel void @k(ptr addrspace(1) %out, i64 %n, i1 %c) {{
                   start: %array = alloca [8 x i16]
                   %local = getelementptr i16, ptr %array, i64 %n
                   %global = addrspacecast ptr addrspace(1) %out to ptr
                   %shared = getelementptr i16, ptr addrspacecast (ptr addrspace(3) @tile to ptr), i64 %n
                   %entry = getelementptr i16, ptr @table, i64 %n
                   %address = getelementptr i8, ptr null, i64 %n
                   %either = select i1 %c, ptr @table, ptr null
                   br i1 %c, label %side, label %end
                   side: br label %end
                   end: %p = {choice}
                   %value = load i16, ptr %p\nstore i16 %value, ptr addrspace(1) %out\nret void
                 }}"
            ),
            "sm_90",
        );
        infer(&device, "test", None).unwrap();
        device.module.verify().unwrap();
        assert!(!device.module.instructions().any(|instruction| instruction.is(Opcode::FREEZE)));
        let load =
            device.module.instructions().find(|instruction| instruction.is(Opcode::LOAD)).unwrap();
        load.operand(0).ty().address_space()
    }

    const CHOICES: [&str; 2] = ["select i1 %c, ptr A, ptr B", "phi ptr [B, %start], [A, %side]"];

    #[test]
    fn a_pointer_made_of_constants_stays_generic_beside_any_other() {
        for choice in CHOICES {
            for constant in
                ["%entry", "%address", "%either", "getelementptr (i8, ptr @table, i64 4)"]
            {
                for known in ["%local", "%shared", "%global"] {
                    assert_eq!(
                        space(constant, known, choice),
                        AddressSpace::GENERIC,
                        "{constant} {known}"
                    );
                }
            }
        }
    }

    #[test]
    fn null_and_dangling_pointers_are_cast_to_global_memory_alone() {
        for choice in CHOICES {
            for plain in ["null", "inttoptr (i64 2 to ptr)"] {
                assert_eq!(space("%shared", plain, choice), AddressSpace::GENERIC);
                assert_eq!(space("%local", plain, choice), AddressSpace::GENERIC);
                assert_eq!(space("%global", plain, choice), AddressSpace::GLOBAL);
            }
            assert_eq!(space("%shared", "poison", choice), AddressSpace::SHARED);
        }
    }
}
