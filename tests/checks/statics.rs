//! Hand-overs through statics that no attribute or type shows to the checks.

use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use warpweft::ErrorKind::Race;
use warpweft::Result;
use warpweft::prelude::*;
use warpweft_tests::Child;

use crate::{Capture, Cells, found, run, wait_until};

/// Has 99 threads add to a cell, and 33 to each block's, with only `locked` to order them.
fn count_under(locked: impl Fn(&dyn Fn()) + Capture) -> Result<()> {
    let out = run(Grid::new(3, 33), move |_, cells| {
        let count = shared!(u32);
        count.set(0);
        block::sync();
        locked(&|| count.update(|n| n + 1));
        locked(&|| cells[0].update(|n| n + 1));
        block::sync();
        cells[1].set(count.get());
    })?;
    assert_eq!(out[..2], [99, 33]);
    Ok(())
}

fn holding(lock: &Mutex<()>, action: &dyn Fn()) {
    let _held = lock.lock().unwrap();
    action();
}

#[test]
fn a_mutex_orders_its_holders() -> Result<()> {
    static LOCK: Mutex<()> = Mutex::new(());
    count_under(|action| holding(&LOCK, action))
}

#[test]
fn a_flag_of_any_width_hands_over() -> Result<()> {
    macro_rules! hand_over {
        ($($type:ty: $idle:expr, $raised:expr;)*) => {$({
            static FLAG: $type = <$type>::new($idle);
            let out = run(Grid::new(1, 2), |me, cells| {
                if me == 1 {
                    cells[0].set(5);
                    FLAG.store($raised, Release);
                } else {
                    wait_until(|| FLAG.load(Acquire) == $raised);
                    cells[1].set(cells[0].get());
                }
            })?;
            assert_eq!(out[1], 5);
        })*};
    }
    hand_over! {
        AtomicBool: false, true;
        AtomicU16: 0, 0x1234;
        AtomicU32: 7, 0x1234_5678;
        AtomicU64: 0, 1;
    }
    Ok(())
}

#[test]
fn a_count_of_finished_blocks_may_end_as_it_began() -> Result<()> {
    static DONE: AtomicU32 = AtomicU32::new(0);
    for _ in 0..2 {
        let out = run(Grid::new(6, 40), |me, cells| {
            cells[me].set(1);
            block::sync();
            if thread::rank() == 0 && DONE.fetch_add(1, AcqRel) == 5 {
                DONE.store(0, Relaxed);
                cells[255].set(cells[..240].iter().map(DeviceCell::get).sum());
            }
        })?;
        assert_eq!(out[255], 240);
    }
    Ok(())
}

#[test]
fn a_lock_may_be_behind_a_vtable_a_table_of_functions_or_another_static() -> Result<()> {
    static LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    count_under(|action| holding(&LOCKS[black_box(63)], action))?;

    trait Guard {
        fn first(&self) {}
        fn guard(&self, action: &dyn Fn());
    }
    impl Guard for u8 {
        fn guard(&self, action: &dyn Fn()) {
            static LOCK: Mutex<()> = Mutex::new(());
            holding(&LOCK, action);
        }
    }
    count_under(|action| {
        let guard = black_box(&1u8 as &dyn Guard);
        guard.first();
        guard.guard(action);
    })?;

    type Way = fn(&dyn Fn());
    static IN_TABLE: Mutex<()> = Mutex::new(());
    const WAYS: &[Way] = &[|_| {}, |action| action(), |action| holding(&IN_TABLE, action)];
    count_under(|action| black_box(WAYS)[2](action))?;

    static LAST: Mutex<()> = Mutex::new(());
    static FIXED: [&Mutex<()>; 1] = [&LAST];
    static LAZY: LazyLock<&Mutex<()>> = LazyLock::new(|| black_box(&FIXED)[0]);
    count_under(|action| holding(&LAZY, action))
}

#[test]
fn a_lock_may_be_in_the_heap_of_a_static() -> Result<()> {
    static PLAIN: OnceLock<Vec<Mutex<()>>> = OnceLock::new();
    count_under(|action| holding(&PLAIN.get_or_init(|| vec![Mutex::new(())])[0], action))?;

    #[device]
    static TAGGED: Global<OnceLock<Arc<Mutex<()>>>> = Global::new(OnceLock::new());
    count_under(|action| TAGGED.with(|lock| holding(lock.get_or_init(Arc::default), action)))
}

#[test]
fn a_lock_may_be_in_a_large_static() -> Result<()> {
    // The second of each is too large to be watched.
    static PLAIN: [Mutex<()>; 1000] = [const { Mutex::new(()) }; _];
    static HUGE: [Mutex<()>; 100_000] = [const { Mutex::new(()) }; _];
    count_under(|action| holding(&PLAIN[999], action))?;
    count_under(|action| holding(&HUGE[99_999], action))?;

    #[device]
    static TAGGED: Global<[Mutex<()>; 1000]> = Global::new([const { Mutex::new(()) }; _]);
    #[device]
    static HUGE_TAGGED: Global<[Mutex<()>; 10_000]> = Global::new([const { Mutex::new(()) }; _]);
    count_under(|action| TAGGED.with(|locks| holding(&locks[999], action)))?;
    count_under(|action| HUGE_TAGGED.with(|locks| holding(&locks[9999], action)))
}

#[test]
fn another_launch_may_undo_a_change_before_it_is_seen() -> Result<()> {
    /// Each thread of one launch raises the flag, and the other launch lowers it for the next.
    fn contend(with: impl Fn(&dyn Fn(&AtomicU32)) + Capture) -> Result<()> {
        const TURNS: u32 = 4;
        let lower = |flag: &AtomicU32| wait_until(|| flag.swap(0, AcqRel) == 1);
        let other = move |_, _: &Cells| (0..TURNS).for_each(|_| with(&lower));
        let other = std::thread::spawn(move || run(Grid::new(1, 1), other));
        let out = run(Grid::new(1, TURNS), move |_, cells| {
            with(&|flag| {
                cells[0].update(|n| n + 1);
                flag.store(1, Release);
                while flag.load(Acquire) != 0 {}
            });
        });
        assert_eq!(out?[0], TURNS);
        other.join().unwrap().map(drop)
    }

    static PLAIN: AtomicU32 = AtomicU32::new(0);
    #[device]
    static TAGGED: Global<AtomicU32> = Global::new(AtomicU32::new(0));
    Child::new().env("RAYON_NUM_THREADS", "2").run(|| {
        contend(|action| action(&PLAIN))?;
        contend(|action| TAGGED.with(action))
    })
}

#[test]
fn a_lock_may_be_in_an_impl_for_another_crates_type() -> Result<()> {
    trait Guard {
        fn guard(&self, action: &dyn Fn());
    }
    impl Guard for Option<u8> {
        fn guard(&self, action: &dyn Fn()) {
            static LOCK: Mutex<()> = Mutex::new(());
            holding(&LOCK, action);
        }
    }
    count_under(|action| None.guard(action))
}

#[test]
fn a_static_may_pass_on_a_flag_in_the_heap() -> Result<()> {
    static SLOT: Mutex<Option<Arc<AtomicU32>>> = Mutex::new(None);
    let out = run(Grid::new(1, 2), |me, cells| {
        cells[1].get();
        let mut slot = SLOT.lock().unwrap();
        let turn = slot.take().unwrap_or_else(|| slot.insert(Arc::default()).clone());
        drop(slot);
        for own in (me as u32..6).step_by(2) {
            wait_until(|| turn.load(Acquire) == own);
            cells[0].update(|n| n + 1);
            turn.store(own + 1, Release);
        }
    })?;
    assert_eq!(out[0], 6);
    Ok(())
}

#[test]
fn a_static_may_come_to_point_at_a_lock_between_launches() -> Result<()> {
    static LOCK: Mutex<()> = Mutex::new(());
    static CHOSEN: OnceLock<&Mutex<()>> = OnceLock::new();
    let count = |_, cells: &Cells| match CHOSEN.get() {
        Some(lock) => holding(lock, &|| cells[0].update(|n| n + 1)),
        None => cells[0].set(0),
    };
    run(Grid::new(1, 9), count)?;
    run(Grid::new(1, 1), |_, _| _ = CHOSEN.set(&LOCK))?;
    assert_eq!(run(Grid::new(1, 9), count)?[0], 9);
    Ok(())
}

#[test]
fn a_static_that_hands_nothing_over_hides_no_race() {
    static BIAS: AtomicU32 = AtomicU32::new(1);
    #[device]
    static UNUSED: Global<Mutex<()>> = Global::new(Mutex::new(()));
    let result = run(Grid::new(40, 2), |me, _| {
        let (cell, bias) = (shared!(u32), black_box(&BIAS).load(Relaxed));
        cell.set(if me == 79 { bias } else { 0 });
        if bias == 0 {
            UNUSED.with(|lock| holding(lock, &|| cell.set(2)));
        }
    });
    found(result, Race, &["block [39, 0, 0]"]);
}

#[test]
fn strict_checks_expect_no_lock_in_the_heap_of_a_static() -> Result<()> {
    static TABLE: LazyLock<Vec<u32>> = LazyLock::new(|| vec![1, 2]);
    Child::new().env("WARPWEFT_CHECK", "strict").run(|| {
        found(run(Grid::new(1, 2), |me, cells| cells[0].set(TABLE[me])), Race, &[]);
        Ok(())
    })
}

#[test]
fn a_write_after_the_lock_is_a_race() {
    static LOCK: Mutex<()> = Mutex::new(());
    let result = run(Grid::new(1, 8), |me, cells| {
        holding(&LOCK, &|| cells[0].update(|n| n + 1));
        block::sync();
        cells[1].set(me as u32);
    });
    found(result, Race, &["byte 4 of"]);
}

#[test]
fn tables_the_heap_and_the_standard_library_hide_no_race() -> Result<()> {
    #[derive(Clone, Copy)]
    struct Entry(u8);
    static WORDS: [&str; 2] = ["warp", "weft"];
    #[constant]
    static TAPS: Constant<[u8; 3]> = Constant::new([0; _]);
    #[device]
    static NUMBERS: Global<[u8; 100_000]> = Global::new([0; _]);
    #[device]
    static ENTRIES: Global<[Entry; 100_000]> = Global::new([Entry(0); _]);
    #[device]
    static ARRAY: GlobalArray<u8> = GlobalArray::new();

    ARRAY.allocate(&Device::cpu()?, 2)?;
    let result = run(Grid::new(1, 2), |me, cells| {
        let sum = TAPS.at(me) + NUMBERS.at(me) + ENTRIES.at(me).0 + ARRAY.at(me);
        let set = std::collections::HashSet::from([format!("{} {sum}", WORDS[me])]);
        assert!(black_box(&set).len() == 1, "{set:?}");
        black_box(f32::from(sum).mul_add(2.0, 3.0).cbrt());
        if black_box(false) {
            println!("{set:?}");
        }
        cells[0].set(me as u32);
    });
    let error = found(result, Race, &[]);
    assert!(!error.to_string().contains("static`"), "{error}");
    Ok(())
}

#[test]
fn a_stripped_program_says_what_it_cannot_rule_out() {
    let stripped = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("stripped-checks");
    let mut strip = Command::new(std::env::var_os("STRIP").unwrap_or("strip".into()));
    assert!(
        strip
            .arg("-o")
            .arg(&stripped)
            .arg(std::env::current_exe().unwrap())
            .status()
            .unwrap()
            .success()
    );
    let output = warpweft_tests::command_for(&stripped)
        .args(["--exact", "statics::a_mutex_orders_its_holders"])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("has a race") && said.contains("that has its symbols"), "{said}");
}
