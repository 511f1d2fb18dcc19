//! Access paths, which are the facts that the analysis derives: how a value leads to the tracked pointer.

use std::ops::Range;

use super::span::{Offsets, Span};
use crate::llvm::Value;

/// The pointer that an access path leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Tracked {
    /// The queried pointer, plus this offset if that is known.
    At(Option<Offsets>),
    /// A pointer that was loaded, in any number of steps, from this offset of the queried pointer.
    Behind(Option<Offsets>),
    /// The callee of this indirect call. It is followed backward, to find the functions that the call
    /// reaches.
    CalleeOf(Value),
    /// This function's address. It is followed to find the callers.
    Function(Value),
}

impl Tracked {
    pub(super) fn is_queried(self) -> bool {
        matches!(self, Tracked::At(_) | Tracked::Behind(_))
    }
}

/// The bytes of a value, or of the memory behind a pointer, that hold the next pointer of an access path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub(super) bytes: Span,
    /// The vtable or the method that is paired with the pointer, if that is half of a `dyn` reference.
    pub(super) code: Option<Value>,
    /// Whether the path was found backward through a load, and so also holds for whatever was stored here.
    pub(super) is_demanded: bool,
}

impl Slot {
    pub(super) const POINTER: Slot = Slot { bytes: Span::POINTER, code: None, is_demanded: false };
}

/// The sequence of loads that leads from a value to the [`Tracked`] pointer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct AccessPath {
    /// The part of the value that is the first pointer.
    pub(super) own: Slot,
    /// The slots to load from, the last one first. With none, the first pointer is the tracked one.
    pub(super) loads: Vec<Slot>,
    pub(super) tracked: Tracked,
}

impl AccessPath {
    pub(super) fn new(tracked: Tracked) -> AccessPath {
        AccessPath { own: Slot::POINTER, loads: Vec::new(), tracked }
    }

    /// The path of a pointer that leads to the tracked one by a load from each of these byte ranges in turn.
    pub(super) fn along(path: &[Range<i64>]) -> AccessPath {
        let behind = |path: AccessPath, bytes: &Range<i64>| {
            path.in_bytes(Span::of(bytes.clone())).stored(false)
        };
        path.iter().rev().fold(AccessPath::new(Tracked::At(None)), behind)
    }

    /// The path of a value of which any bytes are tracked.
    pub(super) fn anywhere() -> AccessPath {
        AccessPath::new(Tracked::At(None)).in_bytes(Span::ANYWHERE)
    }

    pub(super) fn is_direct(&self) -> bool {
        self.loads.is_empty()
    }

    /// The path of another value, which holds the first pointer in these bytes.
    pub(super) fn in_bytes(&self, bytes: Span) -> AccessPath {
        AccessPath { own: Slot { bytes, ..self.own }, ..self.clone() }
    }

    pub(super) fn with_code(&self, code: Option<Value>) -> AccessPath {
        AccessPath { own: Slot { code, ..self.own }, ..self.clone() }
    }

    /// The path of an address at which the value is stored.
    pub(super) fn stored(&self, is_demanded: bool) -> AccessPath {
        let loads = [&self.loads[..], &[Slot { is_demanded, ..self.own }]].concat();
        AccessPath { own: Slot::POINTER, loads, tracked: self.tracked }
    }

    /// The path of a load of `size` bytes through this pointer, if they overlap the next slot.
    pub(super) fn loaded(&self, size: Option<i64>) -> Option<AccessPath> {
        let (&slot, loads) = self.loads.split_last()?;
        let own = Slot { bytes: slot.bytes.within(size)?, is_demanded: false, ..slot };
        Some(AccessPath { own, loads: loads.to_vec(), tracked: self.tracked })
    }

    /// Like [`AccessPath::loaded`], but only if the values that are stored in those bytes are demanded.
    pub(super) fn demanded(&self, size: Option<i64>) -> Option<AccessPath> {
        self.loaded(size).filter(|_| self.loads.last().is_some_and(|slot| slot.is_demanded))
    }

    /// The path of the pointer that is `bytes` further on, plus any multiple of `stride`.
    pub(super) fn moved(&self, bytes: i64, stride: i64) -> AccessPath {
        let mut path = self.clone();
        match (path.loads.last_mut(), &mut path.tracked) {
            (Some(slot), _) => {
                slot.bytes = slot.bytes.shifted(bytes.wrapping_neg()).repeated(stride)
            }
            (None, Tracked::At(offset)) => {
                *offset = offset.filter(|_| stride == 0).and_then(|offset| offset.shifted(bytes));
            }
            _ => {}
        }
        path
    }

    /// Whether two paths differ only in their offsets.
    pub(super) fn is_like(&self, other: &AccessPath) -> bool {
        self.loads.len() == other.loads.len()
            && match (self.tracked, other.tracked) {
                (Tracked::At(_), Tracked::At(_)) | (Tracked::Behind(_), Tracked::Behind(_)) => true,
                (own, other) => own == other,
            }
    }

    /// Widens a path to cover everything that a loop which started with `first` would go on to derive.
    pub(super) fn widened(mut self, first: &AccessPath) -> AccessPath {
        for (slot, first) in self.loads.iter_mut().zip(&first.loads) {
            slot.bytes = slot.bytes.extrapolated(first.bytes);
        }
        let is_steady = self.tracked == first.tracked;
        if let Tracked::At(offset) | Tracked::Behind(offset) = &mut self.tracked {
            *offset = offset.filter(|_| is_steady);
        }
        self
    }
}
