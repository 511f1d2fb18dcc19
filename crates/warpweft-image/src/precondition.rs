//! Preconditions: the tests on a launch's arguments and grid that admit it to a fast entry.

use serde::{Deserialize, Serialize};

/// One step in the evaluation of a precondition, which is a list of steps.
///
/// Each step yields a 64-bit integer. An operand is the index of an earlier step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// A constant.
    Constant(u64),
    /// An integer among the launch's arguments, zero-extended.
    Argument {
        /// The index of its parameter.
        param: u16,
        /// The integer's byte offset in the parameter's value.
        offset: u16,
        /// Its size in bytes.
        size: u8,
    },
    /// The threads of a block along this axis.
    BlockSize(u8),
    /// The blocks of the grid along this axis.
    GridSize(u8),
    /// A wrapping operation on two steps, as signed integers of the given width. The result is sign-extended.
    Signed(Operation, u16, u16, u8),
    /// An unsigned operation on the ranges that two steps have over a launch's threads. Stored manifests may
    /// have these, but they are no longer written or evaluated.
    Apply(Operation, u16, u16, u8),
    /// The precondition holds only if this step is not zero.
    Require(u16),
}

/// The operation that a [`Step`] applies to its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// Addition.
    Add,
    /// Subtraction.
    Sub,
    /// Multiplication.
    Mul,
    /// Division of operands that are not negative. A divisor of zero counts as one.
    Div,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// A left shift.
    ShiftLeft,
    /// An arithmetic right shift.
    ShiftRight,
    /// The minimum.
    Min,
    /// The maximum.
    Max,
    /// One if the first is less than the second, and otherwise zero.
    Below,
    /// One if they are equal, and otherwise zero.
    Equal,
    /// In a [`Step::Apply`], the remainder of their division.
    Rem,
    /// In a [`Step::Apply`], either operand or any value between them.
    Between,
    /// In a [`Step::Apply`], the first, which is known to differ from the second.
    Except,
}

/// Evaluates a precondition. `input` supplies the value of each step that reads the launch, and `numbers` is
/// scratch space with one element for each step.
pub fn holds(precondition: &[Step], numbers: &mut [i64], input: impl Fn(Step) -> u64) -> bool {
    precondition.iter().enumerate().all(|(index, &step)| {
        let of = |index: u16| numbers.get(usize::from(index)).copied();
        let number = match step {
            Step::Constant(number) => Some(number as i64),
            Step::Argument { .. } | Step::BlockSize(_) | Step::GridSize(_) => {
                Some(input(step) as i64)
            }
            Step::Signed(operation, a, b, bits) => {
                of(a).zip(of(b)).and_then(|(a, b)| operation.apply(a, b, bits))
            }
            Step::Require(step) => of(step).filter(|&number| number != 0),
            Step::Apply(..) => None,
        };
        number.map(|number| numbers[index] = number).is_some()
    })
}

impl Operation {
    fn apply(self, a: i64, b: i64, bits: u8) -> Option<i64> {
        let spare = 64u32.checked_sub(bits.into()).filter(|&spare| spare < 64)?;
        let wrapped = |number: i64| number << spare >> spare;
        let (a, b) = (wrapped(a), wrapped(b));
        Some(wrapped(match self {
            Operation::Add => a.wrapping_add(b),
            Operation::Sub => a.wrapping_sub(b),
            Operation::Mul => a.wrapping_mul(b),
            Operation::Div => a / b.max(1),
            Operation::And => a & b,
            Operation::Or => a | b,
            Operation::Xor => a ^ b,
            Operation::ShiftLeft => a.wrapping_shl(b as u32),
            Operation::ShiftRight => a.wrapping_shr(b as u32),
            Operation::Min => a.min(b),
            Operation::Max => a.max(b),
            Operation::Below => (a < b).into(),
            Operation::Equal => (a == b).into(),
            Operation::Rem | Operation::Between | Operation::Except => return None,
        }))
    }
}
