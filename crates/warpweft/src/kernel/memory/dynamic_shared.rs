//! Shared memory whose size is chosen at the launch.

use std::ops::Deref;

use bytemuck::Pod;
use warpweft_image::Access;

use super::cell::DeviceCell;
use crate::kernel::intrinsics;
use crate::kernel::params::layout;
use crate::kernel::params::param::Param;

/// The alignment of a block's dynamic shared memory. A type that needs more gets padding in which it can
/// be aligned.
pub(crate) const BASE_ALIGN: usize = 16;

/// Shared memory whose length the host gives as the argument: a slice of cells for each block.
///
/// As with [`shared!`](crate::shared), the cells start with unspecified bits. A kernel can have several
/// of these, and together they can take all of a block's
/// [shared memory](crate::Properties::max_shared_memory), past 48 KiB too.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn reverse(tile: DynamicShared<f32>, values: Out<f32>) {
///     for (i, value) in values {
///         tile[i].set(*value);
///         block::sync();
///         *value = tile[tile.len() - 1 - i].get();
///     }
/// }
///
/// # let device = Device::best()?;
/// let mut values = device.upload(&[1.0, 2.0, 3.0])?;
/// reverse(3, &mut values).launch(&device, Grid::new(1, 3))?;
/// assert_eq!(values.to_vec()?, [3.0, 2.0, 1.0]);
/// # Ok::<(), warpweft::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct DynamicShared<'a, T>(&'a [DeviceCell<T>]);

impl<T> Deref for DynamicShared<'_, T> {
    type Target = [DeviceCell<T>];

    #[inline(always)]
    fn deref(&self) -> &[DeviceCell<T>] {
        self.0
    }
}

impl<T> std::fmt::Debug for DynamicShared<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DynamicShared(len {})", self.len())
    }
}

// SAFETY: the wire value is an offset into the block's dynamic shared memory, and a length.
unsafe impl<T: Pod> Param for DynamicShared<'_, T> {
    type Borrowed<'a> = DynamicShared<'a, T>;

    const SIZE: usize = size_of::<[usize; 2]>();
    const ACCESS: Option<Access> = None;
    const POINTEE_ALIGN: usize = align_of::<T>();
    const LAYOUT: u64 = layout::of_bytes::<T>();
    const PRIMITIVE: &'static str = "";

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the launch reserved that part, and cells of `Pod` values are valid for any bits.
        unsafe {
            let [offset, len] = value.cast::<[usize; 2]>().read();
            let mut first = intrinsics::dynamic_shared().add(offset);
            if const { align_of::<T>() > BASE_ALIGN } {
                let to_boundary = intrinsics::shared_address(first).wrapping_neg() as usize;
                first = first.add(to_boundary & const { align_of::<T>() - 1 });
            }
            DynamicShared(&*std::ptr::slice_from_raw_parts(first.cast(), len))
        }
    }
}
