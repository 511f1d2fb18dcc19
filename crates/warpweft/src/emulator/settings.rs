//! Reads `WARPWEFT_CHECK` and `WARPWEFT_SEED`.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::error::{Result, error};

/// The level of checking on the CPU device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Checks {
    Off,
    /// Reports only what is a bug in any kernel.
    On,
    /// Also reports patterns that may be legal but are often mistakes.
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub checks: Checks,
    /// The seed that shuffles the order of threads. Without one, they run in order of rank.
    pub seed: Option<u64>,
}

impl Settings {
    /// The settings of this process. The environment is read once.
    pub fn get() -> Result<Settings> {
        static SETTINGS: LazyLock<Result<Settings>> = LazyLock::new(|| {
            let text = |name| std::env::var_os(name).unwrap_or_default().display().to_string();
            let (checks, seed) = (text("WARPWEFT_CHECK"), text("WARPWEFT_SEED"));
            Ok(Settings { checks: parse_checks(&checks)?, seed: parse_seed(&seed)? })
        });
        SETTINGS.clone()
    }
}

fn parse_checks(text: &str) -> Result<Checks> {
    match (text, cfg!(debug_assertions)) {
        ("off", _) | ("", false) => Ok(Checks::Off),
        ("" | "on", true) => Ok(Checks::On),
        ("strict", true) => Ok(Checks::Strict),
        ("on" | "strict", false) => Err(error!(
            Unsupported,
            "WARPWEFT_CHECK is {text:?}, and the checks are only in builds with debug assertions; \
             set `debug-assertions = true` in this profile"
        )),
        _ => Err(error!(InvalidInput, "WARPWEFT_CHECK is {text:?}; it can be on, off or strict")),
    }
}

fn parse_seed(text: &str) -> Result<Option<u64>> {
    match text {
        "" => Ok(None),
        "random" => Ok(Some(RandomState::new().hash_one(()) >> 32)),
        _ => text.parse().map(Some).map_err(|_| {
            error!(InvalidInput, "WARPWEFT_SEED is {text:?}; it can be a whole number, or random")
        }),
    }
}
