//! Times launches on the device's clock.

use std::time::Duration;

use warpweft::{Result, Stream};

const WARM_UP_RUNS: usize = 5;
pub const RUNS: usize = 21;

/// The median time of each of `N` launches, which `launch` queues by number.
///
/// They take turns, so all meet the same clocks. Every run is queued before any is awaited, so no time
/// includes the host's.
pub fn median_times<const N: usize>(
    stream: &Stream,
    mut launch: impl FnMut(usize) -> Result<()>,
) -> Result<[Duration; N]> {
    let mut events = vec![stream.record()?];
    for turn in 0..(WARM_UP_RUNS + RUNS) * N {
        launch(turn % N)?;
        events.push(stream.record()?);
    }
    let times = events.windows(2).skip(WARM_UP_RUNS * N).map(|pair| pair[1].since(&pair[0]));
    let times = times.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|number| {
        let mut own: Vec<_> = times[number..].iter().copied().step_by(N).collect();
        *own.select_nth_unstable(RUNS / 2).1
    }))
}
