//! The write barriers, which tell the allocator where a pointer is stored.
//!
//! After optimisation a type says little: LLVM may move a pointer as an integer, as a float or in pieces. So
//! a barrier tests the value at run time, and is left out only where the destination is the thread's stack,
//! or where the value was computed and not moved.
//!
//! A store of fewer than eight bytes can complete a pointer. It gets a barrier only where a static could
//! receive that pointer. Safe code has no other way to hand one on, and unsafe code that takes an
//! address apart [exposes](super::exposures) it.

use std::collections::HashSet;

use crate::Error;
use crate::finish::support;
use crate::llvm::{AddressSpace, Builder, Module, Opcode, Value};

/// The allocator's functions of these names.
pub(super) struct Hooks {
    before_store: Value,
    after_copy: Value,
    after_partial_store: Value,
    pub(super) expose: Value,
}

impl Hooks {
    pub(super) fn find(module: &Module) -> Result<Hooks, Error> {
        let find = |name| support(module, &format!("heap::{name}"));
        let before_store = find("before_store")?;
        // This only tests the value's range, and makes a call in the rare case that it may point into the
        // heap.
        before_store.always_inline();
        Ok(Hooks {
            before_store,
            after_copy: find("after_copy")?,
            after_partial_store: find("after_partial_store")?,
            expose: find("expose")?,
        })
    }
}

/// Whether a global is a static to which a kernel could write a pointer.
pub(super) fn can_hold_pointer(module: &Module, global: Value) -> bool {
    global.is_variable()
        && !global.is_read_only()
        && !global.is_thread_local()
        && global.ty().address_space() != AddressSpace::SHARED
        && module.size_of(global.value_type()) >= 8
}

/// Adds the barriers that a function's instructions need. `has_static` says whether a thread that
/// runs them can reach a static which [can hold a pointer](can_hold_pointer).
pub(super) fn insert(module: &Module, instructions: &[Value], hooks: &Hooks, has_static: bool) {
    let (pointer, word) = (module.context().pointer(), module.context().int(64));
    for &instruction in instructions {
        if is_copy(instruction) {
            let [to, from, len] = [0, 1, 2].map(|index| instruction.operand(index));
            if !is_on_stack(to) && may_hold_private_pointer(from) {
                let builder = Builder::after(instruction);
                let arguments = [builder.cast_pointer(to, pointer), builder.resize(len, word)];
                builder.call(hooks.after_copy, &arguments);
            }
            continue;
        }
        let (to, value) = match instruction.opcode() {
            Some(Opcode::STORE) => (instruction.operand(1), instruction.operand(0)),
            Some(Opcode::ATOMIC_RMW) => (instruction.operand(0), instruction.operand(1)),
            Some(Opcode::CMP_XCHG) => (instruction.operand(0), instruction.operand(2)),
            _ => continue,
        };
        if is_on_stack(to) || !may_be_moved_pointer(value, &mut HashSet::new()) {
            continue;
        }
        let (bytes, before) =
            (module.bits_of(value.ty()).div_ceil(8), Builder::before(instruction));
        // Another thread can read an atomic at once, so the block is published before the store.
        let whole = (bytes == 8).then(|| before.convert(value, word)).flatten();
        if let Some(whole) = whole {
            before.call(hooks.before_store, &[before.cast_pointer(to, pointer), whole]);
        }
        let is_exact = whole.is_some() && (instruction.alignment() >= 8 || value.ty().is_pointer());
        let hook = match has_static && !is_plain_data(to) {
            _ if is_exact || instruction.ordering().is_some() => continue,
            true => hooks.after_partial_store,
            false if bytes >= 8 && whole.is_none() => hooks.after_copy,
            false => continue,
        };
        let after = Builder::after(instruction);
        after.call(hook, &[after.cast_pointer(to, pointer), word.constant(bytes)]);
    }
}

fn is_copy(instruction: Value) -> bool {
    let copies = |name: String| name.starts_with("llvm.memcpy") || name.starts_with("llvm.memmove");
    instruction.callee_name().is_some_and(copies)
}

/// The pointer that an address is an offset or a cast of.
fn base(mut address: Value) -> Value {
    while matches!(address.opcode(), Some(Opcode::GEP | Opcode::ADDRESS_SPACE_CAST)) {
        address = address.operand(0);
    }
    address
}

/// Whether an address is in the thread's stack, where its thread-locals are too.
fn is_on_stack(address: Value) -> bool {
    let base = base(address);
    base.is(Opcode::ALLOCA)
        || base.callee_name().is_some_and(|name| name.starts_with("llvm.threadlocal.address"))
}

/// Whether an address is in a kernel's argument or in shared memory, which hold only `DeviceData`.
fn is_plain_data(address: Value) -> bool {
    let base = base(address);
    is_kernel_argument(base) || base.ty().address_space() == AddressSpace::SHARED
}

fn is_kernel_argument(value: Value) -> bool {
    value.parameter_of().is_some_and(Value::is_kernel)
}

/// Whether memory may hold a pointer to a private block. Any pointer in memory that other threads can read
/// has been published already.
fn may_hold_private_pointer(address: Value) -> bool {
    let base = base(address);
    !is_plain_data(address) && (!base.is_variable() || base.is_thread_local())
}

/// Whether a value may have bits of a pointer to a private block.
fn may_be_moved_pointer(value: Value, seen: &mut HashSet<Value>) -> bool {
    if value.is_constant() || is_kernel_argument(value) || !seen.insert(value) {
        return false;
    }
    let mut any_of = |operands: Vec<Value>| {
        operands.into_iter().any(|operand| may_be_moved_pointer(operand, seen))
    };
    match value.opcode() {
        None => true,
        Some(Opcode::LOAD) => may_hold_private_pointer(value.operand(0)),
        Some(Opcode::GEP) => any_of(vec![value.operand(0)]),
        Some(Opcode::SELECT) => any_of(value.operands().split_off(1)),
        Some(Opcode::CALL) => match value.callee().filter(|callee| callee.is_function()) {
            Some(callee) if callee.is_intrinsic() => {
                value.ty().float_bits().is_none() && any_of(value.arguments())
            }
            _ => true,
        },
        Some(Opcode::ATOMIC_RMW | Opcode::CMP_XCHG) => may_hold_private_pointer(value.operand(0)),
        Some(Opcode::ADD | Opcode::SUB) => {
            value.ty().int_bits() == Some(64) && any_of(value.operands())
        }
        Some(Opcode::AND | Opcode::OR | Opcode::XOR | Opcode::SHL | Opcode::ZEXT) => {
            any_of(value.operands())
        }
        Some(opcode) => opcode.keeps_bits() && any_of(value.operands()),
    }
}
