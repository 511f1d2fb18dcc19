//! An output of which each thread writes several neighbouring elements.

use warpweft_image::Access;

use super::data::DeviceData;
use super::out::Out;
use super::param::Param;

/// A buffer of `T`s that a kernel writes in chunks of `N`, which load and store up to 16 bytes at a time.
///
/// [`split`](Self::split) divides it as [`slice::as_chunks`] divides an input. The buffer may have any
/// length and start anywhere. A grid with one thread for each chunk covers it in one pass, but as with
/// [`Out`], any grid gives the right result.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn double(x: &[f32], y: OutChunks<f32, 4>) {
///     let ((x, x_tail), (y, y_tail)) = (x.as_chunks::<4>(), y.split());
///     for (i, y) in y {
///         *y = x[i].map(|x| 2.0 * x);
///     }
///     for (i, y) in y_tail {
///         *y = 2.0 * x_tail[i];
///     }
/// }
/// ```
///
/// It is a parameter, and not a method of `Out`, because all threads must divide the buffer alike.
#[derive(Debug)]
pub struct OutChunks<'a, T, const N: usize>(Out<'a, T>);

impl<'a, T, const N: usize> OutChunks<'a, T, N> {
    /// How many `T`s the whole buffer has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the whole buffer is empty.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The whole chunks, and the fewer than `N` elements after them. Each is indexed from 0.
    #[inline(always)]
    pub fn split(mut self) -> (Out<'a, [T; N]>, Out<'a, T>) {
        const { assert!(N > 0, "a chunk needs at least one element") };
        let (start, chunks, tail) = (self.0.as_mut_ptr(), self.len() / N, self.len() % N);
        // SAFETY: the parts lie in the buffer and do not overlap. They are a thread's only way to reach
        // it, and every thread gets the same two.
        unsafe {
            let rest = start.cast::<[T; N]>().add(chunks).cast();
            (Out::from_raw_parts(start.cast(), chunks), Out::from_raw_parts(rest, tail))
        }
    }
}

// SAFETY: its wire value is that of an `Out`, and each thread reaches only its own elements.
unsafe impl<T: DeviceData, const N: usize> Param for OutChunks<'_, T, N> {
    type Borrowed<'a> = OutChunks<'a, T, N>;

    const SIZE: usize = Out::<T>::SIZE;
    const ACCESS: Option<Access> = Out::<T>::ACCESS;
    const WALK_AXES: u32 = 1;
    const WALK_CHUNK: usize = N;
    const POINTEE_ALIGN: usize = Out::<T>::POINTEE_ALIGN;
    const LAYOUT: u64 = Out::<T>::LAYOUT;
    const PRIMITIVE: &'static str = Out::<T>::PRIMITIVE;

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the caller's contract.
        OutChunks(unsafe { Out::<T>::read(value) })
    }
}
