//! Tests of the `specialise` setting: variants, reciprocals and carry chains.
//!
//! Only an optimised build has those, and only on a GPU or the replay device. Each test of variants runs in a process of its
//! own, since the setting and the log belong to the process.

#![allow(clippy::needless_range_loop, reason = "kernels are written so")]

mod carry_chains;
mod divisions;
mod forms;
mod log;
mod tuning;

use object::{Object, ObjectSection};
use warpweft::Result;
use warpweft_image::{IMAGE_SECTION, Image};
use warpweft_tests::Child;

/// Runs a test with this value of `WARPWEFT_SPECIALISE` and an empty cache. In the parent, it returns the output.
fn with_setting(setting: &str, test: impl FnOnce() -> Result<()>) -> Result<Option<String>> {
    let cache = tempfile::tempdir().unwrap();
    with_cache(setting, cache.path(), test)
}

fn with_cache(
    setting: &str,
    cache: &std::path::Path,
    test: impl FnOnce() -> Result<()>,
) -> Result<Option<String>> {
    let child = Child::new()
        .env("WARPWEFT_SPECIALISE", setting)
        .env("WARPWEFT_CACHE_DIR", cache.to_str().unwrap());
    let output = child.output(|| {
        log::start();
        test()
    })?;
    Ok(output.map(|[stdout, _]| stdout))
}

/// This program's device code.
fn image() -> Image {
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let section = object::File::parse(&*program)
        .unwrap()
        .section_by_name(IMAGE_SECTION)
        .unwrap()
        .data()
        .unwrap();
    Image::read_all(section).unwrap().remove(0)
}
