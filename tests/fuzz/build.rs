//! Writes three kernels, each with a test, for each seed in `WARPWEFT_FUZZ`, which is `SEED` or `FIRST..END`.

mod generate;
mod seeds;

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::{env, fs};

use generate::{indexing, module};

const QUICK: Range<u64> = 0..40;

fn main() -> Result<(), Box<dyn Error>> {
    let seeds = seeds::chosen(QUICK)?;
    let modules = seeds
        .clone()
        .flat_map(|seed| [module(seed), indexing::module(seed), indexing::pure_module(seed)]);
    let mut source: String = modules.collect();
    let names =
        seeds.flat_map(|seed| ["seed", "indexing", "mapping"].map(|kind| format!("{kind}_{seed}")));
    let cases: String = names.clone().map(|name| format!("{name}::CASE, ")).collect();
    source += &format!("pub static CASES: &[crate::Case] = &[{cases}];\n");
    let tests: String = names.enumerate().map(|(at, name)| format!("{name} {at} ")).collect();
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    fs::write(folder.join("tests.rs"), format!("tests!({tests});"))?;
    Ok(fs::write(folder.join("kernels.rs"), source)?)
}
