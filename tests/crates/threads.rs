//! Locks, cells and channels, both within one thread and contended by many.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use portable_atomic::Ordering::SeqCst;
use warpweft::Result;
use warpweft::prelude::*;

cases! {
    fn arc_swap[32](log, a: u32) {
        let cell = arc_swap::ArcSwap::from_pointee(a);
        let old = cell.load();
        cell.rcu(|value| **value ^ 5);
        same!(log; **old, **cell.load());
    }

    fn crossbeam_channel[32](log, values: [u8; 12]) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        values.into_iter().for_each(|value| sender.send(value).unwrap());
        let other = crossbeam_channel::never::<u8>();
        let first = crossbeam_channel::select!(recv(other) -> value => value, recv(receiver) -> value => value);
        drop(sender);
        same!(log; first.ok(), Vec::from_iter(receiver));
    }

    fn constant_time_eq[64](log, a: [u8; 12], at: u8) {
        let (left, mut right) = (a.repeat(6), a.repeat(6));
        right[usize::from(at) % 72] ^= at >> 7;
        same!(log; constant_time_eq::constant_time_eq(&left, &right));
    }

    fn portable_atomic[32](log, a: u128, b: u128) {
        let cell = portable_atomic::AtomicU128::new(a);
        same!(log; cell.fetch_add(b, SeqCst), cell.load(SeqCst));
    }

    fn regex_lite_lends_scratch_space_on_both_sides[32](log, a: u32) {
        static PAIR: LazyLock<regex_lite::Regex> = LazyLock::new(|| regex_lite::Regex::new("[1-4]+5").unwrap());
        same!(log; PAIR.find(&a.to_string()).map(|found| found.start()));
    }

    fn ustr[32](log, index: u8) {
        let text = ustr::ustr(["ab", "cd", "ef"][usize::from(index % 3)]);
        same!(log; text.as_str(), text == ustr::ustr("cd"));
    }
}

const THREADS: u64 = 128;

/// Returns the sum of what `value` gives in each thread of several blocks.
fn sum(value: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static) -> Result<u64> {
    sum_over(THREADS, value)
}

fn sum_over(
    threads: u64,
    value: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static,
) -> Result<u64> {
    #[kernel]
    fn each(value: impl Fn(u64) -> u64, out: Out<u64>) {
        for (i, slot) in out {
            *slot = value(i as u64);
        }
    }

    let device = Device::best()?;
    let mut out = device.zeroed(threads as usize)?;
    each(value, &mut out).launch(&device.stream()?, Grid::new(threads as u32 / 32, 32))?;
    Ok(out.to_vec()?.iter().sum())
}

/// Keeps a lock for long enough that the other threads queue for it.
fn linger() {
    (0..200).for_each(|_| thread::spin_loop());
}

/// Like [`linger`], except on the `cpu` device, where a block's threads cannot queue for one of parking_lot's locks.
fn linger_on_device() {
    if Target::current() != Target::Host {
        linger();
    }
}

#[test]
fn parking_lot_queues_its_waiters() -> Result<()> {
    static COUNT: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
    let ticket = |_| {
        let mut count = COUNT.lock();
        *count += 1;
        linger_on_device();
        *count
    };
    assert_eq!(sum(ticket)?, THREADS * (THREADS + 1) / 2);
    Ok(())
}

/// If parking_lot grew its table for these threads, a GPU would take minutes.
#[test]
fn parking_lot_serves_a_large_grid_in_a_moment() -> Result<()> {
    static COUNT: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
    let ticket = |_| {
        let mut count = COUNT.lock();
        *count += 1;
        *count
    };
    // The first launch loads the kernel.
    assert_eq!(sum_over(32, ticket)?, 32 * 33 / 2);
    let (threads, start) =
        (if Device::best()?.is_gpu() { 1 << 14 } else { THREADS }, Instant::now());
    assert_eq!(sum_over(threads, ticket)?, threads * (threads + 1) / 2 + 32 * threads);
    assert!(start.elapsed() < Duration::from_secs(60));
    Ok(())
}

#[test]
fn parking_lot_tells_threads_apart_and_wakes_them() -> Result<()> {
    use parking_lot::{Condvar, Mutex, ReentrantMutex, RwLock};
    static TURNS: ReentrantMutex<std::cell::Cell<u64>> =
        ReentrantMutex::new(std::cell::Cell::new(0));
    static ARRIVED: (Mutex<u64>, Condvar) = (Mutex::new(0), Condvar::new());
    static TOTAL: RwLock<u64> = RwLock::new(0);
    if Device::best()? == Device::cpu()? {
        return Ok(());
    }
    let ticket = |_| {
        let turns = TURNS.lock();
        let turn = TURNS.lock().get() + 1;
        linger();
        turns.set(turn);
        drop(turns);

        *TOTAL.write() += 1;
        let mut arrived = ARRIVED.0.lock();
        *arrived += 1;
        ARRIVED.1.notify_all();
        ARRIVED.1.wait_while(&mut arrived, |arrived| *arrived < 32);
        turn + u64::from(*TOTAL.read() < 32)
    };
    assert_eq!(sum(ticket)?, THREADS * (THREADS + 1) / 2);
    Ok(())
}

#[test]
fn dashmap_is_shared_by_all_threads() -> Result<()> {
    static COUNTS: LazyLock<dashmap::DashMap<u64, u64>> = LazyLock::new(dashmap::DashMap::new);
    let ticket = |i| {
        let mut count = COUNTS.entry(i % 2).or_default();
        *count += 1;
        linger_on_device();
        *count
    };
    assert_eq!(sum(ticket)?, THREADS / 2 * (THREADS / 2 + 1));
    Ok(())
}

#[test]
fn once_cell_makes_the_others_wait() -> Result<()> {
    static TABLE: once_cell::sync::Lazy<Vec<u64>> = once_cell::sync::Lazy::new(|| {
        linger();
        Vec::from_iter(1..=THREADS)
    });
    assert_eq!(sum(|i| TABLE[i as usize])?, THREADS * (THREADS + 1) / 2);
    Ok(())
}

#[test]
fn crossbeam_channel_hands_messages_from_stack_to_stack() -> Result<()> {
    use crossbeam_channel::{Receiver, Sender};
    static CHANNEL: LazyLock<(Sender<u64>, Receiver<u64>)> =
        LazyLock::new(|| crossbeam_channel::bounded(0));
    let meet = |i| match i % 32 < 16 {
        true => CHANNEL.0.send(i % 32).map_or(1, |()| 0),
        false => CHANNEL.1.recv().unwrap(),
    };
    assert_eq!(sum(meet)?, THREADS / 32 * 120);
    Ok(())
}
