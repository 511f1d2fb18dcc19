//! How a panic spreads through the statics that kernels use by name.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::statics::evaluated;
use crate::{delay, refused};

#[kernel]
fn fail_after(action: impl Fn() -> u32) {
    assert!(action() == u32::MAX, "half done");
}

#[track_caller]
fn assert_failed<T: std::fmt::Debug>(result: Result<T>) {
    refused(result, ErrorKind::Panic, &["`fail_after`", "half done"]);
}

#[test]
fn a_panic_sticks_to_the_statics_that_could_be_written_until_they_are_overwritten() -> Result<()> {
    #[device]
    static HITS: Global<AtomicU32> = Global::new(AtomicU32::new(0));
    #[managed]
    static DERIVED: Managed<AtomicU32> = Managed::new(AtomicU32::new(0));
    #[device]
    static STEP: Global<u32> = Global::new(2);
    #[device]
    static UNRELATED: Global<AtomicU32> = Global::new(AtomicU32::new(7));

    let device = Device::best()?;
    let stream = device.stream()?;
    let hits = |_| HITS.with(|hits| hits.load(Relaxed));
    // In the first round, the host has not used any of them yet.
    for _ in 0..2 {
        fail_after(|| HITS.with(|hits| hits.fetch_add(STEP.get(), Relaxed)))
            .launch(&stream, Grid::new(1, 1))?;
        assert_failed(stream.synchronize());
        assert_failed(evaluated(&device, 1, move |i| DERIVED.with(|to| to.swap(hits(i), Relaxed))));
        assert_failed(HITS.read(&device));
        assert_failed(DERIVED.host_mut(&device).map(drop));
        let others = |_| STEP.get() + UNRELATED.with(|value| value.load(Relaxed));
        assert_eq!(evaluated(&device, 1, others)?, [9]);

        HITS.write(&device, &AtomicU32::new(5))?;
        assert_eq!(evaluated(&device, 1, hits)?, [5]);
        assert_failed(DERIVED.read(&device));
        DERIVED.write(&device, &AtomicU32::new(6))?;
        assert_eq!(DERIVED.read(&device)?.into_inner(), 6);
    }
    Ok(())
}

#[test]
fn a_panic_sticks_to_the_elements_that_a_global_array_had_at_the_launch() -> Result<()> {
    #[device]
    static BINS: GlobalArray<AtomicU32> = GlobalArray::new();

    let device = Device::best()?;
    let stream = device.stream()?;
    let first = |_| BINS.with(|bins| bins[0].load(Relaxed));
    let graph = device.capture(|stream| {
        fail_after(|| BINS.with(|bins| bins[0].fetch_add(1, Relaxed)))
            .launch(stream, Grid::new(1, 1))
    })?;
    BINS.upload(&device, &[AtomicU32::new(1)])?;
    delay(&stream)?;
    graph.launch(&stream)?;
    BINS.resize(&device, 2)?;
    assert_failed(evaluated(&device, 1, first));
    assert_failed(BINS.on(&device)?.to_vec());

    BINS.allocate(&device, 1)?;
    delay(&stream)?;
    graph.launch(&stream)?;
    BINS.upload(&device, &[AtomicU32::new(8)])?;
    assert_eq!(evaluated(&device, 1, first)?, [8]);
    assert_failed(stream.synchronize());
    Ok(())
}

#[test]
fn a_panic_spreads_from_an_array_that_was_an_argument_to_what_reads_it_by_name() -> Result<()> {
    #[device]
    static TABLE: GlobalArray<u32> = GlobalArray::new();

    let device = Device::best()?;
    let stream = device.stream()?;
    TABLE.upload(&device, &[1, 2])?;
    fail_after(|| TABLE.at(0)).launch(&stream, Grid::new(1, 1))?;
    assert_failed(stream.synchronize());
    assert_eq!(evaluated(&device, 2, |i| TABLE.at(i))?, [1, 2]);

    crate::copy(&stream.zeroed(1)?, &mut TABLE.on(&device)?).launch(&stream, Grid::for_len(2))?;
    refused(evaluated(&device, 2, |i| TABLE.at(i)), ErrorKind::Panic, &["`copy`"]);
    TABLE.on(&device)?.fill(3)?;
    assert_eq!(evaluated(&device, 2, |i| TABLE.at(i))?, [3, 3]);
    Ok(())
}
