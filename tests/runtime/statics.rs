//! `#[constant]`, `#[device]` and `#[managed]` statics.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{delay, other_device, refused};

/// Stores what `value` gives for each index.
#[kernel]
fn evaluate(value: impl Fn(usize) -> u32, out: Out<u32>) {
    for (i, slot) in out {
        *slot = value(i);
    }
}

pub fn evaluated(
    device: &Device,
    len: usize,
    value: impl Fn(usize) -> u32 + Copy + Send + Sync + 'static,
) -> Result<Vec<u32>> {
    let stream = device.stream()?;
    let mut out = stream.zeroed(len)?;
    evaluate(value, &mut out).launch(&stream, Grid::for_len(len))?;
    out.to_vec()
}

#[test]
fn a_constant_rewritten_between_launches_gives_each_its_own_value() -> Result<()> {
    #[constant]
    static VALUE: Constant<u32> = Constant::new(1);

    let device = Device::best()?;
    let streams = [device.stream()?, device.stream()?];
    let mut outs = Vec::new();
    for (round, stream) in (2..8).zip(streams.iter().cycle()) {
        let mut out = stream.zeroed(1)?;
        if round % 3 == 2 {
            delay(stream)?;
        }
        evaluate(|_| VALUE.get(), &mut out).launch(stream, Grid::for_len(1))?;
        VALUE.write(&device, &round)?;
        outs.push(out);
    }
    let seen: Vec<_> = outs.iter().map(Buffer::to_vec).collect::<Result<_>>()?;
    assert_eq!((seen.concat(), VALUE.read(&device)?), (vec![1, 2, 3, 4, 5, 6], 7));
    Ok(())
}

#[test]
fn statics_start_with_any_initialiser() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
    struct Settings(u8, Option<u32>, [u16; 3]);
    #[constant]
    static SETTINGS: Constant<Settings> = Constant::new(Settings(1, Some(20), [3, 400, 5]));
    #[constant]
    static SQUARES: Constant<[u32; 2000]> = Constant::new({
        let (mut table, mut i) = ([0; 2000], 0);
        while i < 2000 {
            (table[i], i) = ((i * i) as u32, i + 1);
        }
        table
    });
    #[device]
    static WORD: Global<&str> = Global::new("abc");
    #[constant]
    static NOTHING: Constant<()> = Constant::new(());

    let device = Device::best()?;
    let sum = |_| SETTINGS.with(|all| u32::from(all.0) + all.1.unwrap() + u32::from(all.2[1]));
    assert_eq!(evaluated(&device, 1, sum)?, [421]);
    assert_eq!(evaluated(&device, 3, |i| SQUARES.at(i * 999))?, [0, 999 * 999, 1998 * 1998]);
    assert_eq!(evaluated(&device, 2, |i| WORD.get().as_bytes()[i].into())?, [97, 98]);
    refused(
        evaluated(&device, 2, |i| SQUARES.at(i * 2000)),
        ErrorKind::Panic,
        &["statics.rs", "2000"],
    );
    assert_eq!(SETTINGS.read(&device)?, Settings(1, Some(20), [3, 400, 5]));
    NOTHING.write(&device, &())
}

#[test]
fn a_static_that_no_kernel_reads_can_be_written() -> Result<()> {
    #[constant]
    static UNREAD: Constant<[u64; 2]> = Constant::new([1, 2]);

    let device = Device::best()?;
    assert_eq!(UNREAD.read(&device)?, [1, 2]);
    UNREAD.write(&device, &[3, 4])?;
    assert_eq!(UNREAD.read(&device)?, [3, 4]);
    Ok(())
}

#[test]
fn each_device_has_its_own_copy() -> Result<()> {
    #[device]
    static OWN: Global<u32> = Global::new(1);

    let device = Device::best()?;
    if let Some(other) = other_device(&device) {
        OWN.write(&other, &2)?;
        assert_eq!(evaluated(&other, 1, |_| OWN.get())?, [2]);
    }
    assert_eq!(evaluated(&device, 1, |_| OWN.get())?, [1]);
    Ok(())
}

#[test]
fn the_host_reads_what_kernels_on_any_stream_wrote() -> Result<()> {
    #[device]
    static HITS: Global<AtomicU32> = Global::new(AtomicU32::new(0));

    let device = Device::best()?;
    HITS.write(&device, &AtomicU32::new(1000))?;
    let streams = [device.stream()?, device.stream()?];
    for stream in &streams {
        delay(stream)?;
        evaluate(|_| HITS.with(|hits| hits.fetch_add(1, Relaxed)), &mut stream.zeroed(50)?)
            .launch(stream, Grid::for_len(50))?;
    }
    assert_eq!(HITS.read(&device)?.into_inner(), 1100);
    Ok(())
}

#[test]
fn the_host_reaches_a_managed_static_in_place() -> Result<()> {
    #[managed]
    static TALLY: Managed<[DeviceCell<u32>; 2]> =
        Managed::new([DeviceCell::new(1), DeviceCell::new(2)]);

    let device = Device::best()?;
    let double = |i: usize| TALLY.with(|cells| (cells[i].update(|value| value * 2), 0).1);
    let mut tally = TALLY.host_mut(&device)?;
    tally[1] = DeviceCell::new(10);
    let launch = evaluate(double, &mut device.zeroed(2)?).launch(&device, Grid::for_len(2));
    refused(launch, ErrorKind::InUse, &["HostMut"]);
    drop(tally);
    evaluated(&device, 2, double)?;
    assert_eq!(TALLY.host_mut(&device)?.each_ref().map(DeviceCell::get), [2, 20]);
    Ok(())
}

#[test]
fn an_untagged_static_cannot_be_written() -> Result<()> {
    static UNTAGGED: Constant<u32> = Constant::new(1);
    let device = Device::best()?;
    refused(UNTAGGED.write(&device, &2), ErrorKind::InvalidInput, &["#[constant]"]);
    refused(Global::new(1u8).read(&device), ErrorKind::InvalidInput, &["#[device]"]);
    Ok(())
}

#[test]
#[should_panic(expected = "only inside a kernel")]
fn get_outside_a_kernel_panics() {
    #[constant]
    static VALUE: Constant<u32> = Constant::new(1);
    VALUE.get();
}
