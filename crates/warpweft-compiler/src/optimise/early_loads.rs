//! Moves a block's loads above its stores to other buffers, its divisions and roots, and its atomics in shared memory.
//!
//! ptxas does not know that a kernel's outputs do not alias, and it expands a division, a root and many of those atomics
//! with a branch. It moves no load past a store or a branch, so a thread would wait for each load in turn.

use std::collections::HashMap;

use super::Passes;
use super::speculate::{Speculation, flagged_beyond};
use super::unroll::is_plain_global;
use crate::Error;
use crate::analysis::addresses::Offset;
use crate::analysis::loops;
use crate::analysis::progress::{between_fork_and_join, returns};
use crate::llvm::{AddressSpace, Block, Builder, Module, Opcode, Value};

/// The most bytes that are hoisted to one point, which bounds the registers that they take.
const MAX_BYTES: u64 = 32;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, entry) = (passes.module(), passes.function);
    let params = entry.params();
    let buffer = |access: Value| {
        let (base, _) = module.split_address(access.operand(access.address_operand()?));
        params.iter().position(|&param| param == base).filter(|_| is_plain_global(access))
    };
    entry.blocks().into_iter().for_each(|block| _ = load_before_branch(module, block));
    let dominators = loops::dominators(entry);
    for block in loops::reverse_postorder(entry).into_iter().rev() {
        dominators.immediate(block).and_then(|fork| load_before_fork(module, fork, block));
    }
    entry.blocks().into_iter().for_each(|block| rewrite_block(module, block, &buffer));
    Ok(())
}

/// The loads from read-only slices that are certain to run once a block has been entered.
fn certain_loads(block: Block) -> Vec<Value> {
    let certain = block.instructions().into_iter().take_while(|&step| returns(step));
    certain.filter(|load| load.is(Opcode::LOAD) && load.has_metadata("invariant.load")).collect()
}

/// Hoists a block's loads from read-only slices above the branches that all rejoin at it.
fn load_before_fork(module: &Module, fork: Block, join: Block) -> Option<()> {
    let between = between_fork_and_join(fork, join)?;
    let is_later = |block: Block| block == join || block != fork && between.contains(&block);
    let mut early = Speculation {
        builder: &Builder::before(fork.terminator()),
        known: HashMap::new(),
        is_ready: &|value| !is_later(value.block()),
        load: &|_, _| None,
    };
    let mut bytes = 0;
    for load in certain_loads(join) {
        bytes += module.size_of(load.ty()).max(4);
        if let Some(address) = early.of(load.operand(0)).filter(|_| bytes <= MAX_BYTES) {
            load.set_operand(0, address);
            load.move_before(fork.terminator());
        }
    }
    Some(())
}

/// Hoists above a branch the loads from read-only slices that both its sides start with.
fn load_before_branch(module: &Module, block: Block) -> Option<()> {
    let (_, arms) = block.terminator().as_branch()?;
    (arms[0] != arms[1] && arms.iter().all(|arm| arm.predecessors() == [block])).then_some(())?;
    let is_in_arm = |value: Value| value.is_instruction() && arms.contains(&value.block());
    let [first, mut second] = arms.map(certain_loads);
    let builder = Builder::before(block.terminator());
    let mut early = Speculation {
        builder: &builder,
        known: HashMap::new(),
        is_ready: &|value| !is_in_arm(value),
        load: &|_, _| None,
    };
    for load in first {
        let is_twin = |other: &Value| {
            let is_number = |value: &Value| value.ty().int_bits().or(value.ty().float_bits());
            is_number(&load).is_some_and(|bits| is_number(other) == Some(bits))
                && is_same_place(module, load.operand(0), other.operand(0))
        };
        let Some(place) = second.iter().position(is_twin) else { continue };
        // The flags on one side's address may hold only on that side.
        let Some(flagged) = flagged_beyond(load.operand(0), &[second[place].operand(0)]) else {
            continue;
        };
        flagged.iter().for_each(|step| step.drop_flags());
        let Some(address) = early.of(load.operand(0)) else { continue };
        let (other, moved) = (second.remove(place), builder.load(load.ty(), address));
        moved.set_alignment(load.alignment().min(other.alignment()));
        moved.mark_invariant();
        other.replace(builder.cast(Opcode::BIT_CAST, moved, other.ty()));
        load.replace(moved);
    }
    Some(())
}

/// Whether two addresses apply the same `getelementptr` offsets to the same base.
fn is_same_place(module: &Module, first: Value, second: Value) -> bool {
    let step = |gep: Value| {
        let offset = Offset::of(module, Some(gep).filter(|gep| gep.is(Opcode::GEP))?)?;
        Some((offset.constant, offset.indices))
    };
    first == second
        || step(first).is_some_and(|own| step(second) == Some(own))
            && is_same_place(module, first.operand(0), second.operand(0))
}

/// Hoists loads within a block. `buffer` gives the parameter that a plain access goes through.
fn rewrite_block(module: &Module, block: Block, buffer: &dyn Fn(Value) -> Option<usize>) {
    // The instructions from the first obstacle onwards that have not been hoisted.
    let (mut passed, mut bytes) = (Vec::<Value>::new(), 0);
    for instruction in block.instructions() {
        let (is_load, is_store) = (instruction.is(Opcode::LOAD), instruction.is(Opcode::STORE));
        if let (true, Some(from), Some(&first)) = (is_load, buffer(instruction), passed.first()) {
            let is_apart = |store: &Value| {
                block.function().param_has(from, "noalias") && buffer(*store) != Some(from)
            };
            let mut early = Speculation {
                builder: &Builder::before(first),
                known: HashMap::new(),
                is_ready: &|value| !passed.contains(&value),
                load: &|_, _| None,
            };
            bytes += module.size_of(instruction.ty()).max(4);
            if bytes <= MAX_BYTES
                && passed.iter().filter(|store| store.is(Opcode::STORE)).all(is_apart)
                && let Some(address) = early.of(instruction.operand(0))
            {
                instruction.set_operand(0, address);
                instruction.move_before(first);
                continue;
            }
        }
        let name = instruction.callee_name().unwrap_or_default();
        let is_slow = instruction.opcode().and_then(Opcode::name) == Some("fdiv")
            || name.starts_with("llvm.sqrt.");
        let is_pure = instruction
            .callee()
            .is_none_or(|callee| callee.is_function() && callee.is_marked("speculatable"));
        if is_relaxed_on_shared(instruction) {
            passed.push(instruction);
        } else if !is_pure
            || instruction.ordering().is_some()
            || is_store && buffer(instruction).is_none()
        {
            (passed, bytes) = (Vec::new(), 0);
        } else if is_store || is_slow || !passed.is_empty() {
            passed.push(instruction);
        }
    }
}

/// Whether an instruction is one atomic operation on shared memory that orders nothing, in inline PTX.
fn is_relaxed_on_shared(call: Value) -> bool {
    let is_relaxed = |ptx: String| {
        (ptx.starts_with("red.relaxed.") || ptx.starts_with("atom.relaxed."))
            && ptx.matches(';').count() == 1
    };
    let is_shared = |pointer: Value| {
        pointer.is(Opcode::ADDRESS_SPACE_CAST)
            && pointer.operand(0).ty().address_space() == AddressSpace::SHARED
    };
    let pointers = || call.arguments().into_iter().filter(|argument| argument.ty().is_pointer());
    call.callee().is_some_and(|callee| callee.is_assembly() && is_relaxed(callee.assembly_text()))
        && matches!(Vec::from_iter(pointers())[..], [address] if is_shared(address))
}
