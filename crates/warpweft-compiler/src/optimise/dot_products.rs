//! Turns four products of bytes in a sum into one `dp4a`, where the factors are the bytes of two words.
//!
//! Quantised models spend their time on such sums. The instruction wraps as the sum does, so the result is the same.

use super::Passes;
use crate::Error;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::target::Target;

/// The most terms of one sum that are searched, since the search is quadratic.
const MAX_TERMS: usize = 512;

/// A factor that is one byte of something, extended to 32 bits.
#[derive(Clone, Copy)]
struct Byte {
    value: Value,
    is_signed: bool,
    /// The integer or vector that has the byte, or the base of the address that it was loaded from.
    origin: Value,
    offset: i64,
    /// Whether it can be the first byte of a word that takes no work to put together.
    is_first: bool,
}

impl Byte {
    fn precedes(&self, other: &Byte, distance: i64) -> bool {
        (self.origin, self.offset.wrapping_add(distance), self.is_signed)
            == (other.origin, other.offset, other.is_signed)
    }
}

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let is_root = |sum: &Value| {
        is_sum(*sum) && !matches!(sum.users()[..], [user] if is_part(*sum, user) && is_sum(user))
    };
    let roots = Vec::from_iter(passes.function.instructions().into_iter().filter(is_root));
    match roots.into_iter().filter_map(|root| combine(passes, root)).count() {
        0 => Ok(()),
        _ => passes.run("dce"),
    }
}

fn is_sum(value: Value) -> bool {
    value.is_instruction() && value.is(Opcode::ADD) && value.ty().int_bits() == Some(32)
}

/// Whether an instruction has one use, and is in the same block as a sum.
fn is_part(value: Value, sum: Value) -> bool {
    let uses = || value.users().into_iter().flat_map(Value::operands).filter(|&own| own == value);
    value.is_instruction() && value.block() == sum.block() && uses().count() == 1
}

/// Replaces a sum, if four of its terms make a dot product.
fn combine(passes: &Passes, root: Value) -> Option<()> {
    let (mut pending, mut products, mut others) = (root.operands(), Vec::new(), Vec::new());
    while let Some(term) = pending.pop() {
        let factors = || {
            (is_part(term, root) && term.is(Opcode::MUL)).then_some(())?;
            let [a, b] = [0, 1].map(|index| byte(passes.module(), term.operand(index)));
            Some([a?, b?]).filter(|_| products.len() < MAX_TERMS)
        };
        match factors() {
            Some(factors) => products.push((term, factors)),
            None if is_sum(term) && is_part(term, root) => pending.extend(term.operands()),
            None => others.push(term),
        }
    }
    // The terms were found from the last to the first.
    products.reverse();
    let groups = Vec::from_iter(std::iter::from_fn(|| take_group(&mut products)));
    (!groups.is_empty()).then_some(())?;

    let builder = Builder::before(root);
    let others = others.into_iter().rev().chain(products.into_iter().map(|(term, _)| term));
    let rest = others.reduce(|sum, term| builder.add(sum, term)).unwrap_or(root.ty().zero());
    let add = |sum, group| dot(passes.device.target, &builder, group, sum);
    root.replace(groups.into_iter().fold(rest, add));
    Some(())
}

/// Removes four products whose factors are the bytes of two words, and returns those words.
fn take_group(products: &mut Vec<(Value, [Byte; 2])>) -> Option<[[Byte; 4]; 2]> {
    let starting_with = |&(_, [a, b]): &(Value, [Byte; 2])| {
        (a.is_first && b.is_first).then_some(())?;
        let at = |lane: i64| {
            let both_ways =
                products.iter().flat_map(|&(term, [x, y])| [(term, x, y), (term, y, x)]);
            both_ways.into_iter().find(|(_, x, y)| a.precedes(x, lane) && b.precedes(y, lane))
        };
        Some([at(0)?, at(1)?, at(2)?, at(3)?])
    };
    let group = products.iter().find_map(starting_with)?;
    products.retain(|(term, _)| group.iter().all(|(taken, ..)| taken != term));
    Some([group.map(|lane| lane.1), group.map(|lane| lane.2)])
}

fn byte(module: &Module, value: Value) -> Option<Byte> {
    let by = |number| value.operand(1).as_int() == Some(number);
    let (mut offset, is_signed) = match value.opcode().filter(|_| value.is_instruction())? {
        opcode @ (Opcode::SEXT | Opcode::ZEXT) if value.operand(0).ty().int_bits() == Some(8) => {
            (0, opcode == Opcode::SEXT)
        }
        opcode @ (Opcode::ASHR | Opcode::LSHR) if by(24) => (3, opcode == Opcode::ASHR),
        Opcode::AND if by(255) => (0, false),
        _ => return None,
    };
    let mut origin = value.operand(0);
    while let Some(moved) = source_offset(origin, offset) {
        (origin, offset) = (origin.operand(0), moved);
    }
    let mut is_first = offset % 4 == 0;
    if origin.is(Opcode::LOAD) && origin.ty().bits()? < 32 {
        is_first &= origin.alignment() >= 4;
        let (base, start) = module.strip_offset(origin.operand(0));
        (origin, offset) = (base, start.wrapping_add(offset));
    }
    Some(Byte { value, is_signed, origin, offset, is_first })
}

/// Where a byte of an instruction's result lies in its first operand, if the instruction only moves it.
fn source_offset(value: Value, offset: i64) -> Option<i64> {
    let opcode = value.opcode().filter(|_| value.is_instruction())?;
    let size = |value: Value| {
        value.ty().bits().filter(|bits| bits % 8 == 0).map(|bits| i64::from(bits / 8))
    };
    let shift = || value.operand(1).as_int().filter(|bits| bits % 8 == 0).map(|bits| bits / 8);
    let moved = match opcode {
        Opcode::TRUNC | Opcode::ZEXT | Opcode::SEXT if !value.ty().is_vector() => offset,
        Opcode::LSHR | Opcode::ASHR => offset + shift()?,
        Opcode::SHL => offset - shift()?,
        _ if opcode.name() == Some("extractelement") => {
            return Some(offset + value.operand(1).as_int()? * size(value)?);
        }
        _ => return None,
    };
    (0..size(value.operand(0))?).contains(&moved).then_some(moved)
}

/// Adds the dot product of two words to `sum`. The replay device unpacks the words again.
fn dot(target: Target, builder: &Builder, words: [[Byte; 4]; 2], sum: Value) -> Value {
    let ty = sum.ty();
    let [a, b] = words.map(|bytes| pack(builder, bytes));
    if target != Target::Replay {
        let [x, y] = words.map(|bytes| if bytes[0].is_signed { 's' } else { 'u' });
        let ptx = format!("dp4a.{x}32.{y}32 $0, $1, $2, $3;");
        return builder.pure_ptx(ty, &ptx, "=r,r,r,r", &[a, b, sum]);
    }
    (0..4).fold(sum, |sum, lane| {
        let [x, y] = [(a, words[0]), (b, words[1])].map(|(word, bytes)| {
            let top = builder.binary(Opcode::SHL, word, ty.constant(24 - 8 * lane));
            let shift = if bytes[0].is_signed { Opcode::ASHR } else { Opcode::LSHR };
            builder.binary(shift, top, ty.constant(24))
        });
        builder.add(sum, builder.mul(x, y))
    })
}

fn pack(builder: &Builder, bytes: [Byte; 4]) -> Value {
    let Byte { value, origin, offset, .. } = bytes[0];
    let (word, context) = (value.ty(), value.ty().context());
    match origin.ty().bits().filter(|_| !origin.ty().is_pointer()) {
        Some(bits) if bits % 32 == 0 => {
            let words = builder.cast(Opcode::BIT_CAST, origin, word.vector(bits / 32));
            builder.field(words, offset as u64 / 4)
        }
        // The back end makes one load of these.
        _ => {
            let lanes = bytes.map(|byte| builder.resize(byte.value, context.int(8)));
            let vector = builder.aggregate(context.int(8).vector(4), &lanes);
            builder.cast(Opcode::BIT_CAST, vector, word)
        }
    }
}
