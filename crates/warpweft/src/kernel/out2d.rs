//! The safe way for a two-dimensional grid to write an image or a matrix.

use std::iter::FusedIterator;
use std::marker::PhantomData;

use warpweft_image::Access;

use super::data::DeviceData;
use super::layout;
use super::param::Param;
use super::{grid, intrinsics, thread};

/// A buffer of rows that a kernel writes, each element from one thread.
///
/// Iterating gives this thread's elements, with their `(x, y)` and their current values. The first is
/// at the thread's [`global_index`](thread::global_index). A grid that is smaller than the buffer is
/// laid over it again and again, along the rows and then down. A grid's layers along `z` lie one below
/// the other. So a grid of any size and shape visits each element once.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn transpose(input: &[f32], out: Out2d<f32>) {
///     let height = out.height();
///     for ((x, y), slot) in out {
///         *slot = input[x * height + y];
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Out2d<'a, T> {
    /// Being a raw pointer, it also keeps the value on its own thread.
    ptr: *mut T,
    width: usize,
    height: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> Out2d<'_, T> {
    /// How many elements a row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// How many rows there are.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.height
    }

    /// This thread's elements, leaving the buffer for another pass over the same ones.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> Out2dIter<'_, T> {
        Out2d { ..*self }.into_iter()
    }
}

impl<'a, T> IntoIterator for Out2d<'a, T> {
    type Item = ((usize, usize), &'a mut T);
    type IntoIter = Out2dIter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> Out2dIter<'a, T> {
        let (index, size) = (thread::global_index(), grid::global_size());
        let (x, y) = (index.x, index.z.wrapping_mul(size.y).wrapping_add(index.y));
        let once = intrinsics::is_covered();
        Out2dIter {
            x,
            y: if once || x < self.width { y } else { usize::MAX },
            first_x: x,
            once,
            step_x: size.x,
            step_y: size.z.wrapping_mul(size.y),
            out: self,
        }
    }
}

impl<'a, T> IntoIterator for &'a mut Out2d<'_, T> {
    type Item = ((usize, usize), &'a mut T);
    type IntoIter = Out2dIter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> Out2dIter<'a, T> {
        self.iter_mut()
    }
}

/// One thread's elements of an [`Out2d`], with their `(x, y)`.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Out2dIter<'a, T> {
    out: Out2d<'a, T>,
    /// Unless `once` is set, it is below the width while `y` is below the height.
    x: usize,
    y: usize,
    first_x: usize,
    step_x: usize,
    step_y: usize,
    /// Whether the grid is known to have a thread for each element.
    once: bool,
}

impl<'a, T> Iterator for Out2dIter<'a, T> {
    type Item = ((usize, usize), &'a mut T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (x, y, Out2d { ptr, width, height, .. }) = (self.x, self.y, &self.out);
        if y >= *height || self.once && x >= *width {
            return None;
        }
        // No term is above 2^63, so neither sum wraps.
        self.x = x.wrapping_add(self.step_x);
        if self.once {
            self.y = usize::MAX;
        } else if self.x >= *width {
            self.x = self.first_x;
            self.y = y.wrapping_add(self.step_y);
        }
        // SAFETY: both coordinates are in bounds. Modulo the steps they are this thread's own place
        // in the grid, and this walk, which holds the thread's only access, gives them once.
        unsafe {
            let element = ptr.add(y.wrapping_mul(*width).wrapping_add(x));
            // LLVM loses sight of that, and would test each element for being the `None`.
            std::hint::assert_unchecked(!element.is_null());
            Some(((x, y), &mut *element))
        }
    }
}

impl<T> FusedIterator for Out2dIter<'_, T> {}

#[repr(C)]
struct Wire<T> {
    ptr: *mut T,
    width: u64,
    height: u64,
}

// SAFETY: each thread reaches only its own elements.
unsafe impl<T: DeviceData> Param for Out2d<'_, T> {
    type Borrowed<'a> = Out2d<'a, T>;

    const SIZE: usize = size_of::<Wire<T>>();
    const ACCESS: Option<Access> = Some(Access::Exclusive);
    const WALK_AXES: u32 = 2;
    const POINTEE_ALIGN: usize = align_of::<T>();
    const LAYOUT: u64 = layout::of::<T>();
    const PRIMITIVE: &'static str = T::PRIMITIVE;

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the caller's contract.
        let Wire { ptr, width, height } = unsafe { value.cast::<Wire<T>>().read() };
        Out2d { ptr, width: width as usize, height: height as usize, borrow: PhantomData }
    }
}
