//! The parameter types that borrow device memory, and the *wire values* that a launch passes for them.

use warpweft_image::{Access, Owner};

use super::data::DeviceData;
use super::layout;
use crate::kernel::check;

/// A type of kernel parameter that borrows memory for the length of a launch.
///
/// The macro names it with `'static` for its lifetime, and the kernel gets [`Param::Borrowed`].
///
/// # Safety
///
/// `Borrowed<'a>` is `Self` with the lifetime `'a`, and lends out nothing for longer. If `ACCESS` is
/// set, the wire value starts with a pointer into global memory, and safe code can do no more through
/// that pointer than `ACCESS` says.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    label = "not a kernel parameter",
    note = "a kernel borrows device memory as `&[T]`, `&T`, `Out<T>`, `Out2d<T>` or a raw pointer, where `T: DeviceData`",
    note = "for a struct of your own that holds `DeviceSlice`s, add `#[derive(KernelArg)]`"
)]
pub unsafe trait Param {
    /// The type that the kernel receives.
    type Borrowed<'a>;

    /// The size of the wire value, which is what the launch passes.
    const SIZE: usize;
    /// The alignment of the wire value.
    const ALIGN: usize = align_of::<u64>();
    /// The kernel's access through the wire value's pointer, if it has a pointer.
    const ACCESS: Option<Access>;
    /// The alignment of the target of the wire value's pointer.
    const POINTEE_ALIGN: usize;
    /// A [hash](super::layout) of the element type.
    const LAYOUT: u64;
    /// The size of an element, if the wire value is a pointer followed by the lengths of the axes.
    const ELEMENT_SIZE: usize = 0;
    /// If the wire value is a view's descriptor, the number of its axes.
    const VIEW_AXES: u32 = 0;
    /// For an output, the number of axes along which its elements are distributed among the threads.
    const WALK_AXES: u32 = 0;
    /// For an output, the number of elements that a thread takes at a time.
    const WALK_CHUNK: usize = 1;
    /// For an output, whether a thread, a warp or a block handles each item.
    const WALK_OWNER: Owner = Owner::Thread;
    /// The name of the primitive element type, or the empty string.
    const PRIMITIVE: &'static str;
    /// For a wire value that holds handles, its [witness](super::holder::witness).
    const WITNESS: Option<fn()> = None;

    /// Makes one thread's parameter.
    ///
    /// # Safety
    ///
    /// `value` points at an aligned wire value, whose memory allows `ACCESS` for `'a`. Each thread of
    /// the launch calls this at most once.
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a>;
}

/// The wire value of a slice or an `Out`.
#[repr(C)]
pub(crate) struct SliceWire<T> {
    pub ptr: *mut T,
    pub len: u64,
}

/// The wire value of an output that has `N` sizes, the innermost first.
#[repr(C)]
pub(crate) struct SizedWire<T, const N: usize> {
    pub ptr: *mut T,
    pub sizes: [usize; N],
}

/// Returns the access that a kernel has through a `&T`.
pub(crate) const fn shared_access<T: DeviceData>() -> Access {
    if T::INTERIOR_MUTABLE { Access::Shared } else { Access::Read }
}

// SAFETY: a shared slice writes only through interior mutability.
unsafe impl<T: DeviceData> Param for &[T] {
    type Borrowed<'a> = &'a [T];

    const SIZE: usize = size_of::<SliceWire<T>>();
    const ACCESS: Option<Access> = Some(shared_access::<T>());
    const POINTEE_ALIGN: usize = align_of::<T>();
    const LAYOUT: u64 = layout::of::<T>();
    const ELEMENT_SIZE: usize = size_of::<T>();
    const PRIMITIVE: &'static str = T::PRIMITIVE;

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> &'a [T] {
        // SAFETY: the caller's contract.
        unsafe {
            let SliceWire { ptr, len } = value.cast::<SliceWire<T>>().read();
            check::borrow(ptr, len as usize);
            &*std::ptr::slice_from_raw_parts(ptr, len as usize)
        }
    }
}

macro_rules! thin_pointers {
    ($($type:ty => $borrowed:ty, $access:expr, $count:expr;)*) => {$(
        // SAFETY: the wire value is the pointer itself, and the access is all that its type allows.
        unsafe impl<T: DeviceData> Param for $type {
            type Borrowed<'a> = $borrowed;

            const SIZE: usize = size_of::<Self>();
            const ACCESS: Option<Access> = Some($access);
            const POINTEE_ALIGN: usize = align_of::<T>();
            const LAYOUT: u64 = layout::of::<T>();
            const PRIMITIVE: &'static str = T::PRIMITIVE;

            #[inline(always)]
            unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
                // SAFETY: the caller's contract.
                let pointer = unsafe { value.cast::<$borrowed>().read() };
                check::borrow::<T>(pointer, $count);
                pointer
            }
        }
    )*};
}

thin_pointers! {
    &T => &'a T, shared_access::<T>(), 1;
    *const T => *const T, Access::Shared, usize::MAX;
    *mut T => *mut T, Access::Shared, usize::MAX;
}
