//! Finds the accesses of a loop that can become wide ones once it is unrolled, and when they are aligned.
//!
//! If the lanes of a warp disagreed on that, the warp would run both the wide loop and the plain one. So
//! the test is made of numbers that all threads share: for `row * width + k` it asks about `width`.

use super::stride::Stride;
use super::unroll::{is_plain_global, sources};
use super::widen::WIDEST;
use crate::analysis::induction::Induction;
use crate::llvm::{Builder, Opcode, Predicate, Value};

/// An access that every iteration makes, at the address just after the previous iteration's.
pub(super) struct Stream {
    pub(super) access: Value,
    pub(super) size: u64,
    /// How many bytes one wide access will cover.
    pub(super) width: u64,
    /// The terms, each a factor and a value, whose multiples add up to the first address.
    parts: Vec<(u64, Value)>,
}

/// The streams of a loop that will be unrolled `count` times.
pub(super) fn find(induction: &Induction, count: u64) -> Vec<Stream> {
    let Induction { module, loop_, latch, .. } = *induction;
    let stream = |access: Value| {
        let address = access.operand(access.address_operand()?);
        let size =
            module.size_of(if access.is(Opcode::LOAD) { access } else { access.operand(0) }.ty());
        let width = WIDEST.min(size * count);
        let is_narrow = size.is_power_of_two() && size < width && access.alignment() < width;
        (is_narrow && Stride::of_access(induction, access)?.as_constant()? == size as i64)
            .then_some(())?;
        let mut parts = Vec::new();
        Parts { induction, width, found: &mut parts }.add(address, 1)?;
        Some(Stream { access, size, width, parts })
    };
    let always = loop_.instructions().filter(|access| loop_.dominates(access.block(), latch));
    always.filter(|&access| is_plain_global(access)).filter_map(stream).collect()
}

impl Stream {
    /// A condition under which its first address is aligned in every thread.
    pub(super) fn is_aligned(&self, builder: &Builder) -> Value {
        let word = self.access.ty().context().int(32);
        let low = |&(factor, value): &(u64, Value)| {
            builder.mul(builder.resize(builder.number(value), word), word.constant(factor))
        };
        let all = self
            .parts
            .iter()
            .map(low)
            .fold(word.zero(), |all, low| builder.binary(Opcode::OR, all, low));
        builder.compare(
            Predicate::EQUAL,
            builder.binary(Opcode::AND, builder.freeze(all), word.constant(self.width - 1)),
            word.zero(),
        )
    }
}

/// Collects the uniform numbers that decide the low bits of an address.
struct Parts<'a> {
    induction: &'a Induction<'a>,
    width: u64,
    found: &'a mut Vec<(u64, Value)>,
}

impl Parts<'_> {
    /// Collects the terms of `value * factor`. It fails if threads may disagree on that product's low bits.
    fn add(&mut self, value: Value, factor: u64) -> Option<()> {
        let Induction { module, loop_, .. } = *self.induction;
        let factor = factor % self.width;
        let is_shared = |value: Value| loop_.is_invariant(value) && is_uniform(value);
        if let Some(number) = value.as_int().or((factor == 0).then_some(0)) {
            return (number as u64).wrapping_mul(factor).is_multiple_of(self.width).then_some(());
        } else if is_shared(value) {
            self.found.push((factor, value));
            return Some(());
        }
        let operand = |index| value.operand(index);
        match value.opcode()? {
            Opcode::ADD | Opcode::SUB | Opcode::OR if value.is_sum() || value.is(Opcode::SUB) => {
                self.add(operand(0), factor).and_then(|()| self.add(operand(1), factor))
            }
            Opcode::PHI => self.add(self.induction.counter(value)?.start, factor),
            Opcode::SHL => {
                self.add(operand(0), factor.checked_shl(operand(1).as_int()?.try_into().ok()?)?)
            }
            Opcode::MUL => match operand(1).as_int() {
                Some(number) => self.add(operand(0), factor.wrapping_mul(number as u64)),
                None => self
                    .add(value.operands().into_iter().find(|&operand| is_shared(operand))?, factor),
            },
            Opcode::ZEXT | Opcode::SEXT | Opcode::TRUNC
                if operand(0).ty().int_bits()?.min(value.ty().int_bits()?) >= 8 =>
            {
                self.add(operand(0), factor)
            }
            Opcode::GEP if value.operands().len() == 2 => {
                self.add(operand(0), factor)?;
                self.add(operand(1), factor * (module.size_of(value.stepped_type()) % self.width))
            }
            _ => None,
        }
    }
}

/// Whether all the threads of a block are likely to have the same value.
fn is_uniform(value: Value) -> bool {
    let varies = |source: Value| {
        source.callee_name().is_some_and(|name| {
            !name.starts_with("llvm.")
                || name.starts_with("llvm.nvvm.")
                    && !name.contains("ntid.")
                    && !name.contains("ctaid.")
        })
    };
    !sources(value).into_iter().any(varies)
}
