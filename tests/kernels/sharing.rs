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
#[cfg_attr(not(target_os = "linux"), ignore = "the CPU device finds statics in ELF programs alone")]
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

/// Has the first of two threads `send` the address of its local, and returns what each finds where `receive` points.
fn lend(
    send: impl Fn(*const u64) + Copy + Send + Sync + 'static,
    receive: impl Fn() -> *const u64 + Copy + Send + Sync + 'static,
) -> Result<Vec<u64>> {
    fill(2, move |i| {
        let own = black_box(7 + u64::from(i));
        if i == 0 {
            send(&own);
        }
        block::sync();
        // SAFETY: the first thread keeps its variable until the next barrier.
        let first = unsafe { receive().read() };
        block::sync();
        first
    })
}

/// Like [`lend`], where the address is encoded as a word.
fn lend_as(
    encode: impl Fn(usize) -> usize + Copy + Send + Sync + 'static,
    decode: impl Fn(usize) -> usize + Copy + Send + Sync + 'static,
) -> Result<Vec<u64>> {
    static WORD: AtomicUsize = AtomicUsize::new(0);
    lend(
        move |own| WORD.store(encode(own.expose_provenance()), SeqCst),
        move || ptr::with_exposed_provenance(decode(WORD.load(SeqCst))),
    )
}

#[test]
fn an_address_can_be_encoded_in_any_way() -> Result<()> {
    static BASE: u64 = 0;
    let base = || ptr::from_ref(&BASE).expose_provenance();
    assert_eq!(lend_as(|address| address >> 3, |word| word << 3)?, [7, 7]);
    assert_eq!(lend_as(|address| !address, |word| !word)?, [7, 7]);
    assert_eq!(lend_as(|address| address * 3, |word| word / 3)?, [7, 7]);
    assert_eq!(lend_as(usize::swap_bytes, usize::swap_bytes)?, [7, 7]);
    assert_eq!(
        lend_as(
            move |address| base().wrapping_sub(address),
            move |word| base().wrapping_sub(word)
        )?,
        [7, 7]
    );
    Ok(())
}

#[test]
fn an_address_can_be_split_in_two() -> Result<()> {
    static HALVES: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    let send = |own: *const u64| {
        HALVES[0].store(own.expose_provenance() as u32, SeqCst);
        HALVES[1].store((own.addr() >> 32) as u32, SeqCst);
    };
    let receive = || {
        let [low, high] = [0, 1].map(|half| HALVES[half].load(SeqCst) as usize);
        ptr::with_exposed_provenance(high << 32 | low)
    };
    assert_eq!(lend(send, receive)?, [7, 7]);
    Ok(())
}

#[test]
fn an_address_can_be_sent_as_text() -> Result<()> {
    static TEXT: Mutex<String> = Mutex::new(String::new());
    let send = |own: *const u64| *TEXT.lock().unwrap() = format!("{own:p}");
    let receive = || {
        ptr::with_exposed_provenance(usize::from_str_radix(&TEXT.lock().unwrap()[2..], 16).unwrap())
    };
    assert_eq!(lend(send, receive)?, [7, 7]);
    Ok(())
}

#[test]
fn an_address_can_lie_many_pointers_deep() -> Result<()> {
    type Nest = Box<Box<Box<Box<Box<AtomicPtr<u64>>>>>>;
    static NEST: LazyLock<Nest> = LazyLock::new(Nest::default);
    let send = |own: *const u64| NEST.store(own.cast_mut(), SeqCst);
    assert_eq!(lend(send, || NEST.load(SeqCst))?, [7, 7]);
    Ok(())
}

#[test]
fn an_address_can_be_shuffled_to_another_lane() -> Result<()> {
    let found = fill(32, |i| {
        let own = u64::from(i) * 3;
        let address = warp::shuffle_xor(ptr::from_ref(&own).expose_provenance(), 1);
        block::sync();
        // SAFETY: the other thread keeps its variable until the next barrier.
        let other = unsafe { ptr::with_exposed_provenance::<u64>(address).read() };
        block::sync();
        other
    })?;
    assert_eq!(found, Vec::from_iter((0..32).map(|i| (i ^ 1) * 3)));
    Ok(())
}

/// No data flows from the address to the guess that comparisons lead to.
#[test]
fn the_replay_device_names_a_stack_that_the_compiler_could_not_see_shared() -> Result<()> {
    static GUESS: AtomicUsize = AtomicUsize::new(0);
    if is_on_cpu()? || Device::best()?.is_gpu() {
        return Ok(());
    }
    let guess = |own: *const u64| {
        for bit in (0..usize::BITS).rev() {
            if GUESS.load(SeqCst) | 1 << bit <= own.expose_provenance() {
                GUESS.fetch_or(1 << bit, SeqCst);
            }
        }
    };
    let error = lend(guess, || ptr::with_exposed_provenance(GUESS.load(SeqCst))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    assert!(error.to_string().contains("another thread's stack"), "{error}");
    Ok(())
}

#[test]
fn thread_locals_are_dropped_newest_first_when_their_thread_returns() -> Result<()> {
    /// For each thread, the digits that it has dropped, in order.
    static DROPPED: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
    struct Digit(u64, usize);
    impl Drop for Digit {
        fn drop(&mut self) {
            DROPPED[self.1].store(10 * DROPPED[self.1].load(SeqCst) + self.0, SeqCst);
        }
    }
    /// Uses another thread-local and the thread's handle as it is dropped.
    struct Late(Cell<Option<std::thread::ThreadId>>);
    impl Drop for Late {
        fn drop(&mut self) {
            if self.0.get() == Some(std::thread::current().id()) {
                note(&THIRD, 3, 3);
            }
        }
    }
    thread_local! {
        static FIRST: Cell<Option<Digit>> = const { Cell::new(None) };
        static SECOND: Cell<Option<Digit>> = Cell::default();
        static THIRD: Cell<Option<Digit>> = const { Cell::new(None) };
        static LATE: Late = const { Late(Cell::new(None)) };
    }
    fn note(key: &'static std::thread::LocalKey<Cell<Option<Digit>>>, digit: u64, thread: usize) {
        key.set(Some(Digit(digit, thread)));
    }

    fill(4, |i| {
        let order = match i {
            0 => &[][..],
            2 => &[(&SECOND, 2), (&FIRST, 1)],
            _ => &[(&FIRST, 1), (&SECOND, 2)],
        };
        if i == 3 {
            LATE.with(|late| late.0.set(Some(std::thread::current().id())));
        }
        order.iter().for_each(|&(key, digit)| note(key, digit, i as usize));
        0
    })?;
    assert_eq!(fill(4, |i| DROPPED[i as usize].load(SeqCst))?, [0, 21, 12, 213]);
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
#[cfg(target_os = "linux")]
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
