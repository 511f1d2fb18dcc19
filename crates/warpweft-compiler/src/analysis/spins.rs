//! Recognises the loads with which a thread may spin on another thread's write.

use crate::host::heap;
use crate::llvm::{Opcode, Value};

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

fn is_atomic_ptx(callee: Value) -> bool {
    let starts = ["atom.", "ld.relaxed.", "ld.acquire."];
    callee.is_assembly() && starts.iter().any(|start| callee.assembly_text().starts_with(start))
}
