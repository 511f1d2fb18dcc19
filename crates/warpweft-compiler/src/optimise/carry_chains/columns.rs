//! A function's columns. Each is a sum, which splits into a digit of 32 bits and a carry.
//!
//! Equal sums share a column. That is how `a - b` and `a < b` become one subtraction, even if LLVM has sunk the difference
//! into a branch. Only digits are shared: a product or a carry is a term of exactly one column.

use std::collections::HashMap;

use super::range::Range;
use super::sums::{ColumnId, Sum, Term, Word};
use crate::analysis::loops::{self, Dominators};
use crate::llvm::{Block, Value};

pub(super) struct Column {
    pub(super) sum: Sum,
    pub(super) block: Block,
    /// The sum's greatest value, if the sum is known to fit a word. Such a column has no carry.
    pub(super) max: Option<u32>,
}

pub(super) struct Columns {
    pub(super) all: Vec<Column>,
    /// The values that other operations compute, each with its greatest value.
    pub(super) inputs: Vec<(Value, u128)>,
    /// The factors of each product.
    pub(super) products: Vec<[Word; 2]>,
    /// The block of the instruction that is being read.
    pub(super) block: Block,
    /// The columns that this instruction has made or shared.
    pub(super) touched: Vec<ColumnId>,
    /// The least and the greatest value of each column's sum.
    ends: Vec<(i128, i128)>,
    /// The columns that have each sum, modulo 2^32.
    ids: HashMap<Sum, Vec<ColumnId>>,
    dominators: Dominators,
}

impl Columns {
    pub(super) fn new(function: Value) -> Columns {
        let (block, dominators) = (function.blocks()[0], loops::dominators(function));
        let (all, inputs, products, touched, ends, ids) = Default::default();
        Columns { all, inputs, products, block, touched, ends, ids, dominators }
    }

    pub(super) fn max(&self, word: Word) -> u32 {
        match word {
            Word::Constant(value) => value,
            Word::Input { index, digit } => {
                (self.inputs[index].1 >> (32 * digit)).try_into().unwrap_or(u32::MAX)
            }
            Word::Digit(column) => self.all[column].max.unwrap_or(u32::MAX),
        }
    }

    /// The least and the greatest value of a sum, were its terms independent.
    pub(super) fn ends(&self, sum: &Sum) -> (i128, i128) {
        sum.terms.iter().fold((sum.constant, sum.constant), |(min, max), &(term, times)| {
            let (least, most) = match term {
                Term::Word(word) => (0, self.max(word).into()),
                Term::Product(product) => {
                    (0, self.products[product].map(|word| self.max(word) as i128).iter().product())
                }
                Term::Carry(column) => (self.ends[column].0 >> 32, self.ends[column].1 >> 32),
            };
            let (least, most) = (least * i128::from(times), most * i128::from(times));
            (min + least.min(most), max + least.max(most))
        })
    }

    pub(super) fn range(&self, sum: &Sum) -> Range {
        let (min, max) = self.ends(sum);
        Range::between(min, max)
    }

    /// The columns whose digits a sum adds or multiplies.
    pub(super) fn operands<'a>(&'a self, sum: &'a Sum) -> impl Iterator<Item = ColumnId> {
        sum.digits().chain(self.factors(sum))
    }

    /// The columns whose digits a sum multiplies.
    pub(super) fn factors<'a>(&'a self, sum: &'a Sum) -> impl Iterator<Item = ColumnId> {
        sum.products().flat_map(|product| self.products[product]).filter_map(|word| match word {
            Word::Digit(column) => Some(column),
            _ => None,
        })
    }

    fn column(&mut self, sum: Sum, max: Option<u32>) -> ColumnId {
        // If a sum fits a word, it is the digit of a column that does not know so.
        let serves = |&id: &ColumnId| {
            let column = &self.all[id];
            (column.max.is_none() || column.max == max && column.sum == sum)
                && self.dominators.dominates(column.block, self.block)
        };
        let key = Sum { constant: sum.constant & 0xffff_ffff, ..sum.clone() };
        let known = self.ids.get(&key).and_then(|ids| ids.iter().copied().find(serves));
        let id = known.unwrap_or_else(|| {
            self.ends.push(self.ends(&sum));
            self.ids.entry(key).or_default().push(self.all.len());
            self.all.push(Column { sum, block: self.block, max });
            self.all.len() - 1
        });
        self.touched.push(id);
        id
    }

    /// Returns a sum's digit and its carry.
    pub(super) fn split(&mut self, sum: Sum) -> (Sum, Sum) {
        let (min, max) = self.ends(&sum);
        if min >> 32 == max >> 32 {
            let digit = self.name(sum.plus(-(min >> 32 << 32)), Range::unsigned(32));
            return (digit, Sum::constant(min >> 32));
        }
        // Sums that differ by a multiple of 2^32 share their column.
        let excess = sum.constant >> 32;
        let has_only_words = sum.terms.iter().all(|(term, _)| matches!(term, Term::Word(_)));
        let column = self.column(sum.plus(-(excess << 32)), None);
        let carry = Sum::of(Term::Carry(column));
        // Another operation may share a column of words, so its carry must be a digit.
        let carry = if has_only_words { self.name(carry, Range::signed(32)) } else { carry };
        (Sum::digit(column), carry.plus(excess))
    }

    /// Writes a sum as a constant plus or minus one word. The sum is known to be in `range`, which is that of a digit.
    pub(super) fn name(&mut self, sum: Sum, range: Range) -> Sum {
        let (min, max) = self.range(&sum).meet(range).ends();
        match sum.terms[..] {
            _ if min == max => Sum::constant(min),
            [] | [(Term::Word(_), 1 | -1)] => sum,
            // A borrow is one minus a carry. Naming the carry lets the next column add it.
            [.., (_, ..=-1)] if max - min == 1 => {
                Sum::digit(self.column(sum.times(-1).plus(max), Some(1))).times(-1).plus(max)
            }
            _ => {
                let bias = min.min(0);
                Sum::digit(self.column(sum.plus(-bias), Some((max - bias) as u32))).plus(bias)
            }
        }
    }

    /// The word that holds a digit of an unsigned number.
    pub(super) fn word(&mut self, digit: &Sum) -> Word {
        digit.as_word().unwrap_or_else(|| {
            let max = self.range(digit).meet(Range::unsigned(32)).ends().1;
            Word::Digit(self.column(digit.clone(), Some(max as u32)))
        })
    }

    pub(super) fn product(&mut self, factors: [Word; 2]) -> Sum {
        match factors {
            [Word::Constant(0), _] | [_, Word::Constant(0)] => Sum::default(),
            [Word::Constant(1), word] | [word, Word::Constant(1)] => Sum::of(Term::Word(word)),
            [Word::Constant(a), Word::Constant(b)] => Sum::constant(i128::from(a) * i128::from(b)),
            _ => {
                self.products.push(factors);
                Sum::of(Term::Product(self.products.len() - 1))
            }
        }
    }
}
