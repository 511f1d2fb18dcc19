//! Writes a kernel and a test for each seed in `WARPWEFT_FUZZ`, which is `SEED` or `FIRST..END`.

mod generate;
mod seeds;

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::{env, fs};

const QUICK: Range<u64> = 0..40;

fn main() -> Result<(), Box<dyn Error>> {
    let seeds = seeds::chosen(QUICK)?;
    let mut source: String = seeds.clone().map(generate::module).collect();
    let cases: String = seeds.clone().map(|seed| format!("seed_{seed}::CASE, ")).collect();
    source += &format!("pub static CASES: &[crate::Case] = &[{cases}];\n");
    let tests: String = seeds.enumerate().map(|(at, seed)| format!("seed_{seed} {at} ")).collect();
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    fs::write(folder.join("tests.rs"), format!("tests!({tests});"))?;
    Ok(fs::write(folder.join("kernels.rs"), source)?)
}
