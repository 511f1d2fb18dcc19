//! Describes one call of a communicator.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::reduction::{Reduction, Scalar};
use crate::backend::Address;
use crate::runtime::order::Use;

/// What a call, or a part of a group, does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Operation {
    AllReduce(Reduction),
    Reduce { reduction: Reduction, root: usize },
    ReduceScatter(Reduction),
    Broadcast { root: usize },
    AllGather,
    AllToAll,
    Barrier,
    Send { to: usize },
    Receive { from: usize },
}

impl Operation {
    /// The one other rank that takes part, unless the operation is collective.
    pub fn peer(self) -> Option<usize> {
        match self {
            Operation::Send { to: peer } | Operation::Receive { from: peer } => Some(peer),
            _ => None,
        }
    }
}

/// All that the ranks in an operation must agree on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Signature {
    pub operation: Operation,
    /// The name of the elements' type.
    pub element: Cow<'static, str>,
    pub element_size: usize,
    /// How many elements one rank contributes to another's result.
    pub len: usize,
    /// For a face of an array, its shape.
    pub shape: Vec<usize>,
    /// Set in a graph, to the operation's number from [`Captures`].
    pub capture: Option<u64>,
}

impl Signature {
    pub fn new<T>(operation: Operation, len: usize) -> Signature {
        let element = std::any::type_name::<T>().into();
        Signature {
            operation,
            element,
            element_size: size_of::<T>(),
            len,
            shape: Vec::new(),
            capture: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.len * self.element_size
    }

    pub fn involves(&self, rank: usize) -> bool {
        self.operation.peer().is_none_or(|peer| peer == rank)
    }

    /// Whether this and another rank's signature are the two sides of one operation, provided that they agree.
    pub fn pairs_with(&self, other: &Signature) -> bool {
        match (self.operation, other.operation) {
            (Operation::Send { .. }, Operation::Receive { .. })
            | (Operation::Receive { .. }, Operation::Send { .. }) => true,
            (own, other) => own.peer().is_none() && other.peer().is_none(),
        }
    }

    /// Whether two signatures that [pair](Self::pairs_with) agree, wherever they were captured.
    pub fn agrees_with(&self, other: &Signature) -> bool {
        (self.operation.peer().is_some() || self.operation == other.operation)
            && (&self.element, self.element_size, self.len)
                == (&other.element, other.element_size, other.len)
            && (self.shape == other.shape || self.shape.is_empty() || other.shape.is_empty())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Signature { element, len, shape, .. } = self;
        let values = match shape.is_empty() {
            true => format!("{len} `{element}`"),
            false => format!("a face of {shape:?} `{element}`"),
        };
        match self.operation {
            Operation::AllReduce(reduction) => {
                write!(f, "`all_reduce` of {values} with {reduction:?}")
            }
            Operation::Reduce { reduction, root } => {
                write!(f, "`reduce` of {values} with {reduction:?} to rank {root}")
            }
            Operation::ReduceScatter(reduction) => {
                write!(f, "`reduce_scatter` of {values} for each rank with {reduction:?}")
            }
            Operation::Broadcast { root } => write!(f, "`broadcast` of {values} from rank {root}"),
            Operation::AllGather => write!(f, "`all_gather` of {values} from each rank"),
            Operation::AllToAll => write!(f, "`all_to_all` of {values} for each rank"),
            Operation::Barrier => write!(f, "`barrier`"),
            Operation::Send { to } => write!(f, "`send` of {values} to rank {to}"),
            Operation::Receive { from } => write!(f, "`receive` of {values} from rank {from}"),
        }
    }
}

/// Numbers the operations that a rank captures, so that the two sides of one get the same number.
///
/// NCCL requires that ranks capture an operation together, and launch the graphs of that capture together. It may register
/// their buffers with each other, so another pairing could reach the wrong memory.
#[derive(Default)]
pub(super) struct Captures {
    collectives: u64,
    /// The counts of sends and of receives, for each peer.
    transfers: HashMap<usize, [u64; 2]>,
}

impl Captures {
    /// Gives `part` the next number of its kind, from 1.
    pub fn number(&mut self, mut part: Part) -> Part {
        let count = match part.signature.operation {
            Operation::Send { to } => &mut self.transfers.entry(to).or_default()[0],
            Operation::Receive { from } => &mut self.transfers.entry(from).or_default()[1],
            _ => &mut self.collectives,
        };
        *count += 1;
        part.signature.capture = Some(*count);
        part
    }
}

/// One operation with its memory. An address that the operation does not use on this rank equals the other.
#[derive(Clone)]
pub(super) struct Part {
    pub signature: Signature,
    pub from: Address,
    pub to: Address,
    /// Set for a reduction.
    pub scalar: Option<Scalar>,
}

/// A copy within the rank's own memory.
#[derive(Clone, Copy)]
pub(super) struct LocalCopy {
    pub from: Address,
    pub to: Address,
    pub bytes: usize,
}

/// One collective operation, or a group of sends and receives.
#[derive(Default)]
pub(super) struct Call {
    /// The operations with other ranks.
    pub parts: SmallVec<[Part; 1]>,
    pub copies: Vec<LocalCopy>,
    /// Covers all the memory that the parts and the copies access.
    pub uses: SmallVec<[Use; 2]>,
}
