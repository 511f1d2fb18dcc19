//! Times launches on the device's clock.

use std::time::Duration;

use warpweft::{Result, Stream};

const WARM_UP_RUNS: usize = 5;
pub const RUNS: usize = 21;

/// The median time of each of `N` launches, which `launch` queues by number.
pub fn median_times<const N: usize>(
    stream: &Stream,
    launch: impl FnMut(usize) -> Result<()>,
) -> Result<[Duration; N]> {
    let times = median_times_after(stream, N, || Ok(()), launch)?;
    Ok(std::array::from_fn(|number| times[number]))
}

/// The same for `count` launches, with the untimed work of `prepare` before each.
///
/// They take turns, so all meet the same clocks. Every run is queued before any is awaited, so no time
/// includes the host's.
pub fn median_times_after(
    stream: &Stream,
    count: usize,
    mut prepare: impl FnMut() -> Result<()>,
    mut launch: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<Duration>> {
    let mut spans = Vec::new();
    for turn in 0..(WARM_UP_RUNS + RUNS) * count {
        prepare()?;
        let start = stream.record()?;
        launch(turn % count)?;
        spans.push((start, stream.record()?));
    }
    let times = spans[WARM_UP_RUNS * count..].iter().map(|(start, end)| end.since(start));
    let times = times.collect::<Result<Vec<_>>>()?;
    let median = |number: usize| {
        let mut own: Vec<_> = times[number..].iter().copied().step_by(count).collect();
        *own.select_nth_unstable(RUNS / 2).1
    };
    Ok((0..count).map(median).collect())
}
