//! Turns the copies of small structs into loads and stores of words.
//!
//! LLVM leaves in local memory an array whose elements are only ever copied whole, and both structs of `c ? a
//! : b`, which copies from a `select` of two addresses. It does keep words in registers. In a copy between
//! buffers, the back end would have each load wait for the store before it.

use super::{Passes, TIDY};
use crate::Error;
use crate::llvm::{Builder, Module, Opcode, Place, Value};

/// The most words in a copy to or from the stack, and in any other copy.
const MAX_WORDS: [u64; 2] = [8, 32];

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, instructions) = (&passes.device.module, passes.function.instructions());
    if instructions.into_iter().filter_map(|copy| split(module, copy)).count() == 0 {
        return Ok(());
    }
    passes.run(&format!("instcombine<no-verify-fixpoint>,sroa<modify-cfg>,{TIDY},sroa<modify-cfg>"))
}

fn split(module: &Module, copy: Value) -> Option<()> {
    let is_copy =
        |name: &String| name.starts_with("llvm.memcpy.p") || name.starts_with("llvm.memmove.p");
    copy.callee_name().filter(is_copy)?;
    let [to, from, len, is_volatile] = copy.arguments()[..] else { return None };
    let align = |index| copy.attribute_value(Place::Param(index), "align").unwrap_or(1);
    let (len, word) = (len.as_int()? as u64, align(0).min(align(1)).min(8));
    let word = word.min(1 << len.trailing_zeros().min(3));
    let may_be_local = |address: Value| {
        let base = module.split_address(address).0;
        [Opcode::ALLOCA, Opcode::SELECT, Opcode::PHI].into_iter().any(|opcode| base.is(opcode))
    };
    // LLVM cannot split a move within one array.
    let is_within = module.split_address(to).0 == module.split_address(from).0;
    let most =
        MAX_WORDS[usize::from(is_within || !may_be_local(to) && !may_be_local(from) && word >= 4)];
    (len / word <= most && is_volatile.as_int() == Some(0)).then_some(())?;
    let (builder, ty) = (Builder::before(copy), copy.ty().context().int(8 * word as u32));
    let offsets = (0..len).step_by(word as usize);
    let words: Vec<_> =
        offsets.clone().map(|at| builder.load(ty, builder.offset(from, at))).collect();
    offsets.zip(words).for_each(|(at, value)| builder.store(value, builder.offset(to, at)));
    copy.erase();
    Some(())
}
