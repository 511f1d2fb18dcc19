//! Statics that point at each other, or at themselves.
//!
//! PTX wants a variable declared before its address is used, and the back end aborts where no order
//! does that. So initialisers are pointed at a stand-in for one variable of each cycle, and in the
//! text the stand-in becomes a forward declaration.

use crate::graph;
use crate::llvm::{AddressSpace, Linkage, Module, Value};

const STAND_IN: &str = "$forward";

/// Cuts every cycle. Returns the symbols that now need a forward declaration.
pub(super) fn cut(module: &Module) -> Vec<String> {
    let pointees = |variable: Value| {
        let globals = variable.initialiser().map(Value::globals_within).unwrap_or_default();
        globals.into_iter().filter(|global| global.is_variable()).collect()
    };
    let variables: Vec<_> =
        module.variables().into_iter().filter(|it| !it.is_intrinsic()).collect();
    let heads = graph::cycle_heads(&variables, pointees);
    for &head in &heads {
        let space = head.ty().address_space();
        let space = if space == AddressSpace::GENERIC { AddressSpace::GLOBAL } else { space };
        let stand_in =
            module.add_variable(&(head.name() + STAND_IN), module.context().int(8), space);
        // Only a visible variable can be declared before it is defined.
        head.set_linkage(Linkage::EXTERNAL);
        for &variable in variables.iter().filter(|&&variable| pointees(variable).contains(&head)) {
            let Some(mut data) = module.data(variable) else { continue };
            let to_head = data.pointers.iter_mut().filter(|(_, pointer)| pointer.global == head);
            to_head.for_each(|(_, pointer)| pointer.global = stand_in);
            variable.set_initialiser(Some(data.to_constant(module.context())));
        }
    }
    heads.into_iter().map(Value::name).collect()
}

/// Turns the declaration of each stand-in into one of its variable.
pub(super) fn declare(mut ptx: String) -> String {
    let words = ptx.lines().filter_map(|line| line.strip_prefix(".extern ")?.rsplit(' ').next());
    let symbols: Vec<_> = words
        .filter_map(|word| Some(word.strip_suffix(';')?.strip_suffix(STAND_IN)?.to_owned()))
        .collect();
    for symbol in &symbols {
        let (stand_in, defined) = (format!(" {symbol}{STAND_IN};"), format!(" {symbol}["));
        let declaration = ptx.lines().find(|line| line.ends_with(&stand_in));
        let definition =
            ptx.lines().filter_map(|line| Some(line.strip_prefix(".visible")?.split_once(" =")?.0));
        if let (Some(old), Some(head)) =
            (declaration, definition.into_iter().find(|head| head.contains(&defined)))
        {
            ptx = ptx.replacen(old, &format!(".extern{head};"), 1);
        }
    }
    if symbols.is_empty() { ptx } else { ptx.replace(STAND_IN, "") }
}
