//! Polynomials with integer coefficients, in unknowns that are called atoms.

use std::ops::{Add, Mul, Neg, Sub};

use super::interval::Interval;

/// A variable of a polynomial. Varying atoms are ordered after uniform atoms, and each atom after the atoms
/// that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Atom(pub(crate) u32);

impl Atom {
    const NONE: Atom = Atom(0);
    pub(crate) const FIRST_VARYING: Atom = Atom(1 << 31);
    /// Stands for a whole polynomial that grew too large. Nothing is known of it, and it never cancels.
    pub(crate) const LOST: Atom = Atom(u32::MAX);

    pub(crate) fn varies(self) -> bool {
        self >= Atom::FIRST_VARYING
    }
}

const DEGREE: usize = 7;
const MAX_TERMS: usize = 64;

/// A product of atoms, the greatest first, padded with [`Atom::NONE`].
type Monomial = [Atom; DEGREE];

const ONE: Monomial = [Atom::NONE; DEGREE];

/// A sum of terms, the greatest monomial first. No coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Polynomial(Vec<(Monomial, i128)>);

impl From<i128> for Polynomial {
    fn from(number: i128) -> Polynomial {
        Polynomial(Vec::from_iter((number != 0).then_some((ONE, number))))
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Polynomial {
        let mut monomial = ONE;
        monomial[0] = atom;
        Polynomial(vec![(monomial, 1)])
    }
}

impl Polynomial {
    /// Adds up terms in any order. A term that is `None` has overflowed, which makes the sum [`Atom::LOST`].
    fn sum(terms: impl Iterator<Item = Option<(Monomial, i128)>>) -> Polynomial {
        let sum = || {
            let mut sum = Vec::with_capacity(terms.size_hint().0);
            for term in terms {
                sum.push(term.filter(|(monomial, coefficient)| {
                    monomial[0] != Atom::LOST && coefficient.unsigned_abs() < 1 << 110
                })?);
            }
            sum.sort_by_key(|term| std::cmp::Reverse(term.0));
            sum.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
            sum.retain(|term| term.1 != 0);
            (sum.len() <= MAX_TERMS).then_some(Polynomial(sum))
        };
        sum().unwrap_or_else(|| Atom::LOST.into())
    }

    /// Each term's coefficient and atoms.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (i128, &[Atom])> {
        self.0.iter().map(|(monomial, coefficient)| (*coefficient, factors(monomial)))
    }

    /// Returns the polynomial's atoms, once for each occurrence.
    pub(crate) fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.iter().flat_map(|(monomial, _)| factors(monomial)).copied()
    }

    pub(crate) fn mentions(&self, atom: Atom) -> bool {
        self.0.iter().any(|(monomial, _)| monomial.contains(&atom))
    }

    /// Returns the polynomial's greatest atom, if that atom is varying.
    pub(crate) fn innermost(&self) -> Option<Atom> {
        self.0.first().map(|(monomial, _)| monomial[0]).filter(|atom| atom.varies())
    }

    pub(crate) fn is_uniform(&self) -> bool {
        self.innermost().is_none()
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.innermost() == Some(Atom::LOST)
    }

    /// The constant term.
    pub(crate) fn constant(&self) -> i128 {
        self.0.last().filter(|term| term.0 == ONE).map_or(0, |term| term.1)
    }

    pub(crate) fn as_number(&self) -> Option<i128> {
        match self.0[..] {
            [] => Some(0),
            [(ONE, number)] => Some(number),
            _ => None,
        }
    }

    /// The terms that pass a test, and the rest.
    pub(crate) fn partition(&self, test: impl Fn(i128, &[Atom]) -> bool) -> (Self, Self) {
        let (passed, rest) = self.0.iter().partition(|(monomial, by)| test(*by, factors(monomial)));
        (Polynomial(passed), Polynomial(rest))
    }

    /// Splits the polynomial into its varying terms and its uniform terms.
    pub(crate) fn split_uniform(&self) -> (Self, Self) {
        self.partition(|_, atoms| atoms.first().is_some_and(|atom| atom.varies()))
    }

    /// Decomposes the polynomial as `factor * atom + rest`, where `rest` does not contain the atom.
    pub(crate) fn split(&self, atom: Atom) -> (Self, Self) {
        let (with, rest) = self.partition(|_, atoms| atoms.contains(&atom));
        let divide = |(monomial, by): (Monomial, i128)| Some((without(monomial, &[atom])?, by));
        (Polynomial::sum(with.0.into_iter().map(divide)), rest)
    }

    /// Puts `value` in the place of an atom.
    pub(crate) fn substituted(&self, atom: Atom, value: &Polynomial) -> Polynomial {
        self.mapped(|own| (own == atom).then_some(value))
    }

    /// Replaces, all at once, the atoms for which `value` has a polynomial.
    pub(crate) fn mapped<'a>(&self, value: impl Fn(Atom) -> Option<&'a Polynomial>) -> Polynomial {
        let is_changed = |atom: &Atom| *atom != Atom::LOST && value(*atom).is_some();
        let (changed, rest) = self.partition(|_, atoms| atoms.iter().any(is_changed));
        changed.terms().fold(rest, |sum, (coefficient, atoms)| {
            let times = |product: Polynomial, &atom: &Atom| match value(atom) {
                Some(value) => product * value,
                None => product * Polynomial::from(atom),
            };
            sum + atoms.iter().fold(coefficient.into(), times)
        })
    }

    /// Decomposes the polynomial as `quotient * divisor + remainder`, with as much in the quotient as divides evenly.
    pub(crate) fn divided(&self, divisor: &Polynomial) -> (Self, Self) {
        let (mut quotient, mut remainder) = (Polynomial::default(), self.clone());
        let Some(&(leading, by)) = divisor.0.first() else { return (quotient, remainder) };
        let divide = |&(monomial, coefficient): &(Monomial, i128)| {
            Some((without(monomial, factors(&leading))?, coefficient / by))
                .filter(|_| coefficient % by == 0)
        };
        for _ in 0..MAX_TERMS {
            let Some(term) = remainder.0.iter().find_map(divide) else { break };
            let term = Polynomial(vec![term]);
            remainder = remainder - &term * divisor;
            quotient = quotient + term;
        }
        (quotient, remainder)
    }

    /// Returns the greatest common divisor of the polynomial's coefficients.
    pub(crate) fn content(&self) -> i128 {
        self.0.iter().fold(0, |divisor, term| gcd(divisor, term.1.abs()))
    }

    /// Reduces the polynomial modulo 2<sup>`bits`</sup>, to the coefficients of smallest magnitude.
    pub(crate) fn wrapped(&self, bits: u32) -> Polynomial {
        let wrap = |&(monomial, coefficient): &(Monomial, i128)| {
            Some((monomial, Interval::only(coefficient).wrapped(bits, true).least))
        };
        Polynomial::sum(self.0.iter().map(wrap))
    }

    /// Returns an interval that contains the polynomial's value, given each atom's interval.
    pub(crate) fn interval(&self, of: impl Fn(Atom) -> Interval) -> Interval {
        let term = |(coefficient, atoms): (i128, &[Atom])| {
            atoms.iter().fold(Interval::only(coefficient), |product, &atom| product * of(atom))
        };
        self.terms().map(term).fold(Interval::only(0), Add::add)
    }
}

pub(crate) fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn factors(monomial: &Monomial) -> &[Atom] {
    &monomial[..monomial.iter().position(|&atom| atom == Atom::NONE).unwrap_or(DEGREE)]
}

fn without(mut monomial: Monomial, atoms: &[Atom]) -> Option<Monomial> {
    for atom in atoms.iter() {
        let place = monomial.iter().position(|own| own == atom && *own != Atom::LOST)?;
        monomial[place] = Atom::NONE;
        monomial[place..].rotate_left(1);
    }
    Some(monomial)
}

fn product(mut left: Monomial, right: &Monomial) -> Option<Monomial> {
    let (len, right) = (factors(&left).len(), factors(right));
    left.get_mut(len..len + right.len())?.copy_from_slice(right);
    left.sort_unstable_by(|a, b| b.cmp(a));
    Some(left)
}

impl Add<&Polynomial> for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: &Polynomial) -> Polynomial {
        Polynomial::sum(self.0.iter().chain(&other.0).map(|&term| Some(term)))
    }
}

impl Sub<&Polynomial> for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: &Polynomial) -> Polynomial {
        let negated = other.0.iter().map(|&(monomial, by)| (monomial, -by));
        Polynomial::sum(self.0.iter().copied().chain(negated).map(Some))
    }
}

impl Mul<&Polynomial> for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: &Polynomial) -> Polynomial {
        let pairs = self.0.iter().flat_map(|left| other.0.iter().map(move |right| (left, right)));
        Polynomial::sum(
            pairs.map(|(left, right)| {
                Some((product(left.0, &right.0)?, left.1.checked_mul(right.1)?))
            }),
        )
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        self * -1
    }
}

/// Implements an operator on references for owned values and for numbers too.
macro_rules! other_forms {
    ($($operator:ident $method:ident),*) => {$(
        other_forms!($operator $method: Polynomial, Polynomial; Polynomial, &Polynomial; &Polynomial, Polynomial);
        other_forms!($operator $method with numbers: Polynomial, &Polynomial);
    )*};
    ($operator:ident $method:ident: $($left:ty, $right:ty);*) => {$(
        impl $operator<$right> for $left {
            type Output = Polynomial;

            fn $method(self, other: $right) -> Polynomial {
                <&Polynomial as $operator<&Polynomial>>::$method(&self, &other)
            }
        }
    )*};
    ($operator:ident $method:ident with numbers: $($left:ty),*) => {$(
        impl $operator<i128> for $left {
            type Output = Polynomial;

            fn $method(self, number: i128) -> Polynomial {
                self.$method(Polynomial::from(number))
            }
        }
    )*};
}

other_forms!(Add add, Sub sub, Mul mul);

#[cfg(test)]
mod tests {
    use super::*;

    fn atoms() -> [Polynomial; 3] {
        [1, 2, 1 << 31].map(|number| Atom(number).into())
    }

    #[test]
    fn division_takes_out_whole_multiples_of_a_sum() {
        let [a, b, x] = atoms();
        let divisor = &a + 1;
        let (quotient, remainder) = (&divisor * &x * 3 + &b).divided(&divisor);
        assert_eq!((quotient, remainder), (x * 3, b));
    }

    #[test]
    fn what_has_overflowed_never_cancels() {
        let [.., x] = atoms();
        let lost = (0..DEGREE).fold(x.clone(), |power, _| power * &x);
        assert!(lost.is_lost() && (&lost - &lost).is_lost());
        assert!(lost.substituted(Atom::LOST, &0.into()).is_lost());
    }
}
