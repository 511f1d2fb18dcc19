//! The barrier and the collectives of a cooperative launch.

use bytemuck::Pod;

use super::collective::{self, Scan, collectives, sync_everyone};
use super::{block, grid, thread};
use crate::abi::Request;
use crate::kernel::check::note;
use crate::kernel::emulate::ask;
use crate::kernel::memory::cell::DeviceCell;
use crate::kernel::target::Target;
use crate::{ptx, support};

/// Waits until every thread of the grid has called it. Afterwards, each thread sees what the others
/// wrote before the barrier.
///
/// # Panics
///
/// Unless the launch is [cooperative](crate::Grid::cooperative), or if some of the block's threads have
/// ended. If a whole block has returned, the others wait for ever.
#[inline(always)]
#[track_caller]
pub fn sync() {
    const FLIP: u32 = 1 << 31;
    // The driver gives a cooperative launch two words, of which the second is for this barrier.
    let words: usize;
    // SAFETY: it reads registers that never change.
    unsafe {
        ptx!(
            "{{ .reg .b32 high, low; mov.u32 high, %envreg1; mov.u32 low, %envreg2;",
            "mov.b64 {}, {{low, high}}; }}",
            out(usize) words, options(pure, nomem),
            cpu = { words = ask!(Request::IsCooperative(false), Request::IsCooperative(is) => is.into()) },
        );
    }
    assert!(words != 0, "the whole grid can only meet in a launch with `Grid::cooperative`");
    sync_everyone();
    // The blocks' shares add up to the top bit, so that bit flips exactly when the last block arrives.
    let others = (grid::block_count() as u32).wrapping_sub(1);
    let share = if block::rank() == 0 { FLIP.wrapping_sub(others) } else { 1 };
    let report = if Target::current().is_gpu() { support::intrinsics::report().addr() } else { 0 };
    let (before, gave_up): (u32, bool);
    // A whole warp polls, and so stays together. A lane that polled alone would not rejoin the others.
    // After each 4096 polls it reads the launch's report, if there is one, in case a block will never
    // arrive.
    // SAFETY: the word is for this purpose, and CUDA C++ leaves it in the same state. A report starts
    // with its state, which is zero until the launch fails.
    unsafe {
        ptx!(
            "{{ .reg .b32 now, polls; .reg .pred rests, leads, waits, looks;",
            "setp.ge.u32 rests, {rank}, 32; setp.eq.u32 leads, {rank}, 0;",
            "mov.b32 {before}, 0; mov.b32 polls, 0; mov.pred {gave_up}, 0;",
            "@rests bra DONE;",
            "@leads atom.release.gpu.add.u32 {before}, [{words} + 4], {share};",
            "shfl.sync.idx.b32 {before}, {before}, 0, 31, -1;",
            "POLL: ld.acquire.gpu.u32 now, [{words} + 4];",
            "xor.b32 now, now, {before}; setp.ge.s32 waits, now, 0;",
            "vote.sync.any.pred waits, waits, -1; @!waits bra DONE;",
            "add.u32 polls, polls, 0x100000; setp.eq.u32 looks, polls, 0;",
            "setp.ne.and.u64 looks, {report}, 0, looks; @!looks bra POLL;",
            "ld.relaxed.sys.u32 now, [{report}]; setp.ne.u32 looks, now, 0;",
            "vote.sync.any.pred {gave_up}, looks, -1; @!{gave_up} bra POLL;",
            "DONE: }}",
            before = out(u32) before, gave_up = out(bool) gave_up, rank = in(u32) thread::rank(),
            words = in(usize) words, share = in(u32) share, report = in(usize) report,
            options(nohang),
            cpu = {
                note!(Waits);
                ask!(Request::GridSync);
                (before, gave_up) = (0, false);
            },
        );
    }
    if gave_up && !support::intrinsics::is_exported() {
        let word = std::ptr::with_exposed_provenance_mut(words.wrapping_add(4));
        // SAFETY: that is the barrier's word, to which the block has added its share.
        unsafe { support::waits::leave_grid_barrier(word, before, share) };
    }
    block::sync();
}

/// Combines the `total`s of the first `count` blocks.
#[inline(always)]
#[track_caller]
fn fold<T: Pod>(
    scratch: &[DeviceCell<T>],
    total: T,
    count: u32,
    op: &impl Fn(T, T) -> T,
) -> Option<T> {
    assert!(scratch.len() >= grid::block_count(), "the scratch needs a cell for each block");
    // Do the bounds check before the lanes diverge. If a divergent branch could panic, ptxas might not
    // reconverge the lanes before the barrier, and they would then run a second copy of it, which
    // synccheck reports.
    let own = &scratch[block::rank()];
    if thread::rank() == 0 {
        own.set(total);
    }
    sync();
    let total_of = |block: u32| scratch.get(block as usize).map_or(T::zeroed(), DeviceCell::get);
    let folded = collective::fold(count, total_of, op);
    sync();
    folded
}

collectives!(
    "grid",
    "Every thread must call it, as for [`sync`], with the same `scratch` of a cell for each block.",
    (scratch: &[DeviceCell<T>]),
    fold,
    block::rank() as u32,
    grid::block_count() as u32
);
