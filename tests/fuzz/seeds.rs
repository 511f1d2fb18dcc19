//! The seeds that a build script generates kernels for.

use std::env;
use std::ops::Range;

const VARIABLE: &str = "WARPWEFT_FUZZ";

/// The seeds in `WARPWEFT_FUZZ`, which is `SEED` or `FIRST..END`, or else `default`.
pub fn chosen(default: Range<u64>) -> Result<Range<u64>, String> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let Ok(text) = env::var(VARIABLE) else { return Ok(default) };
    parse(&text).ok_or(format!("{VARIABLE} is `{text}`, not SEED or FIRST..END"))
}

fn parse(text: &str) -> Option<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((first, end)) => first.parse().ok()?..end.parse().ok()?,
        None => text.parse().ok().map(|seed: u64| seed..seed.saturating_add(1))?,
    };
    (!seeds.is_empty()).then_some(seeds)
}
