//! Managed and pinned buffers.

use warpweft::prelude::*;
use warpweft::{Advice, ErrorKind, Result, Side};
use warpweft_tests::Child;

use crate::{Gate, add, copy, delay, refused};

#[test]
fn host_access_waits_for_the_kernels_that_use_a_managed_buffer() -> Result<()> {
    let device = Device::best()?;
    let stream = device.stream()?;
    let (mut values, mut seen) = (device.managed::<u32>(3)?, device.zeroed(3)?);
    values.host_mut()?.copy_from_slice(&[1, 2, 3]);
    for advice in [Advice::ReadMostly, Advice::Prefer(Side::Device), Advice::Default] {
        values.advise(advice)?;
        values.prefetch(&stream, Side::Device)?;
        delay(&stream)?;
        add(10, &mut values).launch(&stream, Grid::for_len(3))?;
        values.prefetch(&stream, Side::Host)?;
    }
    assert_eq!(*values.host()?, [31, 32, 33]);

    delay(&stream)?;
    copy(&values, &mut seen).launch(&stream, Grid::for_len(3))?;
    values.host_mut()?.fill(0);
    assert_eq!((seen.to_vec()?, values.to_vec()?), (vec![31, 32, 33], vec![0; 3]));
    Ok(())
}

#[test]
fn pinned_copies_are_queued_and_waited_for_one_by_one() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        let stream = device.stream()?;
        let (mut input, mut output) = (device.pinned::<u32>(2)?, device.pinned(2)?);
        let mut values = device.zeroed(2)?;
        let first = Gate::shut(&stream)?;
        input.host_mut()?.copy_from_slice(&[1, 2]);
        stream.copy(&input, &mut values)?;
        add(5, &mut values).launch(&stream, Grid::for_len(2))?;
        stream.copy(&values, &mut output)?;
        drop(first);
        assert_eq!(*output.host()?, [6, 7]);

        let flag = device.pinned(1)?;
        device.synchronize()?;
        stream.copy(&values, &mut input)?;
        crate::wait_until_open(&flag).launch(&stream, Grid::new(1, 1))?;
        let _later = Gate(flag);
        assert_eq!(*input.host()?, [6, 7]);
        Ok(())
    })
}

#[test]
fn without_concurrent_access_the_host_waits_for_every_kernel() -> Result<()> {
    Child::new().env("WARPWEFT_CONCURRENT_MANAGED", "0").run(|| {
        let device = Device::best()?;
        assert!(!device.properties().concurrent_managed_access);
        let (stream, mut unrelated) = (device.stream()?, device.zeroed(1)?);
        let (first, mut second) = (device.managed::<u32>(1)?, device.managed::<u32>(1)?);
        delay(&stream)?;
        let event = stream.record()?;
        let guards = (first.host()?, second.host_mut()?);
        assert!(event.is_done()?);
        refused(add(1, &mut unrelated).launch(&stream, Grid::for_len(1)), ErrorKind::InUse, &[]);
        drop(guards);
        add(1, &mut second).launch(&stream, Grid::for_len(1))?;
        assert_eq!(*second.host()?, [1]);
        Ok(())
    })
}

#[test]
fn a_graph_cannot_write_what_the_host_holds() -> Result<()> {
    let device = Device::best()?;
    let mut values = device.pinned::<u32>(1)?;
    let graph = device.capture(|stream| add(1, &mut values).launch(stream, Grid::for_len(1)))?;
    let mut held = values.host_mut()?;
    refused(graph.launch(&device), ErrorKind::InUse, &["HostMut"]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| graph.launch(&device));
        held[0] = 10;
        drop(held);
        waiting.join().unwrap()
    })?;
    assert_eq!(*values.host()?, [11]);
    Ok(())
}

#[test]
fn a_leaked_guard_only_keeps_the_device_away() -> Result<()> {
    let device = Device::best()?;
    let mut values = device.pinned::<u32>(1)?;
    std::mem::forget(values.host_mut()?);
    refused(add(1, &mut values).launch(&device, Grid::for_len(1)), ErrorKind::InUse, &[]);
    drop(values);
    assert_eq!(*device.pinned::<u32>(1)?.host()?, [0]);
    Ok(())
}

#[test]
fn host_access_reports_a_panic() -> Result<()> {
    let device = Device::best()?;
    let mut values = device.managed::<u32>(1)?;
    copy(&device.zeroed(0)?, &mut values).launch(&device.stream()?, Grid::for_len(1))?;
    refused(values.host(), ErrorKind::Panic, &["`copy`"]);
    refused(values.host_mut(), ErrorKind::Panic, &["`copy`"]);
    values.fill(2)?;
    assert_eq!(*values.host()?, [2]);
    Ok(())
}

#[test]
fn managed_memory_past_what_is_free_needs_opting_in() -> Result<()> {
    let device = Device::best()?;
    let too_much = device.managed::<u8>(device.properties().total_memory + 1);
    refused(too_much, ErrorKind::OutOfMemory, &["free", "managed_oversubscribed"]);
    assert_eq!(*device.managed_oversubscribed::<u8>(2)?.host()?, [0, 0]);
    Ok(())
}

#[test]
fn managed_memory_is_refused_only_after_the_frees_in_flight() -> Result<()> {
    let device = Device::best()?;
    let stream = device.stream()?;
    delay(&stream)?;
    let freed = stream.record()?;
    let too_much = device.managed::<u8>(device.properties().total_memory + 1);
    refused(too_much, ErrorKind::OutOfMemory, &[]);
    assert!(freed.is_done()?);
    Ok(())
}
