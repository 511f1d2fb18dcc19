//! Finds the fast entries that would gain nothing. Each would double its kernel's time to compile and to load.

use super::specialise::call_of_body;
use crate::analysis::checks::Check;
use crate::analysis::{graph, loops};
use crate::llvm::{Block, Opcode, Value};
use crate::model::{DeviceModule, Plan};

/// A kernel of fewer instructions costs so little that it always gets a fast entry.
const LARGE: usize = 5000;

/// A check or an access is not worth speeding up if this many other instructions run for each.
const SPARSE: usize = 200;

/// The symbols of the fast entries whose kernels take no buffer that has a length, or do little but compute.
pub(in crate::optimise) fn not_worthwhile(plan: &Plan, device: &DeviceModule) -> Vec<String> {
    let body = |entry| call_of_body(entry)?.callee();
    let useless = plan.entries(device).filter(|&(kernel, entry)| {
        kernel.fast_axes.is_some()
            && (!kernel.has_lengths() || body(entry).is_some_and(only_computes))
    });
    useless.map(|(kernel, _)| kernel.spec.symbol.clone()).collect()
}

/// Whether a kernel is large, and has few checks and accesses both overall and in each of its loops.
fn only_computes(body: Value) -> bool {
    let is_sparse = |blocks: &[Block]| size(blocks) >= SPARSE * opportunities(blocks);
    let blocks = body.blocks();
    size(&blocks) >= LARGE
        && is_sparse(&blocks)
        && loops::find(body).iter().all(|each| is_sparse(&each.blocks))
}

/// The instructions in some blocks, and in the functions that they call other than to panic or to format.
fn size(blocks: &[Block]) -> usize {
    let callees = |instructions: Vec<Value>| {
        let callees = instructions.into_iter().filter_map(Value::callee);
        Vec::from_iter(
            callees.filter(|&callee| callee.is_function() && !crate::optimise::is_cold(callee)),
        )
    };
    let own = Vec::from_iter(blocks.iter().flat_map(|block| block.instructions()));
    let called = graph::closure(&callees(own.clone()), |function| callees(function.instructions()));
    own.len() + graph::instructions(&called).count()
}

/// The number of checks, and of accesses to memory that is not known to be the stack or a static.
fn opportunities(blocks: &[Block]) -> usize {
    let is_access = |instruction: &Value| {
        let Some(operand) = instruction.address_operand() else { return false };
        let mut base = instruction.operand(operand);
        while base.is(Opcode::GEP) {
            base = base.operand(0);
        }
        !base.is(Opcode::ALLOCA) && !base.is_variable()
    };
    let accesses = blocks.iter().flat_map(|block| block.instructions()).filter(is_access);
    accesses.count() + blocks.iter().filter_map(|&block| Check::ending(block)).count()
}

#[cfg(test)]
mod tests {
    use crate::testing;

    #[test]
    fn a_large_kernel_only_computes_unless_some_loop_is_dense_with_accesses() {
        let only_computes = |sums, rest: &str| {
            let ir = format!(
                "define void @body(ptr %p, i32 %x, i1 %again) {{ {} store i32 %x, ptr %p {rest} ret void }}",
                "add i32 %x, 1\n".repeat(sums)
            );
            super::only_computes(testing::device_module(&ir, "sm_75").module.get("body").unwrap())
        };
        assert!(only_computes(6000, ""));
        assert!(!only_computes(1000, ""));
        assert!(!only_computes(6000, &"store i32 %x, ptr %p\n".repeat(50)));
        let dense =
            "br label %l  l: store i32 %x, ptr %p  br i1 %again, label %l, label %end  end:";
        assert!(!only_computes(6000, dense));
    }
}
