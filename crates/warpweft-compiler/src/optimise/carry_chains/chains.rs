//! Adds up the terms of successive columns, with few chains of carries.
//!
//! ptxas makes one instruction of the two halves of a multiply-add, if they add to an aligned pair of registers. So a
//! chain takes a product from every second column, and the products of even and of odd columns keep to their own
//! accumulators. Those are added to each other only when a digit is needed.

use std::mem;

use super::print::{self, Step};
use crate::llvm::{Builder, Value};
use crate::target::Target;

/// The most words that wait in one column, each in a register.
const TALLEST: usize = 8;

/// A word's place in an accumulator's pair of registers.
#[derive(Clone, Copy, PartialEq)]
enum Half {
    Low,
    High,
}

/// An `i32`, with its greatest value.
#[derive(Clone, Copy)]
pub(super) struct Addend {
    pub(super) value: Value,
    max: u32,
    half: Option<Half>,
}

impl Addend {
    pub(super) fn new(value: Value, max: u32) -> Addend {
        Addend { value, max, half: None }
    }
}

/// The terms of a column that are at hand, and have yet to be added.
#[derive(Default)]
pub(super) struct Pile {
    pub(super) words: Vec<Addend>,
    pub(super) products: Vec<[Addend; 2]>,
}

impl Pile {
    /// Removes the word that an accumulator's half can best take in. Another half would have to be moved first.
    fn take_for(&mut self, half: Half) -> Option<Addend> {
        let usable = |&index: &usize| self.words[index].half.is_none_or(|own| own == half);
        let rank = |&index: &usize| (self.words[index].half.is_some(), self.words[index].max);
        let best = (0..self.words.len()).filter(usable).max_by_key(rank)?;
        Some(self.words.remove(best))
    }

    /// Removes the smallest word, if it is at most `limit`.
    fn take_least(&mut self, limit: u32) -> Option<Addend> {
        let rank = |&index: &usize| (self.words[index].max, self.words[index].half.is_some());
        let least = (0..self.words.len()).min_by_key(rank)?;
        (self.words[least].max <= limit).then(|| self.words.remove(least))
    }
}

/// Builds chains over the piles of one number. A carry out of the last pile is dropped.
pub(super) struct Adder<'a> {
    builder: &'a Builder,
    target: Target,
    zero: Addend,
    piles: &'a mut [Pile],
    /// The steps of the open chain.
    steps: Vec<Step>,
    /// The pile, the greatest value and the half of each step's result, unless nothing uses it.
    results: Vec<Option<(usize, u32, Option<Half>)>>,
    /// Whether the open chain's last step can carry.
    carries: bool,
}

impl<'a> Adder<'a> {
    pub(super) fn new(
        builder: &'a Builder,
        target: Target,
        zero: Value,
        piles: &'a mut [Pile],
    ) -> Self {
        let (zero, steps, results) = (Addend::new(zero, 0), Vec::new(), Vec::new());
        Adder { builder, target, zero, piles, steps, results, carries: false }
    }

    /// Adds all the products, and leaves at most one word in each of the first `count` piles.
    pub(super) fn resolve(&mut self, count: usize) {
        self.pair_words();
        let mut rows = Vec::new();
        for start in 0..self.piles.len() {
            while !self.piles[start].products.is_empty() {
                let piles = self.piles[start..].iter_mut().step_by(2);
                rows.push((start, Vec::from_iter(piles.map_while(|pile| pile.products.pop()))));
            }
        }
        // A longer row then takes in the carry out of a shorter one, at a place where it cannot overflow.
        rows.sort_by_key(|(start, row)| start + 2 * row.len());
        rows.into_iter().for_each(|(start, row)| self.multiply(start, &row));
        while let Some(start) = self.piles[..count].iter().position(|pile| pile.words.len() > 1) {
            self.add(start, count);
        }
        while let Some(start) = self.piles.iter().position(|pile| pile.words.len() > TALLEST) {
            let len = self.piles[start..].iter().take_while(|pile| pile.words.len() > 2).count();
            self.add(start, start + len);
        }
    }

    /// Makes accumulators of neighbouring words, from the lowest. A word that was left over would need a zero beside it.
    fn pair_words(&mut self) {
        let loose =
            |pile: &Pile| pile.words.iter().position(|word| word.half.is_none() && word.max > 1);
        for place in 1..self.piles.len() {
            if !self.piles[place - 1].products.is_empty()
                && let (Some(low), Some(high)) =
                    (loose(&self.piles[place - 1]), loose(&self.piles[place]))
                && self.piles[place - 1].words.iter().all(|word| word.half != Some(Half::Low))
            {
                self.piles[place - 1].words[low].half = Some(Half::Low);
                self.piles[place].words[high].half = Some(Half::High);
            }
        }
    }

    fn multiply(&mut self, start: usize, row: &[[Addend; 2]]) {
        for (&[a, b], place) in row.iter().zip((start..).step_by(2)) {
            let low = self.piles[place].take_for(Half::Low).unwrap_or(self.zero);
            self.take_carry(place);
            let mut max = u128::from(a.max) * u128::from(b.max) + u128::from(low.max);
            max += u128::from(self.carries);
            self.push(
                Step::MultiplyLow([a.value, b.value, low.value]),
                place,
                max,
                Some(Half::Low),
            );
            if let Some(next) = self.piles.get_mut(place + 1) {
                let high = next.take_for(Half::High).unwrap_or(self.zero);
                let step = Step::MultiplyHigh([a.value, b.value, high.value]);
                self.push(step, place + 1, (max >> 32) + u128::from(high.max), Some(Half::High));
            }
            if !self.carries {
                self.close();
            }
        }
        self.catch(start + 2 * row.len());
    }

    /// Adds two words of each pile from `start` to before `end`, for as long as there is a carry.
    fn add(&mut self, start: usize, end: usize) {
        let (mut place, mut is_last_pass) = (start, true);
        // If another chain is to come, that one can take the carry through the piles that have one word.
        while place < end && (is_last_pass || self.piles[place].words.len() > 1) {
            if self.piles[place].words.len() > 2 {
                self.take_carry(place);
            }
            let [a, b] =
                [(); 2].map(|()| self.piles[place].take_least(u32::MAX).unwrap_or(self.zero));
            is_last_pass &= self.piles[place].words.is_empty();
            let max = u128::from(a.max) + u128::from(b.max) + u128::from(self.carries);
            self.push(Step::Add([a.value, b.value]), place, max, None);
            place += 1;
            if !self.carries {
                break;
            }
        }
        self.catch(place);
    }

    /// Starts a chain by moving a word of one bit into the carry flag, which ptxas does for nothing.
    fn take_carry(&mut self, place: usize) {
        if self.steps.is_empty()
            && let Some(bit) = self.piles[place].take_least(1)
        {
            self.steps.push(Step::Add([bit.value, bit.value.ty().all_ones()]));
            self.results.push(None);
            self.carries = true;
        }
    }

    /// Ends the chain, and adds its carry to a word that has room for it.
    fn catch(&mut self, place: usize) {
        if self.carries && place < self.piles.len() {
            let limit = if place + 1 == self.piles.len() { u32::MAX } else { u32::MAX - 1 };
            let word = self.piles[place].take_least(limit).unwrap_or(self.zero);
            let step = Step::Add([word.value, self.zero.value]);
            self.push(step, place, u128::from(word.max) + 1, word.half);
        }
        self.close();
    }

    /// Appends a step whose result, with its carry, is at most `max`.
    fn push(&mut self, step: Step, place: usize, max: u128, half: Option<Half>) {
        self.steps.push(step);
        self.results.push(Some((place, max.try_into().unwrap_or(u32::MAX), half)));
        self.carries = max > u32::MAX.into();
    }

    fn close(&mut self) {
        let values = print::chain(self.builder, self.target, &mem::take(&mut self.steps));
        for (value, result) in values.into_iter().zip(self.results.drain(..)) {
            if let Some((place, max, half)) = result {
                self.piles[place].words.push(Addend { value, max, half });
            }
        }
        self.carries = false;
    }
}
