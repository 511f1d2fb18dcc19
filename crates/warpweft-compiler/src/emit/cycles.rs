//! Handles statics that point at each other, or at themselves.
//!
//! PTX wants a variable declared before its address is used, and the back end aborts where no order does
//! that. So initialisers are pointed at a placeholder for one variable of each cycle, and in the text the
//! placeholder becomes a forward declaration.
//!
//! The back end also writes a variable's pointees first, and LLVM 22 takes them in the order of their
//! addresses in its own memory. So they are put first here, which makes every build's text the same.

use std::collections::{HashMap, HashSet};

use crate::analysis::graph;
use crate::formats::ptx;
use crate::llvm::{AddressSpace, Linkage, Module, Value};

const PLACEHOLDER: &str = "$forward";

/// Cuts every cycle, and orders the variables. Returns the symbols that now need a forward declaration.
pub(super) fn cut(module: &Module) -> Vec<String> {
    let variables = variables(module);
    let heads = graph::cycle_heads(&variables, pointees);
    for &head in &heads {
        let space = head.ty().address_space();
        let space = if space == AddressSpace::GENERIC { AddressSpace::GLOBAL } else { space };
        let placeholder =
            module.add_variable(&(head.name() + PLACEHOLDER), module.context().int(8), space);
        // Only a visible variable can be declared before it is defined.
        head.set_linkage(Linkage::EXTERNAL);
        for &variable in variables.iter().filter(|&&variable| pointees(variable).contains(&head)) {
            let Some(mut data) = module.data(variable) else { continue };
            let to_head = data.pointers.iter_mut().filter(|(_, pointer)| pointer.global == head);
            to_head.for_each(|(_, pointer)| pointer.global = placeholder);
            variable.set_initialiser(Some(data.to_constant(module.context())));
        }
    }
    let symbols = heads.into_iter().map(Value::name).collect();
    put_pointees_first(module);
    // The list of retained globals points at variables too, so it must come last.
    module.retain(&[]);
    symbols
}

fn variables(module: &Module) -> Vec<Value> {
    module.variables().into_iter().filter(|variable| !variable.is_intrinsic()).collect()
}

fn pointees(variable: Value) -> Vec<Value> {
    let globals = variable.initialiser().map(Value::globals_within).unwrap_or_default();
    globals.into_iter().filter(|global| global.is_variable()).collect()
}

/// Moves each variable that comes before something that it points at. There are no cycles any more.
fn put_pointees_first(module: &Module) {
    let (mut placed, mut misplaced) = (HashSet::new(), Vec::new());
    for variable in variables(module) {
        if pointees(variable).iter().all(|pointee| placed.contains(pointee)) {
            placed.insert(variable);
        } else {
            misplaced.push(variable);
        }
    }
    // In this depth-first search a variable is pushed again, as ready, beneath its pointees.
    let mut pending: Vec<_> = misplaced.into_iter().rev().map(|next| (next, false)).collect();
    let mut order = Vec::new();
    while let Some((variable, is_ready)) = pending.pop() {
        if is_ready {
            order.push(variable);
        } else if placed.insert(variable) {
            pending.push((variable, true));
            pending.extend(pointees(variable).into_iter().map(|pointee| (pointee, false)));
        }
    }
    for variable in order {
        module.redefine(variable, variable.initialiser().expect("it points at something"));
    }
}

/// Turns the declaration of each placeholder into a forward declaration of its variable.
pub(super) fn declare(text: String) -> String {
    if !text.contains(PLACEHOLDER) {
        return text;
    }
    let heads: HashMap<_, _> = ptx::statements(&text)
        .filter_map(|definition| {
            let (head, _initialiser) =
                definition.text.strip_prefix(".visible")?.split_once(" =")?;
            Some((definition.declared_name()?, head))
        })
        .collect();
    ptx::edit(&text, |statement| {
        let symbol = statement.declared_name().and_then(|name| name.strip_suffix(PLACEHOLDER));
        match symbol.and_then(|symbol| heads.get(symbol)) {
            Some(head) => Some(format!(".extern{head};")),
            None => Some(statement.text.replace(PLACEHOLDER, "")),
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::testing;

    #[test]
    fn statics_that_point_at_each_other_are_written_in_one_order() {
        const COUNT: usize = 12;
        let all = Vec::from_iter((0..COUNT).map(|index| format!("ptr @v{index}"))).join(", ");
        let define = |index| format!("@v{index} = global [{COUNT} x ptr] [{all}]\n");
        let cyclic: String = (0..COUNT).map(define).collect();
        let used = format!(
            "@llvm.used = appending global [{COUNT} x ptr] [{all}], section \"llvm.metadata\"\n"
        );
        let plain = (0..COUNT).map(|index| format!("@v{index} = global i8 1\n"));
        [cyclic, used + &String::from_iter(plain)].into_iter().for_each(is_written_in_one_order);
    }

    fn is_written_in_one_order(ir: String) {
        // The modules are alive together, so their variables have different addresses.
        let modules = [(); 4].map(|()| testing::device_module(&ir, "sm_90"));
        let texts = modules.each_ref().map(|device| crate::emit::ptx::ptx(device).unwrap());
        assert!(texts.iter().all(|text| *text == texts[0]), "{texts:#?}");
    }
}
