//! Hopper's tensor cores: a warpgroup starts products, and waits for them later. They need `sm_90a`.
//!
//! A warpgroup is four warps in a row, starting at a multiple of four. It calls [`fence`], starts
//! products with [`multiply`], [`commit`]s them as a group, and [`wait`]s.
//!
//! The sums are 64 by `n`, of which each thread has `n / 2`. Warp `w` has 16 rows from `16 * w`, and each
//! four sums in a row are the next 8 columns of those, laid out as for [`mma`](crate::mma::multiply).
//!
//! # Safety
//!
//! The functions share one contract: all 128 threads make the same call together, with the same
//! matrices. From the start of a product until it has been waited for, only further products of the
//! same shape touch its sums, and nothing changes its operands.

use std::fmt;
use std::marker::PhantomData;

use super::tma::Swizzle;
use crate::kernel::emulate::needs_gpu;
use crate::kernel::intrinsics::shared_address;
use crate::kernel::num::format::{Accumulates, Format};
use crate::kernel::num::{Element, Packed};
use crate::kernel::operand::Operand;
use crate::ptx;

/// Where an operand lies in shared memory. Its rows run along `k`, so `b` is stored as its transpose.
/// With `TRANSPOSED`, which is for 16-bit elements, they run along `m` or `n`.
///
/// Data that threads have written there needs a [`tma::fence`](crate::tma::fence) first.
#[derive(Clone, Copy)]
pub struct Matrix<T, const TRANSPOSED: bool = false> {
    /// The halves of the descriptor. Moving the matrix changes only the first.
    place: u32,
    layout: u32,
    element: PhantomData<T>,
}

impl<T: Element> Matrix<T> {
    /// A tile as a [`TensorMap`](crate::tma::TensorMap) loads it: dense rows of the swizzle's length,
    /// from an address that is aligned to 1024 bytes.
    #[inline(always)]
    pub fn swizzled(first: *const T, swizzle: Swizzle) -> Self {
        Matrix::new(first, swizzle, 16, swizzle.row_bytes() << 3)
    }

    /// A matrix with any steps, in multiples of 16 bytes, which PTX calls the leading and the stride
    /// dimension's byte offsets. Unless it is transposed, `stride` leads to the next 8 rows, and
    /// `leading`, where there is no swizzle, to the core matrix with their next 16 bytes.
    #[inline(always)]
    pub fn new(first: *const T, swizzle: Swizzle, leading: u32, stride: u32) -> Self {
        let field = |bytes: u32| bytes >> 4 & 0x3fff;
        Matrix {
            place: field(shared_address(first.cast())) | field(leading) << 16,
            layout: field(stride) | (swizzle as u32).wrapping_neg() << 30,
            element: PhantomData,
        }
    }

    /// The same memory, with its rows along `m` or `n`. With a swizzle, `stride` then leads to the next
    /// 8 rows, and `leading` to the tile that continues them.
    #[inline(always)]
    pub fn transposed(self) -> Matrix<T, true> {
        const { assert!(size_of::<T>() == 2, "only matrices of 16-bit elements can be transposed") };
        Matrix { place: self.place, layout: self.layout, element: PhantomData }
    }
}

impl<T: Element, const TRANSPOSED: bool> Matrix<T, TRANSPOSED> {
    /// The matrix that starts `elements` later, as if nothing were swizzled: a multiple of 16 bytes
    /// along a row, and of 8 rows.
    #[inline(always)]
    #[must_use]
    pub fn skip(self, elements: u32) -> Self {
        Matrix {
            place: self.place.wrapping_add(elements / const { 16 / size_of::<T>() as u32 }),
            ..self
        }
    }

    #[inline(always)]
    pub(crate) fn descriptor(self) -> u64 {
        u64::from(self.layout) << 32 | u64::from(self.place)
    }
}

impl<T: Element, const TRANSPOSED: bool> fmt::Debug for Matrix<T, TRANSPOSED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matrix({:#x})", self.descriptor())
    }
}

macro_rules! run {
    ($($ptx:tt)*) => {
        // SAFETY: the caller's contract.
        unsafe { ptx!($($ptx)*, arch = "sm_90a", cpu = { needs_gpu!("`wgmma`") }) }
    };
}

/// The `n` of a product with this many sums in each thread.
const fn columns(format: Format, sums: usize) -> usize {
    assert!(
        sums.is_multiple_of(4) && 4 <= sums && sums <= 128,
        "`n` is a multiple of 8, up to 256"
    );
    assert!(
        !format.is_integer() || sums <= 16 || sums.is_multiple_of(8),
        "for integers, an `n` above 32 is a multiple of 16"
    );
    2 * sums
}

/// The operands that scale each matrix, and that say which of those in shared memory are transposed.
const fn modifiers(format: Format, a: Option<bool>, b: bool) -> &'static str {
    match (format.bytes(), a, b) {
        _ if format.is_integer() => "",
        (1 | 4, ..) => ", 1, 1",
        (_, None, false) => ", 1, 1, 0",
        (_, None, true) => ", 1, 1, 1",
        (_, Some(false), false) => ", 1, 1, 0, 0",
        (_, Some(false), true) => ", 1, 1, 0, 1",
        (_, Some(true), false) => ", 1, 1, 1, 0",
        (_, Some(true), true) => ", 1, 1, 1, 1",
    }
}

macro_rules! product {
    ($sums:ident, $type:ty = $a:expr, $transposed:expr, $b:ident, $accumulate:ident) => {
        run!(
            "wgmma.mma_async.sync.aligned.m64n{n}k{k}.{sum}.{left}.{right} {sums}, {a}, {b}, {keep}{rest};",
            n = const columns(A::FORMAT, SUMS), k = const A::FORMAT.depth(B::FORMAT),
            sum = text A::Sum::NAME, left = text A::FORMAT.name(), right = text B::FORMAT.name(),
            sums = inout([A::Sum; SUMS]) *$sums, a = in($type) $a, b = in(u64) $b.descriptor(),
            keep = in(bool) $accumulate, rest = text modifiers(A::FORMAT, $transposed, TB),
            isa = if A::FORMAT.is_integer() { 84 } else { 80 }
        )
    };
}

/// Starts `sums = a * b`, or with `accumulate`, `sums += a * b`.
///
/// `a` is 64 by `k` and `b` is `k` by `n`, where `k` elements are 32 bytes, and `n` is twice `SUMS`: any
/// multiple of 8 up to 256, and of 16 for integers above 32. The two types are the same, both integers or
/// both 8-bit floats.
///
/// # Safety
///
/// See the [module](self). Both matrices lie within the block's shared memory.
#[inline(always)]
pub unsafe fn multiply<
    A: Element,
    B: Element,
    const SUMS: usize,
    const TA: bool,
    const TB: bool,
>(
    sums: &mut [A::Sum; SUMS],
    a: Matrix<A, TA>,
    b: Matrix<B, TB>,
    accumulate: bool,
) {
    product!(sums, u64 = a.descriptor(), Some(TA), b, accumulate)
}

/// Like [`multiply`], where each warp holds its 16 rows of `a` as for [`mma`](crate::mma::multiply).
///
/// # Safety
///
/// The contract of `multiply` applies, and `a` was computed before the last [`fence`].
#[inline(always)]
pub unsafe fn multiply_registers<A: Element, B: Element, const SUMS: usize, const TB: bool>(
    sums: &mut [A::Sum; SUMS],
    a: [Packed<A>; 4],
    b: Matrix<B, TB>,
    accumulate: bool,
) {
    product!(sums, [u32; 4] = bytemuck::cast(a), None, b, accumulate)
}

/// Hands `sums` to the tensor cores. Call it before the first product after anything else has touched
/// them.
///
/// # Safety
///
/// See the [module](self).
#[inline(always)]
pub unsafe fn fence<S: Operand, const SUMS: usize>(sums: &mut [S; SUMS]) {
    run!("wgmma.fence.sync.aligned; // {}", inout([S; SUMS]) * sums)
}

/// Commits, as one group, the products that have been started since the last commit.
///
/// # Safety
///
/// See the [module](self).
#[inline(always)]
pub unsafe fn commit() {
    run!("wgmma.commit_group.sync.aligned;")
}

/// Waits for all groups except the latest `PENDING`. It takes `sums` so that no use of them can move
/// ahead of it: call it for each array that is then read.
///
/// # Safety
///
/// See the [module](self).
#[inline(always)]
pub unsafe fn wait<const PENDING: u32>(sums: &mut impl Sums) {
    // SAFETY: the caller's contract.
    unsafe { sums.wait::<PENDING>() }
}

/// An array of sums. It spares callers of [`wait`] from naming its type and length.
#[doc(hidden)]
pub trait Sums {
    /// # Safety
    ///
    /// The contract of [`wait`] applies.
    unsafe fn wait<const PENDING: u32>(&mut self);
}

impl<S: Operand, const SUMS: usize> Sums for [S; SUMS] {
    #[inline(always)]
    unsafe fn wait<const PENDING: u32>(&mut self) {
        run!("wgmma.wait_group.sync.aligned {}; // {}", const PENDING, inout([S; SUMS]) *self)
    }
}

macro_rules! register_limits {
    ($($(#[$doc:meta])* $name:ident: $direction:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// `COUNT` is a multiple of 8 from 24 to 256. It has an effect only in a kernel with
        /// `max_threads` and `min_blocks`, which fix the number at the start. It needs `sm_90a`, or the `f`
        /// or `a` variant of a later architecture.
        ///
        /// # Safety
        ///
        /// The whole warpgroup makes the same call, and meets at a barrier before another such call.
        #[inline(always)]
        pub unsafe fn $name<const COUNT: u32>() {
            const {
                let fits = COUNT.is_multiple_of(8) && 24 <= COUNT && COUNT <= 256;
                assert!(fits, "a number of registers is a multiple of 8 from 24 to 256");
            }
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    concat!("setmaxnreg.", $direction, ".sync.aligned.u32 {};"), const COUNT,
                    arch = "sm_90a,sm_100f,sm_110f,sm_120f", cpu = { needs_gpu!("`setmaxnreg`") },
                )
            }
        }
    )*};
}

register_limits! {
    /// Lowers the registers of each of the warpgroup's threads to `COUNT`, and leaves the rest to the
    /// block: `setmaxnreg.dec`.
    release_registers: "dec";
    /// Raises the registers of each of the warpgroup's threads to `COUNT`, and waits until the block has
    /// that many to spare: `setmaxnreg.inc`.
    claim_registers: "inc";
}
