//! Computes a fast entry's indices in 32 bits.
//!
//! Rust's indices have 64 bits, which cost a GPU two registers, two instructions for a sum or a comparison,
//! and four for a product. Starting from each address and each loop's test, this finds the values that the
//! preconditions can require to fit a signed 32-bit integer, and computes them as such. Their operations are then
//! known not to overflow, as those on an `int` are in C++.
//!
//! A requirement that fails sends the whole launch to the general entry. So none is made of a number that
//! need not be an index, such as a seed whose remainder is taken.

use std::collections::{HashMap, HashSet};

use crate::analysis::induction::{Induction, Test};
use crate::analysis::interval::Interval;
use crate::analysis::loops::{Loop, reverse_postorder};
use crate::analysis::ranges::Ranges;
use crate::llvm::{Builder, Module, Opcode, Predicate, Value};
use crate::optimise::Passes;

/// The most operations that a precondition may add for a subexpression of an index outside loops.
const PART_BUDGET: usize = 4;
const WORD: Interval = Interval::of_type(32, true);

/// Narrows the indices. `bounded` lists addresses whose indices are known to fit wherever they are used.
/// Returns the addresses in `bounded` that were narrowed for that reason.
pub(super) fn rewrite(
    passes: &Passes,
    ranges: &mut Ranges,
    loops: &[Loop],
    bounded: &[Value],
) -> Vec<Value> {
    let (module, function) = (passes.module(), passes.function);
    let mut search = Search {
        ranges,
        loops,
        seen: HashSet::new(),
        fitting: HashSet::new(),
        divisions: Vec::new(),
        capped: Vec::new(),
    };
    let instructions = function.instructions();
    for induction in loops.iter().filter_map(|loop_| Induction::new(module, loop_)) {
        search.visit_test(&induction);
    }
    for gep in instructions.iter().filter(|gep| gep.is(Opcode::GEP)) {
        gep.operands()
            .split_off(1)
            .into_iter()
            .for_each(|index| search.visit(index, !bounded.contains(gep)));
    }
    let mut natural = HashSet::new();
    while let Some(division) = search.divisions.pop() {
        natural.extend(search.divide(division).map(|()| division));
    }
    for &comparison in instructions.iter().filter(|comparison| comparison.is(Opcode::ICMP)) {
        let operands = comparison.operands();
        if operands.iter().any(|operand| search.fitting.contains(operand)) {
            operands.into_iter().for_each(|operand| search.visit(operand, false));
        }
    }
    let is_wide = |gep: &Value| {
        gep.operand(1).ty().int_bits() == Some(64)
            && !search.fitting.contains(&gep.operand(1))
            && is_computed_for_addresses(gep.operand(1))
    };
    let addresses = Vec::from_iter(bounded.iter().copied().filter(is_wide));
    for (test, counter, predicate, bound) in search.capped {
        let builder = Builder::before(test);
        test.replace(builder.compare(predicate, builder.resize(counter, bound.ty()), bound));
    }
    Rewriter { module, fitting: search.fitting, natural, narrow: HashMap::new() }
        .rewrite(function, &addresses);
    addresses
}

/// How an operation's narrow form relates to its operands.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The low bits of the result depend only on those of the operands.
    Modular,
    /// The operation compares its operands or shifts by one of them, so they must fit too.
    Ordering,
    /// The operation divides or shifts right, so its operands must fit and must not be negative.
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
        // A power of two that fits has a small exponent.
        "shl" if value.has_no_unsigned_wrap() && value.operand(0).as_int() > Some(0) => {
            (Kind::Ordering, value.operands())
        }
        "select" => (Kind::Modular, value.operands().split_off(1)),
        "udiv" | "urem" => (Kind::Division, value.operands()),
        "lshr" if is_short_shift() => (Kind::Division, value.operands()),
        "call" => {
            let integers =
                value.arguments().into_iter().filter(|operand| operand.ty() == value.ty());
            (intrinsic(value).map(|_| Kind::Ordering)?, integers.collect())
        }
        _ => return None,
    })
}

/// The name of a narrow intrinsic that can take this call's place.
fn intrinsic(call: Value) -> Option<String> {
    let name = call.callee_name()?;
    let (operation, float) = name.strip_prefix("llvm.")?.split_once(".i64")?;
    ["umin", "umax", "smin", "smax", "usub.sat", "fptosi.sat", "fptoui.sat"]
        .contains(&operation)
        .then(|| format!("llvm.{operation}.i32{float}"))
}

/// Whether a value's low half can be computed from its operands' low halves, and no comparison needs the whole.
fn is_computed_for_addresses(value: Value) -> bool {
    let is_modular = classify(value).is_some_and(|(kind, _)| kind == Kind::Modular);
    let needs_whole = |user: &Value| user.is(Opcode::ICMP) || user.is(Opcode::PHI);
    is_modular
        && !value.is(Opcode::PHI)
        && !value.is(Opcode::FREEZE)
        && !value.users().iter().any(needs_whole)
}

fn is_small_constant(value: Value) -> bool {
    value.as_int().is_some_and(|number| i32::try_from(number).is_ok())
}

struct Search<'a, 'b> {
    ranges: &'a mut Ranges<'b>,
    loops: &'a [Loop],
    seen: HashSet<(Value, bool)>,
    /// The values that the preconditions require to fit.
    fitting: HashSet<Value>,
    /// The divisions and masks whose first operands have not been looked at.
    divisions: Vec<Value>,
    /// The exit tests to narrow, each with its counter, its predicate, and its bound capped at 32 bits.
    capped: Vec<(Value, Value, Predicate, Value)>,
}

impl Search<'_, '_> {
    /// Visits an index or one of its subexpressions. `is_needed` means that its users cannot be narrowed
    /// unless it is.
    fn visit(&mut self, value: Value, is_needed: bool) {
        if value.ty().int_bits() != Some(64)
            || value.is_constant()
            || !self.seen.insert((value, is_needed))
        {
            return;
        }
        let (kind, operands) = classify(value).unwrap_or((Kind::Modular, Vec::new()));
        if operands.iter().any(|operand| operand.as_int().is_some() && !is_small_constant(*operand))
        {
            return;
        }
        if self.require(value, value, WORD, is_needed).is_some() {
            self.fitting.insert(value);
        }
        let is_recast = (value.is(Opcode::SEXT) || value.is(Opcode::ZEXT))
            && value.operand(0).is(Opcode::TRUNC);
        if is_recast && value.operand(0).ty().int_bits() == Some(32) {
            self.visit(value.operand(0).operand(0), false);
        } else if kind == Kind::Division || value.is(Opcode::AND) {
            self.divisions.push(value);
        } else if !value.is(Opcode::XOR) || operands[1].as_int() == Some(-1) {
            operands
                .into_iter()
                .for_each(|operand| self.visit(operand, kind == Kind::Ordering && is_needed));
        }
    }

    /// Visits a loop's exit test. A counter that fits, and is not negative, compares with any bound as it
    /// does with that bound capped at 32 bits.
    fn visit_test(&mut self, induction: &Induction) -> Option<()> {
        let Test { condition: (test, _), bound, .. } = induction.test()?;
        test.operands().into_iter().for_each(|operand| self.visit(operand, true));
        let side = usize::from(test.operand(0) == bound);
        let (counter, (predicate, is_signed)) = (test.operand(side), test.predicate()?.unsigned());
        let is_wide = self.fitting.contains(&counter)
            && !self.fitting.contains(&bound)
            && !bound.is_constant();
        (is_wide && !is_signed).then_some(())?;
        self.require(counter, counter, Interval::new(0, WORD.most), false)?;
        let (before, word) =
            (Builder::before(induction.preheader.terminator()), induction.module.context().int(32));
        let capped = before.resize(before.min(bound, bound.ty().constant(u32::MAX.into())), word);
        self.capped.push((
            test,
            counter,
            if side == 0 { predicate } else { predicate.swapped() },
            capped,
        ));
        Some(())
    }

    /// Visits the operands of a division or a mask, and requires those of a division not to be negative.
    fn divide(&mut self, division: Value) -> Option<()> {
        let (dividend, divisor) = (division.operand(0), division.operand(1));
        let is_by_little = match divisor.as_int() {
            Some(shift) if division.is(Opcode::LSHR) => shift <= 8,
            by => division.is(Opcode::UDIV) && by.is_some_and(|by| (0..=256).contains(&by)),
        };
        let is_mask = division.is(Opcode::AND);
        (!is_mask).then(|| self.visit(divisor, true));
        self.ranges.is_index(dividend, is_by_little).then_some(())?;
        [dividend, divisor, division].into_iter().for_each(|operand| self.visit(operand, !is_mask));
        (!is_mask).then_some(())?;
        [dividend, divisor].into_iter().try_for_each(|operand| {
            self.require(operand, division, Interval::new(0, WORD.most), true)
        })
    }

    /// Requires a value to lie in an interval wherever `place` is computed.
    fn require(
        &mut self,
        value: Value,
        place: Value,
        interval: Interval,
        is_needed: bool,
    ) -> Option<()> {
        let block =
            if place.is_instruction() { place.block() } else { place.parameter_of()?.blocks()[0] };
        let is_worth_more = is_needed || self.loops.iter().any(|loop_| loop_.contains(block));
        let budget = if is_worth_more { usize::MAX } else { PART_BUDGET };
        self.ranges.require_within(value, interval, block, budget).then_some(())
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
    fn rewrite(mut self, function: Value, addresses: &[Value]) {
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
                let low = *values
                    .entry(from)
                    .or_insert_with(|| self.low(&Builder::before(from.terminator()), value));
                self.narrow[&phi].add_incoming(low, from);
            }
        }
        for &address in addresses {
            let (builder, index) = (Builder::before(address), address.operand(1));
            // The index is far enough from the type's limits that a small offset can be split off without
            // overflow.
            let offset = Some(index)
                .filter(|sum| sum.is_sum())
                .and_then(|sum| sum.operand(1).as_int())
                .filter(|offset| offset.abs() < 1 << 16);
            let narrow = match offset {
                Some(offset) => {
                    builder.add(self.low(&builder, index.operand(0)), word.constant(offset as u64))
                }
                None => self.low(&builder, index),
            };
            offset.filter(|_| narrow.is_instruction()).inspect(|_| narrow.mark_no_signed_wrap());
            address.set_operand(1, builder.cast(Opcode::SEXT, narrow, index.ty()));
        }
        // An extension goes after the block's phis, and before any instruction that is yet to be replaced.
        changed.sort_by_key(|wide| !wide.is(Opcode::PHI));
        for wide in changed {
            let builder = Builder::before(wide.past_phis());
            let narrow = self.narrow[&wide];
            // LLVM cannot tell that an unsigned conversion which fits has no sign.
            let is_unsigned = wide.callee_name().is_some_and(|name| name.contains("fptoui"));
            wide.replace(match wide.is(Opcode::ICMP) || is_unsigned {
                true => builder.resize(narrow, wide.ty()),
                false => builder.cast(Opcode::SEXT, narrow, wide.ty()),
            });
        }
    }

    fn fits(&self, value: Value) -> bool {
        self.fitting.contains(&value)
            || is_small_constant(value) && value.ty().int_bits() == Some(64)
    }

    fn has_narrow_form(&self, instruction: Value) -> bool {
        // Sign extension preserves both the signed and the unsigned order.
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

    fn narrow_form(&mut self, builder: &Builder, wide: Value) -> Value {
        let lows =
            Vec::from_iter(wide.operands().into_iter().map(
                |operand| match operand.ty().int_bits() {
                    Some(64) => self.low(builder, operand),
                    _ => operand,
                },
            ));
        let low = |index: usize| lows[index];
        match wide.opcode().expect("it is an instruction") {
            Opcode::ICMP => {
                builder.compare(wide.predicate().expect("it is a comparison"), low(0), low(1))
            }
            Opcode::SELECT => builder.select(wide.operand(0), low(1), low(2)),
            Opcode::FREEZE => builder.freeze(low(0)),
            Opcode::CALL => {
                let (name, word) =
                    (intrinsic(wide).expect("it was classified"), wide.ty().context().int(32));
                let arguments = &lows[..wide.arguments().len()];
                let types = Vec::from_iter(arguments.iter().map(|argument| argument.ty()));
                builder.call(self.module.declare(&name, word.function(&types)), arguments)
            }
            opcode => {
                let opcode = if wide.is_sum() { Opcode::ADD } else { opcode };
                let narrow = builder.binary(opcode, low(0), low(1));
                let can_wrap =
                    matches!(opcode, Opcode::ADD | Opcode::SUB | Opcode::MUL | Opcode::SHL);
                if can_wrap
                    && narrow.is_instruction()
                    && self.fits(wide)
                    && wide.operands().into_iter().all(|operand| self.fits(operand))
                {
                    narrow.mark_no_signed_wrap();
                }
                narrow
            }
        }
    }

    /// A value's low half.
    fn low(&mut self, builder: &Builder, value: Value) -> Value {
        if let Some(&known) = self.narrow.get(&value) {
            return known;
        }
        if !is_computed_for_addresses(value) || self.fitting.contains(&value) {
            return builder.resize(value, value.ty().context().int(32));
        }
        let narrow = self.narrow_form(&Builder::before(value), value);
        self.narrow.insert(value, narrow);
        narrow
    }
}
