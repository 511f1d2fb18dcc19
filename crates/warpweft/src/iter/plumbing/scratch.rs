//! Memory that lasts for one end, and through which a task's threads talk to each other.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::{self, AtomicU32, AtomicU64, Ordering::*};

use warpweft_image::Access;

use super::parts;
use crate::atomic::DeviceScope;
use crate::backend::Space;
use crate::error::Result;
use crate::kernel::intrinsics;
use crate::kernel::params::handle::Elements;
use crate::runtime::memory::{Region, layout_of};
use crate::runtime::storage::Mutable;
use crate::{Buffer, DeviceCell, DeviceData, DeviceSlice, Stream};

/// Room for some `T`s, from the device's pool. Dropping it frees the memory after the work that uses it.
pub struct Scratch<T> {
    region: Region,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> Scratch<T> {
    pub fn uninitialised(stream: &Stream, len: usize) -> Result<Scratch<T>> {
        let region = Region::allocate(&stream.immediate()?, Space::Device, layout_of::<T>(len)?)?;
        Ok(Scratch { region, len, element: PhantomData })
    }

    /// Room that is zeroed in the stream's order, and so again by each launch of a graph.
    pub fn zeroed(stream: &Stream, len: usize) -> Result<Scratch<T>> {
        let scratch = Scratch::uninitialised(stream, len)?;
        // SAFETY: the memory has no type until a task has written it.
        unsafe { scratch.region.zero(stream) }.map(|()| scratch)
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn shared(&self) -> Shared<'_, T> {
        // SAFETY: the handle borrows the memory, and gives only raw pointers into it.
        Shared(unsafe { DeviceSlice::new(self.region.handle::<T>(self.len, Access::Shared)) })
    }

    pub fn exclusive(&mut self) -> Elements<'_, T> {
        // SAFETY: the handle borrows the memory exclusively.
        unsafe { Elements::new(self.region.handle::<T>(self.len, Access::Exclusive)) }
    }

    /// Keeps only the first `len` elements. The rest of the memory is freed with them.
    pub fn truncate(&mut self, len: usize) {
        self.region.truncate(len * size_of::<T>());
        self.len = len;
    }

    /// Makes a buffer of the first `len` elements.
    ///
    /// # Safety
    ///
    /// Work that is queued writes each of those, or else no work will take them for `T`s.
    pub unsafe fn into_buffer(mut self, len: usize) -> Buffer<T>
    where
        T: DeviceData,
    {
        self.truncate(len);
        // SAFETY: the caller's contract.
        unsafe { Buffer::from_region(self.region, len) }
    }

    /// Waits for the work that writes every element, and makes a buffer of them unless that has failed.
    ///
    /// # Safety
    ///
    /// Such work has been queued.
    pub unsafe fn finish(self) -> Result<Buffer<T>>
    where
        T: DeviceData,
    {
        let len = self.len;
        // SAFETY: the work has succeeded.
        self.region.wait().map(|()| unsafe { self.into_buffer(len) })
    }
}

/// An element that threads may race on. The compiler sees the cell, and assumes nothing about aliasing.
#[repr(transparent)]
struct Racy<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: it is reached only through raw pointers.
unsafe impl<T> Sync for Racy<T> {}

/// A handle to memory that any thread may read or write.
pub struct Shared<'a, T>(DeviceSlice<'a, Racy<T>>);

parts!([T] Shared<'_, T> => 0);

impl<'a, T> Shared<'a, T> {
    pub fn of(buffer: &'a mut Buffer<T, impl Mutable>) -> Self
    where
        T: DeviceData,
    {
        // SAFETY: the handle borrows the buffer exclusively.
        Shared(unsafe { DeviceSlice::new(*buffer.exclusive().raw()) })
    }

    /// A handle that must only be read through.
    pub fn reading(handle: DeviceSlice<'a, T>) -> Self {
        // SAFETY: the handle has the same borrow, and gives only raw pointers.
        Shared(unsafe { DeviceSlice::new(*handle.raw()) })
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The address of an element.
    ///
    /// # Safety
    ///
    /// `index` is at most the length.
    #[inline(always)]
    pub unsafe fn at(&self, index: usize) -> *mut T {
        // SAFETY: the caller's contract.
        unsafe { self.0.raw().ptr.cast::<T>().add(index) }
    }
}

impl<T> Clone for Shared<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<'_, T> {}

/// An integer with relaxed atomic operations among the device's threads. The CPU device's race checker does not see
/// them, and so lets a task's blocks run in parallel.
///
/// For each method, `at` must be valid and aligned, and be accessed only atomically in the meantime.
pub trait Word: Copy {
    unsafe fn load(at: *mut Self) -> Self;
    unsafe fn store(at: *mut Self, value: Self);
    /// Adds, wrapping around, and returns the old value.
    unsafe fn add(at: *mut Self, value: Self) -> Self;
    /// Raises the word to `value`, if that is greater, and returns the old value.
    unsafe fn raise(at: *mut Self, value: Self) -> Self;
}

macro_rules! words {
    ($($word:ty: $atomic:ty),*) => {$(
        impl Word for $word {
            words!(@ $atomic, load() -> Self = load);
            words!(@ $atomic, store(value) -> () = store);
            words!(@ $atomic, add(value) -> Self = fetch_add);
            words!(@ $atomic, raise(value) -> Self = fetch_max);
        }
    )*};
    (@ $atomic:ty, $name:ident($($value:ident)?) -> $result:ty = $method:ident) => {
        #[inline(always)]
        unsafe fn $name(at: *mut Self $(, $value: Self)?) -> $result {
            // SAFETY: the trait's contract, and a cell has the layout of its value.
            unsafe {
                if intrinsics::target() == 0 {
                    <$atomic>::from_ptr(at).$method($($value,)? Relaxed)
                } else {
                    (*at.cast::<DeviceCell<Self>>()).atomic(DeviceScope).$method($($value,)? Relaxed)
                }
            }
        }
    };
}

words!(u32: AtomicU32, u64: AtomicU64);

/// Counts the caller's block as done, and returns whether it is the last of `blocks`. That one then sees what the
/// others wrote before their calls. If a block has failed, none is the last.
///
/// # Safety
///
/// `done` is a [`Word`] that started as zero, and one thread of each block calls this once.
#[inline(always)]
pub unsafe fn is_last_block(done: *mut u32, blocks: usize) -> bool {
    let fence = || {
        if intrinsics::target() == 0 {
            atomic::fence(AcqRel);
        } else {
            crate::atomic::fence(DeviceScope, AcqRel);
        }
    };
    fence();
    // SAFETY: the caller's contract.
    let is_last = unsafe { Word::add(done, 1) } as usize == blocks.wrapping_sub(1);
    if is_last {
        fence();
    }
    is_last
}

/// Keeps each of a series of launches from running after an earlier one has failed, since that may have left memory
/// uninitialised. Each block counts itself when it is done.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    done: Shared<'a, u64>,
}

parts!([] Progress<'_> => done);

impl<'a> Progress<'a> {
    /// `counter` has one element, which is zeroed.
    pub fn new(counter: &'a Scratch<u64>) -> Self {
        assert!(counter.len == 1);
        Progress { done: counter.shared() }
    }

    /// Whether the `blocks` blocks of the earlier launches are all done.
    #[inline(always)]
    pub fn has_reached(&self, blocks: usize) -> bool {
        // SAFETY: the counter is only accessed atomically.
        unsafe { Word::load(self.done.at(0)) >= blocks as u64 }
    }

    #[inline(always)]
    pub fn count_block(&self) {
        // SAFETY: as above.
        unsafe { Word::add(self.done.at(0), 1) };
    }
}
