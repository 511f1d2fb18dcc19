//! The facts that the analysis derives: how a value leads to the pointer that is followed.

use std::ops::Range;

use super::span::{Offsets, Span};
use crate::llvm::Value;

/// The pointer that a link ends in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Aim {
    /// The client's pointer, plus this offset if that is known.
    At(Option<Offsets>),
    /// A pointer that was read, in any number of steps, from what the client's has at this offset.
    Behind(Option<Offsets>),
    /// What this call goes through. It is followed backwards, to find the callees.
    CalleeOf(Value),
    /// This function's address. It is followed to find the callers.
    Function(Value),
}

impl Aim {
    pub(super) fn is_clients(self) -> bool {
        matches!(self, Aim::At(_) | Aim::Behind(_))
    }
}

/// Where a value, or the memory behind a pointer, has the next pointer of a link.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub(super) bytes: Span,
    /// The vtable or the method that travels with the pointer, if it is half of a `dyn` reference.
    pub(super) code: Option<Value>,
    /// Whether the link also holds of whatever was stored here, since it was found after a load.
    pub(super) is_sought: bool,
}

impl Slot {
    pub(super) const POINTER: Slot = Slot { bytes: Span::POINTER, code: None, is_sought: false };
}

/// An access path from a value to an [`Aim`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Link {
    /// The part of the value that is the first pointer.
    pub(super) own: Slot,
    /// The slots to load from, the last one first. With none, the first pointer is the aim.
    pub(super) loads: Vec<Slot>,
    pub(super) aim: Aim,
}

impl Link {
    pub(super) fn new(aim: Aim) -> Link {
        Link { own: Slot::POINTER, loads: Vec::new(), aim }
    }

    /// The link of a pointer that leads to the aim by a load from each of `path` in turn.
    pub(super) fn along(path: &[Range<i64>]) -> Link {
        let behind =
            |link: Link, bytes: &Range<i64>| link.in_bytes(Span::of(bytes.clone())).stored(false);
        path.iter().rev().fold(Link::new(Aim::At(None)), behind)
    }

    pub(super) fn is_direct(&self) -> bool {
        self.loads.is_empty()
    }

    /// The link of another value, which has the first pointer in these bytes.
    pub(super) fn in_bytes(&self, bytes: Span) -> Link {
        Link { own: Slot { bytes, ..self.own }, ..self.clone() }
    }

    pub(super) fn with_code(&self, code: Option<Value>) -> Link {
        Link { own: Slot { code, ..self.own }, ..self.clone() }
    }

    /// The link of an address at which the value lies.
    pub(super) fn stored(&self, is_sought: bool) -> Link {
        let loads = [&self.loads[..], &[Slot { is_sought, ..self.own }]].concat();
        Link { own: Slot::POINTER, loads, aim: self.aim }
    }

    /// The link of the `size` bytes that this pointer points at, if they have one.
    pub(super) fn loaded(&self, size: Option<i64>) -> Option<Link> {
        let (&slot, loads) = self.loads.split_last()?;
        let own = Slot { bytes: slot.bytes.within(size)?, is_sought: false, ..slot };
        Some(Link { own, loads: loads.to_vec(), aim: self.aim })
    }

    /// The same, if what is stored in those bytes is sought.
    pub(super) fn sought(&self, size: Option<i64>) -> Option<Link> {
        self.loaded(size).filter(|_| self.loads.last().is_some_and(|slot| slot.is_sought))
    }

    /// The link of the pointer that is `bytes` further on, plus any multiple of `stride`.
    pub(super) fn moved(&self, bytes: i64, stride: i64) -> Link {
        let mut link = self.clone();
        match (link.loads.last_mut(), &mut link.aim) {
            (Some(slot), _) => {
                slot.bytes = slot.bytes.shifted(bytes.wrapping_neg()).repeated(stride)
            }
            (None, Aim::At(offset)) => {
                *offset = offset.filter(|_| stride == 0).and_then(|offset| offset.shifted(bytes));
            }
            _ => {}
        }
        link
    }

    /// Whether two links differ at most in their offsets.
    pub(super) fn is_like(&self, other: &Link) -> bool {
        self.loads.len() == other.loads.len()
            && match (self.aim, other.aim) {
                (Aim::At(_), Aim::At(_)) | (Aim::Behind(_), Aim::Behind(_)) => true,
                (own, other) => own == other,
            }
    }

    /// A link that covers all that a loop would go on to derive, which began with `first`.
    pub(super) fn widened(mut self, first: &Link) -> Link {
        for (slot, first) in self.loads.iter_mut().zip(&first.loads) {
            slot.bytes = slot.bytes.extrapolated(first.bytes);
        }
        let is_steady = self.aim == first.aim;
        if let Aim::At(offset) | Aim::Behind(offset) = &mut self.aim {
            *offset = offset.filter(|_| is_steady);
        }
        self
    }
}
