//! Loads and stores the elements of a row that are in a chunk's columns.
//!
//! A row that is contiguous and aligned moves in *pieces* of up to 16 bytes, and any other one element at a time. The
//! choice is made at run time, so a kernel has both paths, and the narrow one must not slow the wide one down.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::chunk::{Chunk, LANES};
use crate::kernel::{hint, intrinsics};
use crate::ptx;

/// The `U`s of one row that are in the columns of a chunk of `T`s.
#[derive(Debug)]
pub(super) struct Elements<U, T, const N: usize> {
    pub row: *mut U,
    pub stride: isize,
    pub chunk: Chunk<T, N>,
}

/// Calls a method with the integer type of a piece.
macro_rules! by_pieces {
    ($elements:ident.$method:ident($($argument:expr),*)) => {
        match Self::PIECE {
            16 => $elements.$method::<u128>($($argument),*),
            8 => $elements.$method::<u64>($($argument),*),
            4 => $elements.$method::<u32>($($argument),*),
            2 => $elements.$method::<u16>($($argument),*),
            _ => $elements.$method::<u8>($($argument),*),
        }
    };
}

impl<U: Pod, T, const N: usize> Elements<U, T, N> {
    const RUN_BYTES: usize = Chunk::<T, N>::RUN * size_of::<U>();
    /// The widest access that divides a run.
    const PIECE: usize = 1 << (Self::RUN_BYTES | 16).trailing_zeros();

    /// Reads the elements, with `fill` in place of those past the row's end.
    ///
    /// # Safety
    ///
    /// The row has the chunk's width, and these elements of it may be read.
    #[inline(always)]
    pub unsafe fn read(&self, fill: U) -> [U; N] {
        let (mut joined, mut values) =
            (MaybeUninit::<[U; N]>::uninit(), MaybeUninit::<[U; N]>::uninit());
        // SAFETY: the caller's contract, and each path writes all of `joined`.
        unsafe {
            if self.is_wide() {
                Self::copy(&[fill; N], joined.as_mut_ptr());
                by_pieces!(self.copy_pieces(joined.as_mut_ptr().cast(), true));
            } else {
                let mut separate = [fill; N];
                self.for_each_element(|index, element| separate[index] = element.read());
                Self::copy(&separate, joined.as_mut_ptr());
            }
            Self::copy(joined.as_ptr(), values.as_mut_ptr());
            values.assume_init()
        }
    }

    /// Copies narrow elements as words that the optimiser cannot see into, so that they are unpacked only after the two
    /// paths have joined. It would otherwise merge the paths' loads into narrow ones, or unpack each piece at once and
    /// so wait for it.
    ///
    /// # Safety
    ///
    /// The first array may be read, and the second written.
    #[inline(always)]
    unsafe fn copy(from: *const [U; N], to: *mut [U; N]) {
        // SAFETY: the caller's contract. The words lie within both arrays, and a `U` has no padding.
        unsafe {
            if const { size_of::<U>() >= 4 || Self::PIECE < 4 } {
                return to.write(from.read());
            }
            for word in 0..const { size_of::<[U; N]>() / 4 } {
                hint::unroll_fully();
                to.cast::<u32>()
                    .add(word)
                    .write_unaligned(opaque(from.cast::<u32>().add(word).read_unaligned()));
            }
        }
    }

    /// Writes the elements that lie within the row.
    ///
    /// # Safety
    ///
    /// The row has the chunk's width, and these elements of it may be written.
    #[inline(always)]
    pub unsafe fn write(&self, mut values: [U; N]) {
        // SAFETY: the caller's contract.
        unsafe {
            if self.is_wide() {
                by_pieces!(self.copy_pieces(values.as_mut_ptr(), false));
            } else {
                self.for_each_element(|index, element| element.write(values[index]));
            }
        }
    }

    /// Whether each piece is aligned, and lies wholly within the row or wholly past it.
    #[inline(always)]
    fn is_wide(&self) -> bool {
        self.chunk.has_runs() & (self.stride == 1) & self.row.addr().is_multiple_of(Self::PIECE)
    }

    /// Copies the pieces that lie within a wide row, to or from the thread's `own` elements.
    ///
    /// # Safety
    ///
    /// The contract of `read` or `write` applies, `P` is a piece, and `own` has `N` elements.
    #[inline(always)]
    unsafe fn copy_pieces<P>(&self, own: *mut U, is_load: bool) {
        for index in 0..const { size_of::<[U; N]>() / Self::PIECE } {
            hint::unroll_fully();
            let (run, byte) =
                (index * Self::PIECE / Self::RUN_BYTES, index * Self::PIECE % Self::RUN_BYTES);
            let column = self.chunk.first().wrapping_add(run * LANES * Chunk::<T, N>::RUN);
            if column < self.chunk.width() {
                // SAFETY: the caller's contract.
                unsafe {
                    let (piece, own) = (
                        self.row.add(column).byte_add(byte).cast::<P>(),
                        own.cast::<P>().add(index),
                    );
                    if is_load {
                        own.write_unaligned(piece.read())
                    } else {
                        piece.write(own.read_unaligned())
                    }
                }
            }
        }
    }

    /// Visits the elements that lie within the row.
    ///
    /// LLVM would share the offsets and the tests between calls, and hoist them out of loops, so that each took a register
    /// on the wide path too. So they depend on a value that it must compute here.
    #[inline(always)]
    fn for_each_element(&self, mut visit: impl FnMut(usize, *mut U)) {
        let zero = pinned_zero();
        let (chunk, run) = (self.chunk.advanced(zero), Chunk::<T, N>::RUN);
        let distance = |columns: usize| {
            (columns as isize).wrapping_mul(self.stride.wrapping_add_unsigned(zero))
        };
        let (step, leap) =
            (distance(chunk.offset(1)), distance(chunk.offset(run) - chunk.offset(run - 1)));
        let (first, len) = (self.row.wrapping_offset(distance(chunk.first())), chunk.len());
        let mut visit_first = |count: u32| {
            let mut element = first;
            for index in 0..N {
                hint::unroll_fully();
                if (index as u32) < count {
                    visit(index, element);
                }
                element = element.wrapping_offset(if (index + 1) % run == 0 { leap } else { step });
            }
        };
        // A GPU has few predicates, so with a test on each narrow element it packs some before it has asked for the rest.
        if size_of::<U>() < 4 && len == N as u32 {
            visit_first(N as u32)
        } else {
            visit_first(opaque(len))
        }
    }
}

/// The same word, of which the optimiser knows nothing.
#[inline(always)]
fn opaque(mut word: u32) -> u32 {
    if intrinsics::target() != 0 {
        // SAFETY: it only copies a register.
        unsafe {
            ptx!("mov.b32 {word}, {word};", word = inout(u32) word, options(pure, nomem), cpu = {})
        };
    }
    word
}

/// Zero, which LLVM can neither know nor move.
#[inline(always)]
fn pinned_zero() -> usize {
    let mut zero = 0u32;
    if intrinsics::target() != 0 {
        // SAFETY: it only copies a register.
        unsafe {
            ptx!("mov.b32 {zero}, {zero};", zero = inout(u32) zero, options(nomem, nowait), cpu = {})
        };
    }
    zero as usize
}
