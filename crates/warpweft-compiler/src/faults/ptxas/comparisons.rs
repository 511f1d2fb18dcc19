//! ptxas drops a branch that repeats an earlier comparison of the same 32-bit registers, even if the two
//! compare them as different types: signed, unsigned or float.
//!
//! It does not look into a comparison that is combined with a constant true predicate. That also keeps it
//! from fusing the comparison with another, so this is done only to a signed or float comparison whose
//! operands may also be compared as another type.

use std::collections::HashSet;

use super::function::{Block, Function};
use super::ir;
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Module, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    let comparisons = Vec::from_iter(
        function.statements.iter().filter_map(|statement| Comparison::of(function, statement)),
    );
    function.replace(|statement| {
        let own = Comparison::of(function, statement).filter(|own| own.ty != "u32")?;
        let is_twin = |other: &Comparison| other.ty != own.ty && own.may_share_operands(other);
        let is_at_risk = comparisons.iter().any(is_twin)
            || own.ty == "f32" && super::nans::may_test_sign(function, statement);
        is_at_risk.then(|| combined_with_true(statement, own.test, own.ty))
    })
}

/// A comparison of 32 bits whose result depends on its type.
struct Comparison<'a> {
    test: &'a str,
    ty: &'a str,
    /// For each operand, the registers that it may be a copy of, and whether it may be a constant.
    operands: [(HashSet<&'a str>, bool); 2],
}

impl<'a> Comparison<'a> {
    fn of(function: &Function<'a>, statement: &Statement<'a>) -> Option<Self> {
        let (test, ty) = statement.opcode.strip_prefix("setp.")?.split_once('.')?;
        let is_equality = matches!(test, "eq" | "ne");
        // Integer equality does not depend on signedness, but it does differ from float equality.
        let ty = if is_equality && matches!(ty, "s32" | "b32") { "u32" } else { ty };
        let &[left, right] = statement.sources() else { return None };
        let operand =
            |operand: &'a str| (function.copied_from(operand), function.may_be_constant(operand));
        (matches!(ty, "s32" | "u32" | "f32")
            && (is_equality || matches!(test, "lt" | "le" | "gt" | "ge")))
        .then(|| Comparison { test, ty, operands: [left, right].map(operand) })
    }

    fn may_share_operands(&self, other: &Comparison) -> bool {
        let is_equality = |test| matches!(test, "eq" | "ne");
        let may_equal = |own: usize, theirs: usize| {
            let ((own, is_constant), (theirs, is_also)) =
                (&self.operands[own], &other.operands[theirs]);
            *is_constant && *is_also || !own.is_disjoint(theirs)
        };
        is_equality(self.test) == is_equality(other.test)
            && (may_equal(0, 0) && may_equal(1, 1) || may_equal(0, 1) && may_equal(1, 0))
    }
}

/// The comparison `statement`, combined with a constant true predicate so that ptxas does not analyse it.
pub(super) fn combined_with_true(statement: &Statement, test: &str, ty: &str) -> Block {
    let operands = [&statement.operands[..], &["1"]].concat();
    Block::default().then(&format!("setp.{test}.and.{ty}"), &operands)
}

/// Hides an operand of each signed comparison that an unsigned one has too. A float shares a register
/// with an integer only through a cast, which [`float_bits`](super::float_bits) hides.
pub(super) fn in_ir(_: &Module, function: Value) {
    let is_order = |test: Value, signed: bool| {
        test.predicate().is_some_and(|predicate| predicate.unsigned().1 == signed)
            && !matches!(test.predicate_name(), "eq" | "ne")
    };
    for test in function.instructions().into_iter().filter(|&test| is_order(test, true)) {
        let is_shared = |&index: &usize| {
            let operand = test.operand(index);
            !operand.is_constant()
                && operand.users().into_iter().any(|other| is_order(other, false))
        };
        (0..2).find(is_shared).into_iter().for_each(|index| ir::hide_operand(test, index));
    }
}
