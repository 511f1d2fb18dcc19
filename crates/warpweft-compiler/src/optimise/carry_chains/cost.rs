//! Decides which sums are worth rewriting.
//!
//! Inline PTX hides a value from LLVM and ptxas, which already do well on an index, a hash or a lone product. So each set
//! of connected columns must hold a number of more than 64 bits, and save a good share of its instructions. The
//! multiplications are the same either way, and are not counted.

use std::collections::HashSet;

use super::merge::Merged;
use super::read::{Reading, width};
use super::sums::{ColumnId, Sum};
use crate::llvm::{Opcode, Value};

/// The fewest instructions that a rewrite must save. It must also save a quarter of them.
const LEAST_SAVING: usize = 4;

#[derive(Default)]
pub(super) struct Verdict {
    /// How many sets of connected columns are worth rewriting.
    pub(super) sums: usize,
    /// The estimated number of instructions that this saves.
    pub(super) saving: usize,
    /// The instructions of the other sets.
    pub(super) left_alone: HashSet<Value>,
}

pub(super) fn judge(reading: &Reading, merged: &Merged) -> Verdict {
    let sets = connected(reading, merged);
    let (mut before, mut after) = (vec![0; sets.len()], vec![0; sets.len()]);
    for (instruction, columns) in &reading.work {
        before[sets[columns[0]]] += cost_as_written(*instruction);
    }
    for (column, sum) in merged.iter().enumerate() {
        after[sets[column]] += sum.as_ref().map_or(0, |sum| cost_in_chains(sum, merged));
    }
    let is_wide = has_wide_number(merged, &sets);
    let saving = |set: usize| {
        let saving = before[set].saturating_sub(after[set]);
        (is_wide[set] && saving >= LEAST_SAVING && 4 * saving >= before[set]).then_some(saving)
    };
    let savings = Vec::from_iter((0..sets.len()).filter_map(saving));
    let rest = reading.work.iter().filter(|(_, columns)| saving(sets[columns[0]]).is_none());
    Verdict {
        sums: savings.len(),
        saving: savings.iter().sum(),
        left_alone: rest.map(|&(instruction, _)| instruction).collect(),
    }
}

/// Names each column's set by one of its members. A digit that has to be computed does not connect its users to it.
fn connected(reading: &Reading, merged: &Merged) -> Vec<ColumnId> {
    fn find(parents: &mut [ColumnId], mut column: ColumnId) -> ColumnId {
        while parents[column] != column {
            parents[column] = parents[parents[column]];
            column = parents[column];
        }
        column
    }

    let mut parents = Vec::from_iter(0..merged.len());
    let mut join = |a, b| {
        let (a, b) = (find(&mut parents, a), find(&mut parents, b));
        parents[a] = b;
    };
    for (_, columns) in &reading.work {
        columns.iter().for_each(|&column| join(column, columns[0]));
    }
    for (id, column) in reading.columns.all.iter().enumerate() {
        let absorbed = column.sum.digits().filter(|&digit| merged[digit].is_none());
        absorbed.chain(column.sum.carries()).for_each(|other| join(other, id));
    }
    (0..merged.len()).map(|column| find(&mut parents, column)).collect()
}

/// Whether each set has a number of more than two digits. A last carry is no digit, unless it is a product's high word.
fn has_wide_number(merged: &Merged, sets: &[ColumnId]) -> Vec<bool> {
    let (mut digits, mut is_wide) = (vec![0; merged.len()], vec![false; merged.len()]);
    for (column, sum) in merged.iter().enumerate() {
        let Some(sum) = sum else { continue };
        let is_digit = sum.terms.len() > sum.carries().count() || has_high_words(sum, merged);
        digits[column] =
            sum.carries().map(|below| digits[below]).max().unwrap_or(0) + usize::from(is_digit);
        is_wide[sets[column]] |= digits[column] > 2;
    }
    is_wide
}

fn has_products(sum: &Sum) -> bool {
    sum.products().next().is_some()
}

fn has_high_words(sum: &Sum, merged: &Merged) -> bool {
    sum.carries().any(|below| merged[below].as_ref().is_some_and(has_products))
}

/// The instructions other than multiplications that ptxas makes of an operation.
fn cost_as_written(instruction: Value) -> usize {
    let digits = |value| width(value).map_or(0, |bits| bits.div_ceil(32) as usize);
    let adds_product = || instruction.operands().iter().any(|operand| operand.is(Opcode::MUL));
    let is_extended =
        || instruction.users().iter().any(|user| user.is(Opcode::ZEXT) || user.is(Opcode::SEXT));
    match instruction.opcode() {
        Some(Opcode::MUL) if digits(instruction) > 2 => 3,
        Some(Opcode::ADD) if digits(instruction) <= 2 && adds_product() => 0,
        Some(Opcode::ADD | Opcode::SUB) => digits(instruction),
        Some(Opcode::ICMP) => digits(instruction.operand(0)) + usize::from(is_extended()),
        Some(Opcode::EXTRACT_VALUE) => digits(instruction),
        Some(Opcode::OR | Opcode::AND | Opcode::SELECT | Opcode::ASHR) => 1,
        _ => 0,
    }
}

/// The additions that a merged column takes.
fn cost_in_chains(sum: &Sum, merged: &Merged) -> usize {
    let below = || sum.carries().filter_map(|column| merged[column].as_ref());
    // Each chain that comes from below passes through, and a second column's carry must first be put in a register.
    let passing = below().map(|below| additions(below, merged).max(1)).max().unwrap_or(0);
    additions(sum, merged).max(passing) + 2 * below().count().saturating_sub(1)
}

/// How many chains of additions it takes to leave one word in a column.
fn additions(sum: &Sum, merged: &Merged) -> usize {
    // Products leave one accumulator in their own column and one in the next. Each takes in one word for nothing.
    let accumulators = usize::from(has_products(sum)) + usize::from(has_high_words(sum, merged));
    let terms = sum.terms.len() - sum.products().count() - sum.carries().count();
    terms.max(accumulators).saturating_sub(1)
}
