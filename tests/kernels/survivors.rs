//! A panic ends every thread that waits for the one that panicked, and leaves the device usable.

#![expect(clippy::redundant_closure, reason = "a launcher is not general enough in its lifetimes")]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{LazyLock, Mutex, RwLock};

use warpweft::atomic::DeviceScope;
use warpweft::block::Barrier;
use warpweft::prelude::*;
use warpweft::{Launch, Result, Target, cluster};

/// Panics if `deserts`.
#[inline(always)]
fn desert_if(deserts: bool) {
    assert!(!deserts, "deserted");
}

/// Checks that a launch, on zeroed words, fails with the first panic and spares another buffer.
fn check(grid: Grid, call: impl Fn(&mut Buffer<u32>) -> Launch<'_>) -> Result<()> {
    let stream = Device::best()?.stream()?;
    let (mut words, bystander) = (stream.zeroed(1024)?, stream.upload(&[1, 2, 3])?);
    call(&mut words).launch(&stream, grid)?;
    let error = stream.synchronize().unwrap_err();
    assert_eq!(error.panic().map(|panic| &*panic.message), Some("deserted"), "{error}");
    assert!(!error.is_fatal(), "{error}");
    assert_eq!(bystander.to_vec()?, [1, 2, 3]);
    Ok(())
}

/// Whether the device runs the compiler's code. The host's code gives way only at a hint.
fn is_compiled() -> Result<bool> {
    Ok(Device::best()? != Device::cpu()?)
}

fn has_clusters() -> Result<bool> {
    Ok(Device::best()?.properties().compute_capability.is_none_or(|(major, _)| major >= 9))
}

/// Lets one thread panic while every other one calls `wait` until that one sets a flag.
fn check_wait_for_flag(wait: impl Fn() + Copy + Send + Sync + 'static) -> Result<()> {
    #[kernel]
    fn await_flag(wait: impl Fn(), flags: &[AtomicU32]) {
        desert_if(thread::global_rank() == 40);
        while flags[0].load(Acquire) == 0 {
            wait();
        }
    }
    check(Grid::new(3, 64), |flags| await_flag(wait, flags))
}

#[test]
fn threads_that_wait_for_a_flag_end() -> Result<()> {
    check_wait_for_flag(block::sync)?;
    check_wait_for_flag(|| assert_eq!(warp::shuffle(1, 0), 1))?;
    check_wait_for_flag(|| _ = warp::tile::<8>().reduce(1, u32::wrapping_add))?;
    check_wait_for_flag(thread::spin_loop)?;
    check_wait_for_flag(|| warpweft::clock::sleep(1000))?;
    if is_compiled()? { check_wait_for_flag(|| ()) } else { Ok(()) }
}

#[test]
fn threads_that_spin_on_a_cell_end() -> Result<()> {
    #[kernel]
    fn spin<const HINT: bool>(flags: &[DeviceCell<u32>]) {
        desert_if(thread::global_rank() == 0);
        while flags[0].get() == 0 {
            if HINT {
                thread::spin_loop();
            }
        }
    }
    check(Grid::new(2, 32), |flags| spin::<true>(flags))?;
    check(Grid::new(2, 32), |flags| spin::<false>(flags))
}

#[test]
fn a_reduction_does_not_report_the_missing_thread_instead() -> Result<()> {
    #[kernel]
    fn sum(out: Out<u32>) {
        desert_if(thread::rank() >= 40);
        let total = block::reduce(1, u32::wrapping_add);
        out.into_iter().for_each(|(_, slot)| *slot = total);
    }
    check(Grid::new(8, 64), |out| sum(out))
}

#[test]
fn a_loop_ends_whose_exit_the_thread_would_have_decided() -> Result<()> {
    #[kernel]
    fn converge(out: Out<u32>) {
        let (done, mut seen) = (shared!(u32), 0u32);
        if thread::rank() == 0 {
            done.set(0);
        }
        // The exit depends on the flag only through a branch.
        while seen < 2 {
            block::sync();
            desert_if(thread::rank() == 0);
            if thread::rank() == 0 {
                done.set(1);
            }
            block::sync();
            if done.get() == 1 {
                warp::sync();
                seen += 1;
            }
        }
        out.into_iter().for_each(|(_, slot)| *slot = seen);
    }
    check(Grid::new(2, 64), |out| converge(out))
}

#[test]
fn a_loop_ends_whose_bound_the_thread_would_have_written() -> Result<()> {
    #[inline(never)]
    fn churn(turns: u64) -> u32 {
        (0..turns).fold(1u32, |state, turn| state.rotate_left(5).wrapping_mul(turn as u32 | 1))
    }

    #[kernel]
    fn work<const CALLS: bool>(out: Out<u32>) {
        let turns = shared!(u64);
        if thread::rank() == 1 {
            turns.set(u64::MAX);
        }
        block::sync();
        desert_if(thread::rank() == 0);
        if thread::rank() == 0 {
            turns.set(3);
        }
        block::sync();
        let inline =
            || (0..turns.get()).fold(1u32, |state, turn| state.rotate_left(3) ^ turn as u32);
        let result = if CALLS { churn(turns.get()) } else { inline() };
        out.into_iter().for_each(|(_, slot)| *slot = result);
    }
    check(Grid::new(2, 64), |out| work::<false>(out))?;
    check(Grid::new(2, 64), |out| work::<true>(out))
}

#[test]
fn lanes_end_that_disagree_on_a_sum_which_lacks_a_lane() -> Result<()> {
    #[kernel]
    fn iterate(out: Out<u32>) {
        let mut turns = 0;
        desert_if(thread::rank() == 3);
        loop {
            // Each lane's sum is 32, unless one is missing.
            let mut sum = 1;
            for distance in [16, 8, 4, 2, 1] {
                sum += warp::shuffle_xor(sum, distance);
            }
            turns += 1;
            if turns >= 40u32.saturating_sub(sum) {
                break;
            }
        }
        block::sync();
        out.into_iter().for_each(|(_, slot)| *slot = turns);
    }
    check(Grid::new(2, 64), |out| iterate(out))
}

#[test]
fn every_later_block_of_a_chained_scan_ends() -> Result<()> {
    #[kernel]
    fn chain(states: &[DeviceCell<u32>]) {
        if thread::rank() == 0 {
            let ticket = states[0].atomic(DeviceScope).fetch_add(1, Relaxed);
            desert_if(ticket == 2);
            while states[1].atomic(DeviceScope).load(Acquire) != ticket {
                thread::spin_loop();
            }
            states[1].atomic(DeviceScope).store(ticket + 1, Release);
        }
        block::sync();
    }
    let blocks = if Device::best()?.is_gpu() { 100_000 } else { 20 };
    check(Grid::new(blocks, 64), |states| chain(states))
}

#[test]
fn warps_end_that_wait_at_a_named_barrier() -> Result<()> {
    #[kernel]
    fn pairs(deserter: u32, out: Out<u32>) {
        let (values, warp) = (shared!([u32; 4]), thread::rank() / 32);
        let (pair, mut sum) = (Barrier::new(1 + warp / 2, 2), 0);
        desert_if(warp == deserter);
        for round in 0..10 {
            if warp::lane() == 31 {
                values[warp as usize].set(round + warp);
            }
            pair.sync();
            sum = values[warp as usize ^ 1].get().wrapping_add(sum);
            pair.sync();
        }
        block::sync();
        out.into_iter().for_each(|(_, slot)| *slot = sum);
    }
    check(Grid::new(2, 128), |out| pairs(1, out))?;

    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed(128)?;
    pairs(4, &mut out).launch(&stream, Grid::new(1, 128))?;
    assert_eq!(out.to_vec()?, [55, 45, 75, 65].map(|sum| [sum; 32]).concat());
    Ok(())
}

#[test]
fn a_grid_that_loses_a_block_ends_and_the_next_one_still_meets() -> Result<()> {
    #[kernel]
    fn meet(deserter: usize, words: &[DeviceCell<u32>]) {
        desert_if(block::rank() == deserter);
        let total = grid::reduce(&words[1..], 1, u32::wrapping_add);
        if thread::global_rank() == 0 {
            words[0].set(total);
        }
    }

    let (stream, grid) = (Device::best()?.stream()?, Grid::new(6, 64).cooperative());
    for deserter in [0, 4] {
        check(grid, |words| meet(deserter, words))?;
        let mut words = stream.zeroed::<u32>(7)?;
        meet(deserter, &mut words).launch(&stream, grid)?;
        assert!(stream.synchronize().is_err());
        words.fill(0)?;
        meet(6, &mut words).launch(&stream, grid)?;
        assert_eq!(words.to_vec()?[0], 6 * 64);
    }
    Ok(())
}

#[test]
fn a_cluster_that_loses_a_block_does_not_read_its_memory() -> Result<()> {
    #[kernel]
    fn sum(in_the_operation: bool, out: Out<u32>) {
        let deserts = cluster::block_rank() == 1;
        desert_if(deserts && !in_the_operation);
        if !deserts && Target::current().is_gpu() {
            warpweft::clock::sleep(100_000);
        }
        let total = cluster::reduce(1u32, |left, right| {
            desert_if(deserts && left >= 64);
            left.wrapping_add(right)
        });
        let total = cluster::reduce(total, u32::wrapping_add);
        out.into_iter().for_each(|(_, slot)| *slot = total);
    }
    if has_clusters()? {
        check(Grid::new(8, 64).with_cluster(4), |out| sum(false, out))?;
        check(Grid::new(8, 64).with_cluster(4), |out| sum(true, out))?;
    }
    Ok(())
}

#[test]
fn threads_that_wait_for_a_lock_end_and_a_later_launch_does_not_hang() -> Result<()> {
    static COUNT: Mutex<u32> = Mutex::new(0);
    #[kernel]
    fn crowd(_words: &[AtomicU32]) {
        let mut count = COUNT.lock().expect("the lock is not poisoned");
        *count += 1;
        desert_if(*count == 20);
    }
    check(Grid::new(4, 64), |words| crowd(words))?;

    let stream = Device::best()?.stream()?;
    crowd(&mut stream.zeroed::<u32>(1)?).launch(&stream, Grid::new(1, 2))?;
    let error = stream.synchronize().unwrap_err();
    assert!(error.panic().unwrap().message.contains("lock") && !error.is_fatal(), "{error}");
    Ok(())
}

#[test]
fn a_panic_outside_a_lock_lets_its_holder_release_it() -> Result<()> {
    static LOG: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    #[kernel]
    fn append(deserter: usize, words: &[AtomicU32]) {
        desert_if(thread::global_rank() == deserter);
        let mut log = LOG.lock().expect("the lock is not poisoned");
        log.push(1);
        words[0].store(log.iter().sum(), Release);
    }
    check(Grid::new(2, 32), |words| append(40, words))?;

    let device = Device::best()?;
    let mut words = device.zeroed::<u32>(1)?;
    append(usize::MAX, &mut words).launch(&device, Grid::new(1, 2))?;
    assert!(words.to_vec()?[0] >= 2);
    Ok(())
}

#[test]
fn threads_that_wait_for_a_writer_or_an_initialiser_end() -> Result<()> {
    static TABLE: LazyLock<u32> = LazyLock::new(|| {
        desert_if(block::thread_count() > 1);
        7
    });
    static LATEST: RwLock<u32> = RwLock::new(0);
    #[kernel]
    fn look_up(out: Out<u32>) {
        out.into_iter().for_each(|(_, slot)| *slot = *TABLE);
    }
    #[kernel]
    fn update(out: Out<u32>) {
        if thread::global_rank() == 70 {
            let _writing = LATEST.write();
            desert_if(true);
        }
        out.into_iter().for_each(|(_, slot)| *slot = *LATEST.read().unwrap());
    }
    check(Grid::new(4, 64), |out| look_up(out))?;
    check(Grid::new(4, 64), |out| update(out))
}

#[test]
fn a_later_launch_ends_that_spins_on_a_lock_which_the_thread_held() -> Result<()> {
    #[kernel]
    fn guarded<const DESERTS: bool>(lock: &AtomicU32) {
        while lock.swap(1, Acquire) == 1 {
            thread::spin_loop();
        }
        desert_if(DESERTS);
        lock.store(0, Release);
    }
    if !is_compiled()? {
        return Ok(());
    }
    let (stream, grid) = (Device::best()?.stream()?, Grid::new(2, 4));
    let (mut lock, mut unrelated) = (stream.zeroed::<u32>(1)?, stream.zeroed::<u32>(1)?);
    guarded::<true>(&mut lock).launch(&stream, grid)?;
    for _ in 0..3 {
        guarded::<false>(&mut lock).launch(&stream, grid)?;
        guarded::<false>(&mut unrelated).launch(&stream, grid)?;
    }
    assert!(stream.synchronize().is_err_and(|error| error.to_string().contains("deserted")));
    assert_eq!(unrelated.to_vec()?, [0]);
    lock.fill(0)?;
    guarded::<false>(&mut lock).launch(&stream, grid)?;
    stream.synchronize()
}

/// A load waits for the spinning kernel, and the driver then holds up the launches, which have the device's lock.
#[test]
fn such_a_launch_ends_while_other_threads_load_and_launch_kernels() -> Result<()> {
    #[kernel]
    fn take(deserts: bool, lock: &AtomicU32) {
        while lock.swap(1, Acquire) == 1 {
            thread::spin_loop();
        }
        desert_if(deserts);
    }

    #[kernel]
    fn fill<const VALUE: u32>(out: Out<u32>) {
        out.into_iter().for_each(|(_, slot)| *slot = VALUE);
    }

    fn filled<const VALUE: u32>(launches: usize) -> Result<Vec<u32>> {
        let stream = Device::best()?.stream()?;
        let mut out = stream.zeroed(1)?;
        (0..launches).try_for_each(|_| fill::<VALUE>(&mut out).launch(&stream, Grid::new(1, 1)))?;
        out.to_vec()
    }

    if !is_compiled()? {
        return Ok(());
    }
    assert_eq!(filled::<1>(1)?, [1]);
    let stream = Device::best()?.stream()?;
    let mut lock = stream.zeroed::<u32>(1)?;
    [true, false]
        .into_iter()
        .try_for_each(|deserts| take(deserts, &mut lock).launch(&stream, Grid::new(1, 1)))?;
    std::thread::scope(|scope| {
        let (loader, launcher) =
            (scope.spawn(|| filled::<2>(1)), scope.spawn(|| filled::<1>(50_000)));
        assert!(stream.synchronize().is_err_and(|error| error.to_string().contains("deserted")));
        assert_eq!((loader.join().unwrap()?, launcher.join().unwrap()?), (vec![2], vec![1]));
        Ok(())
    })
}

#[test]
fn warps_that_disagree_on_a_sum_do_not_meet_at_different_barriers() -> Result<()> {
    #[kernel]
    fn decide(out: Out<u32>) {
        desert_if(thread::rank() == 3);
        let is_whole = warp::ballot(true) == u32::MAX;
        let total = if is_whole { block::reduce(1, u32::wrapping_add) } else { 0 };
        block::sync();
        out.into_iter().for_each(|(_, slot)| *slot = total);
    }
    check(Grid::new(2, 128), |out| decide(out))
}
