//! Computes a fast entry's indices in 32 bits.
//!
//! Rust's indices have 64 bits, which cost a GPU two registers, two instructions for a sum or a comparison,
//! and four for a product. Starting from each address and each loop's test, this finds the values that the
//! premise can require to fit a signed 32-bit integer, and computes them as such. Their operations are then
//! known not to overflow, as those on an `int` are in C++.
//!
//! A requirement that fails sends the whole launch to the general entry. So none is made of a number that
//! need not be an index, such as a seed whose remainder is taken.

use std::collections::{HashMap, HashSet};

use warpweft_image::Operation::{Add, Below};

use super::facts::Facts;
use super::terms::Terms;
use super::translate::{Scope, Translation};
use crate::graph::closure;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::optimise::covered::REGISTER;
use crate::optimise::induction::Induction;
use crate::optimise::loops::reverse_postorder;

const HALF: u64 = 1 << 31;

pub(super) fn rewrite(scope: &Scope, terms: &mut Terms, function: Value) {
    let mut search = Search {
        scope,
        terms,
        seen: HashSet::new(),
        fitting: HashSet::new(),
        divisions: Vec::new(),
    };
    let instructions = function.instructions();
    let geps = instructions.iter().filter(|gep| gep.is(Opcode::GEP));
    geps.flat_map(|gep| gep.operands().split_off(1)).for_each(|index| search.visit(index));
    for test in scope.loops.iter().filter_map(|of| Induction::new(scope.module, of)?.test()) {
        search.visit(test.condition.0.operand(0));
        search.visit(test.condition.0.operand(1));
    }
    let mut natural = HashSet::new();
    while let Some(division) = search.divisions.pop() {
        natural.extend(search.divide(division).map(|()| division));
    }
    for &comparison in instructions.iter().filter(|comparison| comparison.is(Opcode::ICMP)) {
        let operands = comparison.operands();
        if operands.iter().any(|operand| search.fitting.contains(operand)) {
            operands.into_iter().for_each(|operand| search.visit(operand));
        }
    }
    Rewriter { module: scope.module, fitting: search.fitting, natural, narrow: HashMap::new() }
        .rewrite(function)
}

/// How an operation's narrow form relates to its operands.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The low bits of the result depend only on those of the operands.
    Modular,
    /// It compares its operands, so they must fit too.
    Ordering,
    /// It divides or shifts down, so they must not be negative either.
    Division,
}

/// The kind of a 64-bit operation that has a narrow form, with its integer operands.
fn classify(value: Value) -> Option<(Kind, Vec<Value>)> {
    let is_short_shift = || value.operand(1).as_int().is_some_and(|shift| (0..31).contains(&shift));
    let name = value.opcode().filter(|_| value.is_instruction())?.name()?;
    Some(match name {
        "add" | "sub" | "mul" | "and" | "or" | "xor" | "phi" | "freeze" => {
            (Kind::Modular, value.operands())
        }
        "shl" if is_short_shift() => (Kind::Modular, value.operands()),
        "select" => (Kind::Modular, value.operands().split_off(1)),
        "udiv" | "urem" => (Kind::Division, value.operands()),
        "lshr" if is_short_shift() => (Kind::Division, value.operands()),
        "call" => (intrinsic(value).map(|_| Kind::Ordering)?, value.arguments()),
        _ => return None,
    })
}

/// The name of a narrow intrinsic that can take this call's place.
fn intrinsic(call: Value) -> Option<String> {
    let name = call.callee_name()?;
    let operation = name.strip_prefix("llvm.")?.strip_suffix(".i64")?;
    ["umin", "umax", "smin", "smax", "usub.sat"]
        .contains(&operation)
        .then(|| format!("llvm.{operation}.i32"))
}

fn is_small_constant(value: Value) -> bool {
    value.as_int().is_some_and(|number| i32::try_from(number).is_ok())
}

struct Search<'a, 'b> {
    scope: &'a Scope<'a>,
    terms: &'a mut Terms<'b>,
    seen: HashSet<Value>,
    /// The values that the premise requires to fit.
    fitting: HashSet<Value>,
    /// The divisions and masks whose first operands have not been looked at.
    divisions: Vec<Value>,
}

impl Search<'_, '_> {
    /// Takes a value that is an index, or a part of one.
    fn visit(&mut self, value: Value) {
        if value.ty().int_bits() != Some(64) || value.is_constant() || !self.seen.insert(value) {
            return;
        }
        let (kind, operands) = classify(value).unwrap_or((Kind::Modular, Vec::new()));
        if operands.iter().any(|operand| operand.as_int().is_some() && !is_small_constant(*operand))
        {
            return;
        }
        if self.require(value, value, true).is_some() {
            self.fitting.insert(value);
        }
        let is_recast = (value.is(Opcode::SEXT) || value.is(Opcode::ZEXT))
            && value.operand(0).is(Opcode::TRUNC);
        if is_recast && value.operand(0).ty().int_bits() == Some(32) {
            self.visit(value.operand(0).operand(0));
        } else if kind == Kind::Division || value.is(Opcode::AND) {
            self.divisions.push(value);
        } else if !value.is(Opcode::XOR) || operands[1].as_int() == Some(-1) {
            operands.into_iter().for_each(|operand| self.visit(operand));
        }
    }

    /// Looks at the operands of a division or a mask, and requires those of a division not to be negative.
    fn divide(&mut self, division: Value) -> Option<()> {
        let (dividend, divisor) = (division.operand(0), division.operand(1));
        let is_by_little =
            !division.is(Opcode::UREM) && divisor.as_int().is_some_and(|by| (0..=8).contains(&by));
        self.is_index(dividend, divisor, is_by_little && !division.is(Opcode::AND)).then_some(())?;
        [dividend, divisor].into_iter().for_each(|operand| self.visit(operand));
        (!division.is(Opcode::AND)).then_some(())?;
        [dividend, divisor]
            .into_iter()
            .try_for_each(|operand| self.require(operand, division, false))
    }

    /// Whether a dividend is made of the grid's indices, counters and sizes, and so is about as large as those.
    fn is_index(&self, dividend: Value, divisor: Value, allows_products: bool) -> bool {
        let is_register =
            |value: Value| value.callee_name().is_some_and(|name| name.starts_with(REGISTER));
        let is_size = |value: Value| {
            let is_loop_counter = value.is(Opcode::PHI)
                && self.scope.loops.iter().any(|of| of.header == value.block());
            value == divisor
                || self.fitting.contains(&value)
                || is_register(value)
                || is_loop_counter
        };
        let parts = closure(&[dividend], |value| match value.opcode().and_then(Opcode::name) {
            _ if is_size(value) || !value.is_instruction() => Vec::new(),
            Some("udiv" | "lshr") => vec![value.operand(0)],
            Some("urem") => vec![value.operand(1)],
            Some("zext" | "sext" | "trunc") => value.operands(),
            _ => classify(value).map_or(Vec::new(), |(_, operands)| operands),
        });
        let is_grid_size = |factor: Value| {
            is_register(if factor.is(Opcode::ZEXT) { factor.operand(0) } else { factor })
        };
        parts.into_iter().all(|part| match part.opcode().and_then(Opcode::name) {
            _ if is_size(part) => true,
            _ if self.scope.arguments.contains_key(&part) => allows_products,
            Some("mul") => {
                allows_products
                    || part.operands().into_iter().all(is_grid_size)
                    || part.operand(1).as_int().is_some_and(|factor| factor.unsigned_abs() <= 16)
            }
            Some("shl") => {
                part.operand(1).as_int().is_some_and(|shift| allows_products || shift <= 4)
            }
            _ => true,
        })
    }

    /// Requires a value to fit wherever `place` is computed.
    fn require(&mut self, value: Value, place: Value, may_be_negative: bool) -> Option<()> {
        let facts = match place.is_instruction() {
            true => Facts::at(place.block(), &self.scope.dominators, true),
            false => Facts::default(),
        };
        let term = Translation::new(self.scope, self.terms, facts)
            .of(value)
            .filter(|term| term.is_bounded())?;
        let below_zero = if may_be_negative { HALF } else { 0 };
        let raised = self.terms.with_constant(Add, term, below_zero)?;
        let fits = self.terms.with_constant(Below, raised, HALF + below_zero)?;
        self.terms.require(fits)
    }
}

struct Rewriter<'a> {
    module: &'a Module,
    fitting: HashSet<Value>,
    /// The divisions whose operands fit, and are not negative.
    natural: HashSet<Value>,
    /// The low half of each value that has been rewritten.
    narrow: HashMap<Value, Value>,
}

impl Rewriter<'_> {
    fn rewrite(mut self, function: Value) {
        let word = function.ty().context().int(32);
        let instructions =
            reverse_postorder(function).into_iter().flat_map(|block| block.instructions());
        let mut changed =
            Vec::from_iter(instructions.filter(|&instruction| self.has_narrow_form(instruction)));
        for &wide in &changed {
            let builder = Builder::before(wide);
            let narrow = match wide.is(Opcode::PHI) {
                true => builder.phi(word),
                false => self.narrow_form(&builder, wide),
            };
            self.narrow.insert(wide, narrow);
        }
        for &phi in changed.iter().filter(|phi| phi.is(Opcode::PHI)) {
            // A phi must have one value for a block that it lists twice.
            let mut values = HashMap::new();
            for (value, from) in phi.incoming() {
                let low = values
                    .entry(from)
                    .or_insert_with(|| self.low(&Builder::before(from.terminator()), value));
                self.narrow[&phi].add_incoming(*low, from);
            }
        }
        // An extension goes after the block's phis, and before any instruction that is yet to be replaced.
        changed.sort_by_key(|wide| !wide.is(Opcode::PHI));
        for wide in changed {
            let mut rest = std::iter::successors(Some(wide), |instruction| instruction.next());
            let builder = Builder::before(
                rest.find(|next| !next.is(Opcode::PHI)).expect("a block has a terminator"),
            );
            let narrow = self.narrow[&wide];
            wide.replace(if wide.is(Opcode::ICMP) {
                narrow
            } else {
                builder.cast(Opcode::SEXT, narrow, wide.ty())
            });
        }
    }

    fn fits(&self, value: Value) -> bool {
        self.fitting.contains(&value)
            || is_small_constant(value) && value.ty().int_bits() == Some(64)
    }

    fn has_narrow_form(&self, instruction: Value) -> bool {
        // Extending the sign keeps the order of numbers, whether they are signed or not.
        if instruction.is(Opcode::ICMP) {
            return instruction.operands().into_iter().all(|operand| self.fits(operand));
        }
        self.fitting.contains(&instruction)
            && classify(instruction).is_some_and(|(kind, operands)| match kind {
                Kind::Modular => true,
                Kind::Ordering => operands.into_iter().all(|operand| self.fits(operand)),
                Kind::Division => self.natural.contains(&instruction),
            })
    }

    fn narrow_form(&self, builder: &Builder, wide: Value) -> Value {
        let low = |index: usize| self.low(builder, wide.operand(index));
        match wide.opcode().expect("it is an instruction") {
            Opcode::ICMP => {
                builder.compare(wide.predicate().expect("it is a comparison"), low(0), low(1))
            }
            Opcode::SELECT => builder.select(wide.operand(0), low(1), low(2)),
            Opcode::FREEZE => builder.freeze(low(0)),
            Opcode::CALL => {
                let (name, word) =
                    (intrinsic(wide).expect("it was classified"), wide.ty().context().int(32));
                builder
                    .call(self.module.declare(&name, word.function(&[word; 2])), &[low(0), low(1)])
            }
            opcode => {
                let opcode = if wide.is_sum() { Opcode::ADD } else { opcode };
                let narrow = builder.binary(opcode, low(0), low(1));
                let can_wrap =
                    matches!(opcode, Opcode::ADD | Opcode::SUB | Opcode::MUL | Opcode::SHL);
                if can_wrap
                    && narrow.is_instruction()
                    && wide.operands().into_iter().all(|operand| self.fits(operand))
                {
                    narrow.mark_no_signed_wrap();
                }
                narrow
            }
        }
    }

    fn low(&self, builder: &Builder, value: Value) -> Value {
        let truncated = || builder.resize(value, value.ty().context().int(32));
        self.narrow.get(&value).copied().unwrap_or_else(truncated)
    }
}
