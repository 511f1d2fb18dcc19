//! Decides which units must be in one module, and which of those must be compiled as one.
//!
//! This goes by each unit's optimised code, since much of what a kernel seems to reach is dead. Units that use
//! the same static are in one module, and their PTX is joined. But a call through a pointer needs caller and
//! callee to agree on their hidden parameters, so units that [pass each other one](super::exchange) are compiled again as one.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use warpweft_image::{Arch, Kernel};

use super::exchange;
use crate::analysis::graph::{self, Graph};
use crate::model::{DeviceModule, Plan};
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
    /// Whether the address of a function may [leave it](super::exchange).
    sends: bool,
    /// Whether it may use an address that another unit has sent.
    receives: bool,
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
            let entries = Vec::from_iter(plan.entries(device));
            let statics = facts.statics.iter().filter_map(|symbol| device.module.get(symbol));
            let reach = graph
                .reach(&Vec::from_iter(entries.iter().map(|&(_, entry)| entry).chain(statics)));
            let taken = Vec::from_iter(
                graph.address_taken.iter().copied().filter(|function| reach.contains(function)),
            );
            facts.uses_pointers |= !taken.is_empty()
                || reach.iter().any(|global| graph.call_indirectly.contains(global));
            if facts.uses_pointers || !facts.statics.is_empty() {
                let code = exchange::Code::new(plan, &device.module, &reach);
                facts.sends = facts.sends || code.sends(&taken);
                facts.receives = facts.receives
                    || entries.iter().any(|&(kernel, entry)| code.receives(kernel, entry));
            }
        }
        facts
    }

    /// Why it shares a module with other units, for the log.
    pub(super) fn ties(&self) -> String {
        let flags = [
            (self.sends, "may hand out the address of a function"),
            (self.receives, "may use an address from outside"),
        ];
        let flags = flags
            .into_iter()
            .filter(|&(is_set, _)| is_set && self.uses_pointers)
            .map(|(_, text)| text.to_owned());
        let statics = self.statics.iter().map(|symbol| format!("uses `{symbol}`"));
        Vec::from_iter(flags.chain(statics)).join(", ")
    }

    /// Whether it gains from being compiled with others like it. Joined, each would bring its own copy of
    /// formatting or of the allocator, and its limit on registers would hold for all.
    fn has_library_code(&self) -> bool {
        self.uses_pointers
            || self.entries.iter().any(|entry| entry.stack_reserve.is_some() || entry.takes_heap)
    }
}

/// The indices of each module's units. Both lists are in order.
pub(super) fn modules(units: &[&Facts]) -> Vec<Vec<usize>> {
    let has =
        |module: &[usize], test: fn(&Facts) -> bool| module.iter().any(|&index| test(units[index]));
    let exchanges = |module: &mut Vec<usize>| {
        has(module, |unit| unit.uses_pointers) && has(module, |unit| unit.sends || unit.receives)
    };
    let apart = by_statics(units);
    let mut modules = apart.clone();
    let mut joined = Vec::from_iter(modules.extract_if(.., exchanges).flatten());
    if !has(&joined, |unit| unit.sends) || !has(&joined, |unit| unit.receives) {
        return apart;
    }
    joined.sort_unstable();
    modules.push(joined);
    modules.sort();
    modules
}

/// Groups the units that share a static, directly or through others.
fn by_statics(units: &[&Facts]) -> Vec<Vec<usize>> {
    let shared = |index: usize| units[index].statics.iter().map(String::as_str);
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
    fn units_meet_only_if_one_sends_a_pointer_and_one_receives_it() {
        let calls = |statics| Facts { uses_pointers: true, ..using(statics) };
        let (sends, receives) =
            (Facts { sends: true, ..calls(&[]) }, Facts { receives: true, ..calls(&[]) });
        assert_eq!(modules(&[&sends, &sends, &calls(&[])]), [[0], [1], [2]]);
        assert_eq!(modules(&[&sends, &calls(&[]), &receives, &sends]), [vec![0, 2, 3], vec![1]]);
        let relays = Facts { sends: true, ..using(&["a"]) };
        assert_eq!(modules(&[&relays, &receives]), [[0], [1]]);
        assert_eq!(modules(&[&relays, &receives, &calls(&["a"])]), [[0, 1, 2]]);
    }
}
