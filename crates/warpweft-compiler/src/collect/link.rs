//! Links the reachable code into one module.
//!
//! LLVM's linker copies a module's external definitions, and the private ones that those use. So the
//! reached definitions become external, under names that are unique, and all others private.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::library::{Library, Symbol};
use super::reach::{Reach, Resolution};
use crate::Error;
use crate::host::heap;
use crate::llvm::{Linkage, Module, Session, Value};
use crate::path::UNIQUE;
use crate::target::{PtxVersion, Target};

/// Names and marks each module's globals for linking. Returns the declarations that stand-ins are to
/// replace, each with the stand-in's symbol.
pub(super) fn prepare(library: &Library, reach: &Reach) -> Vec<(String, String)> {
    for index in modules_used(reach) {
        for (place, value) in library.modules[index].globals().into_iter().enumerate() {
            if value.linkage() == Linkage::APPENDING {
                value.erase();
            } else if !value.is_declaration() {
                let is_reached = reach.definitions.contains(&Symbol { module: index, value });
                if value.linkage().is_local() || !is_reached {
                    value.set_name(&format!("{}{UNIQUE}{index}.{place}", value.name()));
                }
                value.set_linkage(if is_reached { Linkage::EXTERNAL } else { Linkage::INTERNAL });
            }
        }
    }

    let mut stand_ins = BTreeMap::new();
    for (Symbol { module, value }, resolution) in &reach.mentioned {
        let module = &library.modules[*module];
        let stand_in = match resolution {
            Resolution::Definition(definition) => {
                refer_to(module, *value, &definition.value.name());
                continue;
            }
            Resolution::Undefined => None,
            Resolution::StandIn(stand_in) => Some(stand_in.value.name()),
            Resolution::Intrinsic(name) => Some(name.clone()),
        };
        let mut name = value.name();
        // The driver's `malloc` and `free` keep their names, and what LLVM assumes of them is not true of a stand-in.
        let is_c_allocator = stand_in.is_some() && heap::c_stand_in(&name).is_some();
        if !value.is_declaration() || is_c_allocator {
            name += ".replaced";
            refer_to(module, *value, &name);
        }
        stand_ins.extend(stand_in.map(|stand_in| (name, stand_in)));
    }
    stand_ins.into_iter().collect()
}

/// Makes the users of `global` use the symbol `name`.
fn refer_to(module: &Module, global: Value, name: &str) {
    if global.name() == name {
        return;
    }
    let target = if global.is_alias() { global.aliasee() } else { global };
    let symbol = module.get(name).unwrap_or_else(|| match target.is_function() {
        true => module.add_function(name, global.value_type()),
        false => module.add_variable(name, global.value_type(), global.ty().address_space()),
    });
    global.replace_uses(symbol);
}

fn modules_used(reach: &Reach) -> BTreeSet<usize> {
    reach.definitions.iter().map(|symbol| symbol.module).collect()
}

pub(super) fn link(
    session: &Rc<Session>,
    library: Library,
    reach: &Reach,
) -> Result<Module, Error> {
    let machine = Target::Replay.machine(PtxVersion::default())?;
    let join = |modules: &mut dyn Iterator<Item = Module>| {
        let linked = session.empty();
        machine.adopt(&linked);
        for module in modules {
            machine.adopt(&module);
            module.remove_assembly();
            linked.link(module).map_err(|cause| Error::internal("collect", cause))?;
        }
        Ok(linked)
    };
    let used = modules_used(reach);
    let modules = library.modules.into_iter().enumerate().filter(|(index, _)| used.contains(index));
    let mut modules = modules.map(|(_, module)| module).peekable();
    // Each link first walks the whole destination module, so linking hundreds one by one would be quadratic.
    let mut groups = Vec::new();
    while modules.peek().is_some() {
        groups.push(join(&mut modules.by_ref().take(used.len().isqrt()))?);
    }
    let linked = join(&mut groups.into_iter())?;
    // A device never unwinds. Without that code the module is valid again, and can be printed and parsed.
    let removed = machine.run(&linked, "function(lower-invoke,unreachableblockelim)");
    removed.map(|()| linked).map_err(|cause| Error::internal("collect", cause))
}
