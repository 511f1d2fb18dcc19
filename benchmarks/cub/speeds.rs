//! Reduce, scan and sort on the device's clock, each with its twin's result checked against its own.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use warpweft::{Buffer, Device, Event, Stream};
use warpweft_cxx::algorithms::{inclusive_scan, reduce_into, sort_by};
use warpweft_nvidia::toolkit::Toolkit;

use crate::{median, nvcc};

const LEN: usize = 1 << 28;
const WARM_UP_RUNS: usize = 3;
const RUNS: usize = 21;

type Twin =
    unsafe extern "C" fn(*mut u8, *mut usize, *const u32, *mut u32, u32, *mut c_void) -> i32;
type Ours = fn(&Stream, &Buffer<u32>, &mut Buffer<u32>) -> warpweft_cxx::Result<()>;

/// The output starts as a copy of the input, which is what the sort sorts.
const ALGORITHMS: [(&str, Ours); 3] = [
    ("reduce", |on, input, out| {
        reduce_into(on, input, &mut out.slice_mut(..1)?, 0, |a, b| a.wrapping_add(b))
    }),
    ("scan", |on, input, out| inclusive_scan(on, input, out, |a, b| a.wrapping_add(b))),
    // SAFETY: it is the order of integers.
    ("sort", |on, _, out| unsafe { sort_by(on, out, |a, b| a < b) }),
];

/// Runs each on one element, which puts it in the cache.
pub fn warm(device: &Device) -> Result<()> {
    let (stream, input) = (device.stream()?, device.zeroed(1)?);
    ALGORITHMS.iter().try_for_each(|(_, ours)| Ok(ours(&stream, &input, &mut device.zeroed(1)?)?))
}

pub fn run(device: &Device, toolkit: &Toolkit, arch: &str) -> Result<()> {
    let dir = tempfile::tempdir()?;
    nvcc(toolkit, arch, &[], &dir.path().join("twins.so"))?;
    // SAFETY: it is `twins.cu`, and is never unloaded.
    let twins =
        Box::leak(Box::new(unsafe { libloading::Library::new(dir.path().join("twins.so")) }?));
    let mix = |index: u64| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29).wrapping_pow(3) >> 32;
    let stream = device.stream()?;
    let input = stream.upload(&Vec::from_iter((0..LEN as u64).map(|index| mix(index) as u32)))?;
    let mut output = stream.zeroed::<u32>(LEN)?;

    println!(
        "{}: 2^28 `u32`s. Each time is the median of {RUNS} runs.\n",
        device.properties().name
    );
    println!("| Algorithm | Rust closure | nvcc | Speed |\n|---|---|---|---|");
    for (name, ours) in ALGORITHMS {
        let mut bytes = 0;
        // SAFETY: that is each twin's type, and without its memory it only says how much it needs.
        let twin = unsafe {
            let twin = *twins.get::<Twin>(name)?;
            ensure!(
                stream.with_raw(|_| twin(
                    null_mut(),
                    &mut bytes,
                    null(),
                    null_mut(),
                    LEN as u32,
                    null_mut()
                ))? == 0
            );
            twin
        };
        let mut temp = stream.zeroed::<u8>(bytes)?;
        let mut spans: [Vec<(Event, Event)>; 2] = Default::default();
        let mut results = Vec::new();
        // They take turns on the same buffers. The copy keeps the device busy while each is queued.
        for turn in 0..2 * (WARM_UP_RUNS + RUNS) {
            stream.copy(&input, &mut output)?;
            let start = stream.record()?;
            if turn % 2 == 0 {
                ours(&stream, &input, &mut output)?;
            } else {
                // SAFETY: the twin uses these buffers, within their lengths, on this stream.
                let status = unsafe {
                    stream.with_raw(|work| {
                        let (temp, from, to) = (
                            work.writes(&mut temp)?,
                            work.reads(&input)?,
                            work.writes(&mut output)?,
                        );
                        anyhow::Ok(twin(temp, &mut bytes, from, to, LEN as u32, work.stream()))
                    })??
                };
                ensure!(status == 0, "nvcc's {name} failed with CUDA's error {status}");
            }
            spans[turn % 2].push((start, stream.record()?));
            if turn < 2 {
                results.push(output.to_vec()?);
            }
        }
        ensure!(results[0] == results[1], "the two builds of {name} give different results");
        let [ours, theirs] = spans.map(|spans| {
            let times = spans[WARM_UP_RUNS..].iter().map(|(start, end)| end.since(start));
            times.collect::<warpweft::Result<_>>().map(median)
        });
        let (ours, theirs) = (ours?, theirs?);
        println!("| {name} | {ours:.3?} | {theirs:.3?} | {:.3} |", theirs.div_duration_f64(ours));
    }
    Ok(())
}
