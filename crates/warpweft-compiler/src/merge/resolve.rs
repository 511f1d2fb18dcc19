//! Matching each reference with its definition, across every kind of code.
//!
//! NVIDIA's linkers accept a call with the wrong signature from LTO-IR, and name no file where they do
//! refuse something, so this is done before they run.

use std::collections::{BTreeSet, HashMap};

use crate::formats::{Binding, Item, LinkInput, Symbol};
use crate::{Error, path};

/// What the driver defines when it loads the code.
const PROVIDED: [&str; 4] = ["malloc", "free", "vprintf", "__assertfail"];

/// A symbol's name, with its meaning if it is mangled.
fn shown(name: &str) -> String {
    match path::source_name(name) {
        source if source == name => format!("`{name}`"),
        source => format!("`{source}` (`{name}`)"),
    }
}

fn verdict(problems: impl IntoIterator<Item = String>) -> Result<(), Error> {
    let problems: Vec<_> = BTreeSet::from_iter(problems).into_iter().collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Link(problems.join("\n"))) }
}

/// Refuses a symbol that is defined twice, or that two parties see differently.
pub(super) fn check_definitions(inputs: &[LinkInput]) -> Result<(), Error> {
    let all = inputs.iter().flat_map(|input| input.symbols.iter().map(move |it| (input, it)));
    let mut all: Vec<_> = all.filter(|(_, symbol)| symbol.binding != Binding::Local).collect();
    all.sort_by_key(|(_, symbol)| (symbol.is_undefined(), symbol.binding == Binding::Weak));
    let (mut first, mut problems) = (HashMap::new(), Vec::new());
    for (input, symbol) in all {
        let Some(&(owner, definition)) = first.get(&symbol.name) else {
            first.insert(&symbol.name, (input, symbol));
            continue;
        };
        let (name, a, b) = (shown(&symbol.name), &owner.name, &input.name);
        let verb = |symbol: &Symbol| if symbol.is_undefined() { "declares" } else { "defines" };
        if symbol.binding == Binding::Strong {
            problems.push(format!("{name} is defined twice: in {a} and in {b}"));
        } else if !agree(&definition.item, &symbol.item) {
            problems.push(format!(
                "the signatures of {name} disagree:\n  {a} {} it as {}\n  {b} {} it as {}",
                verb(definition),
                definition.item,
                verb(symbol),
                symbol.item
            ));
        }
    }
    verdict(problems)
}

fn agree(a: &Item, b: &Item) -> bool {
    match (a, b) {
        (Item::Function(Some(a)), Item::Function(Some(b))) => a.agrees_with(b),
        (Item::Function(_), Item::Function(_)) => true,
        (Item::Kernel(a), Item::Kernel(b)) => a.len() == b.len(),
        // An array may be declared without its length.
        (Item::Variable { size: a, .. }, Item::Variable { size: b, .. }) => {
            a == b || *a.min(b) == 0
        }
        _ => false,
    }
}

/// Refuses what the final code, whose symbols are `linked`, uses and nothing defines.
pub(crate) fn check_references(inputs: &[LinkInput], linked: &[&Symbol]) -> Result<(), Error> {
    let defined: BTreeSet<_> =
        linked.iter().filter(|it| it.is_offered()).map(|it| &*it.name).collect();
    let is_missing = |name: &&str| {
        !defined.contains(name) && !PROVIDED.contains(name) && !name.starts_with("__cuda_syscall")
    };
    let missing =
        linked.iter().filter(|it| it.is_undefined()).map(|it| &*it.name).filter(is_missing);
    verdict(missing.map(|name| {
        let users = inputs.iter().filter(|input| input.symbols.iter().any(|it| it.name == name));
        let users: Vec<_> = users.map(|input| input.name.as_str()).collect();
        let help = match name.starts_with("__nv_") {
            true => "if it is libdevice's, run `cargo warpweft setup`, or set CUDA_HOME",
            false => "link the code that defines it",
        };
        format!("undefined symbol {}, used by {}; {help}", shown(name), users.join(" and "))
    }))
}
