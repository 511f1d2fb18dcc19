//! Adjusts clang's IR for CUDA C++ so that it means what nvcc's code would.
//!
//! - CUDA's atomics, such as `atomicAdd`, are relaxed. clang marks them sequentially consistent and relies on
//!   the back end to ignore that, but the finish stage would add fences.
//! - Every loop has `mustprogress` metadata, which the optimise stage would mistake for a `#pragma`.
//! - The host has its own copy of a `constexpr` variable and never looks up the device's, which folds only if
//!   it is private.

use crate::llvm::{Block, Linkage, Module, Opcode, Ordering, Value};
use crate::path;

pub(super) fn rewrite(module: &Module) {
    for function in module.definitions().filter(|function| is_cuda_atomic(&function.name())) {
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
