//! Which parameters receive a pointer in the calls that go through pointers.
//!
//! Such a call could reach many functions, and following all of them would mix up what their callers
//! pass. But the pointer to a value travels beside its vtable, its `fmt` function or the function that is
//! called with it, so this follows the two together.

use std::collections::{HashMap, HashSet};

use crate::llvm::{Module, Opcode, Value};
use crate::path;

/// A pointer, and what may be the code that gets it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    pointer: Value,
    code: Value,
    /// The function that has `code`.
    function: Value,
    /// Which argument the pointer is, if the code is called with it. Otherwise it is `self`.
    index: Option<usize>,
}

/// Each such pointer, with a parameter that receives it.
pub(super) fn find(module: &Module, instructions: &[Value]) -> Vec<(Value, Value)> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = pairs(module, instructions);
    pending.retain(|pair| pair.pointer.ty().is_pointer() && pair.code.ty().is_pointer());
    while let Some(pair) = pending.pop() {
        if seen.insert(pair) {
            pending.extend(pair.sources());
            found.extend(pair.receivers(module).into_iter().map(|param| (pair.pointer, param)));
        }
    }
    found
}

/// The values that are passed or stored one after the other, and each call's arguments with its callee.
fn pairs(module: &Module, instructions: &[Value]) -> Vec<Pair> {
    let (mut pairs, mut stored) = (Vec::new(), HashMap::new());
    for &instruction in instructions {
        let function = instruction.function();
        let beside = |pointer, code| Pair { pointer, code, function, index: None };
        if let Some(callee) = instruction.callee() {
            let arguments = instruction.arguments();
            pairs.extend(arguments.windows(2).map(|two| beside(two[0], two[1])));
            if callee.is(Opcode::LOAD) {
                let table = module.split_address(callee.operand(0)).0;
                pairs.extend(arguments.first().map(|&first| beside(first, table)));
            } else if instruction.is_indirect_call() {
                let passed = |(index, it)| Pair { index: Some(index), ..beside(it, callee) };
                pairs.extend(arguments.into_iter().enumerate().map(passed));
            }
        } else if instruction.is(Opcode::STORE)
            && let (object, Some(offset)) = module.split_address(instruction.operand(1))
        {
            let (value, place) = (instruction.operand(0), |at| (instruction.block(), object, at));
            pairs.extend(stored.get(&place(offset.wrapping_sub(8))).map(|&it| beside(it, value)));
            pairs.extend(stored.get(&place(offset.wrapping_add(8))).map(|&it| beside(value, it)));
            stored.insert(place(offset), value);
        }
    }
    pairs
}

impl Pair {
    /// The pairs that it is chosen from, or that callers pass for it.
    fn sources(self) -> Vec<Pair> {
        let Pair { pointer, code, function, .. } = self;
        let with =
            |own: Option<Value>, code| Pair { pointer: own.unwrap_or(pointer), code, ..self };
        let position = |value| function.params().iter().position(|&param| param == value);
        if code.is(Opcode::SELECT) {
            let is_alike = pointer.is(Opcode::SELECT) && pointer.operand(0) == code.operand(0);
            let side = |side| with(is_alike.then(|| pointer.operand(side)), code.operand(side));
            vec![side(1), side(2)]
        } else if code.is(Opcode::PHI) {
            let is_alike = pointer.is(Opcode::PHI) && pointer.block() == code.block();
            let own = |from| is_alike.then(|| pointer.incoming_from(from)).flatten();
            code.incoming().into_iter().map(|(code, from)| with(own(from), code)).collect()
        } else if let Some(index) = position(code) {
            let passed = |call: Value| {
                let own = position(pointer).map(|index| call.operand(index));
                Pair { function: call.function(), ..with(own, call.operand(index)) }
            };
            function.calls().into_iter().map(passed).collect()
        } else {
            Vec::new()
        }
    }

    fn receivers(self, module: &Module) -> Vec<Value> {
        let code = module.split_address(self.code).0;
        let functions = match self.index {
            Some(_) => Vec::from_iter(is_defined(&code).then_some(code)),
            None => methods(module, code),
        };
        let receiver = |function: Value| {
            let index = self.index.unwrap_or_else(|| function.param_has(0, "sret").into());
            function.params().get(index).copied()
        };
        functions.into_iter().filter_map(receiver).collect()
    }
}

fn is_defined(value: &Value) -> bool {
    value.is_function() && !value.is_declaration()
}

/// The functions of a vtable, or a `fmt` function itself.
fn methods(module: &Module, code: Value) -> Vec<Value> {
    if is_defined(&code) {
        return Vec::from_iter(path::item(&code.name()).ends_with("::fmt").then_some(code));
    }
    let data = (code.is_variable() && code.is_read_only()).then(|| module.data(code)).flatten();
    // After its destructor, a vtable has a size and an alignment.
    let table = data.filter(|data| {
        let align = data.bytes.get(16..).and_then(<[u8]>::first_chunk);
        align.is_some_and(|&align| u64::from_le_bytes(align).is_power_of_two())
    });
    let entries = table.into_iter().flat_map(|table| table.pointers).filter(|&(at, _)| at >= 24);
    entries.map(|(_, pointer)| pointer.global).filter(is_defined).collect()
}
