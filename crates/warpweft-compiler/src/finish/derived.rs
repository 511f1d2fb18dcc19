//! Gives an entry the parameters that the runtime derives from each launch.
//!
//! A division by a value that is the same in all threads becomes a product with its reciprocal, which the host computes
//! once. With `m = (2^N - 1) / d`, the high half of `n * m` is the quotient or one less, so one comparison of the
//! remainder settles it. That takes five instructions for 32 bits, where ptxas's division takes about twenty.

use warpweft_image::{Derived, Operation, Step};

use super::STAGE;
use crate::Error;
use crate::analysis::checks::panicking_blocks;
use crate::analysis::launch::{Constants, is_division};
use crate::analysis::values::{intrinsic, register};
use crate::llvm::{Builder, Opcode, Predicate, Value};
use crate::model::{DeviceModule, Kernel, Plan};

/// The most derived parameters of an entry, which bounds the work of each launch.
const MAX_COUNT: usize = 8;

/// The most bytes of other parameters, beside which there is room for them on any GPU.
const MAX_OTHER_BYTES: u64 = 2048;

/// Adds to `all` the reciprocals that one form of a fast entry can use.
pub(super) fn add_reciprocals(all: &mut Vec<Derived>, kernel: &Kernel, device: &DeviceModule) {
    let pieces = kernel.spec.params.iter().flat_map(|param| &param.pieces);
    let has_room = pieces.map(|piece| piece.size + piece.align).sum::<u64>() <= MAX_OTHER_BYTES;
    let Some(entry) = device.module.get(&kernel.spec.symbol).filter(|_| has_room) else { return };
    for (_, reciprocal) in divisions(kernel, device, entry) {
        if all.len() < MAX_COUNT && !all.contains(&reciprocal) {
            all.push(reciprocal);
        }
    }
}

/// Appends each entry's derived parameters, and makes its code use them.
pub(super) fn pass(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    for (kernel, mut entry) in Vec::from_iter(plan.entries(device)) {
        let first = entry.params().len();
        for _ in &kernel.spec.derived {
            entry = module.append_param(entry, module.context().int(64));
        }
        let params =
            Vec::from_iter(kernel.spec.derived.iter().zip(entry.params().split_off(first)));
        if params.is_empty() {
            continue;
        }
        let param = |wanted: &Derived| {
            params.iter().find(|(own, _)| *own == wanted).map(|&(_, param)| param)
        };
        for (division, reciprocal) in divisions(kernel, device, entry) {
            param(&reciprocal).into_iter().for_each(|param| multiply(division, param));
        }
        for read in entry.instructions() {
            let axis =
                register(read).filter(|(name, _)| name == "nctaid").map(|(_, axis)| axis as u8);
            if let Some(blocks) = axis.and_then(|axis| param(&Derived::Blocks(axis))) {
                read.replace(Builder::before(read).resize(blocks, read.ty()));
            }
        }
        // A quotient and a remainder share their work.
        device.machine.run_on(entry, "early-cse").map_err(|why| Error::internal(STAGE, why))?;
    }
    Ok(())
}

/// The divisions whose divisors the runtime can compute, each with the reciprocal that it needs.
///
/// ptxas makes no product of a division by a bound value, so a template needs reciprocals too. It keeps the divisions
/// of one launch constant by another, which ptxas folds once both are bound.
fn divisions(kernel: &Kernel, device: &DeviceModule, entry: Value) -> Vec<(Value, Derived)> {
    let (constants, panicking) =
        (Constants::new(kernel, &device.module, entry), panicking_blocks(entry));
    let reciprocal = |division: Value| {
        let bits = division.ty().int_bits().filter(|bits| matches!(bits, 32 | 64))? as u8;
        constants.sources(division.operand(1))?;
        (device.bindings.is_empty() || constants.sources(division).is_none()).then_some(())?;
        let mut divisor = Vec::new();
        add_steps(&constants, &mut divisor, division.operand(1))?;
        Some((division, Derived::Reciprocal { divisor, bits, is_signed: is_signed(division) }))
    };
    let is_hot =
        |division: &Value| is_division(*division) && !panicking.contains(&division.block());
    entry.instructions().into_iter().filter(is_hot).filter_map(reciprocal).collect()
}

fn is_signed(division: Value) -> bool {
    matches!(division.opcode().and_then(Opcode::name), Some("sdiv" | "srem"))
}

/// Appends the steps that compute a value, and returns the index of the last. Only the value's own bits are right.
fn add_steps(constants: &Constants, steps: &mut Vec<Step>, value: Value) -> Option<u16> {
    let push = |steps: &mut Vec<Step>, step| {
        steps.push(step);
        (steps.len() <= Derived::MAX_STEPS).then(|| steps.len() as u16 - 1)
    };
    let width =
        |value: Value| value.ty().int_bits().filter(|&bits| bits <= 64).map(|bits| bits as u8);
    // An unsigned operation is the signed one on 64 bits, once the operands' spare bits are cleared.
    let unsigned = |steps: &mut Vec<Step>, value: Value| {
        let bits = width(value).filter(|&bits| bits < 64)?;
        let (number, mask) =
            (add_steps(constants, steps, value)?, push(steps, Step::Constant((1 << bits) - 1))?);
        push(steps, Step::Signed(Operation::And, number, mask, 64))
    };
    let bits = width(value)?;
    if let Some(leaf) =
        constants.input(value).or(value.as_int().map(|number| Step::Constant(number as u64)))
    {
        return push(steps, leaf);
    }
    let name = intrinsic(value).or_else(|| Some(value.opcode()?.name()?.into()))?;
    let (operation, is_unsigned) = match name.as_str() {
        // A frozen operation that has overflowed may have any value, not only the one that wraps.
        "freeze" if constants.input(value.operand(0)).is_none() => return None,
        "trunc" | "freeze" => return add_steps(constants, steps, value.operand(0)),
        "zext" => return unsigned(steps, value.operand(0)),
        "sext" => {
            let number = add_steps(constants, steps, value.operand(0))?;
            return push(
                steps,
                Step::Signed(Operation::Or, number, number, width(value.operand(0))?),
            );
        }
        "add" => (Operation::Add, false),
        "sub" => (Operation::Sub, false),
        "mul" => (Operation::Mul, false),
        "and" => (Operation::And, false),
        "or" => (Operation::Or, false),
        "xor" => (Operation::Xor, false),
        "shl" => (Operation::ShiftLeft, false),
        "ashr" => (Operation::ShiftRight, false),
        "smin" => (Operation::Min, false),
        "smax" => (Operation::Max, false),
        "lshr" => (Operation::ShiftRight, true),
        "udiv" => (Operation::Div, true),
        "umin" => (Operation::Min, true),
        "umax" => (Operation::Max, true),
        _ => return None,
    };
    let mut operand = |index| match is_unsigned {
        true => unsigned(steps, value.operand(index)),
        false => add_steps(constants, steps, value.operand(index)),
    };
    let (first, second) = (operand(0)?, operand(1)?);
    push(steps, Step::Signed(operation, first, second, if is_unsigned { 64 } else { bits }))
}

/// Replaces a division with a product by the reciprocal of its divisor's magnitude.
fn multiply(division: Value, reciprocal: Value) {
    let (builder, ty) = (Builder::before(division), division.ty());
    let bits = ty.int_bits().expect("it is an integer");
    let sign = |value| builder.binary(Opcode::ASHR, value, ty.constant(u64::from(bits) - 1));
    let with_sign = |value, sign| builder.sub(builder.binary(Opcode::XOR, value, sign), sign);
    let operands = [0, 1].map(|index| division.operand(index));
    let signs = is_signed(division).then(|| operands.map(sign));
    let [dividend, divisor] = [0, 1].map(|index| {
        signs.map_or(operands[index], |signs| with_sign(operands[index], signs[index]))
    });

    let wide = ty.context().int(2 * bits);
    let [left, right] =
        [dividend, builder.resize(reciprocal, ty)].map(|factor| builder.resize(factor, wide));
    let high = builder.binary(Opcode::LSHR, builder.mul(left, right), wide.constant(bits.into()));
    let estimate = builder.resize(high, ty);
    let rest = builder.sub(dividend, builder.mul(estimate, divisor));
    let is_exact = builder.compare(Predicate::BELOW, rest, divisor);
    let (magnitude, sign) = match division.opcode().and_then(Opcode::name) {
        Some("udiv" | "sdiv") => (
            builder.select(is_exact, estimate, builder.add(estimate, ty.constant(1))),
            signs.map(|[first, second]| builder.binary(Opcode::XOR, first, second)),
        ),
        _ => (
            builder.select(is_exact, rest, builder.sub(rest, divisor)),
            signs.map(|[first, _]| first),
        ),
    };
    division.replace(sign.map_or(magnitude, |sign| with_sign(magnitude, sign)));
}
