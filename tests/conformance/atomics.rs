//! Atomics of every width, ordering and memory space, and the locks that `std` builds on them.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::*;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, RwLock};

use warpweft::Result;
use warpweft::prelude::*;

use crate::harness::{Log, collect};

macro_rules! widths {
    ($($name:ident $ty:ident $atomic:ident,)*) => {$(
        cases! {
            fn $name[256](log, a: $ty, b: $ty, c: $ty) {
                /// The neighbours show whether an update of part of a word spills over.
                #[inline(never)]
                fn exercise(log: &mut Log<'_>, all: &[$atomic; 3], b: $ty, c: $ty) {
                    let it = &all[1];
                    same!(log;
                        it.fetch_add(b, Relaxed), it.fetch_max(c, Acquire), it.fetch_sub(c, Release),
                        it.fetch_min(b, AcqRel), it.fetch_xor(c, SeqCst), it.fetch_nand(b, Relaxed),
                        it.fetch_or(c, Relaxed), it.fetch_and(b, Relaxed), it.swap(c, AcqRel),
                        it.compare_exchange(b, 1, SeqCst, Acquire), it.compare_exchange(c, b, Release, Relaxed),
                        it.try_update(AcqRel, Acquire, |x| x.checked_mul(3)), it.load(SeqCst),
                    );
                    it.store(!c, Release);
                    fence(SeqCst);
                    same!(log; all.each_ref().map(|atomic| atomic.load(Acquire)));
                }
                exercise(log, &[a; 3].map($atomic::new), b, c);
                exercise(log, &Box::new([a; 3].map($atomic::new)), b, c);
            }
        }
    )*};
}

widths! {
    u8_on_stack_and_heap u8 AtomicU8,
    i8_on_stack_and_heap i8 AtomicI8,
    i16_on_stack_and_heap i16 AtomicI16,
    u32_on_stack_and_heap u32 AtomicU32,
    i32_on_stack_and_heap i32 AtomicI32,
    u64_on_stack_and_heap u64 AtomicU64,
    isize_on_stack_and_heap isize AtomicIsize,
}

cases! {
    fn flags_and_pointers[64](log, a: bool, b: bool, values: [u32; 2]) {
        let (flag, mut values) = (std::hint::black_box(Arc::new(AtomicBool::new(a))), values);
        same!(log; flag.fetch_nand(b, SeqCst), flag.fetch_not(AcqRel), flag.swap(a, Acquire));
        let [first, second] = values.each_mut();
        let pointer = AtomicPtr::new(first);
        // SAFETY: both point at locals.
        same!(log; unsafe { (*std::hint::black_box(&pointer).swap(second, AcqRel), *pointer.load(Acquire)) });
    }
}

#[test]
fn threads_update_neighbouring_bytes_of_shared_and_global_memory() -> Result<()> {
    #[kernel]
    fn count(totals: &[AtomicU8]) {
        let (counts, me) = (shared!([AtomicU8; 7]), thread::rank() as usize);
        counts[me % 7].store(0, Relaxed);
        block::sync();
        counts[me % 7].fetch_add(1, Relaxed);
        block::sync();
        if let Some(count) = counts.get(me) {
            totals[me].fetch_add(count.load(Relaxed), Relaxed);
        }
    }

    let found = collect::<u8>(7, |out, stream| count(out).launch(stream, Grid::new(20, 70)))?;
    assert_eq!(found, [200; 7]);
    Ok(())
}

/// Each block adds to plain memory under a lock, so a lost ordering shows as a lost update.
#[test]
fn a_read_modify_write_orders_plain_accesses() -> Result<()> {
    #[kernel]
    fn add(lock: &[AtomicU32], totals: &[DeviceCell<u32>]) {
        for _ in 0..8 {
            while lock[0].swap(1, Acquire) == 1 {
                thread::spin_loop();
            }
            totals.iter().step_by(32).for_each(|total| total.set(total.get() + 1));
            lock[0].fetch_and(0, Release);
        }
    }

    let mut lock = Device::best()?.zeroed::<u32>(1)?;
    let found =
        collect::<u32>(256, |out, stream| add(&mut lock, out).launch(stream, Grid::new(256, 1)))?;
    assert_eq!(found.into_iter().step_by(32).collect::<Vec<_>>(), [2048; 8]);
    Ok(())
}

#[test]
fn locks_in_statics_serve_many_threads_and_outlast_a_launch() -> Result<()> {
    static RANKS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    static TOTAL: RwLock<u32> = RwLock::new(0);
    static STARTS: AtomicU32 = AtomicU32::new(0);
    static FIRST: OnceLock<Arc<u32>> = OnceLock::new();
    static SQUARES: LazyLock<Vec<u32>> = LazyLock::new(|| (0..8).map(|i| i * i).collect());

    #[kernel]
    fn visit() {
        let first = Arc::clone(FIRST.get_or_init(|| Arc::new(STARTS.fetch_add(1, Relaxed) + 1)));
        RANKS.lock().unwrap().push(thread::global_rank() as u32);
        *TOTAL.write().unwrap() += *first + SQUARES[thread::rank() as usize % 8];
    }
    #[kernel]
    fn sum_up(out: Out<[u32; 4]>) {
        for (_, slot) in out {
            let (sum, owners) =
                (RANKS.lock().unwrap().iter().sum(), FIRST.get().map(Arc::strong_count));
            *slot = [sum, *TOTAL.read().unwrap(), STARTS.load(Relaxed), owners.unwrap_or(0) as u32];
        }
    }

    let found = collect(1, |out, stream| {
        visit().launch(stream, Grid::new(4, 64))?;
        sum_up(out).launch(stream, Grid::new(1, 1))
    })?;
    assert_eq!(found, [[255 * 256 / 2, 256 + 32 * 140, 1, 1]]);
    Ok(())
}
