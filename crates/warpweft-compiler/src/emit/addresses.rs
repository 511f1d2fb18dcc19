//! Finds the accesses whose addresses the replay device checks.
//!
//! Replay code runs in the host's address space, where a pointer to host memory works, although a GPU
//! would fault on it. An address that is computed from a local, a variable or a kernel's parameter
//! cannot be one. Any other could, since it was loaded or made from an integer.

use std::collections::{HashMap, HashSet};

use warpweft_image::replay::Use;

use crate::analysis::graph;
use crate::host::heap;
use crate::llvm::{AddressSpace, Module, Opcode, Value};

/// An instruction that uses an address which may be the host's.
pub(super) struct CheckedAccess {
    pub(super) instruction: Value,
    pub(super) address: Value,
    /// The length of a copy. Its addresses need not be valid if that is zero.
    pub(super) len: Option<Value>,
    pub(super) kind: Use,
}

/// The first such use of each object in each block.
pub(super) fn accesses_to_check(module: &Module) -> Vec<CheckedAccess> {
    let (mut found, mut verdicts) = (Vec::new(), HashMap::new());
    // The allocator scans whole words, which may start just before a static.
    for function in module.definitions().filter(|&function| !heap::is_allocator(function)) {
        let params = if function.is_kernel() { function.params() } else { Vec::new() };
        for block in function.blocks() {
            let mut checked = HashSet::new();
            for access in block.instructions().into_iter().flat_map(uses) {
                let object = module.split_address(access.address).0;
                if !*verdicts
                    .entry(object)
                    .or_insert_with(|| is_device_memory(module, object, &params))
                    && (access.len.is_some() || checked.insert(object))
                {
                    found.push(access);
                }
            }
        }
    }
    found
}

fn uses(instruction: Value) -> Vec<CheckedAccess> {
    let of = |address, len, kind| CheckedAccess { instruction, address, len, kind };
    let name = instruction.callee_name().unwrap_or_default();
    let argument = |index| instruction.operand(index);
    if let Some(index) = instruction.address_operand() {
        let kind = if instruction.is(Opcode::LOAD) { Use::Read } else { Use::Write };
        vec![of(argument(index), None, kind)]
    } else if instruction.is_indirect_call() {
        Vec::from_iter(instruction.callee().map(|callee| of(callee, None, Use::Call)))
    } else if instruction.is_masked_load() {
        vec![of(argument(0), None, Use::Read)]
    } else if name.starts_with("llvm.mem") {
        let sides = [(argument(0), Use::Write), (argument(1), Use::Read)].into_iter();
        let pointers = sides.filter(|(address, _)| address.ty().is_pointer());
        pointers.map(|(address, kind)| of(address, Some(argument(2)), kind)).collect()
    } else {
        Vec::new()
    }
}

/// Whether every object that a pointer may be is known to be in the device's memory.
fn is_device_memory(module: &Module, object: Value, kernel_params: &[Value]) -> bool {
    let is_choice = |value: Value| value.is(Opcode::PHI) || value.is(Opcode::SELECT);
    let choices = |value: Value| {
        let operands = if is_choice(value) { value.operands() } else { Vec::new() };
        let pointers = operands.into_iter().filter(|operand| operand.ty().is_pointer());
        pointers.map(|pointer| module.split_address(pointer).0).collect()
    };
    graph::closure(&[object], choices).into_iter().all(|value| {
        is_choice(value)
            || value.is_global()
            || value.is(Opcode::ALLOCA)
            || value.ty().address_space() == AddressSpace::SHARED
            || kernel_params.contains(&value)
    })
}
