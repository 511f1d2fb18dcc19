//! Matches each reference with its definition, across every kind of code.
//!
//! This runs before NVIDIA's linkers, which accept a call with the wrong signature from LTO-IR, and name no
//! file in their errors.

use std::collections::{BTreeSet, HashMap};

use crate::formats::{Binding, Item, LinkInput, Symbol, ptx};
use crate::{Error, path};

/// A symbol's name for a message, with its demangled form if it has one.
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

/// Refuses a symbol that is defined twice, or whose signature differs between two inputs.
pub(super) fn check_definitions(inputs: &[LinkInput]) -> Result<(), Error> {
    let all =
        inputs.iter().flat_map(|input| input.symbols.iter().map(move |symbol| (input, symbol)));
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

/// Refuses a symbol that the final code uses and nothing defines. `linked` lists that code's symbols.
pub(crate) fn check_references(inputs: &[LinkInput], linked: &[&Symbol]) -> Result<(), Error> {
    let defined: BTreeSet<_> =
        linked.iter().filter(|symbol| symbol.is_offered()).map(|symbol| &*symbol.name).collect();
    let is_missing = |name: &&str| {
        !defined.contains(name)
            && !ptx::DRIVER_FUNCTIONS.contains(name)
            && !name.starts_with("__cuda_syscall")
    };
    let missing = linked
        .iter()
        .filter(|symbol| symbol.is_undefined())
        .map(|symbol| &*symbol.name)
        .filter(is_missing);
    verdict(missing.map(|name| {
        let users =
            inputs.iter().filter(|input| input.symbols.iter().any(|symbol| symbol.name == name));
        let users: Vec<_> = users.map(|input| input.name.as_str()).collect();
        let help = match name.starts_with("__nv_") {
            true => "if it is libdevice's, run `cargo warpweft setup`, or set CUDA_HOME",
            false => "link the code that defines it",
        };
        format!("undefined symbol {}, used by {}; {help}", shown(name), users.join(" and "))
    }))
}
