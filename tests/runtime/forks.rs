//! A child that is forked after a device was opened.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::task::{Context, Poll, Waker};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::{Gate, add, refused};

#[device]
static COUNT: Global<AtomicU32> = Global::new(AtomicU32::new(0));

/// Runs `body` in a forked child, and fails if that fails or hangs.
fn in_fork(body: impl FnOnce() -> Result<()>) {
    // SAFETY: the test is alone in its process, so the child can use the standard library.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(20);
            let outcome = catch_unwind(AssertUnwindSafe(|| body().unwrap()));
            std::process::exit(outcome.is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert_eq!(status, 0);
    }
}

#[track_caller]
fn names_the_fork<T>(result: Result<T>) {
    assert!(refused(result.map(drop), ErrorKind::Forked, &["fork"]).is_fatal());
}

#[test]
fn a_child_is_refused_whatever_it_calls_and_the_parent_goes_on() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        let (stream, grid) = (device.stream()?, Grid::for_len(1));
        let (mut values, mut other) = (stream.upload(&[1])?, stream.upload(&[1])?);
        let graph = device.capture(|stream| add(1, &mut other).launch(stream, grid))?;
        let gate = Gate::shut(&stream)?;
        add(1, &mut values).launch(&stream, grid)?;
        let mut inherited = Some((stream.record()?, graph, other, stream));
        in_fork(|| {
            let (event, graph, mut other, stream) = inherited.take().unwrap();
            names_the_fork(add(1, &mut other).launch(&device, grid));
            names_the_fork(graph.launch(&stream));
            names_the_fork(values.to_vec());
            names_the_fork(COUNT.read(&device));
            names_the_fork(device.zeroed::<u32>(1));
            names_the_fork(device.stream());
            names_the_fork(device.synchronize());
            names_the_fork(stream.synchronize());
            names_the_fork(event.is_done());
            names_the_fork(event.synchronize());
            names_the_fork(Device::best());
            let polled = pin!(event.into_future()).poll(&mut Context::from_waker(Waker::noop()));
            let Poll::Ready(awaited) = polled else { panic!("the event is pending") };
            names_the_fork(awaited);
            Ok(())
        });
        drop(gate);
        assert_eq!(values.to_vec()?, [2]);
        Ok(())
    })
}

#[test]
fn a_child_that_is_forked_first_has_a_device_of_its_own() -> Result<()> {
    Child::new().run(|| {
        in_fork(|| {
            let device = Device::best()?;
            let mut values = device.upload(&[1])?;
            add(1, &mut values).launch(&device, Grid::for_len(1))?;
            assert_eq!(values.to_vec()?, [2]);
            in_fork(|| {
                names_the_fork(values.to_vec());
                Ok(())
            });
            Ok(())
        });
        Ok(())
    })
}
