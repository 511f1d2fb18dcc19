//! What a specialised entry takes for granted about a launch.

use serde::{Deserialize, Serialize};

/// The most steps in a premise, which bounds what it adds to a launch.
pub const MAX_STEPS: usize = 1024;

/// One step of a premise, which is a list of them.
///
/// A step stands for an unsigned number that each thread of a launch could compute. The runtime works
/// out a range that holds it for all threads. Operands are the indices of earlier steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// This number.
    Constant(u64),
    /// An integer among the launch's arguments.
    Argument {
        /// The index of its parameter.
        param: u16,
        /// Where in the parameter's value it starts.
        offset: u16,
        /// Its size in bytes.
        size: u8,
    },
    /// The threads of a block along this axis.
    BlockSize(u8),
    /// The blocks of the grid along this axis.
    GridSize(u8),
    /// An operation on two steps, which wraps at this many bits. Except for [`Operation::Below`], its
    /// operands are first truncated to those, or extended with zeros.
    Apply(Operation, u16, u16, u8),
    /// The premise holds only if this step cannot be zero.
    Require(u16),
}

/// What a [`Step`] does with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// Their sum.
    Add,
    /// Their difference.
    Sub,
    /// Their product.
    Mul,
    /// Their quotient. A divisor of zero counts as one.
    Div,
    /// The remainder of that.
    Rem,
    /// The bits that both have.
    And,
    /// The bits that either has.
    Or,
    /// The lesser.
    Min,
    /// The greater.
    Max,
    /// One if the first is less than the second, and otherwise zero.
    Below,
    /// Either, or any number between them.
    Between,
    /// The first, which is known to differ from the second.
    Except,
    /// One of the two.
    Either,
    /// How much greater the first is, or zero.
    Excess,
    /// Two to the power of the first, or any number if that overflows.
    PowerOfTwo,
    /// The first, or any number if the second can be zero.
    Provided,
}
