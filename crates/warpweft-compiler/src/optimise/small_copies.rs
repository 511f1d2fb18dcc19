//! Turns the copies of small structs to and from the stack into loads and stores of words.
//!
//! LLVM leaves in local memory an array whose elements are only ever copied whole, and both structs
//! of `c ? a : b`, which copies from a `select` of two addresses. Words it keeps in registers.

use super::{Passes, TIDY};
use crate::Error;
use crate::llvm::{Builder, Module, Opcode, Place, Value};

const MOST_WORDS: u64 = 8;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, instructions) = (&passes.program.module, passes.function.instructions());
    if !instructions.iter().any(|it| it.is(Opcode::ALLOCA))
        || instructions.into_iter().filter_map(|it| split(module, it)).count() == 0
    {
        return Ok(());
    }
    passes.run(&format!("instcombine<no-verify-fixpoint>,sroa<modify-cfg>,{TIDY},sroa<modify-cfg>"))
}

fn split(module: &Module, copy: Value) -> Option<()> {
    copy.callee_name().filter(|name| name.starts_with("llvm.memcpy.p"))?;
    let [to, from, len, is_volatile] = copy.arguments()[..] else { return None };
    let align = |index| copy.attribute_value(Place::Param(index), "align").unwrap_or(1);
    let (len, word) = (len.as_int()? as u64, align(0).min(align(1)).min(8));
    let word = word.min(1 << len.trailing_zeros().min(3));
    let may_be_local = |address: Value| {
        let base = module.split_address(address).0;
        [Opcode::ALLOCA, Opcode::SELECT, Opcode::PHI].into_iter().any(|it| base.is(it))
    };
    let fits = len / word <= MOST_WORDS && is_volatile.as_int() == Some(0);
    if !fits || !(may_be_local(to) || may_be_local(from)) {
        return None;
    }
    let (builder, ty) = (Builder::before(copy), copy.ty().context().int(8 * word as u32));
    let offsets = (0..len).step_by(word as usize);
    let words: Vec<_> =
        offsets.clone().map(|at| builder.load(ty, builder.offset(from, at))).collect();
    offsets.zip(words).for_each(|(at, value)| builder.store(value, builder.offset(to, at)));
    copy.erase();
    Some(())
}
