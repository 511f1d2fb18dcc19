//! Gives atomics the same meaning on a GPU as on the host.
//!
//! - The back end drops the ordering of a read-modify-write, so each becomes a relaxed one between fences.
//! - The back end gives a read-modify-write the device's scope, but loads and stores the system's. All get
//!   the device's scope here.
//! - `atom` is undefined on local memory, which only one thread sees anyway. If an address may be local, a
//!   run-time test chooses a plain access.
//! - The back end aborts on a `compiler_fence`, which is not needed once the optimiser has run.

use super::STAGE;
use crate::Error;
use crate::host::heap;
use crate::llvm::{AddressSpace, Builder, Linkage, Module, Opcode, Ordering, Value};
use crate::model::DeviceModule;

const SCOPE: &str = "device";

pub(super) fn rewrite(device: &DeviceModule) -> Result<(), Error> {
    let atomics = device
        .module
        .instructions()
        .filter_map(|instruction| Some((instruction, instruction.ordering()?)));
    for (atomic, ordering) in atomics.collect::<Vec<_>>() {
        if atomic.is(Opcode::FENCE) && atomic.has_scope("singlethread") {
            atomic.erase();
            continue;
        }
        atomic.set_scope(SCOPE);
        if atomic.is(Opcode::ATOMIC_RMW) || atomic.is(Opcode::CMP_XCHG) {
            fence_around(atomic, ordering);
        }
        let address = atomic.address_operand().map(|index| atomic.operand(index));
        let is_on_stack = |address: &Value| {
            ![AddressSpace::GLOBAL, AddressSpace::SHARED].contains(&address.ty().address_space())
        };
        // The allocator's tables are in global memory.
        let address = address.filter(|_| !heap::is_allocator(atomic.function()));
        if let Some(address) = address.filter(is_on_stack) {
            guard(device, atomic, address)?;
        }
    }
    Ok(())
}

fn fence_around(atomic: Value, ordering: Ordering) {
    atomic.relax();
    match ordering {
        Ordering::SEQ_CST => Builder::before(atomic).fence(Ordering::SEQ_CST, SCOPE),
        Ordering::RELEASE | Ordering::ACQ_REL => {
            Builder::before(atomic).fence(Ordering::ACQ_REL, SCOPE)
        }
        _ => {}
    }
    if matches!(ordering, Ordering::ACQUIRE | Ordering::ACQ_REL | Ordering::SEQ_CST) {
        Builder::after(atomic).fence(Ordering::ACQ_REL, SCOPE);
    }
}

/// Replaces an atomic with a call, inlined later, that uses a plain access if the address is in local memory.
fn guard(device: &DeviceModule, atomic: Value, address: Value) -> Result<(), Error> {
    let (module, context) = (&device.module, device.module.context());
    let plain = helper(module, atomic);
    let builder = Builder::at_end(plain.append_block());
    builder.ret(builder.copy(atomic, &plain.params()));
    device.machine.run_on(plain, "lower-atomic").map_err(|cause| Error::internal(STAGE, cause))?;

    let guarded = helper(module, atomic);
    let operands = guarded.params();
    let [test, local, elsewhere] = [(); 3].map(|()| guarded.append_block());
    let is_local =
        module.declare("llvm.nvvm.isspacep.local", context.int(1).function(&[context.pointer()]));
    let builder = Builder::at_end(test);
    let index = atomic
        .operands()
        .iter()
        .rposition(|&operand| operand == address)
        .expect("it is an operand");
    builder.branch(
        builder.call(is_local, &[builder.cast_pointer(operands[index], context.pointer())]),
        local,
        elsewhere,
    );
    let builder = Builder::at_end(local);
    builder.ret(builder.call(plain, &operands));
    let builder = Builder::at_end(elsewhere);
    builder.ret(builder.copy(atomic, &operands));

    atomic.replace(Builder::before(atomic).call(guarded, &atomic.operands()));
    Ok(())
}

/// An empty function that takes an instruction's operands and returns its result.
fn helper(module: &Module, instruction: Value) -> Value {
    let params: Vec<_> = instruction.operands().into_iter().map(Value::ty).collect();
    let helper = module.add_function("atomic", instruction.ty().function(&params));
    helper.set_linkage(Linkage::INTERNAL);
    helper.always_inline();
    helper
}
