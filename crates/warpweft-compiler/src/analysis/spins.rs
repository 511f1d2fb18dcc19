//! Recognises the instructions with which a thread may wait for another, or spin on its write.

use warpweft_image::paths;

use crate::host::heap;
use crate::llvm::{Opcode, Ordering, Value};
use crate::model::DeviceModule;
use crate::path;

/// Whether an instruction may be how a thread polls memory for another's write: it reads atomically
/// or volatilely, the value is used, and it may run again.
pub(crate) fn may_spin(instruction: Value) -> bool {
    let reads = match instruction.opcode() {
        Some(Opcode::LOAD) => instruction.ordering().is_some() || instruction.is_volatile(),
        Some(Opcode::CALL) => instruction.callee().is_some_and(is_atomic_ptx),
        opcode => matches!(opcode, Some(Opcode::ATOMIC_RMW | Opcode::CMP_XCHG)),
    };
    let repeats = || {
        !instruction.function().is_kernel()
            || instruction.block().descendants().contains(&instruction.block())
    };
    // The allocator is lock-free: it retries only when another thread has made progress.
    reads && instruction.is_used() && repeats() && !heap::is_allocator(instruction.function())
}

/// Whether an instruction may make its thread wait for another.
pub(crate) fn may_wait(device: &DeviceModule, instruction: Value) -> bool {
    const WAITING: [&str; 3] = ["llvm.nvvm.bar", "llvm.nvvm.shfl", "llvm.nvvm.nanosleep"];
    let is_waiting = |name: String| WAITING.iter().any(|start| name.starts_with(start));
    let found = instruction.callee_name().is_some_and(is_waiting)
        || device.ptx_of(instruction).is_some_and(|ptx| ptx.waits)
        || may_spin(instruction);
    // Ignore the reporter's spin loop: it waits only for the thread that is writing the report.
    found && !path::symbol_is_within(&instruction.function().name(), &[paths::REPORT])
}

/// Whether an instruction may be how a thread learns that another has finished with some memory. That takes a wait which
/// acquires, so it rules out a relaxed read of a cache, and the updates of a reference count.
pub(crate) fn may_await_release(device: &DeviceModule, instruction: Value) -> bool {
    let is_fenced = || {
        let mut others = instruction.function().instructions().into_iter();
        others.any(|other| other.is(Opcode::FENCE) && !follows_decrement(other))
    };
    may_wait(device, instruction)
        && match instruction.ordering() {
            None | Some(Ordering::ACQUIRE | Ordering::ACQ_REL | Ordering::SEQ_CST) => true,
            Some(_) => is_fenced(),
        }
}

/// Whether a fence is reached only from updates that release, as the one is with which an `Arc`'s last owner drops it.
fn follows_decrement(fence: Value) -> bool {
    let releases = |update: Value| {
        update.is(Opcode::ATOMIC_RMW) && update.ordering() == Some(Ordering::RELEASE)
    };
    let before = fence.block().predecessors();
    !before.is_empty()
        && before.into_iter().all(|block| block.instructions().into_iter().any(releases))
}

fn is_atomic_ptx(callee: Value) -> bool {
    let starts = ["atom.", "ld.relaxed.", "ld.acquire."];
    callee.is_assembly() && starts.iter().any(|start| callee.assembly_text().starts_with(start))
}
