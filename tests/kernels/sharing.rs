//! Threads that reach each other's stacks and thread-locals, and that wait for each other through their handles.

use std::cell::Cell;
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{LazyLock, Mutex};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::collect;

/// Has each thread fill one element.
fn fill(
    threads: u32,
    value: impl Fn(u32) -> u64 + Copy + Send + Sync + 'static,
) -> Result<Vec<u64>> {
    #[kernel]
    fn each(value: impl Fn(u32) -> u64, out: Out<u64>) {
        for (i, slot) in out {
            *slot = value(i as u32);
        }
    }

    collect(&Device::best()?, threads as usize, |out, stream| {
        each(value, out).launch(stream, Grid::new(1, threads))
    })
}

fn is_on_cpu() -> Result<bool> {
    Ok(Device::best()? == Device::cpu()?)
}

#[test]
fn a_list_through_the_threads_stacks_leads_to_all_that_they_own() -> Result<()> {
    struct Node<'a> {
        on_stack: &'a u64,
        on_heap: Box<u64>,
        next: Cell<usize>,
    }
    static HEAD: AtomicUsize = AtomicUsize::new(0);

    #[inline(never)]
    fn sum_of_all(own: u64) -> u64 {
        let node = Node { on_stack: &own, on_heap: Box::new(100), next: Cell::new(0) };
        node.next.set(HEAD.swap(ptr::from_ref(&node).expose_provenance() | 1, SeqCst));
        block::sync();
        let (mut next, mut sum) = (HEAD.load(SeqCst), 0);
        // SAFETY: every node is complete, and lasts until the next barrier.
        while let Some(node) = unsafe { ptr::with_exposed_provenance::<Node>(next & !1).as_ref() } {
            (next, sum) = (node.next.get(), sum + node.on_stack + *node.on_heap);
        }
        block::sync();
        HEAD.store(0, SeqCst);
        block::sync();
        sum
    }

    assert_eq!(fill(40, |i| sum_of_all(i.into()) + sum_of_all(1))?, [4780 + 4040; 40]);
    Ok(())
}

#[test]
fn a_kernel_that_never_allocates_can_pass_a_local_through_shared_memory() -> Result<()> {
    let found = fill(8, |i| {
        let (addresses, own) = (shared!([usize; 8]), u64::from(i) * 3);
        addresses[i as usize].set(ptr::from_ref(&own).expose_provenance());
        block::sync();
        let address = addresses[7 - i as usize].get();
        // SAFETY: the other thread keeps its variable until the next barrier.
        let other = unsafe { ptr::with_exposed_provenance::<u64>(address).read() };
        block::sync();
        other
    })?;
    assert_eq!(found, [21, 18, 15, 12, 9, 6, 3, 0]);
    Ok(())
}

#[test]
fn another_threads_thread_local_is_read_or_the_cpu_device_refuses() -> Result<()> {
    thread_local!(static OWN: AtomicU64 = const { AtomicU64::new(5) });
    static FIRST: AtomicPtr<AtomicU64> = AtomicPtr::new(ptr::null_mut());
    let outcome = fill(3, |i| {
        if i == 0 {
            OWN.with(|own| {
                own.fetch_add(2, SeqCst);
                FIRST.store(ptr::from_ref(own).cast_mut(), SeqCst);
            });
        }
        block::sync();
        // SAFETY: the first thread lasts until the next barrier.
        let first = unsafe { &*FIRST.load(SeqCst) }.load(SeqCst);
        block::sync();
        10 * first + OWN.with(|own| own.load(SeqCst))
    });
    if is_on_cpu()? {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains("holds the address of its thread-local"), "{error}");
    } else {
        assert_eq!(outcome?, [77, 75, 75]);
    }
    Ok(())
}

#[test]
fn the_replay_device_names_a_stack_that_the_compiler_could_not_see_shared() -> Result<()> {
    static HALVES: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    if is_on_cpu()? || Device::best()?.is_gpu() {
        return Ok(());
    }
    let outcome = fill(2, |i| {
        let own = black_box(7u64);
        if i == 0 {
            let address = ptr::from_ref(&own).expose_provenance();
            HALVES[0].store(address as u32, SeqCst);
            HALVES[1].store((address >> 32) as u32, SeqCst);
        }
        block::sync();
        let [low, high] = [0, 1].map(|half| HALVES[half].load(SeqCst) as usize);
        // SAFETY: the first thread keeps its variable until the next barrier.
        let first = unsafe { ptr::with_exposed_provenance::<u64>(high << 32 | low).read() };
        block::sync();
        first
    });
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    assert!(error.to_string().contains("another thread's stack"), "{error}");
    Ok(())
}

#[test]
fn each_thread_parks_with_a_handle_of_its_own() -> Result<()> {
    static WAITING: Mutex<Vec<std::thread::Thread>> = Mutex::new(Vec::new());
    static ANSWER: AtomicU64 = AtomicU64::new(0);
    let found = fill(6, |i| {
        WAITING.lock().unwrap().push(std::thread::current());
        block::sync();
        if i == 5 {
            let all = std::mem::take(&mut *WAITING.lock().unwrap());
            let others = all.iter().filter(|other| other.id() != std::thread::current().id());
            ANSWER.store(others.count() as u64 + 1, SeqCst);
            all.iter().for_each(std::thread::Thread::unpark);
        }
        while ANSWER.load(SeqCst) == 0 {
            std::thread::park();
        }
        ANSWER.load(SeqCst)
    })?;
    assert_eq!(found, [6; 6]);
    Ok(())
}

/// A channel without room hands each message over on the stack of the thread that waits.
#[test]
fn threads_meet_at_a_channel_or_the_cpu_device_refuses() -> Result<()> {
    static CHANNEL: LazyLock<(SyncSender<u64>, Mutex<Receiver<u64>>)> = LazyLock::new(|| {
        let (sender, receiver) = mpsc::sync_channel(0);
        (sender, Mutex::new(receiver))
    });
    let outcome = fill(5, |i| match i {
        2 => CHANNEL.1.lock().unwrap().iter().take(4).sum(),
        _ => CHANNEL.0.send(1 << i).map_or(1, |()| 0),
    });
    if is_on_cpu()? {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains("has been parked"), "{error}");
    } else {
        assert_eq!(outcome?, [0, 0, 27, 0, 0]);
    }
    Ok(())
}

#[test]
#[cfg(target_arch = "x86_64")]
fn on_the_cpu_device_a_futex_in_a_thread_local_that_nothing_can_wake_is_an_error() {
    thread_local!(static WORD: AtomicU32 = const { AtomicU32::new(0) });
    let outcome = crate::cpu_device::run(2, || {
        WORD.with(|word| {
            while word.load(SeqCst) == 0 {
                // SAFETY: this waits on a live word, without a timeout.
                unsafe {
                    libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, 0, 0usize)
                };
            }
        })
    });
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("queues it through a thread-local"), "{error}");
}
