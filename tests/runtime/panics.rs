//! How a kernel's panic reaches the host, and how far it spreads.

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::{add, copy, delay, refused};

const FAILING_LINE: u32 = line!() + 5;

#[kernel]
fn fail_at(block: u32, thread: u32, _marked: Out<u32>) {
    if block::index().y == block && thread::index().x == thread {
        panic!("this one");
    }
}

fn fail(stream: &Stream, marked: &mut Buffer<u32>) -> Result<()> {
    fail_at(0, 0, marked).launch(stream, Grid::new(1, 1))
}

#[track_caller]
fn assert_failed<T: std::fmt::Debug>(result: Result<T>) {
    refused(result, ErrorKind::Panic, &["`fail_at`", "this one"]);
}

#[test]
fn the_next_wait_reports_a_panic_once_and_in_full() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let before = stream.record()?;
    for _ in 0..3 {
        fail_at(2, 5, &mut stream.zeroed(1)?).launch(&stream, Grid::new([1, 4], 8))?;
    }
    before.synchronize()?;
    let place = format!("panics.rs:{FAILING_LINE}");
    let error = refused(stream.synchronize(), ErrorKind::Panic, &["`fail_at`", &place, "this one"]);
    let panic = error.panic().unwrap();
    assert_eq!((&*panic.kernel, &*panic.message), ("fail_at", "this one"));
    assert_eq!((panic.block, panic.thread, error.is_fatal()), ([0, 2, 0], [5, 0, 0], false));
    stream.synchronize()
}

#[test]
fn waiting_for_an_event_leaves_a_later_panic_for_the_next_wait() -> Result<()> {
    let stream = Device::best()?.stream()?;
    fail(&stream, &mut stream.zeroed(1)?)?;
    let between = stream.record()?;
    fail(&stream, &mut stream.zeroed(1)?)?;
    // Another thread's read makes both known to the runtime, and reports neither.
    let unrelated = stream.filled(1, 6u32)?;
    std::thread::scope(|scope| scope.spawn(|| unrelated.to_vec()).join().unwrap())?;
    assert_failed(between.synchronize());
    assert_failed(stream.synchronize());
    stream.synchronize()
}

#[test]
fn a_panic_sticks_to_what_was_written_and_computed_on_any_thread() -> Result<()> {
    let device = Device::best()?;
    let (first, second) = (device.stream()?, device.stream()?);
    let [mut marked, mut derived, mut copied, mut earlier] =
        [(); 4].map(|()| device.filled(2, 1).unwrap());
    delay(&second)?;
    copy(&marked, &mut earlier).launch(&second, Grid::for_len(2))?;
    fail(&first, &mut marked)?;
    copy(&marked, &mut derived).launch(&second, Grid::for_len(2))?;
    first.copy(&derived, &mut copied)?;
    marked.write(&[8, 9])?;

    std::thread::scope(|scope| _ = scope.spawn(|| assert_failed(copied.to_vec())));
    assert_failed(derived.to_vec());
    assert_failed(derived.slice(1..)?.to_vec());
    assert_failed(derived.to_device(&Device::cpu()?).and_then(|copy| copy.to_vec()));
    assert_eq!((earlier.to_vec()?, marked.to_vec()?), (vec![1, 1], vec![8, 9]));
    Ok(())
}

#[test]
fn only_overwriting_the_whole_buffer_clears_a_panic() -> Result<()> {
    let stream = Device::best()?.stream()?;
    type Overwrite = fn(&mut Buffer<u32>) -> Result<()>;
    let overwrites: [Overwrite; 3] = [
        |buffer| buffer.fill(3),
        |buffer| buffer.write(&vec![3; buffer.len()]),
        |buffer| buffer.copy_from(&buffer.device().filled(buffer.len(), 3)?),
    ];
    for (overwrite, len) in overwrites.into_iter().flat_map(|how| [(how, 2), (how, 20_000)]) {
        let mut buffer = stream.zeroed(len)?;
        fail(&stream, &mut buffer)?;
        add(1, &mut buffer).launch(&stream, Grid::new(1, 1))?;
        buffer.slice_mut(1..)?.write(&vec![1; len - 1])?;
        assert_failed(buffer.to_vec());
        overwrite(&mut buffer)?;
        assert_eq!(buffer.to_vec()?, vec![3; len]);
    }
    Ok(())
}

#[test]
fn a_read_reports_the_callers_own_panic_and_not_another_threads() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let unrelated = stream.filled(1, 6u32)?;
    fail(&stream, &mut stream.zeroed(1)?)?;
    let read = std::thread::scope(|scope| scope.spawn(|| unrelated.to_vec()).join().unwrap());
    assert_eq!(read?, [6]);
    assert_failed(unrelated.to_vec());
    assert_eq!(unrelated.to_vec()?, [6]);
    Ok(())
}

#[test]
fn a_panic_is_not_lost_among_thousands_of_later_launches() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let (mut marked, mut counter) = (stream.zeroed(1)?, stream.zeroed(1)?);
    fail(&stream, &mut marked)?;
    (0..4000).try_for_each(|_| add(1, &mut counter).launch(&stream, Grid::new(1, 1)))?;
    assert_failed(stream.synchronize());
    assert_failed(marked.to_vec());
    assert_eq!(counter.to_vec()?, [4000]);
    Ok(())
}

#[test]
fn a_thread_that_never_waits_gets_its_panic_from_a_launch() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let mut counter = stream.zeroed(1)?;
    fail(&stream, &mut stream.zeroed(1)?)?;
    assert_failed(
        (0..6000).try_for_each(|_| add(1, &mut counter).launch(&stream, Grid::new(1, 1))),
    );
    stream.synchronize()
}

#[test]
fn waiting_for_the_device_reports_a_panic_on_any_stream() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        let stream = device.stream()?;
        fail(&stream, &mut stream.zeroed(1)?)?;
        assert_failed(device.synchronize());
        device.synchronize()
    })
}

#[test]
fn an_unread_panic_outlives_its_stream_and_comes_back_once() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        let (mut counter, graph) = (device.zeroed(1)?, device.capture(|_| Ok(()))?);
        let orphan = || fail(&device.stream()?, &mut device.zeroed(1)?);
        orphan()?;
        assert_failed(add(1, &mut counter).launch(&device, Grid::new(1, 1)));
        orphan()?;
        assert_failed(graph.launch(&device));
        orphan()?;
        assert_failed(device.stream()?.synchronize());
        orphan()?;
        assert_failed(counter.to_vec());

        // Those of other threads are left for a wait for the whole device.
        for _ in 0..2 {
            std::thread::scope(|scope| scope.spawn(orphan).join().unwrap())?;
        }
        assert_eq!(counter.to_vec()?, [0]);
        assert_failed(device.synchronize());
        assert_failed(device.synchronize());

        let failing = device.capture(|stream| fail(stream, &mut stream.zeroed(1)?))?;
        failing.launch(&device.stream()?)?;
        drop(failing);
        assert_failed(device.synchronize());
        device.synchronize()
    })
}

#[test]
fn the_end_of_the_process_prints_what_nobody_has_read() -> Result<()> {
    let output = Child::new().output(|| {
        let stream = Device::best()?.default_stream();
        let mut marked = stream.zeroed(1)?;
        fail_at(0, 1, &mut marked).launch(&stream, Grid::new(1, 2))?;
        assert_failed(marked.to_vec());
        delay(&stream)?;
        fail(&stream, &mut marked)
    })?;
    if let Some([_, stderr]) = output {
        assert_eq!(stderr.matches("`fail_at` panicked").count(), 1, "{stderr}");
        assert!(stderr.contains("thread [0, 0, 0]: this one"), "{stderr}");
    }
    Ok(())
}

/// The compiler cannot tell that this PTX would go on without the thread that panics.
#[kernel]
fn desert_the_barrier(deserter: u32, out: Out<u32>) {
    assert!(thread::rank() != deserter, "not waiting");
    // SAFETY: it only waits.
    unsafe { warpweft::ptx!("barrier.sync 0;", cpu = { block::sync() }) };
    out.into_iter().for_each(|(_, value)| *value = 1);
}

#[test]
fn a_panic_that_takes_a_gpu_with_it_says_so() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        let (mut out, other) = (device.zeroed(64)?, device.filled(1, 2u8)?);
        desert_the_barrier(40, &mut out).launch(&device, Grid::new(1, 64))?;
        let error = refused(out.to_vec(), ErrorKind::Panic, &["not waiting", "thread [40, 0, 0]"]);
        // Under plain cargo the CPU device has no manifest to tell it what a GPU would do.
        assert!(error.is_fatal() || device == Device::cpu()?, "{error}");
        if device.is_gpu() {
            refused(other.to_vec(), ErrorKind::Panic, &["not waiting", "unusable"]);
            refused(device.zeroed::<u8>(1), ErrorKind::Panic, &["not waiting", "unusable"]);
            let resident = desert_the_barrier(40, &mut out).launch(&device, Grid::resident());
            refused(resident, ErrorKind::Panic, &["not waiting", "unusable"]);
        } else {
            assert_eq!(other.to_vec()?, [2]);
        }
        Ok(())
    })
}
