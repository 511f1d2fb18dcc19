//! Blackwell's tensor cores, which keep their sums in tensor memory. They need `sm_100f` or `sm_110f`, or
//! an architecture that includes one, such as `sm_103a`. Products of integers need `sm_100a` or `sm_110a`.
//!
//! NVIDIA's assembler accepts all of this, but none of it has run on a GPU.
//!
//! Tensor memory has 128 lanes of 512 columns of 32 bits. A warp [`allocate`]s columns, one thread starts
//! products with [`multiply`] and [`commit`]s them to a barrier, and warps then [`load`] the sums. Work
//! that passes from one thread to another needs [`fence_before_sync`], a barrier, and
//! [`fence_after_sync`].

use super::wgmma::Matrix;
use crate::kernel::emulate::needs_gpu;
use crate::kernel::intrinsics::shared_address;
use crate::kernel::num::Element;
use crate::kernel::num::format::Format;
use crate::kernel::operand::Operand;
use crate::{DeviceCell, Mbarrier, ptx};

const FAMILIES: &str = "sm_100f,sm_110f";

macro_rules! run {
    (on $arch:expr; $($ptx:tt)*) => {
        // SAFETY: the caller's contract, if the function has one. Otherwise it only orders work.
        unsafe { ptx!($($ptx)*, arch = $arch, cpu = { needs_gpu!("`tcgen05`") }) }
    };
    ($($ptx:tt)*) => { run!(on FAMILIES; $($ptx)*) };
}

/// An address in tensor memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(u32);

impl Address {
    /// The first lane and column of what [`allocate`] wrote to `slot`.
    #[inline(always)]
    pub fn allocated(slot: &DeviceCell<u32>) -> Address {
        Address(slot.get())
    }

    /// The address that is this many lanes and columns further on.
    #[inline(always)]
    #[must_use]
    pub fn offset(self, lanes: u32, columns: u32) -> Address {
        Address(self.0.wrapping_add(lanes << 16).wrapping_add(columns))
    }
}

const fn allocation(columns: u32) -> u32 {
    let fits = columns.is_power_of_two() && 32 <= columns && columns <= 512;
    assert!(fits, "an allocation has 32, 64, 128, 256 or 512 columns");
    columns
}

/// Waits for `COLUMNS` free columns, and writes their [`Address`] to `slot`.
///
/// # Safety
///
/// A whole warp makes the same call, and `slot` is in shared memory. The block asks for no more than it
/// did the last time, and [`free`]s the columns before it ends.
#[inline(always)]
pub unsafe fn allocate<const COLUMNS: u32>(slot: &DeviceCell<u32>) {
    run!(
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{}], {};",
        in(u32) shared_address(slot.as_ptr().cast()), const allocation(COLUMNS)
    )
}

/// Lets other blocks on the multiprocessor allocate.
///
/// # Safety
///
/// A whole warp makes the same call, and the block allocates no more.
#[inline(always)]
pub unsafe fn stop_allocating() {
    run!("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;")
}

/// Frees columns.
///
/// # Safety
///
/// The warp that allocated exactly these columns makes the same call, and nothing uses them any more.
#[inline(always)]
pub unsafe fn free<const COLUMNS: u32>(first: Address) {
    run!("tcgen05.dealloc.cta_group::1.sync.aligned.b32 {}, {};", in(u32) first.0, const allocation(COLUMNS))
}

const fn kind(format: Format) -> &'static str {
    ["f16", "f16", "tf32", "i8", "i8", "f8f6f4", "f8f6f4"][format as usize]
}

/// The instruction descriptor of a product with 128 rows.
const fn describe([a, b]: [Format; 2], transposed: [bool; 2], n: u32) -> u32 {
    const CODES: [u32; 7] = [0, 1, 2, 1, 0, 0, 1];
    assert!(n.is_multiple_of(16) && 16 <= n && n <= 256, "`N` is a multiple of 16, up to 256");
    let _ = a.depth(b);
    let types = (1 + a.is_integer() as u32) << 4 | CODES[a as usize] << 7 | CODES[b as usize] << 10;
    types
        | (transposed[0] as u32) << 15
        | (transposed[1] as u32) << 16
        | (n / 8) << 17
        | (128 / 16) << 24
}

/// Starts `sums = a * b`, or with `accumulate`, `sums += a * b`, for the whole block.
///
/// `a` is 128 by `k` and `b` is `k` by `N`, where `k` elements are 32 bytes. Each row of the sums is a
/// lane.
///
/// # Safety
///
/// The sums lie within an allocation, and both matrices within shared memory. Until the product is known
/// to have finished, only further products touch the sums, and nothing changes the matrices.
#[inline(always)]
pub unsafe fn multiply<const N: u32, A: Element, B: Element, const TA: bool, const TB: bool>(
    sums: Address,
    a: Matrix<A, TA>,
    b: Matrix<B, TB>,
    accumulate: bool,
) {
    /// The version bit, which is the only difference from Hopper's matrix descriptors.
    const VERSION: u64 = 1 << 46;
    run!(
        on if A::FORMAT.is_integer() { "sm_100a,sm_110a" } else { FAMILIES };
        "tcgen05.mma.cta_group::1.kind::{} [{}], {}, {}, {}, {};",
        text kind(A::FORMAT), in(u32) sums.0,
        in(u64) a.descriptor() | VERSION, in(u64) b.descriptor() | VERSION,
        in(u32) const { describe([A::FORMAT, B::FORMAT], [TA, TB], N) }, in(bool) accumulate
    )
}

/// Arrives at `barrier` once this thread's products so far have finished.
///
/// # Safety
///
/// The contract of [`Mbarrier::arrive`] applies.
#[inline(always)]
pub unsafe fn commit(barrier: &Mbarrier) {
    run!(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [{}];",
        in(u32) barrier.address()
    )
}

const fn count<T>(columns: usize) -> usize {
    assert!(size_of::<T>() == 4, "a column of tensor memory has 32 bits");
    assert!(
        columns.is_power_of_two() && columns <= 128,
        "a warp moves 1, 2, 4 and so on to 128 columns"
    );
    columns
}

/// Reads `N` columns of 32 lanes, of which each thread gets one.
///
/// # Safety
///
/// A whole warp makes the same call. The columns are allocated, and the first lane is 32 times the warp's
/// number in its warpgroup.
#[inline(always)]
pub unsafe fn load<T: Operand, const N: usize>(first: Address) -> [T; N] {
    let values;
    run!(
        "tcgen05.ld.sync.aligned.32x32b.x{}.b32 {}, [{}]; tcgen05.wait::ld.sync.aligned;",
        const count::<T>(N), out([T; N]) values, in(u32) first.0
    );
    values
}

/// Stores values in the layout that [`load`] reads.
///
/// # Safety
///
/// The contract of `load` applies.
#[inline(always)]
pub unsafe fn store<T: Operand, const N: usize>(first: Address, values: [T; N]) {
    run!(
        "tcgen05.st.sync.aligned.32x32b.x{}.b32 [{}], {}; tcgen05.wait::st.sync.aligned;",
        const count::<T>(N), in(u32) first.0, in([T; N]) values
    )
}

/// Orders this thread's work on tensor memory before the barrier that follows.
#[inline(always)]
pub fn fence_before_sync() {
    run!("tcgen05.fence::before_thread_sync;")
}

/// Orders this thread's work on tensor memory after the barrier that it has passed.
#[inline(always)]
pub fn fence_after_sync() {
    run!("tcgen05.fence::after_thread_sync;")
}
