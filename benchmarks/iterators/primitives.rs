//! Sums, scans, filters and sorts, against CUB. Both sides are queued, and timed on the device's clock.

use anyhow::Result;
use warpweft::prelude::*;

use crate::timing::{median_times, median_times_after};
use crate::twins::{NONE, Twins, address};
use crate::{BYTES, random, report};

pub fn run(device: &Device, twins: &Twins) -> Result<()> {
    let (stream, len) = (&device.default_stream(), BYTES / 4);
    let input = device.upload(&random(len))?;
    let small: Buffer<u32> = input.par_iter().map(|x| x % 64).collect()?;
    let (mut own, mut theirs) = (device.zeroed::<u32>(len)?, device.zeroed::<u32>(len)?);
    let (mut count, their_count) = (device.zeroed::<usize>(1)?, device.zeroed::<usize>(1)?);
    let equal = |a: &Buffer<u32>, b: &Buffer<u32>| a.par_iter().zip(b).all(|(a, b)| a == b);
    let output = address(&theirs);
    // SAFETY: each call below passes the buffers that its twin takes.
    let twin = |name, input, other| unsafe { twins.call(name, [input, NONE, output, other], len) };

    let times = median_times(stream, |side| match side {
        0 => small.par_iter().on(stream).sum_into(&mut own.slice_mut(..1)?),
        _ => twin("sum", address(&small), NONE),
    })?;
    report("Sum of `u32`", "CUB", times, equal(&own, &theirs)?)?;

    let times = median_times(stream, |side| match side {
        0 => small.par_iter().copied().on(stream).inclusive_scan_into(|| 0, |a, b| a + b, &mut own),
        _ => twin("scan", address(&small), NONE),
    })?;
    report("Scan of `u32`", "CUB", times, equal(&own, &theirs)?)?;

    let times = median_times(stream, |side| match side {
        0 => input
            .par_iter()
            .copied()
            .filter(|x| x % 2 == 0)
            .on(stream)
            .pack_into(&mut own, &mut count),
        _ => twin("filter", address(&input), address(&their_count)),
    })?;
    report(
        "Filter of `u32`, keeping half",
        "CUB",
        times,
        equal(&own, &theirs)? && count.to_vec()? == their_count.to_vec()?,
    )?;

    let own = std::cell::RefCell::new(own);
    let mut turn = 0;
    // The copies alternate, so that each side's result outlasts the other's last turn.
    let unsort = || {
        turn += 1;
        if turn % 2 == 1 {
            stream.copy(&input, &mut own.borrow_mut())
        } else {
            stream.copy(&input, &mut theirs)
        }
    };
    let times = median_times_after(stream, 2, unsort, |side| match side {
        0 => own.borrow_mut().on(stream).par_sort(),
        _ => twin("sort", NONE, NONE),
    })?;
    report("Sort of `u32`", "CUB", [times[0], times[1]], equal(&own.borrow(), &theirs)?)?;

    let pairs: Buffer<(u32, u32)> =
        input.par_iter().copied().zip(small.par_iter().copied()).collect()?;
    let (sorted, mut values) =
        (std::cell::RefCell::new(pairs.to_device(device)?), own.into_inner());
    let (their_values, mut turn) = (address(&values), 0);
    let unsort = || {
        turn += 1;
        match turn % 2 {
            1 => stream.copy(&pairs, &mut sorted.borrow_mut()),
            _ => stream.copy(&input, &mut theirs).and(stream.copy(&small, &mut values)),
        }
    };
    let times = median_times_after(stream, 2, unsort, |side| match side {
        0 => sorted.borrow_mut().on(stream).par_sort_by_key(|&(key, _)| key),
        _ => twin("sort_pairs", NONE, their_values),
    })?;
    let agree = sorted
        .borrow()
        .par_iter()
        .zip(theirs.par_iter().zip(&values))
        .all(|(own, (&key, &value))| *own == (key, value))?;
    report("Sort of pairs of `u32`", "CUB", [times[0], times[1]], agree)
}
