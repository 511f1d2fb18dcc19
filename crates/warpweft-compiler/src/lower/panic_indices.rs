//! Keeps the indices in the standard library's panics, in a build that does not format panics.
//!
//! Functions such as `Vec::insert` and the slicing of a `str` format a message that starts with one or two
//! `usize`s. Those calls go to a stand-in that reports the numbers for the host to fill in, so the text and
//! the location stay the toolchain's own.

use crate::host::support::{self, PANIC_WITH_INDICES};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::path;

/// The size of one argument of `format_args!`: the address of a value, and a function that formats it.
const ARGUMENT: i64 = 16;

pub(super) fn rewrite(module: &Module) {
    let is_panic_fmt = |function: &Value| {
        let name = function.name();
        name.contains("panic_fmt") && path::path(&name) == "core::panicking::panic_fmt"
    };
    let Some(stand_in) = support::find(module, PANIC_WITH_INDICES) else { return };
    for call in module.functions().into_iter().filter(is_panic_fmt).flat_map(Value::calls) {
        let path = path::path(&call.function().name());
        let is_std = path::is_within(&path, &["core", "alloc"]);
        let count = if is_std { leading_indices(module, call) } else { 0 };
        if count > 0 {
            let count = module.context().int(64).constant(count);
            let arguments = [vec![count], call.arguments()].concat();
            let new = support::call(&Builder::before(call), stand_in, &arguments, call.ty());
            new.into_iter().for_each(|new| call.replace(new));
        }
    }
}

/// How many of the first two arguments of the message are displayed `usize`s, going by the stores that
/// come before the call in its block.
fn leading_indices(module: &Module, call: Value) -> u64 {
    let Some(&arguments) = call.arguments().get(1) else { return 0 };
    let displays_usize = |function: Value| {
        let path = path::path(&function.name());
        path == "<usize as core::fmt::Display>::fmt"
            || path.ends_with("<impl core::fmt::Display for usize>::fmt")
    };
    let index = |store: Value| {
        let (base, offset) = module.split_address(store.operand(1));
        let formatter = store.operand(0);
        (base == arguments && formatter.is_function() && displays_usize(formatter))
            .then_some(offset? / ARGUMENT)
    };
    let stores = call.block().instructions().into_iter().filter(|store| store.is(Opcode::STORE));
    let indices: Vec<_> = stores.filter_map(index).collect();
    (0..2).take_while(|index| indices.contains(index)).count() as u64
}
