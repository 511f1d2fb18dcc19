//! The safe way for a grid of two or three axes to write an image, a matrix or a volume.

use std::iter::FusedIterator;
use std::marker::PhantomData;

use warpweft_image::Access;

use super::data::DeviceData;
use super::layout;
use super::output::{Output, OutputIter, Walk, iterable};
use super::param::{Param, SizedWire};
use crate::kernel::groups::{grid, thread};
use crate::kernel::intrinsics;

/// One thread's coordinates along one axis.
#[derive(Clone, Copy, Debug)]
struct Axis {
    next: usize,
    first: usize,
    step: usize,
    len: usize,
}

impl Axis {
    #[inline(always)]
    fn new(first: usize, step: usize, len: usize) -> Axis {
        Axis { next: first, first, step, len }
    }

    #[inline(always)]
    fn is_inside(&self) -> bool {
        self.next < self.len
    }

    #[inline(always)]
    fn advance(&mut self) {
        // Neither term is above 2^63, so the sum does not wrap.
        self.next = self.next.wrapping_add(self.step);
    }

    /// Advances, and returns whether that passed the end, in which case the axis restarts.
    #[inline(always)]
    fn wraps(&mut self) -> bool {
        self.advance();
        let has_ended = !self.is_inside();
        if has_ended {
            self.next = self.first;
        }
        has_ended
    }
}

/// The walk that tiles an array of `AXES` axes with copies of the grid, along `x` first.
#[derive(Debug)]
pub struct Tiling<const AXES: usize> {
    /// Unless `once` is set, the two inner axes are inside their bounds whenever the outer one is.
    inner: Axis,
    /// A 2-D walk has no middle axis, and leaves this at its only coordinate.
    middle: Axis,
    outer: Axis,
    /// Whether the grid is known to have a thread for each element.
    once: bool,
}

impl<const AXES: usize> Tiling<AXES> {
    #[inline(always)]
    fn new(inner: Axis, middle: Axis, mut outer: Axis) -> Self {
        let once = intrinsics::fast_axes() as usize == AXES;
        if !(once || inner.is_inside() && middle.is_inside()) {
            outer.next = usize::MAX;
        }
        Tiling { inner, middle, outer, once }
    }

    /// The next coordinates, with the innermost first.
    #[inline(always)]
    fn step(&mut self) -> Option<(usize, usize, usize)> {
        let Tiling { inner, middle, outer, once } = self;
        if !outer.is_inside() || *once && !(middle.is_inside() && inner.is_inside()) {
            return None;
        }
        let place = (inner.next, middle.next, outer.next);
        if *once {
            outer.next = usize::MAX;
        } else if inner.wraps() && (AXES == 2 || middle.wraps()) {
            outer.advance();
        }
        Some(place)
    }
}

impl Iterator for Tiling<2> {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (x, _, y) = self.step()?;
        Some((x, y))
    }
}

impl Iterator for Tiling<3> {
    type Item = (usize, usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.step()
    }
}

impl<const AXES: usize> FusedIterator for Tiling<AXES> where Self: Iterator {}

// SAFETY: modulo the steps, the coordinates are the thread's own place in the flattened grid.
unsafe impl Walk for Tiling<2> {
    type Extent = (usize, usize);

    #[inline(always)]
    fn over((width, height): Self::Extent) -> Self {
        let (index, size) = (thread::global_index(), grid::global_size());
        let y = index.z.wrapping_mul(size.y).wrapping_add(index.y);
        Tiling::new(
            Axis::new(index.x, size.x, width),
            Axis::new(0, 1, 1),
            Axis::new(y, size.z.wrapping_mul(size.y), height),
        )
    }
}

// SAFETY: modulo the steps, the coordinates are the thread's own place in the grid.
unsafe impl Walk for Tiling<3> {
    type Extent = (usize, usize, usize);

    #[inline(always)]
    fn over((width, height, depth): Self::Extent) -> Self {
        let (index, size) = (thread::global_index(), grid::global_size());
        Tiling::new(
            Axis::new(index.x, size.x, width),
            Axis::new(index.y, size.y, height),
            Axis::new(index.z, size.z, depth),
        )
    }
}

/// Defines an output from its sizes, innermost first, and from the offset of the element at an index.
macro_rules! tiled_output {
    (
        $(#[$doc:meta])*
        $name:ident, $axes:literal, [$($(#[$size_doc:meta])* $size:ident),*],
        |$out:ident, $index:pat_param| $offset:expr
    ) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'a, T> {
            /// The raw pointer also makes the type `!Send`.
            ptr: *mut T,
            $($size: usize,)*
            borrow: PhantomData<&'a mut [T]>,
        }

        impl<T> $name<'_, T> {$(
            $(#[$size_doc])*
            #[inline(always)]
            pub fn $size(&self) -> usize {
                self.$size
            }
        )*}

        impl<'a, T> Output for $name<'a, T> {
            type Walk = Tiling<$axes>;
            type Item = &'a mut T;

            #[inline(always)]
            fn extent(&self) -> <Self::Walk as Walk>::Extent {
                ($(self.$size),*)
            }

            #[inline(always)]
            unsafe fn item(&self, $index: <Self::Walk as Iterator>::Item) -> &'a mut T {
                let $out = self;
                // SAFETY: by the caller's contract, the element is in bounds and is this thread's own.
                unsafe {
                    let element = self.ptr.add($offset);
                    // LLVM forgets that the pointer is not null, and would test each element for `None`.
                    std::hint::assert_unchecked(!element.is_null());
                    &mut *element
                }
            }
        }

        iterable!($name<T>);

        // SAFETY: each thread reaches only its own elements.
        unsafe impl<T: DeviceData> Param for $name<'_, T> {
            type Borrowed<'a> = $name<'a, T>;

            const SIZE: usize = size_of::<SizedWire<T, $axes>>();
            const ACCESS: Option<Access> = Some(Access::Exclusive);
            const WALK_AXES: u32 = $axes;
            const POINTEE_ALIGN: usize = align_of::<T>();
            const ELEMENT_SIZE: usize = size_of::<T>();
            const LAYOUT: u64 = layout::of::<T>();
            const PRIMITIVE: &'static str = T::PRIMITIVE;

            #[inline(always)]
            unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
                // SAFETY: the caller's contract.
                let wire = unsafe { value.cast::<SizedWire<T, $axes>>().read() };
                let SizedWire { ptr, sizes: [$($size),*] } = wire;
                $name { ptr, $($size,)* borrow: PhantomData }
            }
        }
    };
}

tiled_output! {
    /// A buffer of rows that a kernel writes, each element from one thread. The host passes
    /// [`Buffer::as_2d`](crate::Buffer::as_2d).
    ///
    /// Iterating gives this thread's elements, with their `(x, y)` and their current values. The first
    /// is at the thread's [`global_index`](thread::global_index). A grid that is smaller than the buffer
    /// is tiled over it, along the rows and then down. A grid's layers along `z` lie one below the
    /// other. So a grid of any size and shape visits each element once.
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
    Out2d, 2,
    [
        /// How many elements a row has.
        width,
        /// How many rows there are.
        height
    ],
    |out, (x, y)| y.wrapping_mul(out.width).wrapping_add(x)
}

tiled_output! {
    /// A buffer of layers of rows that a kernel writes, each element from one thread. The host passes
    /// [`Buffer::as_3d`](crate::Buffer::as_3d).
    ///
    /// Iterating gives this thread's elements, with their `(x, y, z)` and their current values. The
    /// first is at the thread's [`global_index`](thread::global_index). A grid that is smaller than the
    /// buffer is tiled over it, so a grid of any size and shape visits each element once.
    ///
    /// ```
    /// # use warpweft::prelude::*;
    /// #[kernel]
    /// fn difference_along_z(field: &[f32], out: Out3d<f32>) {
    ///     let (width, height) = (out.width(), out.height());
    ///     for ((x, y, z), slot) in out {
    ///         let at = |z: usize| field[(z * height + y) * width + x];
    ///         *slot = at(z + 1) - at(z);
    ///     }
    /// }
    /// ```
    Out3d, 3,
    [
        /// How many elements a row has.
        width,
        /// How many rows a layer has.
        height,
        /// How many layers there are.
        depth
    ],
    |out, (x, y, z)| z.wrapping_mul(out.height).wrapping_add(y).wrapping_mul(out.width).wrapping_add(x)
}

/// One thread's elements of an [`Out2d`], with their `(x, y)`.
pub type Out2dIter<'a, T> = OutputIter<Out2d<'a, T>>;
