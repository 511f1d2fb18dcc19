//! Global arrays, by name and as arguments.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::statics::evaluated;
use crate::views::accumulate;
use crate::{add, copy, delay, refused};

#[test]
fn the_host_allocates_resizes_and_frees_what_kernels_use_by_name() -> Result<()> {
    #[device]
    static TABLE: GlobalArray<u32> = GlobalArray::new();

    let device = Device::best()?;
    let contents = |len| evaluated(&device, len, |i| TABLE.at(i) + 100 * TABLE.len() as u32);
    refused(contents(1), ErrorKind::Panic, &["not allocated", "global_arrays.rs"]);
    TABLE.upload(&device, &[1, 2, 3])?;
    assert_eq!(contents(3)?, [301, 302, 303]);
    TABLE.resize(&device, 4)?;
    assert_eq!(contents(4)?, [401, 402, 403, 400]);
    TABLE.resize(&device, 2)?;
    refused(contents(3), ErrorKind::Panic, &["the len is 2 but the index is 2"]);
    refused(TABLE.resize(&device, 1 << 58), ErrorKind::OutOfMemory, &[]);
    assert_eq!(TABLE.on(&device)?.to_vec()?, [1, 2]);
    TABLE.allocate(&device, 0)?;
    assert_eq!(evaluated(&device, 1, |_| TABLE.len() as u32)?, [0]);
    TABLE.free(&device)?;
    refused(contents(1), ErrorKind::Panic, &["freed"]);
    refused(TABLE.on(&device), ErrorKind::InvalidInput, &["`TABLE`", "freed"]);
    Ok(())
}

#[test]
fn a_resize_keeps_what_another_threads_kernels_write() -> Result<()> {
    #[device]
    static COUNTS: GlobalArray<AtomicU32> = GlobalArray::new();

    #[kernel]
    fn count() {
        COUNTS.with(|counts| counts[0].fetch_add(1, Relaxed));
    }

    let device = Device::best()?;
    COUNTS.upload(&device, &[AtomicU32::new(0)])?;
    std::thread::scope(|scope| {
        let counting =
            scope.spawn(|| (0..2000).try_for_each(|_| count().launch(&device, Grid::new(1, 1))));
        let mut lens = [4, 5].into_iter().cycle().take_while(|_| !counting.is_finished());
        lens.try_for_each(|len| COUNTS.resize(&device, len))?;
        counting.join().unwrap()
    })?;
    assert_eq!(COUNTS.on(&device)?.to_vec()?[0].load(Relaxed), 2000);
    Ok(())
}

#[test]
fn a_section_of_a_global_array_is_passed_to_a_kernel() -> Result<()> {
    #[device]
    static FIELD: GlobalArray<u32> = GlobalArray::new();

    let device = Device::best()?;
    let stream = device.stream()?;
    let ones = device.filled(6, 100)?;
    for rows in [4, 6] {
        FIELD.upload(&device, &(0..rows * 5).collect::<Vec<_>>())?;
        let field = || FIELD.on(&device)?.into_array([rows as usize, 5]);
        let section = || field()?.slice(0, 1..3)?.step(1, -2);
        delay(&stream)?;
        accumulate(ones.view([2, 3])?, &mut section()?).launch(&stream, Grid::for_len(6))?;

        let mut out = device.zeroed(6)?;
        accumulate(&section()?.transpose(), out.view_mut([3, 2])?)
            .launch(&device, Grid::new(1, 4))?;
        assert_eq!(out.to_vec()?, [109, 114, 107, 112, 105, 110]);
        let by_name = evaluated(&device, 12, |i| FIELD.at(i + 4))?;
        assert_eq!(by_name, [4, 105, 6, 107, 8, 109, 110, 11, 112, 13, 114, 15]);
    }
    Ok(())
}

#[test]
fn a_kernel_that_is_queued_keeps_the_elements_that_it_was_launched_with() -> Result<()> {
    #[device]
    static BINS: GlobalArray<AtomicU32> = GlobalArray::new();
    #[kernel]
    fn bump(out: Out<u32>) {
        for (i, before) in out {
            *before = BINS.with(|bins| bins[i].fetch_add(1, Relaxed));
        }
    }

    let device = Device::best()?;
    let stream = device.stream()?;
    let mut before = stream.zeroed(2)?;
    BINS.upload(&device, &[5, 6].map(AtomicU32::new))?;
    delay(&stream)?;
    bump(&mut before).launch(&stream, Grid::for_len(2))?;
    BINS.resize(&device, 3)?;
    delay(&stream)?;
    bump(&mut before).launch(&stream, Grid::for_len(2))?;
    BINS.free(&device)?;
    assert_eq!(before.to_vec()?, [6, 7]);
    Ok(())
}

#[test]
fn a_handle_to_a_freed_or_resized_array_is_an_error() -> Result<()> {
    #[device]
    static GONE: GlobalArray<u32> = GlobalArray::new();

    let device = Device::best()?;
    let changes: [fn(&Device) -> Result<()>; 2] = [|on| GONE.free(on), |on| GONE.resize(on, 9)];
    for change in changes {
        GONE.allocate(&device, 4)?;
        let mut handle = GONE.on(&device)?;
        let graph =
            device.capture(|stream| add(1, &mut handle).launch(stream, Grid::for_len(4)))?;
        change(&device)?;
        let (invalid, words) = (ErrorKind::InvalidInput, ["`GONE`", "freed or resized"]);
        refused(handle.to_vec(), invalid, &words);
        refused(add(1, &mut handle).launch(&device, Grid::for_len(4)), invalid, &words);
        refused(graph.launch(&device), invalid, &words);
    }
    Ok(())
}

#[test]
fn a_kernel_cannot_reach_what_it_writes_in_a_second_way() -> Result<()> {
    #[device]
    static ALIASED: GlobalArray<u32> = GlobalArray::new();
    #[kernel]
    fn shift(out: Out<u32>) {
        out.into_iter().for_each(|(i, value)| *value = ALIASED.at(i + 1));
    }

    let device = Device::best()?;
    let stream = device.stream()?;
    ALIASED.upload(&device, &[1, 2, 3, 4])?;
    let (first, mut second) = (ALIASED.on(&device)?, ALIASED.on(&device)?);
    let overlapping =
        copy(first.slice(1..3)?, &mut second.slice_mut(..2)?).launch(&stream, Grid::for_len(2));
    refused(overlapping, ErrorKind::InvalidInput, &["`ALIASED`", "overlap"]);
    refused(second.copy_from(&first), ErrorKind::InvalidInput, &["`ALIASED`", "overlap"]);
    copy(first.slice(2..)?, &mut second.slice_mut(..2)?).launch(&stream, Grid::for_len(2))?;
    assert_eq!(evaluated(&device, 4, |i| ALIASED.at(i))?, [3, 4, 3, 4]);

    shift(&mut second.slice_mut(..3)?).launch(&stream, Grid::for_len(3))?;
    refused(first.to_vec(), ErrorKind::Panic, &["also an argument"]);
    Ok(())
}

#[test]
fn a_resize_that_waits_for_a_guard_does_not_block_the_guards_thread() -> Result<()> {
    #[device]
    static GROWING: GlobalArray<u32> = GlobalArray::new();
    #[managed]
    static HELD: Managed<u32> = Managed::new(0);

    let device = Device::best()?;
    GROWING.upload(&device, &[1])?;
    let held = HELD.host_mut(&device)?;
    std::thread::scope(|scope| {
        let resize = scope.spawn(|| GROWING.resize(&device, 2));
        for _ in 0..1000 {
            std::thread::yield_now();
            assert_eq!(GROWING.on(&device)?.len(), 1);
        }
        drop(held);
        resize.join().unwrap()
    })?;
    assert_eq!(GROWING.on(&device)?.to_vec()?, [1, 0]);
    Ok(())
}
