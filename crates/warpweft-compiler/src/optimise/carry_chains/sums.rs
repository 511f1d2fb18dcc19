//! Sums of 32-bit words, of their products and of carries, in a form in which equal sums compare equal.

/// The index of a [`Column`](super::columns::Column). A column mentions only those with lower indices.
pub(super) type ColumnId = usize;

/// An unsigned value of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Word {
    Constant(u32),
    /// One digit of one of the [inputs](super::columns::Columns::inputs).
    Input {
        index: usize,
        digit: u32,
    },
    /// A column's sum modulo 2^32.
    Digit(ColumnId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Term {
    Word(Word),
    /// The index of one of the [products](super::columns::Columns::products), which has 64 bits.
    Product(usize),
    /// A column's sum divided by 2^32, rounded down. It may be negative, or wider than a word.
    Carry(ColumnId),
}

/// A constant plus multiples of terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sum {
    /// The terms in order, each with its coefficient, which is not zero.
    pub(super) terms: Vec<(Term, i32)>,
    pub(super) constant: i128,
}

impl Sum {
    pub(super) fn constant(constant: i128) -> Sum {
        Sum { terms: Vec::new(), constant }
    }

    pub(super) fn of(term: Term) -> Sum {
        match term {
            Term::Word(Word::Constant(value)) => Sum::constant(value.into()),
            _ => Sum { terms: vec![(term, 1)], constant: 0 },
        }
    }

    pub(super) fn digit(column: ColumnId) -> Sum {
        Sum::of(Term::Word(Word::Digit(column)))
    }

    pub(super) fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }

    /// The word that this sum is, if it takes no arithmetic.
    pub(super) fn as_word(&self) -> Option<Word> {
        match (&self.terms[..], self.constant) {
            ([], constant) => constant.try_into().ok().map(Word::Constant),
            (&[(Term::Word(word), 1)], 0) => Some(word),
            _ => None,
        }
    }

    pub(super) fn coefficient(&self, term: Term) -> i32 {
        self.place(term).map_or(0, |place| self.terms[place].1)
    }

    fn place(&self, term: Term) -> Result<usize, usize> {
        self.terms.binary_search_by_key(&term, |&(term, _)| term)
    }

    pub(super) fn add_term(&mut self, term: Term, coefficient: i32) {
        match self.place(term) {
            Ok(place) if self.terms[place].1 == -coefficient => _ = self.terms.remove(place),
            Ok(place) => self.terms[place].1 += coefficient,
            Err(place) => self.terms.insert(place, (term, coefficient)),
        }
    }

    /// Adds a multiple of another sum. The factor is not zero.
    pub(super) fn add(&mut self, other: &Sum, factor: i32) {
        other.terms.iter().for_each(|&(term, times)| self.add_term(term, times * factor));
        self.constant += other.constant * i128::from(factor);
    }

    pub(super) fn times(&self, factor: i32) -> Sum {
        let mut product = Sum::default();
        product.add(self, factor);
        product
    }

    pub(super) fn plus(mut self, constant: i128) -> Sum {
        self.constant += constant;
        self
    }

    /// The columns whose digits are terms.
    pub(super) fn digits(&self) -> impl Iterator<Item = ColumnId> {
        self.terms.iter().filter_map(|&(term, _)| match term {
            Term::Word(Word::Digit(column)) => Some(column),
            _ => None,
        })
    }

    /// The columns whose carries are terms.
    pub(super) fn carries(&self) -> impl Iterator<Item = ColumnId> {
        self.terms.iter().filter_map(|&(term, _)| match term {
            Term::Carry(column) => Some(column),
            _ => None,
        })
    }

    pub(super) fn products(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().filter_map(|&(term, _)| match term {
            Term::Product(product) => Some(product),
            _ => None,
        })
    }
}
