//! Removes the test with which a conversion from `bf16` quietens a NaN, if only arithmetic uses the result.
//!
//! Arithmetic may return any NaN, so the difference cannot be seen. What is left of the conversion is a
//! shift.

use super::Passes;
use crate::Error;
use crate::analysis::nans::shows_bits;
use crate::llvm::{Builder, Opcode, Predicate, Value};

const MAGNITUDE: i64 = 0x7fff;
const INFINITY: i64 = 0x7f80;
const QUIET: i64 = 0x40;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let casts = passes.function.instructions().into_iter().filter(|cast| cast.is(Opcode::BIT_CAST));
    passes.tidy(casts.filter_map(simplify).count())
}

fn simplify(cast: Value) -> Option<()> {
    let with = |value: Value, opcode, constant| {
        (value.is(opcode) && value.operand(1).as_int() == Some(constant)).then(|| value.operand(0))
    };
    (cast.ty().float_bits() == Some(32) && !shows_bits(cast)).then_some(())?;
    let extended =
        with(cast.operand(0), Opcode::SHL, 16).filter(|extended| extended.is(Opcode::ZEXT))?;
    let choice = Some(extended.operand(0)).filter(|choice| choice.is(Opcode::SELECT))?;
    let (test, bits) = (choice.operand(0), choice.operand(2));
    let is_nan = test.predicate() == Some(Predicate::ABOVE)
        && with(with(test, Opcode::ICMP, INFINITY)?, Opcode::AND, MAGNITUDE)? == bits;
    (is_nan && with(choice.operand(1), Opcode::OR, QUIET)? == bits).then_some(())?;
    let builder = Builder::before(cast);
    let word = extended.ty();
    cast.set_operand(0, builder.binary(Opcode::SHL, builder.resize(bits, word), word.constant(16)));
    Some(())
}
