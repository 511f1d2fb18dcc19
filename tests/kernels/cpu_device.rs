//! What only the CPU device does, where a GPU would hang or refuse to build the kernel.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpweft::Result;
use warpweft::prelude::*;
use warpweft_tests::Child;

use crate::collect;

/// Runs `body` on the CPU device. Device code has nothing of it.
pub fn run(threads: u32, body: impl Fn() + Copy + Send + Sync + 'static) -> Result<()> {
    #[kernel]
    fn on_host(body: impl Fn(), _witness: Out<u8>) {
        if Target::current() == Target::Host {
            body();
        }
    }

    collect(&Device::cpu()?, 1, |out, stream| {
        on_host(body, out).launch(stream, Grid::new(1, threads))
    })
    .map(drop)
}

#[test]
fn a_warp_split_between_a_shuffle_and_a_barrier_is_an_error() {
    let error = run(64, || match thread::rank() {
        32..36 => _ = warp::shuffle(1, 0),
        _ => block::sync(),
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("lanes 0x0000000f of warp 1 wait in a shuffle"), "{error}");
}

#[test]
fn a_warp_split_between_kinds_of_shuffle_is_an_error() {
    let error = run(32, || {
        _ = if warp::lane() < 16 { warp::shuffle_up(1, 1) } else { warp::shuffle_down(1, 1) };
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("shuffles of different kinds"), "{error}");
}

#[test]
fn static_shared_memory_has_a_gpus_limit() -> Result<()> {
    run(1, || shared!([u8; 48 << 10])[0].set(1))?;
    let error =
        run(1, || shared!([u8; 48 << 10])[0].set(shared!(u8).get())).unwrap_err().to_string();
    assert!(error.contains("49153 bytes of static shared memory"), "{error}");
    Ok(())
}

#[test]
fn a_panic_runs_the_destructors_of_threads_that_wait() {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    static DROPPED: AtomicU32 = AtomicU32::new(0);
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            block::sync();
            DROPPED.fetch_add(1, Relaxed);
        }
    }

    let error = run(50, || {
        let _guard = Guard;
        assert!(STARTED.fetch_add(1, Relaxed) < 49, "the last of {}", block::thread_count());
        block::sync();
    });
    assert_eq!(error.unwrap_err().panic().expect("a panic").message, "the last of 50");
    assert_eq!(DROPPED.load(Relaxed), 50);
}

#[test]
fn the_programs_panic_hook_sees_only_the_programs_panics() -> Result<()> {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    Child::new().run(|| {
        // The second hook replaces the one that the first launch put in front.
        for round in 0..2 {
            std::panic::set_hook(Box::new(|_| _ = SEEN.fetch_add(1, Relaxed)));
            let error = run(1, || panic!("in a kernel")).unwrap_err();
            assert!(error.panic().is_some_and(|panic| panic.source.is_some()));
            assert_eq!(SEEN.load(Relaxed), round);
            std::panic::catch_unwind(|| panic!("on the host")).unwrap_err();
            assert_eq!(SEEN.load(Relaxed), round + 1);
        }
        Ok(())
    })
}

#[test]
fn ptx_without_a_cpu_body_says_that_it_needs_a_gpu() {
    // SAFETY: a fence has no precondition.
    let error = run(1, || unsafe { ptx!("membar.gl;") }).unwrap_err().to_string();
    assert!(error.contains("needs a GPU"), "{error}");
}
