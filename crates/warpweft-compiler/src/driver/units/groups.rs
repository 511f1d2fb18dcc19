//! Decides which units must be in one module, and which of those must be compiled as one.
//!
//! This goes by each unit's optimised code, since much of what a kernel seems to reach is dead. Units that use
//! the same static are in one module, and their PTX is joined. But a call through a pointer needs caller and
//! callee to agree on their hidden parameters, so units that could pass each other one are compiled again as one.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use warpweft_image::{Arch, Kernel};

use crate::analysis::graph::{self, Graph};
use crate::llvm::{AddressSpace, Opcode, Value};
use crate::model::{DeviceModule, Plan};
use crate::path;
use crate::target::Target;

/// What the rest of the build has to know about a compiled unit.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Facts {
    /// The manifest's description of each entry.
    pub(super) entries: Vec<Kernel>,
    /// The architectures that it has PTX for, oldest first.
    pub(super) archs: Vec<Arch>,
    /// The symbols of the statics that it uses, tagged or not.
    pub(super) statics: Vec<String>,
    pub(super) has_warnings: bool,
    /// Whether it takes a function's address or calls through a pointer, if only to format.
    uses_pointers: bool,
    /// Whether it takes the address of a function that is not for formatting.
    offers_pointers: bool,
    /// Whether it calls, other than to format, through a pointer that may come from another unit.
    accepts_pointers: bool,
    /// Whether it uses pointers to functions, and follows an address that comes from outside it. It may then
    /// format another unit's trait object.
    follows_addresses: bool,
}

impl Facts {
    /// Reads them off a unit's plan, once that is complete, and its optimised code for each target.
    pub(super) fn new(plan: &Plan, modules: &[DeviceModule]) -> Facts {
        let mut facts = Facts::default();
        facts.entries.extend(plan.kernels.iter().map(|kernel| kernel.spec.clone()));
        facts.statics.extend(plan.variables.iter().map(|variable| variable.spec.symbol.clone()));
        let statics = plan.statics.iter().map(|known| known.symbol.clone());
        facts.statics.extend(
            statics.filter(|symbol| modules.iter().any(|device| !device.left_out.contains(symbol))),
        );
        for device in modules {
            if let Target::Gpu(arch) = device.target {
                facts.archs.push(arch);
                facts.has_warnings |= !device.warnings.is_empty();
            }
            let graph = Graph::new(&device.module);
            let mut reach = graph.reach(&device.module.retained());
            for &global in &reach {
                let is_taken = graph.address_taken.contains(&global);
                if !is_taken && !graph.call_indirectly.contains(&global) {
                    continue;
                }
                facts.uses_pointers = true;
                let path = path::path(&global.name());
                if !path::is_formatting(&path) {
                    // The vtable of a formatter has a destructor too.
                    facts.offers_pointers |=
                        is_taken && !path.starts_with("core::ptr::drop_in_place");
                    let calls =
                        global.instructions().into_iter().filter(|call| call.is_indirect_call());
                    facts.accepts_pointers |=
                        !calls.filter_map(Value::callee).all(comes_from_constants);
                }
            }
            reach.retain(|global| {
                facts.uses_pointers && !path::is_formatting(&path::path(&global.name()))
            });
            facts.follows_addresses |= graph::instructions(&reach).any(is_outside_address);
        }
        facts
    }

    /// Whether it gains from being compiled with others like it. Joined, each would bring its own copy of
    /// formatting or of the allocator, and its limit on registers would hold for all.
    fn has_library_code(&self) -> bool {
        self.uses_pointers
            || self.entries.iter().any(|entry| entry.stack_reserve.is_some() || entry.takes_heap)
    }
}

/// Whether a pointer is surely the address of a function or a constant, or was loaded by way of constants alone.
fn comes_from_constants(pointer: Value) -> bool {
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

/// Whether an instruction gives a pointer whose bits another kernel or the host may have chosen. That is one
/// which is loaded from a buffer or a static, or is made of an integer that was loaded or passed.
fn is_outside_address(instruction: Value) -> bool {
    let address = |value: Value| {
        let address = value.opcode().and_then(|_| value.address_operand());
        address.map(|index| value.operand(index)).filter(|&address| !comes_from_constants(address))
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

/// The indices of each module's units. Both lists are in order.
pub(super) fn modules(units: &[&Facts]) -> Vec<Vec<usize>> {
    // Any of these units may leave a pointer in a buffer for another, as if they shared a static with no name.
    let has_exchange = units.iter().any(|unit| unit.accepts_pointers);
    let has_follower = units.iter().any(|unit| unit.follows_addresses);
    let shared = |index: usize| {
        let unit = units[index];
        let exchanges = has_exchange && (unit.offers_pointers || unit.accepts_pointers)
            || has_follower && unit.uses_pointers;
        unit.statics.iter().map(String::as_str).chain(exchanges.then_some(""))
    };
    let mut users: HashMap<&str, Vec<usize>> = HashMap::new();
    for index in 0..units.len() {
        shared(index).for_each(|symbol| users.entry(symbol).or_default().push(index));
    }
    let (mut modules, mut is_placed) = (Vec::new(), vec![false; units.len()]);
    while let Some(first) = is_placed.iter().position(|is_placed| !is_placed) {
        let neighbours =
            |index| shared(index).filter_map(|symbol| users.remove(symbol)).flatten().collect();
        let mut module = graph::closure(&[first], neighbours);
        module.sort_unstable();
        module.iter().for_each(|&index| is_placed[index] = true);
        modules.push(module);
    }
    modules
}

/// Those of a module's units that must be compiled again as one. PTX with line information cannot be joined.
pub(super) fn to_merge(module: &[usize], units: &[&Facts], has_lines: bool) -> Vec<usize> {
    let can_join =
        !has_lines && module.iter().all(|&index| units[index].archs == units[module[0]].archs);
    let merged =
        module.iter().copied().filter(|&index| !can_join || units[index].has_library_code());
    Some(Vec::from_iter(merged)).filter(|merged| merged.len() > 1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn using(statics: &[&str]) -> Facts {
        Facts { statics: statics.iter().map(|&symbol| symbol.into()).collect(), ..Facts::default() }
    }

    #[test]
    fn statics_join_units_and_pointers_merge_them() {
        let formats = |statics| Facts { uses_pointers: true, ..using(statics) };
        let units =
            [formats(&["a"]), formats(&[]), using(&["b"]), formats(&["b", "a"]), using(&["c"])];
        let units = units.each_ref();
        assert_eq!(modules(&units), [vec![0, 2, 3], vec![1], vec![4]]);
        assert_eq!(to_merge(&[0, 2, 3], &units, false), [0, 3]);
        assert_eq!(to_merge(&[0, 2, 3], &units, true), [0, 2, 3]);
        assert!(
            to_merge(&[2, 3], &units, false).is_empty() && to_merge(&[1], &units, true).is_empty()
        );
        let newer = Facts { archs: vec![Arch::OLDEST], ..using(&["b"]) };
        assert_eq!(to_merge(&[0, 1], &[units[2], &newer], false), [0, 1]);
    }

    #[test]
    fn only_constants_and_the_stack_are_trusted_to_hold_a_units_own_pointers() {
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

    #[test]
    fn units_that_offer_pointers_meet_only_if_one_accepts_them() {
        let (offers, plain) = (Facts { offers_pointers: true, ..using(&[]) }, using(&[]));
        let accepts = Facts { accepts_pointers: true, ..using(&[]) };
        assert_eq!(modules(&[&offers, &offers]), [[0], [1]]);
        assert_eq!(modules(&[&offers, &plain, &accepts, &offers]), [vec![0, 2, 3], vec![1]]);
    }
}
