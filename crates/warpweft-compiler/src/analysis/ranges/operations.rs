//! Translates divisions, shifts, masks, minima and maxima into terms.

use super::{Fact, Kind, Ranges, Term, Trust};
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::Polynomial;
use crate::analysis::values;
use crate::llvm::{Opcode, Value};

/// A constant limit on data that is this large is more likely a flag or a sentinel than a buffer's length.
const FLAG: i128 = 1 << 12;

impl Ranges<'_> {
    pub(super) fn operation(&mut self, value: Value, name: &str, bits: u32) -> Option<Term> {
        const NAMES: [&str; 10] =
            ["shl", "lshr", "ashr", "udiv", "sdiv", "urem", "srem", "and", "or", "xor"];
        NAMES.contains(&name).then_some(())?;
        let (left, right) = (value.operand(0), value.operand(1));
        match name {
            "shl" => {
                let (left, power) = (self.term(left), self.power(right, bits)?);
                Some(Term::from_parts((&left.value * &power.value).wrapped(bits), &[&left, &power]))
            }
            // This is how LLVM writes `x as i32 as i64`.
            "ashr" if left.is(Opcode::SHL) && left.operand(1) == right && right.is_constant() => {
                let kept = bits.checked_sub(right.as_int()?.try_into().ok()?)?;
                self.extension(value, left.operand(0), Some(kept).filter(|&kept| kept > 1)?, true)
            }
            "lshr" | "ashr" => {
                let (dividend, power) =
                    (self.exact(left, name == "ashr"), self.power(right, bits)?);
                Some(self.quotient(value, name == "ashr", dividend, power))
            }
            "udiv" | "sdiv" | "urem" | "srem" => {
                let is_signed = name.starts_with('s');
                let [dividend, divisor] = [left, right].map(|operand| {
                    let mut exact = self.exact(operand, is_signed);
                    if self.interval(&exact.value).least < 0 {
                        exact.provide(exact.value.clone());
                    }
                    exact
                });
                Some(match name.ends_with("div") {
                    true => self.quotient(value, is_signed, dividend, divisor),
                    false => self.remainder(value, is_signed, [dividend, divisor], Trust::Tight),
                })
            }
            "and" if right.is_constant() => self.mask(value, left, right, bits),
            _ => self.logic(value, name, bits),
        }
    }

    /// Two to the power of a shift amount. A shift by the type's width or more is poison, and is ignored.
    fn power(&mut self, amount: Value, bits: u32) -> Option<Term> {
        if let Some(known) = self.powers.get(&amount) {
            return Some(known.clone());
        }
        let exponent = self.exact(amount, false);
        let power = if exponent.value.is_uniform() {
            Term::from_parts(
                self.conditions.uniforms.power(&exponent.value, bits - 1),
                &[&exponent],
            )
        } else {
            amount.is_instruction().then_some(())?;
            let amounts =
                self.values.of(amount, false).clamped(Interval::new(0, (bits - 1).into()));
            let interval = Interval::new(1 << amounts.least, 1 << amounts.most);
            let sources = exponent.value.atoms().filter(|atom| atom.varies()).collect();
            let atom = self.add_atom(amount.block(), interval, Kind::Power(exponent, bits - 1));
            self.define(atom, |known| known.sources = sources);
            Polynomial::from(atom).into()
        };
        self.powers.insert(amount, power.clone());
        Some(power)
    }

    /// The term for `value`, which is the quotient of two exact terms, rounded down.
    fn quotient(&mut self, value: Value, is_signed: bool, dividend: Term, divisor: Term) -> Term {
        let parts = [&dividend, &divisor];
        if dividend.value.is_uniform() && divisor.value.is_uniform() {
            let quotient = self.conditions.uniforms.quotient(&dividend.value, &divisor.value);
            return Term::from_parts(quotient, &parts);
        }
        let has_data = self.has_data(&dividend.value);
        let (atom, own) = self.derived(value, is_signed, &parts, Kind::derived(has_data));
        let mut facts = Vec::from(quotient_facts(&own, &dividend, &divisor));
        let Interval { least, most } = self.interval_of(atom);
        if has_data && most < FLAG {
            facts.push(Term::from(-&own.value + most).into_fact(self.trust_in_fields()));
        } else if divisor.value.as_number().is_none() && least >= 0 {
            facts.push(
                Term::from_parts(&dividend.value - &own.value, &parts).into_fact(Trust::Loose),
            );
        }
        self.define(atom, |known| known.facts = facts);
        own
    }

    /// The term for `value`, which is the remainder of two exact terms. It is less than the divisor even if
    /// the dividend is not exact. `trust` applies when data is divided by a small constant.
    fn remainder(
        &mut self,
        value: Value,
        is_signed: bool,
        [dividend, divisor]: [Term; 2],
        trust: Trust,
    ) -> Term {
        let parts = [&dividend, &divisor];
        // A large argument whose remainder is taken is more likely a seed than a size.
        let is_size = Interval::of_type(48, true).contains(self.interval(&dividend.value));
        if dividend.value.is_uniform()
            && divisor.value.is_uniform()
            && is_size
            && dividend.provided.is_empty()
        {
            let remainder = self.conditions.uniforms.remainder(&dividend.value, &divisor.value);
            return Term::from_parts(remainder, &parts);
        }
        let has_data = self.has_data(&dividend.value);
        let exact = (!has_data).then(|| {
            let most = self.interval(&dividend.value).clamped(Interval::of_type(64, false)).most;
            let atom = self.add_atom(value.block(), Interval::new(0, most), Kind::Derived);
            let quotient = Term::from(Polynomial::from(atom));
            let facts = quotient_facts(&quotient, &dividend, &divisor).into();
            self.define(atom, |known| known.facts = facts);
            Term::from_parts(&dividend.value - &quotient.value * &divisor.value, &parts)
        });
        let (atom, own) = self.derived(value, is_signed, &[&dividend], Kind::Part(exact));
        let trust = match divisor.value.as_number() {
            Some(FLAG..) if has_data => Trust::TypeLimit,
            Some(_) if has_data => trust,
            _ => Trust::Tight,
        };
        let below = Term::from_parts(&divisor.value - 1 - &own.value, &[&divisor]);
        let mut facts = vec![below.into_fact(trust)];
        if !has_data {
            facts.push(
                Term::from_parts(&dividend.value - &own.value, &[&dividend])
                    .into_fact(Trust::Tight),
            );
        }
        if is_signed {
            let above = Term::from_parts(&own.value + &divisor.value - 1, &[&divisor]);
            facts.extend(
                [Term::from_parts(own.value.clone(), &parts), above]
                    .map(|term| term.into_fact(trust)),
            );
        }
        self.define(atom, |known| known.facts = facts);
        own
    }

    /// The term for `value`, which is `source` masked by a constant.
    fn mask(&mut self, value: Value, source: Value, mask: Value, bits: u32) -> Option<Term> {
        let mask = self.values.of(mask, false).as_number().filter(|&mask| mask != 0)?;
        let (low, high) = (mask.trailing_zeros(), mask.ilog2() + 1);
        let unit = Term::from(Polynomial::from(1 << low));
        if mask != (1 << high) - (1 << low) {
            return self.logic(value, "and", bits);
        } else if low == 0 && high >= 32 {
            return self.extension(value, source, high, false);
        }
        let exact = self.exact(source, false);
        if low == 0 {
            let trust = self.trust_in_fields();
            return Some(self.remainder(
                value,
                false,
                [exact, Polynomial::from(mask + 1).into()],
                trust,
            ));
        }
        // A mask that covers all the high bits only rounds down.
        let rounds = high >= 31 || self.values.of(source, false).most >> high == 0;
        let dividend = if rounds { self.within(exact, high, false) } else { exact };
        if rounds && dividend.value.is_uniform() {
            let quotient = self.conditions.uniforms.quotient(&dividend.value, &unit.value);
            return Some(Term::from_parts(quotient * &unit.value, &[&dividend]));
        }
        let has_data = self.has_data(&dividend.value);
        let kind = if has_data {
            Kind::Data
        } else if rounds {
            Kind::Derived
        } else {
            Kind::Part(None)
        };
        let most = self.values.of(value, false).most >> low;
        let atom = self.add_atom(value.block(), Interval::new(0, most), kind);
        let own = Term::from(Polynomial::from(atom));
        let mut facts = Vec::from(quotient_facts(&own, &dividend, &unit));
        if !rounds {
            let trust = if has_data { self.trust_in_fields() } else { Trust::Tight };
            facts[0] = Term::from(-&own.value + most).into_fact(if mask < FLAG {
                trust
            } else {
                Trust::Loose
            });
        }
        let sources = dividend.value.atoms().filter(|atom| atom.varies()).collect();
        self.define(atom, |known| (known.facts, known.sources) = (facts, sources));
        Some((own.value * unit.value).into())
    }

    /// The term for `value`, which is an `and`, an `or` or a `xor`.
    fn logic(&mut self, value: Value, name: &str, bits: u32) -> Option<Term> {
        let (left, right) = (value.operand(0), value.operand(1));
        // Flipping all the bits that a number can have subtracts it from the mask.
        if let Some(ones) = self.values.of(right, false).as_number().filter(|_| name == "xor")
            && (ones + 1) & ones == 0
            && self.values.of(left, false).most <= ones
        {
            let left = self.term(left);
            return Some(Term::from_parts((-&left.value + ones).wrapped(bits), &[&left]));
        }
        let [left, right] = [left, right].map(|operand| self.exact(operand, false));
        let has_data = [&left, &right].map(|operand| self.has_data(&operand.value));
        (has_data == [false; 2] || name == "and" && has_data != [true; 2]).then_some(())?;
        let (atom, own) = self.derived(value, false, &[&left, &right], Kind::Part(None));
        let at_most = |limit: &Term, trust| {
            Term::from_parts(&limit.value - &own.value, &[limit]).into_fact(trust)
        };
        let trust = |limit: &Term| match limit.value.as_number() {
            Some(FLAG..) => Trust::TypeLimit,
            Some(_) => self.trust_in_fields(),
            None if limit.value.is_uniform() => Trust::Tight,
            None => Trust::Loose,
        };
        let facts = match name {
            "and" => [&right, &left].map(|limit| at_most(limit, trust(limit))).into(),
            _ => vec![at_most(
                &Term::from_parts(&left.value + &right.value, &[&left, &right]),
                Trust::Loose,
            )],
        };
        self.define(atom, |known| known.facts = facts);
        Some(own)
    }

    pub(super) fn intrinsic(&mut self, call: Value, bits: u32) -> Option<Term> {
        let name = values::intrinsic(call)?;
        if let "fptosi.sat" | "fptoui.sat" = name.as_str() {
            return Some(self.conversion(call, bits, name == "fptosi.sat"));
        }
        ["umin", "umax", "smin", "smax", "usub.sat", "abs"]
            .contains(&name.as_str())
            .then_some(())?;
        let left = call.operand(0);
        let right = if name == "abs" { left.ty().zero() } else { call.operand(1) };
        let is_signed = !name.starts_with('u');
        let [a, b] = [left, right].map(|operand| self.exact(operand, is_signed));
        if a.value.is_uniform() && b.value.is_uniform() && !is_sentinel(&b) {
            let uniforms = &mut self.conditions.uniforms;
            let value = match name.as_str() {
                "umin" | "smin" => uniforms.min(&a.value, &b.value),
                "umax" | "smax" => uniforms.max(&a.value, &b.value),
                "abs" => uniforms.max(&a.value, &-&a.value),
                _ => uniforms.max(&(&a.value - &b.value), &0.into()),
            };
            return Some(Term::from_parts(value, &[&a, &b]));
        }
        let is_min = name.ends_with("min");
        let limit = |limit: &Term, own: &Term, trust| {
            let slack = &limit.value - &own.value;
            Term::from_parts(if is_min { slack } else { -&slack }, &[limit]).into_fact(trust)
        };
        if is_min
            && self.has_data(&a.value)
            && b.value.as_number().is_some_and(|limit| limit >= FLAG)
        {
            let (atom, own) = self.derived(call, is_signed, &[&a], Kind::Data);
            self.define(atom, |known| known.facts.push(limit(&b, &own, Trust::Loose)));
            return Some(own);
        }
        let conditions = [(left, right), (right, left)]
            .map(|(low, high)| self.order_facts(low, high, is_signed, false));
        let [first, second] = [left, right].map(|operand| self.term(operand));
        let difference =
            Term::from_parts((&first.value - &second.value).wrapped(bits), &[&first, &second]);
        let arms = match name.as_str() {
            "umin" | "smin" => [first, second],
            "umax" | "smax" => [second, first],
            "abs" => [Term::from_parts(-&first.value, &[&first]), first],
            _ => [Term::default(), difference],
        };
        let (atom, own) =
            self.choice(call, name.starts_with('s'), arms.into_iter().zip(conditions).collect());
        if is_min || name.ends_with("max") {
            let facts = [&b, &a].map(|operand| limit(operand, &own, Trust::Tight));
            self.define(atom, |known| known.facts = facts.into());
        }
        Some(own)
    }
}

/// The facts that bound a quotient from below and from above.
fn quotient_facts(quotient: &Term, dividend: &Term, divisor: &Term) -> [Fact; 2] {
    let remainder = &dividend.value - &quotient.value * &divisor.value;
    [&divisor.value - 1 - &remainder, remainder]
        .map(|slack| Term::from_parts(slack, &[dividend, divisor]).into_fact(Trust::Tight))
}

/// Whether a limit only serves to keep arithmetic from overflowing.
fn is_sentinel(limit: &Term) -> bool {
    limit.value.as_number().is_some_and(|number| number.abs() > 1 << 48)
}
