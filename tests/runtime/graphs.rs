//! Capturing work, and launching it again.

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{add, copy, delay, refused};

#[test]
fn a_graph_runs_only_when_launched_and_sees_current_contents() -> Result<()> {
    #[constant]
    static SCALE: Constant<u32> = Constant::new(1);
    #[kernel]
    fn scale(views: &[View<u32, 1>], out: Out<u32>) {
        out.into_iter().for_each(|(i, value)| *value += views[0][[i]] * SCALE.get());
    }

    let device = Device::best()?;
    let (mut input, mut out) = (device.upload(&[1, 2])?, device.zeroed(2)?);
    let mut wide = device.zeroed::<u64>(3)?;
    let graph = device.capture(|stream| {
        let mut scratch = stream.zeroed(2)?;
        stream.copy(&input, &mut scratch)?;
        stream.fill(&mut wide, 1 << 40)?;
        add(10, &mut scratch).launch(stream, Grid::for_len(2))?;
        scale(&[scratch.view([2])?], &mut out).launch(stream, Grid::for_len(2))
    })?;
    assert_eq!((out.to_vec()?, wide.to_vec()?), (vec![0; 2], vec![0; 3]));

    let streams = [device.stream()?, device.stream()?];
    delay(&streams[0])?;
    graph.launch(&streams[0])?;
    input.write(&[3, 4])?;
    SCALE.write(&device, &100)?;
    drop(input);
    graph.launch(&streams[1])?;
    drop(graph);
    assert_eq!((out.to_vec()?, wide.to_vec()?), (vec![1311, 1412], vec![1 << 40; 3]));
    Ok(())
}

#[test]
fn a_graph_can_be_launched_thousands_of_times() -> Result<()> {
    let device = Device::best()?;
    let mut counter = device.zeroed(1)?;
    let graph = device.capture(|stream| {
        (0..3).try_for_each(|_| add(1, &mut counter).launch(stream, Grid::new(1, 1)))
    })?;
    (0..2000).try_for_each(|_| graph.launch(&device))?;
    assert_eq!(counter.to_vec()?, [6000]);
    Ok(())
}

#[test]
fn a_panic_in_one_launch_of_a_graph_does_not_fail_the_next() -> Result<()> {
    #[kernel]
    fn divide(divisor: &u32, out: Out<u32>) {
        out.into_iter().for_each(|(_, value)| *value = 12 / divisor);
    }

    let device = Device::best()?;
    let stream = device.stream()?;
    let (mut divisor, mut quotient, mut out) =
        (device.zeroed(1)?, device.zeroed(1)?, device.zeroed(1)?);
    let graph = device.capture(|stream| {
        stream.fill(&mut quotient, 0)?;
        divide(&divisor, &mut quotient).launch(stream, Grid::for_len(1))?;
        stream.copy(&quotient, &mut out)
    })?;
    for _ in 0..2 {
        divisor.write(&[0])?;
        graph.launch(&stream)?;
        refused(out.to_vec(), ErrorKind::Panic, &["`divide`", "divide by zero"]);
        divisor.write(&[4])?;
        graph.launch(&stream)?;
        assert_eq!(out.to_vec()?, [3]);
    }
    Ok(())
}

#[test]
fn a_capture_that_fails_runs_nothing() -> Result<()> {
    let device = Device::best()?;
    let (from, mut to) = (device.upload(&[1])?, device.zeroed(1)?);
    let empty = device.capture(|_| Ok(()))?;
    let mut escaped = None;
    let captured = device.capture(|stream| {
        escaped = Some(stream.clone());
        copy(&from, &mut to).launch(stream, Grid::for_len(1))?;
        refused(stream.record(), ErrorKind::Unsupported, &["capturing"]);
        refused(empty.launch(stream), ErrorKind::Unsupported, &["capturing"]);
        stream.synchronize()
    });
    refused(captured, ErrorKind::Unsupported, &["capturing"]);
    empty.launch(&device)?;
    add(5, &mut to).launch(&escaped.unwrap(), Grid::for_len(1))?;
    assert_eq!(to.to_vec()?, [5]);
    Ok(())
}

#[test]
fn work_that_the_capturing_thread_sends_elsewhere_is_refused() -> Result<()> {
    let device = Device::best()?;
    let (other, empty) = (device.stream()?, device.capture(|_| Ok(()))?);
    let (from, mut to) = (device.filled(20_000, 1)?, device.zeroed(20_000)?);
    let graph = device.capture(|stream| {
        let stray = [
            add(1, &mut to).launch(&device, Grid::for_len(1)),
            add(1, &mut to).launch(&other, Grid::for_len(1)),
            other.copy(&from, &mut to),
            to.copy_from(&from),
            to.fill(3),
            to.write(&[4; 20_000]),
            empty.launch(&other),
        ];
        for result in stray {
            refused(result, ErrorKind::InvalidInput, &["capturing", "another stream"]);
        }
        // Buffers can still be made, and other threads are not held up.
        let (made, mut theirs) = (from.to_device(&device)?, device.upload(&[5])?);
        std::thread::scope(|scope| scope.spawn(|| theirs.fill(6)).join().unwrap())?;
        assert_eq!(theirs.to_vec()?, [6]);
        stream.copy(&made, &mut to)
    })?;
    assert_eq!(to.to_vec()?[0], 0);
    graph.launch(&other)?;
    add(1, &mut to).launch(&device, Grid::for_len(1))?;
    assert_eq!(to.to_vec()?[0], 2);
    Ok(())
}
