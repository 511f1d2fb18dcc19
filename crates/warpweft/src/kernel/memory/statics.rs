//! The kernel's side of the statics that the host can also access.
//!
//! A kernel borrows one only inside a closure. A plain reference to a static could be kept past the
//! launch, while the host changes or frees what it points at.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;

use warpweft_image::MemorySpace;
use warpweft_image::record::VariableRecord;

use crate::abi::Bytes;
use crate::emulator::{in_kernel, note_use};
use crate::kernel::check::{self, note};
use crate::kernel::intrinsics;
use crate::kernel::params::data::DeviceData;

/// A value, and the record that its static's attribute attached. The compiler makes a device variable
/// of the value alone. Each CPU device makes a copy of it, unless it may be a lock.
#[repr(C)]
pub(crate) struct Variable<T> {
    value: UnsafeCell<T>,
    tag: Option<&'static VariableRecord>,
}

impl<T> Variable<T> {
    const fn new(value: T) -> Self {
        Variable { value: UnsafeCell::new(value), tag: None }
    }

    /// The record, if this is the static that was tagged.
    pub fn record(&self) -> Option<&'static VariableRecord> {
        self.tag.filter(|record| std::ptr::addr_eq(record.address, self))
    }

    #[inline(always)]
    #[track_caller]
    fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        let mut value = self.value.get() as *const T;
        if intrinsics::target() == 0
            && let Some(copy) = enter_on_cpu(self.record())
        {
            value = copy as *const T;
        }
        // SAFETY: this is a kernel, and the host writes the value only between launches.
        read(unsafe { &*value })
    }
}

/// Checks that a kernel is running, and notes that it uses this static. Returns the device's copy, if the static is tagged.
#[track_caller]
fn enter_on_cpu(record: Option<&VariableRecord>) -> Option<*const u8> {
    assert!(
        in_kernel(),
        "a device's static can be used in this way only inside a kernel; the host names the device, \
         as in `read(&device)`"
    );
    let record = record?;
    let copy = note_use(record)?;
    if record.writable != 0 || record.is_opaque {
        note!(Borrows { bytes: Bytes::of(copy, record.size as usize), has_atomics: true });
    }
    Some(copy)
}

/// Tests at compile time which traits the value in a static of type `S` implements. Each constant
/// resolves to the inherent one if its bounds hold, and otherwise to that of [`Otherwise`].
pub struct Probe<S>(PhantomData<S>);

/// The constants of a [`Probe`] for a value that lacks the trait in question.
pub trait Otherwise {
    /// The host cannot reach the value, or it is a constant.
    const WRITABLE: bool = false;
    /// The value is not `DeviceData`, or it is a constant.
    const IS_DATA: bool = false;
    /// The value is not `Copy`.
    const IS_COPY: bool = false;
}

impl<S> Otherwise for Probe<S> {}

macro_rules! probes {
    ($($type:ident),*) => {$(
        impl<T: DeviceData> Probe<$type<T>> {
            /// Whether the value has cells or atomics.
            pub const WRITABLE: bool = T::INTERIOR_MUTABLE;
            /// The value is `DeviceData`.
            pub const IS_DATA: bool = true;
        }
    )*};
}

probes!(Global, Managed, GlobalArray);

/// A type of static that the attribute for the memory space `SPACE` can tag.
///
/// # Safety
///
/// The type starts with a `Variable`, whose value has the given size and alignment.
#[diagnostic::on_unimplemented(
    message = "this attribute cannot tag a static of type `{Self}`",
    note = "`#[constant]` tags a `Constant<T>`, `#[device]` a `Global<T>` or a `GlobalArray<T>`, and `#[managed]` a `Managed<T>`"
)]
pub unsafe trait Taggable<const SPACE: u32> {
    /// The size of the device's variable.
    const SIZE: usize;
    /// The alignment of the device's variable.
    const ALIGN: usize;
    /// A layout hash of the value's type.
    const LAYOUT: u64;
    /// The offset of the tag.
    const TAG_OFFSET: usize;
}

/// Attaches a static's record to its initial value.
///
/// # Safety
///
/// The record describes the static that the result initialises, and no other static has its identity.
pub const unsafe fn tag<const SPACE: u32, T: Taggable<SPACE>>(
    mut value: T,
    record: &'static VariableRecord,
) -> T {
    let tag = (&raw mut value).cast::<Option<&VariableRecord>>();
    // SAFETY: the trait says where the tag is.
    unsafe { tag.byte_add(T::TAG_OFFSET).write(Some(record)) };
    value
}

/// A `#[constant]` static: constant memory, which the host writes and kernels read. Each device has a
/// copy of its own, and a program can have 64 KiB of them.
///
/// ```
/// # use warpweft::prelude::*;
/// #[constant]
/// static TAPS: Constant<[f32; 3]> = Constant::new([0.25, 0.5, 0.25]);
///
/// #[kernel]
/// fn blur(input: &[f32], out: Out<f32>) {
///     for (i, slot) in out {
///         *slot = (0..3).map(|k| TAPS.at(k) * input[i + k]).sum();
///     }
/// }
/// ```
#[repr(transparent)]
pub struct Constant<T>(pub(crate) Variable<T>);

/// A `#[device]` static: global memory, which the host reads and writes, and which kernels change
/// through the atomics or cells in it. Each device has a copy of its own.
///
/// ```
/// # use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
/// # use warpweft::prelude::*;
/// #[device]
/// static HITS: Global<AtomicU32> = Global::new(AtomicU32::new(0));
///
/// #[kernel]
/// fn count() {
///     HITS.with(|hits| hits.fetch_add(1, Relaxed));
/// }
/// ```
#[repr(transparent)]
pub struct Global<T>(pub(crate) Variable<T>);

/// A `#[managed]` static: like a [`Global`], in managed memory, which the host can also reach in place.
#[repr(transparent)]
pub struct Managed<T>(pub(crate) Variable<T>);

/// A `#[device]` static whose elements the host allocates, resizes and frees, separately on each device.
///
/// ```
/// # use warpweft::prelude::*;
/// #[device]
/// static PALETTE: GlobalArray<u32> = GlobalArray::new();
///
/// #[kernel]
/// fn paint(indices: &[u8], out: Out<u32>) {
///     for (i, slot) in out {
///         *slot = PALETTE.at(indices[i].into());
///     }
/// }
/// ```
#[repr(transparent)]
pub struct GlobalArray<T>(pub(crate) Variable<ArrayHeader<T>>);

/// The address and length of a global array's elements.
#[repr(C)]
pub(crate) struct ArrayHeader<T> {
    /// Null while the array is not allocated.
    pub ptr: *mut T,
    pub len: usize,
    /// Not zero during a launch that was given the elements for writing.
    pub lent: u32,
}

impl<T> ArrayHeader<T> {
    pub const UNALLOCATED: Self = ArrayHeader { ptr: std::ptr::null_mut(), len: 0, lent: 0 };
}

macro_rules! statics {
    ($($type:ident in $space:ident holds $value:ty),*) => {$(
        // SAFETY: kernels only share the value, and the host replaces it only between launches.
        unsafe impl<T: Send + Sync> Sync for $type<T> {}

        // SAFETY: the type is a transparent wrapper of such a variable.
        unsafe impl<T> Taggable<{ MemorySpace::$space as u32 }> for $type<T> {
            const SIZE: usize = size_of::<$value>();
            const ALIGN: usize = align_of::<$value>();
            const LAYOUT: u64 = crate::kernel::params::layout::of_bytes::<T>();
            const TAG_OFFSET: usize = std::mem::offset_of!(Variable<$value>, tag);
        }

        impl<T> fmt::Debug for $type<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    )*};
}

statics! {
    Constant in Constant holds T,
    Global in Global holds T,
    Managed in Managed holds T,
    GlobalArray in Global holds ArrayHeader<T>
}

macro_rules! values {
    ($($type:ident: $bound:path),*) => {$(
        impl<T: $bound> $type<T> {
            /// A static whose copy on each device starts as `value`.
            pub const fn new(value: T) -> Self {
                $type(Variable::new(value))
            }
        }

        impl<T: Copy> Probe<$type<T>> {
            /// The value is `Copy`.
            pub const IS_COPY: bool = true;
        }

        /// These methods are for kernels, and panic elsewhere.
        impl<T> $type<T> {
            /// Lends the value, in place, to `read`.
            #[inline(always)]
            #[track_caller]
            pub fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
                self.0.with(read)
            }

            /// A copy of the value. For a part of a large one, use [`with`](Self::with) or
            /// [`at`](Self::at).
            #[inline(always)]
            #[track_caller]
            pub fn get(&self) -> T
            where
                T: Copy,
            {
                self.with(|value| *value)
            }
        }

        impl<T: Copy, const N: usize> $type<[T; N]> {
            /// In a kernel, reads one element of a table, in place.
            #[inline(always)]
            #[track_caller]
            pub fn at(&self, index: usize) -> T {
                crate::kernel::params::view::check_index(index, N);
                self.with(|table| table[index])
            }
        }
    )*};
}

// A type that is `Copy` has no cell through which a kernel could write constant memory.
values!(Constant: Copy, Global: Sync, Managed: Sync);

impl<T: DeviceData> GlobalArray<T> {
    /// An array that has no elements on any device yet.
    #[allow(clippy::new_without_default, reason = "it is of use only as a static")]
    pub const fn new() -> Self {
        GlobalArray(Variable::new(ArrayHeader::UNALLOCATED))
    }

    /// In a kernel, lends the elements to `read`.
    ///
    /// # Panics
    ///
    /// Outside a kernel, if the array is not allocated on this device, or if the launch was also given
    /// it as an argument to write.
    #[inline(always)]
    #[track_caller]
    pub fn with<R>(&self, read: impl FnOnce(&[T]) -> R) -> R {
        let (ptr, len, lent) = self.0.with(|header| (header.ptr, header.len, header.lent));
        assert!(!ptr.is_null(), "this global array is not allocated on the device, or was freed");
        assert!(lent == 0, "this global array is also an argument that the kernel writes");
        check::borrow(ptr, len);
        // SAFETY: the host frees the elements only between launches, and no `&mut` to one exists.
        read(unsafe { &*std::ptr::slice_from_raw_parts(ptr, len) })
    }

    /// In a kernel, the number of elements. It panics as [`with`](Self::with) does.
    #[inline(always)]
    #[track_caller]
    #[allow(clippy::len_without_is_empty, reason = "`with` gives all of a slice's methods")]
    pub fn len(&self) -> usize {
        self.with(<[T]>::len)
    }

    /// In a kernel, reads one element. It panics as [`with`](Self::with) does, and out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, index: usize) -> T
    where
        T: Copy,
    {
        crate::kernel::params::view::check_index(index, self.len());
        self.with(|elements| elements[index])
    }
}
