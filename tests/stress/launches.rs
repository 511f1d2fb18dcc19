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
