//! What kernels allocate: how much fits, what comes back, and what has to stay.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::mem;
use std::rc::Rc;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::refused;

/// The heap of the tests that look for leaks.
const HEAP_SIZE: usize = 16 << 20;

thread_local!(static SCRATCH: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) });

#[kernel]
fn tabulate(value_at: impl Fn(usize) -> u64, out: Out<u64>) {
    out.into_iter().for_each(|(i, slot)| *slot = value_at(i));
}

fn on_device(
    len: usize,
    value_at: impl Fn(usize) -> u64 + Copy + Send + Sync + 'static,
) -> Result<Vec<u64>> {
    let device = Device::best()?;
    let mut out = device.zeroed(len)?;
    tabulate(value_at, &mut out).launch(&device, Grid::for_len(len))?;
    out.to_vec()
}

fn agrees_with_host(
    len: usize,
    value_at: impl Fn(usize) -> u64 + Copy + Send + Sync + 'static,
) -> Result<()> {
    assert!(on_device(len, value_at)?.into_iter().eq((0..len).map(value_at)));
    Ok(())
}

/// Runs `test` with a small heap, of which no more than `kept` runs of 64 KiB may be in use afterwards.
/// The CPU device has no such heap.
fn leaking_nothing(kept: usize, test: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        device.set_heap_size(HEAP_SIZE)?;
        test(&device)?;
        if device != Device::cpu()? {
            let free = overwrite_free_room()?;
            assert!(free + kept >= HEAP_SIZE >> 16, "only {free} runs are free");
        }
        Ok(())
    })
}

/// Overwrites the free runs of 64 KiB, which shows any use of a freed block, and counts them.
fn overwrite_free_room() -> Result<usize> {
    let count = |_| {
        let take = |_| {
            let mut run = Vec::<u64>::new();
            run.try_reserve_exact(8 << 10).ok()?;
            run.resize(8 << 10, u64::MAX);
            Some(black_box(run).leak())
        };
        (0..HEAP_SIZE >> 16).map_while(take).count() as u64
    };
    Ok(on_device(1, count)?[0] as usize)
}

#[test]
fn every_thread_of_a_large_launch_can_allocate() -> Result<()> {
    let len = if Device::best()?.is_gpu() { 1 << 20 } else { 1 << 10 };
    agrees_with_host(len, |i| {
        let mut grown = Vec::new();
        (0..600 + i % 500).for_each(|k| grown.push((k ^ i) as u32));
        let zeros = black_box(vec![0u8; i % 100]);
        u64::from(black_box(grown)[i % 600]) + zeros.into_iter().map(u64::from).sum::<u64>()
    })
}

#[test]
fn threads_that_share_their_thread_locals_and_handles_leave_nothing() -> Result<()> {
    /// Is listed in a static for as long as its thread runs.
    struct Member(Box<[u8; 2048]>);
    impl Drop for Member {
        fn drop(&mut self) {
            let own = std::ptr::from_mut(self);
            _ = NEWEST.compare_exchange(
                own,
                std::ptr::null_mut(),
                Ordering::SeqCst,
                Ordering::SeqCst,
            );
        }
    }
    static NEWEST: AtomicPtr<Member> = AtomicPtr::new(std::ptr::null_mut());
    static HANDLE: Mutex<Option<std::thread::Thread>> = Mutex::new(None);
    thread_local!(static MEMBER: Member = Member(Box::new([1; 2048])));

    leaking_nothing(0, |_| {
        let join = |_| {
            *HANDLE.lock().unwrap() = Some(std::thread::current());
            *HANDLE.lock().unwrap() = None;
            MEMBER.with(|member| {
                NEWEST.store(std::ptr::from_ref(member).cast_mut(), Ordering::SeqCst);
                member.0[7].into()
            })
        };
        assert_eq!(on_device(256, join)?, [1; 256]);
        Ok(())
    })
}

#[test]
fn a_few_blocks_can_be_very_large_or_aligned() -> Result<()> {
    Child::new().run(|| {
        let touch = |size: usize, align: usize| {
            let layout = Layout::from_size_align(size, align).unwrap();
            // SAFETY: the size is not zero, and the block is used within it.
            unsafe {
                let block = black_box(alloc::alloc(layout));
                assert!(!block.is_null() && block.addr().is_multiple_of(align));
                block.add(size - 1).write_volatile(7);
                let last = block.add(size - 1).read_volatile();
                alloc::dealloc(block, layout);
                u64::from(last)
            }
        };
        agrees_with_host(3, move |_| touch(1 << 30, 8))?;
        agrees_with_host(2 * 27, move |i| touch(1 + i % 2 * 5000, 1 << (i / 2)))
    })
}

#[test]
fn sorting_and_recursion_need_no_setting() -> Result<()> {
    fn depth(levels: u64) -> u64 {
        if levels == 0 { 0 } else { black_box(depth(black_box(levels - 1))) + 1 }
    }
    agrees_with_host(32, |i| {
        let key = |k: u32| k.wrapping_mul(0x9e37_79b9).rotate_left(i as u32);
        let mut keys = Vec::from_iter((0..3000).map(key));
        keys.sort();
        u64::from(keys[i]) + depth(300)
    })
}

/// Leaves blocks behind in each way that safe code can, and then panics if `index` is too large.
#[kernel]
fn litter(index: usize, out: Out<u64>) {
    struct Cycle(RefCell<Option<Rc<Cycle>>>);
    for (i, slot) in out {
        SCRATCH.with_borrow_mut(|row| row.extend(0..100));
        let cycle = Rc::new(Cycle(RefCell::new(None)));
        cycle.0.replace(Some(black_box(cycle.clone())));
        black_box(Box::leak(Box::new([i; 20])));
        mem::forget(black_box(String::from("forgotten")));
        let text = String::from_utf8(black_box(vec![b'a'; 40])).unwrap();
        black_box(text.replace('a', "b").leak());
        let tree = BTreeMap::from_iter((0..20).map(|k| (k, vec![k; 3])));
        *slot = black_box(vec![1; 256])[index] + black_box(&tree)[&3][0];
    }
}

#[test]
fn what_only_its_thread_could_reach_comes_back() -> Result<()> {
    leaking_nothing(0, |device| {
        let grid = Grid::for_len(300);
        let (streams, mut out) = ([device.stream()?, device.stream()?], device.zeroed(300)?);
        let mut outs = [device.zeroed(300)?, device.zeroed(300)?];
        let graph = device.capture(|on| litter(0, &mut out).launch(on, grid))?;
        for _ in 0..10 {
            graph.launch(device)?;
            for (stream, out) in streams.iter().zip(&mut outs) {
                litter(0, out).launch(stream, grid)?;
            }
        }
        assert_eq!([out.to_vec()?, outs[0].to_vec()?, outs[1].to_vec()?], [[4; 300]; 3]);
        litter(256, &mut out).launch(device, grid)?;
        refused(device.synchronize(), ErrorKind::Panic, &["index out of bounds"]);
        if *device != Device::cpu()? {
            let hoard = |_| (0..HEAP_SIZE).map(|_| black_box(vec![1u64; 500]).leak()[0]).sum();
            refused(on_device(64, hoard), ErrorKind::OutOfHeap, &["4000 bytes"]);
        }
        Ok(())
    })
}

#[test]
fn what_a_static_holds_outlives_its_thread() -> Result<()> {
    /// LLVM may move this one's pointer in pieces, or as a float.
    enum Mixed {
        Halves(u32, f32),
        Boxed(Box<u64>),
    }
    #[repr(C, packed)]
    struct Packed(u8, Box<u64>);
    static TABLE: LazyLock<Vec<Vec<u64>>> = LazyLock::new(|| (0..40).map(|k| vec![k; 9]).collect());
    static FIRST: OnceLock<Box<u64>> = OnceLock::new();
    static LOG: Mutex<Vec<(Mixed, Packed)>> = Mutex::new(Vec::new());
    static LATEST: AtomicPtr<Vec<u64>> = AtomicPtr::new(std::ptr::null_mut());

    leaking_nothing(24, |device| {
        let fill = |index: usize| {
            move |i: usize| {
                let own = black_box(vec![TABLE[i][0]; 5000]).leak();
                FIRST.get_or_init(|| Box::new(77));
                let mixed = [Mixed::Halves(1, 2.0), Mixed::Boxed(Box::new(5))];
                let mixed = black_box(Vec::from(mixed)).swap_remove(i % 2);
                LOG.lock().unwrap().push((mixed, Packed(1, Box::new(3))));
                let old = LATEST.swap(Box::into_raw(Box::new(vec![9; 30])), Ordering::AcqRel);
                // SAFETY: the swap gave the box to this thread alone.
                drop((!old.is_null()).then(|| unsafe { Box::from_raw(old) }));
                own[index]
            }
        };
        refused(on_device(1, fill(5000)), ErrorKind::Panic, &["index out of bounds"]);
        for _ in 0..10 {
            assert_eq!(on_device(8, fill(0))?, Vec::from_iter(0..8));
        }
        if *device != Device::cpu()? {
            overwrite_free_room()?;
        }
        let read = |_| {
            let value = |(mixed, Packed(_, boxed)): (Mixed, Packed)| match mixed {
                Mixed::Halves(whole, part) => *boxed + u64::from(whole) + part as u64,
                Mixed::Boxed(more) => *boxed + *more,
            };
            let logged: u64 = mem::take(&mut *LOG.lock().unwrap()).into_iter().map(value).sum();
            // SAFETY: no other thread is running.
            let latest = unsafe { &*LATEST.load(Ordering::Acquire) }[29];
            logged + latest + TABLE.iter().flatten().sum::<u64>() + **FIRST.get().unwrap()
        };
        assert_eq!(on_device(1, read)?, [41 * 6 + 40 * 8 + 9 + 9 * 780 + 77]);
        Ok(())
    })
}

const KEY: u64 = 0x5555_0000_ffff_1234;

/// Stores the address of a box in each of three forms.
#[kernel]
fn keep(plain: Out<u64>, encoded: Out<u64>, halves: Out<[u32; 2]>) {
    let address = |i: usize| Box::into_raw(Box::new(vec![i as u64; 10])) as u64;
    plain.into_iter().for_each(|(i, slot)| *slot = address(i));
    encoded.into_iter().for_each(|(i, slot)| *slot = address(i) ^ KEY);
    for (i, slot) in halves {
        let address = address(i);
        *slot = [(address >> 32) as u32, address as u32];
    }
}

#[kernel]
fn take_back(plain: &[u64], encoded: &[u64], halves: &[[u32; 2]], out: Out<u64>) {
    for (i, slot) in out {
        let [high, low] = halves[i].map(u64::from);
        // SAFETY: `keep` made these addresses, and each is used once.
        let value = |address: u64| unsafe { Box::from_raw(address as *mut Vec<u64>) }[9];
        *slot = value(plain[i]) + value(encoded[i] ^ KEY) + value(high << 32 | low);
    }
}

#[test]
fn an_address_in_a_buffer_stays_valid_until_it_is_freed() -> Result<()> {
    leaking_nothing(0, |device| {
        let grid = Grid::for_len(100);
        let (mut plain, mut encoded) = (device.zeroed(100)?, device.zeroed(100)?);
        let (mut halves, mut out) = (device.zeroed(100)?, device.zeroed(100)?);
        keep(&mut plain, &mut encoded, &mut halves).launch(device, grid)?;
        if *device != Device::cpu()? {
            overwrite_free_room()?;
        }
        take_back(&plain, &encoded, &halves, &mut out).launch(device, grid)?;
        assert!(out.to_vec()?.into_iter().eq((0..100).map(|i| 3 * i)));
        Ok(())
    })
}
