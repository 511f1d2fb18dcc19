//! Writes a condition as a user would read it.

use super::uniforms::Uniform;
use super::{Condition, Input, Uniforms};
use crate::analysis::polynomial::{Atom, Polynomial};

impl Condition {
    /// Describes the likeliest alternative, as in `width * height <= input.len()`.
    pub(crate) fn describe(&self, uniforms: &Uniforms, name: &dyn Fn(Input) -> String) -> String {
        let writer = Writer { uniforms, name };
        let inequality = |need: &Polynomial| {
            let is_strict = need.terms().any(|term| term == (-1, &[]));
            let (more, less) =
                (need + i128::from(is_strict)).partition(|coefficient, _| coefficient > 0);
            format!(
                "{} {} {}",
                writer.sum(&-&less),
                if is_strict { "<" } else { "<=" },
                writer.sum(&more)
            )
        };
        Vec::from_iter(self.0[0].iter().map(inequality)).join(" and ")
    }
}

struct Writer<'a> {
    uniforms: &'a Uniforms,
    name: &'a dyn Fn(Input) -> String,
}

impl Writer<'_> {
    fn sum(&self, polynomial: &Polynomial) -> String {
        let mut text = String::new();
        for (coefficient, atoms) in polynomial.terms() {
            let number =
                (coefficient.abs() != 1 || atoms.is_empty()).then(|| coefficient.abs().to_string());
            let factors = number.into_iter().chain(atoms.iter().rev().map(|&atom| self.atom(atom)));
            text += match (text.is_empty(), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &Vec::from_iter(factors).join(" * ");
        }
        if text.is_empty() { "0".into() } else { text }
    }

    fn operand(&self, polynomial: &Polynomial) -> String {
        let text = self.sum(polynomial);
        if text.contains(' ') { format!("({text})") } else { text }
    }

    fn atom(&self, atom: Atom) -> String {
        match self.uniforms.get(atom) {
            &Uniform::Input(input) => (self.name)(input),
            Uniform::Min(a, b) => format!("min({}, {})", self.sum(a), self.sum(b)),
            Uniform::Quotient(a, b) => format!("({} / {})", self.operand(a), self.operand(b)),
            Uniform::Remainder(a, b) => format!("({} % {})", self.operand(a), self.operand(b)),
            Uniform::Power(exponent, _) => format!("(1 << {})", self.operand(exponent)),
        }
    }
}
