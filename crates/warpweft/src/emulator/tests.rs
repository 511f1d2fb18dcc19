//! Tests the hooks that replay code uses and the kernel API does not.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft_image::replay::Hooks;

use super::{Checks, Settings, Stop, hooks, run_grid};
use crate::abi::Shape;

/// Runs one block, giving each thread the hooks and its rank.
fn run(threads: u32, thread: impl Fn(&Hooks, u32) + Sync) -> Result<(), Stop> {
    extern "C" fn malloc(_: usize) -> *mut u8 {
        std::ptr::null_mut()
    }
    extern "C" fn free(_: *mut u8) {}
    let hooks = hooks(malloc, free);
    let (grid, block, cluster) = ([1; 3], [threads, 1, 1], [1; 3]);
    let shape =
        Shape { grid, block, cluster, cooperative: false, dynamic_shared: 4, stack_size: 0 };
    let settings = Settings { checks: Checks::Off, seed: None };
    // SAFETY: the tests' threads hold nothing that has to be dropped.
    unsafe { run_grid(&shape, settings, None, &|| thread(&hooks, (hooks.special_register)(0))) }
}

/// Runs one warp, and returns each lane's result.
fn by_lane(lane: impl Fn(&Hooks, u32) -> u32 + Sync) -> [u32; 32] {
    let results = [const { AtomicU32::new(0) }; 32];
    run(32, |hooks, rank| results[rank as usize].store(lane(hooks, rank), Relaxed)).unwrap();
    results.map(AtomicU32::into_inner)
}

#[test]
fn a_shuffle_stays_within_its_segment() {
    const EIGHT_LANES: u32 = (32 - 8) << 8;
    let second_segment = |mode, b, clamp| {
        by_lane(|hooks, lane| (hooks.shuffle)(mode, !0, lane, b, EIGHT_LANES | clamp))[8..16]
            .to_vec()
    };
    assert_eq!(second_segment(0, 19, 31), [11; 8]);
    assert_eq!(second_segment(1, 3, 0), [8, 9, 10, 8, 9, 10, 11, 12]);
    assert_eq!(second_segment(2, 3, 31), [11, 12, 13, 14, 15, 13, 14, 15]);
    // A butterfly may read from an earlier segment, but not from a later one.
    assert_eq!(second_segment(3, 8, 31), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(second_segment(3, 16, 31), [8, 9, 10, 11, 12, 13, 14, 15]);
}

#[test]
fn lanes_with_disjoint_masks_shuffle_apart() {
    let found = by_lane(|hooks, lane| {
        let broadcast = |mask, from| (hooks.shuffle)(0, mask, lane, from, 31);
        if lane < 16 { broadcast(0xffff, 3) + broadcast(0xffff, 4) } else { broadcast(!0xffff, 20) }
    });
    assert_eq!(found, std::array::from_fn(|lane| if lane < 16 { 7 } else { 20 }));
}

#[test]
fn a_thread_that_exits_releases_those_that_wait_for_it() {
    let found = by_lane(|hooks, lane| {
        if lane == 31 {
            // SAFETY: the block has four bytes, and this is their only writer.
            unsafe { (hooks.dynamic_shared)().write(9) };
            (hooks.exit)();
        }
        (hooks.barrier)();
        // SAFETY: the write came before the barrier.
        unsafe { (hooks.dynamic_shared)().read() }.into()
    });
    assert_eq!(found, std::array::from_fn(|lane| if lane < 31 { 9 } else { 0 }));
}

#[test]
fn a_trap_ends_threads_that_wait() {
    let outcome = run(64, |hooks, rank| match rank {
        0..32 => (hooks.barrier)(),
        63 => (hooks.trap)(),
        _ => loop {
            (hooks.spin)();
        },
    });
    assert_eq!(outcome, Err(Stop::Trapped));
}
