//! What each thread has for itself although the CPU device runs many on one worker: its thread-locals,
//! its turn at a lock, and its stack.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::command_for;

use crate::collect;
use crate::cpu_device::run;

thread_local! {
    static COUNTER: Cell<u32> = const { Cell::new(7) };
    static ROW: RefCell<Vec<u32>> = RefCell::new(vec![1]);
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

/// An allocator with a thread-local, which no kernel's thread may reset.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(address, layout) }
    }
}

#[test]
fn thread_locals_start_afresh_and_outlast_barriers() -> Result<()> {
    #[kernel]
    fn count(waits: bool, out: Out<u32>) {
        let wait = || _ = waits.then(block::sync);
        for (i, slot) in out {
            COUNTER.with(|counter| {
                wait();
                counter.set(counter.get() + i as u32);
                ROW.with_borrow_mut(|row| {
                    row.push(i as u32);
                    wait();
                });
                *slot = counter.get() + ROW.with_borrow(|row| row.iter().sum::<u32>());
            });
        }
    }

    let expected = Vec::from_iter((0..320).map(|i| 8 + 2 * i));
    for waits in [false, true, false] {
        let found = collect(&Device::best()?, 320, |out, stream| {
            count(waits, out).launch(stream, Grid::new(8, 40))
        })?;
        assert_eq!(found, expected);
    }
    Ok(())
}

#[test]
fn thread_locals_are_dropped_once_however_a_thread_ends() {
    static DROPPED: AtomicU32 = AtomicU32::new(0);
    struct Rank(u32);
    impl Drop for Rank {
        fn drop(&mut self) {
            DROPPED.fetch_add(self.0, Relaxed);
        }
    }
    thread_local!(static RANK: Rank = Rank(thread::rank() + 1));

    for panics in [false, true] {
        let outcome = run(10, move || {
            RANK.with(|_| block::sync());
            assert!(!panics || thread::rank() != 4);
            block::sync();
        });
        assert_eq!(outcome.is_err(), panics);
        assert_eq!(DROPPED.swap(0, Relaxed), 55);
    }
}

#[test]
fn thread_locals_of_the_allocator_stay_with_the_worker() -> Result<()> {
    static LAST: AtomicUsize = AtomicUsize::new(0);
    run(8, || {
        drop(black_box(Box::new(1)));
        assert!(LAST.swap(ALLOCATIONS.get(), Relaxed) < ALLOCATIONS.get());
    })
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_without_symbols_has_the_same() {
    const SECTION_COUNT: u64 = 60;
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("stripped");
    // Another process writes the copy, or a test that forks meanwhile would keep it open and busy.
    let script = r#"cp "$0" "$1" && head -c 2 /dev/zero | dd of="$1" bs=1 seek="$2" conv=notrunc"#;
    let mut strip = std::process::Command::new("sh");
    strip.args(["-c", script]).arg(std::env::current_exe().unwrap()).arg(&copy);
    assert!(strip.arg(SECTION_COUNT.to_string()).output().unwrap().status.success());
    let mut tests = command_for(&copy);
    let output = tests.arg("thread_state::thread_locals_").env("WARPWEFT_DEVICE", "cpu").output();
    let said = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(said.contains("ok. 3 passed"), "{said}");
}

#[test]
fn a_lock_can_be_held_across_a_barrier() -> Result<()> {
    static TOTAL: Mutex<u32> = Mutex::new(0);
    static LATE: OnceLock<u32> = OnceLock::new();
    run(64, || {
        let held = (thread::rank() == 63).then(|| TOTAL.lock().unwrap());
        block::sync();
        drop(held);
        if thread::rank() == 63 {
            LATE.set(2).unwrap();
        }
        let amount = *LATE.wait();
        *TOTAL.lock().unwrap() += amount;
    })?;
    assert_eq!(*TOTAL.lock().unwrap(), 128);
    Ok(())
}

#[test]
fn a_panic_ends_threads_that_wait_for_a_lock() {
    static LOCK: Mutex<()> = Mutex::new(());
    let error = run(16, || {
        let held = (thread::rank() == 14).then(|| LOCK.lock());
        block::sync();
        match thread::rank() {
            14 => block::sync(),
            15 => panic!("the last"),
            _ => drop(LOCK.lock()),
        }
        drop(held);
    });
    assert_eq!(error.unwrap_err().panic().expect("a panic").message, "the last");
    assert!(!matches!(LOCK.try_lock(), Err(std::sync::TryLockError::WouldBlock)));
}

#[test]
fn a_lock_that_a_barrier_never_lets_go_is_an_error() {
    static LOCK: Mutex<()> = Mutex::new(());
    let error = run(2, || {
        let _held = LOCK.lock();
        block::sync();
    });
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Divergence, "{error}");
    assert!(error.to_string().contains("waited for a lock"), "{error}");
}

/// Recurses without end, and calls `step` at each level.
fn descend(step: impl Fn() + Copy) -> u32 {
    step();
    if black_box(true) { black_box(descend(step)) + 1 } else { 0 }
}

#[test]
fn a_frame_of_megabytes_fits() -> Result<()> {
    run(2, || {
        let large = [black_box(1u8); 2 << 20];
        block::sync();
        assert_eq!(black_box(&large)[thread::rank() as usize], 1);
    })
}

#[test]
fn a_stack_overflow_is_an_error_and_the_device_goes_on() -> Result<()> {
    #[track_caller]
    fn overflows(outcome: Result<()>) {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfStack, "{error}");
        assert!(error.to_string().contains("kernel `on_host`") && !error.is_fatal(), "{error}");
    }
    static LOCK: Mutex<()> = Mutex::new(());
    /// Is at its deepest while it holds a lock, as an allocator is.
    #[inline(never)]
    fn locks() {
        #[inline(never)]
        fn deeper() {
            black_box(&mut [0u8; 512]);
        }
        let _held = LOCK.lock();
        deeper();
    }

    overflows(run(1, || _ = black_box(&mut [0u8; 64 << 20])));
    overflows(run(1, || _ = descend(|| COUNTER.set(0))));
    overflows(run(2, || _ = descend(block::sync)));
    overflows(run(1, || _ = descend(locks)));
    assert!(LOCK.try_lock().is_ok());

    struct Endless;
    impl Drop for Endless {
        fn drop(&mut self) {
            descend(|| ());
        }
    }
    overflows(run(1, || {
        let _dropped = Endless;
        panic!("while it unwinds");
    }));
    run(64, || assert_eq!((COUNTER.get(), std::thread::panicking()), (7, false)))
}

#[test]
#[cfg(unix)]
fn other_faults_reach_the_handler_that_was_there() -> Result<()> {
    static CAUGHT: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handler(_: libc::c_int) {
        CAUGHT.fetch_add(1, Relaxed);
    }
    warpweft_tests::Child::new().run(|| {
        // SAFETY: the handler only counts, and the signal is sent and not caused by a fault.
        unsafe {
            libc::signal(libc::SIGSEGV, handler as extern "C" fn(_) as usize);
            assert!(run(1, || _ = descend(|| ())).is_err());
            libc::raise(libc::SIGSEGV);
        }
        assert_eq!(CAUGHT.load(Relaxed), 1);
        Ok(())
    })
}

#[test]
fn rust_still_reports_an_overflow_of_its_own_threads() -> Result<()> {
    const MARKER: &str = "WARPWEFT_TEST_OVERFLOWS";
    if std::env::var_os(MARKER).is_some() {
        run(1, || ())?;
        descend(|| ());
    }
    let mut child = command_for(&std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env(MARKER, "1");
    let mut child = child.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("has overflowed its stack")));
    // Wine ends only the thread, and the process would wait for it.
    #[cfg(windows)]
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(!status.success());
    #[cfg(unix)]
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGABRT));
    Ok(())
}
