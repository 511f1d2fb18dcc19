//! Makes what clang wrote for CUDA C++ mean what nvcc's code would.
//!
//! - `atomicAdd` and its kin are relaxed in CUDA. clang calls them sequentially consistent and counts
//!   on the back end to forget that, where the finish stage would add the fences.
//! - Every loop says that it makes progress, which the optimise stage would take for a `#pragma`.
//! - A `constexpr` variable is the host's too, so nothing looks it up. Left visible it would not fold.

use crate::llvm::{Block, Linkage, Module, Opcode, Ordering, Value};
use crate::path;

pub(super) fn rewrite(module: &Module) {
    for function in module.definitions().filter(|it| is_cuda_atomic(&it.name())) {
        for atomic in function.instructions() {
            let updates = atomic.is(Opcode::ATOMIC_RMW) || atomic.is(Opcode::CMP_XCHG);
            if updates && atomic.ordering() == Some(Ordering::SEQ_CST) {
                atomic.relax();
            }
        }
    }
    for branch in module.definitions().flat_map(Value::blocks).map(Block::terminator) {
        if branch.loop_properties().is_some_and(|all| all == ["llvm.loop.mustprogress"]) {
            branch.remove_metadata("llvm.loop");
        }
    }
    for variable in module.variables() {
        let is_constexpr = variable.is_read_only() && !variable.is_externally_initialised();
        if is_constexpr && variable.linkage().is_discardable() {
            variable.set_linkage(Linkage::INTERNAL);
        }
    }
}

/// Whether this is one of the static functions in clang's headers, such as `__iAtomicAdd`.
fn is_cuda_atomic(symbol: &str) -> bool {
    symbol.starts_with("_ZL")
        && symbol.contains("Atomic")
        && path::source_name(symbol).starts_with("__")
}
