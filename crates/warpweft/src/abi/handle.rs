//! The untyped form of a handle to a buffer, and the record of the handles that a launch has used.

use std::any::Any;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crate::sys::lock;

/// The bytes of every handle. The compiler knows that they start with a slice's pointer and length.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawHandle {
    pub(crate) ptr: *mut u8,
    pub(crate) len: usize,
    /// The allocation's [`Lender`], which is in host memory.
    pub(crate) lender: NonNull<Lender>,
    /// The size of an element.
    pub(crate) element: u32,
    pub(crate) hold: Hold,
}

/// How a handle holds its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Hold {
    Read,
    /// It was made from a `&`, and writes through cells.
    Shared,
    /// It was made from a `&mut`, and it and its copies write through cells.
    Exclusive,
    /// It was made from a `&mut`, and has no copies.
    Unique,
}

impl RawHandle {
    pub(crate) fn addresses(&self) -> Range<usize> {
        self.ptr.addr()..self.ptr.addr() + self.len * self.element as usize
    }
}

// SAFETY: the addresses give no access by themselves, and a `Lender` is `Sync`.
unsafe impl Send for RawHandle {}
// SAFETY: as above.
unsafe impl Sync for RawHandle {}

/// An allocation, as the layers below the runtime see it.
pub(crate) type Lent = Arc<dyn Any + Send + Sync>;

/// The part of an allocation that its handles point at.
#[derive(Debug)]
pub(crate) struct Lender {
    allocation: Weak<dyn Any + Send + Sync>,
    /// Whether the memory belongs to the CPU device, so that rustc's own code may use it.
    pub is_on_cpu: bool,
    /// Whether the memory is a static's or the like, of which there can be several buffers.
    pub is_named: bool,
    /// The [`Loans::id`] of the last launch that has noted its use of the allocation.
    pub last_user: AtomicU64,
}

impl Lender {
    pub fn new(allocation: Weak<dyn Any + Send + Sync>, is_on_cpu: bool, is_named: bool) -> Lender {
        Lender { allocation, is_on_cpu, is_named, last_user: AtomicU64::new(0) }
    }

    pub fn allocation(&self) -> Lent {
        self.allocation.upgrade().expect("a handle borrows its buffer")
    }
}

/// The allocations that one launch on the CPU device has used through handles. It is for a launch whose closures
/// no manifest describes.
pub(crate) struct Loans {
    pub id: u64,
    /// Each allocation, and whether a handle that can write it was used.
    used: Mutex<Vec<(Lent, bool)>>,
    /// The parts of named memory that the launch's arguments and handles hold.
    claims: Mutex<Vec<(Range<usize>, Hold)>>,
    /// The address of the launch's one argument, if the threads must use that and not a copy.
    pub in_place: Option<usize>,
}

impl Loans {
    /// Stands for the id in the launches that keep no record.
    pub const UNRECORDED: u64 = 2;

    pub fn new(claims: Vec<(Range<usize>, Hold)>, in_place: Option<usize>) -> Loans {
        static NEXT: AtomicU64 = AtomicU64::new(Loans::UNRECORDED + 2);
        // An id is even, which leaves its lowest bit to say that a use was a write.
        Loans {
            id: NEXT.fetch_add(2, Relaxed),
            used: Mutex::default(),
            claims: claims.into(),
            in_place,
        }
    }

    /// Notes a handle to named memory, and returns whether it can be used beside the others.
    pub fn claim(&self, handle: &RawHandle) -> bool {
        let (mut claims, own) = (lock(&self.claims), (handle.addresses(), handle.hold));
        let conflicts = |(other, hold): &(Range<usize>, Hold)| {
            other.start.max(own.0.start) < other.end.min(own.0.end)
                && (*hold == Hold::Unique
                    || (*hold == Hold::Exclusive) != (own.1 == Hold::Exclusive))
        };
        let is_allowed = !claims.iter().any(conflicts);
        let covers = |(other, hold): &(Range<usize>, Hold)| {
            *hold == own.1 && other.start <= own.0.start && own.0.end <= other.end
        };
        if is_allowed && !claims.iter().any(covers) {
            claims.push(own);
        }
        is_allowed
    }

    pub fn note(&self, allocation: Lent, writes: bool) {
        let mut used = lock(&self.used);
        match used.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &allocation)) {
            Some((_, wrote)) => *wrote |= writes,
            None => used.push((allocation, writes)),
        }
    }

    pub fn take(&self) -> Vec<(Lent, bool)> {
        std::mem::take(&mut lock(&self.used))
    }
}
