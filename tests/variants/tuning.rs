//! When the runtime compiles variants, and what a program can notice of that.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread as host_thread};

use warpweft::Result;
use warpweft::prelude::*;
use warpweft_tests::Child;

use crate::{log, with_cache, with_setting};

/// Adds one to each count, after work that takes time.
#[kernel]
fn count(rounds: u32, salts: &[u32], counts: Out<[u32; 2]>) {
    for (i, [count, hash]) in counts {
        for round in 0..rounds {
            *hash = hash.rotate_left(5) ^ salts[i].wrapping_mul(round);
        }
        *count += 1;
    }
}

/// A launch that fills the device, and is long enough to be worth a variant.
struct Work {
    stream: Stream,
    salts: Buffer<u32>,
    counts: Buffer<[u32; 2]>,
    launches: u32,
}

const ROUNDS: u32 = 300;

impl Work {
    fn new() -> Result<Work> {
        let device = Device::best()?;
        let (stream, len) = (device.stream()?, device.properties().multiprocessors as usize * 2048);
        Ok(Work {
            salts: stream.upload(&vec![77; len])?,
            counts: stream.zeroed(len)?,
            stream,
            launches: 0,
        })
    }

    fn launch(&mut self, rounds: u32) -> Result<()> {
        self.launches += 1;
        count(rounds, &self.salts, &mut self.counts).launch(&self.stream, Grid::auto())
    }

    /// Launches until the log has a line with this text, and never waits for variants.
    fn until(&mut self, text: &str, rounds: impl Fn(u32) -> u32) -> Result<()> {
        while log::count(text) == 0 {
            assert!(self.launches < 2_000_000, "{:#?}", log::lines(""));
            (0..8).try_for_each(|_| self.launch(rounds(self.launches)))?;
            self.stream.synchronize()?;
        }
        Ok(())
    }

    fn settle(&mut self, rounds: u32) -> Result<()> {
        loop {
            self.launch(rounds)?;
            if self.stream.device().wait_for_variants()? {
                return Ok(());
            }
        }
    }

    /// Fails unless the kernel has run exactly once for each launch.
    fn check(&self) -> Result<()> {
        assert!(self.counts.to_vec()?.iter().all(|&[count, _]| count == self.launches));
        Ok(())
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_hot_kernel_is_specialised_in_the_background_and_tried_only_on_real_launches() -> Result<()> {
    with_setting("on", || {
        let mut work = Work::new()?;
        (0..3).try_for_each(|_| work.launch(ROUNDS))?;
        work.check()?;
        assert_eq!(log::count("compiling `count`"), 0);
        work.until("`count` for rounds = 300 on a medium grid keeps", |_| ROUNDS)?;
        assert_eq!(log::lines("`count` takes its variant").len(), 4, "{:#?}", log::lines(""));
        assert_eq!(log::count("compiling `count`"), 4);
        work.check()
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_value_that_keeps_changing_is_never_bound() -> Result<()> {
    with_setting("on", || {
        let mut work = Work::new()?;
        work.until("`count` for any values on a medium grid keeps", |launch| ROUNDS + launch % 97)?;
        assert_eq!((log::count("rounds = "), log::count("compiling `count`")), (0, 2));
        work.check()
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn waiting_stops_binding_a_value_that_keeps_changing() -> Result<()> {
    with_setting("on", || {
        let (device, mut work) = (Device::best()?, Work::new()?);
        while !work.launch(ROUNDS + work.launches).and_then(|()| device.wait_for_variants())? {}
        assert_eq!(log::count("compiling `count` for rounds = "), 2 * 4, "{:#?}", log::lines(""));
        assert_eq!(log::count("`count` for any values on a medium grid keeps"), 1);
        work.check()
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_kernel_has_a_bounded_number_of_variants() -> Result<()> {
    with_setting("on", || {
        let mut work = Work::new()?;
        (1..20).try_for_each(|rounds| work.settle(rounds))?;
        assert_eq!(log::count("compiling `count` for rounds = "), 7 * 4, "{:#?}", log::lines(""));
        assert_eq!((log::count("compiling `count` for any values"), log::count(" keeps ")), (2, 8));
        work.check()
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn the_next_run_takes_the_same_choice_without_a_trial_unless_the_record_is_damaged() -> Result<()> {
    let cache = tempfile::tempdir().unwrap();
    let run = || {
        with_cache("on", cache.path(), || {
            let mut work = Work::new()?;
            work.settle(ROUNDS)?;
            println!("\n{} launches\n{}", work.launches, log::lines("`count` for").join("\n"));
            work.check()
        })
    };
    let Some(first) = run()? else { return Ok(()) };
    let choice = first.split_once(" keeps ").unwrap().1.split_once(';').unwrap().0;
    let second = run()?.unwrap();
    assert!(second.contains(&format!("takes {choice}, as in an earlier run")), "{first}{second}");
    assert!(
        second.contains("\n1 launches\n") && second.matches("compiling").count() <= 1,
        "{second}"
    );

    for file in fs::read_dir(cache.path().join("variants")).unwrap() {
        fs::write(file.unwrap().path(), "[1,[[").unwrap();
    }
    assert!(run()?.unwrap().contains(" keeps "));
    Ok(())
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_graph_can_be_captured_before_during_and_after_a_trial() -> Result<()> {
    with_setting("on", || {
        let (device, mut work, mut graphs) = (Device::best()?, Work::new()?, Vec::new());
        loop {
            graphs.push(device.capture(|stream| {
                count(ROUNDS, &work.salts, &mut work.counts).launch(stream, Grid::auto())
            })?);
            if log::count(" keeps ") > 0 {
                break;
            }
            work.launch(ROUNDS)?;
            device.wait_for_variants()?;
        }
        graphs.iter().try_for_each(|graph| graph.launch(&work.stream))?;
        work.launches += graphs.len() as u32;
        work.check()
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn many_threads_share_one_variant() -> Result<()> {
    with_setting("on", || {
        let run = || {
            let mut work = Work::new()?;
            work.until(" keeps ", |_| ROUNDS)?;
            work.check()
        };
        host_thread::scope(|scope| {
            [(); 6]
                .map(|()| scope.spawn(run))
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!((log::count("compiling `count`"), log::count(" keeps ")), (4, 1));
        Ok(())
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_program_can_exit_during_a_compilation() -> Result<()> {
    with_setting("on", || Work::new()?.until("compiling `count`", |_| ROUNDS)).map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn waiting_ends_even_if_every_launch_is_in_a_graph() -> Result<()> {
    with_setting("on", || {
        let (device, mut work) = (Device::best()?, Work::new()?);
        let mut round = || {
            let launch = |stream: &Stream| {
                count(ROUNDS, &work.salts, &mut work.counts).launch(stream, Grid::auto())
            };
            device.capture(launch)?.launch(&device)?;
            device.wait_for_variants()
        };
        assert_eq!([round()?, round()?], [false, true]);
        Ok(())
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_choice_for_small_grids_is_not_applied_to_larger_ones() -> Result<()> {
    with_setting("on", || {
        let (mut small, mut larger) = (Work::new()?, Work::new()?);
        small.counts = small.stream.zeroed(64)?;
        small.settle(ROUNDS)?;
        assert_eq!((log::count("on a small grid keeps"), log::count("elements a thread")), (1, 0));
        larger.settle(ROUNDS)?;
        assert!(
            log::lines("on a medium grid keeps")[0].ends_with("strided elements a thread along x]")
        );
        small.check().and(larger.check())
    })
    .map(drop)
}

/// Copies this program into `folder`, with a manifest whose templates all point at the wrong code.
fn without_templates(folder: &Path) -> PathBuf {
    let (mut image, mut program) = (crate::image(), fs::read(env::current_exe().unwrap()).unwrap());
    let whole = image.to_bytes();
    let entries = image.manifest.kernels.iter_mut().flat_map(|kernel| &mut kernel.fast_entry);
    let templates = entries.flat_map(|entry| &mut entry.templates).flat_map(|list| &mut list.all);
    templates.for_each(|template| (template.module, template.key) = (0, None));
    let mut damaged = image.to_bytes();
    assert!(damaged.len() <= whole.len());
    damaged.resize(whole.len(), 0);
    let start = program.windows(whole.len()).position(|bytes| bytes == whole).unwrap();
    program[start..][..whole.len()].copy_from_slice(&damaged);

    // A file that this process has had open for writing may still be open in another test's child, and then cannot run.
    let [draft, copy] = ["draft", "program"].map(|name| folder.join(name));
    fs::write(&draft, program).unwrap();
    assert!(Command::new("install").args([&draft, &copy]).status().unwrap().success());
    copy
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_failed_compilation_is_logged_and_the_fast_entry_carries_on() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let child = Child::of(&without_templates(folder.path())).env("WARPWEFT_SPECIALISE", "on");
    child.env("WARPWEFT_CACHE_DIR", folder.path().to_str().unwrap()).run(|| {
        log::start();
        let mut work = Work::new()?;
        work.settle(ROUNDS)?;
        work.launch(ROUNDS)?;
        assert_eq!((log::count("cannot compile `count`"), log::count("takes its variant")), (4, 0));
        work.check()
    })
}

#[kernel]
fn await_flag(flag: &[AtomicU32]) {
    while flag[0].load(Ordering::Acquire) == 0 {
        std::hint::spin_loop();
    }
}

#[kernel]
fn raise_flag(address: usize) {
    // SAFETY: it is the address of a live buffer, which is only used atomically.
    unsafe { AtomicU32::from_ptr(std::ptr::with_exposed_provenance_mut(address)) }
        .store(1, Ordering::Release);
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn nothing_is_loaded_while_a_kernel_waits_for_a_later_launch() -> Result<()> {
    with_setting("eager", || {
        let (device, mut work) = (Device::best()?, Work::new()?);
        let (mut flag, waiting) = (device.zeroed::<u32>(1)?, device.stream()?);
        let address = flag.as_raw().expose_provenance();
        // The first launch of any kernel loads it, which may also wait.
        raise_flag(address).launch(&device, Grid::new(1, 1))?;
        work.launch(1)?;
        device.synchronize()?;
        flag.fill(0)?;

        await_flag(&mut flag).launch(&waiting, Grid::new(1, 1))?;
        work.launch(2)?;
        raise_flag(address).launch(&work.stream, Grid::new(1, 1))?;
        device.synchronize()?;
        assert_eq!(log::count("`count` takes its variant"), 1);
        work.launch(2)?;
        assert_eq!(log::count("`count` takes its variant"), 2);
        work.check()
    })
    .map(drop)
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn the_setting_turns_variants_off_and_a_wrong_value_is_named() -> Result<()> {
    let run = || {
        let mut work = Work::new()?;
        match work.settle(ROUNDS) {
            Ok(()) => println!("\n{} launches, {:?}", work.launches, log::lines("variant")),
            Err(error) => println!("{error}"),
        }
        Ok(())
    };
    let Some(off) = with_setting("off", run)? else { return Ok(()) };
    assert!(
        off.contains(
            "\n1 launches, [\"`count` gets no variants, since WARPWEFT_SPECIALISE is off\"]"
        ),
        "{off}"
    );
    assert!(with_setting("of", run)?.unwrap().contains("WARPWEFT_SPECIALISE is \"of\"; it can be"));
    Ok(())
}
