//! Walks each block, and computes each result just before the first instruction that uses it.
//!
//! An input that is defined later is moved up if that is safe, so that a chain need not stop for it. What is computed
//! at each stop is decided in [`progress`](super::progress).

use std::collections::{HashMap, HashSet};

use super::chains::Addend;
use super::merge::Merged;
use super::progress::Progress;
use super::read::{Position, Reading, width};
use super::sums::{ColumnId, Term, Word};
use crate::analysis::loops;
use crate::llvm::{Block, Builder, Opcode, Value};
use crate::target::Target;

/// The longest sequence of dependent instructions that is moved up.
const HOISTING_DEPTH: usize = 4;

/// Each time this many more bits have been loaded or computed, the sums catch up with the source.
const BACKLOG_BITS: u32 = 1024;

pub(super) fn emit(function: Value, reading: &Reading, merged: &Merged, target: Target) {
    let zero = function.ty().context().int(32).zero();
    let mut schedule = Schedule {
        reading,
        merged,
        target,
        progress: Progress::of(reading, merged, zero.ty()),
        point: function.blocks()[0].terminator(),
        zero,
        results: reading.results.iter().map(|(value, words)| (*value, &words[..])).collect(),
        replacements: HashMap::new(),
        ahead: HashSet::new(),
    };
    let mut columns = HashMap::<_, Vec<_>>::new();
    for column in (0..merged.len()).filter(|&column| merged[column].is_some()) {
        columns.entry(reading.columns.all[column].block).or_default().push(column);
    }
    for block in loops::reverse_postorder(function) {
        schedule.walk(block, &columns.remove(&block).unwrap_or_default());
    }
}

pub(super) struct Schedule<'a> {
    pub(super) reading: &'a Reading,
    pub(super) merged: &'a Merged,
    pub(super) target: Target,
    pub(super) progress: Vec<Progress>,
    /// The instruction before which new ones go.
    pub(super) point: Value,
    pub(super) zero: Value,
    results: HashMap<Value, &'a [Word]>,
    /// The new value of each result that has been computed.
    replacements: HashMap<Value, Value>,
    /// The block's instructions from the insertion point on.
    ahead: HashSet<Value>,
}

impl Schedule<'_> {
    fn walk(&mut self, block: Block, columns: &[ColumnId]) {
        let instructions = &block.instructions()[block.phis().len()..];
        self.ahead = instructions.iter().copied().collect();
        let (mut position, mut backlog) = (Position::default(), 0);
        for &instruction in instructions {
            if !self.ahead.contains(&instruction) {
                continue;
            }
            self.point = instruction;
            if self.reading.stays(instruction) {
                if backlog >= BACKLOG_BITS {
                    self.catch_up(columns, position);
                    backlog = 0;
                }
                self.supply(instruction);
                backlog += width(instruction).unwrap_or(0);
            }
            position = self.reading.positions.get(&instruction).copied().unwrap_or(position);
            self.ahead.remove(&instruction);
        }
        // What is left is for phis and for other blocks.
        columns.iter().for_each(|&column| self.resolve(column));
        for &old in instructions {
            if self.results.contains_key(&old) {
                let new = self.value(old);
                for phi in old.users().into_iter().filter(|user| user.is(Opcode::PHI)) {
                    let places = (0..phi.operands().len()).filter(|&at| phi.operand(at) == old);
                    places.for_each(|at| phi.set_operand(at, new));
                }
            }
        }
    }

    /// Gives an instruction the new values of its operands.
    fn supply(&mut self, instruction: Value) {
        for (index, operand) in instruction.operands().into_iter().enumerate() {
            let value = self.value(operand);
            if value != operand {
                instruction.set_operand(index, value);
            }
        }
    }

    /// Makes a value available at the insertion point. It is either [at hand](Self::is_at_hand) or defined earlier.
    fn value(&mut self, value: Value) -> Value {
        if let Some(&words) = self.results.get(&value) {
            if !self.replacements.contains_key(&value) {
                let words = Vec::from_iter(words.iter().map(|&word| self.word(word).value));
                self.replacements.insert(value, self.join(&words, value));
            }
            return self.replacements[&value];
        }
        if self.ahead.remove(&value) {
            self.supply(value);
            value.move_before(self.point);
        }
        value
    }

    /// Builds an integer of the type of `result` from its digits.
    fn join(&self, digits: &[Value], result: Value) -> Value {
        let (builder, ty) = (Builder::before(self.point), result.ty());
        let placed =
            digits.iter().zip(0..).map(|(&digit, place)| match builder.resize(digit, ty) {
                digit if place == 0 => digit,
                digit => builder.binary(Opcode::SHL, digit, ty.constant(32 * place)),
            });
        placed.reduce(|low, high| builder.binary(Opcode::OR, low, high)).unwrap_or(ty.zero())
    }

    pub(super) fn word(&mut self, word: Word) -> Addend {
        let value = match word {
            Word::Constant(constant) => self.zero.ty().constant(constant.into()),
            Word::Input { index, digit } => {
                let mut input = self.value(self.reading.columns.inputs[index].0);
                let builder = Builder::before(self.point);
                if digit > 0 {
                    input = builder.binary(
                        Opcode::LSHR,
                        input,
                        input.ty().constant(32 * u64::from(digit)),
                    );
                }
                builder.resize(input, self.zero.ty())
            }
            Word::Digit(column) => {
                self.resolve(column);
                self.progress[column].digit.expect("the column has just been resolved")
            }
        };
        Addend::new(value, self.reading.columns.max(word))
    }

    /// Whether a value has been computed, or can be without resolving a column or reordering side effects.
    fn is_at_hand(&self, value: Value, depth: usize) -> bool {
        if let Some(words) = self.results.get(&value) {
            return self.replacements.contains_key(&value)
                || depth > 0 && words.iter().all(|&word| self.has_word(word, depth - 1));
        }
        let can_move = || {
            value.opcode().is_some_and(Opcode::is_total)
                || value.callee_name().is_some_and(|name| name.starts_with("llvm.fsh"))
        };
        // A result has only the digits that the instructions which stay have asked for.
        let has_operands = || {
            self.reading.stays(value)
                || value.operands().iter().all(|operand| !self.results.contains_key(operand))
        };
        !self.ahead.contains(&value)
            || depth > 0
                && value != self.point
                && can_move()
                && has_operands()
                && value.operands().into_iter().all(|operand| self.is_at_hand(operand, depth - 1))
    }

    /// Whether a term can be added now.
    pub(super) fn has_term(&self, term: Term) -> bool {
        let has = |word| self.has_word(word, HOISTING_DEPTH);
        match term {
            Term::Word(word) => has(word),
            Term::Product(product) => self.reading.columns.products[product].into_iter().all(has),
            Term::Carry(column) => self.progress[column].digit.is_some(),
        }
    }

    fn has_word(&self, word: Word, depth: usize) -> bool {
        match word {
            Word::Constant(_) => true,
            Word::Input { index, .. } => {
                self.is_at_hand(self.reading.columns.inputs[index].0, depth)
            }
            Word::Digit(column) => self.progress[column].digit.is_some(),
        }
    }
}
