//! Tests of the variants that the runtime makes of hot kernels.
//!
//! Only an optimised build has variants, and only on a GPU or the replay device. Each test runs in a process of its own,
//! since the setting and the log belong to the process.

mod divisions;
mod forms;
mod log;
mod tuning;

use warpweft::Result;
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
