//! Many launches from one thread.

use warpweft::Result;
use warpweft::prelude::*;

use crate::growth::repeat;
use crate::{advance, alone, mix, share};

fn launch_in_order(total: usize) -> Result<()> {
    alone(|device| {
        let (mut value, mut expected, steps) = (device.zeroed::<u32>(1)?, 0, share(total) as u32);
        repeat(device, 256 << 10, || {
            for step in 0..steps {
                advance(step, &mut value).launch(device, Grid::new(1, 1))?;
            }
            expected = (0..steps).fold(expected, mix);
            assert_eq!(value.to_vec()?, [expected]);
            Ok(())
        })
    })
}

#[test]
fn twenty_thousand_launches_run_in_order() -> Result<()> {
    launch_in_order(20_000)
}

#[test]
#[ignore = "takes a minute without a GPU"]
fn a_million_launches_run_in_order() -> Result<()> {
    launch_in_order(1_000_000)
}

#[test]
fn failures_leave_nothing_behind() -> Result<()> {
    alone(|device| {
        let (stream, mut value) = (device.stream()?, device.zeroed::<u32>(1)?);
        repeat(device, 256 << 10, || {
            for step in 0..share(1000) as u32 {
                advance(u32::MAX, &mut value).launch(&stream, Grid::new(1, 1))?;
                assert!(value.to_vec().is_err_and(|error| error.panic().is_some()));
                value.write(&[1])?;
                advance(step, &mut value).launch(&stream, Grid::new(1, 1))?;
                assert_eq!(value.to_vec()?, [mix(1, step)]);
            }
            Ok(())
        })
    })
}

fn last_multiple(i: usize) -> u64 {
    std::hint::black_box((0..=i as u64).filter(|k| k % 64 == 0).collect::<Vec<_>>())[i / 64]
}

#[kernel]
fn allocate(out: Out<u64>) {
    out.into_iter().for_each(|(i, slot)| *slot = last_multiple(i));
}

/// The limit on registers applies only in a program that is loaded whole, as this one is.
#[test]
fn a_kernel_that_allocates_fits_the_largest_block() -> Result<()> {
    alone(|device| {
        let mut out = device.zeroed(1024)?;
        allocate(&mut out).launch(device, Grid::new(1, 1024))?;
        assert!(out.to_vec()?.into_iter().eq((0..1024).map(last_multiple)));
        Ok(())
    })
}
