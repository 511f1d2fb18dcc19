//! Tells whether code only reads a variable, so that a copy of the variable would do as well.

use super::graph;
use crate::llvm::{Opcode, Value};

/// Whether every use of a variable's address ends in a load. A store through the address makes this false. So
/// does anything that could tell it from a copy's address, such as keeping it in memory.
///
/// The module must be the whole program, so that no pointer to the variable comes from elsewhere.
pub(crate) fn is_only_read(variable: Value) -> bool {
    ends_in_loads(variable, true)
}

/// Like [`is_only_read`], for one unit of a program. Another unit may have stored the variable's address, so
/// the address may only be compared with null.
pub(crate) fn is_only_read_by_unit(variable: Value) -> bool {
    ends_in_loads(variable, false)
}

fn ends_in_loads(variable: Value, is_whole_program: bool) -> bool {
    let (mut is_only_read, mut comparisons) = (true, Vec::new());
    let addresses = graph::closure(&[variable], |address| {
        let mut found = Vec::new();
        for user in if is_only_read { address.users() } else { Vec::new() } {
            match derived(address, user) {
                _ if user.is(Opcode::ICMP) => comparisons.push(user),
                Some(addresses) => found.extend(addresses),
                None => is_only_read = false,
            }
        }
        found
    });
    let is_harmless = |comparison: Value| {
        let sides = comparison.operands();
        sides.iter().any(|side| side.is_constant() && side.is_zero())
            || is_whole_program && sides.iter().all(|side| addresses.contains(side))
    };
    is_only_read && comparisons.into_iter().all(is_harmless)
}

/// The values that `user` passes an address on to, or `None` if it does more than pass it on or read through it.
fn derived(address: Value, user: Value) -> Option<Vec<Value>> {
    let Some(opcode) = user.opcode() else {
        // The user is an aggregate, or a variable that starts out holding the address.
        return match user.is_global() {
            true => user.is_intrinsic().then(Vec::new),
            false => Some(vec![user]),
        };
    };
    match opcode {
        Opcode::LOAD => Some(Vec::new()),
        Opcode::GEP
        | Opcode::ADDRESS_SPACE_CAST
        | Opcode::PHI
        | Opcode::SELECT
        | Opcode::FREEZE
        | Opcode::INSERT_VALUE
        | Opcode::EXTRACT_VALUE => Some(vec![user]),
        Opcode::PTR_TO_INT => user.users().into_iter().all(tests_alignment).then(Vec::new),
        Opcode::STORE if user.operand(1) != address => loads_of_local(user.operand(1)),
        Opcode::RET => {
            Some(user.function().calls()).filter(|calls| *calls == user.function().users())
        }
        _ if user.is_call() => parameters(address, user),
        _ => None,
    }
}

fn tests_alignment(user: Value) -> bool {
    user.is(Opcode::AND) && user.operand(1).as_int().is_some_and(|mask| (0..256).contains(&mask))
}

/// The loads of a local variable, if it is only loaded and stored as a whole.
fn loads_of_local(local: Value) -> Option<Vec<Value>> {
    let is_plain = |user: &Value| {
        user.is(Opcode::LOAD)
            || user.is(Opcode::STORE) && user.operand(0) != local
            || user.callee_name().is_some_and(|name| name.starts_with("llvm.lifetime."))
    };
    let users = local.is(Opcode::ALLOCA).then(|| local.users())?;
    users
        .iter()
        .all(is_plain)
        .then(|| users.into_iter().filter(|user| user.is(Opcode::LOAD)).collect())
}

/// The parameters that a call passes an address to.
fn parameters(address: Value, call: Value) -> Option<Vec<Value>> {
    let callee = call.callee().filter(|callee| callee.is_function())?;
    let name = callee.name();
    if ["llvm.memcpy", "llvm.memmove", "llvm.assume"].iter().any(|start| name.starts_with(start)) {
        return (call.operand(0) != address).then(Vec::new);
    }
    let (params, arguments) = (callee.params(), call.arguments());
    let passed = (0..arguments.len()).filter(|&index| arguments[index] == address);
    passed.map(|index| params.get(index).copied().filter(|_| !callee.is_declaration())).collect()
}

#[cfg(test)]
mod tests {
    use crate::testing;

    #[test]
    fn a_variable_is_only_read_unless_it_is_written_or_its_address_is_seen() {
        for (body, expected) in [
            ("load i8, ptr getelementptr (i8, ptr @v, i64 1)", true),
            ("%p = call ptr @same(ptr @v)  load atomic i8, ptr %p monotonic, align 1", true),
            ("%s = alloca ptr  store ptr @v, ptr %s  %p = load ptr, ptr %s  load i8, ptr %p", true),
            ("%p = getelementptr i8, ptr @v, i64 %n  icmp eq ptr %p, @v", true),
            ("store i8 1, ptr @v", false),
            ("%p = call ptr @same(ptr @v)  atomicrmw add ptr %p, i8 1 monotonic", false),
            (
                "%s = alloca ptr  store ptr @v, ptr %s  %p = load ptr, ptr %s  store i8 1, ptr %p",
                false,
            ),
            ("store ptr @v, ptr %out", false),
            ("icmp eq ptr %out, @v", false),
            ("store i64 ptrtoint (ptr @v to i64), ptr %out", false),
            ("call void @unknown(ptr @v)", false),
        ] {
            let ir = format!(
                "@v = global i64 0
                 declare void @unknown(ptr)
                 define ptr @same(ptr %p) {{ ret ptr %p }}
                 define void @f(ptr %out, i64 %n) {{ {body}  ret void }}"
            );
            let module = testing::device_module(&ir, "sm_75").module;
            let variable = module.get("v").unwrap();
            assert_eq!(super::is_only_read(variable), expected, "{body}");
            let expected = expected && !body.contains("icmp");
            assert_eq!(super::is_only_read_by_unit(variable), expected, "{body}");
        }
    }
}
