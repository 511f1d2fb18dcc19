//! Loads and stores neighbouring elements up to 16 bytes at a time.
//!
//! Buffers are well aligned, but a kernel may be given part of one, so a slice promises only its
//! element's alignment. Accesses are combined as if every slice were aligned. Each combined one then
//! tests its own address, and falls back to narrow accesses.

use std::collections::HashSet;

use warpweft_image::record::FAST_ENTRY_ALIGN;

use super::Passes;
use crate::Error;
use crate::llvm::{AddressSpace, Builder, Module, Opcode, Place, Value};
use crate::rewrite::strides;

pub(super) const WIDEST: u64 = 16;

const TRUE_ALIGNMENT: &str = "warpweft.alignment";
const COMBINE: &str = "load-store-vectorizer";

/// Assumes that a fast entry's pointers are aligned, where that lets some access be wider. Returns those
/// pointers.
pub(super) fn assume_alignment(passes: &Passes) -> Result<Vec<Value>, Error> {
    let (module, entry) = (&passes.device.module, passes.function);
    let is_copy =
        |call: &Value| call.callee_name().is_some_and(|name| name.starts_with("llvm.mem"));
    let copied = entry.instructions().into_iter().filter(is_copy).flat_map(Value::arguments);
    let addresses = alignment_candidates(module, entry)
        .into_iter()
        .map(|(access, _)| address(access))
        .chain(copied);
    let bases: HashSet<_> = addresses.map(|address| module.split_address(address).0).collect();
    let mut aligned = Vec::new();
    for (index, param) in entry.params().into_iter().enumerate() {
        let is_buffer =
            param.ty().is_pointer() && param.ty().address_space() == AddressSpace::GLOBAL;
        if is_buffer
            && bases.contains(&param)
            && entry.attribute_value(Place::Param(index), "align") < Some(FAST_ENTRY_ALIGN)
        {
            entry
                .attach(Place::Param(index), module.context().attribute("align", FAST_ENTRY_ALIGN));
            aligned.push(param);
        }
    }
    passes.run("infer-alignment,instcombine<no-verify-fixpoint>").map(|()| aligned)
}

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, function) = (&passes.device.module, passes.function);
    if alignment_candidates(module, function).is_empty() {
        return Ok(());
    }
    // Accesses that are known to be aligned are combined first, and need no test.
    combine(passes)?;
    let alignment_candidates = alignment_candidates(module, function);
    let Some(least) = accesses(function).map(Value::alignment).min() else { return Ok(()) };
    // The vectoriser keeps only metadata that it knows, so this survives only on an access that it leaves
    // alone.
    accesses(function).for_each(|access| access.note(TRUE_ALIGNMENT, access.alignment()));
    alignment_candidates.into_iter().for_each(|(access, align)| access.set_alignment(align));
    passes.run(COMBINE)?;
    for access in accesses(function).collect::<Vec<_>>() {
        match access.take_note(TRUE_ALIGNMENT) {
            Some(align) => access.set_alignment(align),
            None => guard(access, least),
        }
    }
    Ok(())
}

/// Combines the accesses of each block that are known to be aligned.
pub(super) fn combine(passes: &Passes) -> Result<(), Error> {
    strides::unify(passes.module(), passes.function);
    crate::faults::llvm::narrow_indices::prepare_for_vectoriser(passes.module(), passes.function);
    passes.run(COMBINE)
}

/// Returns the plain loads and stores of global memory, and the masked loads into which LLVM combines loads
/// with a gap between them.
fn accesses(function: Value) -> impl Iterator<Item = Value> {
    let is_access = |&instruction: &Value| {
        super::unroll::is_plain_global(instruction) || instruction.is_masked_load()
    };
    function.instructions().into_iter().filter(is_access)
}

fn address(access: Value) -> Value {
    access.operand(access.address_operand().unwrap_or_default())
}

/// Returns the accesses whose alignment would be greater if all the kernel's pointers were aligned, each with
/// that greater alignment.
fn alignment_candidates(module: &Module, function: Value) -> Vec<(Value, u64)> {
    let hoped = |access: Value| {
        (access, 1 << zero_bits(module, address(access), &mut HashSet::new()).min(WIDEST.ilog2()))
    };
    accesses(function).map(hoped).filter(|&(access, align)| align > access.alignment()).collect()
}

/// Estimates how many low bits of a number or an address are zero, assuming that the kernel's pointers are
/// aligned. A wrong answer is safe: it only predicts where a run-time test will pass.
fn zero_bits(module: &Module, value: Value, open: &mut HashSet<Value>) -> u32 {
    const ALL: u32 = 64;
    const MAX_DEPTH: usize = 12;
    if let Some(number) = value.as_int() {
        return number.trailing_zeros();
    }
    if !value.is_instruction() {
        return if value.ty().is_pointer() && !value.is_global() { ALL } else { 0 };
    }
    // A phi that comes back to itself is as aligned as its other sources.
    if open.len() == MAX_DEPTH || !open.insert(value) {
        return if open.contains(&value) { ALL } else { 0 };
    }
    let mut of = |index| zero_bits(module, value.operand(index), open);
    let bits = match value.opcode() {
        Some(Opcode::ADD | Opcode::SUB | Opcode::OR | Opcode::PHI) => {
            (0..value.operands().len()).map(of).min().unwrap_or(0)
        }
        Some(Opcode::AND) => of(0).max(of(1)),
        Some(Opcode::MUL) => of(0) + of(1),
        Some(Opcode::SHL) => of(0) + value.operand(1).as_int().unwrap_or(0) as u32,
        Some(Opcode::ZEXT | Opcode::SEXT | Opcode::TRUNC | Opcode::FREEZE) => of(0),
        Some(Opcode::GEP) => match module.step(value) {
            Some(step) => of(0).min(step.trailing_zeros()),
            None => {
                let mut ty = value.stepped_type();
                let mut bits = of(0);
                for index in 1..value.operands().len() {
                    bits = bits.min(of(index) + module.size_of(ty).trailing_zeros());
                    ty = if ty.len() > 0 { ty.element(0) } else { ty };
                }
                bits
            }
        },
        _ => 0,
    };
    open.remove(&value);
    bits.min(ALL)
}

/// Guards an access with a run-time test of its claimed alignment. If the test fails, a copy with alignment
/// `least` runs instead.
fn guard(access: Value, least: u64) {
    if access.alignment() <= least {
        return;
    }
    let rest = access.block();
    let front = rest.split_before(access);
    let [wide, narrow] = [(); 2].map(|()| rest.insert_before());
    let builder = Builder::at_end(front);
    builder.branch(builder.is_aligned(address(access), access.alignment()), wide, narrow);
    let result = (!access.is(Opcode::STORE)).then(|| Builder::before(access).phi(access.ty()));
    for (block, align) in [(wide, access.alignment()), (narrow, least)] {
        let builder = Builder::at_end(block);
        let copy = builder.copy(access, &access.operands());
        copy.set_alignment(align);
        builder.jump(rest);
        result.into_iter().for_each(|phi| phi.add_incoming(copy, block));
    }
    access.replace(result.unwrap_or(access));
}
