//! Memory that any thread may read and write.

use std::cell::UnsafeCell;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::atomic;

use bytemuck::{Pod, Zeroable};

use crate::abi::Bytes;
use crate::kernel::check::note;
use crate::kernel::intrinsics;
use crate::kernel::params::data::DeviceData;

/// A value that any thread may read and write: an element of shared memory, or the target of a scatter.
///
/// On a GPU, [`get`](Self::get) and [`set`](Self::set) are plain loads and stores. Put a barrier
/// between one thread's write and another's read. Without one the read gives an unspecified value,
/// which is never undefined behaviour, because a [`Pod`] type is valid for any bits. In a build with
/// debug assertions, the CPU device reports such a race as an error.
///
/// A cell of an array is an array of cells, so `tile[y][x].get()` reads one element.
#[derive(Default)]
#[repr(transparent)]
pub struct DeviceCell<T>(UnsafeCell<T>);

// SAFETY: every shared access is made of words that may race, and any mix of words is a valid `T`.
unsafe impl<T: Pod + Send> Sync for DeviceCell<T> {}
// SAFETY: the wrapper is transparent.
unsafe impl<T: Zeroable> Zeroable for DeviceCell<T> {}

// SAFETY: it holds only a `T`.
unsafe impl<T: DeviceData + Pod> DeviceData for DeviceCell<T> {
    const INTERIOR_MUTABLE: bool = true;
    const PRIMITIVE: &'static str = T::PRIMITIVE;
    const MAY_HAVE_ATOMICS: bool = false;
    const PARTS: u64 = T::PARTS;
}

/// A unit in which cells are read and written.
trait Word: Sized {
    /// Copies the `T` in a cell to `to`, which is the thread's own.
    unsafe fn load<T>(cell: *const T, to: *mut T);
    /// Copies the `T` at `from`, which is the thread's own, to a cell.
    unsafe fn store<T>(from: *const T, cell: *mut T);
}

macro_rules! words {
    ($($word:ty: $load:ident $store:ident),*) => {$(
        impl Word for $word {
            #[inline(always)]
            unsafe fn load<T>(cell: *const T, to: *mut T) {
                let (cell, to) = (cell.cast::<Self>(), to.cast::<Self>());
                for i in 0..const { size_of::<T>() / size_of::<Self>() } {
                    // SAFETY: a `T` is made of aligned words of this size.
                    unsafe { to.add(i).write(intrinsics::$load(cell.add(i))) };
                }
            }

            #[inline(always)]
            unsafe fn store<T>(from: *const T, cell: *mut T) {
                let (from, cell) = (from.cast::<Self>(), cell.cast::<Self>());
                for i in 0..const { size_of::<T>() / size_of::<Self>() } {
                    // SAFETY: a `T` is made of aligned words of this size.
                    unsafe { intrinsics::$store(cell.add(i), from.add(i).read()) };
                }
            }
        }
    )*};
}

words!(u8: load_u8 store_u8, u16: load_u16 store_u16, u32: load_u32 store_u32, u64: load_u64 store_u64);

/// Calls a method of the widest [`Word`] that a type's alignment allows. So an array and its elements
/// agree on the size of the accesses that race.
macro_rules! by_words {
    ($type:ty, $method:ident $arguments:tt) => {
        match const { align_of::<$type>() } {
            1 => u8::$method $arguments,
            2 => u16::$method $arguments,
            4 => u32::$method $arguments,
            _ => u64::$method $arguments,
        }
    };
}

impl<T: Pod> DeviceCell<T> {
    /// A cell that holds `value`.
    #[inline]
    pub const fn new(value: T) -> Self {
        DeviceCell(UnsafeCell::new(value))
    }

    /// Reads the value.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn get(&self) -> T {
        note!(Reads(Bytes::of(self, 1)));
        self.guess()
    }

    /// Reads the value for a caller that does not rely on it, and so may race.
    #[inline(always)]
    pub(crate) fn guess(&self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the words cover both values exactly, and any bits are a valid `T`.
        unsafe {
            by_words!(T, load(self.as_ptr(), value.as_mut_ptr()));
            value.assume_init()
        }
    }

    /// Writes the value.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn set(&self, value: T) {
        note!(Writes { bytes: Bytes::of(self, 1), value: (&raw const value).cast() });
        // SAFETY: the words cover both values exactly, and a `T` has no padding.
        unsafe { by_words!(T, store(&raw const value, self.as_ptr())) }
    }

    /// Reads the value, and writes back the result of `change`. This is not atomic.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn update(&self, change: impl FnOnce(T) -> T) {
        self.set(change(self.get()));
    }

    /// The value's address.
    #[inline(always)]
    pub const fn as_ptr(&self) -> *mut T {
        self.0.get()
    }

    /// The value.
    #[inline]
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: Pod, const N: usize> Deref for DeviceCell<[T; N]> {
    type Target = [DeviceCell<T>; N];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        // SAFETY: cells are transparent, and both types access the same words.
        unsafe { &*self.as_ptr().cast() }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for DeviceCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceCell").field(&self.get()).finish()
    }
}

macro_rules! atomic_views {
    ($($integer:ty: $atomic:ident),*) => {$(
        impl DeviceCell<$integer> {
            /// The same memory as an atomic.
            #[inline(always)]
            pub fn as_atomic(&self) -> &atomic::$atomic {
                const { assert!(align_of::<$integer>() == align_of::<atomic::$atomic>()) };
                note!(ViewsAsAtomic(Bytes::of(self, 1)));
                // SAFETY: it is aligned, and the cell's own accesses are single words of this size.
                unsafe { &*self.as_ptr().cast() }
            }
        }

        // SAFETY: an atomic integer is valid for any bits.
        unsafe impl super::shared_memory::Atomics for atomic::$atomic {}
    )*};
}

atomic_views!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64, usize: AtomicUsize);
atomic_views!(i8: AtomicI8, i16: AtomicI16, i32: AtomicI32, i64: AtomicI64, isize: AtomicIsize);
