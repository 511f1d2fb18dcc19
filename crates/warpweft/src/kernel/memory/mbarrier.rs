//! Barriers in shared memory, which count bytes as well as threads.

use std::cell::UnsafeCell;

use super::shared_memory::Atomics;
use crate::kernel::emulate::needs_gpu;
use crate::kernel::intrinsics::shared_address;
use crate::ptx;

/// A barrier in shared memory, from `shared!(Mbarrier)` or `shared!([Mbarrier; N])`. It needs `sm_90`.
///
/// The barrier goes through phases, numbered from zero. A phase ends when it has had the number of
/// arrivals that was passed to [`init`](Self::init), and [bulk copies](crate::tma) have delivered all
/// the bytes that were announced. A thread that has waited for the phase sees those bytes, and what the
/// block's threads wrote before they arrived.
///
/// # Safety
///
/// The methods share one safety contract. The barrier has been initialised, and the thread has passed a
/// block or cluster barrier since. No phase gets too many arrivals, or gets any before some thread has
/// seen the previous phase end. Fewer than 2<sup>20</sup> bytes are outstanding.
#[repr(transparent)]
pub struct Mbarrier(UnsafeCell<u64>);

// SAFETY: only instructions that are atomic touch it.
unsafe impl Sync for Mbarrier {}
// SAFETY: as above, and it is valid for any bits.
unsafe impl Atomics for Mbarrier {}

macro_rules! run {
    ($($ptx:tt)*) => {
        // SAFETY: the caller's contract.
        unsafe { ptx!($($ptx)*, arch = "sm_90", isa = 80, cpu = { needs_gpu!("an `Mbarrier`") }) }
    };
}

#[allow(clippy::missing_safety_doc, reason = "the type states it")]
impl Mbarrier {
    #[inline(always)]
    pub(crate) fn address(&self) -> u32 {
        shared_address(self.0.get().cast())
    }

    /// Starts the barrier at phase zero, for `arrivals` arrivals in each phase. A [`block::sync`] or
    /// [`cluster::sync`] then makes it ready for those threads, and for their copies.
    ///
    /// # Safety
    ///
    /// One thread does this, once, and `arrivals` is from 1 to 2<sup>20</sup> - 1.
    ///
    /// [`block::sync`]: crate::block::sync
    /// [`cluster::sync`]: crate::cluster::sync
    #[inline(always)]
    pub unsafe fn init(&self, arrivals: u32) {
        run!(
            "mbarrier.init.shared::cta.b64 [{}], {};",
            "fence.mbarrier_init.release.cluster;",
            "fence.proxy.async.shared::cta;",
            in(u32) self.address(), in(u32) arrivals
        )
    }

    /// Counts one arrival in the current phase.
    #[inline(always)]
    pub unsafe fn arrive(&self) {
        run!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(u32) self.address())
    }

    /// Arrives, and makes the phase also wait for `bytes` more bytes.
    #[inline(always)]
    pub unsafe fn arrive_expecting(&self, bytes: u32) {
        run!(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};",
            in(u32) self.address(), in(u32) bytes
        )
    }

    /// Makes the phase wait for `bytes` more bytes, without arriving.
    #[inline(always)]
    pub unsafe fn expect(&self, bytes: u32) {
        run!("mbarrier.expect_tx.shared::cta.b64 [{}], {};", in(u32) self.address(), in(u32) bytes)
    }

    /// Arrives at the copy of this barrier in the cluster's block `rank`, which must still be running.
    ///
    /// The arrival does not order memory. To publish writes to that block, put a cluster-wide
    /// [`fence`](crate::atomic::fence) before it and another after the wait.
    #[inline(always)]
    pub unsafe fn arrive_in(&self, rank: u32) {
        run!(
            "{{ .reg .b32 other; mapa.shared::cluster.u32 other, {}, {};",
            "mbarrier.arrive.shared::cluster.b64 _, [other]; }}",
            in(u32) self.address(), in(u32) rank
        )
    }

    /// Arrives once all this thread's [asynchronous copies](crate::async_copy) so far have finished.
    #[inline(always)]
    pub unsafe fn arrive_after_copies(&self) {
        run!("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}];", in(u32) self.address())
    }

    /// Whether `phase` has ended. Only its parity counts, so it must be the current phase or the one
    /// before. At first, `u32::MAX` is the one before.
    #[inline(always)]
    pub unsafe fn has_ended(&self, phase: u32) -> bool {
        let ended;
        run!(
            "mbarrier.test_wait.parity.shared::cta.b64 {}, [{}], {};",
            out(bool) ended, in(u32) self.address(), in(u32) phase & 1
        );
        ended
    }

    /// Waits until `phase` [has ended](Self::has_ended).
    #[inline(always)]
    pub unsafe fn wait(&self, phase: u32) {
        run!(
            "{{ .reg .pred ended;",
            "POLL: mbarrier.try_wait.parity.shared::cta.b64 ended, [{}], {};",
            "@!ended bra POLL; }}",
            in(u32) self.address(), in(u32) phase & 1
        )
    }
}

impl std::fmt::Debug for Mbarrier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Mbarrier")
    }
}
