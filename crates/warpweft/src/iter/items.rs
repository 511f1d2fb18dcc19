//! What the ends need of a chain's items.

use crate::{Buffer, DeviceData};

/// A type that a parallel iterator can store in a buffer, or return to the host: any that is [`DeviceData`] and `Copy`.
#[diagnostic::on_unimplemented(
    message = "a parallel iterator cannot store or return a `{Self}`",
    label = "the items here must be `DeviceData` and `Copy`",
    note = "a reference points into device memory: add `.copied()`, or `map` the items to values",
    note = "for a type of your own, add `#[derive(Clone, Copy, DeviceData)]`"
)]
pub trait DeviceItem: DeviceData + Copy {}

#[diagnostic::do_not_recommend]
impl<T: DeviceData + Copy> DeviceItem for T {}

/// Names the buffer of a type. Through this, `collect` can be written with its type argument, as in rayon, or without.
pub trait InBuffer: Sized {
    /// `Buffer<Self>`.
    type Buffer;

    #[doc(hidden)]
    fn __buffer(buffer: Buffer<Self>) -> Self::Buffer;
}

impl<T> InBuffer for T {
    type Buffer = Buffer<T>;

    fn __buffer(buffer: Buffer<T>) -> Buffer<T> {
        buffer
    }
}

/// An integer, or a reference to one, that stands for an index or a histogram's bin.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not an index",
    note = "`map` the items to integers first"
)]
pub trait Position {
    /// The index. One that is negative or too large for a `usize` gives `usize::MAX`.
    fn position(self) -> usize;
}

macro_rules! positions {
    ($($type:ty),*) => {$(
        impl Position for $type {
            #[inline(always)]
            fn position(self) -> usize {
                self.try_into().unwrap_or(usize::MAX)
            }
        }
    )*};
}

positions!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<T: Position + Copy> Position for &T {
    #[inline(always)]
    fn position(self) -> usize {
        (*self).position()
    }
}
