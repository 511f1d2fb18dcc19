//! Writes a kernel and a test for each seed in `WARPWEFT_FUZZ`, which is `SEED` or `FIRST..END`.

mod generate;

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::{env, fs};

const VARIABLE: &str = "WARPWEFT_FUZZ";
const QUICK: Range<u64> = 0..40;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let seeds = match env::var(VARIABLE) {
        Ok(text) => {
            parse(&text).ok_or(format!("{VARIABLE} is `{text}`, not SEED or FIRST..END"))?
        }
        Err(_) => QUICK,
    };
    let mut source: String = seeds.clone().map(generate::module).collect();
    let cases: String = seeds.clone().map(|seed| format!("seed_{seed}::CASE, ")).collect();
    source += &format!("pub static CASES: &[crate::Case] = &[{cases}];\n");
    let tests: String = seeds.enumerate().map(|(at, seed)| format!("seed_{seed} {at} ")).collect();
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    fs::write(folder.join("tests.rs"), format!("tests!({tests});"))?;
    Ok(fs::write(folder.join("kernels.rs"), source)?)
}

fn parse(text: &str) -> Option<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((first, end)) => first.parse().ok()?..end.parse().ok()?,
        None => text.parse().ok().map(|seed: u64| seed..seed.saturating_add(1))?,
    };
    (!seeds.is_empty()).then_some(seeds)
}
