//! Decides which terms to add when a digit is needed.
//!
//! Montgomery's reduction needs a low digit before the rest of the sum is known. So the terms that are at hand are added,
//! and the columns that still lack some keep their accumulators for later. Adding many terms at once makes for long
//! chains. But a term takes registers if it is added much earlier or much later than in the source.

use std::collections::{BTreeSet, HashSet};
use std::{iter, mem};

use super::chains::{Addend, Adder, Pile};
use super::merge::Merged;
use super::read::{Position, Reading};
use super::schedule::Schedule;
use super::sums::{ColumnId, Sum, Term};
use crate::llvm::{Builder, Opcode, Type, Value};

/// The most products that are added before they are needed.
const EARLY_PRODUCTS: usize = 64;

/// The most terms that one column leaves waiting when the sums catch up with the source.
const LATE_TERMS: usize = 8;

/// The state of a merged column.
#[derive(Default)]
pub(super) struct Progress {
    /// The column that takes its carry.
    next: Option<ColumnId>,
    /// The words and products that are not yet on the pile.
    waiting: Vec<(Term, i32)>,
    pile: Pile,
    pub(super) digit: Option<Value>,
}

impl Progress {
    /// Links the columns, and gives each a constant that fits a word.
    pub(super) fn of(reading: &Reading, merged: &Merged, word: Type) -> Vec<Progress> {
        let mut progress = Vec::from_iter(merged.iter().map(|_| Progress::default()));
        // The part of each column's constant that goes to the next column.
        let mut excess = vec![0; merged.len()];
        for (column, sum) in merged.iter().enumerate() {
            let Some(sum) = sum else { continue };
            let mut constant = sum.constant;
            for &(term, times) in &sum.terms {
                if let Term::Carry(from) = term {
                    progress[from].next = Some(column);
                    constant += excess[from];
                    continue;
                }
                // To subtract a word is to add its complement, and subtract the mask.
                if let (Term::Word(word), ..0) = (term, times) {
                    constant += i128::from(times) * i128::from(mask(reading.columns.max(word)));
                }
                progress[column].waiting.push((term, times));
            }
            excess[column] = constant >> 32;
            if let low @ 1.. = constant as u32 {
                progress[column].pile.words.push(Addend::new(word.constant(low.into()), low));
            }
        }
        progress
    }
}

impl Schedule<'_> {
    /// Computes a column's digit, after those of the columns that it depends on.
    pub(super) fn resolve(&mut self, column: ColumnId) {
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
                let (path, complete) = self.path(column);
                assert!(complete > 0, "a column's terms are defined before its users");
                self.advance(&path, complete, self.products_to_add(&path, complete));
            }
        }
    }

    /// Works on the sums that the source has finished by this position, and on those that have many terms waiting.
    pub(super) fn catch_up(&mut self, columns: &[ColumnId], position: Position) {
        let mut seen = HashSet::new();
        for &column in columns {
            if self.progress[column].digit.is_some() || seen.contains(&column) {
                continue;
            }
            let (path, complete) = self.path(column);
            seen.extend(path.iter().copied());
            let is_late = |&column: &ColumnId| {
                let waiting = self.progress[column].waiting.iter();
                waiting.filter(|&&(term, _)| self.is_due(term, position.products)).count()
                    > LATE_TERMS
            };
            if complete == path.len() && column < position.columns {
                self.advance(&path, complete, usize::MAX);
            } else if path.iter().any(is_late) {
                self.advance(&path, 0, position.products);
            }
        }
    }

    /// A column and those that its carry goes on to, with how many of the first have all their terms at hand.
    fn path(&self, first: ColumnId) -> (Vec<ColumnId>, usize) {
        let path =
            Vec::from_iter(iter::successors(Some(first), |&column| self.progress[column].next));
        let is_complete = |&(place, &column): &(usize, &ColumnId)| {
            let mut carries = self.merged[column].iter().flat_map(Sum::carries);
            self.progress[column].waiting.iter().all(|&(term, _)| self.has_term(term))
                && carries.all(|from| {
                    self.has_term(Term::Carry(from)) || path[..place].last() == Some(&from)
                })
        };
        let complete = path.iter().enumerate().take_while(is_complete).count();
        (path, complete)
    }

    /// How many of the function's products to have added, once the first columns of a path are resolved.
    fn products_to_add(&self, path: &[ColumnId], complete: usize) -> usize {
        let waiting = path.iter().flat_map(|&column| &self.progress[column].waiting);
        let products =
            waiting.filter(|&&(term, _)| matches!(term, Term::Product(_)) && self.has_term(term));
        if products.count() <= EARLY_PRODUCTS {
            return usize::MAX;
        }
        let sums = path[..complete].iter().flat_map(|&column| &self.merged[column]);
        sums.flat_map(Sum::products).max().map_or(0, |last| last + 1)
    }

    /// Whether a term is at hand, and is a word or one of the function's first products.
    fn is_due(&self, term: Term, products: usize) -> bool {
        !matches!(term, Term::Product(product) if product >= products) && self.has_term(term)
    }

    /// Adds the terms of a path that are due, and computes the digits of its first columns.
    fn advance(&mut self, path: &[ColumnId], complete: usize, products: usize) {
        let mut piles = Vec::from_iter(path.iter().map(|&column| self.gather(column, products)));
        Adder::new(&Builder::before(self.point), self.target, self.zero, &mut piles)
            .resolve(complete);
        for (place, (&column, pile)) in path.iter().zip(piles).enumerate() {
            let digit = pile.words.first().map_or(self.zero, |word| word.value);
            self.progress[column].digit = (place < complete).then_some(digit);
            self.progress[column].pile = pile;
        }
    }

    /// Takes a column's pile, and adds to it the terms that are due.
    fn gather(&mut self, column: ColumnId, products: usize) -> Pile {
        let mut pile = mem::take(&mut self.progress[column].pile);
        for (term, times) in mem::take(&mut self.progress[column].waiting) {
            match (term, self.is_due(term, products)) {
                (Term::Word(word), true) => {
                    let mut addend = self.word(word);
                    if times < 0 {
                        let max = mask(self.reading.columns.max(word));
                        let (builder, mask) =
                            (Builder::before(self.point), self.zero.ty().constant(max.into()));
                        addend = Addend::new(builder.binary(Opcode::XOR, addend.value, mask), max);
                    }
                    pile.words.extend(iter::repeat_n(addend, times.unsigned_abs() as usize));
                }
                (Term::Product(product), true) => {
                    pile.products
                        .push(self.reading.columns.products[product].map(|word| self.word(word)));
                }
                _ => self.progress[column].waiting.push((term, times)),
            }
        }
        pile
    }
}

/// The bits that are flipped to complement a word. A flag stays one bit, so that it can enter a chain as its carry.
fn mask(max: u32) -> u32 {
    if max <= 1 { 1 } else { u32::MAX }
}
