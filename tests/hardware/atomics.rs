//! Atomics with a scope.

use std::fmt::Debug;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use half::{bf16, f16};
use warpweft::Result;
use warpweft::atomic::{self, BlockScope, ClusterScope, DeviceScope, SystemScope};
use warpweft::atomic::{Integer, Number, Scope};
use warpweft::prelude::*;

use crate::{map, noise, run};

/// Has each thread of `grid` call `f` with its rank and the cells, and gives what those then hold.
fn contend<T: Number + DeviceData, const N: usize>(
    grid: Grid,
    start: [T; N],
    f: impl Fn(u32, &[DeviceCell<T>; N]) + Copy + Send + Sync + 'static,
) -> Result<[T; N]> {
    #[kernel]
    fn each<T: Number + DeviceData, const N: usize>(
        f: impl Fn(u32, &[DeviceCell<T>; N]),
        cells: &DeviceCell<[T; N]>,
    ) {
        f(thread::global_rank() as u32, cells);
    }

    let stream = Device::best()?.stream()?;
    let mut cells = stream.upload(&[start])?;
    each::<T, N>(f, &mut cells).launch(&stream, grid)?;
    Ok(cells.to_vec()?[0])
}

/// 120 threads, whose values run from -50 to 69. Each sum on the way is exact in every type.
fn numbers<T: Number + DeviceData + Debug>(
    from: impl Fn(i32) -> T + Copy + Send + Sync + 'static,
) -> Result<()> {
    let start = [3, 130, 9, 9, 200, 0].map(from);
    let found = contend(Grid::new(3, 40), start, move |rank, cells| {
        let [sum, difference, least, greatest, last, swapped] =
            [0, 1, 2, 3, 4, 5].map(|index| cells[index % 6].atomic(DeviceScope));
        let value = from((rank as i32).wrapping_sub(50));
        sum.fetch_add(from(1), Relaxed);
        sum.accumulate(from(1));
        difference.fetch_sub(from(1), Relaxed);
        least.fetch_min(value, Relaxed);
        greatest.fetch_max(value, Relaxed);
        if last.swap(from(7), Relaxed) == from(200) {
            swapped.fetch_add(from(1), Relaxed);
        }
    })?;
    let values = || (-50..70).map(from);
    let order = |a: &T, b: &T| a.partial_cmp(b).unwrap();
    let (least, greatest) = (values().min_by(order).unwrap(), values().max_by(order).unwrap());
    assert_eq!(found, [from(243), from(10), least, greatest, from(7), from(1)]);
    Ok(())
}

#[test]
fn integers_of_each_size_and_sign_lose_no_update() -> Result<()> {
    numbers(|n| n as u16)?;
    numbers(|n| n as i16)?;
    numbers(|n| n as u32)?;
    numbers(|n| n)?;
    numbers(|n| n as usize)?;
    numbers(i64::from)
}

#[test]
fn floats_of_each_size_lose_no_update() -> Result<()> {
    numbers(|n| f16::from_f32(n as f32))?;
    numbers(|n| bf16::from_f32(n as f32))?;
    numbers(|n| n as f32)?;
    numbers(f64::from)
}

#[test]
fn a_sum_of_floats_keeps_subnormals() -> Result<()> {
    let least = f32::from_bits(1);
    let found = contend(Grid::new(2, 25), [0.0, least, 1.0], move |_, [sum, kept, large]| {
        sum.atomic(DeviceScope).fetch_add(least, Relaxed);
        kept.atomic(DeviceScope).accumulate(0.0);
        large.atomic(DeviceScope).accumulate(least);
    })?;
    assert_eq!(found, [f32::from_bits(50), least, 1.0]);
    Ok(())
}

#[test]
fn bitwise_operations_lose_no_update() -> Result<()> {
    fn check<T: Integer + DeviceData + Debug>(
        from: impl Fn(u64) -> T + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let bit = |rank: u32| 1u64 << (rank % 21 * 3);
        let found =
            contend(Grid::new(2, 25), [!0, 0, 0].map(from), move |rank, [and, or, xor]| {
                and.atomic(SystemScope).fetch_and(from(!bit(rank)), Relaxed);
                or.atomic(SystemScope).fetch_or(from(bit(rank)), Relaxed);
                xor.atomic(SystemScope).fetch_xor(from(bit(rank)), Relaxed);
            })?;
        let (or, xor) = (0..50).map(bit).fold((0, 0), |(or, xor), bit| (or | bit, xor ^ bit));
        assert_eq!(found, [!or, or, xor].map(from));
        Ok(())
    }
    check(|n| n as u16).and(check(|n| n as i32)).and(check(|n| n))
}

#[test]
fn an_exchange_compares_bits_and_a_nan_gives_way() -> Result<()> {
    let found = contend(Grid::new(1, 1), [f32::NAN, 0.0, f32::NAN, 2.0], |_, cells| {
        let [nan, zero, least, greatest] = cells.each_ref().map(|cell| cell.atomic(DeviceScope));
        _ = nan.compare_exchange(f32::NAN, 1.0, Relaxed, Relaxed);
        _ = zero.compare_exchange(-0.0, 1.0, Relaxed, Relaxed);
        least.fetch_min(5.0, Relaxed);
        greatest.fetch_max(f32::NAN, Relaxed);
    })?;
    assert_eq!(found, [1.0, 0.0, 5.0, 2.0]);
    Ok(())
}

/// One thread of each warp takes a lock to add to a plain cell, in each way that orders memory.
fn lock<S: Scope + Send + Sync + 'static>(scope: S, grid: Grid, warps: u32) -> Result<()> {
    let ways: [[Ordering; 3]; 4] = [
        [Relaxed, Relaxed, Relaxed],
        [Acquire, Acquire, Release],
        [Acquire, AcqRel, Release],
        [SeqCst, SeqCst, SeqCst],
    ];
    for [load, take, give] in ways {
        let found = contend(grid, [0u32; 3], move |rank, [lock, plain, counted]| {
            let lock = lock.atomic(scope);
            for _ in (0..10).filter(|_| rank % 32 == 5) {
                while lock.load(load) != 0 || lock.compare_exchange(0, 1, take, load).is_err() {}
                if take == Relaxed {
                    atomic::fence(scope, Acquire);
                }
                let before = plain.get();
                thread::spin_loop();
                plain.set(before.wrapping_add(1));
                if give == Relaxed {
                    atomic::fence(scope, SeqCst);
                }
                lock.store(0, give);
                counted.atomic(scope).fetch_add(1, give);
            }
        })?;
        assert_eq!(found, [0, 10 * warps, 10 * warps], "{take:?}");
    }
    Ok(())
}

#[test]
fn every_ordering_makes_a_lock_in_every_scope() -> Result<()> {
    lock(BlockScope, Grid::new(1, 256), 8)?;
    lock(ClusterScope, Grid::new(4, 64).with_cluster(4), 8)?;
    lock(DeviceScope, Grid::new(20, 64), 40)?;
    lock(SystemScope, Grid::new(6, 64), 12)
}

#[test]
fn shared_memory_has_float_atomics() -> Result<()> {
    let found = run(Grid::new(2, 100), 200, |rank| {
        let sum = shared!(f64);
        if thread::rank() == 0 {
            sum.set(0.5);
        }
        block::sync();
        sum.atomic(BlockScope).fetch_add(rank.into(), Relaxed);
        block::sync();
        Some(sum.get())
    })?;
    assert_eq!(found, [[4950.5; 100], [14950.5; 100]].concat());
    Ok(())
}

#[test]
fn a_cell_on_the_stack_works_too() -> Result<()> {
    let inputs = Vec::from_iter((0..40).map(noise));
    let found = map(&inputs, |input| {
        let cells = std::hint::black_box([5, 6].map(DeviceCell::new));
        let atomic = cells[input as usize % 2].atomic(DeviceScope);
        [atomic.fetch_add(input, AcqRel), atomic.load(Acquire)]
    })?;
    let expected = |&input: &u32| [5 + input % 2, input.wrapping_add(5 + input % 2)];
    assert_eq!(found, Vec::from_iter(inputs.iter().map(expected)));
    Ok(())
}
