//! Warp-level matrix multiplication on the tensor cores.
//!
//! A warp holds each matrix in its lanes' registers. Lane `l` is in *group* `l / 4`, at *place* `l % 4`.
//! The unit is a core matrix of 8 rows of 16 bytes, of which a lane has one register: in the row of its
//! group, the word at its place.
//!
//! # Safety
//!
//! The functions share one contract: all 32 lanes of the warp make the same call together. So no
//! condition that differs between them may decide whether it is made.

use crate::abi::Bytes;
use crate::kernel::check::note;
use crate::kernel::emulate::gather_warp;
use crate::kernel::groups::warp;
use crate::kernel::intrinsics::shared_address;
use crate::kernel::num::format::Accumulates;
use crate::kernel::num::{Element, Packed};
use crate::ptx;

/// `sums + a * b`, where `a` is 16 by `k` and `b` is `k` by 8, and `k` elements are 32 bytes. It needs
/// `sm_80`, and for 8-bit floats `sm_89`.
///
/// | Operand | Its registers |
/// |---|---|
/// | `a` | Core matrices: the top left, the bottom left, the top right and the bottom right |
/// | `b` | Core matrices of its transpose: the left and the right |
/// | `sums` | Columns `2 * place` and the next, of row `group` and then of row `group + 8` |
///
/// The two types are the same, both integers or both 8-bit floats. Integer sums wrap. How float sums are
/// rounded is up to the device.
///
/// # Safety
///
/// See the [module](self).
#[inline(always)]
pub unsafe fn multiply<A: Element, B: Element>(
    a: [Packed<A>; 4],
    b: [Packed<B>; 2],
    mut sums: [A::Sum; 4],
) -> [A::Sum; 4] {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "mma.sync.aligned.m16n8k{k}.row.col.{sum}.{left}.{right}.{sum} {sums}, {a}, {b}, {sums};",
            k = const A::FORMAT.depth(B::FORMAT), sum = text A::Sum::NAME,
            left = text A::FORMAT.name(), right = text B::FORMAT.name(),
            sums = inout([A::Sum; 4]) sums, a = in([u32; 4]) bytemuck::cast(a), b = in([u32; 2]) bytemuck::cast(b),
            options(nomem), arch = if A::FORMAT.is_fp8() { "sm_89" } else { "sm_80" },
            isa = if A::FORMAT.is_fp8() { 84 } else { 70 },
            cpu = { sums = emulate(a, b, sums) },
        );
    }
    sums
}

fn emulate<A: Element, B: Element>(
    a: [Packed<A>; 4],
    b: [Packed<B>; 2],
    sums: [A::Sum; 4],
) -> [A::Sum; 4] {
    let a = a.map(|packed| gather_warp("`mma`", packed.to_bits()).map(Packed::<A>::from_bits));
    let b = b.map(|packed| gather_warp("`mma`", packed.to_bits()).map(Packed::<B>::from_bits));
    let (group, place) = group_and_place();
    std::array::from_fn(|index| {
        let (lower, column) = (index / 2, 2 * place + index % 2);
        let word = |word: usize| {
            let (right, place) = (word / 4, word % 4);
            a[2 * right + lower][4 * group + place].products(b[right][4 * column + place])
        };
        sums[index].accumulate((0..8).map(word).sum())
    })
}

fn group_and_place() -> (usize, usize) {
    (warp::lane() as usize / 4, warp::lane() as usize % 4)
}

const fn count(matrices: usize) -> usize {
    assert!(matches!(matrices, 1 | 2 | 4), "a warp moves 1, 2 or 4 matrices at a time");
    matrices
}

const fn order<T>(transposed: bool) -> &'static str {
    assert!(
        !transposed || size_of::<T>() == 2,
        "only matrices of 16-bit elements can be transposed"
    );
    if transposed { ".trans" } else { "" }
}

/// The addresses of the two halves of this lane's register of each matrix, given each lane's `row`.
fn halves<const N: usize>(row: *const u8, transposed: bool) -> [[*mut u16; 2]; N] {
    let own = row.expose_provenance() as u64;
    let [low, high] = [own, own >> 32].map(|word| gather_warp("moving matrices", word as u32));
    let (group, place) = group_and_place();
    std::array::from_fn(|matrix| {
        [2 * place, 2 * place + 1].map(|along| {
            let (row, column) = if transposed { (along, group) } else { (group, along) };
            let start = u64::from(low[8 * matrix + row]) | u64::from(high[8 * matrix + row]) << 32;
            assert!(start.is_multiple_of(16), "a matrix's rows must be aligned to 16 bytes");
            std::ptr::with_exposed_provenance_mut(start as usize + 2 * column)
        })
    })
}

/// The row whose address this lane supplies, or no bytes if `N` matrices need none from it.
fn own_row<const N: usize>(row: *const [u8; 16]) -> Bytes {
    Bytes::of(row, usize::from((warp::lane() as usize) < 8 * N))
}

macro_rules! moves {
    ($($load:ident, $store:ident: $transposed:literal, $how:literal;)*) => {$(
        #[doc = concat!("Loads 1, 2 or 4 core matrices from shared memory", $how, ": `ldmatrix`.")]
        ///
        /// Lane `8 * i + r` gives the address of row `r` of matrix `i`.
        ///
        /// # Safety
        ///
        /// See the [module](self). Each lane's `row` is 16 aligned bytes of shared memory.
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub unsafe fn $load<T: Element, const N: usize>(row: *const T) -> [Packed<T>; N] {
            let words: [u32; N];
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    "ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{}];",
                    const count(N), text order::<T>($transposed), out([u32; N]) words,
                    in(u32) shared_address(row.cast()), isa = 65,
                    cpu = {
                        let read = |[low, high]: [*mut u16; 2]| u32::from(*low) | u32::from(*high) << 16;
                        note!(Waits);
                        words = halves(row.cast(), $transposed).map(read);
                        note!(Reads(own_row::<N>(row.cast())));
                        warp::sync();
                    },
                );
            }
            bytemuck::cast(words)
        }

        #[doc = concat!("Stores 1, 2 or 4 core matrices to shared memory", $how, ": `stmatrix`.")]
        /// The instruction needs `sm_90`.
        ///
        /// # Safety
        ///
        /// The contract of [`load`] applies.
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub unsafe fn $store<T: Element, const N: usize>(row: *mut T, matrices: [Packed<T>; N]) {
            let words: [u32; N] = bytemuck::cast(matrices);
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    "stmatrix.sync.aligned.m8n8.x{}{}.shared.b16 [{}], {};",
                    const count(N), text order::<T>($transposed), in(u32) shared_address(row.cast()),
                    in([u32; N]) words, arch = "sm_90",
                    cpu = {
                        note!(Waits);
                        for ([low, high], word) in halves::<N>(row.cast(), $transposed).into_iter().zip(words) {
                            (*low, *high) = (word as u16, (word >> 16) as u16);
                        }
                        warp::sync();
                        note!(Writes { bytes: own_row::<N>(row.cast()), value: row.cast_const().cast() });
                        warp::sync();
                    },
                );
            }
        }
    )*};
}

moves! {
    load, store: false, "";
    load_transposed, store_transposed: true, ", transposing each";
}
