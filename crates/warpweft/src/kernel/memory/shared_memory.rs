//! Static shared memory: [`shared!`](crate::shared), and what it expands to.

use std::ops::Deref;

use bytemuck::Pod;

use super::cell::DeviceCell;
use crate::abi::Bytes;
use crate::kernel::check::note;

/// Declares shared memory: one value for each block, which all its threads see.
///
/// For a [`Pod`] type `T` it gives a `&DeviceCell<T>`. For an atomic integer, or an array of them, it
/// gives a plain reference. The borrow lasts to the end of the enclosing block, so it cannot outlive
/// the kernel. The value starts with unspecified bits: write it, and then call
/// [`block::sync`](crate::block::sync).
///
/// Each place where the macro is written is one allocation, however often it runs, and a generic
/// function has one for each instance. A kernel may have 48 KiB of them. Outside a kernel it panics.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel(max_threads = 256)]
/// fn reverse_blocks(values: Out<f32>) {
///     let tile = shared!([f32; 256]);
///     let (me, last) = (thread::rank() as usize, block::thread_count() as usize - 1);
///     for (_, value) in values {
///         tile[me].set(*value);
///         block::sync();
///         *value = tile[last - me].get();
///         block::sync();
///     }
/// }
/// ```
#[macro_export]
macro_rules! shared {
    ($type:ty $(,)?) => {
        &*{
            #[allow(unused_imports)]
            use $crate::__private::shared_memory::LendAtomics as _;
            let address = $crate::__private::intrinsics::shared(
                const {
                    &$crate::__private::record::SharedRecord {
                        id: $crate::__private::describe::site_id(&|| ()),
                        size: ::core::mem::size_of::<$type>() as u64,
                        align: ::core::mem::align_of::<$type>() as u64,
                    }
                },
            );
            let new = $crate::__private::shared_memory::Allocation::<$type>::new;
            // SAFETY: the address is that of this allocation, and the result is only borrowed.
            unsafe { new(address) }.lend()
        }
    };
}

/// A block's copy of one allocation. Its `lend` is the inherent method where `T` is [`Pod`], and
/// otherwise that of [`LendAtomics`]: one trait cannot cover both.
pub struct Allocation<T>(*const T);

impl<T> Allocation<T> {
    /// # Safety
    ///
    /// `address` is that of a `T` in shared memory, and the result is dropped before the thread ends.
    #[inline(always)]
    pub unsafe fn new(address: *mut u8) -> Self {
        Allocation(address.cast())
    }
}

impl<T: Pod> Allocation<T> {
    /// Lends the allocation as a cell.
    #[inline(always)]
    pub fn lend(self) -> Loan<DeviceCell<T>> {
        Loan(self.0.cast())
    }
}

/// Lends an allocation of atomics as it is.
pub trait LendAtomics<T> {
    /// Lends the allocation.
    fn lend(self) -> Loan<T>
    where
        T: Atomics;
}

impl<T> LendAtomics<T> for Allocation<T> {
    #[inline(always)]
    fn lend(self) -> Loan<T> {
        note!(SharesAtomics(Bytes::of(self.0, 1)));
        Loan(self.0)
    }
}

/// An atomic integer, or an array of them.
///
/// # Safety
///
/// The type is valid for any bits, and threads may race on it.
#[diagnostic::on_unimplemented(
    message = "shared memory cannot hold `{Self}`",
    label = "neither `Pod` nor made of atomic integers",
    note = "shared memory starts with any bits, and threads may race on it: derive `bytemuck::Pod`, or store numbers"
)]
pub unsafe trait Atomics: Sync {}

// SAFETY: it holds only its elements.
unsafe impl<T: Atomics, const N: usize> Atomics for [T; N] {}

/// The temporary from which shared memory is borrowed.
pub struct Loan<T>(*const T);

impl<T> Deref for Loan<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: shared memory outlives its block's threads, and `T` is valid for any bits and
        // allows races.
        unsafe { &*self.0 }
    }
}
