//! Chains of several steps, against Thrust with a call for each step, and against rayon. Both sides wait for their results,
//! and are timed on the host's clock.

use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;
use warpweft::prelude::*;

use crate::timing::RUNS;
use crate::twins::{NONE, Twins, address};
use crate::{BYTES, random, report};

#[derive(Clone, Copy, DeviceData)]
#[repr(C)]
struct Order {
    id: u64,
    cents: i32,
    region: u32,
}

/// The median time of some runs, and the last one's result.
fn timed<T>(mut run: impl FnMut() -> warpweft::Result<T>) -> Result<(Duration, T)> {
    let (mut times, mut result) = (Vec::new(), run()?);
    for _ in 0..RUNS {
        let start = Instant::now();
        result = run()?;
        times.push(start.elapsed());
    }
    Ok((*times.select_nth_unstable(RUNS / 2).1, result))
}

pub fn run(device: &Device, twins: &Twins) -> Result<()> {
    let twin = |name, [a, b, x]: [_; 3], len| {
        timed(|| {
            let mut result = 0i64;
            // SAFETY: each call below passes the buffers that its twin takes.
            unsafe { twins.call(name, [a, b, x, (&raw mut result).cast()], len) }.map(|()| result)
        })
    };
    let input = device.upload(&random(BYTES / 4))?;

    let order = |(id, &bits): (usize, &u32)| Order {
        id: id as u64,
        cents: (bits % 1000) as i32,
        region: bits >> 26,
    };
    let orders =
        input.slice(..BYTES / size_of::<Order>())?.par_iter().enumerate().map(order).collect()?;
    let rates = device.par_range(0..64).map(|region| region as i64 + 90).collect()?;
    let of_region = rates.device_slice();
    let own = timed(|| {
        let large = orders.par_iter().filter(|order| order.cents > 500);
        large.map(|order| i64::from(order.cents) * of_region[order.region as usize]).sum::<i64>()
    })?;
    let theirs = twin("revenue", [address(&orders), address(&rates), NONE], orders.len())?;
    report(
        "`filter`, `map` with a look-up, `sum`",
        "Thrust",
        [own.0, theirs.0],
        own.1 == theirs.1,
    )?;

    let (a, b): (Buffer<i32>, Buffer<i32>) =
        input.par_iter().map(|x| ((x >> 20) as i32, (x % 4096) as i32)).unzip()?;
    let own = timed(|| {
        a.par_iter().zip(&b).map(|(a, b)| a - b).map(|d| i64::from(d).pow(2)).sum::<i64>()
    })?;
    let theirs = twin("distance", [address(&a), address(&b), NONE], a.len())?;
    report("`zip`, two `map`s, `sum`", "Thrust", [own.0, theirs.0], own.1 == theirs.1)?;

    let output = device.zeroed::<f32>(input.len())?;
    let own = timed(|| {
        let hashes = input.par_iter().map(|x| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d));
        hashes.filter(|x| x >> 30 == 0).map(|x| x as f32 * 0.5).collect()
    })?;
    let theirs = twin("sample", [address(&input), NONE, address(&output)], input.len())?;
    let agree =
        own.1.len() as i64 == theirs.1 && own.1.par_iter().zip(&output).all(|(a, b)| a == b)?;
    report("`map`, `filter`, `map`, `collect`", "Thrust", [own.0, theirs.0], agree)?;

    let lines = Vec::from_iter(random(1_000_000).into_iter().map(log_line));
    let strings = device.upload_strings(&lines)?;
    let is_wanted = |line: &str| line.contains("ERROR") && line.contains("timeout");
    let own = timed(|| {
        strings.par_iter().enumerate().filter(|(_, line)| is_wanted(line)).map(|(i, _)| i).collect()
    })?;
    let theirs = timed(|| {
        Ok(lines
            .par_iter()
            .enumerate()
            .filter(|(_, line)| is_wanted(line))
            .map(|(i, _)| i)
            .collect::<Vec<_>>())
    })?;
    let rayon = format!("rayon on {} cores", rayon::current_num_threads());
    report(
        "A million log lines, filtered by `contains`",
        &rayon,
        [own.0, theirs.0],
        own.1.to_vec()? == theirs.1,
    )
}

fn log_line(bits: u32) -> String {
    let pick = |shift: u32, words: &[&'static str]| words[(bits >> shift) as usize % words.len()];
    format!(
        "2026-03-{:02}T{:02}:{:02}:07Z {} {} request {bits:08x} for {}: {}",
        bits % 28 + 1,
        bits % 24,
        bits % 60,
        pick(3, &["INFO", "INFO", "INFO", "DEBUG", "WARN", "ERROR", "INFO"]),
        pick(9, &["gateway", "billing-worker", "auth"]),
        pick(14, &["/", "/api/v2/orders/search?region=north&page=3", "/static/app.js"]),
        pick(
            20,
            &["ok", "upstream timeout after 3000 ms", "cache miss, fetched from origin", "denied"]
        ),
    )
}
