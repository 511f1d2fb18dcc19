//! Keeps LLVM from widening the arithmetic of an index that is narrower than an address.
//!
//! `p[extend(x + 1)]` is the neighbour of `p[extend(x)]` only if the sum does not wrap. These passes of
//! LLVM 22 assume that without proof:
//!
//! - The pass that moves constant offsets out of indices does so for every signed index that is
//!   `inbounds` (llvm-project#183402), and for a sum that was truncated (llvm-project#221381).
//! - Straight-line strength reduction does so for any two signed indices. Warpweft turns it off, but
//!   whoever compiles exported IR does not.
//! - The load and store vectoriser trusts the flags of one sum for another that lacks them. It also
//!   works out the bytes between two indices in their own width (llvm-project#223500).
//!
//! Each such index is hidden before it is extended. The others keep their constant offsets, which PTX
//! adds for nothing, and their combined accesses.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Code;
use crate::Error;
use crate::analysis::graph;
use crate::faults::lanes::lane_bits;
use crate::llvm::{Builder, Module, Opcode, Value};

/// How many operations deep an index is followed.
const DEPTH: u32 = 6;

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    for function in code.module.definitions() {
        truncated_sums(function).into_iter().for_each(|trunc| code.hide_result(trunc));
        let (indices, mut hidden) = (indices(code.module, function), Vec::new());
        if code.is_optimised {
            hidden.extend(misleading_signed(&indices).chain(misleading_neighbours(&indices)));
        } else {
            hidden.extend(indices.iter().map(|index| index.operand));
            let extensions = function.instructions().into_iter().filter(|&cast| is_extension(cast));
            hidden.extend(extensions.map(|extension| (extension, 0)));
        }
        distinct(hidden).for_each(|(user, operand)| code.hide_operand(user, operand));
    }
    Ok(())
}

/// Protects a run of the vectoriser in the optimise stage, where a `freeze` is enough to stop it.
pub(crate) fn prepare_for_vectoriser(module: &Module, function: Value) {
    for (user, operand) in distinct(misleading_neighbours(&indices(module, function))) {
        user.set_operand(operand, Builder::before(user).freeze(user.operand(operand)));
    }
}

/// An instruction, and the position of one of its operands.
type Operand = (Value, usize);

fn distinct(operands: Vec<Operand>) -> impl Iterator<Item = Operand> {
    let mut seen = HashSet::new();
    operands.into_iter().filter(move |&operand| seen.insert(operand))
}

/// A narrow number that a `getelementptr` uses as an index.
struct Index {
    /// The operand at which the index is extended: that of a cast, or of the `getelementptr` itself.
    operand: Operand,
    bits: u32,
    /// The size of the elements that it counts.
    stride: u64,
    /// Whether the address's flags say that the index is not negative, as for a Rust slice.
    is_forward: bool,
    sum: Sum,
}

fn indices(module: &Module, function: Value) -> Vec<Index> {
    let (mut indices, mut numbering) = (Vec::new(), Numbering::new());
    for gep in function.instructions().into_iter().filter(|gep| gep.is(Opcode::GEP)) {
        let mut element = gep.stepped_type();
        for (position, index) in gep.operands().into_iter().enumerate().skip(1) {
            if position > 1 {
                let field = index.as_int().or_else(|| index.constant_element(0)?.as_int());
                element = element.element(field.unwrap_or(0) as u64);
            }
            let operand = if is_extension(index) { (index, 0) } else { (gep, position) };
            let (narrow, is_signed) = (operand.0.operand(operand.1), !index.is(Opcode::ZEXT));
            if let Some(bits @ 2..64) = narrow.ty().int_bits().filter(|_| !narrow.is_constant()) {
                let (stride, is_forward) = (module.size_of(element), gep.only_steps_forward());
                let sum = Sum::of(narrow, is_signed, &mut numbering);
                indices.push(Index { operand, bits, stride, is_forward, sum });
            }
        }
    }
    indices
}

fn is_extension(value: Value) -> bool {
    (value.is(Opcode::SEXT) || value.is(Opcode::ZEXT))
        && (2..64).contains(&lane_bits(value.operand(0).ty()))
}

/// The signed indices that may wrap, or whose distance from another may. Rust's 32-bit indices are left
/// alone, since one that wrapped would be negative, and fail its bounds check.
fn misleading_signed(indices: &[Index]) -> impl Iterator<Item = Operand> {
    let short = indices.iter().filter(|index| index.sum.is_signed && index.bits < 32).count();
    let misleads = move |index: &&Index| match index.bits {
        ..32 => index.sum.may_wrap || short > 1,
        _ => index.sum.may_wrap && !index.is_forward,
    };
    indices.iter().filter(|index| index.sum.is_signed).filter(misleads).map(|index| index.operand)
}

/// The indices whose distance from another the vectoriser may get wrong.
fn misleading_neighbours(indices: &[Index]) -> Vec<Operand> {
    let mut families: HashMap<_, Vec<&Index>> = HashMap::new();
    let family = |index: &Index| (index.sum.is_signed, index.sum.terms.clone());
    indices.iter().for_each(|index| families.entry(family(index)).or_default().push(index));
    let misleads = |index: &&Index| {
        families[&family(index)].iter().any(|other| {
            let distance = index.sum.constant.abs_diff(other.sum.constant);
            let is_far = distance.saturating_mul(index.stride.into()) >= 1 << (index.bits - 1);
            distance != 0 && (is_far || index.sum.may_wrap && other.sum.is_trusted)
        })
    };
    indices.iter().filter(misleads).map(|index| index.operand).collect()
}

/// The truncations of a sum with a constant, where an index extends them again.
fn truncated_sums(function: Value) -> Vec<Value> {
    // The pass follows an index through these operations.
    let terms = |value: Value| {
        let is_followed = value.is_sum() || value.is(Opcode::SUB) || value.is(Opcode::TRUNC);
        if is_followed || is_extension(value) { value.operands() } else { Vec::new() }
    };
    let geps = function.instructions().into_iter().filter(|gep| gep.is(Opcode::GEP));
    let indices: Vec<_> = geps.flat_map(|gep| gep.operands().split_off(1)).collect();
    let has_constant = |value| graph::closure(&[value], terms).into_iter().any(Value::is_constant);
    let mut found = graph::closure(&indices, terms);
    found.retain(|&value| value.is(Opcode::TRUNC) && lane_bits(value.ty()) < 64);
    found.retain(|&trunc| trunc.is_instruction() && has_constant(trunc));
    found
}

/// A number for each value of a function that is a term of some sum.
type Numbering = HashMap<Value, usize>;

/// An index as a constant plus multiples of other values.
#[derive(Default)]
struct Sum {
    /// The factor of each value, by the value's number.
    terms: BTreeMap<usize, i128>,
    constant: i128,
    is_signed: bool,
    /// Whether some step lacks the flag that says that it does not wrap.
    may_wrap: bool,
    /// Whether the last step is an addition that has that flag.
    is_trusted: bool,
}

impl Sum {
    fn of(value: Value, is_signed: bool, numbering: &mut Numbering) -> Sum {
        let is_trusted = value.is(Opcode::ADD) && is_exact(value, is_signed);
        let mut sum = Sum { is_signed, is_trusted, ..Sum::default() };
        sum.add(value, 1, DEPTH, numbering);
        let bits = lane_bits(value.ty());
        let mask = (1 << bits) - 1;
        sum.terms.values_mut().for_each(|factor| *factor &= mask);
        sum.constant &= mask;
        // Only an exact unsigned sum can have a constant in the upper half of the range.
        if (is_signed || sum.may_wrap) && sum.constant > mask / 2 {
            sum.constant -= mask + 1;
        }
        sum
    }

    /// Adds `value` times `factor`.
    fn add(&mut self, value: Value, factor: i128, depth: u32, numbering: &mut Numbering) {
        if let Some(number) = value.as_int() {
            self.constant = self.constant.wrapping_add(factor.wrapping_mul(number.into()));
        } else if let Some(scales) = linear_factors(value).filter(|_| depth > 0) {
            self.may_wrap |= !is_exact(value, self.is_signed);
            for (operand, scale) in value.operands().into_iter().zip(scales) {
                self.add(operand, factor.wrapping_mul(scale), depth - 1, numbering);
            }
        } else {
            let next = numbering.len();
            let total = self.terms.entry(*numbering.entry(value).or_insert(next)).or_default();
            *total = total.wrapping_add(factor);
        }
    }
}

/// Returns the coefficient of each operand, if the operation is linear in its operands.
fn linear_factors(value: Value) -> Option<Vec<i128>> {
    let constant = || value.operand(1).as_int().map(i128::from);
    match value.opcode()? {
        _ if value.is_sum() => Some(vec![1, 1]),
        Opcode::SUB => Some(vec![1, -1]),
        Opcode::MUL => Some(vec![constant()?, 0]),
        Opcode::SHL => Some(vec![1 << (constant()? & 63), 0]),
        Opcode::XOR if constant()? == -1 => Some(vec![-1, 1]),
        Opcode::XOR if constant()? == -1 << (lane_bits(value.ty()) - 1) => Some(vec![1, 1]),
        Opcode::FREEZE => Some(vec![1]),
        _ => None,
    }
}

/// Whether a linear operation gives the same result if its operands are extended first.
fn is_exact(value: Value, is_signed: bool) -> bool {
    match value.opcode() {
        Some(Opcode::OR | Opcode::FREEZE) => true,
        Some(Opcode::XOR) => false,
        _ if is_signed => value.has_no_signed_wrap(),
        _ => value.has_no_unsigned_wrap(),
    }
}
