//! Warns of mutable statics that the host writes and kernels read.
//!
//! A device has its own copy of an untagged static, so those writes never arrive. Host code is read
//! only where kernels use such a static, and only in the units that name it.

use std::collections::HashSet;

use super::flow::{self, Accesses};
use super::library::{Library, Symbol};
use super::reach::Reach;
use crate::llvm::Value;
use crate::plan::{Kernel, Variable};
use crate::{Diagnostic, Error, check, path};

const RUNTIME: [&str; 5] = ["core", "alloc", "std", "std_detect", "warpweft"];

/// An instruction that uses a constant address within some global.
struct Use {
    user: Symbol,
    address: Value,
}

pub(super) fn warnings(
    library: &mut Library,
    reach: &Reach,
    kernels: &[(Kernel, Symbol)],
    tagged: &[(Variable, Symbol)],
) -> Result<Vec<Diagnostic>, Error> {
    let crates: Vec<_> =
        kernels.iter().filter_map(|it| it.0.spec.path.split("::").next()).collect();
    let is_mutable = |it: Value| it.is_variable() && !it.is_read_only() && !it.is_thread_local();
    let mut statics: Vec<_> = (reach.definitions.iter().copied())
        .filter(|it| is_mutable(it.value) && tagged.iter().all(|(_, other)| other != it))
        .map(|it| (path::path(&it.value.name()), it))
        .filter(|(path, _)| !path::is_within(path, &RUNTIME))
        .collect();
    statics.sort_by(|a, b| a.0.cmp(&b.0));

    let mut warnings = Vec::new();
    for (path, variable) in statics {
        let (mut device, mut is_named) = (Accesses::default(), false);
        for Use { user, address } in uses(&aliases(library, variable)) {
            if reach.definitions.contains(&Symbol { value: user.value.function(), ..user }) {
                let Accesses { reads, writes, fills } = flow::follow(library, user, address)?;
                // What only passes the address on, as `println!` does, reads it.
                device.reads |= reads || !writes;
                device.writes |= writes;
                device.fills |= fills;
                is_named = true;
            }
        }
        // If no device code names it, kernels reach it through another static.
        device.reads |= !is_named;
        // A library's static that kernels write too is a cache, which each side fills for itself.
        if !device.reads || device.writes && !path::is_within(&path, &crates) {
            continue;
        }
        for Use { user, address } in uses(&everywhere(library, variable)?) {
            let host = flow::follow(library, user, address)?;
            let function = Symbol { value: user.value.function(), ..user };
            if (host.writes || host.fills && !device.fills) && runs_on_host(library, function)? {
                warnings.push(warning(&path, user.value));
                break;
            }
        }
    }
    Ok(warnings)
}

/// A definition, and its declarations in the modules that have been read.
fn aliases(library: &Library, symbol: Symbol) -> Vec<Symbol> {
    if symbol.value.linkage().is_local() {
        return vec![symbol];
    }
    let name = symbol.value.name();
    let find = |(module, it): (usize, &crate::llvm::Module)| {
        Some(Symbol { module, value: it.get(&name)? })
    };
    library.modules.iter().enumerate().filter_map(find).collect()
}

/// Like [`aliases`], after reading all the code that could use it.
fn everywhere(library: &mut Library, symbol: Symbol) -> Result<Vec<Symbol>, Error> {
    if !symbol.value.linkage().is_local() {
        library.read_mentioning(None, &symbol.value.name())?;
    }
    let all = aliases(library, symbol);
    all.iter().for_each(|it| library.read_bodies(it.module));
    Ok(all)
}

fn uses(globals: &[Symbol]) -> Vec<Use> {
    let (mut pending, mut found) = (globals.to_vec(), Vec::new());
    while let Some(Symbol { module, value: address }) = pending.pop() {
        for value in address.users().into_iter().rev() {
            if value.is_instruction() {
                found.push(Use { user: Symbol { module, value }, address });
            } else if value.is_constant_expression() {
                pending.push(Symbol { module, value });
            }
        }
    }
    found
}

/// Whether a chain of users leads from a function up to one that has none, and past no kernel.
fn runs_on_host(library: &mut Library, function: Symbol) -> Result<bool, Error> {
    let (mut pending, mut seen) = (vec![function], HashSet::from([function.value]));
    while let Some(symbol) = pending.pop() {
        let Symbol { value, .. } = symbol;
        if value.is_function() && value.name().contains("__warpweft_entry") {
            continue;
        }
        let all = if value.is_global() { everywhere(library, symbol)? } else { vec![symbol] };
        let users = all.iter().flat_map(|&it| {
            let owner = |user: Value| if user.is_instruction() { user.function() } else { user };
            it.value.users().into_iter().map(move |user| Symbol { value: owner(user), ..it })
        });
        let users: Vec<_> = users.collect();
        if users.is_empty() && value.is_global() {
            return Ok(true);
        }
        pending.extend(users.into_iter().filter(|user| seen.insert(user.value)));
    }
    Ok(false)
}

fn warning(path: &str, write: Value) -> Diagnostic {
    Diagnostic {
        message: format!("kernels read the static `{path}`, and will not see the host write it"),
        source: check::source_of(write),
        notes: vec![
            "each device has its own copy of a static, which starts with its initial value".into(),
        ],
        help: Some(
            "tag it `#[device]` and use its `write` method, or pass the value as an argument"
                .into(),
        ),
        ..Diagnostic::default()
    }
}
