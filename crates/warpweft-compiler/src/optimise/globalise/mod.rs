//! Moves each stack slot and thread-local that [other threads can reach](sharing) to the heap.
//!
//! On a GPU both are in local memory, where an address leads each thread to its own copy. But a lock may queue its waiters
//! through their stacks, or tell its owner by the address of a thread-local. OpenMP's offloading has the same problem, and
//! calls this remedy globalisation.
//!
//! A slot's block is allocated when its function starts, and freed when that returns. A thread-local's is allocated when
//! the thread first uses it, and freed after the thread's destructors. This has to run before address spaces are
//! inferred, while those addresses are still generic.

mod losses;
mod reach;
mod sharing;

use self::sharing::{Cause, Shared};
use crate::analysis::graph::Graph;
use crate::host::support::{self, GLOBALISATION};
use crate::llvm::{AddressSpace, Builder, Module, Opcode, Type, Value};
use crate::model::DeviceModule;
use crate::{Error, log, path};

pub(super) fn rewrite(device: &DeviceModule) -> Result<(), Error> {
    let (module, found) = (&device.module, sharing::find(device));
    if found.is_empty() {
        return Ok(());
    }
    let [Some(allocate), Some(free), Some(find_block), Some(free_block)] =
        GLOBALISATION.map(|path| support::find(module, path))
    else {
        return Err(Error::NeedsGlobalisation);
    };
    let graph = Graph::new(module);
    let entries =
        Vec::from_iter(module.entries().into_iter().map(|entry| (entry, graph.usable(entry))));
    for Shared { object, cause } in found {
        let name = |global: Value| path::path(&global.name());
        let cause = match cause {
            Cause::Held(holder) if holder.is_global() => {
                format!("threads can reach it through `{}`", name(holder))
            }
            Cause::Held(_) => "threads can reach it through a kernel's argument".to_owned(),
            Cause::Identity => "its address tells threads apart".to_owned(),
            Cause::Lost(function) => format!(
                "threads pass each other addresses, and its own cannot be traced through `{}`",
                name(function)
            ),
        };
        if object.is_global() {
            log!("`{}` moves to the heap, since {cause}", name(object));
            let users = entries.iter().filter(|(_, usable)| usable.contains(&object));
            let users = Vec::from_iter(users.map(|&(entry, _)| entry));
            move_thread_local(module, object, &users, find_block, free_block);
        } else {
            let function = name(object.function());
            log!("a local of `{function}` moves to the heap, since {cause}");
            move_slot(module, object, allocate, free);
        }
    }
    Ok(())
}

fn move_slot(module: &Module, slot: Value, allocate: Value, free: Value) {
    let (function, [size, align]) = (slot.function(), layout(module, slot, slot.allocated_type()));
    for user in slot.users() {
        if user.callee_name().is_some_and(|name| name.starts_with("llvm.lifetime.")) {
            user.erase();
        }
    }
    // The call follows the other slots, so that inlining it would leave them in the entry block.
    let first = slot.onwards().find(|next| !next.is(Opcode::ALLOCA)).expect("a block has an end");
    let block = Builder::before(first).call(allocate, &[size, align]);
    slot.replace(block);
    for end in function.returns() {
        Builder::before(end).call(free, &[block, size, align]);
    }
    function.unmark("memory");
}

/// Leaves `variable` to hold only the initial value, and adds a thread-local for the address of the thread's block. Each
/// of `entries` frees that block as it returns.
fn move_thread_local(
    module: &Module,
    variable: Value,
    entries: &[Value],
    find_block: Value,
    free_block: Value,
) {
    let (pointer, [size, align]) =
        (module.context().pointer(), layout(module, variable, variable.value_type()));
    let name = format!("{}.block", variable.name());
    let cell = module.define(&name, pointer.zero(), AddressSpace::GENERIC, 8);
    cell.set_thread_local(true);
    let address_of = module.declare("llvm.threadlocal.address.p0", pointer.function(&[pointer]));
    let block = |builder: &Builder| {
        builder.call(find_block, &[builder.call(address_of, &[cell]), variable, size, align])
    };

    // A use that does not go through the intrinsic gets the block at the start of its function.
    let mut lookups = variable.users();
    lookups.retain(|user| user.is_instruction() && user.callee() == Some(address_of));
    lookups.iter().for_each(|lookup| lookup.set_operand(0, cell));
    for function in module.definitions() {
        module.localise(function, |builder, global| (global == variable).then(|| block(builder)));
    }
    for lookup in lookups {
        lookup.function().unmark("memory");
        lookup.replace(block(&Builder::before(lookup)));
    }
    for end in entries.iter().flat_map(|entry| entry.returns()) {
        let builder = Builder::before(end);
        builder.call(free_block, &[builder.call(address_of, &[cell]), size, align]);
        end.function().unmark("memory");
    }
    variable.set_thread_local(false);
    variable.set_read_only(true);
}

/// The size and the alignment of an object's block. No block is empty, so each has an address of its own.
fn layout(module: &Module, object: Value, ty: Type) -> [Value; 2] {
    let align = object.alignment().max(module.align_of(ty));
    [module.size_of(ty).max(1), align].map(|bytes| module.context().int(64).constant(bytes))
}
