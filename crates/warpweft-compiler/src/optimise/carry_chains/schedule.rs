//! Computes each result just before the first instruction that uses it.
//!
//! Montgomery's reduction needs a low digit before the rest of the sum is known. So each time a digit is needed, all the
//! terms that are at hand are added, and the columns that still lack some keep their accumulators for later.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::{iter, mem};

use super::chains::{Addend, Adder, Pile};
use super::merge::Merged;
use super::read::Reading;
use super::sums::{ColumnId, Term, Word};
use crate::analysis::loops;
use crate::llvm::{Builder, Opcode, Value};
use crate::target::Target;

/// How long a sequence of instructions may be moved up, so that a chain need not stop for one of its terms.
const HOISTING_DEPTH: usize = 4;

pub(super) fn emit(function: Value, reading: &Reading, merged: &Merged, target: Target) {
    let mut schedule = Schedule::new(function, reading, merged, target);
    let mut blocks = HashMap::<_, Vec<_>>::new();
    for column in (0..merged.len()).filter(|&column| merged[column].is_some()) {
        blocks.entry(reading.columns.all[column].block).or_default().push(column);
    }
    for block in loops::reverse_postorder(function) {
        let instructions = &block.instructions()[block.phis().len()..];
        schedule.ahead = instructions.iter().copied().collect();
        for &instruction in instructions {
            schedule.point = instruction;
            if schedule.ahead.contains(&instruction) && reading.stays(instruction) {
                schedule.supply(instruction);
            }
            schedule.ahead.remove(&instruction);
        }
        // What is left is for phis and for other blocks.
        blocks.remove(&block).into_iter().flatten().for_each(|column| schedule.resolve(column));
        for &value in instructions {
            if schedule.results.contains_key(&value) {
                let new = schedule.value(value);
                for phi in value.users().into_iter().filter(|user| user.is(Opcode::PHI)) {
                    let places = phi.operands().into_iter().enumerate();
                    places.filter(|&(_, old)| old == value).for_each(|(at, _)| phi.set_operand(at, new));
                }
            }
        }
    }
}

/// A merged column's progress.
#[derive(Default)]
struct Progress {
    /// The column that takes its carry.
    next: Option<ColumnId>,
    /// The words and products that are not yet on the pile.
    waiting: Vec<(Term, i32)>,
    pile: Pile,
    digit: Option<Value>,
}

struct Schedule<'a> {
    reading: &'a Reading,
    merged: &'a Merged,
    target: Target,
    results: HashMap<Value, &'a [Word]>,
    /// The new value of each result that has been computed.
    replacements: HashMap<Value, Value>,
    progress: Vec<Progress>,
    /// The instruction before which new ones go.
    point: Value,
    /// The block's instructions from that one on.
    ahead: HashSet<Value>,
    zero: Value,
}

impl<'a> Schedule<'a> {
    fn new(function: Value, reading: &'a Reading, merged: &'a Merged, target: Target) -> Self {
        let word = function.ty().context().int(32);
        let mut progress = Vec::from_iter(merged.iter().map(|_| Progress::default()));
        // The part of each column's constant that goes to the next column.
        let mut excess = vec![0; merged.len()];
        for (column, sum) in merged.iter().enumerate() {
            let Some(sum) = sum else { continue };
            let mut constant = sum.constant;
            for &(term, times) in &sum.terms {
                match term {
                    Term::Carry(from) => {
                        progress[from].next = Some(column);
                        constant += excess[from];
                        continue;
                    }
                    // To subtract a word is to add its complement, and subtract the mask.
                    Term::Word(word) if times < 0 => {
                        constant += i128::from(times) * i128::from(mask(reading.columns.max(word)));
                    }
                    _ => {}
                }
                progress[column].waiting.push((term, times));
            }
            excess[column] = constant >> 32;
            if let low @ 1.. = constant as u32 {
                progress[column].pile.words.push(Addend::new(word.constant(low.into()), low));
            }
        }
        let results = reading.results.iter().map(|(value, words)| (*value, &words[..])).collect();
        let (point, zero) = (function.blocks()[0].terminator(), word.zero());
        let (replacements, ahead) = Default::default();
        Schedule { reading, merged, target, results, replacements, progress, point, ahead, zero }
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
        let placed = digits.iter().zip(0..).map(|(&digit, place)| match builder.resize(digit, ty) {
            digit if place == 0 => digit,
            digit => builder.binary(Opcode::SHL, digit, ty.constant(32 * place)),
        });
        placed.reduce(|low, high| builder.binary(Opcode::OR, low, high)).unwrap_or(ty.zero())
    }

    fn word(&mut self, word: Word) -> Addend {
        let value = match word {
            Word::Constant(constant) => self.zero.ty().constant(constant.into()),
            Word::Input { index, digit } => {
                let mut input = self.value(self.reading.columns.inputs[index].0);
                let builder = Builder::before(self.point);
                if digit > 0 {
                    input = builder.binary(Opcode::LSHR, input, input.ty().constant(32 * u64::from(digit)));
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
        !self.ahead.contains(&value)
            || depth > 0
                && value != self.point
                && can_move()
                && value.operands().into_iter().all(|operand| self.is_at_hand(operand, depth - 1))
    }

    fn has_word(&self, word: Word, depth: usize) -> bool {
        match word {
            Word::Constant(_) => true,
            Word::Input { index, .. } => self.is_at_hand(self.reading.columns.inputs[index].0, depth),
            Word::Digit(column) => self.progress[column].digit.is_some(),
        }
    }

    /// Computes a column's digit, after those of the columns that it depends on.
    fn resolve(&mut self, column: ColumnId) {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![column]);
        while let Some(column) = pending.pop() {
            if let Some(sum) = &self.merged[column]
                && self.progress[column].digit.is_none()
                && needed.insert(column)
            {
                pending.extend(self.reading.columns.operands(sum).chain(sum.carries()));
            }
        }
        for column in needed {
            if self.progress[column].digit.is_none() {
                self.resolve_from(column);
            }
        }
    }

    /// Computes the digit of a column whose terms are all at hand, and those of the next columns while theirs are too.
    fn resolve_from(&mut self, first: ColumnId) {
        let path = Vec::from_iter(iter::successors(Some(first), |&column| self.progress[column].next));
        path.iter().for_each(|&column| self.gather(column));
        let is_complete = |&(place, &column): &(usize, &ColumnId)| {
            let mut carries = self.merged[column].iter().flat_map(|sum| sum.carries());
            self.progress[column].waiting.is_empty()
                && carries.all(|from| self.progress[from].digit.is_some() || path[..place].last() == Some(&from))
        };
        let count = path.iter().enumerate().take_while(is_complete).count();
        assert!(count > 0, "a column's terms are defined before its users");
        let mut piles = Vec::from_iter(path.iter().map(|&column| mem::take(&mut self.progress[column].pile)));
        Adder::new(&Builder::before(self.point), self.target, self.zero, &mut piles).resolve(count);
        for (place, (column, pile)) in path.into_iter().zip(piles).enumerate() {
            let progress = &mut self.progress[column];
            progress.digit = (place < count).then(|| pile.words.first().map_or(self.zero, |word| word.value));
            progress.pile = pile;
        }
    }

    /// Moves a column's terms that are at hand onto its pile.
    fn gather(&mut self, column: ColumnId) {
        for (term, times) in mem::take(&mut self.progress[column].waiting) {
            let is_at_hand = |word| self.has_word(word, HOISTING_DEPTH);
            match term {
                Term::Word(word) if is_at_hand(word) => {
                    let mut addend = self.word(word);
                    if times < 0 {
                        let max = mask(self.reading.columns.max(word));
                        let (builder, mask) = (Builder::before(self.point), self.zero.ty().constant(max.into()));
                        addend = Addend::new(builder.binary(Opcode::XOR, addend.value, mask), max);
                    }
                    let copies = iter::repeat_n(addend, times.unsigned_abs() as usize);
                    self.progress[column].pile.words.extend(copies);
                }
                Term::Product(product) if self.reading.columns.products[product].into_iter().all(is_at_hand) => {
                    let factors = self.reading.columns.products[product].map(|word| self.word(word));
                    self.progress[column].pile.products.push(factors);
                }
                _ => self.progress[column].waiting.push((term, times)),
            }
        }
    }
}

/// The bits that are flipped to complement a word. A flag stays one bit, so that it can enter a chain as its carry.
fn mask(max: u32) -> u32 {
    if max <= 1 { 1 } else { u32::MAX }
}
