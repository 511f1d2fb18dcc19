//! Runs a function natively and as a kernel on the same inputs, and compares what each run logged.

mod log;
mod sample;

use std::collections::BTreeMap;

use warpweft::Result;
use warpweft::prelude::*;

pub use self::log::Log;
pub use self::sample::{Sample, samples};

/// Some cases parse and print nested values, in frames that a dev build makes large.
const STACK_SIZE: usize = 24 << 10;

/// Defines a test for each function. The number in brackets is how many inputs it gets.
macro_rules! cases {
    ($($(#[$meta:meta])* fn $name:ident[$count:expr]($log:ident, $($arg:tt: $ty:ty),*) $body:block)*) => {$(
        #[test]
        $(#[$meta])*
        fn $name() -> warpweft::Result<()> {
            fn case($log: &mut $crate::harness::Log<'_>, ($($arg,)*): ($($ty,)*)) $body
            $crate::harness::compare($count, case)
        }
    )*};
}

/// Logs values that must be the host's, bit for bit.
macro_rules! same {
    ($log:ident; $($value:expr),* $(,)?) => {{ $($log.same(stringify!($value), &$value);)* }};
}

/// Logs floats that must be the host's, except that any NaN stands for any other.
macro_rules! exact {
    ($log:ident; $($value:expr),* $(,)?) => { within!($log, 0; $($value),*) };
}

/// Logs floats that may be this many units in the last place from the host's.
macro_rules! within {
    ($log:ident, $ulps:expr; $($value:expr),* $(,)?) => {{
        $($log.floats(stringify!($value), $ulps, $value);)*
    }};
}

#[kernel(max_threads = 64)]
fn run<I: Sample>(case: impl Fn(&mut Log<'_>, I), inputs: &[I], words: &[DeviceCell<u64>]) {
    let width = words.len() / inputs.len();
    for i in grid::indices(inputs.len()) {
        case(&mut Log::new(&words[i * width..][..width]), inputs[i]);
    }
}

/// Fails with an example for each value that differs. Prints how far off the inexact ones were.
pub fn compare<I: Sample>(
    count: usize,
    case: impl Fn(&mut Log<'_>, I) + Copy + Send + Sync + 'static,
) -> Result<()> {
    let inputs = samples::<I>(count);
    let expected: Vec<_> =
        inputs.iter().map(|&input| Log::expect(|log| case(log, input))).collect();
    let width = expected.iter().map(Vec::len).max().unwrap_or(0);
    assert!(width > 0, "the case logs nothing");

    let device = Device::best()?;
    device.set_stack_size(STACK_SIZE)?;
    let mut words = device.filled(count * width, 0x5555_5555_5555_5555u64)?;
    run(case, &device.upload(&inputs)?, &mut words)
        .launch(&device.stream()?, Grid::new(count.div_ceil(64) as u32, 64))?;

    let (mut faults, mut errors) = (BTreeMap::new(), BTreeMap::new());
    for ((input, expected), found) in inputs.iter().zip(expected).zip(words.to_vec()?.chunks(width))
    {
        for (expected, &found) in expected.iter().zip(found) {
            let distance = expected.distance(found);
            if expected.ulps > 0 {
                let worst = errors.entry(expected.label).or_insert(0);
                *worst = distance.max(*worst);
            }
            if distance > expected.ulps {
                faults.entry(expected.label).or_insert_with(|| {
                    let (label, bits) = (expected.label, expected.bits);
                    format!("`{label}` is {found:#x}, and {bits:#x} on the host, for {input:?}")
                });
            }
        }
    }
    errors.iter().for_each(|(label, worst)| println!("{worst} ulp: {label}"));
    assert!(faults.is_empty(), "{}", Vec::from_iter(faults.into_values()).join("\n"));
    Ok(())
}

/// Runs a launch that fills a buffer of `len` zeros, on a stream of its own, and gives back the buffer.
pub fn collect<T: DeviceData + warpweft::Zeroable + Copy>(
    len: usize,
    launch: impl FnOnce(&mut Buffer<T>, &warpweft::Stream) -> Result<()>,
) -> Result<Vec<T>> {
    let device = Device::best()?;
    let mut out = device.zeroed(len)?;
    launch(&mut out, &device.stream()?)?;
    out.to_vec()
}
