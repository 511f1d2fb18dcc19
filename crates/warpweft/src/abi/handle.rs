//! The untyped form of a handle to a buffer, and the record of the handles that a launch has used.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use warpweft_image::Access;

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
    /// `Exclusive` if the handle was made from a `&mut` and can write.
    pub(crate) access: Access,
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
    /// The [`Loans::id`] of the last launch that has noted its use of the allocation.
    pub last_user: AtomicU64,
}

impl Lender {
    pub fn new(allocation: Weak<dyn Any + Send + Sync>, is_on_cpu: bool) -> Lender {
        Lender { allocation, is_on_cpu, last_user: AtomicU64::new(0) }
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
}

impl Loans {
    /// Stands for the id in the launches that keep no record.
    pub const UNRECORDED: u64 = 2;

    pub fn new() -> Loans {
        static NEXT: AtomicU64 = AtomicU64::new(Loans::UNRECORDED + 2);
        // An id is even, which leaves its lowest bit to say that a use was a write.
        Loans { id: NEXT.fetch_add(2, Relaxed), used: Mutex::default() }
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
