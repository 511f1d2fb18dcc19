//! Computes an address's exact stride: how far it moves from one iteration of a loop to the next.

use crate::analysis::induction::Induction;
use crate::llvm::{Builder, Opcode, Value};

/// A stride, which is a constant or the product of a constant and one loop-invariant value.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stride {
    factor: i64,
    /// The value, and whether it is sign-extended.
    times: Option<(Value, bool)>,
}

impl Stride {
    /// The stride in bytes of a load's or store's address.
    pub(super) fn of_access(induction: &Induction, access: Value) -> Option<Stride> {
        stride_of(induction, access.operand(access.address_operand()?), None)
    }

    pub(super) fn as_constant(self) -> Option<i64> {
        self.times.is_none().then_some(self.factor)
    }

    /// Builds the stride in 64 bits, unless it is a constant.
    pub(super) fn at_run_time(self, builder: &Builder) -> Option<Value> {
        let (value, is_signed) = self.times?;
        let wide = value.ty().context().int(64);
        let value = match is_signed && value.ty() != wide {
            true => builder.cast(Opcode::SEXT, value, wide),
            false => builder.resize(value, wide),
        };
        Some(builder.mul(value, wide.constant(self.factor as u64)))
    }

    fn constant(factor: i64) -> Stride {
        Stride { factor, times: None }
    }

    fn plus(self, other: Stride) -> Option<Stride> {
        match (self.factor, other.factor) {
            (0, _) => Some(other),
            (_, 0) => Some(self),
            (left, right) if self.times == other.times => {
                Some(Stride { factor: left.checked_add(right)?, ..self })
            }
            _ => None,
        }
    }

    fn scaled(self, by: i64) -> Option<Stride> {
        Some(Stride { factor: self.factor.checked_mul(by)?, ..self })
    }

    /// Multiplies by a loop-invariant value. `signed` gives the kind of the enclosing extension, if there is
    /// one.
    fn times(self, value: Value, signed: Option<bool>) -> Option<Stride> {
        match value.as_int() {
            Some(number) => self.scaled(number).filter(|_| number >= 0 || signed != Some(false)),
            None => self
                .times
                .is_none()
                .then_some(Stride { times: Some((value, signed == Some(true))), ..self }),
        }
    }
}

/// The stride of a value. Inside an extension no operation may wrap, and `signed` says which kind that is.
fn stride_of(induction: &Induction, value: Value, signed: Option<bool>) -> Option<Stride> {
    if induction.loop_.is_invariant(value) {
        return Some(Stride::constant(0));
    }
    let of = |index| stride_of(induction, value.operand(index), signed);
    let is_exact = |operation: Value| match signed {
        _ if operation.is(Opcode::OR) => true,
        Some(true) => operation.has_no_signed_wrap(),
        Some(false) => operation.has_no_unsigned_wrap(),
        None => true,
    };
    let within = |signed| stride_of(induction, value.operand(0), Some(signed));
    match value.opcode()? {
        _ if value.is_sum() && is_exact(value) => of(0)?.plus(of(1)?),
        Opcode::PHI if value.ty().is_pointer() => {
            Some(Stride::constant(induction.counter(value)?.step.as_int()?))
        }
        Opcode::PHI => {
            let next = value.incoming_from(induction.latch)?;
            let step = induction
                .counter(value)
                .filter(|_| signed.is_none() || next.is_sum() && is_exact(next))?
                .step;
            Stride::constant(1).times(step, signed)
        }
        Opcode::SHL if is_exact(value) => {
            of(0)?.scaled(2i64.checked_pow(value.operand(1).as_int()?.try_into().ok()?)?)
        }
        Opcode::MUL if is_exact(value) => {
            let fixed = (0..2).find(|&index| induction.loop_.is_invariant(value.operand(index)))?;
            of(1 - fixed)?.times(value.operand(fixed), signed)
        }
        // A right shift gives the row of a tile, whose index advances by whole rows.
        Opcode::LSHR => {
            let shift = value.operand(1).as_int().filter(|shift| (1..32).contains(shift))?;
            let whole = within(false)?.as_constant().filter(|step| step % (1 << shift) == 0)?;
            Some(Stride::constant(whole >> shift))
        }
        Opcode::SEXT if signed.is_none() => within(true),
        Opcode::ZEXT if signed.is_none() => {
            within(false).or_else(|| within(true).filter(|_| value.is_non_negative_zext()))
        }
        Opcode::GEP
            if value.operands().len() == 2 && value.operand(1).ty().int_bits() == Some(64) =>
        {
            of(0)?.plus(of(1)?.scaled(induction.module.size_of(value.stepped_type()) as i64)?)
        }
        _ => None,
    }
}
