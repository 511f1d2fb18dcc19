//! Reads local memory and calls in loops off nvdisasm's listing of a cubin.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

const SLOW_PATHS: [&str; 2] = ["__internal_", "_warpweft_support_waits_look$"];

/// What a kernel has, together with the functions that ptxas has put in its section.
pub struct Costs {
    /// The loads and stores of local memory, spills included.
    pub local_accesses: usize,
    /// The functions that it calls in loops, less the slow paths: those that ptxas and libdevice have for
    /// arithmetic, and the look for a failure that a waiting loop takes once in many iterations.
    pub calls_in_loops: BTreeSet<String>,
}

struct Instruction<'a> {
    /// Its name, without modifiers.
    opcode: &'a str,
    is_conditional: bool,
    /// The labels or the function that it names.
    targets: Vec<&'a str>,
}

/// Each function in the listing, by its symbol.
pub fn functions(listing: &str) -> BTreeMap<String, Costs> {
    let sections = listing.split("\n.text.").skip(1).filter_map(|rest| rest.split_once(":\n"));
    sections.map(|(symbol, text)| (symbol.into(), costs(symbol, text))).collect()
}

fn costs(symbol: &str, text: &str) -> Costs {
    let (mut code, mut labels) = (Vec::new(), HashMap::new());
    for line in text.lines().map(str::trim) {
        labels.extend(line.strip_suffix(':').map(|label| (label, code.len())));
        code.extend(instruction(line));
    }
    let successors = |place: usize| {
        let Some(Instruction { opcode, is_conditional, targets }) = code.get(place) else {
            return Vec::new();
        };
        let is_branch = matches!(*opcode, "BRA" | "BRX" | "BRXU" | "JMP" | "JMX");
        let goes_on = *is_conditional || !is_branch && !matches!(*opcode, "EXIT" | "RET" | "BPT");
        let jumps =
            targets.iter().filter(|_| is_branch).filter_map(|label| labels.get(label).copied());
        jumps.chain(goes_on.then_some(place + 1)).collect()
    };
    let is_in_loop = |place: usize| {
        let (mut seen, mut pending) = (HashSet::new(), successors(place));
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                pending.extend(successors(next));
            }
        }
        seen.contains(&place)
    };
    let calls =
        code.iter().enumerate().filter(|&(place, call)| call.opcode == "CALL" && is_in_loop(place));
    let callees = calls.map(|(_, call)| call.targets.first().copied().unwrap_or("a pointer"));
    // ptxas also writes a branch as a call of a local label.
    let is_slow_path = |callee: &str| SLOW_PATHS.iter().any(|name| callee.contains(name));
    let callees = callees.filter(|callee| !is_slow_path(callee) && !callee.starts_with(".L"));
    Costs {
        local_accesses: code.iter().filter(|access| matches!(access.opcode, "LDL" | "STL")).count(),
        calls_in_loops: callees
            .map(|callee| callee.replacen(&format!("${symbol}$"), "", 1))
            .collect(),
    }
}

fn instruction(line: &str) -> Option<Instruction<'_>> {
    let text = line.strip_prefix("/*")?.split_once("*/")?.1.trim_start();
    let name = text.split([' ', ';']).find(|word| !word.starts_with('@'))?;
    let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
    let targets = between("BRANCH_TARGETS ", '"').or_else(|| between("`(", ')'));
    // A branch can also have a condition among its operands.
    let has_condition = text.split_once('`').is_some_and(|(before, _)| before.contains(','));
    Some(Instruction {
        opcode: name.split('.').next()?,
        is_conditional: text.starts_with('@') || has_condition,
        targets: targets.into_iter().flat_map(|list| list.split(',')).collect(),
    })
}
