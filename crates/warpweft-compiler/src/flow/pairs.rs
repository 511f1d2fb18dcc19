//! Recognises the code that is paired with a pointer: the vtable of a `dyn` reference, the `fmt` function of
//! an argument of `format_args!`, or the function that runs one of rayon's jobs.
//!
//! A call through a pointer could reach many functions, and following all of them would merge what their
//! callers pass. The place where rustc builds such a pair shows which function gets which pointer.

use crate::llvm::{Module, Opcode, Value};
use crate::path;

/// The vtable that `user` pairs with `pointer`, or the one method that the optimiser has extracted from it.
pub(super) fn methods(module: &Module, user: Value, pointer: Value) -> Option<Value> {
    let is_methods = |&code: &Value| code.is_function() || is_vtable(module, code);
    match user.opcode()? {
        Opcode::SELECT => {
            let side = if user.operand(1) == pointer { 1 } else { 2 };
            let others = user.operand(0).users().into_iter();
            let others = others.filter(|&other| other != user && other.is(Opcode::SELECT));
            others.map(|other| other.operand(side)).find(is_methods)
        }
        Opcode::PHI => {
            let mut edges = user.incoming().into_iter().filter(|&(value, _)| value == pointer);
            let (_, from) = edges.next().filter(|_| edges.next().is_none())?;
            let others = user.block().phis().into_iter().filter(|&other| other != user);
            others.filter_map(|other| other.incoming_from(from)).find(is_methods)
        }
        _ => neighbour(module, user, pointer, 1).filter(|&code| is_vtable(module, code)),
    }
}

/// The only function that ever receives the pair which `user` builds from `pointer`. Going straight there
/// skips the formatting machinery, or the queues that all of rayon's jobs share.
pub(super) fn sole_receiver(module: &Module, user: Value, pointer: Value) -> Option<Value> {
    const RECEIVERS: [(i64, &str); 2] = [(1, "::fmt"), (-1, " as rayon_core::job::Job>::execute")];
    RECEIVERS.into_iter().find_map(|(side, ending)| {
        let code = neighbour(module, user, pointer, side)?;
        (code.is_function() && path::item(&code.name()).ends_with(ending)).then_some(code)
    })
}

/// The global that `user` puts in the word after `pointer` or, if `side` is negative, before it.
fn neighbour(module: &Module, user: Value, pointer: Value, side: i64) -> Option<Value> {
    let is_global = |value: &Value| value.is_global();
    match user.opcode()? {
        Opcode::CALL | Opcode::INVOKE => {
            let arguments = user.arguments();
            let index = arguments.iter().position(|&argument| argument == pointer)?;
            arguments.get(index.checked_add_signed(side as isize)?).copied().filter(is_global)
        }
        Opcode::STORE if user.operand(0) == pointer => {
            let (object, offset) = module.split_address(user.operand(1));
            let place = (object, Some(offset?.wrapping_add(8 * side)));
            let stores =
                user.block().instructions().into_iter().filter(|other| other.is(Opcode::STORE));
            let mut stores = stores.filter(|store| is_global(&store.operand(0)));
            stores
                .find(|store| module.split_address(store.operand(1)) == place)
                .map(|store| store.operand(0))
        }
        Opcode::INSERT_VALUE if user.operand(1) == pointer => {
            let field = user.field_index().checked_add_signed(side)?;
            let inserts = user.users().into_iter().chain([user.operand(0)]);
            let inserts = inserts
                .filter(|other| other.is(Opcode::INSERT_VALUE) && other.field_index() == field);
            inserts
                .map(|insert| insert.operand(1))
                .chain(user.operand(0).constant_element(field))
                .find(is_global)
        }
        _ => None,
    }
}

/// Whether a constant looks like a vtable: a destructor, a size and an alignment, and then functions.
pub(super) fn is_vtable(module: &Module, code: Value) -> bool {
    let is_small = || module.size_of(code.value_type()) <= 4096;
    let data = (code.is_variable() && code.is_read_only() && is_small()).then(|| module.data(code));
    data.flatten().is_some_and(|data| {
        let align = data.bytes.get(16..).and_then(<[u8]>::first_chunk);
        align.is_some_and(|&align| u64::from_le_bytes(align).is_power_of_two())
            && data.pointers.iter().any(|(at, pointer)| *at >= 24 && pointer.global.is_function())
    })
}

/// The target of an indirect call, if `code` was paired with the argument at `index` and that is the
/// receiver. The inner `None` is the destructor of a type that has none.
pub(super) fn method(
    module: &Module,
    call: Value,
    index: usize,
    code: Value,
) -> Option<Option<Value>> {
    let method = match call.callee().filter(|callee| callee.is(Opcode::LOAD)) {
        Some(load) => {
            let slot = module.split_address(load.operand(0)).1?;
            let mut entries = code.is_variable().then(|| module.data(code))??.pointers.into_iter();
            match entries.find(|&(at, _)| at as i64 == slot) {
                Some((_, pointer)) => pointer.global,
                None => return (slot == 0 && index == 0).then_some(None),
            }
        }
        None => code,
    };
    // The receiver comes first, or after the place for the result.
    let fits = method.is_function()
        && method.value_type() == call.call_type()
        && index == usize::from(method.param_has(0, "sret"));
    fits.then_some(Some(method))
}
