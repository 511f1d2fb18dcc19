//! Finds the variables that stayed in local memory, and what keeps each there.

use warpweft_image::paths;

use super::{Body, Cost, Finding, MemoryCause, is_real_call, name, place};
use crate::analysis::graph::closure;
use crate::llvm::{Module, Opcode, Value};
use crate::path;

pub(super) fn find(module: &Module, body: &Body) -> Vec<Finding> {
    let instructions = body.function.instructions();
    let slots = instructions.iter().filter(|slot| slot.is(Opcode::ALLOCA));
    slots.filter_map(|&slot| finding(module, body, &instructions, slot)).collect()
}

/// Explains a stack slot, unless it is used only on the way to a panic or by the rare path of a maths
/// function.
fn finding(module: &Module, body: &Body, instructions: &[Value], slot: Value) -> Option<Finding> {
    let derived = |pointer: Value| {
        let is_address =
            |user: &Value| user.ty().is_pointer() && !user.is(Opcode::LOAD) && !user.is_call();
        Vec::from_iter(pointer.users().into_iter().filter(is_address))
    };
    let addresses = closure(&[slot], derived);
    let uses_slot =
        |user: &Value| user.operands().iter().any(|operand| addresses.contains(operand));
    let users = Vec::from_iter(instructions.iter().copied().filter(uses_slot));
    let is_called =
        |user: &Value, prefix| user.callee_name().is_some_and(|callee| callee.starts_with(prefix));
    let is_access = |user: &&Value| !addresses.contains(user) && !is_called(user, "llvm.lifetime.");
    let accesses = Vec::from_iter(users.iter().filter(is_access).copied());
    accesses.iter().find(|access| !body.panicking.contains(&access.block()))?;
    if accesses.iter().all(|&access| is_in_maths(access)) {
        return None;
    }

    let is_variable = |address: Value| {
        address.is(Opcode::PHI) || address.is(Opcode::GEP) && module.step(address).is_none()
    };
    let variable =
        Vec::from_iter(addresses.iter().copied().filter(|&address| is_variable(address)));
    let indexed = closure(&variable, derived);
    let is_indexed =
        |access: &&Value| access.operands().iter().any(|operand| indexed.contains(operand));
    let cause = match accesses.iter().find(|&&access| is_real_call(access)) {
        Some(call) => {
            MemoryCause::PassedTo(call.callee().filter(|callee| callee.is_function()).map(name))
        }
        None if indexed.is_empty() => MemoryCause::AddressTaken,
        None => {
            // Prefer to blame an index that depends on data, since a loop that only counts could be unrolled.
            let blamed =
                |&access: &Value| Some((!has_data_index(access, &indexed), place::of(access)?));
            let first = accesses.iter().filter(is_indexed).filter_map(blamed).min();
            MemoryCause::Indexed(first.map(|(_, source)| source))
        }
    };
    // rustc starts a variable's lifetime at its name. The inliner starts that of any other at the call.
    let start = users
        .iter()
        .filter(|&&user| is_called(&user, "llvm.lifetime.start") && place::is_own(user));
    let source = start.chain(&accesses).find_map(|&user| place::exactly_of(user));
    let count = slot.operand(0).as_int().unwrap_or(1) as u64;
    Some(Finding {
        source,
        cost: Cost::LocalMemory(count * module.size_of(slot.allocated_type()), cause),
    })
}

/// Whether the address of an access depends on a loaded value, an argument or the thread's index.
fn has_data_index(access: Value, addresses: &[Value]) -> bool {
    let own =
        Vec::from_iter(access.operands().into_iter().filter(|operand| addresses.contains(operand)));
    let sources =
        closure(&own, |value| if value.is_instruction() { value.operands() } else { Vec::new() });
    sources.into_iter().any(|source| {
        source.is(Opcode::LOAD)
            || source.parameter_of().is_some()
            || source.is_call() && source.arguments().is_empty()
    })
}

/// Whether an instruction is part of a maths function such as `sin`. libdevice's code has the location of its
/// call.
fn is_in_maths(instruction: Value) -> bool {
    const MATHS: [&str; 6] = ["std::f32", "std::f64", "f32", "f64", "libm", paths::MATHS];
    // rustc's legacy mangling names a method's module, and the newer one its type, as in `<f32>::sin`.
    let is_maths =
        |symbol: &str| path::is_within(&path::path(symbol).replacen(">::", "::", 1), &MATHS);
    instruction.locations().iter().any(|location| is_maths(&location.function))
}
