//! Moves small local arrays into registers.
//!
//! Registers have no addresses, so one index that is not a constant puts a whole array in local memory. First
//! the loops that step through an array are [unrolled](super::whole_loops), which makes their indices constants.
//! Then the indices that are left become [choices].

mod accesses;
mod choices;
mod fields;
mod inlining;

use self::accesses::Limits;
pub(super) use self::inlining::inline_users;
use super::unroll::sources;
use super::whole_loops::{self, TO_REGISTERS};
use super::{Passes, counters, pointers};
use crate::Error;
use crate::analysis::addresses::roots;
use crate::analysis::loops::{self, Loop};
use crate::llvm::{Module, Opcode, Value};

/// The largest array: 128 elements of eight bytes.
const MAX_SIZE: u64 = 1024;
/// The most rounds of the pass. It repeats because promoting one array can expose the counter of a loop over another.
const ROUNDS: usize = 3;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let module = passes.module();
    for _ in 0..ROUNDS {
        pointers::rewrite_where(passes, |base| module.split_address(base).0.is(Opcode::ALLOCA))?;
        whole_loops::for_arrays(passes)?;
        let (slots, dominators) =
            (find(module, passes.function), loops::dominators(passes.function));
        let mut limits = Limits { module, dominators, values: Default::default() };
        if slots.into_iter().filter_map(|slot| fields::separate(&mut limits, slot)).count() > 0 {
            passes.run(TO_REGISTERS)?;
        }
        if !choices::rewrite(passes) {
            break;
        }
        passes.run(&format!("dce,sroa,correlated-propagation,{TO_REGISTERS},loop(loop-rotate)"))?;
        counters::rewrite(passes)?;
    }
    Ok(())
}

/// A function's small stack slots.
fn find(module: &Module, function: Value) -> Vec<Value> {
    let slots =
        function.blocks()[0].instructions().into_iter().filter(|slot| slot.is(Opcode::ALLOCA));
    slots
        .filter(|slot| {
            slot.operand(0).as_int() == Some(1) && module.size_of(slot.allocated_type()) <= MAX_SIZE
        })
        .collect()
}

/// The small stack slots that do not escape, and in which no data-dependent index has many possible offsets.
pub(super) fn promotable(module: &Module, function: Value) -> Vec<Value> {
    let mut arrays = find(module, function);
    if arrays.is_empty() {
        return arrays;
    }
    // A constant table folds once its index is known, and so may another local array.
    let is_data = |value: &Value| match value.is(Opcode::LOAD) {
        true => !roots(value.operand(0))
            .iter()
            .all(|root| root.is(Opcode::ALLOCA) || root.is_variable() && root.is_read_only()),
        false => value.is_call() && value.arguments().is_empty(),
    };
    let mut limits =
        Limits { module, dominators: loops::dominators(function), values: Default::default() };
    arrays.retain(|&array| {
        let mut is_scattered = |access: &accesses::Access| {
            access.offset.indices.iter().any(|&(_, index)| sources(index).iter().any(is_data))
                && limits.places(array, access).len() > choices::MAX_OFFSETS
        };
        match accesses::find(module, array) {
            Some(all) => !all.iter().any(&mut is_scattered),
            None => !escapes(array),
        }
    });
    arrays
}

/// Whether an array's address is stored, or passed to a function. A select between arrays folds with
/// unrolling.
fn escapes(array: Value) -> bool {
    let made_from = |pointer: Value| {
        Vec::from_iter(
            pointer
                .users()
                .into_iter()
                .filter(|user| user.ty().is_pointer() && !user.is(Opcode::LOAD)),
        )
    };
    crate::analysis::graph::closure(&[array], made_from).into_iter().any(|pointer| {
        pointer.users().into_iter().any(|user| match user.callee() {
            Some(callee) => {
                !callee.is_function() || !callee.is_intrinsic() && !callee.is_marked("noreturn")
            }
            None => {
                user.is(Opcode::STORE)
                    && user.operand(0) == pointer
                    && !roots(user.operand(1)).iter().all(|root| root.is(Opcode::ALLOCA))
            }
        })
    })
}

/// Whether a loop indexes one of the arrays by a counter, which unrolling would make constant.
pub(super) fn is_stepped_through(loop_: &Loop, arrays: &[Value]) -> bool {
    let is_carried = |value: &Value| value.is(Opcode::PHI) && value.block() == loop_.header;
    let within =
        |value: Value| if loop_.is_invariant(value) { Vec::new() } else { value.operands() };
    let is_local = |pointer: &Value| {
        pointer.ty().is_pointer() && roots(*pointer).iter().any(|root| arrays.contains(root))
    };
    let is_copy = |call: &Value| {
        call.callee_name().is_some_and(|name| name.starts_with("llvm.mem"))
            && call.operands().iter().any(is_local)
    };
    let lens = loop_.instructions().filter(is_copy).map(|copy| copy.operand(2));
    let places = Vec::from_iter(loop_.instructions().filter(is_local).chain(lens));
    !arrays.is_empty() && crate::analysis::graph::closure(&places, within).iter().any(is_carried)
}
